"""Threads and child processes: how many run, how they show progress, and how they end."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from .errors import RunError, check_count

Item = TypeVar("Item")
_PATIENCE_SECONDS = 1
_wanted: ContextVar[bool | None] = ContextVar("progress_wanted", default=None)
Result = TypeVar("Result")
_core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)
_stop_wanted: ContextVar[Callable[[], bool]] = ContextVar("stop_wanted", default=lambda: False)


@contextmanager
def show_progress(wanted: bool | None) -> Iterator[None]:
    """Turn the block's bars on or off. None shows them on a terminal."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def is_shown() -> bool:
    """Tell whether bars are wanted. Those of several threads would overwrite each other."""
    wanted = _wanted.get()
    if wanted is not None:
        return wanted
    in_main = threading.current_thread() is threading.main_thread()
    return in_main and sys.stderr is not None and sys.stderr.isatty()


def tracked(items: Iterable[Item], stage: str | None, total: int | None = None) -> Iterable[Item]:
    """Yield the items. A bar for a named stage appears once they have taken a second."""
    if stage is None or not is_shown():
        return items
    from tqdm.auto import tqdm

    return tqdm(items, desc=stage, total=total, leave=False, delay=_PATIENCE_SECONDS)


def available_cores() -> int:
    """Return the cores that the current work may use."""
    if limit := _core_limit.get():
        return limit
    from loky import cpu_count  # It heeds a container's quota.

    return int(cpu_count())


@contextmanager
def use_cores(cores: int | None) -> Iterator[None]:
    """Limit the block's threads and chains to so many cores; None keeps the current limit."""
    token = _core_limit.set(_core_limit.get() if cores is None else check_count("cores", cores))
    try:
        yield
    finally:
        _core_limit.reset(token)


class _BlasLimit:
    """The process-wide limit on BLAS threads, shared by every block that wants it."""

    lock = threading.Lock()
    holders = 0
    limiter: ClassVar[Any] = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its sums, and so the draws, would depend on the thread count."""
    from threadpoolctl import threadpool_limits

    with _BlasLimit.lock:
        if not _BlasLimit.holders:
            _BlasLimit.limiter = threadpool_limits(1, user_api="blas")
        _BlasLimit.holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holders -= 1
            if not _BlasLimit.holders:
                _BlasLimit.limiter.restore_original_limits()


def thread_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    at_most: int = 8,
    stage: str | None = None,
) -> list[Result]:
    """Map over the available cores, in order. NumPy and SciPy release the GIL in their loops.

    Work that may take long names its `stage`, for a progress bar.
    """
    items = list(items)
    workers = min(available_cores(), len(items), at_most)
    if workers <= 1:
        return list(tracked(map(function, items), stage, len(items)))
    pool = ThreadPoolExecutor(workers)
    try:
        return list(tracked(pool.map(function, items), stage, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def sigterm_unwinds() -> Iterator[None]:
    """Make SIGTERM run the block's clean-up, as Ctrl-C does, unless the program handles it."""

    def unwind(number: int, _frame: Any) -> None:
        raise SystemExit(128 + number)

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def signals_held() -> Iterator[Callable[[], None]]:
    """Put Ctrl-C and SIGTERM off until the block ends, or calls the function that it is given."""
    held: list[int] = []
    handlers: dict[int, Any] = {}

    def deliver() -> None:
        while held:
            handlers[held[0]](held.pop(0), None)

    try:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handler = signal.getsignal(number)
                if callable(handler):
                    handlers[number] = handler
                    signal.signal(number, lambda number, _frame: held.append(number))
        yield deliver
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        deliver()


@contextmanager
def stop_when(wanted: Callable[[], bool]) -> Iterator[None]:
    """Let the block's chains be stopped from another thread, which signals cannot reach."""
    token = _stop_wanted.set(wanted)
    try:
        yield
    finally:
        _stop_wanted.reset(token)


def check_not_stopped() -> None:
    """Raise if the condition of the enclosing `stop_when` holds."""
    if _stop_wanted.get()():
        raise RunError("The run was stopped.")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder for Stan's files, and remove those that killed processes left."""
    import psutil

    # A cluster's machines and containers may share the folder, but not their process ids.
    machine = hashlib.sha256(f"{platform.node()}{_process_namespace()}".encode()).hexdigest()[:6]
    for old in Path(tempfile.gettempdir()).glob(f"gslbnn-{machine}-*-*"):
        owner = old.name.split("-")[2]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"gslbnn-{machine}-{os.getpid()}-") as name:
        yield Path(name)


def _process_namespace() -> str:
    return os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]


def run_tool(
    command: Sequence[str | Path], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Run a command and return its output. If interrupted, end it and all that it started."""
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            output, _ = process.communicate()
        except BaseException:
            with signals_held():
                _kill_tree(process.pid)
            raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, output)
    return output


def _kill_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.Error):
                member.kill()


def kill_children_using(folder: Path) -> None:
    """End this process's children that have the folder on their command line.

    cmdstanpy does not hand out the processes that it starts, and other fits may be running in
    other threads, so ours are known by their folder.
    """
    import psutil

    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(str(folder) in word for word in child.cmdline()):
                child.kill()
