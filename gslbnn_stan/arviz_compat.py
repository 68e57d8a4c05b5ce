"""All that differs between ArviZ 0.23 (`InferenceData`) and ArviZ 1 (`DataTree`)."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .data.pairs import Floats

if TYPE_CHECKING:
    import xarray as xr


@cache
def arviz() -> Any:
    """Import ArviZ, which takes seconds, on first need."""
    # 0.23 announces its successor once a day, through a stamp file that processes race to write.
    for pause in (0.1, 0.3, 1.0, None):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
                import arviz as module
            return module
        except FileNotFoundError:
            if pause is None:
                raise
            for name in [name for name in sys.modules if name.startswith("arviz.")]:
                del sys.modules[name]
            time.sleep(pause)


def is_legacy() -> bool:
    """Tell whether the installed ArviZ is older than 1.0."""
    return bool(arviz().__version__.startswith("0."))


def container(groups: Mapping[str, xr.Dataset]) -> Any:
    """Return the installed ArviZ's own container of these groups."""
    if is_legacy():
        return arviz().InferenceData(**groups)
    import xarray as xr

    return xr.DataTree.from_dict(dict(groups))


def groups_of(idata: Any) -> dict[str, xr.Dataset]:
    """Return a container's groups."""
    if is_legacy():
        return {name: idata[name] for name in idata.groups()}
    return {name: node.to_dataset() for name, node in idata.children.items()}


def chain_statistics(draws: Floats) -> dict[str, float]:
    """Return one quantity's Monte Carlo error, ESS and R-hat from its (chains, draws)."""
    az = arviz()
    # ArviZ wants two chains for R-hat. One chain is compared with itself, half against half.
    half = draws.shape[1] // 2
    chains = draws if len(draws) > 1 else np.concatenate([draws[:, :half], draws[:, -half:]])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {
            "mcse_mean": np.asarray(az.mcse(draws, method="mean")).item(),
            "ess_bulk": float(az.ess(draws, method="bulk")),
            # The two versions' default tails differ.
            "ess_tail": float(az.ess(draws, method="tail", prob=(0.05, 0.95))),
            "r_hat": float(az.rhat(chains)) if chains.shape[1] >= 4 else float("nan"),
        }


def energy_fractions(energy: Floats) -> Floats:
    """Return each chain's E-BFMI."""
    with np.errstate(all="ignore"):
        return np.atleast_1d(arviz().bfmi(energy))


def smooth_log_weights(log_ratios: Floats) -> tuple[Floats, float]:
    """Return normalised Pareto-smoothed log importance weights, and Pareto's k."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if is_legacy():
            weights, k = arviz().psislw(log_ratios.copy())
        else:
            from arviz_stats.base import array_stats

            # This one takes log likelihoods, and negates them.
            weights, k = array_stats.psislw(-log_ratios)
    return np.asarray(weights), float(k)
