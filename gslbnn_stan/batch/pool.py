"""Local worker processes that fail one at a time and never outlive their batch.

Each is a loky executor of its own, since an executor fails all its jobs when one worker dies.
Unlike the standard library's, it does not run the user's script again.
"""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import tempfile
import threading
import time
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from pathlib import Path

from ..cmdstan.processes import kill_children_using
from .task import Outcome, Task, run_task

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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
        thread, deaths = threading.get_ident(), ""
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
