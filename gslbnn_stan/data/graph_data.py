"""`GraphData`: the graphs that a model is fitted to or predicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.reading import Layout, Reading
from ..io.sources import to_floats
from ..support import Floats, Ints
from ..support.errors import InputError, check_choice, check_count, counted, listing
from .building import Request, graphs_from_distances, graphs_from_pairs, graphs_from_signals
from .graph import Graph, Preprocessing, end_to_end, pair_count, pair_ends
from .signals import check_preprocessing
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
            Ambiguities whose plain reading is right. The error about each one names it.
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
        other = values[(values != 0) & (values != 1) & ~np.isnan(values)]
        if other.size:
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

        ends = pair_ends(self.sizes, pairs)
        nodes, node_codes = self.node_codes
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

    def graph_of(self, pairs: Ints) -> Ints:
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
    def node_codes(self) -> tuple[list[Any], Ints]:
        """The distinct names of all the graphs' nodes, and each node's place among them."""
        codes: dict[str | int, int] = {}
        places = [codes.setdefault(node, len(codes)) for graph in self for node in graph.nodes]
        return list(codes), np.array(places, dtype=np.int32)

    def locate(self, graph: int | str | None) -> tuple[Graph, slice]:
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
        masks = [
            np.zeros(len(graph.distances), bool) if graph.unobserved is None else graph.unobserved
            for graph in self
        ]
        return np.concatenate(masks)


def _span(counts: Sequence[int], noun: str) -> str:
    least = min(counts)
    most = max(counts)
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
