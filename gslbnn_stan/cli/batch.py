"""``gslbnn batch``."""

from __future__ import annotations

import argparse

from ..batch import summary
from ..batch.folder import Folder
from ..batch.manifest import read_manifest
from ..batch.plan import plan
from ..batch.runner import fit_batch
from ..support.errors import InputError
from .main import DONE, FAILED, UNCONVERGED


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument(
        "manifest",
        metavar="JOBS.toml",
        help="[defaults] and a table [jobs.NAME] for each job; keys are the long flags of fit",
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="the folder to write or to resume")
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="local processes (default: one a core); with --scheduler, the most jobs at once",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument(
        "--retries",
        type=int,
        default=0,
        metavar="N",
        help="fit an unconverged job up to N more times, ever more carefully (%(default)s)",
    )
    parser.add_argument("--edges", metavar="FILE", help="also write every job's edges as one table")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the manifest and list the jobs; write nothing"
    )
    parser.epilog = "Exit status: 1 if any job failed, else 3 if any is unconverged, else 0."


def run(args: argparse.Namespace) -> int:
    """Run or list the jobs."""
    if args.dry_run:
        _list_jobs(args)
        return DONE
    if not args.output:
        raise InputError("Give the folder to write, with -o DIR.")
    statuses = fit_batch(
        args.manifest,
        args.output,
        workers=args.workers,
        scheduler=args.scheduler,
        retries=args.retries,
        edges=args.edges,
    )["status"].tolist()
    print(f"{summary.tally(statuses)}: {Folder(args.output).summary}")
    if summary.FAILED in statuses:
        return FAILED
    return UNCONVERGED if summary.UNCONVERGED in statuses else DONE


def _list_jobs(args: argparse.Namespace) -> None:
    folder = Folder(args.output) if args.output else None
    steps = plan(read_manifest(args.manifest), folder, args.retries)
    width = max(len(step.job.name) for step in steps)
    for step in steps:
        job = step.job
        line = f"{job.name:<{width}}  {step.action:<7}  seed {job.fit['seed']:<10}"
        print(f"{line}  {' '.join(job.paths)}  {step.reason}".rstrip())
