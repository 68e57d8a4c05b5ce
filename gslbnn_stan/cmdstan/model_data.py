"""The data block of ``gslbnn.stan``."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..dpg.network import Network
from ..graphs.pairs import Floats, Ints, pair_count
from ..spec.prior import Prior

# Pointwise output is on by default for up to this many labels: about 100 MB a chain.
_MOST_POINTWISE = 10_000


def model_data(
    network: Network, pairs: Ints, labels: Floats, design: Floats, prior: Prior, log_knots: Floats
) -> dict[str, Any]:
    """Return the data for these pairs' labels and covariates. No knots means no table."""
    ends = np.cumsum([pair_count(size) for size in network.sizes])
    return {
        "G": len(network.sizes),
        "nodes": network.sizes,
        "P": len(network.distances),
        "distance": network.distances,
        "L": len(pairs),
        "labelled": pairs + 1,
        "graph": np.searchsorted(ends, pairs, side="right") + 1,
        "label": labels.astype(int),
        "J": len(design),
        "x": design.T if len(design) else [],
        "depth": network.depth,
        "accelerated": int(network.layers == "accelerated"),
        "K": log_knots.shape[-1],
        "knots": np.exp(log_knots),
        "exact_beyond": 1,
        **prior.stan_data(),
        "pointwise": int(len(pairs) <= _MOST_POINTWISE),
    }
