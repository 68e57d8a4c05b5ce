"""The sampler's coordinates: a few normals that cover the posterior. See ``charts.stan``."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..graphs.pairs import Floats
from .coordinates import Coordinates
from .profile import Cells, Profile

# A further chart costs a further likelihood per gradient, so it must improve the mixture's
# expected log density by this many nats.
_WORTHWHILE = 0.04
_FAINT = 1e-7
# On a cliff the posterior changes this many times as fast as a normal of its width would.
_STEEP = 20
# The cliffs' chart has this many times its weight, so that the wide charts keep almost no share of
# them. It reaches beyond them by this many standard deviations of log theta.
_FIRST_CLAIM, _MARGIN = 100, 0.15


@dataclass(frozen=True)
class Charts:
    """A mixture of normals (weights, means, lower Cholesky factors), and its coordinates."""

    mass: Floats
    centre: Floats
    scale: Floats
    coordinates: Coordinates


def _cost(cells: Cells, members: np.ndarray) -> float:
    """Return these cells' part of the mixture's cross-entropy, if they share one normal."""
    mass, _, covariance = cells.moments(members)
    return mass * (0.5 * np.linalg.slogdet(covariance)[1] - np.log(mass))


def _best_cut(cells: Cells, members: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """Return the gain and the parts of the best cut in two along theta."""
    whole, best = _cost(cells, members), (0.0, [members])
    for cut in (
        np.unique(np.linspace(1, len(members) - 1, 50).astype(int)) if members[1:].size else ()
    ):
        parts = np.split(members, [cut])
        if (gain := whole - sum(_cost(cells, part) for part in parts)) > best[0]:
            best = gain, parts
    return best


def _cliffs(cells: Cells) -> Floats:
    """Return the two ends of the stretch of log theta with cliffs in it, or nothing.

    Beyond some theta the duals are too slow to switch a pair on, and its weight drops to zero
    almost in a step. Labels with little signal let theta go there. A long step that lands on such
    a cliff diverges, and a chain caught between two in warm-up ends with a step far too short.
    """
    where, variance = cells.mean[:, 0], cells.moments()[2][0, 0]
    drift = np.gradient(cells.mean[:, 1:], where, axis=0)
    pull = np.linalg.solve(cells.covariance[:, 1:, 1:], drift[..., None])[..., 0]
    stiffness = variance * (np.gradient(cells.log_density, where) ** 2 + (drift * pull).sum(axis=1))
    # A normal's mean stiffness is 1.
    strain = np.cumsum(cells.mass * stiffness * (stiffness > _STEEP**2))
    if strain[-1] < 1:
        return np.empty(0)
    ends = np.interp([0.02, 0.98], strain / strain[-1], where)
    return ends + _MARGIN * np.sqrt(variance) * np.array([-1, 1])


def cover(profile: Profile, coordinates: Coordinates) -> Charts:
    """Give a chart to each mode and to any cliffs. Cut in two the worst fitted, if that pays."""
    cells = coordinates.cells(profile)
    members, cliffs = np.flatnonzero(cells.mass > _FAINT * cells.mass.max()), _cliffs(cells)
    borders = sorted([*cliffs, *(mode.high for mode in profile.modes())])
    stretch = np.searchsorted(borders, cells.mean[members, 0])
    pieces = [members[stretch == index] for index in np.unique(stretch)]
    cuts = [_best_cut(cells, piece) for piece in pieces]
    index = int(np.argmax([gain for gain, _ in cuts]))
    if cuts[index][0] >= _WORTHWHILE:
        pieces[index : index + 1] = cuts[index][1]
    charts = _charts(cells, pieces, coordinates)
    on_cliffs = np.searchsorted(cliffs, charts.centre[:, 0]) == 1
    return replace(charts, mass=charts.mass * np.where(on_cliffs, _FIRST_CLAIM, 1))


def around_main_mode(profile: Profile, coordinates: Coordinates) -> Charts:
    """Return one chart, on the heaviest mode."""
    cells, mode = coordinates.cells(profile), profile.modes()[0]
    where = cells.mean[:, 0]
    members = np.flatnonzero((where >= mode.low) & (where <= mode.high) & (cells.mass > 0))
    return _charts(cells, [members], coordinates)


def _charts(cells: Cells, pieces: list[np.ndarray], coordinates: Coordinates) -> Charts:
    mass, centre, covariance = map(np.array, zip(*map(cells.moments, pieces), strict=True))
    return Charts(mass / mass.sum(), centre, np.linalg.cholesky(covariance), coordinates)
