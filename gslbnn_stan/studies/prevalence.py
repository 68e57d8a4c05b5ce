"""The posterior of each pair's prevalence, on a grid, with Stan's draws of the few parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from ..graphs.pairs import Floats, Ints
from .ratios import Ratios

# The few parameters are known well enough from so many pairs.
_MOST_PAIRS = 5000
_DRAWS_AVERAGED = 200
# The grid's log odds reach this far, and are closest together in the middle.
_REACH, _WARP = 9.0, 2.2


@dataclass(frozen=True)
class Likelihoods:
    """Of each pair's prevalence: for all subjects, and for any two groups, on one scale."""

    grid: Floats
    together: Floats
    apart: list[Floats]
    observed: np.ndarray

    @classmethod
    def of(cls, ratios: Ratios, groups: list[Ints]) -> Likelihoods:
        """Sum out each subject's edge. Without a contrast there is one group."""
        points = 24 + 3 * int(np.sqrt(len(ratios.pairs)))
        grid = _REACH * np.sinh(np.linspace(-_WARP, _WARP, points)) / np.sinh(_WARP)
        logs = ratios.log_likelihoods(groups, grid)
        # The floor keeps a product of two groups that flatly disagree from rounding to zero.
        each = [np.maximum(np.exp(log - log.max(axis=1, keepdims=True)), 1e-100) for log in logs]
        observed = np.all([ratios.observed(members) for members in groups], axis=0)
        return cls(grid, np.prod(each, axis=0), each if len(each) > 1 else [], observed)

    def stan_data(self, rng: np.random.Generator) -> dict[str, Any]:
        """Return the data of ``study.stan``."""
        rows = np.sort(rng.permutation(np.flatnonzero(self.observed))[:_MOST_PAIRS])
        return {
            "Q": len(self.grid),
            "grid": self.grid,
            "width": self._width,
            "P": len(rows),
            "together": self.together[rows],
            "contrast": int(bool(self.apart)),
            "apart": [each[rows] for each in self.apart],
        }

    @property
    def _width(self) -> Floats:
        return np.diff(self.cells)

    @property
    def cells(self) -> Floats:
        """The ends of the cell around each point of the grid."""
        return np.concatenate([self.grid[:1], (self.grid[1:] + self.grid[:-1]) / 2, self.grid[-1:]])

    def _masses(self, mean: Floats, concentration: Floats) -> Floats:
        """Mirror ``beta_masses``, as (grid, draws)."""
        edges, others = mean * concentration, (1 - mean) * concentration
        log_density = np.outer(log_expit(self.grid), edges) + np.outer(
            log_expit(-self.grid), others
        )
        density = np.exp(log_density - log_density.max(axis=0))
        mass = density * self._width[:, None]
        mass[[0, -1]] += density[[0, -1]] / [edges, others]
        return mass / mass.sum(axis=0)

    def posterior(self, draws: Mapping[str, Floats]) -> tuple[Floats, list[Floats]]:
        """Return the mass on the grid of one prevalence for all, and of each group's own.

        The first and any one of the others sum to 1 for each pair.
        """
        kept = np.linspace(0, draws["concentration"].size - 1, _DRAWS_AVERAGED).astype(int)
        thinned = {name: values.ravel()[kept] for name, values in draws.items()}
        mass = self._masses(thinned["mean_prevalence"], thinned["concentration"])
        share, alone = thinned.get("share_differing", 0.0), [each @ mass for each in self.apart]
        total = (1 - share) * (self.together @ mass) + share * np.prod(alone, axis=0)
        total *= len(kept)
        shared = self.together * ((1 - share) / total @ mass.T)
        own = (share * other / total @ mass.T for other in alone[::-1])
        return shared, [each * prior for each, prior in zip(self.apart, own, strict=True)]

    def draw(self, mass: Floats, levels: Floats) -> Floats:
        """Return the log odds of each pair's prevalence at these ascending quantiles."""
        rising = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.array([np.interp(levels * row[-1], row, self.cells) for row in rising])

    def mean(self, mass: Floats) -> Floats:
        """Return each pair's prevalence summed under this mass."""
        return mass @ expit(self.grid)
