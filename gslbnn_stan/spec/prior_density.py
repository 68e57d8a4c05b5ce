"""The prior on the scales (log theta, log delta, log b, asinh(beta / scale))."""

from __future__ import annotations

import numpy as np
from scipy.special import exprel, gammaln

from ..graphs.pairs import Floats
from .parameters import PARAMETERS
from .prior import Prior, standard_quantile

# Trial steps of an optimiser must not overflow exp and sinh.
_LARGEST_COORDINATE = 60.0


class PriorDensity:
    """Each coordinate is the logarithm of a generalized gamma: a normal, where q is 0.

    Coordinates run along the last axis. The first `skip` are left out.
    """

    def __init__(self, prior: Prior, covariates: int, skip: int = 0) -> None:
        rows = [getattr(prior, name).numbers for name in PARAMETERS[skip:]]
        rows += [(0.0, prior.beta.sigma, 0.0)] * covariates
        self.mu, self.sigma, self._q = np.array(rows).T
        self._positive, self._scale = len(PARAMETERS) - skip, prior.beta.scale
        self._is_positive = np.arange(len(rows)) < self._positive
        self._limit = np.where(self._is_positive, 300, _LARGEST_COORDINATE)
        self._shape = np.where(self._q, self._q, 1) ** -2.0

    def constrain(self, coordinates: Floats) -> Floats:
        """Return the parameters at these coordinates."""
        held = np.minimum(np.maximum(coordinates, -self._limit), self._limit)
        return np.where(self._is_positive, np.exp(held), self._scale * np.sinh(held))

    def unconstrain(self, points: Floats) -> Floats:
        """Undo `constrain`."""
        positive, beta = np.split(points, [self._positive], axis=-1)
        return np.concatenate([np.log(positive), np.arcsinh(beta / self._scale)], axis=-1)

    def slopes(self, points: Floats) -> Floats:
        """Return each parameter's derivative in its coordinate."""
        return np.where(self._is_positive, points, np.hypot(self._scale, points))

    def penalty(self, coordinates: Floats) -> Floats:
        """Return how far each coordinate's log density is below its peak."""
        w = (coordinates - self.mu) / self.sigma
        return np.where(self._q, self._shape * (np.expm1(self._q * w) - self._q * w), w**2 / 2)

    def derivatives(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Return the first and second derivatives of `penalty`."""
        w = (coordinates - self.mu) / self.sigma
        return w * exprel(self._q * w) / self.sigma, np.exp(self._q * w) / self.sigma**2

    def log_density(self, points: Floats) -> Floats:
        """Return the normalised log density of each parameter, on its own scale."""
        k = self._shape
        peak = np.where(self._q, (k - 0.5) * np.log(k) - k - gammaln(k), -np.log(2 * np.pi) / 2)
        jacobian = np.log(self.sigma * self.slopes(points))
        return peak - self.penalty(self.unconstrain(points)) - jacobian

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return a row of parameters for each draw."""
        standard = np.column_stack([standard_quantile(rng.random(count), q) for q in self._q])
        return self.constrain(self.mu + self.sigma * standard)
