"""One run of the built-in model: choose a program, run it, and test the table until it passes."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..cmdstan.build import Program, builtin_program
from ..cmdstan.methods import Start
from ..cmdstan.run import run_program, variables_of
from ..graphs.pairs import Floats
from ..spec.parameters import PARAMETERS, Draws
from ..spec.settings import Settings
from ..support import arviz_compat
from . import charts, coordinates, knots
from .attempts import Attempt, persist
from .audit import Audit, check_layers, check_modes, check_table, signal_warnings
from .conditional import Posterior
from .profile import Profile
from .result import Result, weigh
from .stan_data import (
    chart_data,
    charted_starts,
    likelihood_data,
    model_metric,
    model_starts,
    training_data,
)
from .tuning import tune

# Stan takes Laplace's Hessian from differences 6e-6 apart in z. The layers have corners, and
# a mode often sits on one. A chart stretched by this much makes that step about 0.7 posterior
# standard deviations, so the curvature is the posterior's and not the corner's.
_LAPLACE_STRETCH = 1.2e5


class _Runner:
    """Runs the model on one table, or on none. An earlier run's `points` widen the table."""

    def __init__(
        self,
        posterior: Posterior,
        profile: Profile,
        exact: bool,
        refinement: int,
        points: Floats | None,
    ) -> None:
        self.posterior, self.profile = posterior, profile
        self.refinement, self.points = refinement, points
        self.table = (
            None
            if exact
            else knots.place(posterior, profile, refinement=refinement, include=points)
        )

    @cached_property
    def _likelihood(self) -> dict[str, Any]:
        return likelihood_data(self.posterior, self.table, self.points)

    def _arrange(
        self, settings: Settings, repeated: bool
    ) -> tuple[Program, dict[str, Any], list[Start]]:
        """Return the program, its data and its starts. The model's own is run where it will do."""
        posterior, profile, table = self.posterior, self.profile, self.table
        finest, dimension = table.profile if table else profile, len(posterior.density.mu)
        tuning, beta_scale = tune(posterior, profile), posterior.prior.beta.scale
        trusted = tuning.keep_metric
        if settings.chains is None:
            # Stan's approximations start from a standard normal, so they need a chart.
            stretch = _LAPLACE_STRETCH if settings.method == "laplace" else 1.0
            chosen = charts.around_main_mode(profile, coordinates.of_prior(profile, beta_scale))
            chosen = replace(chosen, scale=stretch * chosen.scale)
            centre = {} if settings.method == "pathfinder" else {"z": np.zeros(dimension)}
            starts = [Start(centre, stretch=stretch)]
        elif repeated or tuning.charted:
            chosen = charts.cover(finest, coordinates.along_spine(finest, beta_scale))
            values = charted_starts(dimension, settings.chains, settings.seed)
            starts = [Start(each, np.eye(dimension), trusted) for each in values]
        else:
            data = training_data(posterior, table.knots if table else np.empty(0))
            data |= {"exact_beyond": 0, "pointwise": 0}
            metric = model_metric(posterior, finest)
            values = model_starts(posterior, finest, settings.chains, settings.seed)
            return builtin_program(), data, [Start(each, metric, trusted) for each in values]
        return builtin_program("charted"), self._likelihood | chart_data(chosen), starts

    def run(self, settings: Settings, repeated: bool) -> Attempt:
        program, data, starts = self._arrange(settings, repeated)
        columns = run_program(program, data, settings, starts, meanwhile=arviz_compat.load_for_fit)
        columns, pareto_k = weigh(columns, settings)
        found = variables_of(columns)
        draws = Draws.from_variables({n: found[n] for n in (*PARAMETERS, "beta") if n in found})
        check = None
        if self.table:
            given = self.table, self.refinement, draws.points, columns["log_lik"].ravel()
            check = check_table(self.posterior, self.profile, *given)
        return Attempt(program, settings, columns, draws, pareto_k, check)


def infer(posterior: Posterior, profile: Profile, settings: Settings) -> Result:
    """Run the method. It is repeated if the table fails its test, or NUTS struggles."""
    adapt_deltas, runner = tune(posterior, profile).adapt_deltas, None

    def attempt(tried: Settings, refinement: int, last: Attempt | None) -> Attempt:
        nonlocal runner
        if runner is None or refinement > runner.refinement:
            points = last.draws.points if last else None
            runner = _Runner(posterior, profile, settings.exact, refinement, points)
        is_open = settings.adapt_delta is None and not settings.exact
        repeated = is_open and tried.adapt_delta in adapt_deltas[1:]
        return runner.run(tried, repeated)

    run = persist(attempt, settings, adapt_deltas)
    layer_gap, layer_warnings = check_layers(posterior, profile)
    audit = Audit(
        table=run.check,
        modes=check_modes(profile, run.draws.theta),
        layer_gap=layer_gap,
        pareto_k=run.pareto_k,
        warnings=(*signal_warnings(posterior, profile), *layer_warnings),
    )
    return Result.of(run, audit)
