"""The posterior of each pair's strength, and of the centralities that are sums of strengths.

A strength is a partial correlation, with a negligible one counted as zero.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..data.graph import Estimates, pair_ends
from ..support import Floats, Ints
from .normal_means import SpikeAndSlab, moments

_DRAWS = 1000
_PAIRS_AT_ONCE = 2048
_BISECTIONS = 12


class Strengths(ABC):
    """The posterior of some pairs' partial correlations. Each method gives a value for each."""

    probability: Floats
    #: The most that an effect can be.
    bound = 1.0

    @abstractmethod
    def mean(self) -> Floats:
        """Return the posterior mean of the strength."""

    @abstractmethod
    def quantile(self, level: float) -> Floats:
        """Return a quantile of the partial correlation, negligible or not."""

    @abstractmethod
    def draws(self, seed: int) -> Iterator[tuple[Ints, Floats]]:
        """Yield some pairs and their draws of the strength, as (pairs, draws), in order."""

    def summary(self, interval: float) -> Floats:
        """Return the mean and the interval's ends, as (3, pairs).

        The interval is that of the partial correlation. It reaches zero too, unless the chance that
        the pair is negligible is less than the interval leaves out at either end.
        """
        tail = (1 - interval) / 2
        mean = self.mean()
        reached = np.where(self.probability < 1 - tail, 0, mean)
        low = np.min([self.quantile(tail), mean, reached], axis=0)
        high = np.max([self.quantile(1 - tail), mean, reached], axis=0)
        return np.array([mean, low, high]).clip(-self.bound, self.bound)

    def if_edges(self) -> Floats:
        """Return the mean strength, given that the pair is an edge."""
        return self.mean() / np.maximum(self.probability, 1e-300)


class MixtureStrengths(Strengths):
    """From the pairs' estimates: a mixture of the spike's and the two slabs' normal posteriors."""

    def __init__(
        self, estimate: Floats, error: Floats, parameters: Mapping[str, Floats], probability: Floats
    ) -> None:
        self.probability = probability
        self._weights, self._means, self._sds = np.empty((3, 3, len(estimate)))
        prior = SpikeAndSlab(parameters)
        for pairs in _blocks(len(estimate)):
            chance = probability[pairs, None] * np.ones(len(prior.prior_log_odds))
            weights, means, variances = prior.posterior(estimate[pairs], error[pairs], chance)
            # Each component is averaged over the draws of the parameters.
            self._weights[:, pairs] = weights.mean(axis=2)
            shares = (weights + 1e-300) / (weights + 1e-300).sum(axis=2, keepdims=True)
            mean, variance = moments(*(np.moveaxis(a, 2, 0) for a in (shares, means, variances)))
            self._means[:, pairs] = mean
            self._sds[:, pairs] = np.sqrt(variance)

    def mean(self) -> Floats:
        """Return the posterior mean of the strength."""
        return (self._weights * self._means)[1:].sum(axis=0)

    def quantile(self, level: float) -> Floats:
        """Return a quantile of the partial correlation, which lies among its components'."""
        of_components = self._means + self._sds * ndtri(level)
        low = of_components.min(axis=0)
        high = of_components.max(axis=0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            below = (self._weights * ndtr((middle - self._means) / self._sds)).sum(axis=0) < level
            low = np.where(below, middle, low)
            high = np.where(below, high, middle)
        return (low + high) / 2

    def draws(self, seed: int) -> Iterator[tuple[Ints, Floats]]:
        """Yield independent draws for each pair."""
        rng = np.random.default_rng(seed)
        for pairs in _blocks(len(self.probability)):
            levels = rng.random((len(pairs), _DRAWS), dtype=np.float32)
            rows, draws = np.nonzero(levels < self.probability[pairs, None])
            cells = np.where(levels[rows, draws] < self._weights[1, pairs[rows]], 1, 2), pairs[rows]
            values = np.zeros(levels.shape)
            values[rows, draws] = rng.normal(self._means[cells], self._sds[cells])
            yield pairs, values


@dataclass
class SampledStrengths(Strengths):
    """From Stan's draws of the partial correlations and their chances of being edges."""

    partials: Floats
    chances: Floats

    def __post_init__(self) -> None:
        self.probability = self.chances.mean(axis=1)

    def mean(self) -> Floats:
        """Return the posterior mean of the strength."""
        return (self.partials * self.chances).mean(axis=1)

    def quantile(self, level: float) -> Floats:
        """Return a quantile of the partial correlation."""
        return np.quantile(self.partials, level, axis=1)

    def draws(self, seed: int) -> Iterator[tuple[Ints, Floats]]:
        """Yield all the pairs, in which each draw is an edge or not by its chance."""
        is_edge = np.random.default_rng(seed).random(self.chances.shape) < self.chances
        yield np.arange(len(is_edge)), self.partials * is_edge


def _blocks(pairs: int) -> list[Ints]:
    return np.array_split(np.arange(pairs), 1 + pairs // _PAIRS_AT_ONCE)


def centralities(
    strengths: Strengths, estimates: Estimates, groups: Sequence[str | None] | None, seed: int
) -> dict[str, Floats]:
    """Return draws of each measure of each node, as (nodes, draws).

    A measure that is linear in the strengths is centred on its exact mean.
    """
    from scipy.sparse import csc_array

    size = len(estimates.unexplained)
    ends = pair_ends([size])
    cells = ends.ravel(), np.arange(len(ends)).repeat(2)

    def by_node(weights: Floats) -> csc_array:
        return csc_array((np.broadcast_to(weights, ends.shape).ravel(), cells), (size, len(ends)))

    # R² is the sum of a node's standardised slopes, each times the correlation with its neighbour.
    sds = np.sqrt(estimates.unexplained)[ends]
    signed = {
        "expected_influence": by_node(np.ones(1)),
        "predictability": by_node(estimates.latent_correlation[:, None] * sds / sds[:, ::-1]),
    }
    absolute = {"strength": signed["expected_influence"]}
    known = np.array([group is not None for group in groups or ()], dtype=bool)
    if groups:
        names = np.array(list(map(str, groups)))[ends]
        bridges = by_node(1.0 * (known[ends].all(axis=1) & (names[:, 0] != names[:, 1]))[:, None])
        absolute["bridge_strength"] = signed["bridge_expected_influence"] = bridges

    order = ("strength", "expected_influence", "predictability")
    found: dict[str, Floats] = dict.fromkeys((*order, *absolute, *signed), np.zeros(1))
    for pairs, values in strengths.draws(seed):
        for measures, terms in ((signed, values), (absolute, np.abs(values))):
            for name, weights in measures.items():
                found[name] = found[name] + weights[:, pairs] @ terms
    for name, weights in signed.items():
        found[name] += (weights @ strengths.mean() - found[name].mean(axis=1))[:, None]
    found["predictability"] = found["predictability"].clip(0, 1)
    for name in found.keys() - order:
        found[name][~known] = np.nan
    return found
