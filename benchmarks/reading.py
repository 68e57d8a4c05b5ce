"""Reading ten times the rows should take at most about ten times the time and memory.

    python benchmarks/reading.py [--rows 5000] [--repeats 3]

Time is the least processor time of the repeats. Memory is the peak that tracemalloc sees, in a
separate run: Python's and NumPy's allocations, but not pyarrow's own. The exit status is 1 if a
ratio is above 13, which leaves room for noise and caches.
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat

from gslbnn_stan import GraphData
from gslbnn_stan.support.errors import logger

NODES, GROWTH, LARGEST_RATIO = 50, 10, 13

Read = Callable[[], GraphData]


def signals(write: Callable[[pd.DataFrame, Path], object]) -> Callable[[int, Path], Read]:
    """Return the case of a table of signals that `write` saves."""

    def prepare(rows: int, path: Path) -> Read:
        values = np.random.default_rng(0).normal(size=(rows, NODES)).round(6)
        write(pd.DataFrame(values).add_prefix("n"), path)
        return lambda: GraphData.from_signals(path)

    return prepare


def edge_list(rows: int, path: Path) -> Read:
    """Save so many edges among 100 nodes."""
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.integers(0, 100, (rows, 2)), columns=["source", "target"]).to_csv(path)
    pairs = rng.random(4950)
    return lambda: GraphData.from_pairs(pairs, edges=path)


def european(frame: pd.DataFrame, path: Path) -> None:
    """Save with dates, missing values, semicolons and decimal commas."""
    frame = frame.mask(frame > 2).set_axis(pd.date_range("2020", periods=len(frame), freq="h"))
    frame.to_csv(path, sep=";", decimal=",", na_rep="NA")


#: File name: how to prepare it, its share of --rows, and the library that it needs.
CASES = {
    "signals.csv": (signals(pd.DataFrame.to_csv), 1, "numpy"),
    "signals.csv.gz": (signals(pd.DataFrame.to_csv), 1, "numpy"),
    "european.csv": (signals(european), 1, "numpy"),
    "signals.xlsx": (signals(pd.DataFrame.to_excel), 0.05, "openpyxl"),
    "signals.parquet": (signals(pd.DataFrame.to_parquet), 1, "pyarrow"),
    "signals.npy": (signals(lambda frame, path: np.save(path, frame)), 1, "numpy"),
    "signals.mat": (signals(lambda frame, path: savemat(path, {"X": frame.values})), 1, "scipy"),
    "edges.csv": (edge_list, 4, "numpy"),
}


def measure(read: Read, repeats: int) -> tuple[float, float]:
    """Return seconds and megabytes."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        read()
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 1e6


def main() -> int:
    """Print a Markdown table of the measurements."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    logger.disabled = True
    print("| File | Rows | Seconds | Time ratio | MB | Memory ratio |\n" + "|---" * 6 + "|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, (prepare, share, library) in CASES.items():
            if not find_spec(library):
                print(f"| `{name}` | needs {library} | | | | |")
                continue
            rows = int(share * args.rows)
            (time_1, memory_1), (time_10, memory_10) = (
                measure(prepare(count, Path(folder, name)), args.repeats)
                for count in (rows, GROWTH * rows)
            )
            worst = max(worst, time_10 / time_1, memory_10 / memory_1)
            print(
                f"| `{name}` | {rows:,} → {GROWTH * rows:,} | {time_1:.3f} → {time_10:.3f} "
                f"| {time_10 / time_1:.1f} | {memory_1:.1f} → {memory_10:.1f} "
                f"| {memory_10 / memory_1:.1f} |",
                flush=True,
            )
    return int(worst > LARGEST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
