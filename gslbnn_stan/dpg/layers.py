"""The unrolled dual proximal gradient (DPG) layers. Mirrors ``stan/functions/dpg.stan``.

Everything here works on *costs*, theta times the distances, of many graphs laid end to end.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import check_choice, check_count
from ..graphs.pairs import Floats, pair_count, to_square

LAYERS = ("plain", "accelerated")
#: The start that the published results use.
START_WEIGHT, START_DUAL = 0.5, 17.0

# Layers that move no dual by more than this share have reached their fixed point.
_SETTLED = 2e-15
# How far a dual may rise before the set of candidate pairs is rebuilt.
_HEADROOM = 1.05
_NARROW_EVERY = 12


def positive_root(n: Floats | NDArray[np.integer], d: Floats) -> Floats:
    """Return the positive x with ``n x**2 + d x = 1``, without cancellation."""
    total = np.sqrt(d * d + 4 * n) + np.abs(d)
    return np.where(d > 0, 2 / total, total / (2 * n))


def local_start(costs: Floats, sizes: Sequence[int]) -> Floats:
    """Return each node's dual as if its neighbours had the same one.

    That is the root of ``sum_j max(0, x - cost_ij) = 1 / x``: the least, over k, of the root
    with the k cheapest pairs switched on.
    """
    duals = []
    for size, part in zip(sizes, split_pairs(costs, sizes), strict=True):
        nearest = np.sort(to_square(part, size, diagonal=np.inf), axis=1)[:, :-1]
        duals.append(positive_root(np.arange(1, size), -nearest.cumsum(axis=1)).min(axis=1))
    return np.concatenate(duals)


def split_pairs(values: Floats, sizes: Sequence[int]) -> list[Floats]:
    """Return each graph's part of one value per pair."""
    return np.split(values, np.cumsum([pair_count(size) for size in sizes[:-1]], dtype=int))


def slack(duals: Floats, costs: Floats, ends: NDArray[np.int32]) -> Floats:
    """Return the edge weights before the last layer's max with zero."""
    return 0.5 * (duals[ends[:, 0]] + duals[ends[:, 1]]) - costs


class _Candidates:
    """The pairs that can have weight while every dual stays under a ceiling.

    Leaving the others out changes nothing, and on sparse graphs they are nearly all.
    """

    def __init__(self, costs: Floats, ends: NDArray[np.int32], nodes: int) -> None:
        from scipy.sparse import csr_array

        self.costs, self.ends = costs, ends
        starts = np.arange(0, ends.size + 1, 2, dtype=np.int32)
        self._incidence = csr_array((np.ones(ends.size), ends.ravel(), starts), (len(ends), nodes))
        self._to_degrees = self._incidence.T

    def _slack(self, duals: Floats) -> Floats:
        values = self._incidence @ (0.5 * duals)
        values -= self.costs
        return values

    def under(self, ceiling: Floats) -> _Candidates:
        possible = self._slack(ceiling) > 0
        if np.count_nonzero(possible) > 0.8 * possible.size:
            return self
        kept = np.flatnonzero(possible)
        return _Candidates(self.costs.take(kept), self.ends.take(kept, axis=0), len(ceiling))

    def degrees(self, duals: Floats) -> Floats:
        weights = self._slack(duals)
        return self._to_degrees @ np.maximum(weights, 0, out=weights)


def unroll(
    costs: Floats,
    ends: NDArray[np.int32],
    sizes: Sequence[int],
    depth: int,
    layers: str,
    problems: int = 1,
) -> Floats:
    """Return the duals after `depth` layers, as (problems, nodes).

    The graphs may form several problems of equal size. Each stops alone at its fixed point, so
    that its result does not depend on the others, down to the last bit.
    """
    others = np.repeat(np.asarray(sizes) - 1.0, sizes)
    accelerated = layers == "accelerated"
    if accelerated:
        duals = local_start(costs, sizes)
    else:
        duals = positive_root(others, others * (START_WEIGHT - START_DUAL))
        depth -= 1
    candidates = every_pair = _Candidates(costs, ends, len(others))
    ceiling = np.full_like(duals, np.inf)
    lookahead, momentum = duals, 1.0
    result = np.empty((problems, len(duals) // problems))
    running = np.ones(problems, dtype=bool)
    for layer in range(depth):
        if (lookahead > ceiling).any():
            # Leave room for the current drift too, or rising duals would rebuild every layer.
            drift = np.maximum(0, lookahead - ceiling / _HEADROOM)
            ceiling = _HEADROOM * np.abs(lookahead) + 2 * drift
            candidates = every_pair.under(ceiling)
        elif layer % _NARROW_EVERY == 3:
            ceiling = np.minimum(ceiling, _HEADROOM * np.abs(lookahead))
            candidates = candidates.under(ceiling)
        previous = duals
        duals = positive_root(others, candidates.degrees(lookahead) - others * lookahead)
        if layer % 8 == 0:
            moved = np.maximum(abs(duals - previous), abs(duals - lookahead)) > _SETTLED * duals
            result[running] = duals.reshape(result.shape)[running]
            running &= moved.reshape(result.shape).any(axis=1)
            if not running.any():
                break
        lookahead = duals
        if accelerated:
            momentum, last = (1 + math.sqrt(1 + 4 * momentum**2)) / 2, momentum
            lookahead = duals + (last - 1) / momentum * (duals - previous)
    result[running] = duals.reshape(result.shape)[running]
    return result


def check_layers(depth: int, layers: str) -> int:
    """Return the depth as an int, or refuse it or the kind of layers."""
    check_choice("kind of layers", layers, LAYERS)
    return check_count("depth", depth, 1, 1_000_000)
