"""Helpers that several test files share."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

import gslbnn_stan as gsl

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def shared_file(name):
    """Return a path under the reference folder, or skip the test where that is absent."""
    if not SHARED.is_dir():
        pytest.skip("the reference data (../shared) is not beside this checkout")
    return SHARED / name


def reference():
    return json.loads(shared_file("reference.json").read_text())


def sp500(split):
    """Return the paper's stocks: "train" or "test"."""
    return gsl.GraphData.from_signals(
        shared_file(f"data/sp500/{split}_prices.csv"),
        groups=shared_file("data/sp500/sectors.csv"),
        transforms=["log-returns"],
        metric="abs-correlation",
    )


def digits(split):
    return gsl.GraphData.from_distances(
        np.load(shared_file(f"data/digits/{split}_distances.npy")),
        adjacency=np.load(shared_file(f"data/digits/{split}_adjacency.npy")),
    )


def rescaled(data, factor):
    graphs = [replace(graph, distances=graph.distances * factor) for graph in data]
    return replace(data, graphs=tuple(graphs))


def textbook_unroll(distances, theta, depth, accelerated=False):
    """Return one graph's weights by the algorithm as printed, with a dense incidence matrix."""
    size = round((1 + np.sqrt(1 + 8 * len(distances))) / 2)
    ends = np.triu_indices(size, 1)
    incidence = (np.eye(size)[ends[0]] + np.eye(size)[ends[1]]).T
    costs = theta * np.asarray(distances)

    def weights_at(duals):
        return np.maximum(0, incidence.T @ duals / 2 - costs)

    def step(duals, weights):
        d = incidence @ weights - (size - 1) * duals
        return (np.sqrt(d**2 + 4 * (size - 1)) - d) / (2 * (size - 1))

    if not accelerated:
        duals, weights = np.full(size, 17.0), np.full(len(costs), 0.5)
        for _ in range(depth):
            duals = step(duals, weights)
            weights = weights_at(duals)
        return weights

    def excess(x, own):
        return np.maximum(0, x - own).sum() - 1 / x

    rows = [costs[row > 0] for row in incidence]
    duals = np.array([brentq(excess, 1e-12, 1e9, args=(own,), xtol=1e-15) for own in rows])
    ahead, t = duals, 1.0
    for _ in range(depth):
        duals, before = step(ahead, weights_at(ahead)), duals
        t, last = (1 + np.sqrt(1 + 4 * t**2)) / 2, t
        ahead = duals + (last - 1) / t * (duals - before)
    return weights_at(duals)
