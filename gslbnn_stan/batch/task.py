"""What a worker is sent, what it does, and what it sends back. It never sees the user's disk."""

from __future__ import annotations

import argparse
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__
from ..options import (
    FIT_FLAGS,
    PREDICT_FLAGS,
    Flags,
    build_model,
    carry_options,
    read_data,
    run_options,
)
from ..sampling import acceptance
from ..sampling.draws import without_graphs
from ..sampling.methods import Settings
from ..support import arviz_compat
from ..support.errors import InputError, RunError, diverted, note
from ..support.parallel import scratch_folder, serial_blas, stop_when, use_cores
from .manifest import Job, Options, map_files

if TYPE_CHECKING:
    from ..data.graph_data import GraphData
    from ..model.fit import Fit

_importing = threading.Lock()
_stopped_batches: set[str] = set()
Row = dict[str, Any]
OK = "ok"
UNCONVERGED = "unconverged"
FAILED = "failed"
ESTIMATES = ("mean", "sd", "low", "high")


@dataclass(frozen=True, repr=False)
class Task:
    """A job with its files' contents by path. With `saved_fit`, only the prediction is left."""

    batch: str
    job: Job
    contents: dict[str, bytes]
    cores: int
    retries: int
    saved_fit: bytes | None = None
    version: str = __version__


@dataclass(repr=False)
class Outcome:
    """What came of a task. A new `fit` can come with an `error`, if a later step failed."""

    error: str | None = None
    log: str = ""
    fit: bytes | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    edges: bytes | None = None
    scores: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0


class _Scratch:
    """Copies of a task's files, under their own names since those name graphs and covariates."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: dict[str, str] = {}

    def unpack(self, contents: dict[str, bytes]) -> None:
        for number, (path, content) in enumerate(contents.items()):
            copy = self.folder / str(number) / Path(path).name
            copy.parent.mkdir()
            copy.write_bytes(content)
            self._copies[path] = str(copy)

    def arguments(self, flags: Flags, options: Options) -> argparse.Namespace:
        return flags.namespace(map_files(options, lambda f: f.word(self._copies[f.path])))

    def as_the_user_knows(self, text: str) -> str:
        for path, copy in self._copies.items():
            text = text.replace(copy, path)
        return text

    def read(self, args: argparse.Namespace, like: GraphData | None = None) -> GraphData:
        data = read_data(args, like=like)
        known = self.as_the_user_knows
        note(data.describe())
        return replace(
            data,
            graphs=tuple(replace(graph, name=known(graph.name)) for graph in data),
            notes=tuple(map(known, data.notes)),
            warnings=tuple(map(known, data.warnings)),
        )


def stop_batch(batch: str) -> None:
    """End the chains that this process runs for a batch, and start no more."""
    _stopped_batches.add(batch)


def run_task(task: Task) -> Outcome:
    """Fit and predict. Every failure comes back as the outcome's `error`."""
    if task.version != __version__:
        return Outcome(
            f"The worker has gslbnn_stan {__version__}, but the batch has {task.version}. "
            "Install the same release on both."
        )
    _import_libraries()
    outcome = Outcome()
    started = time.perf_counter()
    lines: list[str] = []
    with (
        diverted(on_warning=lambda text: lines.append(f"warning: {text}"), on_note=lines.append),
        scratch_folder() as folder,
        use_cores(task.cores),
        serial_blas(),
        stop_when(lambda: task.batch in _stopped_batches),
    ):
        scratch = _Scratch(folder)
        try:
            _work(task, scratch, outcome)
        except (InputError, RunError) as error:
            outcome.error = scratch.as_the_user_knows(str(error))
        except MemoryError:
            outcome.error = "Out of memory. Use fewer workers, or fewer or smaller graphs."
        except Exception as error:  # One job's surprise must not end the others.
            outcome.error = scratch.as_the_user_knows(f"{type(error).__name__}: {error}")
            lines.append(traceback.format_exc())
    outcome.log = scratch.as_the_user_knows("".join(f"{line}\n" for line in lines))
    outcome.seconds = time.perf_counter() - started
    return outcome


def _import_libraries() -> None:
    # Threads that import one library together can see it half made. And `serial_blas` holds
    # only the BLAS libraries that are loaded by then.
    with _importing:
        import_module("..model.model", __package__)
        import_module("cmdstanpy")
        arviz_compat.load_for_fit()


def _work(task: Task, scratch: _Scratch, outcome: Outcome) -> None:
    from ..model.fit import load_fit

    scratch.unpack(task.contents)
    fit_file = scratch.folder / "fit.nc"
    edges_file = scratch.folder / "edges.csv"
    args = scratch.arguments(FIT_FLAGS, task.job.fit)
    fit = None
    if task.saved_fit is not None:
        fit_file.write_bytes(task.saved_fit)
        fit = load_fit(fit_file)
    train = fit.kind.graphs if fit else scratch.read(args)
    # A bad test file should show before the fit's time is spent.
    test_args = scratch.arguments(PREDICT_FLAGS, task.job.test or {})
    test = scratch.read(test_args, train) if task.job.test else None
    if fit is None:
        fit, attempts = _fit(args, train, task.retries)
        fit.save(fit_file)
        outcome.columns = fit_columns(fit, attempts)
        outcome.fit = fit_file.read_bytes()
        note(f"{fit.diagnose().verdict}\n{fit.summary().to_string()}\n{fit.settings}")
    if test is not None:
        prediction = fit.predict(test, **carry_options(test_args))
        outcome.scores = prediction.score() if prediction.data.labelled_graphs else {}
        prediction.save(edges_file)
        outcome.edges = edges_file.read_bytes()


def _fit(args: argparse.Namespace, train: GraphData, retries: int) -> tuple[Fit, int]:
    model = build_model(args, train)
    fit = model.fit(**run_options(args), progress=False)
    attempts = 1
    while attempts <= retries and not fit.diagnose().converged:
        careful = _more_careful(fit.settings)
        note(f"Not converged. Trying again with {careful}.")
        fit = model.fit(**careful, seed=args.seed, exact=args.exact, progress=False)
        attempts += 1
    return fit, attempts


def _more_careful(last: Settings) -> dict[str, Any]:
    """Return the remedies that the diagnosis names, all at once."""
    if last.method != "nuts":
        return {"method": "nuts"}
    assert last.warmup and last.draws and last.adapt_delta and last.max_treedepth
    return {
        "chains": last.chains,
        "warmup": max(2 * last.warmup, 1000),
        "draws": max(2 * last.draws, 1000),
        "adapt_delta": acceptance.for_new_fit(last.adapt_delta),
        "max_treedepth": min(max(last.max_treedepth + 2, 12), 20),
    }


def fit_columns(fit: Fit, attempts: int) -> Row:
    """Return a fit's status, message, estimates and diagnostics, as plain values."""
    diagnosis = fit.diagnose()
    settings = fit.settings
    said = [*diagnosis.problems, *diagnosis.warnings, *fit.kind.graphs.warnings]
    if attempts > 1:
        said.insert(
            0,
            f"Retried with more careful settings (attempt {attempts}: {settings.method}, "
            f"warmup {settings.warmup}, draws {settings.draws}, adapt-delta "
            f"{settings.adapt_delta}, max-treedepth {settings.max_treedepth}).",
        )
    estimates = {
        f"{name}_{estimate}": float(row[estimate])
        for name, row in without_graphs(fit.summary()).iterrows()
        for estimate in ESTIMATES
        if estimate in row
    }
    return {
        "status": OK if diagnosis.converged else UNCONVERGED,
        "message": " ".join(said),
        "attempts": attempts,
        "method": settings.method,
        **estimates,
        **_elpd(fit),
        **{name: float(value) for name, value in diagnosis.measures.items()},
    }


def _elpd(fit: Fit) -> Row:
    """Return PSIS-LOO by pair, so that all jobs on the same labels compare, from some draws."""
    from ..checks.cross_validation import quick_elpd, standard_error

    if fit.kind.learns_own_labels:
        with suppress(InputError), diverted(on_warning=lambda _: None):
            elpd = quick_elpd(fit)
            return {"elpd": float(elpd.sum()), "elpd_se": standard_error(elpd, fit.data)}
    return {}
