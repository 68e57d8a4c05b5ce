"""Each subject's logits after it has borrowed from the others."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats, Ints
from ..predictive.logits import Logits
from ..spec.parameters import Draws
from .ratios import Ratios


class PooledLogits(Logits):
    """A subject's log likelihood ratio, plus draws of the log odds of its group's prevalence.

    A draw is only the number of one of those.
    """

    def __init__(self, alone: Logits, ratios: Ratios, log_odds: Floats, group: Ints) -> None:
        draws = Draws({"number": np.arange(log_odds.shape[-1])})
        super().__init__(alone.data, alone.specification, draws)
        self._alone = alone
        self._log_ratios = np.concatenate(ratios.log_ratios)
        self._pairs = np.concatenate(ratios.pairs)
        self._log_odds, self._group = log_odds, np.repeat(group, np.diff(self.data.offsets))

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same logits under some of the draws."""
        twin = object.__new__(PooledLogits)
        vars(twin).update(vars(self), draws=draws)
        return twin

    def columns(self) -> dict[str, Floats]:
        """Return what each subject's own signals say."""
        return self._alone.columns()

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_odds = self._log_odds[self._group[pairs], self._pairs[pairs]]
        return log_odds[:, self.draws["number"]] + self._log_ratios[pairs, None]
