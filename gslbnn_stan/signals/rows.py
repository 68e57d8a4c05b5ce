"""Whether the rows are a series, and how many independent rows they are worth."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri, ndtri

from ..support import Floats
from .scores import normal_scores

# Autocorrelation is looked for up to this lag, the length of a year in months, at this level.
_LAGS_TESTED = 12
_LEVEL = 0.001
# So many rows show whether a table was sorted.
_ROWS_TESTED = 2000
_PAIRS_EXAMINED = 100
# A periodogram has so many points for each frequency, and is smoothed over so many either side.
_PADDING = 4
_BAND = 12
_MOST_CYCLES = 12


def autocorrelations(scores: Floats, lags: int) -> Floats:
    """Return each centred column's autocorrelations from lag 1, as (lags, columns)."""
    from scipy.fft import irfft, next_fast_len, rfft

    length = next_fast_len(len(scores) + lags, real=True)
    covariances = irfft(np.abs(rfft(scores, length, axis=0)) ** 2, length, axis=0)
    return covariances[1 : lags + 1] / np.maximum(covariances[0], 1e-12)


def _is_autocorrelated(scores: Floats) -> bool:
    """Tell whether Box and Pierce's test finds autocorrelation in any column, or in them all."""
    lags = min(_LAGS_TESTED, len(scores) // 4)
    squares = scores**2
    statistic = np.zeros(scores.shape[1])
    for lag in range(1, lags + 1):
        # The products' own variance, so that rare events that happen to be adjacent do not count.
        variance = np.einsum("ri,ri->i", squares[lag:], squares[:-lag])
        statistic += np.einsum("ri,ri->i", scores[lag:], scores[:-lag]) ** 2 / (variance + 1e-12)
    in_all = statistic.sum() > chdtri(lags * len(statistic), _LEVEL)
    return bool(in_all or statistic.max() > chdtri(lags, _LEVEL / len(statistic)))


def is_series(signals: Floats, scores: Floats) -> bool:
    """Tell whether rows resemble their neighbours, other than because the table was sorted."""
    return _is_autocorrelated(scores) and not _is_sorted(signals, scores)


def _is_sorted(signals: Floats, scores: Floats) -> bool:
    """Tell whether the rows are in the order of a node, or of any weighted total of the nodes."""
    place = ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    basis = np.linalg.qr(np.vander(place, 6))[0]
    left = scores - basis @ (basis.T @ scores)
    persistence = (left[1:] * left[:-1]).sum(axis=0) / ((left**2).sum(axis=0) + 1e-12)
    # A series may have a total that only grows, but then its nodes also wander.
    if np.median(persistence) > 0.25:
        return False
    complete = signals[~np.isnan(signals).any(axis=1)]
    middle = max(0, len(complete) - _ROWS_TESTED) // 2
    steps = np.diff(complete[middle : middle + _ROWS_TESTED], axis=0) / np.nanstd(signals, axis=0)
    # With fewer rows, some total would be in order by chance.
    if len(steps) < 3 * signals.shape[1]:
        return False
    from scipy.optimize import linprog

    zeros = np.zeros(len(steps))
    total = steps.sum(axis=0, keepdims=True)
    return linprog(0 * total[0], -steps, zeros, total, [1], bounds=(None, None)).status == 0


def shared_cycles(scores: Floats) -> Floats:
    """Return regressors for the strict cycles, such as seasons, that two or more nodes share.

    Such a cycle is a line in their periodograms, far above the frequencies around it.
    """
    from scipy.fft import rfft

    rows, nodes = scores.shape
    power = np.abs(rfft(scores, _PADDING * rows, axis=0)) ** 2 + 1e-12
    reach = _PADDING * _BAND
    sums = np.pad(np.log(power), ((reach + 1, reach), (0, 0)), "reflect").cumsum(axis=0)
    # The logarithm of an exponential variable falls short of that of its mean by Euler's constant.
    level = (sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1) + np.euler_gamma
    height = np.partition(power / np.exp(level), -2, axis=1)[:, -2]
    # The highest of so many exponential variables is near their logarithm. A rough spectrum adds.
    is_peak = (height >= np.roll(height, 1)) & (height > np.roll(height, -1))
    lines = np.flatnonzero(is_peak & (height > 3 * np.log(rows * nodes)))
    # Anything slower than four cycles is left to the trend.
    lines = lines[lines >= 4 * _PADDING]
    lines = lines[np.argsort(-height[lines])][: min(rows // 32, _MOST_CYCLES)]
    phases = np.outer(np.arange(rows), 2 * np.pi * lines / (_PADDING * rows))
    waves = np.c_[np.sin(phases), np.cos(phases)]
    # A wave that grows with time makes up for a frequency that is slightly off.
    return np.c_[waves, waves * np.linspace(-1, 1, rows)[:, None]]


def bartlett_factors(first: Floats, second: Floats) -> Floats:
    """Return by how much autocorrelation inflates the variance of two columns' correlation.

    This is Bartlett's formula, and its window is a fifth of the rows, as random walks need. Give it
    the nodes' own scores, because regressing a slow node on others makes it look fast.
    """
    lags = max(1, len(first) // 5)
    taper = (1 + np.cos(np.pi * np.arange(1, lags + 1) / (lags + 1))) / 2
    of_first = autocorrelations(first, lags)
    of_second = of_first if second is first else autocorrelations(second, lags)
    return np.maximum(1, 1 + 2 * (of_first.T * taper) @ of_second)


def cokurtosis(residuals: Floats, overlap: Floats) -> float:
    """Return by how much tails that the nodes share inflate the variance of a correlation.

    The residuals are 0 at gaps, and `overlap` counts the rows that each two nodes have.
    """
    residuals = residuals / np.sqrt((residuals**2).sum(axis=0) / np.diag(overlap) + 1e-12)
    squares = residuals**2
    found = (squares.sum(axis=1) ** 2).sum() - np.einsum("ri,ri->", squares, squares)
    if_normal = overlap + 2 * (residuals.T @ residuals) ** 2 / np.maximum(overlap, 1)
    return max(1.0, float(found / max(1, if_normal.sum() - np.trace(if_normal))))


def block_length(signals: Floats) -> int:
    """Return the length of a circular bootstrap's blocks, by Politis and White's (2004) rule.

    A correlation is a mean of products, which bursts of variance correlate even in white signals.
    """
    scores = np.nan_to_num(normal_scores(signals))
    size = scores.shape[1]
    first, steps = np.random.default_rng(0).integers([[0], [1]], size, (2, _PAIRS_EXAMINED))
    products = scores[:, first] * scores[:, (first + steps) % size]
    products -= products.mean(axis=0)
    lagged = autocorrelations(products, max(1, len(scores) // 4 - 1)).mean(axis=1)
    quiet = np.abs(lagged) < 2 / np.sqrt(len(scores))
    # The lags count up to the first five in a row that could be noise, under a flat-top window.
    last = int(np.argmax(np.convolve(np.append(quiet, [True] * 5), np.ones(5), "valid") == 5))
    lags = np.arange(1, min(2 * last, len(lagged)) + 1)
    lagged = lagged[: len(lags)] * np.minimum(1, 2 - lags / max(last, 1))
    reach = 2 * (lags @ lagged) / (1 + 2 * lagged.sum())
    best = (1.5 * reach**2 * len(signals)) ** (1 / 3)
    return int(np.clip(np.ceil(best), 1, max(1, len(signals) // 4)))
