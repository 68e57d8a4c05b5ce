"""Handing a fit to other tools: ArviZ's optional groups, and files for any Stan interface."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .checks.predictive import check_fit, check_model_or_fit, graph_log_likelihoods, random_numbers
from .io.writers import write_table
from .kinds.logits import MEMORY_LIMIT, Likelihood
from .model.prediction import pair_coordinates
from .sampling import acceptance
from .sampling.run import to_json
from .support import arviz_compat
from .support.errors import InputError, check_choice, check_count
from .support.files import PathLike, guarded_folder, write_text
from .support.parallel import serial_blas

if TYPE_CHECKING:
    import xarray as xr

    from .model.fit import Fit
    from .model.model import Model

GROUPS = (
    "prior",
    "prior_predictive",
    "posterior_predictive",
    "log_likelihood",
    "log_prior",
    "observed_data",
)
_README = """\
model.stan     the Stan program, with its includes resolved
inits_N.json   a start for each of {chains} chains
{guide}{covariates}
Edit model.stan and hand it back with `gslbnn fit --stan-file model.stan`. data.json was made for
these graphs and labels. To change them, export again.

To use the CmdStan that gslbnn installed, set the variables that `gslbnn doctor` prints.

With CmdStan 2.37 or later, from this folder:

    "${{MAKE:-make}}" -C "$CMDSTAN" "$PWD/model"
    for chain in {chain_list}; do
      ./model sample num_warmup={warmup} num_samples={draws} adapt delta={adapt_delta} \\
        algorithm=hmc engine=nuts max_depth={max_treedepth} metric={metric} \\
        id=$chain random seed={seed} data file=data.json init=inits_$chain.json \\
        output file=draws_$chain.csv
    done
    "$CMDSTAN/bin/stansummary" draws_*.csv

With cmdstanpy:

    model = cmdstanpy.CmdStanModel(stan_file="model.stan")
    fit = model.sample(
        data="data.json", inits=[f"inits_{{i + 1}}.json" for i in range({chains})], chains={chains},
        iter_warmup={warmup}, iter_sampling={draws}, adapt_delta={adapt_delta},
        max_treedepth={max_treedepth}, metric="{metric}", seed={seed},
    )

With CmdStanR:

    model <- cmdstanr::cmdstan_model("model.stan")
    fit <- model$sample(
      data = "data.json", init = paste0("inits_", 1:{chains}, ".json"), chains = {chains},
      iter_warmup = {warmup}, iter_sampling = {draws}, adapt_delta = {adapt_delta},
      max_treedepth = {max_treedepth}, metric = "{metric}", seed = {r_seed}
    )
    fit$summary(c({parameters}))
"""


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
        The observations of ``log_likelihood``. The default is that of `loo`.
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
    fit = check_fit(fit)
    rng = random_numbers(seed)
    for name in groups:
        check_choice("group", name, GROUPS)
    wanted = set(groups) or set(GROUPS) - fit.kind.lacking_groups(fit.settings)
    by = fit.kind.loo_unit(by)
    if "prior" in wanted and "prior_predictive" in arviz_compat.groups_of(fit.idata):
        wanted.add("prior_predictive")
    if "prior_predictive" in wanted:
        wanted |= {"prior", "observed_data"}
    if "posterior_predictive" in wanted:
        wanted.add("observed_data")
    pairs = fit.kind.observed.labelled_pairs
    draws = check_count("draws", draws)
    _check_size(fit, wanted, by, len(pairs), draws)

    builder = _Builder(fit, pairs)
    of_prior = cache(lambda: fit.kind.prior_likelihood(draws, rng))
    of_posterior = cache(fit.likelihood)
    recipes = {
        "prior": lambda: of_prior().draws.to_dataset(fit.kind.dimensions),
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
        self.fit = fit
        self.pairs = pairs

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
        data = likelihood.data
        values = graph_log_likelihoods(likelihood)
        names = np.array([data.graphs[i].name for i in data.labelled_graphs], object)
        return self._group(likelihood, values.T, {"graph": names})

    def by_pair(self, likelihood: Likelihood) -> xr.Dataset:
        values = np.empty((len(likelihood.draws), len(self.pairs)))
        for own, block in likelihood.terms(self.pairs):
            values[:, np.searchsorted(self.pairs, own)] = block.T
        return self._group(likelihood, values, self._pair_coordinates())

    def log_prior(self) -> xr.Dataset:
        fit = self.fit
        values = fit.kind.log_prior(fit.draws, fit.idata["sample_stats"])
        return values.to_dataset(fit.kind.dimensions)

    def observed(self, likelihood: Likelihood) -> xr.Dataset:
        import xarray as xr

        values = likelihood.observed[self.pairs].astype(likelihood.dtype)
        return xr.Dataset({likelihood.variable: ("pair", values)}, self._pair_coordinates())


def export_stan(model: Model | Fit, folder: PathLike) -> Path:
    """Write what plain CmdStan or CmdStanR needs to sample the posterior. Needs no CmdStan.

    The files are ``model.stan``, ``data.json``, ``inits_1.json`` and so on, ``pairs.csv``, and
    ``README.txt`` with the commands.

    Parameters
    ----------
    model : Model or Fit
        A fit also gives its settings, and the table that passed its check (or none, if it was
        exact). The files are for NUTS, whatever its method was.
    folder : path
        Created if need be. An earlier export is replaced, unless you have changed one of its files.

    Returns
    -------
    Path
        The folder.
    """
    from .model.fit import Fit
    from .sampling.methods import make_settings

    source = check_model_or_fit(model)
    settings = make_settings(seed=1, adapt_delta=acceptance.CURVED)
    exact = False
    audit = None
    if isinstance(source, Fit):
        settings = source.settings if source.settings.method == "nuts" else settings
        exact = source.settings.exact
        audit = source.audit
    # From here Stan must learn the metric itself.
    settings = replace(settings, warmup=max(500, settings.warmup or 0))
    kind = source.kind
    chains = settings.chains or 1
    with serial_blas():
        exported = kind.exported(exact, audit)
        inits = kind.stan_inits(chains, settings.seed)
    names = enumerate(source.specification.covariate_names, 1)
    readme = _README.format(
        **vars(settings),
        r_seed=settings.seed % 2**31,  # R's integers are signed.
        guide=exported.guide,
        metric=kind.metric,
        covariates="".join(f"beta[{j}] is the coefficient of {name}.\n" for j, name in names),
        parameters=", ".join(f'"{name}"' for name in kind.parameters),
        chain_list=" ".join(map(str, range(1, chains + 1))),
    )
    texts = {
        "model.stan": kind.stan_code(),
        "data.json": to_json(exported.data),
        **{f"inits_{chain}.json": to_json(start) for chain, start in enumerate(inits, 1)},
        "README.txt": readme,
    }
    pairs = exported.pairs
    pairs.insert(0, "pair", np.arange(1, len(pairs) + 1))
    with guarded_folder(folder, [*texts, "pairs.csv"]) as path:
        for name, text in texts.items():
            write_text(path / name, text)
        write_table(pairs, path / "pairs.csv")
    return path
