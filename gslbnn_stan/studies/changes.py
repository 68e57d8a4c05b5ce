"""Finding the windows at which the network changed.

A change gives some of the pairs a new strength. Given the changes, each pair's own are summed out.
Sets of changes are searched from the likeliest outwards, and weighed against each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from ..support import Floats
from ..support.errors import InputError
from .estimates import GraphEstimates
from .regression import moderated

_MOST_WINDOWS = 300
# The standard deviation of a pair's strength between two changes, around its mean over time.
_LEVEL_SD = 0.17
# How many pairs a change may be expected to affect.
_AFFECTED = np.array([3, 10, 30, 100, 300, 1000])
# So many of the likeliest sets of changes have all their neighbours tried.
_EXPANDED = 8
# The median of a squared standard normal variable, and its efficiency beside the mean.
_MEDIAN_SQUARE = 0.455
_MEDIAN_EFFICIENCY = 0.37
Cuts = tuple[int, ...]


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
        The windows that begin a new stretch, in the likeliest set of changes. One is left out
        unless a change there, or just beside it, is likelier than not.
    standard_error : float
        Of a typical pair's strength in one window.
    """

    probability: Floats
    log_bayes_factor: float
    likeliest: Cuts
    standard_error: float


def find_changes(estimates: Sequence[GraphEstimates]) -> Changes:
    """Return the changes that the same-time network and any lagged one show together."""
    values, precisions = (np.hstack(each) for each in zip(*map(_centred, estimates), strict=True))
    return weigh_changes(values, precisions)


def weigh_changes(values: Floats, precisions: Floats) -> Changes:
    """Weigh the sets of changes. None has a prior of a half, and each further one halves it.

    The values are each window's estimates less their means over time, as (windows, pairs).
    """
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
        own = weights[end] - weights[first]
        return own / (1 + _LEVEL_SD**2 * own)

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
        cuts = waiting[-1]
        expanded.add(cuts)
        flipped = [{*cuts} ^ {window} for window in range(1, windows)]
        moved = [{*cuts, cut + step} - {cut, 0, windows} for cut in cuts for step in (-1, 1)]
        for other in sorted({tuple(sorted(each)) for each in flipped + moved} - found.keys()):
            found[other] = log_posterior(other)
    probability = np.zeros(windows)
    logs = np.array(list(found.values()))
    for cuts, mass in zip(found, softmax(logs), strict=True):
        probability[list(cuts)] += mass
    best = max(found, key=found.__getitem__)
    likely = tuple(cut for cut in best if probability[cut - 1 : cut + 2].sum() > 0.5)
    error = float(np.median(precisions[precisions > 0]) ** -0.5)
    return Changes(probability.clip(0, 1), logsumexp(logs[1:]) - logs[0], likely, error)


def _centred(estimates: GraphEstimates) -> tuple[Floats, Floats]:
    """Return the estimates less their means, and their precisions, which are 0 where they lack.

    Windows may differ by more than sampling explains, without any lasting change. A pair's median
    step from one window to the next measures that, since a change makes only one of the steps.
    """
    values = estimates.values
    variances = estimates.variances.copy()
    steps = np.diff(values, axis=0) ** 2 / (variances[1:] + variances[:-1])
    counts = np.count_nonzero(~np.isnan(steps), axis=0)
    for kind in (estimates.is_edge, ~estimates.is_edge):
        pairs = np.flatnonzero(kind & (counts > 0))
        if len(pairs):
            ratios = np.nanmedian(steps[:, pairs], axis=0) / _MEDIAN_SQUARE
            found, freedom = moderated(ratios, np.maximum(1, _MEDIAN_EFFICIENCY * counts[pairs]))
            # The errors of coarse answers can be too wide, but are narrowed only as far as is sure.
            variances[:, pairs] *= np.clip(1, found, found * np.exp(2 * np.sqrt(2 / freedom)))
    precisions = np.nan_to_num(1 / variances)
    values = np.nan_to_num(values)
    means = (precisions * values).sum(axis=0) / np.maximum(precisions.sum(axis=0), 1e-12)
    return values - means, precisions
