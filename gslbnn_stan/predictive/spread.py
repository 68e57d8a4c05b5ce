"""Whether graphs differ more than one theta, delta and b can explain."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc, expit

from ..data.graph_data import GraphData
from ..dpg.network import Network
from ..graphs.pairs import Floats
from ..spec.likelihood import log_odds
from ..spec.parameters import Draws
from ..spec.specification import Specification

_FEWEST_GRAPHS, _LEVEL = 3, 0.001
# Random graphs of one family differ too, and with noisy signals have up to this much excess.
_EXCESS = 3.2


def spread_warnings(
    data: GraphData, specification: Specification, draws: Draws, design: Floats
) -> list[str]:
    """Warn if the graphs' edge counts stray from those predicted. `design` is of labelled pairs."""
    known = np.flatnonzero(~np.isnan(data.labels))
    owner = np.unique(np.searchsorted(data.offsets, known, side="right"), return_inverse=True)[1]
    if owner.max() + 1 < _FEWEST_GRAPHS:
        return []
    points = draws.points
    # A real draw near the middle: the mean of a bent posterior may lie outside it.
    at = points[
        (np.abs(points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)).sum(1).argmin()
    ]
    weights = Network.of(data, specification.depth, specification.layers).weights(np.log(at[0]))
    chance = expit(log_odds(weights[known], design, at[1], at[2], at[3:]))
    variance = np.bincount(owner, chance * (1 - chance)) + 0.25
    misses = np.bincount(owner, data.labels[known] - chance)
    misses -= variance * misses.sum() / variance.sum()
    total, freedom = float((misses**2 / variance).sum()), len(misses) - 1
    if total < _EXCESS * freedom or chdtrc(freedom, total) > _LEVEL:
        return []
    return [
        f"The graphs' edge counts stray {np.sqrt(total / freedom):.1f} times as far from their "
        "predictions as they should, so intervals and false discovery rates for a graph are too "
        "confident. Let each have its own parameters, with --varying (varying=True)."
    ]
