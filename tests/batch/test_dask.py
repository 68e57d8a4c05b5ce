"""A real Dask scheduler and workers, on loopback."""

import json
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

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
from gslbnn_stan.batch.task import run_task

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

    # With its last worker gone, a batch says why it waits.
    batch = gslbnn(*command, cwd=project)
    batch.wait_for(survivor.endless_chains, "a chain")
    assert "Waiting for workers" not in batch.stderr
    survivor.end()
    batch.wait_for(lambda: "the cluster has none" in batch.stderr, "it to notice")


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


def test_an_encrypted_cluster_is_used_and_a_missing_certificate_is_named(project, tmp_path):
    import dask
    from distributed import LocalCluster, Security

    security = Security.temporary()
    for name, text in (("cert", security.tls_ca_file), ("key", security.tls_client_key)):
        (tmp_path / name).write_text(text)
    files = {"ca-file": "cert", "client.cert": "cert", "client.key": "key"}
    settings = {f"distributed.comm.tls.{key}": str(tmp_path / name) for key, name in files.items()}
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tls"}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, security=security, **options
    ) as cluster:
        write_manifest(project, SUBJECTS)
        address = cluster.scheduler_address
        with pytest.raises(gsl.InputError, match="needs certificates"):
            gsl.fit_batch(project / "jobs.toml", project / "out", scheduler=address)
        with dask.config.set(settings), warnings.catch_warnings():
            warnings.simplefilter("ignore", gsl.GslWarning)
            summary = gsl.fit_batch(project / "jobs.toml", project / "out", scheduler=address)
    assert summary["theta_mean"].notna().all()


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_jobs_that_only_waited_on_a_dead_worker_run_again_alone(project, monkeypatch):
    from distributed import KilledWorker

    tried = []

    def blame_everyone(task):
        tried.append(task.job.name)
        if tried.count(task.job.name) == 1 or task.job.name == "s-b":
            raise KilledWorker(task.job.name, SimpleNamespace(address="a worker"), 3)
        return run_task(task)

    monkeypatch.setattr("gslbnn_stan.batch.executors.run_task", blame_everyone)
    write_manifest(project, SUBJECTS)
    with ThreadPoolExecutor(2) as executor:
        gsl.fit_batch(project / "jobs.toml", project / "out", executor=executor)
    assert failures(read_summary(project / "out")) == ["s-b"]
    assert tried.count("s-b") == 2
