"""The data of ``mixture.stan``, and the log odds that it gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from ..data.graph_data import GraphData
from ..dpg.covariates import design_matrix
from ..dpg.network import Network
from ..evidence.mixture import Mixture, Pairs
from ..evidence.scores import rough_chance, with_evidence
from ..graphs.pairs import Floats, Ints
from ..spec.likelihood import softplus
from ..spec.parameters import Draws
from ..spec.prior import Belief
from ..spec.specification import Specification


@dataclass(frozen=True)
class Inputs:
    """All that the program is told of some graphs' pairs, but for their labels."""

    data: GraphData
    specification: Specification
    pairs: Pairs
    x: Floats

    @classmethod
    def of(cls, data: GraphData, specification: Specification) -> Inputs:
        """Score the signals, and run the network, as far as the model uses them."""
        data = with_evidence(data) if specification.uses_signals else data
        x = np.empty((len(data.distances), 0))
        if specification.theta is not None:
            scaling, *others = specification.covariates
            network = Network.of(data, specification.depth, specification.layers)
            weights = network.weights(np.log(specification.theta))
            rows = (weights - scaling.centre) / scaling.scale, design_matrix(data, tuple(others))
            x = np.vstack(rows).T
        return cls(data, specification, Pairs.of(data), x)

    @property
    def has_labels(self) -> bool:
        """Whether the model has a part for labels, or for a list."""
        return self.specification.theta is not None

    def mixture(self, rows: slice | Ints, draws: Draws) -> Mixture:
        """Return the null and the slab of these pairs."""
        return Mixture(self.pairs[rows], draws.variables)

    def log_odds(self, rows: slice | Ints, draws: Draws) -> Floats:
        """Return the log odds of an edge before any list is read, as (pairs, draws)."""
        if not self.has_labels:
            return self.mixture(rows, draws).log_odds()
        odds = self.x[rows] @ draws.beta.T + draws["intercept"]
        if self.specification.uses_signals:
            odds += draws["beta_evidence"] * _damped(self.mixture(rows, draws).log_odds(), 4)
        return _damped(odds, 1.7)

    def sample(self, size: int, labels: Floats) -> tuple[Ints, Floats]:
        """Return about so many pairs to stand for all, and how many each stands for.

        Pairs that may be edges are the likeliest to be taken. The sample is systematic, along the
        order of the inputs, so it is balanced in them and needs no seed.
        """
        z, x = self.pairs.z, self.x
        if len(z) <= size:
            return np.arange(len(z)), np.ones(len(z))
        rare = np.maximum(
            rough_chance(z, 1 / self.pairs.nodes),
            np.tanh(np.abs(x).max(axis=1, initial=0) ** 2 / 16) ** 2,
        )
        rare = np.where(labels == 1, 4, rare)
        wish = rare / rare.sum() + 1 / len(z)
        for _ in range(30):
            wish = np.minimum(1, wish * size / wish.sum())
        strata = np.unique(np.round(2 * z) + 0.5 * (labels == 1), return_inverse=True)[1]
        order = np.lexsort((z, self.pairs.context.sum(axis=1) + x.sum(axis=1), strata))
        taken = np.sort(order[np.diff(np.floor(wish[order].cumsum() + 0.5), prepend=0) > 0])
        # Each stratum keeps its true number of pairs, on which the density rests.
        sampled = np.bincount(strata[taken], 1 / wish[taken])
        return taken, np.bincount(strata)[strata[taken]] / sampled[strata[taken]] / wish[taken]

    def stan_data(
        self, rows: Ints, count: Floats, labels: Floats, belief: Belief
    ) -> dict[str, Any]:
        """Return the data of ``mixture.stan`` for these pairs, given all pairs' labels."""
        low, high = logit(belief.density or (0.5, 0.5))
        return {
            "P": len(rows),
            "count": count,
            "has_signals": int(self.specification.uses_signals),
            **vars(self.pairs[rows]),
            "has_labels": int(self.has_labels),
            "positives_only": int(self.specification.supervision == "positives"),
            "known": 1.0 * ~np.isnan(labels[rows]),
            "label": np.nan_to_num(labels[rows]),
            "J": self.x.shape[1],
            "x": self.x[rows] if self.has_labels else [],
            # A mean degree of about 3.
            "prior_density": (1, np.mean(self.data.sizes) / 3),
            "has_belief": int(belief.density is not None),
            "belief": ((low + high) / 2, max((high - low) / 4, 0.05)),
            "prior_only": 0,
            "pointwise": 0,
        }


def _damped(log_odds: Floats, knee: float) -> Floats:
    above = softplus(log_odds)
    return log_odds - above + knee * np.arcsinh(above / knee)
