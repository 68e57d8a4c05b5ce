"""The unrolled dual proximal gradient (DPG) layers. Mirrors ``stan/functions/dpg.stan``.

A node's *level* is its dual over twice theta. A pair's weight is theta times what its nodes'
levels together exceed its distance by, so a layer visits only the pairs that can have any.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.graph import end_to_end, pair_count, pair_index, to_square
from ..support import Floats, Ints
from ..support.errors import check_choice, check_count

LAYERS = ("plain", "accelerated")
#: The start that the published results use.
START_WEIGHT = 0.5
START_DUAL = 17.0
# Layers that move no dual by more than this share have reached their fixed point.
_SETTLED = 1e-13
# How far a dual may rise before the set of candidate pairs is rebuilt.
_HEADROOM = 1.05
_NARROW_EVERY = 12
# A list of pairs is cut down only if at most this share of it remains.
_WORTH_CUTTING = 0.8
# A listed pair costs four times as much as one in a strip, so at most this share are listed.
_WORTH_LISTING = 0.2
# The share of the pairs that a list may hold, to be kept for later thetas.
_SHORT = 0.08
# A strip stays in the processor's cache.
_STRIP_CELLS = 2**17
DEFAULT_DEPTH = 200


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
    highest = start.copy()
    result = start.copy()
    running = np.ones(start.shape[1], dtype=bool)
    candidates = every_pair
    ceiling = np.full_like(start, -np.inf)
    momentum = 1.0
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
        previous = duals
        duals = positive_root(count, degrees - count * lookahead)
        if layer % 8 == 0:
            moved = np.maximum(abs(duals - previous), abs(duals - lookahead)) > _SETTLED * duals
            np.copyto(result, duals, where=running)
            running &= moved.any(axis=0)
            if not running.any():
                break
        lookahead = duals
        if accelerated:
            last = momentum
            momentum = (1 + math.sqrt(1 + 4 * last**2)) / 2
            lookahead = duals + (last - 1) / momentum * (duals - previous)
    return np.where(running, duals, result), highest


def check_layers(depth: int, layers: str) -> int:
    """Return the depth as an int, or refuse it or the kind of layers."""
    check_choice("kind of layers", layers, LAYERS)
    return check_count("depth", depth, 1, 1_000_000)


class PairList:
    """Any pairs, given by their two nodes."""

    def __init__(self, distances: Floats, ends: NDArray[np.int32], nodes: int) -> None:
        self.distances = distances
        self.ends = ends
        self.nodes = nodes
        self._tiled = distances[:, None]

    @cached_property
    def _incidence(self) -> tuple[Any, Any]:
        from scipy.sparse import csr_array

        starts = np.arange(0, self.ends.size + 1, 2, dtype=np.int32)
        shape = (len(self.ends), self.nodes)
        matrix = csr_array((np.ones(self.ends.size), self.ends.ravel(), starts), shape)
        return matrix, matrix.T

    def excess(self, levels: Floats) -> Floats:
        """Return each pair's levels less its distance."""
        values = self._incidence[0] @ levels
        values -= self.distances
        return values

    def weights(self, duals: Floats, theta: float) -> Floats:
        """Return the weights that a last layer's duals give."""
        return theta * np.maximum(0, self.excess(duals / (2 * theta)))

    def degrees(self, levels: Floats) -> Floats:
        """Return the sum of each node's positive excesses, for each column of levels."""
        values = self._incidence[0] @ levels
        # Broadcasting along so short an axis is slow.
        tiled = self._tiled
        if tiled.shape != values.shape:
            tiled = self._tiled = np.repeat(self.distances[:, None], levels.shape[1], axis=1)
        values -= tiled
        return self._incidence[1] @ np.maximum(values, 0, out=values)

    def active(self, levels: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield the positions of the pairs with a positive excess, and that excess."""
        values = self.excess(levels)
        positions = np.flatnonzero(values > 0)
        yield positions, values[positions]

    def under(self, ceiling: Floats) -> PairList:
        """Return pairs that include all with weight while no level passes its ceiling."""
        possible = self.excess(ceiling) > 0
        if np.count_nonzero(possible) > _WORTH_CUTTING * possible.size:
            return copy(self)  # So that the distances which `degrees` tiles are not kept for good.
        kept = np.flatnonzero(possible)
        return PairList(self.distances.take(kept), self.ends.take(kept, axis=0), self.nodes)


class WholeGraph:
    """Every pair of one large graph, in strips of a few rows from the diagonal to the right."""

    def __init__(self, distances: Floats, nodes: int) -> None:
        self.nodes = nodes
        self._strips: list[tuple[int, Floats]] = []
        # A short list, and the ceiling under which it saves going through the strips.
        self._near: tuple[Floats, PairList] | None = None
        first = used = 0
        while width := nodes - first:
            rows = min(width, _STRIP_CELLS // width + 1, nodes // 4 + 1)
            upper = ~np.tri(rows, width, dtype=bool)
            strip = np.full((rows, width), np.inf)
            count = int(upper.sum())
            strip[upper] = distances[used : used + count]
            used += count
            np.minimum(strip[:, :rows], strip[:, :rows].T.copy(), out=strip[:, :rows])
            self._strips.append((first, strip))
            first += rows

    def _sums(self, levels: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each strip's first node, its distances, and its pairs' levels in a shared array."""
        ones = np.ones(self.nodes)
        left = np.column_stack([levels, ones])
        right = np.array([ones, levels])
        room = np.empty(_STRIP_CELLS + self.nodes)
        for first, strip in self._strips:
            # As a product, BLAS does it faster than NumPy's broadcast sum.
            sums = room[: strip.size].reshape(strip.shape)
            yield first, strip, np.matmul(left[first : first + len(strip)], right[:, first:], sums)

    def degrees(self, levels: Floats) -> Floats:
        """Return the sum of each node's positive excesses, for one column of levels."""
        levels = levels[:, 0]
        # max(0, sum - distance) is sum - min(sum, distance), which saves a pass over the strips.
        degrees = self.nodes * levels + levels.sum()
        ones = np.ones(self.nodes)
        for first, strip, sums in self._sums(levels):
            np.minimum(sums, strip, out=sums)
            degrees[first : first + len(strip)] -= sums @ ones[first:]
            degrees[first + len(strip) :] -= ones[: len(strip)] @ sums[:, len(strip) :]
        return degrees[:, None]

    def active(self, levels: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield the positions of the pairs with a positive excess, and that excess."""
        for ends, _, excess in self._above(levels):
            yield pair_index(ends[:, 0], ends[:, 1], self.nodes), excess

    def under(self, ceiling: Floats) -> PairList | WholeGraph:
        """Return pairs that include all with weight while no level passes its ceiling."""
        listed = self._listed(ceiling, _WORTH_LISTING)
        is_short = listed is not None and len(listed.distances) < _SHORT * self.nodes**2 / 6
        if is_short and not self._covering(ceiling):
            wider = ceiling + np.abs(ceiling)
            near = self._listed(wider, _SHORT)
            if near is not None:
                self._near = wider, near
        return listed or self

    def _covering(self, levels: Floats) -> PairList | None:
        near = self._near
        return near[1] if near and (levels <= near[0]).all() else None

    def _listed(self, ceiling: Floats, most: float) -> PairList | None:
        """Return the pairs with weight at a ceiling, unless they are over this share of all."""
        room = most * self.nodes**2 / 2
        found = []
        for ends, distances, _ in self._above(ceiling):
            room = room - len(distances)
            if room < 0:
                return None
            found.append((distances, ends))
        distances, ends = map(np.concatenate, zip(*found, strict=True))
        return PairList(distances, ends, self.nodes)

    def _above(self, levels: Floats) -> Iterator[tuple[NDArray[np.int32], Floats, Floats]]:
        """Yield the nodes and distance of the pairs with a positive excess, and that excess."""
        if near := self._covering(levels):
            kept, excess = next(near.active(levels))
            yield near.ends.take(kept, axis=0), near.distances.take(kept), excess
            return
        for first, strip, sums in self._sums(levels):
            cells = np.flatnonzero(sums > strip)
            rows, columns = np.divmod(cells.astype(np.int32), strip.shape[1])
            upper = rows < columns  # The others mirror these.
            ends = np.column_stack([rows[upper], columns[upper]])
            cells = cells[upper]
            distances = strip.take(cells)
            yield ends + first, distances, sums.take(cells) - distances
