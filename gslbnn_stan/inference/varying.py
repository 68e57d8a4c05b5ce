"""A normal approximation to the model whose graphs vary, which steers Stan's run of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ..graphs.pairs import Floats, pair_count
from ..spec.likelihood import log_likelihoods
from ..spec.parameters import PARAMETERS, PER_GRAPH, Draws
from .conditional import Posterior
from .profile import Profile

#: The means of the gamma(2) priors on the spread of log theta, log delta and log b.
PRIOR_TAU = (0.6, 0.3, 0.3)
_ROUNDS, _STEPS = 5, 5
_GRID_STEP, _GRID_REACH = 0.2, 5.0
# Each graph's table reaches this many standard deviations either way.
_TABLE_REACH, _KNOTS = 12.0, 128
# Beside an earlier run, which may be short, the guess counts as this many draws.
_GUESS_DRAWS = 100


@dataclass(frozen=True)
class Approximation:
    """The data that steer the sampler, the knots, and the population's mode and covariance."""

    guess: Floats
    log_knots: Floats
    mode: Floats
    covariance: Floats

    def stan_data(self) -> dict[str, Any]:
        """Return what ``varying.stan`` needs beyond the data of ``gslbnn.stan``."""
        return {"guess": self.guess, "prior_tau": PRIOR_TAU}

    def metric(self, z: Floats | None) -> Floats:
        """Return the inverse metric, given any earlier run's z as (chains, draws, graphs, 3).

        Each graph's z is close to a standard normal, unless it has two modes or a long tail.
        """
        from scipy.linalg import block_diag

        own = np.tile(np.eye(3), (len(self.guess), 1, 1))
        if z is not None:
            z = np.concatenate(z) - z.mean(axis=(0, 1))
            own = (np.einsum("dgi,dgj->gij", z, z) + _GUESS_DRAWS * own) / (len(z) + _GUESS_DRAWS)
        return block_diag(self.covariance, *own)

    def starts(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return a start for each chain."""
        rng, starts = np.random.default_rng(seed), []
        for point in rng.multivariate_normal(self.mode, self.covariance, chains, method="cholesky"):
            start = dict(zip(PARAMETERS, np.exp(point[:3]), strict=True))
            start |= {
                "beta": point[3:-6],
                "tau": np.exp(point[-6:-3]),
                "L_omega": _root(point[-3:]),
            }
            starts.append(start | {"z": rng.uniform(-1, 1, (len(self.guess), 3))})
        return starts


def _root(free: Floats) -> Floats:
    """Return the Cholesky factor of a correlation matrix, from Stan's unconstrained values."""
    partial = np.tanh(free)
    rest = np.sqrt(1 - partial**2)
    last = [partial[1], partial[2] * rest[1], rest[1] * rest[2]]
    return np.array([[1, 0, 0], [partial[0], rest[0], 0], last])


def from_population_prior(draws: Draws, graphs: int, rng: np.random.Generator) -> Draws:
    """Return the draws with each graph's own parameters, from the prior of how they vary."""
    tau = rng.gamma(2, np.divide(PRIOR_TAU, 2), (len(draws), 3))
    # The partial correlations of LKJ(2) are betas.
    partial = 2 * rng.beta([2.5, 2.5, 2], [2.5, 2.5, 2], (len(draws), 3)) - 1
    spread = tau[:, :, None] * np.array([_root(np.arctanh(each)) for each in partial])
    own = draws.points[:, :3, None] * np.exp(spread @ rng.standard_normal((len(draws), 3, graphs)))
    return draws.including(tau=tau, **dict(zip(PER_GRAPH, own.swapaxes(0, 1), strict=True)))


class _Graphs:
    """Each graph's likelihood as a function of its (log theta, log delta, log b)."""

    def __init__(self, posterior: Posterior, centre: float) -> None:
        self.posterior, sizes = posterior, posterior.network.sizes
        self.grid = centre + np.arange(-_GRID_REACH, _GRID_REACH + 1e-9, _GRID_STEP)
        posterior.network.duals(self.grid)
        self.table = np.array(list(map(posterior.every_row.weights, self.grid)), dtype=np.float32)
        ends = np.cumsum([pair_count(size) for size in sizes])
        self.owner = np.searchsorted(ends, posterior.labelled, side="right")
        self.bounds = np.searchsorted(self.owner, np.arange(len(sizes) + 1))

    def logits(self, effects: Floats, beta: Floats) -> tuple[Floats, Floats]:
        """Return the logits, and their derivatives in the graph's effects and in beta."""
        place = np.clip((effects[:, 0] - self.grid[0]) / _GRID_STEP, 0, len(self.grid) - 1.001)
        left, pairs = place.astype(int)[self.owner], np.arange(len(self.owner))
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
        weighted, misses = slopes * chance * (1 - chance), self.posterior.labels - chance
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
    shared, tau, root = point[:-6], np.exp(point[-6:-3]), _root(point[-3:])
    spread, moved = tau[:, None] * root, information @ shared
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


def approximate(posterior: Posterior, profile: Profile) -> Approximation:
    """Alternate between the graphs' modes and the population's, starting from the pooled fit."""
    from scipy.optimize import approx_fprime, minimize

    best = profile.best
    graphs, beta = _Graphs(posterior, best.log_theta), posterior.coefficients(best.mode)[2:]
    mode = np.concatenate([[best.log_theta], best.mode[:2], beta, np.log(PRIOR_TAU), np.zeros(3)])
    # Graphs of another scale have their mode far from the pooled one, beyond a plateau.
    count = len(posterior.network.sizes)
    along = [np.tile([value, *mode[1:3]], (count, 1)) for value in graphs.grid]
    heights = [graphs.log_lik(each, beta) - (each[0, 0] - mode[0]) ** 2 / 2 for each in along]
    effects = np.array(along)[np.argmax(heights, axis=0), np.arange(count)]
    for _ in range(_ROUNDS):
        spread = np.exp(mode[-6:-3, None]) * _root(mode[-3:])
        precision, beta = np.linalg.inv(spread @ spread.T), mode[3:-6]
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
