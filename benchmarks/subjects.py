"""Simulated studies, for the benchmarks and their quick versions among the tests."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten, pair_count, to_square


def unlike_graphs(kind: str, count: int, seed: int, nodes: int = 20) -> gsl.GraphData:
    """Return geometric graphs that differ in "density", "size" or "scale", or are "alike"."""
    rng, graphs = np.random.default_rng(seed), []
    for index in range(count):
        size = int(nodes * rng.uniform(0.6, 1.6)) if kind == "size" else nodes
        radius = 1.45 / np.sqrt(nodes) * (rng.uniform(0.9, 1.6) if kind == "density" else 1.1)
        options = {"nodes": size, "radius": radius, "observations": 100}
        [graph] = gsl.simulate_graphs(seed=int(rng.integers(2**31)), **options)
        scale = np.exp(rng.normal(0, 0.4)) if kind == "scale" else 1
        graphs.append(replace(graph, name=str(index), distances=scale * graph.distances))
    return gsl.GraphData(tuple(graphs))


def markov_signals(
    labels: np.ndarray, nodes: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return signals from a Laplacian Markov field on the graph."""
    adjacency = to_square(labels.astype(float), nodes)
    precision = np.diag(adjacency.sum(axis=1) + 0.5) - adjacency
    return np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(nodes, count))).T


def graphical_model(
    seed: int, nodes: int, degree: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian signals, and their random graph's labels. A third of edges are negative."""
    rng, pairs = np.random.default_rng(seed), pair_count(nodes)
    labels = (rng.permutation(pairs) < nodes * degree / 2).astype(int)
    sizes = rng.uniform(0.15, 0.4, pairs) * rng.choice([1, 1, -1], pairs)
    weights = to_square(labels * sizes, nodes)
    precision = np.eye(nodes) - weights / max(1, np.linalg.eigvalsh(weights)[-1] / 0.9)
    noise = rng.normal(size=(nodes, count))
    return np.linalg.solve(np.linalg.cholesky(precision).T, noise).T, labels


def two_groups(
    seed: int, subjects: int = 40, nodes: int = 30, swapped: int = 12
) -> tuple[gsl.GraphData, pd.DataFrame, np.ndarray]:
    """Return subjects' graphs, their table, and the pairs that differ between the two groups.

    A pair is an edge in 85% or in 1% of a group. Each subject has 100 observations.
    """
    rng, pairs = np.random.default_rng(seed), pair_count(nodes)
    order, usual = rng.permutation(pairs), np.zeros((2, pairs), dtype=bool)
    usual[0, order[: 2 * nodes]] = usual[1, order[swapped // 2 : 2 * nodes + swapped // 2]] = True
    group = np.arange(subjects) % 2
    labels = rng.random((subjects, pairs)) < np.where(usual[group], 0.85, 0.01)
    signals = [markov_signals(own, nodes, 100, rng) for own in labels]
    data = gsl.GraphData.from_signals(signals, metric="partial-correlation").with_labels(
        labels.ravel()
    )
    table = pd.DataFrame(
        {"graph": [graph.name for graph in data], "group": np.array(["a", "b"])[group]}
    )
    return data, table, usual[0] != usual[1]


def welch(data: gsl.GraphData, table: pd.DataFrame, rate: float) -> np.ndarray:
    """Select by Welch's tests on partial correlations, with Benjamini and Hochberg's rule."""
    rows = []
    for graph in data:
        precision = np.linalg.inv(np.cov(graph.signals.T))
        rows.append(np.arctanh(-flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))))
    first = (table["group"] == "a").to_numpy()
    found = stats.ttest_ind(np.array(rows)[first], np.array(rows)[~first], equal_var=False)
    return stats.false_discovery_control(found.pvalue) <= rate


def recording(labels: np.ndarray, nodes: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return signals on the graph with an autocorrelation of 0.7."""
    return lfilter([1], [1, -0.7], markov_signals(labels, nodes, count, rng), axis=0)


def disjoint_share(
    fit: gsl.Fit, signals: np.ndarray, resample: int | None, **reading: str
) -> float:
    """Return the share of probable pairs whose intervals from the two halves do not meet."""
    first, second = (
        fit.predict(gsl.GraphData.from_signals(half, **reading), resample=resample, draws=400)
        for half in np.array_split(signals, 2)
    )
    apart = (first.probability_low > second.probability_high) | (
        second.probability_low > first.probability_high
    )
    return float(apart[np.maximum(first.probability, second.probability) > 0.1].mean())


def varying_problem(seed: int) -> gsl.GraphData:
    """Return 5 to 40 graphs of 10 to 30 nodes and one family, of unlike density and scale."""
    rng, graphs = np.random.default_rng(seed), []
    family = ("geometric", "erdos-renyi", "barabasi-albert")[seed % 3]
    count, (least, most) = rng.integers(5, 41), np.sort(rng.integers(10, 31, 2))
    observations, spread = [30, 100, 500, None][rng.integers(4)], rng.choice([0, 0.2, 0.4])
    if seed < 2:  # Two problems on which sampling every graph's parameters fails.
        count, least, most, observations, spread = [(20, 15, 30, 100, 0.4), (7, 20, 20, 100, 0)][
            seed
        ]
    for index in range(count):
        size, denser = int(rng.integers(least, most + 1)), np.exp(rng.uniform(0, 1.4 * spread))
        options = {
            "geometric": {"radius": 1.55 / np.sqrt(size) * denser},
            "erdos-renyi": {"probability": min(0.6, 4.75 / (size - 1) * denser)},
            "barabasi-albert": {"attachments": round(2 * denser)},
        }[family]
        own = {"nodes": size, "observations": observations, "seed": int(rng.integers(2**31))}
        [graph] = gsl.simulate_graphs(family, **own, **options)
        scale = np.exp(rng.normal(0, spread))
        graphs.append(replace(graph, name=str(index), distances=scale * graph.distances))
    return gsl.GraphData(tuple(graphs))
