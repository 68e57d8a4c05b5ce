"""Random graphs with signals that are smooth on them."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..support import Floats
from ..support.errors import InputError, check_between, check_choice, check_count
from .graph import Graph, Preprocessing, flatten
from .graph_data import GraphData

if TYPE_CHECKING:
    import networkx as nx

#: The options of each family, with their defaults.
FAMILIES: dict[str, dict[str, float]] = {
    "geometric": {"radius": 0.32},
    "erdos-renyi": {"probability": 0.25},
    "barabasi-albert": {"attachments": 2},
    "block": {"blocks": 3, "within": 0.6, "between": 0.05},
}
_ATTEMPTS = 1000


def simulate_graphs(
    family: str = "geometric",
    *,
    graphs: int = 1,
    nodes: int | Sequence[int] = 20,
    observations: int | None = None,
    seed: int | None = None,
    **options: float,
) -> GraphData:
    """Draw connected random graphs, and the distances of smooth signals on them.

    Signals are Gaussian with covariance C, the pseudo-inverse of the graph's Laplacian divided
    by its largest eigenvalue.

    Parameters
    ----------
    family : {"geometric", "erdos-renyi", "barabasi-albert", "block"}
    graphs : int
        How many graphs.
    nodes : int or sequence of int
        Their size. A sequence is cycled through.
    observations : int, optional
        How many signals each graph gets. By default the distance is its noise-free limit,
        ``C_ii + C_jj - 2 C_ij``.
    seed : int, optional
        The same seed gives the same graphs whatever `observations` is.
    **options
        ``radius=0.32`` (geometric), ``probability=0.25`` (Erdős–Rényi), ``attachments=2``
        (Barabási–Albert), or ``blocks=3, within=0.6, between=0.05`` (block model).

    Returns
    -------
    GraphData
        Fully labelled.

    Examples
    --------
    The paper's benchmark:

    >>> benchmark = simulate_graphs("geometric", graphs=200, seed=50)
    >>> train, test = benchmark[:50], benchmark[100:]
    """
    import networkx as nx

    check_choice("graph family", family, FAMILIES)
    for option in options:
        check_choice(f"option of {family} graphs", option, FAMILIES[family])
    sizes = [check_count("nodes", n, 3) for n in np.atleast_1d(nodes).tolist()]
    if observations is not None:
        check_count("observations", observations)
    if seed is not None:
        seed = check_count("seed", seed, 0)
    graph_rng = random.Random(seed)
    signal_rng = np.random.default_rng(seed)
    simulated = []
    for index in range(check_count("graphs", graphs)):
        size = sizes[index % len(sizes)]
        drawn = _connected_graph(family, size, FAMILIES[family] | options, graph_rng)
        adjacency = nx.to_numpy_array(drawn, nodelist=range(size))
        blocks = nx.get_node_attributes(drawn, "block")
        distances, signals = _smooth_signals(adjacency, observations, signal_rng)
        simulated.append(
            Graph(
                name=str(index),
                nodes=tuple(range(size)),
                distances=distances,
                labels=flatten(adjacency),
                groups=tuple(str(blocks[node]) for node in range(size)) if blocks else None,
                n_observations=observations,
                signals=signals,
            )
        )
    return GraphData(tuple(simulated), preprocessing=Preprocessing() if observations else None)


def _connected_graph(
    family: str, size: int, options: dict[str, float], rng: random.Random
) -> nx.Graph:
    import networkx as nx

    for _ in range(_ATTEMPTS):
        graph = _random_graph(family, size, options, rng)
        if nx.is_connected(graph):
            return graph
    raise InputError(
        f"None of {_ATTEMPTS} {family} graphs of {size} nodes with {options} was connected. "
        "Choose options that make them denser."
    )


def _random_graph(
    family: str, size: int, options: dict[str, float], rng: random.Random
) -> nx.Graph:
    import networkx as nx

    if family == "geometric":
        radius = check_between("radius", options["radius"], 0, math.inf)
        return nx.random_geometric_graph(size, radius, seed=rng)
    if family == "erdos-renyi":
        probability = check_between("probability", options["probability"], 0, 1)
        return nx.gnp_random_graph(size, probability, seed=rng)
    if family == "barabasi-albert":
        attachments = check_count("attachments", options["attachments"], 1, size - 1)
        return nx.barabasi_albert_graph(size, attachments, seed=rng)
    blocks = check_count("blocks", options["blocks"], 1, size)
    probabilities = np.where(np.eye(blocks), options["within"], options["between"])
    if not np.all((probabilities >= 0) & (probabilities <= 1)):
        raise InputError("within and between are probabilities: give numbers from 0 to 1.")
    block_sizes = [len(block) for block in np.array_split(range(size), blocks)]
    return nx.stochastic_block_model(block_sizes, probabilities.tolist(), seed=rng)


def _smooth_signals(
    adjacency: Floats, observations: int | None, rng: np.random.Generator
) -> tuple[Floats, Floats | None]:
    """Return the distances, and the signals behind them unless they are noise-free."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.diag(adjacency.sum(axis=1)) - adjacency)
    # A connected graph has exactly one zero eigenvalue, which the pseudo-inverse leaves out.
    # The symmetric root is free of the eigenvectors' signs, which differ between machines.
    spread = np.sqrt(eigenvalues[-1] / eigenvalues[1:])
    root = (eigenvectors[:, 1:] * spread) @ eigenvectors[:, 1:].T
    if observations is not None:
        root = root @ rng.standard_normal((len(root), observations)) / np.sqrt(observations)
    covariance = root @ root.T
    variances = np.diag(covariance)
    signals = None if observations is None else root.T * np.sqrt(observations)
    return flatten(variances[:, None] + variances - 2 * covariance), signals
