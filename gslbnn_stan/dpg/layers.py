"""The unrolled dual proximal gradient (DPG) layers. Mirrors ``stan/functions/dpg.stan``."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..graphs.pairs import Floats, Ints, end_to_end, pair_count, to_square
from ..support.errors import check_choice, check_count
from .candidates import PairList, WholeGraph

LAYERS = ("plain", "accelerated")
#: The start that the published results use.
START_WEIGHT, START_DUAL = 0.5, 17.0

# Layers that move no dual by more than this share have reached their fixed point.
_SETTLED = 1e-13
# How far a dual may rise before the set of candidate pairs is rebuilt.
_HEADROOM = 1.05
_NARROW_EVERY = 12


def positive_root(n: Floats | Ints, d: NDArray[np.floating]) -> Floats:
    """Return the positive x with ``n x**2 + d x = 1``, without cancellation."""
    total = np.sqrt(d * d + 4 * n) + np.abs(d)
    return np.where(d > 0, 2 / total, total / (2 * n))


class LocalStart:
    """Gives each node's dual as if its neighbours had the same one, at any theta.

    That is the root of ``sum_j max(0, x - theta distance_ij) = 1 / x``: the least, over k, of
    the root with the k nearest pairs switched on.
    """

    def __init__(self, distances: Floats, sizes: Sequence[int]) -> None:
        self._others = others_of(sizes)
        self._first = np.repeat(np.cumsum(np.square(sizes)) - np.square(sizes), sizes)
        self._first += np.concatenate([size * np.arange(size) for size in sizes])
        tables = []
        for size, part in zip(sizes, split_pairs(distances, sizes), strict=True):
            nearest = to_square(part, size, diagonal=np.inf)
            nearest.sort(axis=1)
            tables.append(nearest.cumsum(axis=1, out=nearest).ravel())
        self._sums = end_to_end(tables)

    def __call__(self, theta: float | Floats) -> Floats:
        """Return the duals, or a row of them for each theta in a column."""

        def root(k: Ints) -> Floats:
            return positive_root(k, -self._sums.take(self._first + k - 1) * theta)

        # The root falls with k and then rises.
        k = np.ones(np.broadcast(theta, self._others).shape, dtype=int)
        for stride in 2 ** np.arange(int(self._others.max()).bit_length())[::-1]:
            further = np.minimum(k + stride, self._others)
            k = np.where(root(further) < root(np.maximum(further - 1, 1)), further, k)
        return root(k)


def others_of(sizes: Sequence[int]) -> Ints:
    """Return the number of other nodes in each node's graph."""
    return np.repeat(np.asarray(sizes) - 1, sizes)


def published_start(others: Ints) -> Floats:
    """Return the duals after the first plain layer, which the distances do not enter."""
    return positive_root(others, others * (START_WEIGHT - START_DUAL))


def split_pairs(values: Floats, sizes: Sequence[int]) -> list[Floats]:
    """Return each graph's part of one value per pair."""
    return np.split(values, np.cumsum([pair_count(size) for size in sizes[:-1]], dtype=int))


def unroll(
    every_pair: PairList | WholeGraph,
    others: Ints,
    theta: Floats,
    start: Floats,
    steps: int,
    accelerated: bool,
) -> tuple[Floats, Floats]:
    """Return the duals after `steps` layers, and the highest that any layer was given.

    Both are (nodes, thetas), like `start`. Each theta stops alone at its fixed point, so that its
    result does not depend on the others.
    """
    count, theta = (
        np.broadcast_to(v, start.shape).astype(float, order="C") for v in (others[:, None], theta)
    )
    to_level = 0.5 / theta
    duals = lookahead = start
    highest, result, running = start.copy(), start.copy(), np.ones(start.shape[1], dtype=bool)
    candidates, ceiling, momentum = every_pair, np.full_like(start, -np.inf), 1.0
    for layer in range(steps):
        # Leaving out the pairs that have no weight under the ceiling changes nothing.
        if (lookahead > ceiling).any():
            # Leave room for the current drift too, or rising duals would rebuild every layer.
            drift = np.maximum(0, lookahead - ceiling / _HEADROOM) if layer else 0
            ceiling = _HEADROOM * np.abs(lookahead) + 2 * drift
            candidates = every_pair.under((to_level * ceiling).max(axis=1))
        elif layer % _NARROW_EVERY == 3:
            ceiling = np.minimum(ceiling, _HEADROOM * np.abs(lookahead))
            candidates = candidates.under((to_level * ceiling).max(axis=1))
        np.maximum(highest, lookahead, out=highest)
        degrees = theta * candidates.degrees(to_level * lookahead)
        previous, duals = duals, positive_root(count, degrees - count * lookahead)
        if layer % 8 == 0:
            moved = np.maximum(abs(duals - previous), abs(duals - lookahead)) > _SETTLED * duals
            np.copyto(result, duals, where=running)
            running &= moved.any(axis=0)
            if not running.any():
                break
        lookahead = duals
        if accelerated:
            momentum, last = (1 + math.sqrt(1 + 4 * momentum**2)) / 2, momentum
            lookahead = duals + (last - 1) / momentum * (duals - previous)
    return np.where(running, duals, result), highest


def check_layers(depth: int, layers: str) -> int:
    """Return the depth as an int, or refuse it or the kind of layers."""
    check_choice("kind of layers", layers, LAYERS)
    return check_count("depth", depth, 1, 1_000_000)
