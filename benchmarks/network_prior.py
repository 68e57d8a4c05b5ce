"""The unrolled network as the prior of a fit without labels, beside a logistic term in distance.

python benchmarks/network_prior.py [PART...]
"""

from __future__ import annotations

import logging
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import networks
import numpy as np
from harness import Targets, command
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten
from gslbnn_stan.model.prediction import fdr_threshold

RUNS = 10
ROWS = 80
targets = Targets()


def fitted(signals: np.ndarray, distances: np.ndarray | None) -> gsl.Fit:
    """Fit without labels, and report a verdict that fails."""
    data = gsl.GraphData.from_signals(signals)
    fit = gsl.Model.without_labels(data, distances=distances).fit(seed=1)
    if not fit.diagnose():
        targets.check(" ".join(fit.diagnose().problems), 0, least=1)
    return fit


def logistic(alone: gsl.Prediction, distances: np.ndarray) -> np.ndarray:
    """Return the probabilities under the likeliest prior whose log odds are linear in distance."""
    evidence = alone.columns["log_bayes_factor"]
    terms = np.c_[np.ones(len(evidence)), flatten(distances) / flatten(distances).std()]

    def loss(coefficients: np.ndarray) -> float:
        prior = terms @ coefficients
        return np.sum(np.logaddexp(0, prior) - np.logaddexp(0, prior + evidence))

    return expit(terms @ minimize(loss, [-2, 0]).x + evidence)


def accuracy() -> None:
    """Compare true places, shuffled ones and none, on graphs of 40 nodes with mostly near edges."""
    scores = defaultdict(list)
    helped = defaultdict(int)
    for rng in map(np.random.default_rng, range(RUNS)):
        matrix, distances = networks.spatial(rng)
        signals = networks.signals(matrix, ROWS, rng)
        order = rng.permutation(len(matrix))
        alone = fitted(signals, None).predict()
        found = {"signals alone": alone.probability}
        for name, places in {"true": distances, "shuffled": distances[order][:, order]}.items():
            fit = fitted(signals, places)
            found[f"network, {name}"] = fit.predict().probability
            found[f"logistic, {name}"] = logistic(alone, places)
            helped[name] += "did not help" not in fit.summary(methods=True)
        truth = flatten(matrix) != 0
        for name, chance in found.items():
            chosen = chance >= fdr_threshold(chance, 0.1)
            loss = log_loss(truth, chance.clip(0.001, 0.999))
            counts = (chosen & truth).sum(), (chosen & ~truth).sum()
            scores[name].append([loss, average_precision_score(truth, chance), *counts])
    means = {name: np.mean(rows, axis=0) for name, rows in scores.items()}
    for name, (loss, precision, true, false) in means.items():
        print(f"{name}: NLL {loss:.4f}, precision {precision:.3f}, {true} true, {false} false")
    for name, most in (("true", 0.8), ("shuffled", 1.05)):
        loss, _, true, false = means[f"network, {name}"]
        targets.check(f"NLL over the signals', {name}", loss / means["signals alone"][0], most=most)
        targets.check("  realised FDR", false / (true + false), most=0.15)
    targets.check("true places that are said to help", helped["true"], least=RUNS)
    targets.check("shuffled places that are said to help", helped["shuffled"], most=0)


def extremes() -> None:
    """Look for edges in noise, and for a strong one between the two farthest nodes."""
    selected = 0
    far = []
    for rng in map(np.random.default_rng, range(RUNS // 2)):
        matrix, distances = networks.spatial(rng)
        noise = fitted(rng.normal(size=(ROWS, len(matrix))), distances).predict()
        selected += gsl.select_edges(noise, fdr=0.1).sum()
        ends = list(np.unravel_index(distances.argmax(), distances.shape))
        matrix[ends] = matrix[:, ends] = 0
        matrix[ends, ends[::-1]] = 0.6
        prediction = fitted(networks.signals(matrix, ROWS, rng), distances).predict()
        far.append(prediction.probability[flatten(distances).argmax()])
    targets.check("pairs selected in noise", selected, most=0)
    targets.check("least probability of a strong, distant edge", min(far), least=0.9)


def speed() -> None:
    """Time whole fits, with distances and without."""
    rng = np.random.default_rng(0)
    seconds = np.zeros(2)
    with tempfile.TemporaryDirectory() as name:
        signals, places, fit = (Path(name, file) for file in ("x.npy", "d.npy", "fit.nc"))
        for _ in range(3):
            matrix, distances = networks.spatial(rng)
            np.save(signals, networks.signals(matrix, ROWS, rng))
            np.save(places, distances)
            words = ["fit", "--no-labels", "--signals", signals, "--seed", 1, "-o", fit]
            seconds += [command(*words).seconds, command(*words, "--distances", places).seconds]
    targets.check(
        f"time over that without ({seconds[0] / 3:.1f} s)", seconds[1] / seconds[0], most=2
    )


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    for part in (accuracy, extremes, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
