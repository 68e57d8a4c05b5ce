"""The posterior at one theta: a logistic regression, summarised by Laplace's approximation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..support import Floats, Ints
from .layers import PairList
from .likelihood import log_likelihoods, log_odds
from .network import Network, condense
from .prior import Prior, PriorDensity

_BINS = 256
# Newton stops where a further step would gain under half this many nats.
_FLAT = 1e-4


@dataclass(frozen=True)
class Rows:
    """Labelled pairs, and a count of the others, which have no weight and so share the logit -b.

    Attributes
    ----------
    design : ndarray
        The covariates, as (covariates, pairs).
    pruned : ndarray
        How many of the others are labelled 0, and how many 1.
    """

    network: Network
    pairs: Ints
    labels: Floats
    design: Floats
    pruned: Floats

    @cached_property
    def listed(self) -> PairList:
        """The pairs' nodes and distances."""
        return self.network.listed(self.pairs)

    def weights(self, log_theta: float) -> Floats:
        """Return the pairs' edge weights."""
        return self.listed.weights(self.network.duals([log_theta])[0], np.exp(log_theta))

    def logits(self, weights: Floats, coefficients: Floats) -> Floats:
        """Return the pairs' logits at (delta, b, beta)."""
        return log_odds(weights, self.design, coefficients[0], coefficients[1], coefficients[2:])

    def log_lik(self, logits: Floats, b: float) -> float:
        """Return the log likelihood of all the labels, the pruned pairs' included."""
        of_pruned = self.pruned @ log_likelihoods(np.arange(2.0), np.full(2, -b))
        return float(log_likelihoods(self.labels, logits).sum() + of_pruned)


@dataclass(frozen=True)
class Conditional:
    """The posterior at one log theta.

    Attributes
    ----------
    mode, covariance : ndarray
        Of (log delta, log b, asinh(beta / scale)).
    log_density : float
        The marginal density of log theta, up to a constant.
    log_lik : float
        At the mode.
    """

    log_theta: float
    mode: Floats
    covariance: Floats
    log_density: float
    log_lik: float


class Posterior:
    """The model's exact posterior in NumPy, independent of the Stan program and its table."""

    def __init__(self, network: Network, labels: Floats, design: Floats, prior: Prior) -> None:
        self.network = network
        self.prior = prior
        self._of_every_pair = labels
        #: How many pairs are labelled 0, and how many 1.
        self.totals = np.array([np.count_nonzero(labels == value) for value in (0, 1)], float)
        #: The labelled pairs' covariates, as (covariates, pairs).
        self.design = np.empty((0, int(self.totals.sum())))
        if len(design):
            self.design = np.ascontiguousarray(design[:, self.labelled])
        #: The prior of all the parameters, and of those but theta.
        self.density, self.given_theta = (PriorDensity(prior, len(design), skip) for skip in (0, 1))

    @cached_property
    def labelled(self) -> Ints:
        """Where the labelled pairs are among all."""
        return np.flatnonzero(~np.isnan(self._of_every_pair))

    @cached_property
    def labels(self) -> Floats:
        """Their labels."""
        return self._of_every_pair[self.labelled]

    @cached_property
    def every_row(self) -> Rows:
        """All the labelled pairs."""
        return Rows(self.network, self.labelled, self.labels, self.design, np.zeros(2))

    def rows_for(self, log_thetas: Floats) -> Rows:
        """Return the labelled pairs that need their own logit at any of these thetas."""
        if len(self.design):
            return self.every_row
        pairs = self.network.possible(log_thetas)
        return self.with_weights(pairs, np.zeros(len(pairs)))[0]

    def at(self, log_theta: float) -> tuple[Rows, Floats]:
        """Return the labelled pairs that need their own logit at one theta, and their weights."""
        if len(self.design):
            return self.every_row, self.every_row.weights(log_theta)
        return self.with_weights(*self.network.active(log_theta))

    def with_weights(self, pairs: Ints, weights: Floats) -> tuple[Rows, Floats]:
        """Return the rows and their weights, given all the pairs that have any."""
        if len(self.design):
            of_every_pair = np.zeros(len(self._of_every_pair))
            of_every_pair[pairs] = weights
            return self.every_row, of_every_pair[self.labelled]
        labels = self._of_every_pair[pairs]
        unknown = np.isnan(labels)
        if unknown.any():
            pairs = pairs[~unknown]
            labels = labels[~unknown]
            weights = weights[~unknown]
        pruned = self.totals - [len(labels) - labels.sum(), labels.sum()]
        return Rows(self.network, pairs, labels, np.empty((0, len(pairs))), pruned), weights

    @property
    def threads(self) -> int:
        """How many threads to share conditionals among. Small ones would only wait for the GIL."""
        return 8 if self.design.size > 100_000 else 1

    def coefficients(self, coordinates: Floats) -> Floats:
        """Return (delta, b, beta) at (log delta, log b, asinh(beta / scale))."""
        return self.given_theta.constrain(coordinates)

    def log_lik(self, point: Floats) -> float:
        """Return the log likelihood at (theta, delta, b, beta...)."""
        rows, weights = self.at(float(np.log(point[0])))
        return rows.log_lik(rows.logits(weights, point[1:]), point[2])

    def conditional_at(
        self, log_theta: float, near: Sequence[Floats], *, trusted: bool
    ) -> Conditional:
        """Return the conditional at log theta. The arguments are those of `regress`."""
        mean = self.prior.theta.mu
        sd = self.prior.theta.sigma
        found = self.regress(*self.at(log_theta), near, trusted=trusted)
        mode, covariance, log_evidence, log_lik = found
        log_prior = -0.5 * ((log_theta - mean) / sd) ** 2
        return Conditional(log_theta, mode, covariance, log_evidence + log_prior, log_lik)

    def regress(
        self, rows: Rows, weights: Floats, near: Sequence[Floats], *, trusted: bool = False
    ) -> tuple[Floats, Floats, float, float]:
        """Return the mode, covariance, log evidence and log likelihood given these weights.

        `near` are guesses of the mode. Unless they are `trusted`, others are tried too.
        """
        objective = _Objective(self.given_theta, rows, weights)
        starts = near if trusted else [self.given_theta.mu, *objective.guesses(), *near]
        here = min(map(objective.at, starts), key=lambda each: each.value)
        # On a flat shoulder the curvature says nothing, and the prior bounds the spread.
        least = 1 / self.given_theta.sigma.max() ** 2
        for _ in range(100):
            gradient, hessian = objective.derivatives(here)
            curvature, axes = np.linalg.eigh(hessian)
            step = -axes @ (gradient @ axes / np.maximum(np.abs(curvature), least / 100))
            if -gradient @ step < _FLAT:
                break
            step /= max(1.0, np.abs(step).max() / 4, -step[:2].min() / 0.8)
            tries = (objective.at(_moved(here.point, step / 2**halving)) for halving in range(20))
            better = next((t for t in tries if t.value < here.value), None)
            if better is None:
                break
            here = better
        curvature = np.maximum(curvature, least)
        log_evidence = -here.value - 0.5 * np.log(curvature).sum()
        log_lik = self.given_theta.penalty(here.point).sum() - here.value
        return here.point, (axes / curvature) @ axes.T, float(log_evidence), float(log_lik)


def _moved(point: Floats, step: Floats) -> Floats:
    """Return the coordinates after a step that is straight in (delta, b, beta)."""
    beta = np.sinh(point[2:]) + np.cosh(point[2:]) * step[2:]
    return np.append(point[:2] + np.log1p(step[:2]), np.arcsinh(beta))


@dataclass(frozen=True)
class _Evaluation:
    """The objective at a point, with each row's signed logit and the exp of minus its size."""

    point: Floats
    value: float
    signed: Floats
    odds: Floats


class _Objective:
    """Minus the log posterior of the regression, with its gradient and Hessian."""

    def __init__(self, prior: PriorDensity, rows: Rows, weights: Floats) -> None:
        self._prior = prior
        labels = rows.labels
        design = rows.design
        if len(design):
            counts = np.ones(len(weights))
        else:
            parts = (weights[labels == value] for value in (0, 1))
            absent, present = (
                condense(part, len(part) + pruned, _BINS)
                for part, pruned in zip(parts, rows.pruned, strict=True)
            )
            weights = np.append(absent[0], present[0])
            counts = np.append(absent[1], present[1])
            labels = np.repeat([0.0, 1.0], [len(absent[0]), len(present[0])])
            design = np.empty((0, len(weights)))
        self._weights = weights
        self._labels = labels
        self._counts = counts
        # Signed so that each row's loss is softplus(coefficients @ row).
        self._rows = np.vstack([weights, np.full(len(weights), -1.0), design])
        self._rows *= 1 - 2 * labels

    def guesses(self) -> list[Floats]:
        """Return starts from the base rate and from a linear discriminant."""
        total = self._counts.sum()
        share = self._counts / total
        rate = (self._counts @ self._labels + 0.5) / (total + 1)
        mean = share @ self._weights
        variance = share @ (self._weights - mean) ** 2
        gain = share @ (self._labels * (self._weights - mean)) / (rate * (1 - rate))
        slopes = [1e-2, gain / variance] if gain > 0 and variance > 1e-200 else [1e-2]
        base = math.log((1 - rate) / rate)
        rest = np.zeros(len(self._rows) - 2)
        return [np.append(np.log([s, max(0.05, base + s * mean)]), rest) for s in slopes]

    def at(self, point: Floats) -> _Evaluation:
        signed = self._prior.constrain(point) @ self._rows
        odds = np.exp(-np.abs(signed))
        loss = self._counts @ (np.maximum(signed, 0) + np.log1p(odds))
        return _Evaluation(point, float(loss + self._prior.penalty(point).sum()), signed, odds)

    def derivatives(self, at: _Evaluation) -> tuple[Floats, Floats]:
        coefficients = self._prior.constrain(at.point)
        likelier = 1 / (1 + at.odds)
        other = at.odds * likelier
        gradient = self._rows @ (self._counts * np.where(at.signed > 0, likelier, other))
        hessian = (self._rows * (self._counts * likelier * other)) @ self._rows.T
        # The curvature is that in (delta, b, beta) themselves, where the valley is straight. At
        # the mode it is also the coordinates' own: exp and sinh are their own second derivative.
        slope = self._prior.slopes(coefficients)
        prior_gradient, prior_curvature = self._prior.derivatives(at.point)
        from_prior = prior_curvature - prior_gradient * coefficients / slope
        hessian = hessian * np.outer(slope, slope) + np.diag(from_prior)
        return gradient * slope + prior_gradient, hessian
