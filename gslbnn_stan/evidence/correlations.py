"""Rank correlations of a graph's signals, and how noisy a correlation between two nodes is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..graphs.memory import lagged_correlations, normal_scores
from ..graphs.pairs import Floats, flatten

_IMPUTATIONS = 8
_CELLS_AT_ONCE = 2**22
# In standard errors. A node whose autocorrelations stay below this is taken to have none.
_CLEAR_OF_NOISE = 3.5


def unit_diagonal(matrix: Floats) -> Floats:
    """Return a covariance matrix's correlations."""
    roots = np.sqrt(np.maximum(np.diag(matrix), 1e-12))
    return matrix / roots / roots[:, None]


def rank_correlations(signals: Floats) -> tuple[Floats, Floats]:
    """Return the signals' normal scores, with any gaps filled in, and their correlations."""
    if not is_centred(signals):
        return _correlations(signals)
    # Centring ties every node to all the others, so the lost mean is given back: as far as the
    # quieter nodes show it, and otherwise as noise. Full trust in them suits independent nodes.
    variances, size = np.nanvar(signals, axis=0), signals.shape[1]
    own = np.maximum((variances - variances.mean() / (size - 1)) * size / (size - 2), variances / 4)
    half, full = (_uncentred(signals, 1 / each) for each in (np.sqrt(own * own.mean()), own))
    typical = [np.median(np.abs(flatten(each[1]))) for each in (half, full)]
    return full if typical[1] < 0.85 * typical[0] else half


def is_centred(signals: Floats) -> bool:
    """Tell whether each observation's mean was removed."""
    return bool(np.nansum(signals, axis=1).var() < 1e-6 * np.nanvar(signals, axis=0).mean())


def _uncentred(signals: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Restore the mean as it would be for independent nodes with these precisions."""
    signals = signals - (np.nan_to_num(signals) @ precisions / precisions.sum())[:, None]
    scores, correlation = _correlations(signals)
    noise = 1 / np.sqrt(precisions.sum() * np.nanvar(signals, axis=0))
    return scores, unit_diagonal(correlation + np.outer(noise, noise))


def _correlations(signals: Floats) -> tuple[Floats, Floats]:
    gaps, scores = np.isnan(signals), normal_scores(signals)
    scores /= np.sqrt(np.maximum((scores**2).sum(axis=0) / (~gaps).sum(axis=0), 1e-12))
    correlation = unit_diagonal(scores.T @ scores)
    for _ in range(_IMPUTATIONS if gaps.any() else 0):
        correlation = _impute(scores, gaps, correlation)
    return scores, correlation


def _impute(scores: Floats, gaps: np.ndarray, correlation: Floats) -> Floats:
    """Take a step of EM: fill the gaps in place, and return the new correlations.

    Correlations from each pair's own overlap would contradict each other, which looks like edges.
    """
    count, size = scores.shape
    ridge = (size / count) ** 2 / 4 + 1 / count
    precision = np.linalg.inv(correlation + ridge * np.eye(size)) * (1 + ridge)
    scores[gaps] = 0
    pull, missing, doubt = scores @ precision, gaps.sum(axis=1), np.zeros(size * size)
    for number in np.unique(missing[missing > 0]):
        alike = np.flatnonzero(missing == number)
        for rows in np.array_split(alike, 1 + len(alike) * number**2 // _CELLS_AT_ONCE):
            nodes = np.nonzero(gaps[rows])[1].reshape(-1, number)
            cells = nodes[:, :, None] * size + nodes[:, None, :]
            covariance = np.linalg.inv(precision.ravel()[cells])
            places = rows[:, None], nodes
            scores[places] = -np.einsum("rij,rj->ri", covariance, pull[places])
            np.add.at(doubt, cells, covariance)
    return unit_diagonal(scores.T @ scores + doubt.reshape(size, size))


@dataclass(frozen=True)
class SamplingNoise:
    """The distribution of a correlation between two independent nodes, for all pairs.

    Attributes
    ----------
    observations : ndarray
        The effective number, as a square matrix.
    skewness : ndarray
        Of each node.
    """

    observations: Floats
    skewness: Floats

    @classmethod
    def of(cls, residuals: Floats, seen: np.ndarray) -> SamplingNoise:
        """Allow for gaps, each node's own autocorrelation, and shared bursts of variance."""
        weights = seen.astype(float)
        counts, overlap = weights.sum(axis=0), weights.T @ weights
        scores = (residuals - residuals.sum(axis=0, where=seen) / counts) * seen
        scores /= np.sqrt(np.maximum((scores**2).sum(axis=0) / counts, 1e-12))

        memory = lagged_correlations(scores)
        clear = np.abs(memory) > _CLEAR_OF_NOISE / np.sqrt(len(scores))
        memory *= clear[::-1].cumsum(axis=0)[::-1] > 0
        bartlett = np.maximum(1, 1 + 2 * memory.T @ memory)

        squares = scores**2
        found = (squares.sum(axis=1) ** 2).sum() - (squares**2).sum()
        if_normal = overlap + 2 * (scores.T @ scores) ** 2 / np.maximum(overlap, 1)
        cokurtosis = max(1, found / max(1, if_normal.sum() - np.trace(if_normal)))
        return cls(overlap / bartlett / cokurtosis, (squares * scores).sum(axis=0) / counts)

    def normalised(self, z: Floats) -> Floats:
        """Return z scores without the long tail that two rare events give by coinciding.

        This is the signed root of the deviance of a Poisson count that is as skewed.
        """
        skewness = np.outer(self.skewness, self.skewness) / np.sqrt(self.observations + 1)
        excess = np.maximum(z * skewness, 1e-4)
        return z * np.sqrt(2 * ((1 + excess) * np.log1p(excess) - excess)) / excess
