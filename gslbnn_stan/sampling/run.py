"""Running a compiled program, or evaluating it at given points, and leaving nothing behind."""

from __future__ import annotations

import json
import logging
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..support import Floats
from ..support.errors import RunError
from ..support.parallel import (
    available_cores,
    check_not_stopped,
    is_shown,
    kill_children_using,
    run_tool,
    scratch_folder,
    signals_held,
)
from .build import Program
from .methods import RUNNERS, Columns, Settings, Start

Result = TypeVar("Result")
_POLL_SECONDS = 0.1
_KILLED = "it was killed or crashed{}, perhaps for lack of memory. Run it again, on fewer cores."
# No parameter is taken to be spread more widely than this allows, on its unconstrained scale.
_LEAST_CURVATURE = 0.04


@contextmanager
def _silent_cmdstanpy() -> Iterator[None]:
    """Drop cmdstanpy's log, and undo its change to STAN_NUM_THREADS: the user may run it too."""

    def drop(_record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("cmdstanpy")
    threads = os.environ.get("STAN_NUM_THREADS")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
        os.environ.pop("STAN_NUM_THREADS", None)
        os.environ.update({} if threads is None else {"STAN_NUM_THREADS": threads})


def to_json(values: dict[str, Any]) -> str:
    """Return Stan data as JSON. cmdstanpy's writer visits each number in Python, which is slow."""
    return json.dumps(values, default=lambda array: array.tolist(), separators=(",", ":"))


def run_program(
    program: Program,
    data: dict[str, Any],
    settings: Settings,
    starts: list[Start],
    *,
    meanwhile: Callable[[], object] = lambda: None,
) -> dict[str, Floats]:
    """Return Stan's output columns by name, each as (chains, draws).

    `starts` has one for each chain. `meanwhile` is called once while Stan works.
    """
    from cmdstanpy import CmdStanModel

    with _silent_cmdstanpy(), stan_folder(data) as folder:
        model = CmdStanModel(exe_file=program.executable)
        jobs = []
        for chain, start in enumerate(starts, 1):
            output = folder / f"chain-{chain}"
            output.mkdir()
            (output / "inits.json").write_text(to_json(start.values))
            jobs.append(partial(_run_chain, model, settings, chain, start, output))
        rows = len(starts) * ((settings.warmup or 0) + (settings.draws or 0))
        stage = "Sampling" if settings.chains else None
        results = run_together(jobs, folder, stage, rows, meanwhile)
    return {column: np.stack([result[column] for result in results]) for column in results[0]}


@contextmanager
def stan_folder(data: dict[str, Any]) -> Iterator[Path]:
    """Yield a temporary folder that holds ``data.json``."""
    try:
        with scratch_folder() as folder:
            (folder / "data.json").write_text(to_json(data))
            yield folder
    except OSError as error:
        if error.errno is None:  # Such as the caller's own TimeoutError.
            raise
        raise RunError(
            f"Stan's temporary files failed: {error.strerror or error}. Free some space in "
            f"{tempfile.gettempdir()}, or set TMPDIR to another folder."
        ) from error


def variables_of(columns: Columns) -> dict[str, Floats]:
    """Gather columns such as ``beta[1]`` into variables, each as (chains, draws, ...)."""
    names: dict[str, list[str]] = {}
    for column in columns:
        names.setdefault(column.partition("[")[0], []).append(column)
    variables = {}
    for name, own in names.items():
        shape = [int(size) for size in re.findall(r"\d+", own[-1].partition("[")[2])]
        stacked = np.stack([columns[column] for column in own], axis=-1)
        variables[name] = stacked.reshape(*stacked.shape[:2], *shape, order="F")
    return variables


def _run_chain(model: Any, settings: Settings, chain: int, start: Start, output: Path) -> Columns:
    common = {
        "data": str(output.parent / "data.json"),
        "inits": str(output / "inits.json"),
        "seed": settings.seed,
        "output_dir": str(output),
        "sig_figs": 15,
    }
    try:
        return RUNNERS[settings.method](model, settings, chain, start, common)
    except (RuntimeError, ValueError) as error:
        what = f"chain {chain}" if settings.method == "nuts" else settings.method
        raise RunError(f"Stan's {what} failed: {_cause(output, error)}") from error


def complaint(console: str) -> str | None:
    """Return the last error that Stan printed."""
    said = re.findall(r"^.*(?:Exception|[Ee]rror|failed|bad_alloc).*$", console, re.MULTILINE)
    return said[-1].strip() if said else None


def _cause(output: Path, error: Exception) -> str:
    # Warm-up reports harmless exceptions, which must not be blamed for a death by signal.
    if number := re.search(r"retcodes=\[-(\d+)\]", str(error)):
        return _KILLED.format(f" (signal {number[1]})")
    console = "".join(log.read_text(errors="replace") for log in output.glob("*stdout.txt"))
    if isinstance(error, RuntimeError) and (said := complaint(console)):
        return f"{said} Try another seed or method; `gslbnn doctor` checks the installation."
    if isinstance(error, RuntimeError) and (console or str(error).startswith("Error during")):
        return _KILLED.format("")
    return str(error).strip().splitlines()[0]


def run_together(
    jobs: list[partial[Result]],
    folder: Path,
    stage: str | None,
    rows: int,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Result]:
    """Run one job per core. The first failure or interrupt ends them all.

    The jobs of a named stage write so many `rows` in all, to CSV files in folders of their own.
    """
    pool = ThreadPoolExecutor(min(len(jobs), available_cores()))
    futures = []
    # An exception from a signal could be swallowed by an import, or leave a future's lock held.
    with _progress_bar(folder, stage, rows) as tick, signals_held() as deliver_signals:
        try:
            check_not_stopped()
            futures += [pool.submit(job) for job in jobs]
            meanwhile()
            while True:
                finished, running = wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)
                deliver_signals()
                check_not_stopped()
                for future in finished:
                    future.result()
                tick()
                if not running:
                    return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            # A job may be about to start its process, so keep looking until all have returned.
            while started := [future for future in futures if not future.done()]:
                kill_children_using(folder)
                wait(started, _POLL_SECONDS)


@contextmanager
def _progress_bar(folder: Path, stage: str | None, rows: int) -> Iterator[Callable[[], None]]:
    """Yield a function that moves a bar on to the number of rows written so far."""
    if not (stage and is_shown()):
        yield lambda: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=rows, desc=stage, leave=False) as bar:

        def tick() -> None:
            files = folder.glob("*/*.csv")
            bar.update(sum(len(re.findall(rb"\n[-\d]", f.read_bytes())) for f in files) - bar.n)

        yield tick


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
    start = own / "start.json"
    mode = own / "mode.csv"
    hessian = own / "hessian.json"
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
    draws = np.transpose(list(columns.values()))
    header = ",".join(columns)
    workers = min(len(draws), available_cores())
    with stan_folder(data) as folder:
        jobs = []
        for worker in range(workers):
            own = folder / str(worker)
            own.mkdir()
            np.savetxt(
                f"{own}.csv", draws[worker::workers], "%.17g", ",", header=header, comments=""
            )
            jobs.append(partial(_run, program, method, own, name, len(draws[worker::workers])))
        # A named stage is one of a fit, whose chains will need cmdstanpy.
        preload = partial(import_module, "cmdstanpy") if stage else lambda: None
        parts = run_together(jobs, folder, stage, len(draws), preload)
    found = np.empty((len(draws), parts[0].shape[1]))
    for worker, part in enumerate(parts):
        found[worker::workers] = part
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
