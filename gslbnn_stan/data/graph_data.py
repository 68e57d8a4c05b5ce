"""`GraphData`: the graphs that a model is fitted to or predicts, and how they are built."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.cells import as_names, blank_codes, check_unique, is_date, is_numbering, name_text
from ..io.reading import Layout, Reading, check_pairs
from ..io.sources import (
    Source,
    deeper_than,
    depth,
    flat_sources,
    is_sparse,
    split,
    to_floats,
    to_table,
)
from ..support import Floats, Ints
from ..support.errors import InputError, check_choice, check_count, counted, listing
from .checks import NodeSet, check_distances, check_size, matrix_distances
from .codes import doubt_codes, doubt_unusual_codes
from .columns import Dropper, Grid, signal_grid, square_grid
from .covariates import read_covariates
from .dependence import doubt_relations, find_relations, may_be_chance, named_totals
from .formula import named_titles
from .graph import Graph, Preprocessing, end_to_end, pair_count, pair_ends
from .heuristics import doubt_unnamed_series
from .labels import label_sources, mentioned, read_labels
from .rows import ROW, in_time, split_rows, with_columns, with_times
from .signals import check_preprocessing, is_flat, signal_distances, unobserved_pairs
from .terms import adjusted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class GraphData:
    """Distances, and any labels, for one or more graphs.

    Build it with `from_signals`, `from_distances` or `from_pairs`.

    Attributes
    ----------
    graphs : tuple of Graph
    preprocessing : Preprocessing or None
        The transforms and metric behind the distances; None if distances were given.
    notes, warnings : tuple of str
        What was said about the input when it was read.
    layout : Layout
        The options that `gslbnn predict` reads new files with.
    """

    graphs: tuple[Graph, ...]
    preprocessing: Preprocessing | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    layout: Layout = field(default_factory=Layout)

    @classmethod
    def from_signals(
        cls,
        signals: Any,
        *,
        transforms: str | Sequence[str] = (),
        metric: str = "sqeuclidean",
        adjacency: Any = None,
        edges: Any = None,
        groups: Any = None,
        covariates: Any = None,
        nodes: Any = None,
        names: Sequence[str] | None = None,
        nodes_in_rows: bool | None = None,
        drop: str | Iterable[str | int] = (),
        decimal: str | None = None,
        header: bool | None = None,
        missing: Any = (),
        id_column: str | None = None,
        keep: str | Iterable[str] = (),
        long: Sequence[str] = (),
        field: str | None = None,
        drop_empty: bool = False,
        by: str | Sequence[str] = (),
        time: str | Sequence[str] = (),
        adjust: str | Sequence[str] = (),
        confounds: Any = None,
        short_rows: bool = False,
        group_column: str | None = None,
        first_node: int | None = None,
        extra_nodes: bool = False,
        encoding: str | None = None,
        date_order: str | None = None,
        trust: str | Sequence[str] = (),
        like: Layout | None = None,
    ) -> GraphData:
        """Compute distances from observations of each node.

        Parameters
        ----------
        signals : DataFrame, array, sparse matrix or path; or a list, dict or stack of them
            One table of observations × nodes for each graph. NaN is a missing observation.
            A dict's keys name the graphs.
        transforms : sequence of str
            Applied in order: ``log``, ``log1p``, ``difference``, ``log-returns``, ``rank`` and
            ``standardize`` to each node, and ``center`` and ``clr`` (centred log ratios) to each
            observation.
        metric : {"sqeuclidean", "correlation", "abs-correlation", "partial-correlation"}
            The mean squared difference, 1 - r, 1 - abs(r), or 1 - abs(shrunken partial r).
        adjacency : matrix, DataFrame, networkx graph or path, optional
            Labels: 1 for an edge, 0 for none, NaN for unknown.
        edges : pairs, triples, DataFrame, networkx graph or path, optional
            Labels. Unlisted pairs are absent, or unknown if each pair comes with a 0 or 1.
        groups : dict, Series, DataFrame, sequence in node order or path, optional
            Labels: an edge joins the nodes of one group. Give at most one kind of labels:
            one source for all the graphs, or a list or dict with one for each.
        covariates : mapping, DataFrame or path, optional
            A mapping from a name to a square matrix or a flat vector (or a list with one for
            each graph), or a table with ``source, target[, graph]`` and one column each.
        nodes : sequence, optional
            Names for nodes that have none; or one such sequence for each graph.
        names : sequence of str, optional
            The graphs' names. By default, file names or numbers.
        nodes_in_rows : bool, optional
            Whether the tables are nodes × observations. By default they are not, or as in `like`.
        drop : sequence of str
            Columns or nodes to leave out.
        decimal : {".", ","}, optional
            The decimal mark in text files, where it cannot be told.
        header : bool, optional
            Whether files start with a row of names, where it cannot be told.
        missing : number, str or a sequence of them
            Further codes for a missing value.
        id_column : str, optional
            The column that names the rows, which are the nodes with `nodes_in_rows`.
        keep : sequence of str
            Columns that hold signals although they look like ids.
        long : (str, str, str), optional
            The node, observation and value columns of a table with a row for each value.
        field : str, optional
            The one field, such as ``Close``, to take from under a header of several levels.
        drop_empty : bool
            Leave a node out of each graph in which it is empty or constant.
        by : str or sequence of str
            Columns that split a table into a graph for each value. It implies `drop_empty`.
        time : str or sequence of str
            Columns that order the rows. No lag or difference crosses a gap in the last of them,
            or a change in any other.
        adjust : str or sequence of str
            Regressors of every node, for a model without labels. Each is a column, which is then
            no node, or a term such as ``C(site)`` or ``bs(row, df=4)``; ``row`` counts from 0.
        confounds : DataFrame, array or path; or a list or dict of them, optional
            A table of regressors for each graph, with a row for each row of its signals. All its
            columns are used, unless `adjust` picks some.
        short_rows : bool
            Whether a file's rows may end at their last value.
        group_column : str, optional
            The column of `groups` that holds the groups, where it cannot be told.
        first_node : {0, 1}, optional
            The number of the first of nodes that have no names, where it cannot be told.
        extra_nodes : bool
            Ignore labels of nodes that the graphs lack.
        encoding : str, optional
            Of files that are not UTF-8, such as ``cp1250``. By default it is detected.
        date_order : {"dmy", "mdy", "ymd"}, optional
            The order of day, month and year in dates, where it cannot be told.
        trust : str or sequence of str
            Doubts in which the plain reading is right. The error about each one names it.
        like : Layout, optional
            Options to fall back on where they apply, such as ``fit.data.layout``. Its `trust`
            and `decimal` never do.

        Returns
        -------
        GraphData

        Raises
        ------
        InputError
            For any input that cannot be used; the message names the cause and the fix.

        Examples
        --------
        >>> signals = [[0.0, 1.0, 4.0], [2.0, 3.0, 0.0]]
        >>> data = GraphData.from_signals(signals, nodes=["a", "b", "c"], edges=[("a", "b")])
        >>> data.distances.tolist(), data.labels.tolist()
        ([1.0, 10.0, 9.0], [1.0, 0.0, 0.0])
        """
        preprocessing = check_preprocessing(transforms, metric)
        layout = replace(Layout.among(locals()), has_confounds=confounds is not None)
        reading = Reading(header=header, layout=layout, like=like)
        labels = {"adjacency": adjacency, "edges": edges, "groups": groups}
        request = Request(reading, labels, covariates, nodes, names)
        with reading.underway():
            graphs = graphs_from_signals(signals, preprocessing, request)
            graphs = adjusted(graphs, confounds, reading)
        return cls(graphs, preprocessing, *reading.report(), reading.layout)

    @classmethod
    def from_distances(
        cls,
        matrices: Any,
        *,
        adjacency: Any = None,
        edges: Any = None,
        groups: Any = None,
        covariates: Any = None,
        nodes: Any = None,
        names: Sequence[str] | None = None,
        drop: str | Iterable[str | int] = (),
        decimal: str | None = None,
        header: bool | None = None,
        missing: Any = (),
        similarities: bool = False,
        group_column: str | None = None,
        first_node: int | None = None,
        extra_nodes: bool = False,
        encoding: str | None = None,
        trust: str | Sequence[str] = (),
        like: Layout | None = None,
    ) -> GraphData:
        """Take square matrices of dissimilarities, which are small for nodes that are alike.

        Parameters
        ----------
        matrices : DataFrame, array, sparse matrix or path; or a list, dict or stack of them
            Symmetric and finite. The diagonal is not used.
        adjacency, edges, groups, covariates, nodes, names, drop, decimal, header, missing
            As in `from_signals`.
        similarities : bool
            Whether they are large for nodes that are alike. Each is then taken from 1, or from
            the largest if that is more.
        group_column, first_node, extra_nodes, encoding, trust, like
            As in `from_signals`.

        Returns
        -------
        GraphData
        """
        reading = Reading(header=header, layout=Layout.among(locals()), like=like)
        labels = {"adjacency": adjacency, "edges": edges, "groups": groups}
        request = Request(reading, labels, covariates, nodes, names)
        with reading.underway():
            graphs = graphs_from_distances(matrices, request)
        return cls(graphs, None, *reading.report(), reading.layout)

    @classmethod
    def from_pairs(
        cls,
        pairs: Any,
        *,
        labels: Any = None,
        adjacency: Any = None,
        edges: Any = None,
        groups: Any = None,
        covariates: Any = None,
        nodes: Any = None,
        names: Sequence[str] | None = None,
    ) -> GraphData:
        """Take flattened dissimilarities, in the order of ``scipy.spatial.distance.pdist``.

        Parameters
        ----------
        pairs : vector or path; or a list, dict or (graphs, pairs) array of them
            N (N - 1) / 2 values for a graph of N nodes.
        labels : like `pairs`, optional
            1 for an edge, 0 for none, NaN for unknown.
        adjacency, edges, groups, covariates, nodes, names
            As in `from_signals`.

        Returns
        -------
        GraphData
        """
        reading = Reading()
        given = {"labels": labels, "adjacency": adjacency, "edges": edges, "groups": groups}
        request = Request(reading, given, covariates, nodes, names)
        with reading.underway():
            graphs = graphs_from_pairs(pairs, request)
        return cls(graphs, None, *reading.report())

    def __repr__(self) -> str:
        return f"<GraphData: {self.describe()}>"

    def __len__(self) -> int:
        return len(self.graphs)

    def __iter__(self) -> Iterator[Graph]:
        return iter(self.graphs)

    def __getitem__(self, which: int | slice | Iterable[int]) -> GraphData:
        if isinstance(which, slice):
            return replace(self, graphs=self.graphs[which])
        if isinstance(which, Iterable) and not hasattr(which, "shape"):
            which = list(which)
        # NumPy tells a mask from positions, and refuses a mask of another length.
        index = np.array(np.atleast_1d(np.asarray(which)).tolist())
        positions = np.arange(len(self))[index] if index.size else ()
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
        return end_to_end([graph.distances for graph in self.graphs])

    @cached_property
    def labels(self) -> Floats:
        """Every pair's label, graph after graph: 1, 0 or NaN for unknown."""
        return end_to_end([graph.labels for graph in self.graphs])

    @property
    def density(self) -> float:
        """The share of labelled pairs that are edges; NaN without labels."""
        known = self.labels[~np.isnan(self.labels)]
        return float(known.mean()) if known.size else float("nan")

    def with_labels(self, labels: np.ndarray) -> GraphData:
        """Return a copy with other labels, given like `labels`: one per pair, NaN for unknown."""
        values = to_floats(labels, "labels").copy()
        if values.shape != (self.offsets[-1],):
            raise InputError(
                f"Give one label for each of the {self.offsets[-1]:,} pairs, not an array of shape "
                f"{values.shape}. Matrices go to the constructors, as adjacency=."
            )
        if (other := values[(values != 0) & (values != 1) & ~np.isnan(values)]).size:
            raise InputError(f"Labels are 1 (edge), 0 (none) or NaN (unknown), not {other[0]:g}.")
        parts = np.split(values, self.offsets[1:-1])
        graphs = (replace(g, labels=part) for g, part in zip(self.graphs, parts, strict=True))
        return replace(self, graphs=tuple(graphs))

    def describe(self) -> str:
        """Return one line that says what the data hold."""
        if not self.graphs:
            return "no graphs"
        parts = [f"{counted(len(self), 'graph')} of {_span(self.sizes, 'node')}"]
        if observations := [g.n_observations for g in self if g.n_observations is not None]:
            parts.append(_span(observations, "observation"))
            parts.append(counted(sum(graph.n_missing for graph in self), "missing value"))
        pairs = counted(int(self.offsets[-1]), "pair")
        labelled = sum(np.count_nonzero(~np.isnan(graph.labels)) for graph in self)
        if labelled:
            parts.append(f"{labelled:,} of {pairs} labelled, density {self.density:.3g}")
        else:
            parts.append(f"{pairs}, no labels")
        if covariates := self.graphs[0].covariates:
            parts.append(f"covariates {listing(covariates)}")
        if dropped := dict.fromkeys(name for graph in self for name in graph.dropped):
            parts.append(f"dropped {listing(dropped)}")
        if self.layout.adjust:
            parts.append(f"adjusted for {listing(self.layout.adjust)}")
        elif self.layout.has_confounds:
            parts.append("adjusted for confounds")
        return ", ".join(parts)

    def pair_frame(self, pairs: Ints | None = None) -> pd.DataFrame:
        """Return each pair's ``graph``, ``source`` and ``target``, in the flat arrays' order.

        With `pairs`, only the rows at those positions are made.
        """
        import pandas as pd

        ends, (nodes, node_codes) = pair_ends(self.sizes, pairs), self._node_codes
        names = [graph.name for graph in self]
        graphs = pd.Categorical(names, categories=list(dict.fromkeys(names)))
        return pd.DataFrame(
            {
                "graph": graphs.repeat(self.sizes)[ends[:, 0]],
                "source": pd.Categorical.from_codes(node_codes[ends[:, 0]], nodes),
                "target": pd.Categorical.from_codes(node_codes[ends[:, 1]], nodes),
            },
            index=pairs,
        )

    def _graph_of(self, pairs: Ints) -> Ints:
        """Return the position of the graph that each of these pairs belongs to."""
        return np.searchsorted(self.offsets, pairs, side="right") - 1

    @property
    def labelled_pairs(self) -> Ints:
        """The positions of the pairs whose label is known."""
        return np.flatnonzero(~np.isnan(self.labels))

    @property
    def labelled_graphs(self) -> list[int]:
        """The positions of the graphs that have any label."""
        return [index for index, graph in enumerate(self) if not np.isnan(graph.labels).all()]

    @cached_property
    def _node_codes(self) -> tuple[list[Any], Ints]:
        """The distinct names of all the graphs' nodes, and each node's place among them."""
        codes: dict[str | int, int] = {}
        places = [codes.setdefault(node, len(codes)) for graph in self for node in graph.nodes]
        return list(codes), np.array(places, dtype=np.int32)

    def _locate(self, graph: int | str | None) -> tuple[Graph, slice]:
        """Return a graph, chosen by position or name, and where its pairs are in the arrays."""
        names = [each.name for each in self]
        if graph is None and len(names) > 1:
            raise InputError(f"There are {len(names)} graphs. Choose one: graph=0, or its name.")
        if isinstance(graph, str):
            check_choice("graph", graph, names)
            graph = names.index(graph)
        index = check_count("graph", graph or 0, -len(names), len(names) - 1) % len(names)
        return self.graphs[index], slice(*self.offsets[index : index + 2])

    @cached_property
    def unobserved(self) -> np.ndarray:
        """For each pair, whether its nodes were observed together too seldom to have a distance."""
        none = (np.zeros(len(graph.distances), dtype=bool) for graph in self)
        return np.concatenate(
            [no if g.unobserved is None else g.unobserved for g, no in zip(self, none, strict=True)]
        )


def _span(counts: Sequence[int], noun: str) -> str:
    least, most = min(counts), max(counts)
    return counted(most, noun) if least == most else f"{least:,} to {counted(most, noun)}"


def check_graph_data(data: object) -> GraphData:
    """Return the data, or refuse anything but a `GraphData` with at least one graph."""
    if not isinstance(data, GraphData):
        raise InputError(
            f"Expected a GraphData, not {type(data).__name__}. Wrap the input with "
            "GraphData.from_signals, from_distances or from_pairs."
        )
    if not len(data):
        raise InputError("The GraphData holds no graphs. Select at least one.")
    return data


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
    reading, layout = request.reading, request.reading.layout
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
                doubt_unnamed_series(grid.values, grid.origin, reading)
            for key, part in split_rows(with_times(grid, number, reading), reading):
                name = f"{source.name}/{key}" if key and len(sources) > 1 else key or source.name
                yield Source(part, part.origin, name)

    parts: Iterable[Source] = grids()
    if layout.by:
        builder.name_graphs(parts := list(parts))
    tables = []
    for part in parts:
        grid = in_time(part.content, reading)
        nodes, kept = builder.add_nodes(grid, are_signals=True)
        values = grid.values if kept.all() else grid.values[:, kept]
        doubt_codes(values, nodes.names, nodes.origin, reading)
        titles = list(map(str, nodes.listed))
        named = [t for t in named_titles(layout.adjust, [*titles, *grid.rows]) if t in titles]
        regressors = grid.values[:, [titles.index(title) for title in named]]
        doubt_codes(regressors, named, nodes.origin, reading)
        left_out = {titles[at]: np.unique(grid.values[:, at]) for at in np.flatnonzero(~kept)}
        constants = {name: v[0] for name, v in left_out.items() if np.isfinite(v).sum() == 1}
        tables.append((values, nodes, with_columns(grid.rows, named, regressors), constants))
    _doubt_together([(values, nodes) for values, nodes, *_ in tables], reading)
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


def _doubt_together(tables: Sequence[tuple[Floats, NodeSet]], reading: Reading) -> None:
    """Look for codes and relations in all the graphs' rows, as a short graph cannot show them."""
    names = list(dict.fromkeys(str(name) for _, nodes in tables for name in nodes.names))
    if len(tables) == 1 or len(names) > 2 * max(len(nodes) for _, nodes in tables):
        for values, nodes in tables:
            doubt_unusual_codes(values, nodes.names, nodes.origin, reading)
        return
    places = {name: at for at, name in enumerate(names)}
    pooled = np.full((sum(len(values) for values, _ in tables), len(names)), np.nan)
    start = 0
    for values, nodes in tables:
        pooled[start : start + len(values), [places[str(name)] for name in nodes.names]] = values
        start += len(values)
    doubt_unusual_codes(pooled, names, "the input", reading)
    if not reading.has_doubt("totals", "dependence") and not reading.layout.trusts("dependence"):
        doubt_relations(find_relations(pooled, names), names, "the input", reading)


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
        self.dropper = Dropper(self.request.reading)
        self._mentions: dict[Source, set[str]] = {}
        if not self.request.reading.layout.by:
            self.name_graphs(self.sources)

    def name_graphs(self, sources: list[Source]) -> None:
        """Take these as the graphs, under their own names unless others were given."""
        self.sources, given = sources, self.request.names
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
        reading, size = self.request.reading, grid.values.shape[1]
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
        if drop_empty and (empty := kept & is_flat(grid.values)).any():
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
        """Return the nodes that are totals by their values and names. Doubt other relations."""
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
        doubt_relations([each for each in relations if each not in chance], names, origin, reading)
        return [each.node for each in totals]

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
