"""The sampling driver: it runs any program until its table and its diagnostics pass."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backend.build import Program
from ..backend.methods import Settings, Start
from ..backend.run import log_density, run_program, variables_of
from ..network.parameters import PARAMETERS, Dimensions, Draws, sample_dataset
from ..support import Floats, arviz_compat
from ..support.errors import InputError, RunError, note
from .diagnosis import MAX_R_HAT, MIN_ESS, TableCheck

if TYPE_CHECKING:
    import xarray as xr

_REFINEMENTS = 3
# A shorter run fails the verdict for want of draws, which no repeat would mend.
_DRAWS_WORTH_REPEATING = 2000
_STATISTICS = {
    "log_lik": ("log_lik_total", float),
    "lp__": ("lp", float),
    "accept_stat__": ("acceptance_rate", float),
    "stepsize__": ("step_size", float),
    "treedepth__": ("tree_depth", int),
    "n_leapfrog__": ("n_steps", int),
    "divergent__": ("diverging", bool),
    "energy__": ("energy", float),
}


_RETRIES = 2
_LONGER = 3
_CHECKED_DRAWS = 16
_FEWEST_KNOTS = 48
_POINTWISE = ("log_lik_pair", "label_rep", "pair_log_odds")


@dataclass(frozen=True)
class Run:
    """What one run of Stan gave, with the check of its table if it had one.

    `statistics` are the sampler's, under ArviZ's names, each as (chains, draws).
    """

    draws: Draws
    statistics: dict[str, np.ndarray]
    settings: Settings
    cmdstan_version: str
    pareto_k: float | None
    check: TableCheck | None = None

    def without(self, names: Collection[str]) -> Run:
        """Return the run with only the other variables."""
        return replace(self, draws=self.draws.without(names))

    def failed_diagnostics(self) -> bool:
        """Tell whether NUTS diverged, or any parameter fails the verdict's R-hat or ESS."""
        if len(self.draws) < _DRAWS_WORTH_REPEATING:
            return False
        rows = self.draws.scalars.T.reshape(-1, *self.statistics["diverging"].shape)
        return bool(self.statistics["diverging"].any()) or any(
            each["r_hat"] > MAX_R_HAT or min(each["ess_bulk"], each["ess_tail"]) < MIN_ESS
            for each in map(arviz_compat.chain_statistics, rows)
        )

    def groups(self, dimensions: Dimensions) -> dict[str, xr.Dataset]:
        """Return ArviZ's `posterior` and `sample_stats`."""
        shape = self.draws.chains, len(self.draws) // self.draws.chains
        statistics = sample_dataset(self.statistics, *shape)
        return {"posterior": self.draws.to_dataset(dimensions), "sample_stats": statistics}

    def thinned(self, step: int) -> Run:
        """Return every so many draws. A divergence among the others still shows."""
        if step == 1:
            return self
        statistics = {name: values[:, ::step] for name, values in self.statistics.items()}
        statistics["diverging"] = (
            self.statistics["diverging"].reshape(self.draws.chains, -1, step).max(2)
        )
        draws = Draws({n: v[::step] for n, v in self.draws.variables.items()}, self.draws.chains)
        settings = replace(self.settings, draws=len(draws) // draws.chains)
        return replace(self, draws=draws, statistics=statistics, settings=settings)

    def joined(self, other: Run, prefix: str = "") -> Run:
        """Return the run with the variables of an independent one, and the faults of both."""
        draws = self.draws.including(**{prefix + n: v for n, v in other.draws.variables.items()})
        worst = {
            name: np.maximum(self.statistics[name], other.statistics[name])
            for name in {"diverging", "tree_depth"} & set(self.statistics)
        }
        pareto_k = self.pareto_k and max(self.pareto_k, other.pareto_k or -np.inf)
        return replace(self, draws=draws, statistics=self.statistics | worst, pareto_k=pareto_k)


def run_once(
    program: Program, data: dict[str, Any], settings: Settings, starts: list[Start]
) -> Run:
    """Run a program by the chosen method. An approximation's draws are resampled by weight."""
    columns = run_program(program, data, settings, starts, meanwhile=arviz_compat.load_for_fit)
    finite = all(np.isfinite(columns.get(name, 0)).all() for name in PARAMETERS)
    if not (finite and np.all(columns.get("theta", 1) > 0)):
        raise RunError("Stan returned draws that are not finite. Use NUTS, or a narrower prior.")
    pareto_k = None
    if "log_ratio" in columns:
        log_weights, pareto_k = arviz_compat.smooth_log_weights(columns.pop("log_ratio")[0])
        mass = np.exp(log_weights - log_weights.max()).cumsum()
        rng = np.random.default_rng(settings.seed)
        assert settings.draws
        levels = (rng.permutation(settings.draws) + rng.random()) / settings.draws
        kept = np.searchsorted(mass, levels * mass[-1])
        columns = {name: values[:, kept] for name, values in columns.items()}
    statistics: dict[str, np.ndarray] = {
        ours: columns[name].astype(kind)
        for name, (ours, kind) in _STATISTICS.items()
        if name in columns and (settings.method == "nuts" or name == "log_lik")
    }
    found = {n: v for n, v in variables_of(columns).items() if not n.endswith("__")}
    draws = Draws.from_variables(found).without(["log_lik"])
    return Run(draws, statistics, settings, program.version, pareto_k)


def sample(
    attempt: Callable[[Settings, int, Run | None], Run], settings: Settings, adapt_delta: float
) -> Run:
    """Return the last run. `attempt` is given the table's refinement and the run before.

    Unless the user chose one, NUTS starts at this `adapt_delta`, and each retry quarters its
    distance from 1. Chains that then only mix slowly are run for longer, and thinned.
    """
    retries = 0
    if settings.method == "nuts" and settings.adapt_delta is None:
        # The exact evaluation is too slow to repeat.
        adapt_delta, retries = (0.95, 0) if settings.exact else (adapt_delta, _RETRIES)
        settings = replace(settings, adapt_delta=adapt_delta)
    last = None
    refinement = 0
    thinning = 1
    may_lengthen = retries > 0
    while True:
        longer = replace(settings, draws=settings.draws and settings.draws * thinning)
        last = attempt(longer, refinement, last).thinned(thinning)
        refine = last.check and not last.check.passed and refinement < _REFINEMENTS
        retry = retries and last.failed_diagnostics()
        if not (refine or retry):
            is_slow = (
                may_lengthen
                and last.failed_diagnostics()
                and not last.statistics["diverging"].any()
            )
            if not is_slow or thinning > 1:
                return last
            thinning = _LONGER
            note(f"The chains mix slowly. Running them {_LONGER} times as long.")
        if last.check and refine:
            refinement += 1
            note(
                f"The table was off by {last.check.max_error:.2g} nats, with "
                f"{last.check.draws_outside} draws beyond its knots. Refining it and running again."
            )
        if retry:
            adapt_delta = round(1 - (1 - adapt_delta) / 4, 3)
            retries -= 1
            settings = replace(settings, adapt_delta=adapt_delta)
            note(f"The run failed its diagnostics. Retrying with adapt_delta {adapt_delta}.")


def draws_to_check(points: Floats) -> np.ndarray:
    """Return draws evenly spaced in theta's order, ends included, and the extremes of delta."""
    order = np.argsort(points[:, 0], kind="stable")
    spaced = order[np.linspace(0, len(order) - 1, _CHECKED_DRAWS - 2).astype(int)]
    return np.unique([*spaced, points[:, 1].argmin(), points[:, 1].argmax()])


def table_check(log_knots: Floats, refinements: int, draws: Draws, errors: Floats) -> TableCheck:
    """Return the check of a table, given its errors at `draws_to_check`."""
    outside = (draws.log_thetas < log_knots[..., 0]) | (draws.log_thetas > log_knots[..., -1])
    return TableCheck(
        knots=log_knots.shape[-1],
        refinements=refinements,
        checked_draws=len(errors),
        max_error=float(np.abs(errors).max()),
        mass_outside=0.0,
        draws_outside=int(outside.reshape(len(draws), -1).any(axis=1).sum()),
        log_theta=tuple(log_knots.ravel().tolist()),
    )


@dataclass(frozen=True)
class TabulatedProgram:
    """A program whose posterior NumPy does not know, so that Stan itself checks its table.

    `data_at` gives its data at some log knots: a vector, or a row for each graph.
    """

    program: Program
    data_at: Callable[[Floats], dict[str, Any]]

    @property
    def exact_data(self) -> dict[str, Any]:
        """Data whose table lies out of every draw's way, so that the layers are run for each."""
        return self.data_at(np.array([-200.0, -199.0]))

    def run(self, log_knots: Floats, settings: Settings, starts: list[Start]) -> Run:
        """Run the program once."""
        data = self.data_at(log_knots) | {"pointwise": 0, "exact_beyond": 0}
        run = run_once(self.program, data, settings, starts)
        shapes = {name: values.shape[1:] for name, values in run.draws.variables.items()}
        if [shapes[name] for name in (*PARAMETERS, "beta")] != [(), (), (), (data["J"],)]:
            raise InputError(
                "In a Stan program, theta, delta and b must stay single numbers, and beta a vector "
                "of length J. Give other parameters other names."
            )
        # What a program writes of every pair is too large to keep.
        few = max(50, data["G"], data["J"], data["node_count"])
        per_pair = {(count,) for count in (data["L"], data["P"]) if count > few}
        return run.without([*_POINTWISE, *(n for n, shape in shapes.items() if shape in per_pair)])

    def sample(
        self,
        log_knots: Floats,
        settings: Settings,
        starts: Callable[[Run | None], list[Start]],
        adapt_delta: float,
    ) -> Run:
        """Run until the table passes. `starts` is given the run before, if there was one."""
        tables = [np.empty(0) if settings.exact else log_knots]

        def attempt(settings: Settings, refinement: int, last: Run | None) -> Run:
            if last and refinement == len(tables):
                tables.append(knots_around(last.draws, refinement))
            run = self.run(tables[-1], settings, starts(last))
            if settings.exact:
                return run
            chosen = run.draws.take(draws_to_check(run.draws.points)).variables
            errors = log_density(self.program, self.data_at(tables[-1]), chosen)
            errors -= log_density(self.program, self.exact_data, chosen)
            return replace(run, check=table_check(tables[-1], refinement, run.draws, errors))

        return sample(attempt, settings, adapt_delta)


def knots_around(draws: Draws, refinement: int) -> Floats:
    """Return log knots that are dense among the draws, and reach well beyond them."""
    low = draws.log_thetas.min(axis=0)
    high = draws.log_thetas.max(axis=0)
    # The errors of several graphs' tables add up.
    count = max(_FEWEST_KNOTS * (1 + 2 * low.ndim), int(np.max(high - low) / 0.05))
    ramp = np.sinh(np.linspace(-2, 2, count * 2**refinement)) / np.sinh(2)
    reach = np.multiply.outer(1.25 * (high - low) + 0.01, ramp)
    return np.expand_dims((low + high) / 2, -1) + reach
