"""Every node's regression on its neighbours, and the partial correlations that these give."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats
from ..support.parallel import thread_map

_MOST_NEIGHBOURS = 32
_CELLS_AT_ONCE = 2**21


class Regressions:
    """Each node's ridge regression on its likeliest neighbours, and on the common factor.

    Parameters
    ----------
    correlation : ndarray
    variances : ndarray
        At (i, j), the inverse of the ridge on j in the regression of i.
    loadings : ndarray
        They weigh the nodes into the factor's score. A pair is left out of its own. Zeros mean
        that there is no factor.
    most : int
        The most neighbours that the observations can bear.

    Attributes
    ----------
    partial : ndarray
        At (i, j), their correlation given the neighbours of i other than j.
    unexplained : ndarray
        At (i, j), the variance of j given the same.
    used : ndarray
        At (i, j), the degrees of freedom that those take.
    residual_variances : ndarray
        Of each node, with the ridge's penalty.
    """

    def __init__(self, correlation: Floats, variances: Floats, loadings: Floats, most: int) -> None:
        size = len(correlation)
        count = int(np.clip((variances > 0.01).sum(axis=1).max(), 1, min(most, _MOST_NEIGHBOURS)))
        self._neighbours = np.argpartition(-variances, count - 1, axis=1)[:, :count].copy()
        self._roots = np.sqrt(np.take_along_axis(variances, self._neighbours, axis=1))
        self._correlation, self._loadings = correlation, loadings
        self._with_score = correlation @ loadings
        self.partial, self.unexplained, self.used = np.empty((3, size, size))
        self.residual_variances, self._score_slopes = np.empty((2, size))
        self._slopes = np.empty((size, count))
        thread_map(
            self._fit, np.array_split(np.arange(size), 1 + size**2 * count // _CELLS_AT_ONCE)
        )

    def _fit(self, nodes: np.ndarray) -> None:
        own, roots, rows = self._neighbours[nodes], self._roots[nodes], np.arange(len(nodes))
        loadings, weight = self._loadings, self._loadings[nodes, None]
        across, across_f = self._correlation[own] * roots[:, :, None], self._with_score[own] * roots
        among = np.take_along_axis(across, own[:, None, :], axis=2) * roots[:, None, :]
        inverse = np.linalg.inv(among + np.eye(own.shape[1]))
        slopes, slopes_f = inverse @ across, np.einsum("ikl,il->ik", inverse, across_f)
        slopes_i = slopes[rows, :, nodes]
        slopes_j = np.take_along_axis(slopes, own[:, :, None], axis=2)[:, :, 0]

        # The covariances of a node i, any other j and the score f, given the neighbours of i.
        ij = self._correlation[nodes] - np.einsum("ik,ikj->ij", slopes_i, across)
        jj = np.diag(self._correlation) - np.einsum("ikj,ikj->ij", across, slopes)
        jf = self._with_score - np.einsum("ik,ikj->ij", slopes_f, across)
        ii, fi = ij[rows, nodes, None], jf[rows, nodes, None]
        ff = loadings @ self._with_score - (across_f * slopes_f).sum(axis=1, keepdims=True)

        i_rest = fi - weight * ii
        rest = np.maximum(ff - weight * (fi + i_rest), 1e-9)
        self.residual_variances[nodes] = np.maximum(ii - i_rest**2 / rest, 1e-9)[:, 0]
        self._score_slopes[nodes] = on_score = (i_rest / rest)[:, 0]
        own_part = slopes_f - weight * slopes_i
        self._slopes[nodes] = (slopes_i - on_score[:, None] * own_part) * roots

        # Where j is itself a neighbour, give back what it explained.
        penalised, at = np.einsum("ikk->ik", inverse), (rows[:, None], own)
        used = loadings.any() + (1 - penalised).sum(axis=1, keepdims=True)
        ii, fi, ff, used = (np.repeat(each, len(loadings), axis=1) for each in (ii, fi, ff, used))
        used[at] -= 1 - penalised
        for covariance, first, second in (
            (ii, slopes_i, slopes_i),
            (ij, slopes_i, slopes_j),
            (jj, slopes_j, slopes_j),
            (fi, slopes_i, slopes_f),
            (jf, slopes_j, slopes_f),
            (ff, slopes_f, slopes_f),
        ):
            covariance[at] += first * second / penalised

        # Then condition on the score of all the other nodes.
        i_rest, j_rest = fi - weight * ii - loadings * ij, jf - weight * ij - loadings * jj
        rest = np.maximum(ff - weight * (fi + i_rest) - loadings * (jf + j_rest), 1e-9)
        ii, jj = np.maximum(ii - i_rest**2 / rest, 1e-9), np.maximum(jj - j_rest**2 / rest, 1e-9)
        partial = _bounded((ij - i_rest * j_rest / rest) / np.sqrt(ii * jj))
        partial[rows, nodes] = 0
        self.partial[nodes], self.unexplained[nodes], self.used[nodes] = partial, jj, used

    def residuals(self, scores: Floats) -> Floats:
        """Return what each node's regression leaves of its observations."""
        slopes = np.outer(self._score_slopes, self._loadings)
        np.fill_diagonal(slopes, 0)
        slopes[np.arange(len(slopes))[:, None], self._neighbours] += self._slopes
        return scores - scores @ slopes.T


def _bounded(correlations: Floats) -> Floats:
    return np.clip(correlations, -0.999, 0.999)
