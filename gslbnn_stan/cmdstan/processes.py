"""Child processes that never outlive the work that started them."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..support.errors import RunError

_stop_wanted: ContextVar[Callable[[], bool]] = ContextVar("stop_wanted", default=lambda: False)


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
                if callable(handler := signal.getsignal(number)):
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
        if (owner := old.name.split("-")[2]).isdigit() and not psutil.pid_exists(int(owner)):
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
