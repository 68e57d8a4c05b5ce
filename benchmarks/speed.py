"""Effective draws a second on the geometric benchmark, against the NumPyro baseline.

Both are whole processes with 4 x 1000 draws and the paper's prior. The baseline takes minutes.
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from harness import Targets, as_files, command, geometric, measure


def main(folder: Path) -> None:
    """Measure both, and check the targets."""
    train, test = geometric()
    train_flags, test_flags = as_files(train, folder / "train"), as_files(test, folder / "test")
    fit = folder / "fit.nc"
    command("doctor", "--install")

    runs = []
    for seed in (1, 2, 3):
        run = command("fit", *train_flags, "--prior", "paper", "--seed", seed, "-o", fit)
        summary = json.loads(command("summary", fit, "--json").stdout)
        ess = min(row["ess_bulk"] for row in summary["parameters"].values())
        print(f"gslbnn fit: {run.seconds:.1f} s, {run.megabytes:.0f} MB, bulk ESS {ess:.0f}")
        runs.append((ess / run.seconds, run))
    rate, median_run = sorted(runs, key=lambda pair: pair[0])[1]
    predicted = command("predict", fit, *test_flags[:2], "-o", folder / "edges.csv")
    print(f"gslbnn predict: {predicted.seconds:.1f} s, {predicted.megabytes:.0f} MB", flush=True)

    for metric in ("dense", "diagonal"):
        script = Path(__file__).with_name("numpyro_baseline.py")
        baseline = measure(script, *train_flags[1::2], metric)
        theirs = json.loads(baseline.stdout)
        their_ess = min(row["ess_bulk"] for row in theirs.values())
        print(f"NumPyro, {metric}: {baseline.seconds:.0f} s, {baseline.megabytes:.0f} MB")
        print(
            f"ESS {their_ess:.0f}; a second, {their_ess / baseline.seconds:.2f} against {rate:.0f}",
            flush=True,
        )

    ours = summary["parameters"]
    apart = max(abs(theirs[name]["mean"] - row["mean"]) / row["sd"] for name, row in ours.items())
    targets = Targets()
    targets.check("distance between the two posterior means, in sds", apart, most=0.3)
    targets.check("fits that failed diagnostics", sum(r.status != 0 for _, r in runs), most=0)
    targets.check(
        "ESS a second over the baseline's", rate * baseline.seconds / their_ess, least=100
    )
    targets.check("fit memory, MB", median_run.megabytes, most=1000)
    targets.check("prediction time over fit time", predicted.seconds / median_run.seconds, most=1)
    targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
