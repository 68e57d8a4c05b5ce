"""The network between the subjects' mean signals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..data.graph import Graph, Sample, flatten
from ..data.graph_data import GraphData
from ..data.signals import column_means
from ..data.subjects import shared_nodes
from ..signals.correlations import fill_gaps, unit_diagonal
from ..signals.evidence import FEWEST_OBSERVATIONS
from ..signals.propagation import first_sites, propagate, square_root
from ..signals.scores import normal_scores
from ..support import Floats
from ..support.errors import InputError
from .comparison import graph_of

# Means that are noisier than this are taken to be only so noisy, which hides their links anyway.
_MOST_NOISE = 0.9


def between_subjects(data: GraphData, outline: Graph) -> GraphData:
    """Return the graph of the subjects' means, with its evidence.

    A mean has a sampling error, and errors are linked as the nodes are within a subject. Half the
    difference between the two halves of a recording is such an error, so its covariance is taken
    off.
    """
    if len(data) < FEWEST_OBSERVATIONS:
        raise InputError(f"The network between subjects needs {FEWEST_OBSERVATIONS} of them.")
    halves = _half_means(data, outline)
    halves = normal_scores(halves.reshape(-1, outline.size)).reshape(halves.shape)
    means = halves.mean(axis=0)
    errors = (halves[1] - halves[0]) / 2
    gaps = np.isnan(means)
    means = np.nan_to_num(means - column_means(means))
    errors = np.nan_to_num(errors - column_means(errors))
    errors /= np.maximum(np.linalg.norm(means, axis=0), 1e-12)
    within = errors.T @ errors
    noise = np.minimum(np.diag(within), _MOST_NOISE)
    root = square_root(fill_gaps(means, gaps)[1] - within + np.diag(np.diag(within)))
    # The correction is an estimate too.
    rows = ((~gaps).T @ (1.0 * ~gaps) - 1).clip(0) / (1 + np.outer(noise, noise))
    sample = Sample(flatten(unit_diagonal(root @ root.T)), flatten(rows), noise, 0 * noise)
    estimates = propagate(sample, 0, first_sites(sample))
    lagged = np.empty((2, 0, outline.size, outline.size))
    graph = graph_of("between", outline, sample, estimates, lagged)
    return GraphData((replace(graph, n_observations=len(data)),))


def _half_means(data: GraphData, outline: Graph) -> Floats:
    """Return the means of each recording's halves, as (2, subjects, nodes)."""
    nodes, places = shared_nodes(data)
    halves = np.full((2, len(data), len(nodes)), np.nan)
    for index, graph in enumerate(data):
        if graph.signals is None:
            raise InputError("The subjects' means need their signals. Give --signals.")
        halves[:, index] = [graph.constants.get(str(node), np.nan) for node in nodes]
        for values, place in zip(graph.signals.T, places[index], strict=True):
            parts = np.array_split(values[~np.isnan(values)], 2)
            halves[:, index, place] = [part.mean() for part in parts]
    return halves[:, :, [nodes.index(node) for node in outline.nodes]]
