"""``mixture.stan`` with labels too: a list of known edges, or those of a user's simulator."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from ..data.checks import check_belief_stated, check_trainable
from ..data.evidence import has_signals, rank_correlations, with_evidence
from ..data.graph import Graph, flatten, pair_count, to_square
from ..data.graph_data import GraphData
from ..inference.conditional import Posterior
from ..inference.marginal import find_marginal
from ..network.calibration import calibrate_prior, degree_per_density
from ..network.network import Network
from ..network.parameters import Draws
from ..network.prior import Belief, Prior
from ..predictive.mixture import STANDS_OUT, Inputs, MixtureLogits
from ..predictive.specification import Covariate, Specification, learn_covariates
from ..predictive.transfer import Request, check_comparable
from ..support import Floats
from ..support.errors import InputError, note
from .kind import own_graph
from .signals import OF_SIGNALS, SignalsModel

#: ``(nodes, density, rng)`` to a symmetric 0/1 matrix.
GraphSimulator = Callable[[int, float, np.random.Generator], np.ndarray]
#: ``(adjacency, observations, rng)`` to independent observations × nodes.
SignalSimulator = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
# About so many labelled pairs train, in so many graphs.
_PAIRS, _GRAPHS = 10_000, (2, 100)
_DEPTH, _LAYERS = 30, "accelerated"
_WIDE_DEGREES = (1.0, 12.0)


class LabelledMixture(SignalsModel):
    """Labels teach it how far to trust the signals, and what the network adds to them."""

    sample_size = 700
    adapt_delta = 0.85
    parameters: ClassVar[tuple[str, ...]] = ("edge_share", "intercept")
    observations = "labels"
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

    @property
    def _sampled(self) -> tuple[str, ...]:
        of_signals = (*OF_SIGNALS, "beta_evidence") * self.specification.uses_signals
        return *of_signals, "intercept", "beta"

    @property
    def observed(self) -> GraphData:
        """The training graphs."""
        return self.data

    @property
    def _labels(self) -> Floats:
        return self.data.labels

    def _findings(self, draws: Draws) -> list[str]:
        return self._conflict(draws)

    def check_refittable(self) -> None:
        """Refuse covariates that could not tell a hidden pair from an unlisted one."""
        if "known-edges" in self.specification.built_in_sets:
            raise InputError(
                "To positives only, a hidden pair looks unlisted. Use loo(fit) instead."
            )


class PositivesModel(LabelledMixture):
    """Some edges are listed, at random. Its `data` label a pair 1 if it is listed, and else 0."""

    observations = "listed pairs"
    parameters = ("edge_share", "intercept", "listed")
    scale_free = False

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
        if (listed := float(np.mean(data.labels == 1))) > belief[1]:
            raise InputError(
                f"The known edges alone give a density of {listed:.3g}, above the belief. Raise it."
            )
        known, depth, layers = _edges_only(data), outline.depth, outline.layers
        prior = prior or calibrate_prior(known, density=belief, depth=depth, layers=layers)
        outline = replace(outline, supervision="positives")
        data, outline = cls.learn(data.with_labels(data.labels == 1), known, outline, sets, prior)
        return cls(data, _edges_only(data), Belief((max(belief[0], listed), belief[1])), outline)

    @property
    def _sampled(self) -> tuple[str, ...]:
        return *super()._sampled, "listed"

    @cached_property
    def inputs(self) -> Inputs:
        """What the program is told of the training pairs. Covariates must not see a non-edge."""
        return Inputs.of(_edges_only(self.data), self.specification)

    def as_known(self, data: GraphData) -> GraphData:
        """Return the graphs with their unlisted pairs as unknown."""
        return _edges_only(data)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> MixtureLogits:
        """Condition on each graph's list: the fit's own, and any labels that are only edges.

        Labels that include non-edges are the truth, to be scored, unless they are the fit's list.
        """
        assert self.target
        check_comparable(self.specification, data)
        lists, shown = [], []
        for graph in data:
            own, edges = own_graph(graph, self.target, lambda g: g.distances), graph.labels == 1
            listed = edges & ~(graph.labels == 0).any() | (own is not None and own.labels == 1)
            lists.append(np.where(listed.any() or own is not None, listed, np.nan))
            is_list = own is not None and np.array_equal(edges, listed)
            shown.append(np.where(listed, 1, np.nan) if is_list else graph.labels)
        listed = np.concatenate(lists)
        known = data.with_labels(np.where(listed == 1, 1, np.nan))
        inputs = self.inputs if data is self.target else Inputs.of(known, self.specification)
        return self._predict(inputs, draws, request, listed).with_labels(np.concatenate(shown))


def _edges_only(data: GraphData) -> GraphData:
    return data.with_labels(np.where(data.labels == 1, 1, np.nan))


class SimulatedModel(LabelledMixture):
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
        target, rng = _with_rank_distances(with_evidence(target)), np.random.default_rng(seed)
        belief = belief or _wide_belief(target)
        count = int(np.clip(_PAIRS * len(target) // len(target.distances), *_GRAPHS))
        made, (low, high) = [], logit(belief)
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
        is_own = data is self.data or data is self.target
        return super()._inputs_of(data if is_own else _with_rank_distances(with_evidence(data)))


def _with_rank_distances(data: GraphData) -> GraphData:
    """Return the graphs with distances that have no unit, as a simulator's units are its own."""
    graphs = (
        replace(graph, distances=1 - np.abs(flatten(rank_correlations(graph.signals)[1])))
        if graph.signals is not None
        else graph
        for graph in data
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
    size, count = like.size, max(8, 3 + round(like.evidence.observations.mean()))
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
    partials = np.tanh(z[clear] / np.sqrt(like.evidence.observations[clear] + 1))

    def signals(adjacency: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        size = len(adjacency)
        weights = adjacency * to_square(rng.choice(partials, pair_count(size)), size)
        precision = np.eye(size) - weights / max(1, np.linalg.eigvalsh(weights)[-1] / 0.95)
        return np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(size, count))).T

    return signals
