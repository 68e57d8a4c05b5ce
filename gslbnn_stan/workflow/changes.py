"""Cutting recordings into windows, and finding the windows at which the network changed.

A change gives some of the pairs a new strength. Given the changes, each pair's own are summed out.
Sets of changes are searched from the likeliest outwards, and weighed against each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from ..data.graph_data import GraphData
from ..data.rows import PLACE, observed_rows, row_numbers
from ..io.cells import is_date, loose
from ..support import Floats
from ..support.errors import InputError, check_count, diverted
from .estimates import Estimates

_FEWEST_ROWS, _MOST_WINDOWS = 20, 300
# The standard deviation of a pair's strength between two changes, around its mean over time.
_LEVEL_SD = 0.17
# How many pairs a change may be expected to affect.
_AFFECTED = np.array([3, 10, 30, 100, 300, 1000])
# So many of the likeliest sets of changes have all their neighbours tried.
_EXPANDED = 8
_MEDIAN_SQUARE = 0.455
Cuts = tuple[int, ...]


def cut_into_windows(data: GraphData, rows: int) -> GraphData:
    """Return a graph for each window, which knows its `window`, `row`, `time` and `recording`."""
    check_count("window", rows, _FEWEST_ROWS)
    tables, nodes, described = {}, [], []
    regressors = []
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
            time = " ".join(cells[first] for cells in clocks) or row
            about = {"window": window, "row": row, "time": time, "recording": graph.name}
            tables[f"{graph.name}/{row}" if len(data) > 1 else str(row)] = signals[first:end]
            own = {title: cells[first:end] for title, cells in texts.items()}
            described.append(
                own | {name: np.full(end - first, str(v)) for name, v in about.items()}
            )
            nodes.append(graph.nodes)
            regressors.append(None if graph.regressors is None else graph.regressors[first:end])
    if len(tables) < 2:
        raise InputError(f"The recording has no room for two windows of {rows:,} rows. Take fewer.")
    assert data.preprocessing
    with diverted(on_warning=lambda _: None, on_note=lambda _: None):  # All was said of the whole.
        windows = GraphData.from_signals(
            tables, nodes=nodes, metric=data.preprocessing.metric, drop_empty=True, trust="all"
        )
    graphs = tuple(
        replace(graph, rows=own, regressors=matrix)
        for graph, own, matrix in zip(windows, described, regressors, strict=True)
    )
    layout = replace(
        windows.layout, adjust=data.layout.adjust, has_confounds=data.layout.has_confounds
    )
    return replace(data, graphs=graphs, layout=layout)


@dataclass(frozen=True)
class Changes:
    """Where a series of windows changed.

    Attributes
    ----------
    probability : ndarray
        Of a change just before each window. The first has none.
    log_bayes_factor : float
        For any change against none.
    likeliest : tuple of int
        The windows that begin a new stretch, in the likeliest set of changes.
    """

    probability: Floats
    log_bayes_factor: float
    likeliest: Cuts


def find_changes(estimates: Sequence[Estimates]) -> Changes:
    """Weigh the sets of changes. None has a prior of a half, and each further one halves it."""
    values, precisions = (np.hstack(each) for each in zip(*map(_centred, estimates), strict=True))
    windows, pairs = values.shape
    if windows > _MOST_WINDOWS:
        raise InputError(
            f"Change points take at most {_MOST_WINDOWS} windows. Take a longer --window."
        )
    weights, sums = (
        np.pad(each.cumsum(axis=0), ((1, 0), (0, 0))) for each in (precisions, precisions * values)
    )
    shares = np.unique(np.minimum(_AFFECTED / pairs, 0.3))[:, None]

    def precision(first: int, end: int) -> Floats:
        """Of a stretch's mean, as an estimate of the pair's mean over time."""
        return (own := weights[end] - weights[first]) / (1 + _LEVEL_SD**2 * own)

    @lru_cache(maxsize=2000)
    def stretch(first: int, end: int) -> Floats:
        ratio = 1 + _LEVEL_SD**2 * (weights[end] - weights[first])
        # Centring makes each mean exactly zero, which several stretches would predict better than
        # one. Dividing that out leaves the contrast between them, on which a change should rest.
        earlier = precision(0, first) + 1e-12
        ratio *= (earlier + precision(first, end) + precision(end, windows)) / (
            earlier + precision(first, windows)
        )
        own = (sums[end] - sums[first]) ** 2 / (_LEVEL_SD**-2 + weights[end] - weights[first])
        return (own - np.log(ratio)) / 2

    @lru_cache(maxsize=500)
    def up_to(cuts: Cuts) -> Floats:
        """Return each pair's log likelihood up to the last cut, where a stretch of its own ends."""
        terms = np.array(
            [
                stretch(cuts[at - 1] if at else 0, cuts[-1])
                + (len(cuts) - 1 - at) * np.log1p(-shares)
                + (up_to(cuts[:at]) + np.log(shares) if at else 0)
                for at in range(len(cuts))
            ]
        )
        most = terms.max(axis=0)
        return most + np.log(np.exp(terms - most, dtype=np.float32).sum(axis=0))

    def log_posterior(cuts: Cuts) -> float:
        ways = gammaln(windows) - gammaln(len(cuts) + 1) - gammaln(windows - len(cuts))
        return logsumexp(up_to((*cuts, windows)).sum(axis=1)) - ways - len(cuts) * np.log(2)

    found: dict[Cuts, float] = {(): log_posterior(())}
    expanded: set[Cuts] = set()
    while waiting := [
        c for c in sorted(found, key=found.__getitem__)[-_EXPANDED:] if c not in expanded
    ]:
        expanded.add(cuts := waiting[-1])
        flipped = [{*cuts} ^ {window} for window in range(1, windows)]
        moved = [{*cuts, cut + step} - {cut, 0, windows} for cut in cuts for step in (-1, 1)]
        for other in sorted({tuple(sorted(each)) for each in flipped + moved} - found.keys()):
            found[other] = log_posterior(other)
    probability, logs = np.zeros(windows), np.array(list(found.values()))
    for cuts, mass in zip(found, softmax(logs), strict=True):
        probability[list(cuts)] += mass
    return Changes(
        probability.clip(0, 1), logsumexp(logs[1:]) - logs[0], max(found, key=found.__getitem__)
    )


def _centred(estimates: Estimates) -> tuple[Floats, Floats]:
    """Return the estimates less their means, and their precisions, which are 0 where they lack.

    Windows may differ by more than sampling explains, without any lasting change. Medians over
    the pairs measure that, since a change moves few of them.
    """
    values = (estimates.values - estimates.pooled)[:, :-1]
    variances = np.outer(np.diag(estimates.covariance), estimates.scale[:-1])

    def excess(squares: Floats) -> float:
        squares = squares[~np.isnan(squares)]
        return max(1.0, float(np.median(squares)) / _MEDIAN_SQUARE) if len(squares) >= 30 else 1.0

    steps = np.diff(values, axis=0) ** 2 / (variances[1:] + variances[:-1])
    for kind in (estimates.is_edge[:-1], ~estimates.is_edge[:-1]):
        variances[:, kind] *= excess(steps[:, kind])
    variances *= [[excess(row)] for row in values**2 / variances]
    return np.nan_to_num(values), ~np.isnan(values) / variances


def is_one_recording(data: GraphData) -> bool:
    """Tell whether the graphs are all windows of the same recording."""
    return len({graph.rows.get("recording", [at])[0] for at, graph in enumerate(data)}) == 1
