"""Where the Stan program's table puts its knots."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from scipy.special import expit

from ..graphs.pairs import Floats
from ..spec.likelihood import softplus
from ..support.parallel import thread_map
from .conditional import Posterior, Slice
from .profile import NEGLIGIBLE, VISITED, Profile, add_slices
from .rows import Rows

# The error in the log likelihood that placement aims at, well inside what the check accepts.
_AIM = 0.05
_MOST_KNOTS = 400


@dataclass(frozen=True)
class Table:
    """The knots, as log theta, and the error in the log likelihood that they aim at.

    `profile` is the scan with the slices that placing the knots added.
    """

    knots: Floats
    aim: float
    profile: Profile


def place(
    posterior: Posterior, profile: Profile, *, refinement: int = 0, include: Floats | None = None
) -> Table:
    """Cover the posterior with as few knots as keep the log likelihood accurate.

    Each step of `refinement` makes the table four times as accurate and a little wider.
    `include` holds an earlier attempt's draws, as rows (theta, delta, b, beta...), to serve too.
    """
    has_mass = np.flatnonzero(profile.drop < NEGLIGIBLE + 3 * refinement)
    low = profile.log_theta[max(has_mass[0] - 1, 0)]
    high = profile.log_theta[min(has_mass[-1] + 1, len(profile.slices) - 1)]
    if include is not None:
        drawn = np.log(include[:, 0])
        margin = 0.25 * np.ptp(drawn)
        low, high = min(low, drawn.min() - margin), max(high, drawn.max() + margin)
    aim = _AIM / 4**refinement
    within = profile.log_theta[(profile.log_theta > low) & (profile.log_theta < high)]
    rows = posterior.rows_for(np.append(within, [low, high]))
    knots, open_spans = [low, high], [(low, high)]
    while open_spans and len(knots) < _MOST_KNOTS:
        # Each span is tested at the scan's slices inside it, and always near its middle.
        middles = np.array([_near_middle(profile, *span) for span in open_spans])
        profile = add_slices(posterior, profile, middles)
        judge = partial(_accurate, posterior, rows, profile, aim)
        passed = thread_map(judge, open_spans, at_most=posterior.threads, stage="Placing knots")
        failed = list(compress(zip(open_spans, middles, strict=True), np.logical_not(passed)))
        knots += [middle for _, middle in failed]
        open_spans = [half for (a, b), m in failed for half in ((a, m), (m, b)) if b - a > 1e-7]
    return Table(np.sort(knots), aim, profile)


def _near_middle(profile: Profile, low: float, high: float) -> float:
    middle = (low + high) / 2
    nearest = profile.nearest(middle).log_theta
    return nearest if abs(nearest - middle) < (high - low) / 4 else middle


def _accurate(
    posterior: Posterior, rows: Rows, profile: Profile, aim: float, span: tuple[float, float]
) -> bool:
    low, high = span
    left, right = rows.weights(low), rows.weights(high)
    inside = np.flatnonzero((profile.log_theta > low) & (profile.log_theta < high))
    # The middle may be far below the peak while one end has mass; then that end's need counts.
    touching = (profile.log_theta >= low) & (profile.log_theta <= high)
    least_drop = profile.drop[touching].min()
    for index in inside[np.argsort(profile.drop[inside])]:
        at = profile.slices[index]
        t = math.expm1(at.log_theta - low) / math.expm1(high - low)
        drop = (profile.drop[index] + least_drop) / 2
        allowed = aim + 0.1 * max(0.0, drop - VISITED)
        if _interpolation_error(posterior, rows, at, left + t * (right - left)) > allowed:
            return False
    return True


def _interpolation_error(
    posterior: Posterior, rows: Rows, at: Slice, interpolated: Floats
) -> float:
    """Return the error in the log likelihood at a slice's mode, plus what chance could add."""
    coefficients = posterior.coefficients(at.mode)
    weights = rows.weights(at.log_theta)
    exact = rows.logits(weights, coefficients)
    shift = coefficients[0] * (interpolated - weights)
    moved = np.flatnonzero(shift)
    exact, shift, labels = exact[moved], shift[moved], rows.labels[moved]
    change = labels * shift - softplus(exact + shift) + softplus(exact)
    probability = expit(exact)
    # Errors of both signs can cancel at the mode and not at the draws around it.
    by_chance = math.sqrt(float((probability * (1 - probability) * shift**2).sum()))
    # The error grows with delta, and draws reach well above an uncertain delta's mode.
    reach = min(4.0, math.exp(2 * math.sqrt(at.covariance[0, 0])))
    return reach * (abs(float(change.sum())) + by_chance)
