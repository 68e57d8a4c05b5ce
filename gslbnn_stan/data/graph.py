"""One graph. Its arrays hold a value for each pair, in ``np.triu_indices(N, 1)`` order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support import Floats, Ints


@dataclass(frozen=True)
class Preprocessing:
    """The transforms and the metric that turned signals into distances."""

    transforms: tuple[str, ...] = ()
    metric: str = "sqeuclidean"

    @classmethod
    def from_dict(cls, values: Mapping[str, Any] | None) -> Preprocessing | None:
        """Undo `dataclasses.asdict`."""
        return cls(tuple(values["transforms"]), values["metric"]) if values else None

    def __str__(self) -> str:
        steps = f"transforms [{', '.join(self.transforms)}]" if self.transforms else "no transforms"
        return f"{steps} and metric {self.metric}"


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a graph's signals say of each of its pairs.

    Attributes
    ----------
    z : ndarray
        The z score of its partial correlation, given the likely neighbours of its ends.
    observations : ndarray
        The effective number behind `z`: 0 for a pair that was never observed together.
    factor_z : ndarray
        The z score that a factor common to all the nodes would give it.
    orientation : ndarray
        -1 if exactly one of its nodes is scored against a general factor, and otherwise 1.
    partial_correlation : ndarray
        Given all other nodes, and shrunk as the metric of that name is.
    correlation : ndarray
        Of the normal scores.
    """

    z: Floats
    observations: Floats
    factor_z: Floats
    orientation: Floats
    partial_correlation: Floats
    correlation: Floats


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph of a `GraphData`. Arrays hold one value per pair of nodes.

    Attributes
    ----------
    name : str
        Unique within its data set.
    nodes : tuple of str or tuple of int
        Node names; 0 to N - 1 where the input had none.
    distances : ndarray
        Finite dissimilarities.
    labels : ndarray
        1 for an edge, 0 for none, NaN for unknown.
    groups : tuple or None
        Each node's group (None where it has none), if labels came from groups.
    n_observations : int or None
        Observations behind the distances, if they came from signals.
    covariates : mapping of str to ndarray
        The user's own finite pair covariates.
    n_missing : int
        Missing values among the signals.
    dropped : tuple of str
        Columns and nodes of the input that were left out.
    signals : ndarray or None
        The observations × nodes behind the distances, after the transforms; NaN where missing.
        A saved fit does not keep them.
    evidence : Evidence or None
        From the signals, once a model has needed it. A saved fit keeps it.
    unobserved : ndarray or None
        True for pairs whose nodes were observed together too seldom to have a distance.
    rows : mapping of str to ndarray
        The table's ids, times and other columns that are not nodes, as text, for each
        observation. A saved fit does not keep them.
    series : ndarray or None
        In a model with lags, the signals. `signals` is then what the lags leave unexplained.
    lagged : ndarray or None
        In such a model, the z score of each lagged effect and its number of observations, as
        (2, lags, target, source). A saved fit keeps it.
    regressors : ndarray or None
        What every node is adjusted for, with a row for each row of `signals`, no intercept, and
        NaN where it is not known. A saved fit does not keep them.
    archive : mapping of str to ndarray
        What an earlier release saved of the pairs, for a fit whose method has been replaced.
    """

    name: str
    nodes: tuple[str, ...] | tuple[int, ...]
    distances: Floats
    labels: Floats
    groups: tuple[str | None, ...] | None = None
    n_observations: int | None = None
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    n_missing: int = 0
    dropped: tuple[str, ...] = ()
    signals: Floats | None = None
    evidence: Evidence | None = None
    unobserved: np.ndarray | None = None
    rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    series: Floats | None = None
    lagged: Floats | None = None
    regressors: Floats | None = None
    archive: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.nodes)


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
