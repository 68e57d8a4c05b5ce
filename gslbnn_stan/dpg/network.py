"""The unrolled network on one data set, as a function of log theta."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..data.graph_data import GraphData
from ..errors import InputError
from ..graphs.pairs import Floats, pair_ends
from ..support.parallel import thread_map
from .layers import START_DUAL, slack, unroll

# Small problems run several thetas in one pass, to share Python's overhead per layer.
_PAIRS_PER_PASS = 100_000
# More pairs than this make each theta dear, and get a coarser lattice.
_FINE_LATTICE_PAIRS = 40_000
# Each thread holds several arrays of all the pairs.
_PAIRS_IN_FLIGHT = 16_000_000

_shared: WeakKeyDictionary[GraphData, dict[tuple[int, str], Network]] = WeakKeyDictionary()


class Network:
    """Runs the layers at any theta. Only the duals are kept: the weights follow from them."""

    def __init__(self, distances: Floats, sizes: Sequence[int], depth: int, layers: str) -> None:
        self.distances, self.sizes = distances, list(sizes)
        self.depth, self.layers = depth, layers
        self.ends = pair_ends(self.sizes)
        self._duals: dict[float, Floats] = {}

    @staticmethod
    def of(data: GraphData, depth: int, layers: str) -> Network:
        """Return the network that calibration and fitting share while `data` lives."""
        known = _shared.setdefault(data, {})
        if (depth, layers) not in known:
            known[depth, layers] = Network(data.distances, data.sizes, depth, layers)
        return known[depth, layers]

    def duals(self, log_thetas: Iterable[float]) -> Floats:
        """Return the last layer's duals, as (thetas, nodes)."""
        wanted = [float(value) for value in log_thetas]
        missing = sorted(set(wanted) - self._duals.keys())
        per_pass = max(1, _PAIRS_PER_PASS // len(self.distances))
        passes = [missing[i : i + per_pass] for i in range(0, len(missing), per_pass)]
        threads = max(1, _PAIRS_IN_FLIGHT // len(self.distances))
        for group, rows in zip(
            passes, thread_map(self._pass, passes, at_most=threads), strict=True
        ):
            self._duals.update(zip(group, rows, strict=True))
        return np.array([self._duals[value] for value in wanted])

    def _pass(self, log_thetas: list[float]) -> Floats:
        copies, nodes = len(log_thetas), sum(self.sizes)
        ends = self.ends
        if copies > 1:
            ends = np.concatenate([ends + copy * nodes for copy in range(copies)])
        costs = np.outer([math.exp(value) for value in log_thetas], self.distances).ravel()
        return unroll(costs, ends, self.sizes * copies, self.depth, self.layers, copies)

    def weights(self, log_theta: float) -> Floats:
        """Return the network's output, one weight per pair."""
        costs = math.exp(log_theta) * self.distances
        return np.maximum(0, slack(self.duals([log_theta])[0], costs, self.ends))

    @cached_property
    def lattice(self) -> Floats:
        """Evenly spaced log thetas from where distances barely matter to where all is pruned.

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
        return step * np.arange(first // step, last // step + 2) - math.log(typical)


def condense(values: Floats, bins: int) -> tuple[Floats, Floats]:
    """Return few points and counts that stand in for many non-negative weights.

    Bins end at both equal counts and equal widths, so the bulk and the tails are both resolved.
    """
    positive = np.sort(values[values > 0])
    points, counts = positive, np.ones(len(positive))
    if len(positive) > 2 * bins:
        by_width = np.searchsorted(positive, np.linspace(positive[0], positive[-1], bins))
        starts = np.union1d(by_width, np.arange(bins) * len(positive) // bins)
        counts = np.diff(starts, append=len(positive)).astype(float)
        points = np.add.reduceat(positive, starts) / counts
    return np.append(0.0, points), np.append(len(values) - len(positive), counts)
