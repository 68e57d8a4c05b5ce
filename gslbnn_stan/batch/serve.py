"""The program of a local worker: tasks come in on stdin and outcomes go out on stdout."""

from __future__ import annotations

import _thread
import os
import pickle
import shutil
import signal
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from ..cmdstan.processes import signals_held, sigterm_unwinds
from .task import Task, run_task, stop_batch


def _listen(requests: IO[bytes], tasks: SimpleQueue[Task | None]) -> None:
    """Pass tasks on until the pipe closes, which it does however the batch's process ends."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        task = None
        while True:
            tasks.put(task := pickle.load(requests))
    _thread.interrupt_main(signal.SIGTERM)
    # A library can swallow that interrupt.
    if task:
        stop_batch(task.batch)
    tasks.put(None)


def serve() -> None:
    """Run tasks until the batch ends."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a library prints must not get into the replies.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    scratch = os.environ["TMPDIR"]
    tasks: SimpleQueue[Task | None] = SimpleQueue()
    with sigterm_unwinds():
        try:
            os.mkdir(scratch, 0o700)
            threading.Thread(target=_listen, args=(requests, tasks), daemon=True).start()
            while task := tasks.get():
                pickle.dump(run_task(task), replies)
                replies.flush()
        except (BrokenPipeError, SystemExit):
            pass
        finally:
            with signals_held():
                shutil.rmtree(scratch, ignore_errors=True)
    # An orderly exit would wait for the listening thread's pipe.
    os._exit(1)


if __name__ == "__main__":
    serve()
