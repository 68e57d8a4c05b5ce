"""Fits without labels, or with few, against their targets and their rivals.

    python benchmarks/no_labels.py [PART...]

The parts are accuracy, questionnaire, nothing, beliefs, fields, studies, positives, rivals,
few_labels and speed: by default, all. Cells are the mean average precision over graphs / the NLL
per pair, with probabilities clipped to [0.001, 0.999].
"""

from __future__ import annotations

import logging
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import subjects
from harness import Targets, as_files, command, geometric
from sklearn.covariance import GraphicalLassoCV
from sklearn.metrics import average_precision_score, log_loss

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten
from gslbnn_stan.data.signals import partial_correlations, standardized

DATA = Path(__file__).parents[2] / "shared/data"
#: The least average precision and the most NLL, with no belief. The first four sets are simulated.
#: Last is the NLL that training on simulations reached with a belief.
TARGETS = {
    "netsim/sim2": (0.955, 0.16, 0.154),
    "netsim/sim4": (0.905, 0.056, 0.054),
    "gaussian/random": (0.68, 0.205, 0.196),
    "gaussian/scale-free": (0.69, 0.11, 0.105),
    "us_income": (0.52, 0.245, 0.232),
    "dream4/networks": (0.21, 0.165, 0.158),
    "sachs": (0.68, 1.0, 0.583),
    "chickenpox": (0, 0.67, 0.551),
}
SEEDS = range(20)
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


def fitted(signals: object, **belief: object) -> gsl.Fit:
    """Fit without labels, and report a verdict that fails."""
    data = signals if isinstance(signals, gsl.GraphData) else gsl.GraphData.from_signals(signals)
    fit = gsl.Model.without_labels(data, **belief).fit(seed=1)
    if not fit.diagnose():
        targets.check(" ".join(fit.diagnose().problems), 0, least=1)
    return fit


def selection(fit: gsl.Fit) -> np.ndarray:
    """Return the pairs that are selected at a false discovery rate of 0.1."""
    unlabelled = fit.data.with_labels(fit.data.labels * np.nan)
    return gsl.select_edges(fit.predict(unlabelled), fdr=0.1)


def accuracy() -> None:
    """Check each set's targets with no belief, and then with one around its true density."""
    ratios = []
    for index, (name, (least, most, before)) in enumerate(TARGETS.items()):
        fit = fitted(data := load(name))
        precision, loss = scores(data, fit.predict().probability)
        targets.check(f"average precision, {name}", precision, least=least)
        targets.check(f"NLL, {name}", loss, most=most)
        if index < 4:
            targets.check(f"FDR, {name}", 1 - data.labels[selection(fit)].mean(), most=0.13)
        fit = fitted(data, density=(data.density / 1.7, data.density * 1.7))
        precision, loss = scores(data, fit.predict().probability)
        print(f"       with a belief: {precision:.3f} / {loss:.3f}")
        ratios.append(loss / before)
    targets.check("NLL with a belief, over that from simulations", np.mean(ratios), most=1.05)


def questionnaire() -> None:
    """Check that clear pairs are found, whichever way the items are scored."""
    moods = pd.read_csv(DATA / "phq_gad/answers.csv").query("wave == 1")
    for name, answers in (
        ("bfi", pd.read_csv(DATA / "bfi/answers.csv")),
        ("phq_gad", moods.drop(columns=["person", "wave"])),
    ):
        fit, complete = fitted(answers), answers.dropna()
        precision = np.linalg.inv(complete.corr())
        partial = flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))
        clear = np.abs(np.arctanh(partial)) * np.sqrt(len(complete) - len(precision) - 1) > 7
        targets.check(
            f"least of |z| > 7, {name}", fit.predict().probability[clear].min(), least=0.95
        )
        first, shares = selection(fit), []
        for seed in range(5):
            signs = np.random.default_rng(seed).choice([-1, 1], answers.shape[1])
            other = selection(fitted(answers * signs))
            shares.append((first & other).sum() / (first | other).sum())
        targets.check(f"of {first.sum()}, shared after reversing", min(shares), least=0.85)
    gut = fitted(gsl.GraphData.from_signals(DATA / "gut/counts.csv.gz", transforms="clr"))
    targets.check(
        f"gut, with {selection(gut).sum()} selected, passes", bool(gut.diagnose()), least=1
    )


def nothing() -> None:
    """Count the selections among nodes that have no direct link."""
    for kind in subjects.UNLINKED:
        fits = [fitted(subjects.unlinked(kind, seed)) for seed in SEEDS]
        said = sum("no dependence" in str(fit.diagnose()) for fit in fits)
        mean = np.mean([fit.predict().probability.mean() for fit in fits])
        count = np.mean([selection(fit).sum() for fit in fits])
        targets.check(
            f"selected, {kind} ({said} say so)", count, most=2 if kind == "factor" else 0.3
        )
        targets.check("  mean probability", mean, most=0.1 if kind == "noise" else 1)


def beliefs() -> None:
    """Compare a belief that is three times too high, or too low, with none."""
    for degree, count, belief in ((2, 300, (5, 7)), (6, 1000, (1.5, 2.5))):
        found = np.zeros((2, 2))
        for seed in range(10):
            signals, labels = subjects.graphical_model(seed, 20, degree, count)
            for row, options in zip(found, ({}, {"degree": belief}), strict=True):
                row += np.bincount(labels[selection(fitted(signals, **options))], minlength=2)
        print(
            f"Degree {degree}, false and true: {found[0]} with no belief, {found[1]} with {belief}"
        )
        targets.check("realised FDR", found[1, 0] / found[1].sum(), most=0.15)
        targets.check("true edges, over those with none", found[1, 1] / found[0, 1], least=0.8)


def fields() -> None:
    """Print the scores on smooth fields, and on other kinds of signal from one graphical model."""
    made = [subjects.graphical_model(seed, 25, 4, 300) for seed in range(5)]
    holes, rng = np.random.default_rng(0).random((300, 25)) < 0.2, np.random.default_rng(0)
    forms = {
        "Gaussian": lambda x: x,
        "five-point": lambda x: np.digitize(x, [-1.5, -0.5, 0.5, 1.5]),
        "binary": lambda x: 1.0 * (x > 0.5),
        "counts": lambda x: rng.poisson(np.exp(x)),
        "a fifth missing": lambda x: np.where(holes, np.nan, x),
        "20 rows": lambda x: x[:20],
    }
    labels = np.concatenate([own for _, own in made])
    cases = {
        name: gsl.GraphData.from_signals([form(x) for x, _ in made]).with_labels(labels)
        for name, form in forms.items()
    }
    for family, count in (("geometric", 200), ("erdos-renyi", 300)):
        cases[family] = gsl.simulate_graphs(family, graphs=4, nodes=30, observations=count, seed=1)
    for name, data in cases.items():
        fit = fitted(data)
        found, chosen = scores(data, fit.predict().probability), data.labels[selection(fit)]
        print(
            "{}: {:.3f} / {:.3f}".format(name, *found), f"{chosen.sum():.0f} of {len(chosen)} true"
        )


def studies() -> None:
    """Pool subjects with no edge, and subjects who share one graph."""
    most, false, missed = 0, [], []
    for seed in SEEDS:
        noise = [subjects.unlinked("noise", 30 * seed + subject) for subject in range(30)]
        most = max(most, gsl.study(fitted(noise)).prevalence.max())
        signals, labels = subjects.graphical_model(seed, 20, 4, 60 * 100)
        common = gsl.study(fitted(np.split(signals, 60))).prevalence > 0.5
        false.append((common & (labels == 0)).sum())
        missed.append(1 - common[labels == 1].mean())
    targets.check("highest prevalence in noise", most, most=0.5)
    targets.check(f"false pairs ({np.mean(missed):.0%} of edges missed)", max(false), most=2)


def positives() -> None:
    """List a share of the edges, and look for the others."""
    fields = gsl.simulate_graphs(graphs=12, observations=100, seed=1)
    distances = gsl.GraphData.from_pairs([graph.distances for graph in fields])
    cases = {
        "geometric": fields,
        "its distances alone": distances.with_labels(fields.labels),
        "netsim/sim4": load("netsim/sim4"),
        "gaussian/random": load("gaussian/random"),
    }
    for (name, truth), share in product(cases.items(), (0.5, 0.8)):
        counts, belief = np.zeros(4), (truth.density / 1.2, truth.density * 1.2)
        for seed in range(3):
            listed = (
                truth.labels * np.random.default_rng(seed).random(len(truth.labels)) > 1 - share
            )
            fit = gsl.Model(truth.with_labels(listed), positives_only=True, density=belief).fit(
                seed=1
            )
            prediction, hidden = fit.predict(), truth.labels * ~listed
            chosen = gsl.select_edges(prediction, fdr=0.1, unknown_only=True)
            expected = prediction.probability[~listed].sum()
            counts += expected, hidden.sum(), hidden[chosen].sum(), chosen.sum()
            if not fit.diagnose():
                targets.check(" ".join(fit.diagnose().problems), 0, least=1)
        what = f"{name}, {share:.0%} listed"
        targets.check(
            f"hidden edges expected, {what}", counts[0] / counts[1], least=0.75, most=1.25
        )
        targets.check(
            f"  FDR of {counts[3]:.0f}", (counts[3] - counts[2]) / max(1, counts[3]), most=0.15
        )
    gains = []
    for seed, index in product(range(3), range(2)):
        truth = load("dream4/networks")[index]
        listed = np.random.default_rng(seed).choice(np.flatnonzero(truth.labels), 15, replace=False)
        known = np.isin(np.arange(len(truth.labels)), listed)
        belief = truth.density / 1.7, truth.density * 1.7
        fit = gsl.Model(truth.with_labels(known), positives_only=True, density=belief).fit(seed=1)
        found = (each.predict().probability[~known] for each in (fit, fitted(truth)))
        gains.append(
            np.subtract(*(average_precision_score(truth.labels[~known], p) for p in found))
        )
    print(np.round(gains, 3))
    targets.check("dream4 with 15 edges, ranking beyond no labels", np.mean(gains), least=-0.01)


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
    """Time whole processes, beside the geometric fit and BDgraph."""
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), load("netsim/sim4")
        output = ["--seed", 1, "-o", folder / "fit.nc"]
        paper = ["fit", *as_files(geometric()[0], folder / "g"), "--prior", "paper", *output]
        free = ["fit", "--signals", folder / "x.npy", "--no-labels", *output]
        np.save(folder / "x.npy", data.graphs[0].signals)
        times = [[command(*each).seconds for each in (paper, free)] for _ in range(5)]
        (unit, ours), started = np.median(times, axis=0), time.perf_counter()
        targets.check(f"50 nodes over geometric ({unit:.1f} s)", ours / unit, most=1.3)
        if shutil.which("Rscript"):
            bdgraph(data.graphs[0].signals, data.density)
            theirs = time.perf_counter() - started
            targets.check(f"time over BDgraph's ({theirs:.0f} s)", ours / theirs, most=1 / 3)
        np.save(folder / "x.npy", subjects.graphical_model(0, 1000, 4, 500)[0])
        run = command(*free)
        targets.check("1,000 nodes over geometric", run.seconds / unit, most=8)
        targets.check("its memory, MB", run.megabytes, most=1500)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    without = (accuracy, questionnaire, nothing, beliefs, fields, studies)
    for part in (*without, positives, rivals, few_labels, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
