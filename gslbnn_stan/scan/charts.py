"""The sampler's coordinates: a few normals that cover the posterior. See ``charts.stan``."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..data.pairs import Floats
from .profile import Cells, Mode

# A further chart costs a further likelihood per gradient, so it must improve the mixture's
# expected log density by this many nats.
_WORTHWHILE = 0.04
_FAINT = 1e-7
# Fewer draws than this cannot shape a chart.
_DRAWS_PER_DIMENSION = 25
# With so large a unit, a positive coefficient stays on the log scale.
_LOG_SCALE_UNIT = 1e30


@dataclass(frozen=True)
class Charts:
    """A mixture of normals (weights, means, lower Cholesky factors) and its coordinates' units."""

    mass: Floats
    centre: Floats
    scale: Floats
    unit: Floats


def _in_units(cells: Cells, unit: Floats, beta_scale: float) -> Cells:
    """Return the cells in the coordinates that `constrain` maps to the parameters."""

    def convert(points: Floats) -> Floats:
        positive = np.exp(np.clip(points[:, 1:3], -300, 300)) / unit[1:3]
        signed = np.arcsinh(beta_scale * np.sinh(points[:, 3:]) / unit[3:])
        return np.hstack([points[:, :1], positive + np.log(-np.expm1(-positive)), signed])

    sd = np.sqrt(np.einsum("cii->ci", cells.covariance))
    stretch = (convert(cells.mean + sd) - convert(cells.mean - sd)) / (2 * sd)
    covariance = cells.covariance * stretch[:, :, None] * stretch[:, None, :]
    return replace(cells, mean=convert(cells.mean), covariance=covariance)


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


def cover(
    cells: Cells, modes: list[Mode], beta_scale: float, most: int, draws: Floats | None = None
) -> Charts:
    """Give each mode a chart, then cut the stretches that one normal fits badly.

    The scan's cells are normal at each theta, which misses skew and wedges. An earlier run's
    `draws`, as rows (theta, delta, b, beta...), show those too, and then take the cells' place.
    """
    members, axes = np.flatnonzero(cells.mass > _FAINT * cells.mass.max()), 1
    if draws is not None:
        cells = _from_draws(cells, draws, beta_scale)
        members, axes = np.arange(len(draws)), draws.shape[1]
    _, mean, covariance = _moments(cells, members)
    # Each unit is a large value of its coefficient. A smaller one would stretch a long tail out;
    # a larger one would let the likelihood's wall grow too steep.
    sd = np.sqrt(np.diag(covariance))
    signed = 2 * beta_scale * np.cosh(np.abs(mean[3:]) + sd[3:])
    unit = np.concatenate([[1], np.exp(mean[1:3] + 2 * sd[1:3]), signed])
    cells = _in_units(cells, unit, beta_scale)
    basin = np.searchsorted(sorted(mode.high for mode in modes), cells.mean[members, 0])
    pieces = [members[basin == index] for index in np.unique(basin)]
    options = [_best_cut(cells, piece, axes) for piece in pieces]
    while len(pieces) < most:
        index = int(np.argmax([gain for gain, _ in options]))
        gain, parts = options[index]
        if gain < _WORTHWHILE:
            break
        pieces[index : index + 1] = parts
        options[index : index + 1] = [_best_cut(cells, part, axes) for part in parts]
    return _charts(cells, pieces, unit)


def _from_draws(scanned: Cells, draws: Floats, beta_scale: float) -> Cells:
    """Return a cell for each draw. A little of the scan's spread keeps any group of them sound."""
    mean = np.hstack([np.log(draws[:, :3]), np.arcsinh(draws[:, 3:] / beta_scale)])
    blur = 0.02 * np.tensordot(scanned.mass, scanned.covariance, 1)
    covariance = np.broadcast_to(blur, (len(draws), *blur.shape))
    return Cells(np.full(len(draws), 1 / len(draws)), np.zeros(len(draws)), mean, covariance)


def around(cells: Cells, mode: Mode, beta_scale: float) -> Charts:
    """Return one chart on one mode, on the scales on which the prior is normal."""
    where = cells.mean[:, 0]
    unit = np.array(
        [1, _LOG_SCALE_UNIT, _LOG_SCALE_UNIT] + [beta_scale] * (cells.mean.shape[1] - 3)
    )
    members = np.flatnonzero((where >= mode.low) & (where <= mode.high) & (cells.mass > 0))
    return _charts(_in_units(cells, unit, beta_scale), [members], unit)


def _charts(cells: Cells, pieces: list[np.ndarray], unit: Floats) -> Charts:
    moments = [_moments(cells, piece) for piece in pieces]
    mass, centre, covariance = map(np.array, zip(*moments, strict=True))
    return Charts(mass / mass.sum(), centre, np.linalg.cholesky(covariance), unit)
