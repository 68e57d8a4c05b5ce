"""Where the Stan program's table puts its knots, and how fine its bins are."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..data.pairs import Floats
from .conditional import Posterior, Slice
from .profile import NEGLIGIBLE, Profile, add_slices

# The error in the log likelihood that placement aims at, well inside what the check accepts.
_AIM = 0.02
# Draws seldom come from further below the peak than this. There the table may be rougher.
_VISITED = 9.0
# How far apart the logits in a bin may be.
_BIN_LOGITS = 0.4
_MOST_KNOTS, _MOST_BINS = 400, 8000


@dataclass(frozen=True)
class Table:
    """The knots, as log theta, and the bins' shape (see ``bin_pairs`` in ``table.stan``)."""

    knots: Floats
    bin_unit: float
    bin_growth: float
    max_bins: int


def place(
    posterior: Posterior, profile: Profile, *, refinement: int = 0, include: Floats | None = None
) -> Table:
    """Cover the posterior with as few knots as keep the log likelihood accurate.

    Each step of `refinement` makes the table four times as accurate and a little wider.
    `include` holds log thetas, such as an earlier attempt's draws, that must lie well inside.
    """
    has_mass = np.flatnonzero(profile.drop < NEGLIGIBLE + 3 * refinement)
    low = profile.log_theta[max(has_mass[0] - 1, 0)]
    high = profile.log_theta[min(has_mass[-1] + 1, len(profile.slices) - 1)]
    if include is not None:
        margin = 0.25 * np.ptp(include)
        low, high = min(low, include.min() - margin), max(high, include.max() + margin)
    knots, open_spans = [low, high], [(low, high)]
    while open_spans and len(knots) < _MOST_KNOTS:
        # Each span is tested at the scan's slices inside it, and always near its middle.
        middles = np.array([_near_middle(profile, *span) for span in open_spans])
        profile = add_slices(posterior, profile, middles)
        failed = [
            (span, middle)
            for span, middle in zip(open_spans, middles, strict=True)
            if not _accurate(posterior, profile, *span, aim=_AIM / 4**refinement)
        ]
        knots += [middle for _, middle in failed]
        open_spans = [half for (a, b), m in failed for half in ((a, m), (m, b)) if b - a > 1e-7]
    return Table(np.sort(knots), *_bin_shape(posterior, profile, refinement))


def _near_middle(profile: Profile, low: float, high: float) -> float:
    middle = (low + high) / 2
    nearest = profile.nearest(middle).log_theta
    return nearest if abs(nearest - middle) < (high - low) / 4 else middle


def _accurate(posterior: Posterior, profile: Profile, low: float, high: float, aim: float) -> bool:
    left, right = posterior.weights(low), posterior.weights(high)
    inside = np.flatnonzero((profile.log_theta > low) & (profile.log_theta < high))
    # The middle may be far below the peak while one end has mass; then that end's need counts.
    touching = (profile.log_theta >= low) & (profile.log_theta <= high)
    least_drop = profile.drop[touching].min()
    for index in inside[np.argsort(profile.drop[inside])]:
        at = profile.slices[index]
        t = math.expm1(at.log_theta - low) / math.expm1(high - low)
        drop = (profile.drop[index] + least_drop) / 2
        allowed = aim + 0.1 * max(0.0, drop - _VISITED)
        if _interpolation_error(posterior, at, left + t * (right - left)) > allowed:
            return False
    return True


def _interpolation_error(posterior: Posterior, at: Slice, interpolated: Floats) -> float:
    """Return the error in the log likelihood at a slice's mode, plus what chance could add."""
    coefficients = posterior.coefficients(at.mode)
    weights = posterior.weights(at.log_theta)
    exact = posterior.logits(weights, coefficients)
    shift = coefficients[0] * (interpolated - weights)
    moved = np.flatnonzero(shift)
    exact, shift, labels = exact[moved], shift[moved], posterior.labels[moved]
    change = labels * shift - np.logaddexp(0, exact + shift) + np.logaddexp(0, exact)
    # Errors of both signs can cancel at the mode and not at the draws around it.
    by_chance = math.sqrt(float((expit(exact) * expit(-exact) * shift**2).sum()))
    return abs(float(change.sum())) + by_chance


def _bin_shape(posterior: Posterior, profile: Profile, refinement: int) -> tuple[float, float, int]:
    visited = [s for s, drop in zip(profile.slices, profile.drop, strict=True) if drop < _VISITED]
    upper = [s.mode[:2] + 2 * np.sqrt(np.diag(s.covariance)[:2]) for s in visited]
    delta, b = np.exp(np.minimum(np.max(upper, axis=0), 40))
    heaviest = max(posterior.weights(s.log_theta).max() for s in (visited[0], visited[-1]))
    span = math.log1p(2 * delta * max(heaviest, 1.0))
    growth = max(_BIN_LOGITS / 2**refinement / (b + 1), span / _MOST_BINS)
    return float(1 / delta), float(growth), int(span / growth) + 3
