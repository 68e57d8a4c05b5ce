"""A node's normal scores, net of regressors, and how they relate to the variable behind them."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri, pdtrc

from ..support import Floats

#: So many terms of a Hermite expansion are exact enough up to a correlation of about 0.9.
TERMS = 24
_MOST_ROUNDS = 20
# Scores have settled when the regression's fitted values move by this many residuals.
_SETTLED = 0.02
_GRID = np.linspace(-5, 5, 101)


def _density(values: Floats) -> Floats:
    return np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi)


def _truncated_mean(low: Floats, high: Floats) -> Floats:
    """Return the mean of a standard normal variable between these ends."""
    # The mass is computed in the nearer tail, where it does not cancel.
    mass = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
    return np.clip((_density(low) - _density(high)) / np.maximum(mass, 1e-300), low, high)


def normal_scores(signals: Floats) -> Floats:
    """Return each node's ranks as normal quantiles, with ties averaged. Gaps stay NaN."""
    import pandas as pd

    ranks = pd.DataFrame(signals).rank().to_numpy()
    return ndtri(ranks / (np.count_nonzero(~np.isnan(ranks), axis=0) + 1))


class Margin:
    """One node's observed values, as the intervals of a normal variable that they stand for."""

    def __init__(self, observed: Floats) -> None:
        self.values, self.codes, counts = np.unique(
            observed, return_inverse=True, return_counts=True
        )
        self.shares = counts / len(observed)
        #: The variable's quantiles between each value and the next.
        self.cuts = ndtri(np.cumsum(counts[:-1]) / len(observed))
        ends = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        #: The variable's mean at each value.
        self.scores = -np.diff(_density(ends)) / self.shares
        #: The share of its variance that the scores keep: 1, but for ties.
        self.reliability = float(self.shares @ self.scores**2)

    def residuals(self, basis: Floats) -> Floats:
        """Return the variable's expected residuals, given an orthonormal basis of regressors.

        This is an ordered probit regression, fitted by EM. Regressing the plain scores would leave
        the curvature that ranking gives to a regressor's effect, and all nodes would share it.
        """
        latent = self.scores[self.codes]
        if basis.shape[1] == 1:
            return latent
        unseen = 1 - self.reliability
        fitted = np.zeros(len(latent))
        for _ in range(_MOST_ROUNDS):
            projection = basis @ (basis.T @ latent)
            sd = np.sqrt(np.mean((latent - projection) ** 2) + unseen + 1e-12)
            residuals = (latent - projection) / sd
            if np.std(projection / sd - fitted) < _SETTLED:
                break
            fitted = projection / sd
            ends = np.concatenate([[-np.inf], self._cuts_given(fitted), [np.inf]])
            expected = _truncated_mean(ends[self.codes] - fitted, ends[self.codes + 1] - fitted)
            latent = fitted + expected
            unseen = (1 - self.reliability) / self.reliability * np.mean(expected**2)
        return residuals

    def _cuts_given(self, fitted: Floats) -> Floats:
        """Return the cuts at which these means, plus unit noise, give the observed shares."""
        means = np.sort(fitted)[np.linspace(0, len(fitted) - 1, 129).astype(int)[1::2]]
        grid = np.linspace(means[0] + _GRID[0], means[-1] + _GRID[-1], len(_GRID))
        quantiles = ndtri(ndtr(grid[:, None] - means).mean(axis=1))
        return np.interp(self.cuts, quantiles, grid)

    def expansion(self) -> Floats:
        """Return the scores' correlations with each Hermite polynomial of the variable."""
        jumps = np.diff(self.scores) * _density(self.cuts)
        orders = np.arange(1, TERMS + 1)
        return _hermite(self.cuts)[:-1] @ jumps / np.sqrt(orders * self.reliability)

    @property
    def may_be_counts(self) -> bool:
        """Whether the values are whole numbers with a long tail, and no scale's ceiling."""
        if self.values[0] < 0 or (self.values != np.round(self.values)).any():
            return False
        mean = self.shares @ self.values
        variance = self.shares @ (self.values - mean) ** 2
        third_moment = self.shares @ (self.values - mean) ** 3
        # Poisson's variance and third moment both equal the mean. A varying rate adds to each.
        is_overdispersed = variance > mean * (1 + 3 * np.sqrt(2 / len(self.codes)))
        at_the_top = round(self.shares[-1] * len(self.codes))
        return bool(is_overdispersed and third_moment > 2 * variance - mean and at_the_top <= 2)

    def count_expansion(self) -> Floats:
        """Return the same for Poisson counts, at a rate whose logarithm is the variable."""
        mean = self.shares @ self.values
        weights = _density(_GRID) / _density(_GRID).sum()
        sds = np.linspace(0.05, 3, 60)[:, None]
        rates = mean * np.exp(sds * _GRID - sds**2 / 2)
        # The rate's spread is matched to the generating function, as the variance is too erratic.
        generating = np.exp(-rates / (1 + mean)) @ weights
        sd = np.interp(self.shares @ (mean / (1 + mean)) ** self.values, generating, sds[:, 0])
        above = pdtrc(self.values[:-1, None], mean * np.exp(sd * _GRID - sd**2 / 2))
        expected = self.scores[0] + np.diff(self.scores) @ above
        squares = self.scores[0] ** 2 + np.diff(self.scores**2) @ above
        variance = weights @ squares - (weights @ expected) ** 2
        return _hermite(_GRID)[1:] @ (weights * expected) / np.sqrt(variance)


def _hermite(points: Floats) -> Floats:
    """Return the orthonormal Hermite polynomials up to the order `TERMS`, as (orders, points)."""
    norms = np.sqrt(np.cumprod(np.append(1.0, np.arange(1, TERMS + 1))))
    return (np.polynomial.hermite_e.hermevander(points, TERMS) / norms).T
