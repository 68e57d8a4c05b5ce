"""A model's Stan program and data, as files for other Stan interfaces."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..cmdstan.run import to_json
from ..errors import warn
from ..io.writers import write_table
from ..support.files import PathLike, check_writable, make_folder, write_text
from .draws import check_model_or_fit

if TYPE_CHECKING:
    from ..fit import Fit
    from ..model import Model

_README = """\
model.stan     the Stan program, with its includes resolved
data.json      its data: {evaluation}
inits_N.json   a start for each of {chains} chains
pairs.csv      the pair in each position of `distance`, counted from 1; a blank label is unknown

The parameters are theta, delta, b and beta. log_lik is the total. With "pointwise" at 1 in
data.json (it is {pointwise}), log_lik_pair and label_rep have a value for each labelled pair.
{covariates}
Edit model.stan and hand it back with `gslbnn fit --stan-file model.stan`, which fits the table to
its posterior. Run from here, an edit that moves theta beyond the knots is still right, but slow.
data.json was made for these distances and labels. To change them, export again.
{modes}
To use the CmdStan that gslbnn installed, set the variables that `gslbnn doctor` prints.

With CmdStan 2.37 or later, from this folder:

    "${{MAKE:-make}}" -C "$CMDSTAN" "$PWD/model"
    for chain in {chain_list}; do
      ./model sample num_warmup={warmup} num_samples={draws} adapt delta={adapt_delta} \\
        algorithm=hmc engine=nuts max_depth={max_treedepth} metric=dense_e \\
        id=$chain random seed={seed} data file=data.json init=inits_$chain.json \\
        output file=draws_$chain.csv
    done
    "$CMDSTAN/bin/stansummary" draws_*.csv

With cmdstanpy:

    model = cmdstanpy.CmdStanModel(stan_file="model.stan")
    fit = model.sample(
        data="data.json", inits=[f"inits_{{i + 1}}.json" for i in range({chains})], chains={chains},
        iter_warmup={warmup}, iter_sampling={draws}, adapt_delta={adapt_delta},
        max_treedepth={max_treedepth}, metric="dense_e", seed={seed},
    )

With CmdStanR:

    model <- cmdstanr::cmdstan_model("model.stan")
    fit <- model$sample(
      data = "data.json", init = paste0("inits_", 1:{chains}, ".json"), chains = {chains},
      iter_warmup = {warmup}, iter_sampling = {draws}, adapt_delta = {adapt_delta},
      max_treedepth = {max_treedepth}, metric = "dense_e", seed = {r_seed}
    )
    fit$summary(c("theta", "delta", "b"))
"""
_RIVALS = """
This posterior has rival modes in theta. The chains start in different ones and cannot cross, so
R-hat will be high. `gslbnn fit` weighs the modes, with a program of its own.
"""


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
        Created if need be. Files of those names in it are replaced.

    Returns
    -------
    Path
        The folder.
    """
    from ..model import Model, model_of
    from ..spec.settings import make_settings

    source, folder = check_model_or_fit(model), make_folder(folder)
    settings, table = make_settings(seed=1, adapt_delta=0.95), None
    if not isinstance(source, Model):
        settings = source.settings if source.settings.method == "nuts" else settings
        settings, table = replace(settings, exact=source.settings.exact), source.audit.table
        settings = replace(
            settings, warmup=max(500, settings.warmup or 0)
        )  # Stan learns the metric.
        source = model_of(source)
    if table and not table.passed:
        warn("The fit's table failed its check, so the export uses the exact evaluation.")
    exact = settings.exact or bool(table and not table.passed)
    if table and table.log_theta and not exact:
        data = source._data_at(np.array(table.log_theta))
    else:
        data = source.stan_data(exact=exact, refinement=table.refinements if table else 0)
    chains = settings.chains or 1
    names = enumerate(source.specification.covariate_names, 1)
    readme = _README.format(
        **vars(settings),
        r_seed=settings.seed % 2**31,  # R's integers are signed.
        evaluation="the exact evaluation" if exact else "the layers are tabulated over theta",
        covariates="".join(f"beta[{j}] is the coefficient of {name}.\n" for j, name in names),
        pointwise=data["pointwise"],
        modes=_RIVALS if len(source._profile.modes()) > 1 else "",
        chain_list=" ".join(map(str, range(1, chains + 1))),
    )
    starts = enumerate(source.stan_inits(chains=chains, seed=settings.seed), 1)
    texts = {
        "model.stan": source.stan_code(),
        "data.json": to_json(data),
        **{f"inits_{chain}.json": to_json(start) for chain, start in starts},
        "README.txt": readme,
    }
    pairs = source.data.pair_frame().assign(distance=source.data.distances)
    pairs = pairs.assign(label=source.data.labels).astype({"label": "Int8"})
    pairs.insert(0, "pair", np.arange(1, len(pairs) + 1))
    for name in (*texts, "pairs.csv"):
        check_writable(folder / name)
    for name, text in texts.items():
        write_text(folder / name, text)
    write_table(pairs, folder / "pairs.csv")
    return folder
