"""The output folder: its lock, each job's files, and the records that let a batch resume."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ..support.errors import InputError, RunError
from ..support.files import (
    PARTIAL_PREFIX,
    PathLike,
    atomic_path,
    check_writable,
    make_folder,
    write_text,
)
from .job import Job, digest
from .summary import OK, UNCONVERGED

RECORD_FORMAT = 1
FIT, EDGES, LOG = ".nc", ".edges.csv", ".log"
_STATE = ".gslbnn-batch"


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
    """

    fit_fingerprint: str
    test_fingerprint: str | None
    digests: dict[str, str]
    retries: int
    columns: dict[str, Any]
    scores: dict[str, float]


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
                record = Record(**{field.name: saved[field.name] for field in fields(Record)})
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
