"""``stan/positives.stan``: a list of known edges, or the labels of a user's simulator."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from ..data.checks import check_belief_stated, check_trainable
from ..data.graph import Graph, flatten, pair_count, to_square
from ..data.graph_data import GraphData
from ..dpg.accelerator import STEP_SIZE_WARMUP
from ..dpg.calibration import calibrate_prior, degree_per_density
from ..dpg.conditional import Posterior
from ..dpg.marginal import find_marginal
from ..dpg.network import Network
from ..dpg.prior import Belief, Prior
from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.diagnosis import Audit
from ..sampling.draws import Draws
from ..sampling.driver import Run, run_once, sample
from ..sampling.methods import Settings, Start, make_settings
from ..sampling.run import nearest_modes
from ..signals.evidence import evidence_in, has_signals, unsettled, with_evidence
from ..signals.scores import normal_scores
from ..support import Floats, Ints
from ..support.errors import InputError, note
from .covariates import Covariate, learn_covariates
from .findings import belief_overruled
from .kind import Exported, Kind, compile_program, own_graph
from .logits import Likelihood
from .positives_logits import EditedLogits, Inputs, PositivesLogits
from .signals import SignalsModel
from .signals_logits import STANDS_OUT
from .specification import Specification
from .transfer import Request, check_alike, check_comparable

if TYPE_CHECKING:
    import xarray as xr

#: ``(nodes, density, rng)`` to a symmetric 0/1 matrix.
GraphSimulator = Callable[[int, float, np.random.Generator], np.ndarray]
#: ``(adjacency, observations, rng)`` to independent observations × nodes.
SignalSimulator = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
# About so many labelled pairs train, in so many graphs.
_PAIRS = 10_000
_GRAPHS = (2, 100)
_DEPTH = 30
_LAYERS = "accelerated"
_WIDE_DEGREES = (1.0, 12.0)
# Stan is given at least so many pairs, and a few more of a large graph.
_SAMPLE = 700
# Pairs times draws of a prediction of the fit's own graphs, beyond which it takes fewer draws.
_PREDICTED_CELLS = 2 * 10**7
_GUIDE = """\
data.json      its data: {rows:,} of the {pairs:,} pairs, each with the number that it stands for
pairs.csv      the pair in each position, counted from 1

log_lik is the total. With "pointwise" at 1 in data.json, log_odds and log_lik_pair have a value
for each position. A fit with --exact exports every pair.
"""


class PartlyLabelled(Kind):
    """Labels teach it how far to trust the signals, and what the network adds to them."""

    prior: Belief
    program = "positives"
    parameters: ClassVar[tuple[str, ...]] = ("edge_share", "intercept")
    # A whole graph sways the parameters too much.
    loo_units = ("pair", "graph")
    sections = tuple(title for title in SignalsModel.sections if title != "Correlations")
    reading = (
        "Edge_share is the share of pairs that are edges. A pair's log odds are the intercept, "
        "plus beta_evidence times those from its signals, plus beta times its covariates."
    )

    @classmethod
    def learn(
        cls,
        data: GraphData,
        known: GraphData,
        outline: Specification,
        sets: Collection[str],
        prior: Prior,
    ) -> tuple[GraphData, Specification]:
        """Return the data with any evidence, and the specification with its covariates.

        The network runs at the theta that best predicts the labels by itself. The covariates see
        only the labels that are `known`.
        """
        check_trainable(data.labels)
        uses_signals = has_signals(data) or "evidence" in sets
        data = with_evidence(data) if uses_signals else data
        network = Network.of(known, outline.depth, outline.layers)
        log_theta = find_marginal(
            Posterior(network, data.labels, np.empty((0, 0)), prior)
        ).best.log_theta
        weights = network.weights(log_theta)
        # Most weights are zero, so their standard deviation would make the others look huge.
        typical = float(weights @ weights / weights.sum()) if weights.any() else 1.0
        covariates = (
            Covariate("network", True, float(weights.mean()), typical),
            *learn_covariates(known, {*sets} - {"evidence"})[0],
        )
        theta = float(np.exp(log_theta))
        return data, replace(outline, covariates=covariates, theta=theta, uses_signals=uses_signals)

    @cached_property
    def inputs(self) -> Inputs:
        """What the program is told of the training pairs."""
        return self._inputs_of(self.as_known(self.data))

    def _inputs_of(self, data: GraphData) -> Inputs:
        return Inputs.of(data, self.specification)

    def _sample_size(self, exact: bool) -> int:
        total = len(self.data.distances)
        return total if exact else _SAMPLE + min(max(0, total - 1200) // 4, 900)

    def _rows(self, exact: bool) -> tuple[Ints, Floats]:
        return self.inputs.sample(self._sample_size(exact), self.data.labels)

    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return the model, and how many pairs Stan was given."""
        total = len(self.data.distances)
        size = self._sample_size(settings.exact)
        sampled = f"a weighted sample of {size:,} of the {total:,} pairs"
        return str(self.specification), "every pair" if total <= size else sampled

    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the program's data: of every pair if `exact`, and otherwise of a sample."""
        user = self.specification.program
        data = self.inputs.stan_data(*self._rows(exact), self.data.labels, self.prior)
        return data | (user.data if user else {})

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return starts that scatter around trusting the signals as they are."""
        rng = np.random.default_rng(seed)
        density = np.mean(self.prior.density or self.data.density)
        return [
            {
                "intercept": (not self.specification.uses_signals) * logit(density),
                "beta_evidence": rng.uniform(0.7, 1.1),
                "beta": rng.uniform(-0.1, 0.3, self.inputs.x.shape[1]),
                "listed": rng.uniform(0.3, 0.7),
            }
            for _ in range(chains)
        ]

    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data of the pairs that Stan was given."""
        rows, count = self._rows(exact)
        data = self.stan_data(exact)
        pairs = self.data.pair_frame(rows).assign(count=count, evidence=data["evidence"])
        return Exported(data, pairs, _GUIDE.format(rows=len(rows), pairs=len(self.data.distances)))

    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations. An edit must learn its metric."""
        return 500 if self.specification.program else STEP_SIZE_WARMUP

    def _run(self, data: dict[str, Any], settings: Settings, *, is_retry: bool = False) -> Run:
        user = self.specification.program
        if user:
            ours = {name: value for name, value in data.items() if name not in user.data}
            program = compile_program(user, ours, self.stan_file, self.parameters, ["log_odds"])
        else:
            program = builtin_program(self.program)
        # Warm-up would spend most of the run in finding scales that differ a thousandfold.
        modes = nearest_modes(program, data, self.stan_inits(settings.chains or 1, settings.seed))
        starts = [Start(mode, covariance, not (is_retry or user)) for mode, covariance in modes]
        run = run_once(program, data, settings, starts)
        draws = Draws(
            {"edge_share": run.draws["edge_share"], **run.draws.variables}, run.draws.chains
        )
        # These only follow their priors. But a user's program is run again, and then needs them.
        idle = {
            "beta_evidence": not self.specification.uses_signals,
            "listed": "listed" not in self.parameters,
        }
        return replace(run, draws=draws.without([n for n in idle if idle[n] and not user]))

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan, and say if the belief was overruled."""
        data = self.stan_data(settings.exact)
        run = sample(
            lambda tried, _, last: self._run(data, tried, is_retry=bool(last)),
            settings,
            acceptance.NORMAL,
        )
        overruled = belief_overruled(self.prior, run.draws)
        warnings = (overruled,) if overruled else ()
        audit = Audit(None, (), None, run.pareto_k, warnings, tuple(unsettled(self.graphs)))
        return run, audit, self.specification

    def _logits(
        self, inputs: Inputs, draws: Draws, request: Request | None, listed: Floats | None = None
    ) -> PositivesLogits:
        kind = EditedLogits if self.specification.program else PositivesLogits
        logits = kind(inputs, draws, listed)
        return logits.carried_over(request.belief) if request and request.belief else logits

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> PositivesLogits:
        """Return the log odds that these graphs' pairs are edges."""
        return self._logits(self._inputs_of(data), draws, request)

    def enough_draws(self, data: GraphData) -> int:
        """Return few after a fit to many pairs, which have pinned the parameters down."""
        return max(100, _PREDICTED_CELLS // len(self.graphs.distances))

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of these graphs' labels."""
        inputs = self.inputs if data is self.data else self._inputs_of(data)
        return self._logits(inputs, draws, None).likelihood(data.labels)

    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Run the program without its likelihood."""
        seed = int(rng.integers(2**31))
        settings = make_settings(
            seed=seed, chains=1, warmup=200, draws=2 * count + 2, adapt_delta=acceptance.SKEWED
        )
        draws = self._run(self.stan_data(False) | {"prior_only": 1}, settings).draws
        return self.likelihood(self.data, draws.thin(count), 0)

    def log_prior(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return what the sampler's log density has beyond the likelihood."""
        if "lp" not in statistics:
            raise InputError("The prior's density is only known from NUTS. Fit with it.")
        log_prior = statistics["lp"].values - statistics["log_lik_total"].values
        return Draws.from_variables({"log_prior": log_prior})

    def power_scaled(self, draws: Draws, statistics: xr.Dataset) -> tuple[Floats, Floats]:
        """Return the parameters' normal scores, and the log prior."""
        return normal_scores(draws.scalars), self.log_prior(draws, statistics)["log_prior"]

    def lacking_groups(self, settings: Settings) -> set[str]:
        """Return the groups that need NUTS, or the built-in program."""
        if self.specification.program:
            return {"prior", "prior_predictive", "log_prior"}
        return set() if settings.method == "nuts" else {"log_prior"}

    def check_refittable(self) -> None:
        """Refuse covariates that could not tell a hidden pair from an unlisted one."""
        if "known-edges" in self.specification.built_in_sets:
            raise InputError(
                "To positives only, a hidden pair looks unlisted. Use loo(fit) instead."
            )


class PositivesModel(PartlyLabelled):
    """Some edges are listed, at random. Its `data` label a pair 1 if it is listed, and else 0."""

    observations = "listed pairs"
    parameters = ("edge_share", "intercept", "listed")

    @classmethod
    def of_list(
        cls,
        data: GraphData,
        outline: Specification,
        sets: Collection[str],
        prior: Prior | None,
        belief: tuple[float, float] | None,
    ) -> PositivesModel:
        """Take the edges as the list. A `prior` serves only to find the network's theta."""
        belief = belief or (prior.density if prior else None)
        check_belief_stated(belief)
        assert belief
        listed = float(np.mean(data.labels == 1))
        if listed > belief[1]:
            raise InputError(
                f"The known edges alone give a density of {listed:.3g}, above the belief. Raise it."
            )
        known = _edges_only(data)
        depth = outline.depth
        layers = outline.layers
        prior = prior or calibrate_prior(known, density=belief, depth=depth, layers=layers)
        outline = replace(outline, supervision="positives")
        data, outline = cls.learn(data.with_labels(data.labels == 1), known, outline, sets, prior)
        return cls(data, _edges_only(data), Belief((max(belief[0], listed), belief[1])), outline)

    def as_known(self, data: GraphData) -> GraphData:
        """Return the graphs with their unlisted pairs as unknown."""
        return _edges_only(data)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> PositivesLogits:
        """Condition on each graph's list: the fit's own, and any labels that are only edges.

        Labels that include non-edges are the truth, to be scored, unless they are the fit's list.
        """
        assert self.target
        check_comparable(self.specification, data, request.extrapolate)
        lists = []
        shown = []
        for graph in data:
            own = own_graph(graph, self.target, lambda g: g.distances)
            edges = graph.labels == 1
            listed = edges & ~(graph.labels == 0).any() | (own is not None and own.labels == 1)
            lists.append(np.where(listed.any() or own is not None, listed, np.nan))
            is_list = own is not None and np.array_equal(edges, listed)
            shown.append(np.where(listed, 1, np.nan) if is_list else graph.labels)
        listed = np.concatenate(lists)
        known = data.with_labels(np.where(listed == 1, 1, np.nan))
        inputs = self.inputs if data is self.target else Inputs.of(known, self.specification)
        check_alike(self.data, data, request, can_rescale=False)
        return self._logits(inputs, draws, request, listed).with_labels(np.concatenate(shown))


def _edges_only(data: GraphData) -> GraphData:
    return data.with_labels(np.where(data.labels == 1, 1, np.nan))


class SimulatedModel(PartlyLabelled):
    """Its `data` are the simulations, and its `target` the user's graphs."""

    @classmethod
    def like(
        cls,
        target: GraphData,
        outline: Specification,
        belief: tuple[float, float] | None,
        graphs: GraphSimulator | None,
        signals: SignalSimulator | None,
        seed: int,
    ) -> SimulatedModel:
        """Simulate graphs of the target's sizes and effective lengths, at believed densities."""
        target = _with_rank_distances(target)
        rng = np.random.default_rng(seed)
        belief = belief or _wide_belief(target)
        count = int(np.clip(_PAIRS * len(target) // len(target.distances), *_GRAPHS))
        made = []
        low, high = logit(belief)
        for index, density in enumerate(expit(np.linspace(low, high, count + 2)[1:-1])):
            like = target.graphs[rng.integers(len(target))]
            simulators = graphs or _random_graph, signals or _graphical_model(like)
            made.append(_simulate(f"simulation {index}", like, density, *simulators, rng))
        data = _with_rank_distances(GraphData(tuple(made)))
        if not 0 < data.density < 1:
            raise InputError("The simulated graphs need both edges and non-edges. Check them.")
        outline = replace(outline, depth=_DEPTH, layers=_LAYERS, supervision="simulations")
        prior = calibrate_prior(data, density=(belief[0], 0.9), depth=_DEPTH, layers=_LAYERS)
        data, outline = cls.learn(data, data, outline, ["auto"], prior)
        return cls(data, target, Belief(), outline)

    def _inputs_of(self, data: GraphData) -> Inputs:
        return super()._inputs_of(_with_rank_distances(data))


def _with_rank_distances(data: GraphData) -> GraphData:
    """Return the graphs with distances that have no unit, as a simulator's units are its own."""
    data = with_evidence(data)
    graphs = (
        replace(graph, distances=1 - np.abs(evidence.sample.correlation))
        for graph, evidence in zip(data, evidence_in(data), strict=True)
    )
    return replace(data, graphs=tuple(graphs))


def _wide_belief(data: GraphData) -> tuple[float, float]:
    unit = degree_per_density(data)
    high = min(0.6, _WIDE_DEGREES[1] / unit)
    low = min(high / 4, _WIDE_DEGREES[0] / unit)
    note(
        f"No belief about sparsity was stated, so the simulations have a mean degree of "
        f"{low * unit:.3g} to {high * unit:.3g}. Narrow that with degree= or density=."
    )
    return low, high


def _simulate(
    name: str,
    like: Graph,
    density: float,
    graphs: GraphSimulator,
    signals: SignalSimulator,
    rng: np.random.Generator,
) -> Graph:
    assert like.evidence
    size = like.size
    count = max(8, 3 + round(like.evidence.sample.observations.mean()))
    adjacency = np.asarray(graphs(size, density, rng), dtype=float)
    binary = adjacency.shape == (size, size) and np.isin(adjacency, (0, 1)).all()
    if not (binary and (adjacency == adjacency.T).all()):
        raise InputError(
            f"The simulator of graphs must return a symmetric 0/1 matrix for {size} nodes."
        )
    values = np.asarray(signals(adjacency, count, rng), dtype=float)
    if values.shape != (count, size) or not np.isfinite(values).all():
        raise InputError(
            f"The simulator of signals must return finite observations × nodes, {(count, size)}, "
            f"not an array of shape {values.shape}."
        )
    labels = flatten(adjacency)
    return Graph(name, tuple(range(size)), 0 * labels, labels, None, count, signals=values)


def _random_graph(nodes: int, density: float, rng: np.random.Generator) -> Floats:
    return to_square(rng.random(pair_count(nodes)) < density, nodes)


def _graphical_model(like: Graph) -> SignalSimulator:
    """Return a Gaussian model whose partial correlations are drawn from the graph's clearest."""
    assert like.evidence
    z = like.evidence.z
    clear = np.abs(z) >= min(STANDS_OUT, np.abs(z).max())
    partials = like.evidence.estimates.estimate[clear]

    def signals(adjacency: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        size = len(adjacency)
        weights = adjacency * to_square(rng.choice(partials, pair_count(size)), size)
        precision = np.eye(size) - weights / max(1, np.linalg.eigvalsh(weights)[-1] / 0.95)
        return np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(size, count))).T

    return signals
