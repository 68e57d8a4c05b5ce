"""Logits under a user's Stan program, read off its generated ``log_lik_pair``."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..cmdstan.build import get_program
from ..cmdstan.evaluate import generated
from ..cmdstan.model_data import model_data
from ..data.graph_data import GraphData
from ..graphs.pairs import Floats
from ..spec.parameters import Draws
from ..spec.prior import Prior
from ..spec.specification import Specification
from ..support.errors import InputError, RunError
from ..support.parallel import thread_map
from .logits import CERTAIN, Logits, NetworkLogits, check_memory

# Numbers that one run of Stan writes.
_AT_ONCE = 2**22
_KNOTS = 100


class GeneratedLogits(NetworkLogits):
    """Asks the program how likely each pair's label is: a made-up one, where it has none."""

    def __init__(
        self, data: GraphData, specification: Specification, draws: Draws, prior: Prior
    ) -> None:
        super().__init__(data, specification, draws)
        self._prior = prior

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return GeneratedLogits(self.data, self.specification, draws, self._prior)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        positions = np.arange(len(self.data.labels))[pairs]
        known = self._known[positions]
        logits = np.empty((len(positions), len(self.draws)))
        # Labelled pairs go to Stan by themselves, as in the fit, since extra data may count on it.
        if known.any():
            logits[known] = self._labelled[self._known.cumsum()[positions[known]] - 1]
        if not known.all():
            logits[~known] = self._unlabelled[(~self._known).cumsum()[positions[~known]] - 1]
        return logits

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their logits until all are done."""
        for part in np.array_split(pairs, max(1, len(pairs) * len(self.draws) // _AT_ONCE)):
            if len(part):
                yield part, self[part]

    @cached_property
    def _known(self) -> np.ndarray:
        return ~np.isnan(self.data.labels)

    @cached_property
    def _labelled(self) -> Floats:
        return self._ask(np.flatnonzero(self._known), self.data.labels[self._known])

    @cached_property
    def _unlabelled(self) -> Floats:
        pairs = np.flatnonzero(~self._known)
        return self._ask(pairs, np.zeros(len(pairs)))

    def _ask(self, pairs: np.ndarray, labels: Floats) -> Floats:
        user, draws = self.specification.program, self.draws
        assert user
        check_memory(len(pairs), len(draws))
        program = get_program(user.code)

        def of_draws(positions: np.ndarray) -> Floats:
            own = draws.take(positions)
            found = np.log(own.extra["theta_graph"] if self.specification.varying else own.theta)
            log_knots = np.linspace(found.min(axis=0), found.max(axis=0) + 1e-6, _KNOTS, axis=-1)
            design = self.design[:, pairs]
            data = model_data(self.network, pairs, labels, design, self._prior, log_knots)
            data |= user.steering | user.data | {"pointwise": 1, "exact_beyond": 0}
            return generated(program, data, own.variables, "log_lik_pair")

        order = np.argsort(draws.theta)
        parts = np.array_split(order, min(len(order), 2 + len(pairs) * len(order) // _AT_ONCE))
        try:
            log_lik = np.concatenate(thread_map(of_draws, parts))[np.argsort(order)].T
        except RunError as error:
            raise InputError(f"{user.name} cannot be evaluated on these pairs: {error}") from error
        with np.errstate(divide="ignore"):
            logits = np.clip(log_lik - np.log(-np.expm1(log_lik)), -CERTAIN, CERTAIN)
        return (2 * labels[:, None] - 1) * logits


def check_predictable(
    specification: Specification, draws: Draws, training: GraphData, data: GraphData
) -> None:
    """Refuse to predict where the user's program cannot be trusted to."""
    user = specification.program
    assert user
    if user.obstacle:
        raise InputError(f"The fit cannot predict or be scored. {user.obstacle}")
    arrays = [name for name, values in draws.extra.items() if values.ndim > 1]
    arrays += [name for name, values in user.data.items() if isinstance(values, list)]
    if arrays and not np.array_equal(training.distances, data.distances):
        raise InputError(
            f"In {user.name}, {', '.join(arrays)} may belong to the training graphs or their "
            "pairs, so other graphs cannot be predicted. Add them to the fit without labels."
        )
