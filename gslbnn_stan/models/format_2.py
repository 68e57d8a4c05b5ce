"""Fits without labels, or to positives only, that were saved in format 2.

They hold a network that was trained on simulations, or on being listed, and a `record` of how its
draws were turned into probabilities.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..data.signals import partial_correlations
from ..network.network import Network
from ..network.parameters import PER_GRAPH, Draws
from ..predictive.logits import GraphwiseLogits, Likelihood, Logits, NetworkLogits
from ..predictive.specification import design_matrix
from ..predictive.transfer import check_comparable, intercepts, spread_over
from ..support import Floats
from ..support.errors import InputError
from .kind import Kind, own_graph
from .pooled import PooledModel
from .signals import SignalsModel

_REFIT = "Fit again with this release, which takes seconds."


class _Recorded(PooledModel):
    sections = SignalsModel.sections
    check_depth_matters = Kind.check_depth_matters

    @property
    def _record(self) -> dict[str, Any]:
        assert self.specification.record
        return self.specification.record

    def _features(self, data: GraphData, theta: float) -> Floats:
        network = Network.of(data, self.specification.depth, self.specification.layers)
        design = design_matrix(data, self.specification.covariates)
        return np.vstack([network.weights(float(np.log(theta))), design])

    def check_refittable(self) -> None:
        raise InputError(f"This fit's method has been replaced. {_REFIT}")


class SimulationsOfFormat2(_Recorded):
    """It predicts its own graphs, whose inputs it kept."""

    def predictor(
        self, data: GraphData, draws: Draws, belief: tuple[float, float] | None, seed: int
    ) -> Logits:
        """Give each draw one simulator's coefficients, and keep its density within the belief."""
        data = data if data is self.target else replace(data, graphs=tuple(map(self._own, data)))
        offsets = np.array(self._record["offsets"])
        offsets = offsets if len(draws) > 1 else offsets.mean(axis=0, keepdims=True)
        turn = np.arange(len(draws)) % len(offsets)
        points = draws.points + np.pad(offsets, ((0, 0), (1, 0)))[turn]
        typical = draws.points[:, 1:].mean(axis=0) + offsets
        slopes, typical_b = np.delete(typical, 1, axis=1), typical[:, 1]
        low, high = logit(belief or self._record["belief"])
        margin, own = min(0.02, (high - low) / 2), np.repeat(points[:, :3, None], len(data), axis=2)
        for index in range(len(data)):
            features = self._features(data[index], np.exp(np.log(draws.theta).mean()))
            found = expit(slopes @ features - typical_b[:, None]).mean(axis=1)
            allowed = np.clip(found, *expit([low + margin, high - margin]))
            moved = (allowed != found) * (intercepts(slopes, features, allowed) - typical_b)
            own[:, 2, index] += moved[turn]
        per_graph = dict(zip(PER_GRAPH, own.swapaxes(0, 1), strict=True))
        draws = Draws.from_points(points, draws.chains).including(**per_graph)
        return _WithPartials(data, self.specification, draws)

    def _own(self, graph: Graph) -> Graph:
        assert self.target
        if (own := own_graph(graph, self.target, _partials)) is None:
            raise InputError(
                f"This fit was trained on simulations, and predicts only its own graphs. {_REFIT}"
            )
        return replace(graph, distances=own.distances, covariates=own.covariates, signals=None)


def _partials(graph: Graph) -> Floats:
    if graph.signals is None:
        return graph.covariates.get("partial_correlation", graph.distances)
    return np.nan_to_num(partial_correlations(graph.signals))


class _WithPartials(GraphwiseLogits):
    def columns(self) -> dict[str, Floats]:
        return {"partial_correlation": np.concatenate(list(map(_partials, self.data)))}


class PositivesOfFormat2(_Recorded):
    """Its draws are of the odds of being listed."""

    def predictor(
        self, data: GraphData, draws: Draws, belief: tuple[float, float] | None, seed: int
    ) -> Logits:
        """Steepen the log odds, and give each draw a density from the belief."""
        check_comparable(self.specification, data)
        slopes = self._record["sharpening"] * np.column_stack([draws.delta, draws.beta])
        densities = spread_over(belief or self._record["belief"], len(draws))
        theta, b = np.zeros((2, len(draws)))
        for group in np.array_split(np.argsort(draws.theta), min(32, len(draws))):
            theta[group] = shared = np.median(draws.theta[group])
            b[group] = intercepts(slopes[group], self._features(data, shared), densities[group])
        points = np.column_stack([theta, slopes[:, 0], b, slopes[:, 1:]])
        return NetworkLogits(data, self.specification, Draws.from_points(points, draws.chains))

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of being listed. The covariates see no non-edge."""
        edges = data.with_labels(np.where(data.labels == 1, 1, np.nan))
        design = design_matrix(edges, self.specification.covariates)
        return Likelihood(NetworkLogits(data, self.specification, draws, design=design))
