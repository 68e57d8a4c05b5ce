"""What is left to do for each job, given what the folder already holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from ..support.errors import InputError
from .folder import EDGES, FIT, Folder, Record
from .inputs import read_input
from .job import Fingerprints, Job, digest
from .summary import OK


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
    return [_step(job, folder, retries, digest_of) for job in jobs]


def _step(job: Job, folder: Folder | None, retries: int, digest_of: Callable[[str], str]) -> Step:
    record = folder.record(job) if folder else None
    try:
        wanted = job.fingerprints(digest_of)
    except InputError as error:
        return Step(job, "fail", str(error))
    if folder is None or record is None:
        return Step(job, "fit")
    return _resume(job, folder, record, wanted, retries)


def _resume(job: Job, folder: Folder, record: Record, wanted: Fingerprints, retries: int) -> Step:
    if record.fit_fingerprint != wanted.fit:
        return Step(job, "fit", "Its data or settings have changed.")
    if not folder.vouched_for(job, record, FIT):
        return Step(job, "fit", "Its fit is missing or has been altered.")
    if record.columns["status"] != OK and record.retries < retries:
        return Step(job, "fit", "It did not converge, and may now be retried.")
    if job.test and not (
        record.test_fingerprint == wanted.test and folder.vouched_for(job, record, EDGES)
    ):
        return Step(job, "predict", "Its prediction is missing or out of date.", record)
    return Step(job, "skip", record=record)
