"""One graph. Its arrays hold a value for each pair, in ``np.triu_indices(N, 1)`` order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support import Floats, Ints

#: Distances from another source than the signals are kept among the covariates, under this name.
PRIOR_DISTANCES = "prior distances"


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
class Sample:
    """All that the model's likelihood needs of a graph's signals.

    Attributes
    ----------
    correlation : ndarray
        Of each pair's normal scores, net of any regressors.
    observations : ndarray
        The effective number of rows behind each: 0 if its nodes were never observed together.
    noise : ndarray
        The share of each node's variance that is the noise of coarse answers, or of counting.
    lost_mean : ndarray
        If the rows sum to a constant, each node's loading on a noise so large that it hides their
        means. Otherwise zeros.
    is_series, are_counts : bool
        Whether the rows were taken as a series, and the values as Poisson counts.
    """

    correlation: Floats
    observations: Floats
    noise: Floats
    lost_mean: Floats
    is_series: bool = False
    are_counts: bool = False

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.noise)

    @property
    def covariance(self) -> Floats:
        """The matrix of the correlations, with any noise that hides a lost mean."""
        return to_square(self.correlation, self.size, 1) + np.outer(self.lost_mean, self.lost_mean)

    @property
    def rows(self) -> float:
        """The effective number of rows of the pair that has most."""
        return max(float(self.observations.max()), 2.0)

    @property
    def extra_variance(self) -> Floats:
        """What having fewer rows than that adds to the variance of each partial correlation."""
        extra = 1 / np.maximum(self.observations, 1) - 1 / self.rows
        return extra / flatten(np.outer(1 - self.noise, 1 - self.noise))


@dataclass(frozen=True, eq=False)
class Estimates:
    """The result of expectation propagation on a `Sample`.

    Attributes
    ----------
    estimate, error : ndarray
        Each pair's partial correlation, unshrunk, and its standard error.
    latent_correlation : ndarray
        Each pair's correlation, net of noise and of any factors.
    variance : ndarray
        Each node's variance, likewise net.
    unexplained : ndarray
        The share of that which the other nodes leave.
    parameters : ndarray
        The mode of the five parameters for this graph alone, unconstrained.
    change : float
        How far the run was from settled, in standard errors.
    factors : int
    """

    estimate: Floats
    error: Floats
    latent_correlation: Floats
    variance: Floats
    unexplained: Floats
    parameters: Floats
    change: float
    factors: int


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a graph's signals say of each of its pairs.

    Attributes
    ----------
    sample : Sample
    estimates : Estimates
    partial_correlation : ndarray
        Given all other nodes, and shrunk as the metric of that name is.
    lagged : ndarray
        Each lagged effect's estimate and its standard error, as (2, lags, target, source). With
        any lags, the other attributes are of what they leave unexplained.
    digests : (str, str)
        Of the signals and of the regressors, by which a fit knows its own graphs.
    """

    sample: Sample
    estimates: Estimates
    partial_correlation: Floats
    lagged: Floats
    digests: tuple[str, str]

    @property
    def z(self) -> Floats:
        """Each pair's estimate over its standard error."""
        return self.estimates.estimate / self.estimates.error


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
    regressors : ndarray or None
        What every node is adjusted for, with a row for each row of `signals`, no intercept, and
        NaN where it is not known. A saved fit does not keep them.
    constants : mapping of str to float
        The value of each node that was left out because it never varied. A saved fit does not keep
        them.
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
    regressors: Floats | None = None
    archive: Mapping[str, Floats] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)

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
        pairs = np.arange(row_ends[-1])
        first = np.repeat(np.arange(len(later)), later)
    else:
        first = np.searchsorted(row_ends, pairs, side="right")
    ends = np.empty((len(pairs), 2), dtype=np.int32)
    ends[:, 0] = first
    ends[:, 1] = pairs + to_second[first]
    return ends


def pair_index(first: Ints, second: Ints, nodes: int) -> Ints:
    """Return where pairs of different nodes, in either order, lie in the flattened triangle."""
    low = np.minimum(first, second).astype(np.int64)
    high = np.maximum(first, second)
    return low * (2 * nodes - low - 3) // 2 + high - 1


def pair_nodes(index: int, nodes: int) -> tuple[int, int]:
    """Return the two nodes of one flattened pair."""
    first, second = pair_ends([nodes], np.array([index]))[0].tolist()
    return first, second
