"""The share of subjects in whom each pair is an edge, and each subject's graph after pooling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy

import numpy as np
from scipy.special import logit, ndtr

from ..data.graph_data import GraphData
from ..kinds.logits import Logits, in_blocks
from ..kinds.methods import negligible_size
from ..sampling.draws import Draws
from ..support import Floats, Ints
from .comparison import Comparison
from .design import Design
from .regression import Regression

#: The quantiles that stand for a prevalence's posterior.
LEVELS = (np.arange(200) + 0.5) / 200


class Prevalences(ABC):
    """The posterior of each pair's prevalence: in all the subjects, or in each of two groups."""

    #: Each group's graphs. Without a contrast there is one group.
    members: list[Ints]

    @abstractmethod
    def columns(self, interval: float) -> dict[str, Floats]:
        """Return `prevalence` and its interval, and for two groups their `difference`."""

    @abstractmethod
    def log_odds(self) -> Floats:
        """Return draws of the log odds of a further subject's edge, as (groups, pairs, draws)."""


def summarised(name: str, mean: Floats, draws: Floats, interval: float) -> dict[str, Floats]:
    """Return a column of means, and those of their intervals."""
    low, high = np.quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], axis=1)
    return {
        name: mean,
        f"{name}_low": np.minimum(low, mean),
        f"{name}_high": np.maximum(high, mean),
    }


class FromStrengths(Prevalences):
    """From the regression, in which the subjects' strengths are normal around their mean.

    A subject has an edge of the population if its own strength is beyond negligible, on that side.
    """

    def __init__(self, comparison: Comparison, groups: list[Ints]) -> None:
        self.members = groups or [np.arange(len(comparison.pool.data))]
        self._comparison = comparison
        self._rng = np.random.default_rng(comparison.settings.seed)
        self._draws = [
            self._of_group(at + bool(groups), own) for at, own in enumerate(self.members)
        ]

    def _of_group(self, network: int, members: Ints) -> Floats:
        """Return draws of a group's prevalences, as (pairs, draws)."""
        comparison = self._comparison
        rng = self._rng
        estimates = comparison.regressions[0].estimates.of_graphs(members)
        regression = Regression(estimates, Design.of({}, len(members)))
        mean = regression.contrast(np.ones(1))
        sampling = np.median(regression.sampling, axis=1)
        total = mean.scale * (sampling + regression.between_graphs[:, 0])
        chance = comparison.networks.probability[comparison.networks.locate(network)[1]]
        negligible = negligible_size(comparison.run.draws)
        draws = np.zeros((len(chance), len(LEVELS)), dtype=np.float32)
        for pairs in in_blocks(np.flatnonzero(regression.is_known), len(LEVELS)):
            shape = len(pairs), len(LEVELS)
            size = np.abs(rng.normal(mean.estimate[pairs, None], mean.error[pairs, None], shape))
            freedom = mean.freedom[pairs, None]
            variance = total[pairs, None] * freedom / rng.chisquare(freedom, shape)
            spread = np.sqrt(np.maximum(variance - sampling[pairs, None], 1e-12))
            draws[pairs] = ndtr((size - negligible) / spread) * (chance[pairs, None] > LEVELS)
        return rng.permuted(draws, axis=1)

    def columns(self, interval: float) -> dict[str, Floats]:
        """Return `prevalence` and its interval, and for two groups their `difference`."""
        overall = np.average(self._draws, axis=0, weights=[len(own) for own in self.members])
        columns = summarised("prevalence", overall.mean(axis=1), overall, interval)
        if len(self.members) == 1:
            return columns
        differs = np.nan_to_num(self._comparison.posteriors[0, 0][0])
        difference = (self._draws[1] - self._draws[0]) * (differs[:, None] > LEVELS)
        columns |= summarised("difference", difference.mean(axis=1), difference, interval)
        return columns | {"probability_differs": differs}

    def log_odds(self) -> Floats:
        """Return the log odds by the rule of succession, so that a subject may have a rare edge."""
        share = self._comparison.run.draws["edge_share"].mean()
        counts = np.array([len(own) for own in self.members])[:, None, None]
        return logit((counts * np.array(self._draws) + share) / (counts + 1))


class PooledLogits(Logits):
    """A subject's log likelihood ratio, plus draws of the log odds of its group's prevalence.

    A draw is only the number of one of those. `pairs` has each pair's place among the study's.
    """

    def __init__(
        self, alone: Logits, log_ratios: Floats, pairs: Ints, prevalences: Prevalences
    ) -> None:
        super().__init__(alone.data, alone.specification, Draws({"number": np.arange(len(LEVELS))}))
        group = np.zeros(len(alone.data), dtype=int)
        group[prevalences.members[-1]] = len(prevalences.members) - 1
        self._alone = alone
        self._log_ratios = log_ratios
        self._pairs = pairs
        self._log_odds = prevalences.log_odds()
        self._group = np.repeat(group, np.diff(self.data.offsets))

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same logits under some of the draws."""
        twin = copy(self)
        twin.draws = draws
        return twin

    def columns(self) -> dict[str, Floats]:
        """Return what each subject's own signals say."""
        return self._alone.columns()

    @property
    def scored(self) -> GraphData:
        """The graphs with their evidence."""
        return self._alone.scored

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_odds = self._log_odds[self._group[pairs], self._pairs[pairs]]
        return log_odds[:, self.draws["number"]] + self._log_ratios[pairs, None]
