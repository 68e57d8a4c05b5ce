"""Time whole processes of this checkout beside those of an earlier commit, on the same files.

    python benchmarks/release.py COMMIT [CASE...]

No case may be over 15% slower. All of them take about a quarter of an hour.
"""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import batch
import numpy as np
from harness import Measured, Targets, as_files, command, geometric
from large_data import sparse_graph, ten_sectors

import gslbnn_stan as gsl

ROOT = Path(__file__).parents[1]
PLAIN, ACCELERATED = ["--layers", "plain"], ["--layers", "accelerated"]
#: Each case's data and flags.
CASES = {
    "geometric": (lambda: geometric()[0], ["--prior", "paper"]),
    "draws": (lambda: geometric()[0], ["--draws", 10_000]),
    "500-graphs": (lambda: gsl.simulate_graphs(graphs=500, seed=50), []),
    "450": (ten_sectors, PLAIN),
    "450-auto": (ten_sectors, [*PLAIN, "--covariates", "auto"]),
    "1000": (lambda: sparse_graph(1000), PLAIN),
    "1000-accelerated": (lambda: sparse_graph(1000), ACCELERATED),
    "2000-accelerated": (lambda: sparse_graph(2000), ACCELERATED),
}
_MOST_SLOWER = 1.15
_JOBS = 60
# The shortest case is run with several seeds, since both its time and its ESS vary.
_GEOMETRIC_SEEDS = 5


class Comparison:
    """Runs commands with the old code or the new, in the current folder."""

    def __init__(self, old: Path) -> None:
        self.sources, self.targets = {"old": old, "new": ROOT}, Targets()
        self.failed = 0
        for version, source in self.sources.items():
            compileall.compile_dir(source / "gslbnn_stan", quiet=1)
            self.run(version, "doctor", "--install")

    def run(self, version: str, *arguments: object) -> Measured:
        """Run one command and print its cost."""
        os.environ["PYTHONPATH"] = str(self.sources[version])
        run = command(*arguments)
        self.failed += run.status != 0
        print(
            f"  {version} {arguments[0]}: {run.seconds:.1f} s, {run.megabytes:.0f} MB", flush=True
        )
        return run

    def fits(self, name: str) -> None:
        """Compare the speed of a case's fits."""
        make, options = CASES[name]
        flags = as_files(make(), Path("data")) + options
        seconds: dict[str, list[float]] = {"old": [], "new": []}
        ess: dict[str, list[float]] = {"old": [], "new": []}
        for seed in range(1, 1 + (_GEOMETRIC_SEEDS if name == "geometric" else 1)):
            for version in self.sources:
                run = self.run(version, "fit", *flags, "--seed", seed, "-o", f"{version}.nc")
                seconds[version].append(run.seconds)
                ess[version].append(gsl.load_fit(f"{version}.nc").summary()["ess_bulk"].min())
        print(f"  smallest bulk ESS: {np.mean(ess['old']):.0f}, then {np.mean(ess['new']):.0f}")
        ratio = np.mean(seconds["new"]) / np.mean(seconds["old"])
        self.targets.check(f"time over the old, {name}", float(ratio), most=_MOST_SLOWER)

    def large(self, nodes: int) -> None:
        """Fit and predict a graph at the limit of size, with this checkout alone."""
        flags = as_files(sparse_graph(nodes), Path("data"))
        runs = [
            self.run("new", "fit", *flags, *ACCELERATED, "--seed", 1, "-o", "new.nc"),
            self.run("new", "predict", "new.nc", *flags[:2], "--above", 0.01, "-o", "e.csv"),
        ]
        self.targets.check("its memory in MB", max(run.megabytes for run in runs), most=6000)

    def batches(self) -> None:
        """Compare the fits a minute."""
        batch.write_project(Path(), _JOBS)
        old, new = (self.run(v, "batch", "jobs.toml", "-o", f"out-{v}") for v in self.sources)
        self.targets.check("time over the old, batch", new.seconds / old.seconds, most=_MOST_SLOWER)


def main(folder: Path, commit: str, cases: list[str]) -> None:
    """Run these cases, or all."""
    subprocess.run(["git", "clone", "-q", ROOT, folder / "old"], check=True)
    subprocess.run(["git", "-C", folder / "old", "checkout", "-q", commit], check=True)
    os.chdir(folder)
    comparison = Comparison(folder / "old")
    for name in cases or [*CASES, "5000", "10000", "batch"]:
        if name in CASES:
            comparison.fits(name)
        elif name == "batch":
            comparison.batches()
        else:
            comparison.large(int(name))
    comparison.targets.check("runs that failed their verdict", comparison.failed, most=0)
    comparison.targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1], sys.argv[2:])
