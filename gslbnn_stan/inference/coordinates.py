"""The unconstrained coordinates u of the parameters. Inverts `constrain` in ``charts.stan``."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..graphs.pairs import Floats
from .profile import Cells, Profile

# With so large a unit, a positive coefficient stays on the log scale.
_LOG_SCALE_UNIT = 1e30
# Above its unit b is linear, and so is the ridge. The unit is at most this many ridge widths.
_RIDGE_WIDTHS = 5
# Delta's mode jumps where single pairs are pruned, and a jagged unit forces short steps. It is
# smoothed over this many standard deviations of log theta.
_BANDWIDTH = 0.15


@dataclass(frozen=True)
class Coordinates:
    """The units of b and beta, and a spine with a row at each of some thetas."""

    unit: Floats
    theta: Floats
    spine: Floats
    beta_scale: float

    def _at(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Return delta's units, and the offsets and slopes of the other coordinates."""
        rows = np.column_stack([np.interp(theta, self.theta, column) for column in self.spine.T])
        offset, slope = np.split(rows[:, 1:], 2, axis=1)
        return np.exp(rows[:, 0]), offset, slope

    def unconstrain(self, points: Floats) -> Floats:
        """Return u for rows (theta, delta, b, beta...)."""
        theta, delta = points[:, 0], points[:, 1]
        delta_unit, offset, slope = self._at(theta)
        scaled = points[:, 2:] / self.unit
        rest = np.column_stack([_inverse_softplus(scaled[:, 0]), np.arcsinh(scaled[:, 1:])])
        rest -= offset + slope * delta[:, None]
        return np.column_stack([np.log(theta), _inverse_softplus(delta / delta_unit), rest])

    def slices(self, profile: Profile) -> tuple[Floats, Floats]:
        """Return each slice's mode and covariance in u."""
        theta = np.exp(profile.log_theta)
        mode, covariance = profile.normals

        def convert(points: Floats, spine: Floats) -> Floats:
            points = np.clip(points, -100, 100)
            values = [theta, np.exp(points[:, :2]), self.beta_scale * np.sinh(points[:, 2:])]
            return replace(self, spine=spine).unconstrain(np.column_stack(values))[:, 1:]

        # Each coordinate is stretched over a standard deviation, and then they are sheared.
        units = self.spine * np.eye(self.spine.shape[1])[0]
        sd = np.sqrt(np.einsum("sii->si", covariance))
        stretch = (convert(mode + sd, units) - convert(mode - sd, units)) / (2 * sd)
        jacobian = stretch[:, :, None] * np.eye(mode.shape[1])
        jacobian[:, 1:, 0] = -self._at(theta)[2] * np.exp(mode[:, :1])
        return convert(mode, self.spine), jacobian @ covariance @ jacobian.transpose(0, 2, 1)

    def cells(self, profile: Profile) -> Cells:
        """Return the scan's cells in u."""
        return profile.interpolate(*self.slices(profile))


def _inverse_softplus(values: Floats) -> Floats:
    return values + np.log(-np.expm1(-values))


def _constant(units: Floats, beta_scale: float) -> Coordinates:
    spine = np.zeros((2, 2 * len(units) - 1))
    spine[:, 0] = np.log(units[0])
    return Coordinates(units[1:], np.array([1.0, 2.0]), spine, beta_scale)


def of_prior(profile: Profile, beta_scale: float) -> Coordinates:
    """Return the coordinates in which the prior is normal."""
    units = np.full(len(profile.best.mode), beta_scale)
    units[:2] = _LOG_SCALE_UNIT
    return _constant(units, beta_scale)


def _straight(profile: Profile, beta_scale: float) -> Coordinates:
    """Return coordinates that are the same at every theta."""
    _, mean, covariance = profile.cells.moments()
    # Each unit is a large value of its coefficient. A smaller one would stretch a long tail out;
    # a larger one would let the likelihood's wall grow too steep.
    sd = np.sqrt(np.diag(covariance))
    signed = 2 * beta_scale * np.cosh(np.abs(mean[3:]) + sd[3:])
    return _constant(np.append(np.exp(mean[1:3] + 2 * sd[1:3]), signed), beta_scale)


def along_spine(profile: Profile, beta_scale: float) -> Coordinates:
    """Return coordinates that are measured from the slices' modes."""
    mode, spread = profile.normals
    delta, log_delta_sd = np.exp(mode[:, :1]), np.sqrt(spread[:, 0, :1])

    # The ridge's width is b's standard deviation, given theta and delta.
    width = np.exp(mode[:, 1]) * np.sqrt(spread[:, 1, 1] - spread[:, 0, 1] ** 2 / spread[:, 0, 0])
    mass = np.exp(-profile.drop) * np.gradient(profile.log_theta)
    plain = _straight(profile, beta_scale)
    b_unit = min(plain.unit[0], _RIDGE_WIDTHS * np.average(width, weights=mass))
    plain = replace(plain, unit=np.append(b_unit, plain.unit[1:]))

    centre, covariance = plain.slices(profile)
    slope = covariance[:, 1:, 0] / (np.sqrt(covariance[:, 0, :1]) * log_delta_sd * delta)
    log_delta_unit = _smooth(profile, mode[:, :1] + 2 * log_delta_sd)
    spine = np.column_stack([log_delta_unit, centre[:, 1:] - slope * delta, slope])
    return Coordinates(plain.unit, np.exp(profile.log_theta), spine, beta_scale)


def _smooth(profile: Profile, values: Floats) -> Floats:
    where, sd = profile.log_theta, np.sqrt(profile.cells.moments()[2][0, 0])
    kernel = np.exp(-0.5 * ((where[:, None] - where) / (_BANDWIDTH * sd)) ** 2) * np.gradient(where)
    return kernel @ values / kernel.sum(axis=1, keepdims=True)
