"""A graph's signals as rank correlations, and how many independent observations those rest on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..graphs.memory import normal_scores, redundancy
from ..graphs.pairs import Floats, flatten

# More observations count as this many: by then a model's flaws outweigh the sampling noise.
MOST_OBSERVATIONS = 2000


@dataclass(frozen=True, eq=False)
class Dependence:
    """A positive semi-definite matrix of correlations, and its effective sample size.

    `centred` tells that each observation's mean was removed, which simulations must then do too.
    """

    correlation: Floats
    observations: int
    centred: bool = False

    @classmethod
    def of_data(cls, signals: Floats) -> Dependence:
        """Allow for missing values, and for observations that follow one another in time."""
        scores, seen = normal_scores(signals), (~np.isnan(signals)).astype(float)
        overlap = seen.T @ seen
        squares = (scores**2).T @ seen
        correlation = scores.T @ scores / np.sqrt(np.maximum(squares * squares.T, 1e-12))
        count = flatten(overlap).mean() / redundancy(scores)
        # Where all nodes are wild at the same times, those times count for most.
        wildness = flatten(
            (scores**2).T @ scores**2 * overlap / np.maximum(squares * squares.T, 1e-12)
        )
        count /= max(1.0, np.mean(wildness / (1 + 2 * flatten(correlation) ** 2)))
        if not seen.all():  # Correlations from different overlaps can contradict each other.
            values, vectors = np.linalg.eigh(correlation)
            correlation = _unit_diagonal((vectors * np.maximum(values, 0.02)) @ vectors.T)
        sums = np.nansum(signals, axis=1)
        centred = bool(sums.std() < 1e-3 * np.nanstd(signals, axis=0).mean())
        return cls(correlation, int(np.clip(round(count), 4, MOST_OBSERVATIONS)), centred)

    @classmethod
    def of_simulation(cls, signals: Floats, ranked: bool) -> Dependence:
        """Take complete, independent observations, or their ranks."""
        scores = normal_scores(signals) if ranked else signals - signals.mean(axis=0)
        return cls(_unit_diagonal(scores.T @ scores), len(scores))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.correlation)

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """The eigenvalues, ascending, and their vectors."""
        values, vectors = np.linalg.eigh(self.correlation)
        return np.maximum(values, 0), vectors

    def partial(self, ridge: float) -> Floats:
        """Return each pair's partial correlation given all other nodes, under a ridge penalty."""
        values, vectors = self.spectrum
        return -flatten(_unit_diagonal((vectors / (values + ridge)) @ vectors.T))

    @property
    def ridge(self) -> float:
        """A penalty that grows as observations become scarce."""
        return 0.02 + 0.5 * self.size / self.observations


def _unit_diagonal(matrix: Floats) -> Floats:
    roots = np.sqrt(np.maximum(np.diag(matrix), 1e-12))
    return matrix / roots / roots[:, None]
