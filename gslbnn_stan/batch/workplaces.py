"""Where tasks run: local processes, a Dask cluster, or an executor of the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

from ..cmdstan.build import builtin_program
from ..cmdstan.processes import signals_held
from ..graphs.reading import counted
from ..support.errors import InputError, RunError, note
from ..support.parallel import available_cores, thread_map
from .job import Job
from .pool import Pool
from .task import Outcome, Task, run_task, stop_batch

# Tasks hold their files' contents, so only so many are handed out ahead of the workers.
_TASKS_PER_WORKER = 2
_WORKERS_IF_UNKNOWN = 32
# A cluster that grows with its queue needs to see one before it has any workers.
_SHORTEST_CLUSTER_QUEUE = 8


@dataclass(frozen=True)
class Workplace:
    """How to start a task, how many may be out at once, and how many cores a job gets."""

    submit: Callable[[Task], Future[Outcome]]
    room: Callable[[], int]
    cores: Callable[[Job], int]
    #: Called now and then while jobs are out.
    watch: Callable[[], object] = lambda: None


def _cores_asked(job: Job) -> int:
    return int(job.fit.get("cores", 1))


@contextmanager
def local_processes(jobs: list[Job], workers: int | None) -> Iterator[Workplace]:
    """Share this machine's cores between long-lived processes."""
    cores = available_cores()
    if workers and workers > cores:
        note(f"Using {counted(cores, 'worker')}, not {workers}: one for each available core.")
    workers = min(workers or max(1, cores // max(map(_cores_asked, jobs))), cores, len(jobs))
    share = cores // workers
    # Here the user sees the download and the compilation, and their failure is told once.
    needed = {"varying" if job.fit.get("varying") else "gslbnn" for job in jobs}
    thread_map(builtin_program, sorted({*needed, "charted", "layers"}), at_most=2)
    pool = Pool(workers)
    try:
        yield Workplace(
            pool.submit,
            room=lambda: _TASKS_PER_WORKER * workers,
            cores=lambda job: min(job.fit.get("cores", share), share),
        )
    finally:
        with signals_held():
            pool.close()


@contextmanager
def own_executor(executor: Executor, batch: str, at_once: int | None) -> Iterator[Workplace]:
    """Use the caller's executor, and leave it running."""
    futures: WeakSet[Future[Outcome]] = WeakSet()

    def submit(task: Task) -> Future[Outcome]:
        futures.add(future := executor.submit(run_task, task))
        if not isinstance(future, Future):
            raise InputError(
                "The executor is not a concurrent.futures one. For a Dask client, pass "
                "executor=client.get_executor(), or scheduler= with its address."
            )
        return future

    room = at_once or _TASKS_PER_WORKER * getattr(executor, "_max_workers", _WORKERS_IF_UNKNOWN)
    try:
        yield Workplace(submit, lambda: room, _cores_asked)
    except BaseException:
        running = [future for future in futures if not future.cancel()]
        # Only jobs in this process can be reached; others run to their end.
        if isinstance(executor, ThreadPoolExecutor):
            stop_batch(batch)
            wait(running)
        raise


@contextmanager
def dask_cluster(address: str, batch: str, at_once: int | None) -> Iterator[Workplace]:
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
            yield Workplace(submit, room, _cores_asked, watch)
        except BaseException:
            # Dask can drop a task that waits, but cannot end one that runs.
            if client.status == "running":
                with suppress(Exception):
                    client.run(stop_batch, batch, on_error="ignore", callback_timeout=10)
            raise
