"""Normal means: a spike and a slab, fitted to estimates and their standard errors.

It mirrors ``stan/functions/spike_and_slab.stan`` and ``stan/blocks/spike_and_slab_priors.stan``.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, log_expit, logit

from ..support import Floats, Ints

#: The five parameters, by their names in Stan.
PARAMETERS = ("edge_share", "size", "size_spread", "positive", "spike")
# The spike's standard deviation is under this share of `size`, so that the two stay apart.
_WIDEST_SPIKE = 0.3
# The priors of the last four parameters are normal, on the scales of `unconstrained`.
_PRIOR_MEANS = np.array([-1.5, -0.9, 0.0, 0.0])
_PRIOR_SDS = np.array([0.5, 0.4, 2.0, 0.5])
# That of the first is Student's, so that clear data can overrule a belief.
_PRIOR_FREEDOM = 4
# Bins are this wide in asinh(z / 3) and in the log of the error: a fifth of an error near zero.
_Z_BIN = 0.07
_ERROR_BIN = 0.2


def unconstrained(parameters: Mapping[str, Floats]) -> Floats:
    """Return the parameters on unbounded scales, as (draws, 5)."""
    return np.column_stack(
        [
            logit(parameters["edge_share"]),
            np.log(parameters["size"]),
            np.log(parameters["size_spread"]),
            logit(parameters["positive"]),
            logit(parameters["spike"] / _WIDEST_SPIKE),
        ]
    )


def constrained(points: Floats) -> dict[str, Floats]:
    """Undo `unconstrained`."""
    columns = np.atleast_2d(points).T
    return {
        "edge_share": expit(columns[0]),
        "size": np.exp(columns[1]),
        "size_spread": np.exp(columns[2]),
        "positive": expit(columns[3]),
        "spike": _WIDEST_SPIKE * expit(columns[4]),
    }


def _log_small_spike(points: Floats) -> Floats:
    """Return the factor of the prior that keeps a small correlation, 0.1, from being negligible."""
    parameters = constrained(points)
    return -((2 * parameters["size"] * parameters["spike"] / 0.1) ** 4)


@dataclass(frozen=True)
class Hyperprior:
    """The prior of the five parameters, given the location and scale of logit(edge_share)."""

    location: float
    scale: float

    @classmethod
    def of(cls, nodes: float, belief: tuple[float, float] | None = None) -> Hyperprior:
        """Put two scales either side on a believed density, or else expect a degree near 3."""
        if belief is None:
            return cls(float(logit(min(0.4, 3 / nodes))), 1.5)
        low, high = logit(belief)
        return cls(float(low + high) / 2, max(float(high - low) / 4, 0.05))

    @property
    def centre(self) -> Floats:
        """Its mode, on the scales of `unconstrained`."""
        return np.append(self.location, _PRIOR_MEANS)

    @property
    def scales(self) -> Floats:
        """Its widths, on those scales."""
        return np.append(self.scale, _PRIOR_SDS)

    def log_densities(self, points: Floats) -> Floats:
        """Return each parameter's log density at these points, unnormalised, as (draws, 5)."""
        squares = ((np.atleast_2d(points) - self.centre) / self.scales) ** 2
        densities = -(squares + np.log(2 * np.pi)) / 2
        half = (_PRIOR_FREEDOM + 1) / 2
        constant = gammaln(half) - gammaln(half - 0.5) - np.log(_PRIOR_FREEDOM * np.pi) / 2
        densities[:, 0] = constant - half * np.log1p(squares[:, 0] / _PRIOR_FREEDOM)
        densities[:, -1] += _log_small_spike(points)
        return densities - np.log(self.scales)

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Return so many draws of the parameters."""
        standard = rng.standard_normal((20 * count, len(PARAMETERS)))
        standard[:, 0] = rng.standard_t(_PRIOR_FREEDOM, len(standard))
        points = self.centre + self.scales * standard
        is_kept = np.log(rng.random(len(points))) < _log_small_spike(points)
        return constrained(points[is_kept][:count])


class SpikeAndSlab:
    """The prior of a partial correlation, under some draws of the parameters.

    Its three normal components are the spike, the positive slab and the negative slab. Methods
    take a value for each pair, and return (pairs, draws), with the components first if at all.
    `prior_log_odds`, as (pairs, draws), take the place of ``edge_share``.
    """

    def __init__(
        self, parameters: Mapping[str, Floats], prior_log_odds: Floats | None = None
    ) -> None:
        size = parameters["size"]
        slab_sd = size * parameters["size_spread"]
        positive = parameters["positive"]
        self.prior_log_odds = (
            logit(parameters["edge_share"]) if prior_log_odds is None else prior_log_odds
        )
        self.means = np.array([0 * size, size, -size])[:, None]
        self.variances = np.array([size * parameters["spike"], slab_sd, slab_sd])[:, None] ** 2
        #: Each component's weight, given whether the pair is an edge.
        self.shares = np.array([np.ones_like(size), positive, 1 - positive])[:, None]

    def _log_densities(self, estimate: Floats, error: Floats) -> Floats:
        variances = self.variances + error[:, None] ** 2
        squares = (estimate[:, None] - self.means) ** 2 / variances
        return np.log(self.shares / np.sqrt(2 * np.pi * variances)) - squares / 2

    def log_bayes_factor(self, estimate: Floats, error: Floats) -> Floats:
        """Return the evidence for the slab against the spike."""
        spike, positive, negative = self._log_densities(estimate, error)
        return np.logaddexp(positive, negative) - spike

    def log_likelihood(self, estimate: Floats, error: Floats) -> Floats:
        """Return the log density of each estimate."""
        spike, positive, negative = self._log_densities(estimate, error)
        if_edge = np.logaddexp(positive, negative) + log_expit(self.prior_log_odds)
        return np.logaddexp(if_edge, spike + log_expit(-self.prior_log_odds))

    def posterior(
        self, estimate: Floats, error: Floats, probability: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Return each component's posterior weight, mean and variance.

        A `probability` of being an edge, as (pairs, draws), takes the place of the model's own.
        """
        spike, positive, negative = self._log_densities(estimate, error)
        if probability is None:
            probability = expit(self.prior_log_odds + np.logaddexp(positive, negative) - spike)
        of_positive = probability * expit(positive - negative)
        weights = np.array([1 - probability, of_positive, probability - of_positive])
        kept = self.variances / (self.variances + error[:, None] ** 2)
        means = self.means + kept * (estimate[:, None] - self.means)
        return weights, means, self.variances * (1 - kept)

    def replicate(self, error: Floats, rng: np.random.Generator) -> Floats:
        """Return the estimates of new pairs that have these errors."""
        shape = (len(error), self.means.shape[-1])
        is_edge = rng.random(shape) < expit(self.prior_log_odds)
        signs = np.where(rng.random(shape) < self.shares[1], 1, -1)
        variances = np.where(is_edge, self.variances[1], self.variances[0]) + error[:, None] ** 2
        return rng.normal(is_edge * signs * self.means[1], np.sqrt(variances))


def moments(weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the variance of a mixture whose components run along the first axis."""
    mean = (weights * means).sum(axis=0)
    return mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)


@dataclass(frozen=True)
class Bins:
    """The mean estimate, the mean error and the count of each bin of pairs that are alike."""

    estimate: Floats
    error: Floats
    count: Floats


def bin_numbers(estimate: Floats, error: Floats) -> Ints:
    """Return a number for each pair, which ascends with the bins of `binned`."""
    by_z = np.round(np.arcsinh(estimate / error / 3) / _Z_BIN).astype(int)
    by_error = np.round(np.log(error / error.min()) / _ERROR_BIN).astype(int)
    return (by_z - by_z.min()) * (by_error.max() + 1) + by_error


def binned(estimate: Floats, error: Floats) -> Bins:
    """Return the few hundred bins that hold all that any number of pairs say of the parameters."""
    bins = bin_numbers(estimate, error)
    counts = np.bincount(bins)
    used = counts > 0
    mean_estimate = np.bincount(bins, estimate)[used] / counts[used]
    mean_error = np.sqrt(np.bincount(bins, error**2)[used] / counts[used])
    return Bins(mean_estimate, mean_error, counts[used].astype(float))


def posterior_mode(estimate: Floats, error: Floats, prior: Hyperprior) -> tuple[Floats, Floats]:
    """Return the highest mode, on the scales of `unconstrained`, and Laplace's covariance there.

    Many weak edges also look like a wide spike, so the search starts from small sizes too.
    """
    bins = binned(estimate, error)
    starts = prior.centre + np.outer([0, 1.5, 3], [prior.scale / 3, -_PRIOR_SDS[0], 0, 0, 0])
    modes = [climb(bins, prior, start, steps=30) for start in starts]
    heights = log_posterior(bins, prior, np.array([point for point, _ in modes]))
    return modes[heights.argmax()]


def log_posterior(bins: Bins, prior: Hyperprior, points: Floats) -> Floats:
    """Return the unnormalised log density at each of these unconstrained points."""
    log_likelihood = SpikeAndSlab(constrained(points)).log_likelihood(bins.estimate, bins.error)
    return bins.count @ log_likelihood + prior.log_densities(points).sum(axis=1)


def climb(bins: Bins, prior: Hyperprior, point: Floats, steps: int) -> tuple[Floats, Floats]:
    """Take at most so many Newton steps. Return the point, and the inverse of its curvature."""
    nudge = 1e-3
    offsets = np.vstack([np.zeros(len(point)), nudge * np.eye(len(point))])
    first, second = np.triu_indices(len(offsets))
    values = np.empty((len(offsets), len(offsets)))
    lengths = np.append(0.5 ** np.arange(6), 0)[:, None]
    for _ in range(steps):
        values[first, second] = log_posterior(bins, prior, point + offsets[first] + offsets[second])
        values[second, first] = values[first, second]
        hessian = (values[1:, 1:] - values[1:, :1] - values[:1, 1:] + values[0, 0]) / nudge**2
        gradient = (values[0, 1:] - values[0, 0]) / nudge - np.diag(hessian) * nudge / 2
        # No direction is taken to be flatter than the widest prior.
        curvatures, axes = np.linalg.eigh(-hessian)
        covariance = (axes / np.maximum(np.abs(curvatures), _PRIOR_SDS.max() ** -2)) @ axes.T
        step = covariance @ gradient
        tried = point + lengths * step / max(1, np.abs(step).max())
        point = tried[log_posterior(bins, prior, tried).argmax()]
        if step @ gradient < nudge:
            break
    return point, covariance
