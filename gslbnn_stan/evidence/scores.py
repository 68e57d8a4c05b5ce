"""Each pair's z score, given the likely neighbours of its two ends and any common factor.

Conditioning on all other nodes wastes observations, and cannot be done with more nodes than rows.
So each node is regressed on the others, each under a ridge that is the lighter the likelier it is
to be a neighbour. Scores and neighbours then update each other, as in expectation propagation.

Saved fits score new signals again, so a change here changes their predictions.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..graphs.graph import Evidence, Graph
from ..graphs.limits import check_free_memory
from ..graphs.metrics import partial_correlations
from ..graphs.pairs import Floats, flatten
from ..support.errors import InputError
from ..support.parallel import serial_blas, thread_map
from .correlations import SamplingNoise, is_centred, rank_correlations
from .regressions import Regressions

_FEWEST_OBSERVATIONS = 8
_ROUNDS = 12
# Measured peaks: for each cell of the largest correlation matrix, and for each pair that is kept.
_BYTES_A_CELL, _BYTES_A_PAIR = 130, 160
# A factor explains no more of a z score than this: a larger partial correlation is an edge.
_LARGEST_FACTOR_Z = 2.5
# A factor is general if its z score with the median node is over this.
_GENERAL = 3


def with_evidence(data: GraphData) -> GraphData:
    """Return the data with each graph's evidence, or refuse graphs that cannot have any."""
    lacking = [graph for graph in data if graph.evidence is None]
    if not lacking:
        return data
    for graph in lacking:
        _check_signals(graph)
    largest = max(graph.size for graph in lacking)
    needed = _BYTES_A_CELL * largest**2 + _BYTES_A_PAIR * int(data.offsets[-1])
    check_free_memory(f"The evidence on {data.offsets[-1]:,} pairs", needed)

    def scored(graph: Graph) -> Graph:
        return replace(graph, evidence=graph.evidence or evidence_of(np.asarray(graph.signals)))

    with serial_blas():
        graphs = thread_map(scored, data, at_most=1, stage="Scoring pairs")
    return replace(data, graphs=tuple(graphs))


def has_signals(data: GraphData) -> bool:
    """Tell whether `with_evidence` has something to work from in every graph."""
    return all(
        graph.evidence or (graph.signals is not None and len(graph.signals) >= _FEWEST_OBSERVATIONS)
        for graph in data
    )


def _check_signals(graph: Graph) -> None:
    if graph.signals is None:
        raise InputError(
            "The evidence on each pair needs the signals: distances alone do not tell how noisy "
            "they are. Give --signals, or use `gslbnn learn`."
        )
    if len(graph.signals) < _FEWEST_OBSERVATIONS:
        raise InputError(
            f"Graph {graph.name!r} has {len(graph.signals)} observations, and the evidence on its "
            f"pairs needs {_FEWEST_OBSERVATIONS}. Are the nodes in rows (--nodes-in-rows)?"
        )


def evidence_of(signals: Floats) -> Evidence:
    """Return the evidence in observations × nodes, where NaN is a gap."""
    scores, correlation = rank_correlations(signals)
    # Keeps the regressions sound where one node is a copy, or a sum, of others.
    correlation += np.eye(len(correlation)) / len(signals)
    loadings, seen = _first_factor(correlation), ~np.isnan(signals)
    best = _Search(scores, seen, correlation, np.zeros_like(loadings))
    # Neighbours can stand in for a factor, and the other way round, so both are tried in full.
    is_general = np.median(np.abs(loadings)) * np.sqrt(np.median(best.observations)) > _GENERAL
    if is_general:
        rival = _Search(scores, seen, correlation, loadings)
        count = np.median(np.minimum(best.observations, rival.observations))
        best = max(best, rival, key=lambda search: search.merit(count))

    # Which way round an item is scored is arbitrary, so a general factor decides, unless the
    # nodes as they were given agree better. Centring makes the given signs matter.
    signs = np.where(flatten(np.outer(loadings, loadings)) < 0, -1.0, 1.0)
    turned = is_general and not is_centred(signals) and best.links @ signs > best.links.sum()
    factor_z = _factor_partials(best.loadings) * np.sqrt(best.observations)
    return Evidence(
        z=best.z,
        observations=best.observations,
        factor_z=np.clip(factor_z, -_LARGEST_FACTOR_Z, _LARGEST_FACTOR_Z),
        orientation=signs if turned else np.ones(len(signs)),
        partial_correlation=np.nan_to_num(partial_correlations(signals)),
    )


class _Search:
    """The scores and the neighbours at which they agree, under a factor with these loadings."""

    def __init__(
        self, scores: Floats, seen: np.ndarray, correlation: Floats, loadings: Floats
    ) -> None:
        size, counts, noise = len(correlation), seen.sum(axis=0), SamplingNoise.of(scores, seen)
        shares, variances = np.zeros((2, size, size))
        for step in range(_ROUNDS):
            fitted = Regressions(correlation, variances, loadings, len(scores) // 4)
            if step == _ROUNDS // 2:
                noise = SamplingNoise.of(fitted.residuals(scores), seen)
            left = np.maximum(1 - fitted.used / counts[:, None], 0)
            freedom = np.maximum(noise.observations * left - 3, 0)
            z = np.arctanh(fitted.partial) * np.sqrt(freedom)
            z = noise.normalised((z + z.T) / 2)
            # A neighbour keeps this share of its slope: its chance, times what a wide slab leaves.
            kept = rough_chance(z, 0.5 / size) * (1 - 1 / np.maximum(z**2, 10))
            np.fill_diagonal(kept, 0)
            shares = (shares + kept) / 2
            variances = shares / (1 - shares) / fitted.unexplained
        self.loadings, self.z = loadings, flatten(z)
        self.observations = flatten(freedom + freedom.T) / 2
        #: Each pair's chance of being neighbours, with its sign.
        self.links = np.sign(self.z) * flatten(shares)
        self._unexplained = np.log(fitted.residual_variances).sum()
        self._regressors = np.diag(fitted.used).sum()

    def merit(self, observations: float) -> float:
        """Return the log likelihood, less for each regressor what a neighbour must bring."""
        price = np.log(2 * len(self.loadings)) / 0.8
        return -observations * self._unexplained / 2 - price * self._regressors


def _first_factor(correlation: Floats) -> Floats:
    """Return each node's loading, as probabilistic principal components estimate it."""
    values, vectors = np.linalg.eigh(correlation)
    return vectors[:, -1] * np.sqrt(values[-1] - values[:-1].mean())


def rough_chance(z: Floats, prior_odds: Floats | float) -> Floats:
    """Return the probability of an effect, as if effects had z scores of variance 5."""
    return expit(np.log(prior_odds) + 0.4 * z**2)


def _factor_partials(loadings: Floats) -> Floats:
    """Return the partial correlations that one factor gives to nodes with no other link."""
    ratios = loadings / np.sqrt(np.maximum(1 - loadings**2, 0.05))
    scaled = ratios / np.sqrt(1 + ratios @ ratios - ratios**2)
    return flatten(np.outer(scaled, scaled))
