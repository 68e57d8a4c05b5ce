"""The model in which each graph has its own theta, delta and b."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from ..backend.build import builtin_program
from ..backend.methods import Settings, Start
from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..inference.accelerator import METRIC_WARMUP, STEP_SIZE_WARMUP
from ..inference.conditional import Posterior
from ..inference.diagnosis import Audit, TableCheck
from ..inference.marginal import Marginal
from ..inference.sampling import Run, TabulatedProgram, run_once, sample
from ..network.network import Network
from ..network.parameters import PARAMETERS, PER_GRAPH, Dimensions, Draws, log_likelihoods
from ..predictive.logits import GraphwiseLogits, Logits, with_own_parameters
from ..predictive.specification import Specification
from ..support import Floats, Ints
from ..support.errors import InputError
from ..support.parallel import thread_map
from .pooled import PooledModel, measure_layer_gap

#: The means of the gamma(2) priors on the spread of log theta, log delta and log b.
PRIOR_TAU = (0.6, 0.3, 0.3)
_ROUNDS, _STEPS = 5, 5
_GRID_STEP, _GRID_REACH = 0.2, 5.0
# Each graph's table reaches this many standard deviations either way.
_TABLE_REACH, _KNOTS = 12.0, 128
# Beside an earlier run, which may be short, the guess counts as this many draws.
_GUESS_DRAWS = 100
#: No combination of the three varies by less, so that fixed points can resolve any population.
LEAST_TAU = 0.04
# All the graphs together get about so many points, and each at least so many at each theta.
_POINTS, _THETAS, _FEWEST_EACH = 16_000, 48, 8
# In nats: how far the sums over points may move the log density between draws.
_SUM_TOLERANCE = 0.3
# The points cover a population that is this many times as wide as it is thought to be.
_WIDENING = 1.25
_FREEDOM, _NEWTON_STEPS = 6, 10
_GOLDEN_ANGLE = np.pi * (np.sqrt(5) - 1)
_REPORTED = {"tau", "L_omega", *PER_GRAPH}


@dataclass(frozen=True)
class Approximation:
    """The data that steer the sampler, the knots, and the population's mode and covariance."""

    guess: Floats
    log_knots: Floats
    mode: Floats
    covariance: Floats

    def metric(self, z: Floats | None) -> Floats:
        """Return the inverse metric, given any earlier run's z as (draws, graphs, 3).

        Each graph's z is close to a standard normal, unless it has two modes or a long tail.
        """
        from scipy.linalg import block_diag

        own = np.tile(np.eye(3), (len(self.guess), 1, 1))
        if z is not None:
            z = z - z.mean(axis=0)
            own = (np.einsum("dgi,dgj->gij", z, z) + _GUESS_DRAWS * own) / (len(z) + _GUESS_DRAWS)
        return block_diag(self.covariance, *own)

    def starts(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return a start for each chain."""
        rng, starts = np.random.default_rng(seed), []
        for point in rng.multivariate_normal(self.mode, self.covariance, chains, method="cholesky"):
            start = dict(zip(PARAMETERS, np.exp(point[:3]), strict=True))
            start |= {
                "beta": point[3:-6],
                "free_tau": np.exp(point[-6:-3]),
                "free_L_omega": _root(point[-3:]),
            }
            starts.append(start | {"z": rng.uniform(-1, 1, (len(self.guess), 3))})
        return starts

    @property
    def population(self) -> tuple[Floats, Floats]:
        """The mean and covariance of a new graph's three logarithms."""
        # The root mean square of a log-normal tau. The correlations are the least sure part.
        tau = np.exp(self.mode[-6:-3] + np.diag(self.covariance)[-6:-3].clip(0, 0.3))
        correlation = 0.7 * _root(self.mode[-3:]) @ _root(self.mode[-3:]).T + 0.3 * np.eye(3)
        floor = LEAST_TAU**2 * np.eye(3)
        return self.mode[:3], correlation * np.outer(tau, tau) + floor + self.covariance[:3, :3]


def _root(free: Floats) -> Floats:
    """Return the Cholesky factor of a correlation matrix, from Stan's unconstrained values."""
    partial = np.tanh(free)
    rest = np.sqrt(1 - partial**2)
    last = [partial[1], partial[2] * rest[1], rest[1] * rest[2]]
    return np.array([[1, 0, 0], [partial[0], rest[0], 0], last])


class _Graphs:
    """Each graph's likelihood as a function of its (log theta, log delta, log b)."""

    def __init__(self, posterior: Posterior, owner: Ints, centre: float) -> None:
        self.posterior, sizes = posterior, posterior.network.sizes
        self.grid = centre + np.arange(-_GRID_REACH, _GRID_REACH + 1e-9, _GRID_STEP)
        posterior.network.duals(self.grid)
        self.table = np.array(list(map(posterior.every_row.weights, self.grid)), dtype=np.float32)
        self.owner = owner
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


def approximate(posterior: Posterior, marginal: Marginal, owner: Ints) -> Approximation:
    """Alternate between the graphs' modes and the population's, starting from the pooled fit."""
    from scipy.optimize import approx_fprime, minimize

    best = marginal.best
    graphs, beta = _Graphs(posterior, owner, best.log_theta), posterior.coefficients(best.mode)[2:]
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


class HierarchicalModel(PooledModel):
    """The logarithms of each graph's own theta, delta and b come from a common normal."""

    program, required = "varying", (*PARAMETERS, "theta_graph")
    # A graph's own labels shape its predictions.
    loo_units = ("pair",)
    sections = ("Parameters", "Each graph's parameters", *PooledModel.sections[1:])
    # Each graph has a bent ridge of its own, and at 0.9 most runs fail on one of them.
    adapt_delta = 0.95

    @cached_property
    def _approximation(self) -> Approximation:
        owner = self.data._graph_of(self.data.labelled_pairs)
        return approximate(self.posterior, self.marginal, owner)

    @property
    def warmup(self) -> int:
        """The default number of warm-up iterations."""
        return STEP_SIZE_WARMUP if self.specification.covariates else METRIC_WARMUP

    @property
    def dimensions(self) -> Dimensions:
        """The names along its vectors."""
        by_graph = dict.fromkeys(PER_GRAPH, ("graph", [graph.name for graph in self.data]))
        return {**super().dimensions, "tau": ("parameter", PARAMETERS), **by_graph}

    @property
    def steering(self) -> dict[str, Any]:
        """The data of ``varying.stan`` beyond those of ``gslbnn.stan``."""
        return {"guess": self._approximation.guess, "prior_tau": PRIOR_TAU, "least_tau": LEAST_TAU}

    def data_at(self, log_knots: Floats) -> dict[str, Any]:
        """Return the program's data, given a row of knots for each graph or one for all."""
        return super().data_at(np.broadcast_to(log_knots, (len(self.data), log_knots.shape[-1])))

    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the program's data."""
        return self.data_at(np.empty(0) if exact else self._approximation.log_knots)

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return one start per chain."""
        return self._approximation.starts(chains, seed)

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Sum the graphs' parameters out, unless a shared beta would move every point."""
        if settings.method != "nuts":
            raise InputError("Only NUTS can fit parameters that vary. Leave out the method.")
        values, guess = self.stan_inits(settings.chains or 1, settings.seed), self._approximation

        def starts(last: Run | None) -> list[Start]:
            metric = guess.metric(last.draws["z"] if last else None)
            return [Start(each, metric, keep_metric=True) for each in values]

        if self.specification.covariates or settings.exact:
            table = TabulatedProgram(builtin_program(self.program), self.data_at)
            run = table.sample(guess.log_knots, settings, starts, self.adapt_delta)
        else:
            population = [Start(each, guess.covariance) for each in values]
            run = sample(partial(self._run_marginalised, population), settings, 0.9)
        layer_gap = measure_layer_gap(self.posterior, self.marginal)[0]
        audit = Audit(run.check, (), layer_gap, None, ())
        return run.without({*run.draws.extra} - _REPORTED), audit, self.specification

    def _run_marginalised(
        self, starts: list[Start], settings: Settings, refinement: int, last: Run | None
    ) -> Run:
        centre, covariance = _population(last.draws) if last else self._approximation.population
        each = max(_FEWEST_EACH, _POINTS // _THETAS // len(self.data))
        shape = round(_THETAS * 1.5**refinement), round(each * 1.5**refinement)
        depth, layers = self.specification.depth, self.specification.layers

        def cover(graph: Graph) -> tuple[Floats, Floats]:
            network = Network(graph.distances, [graph.size], depth, layers)
            return _points(network, graph.labels, centre, _WIDENING**2 * covariance, shape)

        found = thread_map(cover, self.data, at_most=1, stage="Placing points")
        points, log_volume = map(np.array, zip(*found, strict=True))
        data = self.data_at(np.empty(0)) | {"K": shape[0], "S": points.shape[1], "origin": centre}
        data |= {"point": points - centre, "log_volume": log_volume}
        run = run_once(builtin_program("marginalised"), data, settings, starts)
        error = float(run.draws["sum_error"].std())
        check = TableCheck(shape[0], refinement, len(run.draws), error, 0.0, 0, (), _SUM_TOLERANCE)
        return replace(run.without({*run.draws.extra} - _REPORTED), check=check)

    def _logits(self, data: GraphData, draws: Draws, seed: int) -> Logits:
        own = with_own_parameters(draws, self.data, data, seed)
        return GraphwiseLogits(data, self.specification, own)

    def _prior_draws(self, count: int, rng: np.random.Generator) -> Draws:
        draws = super()._prior_draws(count, rng)
        free_tau = rng.gamma(2, np.divide(PRIOR_TAU, 2), (count, 3))
        # The partial correlations of LKJ(2) are betas.
        partials = 2 * rng.beta([2.5, 2.5, 2], [2.5, 2.5, 2], (count, 3)) - 1
        free = free_tau[:, :, None] * np.array([_root(np.arctanh(each)) for each in partials])
        spread = np.linalg.cholesky(free @ free.swapaxes(1, 2) + LEAST_TAU**2 * np.eye(3))
        tau, normal = (
            np.linalg.norm(spread, axis=2),
            rng.standard_normal((count, 3, len(self.data))),
        )
        own = (draws.points[:, :3, None] * np.exp(spread @ normal)).swapaxes(0, 1)
        own_values = dict(zip(PER_GRAPH, own, strict=True))
        return draws.including(tau=tau, L_omega=spread / tau[:, :, None], **own_values)


def _population(draws: Draws) -> tuple[Floats, Floats]:
    """Return the mean and covariance of a new graph's three logarithms."""
    spread, centres = draws["tau"][:, :, None] * draws["L_omega"], np.log(draws.points[:, :3])
    return centres.mean(axis=0), (spread @ spread.swapaxes(1, 2)).mean(axis=0) + np.cov(centres.T)


def _points(
    network: Network, labels: Floats, centre: Floats, covariance: Floats, shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Return points that cover one graph's posterior under a normal prior, and their log volumes.

    The thetas are quantiles of a flattened marginal, which is found in rounds that close in on
    its peaks. Around each conditional mode, the points follow a Student-t on a golden spiral.
    """
    (count, each), seen = shape, dict[float, float]()
    log_theta = centre[0] + np.sqrt(covariance[0, 0]) * np.linspace(-6, 6, count)
    modes, roots, log_density = _conditionals(network, labels, log_theta, centre, covariance)
    for _ in range(2):
        seen |= zip(log_theta, log_density, strict=True)
        grid, height = np.transpose(sorted(seen.items()))
        height = np.exp((height - height.max()) / 2)
        rising = np.append(0, np.cumsum((height[1:] + height[:-1]) * np.diff(grid)))
        ends = np.interp(np.linspace(1e-4, 1 - 1e-4, 2 * count + 1) * rising[-1], rising, grid)
        log_theta = ends[1::2]
        modes, roots, log_density = _conditionals(network, labels, log_theta, centre, covariance)
    angle = np.arange(count * each).reshape(shape) * _GOLDEN_ANGLE
    beyond = (np.arange(each) + (np.arange(count)[:, None] * np.sqrt(2) + 0.5) % 1) / each
    radius = np.sqrt(_FREEDOM * (beyond ** (-2 / _FREEDOM) - 1))
    spiral = radius[..., None] * np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    rest = modes[:, None] + spiral @ roots.swapaxes(1, 2)
    volume = np.diff(ends[::2]) * np.linalg.det(roots) * 2 * np.pi / each
    log_volume = np.log(volume)[:, None] - (1 + 2 / _FREEDOM) * np.log(beyond)
    return np.column_stack([log_theta.repeat(each), rest.reshape(-1, 2)]), log_volume.ravel()


def _conditionals(
    network: Network, labels: Floats, log_theta: Floats, centre: Floats, covariance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return Laplace's modes and scales of (log delta, log b) at each theta, and its density."""
    known, precision = np.flatnonzero(~np.isnan(labels)), np.linalg.inv(covariance)
    listed, labels = network.listed(known), labels[known]
    weights = np.array(list(map(listed.weights, network.duals(log_theta), np.exp(log_theta))))
    point = centre + np.outer(log_theta - centre[0], covariance[0] / covariance[0, 0])
    for step in range(_NEWTON_STEPS):
        delta, b = np.exp(point[:, 1:]).T[..., None]
        chance, slopes = expit(delta * weights - b), np.stack([delta * weights, 0 * weights - b], 1)
        information = (slopes * (chance * (1 - chance))[:, None]) @ slopes.swapaxes(1, 2)
        curvature, pull = information + precision[1:, 1:], (point - centre) @ precision[:, 1:]
        gradient = slopes @ (labels - chance)[..., None] - pull[..., None]
        move = np.linalg.solve(curvature, gradient)[..., 0]
        point[:, 1:] += move / np.maximum(1, np.abs(move).max(1, keepdims=True) * (1 + step / 4))
    delta, b = np.exp(point[:, 1:]).T[..., None]
    log_density = log_likelihoods(labels, delta * weights - b).sum(axis=1)
    log_density -= ((point - centre) @ precision * (point - centre)).sum(axis=1) / 2
    roots = np.linalg.cholesky(np.linalg.inv(curvature))
    return point[:, 1:], roots, log_density + np.log(np.linalg.det(roots))
