"""Time whole fits of this checkout beside those of an earlier commit.

python benchmarks/release.py COMMIT [CASE...]
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import batch
from harness import Targets, as_files, command, geometric
from scaling import sparse_graph, ten_sectors

import gslbnn_stan as gsl

ROOT = Path(__file__).parents[1]
CASES = {
    "geometric": (lambda: geometric()[0], ["--prior", "paper"]),
    "draws": (lambda: geometric()[0], ["--draws", 10_000]),
    "500-graphs": (lambda: gsl.simulate_graphs(graphs=500, seed=50), []),
    "450": (ten_sectors, []),
    "450-auto": (ten_sectors, ["--covariates", "auto"]),
    "1000": (lambda: sparse_graph(1000), []),
    "1000-accelerated": (lambda: sparse_graph(1000), ["--layers", "accelerated"]),
    "2000": (lambda: sparse_graph(2000), []),
}
_JOBS = 24


def main(folder: Path, commit: str, cases: list[str]) -> None:
    """Run each case with the old code and then the new, and compare the times."""
    subprocess.run(["git", "clone", "-q", ROOT, folder / "old"], check=True)
    subprocess.run(["git", "-C", folder / "old", "checkout", "-q", commit], check=True)
    os.chdir(folder)
    targets, sources = Targets(), (folder / "old", ROOT)
    for source in sources:
        os.environ["PYTHONPATH"] = str(source)
        command("doctor", "--install")
    batch.write_project(folder, _JOBS)
    for name in cases or [*CASES, "batch"]:
        seconds = []
        flags = (
            as_files(CASES[name][0](), folder / "data") + CASES[name][1] if name in CASES else []
        )
        for index, source in enumerate(sources):
            os.environ["PYTHONPATH"] = str(source)
            if name == "batch":
                run, ess = command("batch", "jobs.toml", "-o", f"out-{index}"), 0
            else:
                run = command("fit", *flags, "--seed", 1, "-o", "fit.nc")
                ess = json.loads(command("summary", "fit.nc", "--json").stdout)["diagnostics"][
                    "min_ess_bulk"
                ]
            seconds.append(run.seconds)
            print(
                f"  {run.seconds:.1f} s, {run.megabytes:.0f} MB, ESS {ess:.0f}, status {run.status}"
            )
        targets.check(f"time over {commit}'s, {name}", seconds[1] / seconds[0], most=1.15)
    targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1], sys.argv[2:])
