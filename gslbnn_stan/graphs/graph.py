"""One graph's checked data, and the record of how its distances were made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .pairs import Floats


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
    """

    z: Floats
    observations: Floats
    factor_z: Floats
    orientation: Floats
    partial_correlation: Floats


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

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.nodes)
