"""Fitting a user's Stan program. Nothing is assumed of its posterior: Stan itself is asked."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cmdstan.build import Program, describe, get_program
from ..cmdstan.evaluate import generated, log_density
from ..cmdstan.methods import Start
from ..cmdstan.run import to_json
from ..cmdstan.sources import read_stan_file
from ..graphs.pairs import Floats
from ..spec.parameters import Draws
from ..spec.settings import Settings
from ..spec.user_program import UserProgram
from ..support.errors import InputError, RunError, note
from ..support.files import PathLike
from .attempts import Attempt
from .audit import draws_to_check
from .result import Result
from .tabled_run import TabledProgram

# Warm-up is too short to learn a dense metric for more parameters than this.
_MOST_DENSE = 40
# In nats: what Stan's finest table, and rounding, may leave between two forms of one formula.
_SAME: dict[str, Any] = {"rtol": 1e-6, "atol": 0.02}


def read_program(path: PathLike, extra_data: Mapping[str, Any] | PathLike | None) -> UserProgram:
    """Return the program in a file, with extra data from a mapping or a JSON file."""
    code = read_stan_file(path)
    try:
        if isinstance(extra_data, Mapping | None):
            text = to_json(dict(extra_data or {}))
        else:
            text = Path(extra_data).expanduser().read_text(encoding="utf-8-sig")
        data = dict(json.loads(text).items())
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"The extra Stan data cannot be read ({error}). Give numbers and arrays by name, as "
            'a dict or a JSON file such as {"nu": 4}.'
        ) from None
    return UserProgram(Path(path).name, code, data)


def compile_program(
    user: UserProgram,
    ours: Mapping[str, Any],
    path: PathLike | None,
    kept: Sequence[str],
    generates: Sequence[str] = (),
) -> Program:
    """Check that the program has these variables and takes these data, and only then compile it."""
    declared = describe(user.code, path=path)
    for names, found, block in (
        (
            kept,
            declared.parameters | declared.transformed_parameters,
            "parameters or transformed parameters",
        ),
        (generates, declared.generated_quantities, "generated quantities"),
    ):
        if lost := [name for name in names if name not in found]:
            raise InputError(
                f"{user.name} has no {', '.join(lost)} among its {block}. Start from the program "
                "that `gslbnn export` writes for such a fit, and keep those."
            )
    if clashes := [name for name in user.data if name in ours]:
        raise InputError(
            f"The extra Stan data name {', '.join(clashes)}, which the package supplies. Leave "
            "them out, or rename them in the program too."
        )
    if unused := [name for name in user.data if name not in declared.data]:
        raise InputError(f"{user.name} declares no data {', '.join(unused)}. Check the spelling.")
    if missing := [name for name in declared.data if name not in {*ours, *user.data}]:
        raise InputError(
            f"{user.name} needs the data {', '.join(missing)}. Give them with --stan-data "
            f"FILE.json (extra_data=){', or fit with --varying' * ('guess' in missing)}."
        )
    return get_program(user.code, path=path)


def infer_own(
    tabled: TabledProgram,
    wide_knots: Floats,
    our_starts: list[dict[str, Any]],
    settings: Settings,
) -> Result:
    """Find the posterior with a short run on a wide table, then put the table there."""
    short = Settings("nuts", settings.seed, False, 2, 200, 100, 0.9, max_treedepth=8)
    try:
        pilot = tabled.run(wide_knots, short, [Start(s, "diag_e") for s in our_starts]).draws
    except RunError:  # The program may bound a parameter away from our starts.
        pilot = tabled.run(wide_knots, short, [Start({}, "diag_e")] * 2).draws

    def starts(last: Attempt | None) -> list[Start]:
        return _starts(tabled.program, last.draws if last else pilot, settings.chains or 1)

    return tabled.infer(tabled.knots_around(pilot, 0), settings, starts)


def own_program_warnings(user: UserProgram, modes: int) -> list[str]:
    """Return what needs the user's attention, given the number of the built-in model's modes."""
    found = [f"{user.obstacle} Until then, predictions and LOO are refused."] * bool(user.obstacle)
    if modes > 1:
        found.append(
            f"The built-in model has rival modes in theta on these data. The chains of {user.name} "
            "cannot cross between such modes, so its draws may show only one."
        )
    return found


def _starts(program: Program, draws: Draws, count: int) -> list[Start]:
    """Return starts at draws from across an earlier run."""
    declared = program.description.parameters
    variables = {name: values for name, values in draws.variables.items() if name in declared}
    size = sum(values[0].size for values in variables.values())
    metric = "dense_e" if size <= _MOST_DENSE and len(variables) == len(declared) else "diag_e"
    chosen = np.linspace(len(draws) - 1, 0, count).astype(int)
    return [Start({name: values[i] for name, values in variables.items()}, metric) for i in chosen]


def examine(
    tabled: TabledProgram, user: UserProgram, draws: Draws, our_logits: Callable[[Draws], Floats]
) -> UserProgram:
    """Find out whether the model block's likelihood is ours, or the one that it generates.

    `our_logits` gives the labelled pairs' built-in logits, as (pairs, draws).
    """
    program, posterior, data = tabled.program, tabled.posterior, tabled.exact_data
    draws = draws.take(draws_to_check(draws.points)[::2])
    # The prior cancels from a difference between two sets of labels.
    other = np.random.default_rng(0).permutation(posterior.labels)
    other[0] = 1 - posterior.labels[0]
    versions = [data | {"label": v.astype(int), "pointwise": 1} for v in (posterior.labels, other)]
    remedy = f"Make log_lik_pair in {user.name} follow its statement about label, and refit."
    if unkept := set(program.description.parameters) - set(draws.variables):
        return replace(user, obstacle=f"A fit keeps no parameter of every pair ({unkept.pop()}).")
    try:
        change = np.subtract(*(log_density(program, each, draws.variables) for each in versions))
        if np.allclose(change, (posterior.labels - other) @ our_logits(draws), **_SAME):
            note(f"The likelihood of {user.name} is the built-in one: predictions need no Stan.")
            return replace(user, same_likelihood=True)
        if "log_lik_pair" not in program.description.generated_quantities:
            return replace(user, obstacle=f"The program generates no log_lik_pair. {remedy}")
        terms = [generated(program, each, draws.variables, "log_lik_pair") for each in versions]
    except RunError as error:
        return replace(user, obstacle=f"The program fails on other labels: {error}")
    if np.allclose(change, np.subtract(*terms).sum(axis=1), **_SAME):
        return user
    return replace(user, obstacle=f"The generated quantities and the model block differ. {remedy}")
