"""The built-in simulators: graphs of several families, and signals from several models.

A simulator is drawn once, with all its settings, and can then be run many times.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..graphs.pairs import Floats, flatten, pair_count, to_square

#: ``(nodes, density, rng)`` to a symmetric 0/1 matrix.
GraphSimulator = Callable[[int, float, np.random.Generator], np.ndarray]
#: ``(adjacency, observations, rng)`` to independent observations × nodes.
SignalSimulator = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


def _between(low: float, high: float, share: float) -> float:
    return low * (high / low) ** share


def _sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    return _between(low, high, rng.random()) * (rng.random() < chance)


@dataclass(frozen=True)
class Graphs:
    """A family of graphs, whose edges are the pairs that it favours most, with some chance."""

    family: str
    strength: float
    dimensions: int
    no_loners: bool

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Graphs:
        """Choose a family and its settings at random."""
        family = str(rng.choice(["random", "geometric", "hubs", "clusters"]))
        return cls(family, rng.random(), int(rng.integers(1, 4)), rng.random() < 0.6)

    def __call__(self, nodes: int, density: float, rng: np.random.Generator) -> np.ndarray:
        """Return an adjacency matrix."""
        favour = rng.gumbel(size=pair_count(nodes))
        if self.family == "geometric":
            places = rng.random((nodes, self.dimensions))
            # Ranks even out the degrees, as among regions that tile a map.
            ranks = np.linalg.norm(places[:, None] - places, axis=2).argsort().argsort()
            favour -= _between(2, 10, self.strength) * np.log(flatten(ranks + ranks.T) + 1)
        elif self.family == "hubs":
            fame = -_between(0.4, 1, self.strength) * np.log(rng.permutation(nodes) + 1)
            favour += flatten(fame[:, None] + fame)
        elif self.family == "clusters":
            cluster = rng.permutation(nodes) // max(
                3, int(density * nodes * (0.4 + self.dimensions))
            )
            favour += _between(3, 7, self.strength) * flatten(cluster[:, None] == cluster)
        if self.no_loners:
            square = to_square(favour, nodes, diagonal=-np.inf)
            first = square == square.max(axis=1)
            favour += 1000 * flatten(first | first.T)
        edges = int(np.clip(round(density * len(favour)), 1, len(favour) - 1))
        return to_square((favour >= np.sort(favour)[-edges]).astype(float), nodes)


@dataclass(frozen=True)
class Signals:
    """A model of signals on a graph, and the nuisances that real data add to it.

    Attributes
    ----------
    model : str
    strength, evenness : float
        From 0 to 1: how strongly neighbours are coupled, and how much less so at hubs.
    unevenness, negative : float
        The spread of the log weights, and the share of them that is negative.
    noise, common, hidden : float
        The sizes of measurement noise, of a factor that all nodes share, and of other factors.
    centred : bool
        Whether each observation's mean is removed.
    """

    model: str
    strength: float
    evenness: float
    unevenness: float
    negative: float
    noise: float
    common: float
    hidden: float
    centred: bool

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Signals:
        """Choose a model and its settings at random."""
        return cls(
            model=str(
                rng.choice(
                    ["laplacian", "diffusion", "graphical", "causal"], p=[0.2, 0.2, 0.3, 0.3]
                )
            ),
            strength=rng.random(),
            evenness=rng.random(),
            unevenness=_between(0.1, 1.2, rng.random()),
            negative=float(rng.choice([0, 0, 0.03, 0.2, 0.5, 0.5])),
            noise=_sometimes(rng, 0.4, 0.1, 1),
            common=_sometimes(rng, 0.25, 0.2, 2),
            hidden=_sometimes(rng, 0.2, 0.1, 0.6),
            centred=rng.random() < 0.1,
        )

    def __call__(
        self, adjacency: np.ndarray, observations: int, rng: np.random.Generator
    ) -> Floats:
        """Return observations × nodes."""
        size, edge = len(adjacency), flatten(adjacency) > 0
        weights = np.where(edge, np.exp(self.unevenness * rng.standard_normal(len(edge))), 0)
        weights[rng.random(len(edge)) < self.negative] *= -1
        signals = self._couple(
            to_square(weights, size), rng.standard_normal((observations, size)), rng
        )
        signals /= signals.std(axis=0)
        loadings = [self.common * rng.normal(1, 0.3, size), *rng.normal(0, self.hidden, (3, size))]
        signals += rng.standard_normal((observations, 4)) @ np.array(loadings)
        if self.noise:
            signals += self.noise * rng.standard_normal(signals.shape)
        return signals - self.centred * signals.mean(axis=1, keepdims=True)

    def _couple(self, weights: Floats, shocks: Floats, rng: np.random.Generator) -> np.ndarray:
        degrees, identity = np.abs(weights).sum(axis=1), np.eye(len(weights))
        laplacian = (np.diag(degrees) - weights) / (degrees.mean() or 1)
        if self.model == "diffusion":
            values, vectors = np.linalg.eigh(laplacian)
            return shocks * np.exp(
                -_between(0.15, 6, self.strength) * values
            ) @ vectors.T + 0.05 * rng.standard_normal(shocks.shape)
        if self.model == "causal":  # Each node follows its parents. Hubs may be the causes.
            order = rng.random(len(weights)) - degrees * (self.evenness > 0.5)
            effects = weights * (order[:, None] < order) * _between(0.2, 1, self.strength)
            effects /= np.sqrt(np.maximum(1, (effects != 0).sum(axis=0)))
            return np.linalg.solve(identity - effects.T, shocks.T).T
        precision = laplacian + _between(1.5, 0.01, self.strength) * identity
        if self.model == "graphical":  # Up to the edge of stability.
            evened = weights / np.outer(*[(degrees + 0.5) ** (self.evenness / 2)] * 2)
            precision = identity - evened / (np.linalg.eigvalsh(evened)[-1] or 1)
            precision += _between(0.8, 0.01, self.strength) * identity
        return np.linalg.solve(np.linalg.cholesky(precision).T, shocks.T).T
