"""How much the results owe to the prior, and to the number of layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..dpg.layers import check_layers
from ..sampling.draws import PARAMETERS
from ..support import arviz_compat
from ..support.errors import InputError, warn
from ..support.parallel import use_cores
from .cross_validation import loo, refit
from .predictive import check_fit, check_posterior

if TYPE_CHECKING:
    import pandas as pd

    from ..model.fit import Fit

#: ArviZ's threshold for a sensitivity that deserves attention.
SENSITIVE = 0.05
_FEWEST_DRAWS = 50


def prior_sensitivity(fit: Fit) -> pd.DataFrame:
    """Measure how the posterior moves when the prior, or the likelihood, is raised to a power.

    This is ArviZ's power-scaling, by importance sampling. It is applied to the logarithms of
    theta, delta and b, so a power only changes its width.

    Parameters
    ----------
    fit : Fit
        By any method but ``map``.

    Returns
    -------
    DataFrame
        A row per parameter, with the sensitivities `prior` and `likelihood`, and a `diagnosis`:
        "robust" if the first is below 0.05; else "prior and data both matter", or "prior
        dominates" if the second is below 0.05.
    """
    import pandas as pd
    import xarray as xr

    draws = check_posterior(fit, "Power-scaling").draws
    if len(draws) < _FEWEST_DRAWS:
        raise InputError(f"Power-scaling needs at least {_FEWEST_DRAWS} draws. Fit with more.")
    if not fit.diagnose().converged:
        warn("The fit failed its diagnostics, so its sensitivities are unreliable too.")
    normal, log_prior = fit.kind.power_scaled(draws, fit.idata["sample_stats"])

    def group(rows: Any) -> xr.Dataset:
        shaped = np.reshape(rows, (len(rows), draws.chains, -1))
        return xr.Dataset({f"v{i}": (("chain", "draw"), row) for i, row in enumerate(shaped)})

    groups = {
        "posterior": group(normal.T),
        "log_prior": group([log_prior]),
        "log_likelihood": group([fit.idata["sample_stats"]["log_lik_total"].values]),
    }
    try:
        prior, likelihood = (
            np.array(list(arviz_compat.power_sensitivity(groups, component).values()))
            for component in ("prior", "likelihood")
        )
    except ValueError as error:
        raise InputError(
            f"Power-scaling failed on these draws ({error}): too few differ. Fit with nuts."
        ) from error
    diagnosis = np.select(
        [prior < SENSITIVE, likelihood < SENSITIVE],
        ["robust", "prior dominates"],
        "prior and data both matter",
    )
    names = fit.summary().index[: normal.shape[1]]
    return pd.DataFrame({"prior": prior, "likelihood": likelihood, "diagnosis": diagnosis}, names)


def depth_sensitivity(
    fit: Fit,
    *,
    depths: Iterable[int] | None = None,
    by: str | None = None,
    cores: int | None = None,
) -> pd.DataFrame:
    """Refit at other depths, with the same prior and settings, and show what changes.

    Parameters
    ----------
    fit : Fit
    depths : sequence of int, optional
        By default half, twice and four times the fit's own, which is always included.
    by : {"graph", "pair"}, optional
        As in `loo`.
    cores : int, optional
        All that are available, by default.

    Returns
    -------
    DataFrame
        A row per depth: the means of `theta`, `delta` and `b`; `layer_gap`, the layers' distance
        from convergence; `mean_change` and `max_change` of the training pairs' probabilities;
        `converged`; and, except for ``map``, PSIS-LOO's `elpd` with `elpd_diff` and `se_diff`
        from the fit's own depth.
    """
    import pandas as pd

    own = check_fit(fit).specification.depth
    layers = fit.specification.layers
    by = fit.kind.loo_unit(by)
    fit.kind.check_depth_matters()
    depths = (max(1, own // 2), 2 * own, 4 * own) if depths is None else depths
    if not isinstance(depths, Iterable):
        raise InputError(f"depths must be a list of whole numbers, such as [{depths}].")
    others = sorted({check_layers(depth, layers) for depth in depths} - {own})
    rows = {}
    probability = {}
    elpd = {}
    with use_cores(cores):
        for depth in (own, *others):
            each = fit if depth == own else refit(fit, depth=depth)
            probability[depth] = each.predict().probability
            change = np.abs(probability[depth] - probability[own])
            rows[depth] = {name: getattr(each.draws, name).mean() for name in PARAMETERS} | {
                "layer_gap": each.audit.layer_gap,
                "mean_change": change.mean(),
                "max_change": change.max(),
                "converged": each.diagnose().converged,
            }
            if fit.settings.method != "map":
                result = loo(each, by=by)
                elpd[depth] = np.where(result.failed, np.nan, result.pointwise["elpd"])
                gain = elpd[depth] - elpd[own]
                rows[depth] |= {"elpd": elpd[depth].sum(), "elpd_diff": gain.sum()}
                rows[depth]["se_diff"] = result.error_of(gain)
    return pd.DataFrame.from_dict(rows, orient="index").sort_index().rename_axis("depth")
