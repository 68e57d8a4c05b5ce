"""The sampler's coordinates: normals that cover the posterior. See ``coordinates.stan``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..support import Floats
from .marginal import Cells, Marginal

# With so large a unit, a positive coefficient stays on the log scale.
_LOG_SCALE_UNIT = 1e30
# Above its unit b is linear, and so is the ridge. The unit is at most this many ridge widths.
_RIDGE_WIDTHS = 5
# Delta's mode jumps where single pairs are pruned, and a jagged unit forces short steps. It is
# smoothed over this many standard deviations of log theta.
_BANDWIDTH = 0.15
# A further component costs a further likelihood per gradient, so it must improve the mixture's
# expected log density by this many nats.
_WORTHWHILE = 0.04
_FAINT = 1e-7
# On a cliff the posterior changes this many times as fast as a normal of its width would.
_STEEP = 20
# The cliffs' component has this many times its weight, so that the wide ones keep almost no share
# of them. It reaches beyond them by this many standard deviations of log theta.
_CLIFF_WEIGHT = 100
_MARGIN = 0.15


@dataclass(frozen=True)
class Coordinates:
    """The units of b and beta, and a path through the conditional modes.

    `path` has a row for each `theta`: the log of delta's unit, the offsets, and then the slopes.
    """

    unit: Floats
    theta: Floats
    path: Floats
    beta_scale: float

    def _at(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Return delta's units, and the offsets and slopes of the other coordinates."""
        rows = np.column_stack([np.interp(theta, self.theta, column) for column in self.path.T])
        offset, slope = np.split(rows[:, 1:], 2, axis=1)
        return np.exp(rows[:, 0]), offset, slope

    def unconstrain(self, points: Floats) -> Floats:
        """Return u for rows (theta, delta, b, beta...)."""
        theta = points[:, 0]
        delta = points[:, 1]
        delta_unit, offset, slope = self._at(theta)
        scaled = points[:, 2:] / self.unit
        rest = np.column_stack([_inverse_softplus(scaled[:, 0]), np.arcsinh(scaled[:, 1:])])
        rest -= offset + slope * delta[:, None]
        return np.column_stack([np.log(theta), _inverse_softplus(delta / delta_unit), rest])

    def conditionals(self, marginal: Marginal) -> tuple[Floats, Floats]:
        """Return each conditional's mode and covariance in u."""
        theta = np.exp(marginal.log_theta)
        mode, covariance = marginal.normals

        def convert(points: Floats, path: Floats) -> Floats:
            points = np.clip(points, -100, 100)
            values = [theta, np.exp(points[:, :2]), self.beta_scale * np.sinh(points[:, 2:])]
            return replace(self, path=path).unconstrain(np.column_stack(values))[:, 1:]

        # Each coordinate is stretched over a standard deviation, and then they are sheared.
        unsheared = self.path * (np.arange(self.path.shape[1]) == 0)
        sd = np.sqrt(np.einsum("sii->si", covariance))
        stretch = (convert(mode + sd, unsheared) - convert(mode - sd, unsheared)) / (2 * sd)
        jacobian = stretch[:, :, None] * np.eye(mode.shape[1])
        jacobian[:, 1:, 0] = -self._at(theta)[2] * np.exp(mode[:, :1])
        return convert(mode, self.path), jacobian @ covariance @ jacobian.transpose(0, 2, 1)

    def cells(self, marginal: Marginal) -> Cells:
        """Return the marginal's cells in u."""
        return marginal.interpolate(*self.conditionals(marginal))


def _inverse_softplus(values: Floats) -> Floats:
    return values + np.log(-np.expm1(-values))


def _constant(units: Floats, beta_scale: float) -> Coordinates:
    path = np.zeros((2, 2 * len(units) - 1))
    path[:, 0] = np.log(units[0])
    return Coordinates(units[1:], np.array([1.0, 2.0]), path, beta_scale)


def of_prior(marginal: Marginal, beta_scale: float) -> Coordinates:
    """Return the coordinates in which the prior is normal."""
    units = np.full(len(marginal.best.mode), beta_scale)
    units[:2] = _LOG_SCALE_UNIT
    return _constant(units, beta_scale)


def _straight(marginal: Marginal, beta_scale: float) -> Coordinates:
    """Return coordinates that are the same at every theta."""
    _, mean, covariance = marginal.cells.moments()
    # Each unit is a large value of its coefficient. A smaller one would stretch a long tail out;
    # a larger one would let the likelihood's wall grow too steep.
    sd = np.sqrt(np.diag(covariance))
    signed = 2 * beta_scale * np.cosh(np.abs(mean[3:]) + sd[3:])
    return _constant(np.append(np.exp(mean[1:3] + 2 * sd[1:3]), signed), beta_scale)


def along_modes(marginal: Marginal, beta_scale: float) -> Coordinates:
    """Return coordinates that are measured from the conditionals' modes."""
    mode, spread = marginal.normals
    delta = np.exp(mode[:, :1])
    log_delta_sd = np.sqrt(spread[:, 0, :1])

    # The ridge's width is b's standard deviation, given theta and delta.
    width = np.exp(mode[:, 1]) * np.sqrt(spread[:, 1, 1] - spread[:, 0, 1] ** 2 / spread[:, 0, 0])
    mass = np.exp(-marginal.drop) * np.gradient(marginal.log_theta)
    plain = _straight(marginal, beta_scale)
    b_unit = min(plain.unit[0], _RIDGE_WIDTHS * np.average(width, weights=mass))
    plain = replace(plain, unit=np.append(b_unit, plain.unit[1:]))

    centre, covariance = plain.conditionals(marginal)
    slope = covariance[:, 1:, 0] / (np.sqrt(covariance[:, 0, :1]) * log_delta_sd * delta)
    log_delta_unit = _smooth(marginal, mode[:, :1] + 2 * log_delta_sd)
    path = np.column_stack([log_delta_unit, centre[:, 1:] - slope * delta, slope])
    return Coordinates(plain.unit, np.exp(marginal.log_theta), path, beta_scale)


def _smooth(marginal: Marginal, values: Floats) -> Floats:
    where = marginal.log_theta
    sd = np.sqrt(marginal.cells.moments()[2][0, 0])
    kernel = np.exp(-0.5 * ((where[:, None] - where) / (_BANDWIDTH * sd)) ** 2) * np.gradient(where)
    return kernel @ values / kernel.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Components:
    """A mixture of normals (weights, means, lower Cholesky factors), and its coordinates."""

    mass: Floats
    centre: Floats
    scale: Floats
    coordinates: Coordinates

    def stan_data(self) -> dict[str, Any]:
        """Return the part of the data of ``reparameterised.stan`` that arranges the posterior."""
        return {
            "M": len(self.mass),
            "component_centre": self.centre,
            "component_scale": self.scale,
            "component_mass": self.mass,
            "unit": self.coordinates.unit,
            "H": len(self.coordinates.theta),
            "path_theta": self.coordinates.theta,
            "path": self.coordinates.path.T,
        }


def _cost(cells: Cells, members: np.ndarray) -> float:
    """Return these cells' part of the mixture's cross-entropy, if they share one normal."""
    mass, _, covariance = cells.moments(members)
    return mass * (0.5 * np.linalg.slogdet(covariance)[1] - np.log(mass))


def _best_cut(cells: Cells, members: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """Return the gain and the parts of the best cut in two along theta."""
    whole = _cost(cells, members)
    best = (0.0, [members])
    if len(members) < 2:
        return best
    for cut in np.unique(np.linspace(1, len(members) - 1, 50).astype(int)):
        parts = np.split(members, [cut])
        gain = whole - sum(_cost(cells, part) for part in parts)
        if gain > best[0]:
            best = gain, parts
    return best


def _cliffs(cells: Cells) -> Floats:
    """Return the two ends of the stretch of log theta with cliffs in it, or nothing.

    Beyond some theta the duals are too slow to switch a pair on, and its weight drops to zero
    almost in a step. Labels with little signal let theta go there. A long step that lands on such
    a cliff diverges, and a chain caught between two in warm-up ends with a step far too short.
    """
    where = cells.mean[:, 0]
    variance = cells.moments()[2][0, 0]
    drift = np.gradient(cells.mean[:, 1:], where, axis=0)
    pull = np.linalg.solve(cells.covariance[:, 1:, 1:], drift[..., None])[..., 0]
    stiffness = variance * (np.gradient(cells.log_density, where) ** 2 + (drift * pull).sum(axis=1))
    # A normal's mean stiffness is 1.
    strain = np.cumsum(cells.mass * stiffness * (stiffness > _STEEP**2))
    if strain[-1] < 1:
        return np.empty(0)
    ends = np.interp([0.02, 0.98], strain / strain[-1], where)
    return ends + _MARGIN * np.sqrt(variance) * np.array([-1, 1])


def cover(marginal: Marginal, coordinates: Coordinates) -> Components:
    """Give a component to each mode and to any cliffs. Halve the worst fitted, if that pays."""
    cells = coordinates.cells(marginal)
    members = np.flatnonzero(cells.mass > _FAINT * cells.mass.max())
    cliffs = _cliffs(cells)
    borders = sorted([*cliffs, *(mode.high for mode in marginal.modes())])
    stretch = np.searchsorted(borders, cells.mean[members, 0])
    pieces = [members[stretch == index] for index in np.unique(stretch)]
    cuts = [_best_cut(cells, piece) for piece in pieces]
    index = int(np.argmax([gain for gain, _ in cuts]))
    gain, halves = cuts[index]
    if gain >= _WORTHWHILE:
        pieces[index : index + 1] = halves
    components = _components(cells, pieces, coordinates)
    on_cliffs = np.searchsorted(cliffs, components.centre[:, 0]) == 1
    return replace(components, mass=components.mass * np.where(on_cliffs, _CLIFF_WEIGHT, 1))


def around_main_mode(marginal: Marginal, coordinates: Coordinates) -> Components:
    """Return one component, on the heaviest mode."""
    cells = coordinates.cells(marginal)
    mode = marginal.modes()[0]
    where = cells.mean[:, 0]
    members = np.flatnonzero((where >= mode.low) & (where <= mode.high) & (cells.mass > 0))
    return _components(cells, [members], coordinates)


def _components(cells: Cells, pieces: list[np.ndarray], coordinates: Coordinates) -> Components:
    mass, centre, covariance = map(np.array, zip(*map(cells.moments, pieces), strict=True))
    return Components(mass / mass.sum(), centre, np.linalg.cholesky(covariance), coordinates)
