"""Evaluating a compiled program at given draws: its log density, or its generated quantities."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import RunError
from ..graphs.pairs import Floats
from ..support.parallel import available_cores
from .build import Program
from .processes import run_tool
from .run import complaint, run_together, stan_folder


def log_density(program: Program, data: dict[str, Any], variables: Mapping[str, Floats]) -> Floats:
    """Return ``lp__`` at each draw of the variables, which are (draws, ...) by name."""
    method = ["log_prob", "jacobian=1", "constrained_params={}"]
    return _evaluate(program, data, variables, method, "lp__")[:, 0]


def generated(
    program: Program,
    data: dict[str, Any],
    variables: Mapping[str, Floats],
    name: str,
    *,
    stage: str | None = None,
) -> Floats:
    """Return a generated quantity at each draw, as (draws, elements)."""
    method = ["generate_quantities", "fitted_params={}"]
    return _evaluate(program, data, variables, method, name, stage)


def _evaluate(
    program: Program,
    data: dict[str, Any],
    variables: Mapping[str, Floats],
    method: list[str],
    name: str,
    stage: str | None = None,
) -> Floats:
    """Deal the draws out among the cores."""
    # cmdstanpy takes only one point for log_prob, and only a whole fit for generated quantities.
    columns = {}
    for parameter in program.description.parameters:
        values = variables[parameter].T  # Stan's first index runs fastest.
        for index in np.ndindex(values.shape[:-1]):
            columns[".".join([parameter, *(str(i + 1) for i in index[::-1])])] = values[index]
    draws, header = np.transpose(list(columns.values())), ",".join(columns)
    hands = min(len(draws), available_cores())
    with stan_folder(data) as folder:
        jobs = []
        for hand in range(hands):
            (own := folder / str(hand)).mkdir()
            np.savetxt(f"{own}.csv", draws[hand::hands], "%.17g", ",", header=header, comments="")
            jobs.append(partial(_run, program, method, own, name, len(draws[hand::hands])))
        # A named stage is one of a fit, whose chains will need cmdstanpy.
        preload = partial(import_module, "cmdstanpy") if stage else lambda: None
        parts = run_together(jobs, folder, stage, len(draws), preload)
    found = np.empty((len(draws), parts[0].shape[1]))
    for hand, part in enumerate(parts):
        found[hand::hands] = part
    return found


def _run(program: Program, method: list[str], own: Path, name: str, count: int) -> Floats:
    output = own / "output.csv"
    files = ["data", f"file={own.parent / 'data.json'}", "output", f"file={output}", "sig_figs=15"]
    try:
        said = run_tool([program.executable, *(w.format(f"{own}.csv") for w in method), *files])
    except subprocess.CalledProcessError as error:
        raise RunError(complaint(error.output) or "Stan was killed or crashed.") from error
    header, *lines = [
        line for line in output.read_text().splitlines() if line and not line.startswith("#")
    ] or [""]
    wanted = [at for at, title in enumerate(header.split(",")) if title.partition(".")[0] == name]
    if len(lines) == count:
        values = np.loadtxt(lines, delimiter=",", usecols=wanted, ndmin=2)
        if not np.isnan(values).any():
            return values
    raise RunError(complaint(said) or f"Stan wrote no {name} for some draws.")
