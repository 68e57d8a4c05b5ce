"""From what the constructors of `GraphData` are given to its graphs."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..io.cells import as_names, blank_codes, check_unique, is_date, is_numbering, name_text
from ..io.reading import Layout, Reading, check_pairs
from ..io.sources import Source, deeper_than, depth, flat_sources, is_sparse, split, to_table
from ..support import Floats
from ..support.errors import InputError, counted, listing
from .checks import NodeSet, check_distances, check_size, matrix_distances
from .codes import flag_codes, flag_unusual_codes
from .columns import Dropper, Grid, signal_grid, square_grid
from .covariates import read_covariates
from .dependence import find_relations, flag_relations, may_be_chance, named_totals
from .formula import named_titles
from .graph import Graph, Preprocessing, pair_count
from .heuristics import flag_unnamed_series
from .labels import label_sources, mentioned, read_labels
from .rows import ROW, in_time, split_rows, with_columns, with_times
from .signals import is_flat, signal_distances, unobserved_pairs


@dataclass
class Request:
    """The arguments that the constructors share."""

    reading: Reading
    labels: Mapping[str, Any]
    covariates: Any = None
    nodes: Any = None
    names: Sequence[str] | None = None


# Overflow and NaN are looked for and named, so NumPy need not warn of them as well.
@np.errstate(all="ignore")
def graphs_from_signals(
    signals: Any, preprocessing: Preprocessing, request: Request
) -> tuple[Graph, ...]:
    """Return the graphs of `GraphData.from_signals`."""
    reading = request.reading
    layout = request.reading.layout
    sources = split(signals, "signals", deeper_than(2))
    builder = _Builder(sources, request)
    nodes_in_rows = bool(layout.nodes_in_rows)

    def grids() -> Iterator[Source]:
        for number, source in enumerate(sources):
            table = to_table(
                source, reading, header=reading.header, long_rows=nodes_in_rows, long=layout.long
            )
            grid = signal_grid(table, builder.dropper, reading, builder.mentioned)
            if source.from_file and request.nodes is None and _may_be_transposed(grid, layout):
                flag_unnamed_series(grid.values, grid.origin, reading)
            for key, part in split_rows(with_times(grid, number, reading), reading):
                name = key or source.name
                if key and len(sources) > 1:
                    name = f"{source.name}/{key}"
                yield Source(part, part.origin, name)

    parts: Iterable[Source] = grids()
    if layout.by:
        parts = list(parts)
        builder.name_graphs(parts)
    tables = []
    for part in parts:
        grid = in_time(part.content, reading)
        nodes, kept = builder.add_nodes(grid, are_signals=True)
        values = grid.values if kept.all() else grid.values[:, kept]
        flag_codes(values, nodes.names, nodes.origin, reading)
        titles = list(map(str, nodes.listed))
        named = [t for t in named_titles(layout.adjust, [*titles, *grid.rows]) if t in titles]
        regressors = grid.values[:, [titles.index(title) for title in named]]
        flag_codes(regressors, named, nodes.origin, reading)
        left_out = {titles[at]: np.unique(grid.values[:, at]) for at in np.flatnonzero(~kept)}
        constants = {name: v[0] for name, v in left_out.items() if np.isfinite(v).sum() == 1}
        tables.append((values, nodes, with_columns(grid.rows, named, regressors), constants))
    _flag_in_all([(values, nodes) for values, nodes, *_ in tables], reading)
    # Labels come before distances: a mismatch of names is quick to find, and explains the most.
    graphs = []
    for graph, (values, nodes, rows, constants) in zip(
        builder.labelled_graphs(), tables, strict=True
    ):
        gaps = int(np.count_nonzero(rows[ROW] == "")) if ROW in rows else 0
        missing = np.isnan(values[rows[ROW] != ""] if gaps else values)
        if missing.any():
            holed = [nodes.names[at] for at in np.flatnonzero(missing.any(axis=0))]
            reading.note(
                "missing",
                f"{nodes.origin} has {counted(int(missing.sum()), 'missing value')} (in "
                f"{listing(holed)}). No row is left out for them.",
            )
        transformed, distances = signal_distances(values, nodes, preprocessing, reading)
        graphs.append(
            replace(
                _with_distances(graph, distances, nodes, reading),
                n_observations=len(missing),
                n_missing=int(missing.sum()),
                signals=transformed,
                constants={} if preprocessing.transforms else constants,
                unobserved=unobserved_pairs(transformed, preprocessing.metric),
                rows={title: cells[-len(transformed) :] for title, cells in rows.items()},
            )
        )
    return tuple(graphs)


def _may_be_transposed(grid: Grid, layout: Layout) -> bool:
    """Tell whether neither names, dates nor options say which way a table lies."""
    is_settled = layout.nodes_in_rows is not None or layout.by or layout.time
    is_dated = any(map(is_date, grid.transposed[:1]))
    return is_numbering(grid.names or ()) and not (is_settled or is_dated)


def _flag_in_all(tables: Sequence[tuple[Floats, NodeSet]], reading: Reading) -> None:
    """Look for codes and relations in all the graphs' rows, as a short graph cannot show them."""
    names = list(dict.fromkeys(str(name) for _, nodes in tables for name in nodes.names))
    if len(tables) == 1 or len(names) > 2 * max(len(nodes) for _, nodes in tables):
        for values, nodes in tables:
            flag_unusual_codes(values, nodes.names, nodes.origin, reading)
        return
    places = {name: at for at, name in enumerate(names)}
    pooled = np.full((sum(len(values) for values, _ in tables), len(names)), np.nan)
    start = 0
    for values, nodes in tables:
        pooled[start : start + len(values), [places[str(name)] for name in nodes.names]] = values
        start += len(values)
    flag_unusual_codes(pooled, names, "the input", reading)
    is_flagged = reading.has_ambiguity("totals", "dependence")
    if not is_flagged and not reading.layout.trusts("dependence"):
        flag_relations(find_relations(pooled, names), names, "the input", reading)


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
    stored = source.content.tocoo()
    lacking = ~np.eye(source.content.shape[0], dtype=bool)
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
        self.dropper = Dropper(self.request.reading)
        self._mentions: dict[Source, set[str]] = {}
        if not self.request.reading.layout.by:
            self.name_graphs(self.sources)

    def name_graphs(self, sources: list[Source]) -> None:
        """Take these as the graphs, under their own names unless others were given."""
        self.sources = sources
        given = self.request.names
        if given is None:
            given = [source.name for source in sources]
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
        if self.request.reading.layout.by or self._labels[0] is None:
            return set()
        kind, sources = self._labels
        source = sources[len(self.node_sets)]
        if source not in self._mentions:
            self._mentions[source] = mentioned(str(kind), source, known, self.request.reading)
        return self._mentions[source]

    def add_nodes(self, grid: Grid, are_signals: bool = False) -> tuple[NodeSet, Any]:
        """Name the next graph's nodes, and return them with a mask of those that are kept."""
        given = self._given_nodes(grid)
        reading = self.request.reading
        size = grid.values.shape[1]
        listed = as_names(given or grid.names or range(size))
        if reading.layout.first_node and list(map(str, listed)) == list(map(str, range(size))):
            listed = as_names(range(1, size + 1))
        kept = np.array([not self.dropper.wants(name) for name in listed], dtype=bool)
        if are_signals:
            in_terms = named_titles(reading.layout.adjust, [*map(str, listed), *grid.rows])
            kept &= np.array([str(name) not in in_terms for name in listed], dtype=bool)
            places = np.flatnonzero(kept)
            own = [str(listed[at]) for at in places]
            reading.found.update(own)
            values = grid.values if kept.all() else grid.values[:, kept]
            kept[places[self._totals(values, own, grid.origin)]] = False
        drop_empty = are_signals and (reading.layout.drop_empty or reading.layout.by)
        empty = kept & is_flat(grid.values) if drop_empty else np.zeros_like(kept)
        if empty.any():
            names = listing(listed[at] for at in np.flatnonzero(empty))
            reading.note("empty", f"Left out of {grid.origin}, as empty: {names}.")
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

    def _totals(self, values: Floats, names: list[str], origin: str) -> list[int]:
        """Return the nodes that are totals by their values and names. Flag other relations."""
        reading = self.request.reading
        if reading.layout.trusts("totals") and reading.layout.trusts("dependence"):
            return []
        relations = find_relations(values, names)
        totals = [] if reading.layout.trusts("totals") else named_totals(relations, names)
        totals = [each for each in totals if names[each.node] not in reading.layout.keep]
        if totals:
            left_out = listing(names[each.node] for each in totals)
            reading.note("totals", f"Left out of {origin}, as totals of other nodes: {left_out}.")
        relations = [each for each in relations if each not in totals]
        # Among many short diaries, only what holds in all their rows together is a fault.
        chance = [e for e in relations if len(self.sources) > 1 and may_be_chance(values, e)]
        if chance:
            alike = listing(names[at] for at in (*chance[0].others, chance[0].node))
            reading.note("chance", f"{alike} in {origin} determine each other, perhaps by chance.")
        flag_relations([each for each in relations if each not in chance], names, origin, reading)
        return [each.node for each in totals]

    def _given_nodes(self, grid: Grid) -> Sequence[Any] | None:
        given = self.request.nodes
        at = len(self.node_sets)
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
        request = self.request
        graphs = dict(zip(self.names, self.node_sets, strict=True))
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
