"""Studies of signals, beside Welch's test and its kin with Benjamini and Hochberg's rule.

    python benchmarks/comparisons.py [PART...]

The parts are shares, differences, nulls, halved, real and speed. To time an earlier release beside
this one, name its checkout in the variable GSLBNN_RELEASE.
"""

from __future__ import annotations

import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from harness import Targets, command

import gslbnn_stan as gsl
from gslbnn_stan.studies.comparison import Comparison
from gslbnn_stan.support.parallel import serial_blas

DATA = Path(__file__).parents[2] / "shared/data"
STUDIES = 10
NULL_STUDIES = 40
targets = Targets()


def selected(comparison: Comparison) -> np.ndarray:
    """Return the pairs that a study selects for its last term."""
    effects = comparison.effects(0.1)
    return effects.loc[effects["term"] == comparison.design.terms[-1], "selected"].to_numpy() == 1


def _power(name: str, make: Callable[[int], designs.Simulated]) -> None:
    counts = np.zeros((2, 2), int)
    total = 0
    for one in map(make, range(STUDIES)):
        chosen = [selected(designs.compared(one.data, one.subjects, one.formula)), one.classical]
        counts += 1 * np.array(chosen) @ np.column_stack([one.differs, ~one.differs])
        total += one.differs.sum()
    print(f"{name}: of {total}, true and false {counts[0]}, and by the classical test {counts[1]}")
    targets.check("  realised FDR", counts[0, 1] / max(1, counts[0].sum()), most=0.15)
    targets.check("  power", counts[0, 0] / total, least=round(counts[1, 0] / total - 0.05, 2))


def shares() -> None:
    """Halve a tenth, a half and four fifths of the edges."""
    for share in (0.1, 0.5, 0.8):
        _power(f"{share:.0%}, subjects", partial(designs.groups, changed=share))
        samples = {"sizes": (1, 1), "spreads": (0, 0), "rows": 2000}
        _power(f"{share:.0%}, samples", partial(designs.groups, changed=share, **samples))


def differences() -> None:
    """Weaken six edges, in each kind of design."""
    for kind in designs.KINDS:
        _power(kind, partial(designs.study, kind))


def _nothing(name: str, comparisons: Iterable[Comparison]) -> None:
    with serial_blas():
        found = np.array([[selected(each).any(), each.p_values()[-1]] for each in comparisons])
    targets.check(f"{name}: share of {len(found)} that select", found[:, 0].mean(), most=0.15)
    targets.check("  share with p under 0.05", np.mean(found[:, 1] < 0.05), most=0.1)


def nulls() -> None:
    """Count the studies that find anything where nothing differs."""
    cases = {
        "equal groups": designs.groups,
        "6 variable against 30 steady": partial(
            designs.groups, sizes=(6, 30), spreads=(0.12, 0.02)
        ),
        "30 variable against 6 steady": partial(
            designs.groups, sizes=(6, 30), spreads=(0.02, 0.12)
        ),
        "two samples": partial(designs.groups, sizes=(1, 1), spreads=(0, 0), rows=500),
    }
    cases |= {kind: partial(designs.study, kind) for kind in designs.NULLS}
    for name, make in cases.items():
        studies = map(make, range(NULL_STUDIES // (1 + (name in designs.NULLS))))
        _nothing(name, (designs.compared(s.data, s.subjects, s.formula) for s in studies))


def halved() -> None:
    """Test for any difference where all the edges are halved."""
    for name, sizes, rows in (("samples", (1, 1), 2000), ("subjects", (10, 10), 200)):
        one = designs.groups(0, 1, sizes, (0, 0), rows)
        with serial_blas():
            [row] = designs.compared(one.data, one.subjects, one.formula).overall().itertuples()
        targets.check(
            f"p, {name} (log Bayes factor {row.log_bayes_factor:.0f})", row.p_value, most=0.01
        )


def real() -> None:
    """Find NetSim's halved edge, and nothing in shuffled groups."""
    data = gsl.GraphData.from_signals(f"{DATA}/netsim/sim21.npz:signals")
    for formula in ("~ group", "~ group + (1|person)"):
        chosen = selected(designs.compared(data, DATA / "netsim/sim21_subjects.csv", formula))
        print(formula, data.pair_frame(np.flatnonzero(chosen)).to_numpy()[:, 1:].tolist())
        targets.check("pairs selected", chosen.sum(), least=1, most=1)
    rng = np.random.default_rng(0)
    bfi = pd.read_csv(DATA / "bfi/answers.csv")
    halves = (bfi.assign(half=rng.choice(["a", "b"], len(bfi))) for _ in range(STUDIES))
    split = (gsl.GraphData.from_signals(each, by="half") for each in halves)
    _nothing("halves of bfi", (designs.compared(each, None, "~ half") for each in split))
    eeg = gsl.Model.without_labels(gsl.GraphData.from_signals(sorted(DATA.glob("eeg/*.gz")))).data
    table = pd.read_csv(DATA / "eeg/subjects.csv")
    tables = (table.assign(group=rng.permutation(table["group"])) for _ in range(2 * STUDIES))
    _nothing("shuffles of eeg", (designs.compared(eeg, each, "~ group") for each in tables))


def speed() -> None:
    """Time a study of 200 recordings of 116 nodes, with a fit to ten of them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        one = designs.groups(0, 0.1, (100, 100), rows=200, nodes=116)
        np.save(folder / "x.npy", [graph.signals for graph in one.data])
        np.save(folder / "few.npy", [graph.signals for graph in one.data[:10]])
        one.subjects.to_csv(folder / "s.csv", index=False)

        def seconds(checkout: str | None) -> float:
            fit = ["--signals", folder / "few.npy", "--no-labels", "--seed", 1]
            command("fit", *fit, "-o", folder / "fit.nc", checkout=checkout)
            given = [folder / "fit.nc", "--signals", folder / "x.npy", "-o", folder / "p.csv"]
            design = ["--subjects", folder / "s.csv", "--formula", "~ group"]
            run = command("study", *given, *design, checkout=checkout)
            print(f"       {run.seconds:.0f} s, {run.megabytes:.0f} MB", flush=True)
            return run.seconds

        ours = seconds(None)
        if release := os.environ.get("GSLBNN_RELEASE"):
            targets.check("time over the release's", ours / seconds(release), most=1)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    for part in (shares, differences, nulls, halved, real, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
