"""The output folder: each job's files, the records that let a batch resume, and the summary."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..io.writers import check_table_path, read_edge_table, write_table
from ..sampling.draws import PARAMETERS
from ..support.errors import InputError, RunError, note
from ..support.files import (
    PARTIAL_PREFIX,
    PathLike,
    atomic_path,
    check_writable,
    make_folder,
    write_text,
)
from ..support.parallel import signals_held
from .manifest import Fingerprints, Job, digest, read_input
from .task import ESTIMATES, FAILED, OK, UNCONVERGED, Outcome, Row

if TYPE_CHECKING:
    import pandas as pd


RECORD_FORMAT = 1
#: The latest release that changed results. This one could not make an earlier one's files again.
RESULTS_SINCE = "0.3.0"
FIT = ".nc"
EDGES = ".edges.csv"
LOG = ".log"
_STATE = ".gslbnn-batch"
# The whole summary is written each time, which for thousands of jobs must not be too often.
_SUMMARY_SHARE_OF_TIME = 0.02
# Scripts can count on these columns whatever the methods, and even if every job failed.
_FIRST = ("job", "status", "message", "seconds", "attempts", "method", "seed")
_DIAGNOSTICS = ("max_r_hat", "min_ess_bulk", "min_ess_tail", "divergences", "elpd", "elpd_se")
# These stand for the estimates while no job has any.
_USUAL = [f"{name}_{estimate}" for name in PARAMETERS for estimate in ESTIMATES]
_COUNTS = ("attempts", "seed", "divergences", "max_treedepth_hits")


@dataclass(frozen=True)
class Record:
    """What is known of a job's saved fit. This is a saved format: JSON, in `RECORD_FORMAT`.

    Attributes
    ----------
    fit_fingerprint, test_fingerprint
        Of the job that made the fit, and the prediction if there is one.
    digests
        Of the files that the record vouches for, by suffix.
    retries
        How many were allowed.
    columns, scores
        For the summary.
    results_since
        `RESULTS_SINCE` as it was. Empty for releases before 0.2.0.
    """

    fit_fingerprint: str
    test_fingerprint: str | None
    digests: dict[str, str]
    retries: int
    columns: dict[str, Any]
    scores: dict[str, float]
    results_since: str = ""


class Folder:
    """A batch's output folder. Only the process that holds its lock writes to it."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.summary = self.path / "summary.csv"

    def file(self, job: Job, suffix: str) -> Path:
        """Return the path of a job's `FIT`, `EDGES` or `LOG`."""
        return self.path / f"{job.name}{suffix}"

    def check_apart_from_inputs(self, jobs: list[Job]) -> None:
        """Refuse a batch that would write over a file that it reads."""
        outputs = [self.file(job, suffix) for job in jobs for suffix in (FIT, EDGES, LOG)]
        written = set(map(os.path.realpath, [self.summary, *outputs]))
        for path in dict.fromkeys(path for job in jobs for path in job.paths):
            if os.path.realpath(path) in written:
                raise InputError(f"The input {path} is also an output. Choose another folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, keep other batches out, and clear away unfinished files."""
        from filelock import FileLock, Timeout

        make_folder(self.path)
        state = make_folder(self.path / _STATE)
        lock = FileLock(state / "lock")
        try:
            # A batch that was just killed may take a moment to let go.
            lock.acquire(timeout=1)
        except Timeout:
            raise InputError(
                f"Another batch is running in {self.path}. Wait for it, or choose another folder."
            ) from None
        except (OSError, NotImplementedError) as error:
            raise RunError(f"Cannot lock {self.path} ({error}). Choose another folder.") from error
        try:
            for folder in (self.path, state):
                _remove(folder.glob(f"{PARTIAL_PREFIX}*"))
            check_writable(self.summary)
            yield
        finally:
            lock.release()

    def record(self, job: Job) -> Record | None:
        """Return a job's record; None if it has none, or a damaged one."""
        path = self._record_path(job)
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] <= RECORD_FORMAT:
                record = Record(
                    **{f.name: saved[f.name] for f in fields(Record) if f.name in saved}
                )
                return record if _well_formed(record) else None
        except (OSError, ValueError, LookupError, TypeError):
            return None
        raise InputError(
            f"{path} has the newer format {saved['format']}; this release reads up to "
            f"{RECORD_FORMAT}. Upgrade gslbnn_stan, or choose another folder."
        )

    def vouched_for(self, job: Job, record: Record, suffix: str) -> bytes | None:
        """Return a file's content if it is what the record describes."""
        with suppress(OSError):
            content = self.file(job, suffix).read_bytes()
            if digest(content) == record.digests.get(suffix):
                return content
        return None

    def store(self, job: Job, record: Record, contents: dict[str, bytes]) -> None:
        """Write a job's record, then its files, given by suffix.

        A record counts only once its files match it. So with the fit written last, a job is
        finished at the very moment that its fit appears.
        """
        earlier = self.record(job)
        self._keep_changed(job, earlier, {*contents, EDGES})
        self._write_record(job, record)
        try:
            for suffix in sorted(contents, key=lambda suffix: suffix == FIT):
                with atomic_path(self.file(job, suffix)) as partial:
                    partial.write_bytes(contents[suffix])
        except (InputError, RunError):
            if earlier:
                with suppress(InputError, RunError):
                    self._write_record(job, earlier)
            raise
        if earlier and EDGES in earlier.digests and EDGES not in record.digests:
            _remove([self.file(job, EDGES)])

    def write_log(self, job: Job, text: str, *, append: bool) -> None:
        """Write a job's log."""
        path = self.file(job, LOG)
        if append:
            with suppress(OSError):
                text = path.read_text(encoding="utf-8", errors="replace") + text
        # A file's name need not be valid text.
        write_text(path, text.encode(errors="backslashreplace").decode())

    def _record_path(self, job: Job) -> Path:
        return self.path / _STATE / f"{job.name}.json"

    def _write_record(self, job: Job, record: Record) -> None:
        saved = {"format": RECORD_FORMAT, **asdict(record)}
        write_text(self._record_path(job), json.dumps(saved, indent=1))

    def _keep_changed(self, job: Job, earlier: Record | None, suffixes: set[str]) -> None:
        """Move aside the job's files that the user changed, or that an earlier release wrote."""
        for suffix in suffixes:
            path = self.file(job, suffix)
            if not path.is_file():
                continue
            if not (earlier and self.vouched_for(job, earlier, suffix)):
                mark = "changed"
                why = "was not as the batch wrote it"
            elif earlier.results_since != RESULTS_SINCE:
                mark = "earlier"
                why = "is from an earlier release"
            else:
                continue
            kept = path.with_name(f"{path.name}.{mark}-{digest(path.read_bytes())[:8]}")
            path.replace(kept)
            note(f"{path} {why}, and is kept as {kept.name}.")


def _well_formed(record: Record) -> bool:
    return (
        all(isinstance(part, dict) for part in (record.digests, record.columns, record.scores))
        and isinstance(record.retries, int)
        and record.columns["status"] in (OK, UNCONVERGED)
        and isinstance(record.columns["message"], str)
        and isinstance(record.columns["seconds"], float)
    )


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


@dataclass(frozen=True)
class Step:
    """A job's next step.

    Attributes
    ----------
    action : {"fit", "predict", "skip", "fail"}
    reason : str
        Why earlier work is redone, or why the job cannot run.
    record : Record or None
        Of the saved fit, if that still serves.
    """

    job: Job
    action: str
    reason: str = ""
    record: Record | None = None


def plan(jobs: list[Job], folder: Folder | None, retries: int) -> list[Step]:
    """Return each job's step. Nothing is written."""
    if folder:
        folder.check_apart_from_inputs(jobs)
    digest_of = cache(lambda path: digest(read_input(path)))

    def step(job: Job) -> Step:
        record = folder.record(job) if folder else None
        try:
            of_fit, of_test = job.fingerprints(digest_of)
        except InputError as error:
            return Step(job, "fail", str(error))
        if folder is None or record is None:
            return Step(job, "fit")
        if record.fit_fingerprint != of_fit:
            return Step(job, "fit", "Its data or settings have changed.")
        if not folder.vouched_for(job, record, FIT):
            return Step(job, "fit", "Its fit is missing or has been altered.")
        if record.columns["status"] != OK and record.retries < retries:
            return Step(job, "fit", "It did not converge, and may now be retried.")
        is_current = record.test_fingerprint == of_test
        if job.test and not (is_current and folder.vouched_for(job, record, EDGES)):
            return Step(job, "predict", "Its prediction is missing or out of date.", record)
        return Step(job, "skip", record=record)

    return list(map(step, jobs))


class Store:
    """The rows of the jobs that have ended, in this run or an earlier one."""

    def __init__(self, folder: Folder, steps: list[Step], retries: int) -> None:
        self._folder = folder
        self._retries = retries
        self._names = [step.job.name for step in steps]
        self._rows = {
            step.job.name: _row(step.job, step.record) for step in steps if step.action == "skip"
        }
        self._unwritten = True
        self._next_write = 0.0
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
            frame = self.frame()
            started = time.monotonic()
            with signals_held(), suppress(InputError, RunError):
                write_table(frame, self._folder.summary)
            self._unwritten = False
            self._next_write = started + (time.monotonic() - started) / _SUMMARY_SHARE_OF_TIME

    def enter(self, step: Step, outcome: Outcome, sent: Fingerprints | None = None) -> None:
        """Save what a job made. A write that fails makes this job fail, and no other."""
        job = step.job
        error = outcome.error
        record = step.record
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
            self._rows[job.name] = _row(job, record, error)
            self._unwritten = True
            if error:
                self._rows[job.name].setdefault("seconds", round(outcome.seconds, 3))
                self._log(job, f"error: {error}\n", append=True)
        self._show(self._rows[job.name])

    def _store(self, step: Step, outcome: Outcome, sent: Fingerprints) -> Record:
        made = {FIT: outcome.fit, EDGES: outcome.edges}
        contents = {suffix: content for suffix, content in made.items() if content}
        columns = outcome.columns | {"seconds": round(outcome.seconds, 3)}
        record = step.record or Record(sent[0], None, {}, self._retries, columns, {}, RESULTS_SINCE)
        record = replace(
            record,
            test_fingerprint=sent[1] if outcome.edges else None,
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
    if record and record.results_since != RESULTS_SINCE:
        row["message"] = (
            f"It was fitted before {RESULTS_SINCE}, which changes results. To fit it again, move "
            f"{job.name}{FIT} away. {row['message']}"
        ).strip()
    return row | ({"status": FAILED, "message": " ".join(error.splitlines())} if error else {})


def check_table(path: PathLike, jobs: list[Job], folder: Folder) -> None:
    """Refuse, before any job runs, a table that could not be written or would be empty."""
    if not any(job.test for job in jobs):
        raise InputError("No job has test data, so there are no edges to write. Add [test] keys.")
    make_folder(folder.path)
    taken = [folder.summary, *(folder.file(job, EDGES) for job in jobs)]
    taken += [Path(each) for job in jobs for each in job.paths]
    if check_table_path(path).resolve() in {each.resolve() for each in taken}:
        raise InputError(f"{path} is already an input or an output. Choose another path.")


def write_all_edges(path: PathLike, jobs: list[Job], folder: Folder) -> None:
    """Write these finished jobs' predictions, each row under its job's name."""
    import pandas as pd

    tables = {job.name: read_edge_table(folder.file(job, EDGES)) for job in jobs if job.test}
    if tables:
        write_table(pd.concat(tables, names=["job"]).reset_index(0), path)


def summary_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """Return the rows as a table. A value that a job does not have is missing."""
    import pandas as pd

    rows = list(rows)
    found = [name for row in rows for name in row]
    estimates = [name for name in found if name.rpartition("_")[2] in ESTIMATES]
    columns = dict.fromkeys([*_FIRST, *(estimates or _USUAL), *_DIAGNOSTICS, *found])
    frame = pd.DataFrame(rows, columns=list(columns))
    return frame.astype({name: "Int64" for name in _COUNTS if name in columns})


def tally(statuses: Iterable[str]) -> str:
    """Return, for instance, "7 ok, 1 unconverged, 0 failed"."""
    statuses = list(statuses)
    return ", ".join(f"{statuses.count(status):,} {status}" for status in (OK, UNCONVERGED, FAILED))
