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
# The units of `constrain` in charts.stan, as multiples of each coefficient's typical size.
_POSITIVE_UNIT, _SIGNED_UNIT = 1.0, 2.0
# With so large a unit, a positive coefficient stays on the log scale.
_UNIT_SDS = 1.0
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


def _best_cut(cells: Cells, members: np.ndarray) -> tuple[float, int]:
    """Return the most that cutting these cells in two can gain, and where."""
    whole = _cost(cells, members)
    cuts = np.unique(np.linspace(0, len(members), 50).astype(int))[1:-1]
    gains = [
        (whole - _cost(cells, members[:cut]) - _cost(cells, members[cut:]), int(cut))
        for cut in cuts
    ]
    return max(gains, default=(0.0, 0))


def cover(cells: Cells, modes: list[Mode], beta_scale: float, most: int) -> Charts:
    """Give each mode a chart, then cut the stretches that one normal fits badly."""
    members = np.flatnonzero(cells.mass > _FAINT * cells.mass.max())
    _, mean, covariance = _moments(cells, members)
    reach = _UNIT_SDS * np.sqrt(np.diag(covariance))
    positive = _POSITIVE_UNIT * np.exp(mean[1:3] + reach[1:3])
    signed = _SIGNED_UNIT * beta_scale * np.cosh(np.abs(mean[3:]) + reach[3:])
    unit = np.concatenate([[1], positive, signed])
    cells = _in_units(cells, unit, beta_scale)
    valleys = sorted(mode.high for mode in modes)[:-1]
    pieces = np.split(members, np.searchsorted(cells.mean[members, 0], valleys))
    while len(pieces) < most:
        options = [_best_cut(cells, piece) for piece in pieces]
        index = int(np.argmax([gain for gain, _ in options]))
        gain, cut = options[index]
        if gain < _WORTHWHILE:
            break
        pieces[index : index + 1] = np.split(pieces[index], [cut])
    return _charts(cells, pieces, unit)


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
