"""Draws of each pair's partial correlation, over likely graphs and the noise of the signals.

A draw takes a graph from the edge probabilities, a size for each edge from a distribution that is
learned, and weights for the observations from a Bayesian bootstrap. Each node is then regressed on
its neighbours under those priors, so the cost follows the plausible edges.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..data.evidence import block_length, rank_correlations
from ..data.graph import Graph, pair_count, pair_ends, to_square
from ..support import Floats, Ints
from ..support.parallel import thread_map

# A less probable pair is an edge in no draw.
_PLAUSIBLE = 0.005
# A node's regression takes so many of its likeliest neighbours, and more only if they are likely.
_NEIGHBOURS, _MOST_NEIGHBOURS, _LIKELY = 24, 64, 0.2
# An edge's partial correlation is from a mixture of normals, with these means and relative spread.
_SIZES, _SPREAD = np.geomspace(0.04, 0.6, 7), 0.3
# The standard deviation that stands in for that mixture until it is learned.
_SLAB = 0.3
# The standard deviations that are tried for non-edges, and what one must gain over 0 for each node.
_FAINT, _NATS_FOR_FAINT = np.array([0, 0.01, 0.02, 0.03, 0.045, 0.06, 0.08]), 0.8
_MOST_NODES_RESCALED = 1000


@dataclass(frozen=True)
class Strengths:
    """One graph's draws. A pair that is not among `pairs` has a strength of 0 in all of them.

    Attributes
    ----------
    size : int
        The number of nodes.
    pairs : ndarray
    values, present : ndarray
        Their partial correlations, and whether they are edges, as (pairs, draws).
    predictability : ndarray
        The share of each node's variance that the others explain, as (nodes, draws).
    attenuation : ndarray
        For each node, what its ties leave of a correlation with a continuous variable behind it.
    """

    size: int
    pairs: Ints
    values: Floats
    present: np.ndarray
    predictability: Floats
    attenuation: Floats

    @classmethod
    def of(
        cls,
        graph: Graph,
        probability: Floats,
        chances: Callable[[Ints], Floats],
        draws: int,
        seed: int,
    ) -> Strengths:
        """Draw them. `chances` gives some pairs' probabilities under each of the draws."""
        rng = np.random.default_rng(seed)
        regressions = _Regressions(graph, draws, rng)
        estimate, error, faint = regressions.survey(probability)
        kept = probability[regressions.pairs] >= (least := 0 if faint else _PLAUSIBLE)
        regressions.choose(probability, least)
        chance = probability[regressions.pairs]
        present = _strata(len(chance), draws, rng) < chances(regressions.pairs)
        means = _edge_sizes(estimate[kept], error[kept], chance, draws, rng) * present
        spreads = np.where(present, _SPREAD * np.abs(means), faint)
        # Perturbing the prior's mean, like the data, makes a ridge regression a posterior draw.
        values, left = regressions.draw(
            means + spreads * ndtri(_strata(len(chance), draws, rng)), spreads
        )
        values *= regressions.likeliest_scale(values.mean(axis=1))
        ties = np.array([_attenuation(column) for column in regressions.scores.T])
        return cls(graph.size, regressions.pairs, values.clip(-1, 1), present, 1 - left, ties)

    def spread_out(self, values: Floats) -> Floats:
        """Return values of its `pairs` as values of all the pairs."""
        everything = np.zeros((pair_count(self.size), *values.shape[1:]))
        everything[self.pairs] = values
        return everything

    def summary(self, interval: float) -> Floats:
        """Return each pair's mean and interval ends, as (3, pairs).

        Unless a pair is surely absent, its interval also covers what it would be as an edge. The
        far end reaches what continuous variables behind ordinal ones would have.
        """
        tails, counts = np.array([1 - interval, 1 + interval]) / 2, self.present.sum(axis=1)
        low, high = np.quantile(self.values, tails, axis=1)
        possible = np.flatnonzero(counts > (1 - interval) * self.present.shape[1])
        as_edge = np.sort(np.where(self.present, self.values, np.inf)[possible], axis=1)
        places = np.outer(counts[possible] - 1, tails).round().astype(int)
        least, most = np.take_along_axis(as_edge, places, axis=1).T
        low[possible], high[possible] = np.fmin(low[possible], least), np.fmax(high[possible], most)
        left = self.attenuation[pair_ends([self.size], self.pairs)].prod(axis=1)
        mean = self.values.mean(axis=1)
        ends = np.min([mean, low, low / left], axis=0), np.max([mean, high, high / left], axis=0)
        return self.spread_out(np.column_stack([mean, *ends]).clip(-1, 1)).T

    def if_edges(self) -> Floats:
        """Return each pair's mean strength in the draws that have it as an edge."""
        counts = np.maximum(self.present.sum(axis=1), 1)
        return self.spread_out(self.values.sum(axis=1, where=self.present) / counts)

    def centrality(self, groups: Sequence[str | None] | None) -> dict[str, Floats]:
        """Return each measure of each node, as (nodes, draws). Only a draw's edges count."""
        ends, edges = pair_ends([self.size], self.pairs), self.values * self.present

        def by_node(values: Floats) -> Floats:
            totals = np.zeros((self.size, edges.shape[1]))
            for nodes in ends.T:
                np.add.at(totals, nodes, values)
            return totals

        found = {
            "strength": by_node(np.abs(edges)),
            "expected_influence": by_node(edges),
            "predictability": self.predictability,
        }
        if groups:
            known, codes = (
                np.array([g is not None for g in groups]),
                np.array(list(map(str, groups))),
            )
            bridges = edges * (known[ends].all(axis=1) & np.not_equal(*codes[ends].T))[:, None]
            for name, values in (("strength", np.abs(bridges)), ("expected_influence", bridges)):
                found[f"bridge_{name}"] = np.where(known[:, None], by_node(values), np.nan)
        return found


class _Regressions:
    """Each node's regression on its neighbours, whose slopes are scaled to partial correlations."""

    def __init__(self, graph: Graph, draws: int, rng: np.random.Generator) -> None:
        self.scores, self._correlation, self._weights = _bootstrap(graph, draws, rng)
        self._count = len(self.scores) / max(1, float(np.var(self._weights * len(self.scores))))
        self._size, self._sd = graph.size, np.ones(graph.size)

    def choose(self, probability: Floats, least: float) -> None:
        """Choose the `pairs` that the regressions take, and find each node's places among them."""
        rank = len(probability) - 4 * _MOST_NEIGHBOURS * self._size
        pairs = (
            np.argpartition(probability, rank)[rank:] if rank > 0 else np.arange(len(probability))
        )
        pairs = pairs[np.argsort(-probability[pairs], kind="stable")]
        pairs = pairs[probability[pairs] >= least]
        ends = pair_ends([self._size], pairs).ravel()
        cuts = np.bincount(ends, minlength=self._size).cumsum()[:-1]
        kept = [
            own[: np.clip((probability[own] > _LIKELY).sum(), _NEIGHBOURS, _MOST_NEIGHBOURS)]
            for own in np.split(pairs[np.argsort(ends, kind="stable") // 2], cuts)
        ]
        self.pairs = np.unique(np.concatenate(kept))
        self._members = [np.searchsorted(self.pairs, own) for own in kept]
        sums = pair_ends([self._size], self.pairs).sum(axis=1)
        self._columns = [np.append(sums[own] - at, at) for at, own in enumerate(self._members)]

    def survey(self, probability: Floats) -> tuple[Floats, Floats, float]:
        """Return each pair's estimate and its error, and the spread of the non-edges' strengths."""
        self.choose(probability, 0)
        chances = [probability[self.pairs[own]] for own in self._members]

        def fit(spreads: Iterable[Floats]) -> list[tuple[Floats, ...]]:
            return [self._regress(node, 0 * sd, sd, 0) for node, sd in enumerate(spreads)]

        slabs = [_SLAB * (chance[None] + 1e-3) for chance in chances]
        self._sd = np.sqrt([left[0] for _, left, *_ in fit(slabs)])
        estimates, errors = [], []
        for sd, (slopes, _, system, _) in zip(slabs, fit(slabs), strict=True):
            # What the regression says of a pair once its own prior is divided out.
            learned = np.clip(1 - np.diag(np.linalg.inv(system[0])), 1e-12, 1 - 1e-12)
            estimates.append(slopes[0] / learned)
            errors.append(sd[0] * np.sqrt(1 / learned - 1))
        rivals = fit(np.hypot(_SLAB / 2 * (chance > 0.5), _FAINT[:, None]) for chance in chances)
        deviances = [self._count * np.log(rest) + np.linalg.slogdet(s)[1] for *_, s, rest in rivals]
        faint = _FAINT[np.argmin(np.mean(deviances, axis=0) / 2 + _NATS_FOR_FAINT * (_FAINT > 0))]
        return self._both_ends(estimates), self._both_ends(errors), float(faint)

    def draw(self, means: Floats, spreads: Floats) -> tuple[Floats, Floats]:
        """Return the pairs' slopes and the nodes' unexplained shares, under each draw's priors."""

        def regress(node: int) -> tuple[Floats, ...]:
            columns = np.ascontiguousarray(self.scores[:, self._columns[node]].T, dtype=np.float32)
            first, second = np.triu_indices(len(columns))
            places = np.empty((len(columns), len(columns)), dtype=int)
            places[first, second] = places[second, first] = np.arange(len(first))
            noise = (self._weights @ (columns[first] * columns[second]).T)[:, places]
            own = self._members[node]
            return self._regress(node, means[own].T, spreads[own].T, noise)[:2]

        slopes, left = zip(*thread_map(regress, range(self._size), stage="Strengths"), strict=True)
        return self._both_ends([each.T for each in slopes]), np.array(left)

    def _regress(
        self, node: int, means: Floats, spreads: Floats, noise: Floats | float
    ) -> tuple[Floats, ...]:
        """Return the slopes, the unexplained share, the system solved and the penalised misfit.

        Each has a row for each normal prior, and for each change `noise` to the correlations.
        """
        nodes = self._columns[node]
        drawn = self._correlation[np.ix_(nodes, nodes)][None] + noise
        drawn /= np.outer(self._sd[nodes], self._sd[nodes])
        among, across, own = drawn[:, :-1, :-1], drawn[:, :-1, -1:], drawn[:, -1, -1]
        means, roots = means[:, :, None], spreads[:, :, None] * np.sqrt(self._count)
        system = among * roots * roots.swapaxes(1, 2) + np.eye(among.shape[1])
        slopes = means + roots * np.linalg.solve(system, roots * (across - among @ means))
        left = 1 - (slopes * (2 * across - among @ slopes)).sum(axis=(1, 2)) / own
        # The fit and the bootstrap each flatter the regression by its degrees of freedom.
        used = (1 - 1 / np.einsum("dkk->dk", system)).sum(axis=1) * (1 + bool(np.ndim(noise)))
        left /= np.maximum(1 - used / self._count, 0.5)
        misfit = np.maximum(own - (slopes * across).sum(axis=(1, 2)), 1e-9)
        return slopes[:, :, 0], left.clip(1e-6, 1), system, misfit

    def _both_ends(self, values: list[Floats]) -> Floats:
        """Return each pair's mean over the regressions that have it."""
        totals = np.zeros((len(self.pairs), *values[0].shape[1:]))
        for own, each in zip(self._members, values, strict=True):
            totals[own] += each
        return (totals.T / np.bincount(np.concatenate(self._members))).T

    def likeliest_scale(self, means: Floats) -> float:
        """Return the factor, up to 1, on all strengths under which the signals are likeliest.

        Separate regressions may overshoot along the network's leading direction, and then their
        strengths would belong to no positive definite matrix.
        """
        if self._size > _MOST_NODES_RESCALED:
            return 1.0
        partials, (first, second) = (
            np.zeros((self._size,) * 2),
            pair_ends([self._size], self.pairs).T,
        )
        partials[first, second] = partials[second, first] = means
        spectrum, axes = np.linalg.eigh(partials)
        scales = min(1, 0.999 / max(spectrum[-1], 0.1)) * (1 - np.linspace(0, 0.3, 20) ** 2)
        precisions = 1 - np.outer(spectrum, scales)
        sd = np.sqrt(axes**2 @ (1 / precisions))
        misfit = sd * (sd - scales * ((partials * self._correlation) @ sd))
        return float(scales[(misfit - np.log(sd**2 * precisions)).sum(axis=0).argmin()])


def _edge_sizes(
    estimate: Floats, error: Floats, chance: Floats, draws: int, rng: np.random.Generator
) -> Floats:
    """Draw each pair's component of the edges' mixture, whose weights are learned by EM."""
    means = np.outer([1, -1], _SIZES)
    variance = error[:, None, None] ** 2 + (_SPREAD * means) ** 2
    log_density = -((estimate[:, None, None] - means) ** 2 / variance + np.log(variance)) / 2
    shares = density = np.exp(log_density - log_density.max(axis=(1, 2), keepdims=True))
    for _ in range(20):
        counts = np.tensordot(chance, shares / shares.sum(axis=(1, 2), keepdims=True), 1)
        shares = density * np.outer(counts.sum(axis=1) + 1, counts.sum(axis=0) + 0.5)
    rising = shares.reshape(len(shares), means.size).cumsum(axis=1)
    levels = _strata(len(shares), draws, rng) * rising[:, -1:]
    return means.ravel()[sum(levels > column[:, None] for column in rising.T)]


def _attenuation(scores: Floats) -> float:
    """Return the correlation of some scores with the normal variable whose cuts would give them."""
    values, counts = np.unique(scores, return_counts=True)
    cuts = ndtri(counts.cumsum()[:-1] / len(scores))
    return min(1, np.diff(values) @ np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi) / scores.std())


def _bootstrap(graph: Graph, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Return normal scores, their correlations, and each draw's change to each row's weight."""
    if graph.signals is None:
        assert graph.evidence
        # A saved fit keeps only the correlations, so normal signals stand in for the real ones.
        correlation = to_square(graph.evidence.correlation, graph.size, 1)
        count = int(np.clip(np.median(graph.evidence.observations), 8, 20_000))
        spectrum, axes = np.linalg.eigh(correlation)
        scores = rng.normal(size=(count, graph.size))
        if count > graph.size:
            scores = np.linalg.qr(scores)[0] * np.sqrt(count)
        scores, length, spread = scores @ (axes * np.sqrt(spectrum.clip(0))).T, 1, 1.0
    else:
        signals = graph.signals[~np.isnan(graph.signals).all(axis=1)]
        (scores, correlation), length = rank_correlations(signals), block_length(signals)
        # Filled gaps add no noise of their own, and leave fewer observations.
        spread = float(np.mean(~np.isnan(signals))) ** -4
    count = len(scores)
    blocks = rng.gamma(1 / spread, spread, (draws, count // length + 2)) + 1e-12
    shifted = np.arange(count) + rng.integers(length, size=(draws, 1))
    weights = np.take_along_axis(blocks, shifted // length, axis=1)
    weights /= weights.sum(axis=1, keepdims=True)
    weights -= weights.mean(axis=0)  # So that the draws' mean has none of their noise.
    return scores, correlation + np.eye(graph.size) / count, weights.astype(np.float32)


def _strata(rows: int, draws: int, rng: np.random.Generator) -> Floats:
    """Return evenly spaced uniform numbers, in a random order for each row."""
    return rng.permuted(np.tile((np.arange(draws) + 0.5) / draws, (rows, 1)), axis=1)
