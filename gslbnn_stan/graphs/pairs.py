"""The flattened upper triangle: one value per pair, in ``np.triu_indices(N, 1)`` order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer]


def pair_count(nodes: int) -> int:
    """Return the number of pairs among so many nodes."""
    return nodes * (nodes - 1) // 2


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


def pair_ends(sizes: Sequence[int]) -> NDArray[np.int32]:
    """Return each pair's two nodes, as (pairs, 2), with nodes numbered across all the graphs."""
    local = {n: np.column_stack(np.triu_indices(n, 1)).astype(np.int32) for n in set(sizes)}
    firsts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    return np.concatenate([local[n] + first for n, first in zip(sizes, firsts, strict=True)])


def pair_index(first: Ints, second: Ints, nodes: int) -> Ints:
    """Return where pairs of different nodes, in either order, lie in the flattened triangle."""
    low, high = np.minimum(first, second).astype(np.int64), np.maximum(first, second)
    return low * (2 * nodes - low - 3) // 2 + high - 1


def pair_nodes(index: int, nodes: int) -> tuple[int, int]:
    """Return the two nodes of one flattened pair."""
    row_ends = np.cumsum(np.arange(nodes - 1, 0, -1))
    first = int(np.searchsorted(row_ends, index, side="right"))
    return first, int(nodes - row_ends[first] + index)
