"""What a run of Stan gives, whichever program it ran."""

from __future__ import annotations

import platform
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np

from .. import __version__
from ..cmdstan.methods import Columns
from ..spec.parameters import PARAMETERS, Draws
from ..spec.settings import Settings
from ..support import arviz_compat
from ..support.errors import RunError
from .attempts import Attempt
from .audit import Audit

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


@dataclass(frozen=True)
class Result:
    """Draws, the sampler's statistics as (chains, draws), and the record of the run."""

    draws: Draws
    statistics: dict[str, np.ndarray]
    settings: Settings
    audit: Audit
    versions: dict[str, str]

    def with_warnings(self, messages: list[str]) -> Result:
        """Return the result with these warnings too."""
        return replace(self, audit=replace(self.audit, warnings=(*self.audit.warnings, *messages)))

    @classmethod
    def of(cls, run: Attempt, audit: Audit) -> Result:
        """Gather a run's parts."""
        versions = {
            "gslbnn_stan": __version__,
            "cmdstan": run.program.version,
            "python": platform.python_version(),
            **{name: version(name) for name in ("cmdstanpy", "arviz", "numpy", "scipy")},
        }
        return cls(
            run.draws, statistics_of(run.columns, run.settings), run.settings, audit, versions
        )


def statistics_of(columns: Columns, settings: Settings) -> dict[str, np.ndarray]:
    """Return the sampler's statistics under ArviZ's names."""
    wanted = _STATISTICS if settings.method == "nuts" else ["log_lik"]
    return {
        ours: columns[name].astype(kind)
        for name, (ours, kind) in _STATISTICS.items()
        if name in wanted and name in columns
    }


def weigh(columns: Columns, settings: Settings) -> tuple[Columns, float | None]:
    """Return the draws and any Pareto k. Pathfinder's are resampled, as its algorithm says."""
    finite = all(np.isfinite(columns.get(name, 0)).all() for name in PARAMETERS)
    if not (finite and np.all(columns.get("theta", 1) > 0)):
        raise RunError("Stan returned draws that are not finite. Use NUTS, or a narrower prior.")
    if "log_ratio" not in columns:
        return columns, None
    log_weights, pareto_k = arviz_compat.smooth_log_weights(columns["log_ratio"][0])
    if settings.method == "pathfinder":
        weights = np.exp(log_weights - log_weights.max())
        rng = np.random.default_rng(settings.seed)
        kept = rng.choice(len(weights), settings.draws, p=weights / weights.sum())
        columns = {name: values[:, kept] for name, values in columns.items()}
    return columns, pareto_k
