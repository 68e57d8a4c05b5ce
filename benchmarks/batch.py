"""Memory over a long batch, and the throughput of two workers against one core.

Each job is the size of the sp500 data: 1,008 simulated prices of 40 stocks in 3 sectors, fitted
with the default settings. The same batch runs twice through the command, start-up included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import Targets, command

from gslbnn_stan.support.parallel import available_cores

DAYS, STOCKS, SECTORS = 1008, 40, 3
MANIFEST = """
[jobs.market]
signals = "prices/*.csv"
groups = "sectors.csv"
transform = "log-returns"
metric = "abs-correlation"
cores = 1
"""


def write_project(folder: Path, jobs: int) -> None:
    """Write a manifest, the sectors, and a different price table for each job."""
    rng = np.random.default_rng(1)
    stocks, sector = [f"S{number}" for number in range(STOCKS)], np.arange(STOCKS) % SECTORS
    pd.DataFrame({"node": stocks, "group": sector}).to_csv(folder / "sectors.csv", index=False)
    (folder / "jobs.toml").write_text(MANIFEST)
    (folder / "prices").mkdir()
    for job in range(jobs):
        market = rng.normal(size=(DAYS, 1)) * rng.uniform(0.4, 1.0, STOCKS)
        own = rng.normal(size=(DAYS, SECTORS))[:, sector] * rng.uniform(0.3, 1.2, STOCKS)
        returns = (market + own + rng.normal(size=(DAYS, STOCKS))) / 100
        prices = pd.DataFrame(50 * np.exp(returns.cumsum(axis=0)), columns=stocks)
        prices.round(6).to_csv(folder / "prices" / f"{job:04}.csv", index=False)


def run(folder: Path, workers: int) -> tuple[float, pd.DataFrame, pd.DataFrame]:
    """Return the seconds taken, the summary, and samples of memory against finished jobs."""
    output = folder / f"out-{workers}"
    command = ["-m", "gslbnn_stan", "batch", folder / "jobs.toml", "-o", output, "--workers"]
    cores = sorted(os.sched_getaffinity(0))[:workers] if psutil.LINUX else None
    samples, started = [], time.perf_counter()
    # Pinned, so that the batch's own process cannot use a core that its workers were not given.
    with subprocess.Popen(
        [sys.executable, *command, str(workers)],
        stdout=sys.stderr,
        preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
    ) as process:
        batch = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                own, *theirs = (p.memory_info().rss / 2**20 for p in (batch, *batch.children()))
                if theirs:
                    samples.append((len(list(output.glob("*.nc"))), own, max(theirs)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    seconds = time.perf_counter() - started
    if process.returncode not in (0, 3):
        raise SystemExit(f"The batch failed, with status {process.returncode}.")
    memory = pd.DataFrame(samples, columns=["finished", "batch", "largest worker"])
    return seconds, pd.read_csv(output / "summary.csv"), memory


def main() -> None:
    """Run the batch on one core and on two, and print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    jobs = parser.parse_args().jobs
    if available_cores() < 2:
        parser.error("it needs two cores")
    command("doctor", "--install")
    seconds, estimates, targets = {}, {}, Targets()
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name), jobs)
        for workers in (1, 2):
            seconds[workers], summary, memory = run(Path(name), workers)
            estimates[workers] = summary["theta_mean"]
            print(
                f"{workers} worker(s): {jobs} jobs in {seconds[workers]:.1f} s, "
                f"{60 * jobs / seconds[workers]:.1f} a minute; "
                f"{(summary['status'] == 'ok').sum()} converged. Peak resident MiB, by quarter:"
            )
            quarter = (4 * memory.pop("finished") // jobs).clip(upper=3) + 1
            peaks = memory.groupby(quarter.rename("quarter")).max()
            print(peaks.T.round().to_string())
            growth = (peaks.iloc[-1] / peaks.iloc[0]).max()
            targets.check("memory, last quarter over first", growth, most=1.1)
    targets.check("throughput of two workers over one core's", seconds[1] / seconds[2], least=1.7)
    targets.check("estimates that differ", (estimates[1] != estimates[2]).sum(), most=0)
    targets.exit()


if __name__ == "__main__":
    main()
