"""ArviZ's optional groups, computed on request because they can be very large."""

from __future__ import annotations

from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..prediction import pair_coordinates
from ..predictive.likelihood import Likelihood
from ..predictive.logits import MEMORY_LIMIT
from ..support import arviz_compat
from ..support.errors import InputError, check_choice, check_count
from ..support.parallel import serial_blas
from .draws import (
    check_fit,
    choose_unit,
    graph_log_likelihoods,
    labelled_graphs,
    labelled_pairs,
    random_numbers,
)

if TYPE_CHECKING:
    import xarray as xr

    from ..fit import Fit

GROUPS = (
    "prior",
    "prior_predictive",
    "posterior_predictive",
    "log_likelihood",
    "log_prior",
    "observed_data",
)


def add_groups(
    fit: Fit, *groups: str, by: str | None = None, draws: int = 500, seed: int | None = None
) -> Any:
    """Add groups to ``fit.idata``, for ArviZ's own functions. `to_arviz` is the short way.

    Labels and their replicates are the variable `edge`, along the labelled pairs: a dimension
    `pair` with the coordinates `graph`, `source` and `target`. Without labels the variable
    is `z`. `Fit.save` keeps the groups.

    Parameters
    ----------
    fit : Fit
    *groups : str
        Any of ``prior``, ``prior_predictive``, ``posterior_predictive``, ``log_likelihood``,
        ``log_prior`` and ``observed_data``; by default all. A predictive group brings
        ``observed_data`` along, and ``prior`` and ``prior_predictive`` are kept in step.
    by : {"graph", "pair"}, optional
        The observations of ``log_likelihood``. By default graphs, if there are several.
    draws : int
        The size of the two prior groups. The others have a value for every posterior draw.
    seed : int, optional

    Returns
    -------
    InferenceData or DataTree
        ``fit.idata`` itself.

    Raises
    ------
    InputError
        If a group would take more than 2 GiB. Nothing is added then.
    """
    fit, rng = check_fit(fit), random_numbers(seed)
    for name in groups:
        check_choice("group", name, GROUPS)
    wanted, by = set(groups or GROUPS), choose_unit(fit._kind.observed, by, ("graph", "pair"))
    if fit.specification.program and not groups:
        wanted = {name for name in wanted if "prior" not in name}
        wanted -= {"posterior_predictive"} if fit.target is fit.data else set()
    if fit.target and fit.settings.method != "nuts" and not groups:
        wanted.discard("log_prior")
    if "prior" in wanted and "prior_predictive" in arviz_compat.groups_of(fit.idata):
        wanted.add("prior_predictive")
    if "prior_predictive" in wanted:
        wanted |= {"prior", "observed_data"}
    if "posterior_predictive" in wanted:
        wanted.add("observed_data")
    pairs, draws = labelled_pairs(fit._kind.observed), check_count("draws", draws)
    _check_size(fit, wanted, by, len(pairs), draws)

    builder = _Builder(fit, pairs)
    of_prior, of_posterior = (
        cache(lambda: fit._kind.prior_likelihood(draws, rng)),
        cache(fit._likelihood),
    )
    recipes = {
        "prior": lambda: of_prior().draws.to_dataset(
            fit.specification.covariate_names,
            [graph.name for graph in fit.data] * fit.specification.varying,
        ),
        "prior_predictive": lambda: builder.replicates(of_prior(), rng),
        "posterior_predictive": lambda: builder.replicates(of_posterior(), rng),
        "log_likelihood": lambda: getattr(builder, f"by_{by}")(of_posterior()),
        "log_prior": builder.log_prior,
        "observed_data": lambda: builder.observed(of_posterior()),
    }
    with serial_blas():
        built = {name: recipes[name]() for name in GROUPS if name in wanted}
    for name, group in built.items():
        arviz_compat.set_group(fit.idata, name, group)
    return fit.idata


def to_arviz(fit: Fit, *, seed: int | None = None) -> Any:
    """Return a container on which ArviZ's LOO, comparisons and predictive plots all work.

    It has every group of `add_groups`, with one observation for each labelled pair.
    ``fit.idata`` is left as it is.

    Parameters
    ----------
    fit : Fit
    seed : int, optional
        For the prior's draws and the replicates.

    Returns
    -------
    InferenceData or DataTree
    """
    twin = copy(check_fit(fit))
    twin.idata = arviz_compat.container(arviz_compat.groups_of(fit.idata))
    return add_groups(twin, by="pair", seed=seed)


def _check_size(fit: Fit, wanted: set[str], by: str, pairs: int, draws: int) -> None:
    observations = pairs if by == "pair" else len(fit.data)
    needs = {
        "prior_predictive": (pairs * draws, "Ask for fewer draws, or use prior_check"),
        "posterior_predictive": (pairs * len(fit.draws), "Use posterior_check"),
        "log_likelihood": (8 * observations * len(fit.draws), "Use by='graph', or loo(fit)"),
    }
    for name, (size, fix) in needs.items():
        if name in wanted and size > MEMORY_LIMIT:
            raise InputError(
                f"The group {name} would take {size / 2**30:.1f} GiB, more than the limit of "
                f"{MEMORY_LIMIT / 2**30:g} GiB. {fix}, which needs far less."
            )


class _Builder:
    """Makes each group of one fit."""

    def __init__(self, fit: Fit, pairs: np.ndarray) -> None:
        self.fit, self.pairs = fit, pairs

    def _pair_coordinates(self) -> dict[str, Any]:
        return pair_coordinates(self.fit.data.pair_frame(self.pairs))

    def _group(
        self, likelihood: Likelihood, values: np.ndarray, coords: dict[str, Any]
    ) -> xr.Dataset:
        import xarray as xr

        values = values.reshape(likelihood.draws.chains, -1, values.shape[-1])
        sample = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])}
        dims = (*sample, next(iter(coords)))
        return xr.Dataset({likelihood.variable: (dims, values)}, sample | coords)

    def replicates(self, likelihood: Likelihood, rng: np.random.Generator) -> xr.Dataset:
        values = likelihood.replicate(self.pairs, rng)
        return self._group(likelihood, values, self._pair_coordinates())

    def by_graph(self, likelihood: Likelihood) -> xr.Dataset:
        data, values = likelihood.data, graph_log_likelihoods(likelihood)
        names = np.array([data.graphs[i].name for i in labelled_graphs(data)], object)
        return self._group(likelihood, values.T, {"graph": names})

    def by_pair(self, likelihood: Likelihood) -> xr.Dataset:
        values = np.empty((len(likelihood.draws), len(self.pairs)))
        for own, block in likelihood.terms(self.pairs):
            values[:, np.searchsorted(self.pairs, own)] = block.T
        return self._group(likelihood, values, self._pair_coordinates())

    def log_prior(self) -> xr.Dataset:
        fit = self.fit
        values = fit._kind.log_prior(fit.draws, fit.idata["sample_stats"])
        return values.to_dataset(fit.specification.covariate_names)

    def observed(self, likelihood: Likelihood) -> xr.Dataset:
        import xarray as xr

        values = likelihood.observed[self.pairs].astype(likelihood.dtype)
        return xr.Dataset({likelihood.variable: ("pair", values)}, self._pair_coordinates())
