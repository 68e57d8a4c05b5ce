"""Lagged effects in a series: their estimates, and what they leave of its scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, ndtri

from ..support import Floats, Ints
from .correlations import Scores, fill_gaps
from .normal_means import Hyperprior
from .propagation import ROUNDS_OF_CHOICE, Sites, likeliest_neighbours
from .regression import NormalEquations, regress
from .rows import bartlett_factors

if TYPE_CHECKING:
    import pandas as pd

# A node's own past is in its regression whatever the evidence, under a prior of this variance.
_UNPENALISED = 1e3
# A node is persistent or not with equal chances, and if so by about this much.
_PERSISTENCE = 0.3
# A stretch of one value is a stuck recording from this length, if chance would so seldom give it.
_SHORTEST_STRETCH = 10
_SELDOM = 1e-4


def without_stuck(signals: Floats) -> Floats:
    """Return the signals with gaps where a recording stuck at one value."""
    signals = signals.copy()
    for column in signals.T:
        rows = np.flatnonzero(~np.isnan(column))
        values = column[rows]
        cuts = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan))
        for at in np.flatnonzero(np.diff(cuts) >= _SHORTEST_STRETCH):
            stretch = slice(cuts[at], cuts[at + 1])
            others = np.delete(values, stretch)
            if len(others) >= _SHORTEST_STRETCH and np.ptp(others):
                repeats = max(
                    np.mean(others == values[cuts[at]]), np.mean(np.diff(others) == 0), 0.05
                )
                if len(values) * repeats ** (cuts[at + 1] - cuts[at] - 1) < _SELDOM:
                    column[rows[stretch]] = np.nan
    return signals


def following_rows(seen: np.ndarray, lags: int) -> Ints:
    """Return the rows that follow so many others without a gap."""
    answered = np.asarray(seen.any(axis=1))
    rows = np.arange(lags, len(seen))
    return rows[np.all([answered[rows - lag] for lag in range(lags + 1)], axis=0)]


def with_past(values: np.ndarray, rows: Ints, lags: int) -> np.ndarray:
    """Return each of these rows beside so many before it."""
    return np.hstack([values[rows - lag] for lag in range(lags + 1)])


def lagged_sites(nodes: int, lags: int) -> Sites:
    """Return the sites that the effects between nodes start from, by target, lag and source."""
    return Sites(np.zeros(nodes * lags * (nodes - 1)), nodes * lags, Hyperprior.of(nodes * lags))


def regress_on_past(scores: Scores, lags: int, sites: Sites) -> tuple[Floats, Scores]:
    """Return `Evidence.lagged`, and the residuals. The sites are updated.

    An effect between nodes is in the units of a partial correlation: the target's residual for
    one of the source's. A node's effect on itself is its autoregressive coefficient.
    """
    size = scores.seen.shape[1]
    rows = following_rows(scores.seen, lags)
    seen = with_past(scores.seen, rows, lags)
    columns, correlation = fill_gaps(with_past(scores.values, rows, lags), ~seen)
    among = correlation[size:, size:] + np.eye(size * lags) / len(rows)
    across = correlation[:size, size:]
    equations = NormalEquations(among, across, np.zeros(across.shape))
    own = np.tile(np.eye(size, dtype=bool), lags)
    source_sd = np.diag(np.linalg.inv(among + np.eye(len(among)) * len(among) / len(rows))) ** -0.5

    relevance = np.full(own.shape, np.inf)
    site_mean = np.zeros(own.shape)
    site_variance = np.full(own.shape, _UNPENALISED)
    unexplained = np.ones(size)
    overlap = seen[:, :size].T.astype(float) @ seen[:, size:]
    inflation = np.ones(own.shape)
    while not sites.are_final:
        if sites.rounds < ROUNDS_OF_CHOICE:
            relevance[~own] = sites.relevance if sites.relevance.any() else np.abs(across[~own])
            neighbours = likeliest_neighbours(relevance, len(among))
        unit = np.where(own, 1, np.sqrt(unexplained)[:, None] / source_sd)
        site_mean[~own] = sites.mean * unit[~own]
        site_variance[~own] = sites.variance * unit[~own] ** 2
        fitted = regress(equations, len(rows) / unexplained, neighbours, site_mean, site_variance)
        if sites.rounds < ROUNDS_OF_CHOICE:
            residuals = columns[:, :size] - columns[:, size:] @ fitted.slopes.T
            inflation = _inflation(residuals * seen[:, :size], columns[:, size:])
            inflation *= len(rows) / np.maximum(overlap - scores.regressors, 1)
        estimate = fitted.shift / fitted.precision / unit
        error = np.sqrt(inflation / fitted.precision) / unit
        sites.update(estimate[~own], error[~own])
        explained = (fitted.slopes * (2 * across - fitted.slopes @ among)).sum(axis=1)
        unexplained = np.maximum(1 - explained, 1e-9) / np.maximum(1 - fitted.used / len(rows), 0.1)

    # Removing a mean and a trend takes from persistence, and shrinks every slope (Nickell's bias).
    length = np.maximum(scores.seen.sum(axis=0) - 1, 2 * (scores.regressors + 2))
    estimate[np.diag_indices(size)] += scores.regressors / length
    kept = 1 - (scores.regressors + 2) / length[:, None]
    estimate /= kept
    error /= kept
    lagged = np.array([estimate, error]).reshape(2, size, lags, size).swapaxes(1, 2)
    residuals = (columns[:, :size] - columns[:, size:] @ fitted.slopes.T) * seen[:, :size]
    return lagged, replace(
        scores,
        values=residuals,
        seen=seen[:, :size],
        # The residuals of coarse answers are no longer coarse.
        margins=[None] * size,
        regressors=scores.regressors + round(fitted.used.mean()),
    )


def _inflation(residuals: Floats, past: Floats) -> Floats:
    """Return by how much memory that the lags miss, in level or in variance, adds to a variance."""
    now = np.mean(residuals**2, axis=1)
    before = np.mean(past**2, axis=1)
    bursts = max(1, np.mean(now * before) / (now.mean() * before.mean()))
    return bursts * bartlett_factors(residuals, past)


def as_strengths(effects: Floats) -> Floats:
    """Return the partial correlations that effects between nodes amount to."""
    return effects / np.sqrt(1 + effects**2)


def persistence(estimate: Floats, error: Floats, interval: float) -> tuple[Floats, Floats]:
    """Return the probability that each node has an effect on itself, and its estimate and interval.

    Such an effect is in every regression, so it is not shrunk.
    """
    ratio = 1 + (_PERSISTENCE / error) ** 2
    probability = expit(((estimate / error) ** 2 * (1 - 1 / ratio) - np.log(ratio)) / 2)
    return probability, estimate + np.outer([0, -1, 1], ndtri((1 + interval) / 2) * error)


def lagged_names(nodes: Sequence[Any], lags: int) -> pd.DataFrame:
    """Return the `source`, `target` and `lag` of each effect, in the order of `Evidence.lagged`."""
    import pandas as pd

    lag, target, source = np.indices((lags, len(nodes), len(nodes))).reshape(3, -1)
    names = np.array(nodes, dtype=object)
    return pd.DataFrame({"source": names[source], "target": names[target], "lag": lag + 1})
