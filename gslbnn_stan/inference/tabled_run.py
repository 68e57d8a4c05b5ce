"""Running a program whose posterior NumPy does not know. Stan itself checks the table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..cmdstan.build import Program
from ..cmdstan.evaluate import log_density
from ..cmdstan.methods import Start
from ..cmdstan.run import run_program, variables_of
from ..graphs.pairs import Floats
from ..spec.parameters import PARAMETERS, Draws
from ..spec.settings import Settings
from ..support.errors import InputError
from .attempts import Attempt, persist
from .audit import Audit, TableCheck, draws_to_check
from .conditional import Posterior
from .result import Result, weigh
from .stan_data import training_data

_ADAPT_DELTAS = (0.9, 0.97)
# Each graph has a bent ridge of its own, and at 0.9 most runs fail on one of them.
_VARYING_ADAPT_DELTAS = (0.95, 0.98, 0.995)
_FIRST_KNOTS = 48
_OUR_OUTPUT = ("log_lik", "log_lik_pair", "label_rep", "log_ratio")


@dataclass(frozen=True)
class TabledProgram:
    """A compiled program with its further data. Its knots are a vector, or a row for each graph."""

    program: Program
    posterior: Posterior
    extra: Mapping[str, Any]
    varying: bool

    def data(self, log_knots: Floats, **switches: int) -> dict[str, Any]:
        """Return the program's data."""
        if self.varying and log_knots.ndim == 1:
            log_knots = np.tile(log_knots, (len(self.posterior.network.sizes), 1))
        quiet = {"pointwise": 0, **switches}
        return training_data(self.posterior, log_knots) | dict(self.extra) | quiet

    @property
    def exact_data(self) -> dict[str, Any]:
        """Data whose table lies out of every draw's way, so that the layers are run for each."""
        return self.data(np.array([-200.0, -199.0]))

    def run(self, log_knots: Floats, settings: Settings, starts: list[Start]) -> Attempt:
        """Run the program once."""
        data = self.data(log_knots, exact_beyond=0)
        columns = run_program(self.program, data, settings, starts)
        columns, pareto_k = weigh(columns, settings)
        # What a program writes of every pair is too large to keep.
        per_pair = {(count,) for count in (data["L"], data["P"]) if count > max(50, data["G"])}
        variables = {
            name: values
            for name, values in variables_of(columns).items()
            if not (name.endswith("__") or name in _OUR_OUTPUT or values.shape[2:] in per_pair)
        }
        shapes = [variables[name].shape[2:] for name in (*PARAMETERS, "beta") if name in variables]
        if shapes != [(), (), (), *[(data["J"],)][: data["J"]]]:
            raise InputError(
                "In a Stan program, theta, delta and b must stay single numbers, and beta a vector "
                "of length J. Give other parameters other names."
            )
        return Attempt(self.program, settings, columns, Draws.from_variables(variables), pareto_k)

    def log_thetas(self, draws: Draws) -> Floats:
        """Return where the draws read the table, with draws along the first axis."""
        return np.log(draws.extra["theta_graph"] if self.varying else draws.theta)

    def knots_around(self, draws: Draws, refinement: int) -> Floats:
        """Return knots that are dense among the draws, and reach well beyond them."""
        found = self.log_thetas(draws)
        low, high = found.min(axis=0), found.max(axis=0)
        count = max(_FIRST_KNOTS * (1 + 2 * self.varying), int(np.max(high - low) / 0.05))
        count *= 2**refinement
        ramp = np.sinh(np.linspace(-2, 2, count)) / np.sinh(2)
        return np.expand_dims((low + high) / 2, -1) + np.multiply.outer(
            1.25 * (high - low) + 0.01, ramp
        )

    def check(self, log_knots: Floats, draws: Draws, refinement: int) -> TableCheck:
        """Compare the whole log density at some draws, with the table and without."""
        chosen, found = draws.take(draws_to_check(draws.points)), self.log_thetas(draws)
        error = log_density(self.program, self.data(log_knots), chosen.variables)
        error -= log_density(self.program, self.exact_data, chosen.variables)
        outside = (found < log_knots[..., 0]) | (found > log_knots[..., -1])
        return TableCheck(
            knots=log_knots.shape[-1],
            refinements=refinement,
            checked_draws=len(chosen),
            max_error=float(np.abs(error).max()),
            mass_outside=0.0,
            draws_outside=int(outside.reshape(len(draws), -1).any(axis=1).sum()),
            log_theta=tuple(log_knots.ravel().tolist()),
        )

    def infer(
        self,
        log_knots: Floats,
        settings: Settings,
        starts: Callable[[Attempt | None], list[Start]],
        unreported: Collection[str] = (),
    ) -> Result:
        """Run until the table passes. `starts` is given the run before, if there was one."""
        tables = [np.empty(0) if settings.exact else log_knots]

        def attempt(settings: Settings, refinement: int, last: Attempt | None) -> Attempt:
            if last and refinement == len(tables):
                tables.append(self.knots_around(last.draws, refinement))
            run = self.run(tables[-1], settings, starts(last))
            check = None if settings.exact else self.check(tables[-1], run.draws, refinement)
            return replace(run, draws=run.draws.without(unreported), check=check)

        run = persist(attempt, settings, _VARYING_ADAPT_DELTAS if self.varying else _ADAPT_DELTAS)
        return Result.of(run, Audit(run.check, (), 0.0, run.pareto_k, ()))
