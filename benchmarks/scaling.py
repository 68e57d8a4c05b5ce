"""Time and memory of whole ``gslbnn fit`` processes as graphs grow, beside the geometric fit."""

from __future__ import annotations

import tempfile
from itertools import count
from pathlib import Path

import networkx as nx
import numpy as np
from harness import Measured, Targets, as_files, command, geometric
from scipy.sparse.linalg import eigsh

import gslbnn_stan as gsl
from gslbnn_stan.graphs.pairs import flatten


def sparse_graph(nodes: int) -> gsl.GraphData:
    """Return one noise-free geometric graph with a mean degree near 11."""
    radius = 1.9 / nodes**0.5
    if nodes <= 2000:
        return gsl.simulate_graphs(nodes=nodes, radius=radius, seed=1)
    # The same distances, without the eigenvectors that would take minutes.
    graphs = (nx.random_geometric_graph(nodes, radius, seed=seed) for seed in count(1))
    graph = next(filter(nx.is_connected, graphs))
    laplacian = nx.laplacian_matrix(graph).astype(float)
    covariance = np.linalg.inv(laplacian.toarray() + 1 / nodes) * eigsh(laplacian, 1)[0]
    variances = np.diag(covariance)
    distances = flatten(variances[:, None] + variances - 2 * covariance)
    return gsl.GraphData.from_pairs(distances, labels=flatten(nx.to_numpy_array(graph)))


def ten_sectors(stocks: int = 450, days: int = 1000) -> gsl.GraphData:
    """Return returns driven by a market and ten sectors. Most pairs stay active in its fit."""
    rng, sector = np.random.default_rng(0), np.arange(stocks) % 10
    returns = rng.normal(size=(days, 1)) * rng.uniform(0.5, 1.2, stocks)
    returns += rng.normal(size=(days, 10))[:, sector] * rng.uniform(0.1, 0.8, stocks)
    returns += rng.normal(size=(days, stocks))
    return gsl.GraphData.from_signals(returns, groups=sector, metric="abs-correlation")


def main(folder: Path) -> None:
    """Run every case and check the targets."""
    targets, unconverged = Targets(), []

    def fit(name: str, data: gsl.GraphData, *options: object) -> Measured:
        flags = as_files(data, folder / "data")
        run = command("fit", *flags, *options, "--seed", 1, "-o", folder / "fit.nc")
        print(f"       {name}: {run.seconds:.1f} s, {run.megabytes:.0f} MB", flush=True)
        unconverged.append(run.status != 0)
        return run

    command("doctor", "--install")
    train, test = geometric()
    new = as_files(test, folder / "test")[:2]
    runs, memory = [], []
    for draws in (1000, 10_000):
        runs.append(fit(f"geometric, {draws} draws a chain", train, "--draws", draws))
        memory.append(command("predict", folder / "fit.nc", *new, "-o", folder / "e.csv").megabytes)
    base = runs[0]
    targets.check("prediction memory, 10 times the draws", memory[1] / memory[0], most=1.1)

    more = fit("500 graphs", gsl.simulate_graphs(graphs=500, seed=50))
    targets.check("time, 10 times the graphs", more.seconds / base.seconds, most=10)
    targets.check("memory, 10 times the graphs", more.megabytes / base.megabytes, most=10)

    for name, data, options, times, megabytes in (
        ("1000 nodes", sparse_graph(1000), [], 15, 2000),
        ("1000 nodes, accelerated", sparse_graph(1000), ["--layers", "accelerated"], 15, 2000),
        ("450 nodes in ten groups", ten_sectors(), [], 15, 2000),
        ("450 nodes, auto", ten_sectors(), ["--covariates", "auto"], 60, 2000),
        ("2000 nodes", sparse_graph(2000), [], None, 6000),
    ):
        run = fit(name, data, *options)
        if times:
            targets.check(f"time over geometric's, {name}", run.seconds / base.seconds, most=times)
        targets.check(f"memory in MB, {name}", run.megabytes, most=megabytes)
    targets.check("fits that failed diagnostics", sum(unconverged), most=0)
    targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
