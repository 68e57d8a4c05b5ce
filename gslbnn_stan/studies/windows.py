"""Cutting recordings into windows of rows, each of which is a graph."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..data.graph import pair_count
from ..data.graph_data import GraphData
from ..data.rows import FEWEST_NODES, PLACE, observed_rows, row_numbers
from ..data.signals import is_flat
from ..data.subjects import shared_nodes
from ..io.cells import is_date, loose
from ..signals.distances import covariates_from
from ..signals.evidence import evidence_in
from ..support import Floats
from ..support.errors import InputError, check_count, diverted, listing, note
from .estimates import GraphEstimates, Pool, pairs_at

_FEWEST_ROWS = 20


def cut_into_windows(data: GraphData, rows: int) -> GraphData:
    """Return a graph for each window, which knows its `window`, `row`, `time` and `recording`."""
    check_count("window", rows, _FEWEST_ROWS)
    tables = {}
    nodes = []
    kept: list[dict[str, Any]] = []
    recordings = []
    flat = []
    for graph in data:
        signals = graph.signals
        if signals is None:
            raise InputError("Windows are cut from the signals. Give them, with --signals.")
        real = observed_rows(graph)
        numbers = row_numbers(graph)
        texts = {title: cells for title, cells in graph.rows.items() if title != PLACE}
        # A rest of under half a window joins the last.
        starts = np.arange(0, max(1, len(real) - rows // 2), rows)
        clocks = [c for title, c in texts.items() if loose(title) in map(loose, data.layout.time)]
        clocks = clocks or [cells for cells in texts.values() if is_date(cells[0])][:1]
        for window, (first, end) in enumerate(pairwise([*real[starts], len(signals)])):
            row = numbers[starts[window]]
            name = f"{graph.name}/{row}" if len(data) > 1 else str(row)
            if np.count_nonzero(~is_flat(signals[first:end])) < FEWEST_NODES:
                flat.append(name)
                continue
            time = " ".join(cells[first] for cells in clocks) or row
            about = {"window": window, "row": row, "time": time, "recording": graph.name}
            described = {title: cells[first:end] for title, cells in texts.items()}
            described |= {title: np.full(end - first, str(v)) for title, v in about.items()}
            regressors = None if graph.regressors is None else graph.regressors[first:end]
            tables[name] = signals[first:end]
            nodes.append(graph.nodes)
            recordings.append(GraphData((graph,)))
            kept.append({"rows": described, "regressors": regressors})
    if flat:
        note(f"Left out, as too few nodes vary in them: the windows from rows {listing(flat)}.")
    if len(tables) < 2:
        raise InputError(f"The recording has no room for two windows of {rows:,} rows. Take fewer.")
    assert data.preprocessing
    with diverted(on_warning=lambda _: None, on_note=lambda _: None):  # All was said of the whole.
        windows = GraphData.from_signals(
            tables, nodes=nodes, metric=data.preprocessing.metric, drop_empty=True, trust="all"
        )
    graphs = tuple(
        replace(graph, **own, covariates=covariates_from(whole, graph) or {})
        for graph, own, whole in zip(windows, kept, recordings, strict=True)
    )
    layout = replace(
        windows.layout, adjust=data.layout.adjust, has_confounds=data.layout.has_confounds
    )
    return replace(data, graphs=graphs, layout=layout)


def with_slowness_of(whole: GraphData, pool: Pool, estimates: GraphEstimates) -> GraphEstimates:
    """Give each window at most its share of its whole recording's effective rows.

    A window is too short to show how slow its nodes are.
    """
    nodes, places = shared_nodes(GraphData((*pool.data, *whole)))
    shares: dict[str, Floats] = {}
    for graph, evidence, own in zip(whole, evidence_in(whole), places[-len(whole) :], strict=True):
        share = np.zeros(pair_count(len(nodes)))
        share[pairs_at(own, len(nodes))] = evidence.sample.observations / len(observed_rows(graph))
        shares[graph.name] = share[pairs_at(np.arange(pool.size), len(nodes))]
    variances = estimates.variances.copy()
    for row, graph, recording in zip(variances, pool.data, pool.recordings, strict=True):
        pairs = pairs_at(recording.places, pool.size)
        allowed = shares[graph.rows["recording"][0]][pairs] * len(observed_rows(graph))
        row[pairs] *= np.maximum(1, recording.sample.observations / np.maximum(allowed, 1))
    return replace(estimates, variances=variances)


def is_one_recording(data: GraphData) -> bool:
    """Tell whether the graphs are all windows of the same recording."""
    return len({graph.rows.get("recording", [at])[0] for at, graph in enumerate(data)}) == 1
