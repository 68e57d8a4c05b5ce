"""Predictions under the model of the signals: from the pairs' estimates, or from Stan's draws."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, ndtri

from ..data.graph import Evidence, end_to_end
from ..data.graph_data import GraphData
from ..sampling.draws import Draws
from ..signals.distances import as_network_input
from ..signals.evidence import evidence_columns, evidence_in, with_evidence
from ..signals.implied import MOST_NODES, implied_correlations
from ..signals.normal_means import SpikeAndSlab, moments
from ..signals.strengths import SampledStrengths, Strengths
from ..support import Floats, Ints
from ..support.errors import InputError
from ..support.parallel import thread_map
from .logits import Likelihood, Logits, check_memory, in_blocks
from .network_logits import CappedLogits, NetworkLogits
from .specification import Specification

#: From about this z score on, a pair stands out from chance.
STANDS_OUT = 2.8
# What is smooth in the parameters is averaged over so many of their draws.
_DRAWS_AVERAGED = 20


class SignalsLogits(Logits):
    """Each pair's log odds, given its estimate. `shifts` move each graph's prior log odds."""

    def __init__(
        self,
        data: GraphData,
        specification: Specification,
        draws: Draws,
        shifts: Floats | None = None,
    ) -> None:
        super().__init__(data, specification, draws)
        self.estimate = end_to_end([each.estimates.estimate for each in evidence_in(data)])
        self.error = end_to_end([each.estimates.error for each in evidence_in(data)])
        self._shifts = np.zeros(len(data)) if shifts is None else shifts
        #: The prior log odds, if the unrolled network gives them.
        self.network: Logits | None = None
        if specification.depth:
            network = NetworkLogits(as_network_input(data), specification, draws)
            self.network = CappedLogits(network, "ceiling")

    @property
    def scored(self) -> GraphData:
        """The graphs, which have their evidence."""
        return self.data

    def with_draws(self, draws: Draws) -> SignalsLogits:
        """Return the same graphs' logits under other draws."""
        twin = copy(self)
        twin.draws = draws
        twin.network = self.network and self.network.with_draws(draws)
        return twin

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Return the logits of another recording of the same graphs."""
        data = with_evidence(data, self.specification.factors, self.specification.lags)
        return SignalsLogits(data, self.specification, draws, self._shifts)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        pairs = np.arange(len(self.estimate))[pairs] if isinstance(pairs, slice) else pairs
        prior = self._prior(pairs)
        prior_log_odds = prior.prior_log_odds + self._shifts[self.data.graph_of(pairs), None]
        return prior_log_odds + prior.log_bayes_factor(self.estimate[pairs], self.error[pairs])

    def _prior(self, pairs: Ints) -> SpikeAndSlab:
        return SpikeAndSlab(self.draws.variables, self.network[pairs] if self.network else None)

    @cached_property
    def prior_probability(self) -> Floats:
        """Each pair's probability before its own signals are read."""
        if not self.network:
            return np.full(len(self.estimate), self.draws["edge_share"].mean())
        blocks = in_blocks(np.arange(len(self.estimate)), len(self.draws))
        return np.concatenate([expit(self.network[pairs]).mean(axis=1) for pairs in blocks])

    def spike_and_slab(self, index: int) -> Mapping[str, Floats]:
        """Return some draws of the five parameters."""
        return self.draws.thin(_DRAWS_AVERAGED).variables

    def log_ratios(self) -> Floats:
        """Return each pair's log Bayes factor, averaged over the parameters."""
        prior = SpikeAndSlab(self.spike_and_slab(0))

        def of_block(pairs: Ints) -> Floats:
            return prior.log_bayes_factor(self.estimate[pairs], self.error[pairs]).mean(axis=1)

        blocks = in_blocks(np.arange(len(self.estimate)), _DRAWS_AVERAGED)
        return np.concatenate(thread_map(of_block, blocks))

    def columns(self) -> dict[str, Floats]:
        """Return what the signals say of each pair."""
        columns = evidence_columns(self.data) | {"log_bayes_factor": self.log_ratios()}
        return columns | {"prior_probability": self.prior_probability} if self.network else columns

    def log_likelihoods(self, pairs: Ints) -> Floats:
        """Return the log density of these pairs' z scores."""
        error = self.error[pairs]
        densities = self._prior(pairs).log_likelihood(self.estimate[pairs], error)
        return densities + np.log(error)[:, None]

    def replicate_z(self, pairs: Ints, rng: np.random.Generator) -> Floats:
        """Return the z scores of a new graph from the prior, with these pairs' errors."""
        error = self.error[pairs]
        return self._prior(pairs).replicate(error, rng) / error[:, None]

    def replicated_correlations(self, index: int, levels: Floats) -> Floats:
        """Return quantiles of a graph's correlations in a new recording, as (levels, pairs)."""
        evidence: Evidence = evidence_in(self.data)[index]
        if evidence.sample.size > MOST_NODES:
            raise InputError(f"Correlations are replicated for at most {MOST_NODES} nodes.")
        pairs = self.data.locate(index)[1]
        prior_log_odds = logit(self.prior_probability[pairs, None].clip(1e-9, 1 - 1e-9))
        prior = SpikeAndSlab(self.spike_and_slab(index), prior_log_odds)
        mean, variance = moments(*prior.posterior(self.estimate[pairs], self.error[pairs]))
        implied = implied_correlations(evidence, mean.mean(axis=1), variance.mean(axis=1))
        # The error of the fit adds to that of the new recording, and is at most as large.
        sd = np.sqrt(2 / np.maximum(evidence.sample.observations - 3, 1))
        return np.tanh(np.arctanh(implied.clip(-0.9999, 0.9999)) + np.outer(ndtri(levels), sd))


class SampledLogits(SignalsLogits):
    """Takes the fit's own pairs from the draws of the whole model.

    `places` has each pair's position in those draws, or -1 if its graph is new.
    """

    def __init__(
        self,
        data: GraphData,
        specification: Specification,
        draws: Draws,
        shifts: Floats,
        places: Ints,
    ) -> None:
        super().__init__(data, specification, draws, shifts)
        self._places = places

    def _drawn(self, name: str, pairs: slice | np.ndarray) -> Floats:
        return self.draws[name][:, self._places[pairs]].T

    def _is_own(self, index: int) -> bool:
        return bool(self._places[self.data.offsets[index]] >= 0)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_odds = self._drawn("log_odds", pairs)
        is_new = self._places[pairs, None] < 0
        return np.where(is_new, super().__getitem__(pairs), log_odds) if is_new.any() else log_odds

    def log_ratios(self) -> Floats:
        """Return each pair's posterior log odds less its prior ones."""
        log_odds = self._drawn("log_odds", slice(None))
        posterior = logsumexp(log_expit(log_odds), axis=1) - logsumexp(log_expit(-log_odds), axis=1)
        own = posterior - logit(self.prior_probability.clip(1e-9, 1 - 1e-9))
        is_new = self._places < 0
        return np.where(is_new, super().log_ratios(), own) if is_new.any() else own

    def strengths(self, index: int, probability: Floats) -> Strengths:
        """Return one graph's draws."""
        if not self._is_own(index):
            return super().strengths(index, probability)
        pairs = self.data.locate(index)[1]
        return SampledStrengths(
            self._drawn("partial", pairs), expit(self._drawn("log_odds", pairs))
        )

    def replicate_z(self, pairs: Ints, rng: np.random.Generator) -> Floats:
        """Return the z scores of a new recording of the same graph."""
        if (self._places[pairs] < 0).any():
            return super().replicate_z(pairs, rng)
        return rng.normal(self._drawn("partial", pairs) / self.error[pairs, None])

    def replicated_correlations(self, index: int, levels: Floats) -> Floats:
        """Return quantiles of the program's own replicates, as (levels, pairs)."""
        if not self._is_own(index):
            return super().replicated_correlations(index, levels)
        return np.quantile(self._drawn("correlation_rep", self.data.locate(index)[1]), levels, 1)


class ZLikelihood(Likelihood):
    """Of the z scores. The graph that they show is that of the pairs which stand out."""

    variable = column = "z"
    dtype = np.float32
    logits: SignalsLogits

    def __init__(self, logits: SignalsLogits) -> None:
        super().__init__(logits)
        self.observed = logits.estimate / logits.error
        self.data = logits.data.with_labels(self.links(self.observed))

    def terms(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their log likelihoods until all are done."""
        if self.logits.specification.program:
            raise InputError(
                "Your own program has one likelihood for a whole graph, so no pair can be left out "
                "of it. Use posterior_check."
            )
        for block in in_blocks(pairs, len(self.draws)):
            yield block, self.logits.log_likelihoods(block)

    def replicate(self, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of these pairs under each draw, as (draws, pairs)."""
        check_memory(len(pairs), len(self.draws))
        blocks = in_blocks(pairs, len(self.draws))
        return np.hstack([self.logits.replicate_z(b, rng).T.astype(self.dtype) for b in blocks])

    def links(self, values: np.ndarray) -> np.ndarray:
        """Return which z scores stand out."""
        return np.abs(values) > STANDS_OUT

    def correlations(self, index: int, levels: Floats) -> Floats:
        """Return a graph's correlations, and then these quantiles of their replicates."""
        observed = evidence_in(self.data)[index].sample.correlation
        return np.vstack([observed, self.logits.replicated_correlations(index, levels)])
