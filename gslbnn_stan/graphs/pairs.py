"""The flattened upper triangle: one value per pair, in ``np.triu_indices(N, 1)`` order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer]


def pair_count(nodes: int) -> int:
    """Return the number of pairs among so many nodes."""
    return nodes * (nodes - 1) // 2


def end_to_end(parts: Sequence[Floats]) -> Floats:
    """Return the arrays as one. A single one is not copied, since it may be very large."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def flatten(matrix: NDArray) -> NDArray:
    """Return a square matrix's upper triangle, row by row."""
    return matrix[~np.tri(len(matrix), dtype=bool)]


def to_square(values: NDArray, nodes: int, diagonal: float = 0.0) -> Floats:
    """Return the symmetric matrix whose upper triangle holds the values."""
    matrix = np.full((nodes, nodes), diagonal, dtype=float)
    upper = ~np.tri(nodes, dtype=bool)
    matrix[upper] = values
    matrix.T[upper] = values
    return matrix


@lru_cache(maxsize=8)
def _rows(sizes: tuple[int, ...]) -> tuple[Ints, Ints, Ints]:
    """Return the length and end of each node's row, and what turns a position into a node."""
    nodes = np.arange(sum(sizes))
    later = np.repeat(np.cumsum(sizes), sizes) - nodes - 1
    return later, later.cumsum(), nodes + 1 + later - later.cumsum()


def pair_ends(sizes: Sequence[int], pairs: Ints | None = None) -> NDArray[np.int32]:
    """Return the two nodes of these pairs, or of all, as (pairs, 2).

    Nodes and pairs are numbered across all the graphs.
    """
    later, row_ends, to_second = _rows(tuple(sizes))
    if pairs is None:
        pairs, first = np.arange(row_ends[-1]), np.repeat(np.arange(len(later)), later)
    else:
        first = np.searchsorted(row_ends, pairs, side="right")
    ends = np.empty((len(pairs), 2), dtype=np.int32)
    ends[:, 0] = first
    ends[:, 1] = pairs + to_second[first]
    return ends


def pair_index(first: Ints, second: Ints, nodes: int) -> Ints:
    """Return where pairs of different nodes, in either order, lie in the flattened triangle."""
    low, high = np.minimum(first, second).astype(np.int64), np.maximum(first, second)
    return low * (2 * nodes - low - 3) // 2 + high - 1


def pair_nodes(index: int, nodes: int) -> tuple[int, int]:
    """Return the two nodes of one flattened pair."""
    first, second = pair_ends([nodes], np.array([index]))[0].tolist()
    return first, second
