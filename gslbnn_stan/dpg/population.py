"""The hierarchical model's accelerator: quadratics that stand in for each graph's likelihood.

A graph's *effects* are its (log theta, log delta, log b). The population's parameters form one
vector: the mean effects, beta, the three log taus, and three unconstrained correlations.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ..sampling.draws import Draws
from ..support import Floats, Ints
from .conditional import Posterior
from .likelihood import log_likelihoods
from .marginal import Marginal
from .network import Network

#: The means of the gamma(2) priors on the spread of log theta, log delta and log b.
PRIOR_TAU = (0.6, 0.3, 0.3)
_ROUNDS = 5
_STEPS = 5
_GRID_STEP = 0.2
_GRID_REACH = 5.0
# Each graph's table reaches this many standard deviations either way.
_TABLE_REACH = 12.0
_KNOTS = 128
THETAS = 32
_NEWTON_STEPS = 10
# In nats: how far above 0 a quadratic may peak.
_OVERSHOOT = 5
# The parts of the population's vector that follow the mean effects.
_BETA = slice(3, -6)
_LOG_TAU = slice(-6, -3)
_CORRELATIONS = slice(-3, None)


@dataclass(frozen=True)
class Approximation:
    """The data that steer the sampler, the knots, and the population's mode and covariance."""

    guess: Floats
    log_knots: Floats
    mode: Floats
    covariance: Floats

    def starts(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return a start for each chain."""
        rng = np.random.default_rng(seed)
        z = rng.uniform(-1, 1, (chains, len(self.guess), 3))
        variables = self.draws(rng, chains).including(z=z).variables
        return [{name: values[i] for name, values in variables.items()} for i in range(chains)]

    def draws(self, rng: np.random.Generator, count: int) -> Draws:
        """Return so many draws of the population's parameters."""
        points = rng.multivariate_normal(self.mode, self.covariance, count, method="cholesky")
        draws = Draws.from_points(np.hstack([np.exp(points[:, :3]), points[:, _BETA]]))
        roots = np.array(list(map(cholesky_factor, points[:, _CORRELATIONS])))
        return draws.including(tau=np.exp(points[:, _LOG_TAU]), L_omega=roots)


def cholesky_factor(free: Floats) -> Floats:
    """Return the Cholesky factor of a correlation matrix, from Stan's unconstrained values."""
    partial = np.tanh(free)
    rest = np.sqrt(1 - partial**2)
    last = [partial[1], partial[2] * rest[1], rest[1] * rest[2]]
    return np.array([[1, 0, 0], [partial[0], rest[0], 0], last])


class _Graphs:
    """Each graph's likelihood as a function of its (log theta, log delta, log b)."""

    def __init__(self, posterior: Posterior, owner: Ints, centre: float) -> None:
        self.posterior = posterior
        sizes = posterior.network.sizes
        self.grid = centre + np.arange(-_GRID_REACH, _GRID_REACH + 1e-9, _GRID_STEP)
        posterior.network.duals(self.grid)
        self.table = np.array(list(map(posterior.every_row.weights, self.grid)), dtype=np.float32)
        self.owner = owner
        self.bounds = np.searchsorted(self.owner, np.arange(len(sizes) + 1))

    def logits(self, effects: Floats, beta: Floats) -> tuple[Floats, Floats]:
        """Return the logits, and their derivatives in the graph's effects and in beta."""
        place = np.clip((effects[:, 0] - self.grid[0]) / _GRID_STEP, 0, len(self.grid) - 1.001)
        left = place.astype(int)[self.owner]
        pairs = np.arange(len(self.owner))
        rise = self.table[left + 1, pairs] - self.table[left, pairs]
        weights = self.table[left, pairs] + (place % 1)[self.owner] * rise
        delta, b = np.exp(effects[self.owner, 1:]).T
        slopes = np.vstack([delta * rise / _GRID_STEP, delta * weights, -b, self.posterior.design])
        return delta * weights - b + beta @ self.posterior.design, slopes

    def log_lik(self, effects: Floats, beta: Floats) -> np.ndarray:
        terms = log_likelihoods(self.posterior.labels, self.logits(effects, beta)[0])
        return np.bincount(self.owner, terms, len(effects))

    def normal(self, effects: Floats, beta: Floats) -> tuple[Floats, Floats]:
        """Return each graph's information on (effects, beta), and that times the mean."""
        logits, slopes = self.logits(effects, beta)
        probability = expit(logits)
        weighted = slopes * probability * (1 - probability)
        residuals = self.posterior.labels - probability
        parts = list(map(slice, self.bounds, self.bounds[1:]))
        information = np.array([weighted[:, own] @ slopes[:, own].T for own in parts])
        point = np.column_stack([effects, np.tile(beta, (len(effects), 1))])
        gradient = np.array([slopes[:, own] @ residuals[own] for own in parts])
        return information, np.einsum("gij,gj->gi", information, point) + gradient

    def improve(self, effects: Floats, beta: Floats, centre: Floats, precision: Floats) -> Floats:
        """Take a Gauss-Newton step towards each graph's mode, with the best of a few lengths."""

        def log_density(at: Floats) -> Floats:
            return self.log_lik(at, beta) - ((at - centre) @ precision * (at - centre)).sum(1) / 2

        information, linear = self.normal(effects, beta)
        given_beta = linear[:, :3] - information[:, :3, 3:] @ beta + precision @ centre
        step = _solve_each(information[:, :3, :3] + precision, given_beta) - effects
        step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True))
        tried = np.array([effects + share * step for share in (0, 1, 0.5, 0.2)])
        best = np.argmax([log_density(each) for each in tried], axis=0)
        return tried[best, np.arange(len(effects))]


def _solve_each(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices, vectors[..., None]), dtype=float)[..., 0]


def _minus_log_marginal(
    point: Floats, posterior: Posterior, information: Floats, linear: Floats
) -> float:
    """Return minus the log density of the population's parameters, the effects integrated out."""
    shared = point[: _BETA.stop]
    tau = np.exp(point[_LOG_TAU])
    spread = tau[:, None] * cholesky_factor(point[_CORRELATIONS])
    moved = information @ shared
    at_mean = (linear - moved / 2).sum(axis=0) @ shared
    # The Gaussian integral over each graph's standardised effects.
    precision = spread.T @ information[:, :3, :3] @ spread + np.eye(3)
    score = (linear - moved)[:, :3] @ spread
    gain = (score * _solve_each(precision, score)).sum()
    log_lik = at_mean + (gain - np.linalg.slogdet(precision)[1].sum()) / 2
    coordinates = np.append(shared[:3], np.arcsinh(shared[3:] / posterior.prior.beta.scale))
    # The gammas and LKJ(2), each with the Jacobian of Stan's transform.
    log_prior = 2 * (np.log(tau) - tau / PRIOR_TAU).sum()
    log_prior -= np.log(np.cosh(point[_CORRELATIONS])) @ [5, 5, 4]
    return float(posterior.density.penalty(coordinates).sum() - log_lik - log_prior)


def approximate(posterior: Posterior, marginal: Marginal, owner: Ints) -> Approximation:
    """Alternate between the graphs' modes and the population's, starting from the pooled fit."""
    from scipy.optimize import approx_fprime, minimize

    best = marginal.best
    graphs = _Graphs(posterior, owner, best.log_theta)
    beta = posterior.coefficients(best.mode)[2:]
    mode = np.concatenate([[best.log_theta], best.mode[:2], beta, np.log(PRIOR_TAU), np.zeros(3)])
    # Graphs of another scale have their mode far from the pooled one, beyond a plateau.
    count = len(posterior.network.sizes)
    along = [np.tile([value, *mode[1:3]], (count, 1)) for value in graphs.grid]
    heights = [graphs.log_lik(each, beta) - (each[0, 0] - mode[0]) ** 2 / 2 for each in along]
    effects = np.array(along)[np.argmax(heights, axis=0), np.arange(count)]
    for _ in range(_ROUNDS):
        spread = np.exp(mode[_LOG_TAU, None]) * cholesky_factor(mode[_CORRELATIONS])
        precision = np.linalg.inv(spread @ spread.T)
        beta = mode[_BETA]
        for _ in range(_STEPS):
            effects = graphs.improve(effects, beta, mode[:3], precision)
        given = (posterior, *graphs.normal(effects, beta))
        bounds = [(value - 2, value + 2) for value in mode]
        mode = minimize(_minus_log_marginal, mode, given, method="L-BFGS-B", bounds=bounds).x
    hessian = approx_fprime(
        mode, lambda at: approx_fprime(at, _minus_log_marginal, 1e-4, *given), 1e-3
    )
    curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    covariance = (axes / np.maximum(curvature, 1)) @ axes.T
    # A spread that may be near zero has a long tail, which the curvature at the mode misses.
    covariance[range(-6, -3), range(-6, -3)] *= 1.5

    _, information, linear = given
    # The population may be a good deal wider than at its mode.
    wide_precision = np.linalg.inv(spread @ spread.T + 0.02 * np.eye(3))
    theta_variance = np.linalg.inv(information[:, :3, :3] + wide_precision)[:, :1, 0]
    # A graph whose own labels leave theta loose also moves with the population's mean.
    from_population = np.where(theta_variance > 0.01, covariance[0, 0], 0)
    reach = _TABLE_REACH * np.sqrt(theta_variance + from_population)
    log_knots = effects[:, :1] + reach * np.sinh(np.linspace(-2.3, 2.3, _KNOTS)) / np.sinh(2.3)
    guess = np.concatenate(
        [information[:, :3, :3], linear[:, :3, None], information[:, :3, 3:]], axis=2
    )
    guess[:, :, :3] = (guess[:, :, :3] + guess[:, :, :3].transpose(0, 2, 1)) / 2
    return Approximation(guess, log_knots, mode, (covariance + covariance.T) / 2)


def quadratics(
    network: Network, labels: Floats, design: Floats, centre: Floats, covariance: Floats
) -> tuple[Floats, ...]:
    """Return one graph's part of the data of ``marginalised.stan``.

    `centre` and `covariance` are of the graph's effects and beta. The thetas are quantiles of the
    tempered marginal of theta, refined in rounds. At each theta the quadratic is the log
    likelihood's expansion averaged over the posterior, which is more accurate than at the mode.
    """
    known = np.flatnonzero(~np.isnan(labels))
    precision = np.linalg.inv(covariance)
    listed = network.listed(known)
    labels = labels[known]
    seen = dict[float, float]()
    ends = centre[0] + np.sqrt(covariance[0, 0]) * np.linspace(-6, 6, 2 * THETAS + 1)
    size = len(centre) - 1
    for _ in range(3):
        log_theta = ends[1::2]
        width = np.diff(ends[::2])
        weights = np.array(list(map(listed.weights, network.duals(log_theta), np.exp(log_theta))))
        at = centre + np.outer(log_theta - centre[0], covariance[0] / covariance[0, 0])
        move = np.zeros((THETAS, size))
        for step in range(_NEWTON_STEPS):
            at[:, 1:] += move / np.maximum(1, np.abs(move).max(1, keepdims=True) * (1 + step / 4))
            log_lik, score, information = _derivatives(weights, labels, design, at[:, 1:])
            hessian = information + precision[1:, 1:]
            prior_gradient = (at - centre) @ precision
            move = _solve_each(hessian, score - prior_gradient[:, 1:])
        # Laplace's approximation to the marginal density of each theta.
        mahalanobis = (prior_gradient * (at - centre)).sum(axis=1)
        log_density = log_lik - (mahalanobis + np.linalg.slogdet(hessian)[1]) / 2
        seen |= zip(log_theta, log_density, strict=True)
        grid, log_density = np.transpose(sorted(seen.items()))
        tempered = np.exp((log_density - log_density.max()) / 3)
        cdf = np.append(0, np.cumsum((tempered[1:] + tempered[:-1]) * np.diff(grid)))
        ends = np.interp(np.linspace(0.002, 0.998, len(ends)) * cdf[-1], cdf, grid)
    move *= 0
    for _ in range(3):
        at[:, 1:] += move
        # Average over the sigma points of the normal at each theta.
        axes = np.linalg.cholesky(size * np.linalg.inv(hessian)).transpose(2, 0, 1)
        around = [_derivatives(weights, labels, design, at[:, 1:] + s) for s in (*axes, *-axes)]
        log_lik, score, information = (np.mean(each, axis=0) for each in zip(*around, strict=True))
        # The logarithms bend the likelihood too, but the quadratic must stay concave.
        information[:, [0, 1], [0, 1]] -= score[:, :2]
        values, vectors = np.linalg.eigh(information)
        information = (vectors * values.clip(0)[:, None]) @ vectors.swapaxes(1, 2)
        log_lik += np.einsum("aki,kij,akj->k", axes, information, axes) / (2 * size)
        hessian = information + precision[1:, 1:]
        gradient = score - (at - centre) @ precision[:, 1:]
        move = _solve_each(hessian, gradient).clip(-0.3, 0.3)
    # No log likelihood exceeds 0. A quadratic that went far beyond could outgrow the prior on tau.
    rise = np.einsum("ki,ki->k", score, _solve_each(information + 1e-9 * np.eye(size), score))
    lacking = np.maximum(0.5 / (_OVERSHOOT - log_lik) - 1 / np.maximum(rise, 1e-12), 0)
    information = information + lacking[:, None, None] * score[:, :, None] * score[:, None]
    # Stan measures beta from the population's, so each quadratic is re-expanded there.
    is_beta = np.arange(size) > 1
    shift = (centre - at)[:, 1:] * is_beta
    score_change = np.einsum("kij,kj->ki", information, shift)
    log_lik = log_lik + ((score - score_change / 2) * shift).sum(axis=1)
    return at[:, :3], width, log_lik, score - score_change, information


def _derivatives(
    weights: Floats, labels: Floats, design: Floats, points: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the log likelihood, score and information at rows (log delta, log b, beta...)."""
    delta, b = np.exp(points[:, :2]).T[..., None]
    logits = delta * weights - b + points[:, 2:] @ design
    probability = expit(logits)
    rows = np.stack(np.broadcast_arrays(delta * weights, -b, *design), axis=1)
    information = (rows * (probability * (1 - probability))[:, None]) @ rows.swapaxes(1, 2)
    score = np.einsum("kip,kp->ki", rows, labels - probability)
    return log_likelihoods(labels, logits).sum(axis=1), score, information
