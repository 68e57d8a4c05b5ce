"""The posterior at one theta: a logistic regression, summarised by Laplace's approximation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..dpg.network import Network, condense
from ..graphs.pairs import Floats
from ..spec.likelihood import log_likelihoods, log_odds, softplus
from ..spec.prior import Prior
from ..spec.prior_density import PriorDensity

_BINS = 256


@dataclass(frozen=True)
class Slice:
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
        self.network, self.prior = network, prior
        self.labelled = np.flatnonzero(~np.isnan(labels))
        self.labels = labels[self.labelled]
        #: The labelled pairs' covariates, as (covariates, pairs).
        self.design = np.ascontiguousarray(design[:, self.labelled])
        #: The prior of all the parameters, and of those but theta.
        self.density, self.given_theta = (PriorDensity(prior, len(design), skip) for skip in (0, 1))

    def weights(self, log_theta: float) -> Floats:
        """Return the labelled pairs' edge weights."""
        return self.network.weights(log_theta)[self.labelled]

    def coefficients(self, coordinates: Floats) -> Floats:
        """Return (delta, b, beta) at (log delta, log b, asinh(beta / scale))."""
        return self.given_theta.constrain(coordinates)

    def logits(self, weights: Floats, coefficients: Floats) -> Floats:
        """Return the labelled pairs' logits at (delta, b, beta)."""
        return log_odds(weights, self.design, coefficients[0], coefficients[1], coefficients[2:])

    def log_lik(self, logits: Floats) -> float:
        """Return the log likelihood of all the labels."""
        return float(log_likelihoods(self.labels, logits).sum())

    def slice_at(self, log_theta: float, near: Slice | None = None) -> Slice:
        """Return the slice at log theta; a nearby one speeds up the search."""
        mean, sd = self.prior.theta.mu, self.prior.theta.sigma
        mode, covariance, log_evidence, log_lik = self.regress(self.weights(log_theta), near)
        log_prior = -0.5 * ((log_theta - mean) / sd) ** 2
        return Slice(log_theta, mode, covariance, log_evidence + log_prior, log_lik)

    def regress(self, weights: Floats, near: Slice | None) -> tuple[Floats, Floats, float, float]:
        """Return the mode, covariance, log evidence and log likelihood given these weights."""
        from scipy.optimize import minimize

        objective = _Objective(self, weights)
        starts = [self.given_theta.mu, *self._guesses(weights), *([near.mode] if near else [])]
        found = minimize(
            objective.value,
            min(starts, key=objective.value),
            jac=lambda point: objective.derivatives(point)[0],
            hess=lambda point: objective.derivatives(point)[1],
            method="trust-exact",
            options={"gtol": 1e-5 * math.sqrt(len(weights)), "maxiter": 100, "max_trust_radius": 4},
        )
        curvature, axes = np.linalg.eigh(objective.derivatives(found.x)[1])
        # On a flat shoulder the curvature says nothing, and the prior bounds the spread.
        curvature = np.maximum(curvature, 1 / self.given_theta.sigma.max() ** 2)
        log_evidence = -found.fun - 0.5 * np.log(curvature).sum()
        log_lik = objective.prior_penalty(found.x) - found.fun
        return found.x, (axes / curvature) @ axes.T, float(log_evidence), float(log_lik)

    def _guesses(self, weights: Floats) -> list[Floats]:
        """Return starts from the base rate and from a linear discriminant."""
        rate = (self.labels.sum() + 0.5) / (len(self.labels) + 1)
        base = math.log((1 - rate) / rate)
        gain = float(np.mean((self.labels - self.labels.mean()) * weights)) / (rate * (1 - rate))
        slopes = [1e-2, gain / weights.var()] if gain > 0 and weights.var() > 1e-200 else [1e-2]
        rest = np.zeros(len(self.design))
        return [
            np.append(np.log([slope, max(0.05, base + slope * weights.mean())]), rest)
            for slope in slopes
        ]


class _Objective:
    """Minus the log posterior of the regression, with its gradient and Hessian."""

    def __init__(self, posterior: Posterior, weights: Floats) -> None:
        self._posterior = posterior
        self._counts: Floats | float = 1.0
        labels, design = posterior.labels, posterior.design
        if not len(design):
            absent, present = (condense(weights[labels == value], _BINS) for value in (0, 1))
            weights, self._counts = (
                np.append(absent[0], present[0]),
                np.append(absent[1], present[1]),
            )
            labels = np.repeat([0.0, 1.0], [len(absent[0]), len(present[0])])
            design = np.empty((0, len(weights)))
        # Signed so that each row's loss is softplus(coefficients @ row).
        self._rows = np.vstack([weights, -np.ones(len(weights)), design]) * (1 - 2 * labels)
        self._last: tuple[bytes, tuple[Floats, Floats]] | None = None

    def prior_penalty(self, point: Floats) -> float:
        return float(self._posterior.given_theta.penalty(point).sum())

    def value(self, point: Floats) -> float:
        losses = softplus(self._posterior.coefficients(point) @ self._rows)
        return float((self._counts * losses).sum()) + self.prior_penalty(point)

    def derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        if self._last is None or self._last[0] != point.tobytes():
            coefficients = self._posterior.coefficients(point)
            wrong = expit(coefficients @ self._rows)
            gradient = self._rows @ (self._counts * wrong)
            hessian = (self._rows * (self._counts * wrong * (1 - wrong))) @ self._rows.T
            # The chain rule: exp and sinh are both their own second derivative.
            prior = self._posterior.given_theta
            slope, (pull, stiffness) = prior.slopes(coefficients), prior.derivatives(point)
            hessian = hessian * np.outer(slope, slope)
            hessian += np.diag(gradient * coefficients + stiffness)
            gradient = gradient * slope + pull
            self._last = point.tobytes(), (gradient, hessian)
        return self._last[1]
