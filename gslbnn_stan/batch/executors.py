"""Where tasks run: local processes, a Dask cluster, or an executor of the user's."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakSet

from ..options import programs_for
from ..sampling.build import builtin_program
from ..support.errors import InputError, RunError, counted, note
from ..support.parallel import available_cores, kill_children_using, signals_held, thread_map
from .manifest import Job
from .task import Outcome, Task, run_task, stop_batch

# Tasks hold their files' contents, so only so many are handed out ahead of the workers.
_TASKS_PER_WORKER = 2
_WORKERS_IF_UNKNOWN = 32
# A cluster that grows with its queue needs to see one before it has any workers.
_SHORTEST_CLUSTER_QUEUE = 8
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Workers:
    """How to start a task, how many may be out at once, and how many cores a job gets."""

    submit: Callable[[Task], Future[Outcome]]
    room: Callable[[], int]
    cores: Callable[[Job], int]
    #: Called now and then while jobs are out.
    watch: Callable[[], object] = lambda: None


def _cores_asked(job: Job) -> int:
    return int(job.fit.get("cores", 1))


@contextmanager
def local_processes(jobs: list[Job], workers: int | None) -> Iterator[Workers]:
    """Share this machine's cores between long-lived processes."""
    cores = available_cores()
    if workers and workers > cores:
        note(f"Using {counted(cores, 'worker')}, not {workers}: one for each available core.")
    workers = min(workers or max(1, cores // max(map(_cores_asked, jobs))), cores, len(jobs))
    share = cores // workers
    # Here the user sees the download and the compilation, and their failure is told once.
    needed = dict.fromkeys(name for job in jobs for name in programs_for(job.fit))
    thread_map(builtin_program, needed, at_most=2)
    pool = Pool(workers)
    try:
        yield Workers(
            pool.submit,
            room=lambda: _TASKS_PER_WORKER * workers,
            cores=lambda job: min(job.fit.get("cores", share), share),
        )
    finally:
        with signals_held():
            pool.close()


@contextmanager
def own_executor(executor: Executor, batch: str, at_once: int | None) -> Iterator[Workers]:
    """Use the caller's executor, and leave it running."""
    futures: WeakSet[Future[Outcome]] = WeakSet()

    def submit(task: Task) -> Future[Outcome]:
        future = executor.submit(run_task, task)
        futures.add(future)
        if not isinstance(future, Future):
            raise InputError(
                "The executor is not a concurrent.futures one. For a Dask client, pass "
                "executor=client.get_executor(), or scheduler= with its address."
            )
        return future

    room = at_once or _TASKS_PER_WORKER * getattr(executor, "_max_workers", _WORKERS_IF_UNKNOWN)
    try:
        yield Workers(submit, lambda: room, _cores_asked)
    except BaseException:
        running = [future for future in futures if not future.cancel()]
        # Only jobs in this process can be reached; others run to their end.
        if isinstance(executor, ThreadPoolExecutor):
            stop_batch(batch)
            wait(running)
        raise


@contextmanager
def dask_cluster(address: str, batch: str, at_once: int | None) -> Iterator[Workers]:
    """Connect to a Dask scheduler. It runs the task of a worker that dies again by itself."""
    try:
        import dask
        from distributed import Client, Security
        from distributed.comm import resolve_address
    except ImportError:
        raise InputError("A scheduler needs Dask. Run pip install 'gslbnn-stan[dask]'.") from None
    try:
        # A client that is given a malformed address takes a minute to go away.
        resolve_address(address)
        # Dask takes certificates from its own settings, but only if it is told to encrypt.
        encrypted = address.startswith(("tls://", "wss://"))
        security = Security(require_encryption=True) if encrypted else None
        if security and not dask.config.get("distributed.comm.tls.ca-file", None):
            raise InputError(
                f"{address} needs certificates. Set distributed.comm.tls.ca-file, client.cert and "
                "client.key in Dask's settings, or pass executor=client.get_executor()."
            )
        client = Client(address, set_as_default=False, security=security)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{address!r} is not a scheduler's address ({error}). Give tcp://HOST:PORT."
        ) from None
    except OSError as error:
        raise RunError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from None

    def room() -> int:
        threads = sum(client.nthreads().values())
        return at_once or max(_TASKS_PER_WORKER * threads, _SHORTEST_CLUSTER_QUEUE)

    had_workers = True

    def watch() -> None:
        nonlocal had_workers
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers:
            note(
                f"Waiting for workers: the cluster has none. Start them with `dask worker {address}"
                " --nthreads 1`, or press Ctrl-C and run the batch again later to resume."
            )
        had_workers = has_workers

    with client:
        try:
            submit = partial(client.get_executor(pure=False).submit, run_task)
            yield Workers(submit, room, _cores_asked, watch)
        except BaseException:
            # Dask can drop a task that waits, but cannot end one that runs.
            if client.status == "running":
                with suppress(Exception):
                    client.run(stop_batch, batch, on_error="ignore", callback_timeout=10)
            raise


def _start_worker(batch: int, scratch: Path) -> None:
    """Give a worker its temporary folder, and end it when the batch's process ends."""

    def follow() -> None:
        while os.getppid() == batch:
            time.sleep(0.1)
        kill_children_using(scratch)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    # A terminal's Ctrl-C is for the batch, which then ends its workers.
    if hasattr(os, "setsid"):
        os.setsid()
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    scratch.mkdir(0o700)
    tempfile.tempdir = str(scratch)
    threading.Thread(target=follow, daemon=True).start()


class _Worker:
    """One process, with a temporary folder of its own."""

    def __init__(self) -> None:
        from loky import ProcessPoolExecutor

        # The worker makes the folder, so that there is always someone left to remove it.
        self._scratch = Path(tempfile.gettempdir()) / f"gslbnn-worker-{secrets.token_hex(8)}"
        self.executor = ProcessPoolExecutor(
            1,
            initializer=_start_worker,
            initargs=(os.getpid(), self._scratch),
            env=dict.fromkeys(_THREAD_VARIABLES, "1"),
        )

    def end(self) -> None:
        """End the process and its chains, and remove all their files."""
        self.executor.shutdown(kill_workers=True)
        shutil.rmtree(self._scratch, ignore_errors=True)


class Pool:
    """So many workers, each started on first need and tended by a thread."""

    def __init__(self, size: int) -> None:
        self._threads = ThreadPoolExecutor(size)
        self._workers: dict[int, _Worker] = {}
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, task: Task) -> Future[Outcome]:
        """Run a task on the next free worker."""
        return self._threads.submit(self._run, task)

    def close(self) -> None:
        """End the workers now, whatever they are doing."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            while self._workers:
                self._workers.popitem()[1].end()
        self._threads.shutdown()

    def _run(self, task: Task) -> Outcome:
        thread = threading.get_ident()
        deaths = ""
        # One death may be chance; a second is taken to be the job's doing.
        for _ in range(2):
            try:
                with self._lock:
                    if self._closed:
                        return Outcome("The batch was stopped.")
                    if thread not in self._workers:
                        self._workers[thread] = _Worker()
                    future = self._workers[thread].executor.submit(run_task, task)
                outcome: Outcome = future.result()
            except BrokenExecutor as error:
                with self._lock:
                    if worker := self._workers.pop(thread, None):
                        worker.end()
                deaths += f"The job's worker died. {error}\n"
            else:
                outcome.log = deaths + outcome.log
                return outcome
        return Outcome(
            "Its worker was killed or crashed twice, perhaps for lack of memory. Run the batch "
            "again, with fewer workers.",
            log=deaths,
        )
