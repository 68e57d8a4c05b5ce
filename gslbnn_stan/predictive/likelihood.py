"""What a fit observed of each pair, for checks and cross-validation: its terms and replicates."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from ..graphs.pairs import Floats
from ..spec.likelihood import log_likelihoods
from ..support.errors import InputError
from .logits import MEMORY_LIMIT, Logits

_RANDOM_NUMBERS_AT_ONCE = 2**20


class Likelihood:
    """Of labels, which are Bernoulli variables with these logits.

    Attributes
    ----------
    data : GraphData
        Its labels are NaN where nothing was observed, and otherwise the `links` of `observed`.
    draws : Draws
    observed : ndarray
        One value per pair.
    """

    #: The name of what was observed in ArviZ's groups, and in a table of pairs.
    variable, column = "edge", "label"
    #: The type of an observation.
    dtype: type = np.int8

    def __init__(self, logits: Logits) -> None:
        self.logits, self.data, self.draws = logits, logits.data, logits.draws
        self.observed = self.data.labels

    def terms(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield observed pairs and their log likelihoods, in blocks like `Logits.blocks`."""
        labels = self.observed[pairs]
        for label in (0, 1):
            for own, block in self.logits.blocks(pairs[labels == label]):
                yield own, log_likelihoods(label, block)

    def replicate(self, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of these ascending pairs under each draw, as (draws, pairs)."""
        return replicate(self.logits, pairs, rng).view(np.int8)

    def links(self, values: np.ndarray) -> np.ndarray:
        """Return the graph that observations show, as booleans."""
        return values.view(bool)


def replicate(logits: Logits, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one 0/1 replicate of these ascending pairs under each draw, as (draws, pairs)."""
    draws = len(logits.draws)
    if draws * len(pairs) > MEMORY_LIMIT:
        raise InputError(
            f"{draws:,} replicates of {len(pairs):,} pairs would take more than the limit of "
            f"{MEMORY_LIMIT / 2**30:g} GiB. Ask for at most draws={MEMORY_LIMIT // len(pairs)}."
        )
    edges = np.empty((draws, len(pairs)), dtype=bool)
    rows = max(1, _RANDOM_NUMBERS_AT_ONCE // draws)
    for own, block in logits.blocks(pairs):
        probability, places = expit(block), np.searchsorted(pairs, own)
        # Pruned pairs come in one row for all, but each needs random numbers of its own.
        for part in np.array_split(places, -(-len(places) // rows) if len(block) == 1 else 1):
            edges[:, part] = (rng.random((len(part), draws)) < probability).T
    return edges
