"""The labelled pairs that a likelihood must visit one by one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dpg.candidates import PairList
from ..dpg.network import Network
from ..graphs.pairs import Floats, Ints
from ..spec.likelihood import log_likelihoods, log_odds


@dataclass(frozen=True)
class Rows:
    """Labelled pairs, and a count of the others, which have no weight and so share the logit -b.

    Attributes
    ----------
    design : ndarray
        The covariates, as (covariates, pairs).
    pruned : ndarray
        How many of the others are labelled 0, and how many 1.
    """

    network: Network
    pairs: Ints
    labels: Floats
    design: Floats
    pruned: Floats

    @cached_property
    def listed(self) -> PairList:
        """The pairs' nodes and distances."""
        return self.network.listed(self.pairs)

    def weights(self, log_theta: float) -> Floats:
        """Return the pairs' edge weights."""
        return self.listed.weights(self.network.duals([log_theta])[0], np.exp(log_theta))

    def logits(self, weights: Floats, coefficients: Floats) -> Floats:
        """Return the pairs' logits at (delta, b, beta)."""
        return log_odds(weights, self.design, coefficients[0], coefficients[1], coefficients[2:])

    def log_lik(self, logits: Floats, b: float) -> float:
        """Return the log likelihood of all the labels, the pruned pairs' included."""
        of_pruned = self.pruned @ log_likelihoods(np.arange(2.0), np.full(2, -b))
        return float(log_likelihoods(self.labels, logits).sum() + of_pruned)
