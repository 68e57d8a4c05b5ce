"""Graphs made again from a circular block bootstrap of their observations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.graph_data import GraphData
from ..errors import InputError
from ..graphs.graph import Graph
from ..graphs.memory import block_length
from ..graphs.metrics import pair_distances
from ..graphs.names import NodeSet
from ..graphs.reading import Reading


def resampled(data: GraphData, count: int, rng: np.random.Generator) -> Iterator[GraphData]:
    """Yield so many versions of the data."""
    if data.preprocessing is None or any(graph.signals is None for graph in data):
        raise InputError(
            "Resampling needs the signals, which neither distances nor a saved fit have. Give the "
            "graphs as signals (--signals, or GraphData.from_signals)."
        )
    lengths = [block_length(np.asarray(graph.signals)) for graph in data]
    for _ in range(count):
        graphs = (
            _resample(graph, length, data.preprocessing.metric, rng)
            for graph, length in zip(data, lengths, strict=True)
        )
        yield replace(data, graphs=tuple(graphs))


def _resample(graph: Graph, length: int, metric: str, rng: np.random.Generator) -> Graph:
    assert graph.signals is not None
    count = len(graph.signals)
    starts = rng.integers(count, size=-(-count // length))
    signals = graph.signals[(starts[:, None] + np.arange(length)).ravel()[:count] % count]
    # A node that happens to be left constant or empty keeps its own observations.
    with np.errstate(all="ignore"):
        flat = ~(np.fmax.reduce(signals) > np.fmin.reduce(signals))
        signals[:, flat] = graph.signals[:, flat]
        distances = pair_distances(signals, metric, NodeSet(graph.name, graph.nodes), Reading())
    return replace(graph, signals=signals, distances=distances)
