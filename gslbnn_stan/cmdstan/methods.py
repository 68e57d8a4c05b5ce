"""One call into cmdstanpy for each method of inference."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..graphs.pairs import Floats
from ..spec.settings import Settings

#: Stan's CSV columns by name. Approximations add ``log_ratio``: log posterior minus log proposal.
Columns = dict[str, Floats]
Options = dict[str, Any]

#: Stan takes Laplace's Hessian from differences 6e-6 apart in z. The layers have corners, and
#: a mode often sits on one. A chart stretched by this much makes that step about 0.7 posterior
#: standard deviations, so the curvature is the posterior's and not the corner's.
LAPLACE_STRETCH = 1.2e5


def _named(names: list[str], table: Any) -> Columns:
    return dict(zip(names, np.atleast_2d(np.asarray(table, dtype=float)).T, strict=True))


def _nuts(model: Any, settings: Settings, chain: int, inits: str, common: Options) -> Columns:
    fit = model.sample(
        chains=1,
        chain_ids=[chain],
        inits=inits,
        iter_warmup=settings.warmup,
        iter_sampling=settings.draws,
        adapt_delta=settings.adapt_delta,
        max_treedepth=settings.max_treedepth,
        metric="dense_e",
        # The progress bar counts rows. Saving them uses random numbers, so it is always on.
        save_warmup=True,
        show_progress=False,
        **common,
    )
    return _named(fit.column_names, fit.draws(concat_chains=True))


def _pathfinder(model: Any, settings: Settings, _: int, inits: str, common: Options) -> Columns:
    assert settings.draws
    paths = 4
    # Stan's own resampling would hide the importance ratios, which the Pareto check needs.
    fit = model.pathfinder(
        num_paths=paths,
        num_single_draws=settings.draws,
        num_elbo_draws=100,
        psis_resample=False,
        **common,
    )
    columns = _named(fit.column_names, fit.draws())
    return columns | {"log_ratio": columns["lp__"] - columns["lp_approx__"]}


def _advi(model: Any, settings: Settings, _: int, inits: str, common: Options) -> Columns:
    # The charts put the answer near z = 0. Stan's stopping rule, on the ELBO's relative change,
    # means nothing for a density known up to a constant, so a fixed number of steps is taken.
    fit = model.variational(
        algorithm="fullrank",
        inits=0,
        draws=settings.draws,
        grad_samples=10,
        iter=2000,
        tol_rel_obj=1e-12,
        require_converged=False,
        **common,
    )
    columns = _named(fit.column_names, fit.variational_sample)
    return columns | {"log_ratio": columns["log_p__"] - columns["log_g__"]}


def _find_mode(model: Any, inits: str, common: Options, stretch: float = 1.0) -> Any:
    centre = {"z": [0.0] * len(json.loads(Path(inits).read_text())["z"])}
    # At a corner the line search stops without calling it convergence.
    return model.optimize(
        inits=centre,
        jacobian=True,
        algorithm="lbfgs",
        init_alpha=0.1 / stretch**2,
        tol_param=1e-6 / stretch,
        require_converged=False,
        **common,
    )


def _map(model: Any, _settings: Settings, _: int, inits: str, common: Options) -> Columns:
    mode = _find_mode(model, inits, common)
    return _named(mode.column_names, mode.optimized_params_np)


def _laplace(model: Any, settings: Settings, _: int, inits: str, common: Options) -> Columns:
    mode = _find_mode(model, inits, common, LAPLACE_STRETCH)
    output = str(Path(common["output_dir"]) / "draws")
    fit = model.laplace_sample(mode=mode, draws=settings.draws, **common | {"output_dir": output})
    columns = _named(fit.column_names, fit.draws())
    proposal = columns["log_q__"] if "log_q__" in columns else columns["log_g__"]
    return columns | {"log_ratio": columns["log_p__"] - proposal}


RUNNERS: dict[str, Callable[[Any, Settings, int, str, Options], Columns]] = {
    "nuts": _nuts,
    "pathfinder": _pathfinder,
    "advi": _advi,
    "laplace": _laplace,
    "map": _map,
}
