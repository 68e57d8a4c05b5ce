"""A model's Stan program and data, as files for other Stan interfaces."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..cmdstan.run import to_json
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

The program samples whitened coordinates z. Read theta, delta, b and log_lik from the output.
{covariates}
data.json was made for these distances, labels and prior. To change any of them, export again.

With CmdStan 2.37 or later, from this folder:

    make -C "$CMDSTAN" "$PWD/model"
    for chain in {chain_list}; do
      ./model sample num_warmup={warmup} num_samples={draws} adapt delta={adapt_delta} \\
        algorithm=hmc engine=nuts max_depth={max_treedepth} metric=dense_e \\
        id=$chain random seed={seed} data file=data.json init=inits_$chain.json \\
        output file=draws_$chain.csv
    done
    "$CMDSTAN/bin/stansummary" draws_*.csv

With CmdStanR:

    model <- cmdstanr::cmdstan_model("model.stan")
    fit <- model$sample(
      data = "data.json", init = paste0("inits_", 1:{chains}, ".json"), chains = {chains},
      iter_warmup = {warmup}, iter_sampling = {draws}, adapt_delta = {adapt_delta},
      max_treedepth = {max_treedepth}, metric = "dense_e", seed = {r_seed}
    )
    fit$summary(c("theta", "delta", "b"))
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
    settings, exact, refinement = make_settings(seed=1, adapt_delta=0.95), False, 0
    if not isinstance(source, Model):
        settings = source.settings if source.settings.method == "nuts" else settings
        exact = source.settings.exact
        refinement = source.audit.table.refinements if source.audit.table else 0
        source = model_of(source)
    chains = settings.chains or 1
    names = enumerate(source.specification.covariate_names, 1)
    readme = _README.format(
        **vars(settings),
        r_seed=settings.seed % 2**31,  # R's integers are signed.
        evaluation="the exact evaluation" if exact else "the layers are tabulated over theta",
        covariates="".join(f"beta[{j}] is the coefficient of {name}.\n" for j, name in names),
        chain_list=" ".join(map(str, range(1, chains + 1))),
    )
    starts = enumerate(source.stan_inits(chains=chains, seed=settings.seed), 1)
    texts = {
        "model.stan": source.stan_code(),
        "data.json": to_json(source.stan_data(exact=exact, refinement=refinement)),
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
