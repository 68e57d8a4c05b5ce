"""Lagged effects in series: their z scores, and what they leave of the signals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.reading import check_nodes
from ..support import Floats, Ints
from ..support.errors import InputError, counted, listing, note
from ..support.parallel import serial_blas, thread_map
from .evidence import FEWEST_OBSERVATIONS, Regressions, fill_gaps, normal_scores, rough_chance
from .graph import Graph
from .graph_data import GraphData

if TYPE_CHECKING:
    import pandas as pd

_ROUNDS = 8
# A node's own past is in its regression whatever the evidence.
_UNPENALISED = 1e3
# A stretch of one value is a stuck recording from this length, if chance would so seldom give it.
_SHORTEST_STRETCH, _SELDOM = 10, 1e-4


def with_lags(data: GraphData, lags: int) -> GraphData:
    """Return the graphs with their lagged evidence, and with the residuals as their signals."""
    if all(graph.lagged is not None for graph in data):
        return data
    if any(graph.signals is None for graph in data):
        raise InputError("Lags need the signals, in the order of time. Give --signals.")
    check_nodes("With its lags, a graph", max(data.sizes) * (1 + lags))
    with serial_blas():
        graphs = thread_map(lambda g: _with_lags(g, lags), data, at_most=1, stage="Scoring lags")
    short = [graph.name for graph, found in zip(data, graphs, strict=True) if found is None]
    few = f"under {FEWEST_OBSERVATIONS + lags} rows that directly follow {counted(lags, 'other')}"
    if 2 * len(short) > len(data):
        raise InputError(f"Graph {short[0]!r} has {few}. Take fewer --lags, or check --time.")
    if short:
        note(f"Left out, as they have {few}: {listing(short)}.")
    return replace(data, graphs=tuple(filter(None, graphs)))


def _with_lags(graph: Graph, lags: int) -> Graph | None:
    scores = detrended(np.asarray(graph.signals))
    stacked, size = with_past(scores, lags)[1], graph.size
    if len(stacked) < FEWEST_OBSERVATIONS + lags:
        return None
    seen = ~np.isnan(stacked)
    columns, correlation = fill_gaps(np.nan_to_num(stacked), ~seen)
    np.fill_diagonal(correlation, 1 + 1 / len(stacked))
    own, overlap = (
        np.tile(np.eye(size, dtype=bool), lags),
        seen[:, :size].T @ (1.0 * seen[:, size:]),
    )
    shares, variances = np.zeros(own.shape), np.zeros(correlation.shape)
    variances[:size, size:] = own * _UNPENALISED
    for _ in range(_ROUNDS):
        most = max(lags, len(stacked) // 4)
        fitted = Regressions(correlation, variances, np.zeros(len(variances)), most)
        residuals = fitted.residuals(columns)[:, :size]
        partial = fitted.partial[:size, size:]
        partial = np.where(
            own, unbiased(partial, np.mean((~np.isnan(scores)).sum(axis=0))), partial
        )
        # Bursts of variance that last make a product of past and present noisier.
        now, before = (np.mean(each**2, axis=1) for each in (residuals, columns[:, size:]))
        bursts = max(1, np.mean(now * before) / (now.mean() * before.mean()))
        freedom = np.maximum(overlap / bursts - fitted.used[:size, size:] - 3, 0)
        z = np.arctanh(partial) * np.sqrt(freedom)
        shares = (shares + rough_chance(z, 0.5 / size) * (1 - 1 / np.maximum(z**2, 10))) / 2
        from_others = shares / (1 - shares) / fitted.unexplained[:size, size:]
        variances[:size, size:] = np.where(own, _UNPENALISED, from_others)
    lagged = np.array([z, freedom]).reshape(2, size, lags, size).swapaxes(1, 2)
    residuals = np.where(seen[:, :size], residuals, np.nan)
    # A node with no usable row gets noise, which has no edges.
    empty = seen[:, :size].sum(axis=0) < 3
    residuals[:, empty] = np.random.default_rng(0).normal(size=(len(residuals), empty.sum()))
    return replace(graph, signals=residuals, series=graph.signals, lagged=lagged, evidence=None)


def unbiased(persistence: Floats, length: float | Floats) -> Floats:
    """Undo the bias that removing a mean and a trend gives to an autocorrelation."""
    return np.clip(persistence + (2 + 4 * persistence) / length, -0.999, 0.999)


def detrended(signals: Floats) -> Floats:
    """Return normal scores without their linear trend. Gaps and stuck stretches are NaN."""
    signals = np.column_stack([_without_stuck(column) for column in signals.T])
    seen, scores = ~np.isnan(signals), normal_scores(signals)
    time = np.arange(len(signals), dtype=float)[:, None] * seen
    time = (time - time.sum(axis=0) / seen.sum(axis=0)) * seen
    scores -= time * (time * scores).sum(axis=0) / np.maximum((time**2).sum(axis=0), 1)
    return np.where(seen, scores, np.nan)


def _without_stuck(column: Floats) -> Floats:
    rows = np.flatnonzero(~np.isnan(column))
    values, column = column[rows], column.copy()
    cuts = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan))
    for at in np.flatnonzero(np.diff(cuts) >= _SHORTEST_STRETCH):
        stretch, others = (
            slice(cuts[at], cuts[at + 1]),
            np.delete(values, slice(*cuts[at : at + 2])),
        )
        if len(others) >= FEWEST_OBSERVATIONS and np.ptp(others):
            repeats = max(np.mean(others == values[cuts[at]]), np.mean(np.diff(others) == 0), 0.05)
            if len(values) * repeats ** (cuts[at + 1] - cuts[at] - 1) < _SELDOM:
                column[rows[stretch]] = np.nan
    return column


def with_past(scores: Floats, lags: int) -> tuple[Ints, Floats]:
    """Return the rows that follow so many others without a gap, and each beside those others."""
    answered = np.asarray(~np.isnan(scores).all(axis=1))
    rows = np.arange(lags, len(scores))
    rows = rows[np.all([answered[rows - lag] for lag in range(lags + 1)], axis=0)]
    return rows, np.hstack([scores[rows - lag] for lag in range(lags + 1)])


def lagged_names(nodes: Sequence[Any], lags: int) -> pd.DataFrame:
    """Return the `source`, `target` and `lag` of each effect, in the order of `Graph.lagged`."""
    import pandas as pd

    lag, target, source = np.indices((lags, len(nodes), len(nodes))).reshape(3, -1)
    names = np.array(nodes, dtype=object)
    return pd.DataFrame({"source": names[source], "target": names[target], "lag": lag + 1})
