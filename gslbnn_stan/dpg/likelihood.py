"""From the network's weights to the log odds of an edge, and the likelihood of a label."""

from __future__ import annotations

import numpy as np

from ..data.graph import pair_ends
from ..data.graph_data import GraphData
from ..support import Floats


def log_odds(weights: Floats, design: Floats, delta: Floats, b: Floats, beta: Floats) -> Floats:
    """Return ``delta * weights - b + x @ beta``, for one draw or as (pairs, draws).

    `design` is (covariates, pairs), and `beta` has the covariates last.
    """
    logits = weights * delta
    logits -= b
    if len(design):
        logits += design.T @ beta.T
    return logits


def log_likelihoods(labels: Floats | int, logits: Floats) -> Floats:
    """Return the log probability of each 0/1 label."""
    return -softplus((1 - 2 * labels) * logits)


def softplus(values: Floats) -> Floats:
    """Return ``log(1 + exp(values))``; several times faster than ``np.logaddexp``."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def dyadic_inflation(data: GraphData, terms: Floats) -> float:
    """Return how many times the variance of a sum grows because pairs that share a node covary.

    `terms` has a centred row for each labelled pair. This is the dyadic cluster-robust variance.
    """
    ends = pair_ends(data.sizes, data.labelled_pairs).ravel()
    by_node = sum((np.bincount(ends, column.repeat(2)) ** 2).sum() for column in terms.T)
    return max(1.0, float(by_node / max((terms**2).sum(), 1e-300)) - 1)
