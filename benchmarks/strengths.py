"""Strengths beside EBICglasso, BDgraph and the lasso, and comparisons beside the classical tests.

    python benchmarks/strengths.py [PART...]

The rivals need R with qgraph and BDgraph (Debian: r-cran-qgraph, r-cran-bdgraph).
"""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from harness import Targets, command, geometric_seconds
from sklearn.covariance import GraphicalLassoCV

import gslbnn_stan as gsl
from gslbnn_stan.backend.methods import make_settings
from gslbnn_stan.data.graph import flatten, to_square
from gslbnn_stan.data.subjects import subject_table
from gslbnn_stan.signals.correlations import unit_diagonal
from gslbnn_stan.support.parallel import serial_blas
from gslbnn_stan.workflow.comparison import Comparison
from gslbnn_stan.workflow.design import Design

DATA = Path(__file__).parents[2] / "shared/data"
STUDIES = 20
_RIVALS = """
for (file in commandArgs(TRUE)) {
  x <- as.matrix(read.table(file))
  set.seed(1)
  precision <- BDgraph::bdgraph(scale(x), iter = 3000, verbose = FALSE, cores = 1)$K_hat
  both <- rbind(qgraph::EBICglasso(cor(x), nrow(x)), -cov2cor(precision))
  write.table(both, file, row.names = FALSE, col.names = FALSE)
}
"""
targets = Targets()


def methods(tables: list[np.ndarray]) -> tuple[list[gsl.Prediction], dict[str, np.ndarray]]:
    """Return our predictions, and every method's strengths, for each table."""
    ours = [
        gsl.Model.without_labels(gsl.GraphData.from_signals(x))
        .fit(seed=1, chains=2, draws=300)
        .predict()
        for x in tables
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{at}" for at in range(len(tables))]
        for file, x in zip(files, tables, strict=True):
            np.savetxt(file, x)
        subprocess.run(["Rscript", "-e", _RIVALS, *files], check=True, capture_output=True)
        of_r = np.array([list(map(flatten, np.split(np.loadtxt(file), 2))) for file in files])
    lasso = [
        -flatten(unit_diagonal(GraphicalLassoCV().fit(x / x.std(0)).precision_)) for x in tables
    ]
    found = {"EBICglasso": of_r[:, 0], "BDgraph": of_r[:, 1], "lasso": np.array(lasso)}
    return ours, {"ours": np.array([each.strength for each in ours]), **found}


def simulated() -> None:
    """Compare with the truth, on ten graphs of 25 nodes with 300 rows."""
    for seed, (name, cut) in enumerate(
        {"Gaussian": np.asarray, "five-point": designs.five_points}.items()
    ):
        rng = np.random.default_rng(seed + 1000)
        truth = np.array([designs.network(rng, 25) for _ in range(10)])
        ours, found = methods([cut(designs.signals(t, rng.normal(size=(300, 25)))) for t in truth])
        errors = {method: np.sqrt(np.mean((v - truth) ** 2)) for method, v in found.items()}
        print(name, {method: round(float(error), 4) for method, error in errors.items()})
        for rival, most in (("EBICglasso", 0.8), ("BDgraph", 1.03)):
            targets.check(f"RMSE over {rival}'s", errors["ours"] / errors[rival], most=most)
        pairs = pd.concat(each.to_frame() for each in ours).assign(truth=truth.ravel())
        covered = pairs.query("truth != 0").eval("strength_low <= truth <= strength_high")
        targets.check("coverage of true edges", covered.mean(), least=0.9)
        nodes = pd.concat(each.centrality for each in ours).query("measure == 'strength'")
        nodes["truth"] = np.concatenate([to_square(np.abs(t), 25).sum(axis=1) for t in truth])
        targets.check(
            "coverage of node strengths",
            nodes.eval("low <= truth <= high").mean(),
            least=0.9,
            most=0.99,
        )


def selected(data: gsl.GraphData, subjects: object, formula: str) -> np.ndarray:
    """Return the pairs that a study selects for its last term, without its prevalences."""
    design = Design.from_formula(formula, subject_table(data, subjects, None), data)
    with serial_blas():
        comparison = Comparison(data, 0, design, False, 0.95)
        comparison.sample(make_settings(seed=1, chains=1, warmup=100, draws=200))
    effects = comparison.effects(0.1)
    return effects.loc[effects["term"] == design.terms[-1], "selected"].to_numpy() == 1


def differences() -> None:
    """Count what is found where six edges differ."""
    for kind in designs.KINDS:
        counts = np.zeros((2, 2), int)
        for seed in range(STUDIES):
            one = designs.study(kind, seed)
            chosen = np.array([selected(one.data, one.subjects, one.formula), one.classical])
            counts += 1 * chosen @ np.column_stack([one.differs, ~one.differs])
        print(f"{kind}: true and false {counts[0]}, and by the classical test {counts[1]}")
        targets.check("realised FDR", counts[0, 1] / counts[0].sum(), most=0.13)
        targets.check("found, over the classical test", counts[0, 0] / counts[1, 0], least=1)


def nulls() -> None:
    """Count the studies that select anything where nothing differs."""
    for kind in designs.NULLS:
        studies = (designs.study(kind, seed) for seed in range(STUDIES))
        counts = np.array([selected(s.data, s.subjects, s.formula).sum() for s in studies])
        if kind == "noisier":
            targets.check("pairs selected in a noisier group", counts.mean(), most=2)
        else:
            targets.check(f"share that select, {kind}", np.mean(counts > 0), most=0.12)


def real() -> None:
    """Find NetSim's halved edge, and nothing in shuffled groups."""
    data = gsl.GraphData.from_signals(f"{DATA}/netsim/sim21.npz:signals")
    for formula in ("~ group", "~ group + (1|person)"):
        chosen = selected(data, DATA / "netsim/sim21_subjects.csv", formula)
        print(formula, data.pair_frame(np.flatnonzero(chosen)).to_numpy()[:, 1:].tolist())
        targets.check("pairs selected", chosen.sum(), least=1, most=1)
    rng, bfi = np.random.default_rng(0), pd.read_csv(DATA / "bfi/answers.csv")
    halves = (bfi.assign(half=rng.choice(["a", "b"], len(bfi))) for _ in range(STUDIES))
    found = [
        selected(gsl.GraphData.from_signals(each, by="half"), None, "~ half").any()
        for each in halves
    ]
    targets.check("share that select, splits of bfi", np.mean(found), most=0.12)
    eeg, table = (
        gsl.GraphData.from_signals(sorted(DATA.glob("eeg/*.gz"))),
        pd.read_csv(DATA / "eeg/subjects.csv"),
    )
    with serial_blas():
        comparison, found = Comparison(eeg, 0, None, False, 0.95), []
        for _ in range(STUDIES):
            shuffled = {"group": rng.permutation(table["group"] == table["group"][0])}
            comparison.regress(Design.of(shuffled, len(eeg)))
            comparison.sample(make_settings(seed=1, chains=1, warmup=100, draws=200))
            found.append(comparison.effects(0.1)["selected"].any())
    targets.check("share that select, shuffles of eeg", np.mean(found), most=0.12)


def speed() -> None:
    """Time whole processes beside the geometric fit."""
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        unit, fit, given = (
            geometric_seconds(folder),
            folder / "fit.nc",
            ["--signals", folder / "x.npy"],
        )
        for nodes, most in ((50, 1), (500, 10)):
            np.save(
                given[1],
                designs.signals(designs.network(rng, nodes), rng.normal(size=(500, nodes))),
            )
            command("fit", *given, "--no-labels", "--seed", 1, "-o", fit)
            run = command("predict", fit, *given, "-o", folder / "e.csv")
            targets.check(
                f"predict at {nodes} nodes over geometric ({unit:.1f} s)",
                run.seconds / unit,
                most=most,
            )
        base = designs.network(rng, 100)
        np.save(given[1], [designs.signals(base, rng.normal(size=(200, 100))) for _ in range(100)])
        columns = {"graph": range(100), "arm": list("ab") * 50, "age": rng.normal(size=100)}
        pd.DataFrame(columns).to_csv(folder / "s.csv", index=False)
        design = [
            "--subjects",
            folder / "s.csv",
            "--formula",
            "~ arm * age",
            "--effects",
            folder / "f.csv",
        ]
        run = command("study", fit, *given, *design, "-o", folder / "p.csv")
        targets.check("study over geometric", run.seconds / unit, most=10)
        targets.check("its memory, MB", run.megabytes, most=1000)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    for part in (simulated, differences, nulls, real, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
