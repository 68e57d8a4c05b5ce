"""All that differs between ArviZ 0.23 (`InferenceData`) and ArviZ 1 (`DataTree`)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from . import Floats
from .errors import muted

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@cache
def arviz() -> Any:
    """Import ArviZ, which takes seconds, on first need."""
    with muted("arviz"):
        # 0.23 announces its successor once a day, through a stamp file that processes race to
        # write. The loser fails, and finds the winner's stamp the second time.
        with suppress(FileNotFoundError):
            import_module("arviz")
        return import_module("arviz")


def array_stats() -> Any:
    """Import ArviZ's statistics of arrays, which need no plotting library."""
    return import_module("arviz_stats.base").array_stats


def load_for_fit() -> None:
    """Import what judging and saving a fit need, so that it can be done while Stan runs."""
    array_stats()
    for name in ("xarray", "h5netcdf", "h5py"):
        import_module(name)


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
    return dict(_chain_statistics(np.asarray(draws, float).tobytes(), len(draws)))


# A run is judged once for a repeat, and again for the verdict.
@lru_cache(maxsize=32)
def _chain_statistics(content: bytes, count: int) -> dict[str, float]:
    az = array_stats()
    draws = np.frombuffer(content).reshape(count, -1).copy()
    # ArviZ wants two chains for R-hat. One chain is compared with itself, half against half.
    half = draws.shape[1] // 2
    chains = draws if len(draws) > 1 else np.concatenate([draws[:, :half], draws[:, -half:]])
    with _quietly():
        return {
            "mcse_mean": np.asarray(az.mcse(draws, method="mean")).item(),
            "ess_bulk": float(az.ess(draws, method="bulk")),
            # The two versions' default tails differ.
            "ess_tail": float(az.ess(draws, method="tail", prob=(0.05, 0.95))),
            "r_hat": float(az.rhat(chains)) if chains.shape[1] >= 4 else float("nan"),
        }


def bfmi(energy: Floats) -> Floats:
    """Return each chain's E-BFMI."""
    with np.errstate(all="ignore"):
        return np.atleast_1d(array_stats().bfmi(energy))


def smooth_log_weights(log_ratios: Floats) -> tuple[Floats, float]:
    """Return normalised Pareto-smoothed log importance weights, and Pareto's k."""
    with _quietly():
        if is_legacy():
            weights, k = arviz().psislw(log_ratios.copy())
        else:
            # This one takes log likelihoods, and negates them.
            weights, k = array_stats().psislw(-log_ratios)
    return np.asarray(weights), float(k)


@contextmanager
def _quietly() -> Iterator[None]:
    """Drop ArviZ's warnings, where the caller judges the result in its own words."""
    with (
        muted("arviz|xarray|numpy|scipy|matplotlib|gslbnn_stan"),
        np.errstate(all="ignore"),
    ):
        yield


def set_group(idata: Any, name: str, group: xr.Dataset) -> None:
    """Add a group to a container, or replace the one of that name."""
    if not is_legacy():
        idata[name] = group
        return
    if name in idata.groups():
        delattr(idata, name)
    idata.add_groups({name: group})


def relative_efficiency(draws: Floats) -> float:
    """Return the mean ESS per draw of (parameters, chains, draws), as ArviZ's LOO uses it."""
    if draws.shape[1] == 1:
        return 1.0
    with _quietly():
        ess = np.mean([float(array_stats().ess(each, method="mean")) for each in draws])
    return float(ess / draws[0].size) if ess > 0 else 1.0


def psis_weights(log_lik: Floats, efficiency: float) -> tuple[Floats, float]:
    """Return one observation's smoothed log weights, and Pareto's k: infinite if no tail fits."""
    with _quietly():
        if is_legacy():
            weights, k = arviz().psislw(-log_lik, efficiency)
        else:
            try:
                weights, k = array_stats().psislw(log_lik, r_eff=efficiency)
            except ValueError:  # The tail is one repeated draw.
                weights = -log_lik
                k = np.inf
    if np.isfinite(k) and np.isfinite(weights).all():
        return np.asarray(weights), float(k)
    return -log_lik, np.inf


def stacking_weights(pointwise: Floats) -> Floats:
    """Return each model's stacking weight from its elpd, given as (models, observations)."""
    import xarray as xr

    # ArviZ exponentiates these, and a whole graph's would underflow. The weights are unchanged.
    shifted = np.maximum(pointwise - pointwise.max(axis=0), -300)
    results = {}
    for index, row in enumerate(shifted):
        if is_legacy():
            fields = {"elpd_loo": row.sum(), "se": 0.0, "p_loo": 0.0, "loo_i": xr.DataArray(row)}
            result = arviz().ELPDData(fields | {"warning": False, "scale": "log"})
        else:
            from arviz_stats.utils import ELPDData

            fields = {"elpd": row.sum(), "se": 0.0, "p": 0.0, "elpd_i": xr.DataArray(row)}
            fields |= {"kind": "loo"} if "kind" in ELPDData.__dataclass_fields__ else {}
            fields |= {"n_samples": 1, "n_data_points": len(row), "good_k": None}
            result = ELPDData(**fields, warning=False, scale="log")
        results[str(index)] = result
    with _quietly():
        table = arviz().compare(results, **({} if is_legacy() else {"round_to": "none"}))
    return np.clip(table.loc[list(results), "weight"].to_numpy(float), 0, 1)


def power_sensitivity(groups: Mapping[str, xr.Dataset], component: str) -> dict[str, float]:
    """Return each scalar's sensitivity to power-scaling the "prior" or the "likelihood"."""
    with _quietly():
        if is_legacy():
            result = arviz().psens(container(groups), component=component)
        else:
            result = arviz().psense(container(groups), group=component)
    return {str(name): float(result[name]) for name in groups["posterior"].data_vars}


def chain_figure(groups: Mapping[str, xr.Dataset], kind: str) -> Figure:
    """Return ArviZ's "trace", "rank" or "pair" plot of the posterior's scalars."""
    az = arviz()
    idata = container(groups)
    count = len(groups["posterior"].data_vars)
    columns = min(count, 3)
    size = (11.0, 3.0 * -(-count // columns))
    if kind == "pair":
        size = (2.4 * count, 2.2 * count)
    with _quietly():
        if not is_legacy():
            options: dict[str, Any] = {} if kind == "pair" else {"col_wrap": columns}
            if kind == "pair" and "sample_stats" in groups:
                options["visuals"] = {"divergence": True, "scatter": {"size": 4}}
            shape = {"figsize": size, "layout": "constrained"}
            plot = getattr(az, f"plot_{kind}")
            drawn = plot(idata, backend="matplotlib", figure_kwargs=shape, **options)
            return drawn.viz["figure"].item()
        by_kind: dict[str, dict[str, Any]] = {
            "trace": {"compact": False, "figsize": (11, 1.8 * count)},
            "rank": {"figsize": size, "grid": (-(-count // columns), columns), "kind": "bars"},
            "pair": {
                "figsize": size,
                "marginals": True,
                "divergences": "sample_stats" in groups,
                "scatter_kwargs": {"alpha": 0.3, "s": 4},
                "textsize": 10,
            },
        }
        axes = getattr(az, f"plot_{kind}")(idata, backend="matplotlib", show=False, **by_kind[kind])
    figure = next(each for each in np.ravel(axes) if each is not None).figure
    figure.set_layout_engine("tight")
    return figure
