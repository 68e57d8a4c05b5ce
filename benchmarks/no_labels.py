"""Fits without labels, or with few, against their targets and their rivals.

    python benchmarks/no_labels.py [PART...]

The parts are shapes, nothing, absence, accuracy, questionnaire, exact, beliefs, positives, rivals,
few_labels and speed: by default, all. Cells are the mean average precision over graphs / the NLL
per pair, with probabilities clipped to [0.001, 0.999]. To time an earlier release beside this one,
name its checkout in the variable GSLBNN_RELEASE.
"""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import networks
import numpy as np
import pandas as pd
import subjects
from harness import Targets, command
from scipy.signal import lfilter
from sklearn.covariance import GraphicalLassoCV
from sklearn.metrics import average_precision_score, log_loss

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten
from gslbnn_stan.data.signals import partial_correlations, standardized

DATA = Path(__file__).parents[2] / "shared/data"
#: The average precision and the NLL of the model's prototype. The first four sets are simulated.
TARGETS = {
    "netsim/sim2": (0.962, 0.132),
    "netsim/sim4": (0.915, 0.060),
    "gaussian/random": (0.682, 0.199),
    "gaussian/scale-free": (0.692, 0.102),
    "us_income": (0.495, 0.270),
    "dream4/networks": (0.209, 0.175),
    "sachs": (0.714, 1.029),
    "chickenpox": (0, np.inf),
}
RUNS = 5
NULL_RUNS = 10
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


def fitted(signals: object, **options: object) -> gsl.Fit:
    """Fit without labels, and report a verdict that fails."""
    data = signals if isinstance(signals, gsl.GraphData) else gsl.GraphData.from_signals(signals)
    fit = gsl.Model.without_labels(data, **options).fit(seed=1)
    if not fit.diagnose():
        targets.check(" ".join(fit.diagnose().problems), 0, least=1)
    return fit


def selection(fit: gsl.Fit) -> np.ndarray:
    """Return the pairs that are selected at a false discovery rate of 0.1."""
    unlabelled = fit.data.with_labels(fit.data.labels * np.nan)
    return gsl.select_edges(fit.predict(unlabelled), fdr=0.1)


def shapes() -> None:
    """Compare power and false discoveries with the textbook's, and count coverage."""
    for form, rows, shape in product(networks.FORMS, (500, 5000), networks.SHAPES):
        ours, theirs = np.zeros((2, 2))
        covered = []
        for rng in map(np.random.default_rng, range(RUNS)):
            matrix = networks.network(shape, rng)
            values = networks.signals(matrix, rows, rng, form)
            prediction = fitted(values).predict()
            truth = flatten(matrix)
            is_edge = 1 * (truth != 0)
            ours += np.bincount(is_edge[gsl.select_edges(prediction, fdr=0.1)], minlength=2)
            theirs += np.bincount(is_edge[networks.benjamini_hochberg(values)], minlength=2)
            frame = prediction.to_frame()
            inside = (frame["strength_low"] <= truth) & (truth <= frame["strength_high"])
            covered.extend(inside[truth != 0])
        fdr, their_fdr = (each[0] / max(1, each.sum()) for each in (ours, theirs))
        power, their_power = (each[1] / len(covered) for each in (ours, theirs))
        name = f"{form}, {rows} rows, {shape}"
        targets.check(f"{name}: FDR (textbook {their_fdr:.2f})", fdr, most=0.15)
        least = round(their_power - 0.1, 2) if their_fdr <= 0.15 else 0
        targets.check(f"  power (textbook {their_power:.2f})", power, least=least)
        targets.check("  coverage of the edges", np.mean(covered), least=0.88)


def nothing() -> None:
    """Look for edges, intervals off zero and predictability, where there are none."""
    for kind, options in networks.NULLS.items():
        found = []
        for rng, rows in product(map(np.random.default_rng, range(NULL_RUNS)), (300, 2000)):
            table = networks.unlinked(kind, rng, rows)
            data = gsl.GraphData.from_signals(table, adjust=options.get("adjust", ()))
            prediction = fitted(data, factors=options.get("factors", 0)).predict()
            off_zero = prediction.to_frame().eval("strength_low > 0 or strength_high < 0")
            explained = prediction.centrality.query("measure == 'predictability'")["mean"]
            is_selected = gsl.select_edges(prediction, fdr=0.1)
            found.append([is_selected.any(), off_zero.mean(), explained.mean()])
        selects, off_zero, explained = np.transpose(found)
        targets.check(f"{kind}: runs that select a pair", selects.mean(), most=0.1)
        targets.check("  intervals off zero", off_zero.mean(), most=0.05)
        targets.check("  predictability, in the worst run", explained.max(), most=0.1)


def absence() -> None:
    """Check that many rows show a pair to be absent."""
    for shape in networks.SHAPES[1:]:
        matrix = networks.network(shape, rng := np.random.default_rng(0))
        columns = fitted(networks.signals(matrix, 20_000, rng)).predict().columns
        against = np.exp(-np.median(columns["log_bayes_factor"][flatten(matrix) == 0]))
        targets.check(f"Bayes factor against a non-edge, {shape}", against, least=15)


def accuracy() -> None:
    """Check each set's scores against the prototype's."""
    for name, (precision, loss) in TARGETS.items():
        fit = fitted(data := load(name))
        found = scores(data, fit.predict().probability)
        targets.check(f"average precision, {name}", found[0], least=precision - 0.02)
        targets.check(f"NLL, {name}", found[1], most=1.1 * loss)
        print(f"       FDR at 0.1: {1 - data.labels[selection(fit)].mean():.2f}")


def questionnaires() -> dict[str, pd.DataFrame]:
    """Return the answers to the two questionnaires."""
    moods = pd.read_csv(DATA / "phq_gad/answers.csv").query("wave == 1")
    return {
        "phq_gad": moods.drop(columns=["person", "wave"]),
        "bfi": pd.read_csv(DATA / "bfi/answers.csv"),
    }


def questionnaire() -> None:
    """Check that clear pairs are found, however the items are scored and the rows are sorted."""
    for name, answers in questionnaires().items():
        fit = fitted(answers)
        complete = answers.dropna()
        precision = np.linalg.inv(complete.corr())
        partial = flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))
        clear = np.abs(np.arctanh(partial)) * np.sqrt(len(complete) - len(precision) - 1) > 7
        least = fit.predict().probability[clear].min()
        targets.check(f"least of |z| > 7, {name}", least, least=0.95)
        first = selection(fit)
        signs = np.random.default_rng(0).choice([-1, 1], answers.shape[1])
        versions = {
            "reversing": answers * signs,
            "sorting": answers.iloc[answers.sum(axis=1).argsort()],
        }
        for change, table in versions.items():
            other = selection(fitted(table))
            print(
                f"       of {first.sum()}, {change} keeps {(first & other).sum()} of {other.sum()}"
            )
    gut = fitted(gsl.GraphData.from_signals(DATA / "gut/counts.csv.gz", transforms="clr"))
    print(f"       gut selects {selection(gut).sum()}")


def exact() -> None:
    """Compare expectation propagation with NUTS on the whole model."""
    rng = np.random.default_rng(0)
    tables = {
        name: networks.signals(networks.network(name, rng), 300, rng)
        for name in ("sparse", "dense")
    }
    for name, table in (tables | questionnaires()).items():
        model = gsl.Model.without_labels(gsl.GraphData.from_signals(table))
        started = time.perf_counter()
        whole = model.fit(seed=1, exact=True, chains=2, draws=500)
        print(f"       {time.perf_counter() - started:.0f} s. {whole.diagnose().verdict}")
        first, second = whole.predict(), model.fit(seed=1).predict()
        gap = np.abs(first.probability - second.probability).mean()
        targets.check(f"mean difference in probability, {name}", gap, most=0.06)
        print(f"       largest in strength: {np.abs(first.strength - second.strength).max():.3f}")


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
    """Time a fit and a prediction as whole processes, beside BDgraph and any earlier release."""
    sim4 = load("netsim/sim4")
    recordings = np.split(subjects.graphical_model(0, 116, 4, 200 * 200)[0], 200)
    cases = {
        "50 nodes": sim4.graphs[0].signals,
        "1,000 nodes": subjects.graphical_model(0, 1000, 4, 500)[0],
        "200 recordings of 116 nodes": lfilter([1], [1, -0.5], recordings, axis=1),
        "500,000 rows of 6 nodes": subjects.graphical_model(0, 6, 2, 500_000)[0],
    }
    with tempfile.TemporaryDirectory() as name:
        given = ["--signals", Path(name, "x.npy")]
        fit = Path(name, "fit.nc")

        def both(checkout: str | None) -> tuple[float, float]:
            first = command("fit", *given, "--no-labels", "--seed", 1, "-o", fit, checkout=checkout)
            second = command("predict", fit, *given, "-o", Path(name, "e.csv"), checkout=checkout)
            return first.seconds + second.seconds, max(first.megabytes, second.megabytes)

        for case, values in cases.items():
            np.save(given[1], values)
            repeats = range(3 if case == "50 nodes" else 1)
            seconds, megabytes = np.median([both(None) for _ in repeats], axis=0)
            print(f"       {case}: {seconds:.1f} s, {megabytes:.0f} MB")
            if case.startswith("500,000"):
                targets.check("its memory, MB", megabytes, most=600)
            elif release := os.environ.get("GSLBNN_RELEASE"):
                before = np.median([both(release)[0] for _ in repeats])
                targets.check(f"time over the release's ({before:.1f} s)", seconds / before, most=1)
            if case == "50 nodes" and shutil.which("Rscript"):
                started = time.perf_counter()
                bdgraph(values, sim4.density)
                theirs = time.perf_counter() - started
                targets.check(f"time over BDgraph's ({theirs:.0f} s)", seconds / theirs, most=1 / 3)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    without = (shapes, nothing, absence, accuracy, questionnaire, exact, beliefs)
    for part in (*without, positives, rivals, few_labels, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
