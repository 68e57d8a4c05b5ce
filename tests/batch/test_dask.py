"""A real Dask scheduler and workers, on loopback."""

import json
import signal
from contextlib import suppress

import pytest
from batch.harness import (
    DEFAULTS,
    ENDLESS,
    SUBJECTS,
    draws_of,
    failures,
    read_summary,
    wait_for,
    write_manifest,
)

import gslbnn_stan as gsl

pytest.importorskip("distributed")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
ENDLESS_JOB = f'[jobs.endless]\nsignals = "data/a.csv"\n{ENDLESS}'


def start_scheduler(python, folder):
    file = folder / "scheduler.json"
    scheduler = python("-m", "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file)

    def address():
        with suppress(OSError, ValueError):
            return json.loads(file.read_text())["address"]

    return scheduler, scheduler.wait_for(address, "its address")


def test_a_cluster_gives_the_local_draws_and_survives_a_killed_worker(
    project, unbroken, tmp_path, python, gslbnn
):
    _, address = start_scheduler(python, tmp_path)
    # The workers start in another folder, where the batch's relative paths lead nowhere.
    options = (*LOOPBACK, "--nthreads", 2, "--no-nanny")
    workers = [python("-m", "dask", "worker", address, *options) for _ in range(2)]
    (project / "data" / "bad.csv").write_text("")
    write_manifest(project, SUBJECTS)
    command = ("batch", "jobs.toml", "-o", "out", "--scheduler", address)
    batch = gslbnn(*command, cwd=project)

    def working():
        return [worker for worker in workers if list(worker.temporary.glob("gslbnn-*"))]

    victim = batch.wait_for(working, "a job to start")[0]
    victim.end()
    assert batch.finish() == 1
    summary = read_summary(project / "out")
    assert failures(summary) == ["s-bad"]
    assert summary["message"]["s-bad"].startswith("data/bad.csv")
    assert draws_of(project / "out") == draws_of(unbroken / "out")

    # An interrupt reaches the chains on the cluster, and leaves the worker for others.
    workers.remove(victim)
    (survivor,) = workers
    write_manifest(project, DEFAULTS + ENDLESS_JOB)
    batch = gslbnn(*command, cwd=project)
    batch.wait_for(survivor.endless_chains, "a chain")
    batch.process.send_signal(signal.SIGINT)
    assert batch.finish() == 130
    wait_for(lambda: not (survivor.endless_chains() or working()), "the job to be cleared away")
    assert not batch.leftovers()
    assert survivor.process.poll() is None


def test_a_lost_scheduler_ends_the_batch_with_advice(project, tmp_path, python, gslbnn):
    scheduler, address = start_scheduler(python, tmp_path)
    command = ("batch", "jobs.toml", "-o", "out", "--scheduler", address)
    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
    batch = gslbnn(*command, cwd=project, **impatient)
    batch.wait_for(lambda: "Waiting for workers" in batch.stderr, "it to connect")
    scheduler.end()
    assert batch.finish() == 1
    assert "run the batch again to resume" in batch.stderr

    import dask

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(gsl.RunError, match="Cannot reach a Dask scheduler"),
    ):
        gsl.fit_batch(project / "jobs.toml", project / "out", scheduler=address)


@pytest.mark.parametrize("address", ["nonsense://127.0.0.1:1", "127.0.0.1:port"])
def test_a_malformed_address_is_refused(project, address):
    with pytest.raises(gsl.InputError, match="not a scheduler's address"):
        gsl.fit_batch(project / "jobs.toml", project / "out", scheduler=address)
