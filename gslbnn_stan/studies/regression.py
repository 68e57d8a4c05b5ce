"""The regression of every pair's strength on a design.

A graph's estimate varies by its sampling error, by a spread between the graphs of its group, and by
one between people. Each pair's variance is then scaled by its own residuals, moderated towards
those of the other pairs as in limma. With one graph for each coefficient there is no spread.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, polygamma, stdtrit

from ..support import Floats
from .design import Design, standardised
from .estimates import GraphEstimates

_ROUNDS = 5
# A smaller group takes the spread of all the graphs.
_FEWEST_GRAPHS = 3
# Student's tail is matched by a normal one up to this t, which is beyond any threshold.
_LARGEST_T = 4


@dataclass(frozen=True)
class Contrast:
    """One combination of each pair's coefficients. It is NaN where too few graphs have the pair.

    Attributes
    ----------
    estimate, standard_error : ndarray
    scale : ndarray
        The pair's variance over that which its kind of pair has.
    freedom : ndarray
        The degrees of freedom of that.
    """

    estimate: Floats
    standard_error: Floats
    scale: Floats
    freedom: Floats

    @property
    def error(self) -> Floats:
        """The error of a normal likelihood that has Student's tail area (Wallace's formula)."""
        squares = np.clip((self.estimate / self.standard_error) ** 2, 1e-6, _LARGEST_T**2)
        normal_squares = (self.freedom - 0.5) * np.log1p(squares / self.freedom)
        return self.standard_error * np.sqrt(squares / normal_squares)


class Regression:
    """Generalised least squares for every pair. Arrays have the pairs first.

    Attributes
    ----------
    is_known : ndarray
        Whether enough graphs have the pair.
    sampling, spread : ndarray
        The variances of each graph's estimate, and of its true strength, as (pairs, graphs).
    """

    def __init__(
        self, estimates: GraphEstimates, design: Design, pairing: Floats | None = None
    ) -> None:
        self.estimates = estimates
        self.design = design
        self._pairing = np.eye(len(design.matrix)) if pairing is None else pairing
        self._x, self._change = standardised(design.matrix)
        self._seen = ~np.isnan(estimates.values.T)
        self._y = np.nan_to_num(estimates.values.T)
        self.sampling = np.nan_to_num(estimates.variances.T, nan=1)
        self.spread = np.zeros(self._y.shape)
        self._between_people = np.zeros((len(self._y), 1))
        gram = self._x.T @ (self._seen[:, :, None] * self._x)
        self.is_known = np.linalg.eigvalsh(gram)[:, 0] > 1e-8
        self._kinds = [
            np.flatnonzero(self.is_known & (estimates.is_edge == kind)) for kind in (True, False)
        ]
        self._solve()
        for _ in range(0 if design.has_samples else _ROUNDS):
            self._learn_spreads()
            self._solve()

    def by_person(self, values: Floats) -> Floats:
        """Return the sums over each person's graphs, which run along the second axis."""
        order = np.argsort(self.design.person, kind="stable")
        starts = np.flatnonzero(np.diff(self.design.person[order], prepend=-1))
        return np.add.reduceat(values[:, order], starts, axis=1)

    def _least_squares(self, x: Floats) -> tuple[Floats, Floats]:
        """Return each graph's weight in each coefficient, and the coefficients' covariance."""
        weights = self._seen / (self.sampling + self.spread)
        weighted = weights[:, :, None] * x
        if self._between_people.any():  # Sherman and Morrison's formula, for each person.
            shared = self._between_people / (1 + self._between_people * self.by_person(weights))
            totals = shared[:, :, None] * self.by_person(weighted)
            weighted -= weights[:, :, None] * totals[:, self.design.person]
        idle = ~self.is_known[:, None, None] * np.eye(x.shape[1])
        covariance: Floats = np.linalg.inv(x.T @ weighted + idle).astype(float)
        return weighted @ covariance, covariance

    def _solve(self) -> None:
        self._loadings, self._covariance = self._least_squares(self._x)
        self._coefficients = np.einsum("pgc,pg->pc", self._loadings, self._y)
        self._residuals = (self._y - self._coefficients @ self._x.T) * self._seen

    def _learn_spreads(self) -> None:
        """Match the residuals' squares and products to their expectations, over each kind of pair.

        Edges vary between subjects, and other pairs hardly do.
        """
        cells = self.design.cells
        x = self._seen[:, :, None] * self._x
        fitted = _quadratic(x, self._covariance)
        total = self.sampling + self.spread + self._between_people
        excess = (self._residuals**2 - total + fitted) * self._seen
        kept = (1 - fitted / total) * self._seen

        counts = self.by_person(1.0 * self._seen)
        products = self.by_person(self._residuals) ** 2 - self.by_person(self._residuals**2)
        products += _quadratic(self.by_person(x), self._covariance) - self.by_person(fitted)
        for pairs in filter(len, self._kinds):
            couples = np.sum(counts[pairs] * (counts[pairs] - 1))
            between = max(0, products[pairs].sum() / couples) if couples else 0
            moved = between - self._between_people[pairs[0], 0]
            self._between_people[pairs] = between
            for cell in np.unique(cells):
                members = cells == cell
                used = np.ix_(pairs, members | (members.sum() < _FEWEST_GRAPHS))
                weights = total[used] ** -2
                step = np.sum(weights * excess[used]) / (np.sum(weights * kept[used]) + 1e-12)
                own = np.ix_(pairs, members)
                self.spread[own] = np.maximum(self.spread[own] + step - moved, 0)

    @property
    def between_graphs(self) -> Floats:
        """The variance of each graph's true strength around its expectation."""
        return self.spread + self._between_people

    def _variances(self, weights: Floats) -> Floats:
        """Return the variance of each person's weighted sum of estimates."""
        own = self.by_person(weights**2 * (self.sampling + self.spread))
        return own + self._between_people * self.by_person(weights) ** 2

    def contrast(self, row: Floats) -> Contrast:
        """Return the combination of the coefficients that this row of a design gives."""
        weights = self._loadings @ (row @ self._change)
        estimate = np.where(self.is_known, (weights * self._y).sum(axis=1), np.nan)
        scale = np.ones(len(estimate))
        freedom = np.full(len(estimate), 1e6)
        if self.design.has_samples:
            errors = weights * np.sqrt(self.sampling)
            variance = (errors @ self._pairing * errors).sum(axis=1)
        else:
            modelled = self._variances(weights)
            fitted = _quadratic(self.by_person(weights[:, :, None] * self._x), self._covariance)
            expected = (modelled - fitted).clip(1e-9 * modelled.max(axis=1, keepdims=True) + 1e-150)
            found = self.by_person(weights * self._residuals) ** 2
            ratio = found.sum(axis=1) / expected.sum(axis=1)
            # Satterthwaite's degrees of freedom.
            own = expected.sum(axis=1) ** 2 / ((expected * modelled).sum(axis=1) + 1e-300)
            for pairs in self._kinds:
                pairs = pairs[own[pairs] > 0.5]
                if len(pairs):
                    scale[pairs], freedom[pairs] = moderated(ratio[pairs], own[pairs])
            variance = modelled.sum(axis=1) * scale
        return Contrast(
            estimate, np.sqrt(np.where(self.is_known, variance, np.nan)), scale, freedom
        )

    def overall(self, row: Floats, signs: Floats, interval: float) -> Floats:
        """Return a contrast's mean over the pooled edges, with these signs, and its interval."""
        contrast = self.contrast(row)
        edges = self._kinds[0]
        if not len(edges):
            return np.full(3, np.nan)
        shares = signs[edges] / len(edges)
        variance = shares**2 @ contrast.standard_error[edges] ** 2
        freedom = np.inf
        if not self.design.has_samples:
            # A subject's edges rise and fall together, which its residuals show.
            weights = self._loadings @ (row @ self._change)
            parts = self.by_person(weights * self._residuals)[edges]
            variance *= np.sum((shares @ parts) ** 2) / (np.sum(shares**2 @ parts**2) + 1e-300)
            modelled = self._variances(weights)[edges].sum(axis=0)
            freedom = max(1, modelled.sum() ** 2 / np.sum(modelled**2) - 1)
        reach = stdtrit(min(freedom, 1e6), (1 + interval) / 2) * np.sqrt(variance)
        return shares @ contrast.estimate[edges] + reach * np.array([0, -1, 1])

    def flipped_z(self, column: int, signs: Floats) -> Floats:
        """Return a term's score statistics, with each person's residuals under each row of signs.

        The residuals are those of the model without the term. The result is (flips, known pairs).
        """
        x = np.delete(self._x, column, axis=1)
        loadings, covariance = self._least_squares(x)
        residuals = self._y - np.einsum("pgc,pg->pc", loadings, self._y) @ x.T
        weights = self._loadings[:, :, column]
        scores = self.by_person(weights * residuals)[self.is_known]
        absorbed = self.by_person(weights[:, :, None] * x)[self.is_known]
        covariance = covariance[self.is_known]
        modelled = self._variances(weights).sum(axis=1)[self.is_known, None]
        # The other terms take a part of a flipped score, and none of the observed one.
        expected = modelled - _quadratic(absorbed, covariance).sum(axis=1, keepdims=True)
        scale = (scores**2).sum(axis=1, keepdims=True) / expected.clip(1e-9 * modelled)
        flipped = np.tensordot(absorbed, signs, (1, 1)).swapaxes(1, 2)
        variance = (modelled - _quadratic(flipped, covariance)).clip(1e-6 * modelled)
        return (scores @ signs.T / np.sqrt(variance * scale + 1e-300)).T


def _quadratic(rows: Floats, covariance: Floats) -> Floats:
    """Return the variance of each row's combination of its pair's coefficients."""
    return ((rows @ covariance) * rows).sum(axis=2)


def moderated(ratios: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """Return variances shrunk towards each other, and their degrees of freedom (Smyth's method)."""
    logs = np.log(np.maximum(ratios, 1e-4)) - digamma(freedom / 2) + np.log(freedom / 2)
    if len(logs) == 1:
        return ratios, freedom
    excess = logs.var(ddof=1) - polygamma(1, freedom / 2).mean()
    # This inverts the trigamma function closely. The prior cannot know more than the other pairs.
    prior_freedom = min(1 + 2 / max(excess, 1e-9), freedom.sum() / 2)
    prior = np.exp(logs.mean() + digamma(prior_freedom / 2) - np.log(prior_freedom / 2))
    total = prior_freedom + freedom
    return (prior_freedom * prior + freedom * ratios) / total, total
