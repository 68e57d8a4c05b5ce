"""Adjusting data that have been read already."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..io.cells import as_names
from ..io.reading import Layout, Reading
from ..support.errors import InputError, listing, quoted
from .checks import NodeSet, check_size
from .formula import named_titles
from .graph import Graph, Preprocessing, flatten
from .graph_data import GraphData, check_graph_data
from .rows import observed_rows, with_columns
from .signals import pair_distances
from .terms import adjusted


def with_regressors(
    data: GraphData,
    adjust: str | Sequence[str] = (),
    confounds: Any = None,
    *,
    like: Layout | None = None,
) -> GraphData:
    """Return the data as if they had been read with these options.

    Parameters
    ----------
    data : GraphData
        From signals. Nodes that the terms name become regressors, unless they were transformed.
    adjust, confounds
        As in `GraphData.from_signals`. Without `adjust`, the data keep their own terms.
    like : Layout, optional
        A fit's layout, whose terms are used. If the fit had confounds and none are given or
        were read, the regressors are left None.

    Returns
    -------
    GraphData
        The same object if it was made with these terms, and no confounds are given.
    """
    own = check_graph_data(data).layout
    like = like or Layout()
    terms = Layout.among({"adjust": adjust}).adjust or like.adjust or own.adjust
    has_confounds = confounds is not None or like.has_confounds or own.has_confounds
    if confounds is None and set(terms) == set(own.adjust) and has_confounds == own.has_confounds:
        return data
    if data.preprocessing is None or any(graph.signals is None for graph in data):
        raise InputError("adjust= and confounds= need signals. Use GraphData.from_signals.")
    if confounds is None and own.has_confounds:
        raise InputError(
            "The data were read with confounds and other terms. Give confounds= again."
        )
    reading = Reading.resumed(replace(own, adjust=terms, has_confounds=has_confounds))
    with reading.underway(), np.errstate(all="ignore"):
        graphs = [_without_terms(graph, data.preprocessing, reading) for graph in data]
        complete = adjusted(graphs, confounds, reading)
    notes, warnings = reading.report()
    return replace(
        data,
        graphs=complete,
        notes=(*data.notes, *notes),
        warnings=(*data.warnings, *warnings),
        layout=reading.layout,
    )


def _without_terms(graph: Graph, preprocessing: Preprocessing, reading: Reading) -> Graph:
    """Return the graph with the nodes that the terms name among the columns that describe rows."""
    assert graph.signals is not None
    titles = list(map(str, graph.nodes))
    named = named_titles(reading.layout.adjust, [*graph.rows, *titles])
    kept = np.array([title not in named for title in titles])
    if kept.all():
        return replace(graph, regressors=None, evidence=None)
    leaving = list(compress(titles, ~kept))
    if preprocessing.transforms:
        raise InputError(
            f"{listing(leaving)} of {quoted(graph.name)} was read as a node, and transformed with "
            "the others. Name it when reading, with GraphData.from_signals(adjust=)."
        )
    nodes = NodeSet(f"The graph {quoted(graph.name)}", as_names(compress(graph.nodes, kept)))
    check_size(nodes)
    signals = graph.signals[:, kept]
    pairs = flatten(np.outer(kept, kept))
    unobserved = None if graph.unobserved is None else graph.unobserved[pairs]
    return replace(
        graph,
        nodes=nodes.names,
        # A partial correlation, or an imputed distance, depends on the other nodes.
        distances=pair_distances(signals, preprocessing.metric, nodes, reading),
        labels=graph.labels[pairs],
        groups=graph.groups and tuple(compress(graph.groups, kept)),
        covariates={name: values[pairs] for name, values in graph.covariates.items()},
        n_missing=int(np.isnan(signals[observed_rows(graph)]).sum()),
        dropped=(*graph.dropped, *leaving),
        signals=signals,
        evidence=None,
        unobserved=unobserved if unobserved is not None and unobserved.any() else None,
        rows=with_columns(graph.rows, leaving, graph.signals[:, ~kept]),
        regressors=None,
    )
