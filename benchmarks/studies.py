"""Varying parameters, studies and resampling, against their targets.

    python benchmarks/studies.py [PART...]

The parts are convergence, coverage, warning, contrast, netsim, resample and speed.
"""

from __future__ import annotations

import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import subjects
from harness import Targets, as_files, command, geometric_seconds
from sklearn.metrics import average_precision_score

import gslbnn_stan as gsl
from gslbnn_stan.checks.predictive import degrees_and_triangles
from gslbnn_stan.kinds.logits import replicate

DATA = Path(__file__).parents[2] / "shared/data"
targets = Targets()


def warns(fit: gsl.Fit) -> bool:
    """Tell whether a pooled fit says that it should vary."""
    return any("--varying" in message for message in fit.diagnose().warnings)


def covered(prediction: gsl.Prediction) -> np.ndarray:
    """Return how often 90% intervals hold a graph's edge count, a node's degree, and triangles."""
    rng, data, found = np.random.default_rng(0), prediction.data, []
    for graph, first in zip(data, data.offsets, strict=False):
        pairs = np.arange(len(graph.labels))
        edges = np.vstack([graph.labels == 1, replicate(prediction.logits, first + pairs, rng)])
        row = []
        for values in (edges.sum(axis=1), *degrees_and_triangles(edges, pairs, graph.size)):
            low, high = np.quantile(values[1:], [0.05, 0.95], axis=0)
            row.append(np.mean((low <= values[0]) & (values[0] <= high)))
        found.append(row)
    return np.mean(found, axis=0)


def coverage() -> None:
    """Train on 30 graphs that differ in one way, and predict 200 more."""
    for seed, kind in enumerate(("density", "size", "scale")):
        graphs, losses = subjects.unlike_graphs(kind, 230, seed), []
        for varying in (False, True):
            fit = gsl.Model(graphs[:30], varying=varying).fit(seed=1)
            prediction = fit.predict(graphs[30:], draws=400)
            losses.append(prediction.score()["nll_per_graph"])
            shares = covered(prediction)
            print(f"{kind}, {varying=}: coverage {shares.round(2)}, NLL {losses[-1]:.1f}")
            targets.check(
                "passes" if varying else "warns",
                bool(fit.diagnose()) if varying else warns(fit),
                least=1,
            )
        targets.check(f"coverage of the edge count, {kind}", shares[0], least=0.85, most=0.97)
        targets.check(f"NLL over the pooled fit's, {kind}", losses[1] / losses[0], most=1)


def convergence() -> None:
    """Fit 40 random problems with parameters that vary."""
    passed = []
    for seed in range(40):
        started, data = time.perf_counter(), subjects.varying_problem(seed)
        diagnosis = gsl.Model(data, varying=True).fit(seed=1).diagnose()
        print(f"{seed}: {time.perf_counter() - started:.0f} s", *diagnosis.problems, flush=True)
        passed.append(diagnosis.converged)
    targets.check("problems of 40 that pass", sum(passed), least=39)


def warning() -> None:
    """Count false alarms on graphs that are alike."""
    fits = (
        gsl.Model(subjects.unlike_graphs("alike", 30, seed), varying=False).fit(
            method="map", seed=1
        )
        for seed in range(20)
    )
    targets.check("share of alike runs that warn", np.mean([warns(fit) for fit in fits]), most=0.1)


def contrast() -> None:
    """Run 20 simulated studies, with a fit to ten other subjects."""
    fit, rows = gsl.Model(subjects.two_groups(99, 10)[0]).fit(seed=1), []
    for seed in range(20):
        data, table, differs = subjects.two_groups(seed)
        study = gsl.study(fit, data, subjects=table, contrast="group", seed=seed)
        rows.append([each.score()["nll_per_pair"] for each in (study.alone, study.prediction)])
        for selected in (study.selected == 1, subjects.welch(data, table, 0.1)):
            rows[-1] += [(selected & differs).sum(), (selected & ~differs).sum()]
    alone, pooled, true, false, their_true, their_false = np.sum(rows, axis=0)
    print(
        f"NLL {alone / 20:.3f} to {pooled / 20:.3f}. "
        f"True and false: {true}, {false}; Welch {their_true}, {their_false}"
    )
    targets.check("NLL pooled over alone", pooled / alone, most=0.7)
    targets.check("true differences beyond Welch's", true - their_true, least=0)
    targets.check("realised FDR", false / (true + false), most=0.15)


def netsim() -> None:
    """Pool ten subjects who share one graph, with no labels."""
    path = DATA / "netsim/sim4.npz"
    data = gsl.GraphData.from_signals(f"{path}:signals", adjacency=f"{path}:adjacency")
    fit = gsl.Model.without_labels(data, density=(data.density / 1.7, data.density * 1.7)).fit(
        seed=1
    )
    score = average_precision_score(data.graphs[0].labels, gsl.study(fit).prevalence)
    targets.check("average precision of the population network", score, least=0.99)


def resample() -> None:
    """Compare the intervals from two halves of a recording."""
    rng, data = np.random.default_rng(0), subjects.two_groups(0, 10)[0]
    signals = [subjects.recording(graph.labels, 30, 800, rng) for graph in data]
    train = gsl.GraphData.from_signals([each[:400] for each in signals[:5]], metric="correlation")
    fit = gsl.Model(train.with_labels(data[:5].labels)).fit(seed=1)
    shares = [
        np.mean(
            [subjects.disjoint_share(fit, each, b, metric="correlation") for each in signals[5:]]
        )
        for b in (0, None, 100)
    ]
    print(f"Disjoint without the signals' noise: {shares[0]:.2f}")
    targets.check("disjoint intervals by default", shares[1], most=0.1)
    targets.check("disjoint intervals with resampling", shares[2], most=0.1)


def speed() -> None:
    """Time whole processes beside the geometric fit."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fit = folder / "fit.nc"
        unit = geometric_seconds(folder)
        graphs = as_files(subjects.unlike_graphs("scale", 30, 0, nodes=25), folder / "v")
        run = command("fit", *graphs, "--varying", "--seed", 1, "-o", fit)
        targets.check(f"varying over geometric ({unit:.1f} s)", run.seconds / unit, most=5)
        targets.check("its exit status", run.status, most=0)
        data, table, _ = subjects.two_groups(0, 100, 100)
        gsl.Model(data[:2], varying=False).fit(seed=1).save(fit)
        table.to_csv(folder / "subjects.csv", index=False)
        for count in (25, 50, 100):
            np.save(folder / "x.npy", [graph.signals for graph in data[:count]])
            groups = ["--subjects", folder / "subjects.csv", "--contrast", "group"]
            run = command(
                "study", fit, "--signals", folder / "x.npy", *groups, "-o", folder / "p.csv"
            )
            print(f"{count} subjects: {run.seconds:.1f} s, {run.megabytes:.0f} MB", flush=True)
        targets.check("study over geometric", run.seconds / unit, most=10)
        targets.check("its memory, MB", run.megabytes, most=1000)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    parts = (convergence, coverage, warning, contrast, netsim, resample, speed)
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
