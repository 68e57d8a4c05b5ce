"""A model's Stan program and data, as files for other Stan interfaces."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..cmdstan.run import to_json
from ..io.writers import write_table
from ..support.files import PathLike, check_writable, make_folder, write_text
from ..support.parallel import serial_blas
from .draws import check_model_or_fit

if TYPE_CHECKING:
    from ..fit import Fit
    from ..model import Model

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
    fit$summary(c({parameters}))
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
    from ..fit import Fit
    from ..spec.settings import make_settings

    source, folder = check_model_or_fit(model), make_folder(folder)
    settings, exact, audit = make_settings(seed=1, adapt_delta=0.95), False, None
    if isinstance(source, Fit):
        settings = source.settings if source.settings.method == "nuts" else settings
        exact, audit = source.settings.exact, source.audit
    # From here Stan must learn the metric itself.
    settings = replace(settings, warmup=max(500, settings.warmup or 0))
    kind, chains, user = source._kind, settings.chains or 1, source.specification.program
    with serial_blas():
        exported, inits = kind.exported(exact, audit), kind.stan_inits(chains, settings.seed)
    names = enumerate(source.specification.covariate_names, 1)
    readme = _README.format(
        **vars(settings),
        r_seed=settings.seed % 2**31,  # R's integers are signed.
        guide=exported.guide,
        covariates="".join(f"beta[{j}] is the coefficient of {name}.\n" for j, name in names),
        parameters=", ".join(f'"{name}"' for name in kind.parameters),
        chain_list=" ".join(map(str, range(1, chains + 1))),
    )
    texts = {
        "model.stan": user.code if user else kind.stan_code(),
        "data.json": to_json(exported.data),
        **{f"inits_{chain}.json": to_json(start) for chain, start in enumerate(inits, 1)},
        "README.txt": readme,
    }
    pairs = exported.pairs
    pairs.insert(0, "pair", np.arange(1, len(pairs) + 1))
    for name in (*texts, "pairs.csv"):
        check_writable(folder / name)
    for name, text in texts.items():
        write_text(folder / name, text)
    write_table(pairs, folder / "pairs.csv")
    return folder
