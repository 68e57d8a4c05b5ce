"""Whether fits to small, often separable problems pass the verdict, and how long they take.

    python benchmarks/hard_labels.py [PROBLEMS] [FIRST_SEED]

It also fits ``../shared/inputs/separable``, where that folder exists.
"""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from harness import Targets, as_files, command, geometric

import gslbnn_stan as gsl


def random_problem(seed: int) -> gsl.GraphData:
    """Return 1-10 graphs of 8-60 nodes, 15-100% labelled. One problem in ten has no signal."""
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(8, 61))
    family, options = [
        ("geometric", {"radius": min(0.6, 1.6 / np.sqrt(nodes))}),
        ("erdos-renyi", {"probability": min(0.5, 6 / nodes)}),
        ("barabasi-albert", {}),
        ("block", {"between": 0.1}),
    ][rng.integers(4)]
    observations = [None, None, 1000, 100, 30][rng.integers(5)]
    graphs = int(rng.integers(1, 11))
    data = gsl.simulate_graphs(
        family, graphs=graphs, nodes=nodes, observations=observations, seed=seed, **options
    )
    labels = rng.permutation(data.labels) if rng.random() < 0.1 else data.labels
    hidden = rng.random(len(labels)) > rng.choice([0.15, 0.3, 0.6, 1.0])
    hidden[[labels.argmin(), labels.argmax()]] = False
    return data.with_labels(np.where(hidden, np.nan, labels))


def problems(seeds: range, folder: Path) -> Iterator[tuple[str, list[object]]]:
    """Yield each problem's name and flags."""
    auto = ["--covariates", "auto"]
    for path in sorted((Path(__file__).parents[2] / "shared/inputs/separable").glob("*.npz")):
        files = ["--distances", f"{path}:distances", "--adjacency", f"{path}:adjacency"]
        yield f"separable {path.stem}", [*files, *auto, "--seed", 1]
    for seed in seeds:
        files = as_files(random_problem(seed), folder / "problem")
        yield f"random {seed}", [*files, *auto * (seed % 2), "--seed", seed]


def main(count: int = 100, first: int = 0) -> None:
    """Fit every problem as a whole process, beside the geometric benchmark."""
    with tempfile.TemporaryDirectory() as name:
        folder, failed, seconds, units = Path(name), [], [], []
        output, benchmark = folder / "fit.nc", as_files(geometric()[0], folder / "geometric")
        command("doctor", "--install")
        yardstick = ["fit", *benchmark, "--prior", "paper", "--seed", 1, "-o", output]
        seven = ("separable geometric", [*benchmark, "--covariates", "auto", "--seed", 7])
        for title, flags in chain([seven], problems(range(first, first + count), folder)):
            # One timing of the yardstick can be twice its usual, which would flatter every ratio.
            if len(seconds) % 10 == 0:
                units.append(command(*yardstick).seconds)
            run = command("fit", *flags, "-o", output)
            seconds.append(run.seconds)
            print(f"{title}: {run.seconds:.1f} s", flush=True)
            if run.status:
                failed.append(title)
                print(json.loads(command("summary", output, "--json").stdout)["warnings"][0])
    targets, unit = Targets(), np.median(units)
    print(f"the median over the geometric fit: {np.median(seconds) / unit:.2f}")
    targets.check("separable problems that fail", sum("separable" in f for f in failed), most=0)
    targets.check(
        "share of random ones that fail", sum("random" in f for f in failed) / count, most=0.02
    )
    targets.check(f"the slowest over the geometric fit ({unit:.1f} s)", max(seconds) / unit, most=6)
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
