"""The paper's model: the unrolled network with one theta, delta and b, learned from labels."""

from __future__ import annotations

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import chdtrc, expit, logit, xlogy

from ..data.checks import check_trainable
from ..data.graph import pair_ends
from ..data.graph_data import GraphData
from ..dpg.accelerator import Accelerator, check_modes, model_starts
from ..dpg.calibration import calibrate_prior
from ..dpg.conditional import Posterior
from ..dpg.likelihood import dyadic_inflation, log_odds
from ..dpg.marginal import Marginal, find_marginal
from ..dpg.network import Network
from ..dpg.prior import Prior, PriorDensity
from ..dpg.solver import converged
from ..dpg.tabulation import place
from ..sampling import acceptance
from ..sampling.diagnosis import Audit
from ..sampling.draws import PARAMETERS, PER_GRAPH, Draws
from ..sampling.driver import Run
from ..sampling.methods import Settings
from ..signals.evidence import with_evidence
from ..support import Floats
from ..support.errors import InputError, warn
from .covariates import design_matrix, learn_covariates
from .kind import Exported, Kind
from .logits import Likelihood, Logits
from .network_logits import GraphwiseLogits, NetworkLogits
from .specification import Specification
from .transfer import Request, carry_over, check_alike, check_comparable

if TYPE_CHECKING:
    import xarray as xr

_GUIDE = """\
data.json      its data: {evaluation}
pairs.csv      the pair in each position of `distance`, counted from 1; a blank label is unknown

The parameters are theta, delta, b and beta. log_lik is the total. With "pointwise" at 1 in
data.json (it is {pointwise}), log_lik_pair and label_rep have a value for each labelled pair.

`gslbnn fit` fits the table to an edit's posterior. Run from here, an edit that moves theta beyond
the knots is still right, but slow.
"""
_SEVERAL_MODES = """
This posterior has several modes in theta. The chains start in different ones and cannot cross, so
R-hat will be high. `gslbnn fit` weighs the modes, with a program of its own.
"""
# Layers count as converged when their weights are this close, relatively, to the minimiser.
_CONVERGED_GAP = 0.05
_SOLVER_TOLERANCE = 1e-4
_PRIOR_CONFLICT_SDS = 3.5
# Labels are inverted if this much more of the edges than of the others lie beyond the median.
_INVERTED_GAP = 0.2
_PAIRS_FOR_MEDIAN = 100_000
# In log odds: a factor of 1.5.
_FAR_FROM_BELIEF = 0.4
_FEWEST_GRAPHS = 3
_LEVEL = 0.001
# Random graphs of one family differ too, and with noisy signals have up to this much excess.
_EXCESS = 3.2
# Pointwise output is on by default for up to this many labels: about 200 MB a chain.
_MOST_POINTWISE = 10_000


class PooledModel(Kind):
    """All graphs share one theta, delta and b."""

    prior: Prior
    program = "gslbnn"
    parameters = PARAMETERS
    #: What an edit of its program must keep, and where NUTS then starts.
    required: ClassVar[tuple[str, ...]] = PARAMETERS
    adapt_delta = acceptance.SKEWED
    #: Whether other units of distance change nothing but theta.
    can_rescale = True
    sections: ClassVar[tuple[str, ...]] = (
        "Parameters",
        "Predictions",
        "Strengths",
        "Pairs to label next",
        "Cross-validation",
        "Scores",
        "Posterior check",
        "Prior",
        "Sensitivity to the prior",
        "Chains",
        "Methods",
        "How it was fitted",
    )
    reading = (
        "A larger theta prunes more pairs. Delta turns a pair's weight into log odds, and a "
        "pruned pair has log odds of minus b."
    )

    @classmethod
    def of(
        cls,
        data: GraphData,
        outline: Specification,
        sets: Collection[str],
        prior: Prior | None,
        belief: tuple[float, float] | None = None,
    ) -> PooledModel:
        """Complete a specification with the covariates' scaling, and calibrate the prior."""
        check_trainable(data.labels)
        if "evidence" in sets and not data.graphs[0].archive:
            data = with_evidence(data)
        scaling, design = learn_covariates(data, sets)
        depth = outline.depth
        layers = outline.layers
        prior = prior or calibrate_prior(data, density=belief, depth=depth, layers=layers)
        model = cls(data, None, prior, replace(outline, covariates=scaling))
        model.posterior = model._posterior_with(design)
        return model

    def _posterior_with(self, design: Floats) -> Posterior:
        network = Network.of(self.data, self.specification.depth, self.specification.layers)
        return Posterior(network, self.data.labels, design, self.prior)

    @cached_property
    def posterior(self) -> Posterior:
        """The pooled posterior in NumPy."""
        return self._posterior_with(design_matrix(self.data, self.specification.covariates))

    @cached_property
    def marginal(self) -> Marginal:
        """Its marginal over theta."""
        return find_marginal(self.posterior)

    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations."""
        return self._accelerator.warmup

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan, and measure the modes, the layers and what the labels say."""
        run = self._accelerator.sample(settings)
        known = (self.posterior, self.marginal)
        layer_gap, about_layers = self.layer_gap
        spread = excess_spread(self.data, self.specification, run.draws, self.posterior.design)
        modes = check_modes(self.marginal, run.draws.theta)
        found = signal_warnings(*known)
        audit = Audit(
            run.check, modes, layer_gap, run.pareto_k, (*found, *about_layers), (), spread
        )
        return self._widened(run), audit, self.specification

    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return how converged the layers are, and how accurate their table."""
        model = f"{self.specification}; {audit.layer_gap:.1%} away from converged"
        table = audit.table
        if table is None:
            return model, "exact"
        return (
            model,
            f"tabulated on {table.knots} knots, within {table.max_error:.2g} nats of exact",
        )

    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the program's data."""
        return self.data_at(np.empty(0) if exact else place(self.posterior, self.marginal).knots)

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return one start per chain."""
        return model_starts(self.posterior, self.marginal, chains, seed)

    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data with the table that passed the fit's check, or with none."""
        table = audit.table if audit else None
        if table and not table.passed:
            warn("The fit's table failed its check, so the export uses the exact evaluation.")
            exact = True
        if table and table.log_theta and not exact:
            data = self.data_at(np.reshape(table.log_theta, (-1, table.knots)).squeeze())
        else:
            data = self.stan_data(exact)
        guide = _GUIDE.format(
            evaluation="the exact evaluation" if exact else "the layers are tabulated over theta",
            pointwise=data["pointwise"],
        )
        pairs = self.data.pair_frame().assign(distance=self.data.distances, label=self.data.labels)
        ends = self.data.node_codes[1][pair_ends(self.data.sizes)]
        pairs[["first_node", "second_node"]] = ends + 1
        modes = _SEVERAL_MODES if len(self.marginal.modes()) > 1 else ""
        return Exported(data, pairs.astype({"label": "Int8"}), guide + modes)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Return the log odds that these graphs' pairs are edges, carried over where need be."""
        check_comparable(self.specification, data, request.extrapolate)
        scales = check_alike(self.data, data, request, can_rescale=self.can_rescale)
        if request.belief:
            return carry_over(self.data, data, self.specification, draws, request.belief)
        logits = self._logits(data, draws, request.seed)
        if (scales == 1).all():
            return logits
        own = {
            name: logits.draws.variables.get(name, draws[of][:, None]) * np.ones(len(data))
            for name, of in zip(PER_GRAPH, PARAMETERS, strict=True)
        }
        own[PER_GRAPH[0]] /= scales
        return GraphwiseLogits(data, self.specification, draws.including(**own))

    def _logits(self, data: GraphData, draws: Draws, seed: int) -> Logits:
        return NetworkLogits(data, self.specification, draws)

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of these graphs' labels."""
        check_comparable(self.specification, data)
        return Likelihood(self._logits(data, draws, seed))

    def prior_density(self) -> PriorDensity:
        """Return the prior of theta, delta, b and beta."""
        return PriorDensity(self.prior, len(self.specification.covariates))

    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Return the training labels' likelihood under so many draws from the prior."""
        return Likelihood(self._logits(self.data, self._prior_draws(count, rng), 0))

    def log_prior(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return the log density of each parameter's prior."""
        return Draws.from_points(self.prior_density().log_density(draws.points), draws.chains)

    def power_scaled(self, draws: Draws, statistics: xr.Dataset) -> tuple[Floats, Floats]:
        """Return the logarithms of theta, delta and b, then beta, and the log prior of those."""
        density = self.prior_density()
        normal = density.unconstrain(draws.points)
        return normal, -density.penalty(normal).sum(axis=1)

    def with_changes(self, data: GraphData, depth: int) -> Kind:
        """Return the same model for other labels, or with another depth."""
        outline = replace(self.specification, depth=depth)
        return self.of(data, outline, outline.built_in_sets, self.prior)

    @property
    def _accelerator(self) -> Accelerator:
        return Accelerator(self.posterior, self.marginal, self.data_at)

    @property
    def sampler_data(self) -> dict[str, Any]:
        """Any data of the program beyond those of ``gslbnn.stan``."""
        return {}

    def data_at(self, log_knots: Floats) -> dict[str, Any]:
        """Return the program's data with a table at these knots. Without any, it is exact."""
        network = self.posterior.network
        design = self.posterior.design
        return model_data(network, self.data, design, self.prior, log_knots) | self.sampler_data

    def _prior_draws(self, count: int, rng: np.random.Generator) -> Draws:
        return Draws.from_points(self.prior_density().draw(count, rng))

    def check_depth_matters(self) -> None:
        """Let depths be compared."""

    def _widened(self, run: Run) -> Run:
        """Return draws with the sandwich's spread, if the labels also serve as covariates.

        The likelihood is then a pseudo-likelihood, which counts each label several times.
        """
        draws = run.draws
        pairs = self.data.labelled_pairs
        density = self.posterior.density
        if "known-edges" not in self.specification.built_in_sets or len(draws) < 2:
            return run
        some = draws.thin(40)
        chance = expit(self._logits(self.data, some, 0)[pairs]).mean(axis=1)
        weights = self.posterior.every_row.weights(float(np.median(np.log(some.theta))))
        inputs = np.column_stack([weights, np.ones(len(pairs)), *self.posterior.design])
        scores = inputs * (self.posterior.labels - chance)[:, None]
        whitened = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)[0]
        widening = np.sqrt(dyadic_inflation(self.data, whitened))
        free = density.unconstrain(draws.points)
        wider = density.constrain(free.mean(axis=0) + widening * (free - free.mean(axis=0)))
        return replace(run, draws=draws.including(**Draws.from_points(wider).variables))

    @cached_property
    def layer_gap(self) -> tuple[float, list[str]]:
        """The layers' gap from convergence, and a warning if closing it would fit better."""
        return measure_layer_gap(self.posterior, self.marginal)

    def with_better_layers(self) -> Kind | None:
        """Return the same model with accelerated layers, if plain ones limit its fit."""
        if self.specification.layers != "plain" or not self.layer_gap[1]:
            return None
        outline = replace(self.specification, layers="accelerated")
        prior = self.prior
        if self._prior_is_calibrated():
            prior = replace(self._calibrated(outline.layers), origin=prior.origin)
        return self.of(self.data, outline, outline.built_in_sets, prior)

    def _calibrated(self, layers: str) -> Prior:
        depth = self.specification.depth
        return calibrate_prior(self.data, density=self.prior.density, depth=depth, layers=layers)

    def _prior_is_calibrated(self) -> bool:
        """Tell whether the prior is just what its belief gives, with no edit of the user's."""
        with suppress(InputError):  # A belief that these layers cannot reach gave no prior.
            if self.prior.density:
                calibrated = self._calibrated(self.specification.layers)
                return calibrated.stan_data() == self.prior.stan_data()
        return False


def check_edges_are_near(data: GraphData) -> None:
    """Refuse labels whose edges join distant nodes, which the network can never fit."""
    pairs = data.labelled_pairs
    is_edge = data.labels[pairs] == 1
    fewer = min(is_edge.sum(), (~is_edge).sum())
    if not fewer:
        return
    distances = data.distances[pairs]
    middle = np.median(distances[:: 1 + len(pairs) // _PAIRS_FOR_MEDIAN])
    gap = np.mean(distances[is_edge] > middle) - np.mean(distances[~is_edge] > middle)
    # The standard error of that gap is under one over the root of the smaller count.
    if gap > max(_INVERTED_GAP, 3 / np.sqrt(fewer)):
        raise InputError(
            "The labelled edges join nodes that are farther apart than the non-edges' are, and the "
            "network takes an edge to join near ones. Check that 1 means an edge. If the matrices "
            "are large for nodes that are alike, say --similarities. If linked signals move "
            "against each other, use --metric abs-correlation."
        )


def measure_layer_gap(posterior: Posterior, marginal: Marginal) -> tuple[float, list[str]]:
    """Return the layers' gap from convergence, and a warning if closing it would fit better."""
    network = posterior.network
    best = marginal.best
    pairs, limit = converged(network, best.log_theta, _SOLVER_TOLERANCE)
    own_pairs, own = network.active(best.log_theta)
    places = np.unique(np.append(pairs, own_pairs), return_inverse=True)[1]
    gap = float(np.linalg.norm(np.bincount(places, np.append(limit, -own))) / np.linalg.norm(limit))
    # Shallow layers push theta down to where they do converge, so a small gap proves little.
    # What counts is whether the converged network, there or at a larger theta, fits better.
    gain = -math.inf
    for step in range(8):
        if step:
            pairs, limit = converged(network, best.log_theta + step / 3, _SOLVER_TOLERANCE)
        found = posterior.regress(*posterior.with_weights(pairs, limit), [best.mode])[3]
        found -= best.log_lik
        if found < gain:
            break
        gain = found
    if gain < max(3.0, -0.03 * best.log_lik):
        return gap, []
    remedy = (
        "more depth" if network.layers == "accelerated" else "--layers accelerated or more depth"
    )
    far = f"are {gap:.0%} away from converged" if gap > _CONVERGED_GAP else "limit the fit"
    return gap, [
        f"The {network.depth} layers {far}: converged ones would lower the training loss by "
        f"about {gain / -best.log_lik:.0%}. Try {remedy}."
    ]


def signal_warnings(posterior: Posterior, marginal: Marginal) -> list[str]:
    """Return warnings about labels that say too little, or too much, and about prior conflict."""
    count = posterior.totals.sum()
    best = marginal.best
    rate = posterior.totals[1] / count
    base = float(xlogy(posterior.totals, [1 - rate, rate]).sum())
    found = []
    if _separable(posterior, marginal):
        found.append(
            "The labels are perfectly separable, so they only bound delta from below: its size "
            "is set by the prior, and so is how close the probabilities come to 0 and 1."
        )
    # By chance, two further parameters gain 4.6 nats once in a hundred times; each more adds one.
    elif best.log_lik - base < max(4.6 + len(posterior.design), -0.01 * base):
        found.append(
            f"The model does no better than the base rate of {rate:.3g}: in these labels, close "
            "pairs are not clearly more often edges. Check that small values mean similar nodes, "
            "try another transform or metric, or label more pairs."
        )
    if belief := posterior.prior.density:
        # Three standard errors keep a few labels from raising the alarm.
        nearest = min(max(rate, belief[0]), belief[1])
        gap = abs(logit(max(rate, 1e-9)) - logit(nearest))
        if gap > _FAR_FROM_BELIEF and gap**2 * count * nearest * (1 - nearest) > 9:
            found.append(
                f"The labels' density, {rate:.3g}, is far outside the belief of {belief[0]:.3g} "
                f"to {belief[1]:.3g}. Check the belief, and that no edges are missing from the "
                "labels: if only some edges are known, use --positives-only."
            )
    centre = np.append(best.log_theta, best.mode)
    prior = posterior.density
    # The distance at which a normal prior would be as far below its peak.
    distance = (np.sign(centre - prior.mu) * np.sqrt(2 * prior.penalty(centre)))[:3]
    for name, sds in zip(PARAMETERS, distance, strict=True):
        if abs(sds) > _PRIOR_CONFLICT_SDS:
            found.append(
                f"The data put {name} {abs(sds):.1f} standard deviations "
                f"{'above' if sds > 0 else 'below'} its prior's centre. Check the belief, and that "
                "the prior was made for distances in these units."
            )
    return found


def _separable(posterior: Posterior, marginal: Marginal) -> bool:
    for index in np.flatnonzero(marginal.drop < 2) if posterior.totals.all() else ():
        at = marginal.conditionals[index]
        rows, weights = posterior.at(at.log_theta)
        logits = rows.logits(weights, posterior.coefficients(at.mode))
        # A pruned pair has the lowest logit of all.
        lowest_edge = -np.inf if rows.pruned[1] else logits[rows.labels == 1].min()
        if lowest_edge > logits[rows.labels == 0].max(initial=-np.inf):
            return True
    return False


def excess_spread(
    data: GraphData, specification: Specification, draws: Draws, design: Floats
) -> float | None:
    """Return `Audit.excess_spread`. The `design` is of the labelled pairs."""
    known = data.labelled_pairs
    owner = np.unique(data.graph_of(known), return_inverse=True)[1]
    if owner.max() + 1 < _FEWEST_GRAPHS:
        return None
    points = draws.points
    # A real draw near the middle: the mean of a bent posterior may lie outside it.
    at = points[
        (np.abs(points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)).sum(1).argmin()
    ]
    weights = Network.of(data, specification.depth, specification.layers).weights(np.log(at[0]))
    chance = expit(log_odds(weights[known], design, at[1], at[2], at[3:]))
    variance = np.bincount(owner, chance * (1 - chance)) + 0.25
    misses = np.bincount(owner, data.labels[known] - chance)
    misses -= variance * misses.sum() / variance.sum()
    total = float((misses**2 / variance).sum())
    freedom = len(misses) - 1
    if total < _EXCESS * freedom or chdtrc(freedom, total) > _LEVEL:
        return None
    return math.sqrt(total / freedom)


def model_data(
    network: Network, data: GraphData, design: Floats, prior: Prior, log_knots: Floats
) -> dict[str, Any]:
    """Return the data of ``gslbnn.stan``, given the labelled pairs' covariates and any knots."""
    pairs = data.labelled_pairs
    names, codes = data.node_codes
    first_node, second_node = codes[pair_ends(data.sizes, pairs)].T + 1
    return {
        "G": len(data),
        "nodes": data.sizes,
        "P": len(data.distances),
        "distance": data.distances,
        "L": len(pairs),
        "labelled": pairs + 1,
        "graph": data.graph_of(pairs) + 1,
        "node_count": len(names),
        "first_node": first_node,
        "second_node": second_node,
        "label": data.labels[pairs].astype(int),
        "J": len(design),
        "x": design.T if len(design) else [],
        "depth": network.depth,
        "accelerated": int(network.layers == "accelerated"),
        "K": log_knots.shape[-1],
        "knots": np.exp(log_knots),
        "exact_beyond": 1,
        **prior.stan_data(),
        "pointwise": int(len(pairs) <= _MOST_POINTWISE),
    }
