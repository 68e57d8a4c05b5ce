"""The model's likelihood in NumPy. Mirrors ``stan/functions/log_odds.stan``."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats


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
