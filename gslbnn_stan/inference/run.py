"""One run of inference: scan, run Stan, test the table, and refine it until it passes."""

from __future__ import annotations

import platform
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from .. import __version__
from ..cmdstan.build import Program
from ..cmdstan.methods import LAPLACE_STRETCH
from ..cmdstan.run import run_program
from ..errors import RunError, note
from ..graphs.pairs import Floats
from ..spec.prior import PARAMETERS
from ..spec.settings import Settings
from ..support import arviz_compat
from . import charts, coordinates, knots
from .audit import Audit, check_layers, check_modes, check_table, signal_warnings
from .conditional import Posterior
from .diagnosis import MAX_R_HAT, MIN_ESS
from .profile import Profile
from .stan_data import stan_data, stan_inits

_REFINEMENTS = 3
# Each chart costs a likelihood per gradient. Up to this many terms, and without
# covariates, that is cheap.
_CHEAP_TERMS = 10_000
# A posterior this narrow in every coordinate is close to normal, and takes long steps.
_NARROW = 0.15
# Scaling the logits up costs likelihood in proportion to the misfit, in nats. With less than this
# the posterior is an open wedge with steep walls, which the slices' modes describe poorly.
_WEDGE_MISFIT = 10
# When the user leaves adapt_delta open, each repeat of NUTS takes the next of these.
_ADAPT_DELTAS = {
    "narrow": (0.8, 0.95, 0.99),
    "wide": (0.9, 0.95, 0.99),
    "wedge": (0.97, 0.99, 0.999),
}
# A shorter run fails the verdict for want of draws, which no repeat would mend.
_DRAWS_WORTH_REPEATING = 2000

_SAMPLE_STATS = {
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
    """Draws as (chains, draws, parameters), the sampler's statistics, and the fit's audit."""

    points: Floats
    statistics: dict[str, np.ndarray]
    settings: Settings
    audit: Audit


def choose_charts(
    posterior: Posterior,
    profile: Profile,
    table: knots.Table | None,
    method: str = "nuts",
    draws: Floats | None = None,
) -> charts.Charts:
    """Return charts that cover every mode for NUTS, or the heaviest mode for other methods."""
    beta_scale = posterior.prior.beta.scale
    if method != "nuts":
        chart = charts.around_main_mode(profile, coordinates.of_prior(profile, beta_scale))
        return replace(chart, scale=chart.scale * (LAPLACE_STRETCH if method == "laplace" else 1))
    few_terms = table and (table.bins is not None or len(posterior.labels) <= _CHEAP_TERMS)
    covariates = len(posterior.design) > 0
    finest = table.profile if table else profile
    shape = _shape(profile)
    has_ridge = shape == "wide" or (shape == "wedge" and covariates)
    choose = coordinates.along_spine if has_ridge else coordinates.straight
    most = 8 if few_terms and not covariates else 2
    return charts.cover(finest, choose(finest, beta_scale), most, draws)


def _shape(profile: Profile) -> Literal["narrow", "wide", "wedge"]:
    if np.diag(profile.best.covariance).max() < _NARROW**2 and len(profile.modes()) == 1:
        return "narrow"
    return "wide" if -profile.best.log_lik > _WEDGE_MISFIT else "wedge"


def build_stan_data(
    posterior: Posterior, profile: Profile, exact: bool, refinement: int
) -> dict[str, Any]:
    """Return the data for NUTS."""
    table = None if exact else knots.place(posterior, profile, refinement=refinement)
    return stan_data(posterior, choose_charts(posterior, profile, table), table)


def _settings_to_try(settings: Settings, profile: Profile) -> list[Settings]:
    if settings.method != "nuts" or settings.adapt_delta is not None:
        return [settings]
    if settings.exact:  # Too slow to repeat.
        return [replace(settings, adapt_delta=0.95)]
    return [replace(settings, adapt_delta=value) for value in _ADAPT_DELTAS[_shape(profile)]]


def _struggled(columns: dict[str, Floats], points: Floats) -> bool:
    """Tell whether NUTS failed in a way that better charts and shorter steps may mend."""
    if columns["divergent__"].size < _DRAWS_WORTH_REPEATING:
        return False
    found = [arviz_compat.chain_statistics(values) for values in np.moveaxis(points, -1, 0)]
    return bool(columns["divergent__"].any()) or any(
        each["r_hat"] > MAX_R_HAT or min(each["ess_bulk"], each["ess_tail"]) < MIN_ESS
        for each in found
    )


def infer(
    program: Program, posterior: Posterior, profile: Profile, settings: Settings, progress: bool
) -> Result:
    """Run the method. It is repeated if the table fails its test, or NUTS struggles."""
    settings, *more_careful = _settings_to_try(settings, profile)
    table = None if settings.exact else knots.place(posterior, profile, refinement=0, include=None)
    check, refinement, pilot = None, 0, None
    while True:
        chosen = choose_charts(posterior, profile, table, settings.method, pilot)
        data = stan_data(posterior, chosen, table)
        starts = stan_inits(len(posterior.prior_mean), settings.chains or 1, settings.seed)
        columns = run_program(
            program, data, settings, starts, progress=progress, meanwhile=arviz_compat.arviz
        )
        columns, pareto_k = _weigh_approximation(columns, settings)
        points = _points(columns, len(posterior.design))
        flat = points.reshape(-1, points.shape[-1])
        if table:
            log_lik = columns["log_lik"].ravel()
            check = check_table(posterior, profile, table, refinement, flat, log_lik)
        refine = check is not None and not check.passed and refinement < _REFINEMENTS
        repeat = bool(more_careful) and _struggled(columns, points)
        if not (refine or repeat):
            break
        if check and refine:
            note(
                f"The table was off by {check.max_error:.2g} nats, with {check.draws_outside} "
                "draws beyond its knots. Refining it and running again."
            )
            refinement += 1
            table = knots.place(posterior, profile, refinement=refinement, include=flat)
        if repeat:
            settings, pilot = more_careful.pop(0), flat
            note(
                "The sampler struggled. Running again, shaped by these draws and with "
                f"adapt_delta {settings.adapt_delta}."
            )
    layer_gap, layer_warnings = check_layers(posterior, profile)
    audit = Audit(
        table=check,
        modes=check_modes(profile, flat[:, 0]),
        layer_gap=layer_gap,
        pareto_k=pareto_k,
        warnings=(*signal_warnings(posterior, profile), *layer_warnings),
    )
    statistics = {"log_lik_total": columns["log_lik"]}
    if settings.method == "nuts":
        statistics |= {ours: columns[name].astype(t) for name, (ours, t) in _SAMPLE_STATS.items()}
    return Result(points, statistics, settings, audit)


def _points(columns: dict[str, Floats], covariates: int) -> Floats:
    names = [*PARAMETERS, *(f"beta[{j + 1}]" for j in range(covariates))]
    points = np.stack([columns[name] for name in names], axis=-1)
    if not (np.isfinite(points).all() and (points[..., 0] > 0).all()):
        raise RunError("Stan returned draws that are not finite. Use NUTS, or a narrower prior.")
    return points


def _weigh_approximation(
    columns: dict[str, Floats], settings: Settings
) -> tuple[dict[str, Floats], float | None]:
    """Return the draws and their Pareto k. Pathfinder's are resampled, as its algorithm says."""
    if "log_ratio" not in columns:
        return columns, None
    log_weights, pareto_k = arviz_compat.smooth_log_weights(columns["log_ratio"][0])
    if settings.method == "pathfinder":
        weights = np.exp(log_weights - log_weights.max())
        rng = np.random.default_rng(settings.seed)
        kept = rng.choice(len(weights), settings.draws, p=weights / weights.sum())
        columns = {name: values[:, kept] for name, values in columns.items()}
    return columns, pareto_k


def software_versions(program: Program) -> dict[str, str]:
    """Return the versions that a fit records."""
    return {
        "gslbnn_stan": __version__,
        "cmdstan": str(program.toolchain.version),
        "python": platform.python_version(),
        **{name: version(name) for name in ("cmdstanpy", "arviz", "numpy", "scipy")},
    }
