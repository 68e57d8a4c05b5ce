"""The unrolled network on one data set: its weights at any theta, exact or interpolated."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ..data.graph import pair_count, pair_ends
from ..data.graph_data import GraphData
from ..support import Floats, Ints
from ..support.errors import InputError
from ..support.parallel import thread_map
from .layers import START_DUAL, LocalStart, PairList, WholeGraph, others_of, published_start, unroll

# Small graphs, and several thetas of them, share a pass and so Python's overhead per layer.
_PAIRS_PER_PASS = 200_000
# From so many nodes on, a graph is held in strips.
_LARGE_GRAPH = 700
# More pairs than this make each theta dear, and get a coarser lattice.
_FINE_LATTICE_PAIRS = 40_000
# With more than this it is thinner still at its start, where few pairs are pruned: those thetas
# cost the most, and the weights change smoothly with them.
_THIN_LATTICE_PAIRS = 1_000_000
# Each thread holds a list of up to a fifth of the pairs.
_PAIRS_IN_FLIGHT = 100_000_000
_shared: WeakKeyDictionary[GraphData, dict[tuple[int, str], Network]] = WeakKeyDictionary()
# The error that interpolation may put into the worst pair's logit. Summaries average over the
# draws, so an interval that holds few of them is allowed more, within these limits.
_ERROR_TIMES_SHARE = 5e-4
_LEAST_ERROR = 0.004
_MOST_ERROR = 0.04
# Up to this many distinct thetas, running the layers at each is as cheap as a table.
_FEW = 8


class _Part:
    """One large graph, or a run of small ones."""

    def __init__(
        self, distances: Floats, sizes: list[int], first_node: int, first_pair: int
    ) -> None:
        self.sizes = sizes
        self.others = others_of(sizes)
        self.first_pair = first_pair
        self.nodes = slice(first_node, first_node + sum(sizes))
        self.distances = distances[first_pair : first_pair + sum(map(pair_count, sizes))]
        self.pairs: PairList | WholeGraph
        if sizes[0] >= _LARGE_GRAPH:
            self.pairs = WholeGraph(self.distances, sizes[0])
            self.thetas_per_pass = 1
        else:
            self.pairs = PairList(self.distances, pair_ends(sizes), sum(sizes))
            self.thetas_per_pass = int(np.clip(_PAIRS_PER_PASS // len(self.distances), 8, 48))


class Network:
    """Runs the layers at any theta. Only the duals are kept: the weights follow from them."""

    def __init__(self, distances: Floats, sizes: Sequence[int], depth: int, layers: str) -> None:
        self.distances = distances
        self.sizes = list(sizes)
        self.depth = depth
        self.layers = layers
        #: The layers that follow `start`.
        self.steps = depth - 1 if layers == "plain" else depth
        self._runs: dict[float, Floats] = {}

    @staticmethod
    def of(data: GraphData, depth: int, layers: str) -> Network:
        """Return the network that calibration and fitting share while `data` lives."""
        known = _shared.setdefault(data, {})
        if (depth, layers) not in known:
            known[depth, layers] = Network(data.distances, data.sizes, depth, layers)
        return known[depth, layers]

    @cached_property
    def _parts(self) -> list[_Part]:
        parts: list[_Part] = []
        sizes: list[int] = []
        node = pair = count = 0
        for size, following in zip(self.sizes, [*self.sizes[1:], _LARGE_GRAPH], strict=True):
            sizes.append(size)
            count += pair_count(size)
            if max(size, following) >= _LARGE_GRAPH or count > _PAIRS_PER_PASS:
                parts.append(_Part(self.distances, sizes, node, pair))
                node += sum(sizes)
                pair += count
                sizes = []
                count = 0
        return parts

    @cached_property
    def local_start(self) -> LocalStart:
        """The start of accelerated layers, as a function of theta."""
        return LocalStart(self.distances, self.sizes)

    def start(self, theta: Floats) -> Floats:
        """Return the duals from which the `steps` begin, as (thetas, nodes)."""
        if self.layers == "accelerated":
            return self.local_start(theta[:, None])
        return np.tile(published_start(others_of(self.sizes)), (len(theta), 1))

    def duals(self, log_thetas: Iterable[float]) -> Floats:
        """Return the last layer's duals, as (thetas, nodes)."""
        return self._run(log_thetas)[:, 0]

    def _run(self, log_thetas: Iterable[float]) -> Floats:
        """Return the last duals and the highest, as (thetas, 2, nodes). Each theta runs once."""
        wanted = [float(value) for value in log_thetas]
        if missing := sorted(set(wanted) - self._runs.keys()):
            theta = np.array([math.exp(value) for value in missing])
            start = self.start(theta)
            found = np.empty((len(theta), 2, start.shape[1]))

            def one_pass(task: tuple[_Part, slice]) -> None:
                part, rows = task
                begun = theta[rows], start[rows, part.nodes].T.copy()
                ended = unroll(part.pairs, part.others, *begun, self.steps, self.layers != "plain")
                found[rows, :, part.nodes] = np.transpose(ended, (2, 0, 1))

            tasks = [
                (part, slice(first, first + part.thetas_per_pass))
                for part in self._parts
                for first in range(0, len(theta), part.thetas_per_pass)
            ]
            threads = max(1, _PAIRS_IN_FLIGHT // pair_count(max(self.sizes)))
            thread_map(one_pass, tasks, at_most=min(8, threads), stage="Running the layers")
            self._runs.update(zip(missing, found, strict=True))
        return np.reshape([self._runs[value] for value in wanted], (-1, 2, sum(self.sizes)))

    def above(self, levels: Floats) -> tuple[Ints, Floats]:
        """Return the pairs whose nodes' levels together exceed their distance, and by how much."""
        found = [
            ((positions + part.first_pair).astype(np.int32), excess)
            for part in self._parts
            for positions, excess in part.pairs.active(levels[part.nodes])
        ]
        positions, excess = map(np.concatenate, zip(*found, strict=True))
        return positions, excess

    def active(self, log_theta: float) -> tuple[Ints, Floats]:
        """Return the pairs that have weight, and their weights."""
        theta = math.exp(log_theta)
        pairs, weights = self.above(self.duals([log_theta])[0] / (2 * theta))
        weights *= theta
        return pairs, weights

    def possible(self, log_thetas: Floats, *, in_any_layer: bool = False) -> Ints:
        """Return pairs that include all with weight at these thetas, in the output or before."""
        last, highest = self._run(log_thetas).swapaxes(0, 1)
        duals = highest if in_any_layer else last
        return self.above((duals / (2 * np.exp(log_thetas))[:, None]).max(axis=0))[0]

    def listed(self, pairs: Ints) -> PairList:
        """Return these pairs' nodes and distances."""
        return PairList(self.distances[pairs], pair_ends(self.sizes, pairs), sum(self.sizes))

    def weights(self, log_theta: float) -> Floats:
        """Return the network's output, one weight per pair."""
        pairs, values = self.active(log_theta)
        weights = np.zeros(len(self.distances))
        weights[pairs] = values
        return weights

    @cached_property
    def lattice(self) -> Floats:
        """Log thetas from where distances barely matter to where all is pruned.

        It is tied to the distances' own scale, so a change of units only shifts it.
        """
        magnitudes = np.abs(self.distances[self.distances != 0])
        low, high = np.quantile(self.distances, [0.05, 0.95])
        spread = high - low or np.ptp(self.distances)
        if not spread:
            raise InputError("All distances are equal, so they cannot tell pairs apart.")
        typical = float(np.median(magnitudes))
        if not 1e-100 < typical < 1e100:
            raise InputError(f"Distances near {typical:.0e} would overflow. Rescale them.")
        nearest = np.quantile(magnitudes, min(0.5, 0.25 * sum(self.sizes) / len(self.distances)))
        # With every pair active, weights are about 1 / sqrt(nodes).
        first = math.log(0.02 * typical / (spread * math.sqrt(max(self.sizes))))
        last = min(16.0, math.log(2 * START_DUAL * typical / nearest))
        first = min(max(first, -16.0), -4.0)
        step = 0.25 if len(self.distances) <= _FINE_LATTICE_PAIRS else 0.5
        lattice = step * np.arange(first // step, last // step + 2) - math.log(typical)
        if len(self.distances) > _THIN_LATTICE_PAIRS:
            return np.append(lattice[:12:3], lattice[12:])
        return lattice


def condense(values: Floats, total: int, bins: int) -> tuple[Floats, Floats]:
    """Return few points and counts that stand in for `total` weights: these, and zeros.

    Bins end at both equal counts and equal widths, so the bulk and the tails are both resolved.
    """
    ascending = np.sort(values)
    positive = ascending[np.searchsorted(ascending, 0, side="right") :]
    if len(positive) <= 2 * bins:
        points = positive
        counts = np.ones(len(positive))
    else:
        by_width = np.searchsorted(positive, np.linspace(positive[0], positive[-1], bins))
        starts = np.union1d(by_width, np.arange(bins) * len(positive) // bins)
        counts = np.diff(starts, append=len(positive)).astype(float)
        points = np.add.reduceat(positive, starts) / counts
    return np.append(0.0, points), np.append(total - len(positive), counts)


@dataclass(frozen=True)
class DualTable:
    """Duals at knots of theta, and each draw's place between two of them.

    Duals are interpolated linearly in theta. The last layer is then applied exactly.
    """

    network: Network
    knots: Floats
    duals: Floats
    left: np.ndarray
    share: Floats

    @staticmethod
    def build(network: Network, theta: Floats, delta: Floats) -> DualTable:
        """Place knots, at draws, until the interpolation is right at a draw between any two."""
        values, inverse, counts = np.unique(theta, return_inverse=True, return_counts=True)
        rank = counts.cumsum() / len(theta)
        log_values = np.log(values)
        largest_delta = np.zeros(len(values))
        np.maximum.at(largest_delta, inverse, delta)
        last = len(values) - 1
        if last < _FEW:
            chosen = set(range(last + 1))
        else:
            # A test point could agree by luck across a wide interval, so start with narrow ones.
            steps = np.arange(log_values[0], log_values[-1], 0.5)
            chosen = {0, last, *np.searchsorted(log_values, steps).tolist()}
        open_spans = list(pairwise(sorted(chosen)))
        while open_spans := [(low, high) for low, high in open_spans if high - low > 1]:
            lows, highs = np.array(open_spans).T
            middles = np.searchsorted(values, (values[lows] + values[highs]) / 2)
            middles = np.clip(middles, lows + 1, highs - 1)
            at_low, at_middle, at_high = np.split(
                network.duals(log_values[np.concatenate([lows, middles, highs])]), 3
            )
            t = (values[middles] - values[lows]) / (values[highs] - values[lows])
            miss = np.abs(at_low + t[:, None] * (at_high - at_low) - at_middle).max(axis=1)
            # The curve's bulge is largest halfway; the test point then becomes a knot too,
            # which quarters it.
            bulge = miss / (4 * t * (1 - t)) * np.maximum(t, 1 - t) ** 2
            allowed = _ERROR_TIMES_SHARE / (rank[highs] - rank[lows])
            excess = bulge / np.clip(allowed, _LEAST_ERROR, _MOST_ERROR)
            chosen |= set(middles.tolist())
            open_spans = [
                span
                for low, middle, high, ratio in zip(lows, middles, highs, excess, strict=True)
                if ratio * largest_delta[low : high + 1].max() > 1
                for span in ((low, middle), (middle, high))
            ]
        ordered = sorted(chosen) if last else [0, 0]
        knots = values[ordered]
        left = np.clip(np.searchsorted(knots, theta, side="right") - 1, 0, len(knots) - 2)
        width = np.diff(knots)[left]
        share = (theta - knots[left]) / np.where(width > 0, width, 1)
        return DualTable(network, knots, network.duals(log_values[ordered]).T.copy(), left, share)

    @cached_property
    def pruned(self) -> np.ndarray:
        """For each pair, whether it is sure to have no weight under any draw."""
        pruned = np.ones(len(self.network.distances), dtype=bool)
        pruned[self.network.above((self.duals / (2 * self.knots)).max(axis=1))[0]] = False
        return pruned

    def slack_at_knots(self, pairs: Ints) -> Floats:
        """Return these pairs' weights before the max with zero, as (pairs, knots)."""
        ends = pair_ends(self.network.sizes, pairs)
        level = 0.5 * (self.duals[ends[:, 0]] + self.duals[ends[:, 1]])
        return level - np.outer(self.network.distances[pairs], self.knots)

    def weights(self, slack_at_knots: Floats, noise: Floats | None = None) -> Floats:
        """Return the edge weights of every draw, as (pairs, draws)."""
        weights = np.diff(slack_at_knots, axis=1).take(self.left, axis=1)
        weights *= self.share
        weights += slack_at_knots.take(self.left, axis=1)
        if noise is not None:
            weights += noise
        return np.maximum(weights, 0, out=weights)


def first_layers(data: GraphData) -> str:
    """Return the layers to try first. On a large graph, plain ones are slow as well as far off."""
    return "accelerated" if max(data.sizes) >= _LARGE_GRAPH else "plain"
