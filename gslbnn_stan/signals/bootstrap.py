"""Circular block bootstraps of the graphs' signals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.checks import NodeSet
from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..data.signals import pair_distances
from ..io.reading import Reading
from ..support.errors import InputError
from .rows import block_length


def resampled(
    data: GraphData, count: int, rng: np.random.Generator, *, rescore: bool = True
) -> Iterator[GraphData]:
    """Yield so many circular block bootstraps. Unless `rescore`, z scores only get their noise."""
    if data.preprocessing is None or any(graph.signals is None for graph in data):
        raise InputError(
            "Resampling needs the signals, which neither distances nor a saved fit have. Give the "
            "graphs as signals (--signals, or GraphData.from_signals)."
        )
    lengths = [block_length(np.asarray(graph.signals)) for graph in data]
    for _ in range(count):
        graphs = (
            _resample(graph, length, data.preprocessing.metric, rng, rescore)
            for graph, length in zip(data, lengths, strict=True)
        )
        yield replace(data, graphs=tuple(graphs))


def _resample(
    graph: Graph, length: int, metric: str, rng: np.random.Generator, rescore: bool
) -> Graph:
    assert graph.signals is not None
    count = len(graph.signals)
    starts = rng.integers(count, size=-(-count // length))
    rows = (starts[:, None] + np.arange(length)).ravel()[:count] % count
    signals = graph.signals[rows]
    regressors = None if graph.regressors is None else graph.regressors[rows]
    # A node that happens to be left constant or empty keeps its own observations.
    with np.errstate(all="ignore"):
        flat = ~(np.fmax.reduce(signals) > np.fmin.reduce(signals))
        signals[:, flat] = graph.signals[:, flat]
        distances = pair_distances(signals, metric, NodeSet(graph.name, graph.nodes), Reading())
    evidence = None if rescore else graph.evidence
    if evidence:
        estimate = rng.normal(evidence.estimates.estimate, evidence.estimates.error)
        evidence = replace(evidence, estimates=replace(evidence.estimates, estimate=estimate))
    return replace(
        graph, signals=signals, regressors=regressors, distances=distances, evidence=evidence
    )
