"""Each subject's logits after it has borrowed from the others."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..graphs.pairs import Floats, Ints
from ..predictive.logits import Logits
from ..spec.parameters import Draws
from .evidence import Evidence

_PAIRS_AT_ONCE = 1024


class PooledLogits(Logits):
    """A subject's log likelihood ratio, plus draws of the log odds of its group's prevalence.

    A draw's `b` only says which of those it is.
    """

    def __init__(self, alone: Logits, evidence: Evidence, log_odds: Floats, group: Ints) -> None:
        self.data, self.specification = alone.data, alone.specification
        self._log_ratios = np.concatenate(evidence.log_ratios)
        self._pairs = np.concatenate(evidence.pairs)
        self._log_odds, self._group = log_odds, np.repeat(group, np.diff(self.data.offsets))
        self.draws = Draws.from_points(np.tile(np.arange(log_odds.shape[-1])[:, None], 3))

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same logits under some of the draws."""
        twin = object.__new__(PooledLogits)
        vars(twin).update(vars(self), draws=draws)
        return twin

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_odds = self._log_odds[self._group[pairs], self._pairs[pairs]]
        return log_odds[:, self.draws.b] + self._log_ratios[pairs, None]

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their logits until all are done."""
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            yield pairs[start : start + _PAIRS_AT_ONCE], self[pairs[start : start + _PAIRS_AT_ONCE]]
