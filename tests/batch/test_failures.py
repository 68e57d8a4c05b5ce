"""Real processes, ended in every way, must lose no fit and leave nothing behind."""

import os
import signal

import psutil
import pytest
from batch.harness import (
    DEFAULTS,
    ENDLESS,
    SUBJECTS,
    draws_of,
    failures,
    read_summary,
    run_here,
    stamps,
    wait_for,
    write_manifest,
)

import gslbnn_stan as gsl
from gslbnn_stan.support.files import PARTIAL_PREFIX

pytestmark = pytest.mark.filterwarnings("ignore:Not every job is ok")

BATCH = ("batch", "jobs.toml", "-o", "out", "--workers", 1)
SINGLE_FIT = (
    *("fit", "--signals", "data/a.csv", "--groups", "groups.csv", "-o", "fit.nc"),
    *("--depth", 30, "--exact", "--warmup", 10000000),
)
# A terminal signals the whole group; `kill` and notebooks signal one process.
INTERRUPTS = [
    pytest.param(os.killpg, signal.SIGINT, 130, id="ctrl-c"),
    pytest.param(os.kill, signal.SIGTERM, 143, id="sigterm"),
]


def job(name, keys=""):
    return f'[jobs.{name}]\nsignals = "data/{name[-1]}.csv"\n{keys}\n'


@pytest.mark.parametrize(("send", "number", "status"), INTERRUPTS)
def test_an_interrupted_single_fit_leaves_nothing(project, gslbnn, send, number, status):
    before = set(project.iterdir())
    fit = gslbnn(*SINGLE_FIT, cwd=project)
    fit.wait_for(fit.endless_chains, "a chain")
    send(fit.process.pid, number)
    assert fit.finish() == status
    assert not fit.leftovers()
    assert set(project.iterdir()) == before
    assert "Traceback" not in fit.stderr


def test_sigterm_ends_a_fit_even_if_an_import_swallows_exceptions(project, python):
    script = (
        "import contextlib, signal, sys\n"
        "from gslbnn_stan.cli.main import main\n"
        "from gslbnn_stan.support import arviz_compat\n"
        "def careless_import():\n"
        "    with contextlib.suppress(BaseException):\n"
        "        signal.raise_signal(signal.SIGTERM)\n"
        "arviz_compat.load_for_fit = careless_import\n"
        "main(sys.argv[1:])"
    )
    fit = python("-c", script, *SINGLE_FIT, cwd=project)
    assert fit.finish() == 143
    assert not fit.leftovers()


def test_chains_end_after_their_fit_is_killed(project, gslbnn):
    fit = gslbnn(*SINGLE_FIT, cwd=project)
    fit.wait_for(fit.endless_chains, "a chain")
    fit.process.kill()
    wait_for(lambda: not fit.alive(), "the chains to end")
    assert fit.finish() == -signal.SIGKILL


def test_a_killed_chain_ends_a_single_fit_with_the_cause(project, gslbnn):
    fit = gslbnn(*SINGLE_FIT, cwd=project)
    fit.wait_for(fit.endless_chains, "a chain")[0].kill()
    assert fit.finish() == 1
    assert "was killed or crashed (signal 9)" in fit.stderr
    assert not fit.leftovers()


@pytest.mark.parametrize(("send", "number", "status"), INTERRUPTS)
def test_an_interrupted_batch_leaves_only_its_results(project, gslbnn, send, number, status):
    write_manifest(project, DEFAULTS + job("s-a") + job("s-b", ENDLESS) + job("s-c"))
    batch = gslbnn(*BATCH, cwd=project)
    batch.wait_for(lambda: batch.endless_chains() and stamps(project / "out"), "a chain")
    send(batch.process.pid, number)
    assert batch.finish() == status
    wait_for(lambda: not batch.alive(), "killed processes to go")
    assert not batch.leftovers()
    assert not list(project.rglob(f"{PARTIAL_PREFIX}*"))
    assert read_summary(project / "out")["status"].to_dict() == {"s-a": "unconverged"}
    assert "Traceback" not in batch.stderr


def test_sigterm_reaches_the_jobs_of_a_thread_pool(project, python):
    write_manifest(project, DEFAULTS + job("s-a", ENDLESS) + job("s-b", ENDLESS))
    script = (
        "import concurrent.futures as futures, gslbnn_stan as gsl\n"
        "gsl.fit_batch('jobs.toml', 'out', executor=futures.ThreadPoolExecutor(1))"
    )
    batch = python("-c", script, cwd=project)
    batch.wait_for(batch.endless_chains, "a chain")
    batch.process.terminate()
    assert batch.finish() == 143
    assert not batch.leftovers()


def test_a_second_batch_is_refused_and_after_sigkill_a_rerun_does_only_the_rest(
    project, unbroken, gslbnn
):
    output = project / "out"
    write_manifest(project, DEFAULTS + job("s-a") + job("s-b", ENDLESS) + job("s-c"))
    batch = gslbnn(*BATCH, cwd=project)
    batch.wait_for(lambda: batch.endless_chains() and stamps(output), "a chain")
    with pytest.raises(gsl.InputError, match="Another batch is running"):
        gsl.fit_batch(project / "jobs.toml", output)
    os.killpg(batch.process.pid, signal.SIGKILL)
    batch.finish()

    before = stamps(output)
    assert list(before) == ["s-a"]
    run_here(write_manifest(project, SUBJECTS), output)
    assert stamps(output)["s-a"] == before["s-a"]
    assert draws_of(output) == draws_of(unbroken / "out")
    wait_for(lambda: not batch.leftovers(), "the workers to notice, and to clean up")


def test_killed_workers_cost_at_most_their_own_job(project, unbroken, gslbnn):
    endless = job("s-b", ENDLESS + "chains = 1")
    write_manifest(project, DEFAULTS + job("s-a") + endless + job("s-c"))
    batch = gslbnn(*BATCH, cwd=project)
    # The first dies while it starts, which the job survives. Then two die on one job.
    batch.wait_for(batch.workers, "a worker")[0].kill()
    for _ in range(2):
        chain = batch.wait_for(batch.endless_chains, "a chain")[0]
        chain.parent().kill()
        wait_for(lambda chain=chain: chain not in batch.alive(), "the orphaned chain to be ended")
    assert batch.finish() == 1
    summary = read_summary(project / "out")
    assert failures(summary) == ["s-b"]
    assert "worker was killed" in summary["message"]["s-b"]
    assert "worker died" in (project / "out" / "s-a.log").read_text()
    assert draws_of(project / "out", ["s-a", "s-c"]) == draws_of(unbroken / "out", ["s-a", "s-c"])
    assert not batch.leftovers()


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux can limit another process's files")
def test_a_killed_chain_and_a_failed_write_fail_only_their_jobs(finished, gslbnn):
    output, before = finished / "out", stamps(finished / "out")
    larger, new = job("s-b", "draws = 1000"), job("new-c")
    write_manifest(finished, DEFAULTS + job("s-a") + job("x-a", ENDLESS) + larger + new)
    batch = gslbnn(*BATCH, cwd=finished)
    chain = batch.wait_for(batch.endless_chains, "a chain")[0]
    limit = int(1.5 * (output / "s-b.nc").stat().st_size)
    psutil.Process(batch.process.pid).rlimit(psutil.RLIMIT_FSIZE, (limit, limit))
    chain.kill()
    assert batch.finish() == 1

    summary = read_summary(output)
    assert failures(summary) == ["x-a", "s-b"]
    assert gsl.load_fit(output / "new-c.nc")
    assert "was killed or crashed" in summary["message"]["x-a"]
    assert "Writing out/s-b.nc failed: File too large" in summary["message"]["s-b"]
    assert not list(output.rglob(f"{PARTIAL_PREFIX}*"))
    assert not batch.leftovers()
    # The fit that could not be replaced is intact, and still counts for its own settings.
    run_here(write_manifest(finished, SUBJECTS), output)
    assert stamps(output).items() >= before.items()
