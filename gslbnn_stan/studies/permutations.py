"""Permutation tests of any difference, and the pairing of samples that share people.

Subjects' residuals have their signs flipped, which holds when groups differ in size and spread.
Samples of people have their rows dealt out again, and every estimate is made anew.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from ..io.cells import NO_NAME
from ..signals.correlations import fill_gaps
from ..support import Floats, Ints
from ..support.errors import InputError
from ..support.parallel import thread_map, tracked
from .estimates import GraphEstimates, Pool, on_all_nodes
from .regression import Regression

_FLIPS = 1000
_CELLS_AT_ONCE = 2**22
# Rows are dealt out in rounds, until enough deals have beaten the data (Besag and Clifford).
_ROUNDS = 20
_DEALS_A_ROUND = 20
_ENOUGH = 20
# A series is dealt out in so many blocks.
_BLOCKS = 20


def statistic(z: Floats) -> Floats:
    """Return log sum(exp(z² / 4)) over the pairs, which heeds one large score and many small."""
    return logsumexp(z**2 / 4, axis=-1)


def flip_test(regression: Regression, column: int, rng: np.random.Generator) -> float:
    """Return a term's p-value over subjects. A person's graphs are flipped together."""
    signs = rng.choice([-1.0, 1.0], (_FLIPS, regression.design.person.max() + 1))
    signs[0] = 1
    parts = np.array_split(
        signs, min(_FLIPS, 1 + _FLIPS * len(regression.is_known) // _CELLS_AT_ONCE)
    )
    found = np.concatenate(
        [statistic(regression.flipped_z(column, part)) for part in tracked(parts, "Permuting")]
    )
    return float(np.mean(found >= found[0] - 1e-9))


def deal_test(
    pool: Pool, regressions: Sequence[Regression], pairing: Floats | None, seed: int
) -> Floats:
    """Return the p-values over samples, as (networks, terms)."""
    design = regressions[0].design

    def statistics(estimates: Sequence[GraphEstimates]) -> Floats:
        found = np.empty((len(regressions), len(design.terms)))
        for network, column in np.ndindex(found.shape):
            regression = Regression(estimates[network], design, pairing)
            contrast = regression.contrast(np.eye(1 + len(design.terms))[1 + column])
            z = (contrast.estimate / contrast.standard_error)[regressions[network].is_known]
            found[network, column] = statistic(np.nan_to_num(z))
        return found

    dealer = _Dealer(pool, design.paired_by)
    observed = statistics([each.estimates for each in regressions])
    beaten = np.zeros(observed.shape)
    deals = 0
    for _ in tracked(range(_ROUNDS), "Permuting", _ROUNDS):
        rngs = [np.random.default_rng([seed, deals + each]) for each in range(_DEALS_A_ROUND)]
        beaten += sum(thread_map(lambda rng: statistics(dealer.deal(rng)) >= observed, rngs))
        deals += _DEALS_A_ROUND
        if beaten.min() >= _ENOUGH:
            break
    return (1 + beaten) / (1 + deals)


class _Dealer:
    """Deals the units of all the graphs out again: rows, a person's rows, or blocks of a series."""

    def __init__(self, pool: Pool, paired_by: str | None) -> None:
        self._pool = pool
        parts = zip(pool.scores, pool.places, strict=True)
        self._scores = [on_all_nodes(scores, places, pool.size) for scores, places in parts]
        lengths = [len(each.values) for each in self._scores]
        # The last row is empty. It parts the blocks of a series, so that no lag crosses them.
        self._values = np.vstack([*(each.values for each in self._scores), np.zeros(pool.size)])
        self._seen = np.vstack([*(each.seen for each in self._scores), np.zeros(pool.size, bool)])
        is_series = not paired_by and any(each.is_series for each in self._scores)
        block = max(1, min(lengths) // _BLOCKS) if is_series else 1
        starts = np.concatenate([np.arange(length) % block == 0 for length in lengths])
        self._unit_of_row = starts.cumsum() - 1
        self._graph_of_unit = np.repeat(np.arange(len(lengths)), lengths)[starts]
        #: Units change places only within a stratum: a person, or all who were seen once.
        self._strata = np.zeros(starts.sum(), dtype=int)
        if paired_by:
            people = np.concatenate(_people(pool, paired_by))
            self._strata = np.where(np.bincount(people)[people] > 1, people, -1)

    def deal(self, rng: np.random.Generator) -> list[GraphEstimates]:
        """Return the estimates of one permutation."""
        pool = self._pool
        shuffled = np.lexsort((rng.random(len(self._strata)), self._strata))
        graph_of_unit = np.empty_like(self._graph_of_unit)
        graph_of_unit[shuffled] = self._graph_of_unit[np.argsort(self._strata, kind="stable")]
        recordings = []
        for index, own in enumerate(self._scores):
            rows = np.flatnonzero(graph_of_unit[self._unit_of_row] == index)
            if pool.lags:
                rows = np.insert(rows, 1 + np.flatnonzero(np.diff(self._unit_of_row[rows])), -1)
            # The mixed rows have one margin, whichever graph they go to.
            scores = replace(
                own,
                values=self._values[rows],
                seen=self._seen[rows],
                margins=self._scores[0].margins,
            )
            recordings.append(
                pool.recording_of(scores, pool.sample.lost_mean, np.arange(pool.size))
            )
        return pool.estimates(recordings)


def _people(pool: Pool, column: str) -> list[Ints]:
    """Return the number of each row's person, in each graph."""
    cells = [graph.rows[column] for graph in pool.data]
    if any(NO_NAME & set(own.tolist()) for own in cells):
        raise InputError("A row has no value in the column of (1|COLUMN). Complete or remove it.")
    codes = np.unique(np.concatenate(cells), return_inverse=True)[1]
    return np.split(codes, np.cumsum([len(own) for own in cells])[:-1])


def pairing_of(pool: Pool, column: str) -> Floats:
    """Return the correlations between the graphs' errors that their shared people give.

    An estimate is nearly a mean of products of two residuals, so its correlation between two graphs
    is the product of theirs.
    """
    people = _people(pool, column)
    count = 1 + max(own.max() for own in people)
    ridge = np.sqrt(pool.size / pool.sample.rows) / 10 * np.eye(pool.size)
    precision = np.linalg.inv(pool.sample.covariance + ridge)
    residuals = np.zeros((len(people), count, pool.size))
    is_present = np.zeros((len(people), count))
    for index, (scores, places) in enumerate(zip(pool.scores, pool.places, strict=True)):
        wide = on_all_nodes(scores, places, pool.size)
        np.add.at(
            residuals[index], people[index], fill_gaps(wide.values, ~wide.seen)[0] @ precision
        )
        is_present[index, people[index]] = 1
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-12
    by_node = np.einsum("gpi,hpi->ghi", residuals, residuals)
    products = (by_node.sum(axis=2) ** 2 - (by_node**2).sum(axis=2)) / (pool.size * (pool.size - 1))
    shared = is_present @ is_present.T
    # Each of the two correlations is diluted by those who are in one graph only, and so is its own.
    overlap = shared / np.sqrt(np.outer(np.diag(shared), np.diag(shared)))
    return products / np.maximum(overlap, 1e-12)
