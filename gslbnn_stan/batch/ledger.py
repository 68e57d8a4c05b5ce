"""Entering each job's outcome: its files, its row of the summary, and the progress shown."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..cmdstan.processes import signals_held
from ..io.writers import write_table
from ..support.errors import InputError, RunError, note
from .folder import EDGES, FIT, Folder, Record
from .job import Fingerprints, Job, digest
from .plan import Step
from .summary import FAILED, Row, summary_frame
from .task import Outcome

if TYPE_CHECKING:
    import pandas as pd

# The whole summary is written each time, which for thousands of jobs must not be too often.
_SUMMARY_SHARE_OF_TIME = 0.02


class Ledger:
    """The rows of the jobs that have ended, in this run or an earlier one."""

    def __init__(self, folder: Folder, steps: list[Step], retries: int) -> None:
        self._folder, self._retries = folder, retries
        self._names = [step.job.name for step in steps]
        self._rows = {
            step.job.name: _row(step.job, step.record) for step in steps if step.action == "skip"
        }
        self._unwritten, self._next_write = True, 0.0
        self._bar: Any = None
        self._show_lines = False

    def frame(self) -> pd.DataFrame:
        """Return the summary, in the manifest's order."""
        return summary_frame(self._rows[name] for name in self._names if name in self._rows)

    @contextmanager
    def open(self, progress: bool | None) -> Iterator[None]:
        """Show progress during the block, and leave the summary up to date however it ends."""
        from tqdm.auto import tqdm

        on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._show_lines = progress is None and not on_terminal
        if progress or (progress is None and on_terminal):
            self._bar = tqdm(total=len(self._names), initial=len(self._rows), unit="job")
        try:
            self.refresh_summary()
            yield
        except BaseException:
            with signals_held(), suppress(InputError, RunError):
                write_table(self.frame(), self._folder.summary)
            raise
        finally:
            if self._bar is not None:
                self._bar.close()
        write_table(self.frame(), self._folder.summary)

    def refresh_summary(self) -> None:
        """Write the summary if it is behind and due. A failure is left for the last write."""
        if self._unwritten and time.monotonic() >= self._next_write:
            frame, started = self.frame(), time.monotonic()
            with signals_held(), suppress(InputError, RunError):
                write_table(frame, self._folder.summary)
            self._unwritten = False
            self._next_write = started + (time.monotonic() - started) / _SUMMARY_SHARE_OF_TIME

    def enter(self, step: Step, outcome: Outcome, sent: Fingerprints | None = None) -> None:
        """Save what a job made. A write that fails makes this job fail, and no other."""
        job, error, record = step.job, outcome.error, step.record
        with signals_held():
            # An earlier fit that stays keeps its log.
            self._log(job, outcome.log, append=not outcome.fit)
            if sent and (outcome.fit or outcome.edges):
                try:
                    record = self._store(step, outcome, sent)
                except (InputError, RunError) as failure:
                    error = str(failure)
            if error and record is None and self._folder.file(job, FIT).is_file():
                error += f" The {job.name}{FIT} in the folder is from an earlier run."
            self._rows[job.name], self._unwritten = _row(job, record, error), True
            if error:
                self._rows[job.name].setdefault("seconds", round(outcome.seconds, 3))
                self._log(job, f"error: {error}\n", append=True)
        self._show(self._rows[job.name])

    def _store(self, step: Step, outcome: Outcome, sent: Fingerprints) -> Record:
        made = {FIT: outcome.fit, EDGES: outcome.edges}
        contents = {suffix: content for suffix, content in made.items() if content}
        columns = outcome.columns | {"seconds": round(outcome.seconds, 3)}
        record = step.record or Record(sent.fit, None, {}, self._retries, columns, {})
        record = replace(
            record,
            test_fingerprint=sent.test if outcome.edges else None,
            digests=record.digests | {suffix: digest(c) for suffix, c in contents.items()},
            scores=outcome.scores,
        )
        self._folder.store(step.job, record, contents)
        return record

    def _log(self, job: Job, text: str, *, append: bool) -> None:
        try:
            self._folder.write_log(job, text, append=append)
        except (InputError, RunError) as failure:
            # Losing a log is no reason to lose the fit.
            note(str(failure))

    def _show(self, row: Row) -> None:
        line = f"{row['job']}: {row['status']} ({row['seconds']:.1f} s). {row['message']}".strip()
        if self._bar is not None:
            if row["status"] == FAILED:
                self._bar.write(line, file=sys.stderr)
            self._bar.update()
        elif self._show_lines:
            note(f"[{len(self._rows)}/{len(self._names)}] {line}")


def _row(job: Job, record: Record | None, error: str | None = None) -> Row:
    row = {"job": job.name, "seed": job.fit["seed"], **job.varied}
    if record:
        row |= record.columns | (record.scores if job.test and not error else {})
    return row | ({"status": FAILED, "message": " ".join(error.splitlines())} if error else {})
