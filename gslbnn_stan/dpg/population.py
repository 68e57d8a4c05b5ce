"""The hierarchical model's accelerator: quadratics that stand in for each graph's likelihood."""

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
        draws = Draws.from_points(np.hstack([np.exp(points[:, :3]), points[:, 3:-6]]))
        roots = np.array(list(map(cholesky_factor, points[:, -3:])))
        return draws.including(tau=np.exp(points[:, -6:-3]), L_omega=roots)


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
        chance = expit(logits)
        weighted = slopes * chance * (1 - chance)
        misses = self.posterior.labels - chance
        parts = list(map(slice, self.bounds, self.bounds[1:]))
        information = np.array([weighted[:, own] @ slopes[:, own].T for own in parts])
        point = np.column_stack([effects, np.tile(beta, (len(effects), 1))])
        gradient = np.array([slopes[:, own] @ misses[own] for own in parts])
        return information, np.einsum("gij,gj->gi", information, point) + gradient

    def improve(self, effects: Floats, beta: Floats, centre: Floats, precision: Floats) -> Floats:
        """Take a step of Gauss and Newton towards each graph's mode, as far as it helps."""

        def height(at: Floats) -> Floats:
            return self.log_lik(at, beta) - ((at - centre) @ precision * (at - centre)).sum(1) / 2

        information, pull = self.normal(effects, beta)
        wanted = pull[:, :3] - information[:, :3, 3:] @ beta + precision @ centre
        step = (
            np.linalg.solve(information[:, :3, :3] + precision, wanted[..., None])[..., 0] - effects
        )
        step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True))
        tried = np.array([effects + share * step for share in (0, 1, 0.5, 0.2)])
        return tried[np.argmax([height(each) for each in tried], axis=0), np.arange(len(effects))]


def _minus_log_marginal(
    point: Floats, posterior: Posterior, information: Floats, pull: Floats
) -> float:
    """Return minus the log density of the population's parameters, with the graphs' summed out."""
    shared = point[:-6]
    tau = np.exp(point[-6:-3])
    root = cholesky_factor(point[-3:])
    spread = tau[:, None] * root
    moved = information @ shared
    inner = spread.T @ information[:, :3, :3] @ spread + np.eye(3)
    rest = (pull - moved)[:, :3] @ spread
    gain = (rest * np.linalg.solve(inner, rest[..., None])[..., 0]).sum()
    log_lik = (pull - moved / 2).sum(axis=0) @ shared + (
        gain - np.linalg.slogdet(inner)[1].sum()
    ) / 2
    coordinates = np.append(shared[:3], np.arcsinh(shared[3:] / posterior.prior.beta.scale))
    # The gammas and LKJ(2), each with the Jacobian of Stan's transform.
    log_prior = 2 * (np.log(tau) - tau / PRIOR_TAU).sum()
    log_prior -= np.log(np.cosh(point[-3:])) @ [5, 5, 4]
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
        spread = np.exp(mode[-6:-3, None]) * cholesky_factor(mode[-3:])
        precision = np.linalg.inv(spread @ spread.T)
        beta = mode[3:-6]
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

    _, information, pull = given
    # The population may be a good deal wider than at its mode.
    own = np.linalg.inv(
        information[:, :3, :3] + np.linalg.inv(spread @ spread.T + 0.02 * np.eye(3))
    )
    reach = _TABLE_REACH * np.sqrt(own[:, :1, 0] + covariance[0, 0] * (own[:, :1, 0] > 0.01))
    log_knots = effects[:, :1] + reach * np.sinh(np.linspace(-2.3, 2.3, _KNOTS)) / np.sinh(2.3)
    guess = np.concatenate(
        [information[:, :3, :3], pull[:, :3, None], information[:, :3, 3:]], axis=2
    )
    guess[:, :, :3] = (guess[:, :, :3] + guess[:, :, :3].transpose(0, 2, 1)) / 2
    return Approximation(guess, log_knots, mode, (covariance + covariance.T) / 2)


def quadratics(
    network: Network, labels: Floats, design: Floats, centre: Floats, covariance: Floats
) -> tuple[Floats, ...]:
    """Return one graph's part of the data of ``marginalised.stan``.

    `centre` and `covariance` are of a graph's three logarithms and beta. Its thetas are quantiles
    of a flattened marginal, found in rounds that close in on the peaks. At each, the quadratic is
    the log likelihood's mean one under the posterior, which beats the expansion at the mode.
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
            height, slope, curvature = _derivatives(weights, labels, design, at[:, 1:])
            total = curvature + precision[1:, 1:]
            pull = (at - centre) @ precision
            move = np.linalg.solve(total, (slope - pull[:, 1:])[..., None])[..., 0]
        density = height - ((pull * (at - centre)).sum(axis=1) + np.linalg.slogdet(total)[1]) / 2
        seen |= zip(log_theta, density, strict=True)
        grid, flat = np.transpose(sorted(seen.items()))
        flat = np.exp((flat - flat.max()) / 3)
        rising = np.append(0, np.cumsum((flat[1:] + flat[:-1]) * np.diff(grid)))
        ends = np.interp(np.linspace(0.002, 0.998, len(ends)) * rising[-1], rising, grid)
    move *= 0
    for _ in range(3):
        at[:, 1:] += move
        axes = np.linalg.cholesky(size * np.linalg.inv(total)).transpose(2, 0, 1)
        around = [_derivatives(weights, labels, design, at[:, 1:] + s) for s in (*axes, *-axes)]
        height, slope, curvature = (np.mean(each, axis=0) for each in zip(*around, strict=True))
        # The logarithms bend the likelihood too, but the quadratic must stay concave.
        curvature[:, [0, 1], [0, 1]] -= slope[:, :2]
        values, vectors = np.linalg.eigh(curvature)
        curvature = (vectors * values.clip(0)[:, None]) @ vectors.swapaxes(1, 2)
        height += np.einsum("aki,kij,akj->k", axes, curvature, axes) / (2 * size)
        total = curvature + precision[1:, 1:]
        gradient = slope - (at - centre) @ precision[:, 1:]
        move = np.linalg.solve(total, gradient[..., None])[..., 0].clip(-0.3, 0.3)
    # No log likelihood exceeds 0. A quadratic that went far beyond could outgrow the prior on tau.
    rise = np.einsum(
        "ki,ki->k",
        slope,
        np.linalg.solve(curvature + 1e-9 * np.eye(size), slope[..., None])[..., 0],
    )
    lacking = np.maximum(0.5 / (_OVERSHOOT - height) - 1 / np.maximum(rise, 1e-12), 0)
    curvature = curvature + lacking[:, None, None] * slope[:, :, None] * slope[:, None]
    # Stan measures every quadratic's beta from the population's.
    back = (centre - at)[:, 1:] * (np.arange(size) > 1)
    bent = np.einsum("kij,kj->ki", curvature, back)
    return (
        at[:, :3],
        width,
        height + ((slope - bent / 2) * back).sum(axis=1),
        slope - bent,
        curvature,
    )


def _derivatives(
    weights: Floats, labels: Floats, design: Floats, points: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the log likelihood, score and information at rows (log delta, log b, beta...)."""
    delta, b = np.exp(points[:, :2]).T[..., None]
    logits = delta * weights - b + points[:, 2:] @ design
    chance = expit(logits)
    rows = np.stack(np.broadcast_arrays(delta * weights, -b, *design), axis=1)
    information = (rows * (chance * (1 - chance))[:, None]) @ rows.swapaxes(1, 2)
    score = np.einsum("kip,kp->ki", rows, labels - chance)
    return log_likelihoods(labels, logits).sum(axis=1), score, information
