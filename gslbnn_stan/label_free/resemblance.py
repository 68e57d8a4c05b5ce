"""What the verdict says of a fit to simulations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..inference.diagnosis import Diagnosis
from ..spec.indirect import Indirect
from .matching import SUMMARIES

#: The most that the summaries may typically differ, in units of their spread over all simulators.
LARGEST_GAP = 0.8


def with_resemblance(diagnosis: Diagnosis, record: Indirect) -> Diagnosis:
    """Return the verdict with the check that the simulations resemble the data."""
    gaps = np.array(record.gaps)
    gap = float(np.median(np.sqrt((gaps**2).mean(axis=1))))
    measures = diagnosis.measures | {"simulation_gap": gap}
    measures |= {f"held_out_simulations_{name}": value for name, value in record.held_out.items()}
    if gap <= LARGEST_GAP:
        resemble = f" The simulations resemble the data (gap {gap:.2f})." * diagnosis.converged
        return replace(diagnosis, measures=measures, verdict=diagnosis.verdict + resemble)
    problem = (
        f"The simulations do not resemble the data: their summaries are {gap:.2f} spreads away (at "
        f"most {LARGEST_GAP} is allowed), most of all in {SUMMARIES[np.abs(gaps.mean(0)).argmax()]}"
        ". Remove trends and copies of nodes, widen the belief, or give a simulator of your own."
    )
    verdict = "Not reliable: do not rely on these results." if diagnosis else diagnosis.verdict
    return Diagnosis(False, (*diagnosis.problems, problem), diagnosis.warnings, measures, verdict)
