"""The Bernoulli likelihood in NumPy. Mirrors ``stan/gslbnn.stan``."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats


def softplus(values: Floats) -> Floats:
    """Return ``log(1 + exp(values))``; several times faster than ``np.logaddexp``."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
