"""The pairs that a layer visits: a whole graph's, or a list of those that can have weight.

A node's *level* is its dual over twice theta. A pair's weight is theta times what its nodes'
levels together exceed its distance by.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graphs.pairs import Floats, Ints, pair_index

# A list is cut down only if that drops a fifth. A listed pair costs four times one in a strip.
_WORTH_CUTTING, _WORTH_LISTING = 0.8, 0.2
# The share of the pairs that a list may hold, to be kept for later thetas.
_SHORT = 0.08
# A strip stays in the processor's cache.
_STRIP_CELLS = 2**17


class PairList:
    """Any pairs, given by their two nodes."""

    def __init__(self, distances: Floats, ends: NDArray[np.int32], nodes: int) -> None:
        self.distances, self.ends, self.nodes = distances, ends, nodes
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
        if (tiled := self._tiled).shape != values.shape:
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
            upper, strip = ~np.tri(rows, width, dtype=bool), np.full((rows, width), np.inf)
            strip[upper] = distances[used : (used := used + int(upper.sum()))]
            np.minimum(strip[:, :rows], strip[:, :rows].T.copy(), out=strip[:, :rows])
            self._strips.append((first, strip))
            first += rows

    def _sums(self, levels: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each strip's first node, its distances, and its pairs' levels in a shared array."""
        ones = np.ones(self.nodes)
        left, right = np.column_stack([levels, ones]), np.array([ones, levels])
        room = np.empty(_STRIP_CELLS + self.nodes)
        for first, strip in self._strips:
            # As a product, BLAS does it faster than NumPy's broadcast sum.
            sums = room[: strip.size].reshape(strip.shape)
            yield first, strip, np.matmul(left[first : first + len(strip)], right[:, first:], sums)

    def degrees(self, levels: Floats) -> Floats:
        """Return the sum of each node's positive excesses, for one column of levels."""
        levels = levels[:, 0]
        # An excess is the levels less the smaller of them and the distance: a pass fewer.
        degrees, ones = self.nodes * levels + levels.sum(), np.ones(self.nodes)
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
            if (near := self._listed(wider, _SHORT)) is not None:
                self._near = wider, near
        return listed or self

    def _covering(self, levels: Floats) -> PairList | None:
        near = self._near
        return near[1] if near and (levels <= near[0]).all() else None

    def _listed(self, ceiling: Floats, most: float) -> PairList | None:
        """Return the pairs with weight at a ceiling, unless they are over this share of all."""
        room, found = most * self.nodes**2 / 2, []
        for ends, distances, _ in self._above(ceiling):
            if (room := room - len(distances)) < 0:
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
            distances = strip.take(cells := cells[upper])
            yield ends + first, distances, sums.take(cells) - distances
