"""Running Stan again, while the table fails its check or NUTS struggles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..cmdstan.build import Program
from ..cmdstan.methods import Columns
from ..spec.parameters import Draws
from ..spec.settings import Settings
from ..support import arviz_compat
from ..support.errors import note
from .audit import TableCheck
from .diagnosis import MAX_R_HAT, MIN_ESS

_REFINEMENTS = 3
# A shorter run fails the verdict for want of draws, which no repeat would mend.
_DRAWS_WORTH_REPEATING = 2000


@dataclass(frozen=True)
class Attempt:
    """One run, with the check of its table if it had one."""

    program: Program
    settings: Settings
    columns: Columns
    draws: Draws
    pareto_k: float | None
    check: TableCheck | None = None

    def struggled(self) -> bool:
        """Tell whether NUTS diverged, or any parameter fails the verdict's R-hat or ESS."""
        if len(self.draws) < _DRAWS_WORTH_REPEATING:
            return False
        rows = self.draws.scalars.T.reshape(-1, *self.columns["divergent__"].shape)
        return bool(self.columns["divergent__"].any()) or any(
            each["r_hat"] > MAX_R_HAT or min(each["ess_bulk"], each["ess_tail"]) < MIN_ESS
            for each in map(arviz_compat.chain_statistics, rows)
        )


def persist(
    run: Callable[[Settings, int, Attempt | None], Attempt],
    settings: Settings,
    adapt_deltas: Sequence[float],
) -> Attempt:
    """Return the last attempt. `run` is given the table's refinement and the attempt before.

    NUTS tries the `adapt_deltas` in turn, unless the user chose one.
    """
    untried: list[float] = []
    if settings.method == "nuts" and settings.adapt_delta is None:
        # The exact evaluation is too slow to repeat.
        first, *untried = [0.95] if settings.exact else adapt_deltas
        settings = replace(settings, adapt_delta=first)
    last, refinement = None, 0
    while True:
        last = run(settings, refinement, last)
        refine = last.check and not last.check.passed and refinement < _REFINEMENTS
        repeat = untried and last.struggled()
        if not (refine or repeat):
            return last
        if last.check and refine:
            refinement += 1
            note(
                f"The table was off by {last.check.max_error:.2g} nats, with "
                f"{last.check.draws_outside} draws beyond its knots. Refining it and running again."
            )
        if repeat:
            settings = replace(settings, adapt_delta=untried.pop(0))
            note(f"The sampler struggled. Running again with adapt_delta {settings.adapt_delta}.")
