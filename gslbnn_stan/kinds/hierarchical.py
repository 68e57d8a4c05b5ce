"""The model in which each graph has its own theta, delta and b."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.graph_data import GraphData
from ..dpg.accelerator import METRIC_WARMUP
from ..dpg.network import Network
from ..dpg.population import (
    PRIOR_TAU,
    THETAS,
    Approximation,
    approximate,
    cholesky_factor,
    quadratics,
)
from ..dpg.tabulated_program import TabulatedProgram
from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.diagnosis import Audit, TableCheck
from ..sampling.draws import PARAMETERS, PER_GRAPH, Dimensions, Draws
from ..sampling.driver import Run, run_once, sample
from ..sampling.methods import Settings, Start
from ..support import Floats
from ..support.errors import InputError
from ..support.parallel import thread_map
from .logits import Logits
from .network_logits import GraphwiseLogits, with_own_parameters
from .pooled import PooledModel
from .specification import Specification

_REPORTED = {"tau", "L_omega", *PER_GRAPH}
# Each draw is weighed by the exact likelihood of about so many labels, in at most so many tries.
_LABELS_WEIGHED = 60_000
_MOST_TRIES = 12
# In nats: the largest standard deviation of the log weights.
_WEIGHT_TOLERANCE = 0.6


class HierarchicalModel(PooledModel):
    """The logarithms of each graph's own theta, delta and b come from a common normal."""

    program = "varying"
    required = (*PARAMETERS, "theta_graph")
    # A graph's own labels shape its predictions.
    loo_units = ("pair",)
    sections = ("Parameters", "Each graph's parameters", *PooledModel.sections[1:])
    # Each graph has a bent ridge of its own.
    adapt_delta = acceptance.CURVED

    @cached_property
    def _approximation(self) -> Approximation:
        owner = self.data.graph_of(self.data.labelled_pairs)
        return approximate(self.posterior, self.marginal, owner)

    @property
    def dimensions(self) -> Dimensions:
        """The names along its vectors."""
        by_graph = dict.fromkeys(PER_GRAPH, ("graph", [graph.name for graph in self.data]))
        return {**super().dimensions, "tau": ("parameter", PARAMETERS), **by_graph}

    @property
    def sampler_data(self) -> dict[str, Any]:
        """The data of ``varying.stan`` beyond those of ``gslbnn.stan``."""
        return {"guess": self._approximation.guess, "prior_tau": PRIOR_TAU}

    def data_at(self, log_knots: Floats) -> dict[str, Any]:
        """Return the program's data, given a row of knots for each graph or one for all."""
        return super().data_at(np.broadcast_to(log_knots, (len(self.data), log_knots.shape[-1])))

    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the program's data."""
        return self.data_at(np.empty(0) if exact else self._approximation.log_knots)

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return one start per chain."""
        return self._approximation.starts(chains, seed)

    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations."""
        return METRIC_WARMUP

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Sum the graphs' parameters out. Only the exact evaluation samples them all."""
        if settings.method != "nuts":
            raise InputError("Only NUTS can fit parameters that vary. Leave out the method.")
        values = self.stan_inits(settings.chains or 1, settings.seed)
        guess = self._approximation
        if settings.exact:
            starts = [Start(each, "diag_e") for each in values]
            table = TabulatedProgram(builtin_program(self.program), self.data_at)
            run = table.sample(guess.log_knots, settings, lambda _: starts, self.adapt_delta)
        else:
            starts = [Start(each, guess.covariance) for each in values]
            # The normal approximation may be far off along a flat ridge, and a short run is not.
            short = replace(
                settings, chains=2, warmup=150, draws=150, adapt_delta=0.8, max_treedepth=6
            )
            rough = guess.draws(np.random.default_rng(0), 200)
            pilot = self._run_marginalised((starts * 2)[:2], short, 0, rough)
            run = sample(
                lambda tried, refinement, last: self._run_marginalised(
                    starts, tried, refinement, (last or pilot).draws
                ),
                settings,
                acceptance.NORMAL,
            )
        audit = Audit(run.check, (), self.layer_gap[0], None, ())
        return run.without({*run.draws.extra} - _REPORTED), audit, self.specification

    def _run_marginalised(
        self, starts: list[Start], settings: Settings, refinement: int, near: Draws
    ) -> Run:
        """Run ``marginalised.stan``, with its quadratics made for populations like these draws."""
        spread = near["tau"][:, :, None] * near["L_omega"]
        logs = np.hstack([np.log(near.points[:, :3]), near.beta])
        centre = logs.mean(axis=0)
        covariance = np.cov(logs.T)
        covariance[:3, :3] += (spread @ spread.swapaxes(1, 2)).mean(axis=0)
        owner = self.data.graph_of(self.data.labelled_pairs)

        def expand(index: int) -> tuple[Floats, ...]:
            graph = self.data.graphs[index]
            design = self.posterior.design[:, owner == index]
            depth = self.specification.depth
            layers = self.specification.layers
            network = Network(graph.distances, [graph.size], depth, layers)
            return quadratics(network, graph.labels, design, centre, covariance)

        found = thread_map(expand, range(len(self.data)), at_most=1, stage="Expanding likelihoods")
        at, width, height, slope, curvature = map(np.concatenate, zip(*found, strict=True))
        tries = int(np.clip(_LABELS_WEIGHED // len(owner), 1, _MOST_TRIES)) * 2**refinement
        data = self.data_at(np.empty(0)) | {
            "K": THETAS,
            "at": at,
            "at_beta": centre[3:],
            "width": width,
        }
        data |= {"height": height, "slope": slope, "curvature": curvature.swapaxes(0, 1)}
        run = run_once(builtin_program("marginalised"), data | {"tries": tries}, settings, starts)
        error = float(run.draws["log_weight"].std())
        check = TableCheck(THETAS, refinement, len(run.draws), error, 0.0, 0, (), _WEIGHT_TOLERANCE)
        return replace(_corrected(run), check=check)

    def _logits(self, data: GraphData, draws: Draws, seed: int) -> Logits:
        own = with_own_parameters(draws, self.data, data, seed)
        return GraphwiseLogits(data, self.specification, own)

    def _prior_draws(self, count: int, rng: np.random.Generator) -> Draws:
        draws = super()._prior_draws(count, rng)
        tau = rng.gamma(2, np.divide(PRIOR_TAU, 2), (count, 3))
        # The partial correlations of LKJ(2) are betas.
        partials = 2 * rng.beta([2.5, 2.5, 2], [2.5, 2.5, 2], (count, 3)) - 1
        roots = np.array([cholesky_factor(np.arctanh(each)) for each in partials])
        normal = tau[:, :, None] * roots @ rng.standard_normal((count, 3, len(self.data)))
        own = (draws.points[:, :3, None] * np.exp(normal)).swapaxes(0, 1)
        return draws.including(tau=tau, L_omega=roots, **dict(zip(PER_GRAPH, own, strict=True)))


def _corrected(run: Run) -> Run:
    """Return the run after a Metropolis step that takes each draw as a proposal with its weight.

    A refused draw repeats the one before, so poor weights show in R-hat and the effective size.
    """
    log_weight = run.draws["log_weight"]
    shape = run.statistics["log_lik_total"].shape
    log_uniform = np.random.default_rng(run.settings.seed).exponential(size=len(log_weight))
    kept = np.arange(len(log_weight))
    for i in kept[kept % shape[1] > 0]:
        kept[i] = i if log_weight[i] + log_uniform[i] > log_weight[kept[i - 1]] else kept[i - 1]
    draws = replace(run.draws.without(["log_weight"]).take(kept), chains=shape[0])
    log_lik = run.statistics["log_lik_total"].ravel()[kept].reshape(shape)
    return replace(run, draws=draws, statistics=run.statistics | {"log_lik_total": log_lik})
