"""The sampler's coordinates: a few normals that cover the posterior. See ``charts.stan``."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..graphs.pairs import Floats
from .coordinates import Coordinates
from .profile import Cells, Profile

# A further chart costs a further likelihood per gradient, so it must improve the mixture's
# expected log density by this many nats.
_WORTHWHILE = 0.04
_FAINT = 1e-7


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


def cover(profile: Profile, coordinates: Coordinates) -> Charts:
    """Give each mode a chart, and cut in two the one that a normal fits worst, if that pays."""
    cells = coordinates.cells(profile)
    members = np.flatnonzero(cells.mass > _FAINT * cells.mass.max())
    basin = np.searchsorted(sorted(mode.high for mode in profile.modes()), cells.mean[members, 0])
    pieces = [members[basin == index] for index in np.unique(basin)]
    cuts = [_best_cut(cells, piece) for piece in pieces]
    index = int(np.argmax([gain for gain, _ in cuts]))
    if cuts[index][0] >= _WORTHWHILE:
        pieces[index : index + 1] = cuts[index][1]
    return _charts(cells, pieces, coordinates)


def around_main_mode(profile: Profile, coordinates: Coordinates) -> Charts:
    """Return one chart, on the heaviest mode."""
    cells, mode = coordinates.cells(profile), profile.modes()[0]
    where = cells.mean[:, 0]
    members = np.flatnonzero((where >= mode.low) & (where <= mode.high) & (cells.mass > 0))
    return _charts(cells, [members], coordinates)


def _charts(cells: Cells, pieces: list[np.ndarray], coordinates: Coordinates) -> Charts:
    mass, centre, covariance = map(np.array, zip(*map(cells.moments, pieces), strict=True))
    return Charts(mass / mass.sum(), centre, np.linalg.cholesky(covariance), coordinates)
