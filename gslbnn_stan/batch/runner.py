"""`fit_batch`: handing a manifest's jobs to workers, and gathering what comes back."""

from __future__ import annotations

import secrets
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from ..support.errors import InputError, RunError, check_count, counted, note, warn
from ..support.files import PathLike, check_writable
from ..support.parallel import sigterm_unwinds
from .executors import Workers, dask_cluster, local_processes, own_executor
from .manifest import Fingerprints, Job, digest, read_input, read_manifest
from .store import FIT, Folder, Step, Store, check_table, plan, tally, write_all_edges
from .task import FAILED, OK, Outcome, Task

if TYPE_CHECKING:
    import pandas as pd

# Each retry doubles the iterations.
MAX_RETRIES = 5
_POLL_SECONDS = 0.5


def fit_batch(
    manifest: PathLike | Mapping[str, Any],
    output: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    retries: int = 0,
    edges: PathLike | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run, or resume, the fits of a manifest. A job that fails does not stop the others.

    Parameters
    ----------
    manifest : path or dict
        A TOML file with ``[defaults]`` and ``[jobs.NAME]`` tables, whose keys are the long flags
        of ``gslbnn fit``; or a dict of the same shape, with paths from the working folder.
    output : path
        The folder for ``NAME.nc``, ``NAME.log``, ``NAME.edges.csv`` and ``summary.csv``. Jobs
        that it holds, with unchanged data and settings, are skipped.
    workers : int, optional
        How many local processes; by default and at most, one a core. With `scheduler` or
        `executor`, the most jobs that are handed out at once.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the jobs.
    executor : concurrent.futures.Executor, optional
        Runs the jobs instead. It is left open.
    retries : int
        How many more times an unconverged job is fitted, with ever more careful settings.
    edges : path, optional
        Also write the predictions of all the jobs that have test data as one table, with a
        first column ``job``.
    progress : bool, optional
        Show a bar, or nothing. By default a bar on a terminal, and elsewhere a line a job.

    Returns
    -------
    DataFrame
        ``summary.csv``: a row per job, whose `status` is ``ok``, ``unconverged`` or ``failed``.
        Unless all are ``ok``, a `GslWarning` says so.

    Raises
    ------
    InputError
        If the manifest is faulty, or another batch is running in the folder. Nothing has run.
    RunError
        If CmdStan, the scheduler or the executor cannot be had. Finished jobs are kept.
    """
    check_count("retries", retries, 0, MAX_RETRIES)
    if workers is not None:
        workers = check_count("workers", workers)
    if scheduler is not None and executor is not None:
        raise InputError("Give a scheduler or an executor, not both.")
    if executor is not None and not (hasattr(executor, "submit") and hasattr(executor, "map")):
        raise InputError(f"executor must be a concurrent.futures executor, not {executor!r}.")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler):
        raise InputError(f"scheduler must be an address, tcp://HOST:PORT, not {scheduler!r}.")
    jobs = read_manifest(manifest)
    folder = Folder(output)
    batch = secrets.token_hex(8)
    if edges is not None:
        check_table(edges, jobs, folder)

    def executor_for(left: list[Job]) -> AbstractContextManager[Workers]:
        if executor is not None:
            return own_executor(executor, batch, workers)
        if scheduler is not None:
            return dask_cluster(scheduler, batch, workers)
        return local_processes(left, workers)

    with sigterm_unwinds(), folder.locked():
        steps = plan(jobs, folder, retries)
        skipped = sum(step.action == "skip" for step in steps)
        if skipped and progress is not False:
            note(f"Skipping {skipped:,} of {len(steps):,} jobs: they are finished and unchanged.")
        for reason, count in Counter(s.reason for s in steps if s.action == "fit").items():
            if reason and progress is not False:
                note(f"Fitting {counted(count, 'job')} again. {reason}")
        store = Store(folder, steps, int(retries))
        with store.open(progress):
            for step in steps:
                if step.action == "fail":
                    store.enter(step, Outcome(step.reason))
            if left := [step for step in steps if step.action in ("fit", "predict")]:
                with executor_for([step.job for step in left]) as place:
                    _Dispatcher(batch, folder, store, place, retries).run(left)
    summary = store.frame()
    if edges is not None:
        write_all_edges(
            edges, [j for j, s in zip(jobs, summary["status"], strict=True) if s != FAILED], folder
        )
    if (summary["status"] != OK).any():
        warn(f"Not every job is ok: {tally(summary['status'])}. {folder.summary} says why.")
    return summary


class _Dispatcher:
    """Keeps the executor_for supplied, while holding only the tasks that are out in memory."""

    def __init__(
        self, batch: str, folder: Folder, store: Store, place: Workers, retries: int
    ) -> None:
        self._batch = batch
        self._folder = folder
        self._store = store
        self._place = place
        self._retries = retries
        self._out: dict[Future[Outcome], tuple[Step, Fingerprints]] = {}
        # Dask blames every task that a dead worker had been given, so those run again, one by one.
        self._suspects: deque[Step] = deque()
        self._alone = False

    def run(self, steps: list[Step]) -> None:
        waiting = deque(steps)
        while waiting or self._out or self._suspects:
            try:
                self._place.watch()
                if self._suspects and not (waiting or self._out):
                    self._alone = True
                    self._send(self._suspects.popleft())
                room = self._place.room() if waiting else 0
                while waiting and len(self._out) < room:
                    self._send(waiting.popleft())
            except InputError:
                raise
            except Exception as error:  # Each kind of executor has its own for being gone.
                self._collect()
                raise _workers_lost(error) from error
            wait(self._out, _POLL_SECONDS, FIRST_COMPLETED)
            self._collect()
            self._store.refresh_summary()

    def _send(self, step: Step) -> None:
        job = step.job
        try:
            contents = {path: read_input(path) for path in job.paths}
            check_writable(self._folder.file(job, FIT))
        except InputError as error:
            self._store.enter(step, Outcome(str(error)))
            return
        # Of what is really sent: a file may have changed since the plan was made.
        sent = job.fingerprints(lambda path: digest(contents[path]))
        saved_fit = None
        if step.record and step.record.fit_fingerprint == sent[0]:
            saved_fit = self._folder.vouched_for(job, step.record, FIT)
        if saved_fit is None:
            step = Step(job, "fit")
        task = Task(self._batch, job, contents, self._place.cores(job), self._retries, saved_fit)
        self._out[self._place.submit(task)] = step, sent

    def _collect(self) -> None:
        lost: object = None
        for future in [future for future in self._out if future.done()]:
            step, sent = self._out.pop(future)
            if future.cancelled():
                lost = "its jobs were cancelled"
            elif isinstance(error := future.exception(), BrokenExecutor):
                lost = error
            elif type(error).__name__ == "KilledWorker" and not self._alone:
                self._suspects.append(step)
            elif error:
                failure = f"Its worker could not run it ({type(error).__name__}: {error})."
                self._store.enter(step, Outcome(failure))
            else:
                self._store.enter(step, future.result(), sent)
        if lost:
            raise _workers_lost(lost)


def _workers_lost(cause: object) -> RunError:
    return RunError(
        f"The scheduler or executor stopped ({cause}). Finished jobs are saved: run the batch "
        "again to resume."
    )
