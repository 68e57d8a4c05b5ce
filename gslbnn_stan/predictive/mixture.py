"""``stan/mixture.stan`` in NumPy: its data, its null and slab, and the log odds that they give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from ..backend.build import get_program
from ..backend.run import generated
from ..data.evidence import rough_chance, with_evidence
from ..data.graph import Graph, end_to_end, flatten, to_square
from ..data.graph_data import GraphData
from ..network.network import Network
from ..network.parameters import Draws, softplus
from ..network.prior import Belief
from ..support import Floats, Ints
from ..support.errors import InputError, RunError, note
from .logits import CERTAIN, Likelihood, Logits, check_memory, in_blocks, noisy_draws
from .specification import Specification, design_matrix
from .transfer import spread_over

#: From about this z score on, a pair stands out from chance.
STANDS_OUT = 2.8
# A logistic's scale, for a standard deviation of 1.
_LOGISTIC = np.sqrt(3) / np.pi
# A mean over so many draws is close enough for a Bayes factor.
_DRAWS_AVERAGED = 64
#: What the columns of `Pairs.context` hold.
CONTEXT = ("common_neighbours", "degrees")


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
        return self.densities(self._pairs.z[:, None] + self._draws.get("noise", 0))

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


class MixtureLogits(Logits):
    """Each pair's log odds, given its signals and whether it is on a list of known edges.

    `listed` is 1 or 0 for the pairs of a graph that has such a list, and otherwise NaN.
    """

    def __init__(self, inputs: Inputs, draws: Draws, listed: Floats | None = None) -> None:
        super().__init__(inputs.data, inputs.specification, draws)
        self.inputs, self.listed = inputs, listed

    def with_draws(self, draws: Draws) -> MixtureLogits:
        """Return the same graphs' logits under other draws."""
        return type(self)(self.inputs, draws, self.listed)

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Return the logits of another recording of the same graphs."""
        return type(self)(Inputs.of(data, self.specification), draws, self.listed)

    def with_labels(self, labels: Floats) -> MixtureLogits:
        """Return the same logits, with other labels to show and to score."""
        twin = copy(self)
        twin.data = self.data.with_labels(labels)
        return twin

    def log_odds(self, pairs: slice | np.ndarray) -> Floats:
        """Return the log odds before any list is read."""
        return self.inputs.log_odds(pairs, self.draws)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        if self.listed is None:
            return self.log_odds(pairs)
        listed = self.listed[pairs, None]
        unlisted = self.log_odds(pairs) + (listed == 0) * np.log1p(-self.draws["listed"])
        return np.where(listed == 1, CERTAIN, unlisted)

    def _mean(self, of: Callable[[Mixture], Floats]) -> Floats:
        draws = self.draws.thin(_DRAWS_AVERAGED)
        blocks = in_blocks(np.arange(len(self.data.distances)), len(draws))
        return np.concatenate([of(self.inputs.mixture(b, draws)).mean(axis=1) for b in blocks])

    def evidence(self, name: str) -> Floats:
        """Return one of the arrays of `Evidence`, graph after graph."""
        return end_to_end([getattr(graph.evidence, name) for graph in self.data])

    def columns(self) -> dict[str, Floats]:
        """Return what the signals say of each pair."""
        if not self.specification.uses_signals:
            return {}
        own = {name: self.evidence(name) for name in ("partial_correlation", "z")}
        return own | {"log_bayes_factor": self._log_bayes_factors()}

    def _log_bayes_factors(self) -> Floats:
        return self._mean(Mixture.log_bayes_factor)

    def log_ratios(self) -> Floats | None:
        """Return the slab against the null. Silent edges would only inflate a prevalence."""
        return None if self.inputs.has_labels else self._mean(Mixture.log_ratio)

    def carried_over(self, belief: tuple[float, float]) -> MixtureLogits:
        """Give each draw a density from the belief. Without labels, only silent edges can move."""
        rows, count = self.inputs.sample(400, np.zeros(len(self.data.distances)))
        draws, densities = self.draws, spread_over(belief, len(self.draws))

        def moved(by: Floats) -> Draws:
            if self.inputs.has_labels:
                return draws.including(intercept=draws["intercept"] + by)
            return draws.including(silent=draws["silent"] * np.exp(by))

        shift = np.zeros(len(draws))
        for step in 4 / 2 ** np.arange(12):
            found = count @ expit(self.inputs.log_odds(rows, moved(shift))) / count.sum()
            shift += np.where(found < densities, step, -step)
        return self.with_draws(moved(shift))

    def likelihood(self, labels: Floats) -> Likelihood:
        """Return that of these labels, or of the z scores in a model without any."""
        if self.inputs.has_labels:
            return Likelihood(_GivenLogits(self.with_labels(labels)))
        return ZLikelihood(self)

    def log_likelihoods(self, pairs: np.ndarray) -> Floats:
        """Return the log density of these pairs' z scores."""
        return self.inputs.mixture(pairs, self.draws).log_likelihood()

    def replicate_z(self, pairs: np.ndarray, rng: np.random.Generator) -> Floats:
        """Return new z scores for these pairs."""
        return self.inputs.mixture(pairs, self.draws).replicate(rng)

    def with_noise(self, rng: np.random.Generator) -> Logits | None:
        """Return logits under which each z score also varies by its standard error of 1."""
        return (
            self.with_draws(noisy_draws(self.draws, rng))
            if self.specification.uses_signals
            else None
        )


class EditedLogits(MixtureLogits):
    """Asks the user's own program, whose generated quantities are all that is assumed."""

    def _ask(self, name: str, draws: Draws) -> Floats:
        user, total = self.specification.program, len(self.data.distances)
        assert user
        check_memory(total, len(draws))
        unknown = np.full(total, np.nan)
        data = self.inputs.stan_data(np.arange(total), np.ones(total), unknown, Belief())
        data |= user.data | {"pointwise": 1}
        try:
            return generated(get_program(user.code), data, draws.variables, name).T
        except RunError as error:
            raise InputError(f"{user.name} cannot be evaluated on these pairs: {error}") from error

    @cached_property
    def _log_odds(self) -> Floats:
        return self._ask("log_odds", self.draws)

    @cached_property
    def _log_likelihoods(self) -> Floats:
        return self._ask("log_lik_pair", self.draws)

    def log_odds(self, pairs: slice | np.ndarray) -> Floats:
        """Return the log odds before any list is read."""
        return self._log_odds[pairs]

    def _log_bayes_factors(self) -> Floats:
        return self._ask("log_bayes_factor", self.draws.thin(_DRAWS_AVERAGED)).mean(axis=1)

    def log_ratios(self) -> None:
        """Leave a study to take them from the probabilities."""

    def log_likelihoods(self, pairs: np.ndarray) -> Floats:
        """Return the log density of these pairs' z scores."""
        return self._log_likelihoods[pairs]

    def replicate_z(self, pairs: np.ndarray, rng: np.random.Generator) -> Floats:
        """Refuse: the program does not say how to draw them."""
        raise InputError("Only the built-in null and slab can be simulated. Use loo to compare.")

    def carried_over(self, belief: tuple[float, float]) -> MixtureLogits:
        """Refuse: the program may give its parameters other meanings."""
        raise InputError("With your own program, give the belief to the fit instead.")

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Refuse: each recording would need a run of Stan."""
        raise InputError("Resampling needs the built-in likelihood. Leave it out.")

    def with_noise(self, rng: np.random.Generator) -> None:
        """Leave the signals' noise out, and say so: only the program knows what it would change."""
        note("Under your own likelihood, the intervals are those of the parameters alone.")


class _GivenLogits(Logits):
    """The log odds that a pair is given as an edge: that it is one, and is on the list."""

    def __init__(self, edges: MixtureLogits) -> None:
        super().__init__(edges.data, edges.specification, edges.draws)
        self._edges = edges

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_odds = self._edges.log_odds(pairs)
        if self.specification.supervision != "positives":
            return log_odds
        log_listed = log_expit(log_odds) + np.log(self.draws["listed"])
        return log_listed - np.log(-np.expm1(log_listed))


class ZLikelihood(Likelihood):
    """Of the z scores. The graph that they show is that of the pairs which stand out."""

    variable = column = "z"
    dtype = np.float32
    logits: MixtureLogits

    def __init__(self, logits: MixtureLogits) -> None:
        self.logits, self.draws = logits, logits.draws
        self.observed, self._orientation = map(logits.evidence, ("z", "orientation"))
        self.data = logits.data.with_labels(self.links(self.observed))

    def terms(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their log likelihoods until all are done."""
        for block in in_blocks(pairs, len(self.draws)):
            yield block, self.logits.log_likelihoods(block)

    def replicate(self, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of these pairs under each draw, as (draws, pairs)."""
        check_memory(len(pairs), len(self.draws))
        blocks = in_blocks(pairs, len(self.draws))
        turned = (self.logits.replicate_z(b, rng).T * self._orientation[b] for b in blocks)
        return np.hstack([each.astype(self.dtype) for each in turned])

    def links(self, values: np.ndarray) -> np.ndarray:
        """Return which z scores stand out."""
        return np.abs(values) > STANDS_OUT
