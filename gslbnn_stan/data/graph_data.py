"""`GraphData`: the graphs that a model is fitted to or predicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .graph import Graph, Preprocessing
from .pairs import Floats, Ints, pair_count


@dataclass(frozen=True, eq=False)
class GraphData:
    """Distances, and any labels, for one or more graphs.

    Attributes
    ----------
    graphs : tuple of Graph
    preprocessing : Preprocessing or None
        The transforms and metric behind the distances; None if distances were given.
    notes, warnings : tuple of str
        What was said about the input when it was read.
    """

    graphs: tuple[Graph, ...]
    preprocessing: Preprocessing | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.graphs)

    def __iter__(self) -> Iterator[Graph]:
        return iter(self.graphs)

    def __getitem__(self, which: int | slice | Iterable[int]) -> GraphData:
        if isinstance(which, slice):
            return replace(self, graphs=self.graphs[which])
        positions = which if isinstance(which, Iterable) else [which]
        return replace(self, graphs=tuple(self.graphs[position] for position in positions))

    @property
    def sizes(self) -> list[int]:
        """The number of nodes of each graph."""
        return [graph.size for graph in self.graphs]

    @cached_property
    def offsets(self) -> Ints:
        """Where each graph's pairs start in the flat arrays, then the total."""
        return np.cumsum([0, *map(pair_count, self.sizes)])

    @cached_property
    def distances(self) -> Floats:
        """Every pair's distance, graph after graph."""
        return np.concatenate([graph.distances for graph in self.graphs])

    @cached_property
    def labels(self) -> Floats:
        """Every pair's label, graph after graph: 1, 0 or NaN for unknown."""
        return np.concatenate([graph.labels for graph in self.graphs])

    @property
    def density(self) -> float:
        """The share of labelled pairs that are edges; NaN without labels."""
        known = self.labels[~np.isnan(self.labels)]
        return float(known.mean()) if known.size else float("nan")

    def with_labels(self, labels: Floats) -> GraphData:
        """Return a copy with other labels, given like `labels`: one per pair, NaN for unknown."""
        parts = np.split(np.array(labels, dtype=float), self.offsets[1:-1])
        graphs = (replace(g, labels=part) for g, part in zip(self.graphs, parts, strict=True))
        return replace(self, graphs=tuple(graphs))
