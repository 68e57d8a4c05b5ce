"""What the benchmarks share: measuring a whole process, and reporting targets."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import to_square


@dataclass(frozen=True)
class Measured:
    """One process's wall time, the peak memory of it and its children together, and its end."""

    seconds: float
    megabytes: float
    status: int
    stdout: str


def measure(*arguments: object, checkout: str | None = None) -> Measured:
    """Run Python with these arguments, sampling the whole process tree's resident memory."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started, peak = time.perf_counter(), 0
        words = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(words, stdout=out, stderr=err, cwd=checkout)
        while True:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                # A child that has not yet started its own program shows its parent's memory.
                own = [m for m in tree if m is process or m.cmdline() != process.cmdline()]
                peak = max(peak, sum(member.memory_info().rss for member in own))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(0.05)
                break
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if status not in (0, 3):
            raise SystemExit(f"{arguments} failed:\n{err.read()}")
        return Measured(seconds, peak / 1e6, int(status), out.read())


def command(*arguments: object, checkout: str | None = None) -> Measured:
    """Measure one ``gslbnn`` command: of this release, or of the one in another checkout."""
    return measure("-m", "gslbnn_stan", *arguments, checkout=checkout)


def as_files(data: gsl.GraphData, stem: Path) -> list[object]:
    """Write graphs of one size as two stacks, and return the flags that read them."""
    flags: list[object] = []
    for flag, part in (("distances", "distances"), ("adjacency", "labels")):
        path = stem.with_name(f"{stem.name}-{flag}.npy")
        np.save(path, [to_square(getattr(graph, part), graph.size) for graph in data])
        flags += [f"--{flag}", path]
    return flags


def geometric(observations: int | None = None) -> tuple[gsl.GraphData, gsl.GraphData]:
    """Return the paper's benchmark, as (train, test)."""
    graphs = gsl.simulate_graphs("geometric", graphs=200, seed=50, observations=observations)
    return graphs[:50], graphs[100:]


def data_folder() -> Path:
    """Return the folder of published data: the script's argument, or ``../shared/data``."""
    return Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared/data")


class Targets:
    """Prints each target beside its measurement, and remembers whether all were met."""

    def __init__(self) -> None:
        self.missed = 0

    def check(
        self, what: str, value: float, *, least: float = -np.inf, most: float = np.inf
    ) -> None:
        """Report one target."""
        met = least <= value <= most
        self.missed += not met
        limit = f"at most {most:g}" if most < np.inf else f"at least {least:g}"
        print(f"{'met   ' if met else 'MISSED'} {what}: {value:.4g} ({limit})", flush=True)

    def exit(self) -> None:
        """End the benchmark, with status 1 if a target was missed."""
        sys.exit(1 if self.missed else 0)


def geometric_seconds(folder: Path) -> float:
    """Return the time of the paper's benchmark, which other times are given in."""
    flags = as_files(geometric()[0], folder / "g")
    return command("fit", *flags, "--prior", "paper", "--seed", 1, "-o", folder / "g.nc").seconds
