"""The methods of inference: their settings, and one call into cmdstanpy for each."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, check_between, check_choice, check_count, muted

#: The options that each method takes, beyond `seed` and `exact`.
METHODS = {
    "nuts": ("chains", "warmup", "draws", "adapt_delta", "max_treedepth"),
    "pathfinder": ("draws",),
    "advi": ("draws",),
    "laplace": ("draws",),
    "map": (),
}
LARGEST_SEED = 2**32 - 1
#: Stan's CSV columns by name. Approximations add ``log_ratio``: log posterior minus log proposal.
Columns = dict[str, Floats]
Options = dict[str, Any]
# An approximation proposes so many times the draws that are kept. Pathfinder takes so many paths.
_PROPOSALS = 4
_OPTIMISER_STEPS = 2000


@dataclass(frozen=True)
class Settings:
    """The settings of one run. Those that the method does not take are None.

    `automatic` tells that the package chose `adapt_delta`.
    """

    method: str
    seed: int
    exact: bool
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    automatic: bool = False


def make_settings(
    method: str = "nuts", seed: int | None = None, exact: bool = False, **options: float | None
) -> Settings:
    """Check the options and fill in defaults. `adapt_delta` is left for the model to choose."""
    check_choice("method", method, METHODS)
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in METHODS[method]:
            takers = ", ".join(other for other, taken in METHODS.items() if name in taken)
            raise InputError(
                f"The option {name} does not apply to the method {method}. Leave it out, or "
                f"use one that takes it: {takers}."
            )
    seed = secrets.randbelow(2**31) if seed is None else check_count("seed", seed, 0, LARGEST_SEED)
    if method == "map":
        return Settings(method, seed, bool(exact))
    if method != "nuts":
        draws = check_count("draws", given.get("draws", 4000), 50)
        return Settings(method, seed, bool(exact), draws=draws)
    adapt_delta = given.get("adapt_delta")
    return Settings(
        method,
        seed,
        bool(exact),
        chains=check_count("chains", given.get("chains", 4)),
        warmup=check_count("warmup", given.get("warmup", 500)),
        draws=check_count("draws", given.get("draws", 1000), 4),
        adapt_delta=None
        if adapt_delta is None
        else check_between("adapt_delta", adapt_delta, 0, 1),
        max_treedepth=check_count("max_treedepth", given.get("max_treedepth", 10), 1, 20),
        automatic=adapt_delta is None,
    )


@dataclass(frozen=True)
class Start:
    """Where one run begins.

    Attributes
    ----------
    values : dict
        Initial values. Stan draws those that are missing.
    metric : str or ndarray
        NUTS's kind of metric, or a dense inverse metric for warm-up to improve on.
    keep_metric : bool
        Whether warm-up tunes only the step size.
    stretch : float
        The optimiser's steps are this many times shorter than usual.
    """

    values: dict[str, Any] = field(default_factory=dict)
    metric: str | Floats = "dense_e"
    keep_metric: bool = False
    stretch: float = 1.0


def _finished(fit: Any, rows: Callable[[], Any], expected: int | None) -> Columns:
    """Return a run's columns. cmdstanpy does not notice when Laplace's dies half way."""
    with muted("cmdstanpy"):
        table = np.atleast_2d(np.asarray(rows(), dtype=float))
    if len(table) != expected:
        raise ValueError(f"it stopped after {len(table):,} of {expected:,} draws. Run it again.")
    return dict(zip(fit.column_names, table.T, strict=True))


def _nuts(model: Any, settings: Settings, chain: int, start: Start, common: Options) -> Columns:
    assert settings.warmup is not None
    is_named = isinstance(start.metric, str)
    phases: Options = {}
    if start.keep_metric:
        # A window of no length never closes.
        phases = {"adapt_init_phase": 0, "adapt_metric_window": 0}
    elif not is_named:
        # The chain starts in the posterior, so the time goes to the step size. After Stan's usual
        # 50 iterations it varies twofold between chains: some crawl, and others diverge.
        phases = {
            "adapt_init_phase": settings.warmup // 17,
            "adapt_metric_window": settings.warmup // 11,
            "adapt_step_size": settings.warmup // 3,
        }
    fit = model.sample(
        chains=1,
        chain_ids=[chain],
        iter_warmup=settings.warmup,
        iter_sampling=settings.draws,
        adapt_delta=settings.adapt_delta,
        max_treedepth=settings.max_treedepth,
        metric=start.metric if is_named else "dense_e",
        inv_metric=None if is_named else start.metric,
        # The progress bar counts rows. Saving them uses random numbers, so it is always on.
        save_warmup=True,
        show_progress=False,
        # A chain that prints as it goes meets a closed pipe, and ends, soon after we are killed.
        refresh=1 if settings.exact else 25,
        **phases,
        **common,
    )
    return _finished(fit, lambda: fit.draws(concat_chains=True), settings.draws)


def _pathfinder(model: Any, settings: Settings, _: int, _start: Start, common: Options) -> Columns:
    assert settings.draws
    # Stan's own resampling would hide the importance ratios, which the Pareto check needs.
    fit = model.pathfinder(
        num_paths=_PROPOSALS,
        num_single_draws=settings.draws,
        num_elbo_draws=100,
        psis_resample=False,
        **common,
    )
    columns = _finished(fit, fit.draws, _PROPOSALS * settings.draws)
    return columns | {"log_ratio": columns["lp__"] - columns["lp_approx__"]}


def _advi(model: Any, settings: Settings, _: int, _start: Start, common: Options) -> Columns:
    count = _PROPOSALS * (settings.draws or 0)
    # Stan's stopping rule, on the ELBO's relative change, means nothing for a density known up
    # to a constant, so a fixed number of steps is taken.
    fit = model.variational(
        algorithm="fullrank",
        draws=count,
        grad_samples=10,
        iter=2000,
        tol_rel_obj=1e-12,
        require_converged=False,
        **common,
    )
    columns = _finished(fit, lambda: fit.variational_sample, count)
    return columns | {"log_ratio": columns["log_p__"] - columns["log_g__"]}


def _find_mode(model: Any, start: Start, common: Options) -> Any:
    mode = model.optimize(
        jacobian=True,
        algorithm="lbfgs",
        iter=_OPTIMISER_STEPS,
        init_alpha=0.1 / start.stretch**2,
        tol_param=1e-6 / start.stretch,
        require_converged=False,
        **common,
    )
    said = "".join(log.read_text() for log in Path(common["output_dir"]).glob("*stdout.txt"))
    # The layers have corners, and a mode often sits on one. There the line search gives up.
    if not ("Convergence detected" in said or "Line search failed" in said):
        if "Maximum number of iterations" in said:
            raise ValueError(f"it found no mode in {_OPTIMISER_STEPS:,} steps. Use NUTS.")
        raise RuntimeError("Error during optimization")
    return mode


def _map(model: Any, _settings: Settings, _: int, start: Start, common: Options) -> Columns:
    mode = _find_mode(model, start, common)
    return dict(zip(mode.column_names, mode.optimized_params_np[:, None], strict=True))


def _laplace(model: Any, settings: Settings, _: int, start: Start, common: Options) -> Columns:
    mode = _find_mode(model, start, common)
    options = {name: value for name, value in common.items() if name != "inits"}
    options["output_dir"] = str(Path(common["output_dir"]) / "draws")
    count = _PROPOSALS * (settings.draws or 0)
    fit = model.laplace_sample(mode=mode, draws=count, **options)
    columns = _finished(fit, fit.draws, count)
    proposal = columns["log_q__"] if "log_q__" in columns else columns["log_g__"]
    return columns | {"log_ratio": columns["log_p__"] - proposal}


RUNNERS: dict[str, Callable[[Any, Settings, int, Start, Options], Columns]] = {
    "nuts": _nuts,
    "pathfinder": _pathfinder,
    "advi": _advi,
    "laplace": _laplace,
    "map": _map,
}
