"""A small project to fit, and real processes to fit it in."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import gslbnn_stan as gsl

NODES = [f"n{number}" for number in range(16)]
# Too short to pass the diagnostics, on any platform: such jobs end as "unconverged".
DEFAULTS = """
[defaults]
groups = "groups.csv"
metric = "correlation"
depth = 30
chains = 2
warmup = 150
draws = 150
seed = 7
"""
#: Three jobs, and their names.
SUBJECTS = f'{DEFAULTS}\n[jobs.s]\nsignals = "data/*.csv"\n'
NAMES = ["s-a", "s-b", "s-c"]
#: With these keys a job runs until it is ended, and writes little.
ENDLESS = "exact = true\nwarmup = 10000000\n"
# Only reached when a test fails.
PATIENCE = 300


def write_signals(path, seed):
    """Write noisy signals in which every fourth node shares a factor."""
    rng = np.random.default_rng(seed)
    values = np.tile(rng.normal(size=(40, 4)), 4) + 1.2 * rng.normal(size=(40, 16))
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(values, columns=NODES).to_csv(path, index=False)


def make_project(folder):
    for seed, subject in enumerate("abc"):
        write_signals(folder / "data" / f"{subject}.csv", seed)
    rows = "".join(f"{node},g{at % 4}\n" for at, node in enumerate(NODES))
    (folder / "groups.csv").write_text(f"node,group\n{rows}")
    return write_manifest(folder, SUBJECTS)


def write_manifest(folder, text):
    (folder / "jobs.toml").write_text(text, encoding="utf-8")
    return folder / "jobs.toml"


def run_here(manifest, output, threads=1, **options):
    """Run a batch in this process, which has already paid for its imports."""
    with ThreadPoolExecutor(threads) as executor:
        return gsl.fit_batch(manifest, output, executor=executor, **options).set_index("job")


def read_summary(output):
    return pd.read_csv(output / "summary.csv").set_index("job")


def failures(summary):
    return list(summary.index[summary["status"] == "failed"])


def draws_of(output, names=NAMES):
    fits = {name: gsl.load_fit(output / f"{name}.nc").draws for name in names}
    return {name: np.stack([d.theta, d.delta, d.b]).tolist() for name, d in fits.items()}


def stamps(output):
    """Return what changes whenever a fit is written again."""
    return {fit.stem: (fit.stat().st_ino, fit.stat().st_mtime_ns) for fit in output.glob("*.nc")}


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class Command:
    """A Python process with a temporary folder of its own, and all that it is seen to start."""

    def __init__(self, home, words, cwd, environment):
        self.temporary = Path(home) / "tmp"
        self.temporary.mkdir(parents=True)
        self._out, self._err = Path(home) / "stdout", Path(home) / "stderr"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, words)],
                cwd=cwd,
                env=os.environ | environment | {"TMPDIR": str(self.temporary)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                preexec_fn=_heed_ctrl_c,
            )
        self._seen = {psutil.Process(self.process.pid)}

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def finish(self):
        return self.process.wait(PATIENCE)

    def wait_for(self, condition, what):
        """Wait, but fail at once if the command ends first."""

        def met():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"it ended before {what}:\n{self.stderr}"
            return value

        return wait_for(met, what)

    def alive(self):
        """Return its living processes, including those that it has orphaned."""
        for process in list(self._seen):
            with suppress(psutil.Error):
                self._seen.update(process.children(recursive=True))
        living = []
        for process in self._seen:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    living.append(process)
        return living

    def having(self, word):
        found = []
        for process in self.alive():
            with suppress(psutil.Error):
                found += [process] * (word in process.cmdline())
        return found

    def workers(self):
        return self.having("loky.backend.popen_loky_posix")

    def endless_chains(self):
        return self.having("num_warmup=10000000")

    def leftovers(self):
        return [*self.alive(), *self.temporary.iterdir()]

    def end(self):
        for process in self.alive():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()


def _heed_ctrl_c():
    # A test run that was started in the background ignores it, and would pass that on.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
