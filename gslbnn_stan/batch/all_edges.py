"""The predictions of all of a batch's jobs, as one table."""

from __future__ import annotations

from pathlib import Path

from ..io.writers import check_table_path, read_edge_table, write_table
from ..support.errors import InputError
from ..support.files import PathLike, make_folder
from .folder import EDGES, Folder
from .job import Job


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
