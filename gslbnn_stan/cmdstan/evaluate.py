"""Evaluating a compiled program at given draws: its log density, or its generated quantities."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import RunError
from ..graphs.pairs import Floats
from .build import Program
from .processes import run_tool, scratch_folder
from .run import complaint, to_json


def log_density(program: Program, data: dict[str, Any], variables: Mapping[str, Floats]) -> Floats:
    """Return ``lp__`` at each draw of the variables, which are (draws, ...) by name."""
    method = ["log_prob", "jacobian=1", "constrained_params={}"]
    return _evaluate(program, data, variables, method, "lp__")[:, 0]


def generated(
    program: Program, data: dict[str, Any], variables: Mapping[str, Floats], name: str
) -> Floats:
    """Return a generated quantity at each draw, as (draws, elements)."""
    return _evaluate(program, data, variables, ["generate_quantities", "fitted_params={}"], name)


def _evaluate(
    program: Program,
    data: dict[str, Any],
    variables: Mapping[str, Floats],
    method: list[str],
    name: str,
) -> Floats:
    # cmdstanpy takes only one point for log_prob, and only a whole fit for generated quantities.
    import pandas as pd

    columns = {}
    for parameter in program.description.parameters:
        values = variables[parameter].T  # Stan's first index runs fastest.
        for index in np.ndindex(values.shape[:-1]):
            columns[".".join([parameter, *(str(i + 1) for i in index[::-1])])] = values[index]
    with scratch_folder() as folder:
        draws, inputs, output = folder / "draws.csv", folder / "data.json", folder / "output.csv"
        pd.DataFrame(columns).to_csv(draws, index=False)
        inputs.write_text(to_json(data))
        files = ["data", f"file={inputs}", "output", f"file={output}", "sig_figs=15"]
        try:
            said = run_tool([program.executable, *(w.format(draws) for w in method), *files])
        except subprocess.CalledProcessError as error:
            raise RunError(complaint(error.output) or "Stan was killed or crashed.") from error
        table = pd.read_csv(output, comment="#", usecols=lambda c: c.partition(".")[0] == name)
    if len(table) != len(variables["theta"]) or table.isna().any(axis=None):
        raise RunError(complaint(said) or f"Stan wrote no {name} for some draws.")
    return table.to_numpy(float, copy=True)
