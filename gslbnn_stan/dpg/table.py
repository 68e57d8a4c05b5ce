"""The table that gives edge weights for thousands of draws from a few dozen unrolls."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..graphs.pairs import Floats, Ints, pair_ends
from .network import Network

# The error that interpolation may put into the worst pair's logit. Summaries average over the
# draws, so an interval that holds few of them is allowed more, within these limits.
_ERROR_TIMES_SHARE, _LEAST_ERROR, _MOST_ERROR = 5e-4, 0.004, 0.04
# Up to this many distinct thetas, running the layers at each is as cheap as a table.
_FEW = 8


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
        chosen = set(range(last + 1)) if last < _FEW else {0, last}
        if last >= _FEW:
            # A test point could agree by luck across a wide interval, so start with narrow ones.
            steps = np.arange(log_values[0], log_values[-1], 0.5)
            chosen |= {int(index) for index in np.searchsorted(log_values, steps)}
        ordered = sorted(chosen)
        open_spans = list(pairwise(ordered))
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

    def weights(self, slack_at_knots: Floats) -> Floats:
        """Return the edge weights of every draw, as (pairs, draws)."""
        weights = np.diff(slack_at_knots, axis=1).take(self.left, axis=1)
        weights *= self.share
        weights += slack_at_knots.take(self.left, axis=1)
        return np.maximum(weights, 0, out=weights)
