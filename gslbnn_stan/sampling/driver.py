"""The sampling driver: it runs any program until its table and its diagnostics pass."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support import arviz_compat
from ..support.errors import RunError, note
from . import acceptance
from .build import Program
from .diagnosis import MAX_R_HAT, MIN_ESS, TableCheck
from .draws import PARAMETERS, Dimensions, Draws, sample_dataset
from .methods import Settings, Start
from .run import run_program, variables_of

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

    Unless the user chose one, NUTS starts at this `adapt_delta`, and each retry raises it.
    Chains that then only mix slowly are run for longer, and thinned.
    """
    retries = 0
    if settings.method == "nuts" and settings.adapt_delta is None:
        # The exact evaluation is too slow to repeat.
        retries = 0 if settings.exact else _RETRIES
        adapt_delta = acceptance.CURVED if settings.exact else adapt_delta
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
            adapt_delta = acceptance.for_retry(adapt_delta)
            retries -= 1
            settings = replace(settings, adapt_delta=adapt_delta)
            note(f"The run failed its diagnostics. Retrying with adapt_delta {adapt_delta}.")


def sample_program(
    program: Program,
    data: dict[str, Any],
    settings: Settings,
    starts: list[Start],
    adapt_delta: float,
) -> Run:
    """Do as `sample`, for a program whose data and starts are the same in every attempt."""
    return sample(lambda tried, *_: run_once(program, data, tried, starts), settings, adapt_delta)
