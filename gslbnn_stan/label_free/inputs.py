"""What the network sees of a graph's signals: a distance and covariates that have no unit.

Saved fits compute these again for new signals, so any change needs new covariate names.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..data.graph_data import GraphData
from ..errors import InputError
from ..graphs.graph import Graph
from ..graphs.metrics import partial_correlations
from ..graphs.pairs import Floats, flatten, to_square
from ..support.progress import tracked
from .dependence import Dependence
from .neighbourhoods import search

# The z scores at which a pair joins the strict and the lenient graph.
_STRICT, _LENIENT = 3.0, 2.0
_FEWEST_OBSERVATIONS = 8
#: Carried among the covariates for the predictions' sake. The network does not see it.
PARTIAL = "partial_correlation"


def _standardised(values: Floats, noise: float) -> Floats:
    """Return the values in units of their bulk's spread, which few pairs are too few to show."""
    weight = len(values) / (len(values) + 100)
    centre = weight * np.median(values)
    spread = 1.48 * np.median(np.abs(values - centre))
    return (values - centre) / (weight * spread + (1 - weight) * noise)


def _damped(scores: Floats) -> Floats:
    """Return a size that grows like z squared at first, as evidence does, and then levels off."""
    return np.log1p((scores / 3) ** 2)


def _inputs(dependence: Dependence) -> tuple[Floats, dict[str, Floats]]:
    """Return the distances and the covariates."""
    size, noise = dependence.size, dependence.observations**-0.5
    strict, neighbours = search(dependence, _STRICT)
    lenient = search(dependence, _LENIENT, neighbours)[0]
    strict, lenient = flatten(strict + strict.T) / 2, flatten(lenient + lenient.T) / 2
    fisher = np.arctanh(np.clip(flatten(dependence.correlation), -0.999, 0.999))
    marginal = _standardised(fisher, noise)
    partial = _standardised(dependence.partial(dependence.ridge), noise)
    smooth = _standardised(dependence.partial(1 + 2 * dependence.ridge), noise / 2)
    # Two causes of one effect depend on each other given it, but not on their own.
    both_ways = np.maximum(0, np.minimum(np.abs(strict), np.sign(strict) * fisher / noise))
    strength = _damped((strict + lenient + partial) / 3)
    soft = to_square(np.tanh(strength) ** 2, size)
    busy = np.log1p(soft.sum(axis=1)[:, None] - soft)
    ranks = np.log1p((-to_square(np.abs(smooth), size, diagonal=-1)).argsort().argsort())
    covariates = {
        "given_neighbours": _damped(strict),
        "given_more_neighbours": _damped(lenient),
        "smoothed": _damped(smooth),
        "marginal": _damped(marginal),
        "marginal_and_given": _damped(both_ways),
        "negative": _damped(np.minimum(0, strict + smooth) / 2),
        "rank_at_ends": flatten(ranks + ranks.T),
        "common_neighbours": np.log1p(flatten(soft @ soft)),
        "other_neighbours": flatten(busy + busy.T),
    }
    return np.exp(-_damped((strict + lenient + 2 * smooth) / 4)), covariates


def dependences(data: GraphData) -> list[Dependence]:
    """Return each graph's dependence, or refuse graphs that cannot have one."""
    found = []
    for graph in data:
        if graph.signals is None:
            raise InputError(
                "A fit without labels needs the signals: from distances alone it cannot tell how "
                "noisy they are, or what to simulate. Give --signals, or use `gslbnn learn`."
            )
        if len(graph.signals) < _FEWEST_OBSERVATIONS:
            raise InputError(
                f"Graph {graph.name!r} has {len(graph.signals)} observations, and a fit without "
                f"labels needs {_FEWEST_OBSERVATIONS}. Are the nodes in rows (--nodes-in-rows)?"
            )
        found.append(Dependence.of_data(graph.signals))
    return found


def with_inputs(data: GraphData, found: list[Dependence] | None = None) -> GraphData:
    """Return the data with the distances and covariates that their `dependences` give."""
    graphs = []
    for graph, dependence in zip(
        tracked(data.graphs, "Reading signals"), found or dependences(data), strict=True
    ):
        distances, covariates = _inputs(dependence)
        covariates[PARTIAL] = np.nan_to_num(partial_correlations(np.asarray(graph.signals)))
        graphs.append(replace(graph, distances=distances, covariates=covariates))
    return replace(data, graphs=tuple(graphs))


def simulated_graph(name: str, labels: Floats, dependence: Dependence) -> Graph:
    """Return a simulation as a graph to train on."""
    distances, covariates = _inputs(dependence)
    nodes = tuple(range(dependence.size))
    return Graph(name, nodes, distances, labels, None, dependence.observations, covariates)
