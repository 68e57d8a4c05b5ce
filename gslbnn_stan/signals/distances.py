"""Distances from another source than the signals, which give each pair its prior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from ..data.graph import PRIOR_DISTANCES, Graph, flatten, pair_index
from ..data.graph_data import GraphData
from ..data.signals import partial_correlations
from ..io.cells import is_numbering, loose, with_near_matches
from ..support import Floats, Ints
from ..support.errors import InputError, counted
from .correlations import unit_diagonal

# The test for the same signals looks at so many graphs, and at graphs of so many nodes.
_GRAPHS_EXAMINED = 3
_NODES_EXAMINED = (7, 150)
# Distances are of the same signals if they miss a statistic by under this share of its own noise.
_TOO_CLOSE = 0.2


def has_prior_distances(data: GraphData) -> bool:
    """Tell whether the graphs have distances from another source."""
    return PRIOR_DISTANCES in data.graphs[0].covariates


def with_prior_distances(data: GraphData, distances: Any) -> GraphData:
    """Return the graphs with these distances: one matrix for all, or one for each."""
    if distances is None:
        return data
    given = distances if isinstance(distances, GraphData) else GraphData.from_distances(distances)
    if len(given) not in (1, len(data)):
        raise InputError(
            f"There are {counted(len(data), 'graph')} of signals, and {len(given):,} of distances. "
            "Give one matrix for all, or one for each."
        )
    by_name = {source.name: source for source in given}
    is_named_alike = by_name.keys() == {graph.name for graph in data}
    graphs = []
    for index, graph in enumerate(data):
        source = by_name[graph.name] if is_named_alike else given.graphs[index % len(given)]
        pairs = _pairs_in(source, graph)
        if pairs is None:
            lacking = [node for node in graph.nodes if node not in source.nodes]
            raise InputError(
                f"The distances have no node {with_near_matches(lacking, source.nodes)} of graph "
                f"{graph.name!r}. Give every node a row and a column, under the signals' name."
            )
        own = {PRIOR_DISTANCES: source.distances[pairs]}
        graphs.append(replace(graph, covariates={**graph.covariates, **own}))
    return replace(data, graphs=tuple(graphs))


def _pairs_in(source: Graph, graph: Graph) -> Ints | None:
    """Return where a graph's pairs lie in another, or None if that lacks one of its nodes."""
    exact = {str(node): at for at, node in enumerate(source.nodes)}
    near = {loose(name): at for name, at in exact.items()}
    places = [exact.get(str(node), near.get(loose(str(node)))) for node in graph.nodes]
    if None in places or len(set(places)) < graph.size:
        # Where one side has no names, order decides.
        is_unnamed = is_numbering(source.nodes) or is_numbering(graph.nodes)
        return (
            np.arange(len(source.distances)) if is_unnamed and source.size == graph.size else None
        )
    first, second = np.array(places)[np.array(np.triu_indices(graph.size, 1))]
    return pair_index(first, second, source.size)


def covariates_from(known: GraphData, graph: Graph) -> Mapping[str, Floats] | None:
    """Return the distances and covariates that known graphs have for these nodes, if they agree."""
    digest = graph.evidence and graph.evidence.digests[0]
    same = [each for each in known if each.evidence and each.evidence.digests[0] == digest]
    found = None
    for source in same[:1] or known:
        pairs = _pairs_in(source, graph)
        if pairs is None:
            continue
        own = {name: values[pairs] for name, values in source.covariates.items()}
        if found and not all(np.array_equal(own[name], found[name]) for name in own):
            return None
        found = own
    return found


def as_network_input(data: GraphData) -> GraphData:
    """Return the graphs as the unrolled network takes them, with those distances as their own."""
    graphs = []
    for graph in data:
        others = {name: v for name, v in graph.covariates.items() if name != PRIOR_DISTANCES}
        distances = graph.covariates[PRIOR_DISTANCES]
        unknown = np.full(len(distances), np.nan)
        graphs.append(Graph(graph.name, graph.nodes, distances, unknown, covariates=others))
    return GraphData(tuple(graphs))


def check_other_source(data: GraphData) -> None:
    """Refuse distances that follow the signals' own sampling noise.

    Two halves of the rows show how much of a statistic is noise, which no other source could know.
    """
    from scipy.stats import spearmanr

    for graph in data.graphs[:_GRAPHS_EXAMINED]:
        if graph.signals is None or graph.size < _NODES_EXAMINED[0]:
            continue
        size = min(graph.size, _NODES_EXAMINED[1])
        pairs = pair_index(*np.triu_indices(size, 1), graph.size)
        distances = graph.covariates[PRIOR_DISTANCES][pairs]
        signals = graph.signals[:, :size]
        parts = map(_statistics, (signals, signals[::2], signals[1::2]))
        for (name, whole), (_, first), (_, second) in zip(*parts, strict=True):
            if min(map(np.ptp, (whole, first, second, distances))) == 0:
                continue
            halves = max(0.0, spearmanr(first, second).statistic)
            noise = 1 - np.sqrt(2 * halves / (1 + halves))
            if 1 - abs(spearmanr(distances, whole).statistic) < _TOO_CLOSE * noise:
                raise InputError(
                    f"The distances follow the {name} of the signals of {graph.name!r}, down to "
                    "their sampling noise. They were computed from the same data, which would then "
                    "count twice. Give distances from another source, or leave --distances out."
                )


def _statistics(signals: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield the measures from which distances are commonly made."""
    import pandas as pd

    table = pd.DataFrame(signals)
    filled = table.fillna(table.mean()).fillna(0)
    for values in (filled, filled.rank()):
        correlations = flatten(unit_diagonal(np.cov(values.T)))
        yield "correlations", correlations
        yield "absolute correlations", np.abs(correlations)
    yield "squared differences", pdist(filled.T, "sqeuclidean")
    with np.errstate(all="ignore"):
        yield "partial correlations", np.nan_to_num(np.abs(partial_correlations(filled.to_numpy())))
