"""What a batch writes: fits, logs, predictions, the summary and the exit status."""

import gc
import multiprocessing
import shutil
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from batch.harness import (
    DEFAULTS,
    NAMES,
    SUBJECTS,
    draws_of,
    failures,
    read_summary,
    run_here,
    stamps,
    write_manifest,
    write_signals,
)

import gslbnn_stan as gsl
from gslbnn_stan.batch.executors import local_processes
from gslbnn_stan.batch.manifest import read_manifest
from gslbnn_stan.batch.task import Outcome
from gslbnn_stan.cli.main import main
from gslbnn_stan.support.parallel import use_cores

pytestmark = pytest.mark.filterwarnings("ignore:Not every job is ok")


def test_a_bad_file_fails_only_its_job_and_local_workers_give_the_same_draws(
    project, unbroken, gslbnn
):
    (project / "data" / "0bad.csv").write_text("n0,n1,n2\n1,2,3\n4,oops,6\n7,8,0\n")
    write_manifest(project, SUBJECTS + '[jobs.gone]\nsignals = "absent.csv"')
    batch = gslbnn("batch", "project/jobs.toml", "-o", "project/out", "--workers", 2)
    assert batch.finish() == 1
    summary = read_summary(project / "out")
    assert failures(summary) == ["s-0bad", "gone"]
    assert summary["message"]["s-0bad"].startswith("project/data/0bad.csv")
    assert "oops" in summary["message"]["s-0bad"]
    assert "oops" in (project / "out" / "s-0bad.log").read_text()
    assert "no file project/absent.csv" in summary["message"]["gone"]
    assert draws_of(project / "out") == draws_of(unbroken / "out")
    assert batch.stdout.startswith("0 ok, 3 unconverged, 2 failed")
    assert "[5/5]" in batch.stderr
    assert not batch.leftovers()


def test_the_summary_and_the_draws_are_those_of_a_single_fit(unbroken, tmp_path):
    row = read_summary(unbroken / "out").loc["s-b"]
    flags = "--metric correlation --depth 30 --chains 2 --warmup 150 --draws 150 --seed"
    files = ["--signals", unbroken / "data/b.csv", "--groups", unbroken / "groups.csv"]
    words = ["fit", *files, *flags.split(), row["seed"], "-o", tmp_path / "s-b.nc"]
    assert main(list(map(str, words))) == 3
    assert draws_of(tmp_path, ["s-b"]) == draws_of(unbroken / "out", ["s-b"])
    fit = gsl.load_fit(tmp_path / "s-b.nc")
    assert row["theta_mean"] == pytest.approx(fit.summary()["mean"]["theta"])
    assert row["b_high"] == pytest.approx(fit.summary()["high"]["b"])
    assert row["max_r_hat"] == pytest.approx(fit.diagnose().measures["max_r_hat"])
    assert (row["match"], row["attempts"]) == ("b", 1)


def test_jobs_in_threads_keep_their_draws_and_their_logs_apart(project, unbroken):
    before = warnings.showwarning
    # No filter, whichever thread sets it, may keep a warning out of a job's log.
    warnings.simplefilter("ignore")
    run_here(project / "jobs.toml", project / "out", threads=3)
    assert draws_of(project / "out") == draws_of(unbroken / "out")
    for name in NAMES:
        log = (project / "out" / f"{name}.log").read_text()
        assert (
            log.count("1 graph of 16 nodes") == log.count("warning: The effective sample size") == 1
        )
    assert warnings.showwarning is before


def test_a_process_pool_and_a_dict_serve(project, unbroken, monkeypatch):
    monkeypatch.chdir(project)
    defaults = {"metric": "correlation", "depth": np.int64(30), "warmup": 150, "draws": 150}
    job = {"signals": project / "data/c.csv", "groups": "groups.csv"}
    manifest = {"defaults": defaults | {"seed": 7, "chains": 2}, "jobs": {"s-c": job}}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        gsl.fit_batch(manifest, "out", executor=executor)
    assert draws_of(project / "out", ["s-c"]) == draws_of(unbroken / "out", ["s-c"])


def test_a_worker_needs_none_of_the_users_files_and_leaves_no_trace_of_its_copies(project):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, task):
            shutil.rmtree(project)
            return super().submit(function, task)

    write_signals(project / "other" / "a.csv", 9)
    near = np.abs(np.subtract.outer(range(16), range(16)))
    np.savez(project / "near.npz", X=near, Y=near**2)
    (project / "prior.json").write_text('{"theta": [0, 1], "delta": [2, 1], "b": [1, 1]}')
    text = """
    [jobs.j]
    signals = ["data/a.csv", "other/a.csv"]
    covariates = "near=near.npz:X"
    prior = "prior.json"
    """
    output = project.parent / "out"
    with Elsewhere(1) as executor:
        summary = gsl.fit_batch(write_manifest(project, DEFAULTS + text), output, executor=executor)
    assert summary["status"][0] != "failed", summary["message"][0]
    fit = gsl.load_fit(output / "j.nc")
    assert [graph.name for graph in fit.data] == [f"{project}/data/a.csv", f"{project}/other/a.csv"]
    assert (fit.specification.covariate_names, fit.prior.delta.mu) == (["near"], 2)
    assert np.isfinite(summary["beta[near]_mean"][0])


def test_test_data_is_predicted_and_scored_without_fitting_again(finished):
    output, before = finished / "out", stamps(finished / "out")
    manifest = write_manifest(finished, SUBJECTS + 'test.signals = "new.csv"')
    write_signals(finished / "new.csv", 10)
    assert "brier" not in run_here(manifest, output)
    assert len(pd.read_csv(output / "s-a.edges.csv")) == 120

    write_manifest(finished, SUBJECTS + 'test = {signals = "new.csv", groups = "groups.csv"}')
    summary = run_here(manifest, output)
    test = gsl.GraphData.from_signals(
        finished / "new.csv", groups=finished / "groups.csv", metric="correlation"
    )
    prediction = gsl.load_fit(output / "s-b.nc").predict(test)
    assert dict(summary.loc["s-b", list(prediction.score())]) == pytest.approx(prediction.score())
    written = pd.read_csv(output / "s-b.edges.csv")["probability"]
    np.testing.assert_allclose(written, prediction.probability)

    (finished / "new.csv").write_text("")
    summary = run_here(manifest, output)
    assert set(summary["status"]) == {"failed"}
    assert "brier" not in summary
    assert stamps(output) == before


def test_an_unconverged_job_is_retried_on_request_and_the_summary_says_so(project):
    text = """
    [jobs.short]
    signals = "data/a.csv"
    chains = 4
    draws = 20

    [jobs.mode]
    signals = "data/a.csv"
    method = "map"
    chains = false
    warmup = false
    draws = false
    """
    manifest, output = write_manifest(project, DEFAULTS + text), project / "out"
    with pytest.warns(gsl.GslWarning, match="1 ok, 1 unconverged, 0 failed"):
        assert "effective sample size" in run_here(manifest, output)["message"]["short"]
    before = stamps(output)
    assert main(["batch", str(manifest), "-o", str(output)]) == 3
    assert stamps(output) == before

    row = run_here(manifest, output, retries=3).loc["short"]
    assert row["status"] == "ok" and row["attempts"] > 1
    assert row["message"].startswith("Retried with more careful settings")
    assert gsl.load_fit(output / "short.nc").settings.adapt_delta >= 0.99
    after = stamps(output)
    assert [name for name in after if after[name] != before[name]] == ["short"]
    assert main(["batch", str(manifest), "-o", str(output)]) == 0
    assert stamps(output) == after


@pytest.mark.parametrize(
    ("cores", "workers", "asked", "expected"),
    [
        (2, None, None, (2, 1)),
        (2, 8, None, (2, 1)),
        (12, None, None, (3, 4)),
        (12, 1, 1, (1, 1)),
        (4, None, 2, (2, 2)),
        (4, 3, 4, (3, 1)),
    ],
)
def test_local_workers_share_the_cores(project, cores, workers, asked, expected):
    jobs = read_manifest(write_manifest(project, SUBJECTS + (f"cores = {asked}" if asked else "")))
    with use_cores(cores), local_processes(jobs, workers) as place:
        assert (place.room() // 2, place.cores(jobs[0])) == expected


def test_an_executor_that_has_stopped_ends_the_batch_with_advice(project):
    executor = ThreadPoolExecutor(1)
    executor.shutdown()
    with pytest.raises(gsl.RunError, match="again to resume"):
        gsl.fit_batch(project / "jobs.toml", project / "out", executor=executor)


def test_a_jobs_files_are_freed_without_the_garbage_collector(project):
    class Refusing(ThreadPoolExecutor):
        def submit(self, function, task):
            return super().submit(Outcome, "Not run.")

    size = 10**7
    for file in (project / "data").iterdir():
        file.write_bytes(b"0" * size)
    gc.disable()
    tracemalloc.start()
    try:
        with Refusing(1) as executor:
            summary = gsl.fit_batch(project / "jobs.toml", project / "out", executor=executor)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert list(summary["message"]) == ["Not run."] * 3
    assert held < size < peak
