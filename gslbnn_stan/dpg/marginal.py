"""The marginal posterior of log theta over its whole range: plateaus, peaks and modes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..support import Floats
from ..support.parallel import thread_map, tracked
from .conditional import Conditional, Posterior

#: Where the density is this many nats below its peak, the posterior has no mass to speak of.
NEGLIGIBLE = 14.0
#: Draws seldom come from further below the peak than this. There the table may be rougher.
VISITED = 8.0
# An interval is resolved when the curve can bulge no more than this above its chord.
_BULGE = 0.12
_ROUNDS = 24
_MOST_SLICES = 400
_CELLS = 8
# Peaks count as several modes when a valley this deep parts them and each has this much mass.
_VALLEY = 2.0
_REAL_MASS = 0.01
# The largest standard deviation, and `Marginal.bend`, of a posterior that is nearly normal.
_NARROW = 0.25
_STRAIGHT = 1.2
# Further out, theta or the costs would overflow.
_WIDEST = 300.0
_ALIKE = 0.5
_STAGE = "Exploring theta"


@dataclass(frozen=True)
class Cells:
    """The posterior as a fine mixture of normals along log theta, over all the coordinates."""

    mass: Floats
    log_density: Floats
    mean: Floats
    covariance: Floats

    def moments(self, members: np.ndarray | slice = slice(None)) -> tuple[float, Floats, Floats]:
        """Return the mass, mean and covariance of these cells together."""
        mass = self.mass[members]
        share = mass / mass.sum()
        mean = share @ self.mean[members]
        offset = self.mean[members] - mean
        covariance = (offset.T * share) @ offset + np.tensordot(share, self.covariance[members], 1)
        return float(mass.sum()), mean, covariance


@dataclass(frozen=True)
class Mode:
    """One peak of the marginal: its theta, the limits of its basin, and its share of the mass."""

    theta: float
    low: float
    high: float
    mass: float


@dataclass(frozen=True)
class Marginal:
    """Conditionals of the posterior in order of log theta, close together where it has mass."""

    conditionals: tuple[Conditional, ...]

    @cached_property
    def log_theta(self) -> Floats:
        """Where the conditionals are."""
        return np.array([each.log_theta for each in self.conditionals])

    @cached_property
    def drop(self) -> Floats:
        """How many nats each conditional's density is below the highest."""
        log_density = np.array([each.log_density for each in self.conditionals])
        return log_density.max() - log_density

    @cached_property
    def normals(self) -> tuple[Floats, Floats]:
        """The conditionals' modes and their covariances, stacked."""
        modes = np.array([each.mode for each in self.conditionals])
        return modes, np.array([each.covariance for each in self.conditionals])

    @property
    def best(self) -> Conditional:
        """The conditional with the highest density."""
        return self.conditionals[int(self.drop.argmin())]

    def nearest(self, log_theta: float) -> Conditional:
        """Return the conditional closest to log theta."""
        return self.conditionals[int(np.abs(self.log_theta - log_theta).argmin())]

    @cached_property
    def cells(self) -> Cells:
        """The conditionals, interpolated onto a finer grid."""
        return self.interpolate(*self.normals)

    def interpolate(self, modes: Floats, covariances: Floats) -> Cells:
        """Return the cells, given each conditional's mode and covariance in any coordinates."""
        left = np.repeat(np.arange(len(self.conditionals) - 1), _CELLS)
        t = np.tile((np.arange(_CELLS) + 0.5) / _CELLS, len(self.conditionals) - 1)

        def between(values: Floats) -> Floats:
            share = t.reshape(-1, *[1] * (values.ndim - 1))
            return (1 - share) * values[left] + share * values[left + 1]

        points = np.column_stack([self.log_theta, modes])
        step = np.diff(points, axis=0)[left] / _CELLS
        covariance = step[:, :, None] * step[:, None, :] / 12
        covariance[:, 1:, 1:] += between(covariances)
        log_density = -between(self.drop)
        mass = np.exp(log_density - log_density.max()) * step[:, 0]
        return Cells(mass / mass.sum(), log_density, between(points), covariance)

    @cached_property
    def bend(self) -> float:
        """How many times narrower the posterior is at a typical theta than a normal would be."""
        cells = self.cells
        whole = cells.moments()[2]
        held = cells.mass > 1e-6
        given_theta = whole[1:, 1:] - np.outer(whole[0, 1:], whole[0, 1:]) / whole[0, 0]
        ratios = np.linalg.eigvals(np.linalg.solve(cells.covariance[held, 1:, 1:], given_theta))
        return float(np.sqrt(np.average(ratios.real.max(axis=1), weights=cells.mass[held])))

    @property
    def spread(self) -> float:
        """The largest posterior standard deviation, in the marginal's coordinates."""
        return float(np.sqrt(np.diag(self.cells.moments()[2]).max()))

    @property
    def is_nearly_normal(self) -> bool:
        """Whether one normal describes the posterior so well that NUTS has little to learn."""
        return bool(self.spread < _NARROW and self.bend < _STRAIGHT and len(self.modes()) == 1)

    def mass_outside(self, low: float, high: float) -> float:
        """Return the posterior mass of log theta below `low` or above `high`."""
        where = self.cells.mean[:, 0]
        return float(self.cells.mass[(where < low) | (where > high)].sum())

    def modes(self) -> list[Mode]:
        """Return the peaks that hold real mass, the heaviest first."""
        height = self.cells.log_density
        where = self.cells.mean[:, 0]
        peaks = _peaks(height)
        valleys = [a + int(height[a:b].argmin()) for a, b in pairwise(peaks)]
        limits = [-np.inf, *where[valleys], np.inf]
        found = [
            Mode(float(np.exp(where[peak])), low, high, 1 - self.mass_outside(low, high))
            for peak, low, high in zip(peaks, limits, limits[1:], strict=False)
        ]
        return sorted((m for m in found if m.mass >= _REAL_MASS), key=lambda m: -m.mass)


def _peaks(height: Floats) -> list[int]:
    """Return the maxima that a deep valley parts from any higher one.

    This is ``scipy.signal.find_peaks`` with a prominence, without its half second of imports.
    """
    peaks = [0]
    lowest_since = height[0]
    for index, value in enumerate(height):
        lowest_since = min(lowest_since, value)
        if min(value, height[peaks[-1]]) - lowest_since >= _VALLEY:
            peaks.append(index)
            lowest_since = value
        elif value > height[peaks[-1]]:
            peaks[-1] = index
            lowest_since = value
    return peaks


def find_marginal(posterior: Posterior) -> Marginal:
    """Cover log theta over the distances' range and the prior's, then refine where mass may be."""
    lattice = posterior.network.lattice
    by_prior = posterior.prior.theta.mu + posterior.prior.theta.sigma * np.arange(-5, 6)
    narrow = posterior.prior.theta.sigma < lattice[-1] - lattice[-2]
    beyond = (by_prior < lattice[0] - 0.25) | (by_prior > lattice[-1] + 0.25)
    wanted = np.union1d(lattice, by_prior[(narrow | beyond) & (np.abs(by_prior) < _WIDEST)])
    marginal = Marginal(())
    for _ in range(_ROUNDS):
        marginal = add_conditionals(posterior, marginal, wanted)
        wanted = _unresolved(marginal)
        if not len(wanted) or len(marginal.conditionals) > _MOST_SLICES:
            break
    return marginal


def add_conditionals(posterior: Posterior, marginal: Marginal, log_thetas: Floats) -> Marginal:
    """Return the marginal with conditionals at these log thetas too."""
    new = np.setdiff1d(log_thetas, marginal.log_theta)
    posterior.network.duals(new)
    conditionals = list(marginal.conditionals)
    where = marginal.log_theta
    inside = (new > where.min(initial=np.inf)) & (new < where.max(initial=-np.inf))

    def between(value: float) -> Conditional:
        after = int(np.searchsorted(where, value))
        left = conditionals[after - 1]
        right = conditionals[after]
        t = (value - left.log_theta) / (right.log_theta - left.log_theta)
        # Neighbours far apart may lie in different basins, with a ridge between them.
        alike = bool(np.abs(right.mode - left.mode).max() < _ALIKE)
        near = [left.mode + t * (right.mode - left.mode)]
        if not alike:
            near += [left.mode, right.mode]
        return posterior.conditional_at(value, near, trusted=alike)

    conditionals += thread_map(
        between, new[inside].tolist(), at_most=posterior.threads, stage=_STAGE
    )
    for value in tracked(new[~inside].tolist(), _STAGE):
        near = sorted(conditionals, key=lambda each: abs(each.log_theta - value))[:1]
        conditionals.append(
            posterior.conditional_at(value, [each.mode for each in near], trusted=False)
        )
    return Marginal(tuple(sorted(conditionals, key=lambda each: each.log_theta)))


def _unresolved(marginal: Marginal) -> Floats:
    """Return midpoints of the intervals that may hide mass, and points past an end that has it."""
    where = marginal.log_theta
    height = -marginal.drop
    width = np.diff(where)
    slope = np.diff(height) / width
    bend = np.pad(-2 * np.diff(slope) / (width[1:] + width[:-1]), 1)
    bulge = np.maximum(bend[1:], bend[:-1]) * width**2 / 8
    # A peak with a corner rises up to four times as far as a parabola with the same bend.
    could_reach = np.maximum(height[1:], height[:-1]) + 4 * np.maximum(bulge, 0)
    allowed = _BULGE * np.maximum(1, -could_reach / 2)
    split = (could_reach > -NEGLIGIBLE) & (bulge > allowed) & (width > 1e-7)
    outward = [
        where[end] + direction * max(1.0, 2 * width[end])
        for end, direction in ((0, -1), (-1, 1))
        if height[end] > -NEGLIGIBLE - 2 and abs(where[end]) < _WIDEST
    ]
    return np.append((where[:-1] + width / 2)[split], outward)
