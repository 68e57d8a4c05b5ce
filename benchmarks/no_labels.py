"""Fits without labels, or with few, against their targets and their rivals.

    python benchmarks/no_labels.py [PART...]

The parts are accuracy, beliefs, rivals, few_labels and speed: by default, all. Cells are the mean
average precision over graphs / the NLL per pair, with probabilities clipped to [0.001, 0.999].
"""

from __future__ import annotations

import logging
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import Targets, as_files, command, geometric
from sklearn.covariance import GraphicalLassoCV
from sklearn.metrics import average_precision_score, log_loss

import gslbnn_stan as gsl
from gslbnn_stan.graphs.metrics import partial_correlations, standardized
from gslbnn_stan.graphs.pairs import flatten

DATA = Path(__file__).parents[2] / "shared/data"
#: The least average precision and the most NLL. The first four sets are simulated.
TARGETS = {
    "netsim/sim2": (0.955, 0.155),
    "netsim/sim4": (0.89, 0.058),
    "gaussian/random": (0.66, 0.22),
    "gaussian/scale-free": (0.68, 0.11),
    "us_income": (0.5, 0.245),
    "dream4/networks": (0.22, 0.16),
    "sachs": (0.7, 0.8),
    "chickenpox": (0, 0.65),
}
_BDGRAPH = """
words <- commandArgs(TRUE)
set.seed(1)
fit <- BDgraph::bdgraph(scale(read.table(words[1])), g.prior = as.numeric(words[2]), iter = 5000,
                        cores = 2, verbose = FALSE)
write.table(BDgraph::plinks(fit, round = 6), words[1], row.names = FALSE, col.names = FALSE)
"""
# BDgraph takes minutes beyond this.
_MOST_FOR_BDGRAPH = 50
targets = Targets()


def load(name: str, metric: str = "correlation") -> gsl.GraphData:
    """Return a data set with its true labels. Of sim4, the first three subjects."""
    if "/" in name:
        path = DATA / f"{name}.npz"
        data = gsl.GraphData.from_signals(f"{path}:signals", adjacency=f"{path}:adjacency")
        return data[:3] if name.endswith("sim4") else data
    steps = {"us_income": "log-returns,center", "sachs": "log"}.get(name, "")
    files = [DATA / name / f"{part}.csv" for part in ("signals", "edges")]
    return gsl.GraphData.from_signals(files[0], edges=files[1], transforms=steps, metric=metric)


def scores(data: gsl.GraphData, values: np.ndarray) -> tuple[float, float]:
    """Return the mean average precision and the NLL per pair."""
    parts = zip(data, np.split(values, data.offsets[1:-1]), strict=True)
    precision = np.mean([average_precision_score(graph.labels, own) for graph, own in parts])
    return precision, log_loss(data.labels, values.clip(0.001, 0.999))


def ours(data: gsl.GraphData, factor: float | None = 1, **options: str) -> gsl.Prediction:
    """Predict under a belief centred on this multiple of the true density, or under none."""
    belief = factor and (factor * data.density / 1.7, min(0.95, factor * data.density * 1.7))
    fit = gsl.Model.without_labels(data, density=belief).fit(seed=1, **options)
    if not fit.diagnose():
        print(fit.diagnose())
    return fit.predict()


def accuracy() -> None:
    """Check each set's targets, and the false discovery rate on the simulated ones."""
    selected = []
    for name, (least, most) in TARGETS.items():
        prediction = ours(data := load(name))
        precision, loss = scores(data, prediction.probability)
        targets.check(f"average precision, {name}", precision, least=least)
        targets.check(f"NLL, {name}", loss, most=most)
        selected.append(data.labels[gsl.select_edges(prediction, fdr=0.1)])
    targets.check("realised FDR at 0.1", 1 - np.concatenate(selected[:4]).mean(), most=0.15)


def beliefs() -> None:
    """Print the scores under half and double the density, and no belief, by Laplace's method."""
    for name in TARGETS:
        found = [
            scores(load(name), ours(load(name), f, method="laplace").probability)
            for f in (0.5, 2, None)
        ]
        print(
            name,
            *(f"{precision:.3f} / {loss:.3f}" for precision, loss in found),
            sep=" | ",
            flush=True,
        )


def bdgraph(signals: np.ndarray, density: float) -> np.ndarray:
    """Return BDgraph's probabilities."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(file := Path(folder, "x.txt"), signals)
        Path(folder, "run.R").write_text(_BDGRAPH)
        subprocess.run(
            ["Rscript", Path(folder, "run.R"), file, str(density)], check=True, capture_output=True
        )
        return np.nan_to_num(flatten(np.loadtxt(file)), nan=density)


def lasso(signals: np.ndarray) -> np.ndarray:
    """Return the sizes of the cross-validated graphical lasso's partial correlations."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        precision = GraphicalLassoCV(cv=3, n_refinements=2).fit(standardized(signals)).precision_
    return flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))


def rivals() -> None:
    """Print BDgraph's scores, and the average precision of the lasso and of two correlations."""
    for name in TARGETS:
        data, cells = load(name), ["not run"]
        if shutil.which("Rscript") and max(data.sizes) <= _MOST_FOR_BDGRAPH:
            found = scores(data, np.concatenate([bdgraph(g.signals, data.density) for g in data]))
            cells = ["{:.3f} / {:.3f}".format(*found)]
        for method in (lasso, lambda x: flatten(np.corrcoef(x.T)), partial_correlations):
            values = np.abs(np.concatenate([method(graph.signals) for graph in data]))
            cells.append(f"{scores(data, values)[0]:.3f}")
        print(name, *cells, sep=" | ", flush=True)


def held_out(data: gsl.GraphData, seeds: int, **options: object) -> float:
    """Return the mean NLL of the other pairs, from 30% of the labels or of the edges."""
    losses = []
    for seed in range(seeds):
        known = np.random.default_rng(seed).random(len(data.labels)) < 0.3
        fit = gsl.Model(data.with_labels(np.where(known, data.labels, np.nan)), **options).fit(
            seed=1, chains=2
        )
        losses.append(log_loss(data.labels[~known], fit.predict().probability[~known]))
    return float(np.mean(losses))


def few_labels() -> None:
    """Check positives only, and known edges."""
    states = load("us_income")
    plain = held_out(states, 3)
    positives = held_out(states, 3, positives_only=True, degree=(3, 7))
    targets.check(f"positives only over all labels ({plain:.3f})", positives / plain, most=1.15)
    stocks = gsl.GraphData.from_signals(
        DATA / "sp500/test_prices.csv",
        groups=DATA / "sp500/sectors.csv",
        transforms="log-returns",
        metric="abs-correlation",
    )
    for sets in (None, "known-edges"):
        print(f"sp500 with {sets}: {held_out(stocks, 3, covariates=sets):.3f}")
    targets.check(
        "sp500, auto and known-edges",
        held_out(stocks, 3, covariates=["auto", "known-edges"]),
        most=0.06,
    )
    shuffled = stocks.with_labels(np.random.default_rng(0).permutation(stocks.labels))
    for name, data in (
        ("us_income", states),
        ("chickenpox", load("chickenpox")),
        ("shuffled", shuffled),
    ):
        ratio = held_out(data, 3, covariates="known-edges") / held_out(data, 3)
        limit = {"least": 0.995} if name == "shuffled" else {"most": 1.03}
        targets.check(f"known-edges over none, {name}", ratio, **limit)


def speed() -> None:
    """Time whole processes, beside BDgraph at 50 nodes and the geometric fit at 300."""
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), load("netsim/sim4")
        output = ["--seed", 1, "-o", folder / "fit.nc"]
        unit = command(
            "fit", *as_files(geometric()[0], folder / "g"), "--prior", "paper", *output
        ).seconds
        free = ["fit", "--signals", folder / "x.npy", "--no-labels", *output]
        np.save(folder / "x.npy", data.graphs[0].signals)
        run, started = command(*free, "--degree", 1.5, 4.2), time.perf_counter()
        if shutil.which("Rscript"):
            bdgraph(data.graphs[0].signals, data.density)
            theirs = time.perf_counter() - started
            targets.check(f"time over BDgraph's ({theirs:.0f} s)", run.seconds / theirs, most=1 / 3)
        large = gsl.simulate_graphs(nodes=300, radius=0.1, observations=500, seed=1)
        np.save(folder / "x.npy", large.graphs[0].signals)
        run = command(*free, "--degree", 5, 14)
        targets.check(f"300 nodes over geometric ({unit:.1f} s)", run.seconds / unit, most=20)
        targets.check("its memory, MB", run.megabytes, most=1000)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    for part in (accuracy, beliefs, rivals, few_labels, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
