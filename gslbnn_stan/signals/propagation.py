"""Expectation propagation (EP): the accelerator of ``stan/signals.stan``.

In units of its residual, each node is the sum of the others times their partial correlations with
it, plus unit noise. A normal *site* stands in for each pair's prior, so that this is an ordinary
Bayesian regression. Dividing a pair's own site out leaves its estimate and standard error. The
spike and slab are fitted to those, each site is matched to its pair's posterior, and so on.
"""

from __future__ import annotations

import numpy as np

from ..data.graph import Estimates, Sample, flatten, to_square
from ..support import Floats, Ints
from .normal_means import (
    Hyperprior,
    SpikeAndSlab,
    binned,
    climb,
    constrained,
    moments,
    posterior_mode,
)
from .regression import NormalEquations, regress

#: A run has settled when no posterior mean has further to move than this many standard errors.
TOLERANCE = 0.05
MOST_ROUNDS = 200
#: Neighbours are chosen in the first rounds only: swapping them would keep a run from settling.
ROUNDS_OF_CHOICE = 8
# Up to so many regressors, a target takes all. Beyond, the cost allows it half as many.
_MOST_NEIGHBOURS = 64
# No site is wider than this, the variance of a partial correlation that could be almost anything.
_WIDEST_SITE = 0.2
# Noise is taken to be at most this share of a residual, whose rest is estimated as a difference.
_MOST_NOISE = 0.9
_LARGEST_EIGENVALUE = 0.9
# Under fixed sites, only the residual variances have to settle.
_HELD_ROUNDS = 6
_CLEAR_EDGE = 0.9


class Sites:
    """The normal stand-ins for some effects' priors, and the parameters of those priors.

    Attributes
    ----------
    mean, variance : ndarray
        Of each site.
    point : ndarray
        The five parameters, unconstrained.
    strength : ndarray
        Each effect's posterior mean, with the spike counted as zero.
    relevance : ndarray
        Its posterior mean square.
    probability : ndarray
        That it comes from the slab.
    change : float
        How far from settled the posterior means are, in standard errors.
    """

    def __init__(self, relevance: Floats, nodes: int, prior: Hyperprior) -> None:
        self.mean = np.zeros(len(relevance))
        self.variance = np.full(len(relevance), _WIDEST_SITE / nodes)
        self.point = prior.centre
        self.strength = np.zeros(len(relevance))
        self.relevance = relevance
        self.probability = np.zeros(len(relevance))
        self.change = np.inf
        self.rounds = 0
        self._prior = prior
        self._posterior_mean = np.zeros(len(relevance))
        self._last_move = np.zeros(len(relevance))
        self._step = np.full(len(relevance), 0.5)

    @property
    def are_final(self) -> bool:
        """Whether the run has settled, or has had all its rounds."""
        has_settled = self.change < TOLERANCE and self.rounds > ROUNDS_OF_CHOICE
        return has_settled or self.rounds == MOST_ROUNDS

    def update(self, estimate: Floats, error: Floats) -> None:
        """Refit the parameters, and move each site towards matching its posterior."""
        self.rounds += 1
        if self.rounds == ROUNDS_OF_CHOICE // 2:
            self.point = posterior_mode(estimate, error, self._prior)[0]
        self.point = climb(binned(estimate, error), self._prior, self.point, steps=1)[0]
        components = SpikeAndSlab(constrained(self.point)).posterior(estimate, error)
        weights, means, variances = (each[:, :, 0] for each in components)
        mean, variance = moments(weights, means, variances)
        precision = np.maximum(1 / variance - 1 / error**2, 1 / _WIDEST_SITE)
        matched = mean + (mean - estimate) / (precision * error**2)

        # All the sites move at once, so they take half steps, and shorter ones while they swing.
        move = (mean - self._posterior_mean) / error
        swings = move * self._last_move < -(TOLERANCE**2)
        self._step = np.minimum(0.5, self._step * np.where(swings, 0.5, 1.1))
        self._last_move = move
        self._posterior_mean += self._step * (mean - self._posterior_mean)
        self.mean += self._step * (matched - self.mean)
        self.variance += self._step * (1 / precision - self.variance)
        self.strength += self._step * ((weights * means)[1:].sum(axis=0) - self.strength)
        self.relevance = mean**2 + variance
        self.probability = 1 - weights[0]
        self.change = float(np.abs(move).max())

    def held(self, effects: Ints) -> Sites:
        """Return fixed sites for some of these effects, for one of the graphs that were pooled.

        A clear edge is left free, so that a graph's strength there leaks into no other estimate.
        Any other effect stays near its pooled value, which saves degrees of freedom.
        """
        twin = _HeldSites(self.relevance[effects], 1, self._prior)
        spike = SpikeAndSlab(constrained(self.point)).variances[0].item()
        twin.mean = self._posterior_mean[effects]
        twin.variance = np.where(self.probability[effects] > _CLEAR_EDGE, _WIDEST_SITE, spike)
        twin.strength = self.strength[effects]
        twin.point = self.point
        return twin


class _HeldSites(Sites):
    @property
    def are_final(self) -> bool:
        return self.rounds == _HELD_ROUNDS

    def update(self, estimate: Floats, error: Floats) -> None:
        self.rounds += 1
        self.change = 0.0


def likeliest_neighbours(relevance: Floats, candidates: int) -> Ints:
    """Return the columns that each row's regression takes: its most relevant ones."""
    count = candidates if candidates <= _MOST_NEIGHBOURS else _MOST_NEIGHBOURS // 2
    return np.argpartition(-relevance, count - 1, axis=1)[:, :count]


def first_sites(sample: Sample) -> Sites:
    """Return the sites that a graph's pairs start from."""
    return Sites(np.abs(sample.correlation), sample.size, Hyperprior.of(sample.size))


def propagate(sample: Sample, factors: int, sites: Sites) -> Estimates:
    """Return each pair's estimate and standard error, given the others. The sites are updated."""
    size = sample.size
    extra = sample.extra_variance
    covariance = whole = sample.covariance
    # The noise that hides a lost mean is one more factor.
    hidden = factors + bool(sample.lost_mean.any())
    root = square_root(whole) if hidden else whole
    # Each node's residual variance: of the variable behind it, and of its scores.
    latent = 1 - sample.noise
    observed = np.ones(size)

    while not sites.are_final:
        if sites.rounds < ROUNDS_OF_CHOICE:
            neighbours = likeliest_neighbours(to_square(sites.relevance, size, -1), size - 1)
        if hidden:
            partials = _safely_definite(sites.strength, size)
            loadings = _loadings(root, _precision(partials, latent, sample.noise), hidden)
            covariance = whole - loadings @ loadings.T
        if hidden or not sites.rounds:
            equations = NormalEquations.of_nodes(covariance, sample.noise, sample.rows)
        # The slope that a partial correlation of 1 would give.
        unit = np.sqrt(latent[:, None] / latent)
        site_mean = unit * to_square(sites.mean, size)
        site_variance = unit**2 * to_square(sites.variance + extra, size)
        fitted = regress(equations, sample.rows / observed, neighbours, site_mean, site_variance)

        precision = _sum_of_ends(fitted.precision * unit**2)
        estimate = _sum_of_ends(fitted.shift * unit) / precision
        # The two ends see the same rows, so this much of their information is counted twice.
        shared = 2 * sample.rows * flatten(np.outer(latent / observed, latent / observed))
        error = np.sqrt((1 + np.minimum(shared / precision, 1)) / precision + extra)
        sites.update(estimate, error)

        weights = np.eye(size) - fitted.slopes
        # The last term keeps a node that a few rows explain perfectly from infinite weight.
        observed = _variances(weights, covariance) * sample.rows + 1 / sample.rows
        observed /= np.maximum(sample.rows - fitted.used, 1)
        from_noise = np.minimum(weights**2 @ sample.noise, _MOST_NOISE * observed)
        latent = np.sqrt(latent * (observed - from_noise))

    covariance = covariance - np.diag(sample.noise)
    variances = np.maximum(np.diag(covariance), latent)
    correlation = flatten(covariance / np.sqrt(np.outer(variances, variances)))
    unexplained = latent / variances
    return Estimates(
        estimate, error, correlation, variances, unexplained, sites.point, sites.change, factors
    )


def log_evidence(sample: Sample, estimates: Estimates) -> float:
    """Return roughly the log marginal likelihood, less the log likelihood of a perfect fit.

    It is the pseudo-likelihood at the posterior means, less what each pair's prior charges. It
    takes no account of factors.
    """
    prior = SpikeAndSlab(constrained(estimates.parameters))
    estimate = estimates.estimate
    error = estimates.error
    mean = moments(*prior.posterior(estimate, error))[0][:, 0]
    if_known = -(((estimate - mean) / error) ** 2 + np.log(2 * np.pi * error**2)) / 2
    charge = if_known.sum() - prior.log_likelihood(estimate, error).sum()

    precision = _precision(mean, estimates.unexplained * estimates.variance, sample.noise)
    covariance = to_square(sample.correlation, sample.size, 1 + (sample.size / sample.rows) ** 2)
    found = _variances(precision / np.diag(precision)[:, None], covariance)
    # Each pair is in two regressions.
    return -sample.rows / 4 * np.log(found * np.diag(np.linalg.inv(covariance))).sum() - charge


def _sum_of_ends(matrix: Floats) -> Floats:
    return flatten(matrix + matrix.T)


def _variances(weights: Floats, covariance: Floats) -> Floats:
    """Return the variance of each row's weighted sum of the nodes."""
    return ((weights @ covariance) * weights).sum(axis=1)


def _precision(partials: Floats, residual_variance: Floats, noise: Floats) -> Floats:
    """Return the precision matrix of the scores, if the variables behind them have this network."""
    scale = residual_variance**-0.5
    precision = to_square(-partials, len(noise), 1) * np.outer(scale, scale)
    return np.asarray(np.linalg.solve(np.eye(len(noise)) + precision * noise, precision), float)


def _safely_definite(partials: Floats, size: int) -> Floats:
    """Return a network that is far from singular, as a singular one could pass for a factor."""
    eigenvalues, axes = np.linalg.eigh(to_square(partials, size))
    return flatten((axes * np.minimum(eigenvalues, _LARGEST_EIGENVALUE)) @ axes.T)


def square_root(covariance: Floats) -> Floats:
    """Return a matrix whose product with its transpose is this one, which may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, 0))


def _loadings(root: Floats, precision: Floats, factors: int) -> Floats:
    """Return the likeliest loadings, given a root of the covariance and the network's precision."""
    ratios, axes = np.linalg.eigh(root.T @ precision @ root)
    return root @ axes[:, -factors:] * np.sqrt(1 - 1 / np.maximum(ratios[-factors:], 1))
