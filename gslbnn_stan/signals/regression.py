"""Bayesian regressions of many targets at once, which give each slope an estimate and an error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..support import Floats, Ints
from ..support.parallel import thread_map

# Targets are taken a few at a time, so that no array has more cells than this.
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class NormalEquations:
    """What least squares needs of some targets and the regressors that they share.

    Attributes
    ----------
    among : ndarray
        The covariances of the regressors.
    across : ndarray
        Those of each target with them, as (targets, regressors).
    correction : ndarray
        Likewise a row for each target. Its outer product is taken off `among` for that target.
    """

    among: Floats
    across: Floats
    correction: Floats

    @classmethod
    def of_nodes(cls, covariance: Floats, noise: Floats, rows: float) -> NormalEquations:
        """Return those of each node on the others, given the variance of the noise in each.

        A noisy node screens its neighbours off from each other only in part. So it is replaced by
        what the other regressors predict of the variable behind it, as in two-stage least squares.
        """
        if not noise.any():
            return cls(covariance, covariance, np.zeros(covariance.shape))
        latent = covariance - np.diag(noise)
        weights = np.linalg.inv(covariance + np.diag(np.diag(covariance)) * len(noise) / rows / 4)
        predictions = weights @ latent
        among = latent @ predictions
        # A node must not help to predict its own regressors.
        correction = predictions / np.sqrt(np.diag(weights))[:, None]
        return cls(among, among - correction * np.diag(correction)[:, None], correction)


@dataclass(frozen=True)
class Regressions:
    """Each target's regression on its neighbours. Arrays are (targets, regressors).

    Attributes
    ----------
    precision, shift : ndarray
        What the rows say of each slope once its own prior is divided out: a normal likelihood
        with the mean ``shift / precision``. A regressor that is no neighbour is added to them.
    slopes : ndarray
        The posterior means, which are 0 beyond the neighbours.
    used : ndarray
        The degrees of freedom that each target's regression used.
    """

    precision: Floats
    shift: Floats
    slopes: Floats
    used: Floats


def regress(
    equations: NormalEquations,
    weight: Floats,
    neighbours: Ints,
    prior_mean: Floats,
    prior_variance: Floats,
) -> Regressions:
    """Regress each target on its neighbours, under a normal prior on each slope.

    Parameters
    ----------
    equations : NormalEquations
    weight : ndarray
        For each target, the effective number of rows over its residual variance.
    neighbours : ndarray
        The regressors that each target takes, as (targets, neighbours).
    prior_mean, prior_variance : ndarray
        As (targets, regressors).
    """
    shape = equations.across.shape
    count = neighbours.shape[1]
    found = Regressions(np.empty(shape), np.empty(shape), np.zeros(shape), np.empty(shape[0]))

    def fit(targets: Ints) -> None:
        own = neighbours[targets]
        cells = (targets[:, None], own)
        weights = weight[targets, None]
        correction = equations.correction[targets]
        across = weights * equations.across[targets]
        # For each target, its neighbours against all the regressors.
        with_all = equations.among[own]
        if correction.any():
            with_all -= equations.correction[cells][:, :, None] * correction[:, None]
        with_all *= weights[:, None]

        site_precision = 1 / prior_variance[cells]
        site_shift = site_precision * prior_mean[cells]
        gram = np.take_along_axis(with_all, own[:, None], axis=2)
        covariance = np.linalg.inv(gram + site_precision[:, :, None] * np.eye(count))
        mean = np.einsum("tkl,tl->tk", covariance, weights * equations.across[cells] + site_shift)
        variance = np.einsum("tkk->tk", covariance)
        found.slopes[cells] = mean
        found.used[targets] = (1 - variance * site_precision).sum(axis=1)

        explained = np.einsum("tkj,tkj->tj", with_all, covariance @ with_all)
        found.precision[targets] = weights * (np.diag(equations.among) - correction**2) - explained
        found.shift[targets] = across - np.einsum("tk,tkj->tj", mean, with_all)
        found.precision[cells] = 1 / variance - site_precision
        found.shift[cells] = mean / variance - site_shift

    parts = 1 + shape[0] * shape[1] * count // _CELLS_AT_ONCE
    thread_map(fit, np.array_split(np.arange(shape[0]), parts))
    return found
