"""The null and the slab of the z scores in NumPy. Mirrors ``stan/mixture.stan``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from ..data.graph_data import GraphData
from ..graphs.graph import Graph
from ..graphs.pairs import Floats, Ints, flatten, to_square
from .scores import rough_chance

#: What the columns of `Pairs.context` hold.
CONTEXT = ("common_neighbours", "degrees")
#: From about this z score on, a pair stands out from chance.
STANDS_OUT = 2.8
# A logistic's scale, for a standard deviation of 1.
_LOGISTIC = np.sqrt(3) / np.pi


@dataclass(frozen=True)
class Pairs:
    """The data of ``mixture.stan`` that come from the signals, with a row for each pair."""

    nodes: Floats
    z: Floats
    observations: Floats
    factor_z: Floats
    context: Floats

    @classmethod
    def of(cls, data: GraphData) -> Pairs:
        """Gather the graphs' evidence. A graph without any gives zeros."""
        return cls(*map(np.concatenate, zip(*map(_columns, data), strict=True)))

    def __getitem__(self, rows: slice | Ints) -> Pairs:
        return Pairs(*(column[rows] for column in vars(self).values()))


def _columns(graph: Graph) -> tuple[Floats, ...]:
    count, evidence = len(graph.distances), graph.evidence
    nodes = np.full(count, float(graph.size))
    if evidence is None:
        return nodes, *np.zeros((3, count)), np.zeros((count, len(CONTEXT)))
    # Neither column uses the pair's own z. Both level off, or a smooth field would feed on itself.
    links = to_square(rough_chance(evidence.z - evidence.factor_z, 1 / graph.size), graph.size)
    degrees = np.log1p(links.sum(axis=1)[:, None] - links)
    context = np.column_stack([np.tanh(flatten(links @ links)), flatten(degrees + degrees.T)])
    context -= context.mean(axis=0)
    z, factor_z = evidence.orientation * [evidence.z, evidence.factor_z]
    return nodes, z, evidence.observations, factor_z, context


class Mixture:
    """Some pairs under some draws of the parameters. Its arrays are (pairs, draws)."""

    def __init__(self, pairs: Pairs, draws: Mapping[str, Floats]) -> None:
        self._pairs, self._draws = pairs, draws
        #: The prior probability of an edge that shows in the signals.
        self.visible = 0.5 * expit(pairs.context @ draws["gamma"].T + logit(2 * draws["density"]))
        self._from_factor = pairs.factor_z[:, None] * draws["factor"]
        self._centre = self._from_factor + draws["centre"]
        typical, spread = np.sqrt(pairs.observations)[:, None] * draws["size"], draws["spread"]
        self._location = np.sqrt(typical**2 + (2.5 * spread) ** 2)
        self._scale = _LOGISTIC * np.sqrt((draws["size_spread"] * typical) ** 2 + spread**2)

    def densities(self, z: Floats | float) -> tuple[Floats, Floats]:
        """Return the log density of the null, and the density of the slab."""
        excess, spread, positive = z - self._centre, self._draws["spread"], self._draws["positive"]
        slab = 0
        for sign, share in ((1, positive), (-1, 1 - positive)):
            tail = np.exp(-np.abs(excess - sign * self._location) / self._scale)
            slab += share * tail / (1 + tail) ** 2
        log_null = -0.5 * (excess / spread) ** 2 - np.log(spread * np.sqrt(2 * np.pi))
        return log_null, np.maximum(slab / self._scale, 1e-300)

    @cached_property
    def _observed(self) -> tuple[Floats, Floats]:
        return self.densities(self._pairs.z[:, None])

    @cached_property
    def _prior_odds(self) -> tuple[Floats, Floats]:
        """Of an edge that shows, and of a silent one, against no edge."""
        faint = (((2.5 * self._draws["spread"] / self._location) ** 2) ** 2) ** 2
        hidden = self.visible + 10 * faint / self._pairs.nodes[:, None]
        silent = self._draws["silent"] * (hidden + 0.4 * np.abs(self._from_factor))
        return self.visible / (1 - self.visible) * (1 + silent), silent

    def log_likelihood(self) -> Floats:
        """Return the log density of each z score."""
        log_null, slab = self._observed
        return np.log(self.visible * slab + (1 - self.visible) * np.exp(log_null))

    def log_odds(self) -> Floats:
        """Return the log odds of an edge, given the signals."""
        (log_null, slab), (visible, silent) = self._observed, self._prior_odds
        return np.log(visible * slab + silent * np.exp(log_null)) - log_null

    def log_bayes_factor(self) -> Floats:
        """Return the evidence for an edge, silent or not."""
        return self.log_odds() - np.log(np.add(*self._prior_odds))

    def log_ratio(self) -> Floats:
        """Return the evidence for an edge that shows: the slab against the null."""
        log_null, slab = self._observed
        return np.log(slab) - log_null

    def replicate(self, rng: np.random.Generator) -> Floats:
        """Return new z scores."""
        shape = self.visible.shape
        signs = np.where(rng.random(shape) < self._draws["positive"], 1, -1)
        slab = rng.logistic(signs * self._location, self._scale)
        null = self._draws["spread"] * rng.standard_normal(shape)
        return self._centre + np.where(rng.random(shape) < self.visible, slab, null)
