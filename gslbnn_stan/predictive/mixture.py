"""Predictions and likelihoods under ``mixture.stan``, or under a user's edit of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from ..cmdstan.build import get_program
from ..cmdstan.evaluate import generated
from ..data.graph_data import GraphData
from ..evidence.mixture import STANDS_OUT, Mixture
from ..graphs.pairs import Floats, end_to_end
from ..spec.parameters import Draws
from ..spec.prior import Belief
from ..support.errors import InputError, RunError
from .inputs import Inputs
from .likelihood import Likelihood
from .logits import CERTAIN, Logits, check_memory, in_blocks
from .transfer import spread_over

# A mean over so many draws is close enough for a Bayes factor.
_DRAWS_AVERAGED = 64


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
