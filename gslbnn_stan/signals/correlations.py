"""From a table of signals to all that the likelihood needs: correlations, and how good they are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.graph import Sample, flatten
from ..support import Floats
from .rows import bartlett_factors, cokurtosis, is_series, shared_cycles
from .scores import TERMS, Margin

_IMPUTATIONS = 8
_IMPUTED_AT_ONCE = 2**22
# Scores that keep more of their variable's variance than this are taken to be continuous.
_CONTINUOUS = 0.99
# The standard deviation of a prior that keeps the correlation of two rare events from being -1.
_LATENT_PRIOR_SD = 0.5
# Noise of this many standard deviations hides whatever a row's mean was.
_HIDING = 10
# Sums are constant if they keep less than this share of the nodes' variance.
_ROUNDING = 1e-3
# A cubic follows growth that speeds up or levels off, which a line would leave in every node.
_TREND_DEGREE = 3
# In a shorter series, a term of the trend would take much of the persistence with it.
_ROWS_A_TERM = 20


def unit_diagonal(matrix: Floats) -> Floats:
    """Return a covariance matrix's correlations."""
    roots = np.sqrt(np.maximum(np.diag(matrix), 1e-12))
    return matrix / roots / roots[:, None]


def orthonormal_basis(regressors: Floats) -> Floats:
    """Return a basis of an intercept and these columns, whatever their units and their rank."""
    varying = regressors[:, np.ptp(regressors, axis=0) > 0]
    columns = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    axes, lengths, _ = np.linalg.svd(np.c_[np.ones(len(columns)), columns], full_matrices=False)
    return axes[:, lengths > 1e-8 * lengths[0]]


@dataclass(frozen=True)
class Scores:
    """A table's normal scores, net of its regressors and of any trend and cycles.

    Attributes
    ----------
    values : ndarray
        As (rows, nodes), with 0 at the gaps. A node's variance is 1, less what its ties lose.
    seen : ndarray
        False at the gaps.
    margins : list of Margin
        For each node with ties enough to matter, and otherwise None.
    regressors : int
        How many degrees of freedom the regression took.
    is_series : bool
    unevenness : ndarray or float
        By how much the variance of each correlation grows, if regressors govern nodes' variances.
    """

    values: Floats
    seen: np.ndarray
    margins: list[Margin | None]
    regressors: int
    is_series: bool
    unevenness: Floats | float = 1.0

    @classmethod
    def of(cls, signals: Floats, regressors: Floats | None = None, in_time: bool = False) -> Scores:
        """Score a table. Unless its rows are known to be `in_time`, find out whether they are."""
        regressors = np.empty((len(signals), 0)) if regressors is None else regressors
        if not in_time:
            scores = cls._adjusted(signals, regressors, is_series=False)
            if not is_series(signals, scores.values):
                return scores
        rows = int(np.count_nonzero(~np.isnan(signals).all(axis=1)))
        degree = min(_TREND_DEGREE, rows // _ROWS_A_TERM)
        regressors = np.c_[regressors, np.vander(np.linspace(-1, 1, len(signals)), degree + 1)]
        scores = cls._adjusted(signals, regressors, is_series=True)
        cycles = shared_cycles(scores.values)
        if not cycles.size:
            return scores
        return cls._adjusted(signals, np.c_[regressors, cycles], is_series=True)

    @classmethod
    def _adjusted(cls, signals: Floats, regressors: Floats, is_series: bool) -> Scores:
        usable = np.asarray(~np.isnan(regressors).any(axis=1) & ~np.isnan(signals).all(axis=1))
        seen = ~np.isnan(signals) & usable[:, None]
        common = orthonormal_basis(regressors[usable])
        values = np.zeros(seen.shape, order="F")
        margins: list[Margin | None] = [None] * seen.shape[1]
        for node, rows in enumerate(seen.T):
            if not rows.any():
                continue
            margin = Margin(signals[rows, node])
            basis = common if rows.sum() == len(common) else orthonormal_basis(regressors[rows])
            values[rows, node] = margin.residuals(basis)
            if 1 < len(margin.values) < _CONTINUOUS * rows.sum():
                margins[node] = margin
        # Two taxa that live in one habitat of three are only seen to vary in a third of the rows.
        variances = common.T @ values[usable] ** 2 * np.sqrt(len(common))
        variances /= np.maximum((values**2).sum(axis=0), 1e-12)
        unevenness = variances.T @ variances if common.shape[1] > 1 else 1.0
        return cls(values, seen, margins, common.shape[1], is_series, unevenness)

    @property
    def may_be_counts(self) -> bool:
        """Whether most nodes look like counts."""
        return 2 * sum(bool(each and each.may_be_counts) for each in self.margins) > len(
            self.margins
        )

    def expansions(self, as_counts: bool = False) -> Floats:
        """Return each node's `Margin.expansion`, as (nodes, terms)."""
        found = np.tile(np.eye(1, TERMS), (len(self.margins), 1))
        for node, margin in enumerate(self.margins):
            if margin is None:
                continue
            is_count = as_counts and margin.may_be_counts
            if is_count or margin.reliability < _CONTINUOUS:
                # Where regressors push answers towards one end, those show less of the rest.
                kept = np.mean(self.values[self.seen[:, node], node] ** 2) / margin.reliability
                own = margin.count_expansion() if is_count else margin.expansion()
                found[node] = own * np.sqrt(np.clip(kept, 0.1, 1))
        return found


def lost_mean(signals: Floats, were_centred: bool = False) -> Floats:
    """Return `Sample.lost_mean`, which is zero unless the rows all add up to the same."""
    sums = np.nansum(signals, axis=1)[~np.isnan(signals).all(axis=1)]
    if not were_centred and sums.var() > _ROUNDING * np.nanvar(signals, axis=0).sum():
        return np.zeros(signals.shape[1])
    if not were_centred and np.nanmin(signals) >= 0:
        # Shares have lost a common multiplier, which is a mean of their logarithms.
        signals = np.log(np.maximum(signals, signals[signals > 0].min() / 2))
    sds = np.nanstd(signals, axis=0)
    return _HIDING * np.median(sds) / sds


def summarise(scores: Scores, hiding: Floats, as_counts: bool = False) -> Sample:
    """Return the sample that these scores make, given its `lost_mean`."""
    weights = scores.seen.astype(np.float32)
    overlap = (weights.T @ weights).astype(float)
    filled, correlation = fill_gaps(scores.values, ~scores.seen)

    # The ridge is the size of the eigenvalues' noise. Without it the residuals would be too tame.
    ridge = np.sqrt(len(correlation) / len(filled)) * np.eye(len(correlation))
    precision = np.linalg.inv(correlation + np.outer(hiding, hiding) + ridge)
    inflation: Floats | float = cokurtosis(filled @ precision * scores.seen, overlap)
    if scores.is_series:
        inflation = inflation * bartlett_factors(scores.values, scores.values)
    inflation = np.maximum(inflation, scores.unevenness)
    observations = np.maximum(overlap - scores.regressors, 0) / inflation

    expansions = scores.expansions(as_counts)
    noise = 1 - expansions[:, 0] ** 2
    if noise.any():
        correlation = _linearised(correlation, expansions, observations)
    return Sample(
        flatten(correlation), flatten(observations), noise, hiding, scores.is_series, as_counts
    )


def _linearised(correlation: Floats, expansions: Floats, observations: Floats) -> Floats:
    """Return the correlations that the scores would have if they were their variables plus noise.

    The variables' own, the polychoric correlations, come from inverting Mehler's formula.
    """
    latent = np.zeros(correlation.shape)
    penalty = 1 / (_LATENT_PRIOR_SD**2 * np.maximum(observations, 1))
    is_coarse = expansions[:, 0] < 1
    penalty *= is_coarse & is_coarse[:, None]
    for _ in range(12):
        # Horner's rule gives the scores' correlation, and its slope in the latent one.
        value = np.zeros(latent.shape)
        slope = np.zeros(latent.shape)
        for terms in expansions.T[::-1]:
            value += np.outer(terms, terms)
            slope = slope * latent + value
            value *= latent
        step = (slope * (correlation - value) - penalty * latent) / (slope**2 + penalty)
        latent = np.clip(latent + np.clip(step, -0.25, 0.25), -0.99, 0.99)
    first = expansions[:, 0]
    matrix = np.where(is_coarse | is_coarse[:, None], latent * np.outer(first, first), correlation)
    np.fill_diagonal(matrix, 1)
    variances, axes = np.linalg.eigh(matrix)
    return unit_diagonal((axes * np.maximum(variances, 0)) @ axes.T)


def fill_gaps(scores: Floats, gaps: np.ndarray) -> tuple[Floats, Floats]:
    """Return centred scores (0 at the gaps) scaled and filled in, and their correlations."""
    variances = np.einsum("ri,ri->i", scores, scores) / np.maximum((~gaps).sum(axis=0), 1)
    scores = scores / np.sqrt(np.maximum(variances, 1e-12))
    correlation = unit_diagonal(scores.T @ scores)
    np.fill_diagonal(correlation, 1)
    for _ in range(_IMPUTATIONS if gaps.any() else 0):
        correlation = _impute(scores, gaps, correlation)
    return scores, correlation


def _impute(scores: Floats, gaps: np.ndarray, correlation: Floats) -> Floats:
    """Take a step of EM: fill the gaps in place, and return the new correlations.

    Correlations from each pair's own overlap would contradict each other, which looks like edges.
    """
    count, size = scores.shape
    ridge = size / count * gaps.mean() + (size / count) ** 2 / 4 + 1 / count
    precision = np.linalg.inv(correlation + ridge * np.eye(size)) * (1 + ridge)
    scores[gaps] = 0
    pull = scores @ precision
    missing = gaps.sum(axis=1)
    uncertainty = np.zeros(size * size)
    # An empty row says nothing, and stays empty.
    for number in np.unique(missing[(missing > 0) & (missing < size)]):
        alike = np.flatnonzero(missing == number)
        for rows in np.array_split(alike, 1 + len(alike) * number**2 // _IMPUTED_AT_ONCE):
            nodes = np.nonzero(gaps[rows])[1].reshape(-1, number)
            cells = nodes[:, :, None] * size + nodes[:, None, :]
            covariance = np.linalg.inv(precision.ravel()[cells])
            places = rows[:, None], nodes
            scores[places] = -np.einsum("rij,rj->ri", covariance, pull[places])
            np.add.at(uncertainty, cells, covariance)
    return unit_diagonal(scores.T @ scores + uncertainty.reshape(size, size))
