"""Each pair's evidence given its ends' other neighbours, by a stepwise search over all nodes."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats
from .dependence import Dependence

_ROUNDS, _MOST_NEIGHBOURS = 24, 24
# Keeps regressions sound where a node is a sum of others, as centring makes it.
_RIDGE = 0.005


def conditional_scores(dependence: Dependence, neighbours: np.ndarray) -> Floats:
    """Return at (i, j) the z score of j in the regression of i on its neighbours and j."""
    size, degrees = dependence.size, neighbours.sum(axis=1)
    covariance = dependence.correlation + _RIDGE * np.eye(size)
    # Neighbourhoods are padded to one length, with stand-ins that explain nothing.
    chosen = np.argsort(~neighbours, axis=1, kind="stable")[:, : max(1, degrees.max())]
    real = np.take_along_axis(neighbours, chosen, axis=1)
    partial = np.empty((size, size))
    for nodes in np.array_split(np.arange(size), 1 + size * chosen.size // 2**21):
        own, is_real, rows = chosen[nodes], real[nodes], np.arange(len(nodes))
        across = covariance[own] * is_real[:, :, None]
        among = np.take_along_axis(across, own[:, None, :], axis=2) * is_real[:, None, :]
        inverse = np.linalg.inv(among + np.eye(own.shape[1]) * ~is_real[:, None, :])
        slopes = inverse @ across
        left = np.maximum(np.diag(covariance) - np.einsum("ikj,ikj->ij", across, slopes), 1e-9)
        slope, unexplained = slopes[rows, :, nodes], left[rows, nodes][:, None]
        found = (covariance[nodes] - np.einsum("ik,ikj->ij", slope, across)) / np.sqrt(
            left * unexplained
        )
        if_dropped = slope / np.sqrt(slope**2 + unexplained * np.einsum("ikk->ik", inverse))
        found[np.nonzero(is_real)[0], own[is_real]] = if_dropped[is_real]
        partial[nodes] = found
    np.fill_diagonal(partial, 0)
    freedom = np.maximum(dependence.observations - 3 - degrees[:, None] + neighbours, 1)
    return np.arctanh(np.clip(partial, -0.999, 0.999)) * np.sqrt(freedom)


def search(
    dependence: Dependence, threshold: float, neighbours: np.ndarray | None = None
) -> tuple[Floats, np.ndarray]:
    """Return `conditional_scores` and the graph at which no pair's score crosses the threshold."""
    size, nodes = dependence.size, np.arange(dependence.size)
    neighbours = np.zeros((size, size), bool) if neighbours is None else neighbours.copy()
    most = min(_MOST_NEIGHBOURS, dependence.observations // 4)
    for _ in range(_ROUNDS):
        scores = conditional_scores(dependence, neighbours)
        gain = np.abs(scores + scores.T) / 2 - threshold
        full = neighbours.sum(axis=1) >= most
        gain = np.where(neighbours, -2 * gain, np.where(full | full[:, None], -1, gain))
        # Each node proposes its best change. One is made if it is nearly its other end's best too.
        best, top = gain.argmax(axis=1), gain.max(axis=1)
        made = (top > 0) & (top >= 0.8 * top[best] - 0.2) & (best != nodes)
        if not made.any():
            break
        toggled = ~neighbours[nodes[made], best[made]]
        neighbours[nodes[made], best[made]] = neighbours[best[made], nodes[made]] = toggled
    return scores, neighbours
