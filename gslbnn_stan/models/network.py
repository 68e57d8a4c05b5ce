"""The paper's model: the unrolled network, learned from edges and non-edges."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cmdstan.sources import stan_code
from ..data.graph_data import GraphData
from ..dpg.covariates import design_matrix, learn_covariates
from ..dpg.network import Network
from ..evidence.scores import with_evidence
from ..graphs.checks import check_trainable
from ..graphs.pairs import Floats
from ..inference import knots
from ..inference.audit import Audit
from ..inference.conditional import Posterior
from ..inference.extended import infer_extended
from ..inference.profile import Profile, scan
from ..inference.result import Result
from ..inference.run import infer
from ..inference.stan_data import model_starts, training_data
from ..inference.tuning import STEP_SIZE_WARMUP, tune
from ..inference.varying import Approximation, approximate, from_population_prior
from ..predictive.generated import GeneratedLogits, check_predictable
from ..predictive.graphwise import GraphwiseLogits, with_own_parameters
from ..predictive.likelihood import Likelihood
from ..predictive.logits import Logits, NetworkLogits
from ..predictive.shift import check_comparable, shift_warnings
from ..predictive.spread import spread_warnings
from ..predictive.transfer import carry_over
from ..spec.calibration import calibrate_prior
from ..spec.parameters import PARAMETERS, Draws
from ..spec.prior import Prior
from ..spec.prior_density import PriorDensity
from ..spec.settings import Settings
from ..spec.specification import Specification
from ..support.errors import InputError, warn
from .kind import Exported, Kind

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
_RIVALS = """
This posterior has rival modes in theta. The chains start in different ones and cannot cross, so
R-hat will be high. `gslbnn fit` weighs the modes, with a program of its own.
"""


class NetworkModel(Kind):
    """Its parameters are pooled or vary by graph, and its program is ours or the user's."""

    prior: Prior
    parameters = PARAMETERS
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
    ) -> NetworkModel:
        """Complete a specification with the covariates' scaling, and calibrate the prior."""
        check_trainable(data.labels)
        data = with_evidence(data) if "evidence" in sets else data
        scaling, design = learn_covariates(data, sets)
        depth, layers = outline.depth, outline.layers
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
    def profile(self) -> Profile:
        """Its scan over theta."""
        return scan(self.posterior)

    @cached_property
    def _approximation(self) -> Approximation:
        return approximate(self.posterior, self.profile)

    @property
    def warmup(self) -> int:
        """The default number of warm-up iterations."""
        if self.specification.varying:
            return STEP_SIZE_WARMUP
        return tune(self.posterior, self.profile).warmup

    def infer(self, settings: Settings) -> tuple[Result, Specification]:
        """Run Stan. The specification comes back with what was found out about the program."""
        specification, scanned = self.specification, (self.posterior, self.profile)
        if specification.program or specification.varying:
            guess = self._approximation if specification.varying else None
            return infer_extended(
                self.data, specification, scanned, guess, self.stan_file, settings
            )
        result = infer(*scanned, settings)
        found = spread_warnings(self.data, specification, result.draws, self.posterior.design)
        return result.with_warnings(found), specification

    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return how converged the layers are, and how accurate their table."""
        model, table = (
            f"{self.specification}; {audit.layer_gap:.1%} away from converged",
            audit.table,
        )
        if table is None:
            return model, "exact"
        return (
            model,
            f"tabulated on {table.knots} knots, within {table.max_error:.2g} nats of exact",
        )

    def stan_code(self) -> str:
        """Return the built-in program."""
        return stan_code("varying") if self.specification.varying else stan_code()

    def stan_data(self, exact: bool, refinement: int) -> dict[str, Any]:
        """Return the program's data."""
        if exact:
            return self._data_at(np.empty(0))
        if self.specification.varying:
            return self._data_at(self._approximation.log_knots)
        return self._data_at(knots.place(self.posterior, self.profile, refinement=refinement).knots)

    def _data_at(self, log_knots: Floats) -> dict[str, Any]:
        user, extra = self.specification.program, {}
        if self.specification.varying:
            log_knots = log_knots.reshape(len(self.data), log_knots.size // len(self.data))
            extra = self._approximation.stan_data()
        return training_data(self.posterior, log_knots) | extra | (user.data if user else {})

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return one start per chain."""
        if self.specification.varying:
            return self._approximation.starts(chains, seed)
        return model_starts(self.posterior, self.profile, chains, seed)

    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data with the table that passed the fit's check, or with none."""
        table = audit.table if audit else None
        if table and not table.passed:
            warn("The fit's table failed its check, so the export uses the exact evaluation.")
            exact = True
        if table and table.log_theta and not exact:
            data = self._data_at(np.array(table.log_theta))
        else:
            data = self.stan_data(exact, table.refinements if table else 0)
        guide = _GUIDE.format(
            evaluation="the exact evaluation" if exact else "the layers are tabulated over theta",
            pointwise=data["pointwise"],
        )
        pairs = self.data.pair_frame().assign(distance=self.data.distances, label=self.data.labels)
        rivals = _RIVALS if len(self.profile.modes()) > 1 else ""
        return Exported(data, pairs.astype({"label": "Int8"}), guide + rivals)

    def predictor(
        self, data: GraphData, draws: Draws, belief: tuple[float, float] | None, seed: int
    ) -> Logits:
        """Return the log odds that these graphs' pairs are edges. Warn if they are unusual."""
        specification = self.specification
        check_comparable(specification, data)
        carried_over = belief is not None or specification.varying
        for message in shift_warnings(self.data, data, carried_over=carried_over):
            warn(message)
        if belief is None:
            return self._logits(data, draws, seed)
        if (user := specification.program) and not user.same_likelihood:
            raise InputError(
                f"A belief carries the built-in likelihood over, and {user.name} has another. "
                "Leave out --density and --degree."
            )
        return carry_over(self.data, data, specification, draws, belief)

    def _logits(self, data: GraphData, draws: Draws, seed: int) -> Logits:
        specification = self.specification
        if specification.program and not specification.program.same_likelihood:
            check_predictable(specification, draws, self.data, data)
            return GeneratedLogits(data, specification, draws, self.prior)
        if specification.varying:
            draws = with_own_parameters(draws, self.data, data, seed)
            return GraphwiseLogits(data, specification, draws)
        return NetworkLogits(data, specification, draws)

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of these graphs' labels."""
        check_comparable(self.specification, data)
        return Likelihood(self._logits(data, draws, seed))

    def prior_density(self) -> PriorDensity:
        """Return the prior, or refuse a model whose own Stan program may state another."""
        if user := self.specification.program:
            raise InputError(
                f"The prior is whatever {user.name} states, so the package cannot draw from it or "
                "weigh it. To see it, run the exported program without its statement about label."
            )
        return PriorDensity(self.prior, len(self.specification.covariates))

    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Return the training labels' likelihood under so many draws from the prior."""
        draws = Draws.from_points(self.prior_density().draw(count, rng))
        if not self.specification.varying:
            return Likelihood(NetworkLogits(self.data, self.specification, draws))
        draws = from_population_prior(draws, len(self.data), rng)
        return Likelihood(GraphwiseLogits(self.data, self.specification, draws))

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
        user = self.specification.program
        outline = replace(self.specification, depth=depth, program=user and user.unexamined())
        return NetworkModel.of(data, outline, self.specification.built_in_sets, self.prior)

    def loo_units(self) -> tuple[str, ...]:
        """Return only pairs if a graph's own labels shape its predictions."""
        own_labels = self.specification.varying or "known-edges" in self.specification.built_in_sets
        return ("pair",) if own_labels else ("graph", "pair")
