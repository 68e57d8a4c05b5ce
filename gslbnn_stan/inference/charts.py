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
# Fewer draws than this cannot shape a chart.
_DRAWS_PER_DIMENSION = 25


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


def _best_cut(cells: Cells, members: np.ndarray, axes: int) -> tuple[float, list[np.ndarray]]:
    """Return the gain and the parts of the best cut in two along any of the first `axes`."""
    whole, best = _cost(cells, members), (0.0, [members])
    fewest = 1 if axes == 1 else _DRAWS_PER_DIMENSION * cells.mean.shape[1]
    if len(members) < 2 * fewest:
        return best
    cuts = np.unique(np.linspace(fewest, len(members) - fewest, 50 if axes == 1 else 9).astype(int))
    for axis in range(axes):
        ordered = members[np.argsort(cells.mean[members, axis], kind="stable")]
        for parts in (np.split(ordered, [cut]) for cut in cuts):
            if (gain := whole - sum(_cost(cells, part) for part in parts)) > best[0]:
                best = gain, parts
    return best


def cover(profile: Profile, coordinates: Coordinates, most: int, draws: Floats | None) -> Charts:
    """Give each mode a chart, then cut the stretches that one normal fits badly.

    The scan's cells are normal at each theta, which misses skew and wedges. An earlier run's
    `draws`, as rows (theta, delta, b, beta...), show those too, and then take the cells' place.
    """
    cells = coordinates.cells(profile)
    members, axes = np.flatnonzero(cells.mass > _FAINT * cells.mass.max()), 1
    if draws is not None:
        cells = _from_draws(cells, coordinates.unconstrain(draws))
        members, axes = np.arange(len(draws)), draws.shape[1]
    basin = np.searchsorted(sorted(mode.high for mode in profile.modes()), cells.mean[members, 0])
    pieces = [members[basin == index] for index in np.unique(basin)]
    options = [_best_cut(cells, piece, axes) for piece in pieces]
    while len(pieces) < most:
        index = int(np.argmax([gain for gain, _ in options]))
        gain, parts = options[index]
        if gain < _WORTHWHILE:
            break
        pieces[index : index + 1] = parts
        options[index : index + 1] = [_best_cut(cells, part, axes) for part in parts]
    return _charts(cells, pieces, coordinates)


def _from_draws(scanned: Cells, draws: Floats) -> Cells:
    """Return a cell for each draw. A little of the scan's spread keeps any group of them sound."""
    blur = 0.02 * np.tensordot(scanned.mass, scanned.covariance, 1)
    covariance = np.broadcast_to(blur, (len(draws), *blur.shape))
    return Cells(np.full(len(draws), 1 / len(draws)), np.zeros(len(draws)), draws, covariance)


def around_main_mode(profile: Profile, coordinates: Coordinates) -> Charts:
    """Return one chart, on the heaviest mode."""
    cells, mode = coordinates.cells(profile), profile.modes()[0]
    where = cells.mean[:, 0]
    members = np.flatnonzero((where >= mode.low) & (where <= mode.high) & (cells.mass > 0))
    return _charts(cells, [members], coordinates)


def _charts(cells: Cells, pieces: list[np.ndarray], coordinates: Coordinates) -> Charts:
    mass, centre, covariance = map(np.array, zip(*map(cells.moments, pieces), strict=True))
    return Charts(mass / mass.sum(), centre, np.linalg.cholesky(covariance), coordinates)
