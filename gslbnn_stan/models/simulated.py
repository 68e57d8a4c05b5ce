"""A model that takes its labels from the user's own simulator of graphs, or of signals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..data.graph_data import GraphData
from ..evidence.correlations import rank_correlations
from ..evidence.mixture import STANDS_OUT
from ..evidence.scores import with_evidence
from ..graphs.graph import Graph
from ..graphs.pairs import Floats, flatten, pair_count, to_square
from ..predictive.inputs import Inputs
from ..spec.calibration import calibrate_prior
from ..spec.prior import Belief
from ..spec.sparsity import degree_per_density
from ..spec.specification import Specification
from ..support.errors import InputError, note
from .positives import LabelledMixture

#: ``(nodes, density, rng)`` to a symmetric 0/1 matrix.
GraphSimulator = Callable[[int, float, np.random.Generator], np.ndarray]
#: ``(adjacency, observations, rng)`` to independent observations × nodes.
SignalSimulator = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]

# About so many labelled pairs train, in so many graphs.
_PAIRS, _GRAPHS = 10_000, (2, 100)
_DEPTH, _LAYERS = 30, "accelerated"
_WIDE_DEGREES = (1.0, 12.0)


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
