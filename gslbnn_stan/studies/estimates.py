"""Each graph's unshrunk estimate of each pair's strength, with its sampling variance.

Expectation propagation runs once, on the pooled graphs. Each graph is then regressed under the
pooled sites, so that all estimate the same thing, however long or short they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.graph import Estimates, Graph, Sample, flatten, pair_count, pair_index, to_square
from ..data.graph_data import GraphData
from ..data.subjects import shared_nodes
from ..io.reading import check_free_memory
from ..signals.correlations import Scores, summarise, unit_diagonal
from ..signals.evidence import lost_mean_of, scores_of
from ..signals.lags import lagged_sites, regress_on_past
from ..signals.propagation import first_sites, propagate, square_root
from ..support import Floats, Ints
from ..support.errors import InputError
from ..support.parallel import thread_map

# The measured peak for each graph and each cell of its correlation matrix.
_BYTES_A_CELL = 120


@dataclass(frozen=True)
class GraphEstimates:
    """One network's estimates in every graph: the same-time network's, or the lagged one's.

    Attributes
    ----------
    values, variances : ndarray
        As (graphs, pairs), and NaN where a graph lacks the pair.
    is_edge : ndarray
        Whether the pair is an edge of the pooled graphs.
    """

    values: Floats
    variances: Floats
    is_edge: np.ndarray

    def of_graphs(self, members: Ints) -> GraphEstimates:
        """Return the estimates of some of the graphs."""
        return replace(self, values=self.values[members], variances=self.variances[members])


@dataclass(frozen=True)
class Recording:
    """One graph's sample, any lagged estimates, and its nodes' places among all the nodes."""

    sample: Sample
    lagged: Floats
    places: Ints


def pairs_at(places: Ints, nodes: int) -> Ints:
    """Return where the pairs of a graph with these places lie among the pairs of all the nodes."""
    first, second = np.triu_indices(len(places), 1)
    return pair_index(places[first], places[second], nodes)


def outline_of(graphs: GraphData) -> Graph:
    """Return a graph with all the nodes and their groups, of which nothing else is known."""
    nodes = shared_nodes(graphs)[0]
    unknown = np.full(pair_count(len(nodes)), np.nan)
    group_of = {
        n: g for each in graphs for n, g in zip(each.nodes, each.groups or (), strict=False)
    }
    groups = tuple(map(group_of.get, nodes)) if group_of else None
    return Graph("study", nodes, unknown, unknown, groups)


def on_all_nodes(scores: Scores, places: Ints, nodes: int) -> Scores:
    """Return the scores with a column for every node, which is empty if the graph lacks it."""
    values = np.zeros((len(scores.values), nodes))
    seen = np.zeros(values.shape, dtype=bool)
    values[:, places] = scores.values
    seen[:, places] = scores.seen
    own = dict(zip(places.tolist(), scores.margins, strict=True))
    margins = [own.get(node) for node in range(nodes)]
    return Scores(values, seen, margins, scores.regressors, scores.is_series)


class Pool:
    """Some graphs on the same nodes, and the sites that they give together."""

    def __init__(self, data: GraphData, factors: int, lags: int, as_counts: bool) -> None:
        self.data = data
        self.factors = factors
        self.lags = lags
        self.as_counts = as_counts
        self.nodes, self.places = shared_nodes(data)
        self.size = len(self.nodes)
        cells = len(data) * (1 + 2 * lags) * self.size**2
        check_free_memory("Comparing strengths", _BYTES_A_CELL * cells)
        if lags:
            self._lagged_sites = lagged_sites(self.size, lags)
            regress_on_past(self._one_after_another(), lags, self._lagged_sites)
        self.recordings = thread_map(self._recording, range(len(data)), stage="Scoring graphs")
        self.sample = self.pooled_sample(np.arange(len(data)))
        self._sites = first_sites(self.sample)
        propagate(self.sample, factors, self._sites)

    @property
    def change(self) -> float:
        """How far the pooled runs were from settled, in standard errors."""
        return max(self._sites.change, self._lagged_sites.change if self.lags else 0)

    @cached_property
    def scores(self) -> list[Scores]:
        """Each graph's scores."""
        if any(graph.signals is None for graph in self.data):
            raise InputError("This needs the signals, which a saved fit lacks. Give --signals.")
        return [scores_of(graph, self.data, self.lags) for graph in self.data]

    def _one_after_another(self) -> Scores:
        """Return all the graphs' scores as one series, with an empty row after each graph."""
        parts = zip(self.scores, self.places, strict=True)
        wide = [on_all_nodes(scores, places, self.size) for scores, places in parts]
        values = np.vstack([np.pad(each.values, ((0, 1), (0, 0))) for each in wide])
        seen = np.vstack([np.pad(each.seen, ((0, 1), (0, 0))) for each in wide])
        return Scores(values, seen, [None] * self.size, sum(s.regressors for s in wide), True)

    def _recording(self, index: int) -> Recording:
        graph = self.data.graphs[index]
        known = graph.evidence
        # A count's noise must be taken in the same way in every graph, or they would differ.
        is_alike = known and (known.sample.are_counts == self.as_counts or graph.signals is None)
        if known and is_alike and not self.lags:
            return Recording(known.sample, known.lagged, self.places[index])
        scores = self.scores[index] if self.lags else scores_of(graph, self.data)
        return self.recording_of(scores, lost_mean_of(graph, self.data), self.places[index])

    def recording_of(self, scores: Scores, lost_mean: Floats, places: Ints) -> Recording:
        """Summarise some scores, after regressing them on any past under the pooled sites."""
        lagged = np.empty((2, 0, len(places), len(places)))
        if self.lags:
            is_between = np.tile(~np.eye(self.size, dtype=bool), self.lags)
            numbers = np.cumsum(is_between).reshape(self.size, self.lags, self.size) - 1
            own = numbers[places][:, :, places].reshape(len(places), -1)
            effects = own[np.tile(~np.eye(len(places), dtype=bool), self.lags)]
            lagged, scores = regress_on_past(scores, self.lags, self._lagged_sites.held(effects))
        return Recording(summarise(scores, lost_mean, self.as_counts), lagged, places)

    def pooled_sample(self, members: Ints) -> Sample:
        """Return the sample that some of the graphs make together, each about its own means."""
        totals = np.zeros((2, pair_count(self.size)))
        of_nodes = np.zeros((3, self.size))
        for recording in (self.recordings[index] for index in members):
            sample = recording.sample
            pairs = pairs_at(recording.places, self.size)
            totals[:, pairs] += [sample.observations, sample.observations * sample.correlation]
            terms = np.array([np.ones(sample.size), sample.noise, sample.lost_mean])
            of_nodes[:, recording.places] += sample.rows * terms
        # Pairs that were seen in different graphs may contradict each other.
        root = square_root(to_square(totals[1] / np.maximum(totals[0], 1e-9), self.size, 1))
        noise, lost_mean = of_nodes[1:] / np.maximum(of_nodes[0], 1e-9)
        return Sample(flatten(unit_diagonal(root @ root.T)), totals[0], noise, lost_mean)

    def regress(self, sample: Sample, places: Ints) -> Estimates:
        """Return a sample's estimates under the pooled sites."""
        return propagate(sample, self.factors, self._sites.held(pairs_at(places, self.size)))

    def estimates(
        self, recordings: Sequence[Recording], stage: str | None = None
    ) -> list[GraphEstimates]:
        """Return the same-time estimates of these recordings, and then any lagged ones."""
        shape = len(recordings), pair_count(self.size)
        values, variances, rows = np.full((3, *shape), np.nan)

        def fill(index: int) -> None:
            sample = recordings[index].sample
            places = recordings[index].places
            found = self.regress(sample, places)
            is_seen = sample.observations > 0
            pairs = pairs_at(places, self.size)[is_seen]
            reliability = flatten(np.outer(1 - sample.noise, 1 - sample.noise))
            values[index, pairs] = found.estimate[is_seen]
            variances[index, pairs] = found.error[is_seen] ** 2
            rows[index, pairs] = (sample.observations * reliability)[is_seen]

        thread_map(fill, range(len(recordings)), at_most=8 if stage else 1, stage=stage)
        same_time = GraphEstimates(values, smoothed(variances, rows), self._sites.probability > 0.5)
        return [same_time, self._lagged(recordings)] if self.lags else [same_time]

    def _lagged(self, recordings: Sequence[Recording]) -> GraphEstimates:
        values, errors = np.full((2, len(recordings), self.lags, self.size, self.size), np.nan)
        for index, recording in enumerate(recordings):
            cells = np.ix_(
                np.array([index]), np.arange(self.lags), recording.places, recording.places
            )
            values[cells], errors[cells] = recording.lagged
        variances = errors.reshape(len(recordings), -1) ** 2
        rows = np.where(np.isnan(variances), np.nan, 1 / np.nanmedian(variances, 1, keepdims=True))
        is_edge = np.tile(np.eye(self.size, dtype=bool), self.lags)
        is_edge[~is_edge] = self._lagged_sites.probability > 0.5
        is_edge = is_edge.reshape(self.size, self.lags, self.size).swapaxes(0, 1).ravel()
        return GraphEstimates(values.reshape(variances.shape), smoothed(variances, rows), is_edge)


def smoothed(variances: Floats, rows: Floats) -> Floats:
    """Return variances that follow each graph's effective rows, and not its own estimates.

    As weights, those that depend on the estimates would bias short recordings.
    """
    count = np.maximum(np.count_nonzero(~np.isnan(variances), axis=0), 1)
    return np.nansum(variances * rows, axis=0) / count / rows
