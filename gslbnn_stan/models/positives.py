"""``mixture.stan`` with labels too, above all with a list of edges but no non-edges."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..data.graph_data import GraphData
from ..dpg.covariates import Covariate, learn_covariates
from ..dpg.network import Network
from ..evidence.scores import has_signals, with_evidence
from ..graphs.checks import check_belief_stated, check_trainable
from ..graphs.pairs import Floats
from ..inference.conditional import Posterior
from ..inference.profile import scan
from ..predictive.inputs import Inputs
from ..predictive.mixture import MixtureLogits
from ..predictive.shift import check_comparable
from ..spec.calibration import calibrate_prior
from ..spec.parameters import Draws
from ..spec.prior import Belief, Prior
from ..spec.specification import Specification
from ..support.errors import InputError
from .kind import own_graph
from .signals import OF_SIGNALS, SignalsModel


class LabelledMixture(SignalsModel):
    """Labels teach it how far to trust the signals, and what the network adds to them."""

    sample_size = 700
    adapt_deltas = (0.85, 0.95, 0.99)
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
        log_theta = scan(Posterior(network, data.labels, np.empty((0, 0)), prior)).best.log_theta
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
    def parameters(self) -> tuple[str, ...]:
        """The few scalars that a plot of the chains shows."""
        return "edge_share", "intercept"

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
    def parameters(self) -> tuple[str, ...]:
        """The few scalars that a plot of the chains shows."""
        return *super().parameters, "listed"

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

    def predictor(
        self, data: GraphData, draws: Draws, belief: tuple[float, float] | None, seed: int
    ) -> MixtureLogits:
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
        return self._predict(inputs, draws, belief, listed).with_labels(np.concatenate(shown))


def _edges_only(data: GraphData) -> GraphData:
    return data.with_labels(np.where(data.labels == 1, 1, np.nan))
