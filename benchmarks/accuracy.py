"""Test NLL per pair of the paper's model, of ``--covariates auto`` and of their rivals.

    python benchmarks/accuracy.py [DATA_FOLDER]

The folder holds ``sp500``, ``digits`` and ``us_income`` (see docs/accuracy.md); without it only
the simulated sets run. BDgraph is skipped where R does not have it.
"""

from __future__ import annotations

import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rivals
from harness import Targets, data_folder, geometric
from rivals import Study

import gslbnn_stan as gsl

_INCOME_SPLITS = 5


def real_studies(folder: Path) -> dict[str, list[Study]]:
    """Return the splits of the three real data sets."""

    def log_returns(path: Path) -> np.ndarray:
        return np.diff(np.log(pd.read_csv(path).to_numpy()), axis=0)

    prices = {f"{part}_prices": folder / f"sp500/{part}_prices.csv" for part in ("train", "test")}
    stocks = gsl.GraphData.from_signals(
        prices,
        groups=folder / "sp500/sectors.csv",
        transforms=["log-returns"],
        metric="abs-correlation",
    )
    digits = [
        gsl.GraphData.from_distances(
            np.load(folder / f"digits/{part}_distances.npy"),
            adjacency=np.load(folder / f"digits/{part}_adjacency.npy"),
            names=[f"{part} {index}" for index in range(10)],
        )
        for part in ("train", "test")
    ]
    states = gsl.GraphData.from_signals(
        folder / "us_income/signals.csv",
        edges=folder / "us_income/edges.csv",
        transforms=["log-returns", "center"],
        metric="correlation",
    )
    incomes = {states.graphs[0].name: log_returns(folder / "us_income/signals.csv")}
    splits = []
    for seed in range(_INCOME_SPLITS):
        known = np.random.default_rng(seed).random(len(states.labels)) < 0.3
        train, test = (
            states.with_labels(np.where(m, states.labels, np.nan)) for m in (known, ~known)
        )
        splits.append(Study(train, test, incomes))
    returns = {name: log_returns(path) for name, path in prices.items()}
    return {
        "sp500": [Study(stocks[0], stocks[1], returns)],
        "digits": [Study(*digits)],
        "us_income, 30% labelled": splits,
    }


def ours(study: Study, covariates: str | None) -> float:
    """Return the test loss of a default fit, and say so if it did not converge."""
    fit = gsl.Model(study.train, covariates=covariates).fit(seed=1)
    if not fit.diagnose().converged:
        print(f"covariates={covariates}: {fit.diagnose()}", file=sys.stderr)
    return fit.predict(study.test).score()["nll_per_pair"]


def main(folder: Path) -> None:
    """Print the table and check the targets."""
    studies = {
        "geometric, noise-free": [Study(*geometric())],
        "geometric, 100 signals": [Study(*geometric(100))],
        **(real_studies(folder) if folder.is_dir() else {}),
    }
    methods = {
        "Paper's model": lambda study: ours(study, None),
        "auto": lambda study: ours(study, "auto"),
        "Covariates alone": rivals.covariates_only,
        "Distance alone": rivals.distance_only,
        "Graphical lasso": rivals.lasso,
        "BDgraph": rivals.bdgraph,
    }
    print(f"| Data | {' | '.join(methods)} |\n{'|---' * (len(methods) + 1)}|")
    losses = {}
    for name, splits in studies.items():
        losses[name] = row = [np.mean([score(s) for s in splits]) for score in methods.values()]
        cells = ("skipped" if np.isnan(value) else f"{value:.4f}" for value in row)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    targets = Targets()
    absolute = {"geometric, noise-free": 0.01, "sp500": 0.15, "digits": 0.42}
    relative = {"geometric, 100 signals": 0.95, "us_income, 30% labelled": 1.03}
    for name, (paper, auto, *_) in losses.items():
        if name in absolute:
            targets.check(f"auto, {name}", auto, most=absolute[name])
        else:
            targets.check(f"auto over the paper's model, {name}", auto / paper, most=relative[name])
    targets.exit()


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    main(data_folder())
