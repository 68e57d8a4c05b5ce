"""Simulated networks and tables, for the benchmarks and their quick versions among the tests."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter
from scipy.spatial.distance import pdist
from scipy.special import expit

from gslbnn_stan.data.graph import flatten, to_square

Rng = np.random.Generator
SHAPES = ("complete", "dense", "clique", "star", "chain", "sparse")
FORMS = ("normal", "five-point", "binary", "skewed", "counts", "ranked counts")
#: Tables with no edge, and the options under which they have none.
NULLS = {
    "noise": {},
    "some AR(0.95)": {},
    "all AR(0.95)": {},
    "random walks": {},
    "trends": {},
    "heavy tails": {},
    "rare events": {},
    "gaps": {},
    "centred": {},
    "shares": {},
    "wide": {},
    "covariates": {"adjust": ["age", "site"]},
    "binary covariates": {"adjust": ["age", "site"]},
    "one factor": {"factors": 1},
}


def network(shape: str, rng: Rng) -> np.ndarray:
    """Return a matrix of partial correlations, of one of the `SHAPES`."""
    if shape == "complete":
        matrix = np.full((6, 6), 0.17)
    elif shape == "clique":
        matrix = np.pad(np.full((10, 10), 0.1), (0, 6))
    elif shape == "star":
        matrix = to_square(np.repeat([0.27, 0], [11, 55]), 12)
    elif shape == "chain":
        matrix = 0.4 * (np.eye(15, k=1) + np.eye(15, k=-1))
    else:
        nodes, pairs, edges = (12, 66, 33) if shape == "dense" else (20, 190, 32)
        sizes = rng.uniform(0.15, 0.4, pairs) * rng.choice([1, 1, -1], pairs)
        matrix = to_square((rng.permutation(pairs) < edges) * sizes, nodes)
    np.fill_diagonal(matrix, 0)
    return matrix / max(1, np.linalg.eigvalsh(matrix)[-1] / 0.9)


def signals(matrix: np.ndarray, rows: int, rng: Rng, form: str = "normal") -> np.ndarray:
    """Return rows of standard normal variables with this network, seen in one of the `FORMS`."""
    covariance = np.linalg.inv(np.eye(len(matrix)) - matrix)
    values = rng.normal(size=(rows, len(matrix))) @ np.linalg.cholesky(covariance).T
    values /= np.sqrt(np.diag(covariance))
    forms = {
        "normal": lambda: values,
        "five-point": lambda: np.digitize(values, [-1.3, -0.5, 0.5, 1.3]),
        "binary": lambda: values > rng.uniform(-0.5, 0.5, len(matrix)),
        "skewed": lambda: np.digitize(values, [0.3, 1, 1.6]),
        "counts": lambda: rng.poisson(np.exp(values)),
        "ranked counts": lambda: stats.nbinom.ppf(stats.norm.cdf(values), 2, 0.4),
    }
    return 1.0 * forms[form]()


def unlinked(kind: str, rng: Rng, rows: int = 300) -> pd.DataFrame:
    """Return a table of 20 nodes, of one of the `NULLS`."""
    noise = rng.normal(size=(rows + 100, 20))
    slow = lfilter([1], [1, -0.95], noise, axis=0)[100:]
    noise = noise[100:]
    time = np.linspace(0, 1, rows)[:, None]
    age = rng.uniform(18, 80, rows)
    site = rng.integers(4, size=rows)
    effects = np.outer(age - 49, rng.normal(0, 0.05, 20)) + rng.normal(size=(4, 20))[site]
    tables = {
        "noise": lambda: noise,
        "some AR(0.95)": lambda: np.hstack([slow[:, :6], noise[:, 6:]]),
        "all AR(0.95)": lambda: slow,
        "random walks": lambda: noise.cumsum(axis=0),
        "trends": lambda: noise + time ** rng.choice([1, 2], 20) * rng.normal(0, 5, 20),
        "heavy tails": lambda: noise / np.sqrt(rng.chisquare(3, (rows, 1))),
        "rare events": lambda: 1.0 * (noise > 1.9),
        "gaps": lambda: np.where(rng.random(noise.shape) < 0.3, np.nan, noise),
        "centred": lambda: noise - noise.mean(axis=1, keepdims=True),
        "shares": lambda: (parts := np.exp(noise + rng.normal(size=20))) / parts.sum(1)[:, None],
        "wide": lambda: noise.reshape(-1, 100),
        "covariates": lambda: noise + effects,
        "binary covariates": lambda: 1.0 * (noise + effects / 2 > 0),
        "one factor": lambda: noise + rng.normal(size=(rows, 1)) * rng.uniform(0.3, 1.2, 20),
    }
    table = pd.DataFrame(tables[kind]()).add_prefix("v")
    if "adjust" in NULLS[kind]:
        return table.assign(age=age, site=np.array(["north", "east", "south", "west"])[site])
    return table


def spatial(rng: Rng, nodes: int = 40) -> tuple[np.ndarray, np.ndarray]:
    """Return a network whose edges mostly join near places, and the places' distances."""
    distances = pdist(rng.random((nodes, 2)))
    chance = 0.01 + 0.8 * expit((0.15 - distances) / 0.025)
    sizes = rng.uniform(0.2, 0.4, len(chance)) * rng.choice([1, 1, -1], len(chance))
    matrix = to_square((rng.random(len(chance)) < chance) * sizes, nodes)
    return matrix / max(1, np.linalg.eigvalsh(matrix)[-1] / 0.9), to_square(distances, nodes)


def benjamini_hochberg(values: np.ndarray, rate: float = 0.1) -> np.ndarray:
    """Select by Fisher's z tests of the partial correlations, given all the other nodes."""
    precision = np.linalg.inv(np.corrcoef(values.T))
    partials = flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))
    z = np.arctanh(partials) * np.sqrt(len(values) - len(precision) - 1)
    return stats.false_discovery_control(2 * stats.norm.sf(np.abs(z))) <= rate
