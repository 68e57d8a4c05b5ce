"""Local worker processes that fail one at a time and never outlive their batch.

`ProcessPoolExecutor` fails every pending job when one worker dies, leaves its workers running
when the parent is killed, and runs the user's script again in each of them.
"""

from __future__ import annotations

import os
import pickle
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ..cmdstan.processes import kill_group
from .task import Outcome, Task

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _Worker:
    """One process of `serve`, with a process group and a temporary folder of its own."""

    def __init__(self) -> None:
        # The worker makes the folder, so that there is always someone left to remove it.
        self._scratch = Path(tempfile.gettempdir()) / f"gslbnn-worker-{secrets.token_hex(8)}"
        environment = dict.fromkeys(_THREAD_VARIABLES, "1") | {
            "TMPDIR": str(self._scratch),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            start_new_session=True,
        )

    def run(self, task: Task) -> Outcome | None:
        """Return the task's outcome, or None if the process died."""
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(task, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def end(self) -> None:
        """End the process and its chains, and remove all their files."""
        kill_group(self.process)
        with suppress(OSError), self.process:
            pass
        self.process.wait()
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
            for worker in self._workers.values():
                kill_group(worker.process)
        self._threads.shutdown()
        for worker in self._workers.values():
            worker.end()

    def _run(self, task: Task) -> Outcome:
        thread, deaths = threading.get_ident(), ""
        # One death may be chance; a second is taken to be the job's doing.
        for _ in range(2):
            with self._lock:
                if self._closed:
                    return Outcome("The batch was stopped.")
                if thread not in self._workers:
                    self._workers[thread] = _Worker()
                worker = self._workers[thread]
            if outcome := worker.run(task):
                outcome.log = deaths + outcome.log
                return outcome
            with self._lock:
                del self._workers[thread]
            worker.end()
            deaths += f"The job's worker died, with status {worker.process.returncode}.\n"
        return Outcome(
            "Its worker was killed or crashed twice, perhaps for lack of memory. Run the batch "
            "again, with fewer workers.",
            log=deaths,
        )
