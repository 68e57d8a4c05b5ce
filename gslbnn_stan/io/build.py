"""The steps behind `GraphData`'s constructors."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..graphs.checks import check_distances, check_size, matrix_distances
from ..graphs.graph import Graph, Preprocessing
from ..graphs.limits import check_pairs
from ..graphs.names import NodeSet, as_names, check_unique, is_numbering, name_text
from ..graphs.pairs import Floats, pair_count
from ..graphs.reading import Reading, counted, listing
from ..graphs.signals import is_flat, signal_distances
from ..support.errors import InputError
from .covariates import read_covariates
from .doubts import warn_of_codes
from .labels import label_sources, read_labels
from .layout import Dropper, Grid, signal_grid, square_grid
from .long_tables import long_table
from .mentions import mentioned
from .readers.numbers import blank_codes
from .sources import Source, deeper_than, depth, is_sparse, split
from .tables import flat_sources, to_table


@dataclass
class Request:
    """The arguments that the constructors share."""

    reading: Reading
    labels: Mapping[str, Any]
    covariates: Any = None
    nodes: Any = None
    names: Sequence[str] | None = None
    drop: str | Iterable[str | int] = ()


# Overflow and NaN are looked for and named, so NumPy need not warn of them as well.
@np.errstate(all="ignore")
def graphs_from_signals(
    signals: Any, preprocessing: Preprocessing, nodes_in_rows: bool, request: Request
) -> tuple[Graph, ...]:
    """Return the graphs of `GraphData.from_signals`."""
    reading = request.reading
    builder = _Builder(split(signals, "signals", deeper_than(2)), request)
    tables = []
    for source in builder.sources:
        table = long_table(source, reading.layout.long, reading) if reading.layout.long else None
        table = table or to_table(source, reading, header=reading.header, long_rows=nodes_in_rows)
        grid = signal_grid(table, nodes_in_rows, builder.dropper, reading, builder.mentioned)
        nodes, kept = builder.add_nodes(grid, reading.layout.drop_empty)
        values = grid.values if kept.all() else grid.values[:, kept]
        warn_of_codes(values, nodes.names, nodes.origin, reading)
        tables.append((values, nodes))
    # Labels come before distances: a mismatch of names is quick to find, and explains the most.
    graphs = []
    for graph, (values, nodes) in zip(builder.labelled_graphs(), tables, strict=True):
        transformed, distances = signal_distances(values, nodes, preprocessing, reading)
        graphs.append(
            replace(
                _with_distances(graph, distances, nodes, reading),
                n_observations=len(values),
                n_missing=int(np.isnan(values).sum()),
                signals=transformed,
            )
        )
    return tuple(graphs)


@np.errstate(all="ignore")
def graphs_from_distances(matrices: Any, request: Request) -> tuple[Graph, ...]:
    """Return the graphs of `GraphData.from_distances`."""
    reading = request.reading
    builder = _Builder(split(matrices, "distances", deeper_than(2)), request)
    shapes = (getattr(source.content, "shape", ()) for source in builder.sources)
    check_pairs("The input", sum(pair_count(min(shape, default=0)) for shape in shapes))
    distances = []
    for source in builder.sources:
        table = to_table(source, reading, header=reading.header, square=True)
        _check_all_stored(source)
        table.values = blank_codes(table.values, reading.layout.missing)
        grid = square_grid(table, reading, builder.dropper)
        nodes, kept = builder.add_nodes(grid)
        matrix = grid.values if kept.all() else grid.values[np.ix_(kept, kept)]
        distances.append(matrix_distances(matrix, nodes, reading))
    return builder.graphs_with(distances)


@np.errstate(all="ignore")
def graphs_from_pairs(pairs: Any, request: Request) -> tuple[Graph, ...]:
    """Return the graphs of `GraphData.from_pairs`."""
    builder = _Builder(flat_sources(pairs, "pairs", request.reading), request)
    for source in builder.sources:
        count = len(source.content)
        size = (1 + math.isqrt(1 + 8 * count)) // 2
        if pair_count(size) != count:
            raise InputError(
                f"There are {count:,} values in {source.origin}, but {size} nodes have "
                f"{pair_count(size):,} pairs and {size + 1} have {pair_count(size + 1):,}. Give "
                "the upper triangle without its diagonal, or a matrix to from_distances."
            )
        builder.add_nodes(Grid(source.origin, np.empty((0, size))))
    return builder.graphs_with([source.content.copy() for source in builder.sources])


def _check_all_stored(source: Source) -> None:
    """Refuse a sparse matrix of distances: it would put the pairs that it lacks closest of all."""
    if not is_sparse(source.content) or len(set(source.content.shape)) > 1:
        return
    stored, lacking = source.content.tocoo(), ~np.eye(source.content.shape[0], dtype=bool)
    lacking[stored.row, stored.col] = lacking[stored.col, stored.row] = False
    if lacking.any():
        raise InputError(
            f"{source.origin} is a sparse matrix with no distance for "
            f"{counted(int(lacking.sum()) // 2, 'pair')}, and a zero would make those the closest. "
            "Give every pair's distance, or a dense matrix with a large one for those pairs."
        )


def _with_distances(graph: Graph, distances: Floats, nodes: NodeSet, reading: Reading) -> Graph:
    check_distances(distances, nodes, reading)
    return replace(graph, distances=distances)


@dataclass
class _Builder:
    """Gathers each graph's nodes, then attaches labels and covariates to all at once."""

    sources: list[Source]
    request: Request
    node_sets: list[NodeSet] = field(default_factory=list)
    left_out: list[tuple[str, ...]] = field(default_factory=list)
    pairs: int = 0

    def __post_init__(self) -> None:
        self.dropper = Dropper(self.request.drop)
        self._mentions: dict[Source, set[str]] = {}
        given = self.request.names
        if given is None:
            given = [source.name for source in self.sources]
        self.names = [name_text(name) for name in (given if depth(given) else [given])]
        if len(self.names) != len(self.sources):
            raise InputError(
                f"names= has {counted(len(self.names), 'name')} for "
                f"{counted(len(self.sources), 'graph')}. It names graphs; nodes= names nodes."
            )
        check_unique("The input", "graph", self.names)

    @cached_property
    def _labels(self) -> tuple[str | None, Any]:
        return label_sources(self.request.labels, self.names)

    def mentioned(self, known: Collection[str]) -> set[str]:
        """Return the names that the next graph's labels use."""
        kind, sources = self._labels
        if kind is None:
            return set()
        source = sources[len(self.node_sets)]
        if source not in self._mentions:
            self._mentions[source] = mentioned(kind, source, known, self.request.reading)
        return self._mentions[source]

    def add_nodes(self, grid: Grid, drop_empty: bool = False) -> tuple[NodeSet, Any]:
        """Name the next graph's nodes, and return them with a mask of those that are kept."""
        given = self._given_nodes(grid)
        listed = as_names(given or grid.names or range(grid.values.shape[1]))
        kept = np.array([not self.dropper.wants(name) for name in listed], dtype=bool)
        if drop_empty and (empty := kept & is_flat(grid.values)).any():
            names = listing(listed[at] for at in np.flatnonzero(empty))
            self.request.reading.note("empty", f"Left out of {grid.origin}, as empty: {names}.")
            kept &= ~empty
        dropped = [name for name, keep in zip(listed, kept, strict=True) if not keep]
        named = list(map(str, listed)) != list(map(str, range(len(listed))))
        nodes = NodeSet(grid.origin, listed, frozenset(dropped), named, grid.transposed)
        check_size(nodes)
        check_unique(grid.origin, "node", nodes.names)
        self.pairs += pair_count(len(nodes))
        check_pairs("The input", self.pairs)
        self.node_sets.append(nodes)
        self.left_out.append((*grid.dropped, *map(str, dropped)))
        return nodes, kept

    def _given_nodes(self, grid: Grid) -> Sequence[Any] | None:
        given, at = self.request.nodes, len(self.node_sets)
        if given is None:
            return None
        if isinstance(given, dict):
            given = {name_text(key): nodes for key, nodes in given.items()}.get(self.names[at])
        elif isinstance(given, list | tuple | np.ndarray) and depth(given) > 1:
            # Otherwise they are tuples that name nodes, as in networkx's grids.
            given = given[at] if len(given) == len(self.sources) else given
        size = grid.values.shape[1]
        names = as_names(given) if isinstance(given, Iterable) else ()
        if len(names) != size or isinstance(given, set | frozenset):
            raise InputError(
                f"nodes= must list the {size:,} nodes of {grid.origin} in order, as one sequence "
                "for all the graphs or one for each."
            )
        own = grid.names
        if own and not is_numbering(own) and list(map(str, own)) != list(map(str, names)):
            raise InputError(
                f"The nodes of {grid.origin} already have other names ({listing(own)}). Leave "
                "out nodes=, or rename or reorder the table itself."
            )
        return names

    def labelled_graphs(self) -> list[Graph]:
        """Return the graphs, complete but for their distances."""
        self.dropper.check_all_found()
        request, graphs = self.request, dict(zip(self.names, self.node_sets, strict=True))
        labels = read_labels(*self._labels, graphs, request.reading)
        covariates = read_covariates(request.covariates, graphs, request.reading)
        return [
            Graph(name, nodes.names, np.empty(0), *labelled, covariates=own, dropped=dropped)
            for (name, nodes), labelled, own, dropped in zip(
                graphs.items(), labels, covariates, self.left_out, strict=True
            )
        ]

    def graphs_with(self, distances: Sequence[Floats]) -> tuple[Graph, ...]:
        """Return the complete graphs."""
        parts = zip(self.labelled_graphs(), distances, self.node_sets, strict=True)
        return tuple(_with_distances(*part, self.request.reading) for part in parts)
