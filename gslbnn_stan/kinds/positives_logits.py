"""``stan/positives.stan`` in NumPy: its data, and the log odds that it gives."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..dpg.likelihood import softplus
from ..dpg.network import Network
from ..dpg.prior import Belief
from ..sampling.build import get_program
from ..sampling.draws import Draws
from ..sampling.run import generated
from ..signals.evidence import evidence_columns, evidence_in, with_evidence
from ..signals.normal_means import Hyperprior, SpikeAndSlab, constrained
from ..support import Floats, Ints
from ..support.errors import InputError, RunError
from .covariates import design_matrix
from .logits import CERTAIN, Likelihood, Logits, check_memory
from .network_logits import CappedLogits
from .sampled_pairs import weighted_sample
from .specification import Specification
from .transfer import spread_over


@dataclass(frozen=True)
class Inputs:
    """All that the program is told of some graphs' pairs, but for their labels.

    Attributes
    ----------
    data : GraphData
    specification : Specification
    log_bayes_factor, evidence : ndarray
        That of each pair's signals, and the log odds that they give. Without signals, zeros.
    x : ndarray
        The network's weight and the covariates, as (pairs, columns).
    """

    data: GraphData
    specification: Specification
    log_bayes_factor: Floats
    evidence: Floats
    x: Floats

    @classmethod
    def of(cls, data: GraphData, specification: Specification) -> Inputs:
        """Run the network, and score any signals under each graph's own spike and slab."""
        assert specification.theta is not None
        log_bayes_factor = np.zeros(len(data.distances))
        prior_log_odds = np.zeros(len(data.distances))
        if specification.uses_signals:
            data = with_evidence(data)
            for index, evidence in enumerate(evidence_in(data)):
                pairs = data.locate(index)[1]
                own = evidence.estimates
                prior = SpikeAndSlab(constrained(own.parameters))
                log_bayes_factor[pairs] = prior.log_bayes_factor(own.estimate, own.error)[:, 0]
                prior_log_odds[pairs] = prior.prior_log_odds
        scaling, *others = specification.covariates
        network = Network.of(data, specification.depth, specification.layers)
        weights = (network.weights(np.log(specification.theta)) - scaling.centre) / scaling.scale
        x = np.vstack([weights, design_matrix(data, tuple(others))]).T
        return cls(data, specification, log_bayes_factor, prior_log_odds + log_bayes_factor, x)

    def log_odds(self, rows: slice | Ints, draws: Draws) -> Floats:
        """Return the log odds of an edge before any list is read, as (pairs, draws)."""
        log_odds = self.x[rows] @ draws.beta.T + draws["intercept"]
        if self.specification.uses_signals:
            log_odds += draws["beta_evidence"] * damped(self.evidence[rows, None], 4)
        return damped(log_odds, 1.7)

    def sample(self, size: int, labels: Floats) -> tuple[Ints, Floats]:
        """Return about so many pairs to stand for all, and how many each stands for."""
        by_covariates = np.tanh(np.abs(self.x).max(axis=1) ** 2 / 16) ** 2
        by_signals = expit(self.evidence) * self.specification.uses_signals
        importance = np.where(labels == 1, 4, np.maximum(by_signals, by_covariates))
        levels = np.round(damped(self.evidence, 4)) + 0.5 * (labels == 1)
        return weighted_sample(size, importance, levels, self.x.sum(axis=1))

    def stan_data(
        self, rows: Ints, count: Floats, labels: Floats, belief: Belief
    ) -> dict[str, Any]:
        """Return the program's data for these pairs, given all pairs' labels."""
        prior = Hyperprior.of(float(np.mean(self.data.sizes)), belief.density)
        return {
            "P": len(rows),
            "count": count,
            "has_signals": int(self.specification.uses_signals),
            "evidence": self.evidence[rows],
            "J": self.x.shape[1],
            "x": self.x[rows],
            "positives_only": int(self.specification.supervision == "positives"),
            "known": 1.0 * ~np.isnan(labels[rows]),
            "label": np.nan_to_num(labels[rows]),
            "has_belief": int(belief.density is not None),
            "belief": (prior.location, prior.scale),
            "prior_only": 0,
            "pointwise": 0,
        }


def damped(log_odds: Floats, knee: float) -> Floats:
    """Let log odds beyond a knee grow only as their logarithm."""
    above = softplus(log_odds)
    return log_odds - above + knee * np.arcsinh(above / knee)


class PositivesLogits(Logits):
    """Each pair's log odds, given its inputs and whether it is on a list of known edges.

    `listed` is 1 or 0 for the pairs of a graph that has such a list, and otherwise NaN.
    """

    def __init__(self, inputs: Inputs, draws: Draws, listed: Floats | None = None) -> None:
        super().__init__(inputs.data, inputs.specification, draws)
        self.inputs = inputs
        self.listed = listed

    def with_draws(self, draws: Draws) -> PositivesLogits:
        """Return the same graphs' logits under other draws."""
        return type(self)(self.inputs, draws, self.listed)

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Return the logits of another recording of the same graphs."""
        return type(self)(Inputs.of(data, self.specification), draws, self.listed)

    def with_labels(self, labels: Floats) -> PositivesLogits:
        """Return the same logits, with other labels to show and to score."""
        twin = copy(self)
        twin.data = self.data.with_labels(labels)
        return twin

    def log_odds(self, pairs: slice | np.ndarray) -> Floats:
        """Return the log odds before any list is read."""
        return self.inputs.log_odds(pairs, self.draws)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        if self.listed is None:
            return self.log_odds(pairs)
        listed = self.listed[pairs, None]
        unlisted = self.log_odds(pairs) + (listed == 0) * np.log1p(-self.draws["listed"])
        return np.where(listed == 1, CERTAIN, unlisted)

    def columns(self) -> dict[str, Floats]:
        """Return what the signals say of each pair."""
        if not self.specification.uses_signals:
            return {}
        return evidence_columns(self.data) | {"log_bayes_factor": self.inputs.log_bayes_factor}

    def carried_over(self, belief: tuple[float, float]) -> PositivesLogits:
        """Move each draw's intercept, so that it has a density from the belief."""
        rows, count = self.inputs.sample(400, np.zeros(len(self.data.distances)))
        densities = spread_over(belief, len(self.draws))
        draws = self.draws
        for step in 4 / 2 ** np.arange(12):
            found = count @ expit(self.inputs.log_odds(rows, draws)) / count.sum()
            shift = np.where(found < densities, step, -step)
            draws = draws.including(intercept=draws["intercept"] + shift)
        return self.with_draws(draws)

    def likelihood(self, labels: Floats) -> Likelihood:
        """Return that of these labels."""
        edges = self.with_labels(labels)
        is_list = self.specification.supervision == "positives"
        return Likelihood(CappedLogits(edges, "listed") if is_list else edges)


class EditedLogits(PositivesLogits):
    """Asks the user's own program, whose `log_odds` are all that is assumed."""

    @cached_property
    def _log_odds(self) -> Floats:
        user = self.specification.program
        assert user
        total = len(self.data.distances)
        check_memory(total, len(self.draws))
        unknown = np.full(total, np.nan)
        data = self.inputs.stan_data(np.arange(total), np.ones(total), unknown, Belief())
        data |= user.data | {"pointwise": 1}
        try:
            return generated(get_program(user.code), data, self.draws.variables, "log_odds").T
        except RunError as error:
            raise InputError(f"{user.name} cannot be evaluated on these pairs: {error}") from error

    def log_odds(self, pairs: slice | np.ndarray) -> Floats:
        """Return the log odds before any list is read."""
        return self._log_odds[pairs]

    def carried_over(self, belief: tuple[float, float]) -> PositivesLogits:
        """Refuse: the program may give its parameters other meanings."""
        raise InputError("With your own program, give the belief to the fit instead.")

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Refuse: each recording would need a run of Stan."""
        raise InputError("Resampling needs the built-in likelihood. Leave it out.")
