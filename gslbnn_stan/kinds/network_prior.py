"""The model without labels, under the prior that the unrolled network makes of other distances."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaln, expit, logit, logsumexp

from ..data.graph import PRIOR_DISTANCES, Graph
from ..data.graph_data import GraphData
from ..dpg.calibration import calibrate_prior, degree_per_density
from ..dpg.layers import DEFAULT_DEPTH
from ..dpg.network import Network
from ..dpg.prior import Belief, Prior, PriorDensity
from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.draws import Draws
from ..sampling.driver import Run, sample_program
from ..sampling.methods import Settings, Start
from ..signals.distances import as_network_input, check_other_source, covariates_from
from ..signals.evidence import with_evidence
from ..signals.normal_means import (
    PARAMETERS,
    SpikeAndSlab,
    bin_numbers,
    binned,
    constrained,
    posterior_mode,
    unconstrained,
)
from ..signals.sampler import starts_around
from ..support import Floats
from ..support.errors import InputError
from .covariates import design_matrix, learn_covariates
from .logits import Likelihood, in_blocks
from .methods import Paragraph
from .sampled_pairs import weighted_sample
from .signals import SignalsModel
from .signals_logits import SignalsLogits
from .specification import Specification
from .transfer import Request, check_alike

if TYPE_CHECKING:
    import xarray as xr

# With no belief, a node has about three edges, as it does without distances.
_USUAL_DEGREES = (1.5, 6.0)
# The knots reach so many standard deviations of log theta's prior either way, in these steps.
_REACH = 3.5
_KNOT_STEP = 0.15
# Stan is given at least so many pairs, and a few more of a large graph.
_SAMPLE = 350
_WARMUP = 200
# The beta prior of the ceiling, as in the programs.
_CEILING = np.array([6, 2])
_DRAWS_COMPARED = 200
# A smaller gain, in nats, is no more than the further parameters could bring by chance.
_LEAST_GAIN = 4


class NetworkPriorModel(SignalsModel):
    """A pair's prior is ``ceiling * inv_logit(delta * weight - b + x @ beta)``."""

    prior: Prior
    parameters = ("theta", "delta", "b", "size")
    reading = (
        "A pair's prior log odds of an edge are delta times the network's weight at theta, less b. "
        "The probability is then multiplied by ceiling, so that no edge is certain beforehand. "
        f"Edge_share is its mean. {SignalsModel.reading.partition('. ')[2]}"
    )
    sections = (*SignalsModel.sections[:2], "Distances", *SignalsModel.sections[2:])

    @classmethod
    def of(cls, data: GraphData, outline: Specification, belief: Belief) -> NetworkPriorModel:
        """Score the signals, and calibrate the network's prior on the distances."""
        if outline.lags:
            raise InputError("--distances cannot be combined with --lags. Leave one out.")
        check_other_source(data)
        data = with_evidence(data, outline.factors)
        places = as_network_input(data)
        unit = degree_per_density(data)
        usual = min(0.25, _USUAL_DEGREES[0] / unit), min(0.7, _USUAL_DEGREES[1] / unit)
        network: dict[str, Any] = {"depth": DEFAULT_DEPTH, "layers": "accelerated"}
        prior = calibrate_prior(places, density=belief.density or usual, **network)
        outline = replace(
            outline,
            **network,
            covariates=learn_covariates(places, ())[0],
            supervision="signals and distances",
            uses_signals=True,
        )
        model = cls(data, data, replace(prior, density=belief.density), outline)
        model._network_input = places
        return model

    @cached_property
    def _network_input(self) -> GraphData:
        return as_network_input(self.data)

    @property
    def _log_knots(self) -> Floats:
        reach = _REACH * self.prior.theta.sigma
        return self.prior.theta.mu + np.arange(-reach, reach + _KNOT_STEP, _KNOT_STEP)

    @cached_property
    def _flat_mode(self) -> tuple[Floats, Floats]:
        """The mode of the model without distances, and Laplace's covariance there."""
        return posterior_mode(*self._estimates(), self.hyperprior)

    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations."""
        return super().warmup(settings) if self._is_whole(settings) else _WARMUP

    def _sample_parameters(self, settings: Settings) -> Run:
        """Run ``stan/network_prior.stan`` on the pairs that say most, and a sample of the rest."""
        estimate, error = self._estimates()
        network = Network.of(
            self._network_input, self.specification.depth, self.specification.layers
        )
        network.duals(self._log_knots)
        design = design_matrix(self._network_input, self.specification.covariates)
        flat = SpikeAndSlab(constrained(self._flat_mode[0]))
        log_odds = (flat.prior_log_odds + flat.log_bayes_factor(estimate, error))[:, 0]
        weight = network.weights(self.prior.theta.mu)
        importance = expit(log_odds) + weight / max(weight.sum(), 1e-12) * expit(log_odds).sum()
        size = _SAMPLE + min(len(estimate) // 20, 1200)
        # Each half unit of z keeps its number of pairs, from which the slab is learned.
        levels = np.round(2 * estimate / error).clip(-10, 10)
        pairs, count = weighted_sample(size, importance, levels, self._network_input.distances)
        bins = binned(estimate[pairs], error[pairs])
        numbers = bin_numbers(estimate[pairs], error[pairs])
        data: dict[str, Any] = {
            "B": len(bins.count),
            "estimate": bins.estimate,
            "error": bins.error,
            "P": len(pairs),
            "bin": np.unique(numbers, return_inverse=True)[1] + 1,
            "count": count,
            "K": len(self._log_knots),
            "knots": np.exp(self._log_knots),
            "table": np.transpose([network.weights(knot)[pairs] for knot in self._log_knots]),
            "J": len(design),
            "x": design.T[pairs] if len(design) else [],
            **self.prior.stan_data(),
        }
        values = starts_around(*self._flat_mode, settings.chains or 1, settings.seed)
        # The distances hardly matter at the start.
        coordinates = {"log_theta": self.prior.theta.mu, "delta": 1.0}
        starts = [Start(v | coordinates | {"free_b": -logit(v["edge_share"])}) for v in values]
        program = builtin_program("network_prior")
        run = sample_program(program, data, settings, starts, acceptance.CURVED)
        return run.without(["log_theta", "free_b"])

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return starts for the whole model, at which the distances hardly matter."""
        network = {
            "theta": np.exp(self.prior.theta.mu),
            "delta": np.exp(self.prior.delta.mu - 2 * self.prior.delta.sigma),
            "ceiling": 0.75,
            "b": np.exp(self.prior.b.mu - self.prior.b.sigma),
        }
        return [each | network for each in super().stan_inits(chains, seed)]

    def _sample_whole(self, settings: Settings) -> Run:
        """Sample it, and put the pairs' mean prior probability in place of the idle parameter."""
        run = super()._sample_whole(settings)
        network = SignalsLogits(self.data, self.specification, run.draws).network
        assert network
        share = expit(network.dense()).mean(axis=0)
        return replace(run, draws=run.draws.including(edge_share=share))

    def _network_data(self) -> dict[str, Any]:
        design = design_matrix(self._network_input, self.specification.covariates)
        return {
            "has_network": 1,
            "distance": self._network_input.distances,
            "J": len(design),
            "x": design.T if len(design) else [],
            "depth": self.specification.depth,
            "accelerated": 1,
            "knot_count": len(self._log_knots),
            "knots": np.exp(self._log_knots),
            **self.prior.stan_data(),
        }

    def prepared(self, data: GraphData) -> GraphData:
        """Return the graphs with their evidence and distances. The fit's own nodes need none."""
        if data is self.data:
            return data
        if PRIOR_DISTANCES in data.graphs[0].covariates:
            check_other_source(data)
        data = super().prepared(data)
        return replace(data, graphs=tuple(map(self._with_covariates, data)))

    def _with_covariates(self, graph: Graph) -> Graph:
        if graph.covariates.keys() >= self.data.graphs[0].covariates.keys():
            return graph
        known = covariates_from(self.data, graph)
        if known is None:
            raise InputError(
                f"The fit has no one set of distances for the nodes of {graph.name!r}. Give theirs "
                "with --distances (distances=), in the fit's units, and any --covariates."
            )
        return replace(graph, covariates={**known, **graph.covariates})

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> SignalsLogits:
        """Return the log odds that these graphs' pairs are edges, or refuse another unit."""
        if request.belief:
            raise InputError("With distances, give the belief to the fit instead.")
        data = self.prepared(data)
        check_alike(self._network_input, as_network_input(data), request, can_rescale=False)
        return super().predictor(data, draws, replace(request, extrapolate=True))

    def gain(self, draws: Draws) -> tuple[float, float]:
        """Return by how many nats the distances predict the estimates better, and its error.

        Each pair is left out in turn, by importance sampling, with the distances and without.
        """
        estimate, error = self._estimates()
        logits = SignalsLogits(self.data, self.specification, draws.thin(_DRAWS_COMPARED))
        rng = np.random.default_rng(0)
        flat = rng.multivariate_normal(*self._flat_mode, len(logits.draws))[:, 0]
        assert logits.network
        gains = []
        for pairs in in_blocks(np.arange(len(estimate)), len(logits.draws)):
            given = estimate[pairs], error[pairs]
            # The two models share a slab, so that only their priors differ.
            log_bayes_factor = SpikeAndSlab(logits.draws.variables).log_bayes_factor(*given)
            with_distances = _left_out(logits.network[pairs], log_bayes_factor)
            gains.append(with_distances - _left_out(flat, log_bayes_factor))
        each = np.concatenate(gains)
        return float(each.sum()), float(each.std() * np.sqrt(len(each)))

    def remarks(self, draws: Draws) -> list[str]:
        """Say whether the distances helped, and what size counts as negligible."""
        if self.specification.program:
            return []
        gain, error = self.gain(draws)
        verdict = "helped" if gain > max(2 * error, _LEAST_GAIN) else "did not help"
        if _LEAST_GAIN < gain <= 2 * error:
            verdict = "may have helped"
        return [
            *super().remarks(draws),
            f"The distances {verdict}: with them, the log probability of pairs that are left out "
            f"changes by {gain:+.1f} nats (standard error {error:.1f}).",
        ]

    def methods(self, draws: Draws, settings: Settings) -> Paragraph:
        """Return the model, its priors and its computation, for a paper."""
        return [*super().methods(draws, settings), *self.remarks(draws)[1:]]

    @property
    def share_stated(self) -> str:
        """The sentences about the prior probability of an edge."""
        covariates = ", ".join(self.specification.covariate_names)
        terms = f", plus linear terms in {covariates}" if covariates else ""
        return (
            "It was c/(1 + exp(b - δw)), with c ~ beta(6, 2), where w is the pair's weight from an "
            f"unrolled dual proximal gradient network of {self.specification.depth} accelerated "
            "layers at θ, on distances from another source (Wasserman and Mateos, 2024)"
            f"{terms}. Their priors were "
            f"{self.prior}."
        )

    @property
    def _density(self) -> PriorDensity:
        return PriorDensity(self.prior, len(self.specification.covariates))

    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Return the likelihood of the z scores under draws from the prior."""
        self._check_prior_known()
        draws = Draws.from_points(self._density.draw(count, rng))
        draws = draws.including(ceiling=rng.beta(_CEILING[0], _CEILING[1], count))
        return self.likelihood(self.data, draws.including(**self.hyperprior.draw(count, rng)), 0)

    def log_prior(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return the log density of each parameter's prior."""
        slab = self._log_prior_of_the_rest(draws, statistics)
        network = Draws.from_points(self._density.log_density(draws.points), draws.chains)
        return network.including(**slab.variables)

    def power_scaled(self, draws: Draws, statistics: xr.Dataset) -> tuple[Floats, Floats]:
        """Return the parameters, unconstrained, and their log prior."""
        network = self._density.unconstrain(draws.points)
        slab = self._log_prior_of_the_rest(draws, statistics).scalars.sum(axis=1)
        log_prior = slab - self._density.penalty(network).sum(axis=1)
        others = dict(zip(PARAMETERS, unconstrained(draws.variables).T, strict=True))
        others["ceiling"] = logit(draws["ceiling"])
        return np.column_stack(
            [network, *(others[n] for n in draws.extra if n in others)]
        ), log_prior

    def _log_prior_of_the_rest(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return that of the spike, the slab and the ceiling, on their unconstrained scales."""
        ceiling = _CEILING @ np.log([draws["ceiling"], 1 - draws["ceiling"]]) - betaln(*_CEILING)
        return (
            super().log_prior(draws, statistics).without(["edge_share"]).including(ceiling=ceiling)
        )


def _left_out(prior_log_odds: Floats, log_bayes_factor: Floats) -> Floats:
    """Return each pair's log predictive density over the spike's, up to a constant."""
    log_ratios = np.logaddexp(0, prior_log_odds + log_bayes_factor) - np.logaddexp(
        0, prior_log_odds
    )
    return -logsumexp(-log_ratios, axis=1)
