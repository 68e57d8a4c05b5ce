"""The sampler's coordinates: a few normals that cover the posterior. See ``charts.stan``."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.pairs import Floats
from .profile import Cells, Mode

# A further chart costs a further likelihood per gradient, so it must improve the mixture's
# expected log density by this many nats.
_WORTHWHILE = 0.04
_FAINT = 1e-7


@dataclass(frozen=True)
class Charts:
    """A mixture of normals: weights, means and lower Cholesky factors."""

    mass: Floats
    centre: Floats
    scale: Floats


def _moments(cells: Cells, members: np.ndarray) -> tuple[float, Floats, Floats]:
    mass = cells.mass[members]
    share = mass / mass.sum()
    mean = share @ cells.mean[members]
    offset = cells.mean[members] - mean
    covariance = (offset.T * share) @ offset + np.tensordot(share, cells.covariance[members], 1)
    return float(mass.sum()), mean, covariance


def _cost(cells: Cells, members: np.ndarray) -> float:
    """Return these cells' part of the mixture's cross-entropy, if they share one normal."""
    mass, _, covariance = _moments(cells, members)
    return mass * (0.5 * np.linalg.slogdet(covariance)[1] - np.log(mass))


def _best_cut(cells: Cells, members: np.ndarray) -> tuple[float, int]:
    """Return the most that cutting these cells in two can gain, and where."""
    whole = _cost(cells, members)
    cuts = np.unique(np.linspace(0, len(members), 50).astype(int))[1:-1]
    gains = [
        (whole - _cost(cells, members[:cut]) - _cost(cells, members[cut:]), int(cut))
        for cut in cuts
    ]
    return max(gains, default=(0.0, 0))


def cover(cells: Cells, modes: list[Mode], most: int) -> Charts:
    """Give each mode a chart, then cut the stretches that one normal fits badly."""
    members = np.flatnonzero(cells.mass > _FAINT * cells.mass.max())
    valleys = sorted(mode.high for mode in modes)[:-1]
    pieces = np.split(members, np.searchsorted(cells.mean[members, 0], valleys))
    while len(pieces) < most:
        options = [_best_cut(cells, piece) for piece in pieces]
        index = int(np.argmax([gain for gain, _ in options]))
        gain, cut = options[index]
        if gain < _WORTHWHILE:
            break
        pieces[index : index + 1] = np.split(pieces[index], [cut])
    return _charts(cells, pieces)


def around(cells: Cells, mode: Mode) -> Charts:
    """Return one chart on one mode: a plain change of location and scale."""
    where = cells.mean[:, 0]
    return _charts(cells, [np.flatnonzero((where >= mode.low) & (where <= mode.high))])


def _charts(cells: Cells, pieces: list[np.ndarray]) -> Charts:
    mass, centre, covariance = map(
        np.array, zip(*(_moments(cells, p) for p in pieces), strict=True)
    )
    return Charts(mass / mass.sum(), centre, np.linalg.cholesky(covariance))
