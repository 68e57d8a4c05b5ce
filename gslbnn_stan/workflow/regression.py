"""The regression of every pair's strength on a design, and ``stan/effects.stan`` in NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from ..predictive.prediction import spike_and_slab_ends
from ..support import Floats, Ints
from .design import Design, is_estimable
from .estimates import Estimates

# The variance between graphs, and between people, in units of a typical sampling variance.
_SPREADS = np.array([0, 0.15, 0.4, 1, 2.5, 6, 15, 40, 100, 250])
# The slab's sizes, in standard errors, and their relative spread. A smaller effect could not be
# told from none, and would let every pair be called affected.
_SIZES, _SIZE_SPREAD = np.geomspace(2, 60, 9), 0.3
# A change of overall strength reaches a pair only to within this share.
_UNEVENNESS = 0.2
# The standard deviation of a bias that all subjects may share.
_SHARED_BIAS = 0.012
_ROWS, _STRONGEST_ROWS, _DRAWS = 250, 150, 256


class Regression:
    """Generalised least squares for every pair, at each spread between graphs and between people.

    Attributes
    ----------
    coefficients, variances : ndarray
        As (columns of the design, pairs, spreads). NaN where a pair has too few graphs.
    weights : ndarray
        Each pair's posterior over the spreads, whose distribution is learned over the pairs.
    between : ndarray
        The variance between graphs at each spread, for a typical pair.
    """

    def __init__(self, estimates: Estimates, design: Design) -> None:
        self.estimates, matrix = estimates, design.matrix
        # With one graph for each column, the graphs are samples, and there is no spread.
        graphs = _SPREADS[: None if len(matrix) > matrix.shape[1] else 1]
        people = _SPREADS[: 1 if design.same is None or len(graphs) == 1 else None]
        grid = np.median(np.diag(estimates.covariance)) * np.array(list(product(graphs, people)))
        self.between, same = grid.sum(axis=1), 0 if design.same is None else design.same
        covariances = np.array(
            [estimates.covariance + g * np.eye(len(matrix)) + p * same for g, p in grid]
        )

        shape, units = (
            (matrix.shape[1], len(estimates.scale), len(grid)),
            np.abs(matrix).max(axis=0),
        )
        self.coefficients, self.variances = np.full((2, *shape), np.nan)
        restricted = np.zeros(shape[1:])
        patterns, which = np.unique(~np.isnan(estimates.values), axis=1, return_inverse=True)
        for number, seen in enumerate(patterns.T):
            if not is_estimable(matrix[seen]):
                continue
            pairs, x = np.flatnonzero(which.ravel() == number), matrix[seen] / units
            y, scale = estimates.values[np.ix_(seen, pairs)], estimates.scale[pairs]
            for at, covariance in enumerate(covariances[:, seen][:, :, seen]):
                precision = np.linalg.inv(covariance)
                inverse = np.linalg.inv(x.T @ precision @ x)
                slopes = inverse @ x.T @ precision @ y
                left = y - x @ slopes
                volume = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(inverse)[1]
                restricted[pairs, at] = (
                    -(volume + (left * (precision @ left)).sum(axis=0) / scale) / 2
                )
                self.coefficients[:, pairs, at] = slopes / units[:, None]
                self.variances[:, pairs, at] = np.outer(np.diag(inverse) / units**2, scale)
        self.weights = softmax(restricted, axis=1)
        # Edges vary between subjects, and non-edges hardly, so each kind has its own distribution.
        for kind in (True, False):
            pairs = np.flatnonzero(
                (estimates.is_edge == kind)[:-1] & ~np.isnan(self.variances[0, :-1, 0])
            )
            for _ in range(40):
                prior = self.weights[pairs].sum(axis=0) + 1 / len(grid)
                self.weights[pairs] = softmax(restricted[pairs] + np.log(prior), axis=1)

    def moments(self, column: int) -> tuple[Floats, Floats]:
        """Return each pair's coefficient and its variance, averaged over the spreads."""
        mean = (self.weights * self.coefficients[column]).sum(axis=1)
        squares = self.variances[column] + (self.coefficients[column] - mean[:, None]) ** 2
        return mean, (self.weights * squares).sum(axis=1)

    def overall(self, column: int, interval: float) -> Floats:
        """Return a term's effect on the mean strength of the pooled edges, and its interval."""
        normal = ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)[:, None]
        values = self.coefficients[column, -1] + np.sqrt(self.variances[column, -1]) * normal
        order = np.argsort(values.ravel())
        mass = np.tile(self.weights[-1], _DRAWS)[order].cumsum() / _DRAWS
        return np.interp([0.5, (1 - interval) / 2, (1 + interval) / 2], mass, values.ravel()[order])


@dataclass(frozen=True)
class Term:
    """One column's effects. That of the intercept is the population's strength itself.

    `apart` marks the pairs that have a share of their own: by default the pooled edges.
    """

    regression: Regression
    column: int
    apart: np.ndarray

    @cached_property
    def known(self) -> Ints:
        """The pairs whose effect can be estimated."""
        return np.flatnonzero(~np.isnan(self.regression.variances[0, :-1, 0]))

    @cached_property
    def overall_change(self) -> tuple[Floats, Floats]:
        """What a change of scale or of noise explains of each effect, and the variance of that.

        It is zero unless it explains the bulk of the pairs better than no such change does.
        """
        estimates, known = self.regression.estimates, self.known
        if not self.column:
            return np.zeros(len(known)), np.full(len(known), _SHARED_BIAS**2)
        effect, variance = (each[known] for each in self.regression.moments(self.column))
        is_edge = estimates.is_edge[known]
        directions = np.column_stack(
            [estimates.pooled[known] * is_edge, estimates.from_noise[known]]
        )
        best, wide = (
            (np.zeros(len(known)),) * 2,
            17 * variance + np.mean(effect[is_edge] ** 2 if is_edge.any() else 0),
        )
        share = np.where(is_edge, 0.25, 0.03)

        def judge(fitted: Floats) -> tuple[float, Floats]:
            narrow = variance + (_UNEVENNESS * fitted) ** 2
            usual = np.log(1 - share) + _log_normal(effect - fitted, narrow)
            total = np.logaddexp(usual, np.log(share) + _log_normal(effect - fitted, wide))
            return total.sum(), np.exp(usual - total) / narrow

        merit, from_none = judge(best[0])
        # Three edges are the fewest among which one can stand out from the rest.
        for weights in (from_none, 1 / variance) if is_edge.sum() >= 3 else ():
            for _ in range(20):
                information = (directions.T * weights) @ directions
                inverse = np.linalg.pinv(information, 1e-6)
                fitted = directions @ (inverse @ (directions.T @ (weights * effect)))
                found, weights = judge(fitted)
            if (found := found - np.log(len(known))) > merit:
                doubt = (directions @ inverse * directions).sum(axis=1) + (
                    _UNEVENNESS * fitted
                ) ** 2
                merit, best = found, (fitted, doubt)
        return best[0], best[1]

    @cached_property
    def _components(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each pair's net effect and variance by spread, and its prior means and variances."""
        (centre, doubt), known = self.overall_change, self.known
        regression = self.regression
        effect = regression.coefficients[self.column, known] - centre[:, None]
        variance = regression.variances[self.column, known] + doubt[:, None]
        unit = np.sqrt(np.median(regression.moments(self.column)[1][known] + doubt))
        sizes = unit * np.concatenate([[0], _SIZES, -_SIZES])
        signs = np.where((regression.estimates.pooled[known] < 0) & (self.column > 0), -1, 1)
        return effect, variance, np.outer(signs, sizes), (_SIZE_SPREAD * sizes) ** 2

    def _log_joint(self, component: int) -> Floats:
        effect, variance, means, spreads = self._components
        log_weights = np.log(self.regression.weights[self.known] + 1e-300)
        return log_weights + _log_normal(
            effect - means[:, [component]], variance + spreads[component]
        )

    @cached_property
    def likelihoods(self) -> Floats:
        """Of no effect, and then of each size of the slab, as (pairs, 1 + sizes)."""
        logs = np.array(
            [logsumexp(self._log_joint(k), axis=1) for k in range(1 + 2 * len(_SIZES))]
        ).T
        return np.maximum(np.exp(logs - logs.max(axis=1, keepdims=True)), 1e-300)

    @cached_property
    def rows(self) -> tuple[Ints, Floats]:
        """The pairs that stand for all, and for how many each does: the likeliest and a sample."""
        order = np.argsort(self.likelihoods[:, 0] / self.likelihoods[:, 1:].mean(axis=1))
        if len(order) <= _ROWS:
            return order, np.ones(len(order))
        rest = order[_STRONGEST_ROWS:]
        rest = rest[np.argsort(self.apart[self.known][rest], kind="stable")]
        parts = [
            *np.split(order[:_STRONGEST_ROWS], _STRONGEST_ROWS),
            *np.array_split(rest, _ROWS - _STRONGEST_ROWS),
        ]
        return np.array([part[len(part) // 2] for part in parts]), np.array(
            list(map(len, parts)), float
        )

    def _priors(self, draws: Sequence[Floats], rows: Ints | slice) -> tuple[Floats, Floats]:
        """Mirror the program: the pairs' shares, and the slab's weights, with a column a draw."""
        edges, others, log_size, strengthened = draws
        sizes = softmax(-2 * (np.log(_SIZES)[:, None] - log_size) ** 2, axis=0)
        share = np.where(self.apart[self.known][rows, None], edges, others)
        return share, np.vstack([strengthened * sizes, (1 - strengthened) * sizes])

    def log_bayes_factor(self) -> float:
        """Return the evidence that any pair is affected, by quadrature over the priors."""
        from scipy.stats import qmc

        (rows, count), uniform = self.rows, qmc.Sobol(4, seed=0).random(4096).T
        draws = (
            1 - uniform[0] ** (1 / 4),
            1 - uniform[1] ** (1 / 15),
            1.4 + 0.7 * ndtri(uniform[2]),
            uniform[3],
        )
        (share, slab), own = self._priors(draws, rows), self.likelihoods[rows]
        log_ratios = np.log((1 - share) * own[:, :1] + share * (own[:, 1:] @ slab)) - np.log(
            own[:, :1]
        )
        return float(logsumexp(count @ log_ratios) - np.log(uniform.shape[1]))

    def posterior(self, draws: Sequence[Floats], interval: float) -> Floats:
        """Return each pair's probability of an effect, its mean and its interval, as (4, pairs)."""
        taken = np.linspace(0, len(draws[0]) - 1, _DRAWS).astype(int)
        (share, slab), own = (
            self._priors([each[taken] for each in draws], slice(None)),
            self.likelihoods,
        )
        total = (1 - share) * own[:, :1] + share * (own[:, 1:] @ slab)
        masses = own[:, 1:] * (share / total @ slab.T) / _DRAWS
        chance, (effect, variance, means, spreads) = masses.sum(axis=1).clip(0, 1), self._components
        first, second = np.zeros((2, len(chance)))
        for k in range(1, len(spreads)):
            kept = spreads[k] / (spreads[k] + variance)
            centre = means[:, [k]] + kept * (effect - means[:, [k]])
            weights = softmax(self._log_joint(k), axis=1) * (
                masses[:, [k - 1]] / (chance[:, None] + 1e-300)
            )
            first += (weights * centre).sum(axis=1)
            second += (weights * (centre**2 + kept * variance)).sum(axis=1)
        sd = np.sqrt(np.maximum(second - first**2, 1e-24))
        found = np.full((4, len(self.apart) - 1), np.nan)
        found[:, self.known] = chance, *spike_and_slab_ends(chance, first, sd, interval)
        return found


def _log_normal(values: Floats, variance: Floats) -> Floats:
    return -(values**2 / variance + np.log(variance)) / 2


def effects_data(terms: Sequence[Term]) -> Mapping[str, Any]:
    """Return the data of ``effects.stan``. Terms with fewer pairs are padded with idle ones."""
    most = max(len(term.rows[0]) for term in terms)
    rows = [np.resize(term.rows[0], most) for term in terms]
    own = np.array([term.likelihoods[each] for term, each in zip(terms, rows, strict=True)])
    return {
        "T": len(terms),
        "P": most,
        "K": len(_SIZES),
        "log_size": np.log(_SIZES),
        "count": np.array([np.pad(term.rows[1], (0, most - len(term.rows[1]))) for term in terms]),
        "is_edge": 1.0
        * np.array([t.apart[t.known][each] for t, each in zip(terms, rows, strict=True)]),
        "if_zero": own[:, :, 0],
        "if_size": own[:, :, 1:],
    }
