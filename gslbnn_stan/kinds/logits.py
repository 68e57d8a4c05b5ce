"""Every pair's log odds under every draw, in blocks, because the whole may not fit in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..dpg.likelihood import log_likelihoods
from ..sampling.draws import Draws
from ..signals.evidence import evidence_in, has_signals, with_evidence
from ..signals.normal_means import constrained
from ..signals.strengths import MixtureStrengths, Strengths
from ..support import Floats
from ..support.errors import InputError
from .specification import Specification

if TYPE_CHECKING:
    import pandas as pd

# Pairs times draws in a block: small enough to stay in the processor's cache.
_BLOCK = 2**16
#: The most memory that an array of every pair under every draw may take.
MEMORY_LIMIT = 2**31
#: The logit of a probability that is 1, or rounds to it.
CERTAIN = 700.0
_RANDOM_NUMBERS_AT_ONCE = 2**20


class Logits:
    """The (pairs, draws) array of logits of some graphs, on demand. Indexing gives some rows."""

    def __init__(self, data: GraphData, specification: Specification, draws: Draws) -> None:
        self.data = data
        self.specification = specification
        self.draws = draws

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        raise NotImplementedError

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return type(self)(self.data, self.specification, draws)

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Return the logits of another recording of the same graphs."""
        return type(self)(data, self.specification, draws)

    def columns(self) -> dict[str, Floats]:
        """Return any further values of each pair that belong in a prediction."""
        return {}

    def log_ratios(self) -> Floats | None:
        """Return each pair's log likelihood ratio for an edge, if the model has a likelihood."""
        return None

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their logits until all are done, in no fixed order.

        Pairs that share their logits may come with a single row.
        """
        for block in in_blocks(pairs, len(self.draws)):
            yield block, self[block]

    def dense(self) -> Floats:
        """Return (pairs, draws) whole, or refuse if that would take too much memory."""
        check_memory(len(self.data.distances), len(self.draws))
        logits = np.empty((len(self.data.distances), len(self.draws)))
        for block in in_blocks(np.arange(len(logits)), len(self.draws)):
            logits[block] = self[block]
        return logits

    def with_noise(self, rng: np.random.Generator) -> Logits | None:
        """Return logits that also vary as another recording would make them, if that is known."""
        return None

    @property
    def bootstraps(self) -> int:
        """How many bootstraps give the signals' noise by default, where `with_noise` cannot."""
        return 0

    def lagged(self, interval: float) -> tuple[pd.DataFrame, Floats, Floats] | None:
        """Return any lagged effects' names, probabilities, and strengths with their intervals."""
        return None

    @property
    def has_strengths(self) -> bool:
        """Whether there are signals to take strengths from."""
        return has_signals(self.data)

    @cached_property
    def scored(self) -> GraphData:
        """The graphs with their evidence."""
        return with_evidence(self.data)

    def spike_and_slab(self, index: int) -> Mapping[str, Floats]:
        """Return the parameters of a graph's prior on partial correlations: by default its own."""
        return constrained(evidence_in(self.scored[index])[0].estimates.parameters)

    def strengths(self, index: int, probability: Floats) -> Strengths:
        """Return the posterior of a graph's strengths, given its pairs' probabilities."""
        own = evidence_in(self.scored[index])[0].estimates
        return MixtureStrengths(own.estimate, own.error, self.spike_and_slab(index), probability)


def in_blocks(pairs: np.ndarray, draws: int) -> Iterator[np.ndarray]:
    """Yield as many of the pairs at a time as fit the processor's cache under so many draws."""
    rows = max(1, _BLOCK // draws)
    return (pairs[start : start + rows] for start in range(0, len(pairs), rows))


def check_memory(pairs: int, draws: int) -> None:
    """Refuse an array of so many pairs and draws if it would pass `MEMORY_LIMIT`."""
    if 8 * pairs * draws > MEMORY_LIMIT:
        raise InputError(
            f"{pairs:,} pairs under {draws:,} draws would take {pairs * draws / 2**27:.1f} GiB, "
            f"more than the limit of {MEMORY_LIMIT / 2**30:g} GiB. Ask for at most "
            f"draws={MEMORY_LIMIT // (8 * pairs)}, or for fewer graphs."
        )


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
    variable = "edge"
    column = "label"
    #: The type of an observation.
    dtype: type = np.int8

    def __init__(self, logits: Logits) -> None:
        self.logits = logits
        self.data = logits.data
        self.draws = logits.draws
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

    def correlations(self, index: int, levels: Floats) -> Floats:
        """Return a graph's correlations, and then these quantiles of their replicates."""
        raise InputError("Only a fit without labels models the signals' correlations.")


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
        probability = expit(block)
        places = np.searchsorted(pairs, own)
        # Pruned pairs come in one row for all, but each needs random numbers of its own.
        for part in np.array_split(places, -(-len(places) // rows) if len(block) == 1 else 1):
            edges[:, part] = (rng.random((len(part), draws)) < probability).T
    return edges
