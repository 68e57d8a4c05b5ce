"""The large graphs that the benchmarks time."""

from __future__ import annotations

from itertools import count

import networkx as nx
import numpy as np
from scipy.sparse.linalg import eigsh

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten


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
