"""Evaluating a compiled program at given points: its log density, generated quantities or modes."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..graphs.pairs import Floats
from ..support.errors import RunError
from ..support.parallel import available_cores
from .build import Program
from .processes import run_tool
from .run import complaint, run_together, stan_folder, to_json, variables_of

# No parameter is taken to be spread more widely than this allows, on its unconstrained scale.
_LEAST_CURVATURE = 0.04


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


def nearest_modes(
    program: Program, data: dict[str, Any], points: list[dict[str, Any]]
) -> list[tuple[dict[str, Any], Floats]]:
    """Return the mode that an optimiser reaches from each point, and Laplace's covariance there.

    The covariance is on the sampler's unconstrained scale, which cmdstanpy does not give.
    """
    with stan_folder(data) as folder:
        jobs = [partial(_climb, program, each, folder / str(i)) for i, each in enumerate(points)]
        return run_together(jobs, folder, None, 0, partial(import_module, "cmdstanpy"))


def _climb(program: Program, point: dict[str, Any], own: Path) -> tuple[dict[str, Any], Floats]:
    own.mkdir()
    start, mode, hessian = own / "start.json", own / "mode.csv", own / "hessian.json"
    start.write_text(to_json(point))
    given = ["jacobian=1", "data", f"file={own.parent / 'data.json'}", "random", "seed=1", "output"]
    laplace = ["laplace", f"mode={mode}", "draws=1", "calculate_lp=0", *given]
    try:
        # A line search that stalls counts as a failure, but its last point is as good a start.
        with suppress(subprocess.CalledProcessError):
            run_tool([program.executable, "optimize", *given, f"file={mode}", f"init={start}"])
        run_tool(
            [program.executable, *laplace, f"file={own / 'draw.csv'}", f"diagnostic_file={hessian}"]
        )
    except subprocess.CalledProcessError as error:
        raise RunError(complaint(error.output) or "Stan was killed or crashed.") from error
    header, row = (line.split(",") for line in mode.read_text().splitlines() if line[:1] != "#")
    names = (re.sub(r"\.(.*)", r"[\1]", name) for name in header)
    found = variables_of({n: np.full((1, 1), float(v)) for n, v in zip(names, row, strict=True)})
    curvatures, axes = np.linalg.eigh(-np.array(json.loads(hessian.read_text())["Hessian"]))
    covariance = (axes / np.maximum(curvatures, _LEAST_CURVATURE)) @ axes.T
    values = {n: found[n][0, 0] for n in program.description.parameters if n in found}
    return point | values, (covariance + covariance.T) / 2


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
