"""Graphs made again from a circular block bootstrap of their observations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..graphs.graph import Graph
from ..graphs.memory import block_length
from ..graphs.metrics import pair_distances
from ..graphs.names import NodeSet
from ..graphs.reading import Reading
from ..support.errors import InputError
from ..support.progress import tracked
from .logits import Logits, check_memory

_DRAWS_EACH = 4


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
    return replace(graph, signals=signals, distances=distances, evidence=None)


def resampled_probabilities(data: GraphData, logits: Logits, count: int, seed: int) -> np.ndarray:
    """Return probabilities, as (pairs, samples), each under other signals and parameters."""
    specification = logits.specification
    if specification.program and not specification.program.same_likelihood:
        raise InputError("Resampling needs the built-in likelihood. Leave it out.")
    check_memory(len(data.distances), _DRAWS_EACH * count // 2)
    rng = np.random.default_rng(seed)
    samples = np.empty((len(data.distances), count, _DRAWS_EACH), dtype=np.float32)
    for index, version in enumerate(tracked(resampled(data, count, rng), "Resampling", count)):
        # The draws have already been carried over to these graphs.
        draws = logits.draws.take(rng.integers(len(logits.draws), size=_DRAWS_EACH))
        samples[:, index] = expit(logits.for_signals(version, draws).dense())
    return samples.reshape(len(samples), -1)
