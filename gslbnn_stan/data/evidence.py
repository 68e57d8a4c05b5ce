"""Each pair's z score, given the likely neighbours of its two ends and any common factor.

Conditioning on all other nodes wastes observations, and cannot be done with more nodes than rows.
So each node is regressed on the others, each under a ridge that is lighter for a likelier
neighbour. Scores and neighbours then update each other, as in expectation propagation.

Saved fits score new signals again, so a change here changes their predictions.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..io.reading import check_free_memory
from ..support import Floats
from ..support.errors import InputError
from ..support.parallel import serial_blas, thread_map
from .graph import Evidence, Graph, flatten
from .graph_data import GraphData
from .signals import partial_correlations

FEWEST_OBSERVATIONS = 8
_ROUNDS = 12
# Measured peaks: for each cell of the largest correlation matrix, and for each pair that is kept.
_BYTES_A_CELL, _BYTES_A_PAIR = 130, 160
# A factor explains no more of a z score than this: a larger partial correlation is an edge.
_LARGEST_FACTOR_Z = 2.5
# A factor is general if its z score with the median node is over this.
_GENERAL = 3
_MOST_NEIGHBOURS = 32
_CELLS_AT_ONCE = 2**21
_IMPUTATIONS = 8
_IMPUTED_AT_ONCE = 2**22
# In standard errors. A node whose autocorrelations stay below this is taken to have none.
_CLEAR_OF_NOISE = 3.5
_PAIRS_EXAMINED = 100


def with_evidence(data: GraphData) -> GraphData:
    """Return the data with each graph's evidence, or refuse graphs that cannot have any."""
    lacking = [graph for graph in data if graph.evidence is None]
    if not lacking:
        return data
    for graph in lacking:
        _check_signals(graph)
    largest = max(graph.size for graph in lacking)
    needed = _BYTES_A_CELL * largest**2 + _BYTES_A_PAIR * int(data.offsets[-1])
    check_free_memory(f"The evidence on {data.offsets[-1]:,} pairs", needed)

    def scored(graph: Graph) -> Graph:
        return replace(graph, evidence=graph.evidence or evidence_of(np.asarray(graph.signals)))

    with serial_blas():
        graphs = thread_map(scored, data, at_most=1, stage="Scoring pairs")
    return replace(data, graphs=tuple(graphs))


def has_signals(data: GraphData) -> bool:
    """Tell whether `with_evidence` has something to work from in every graph."""
    return all(
        graph.evidence or (graph.signals is not None and len(graph.signals) >= FEWEST_OBSERVATIONS)
        for graph in data
    )


def _check_signals(graph: Graph) -> None:
    if graph.signals is None:
        raise InputError(
            "The evidence on each pair needs the signals: distances alone do not tell how noisy "
            "they are. Give --signals, or use `gslbnn learn`."
        )
    if len(graph.signals) < FEWEST_OBSERVATIONS:
        raise InputError(
            f"Graph {graph.name!r} has {len(graph.signals)} observations, and the evidence on its "
            f"pairs needs {FEWEST_OBSERVATIONS}. Are the nodes in rows (--nodes-in-rows)?"
        )


def evidence_of(signals: Floats) -> Evidence:
    """Return the evidence in observations × nodes, where NaN is a gap."""
    scores, correlation = rank_correlations(signals)
    # Keeps the regressions sound where one node is a copy, or a sum, of others.
    correlation += np.eye(len(correlation)) / len(signals)
    loadings, seen = _first_factor(correlation), ~np.isnan(signals)
    best = _Search(scores, seen, correlation, np.zeros_like(loadings))
    # Neighbours can stand in for a factor, and the other way round, so both are tried in full.
    is_general = np.median(np.abs(loadings)) * np.sqrt(np.median(best.observations)) > _GENERAL
    if is_general:
        rival = _Search(scores, seen, correlation, loadings)
        count = np.median(np.minimum(best.observations, rival.observations))
        best = max(best, rival, key=lambda search: search.merit(count))

    # Which way round an item is scored is arbitrary, so a general factor decides, unless the
    # nodes as they were given agree better. Centring makes the given signs matter.
    signs = np.where(flatten(np.outer(loadings, loadings)) < 0, -1.0, 1.0)
    turned = is_general and not is_centred(signals) and best.links @ signs > best.links.sum()
    factor_z = _factor_partials(best.loadings) * np.sqrt(best.observations)
    return Evidence(
        z=best.z,
        observations=best.observations,
        factor_z=np.clip(factor_z, -_LARGEST_FACTOR_Z, _LARGEST_FACTOR_Z),
        orientation=signs if turned else np.ones(len(signs)),
        partial_correlation=np.nan_to_num(partial_correlations(signals)),
        correlation=flatten(correlation),
    )


class _Search:
    """The scores and the neighbours at which they agree, under a factor with these loadings."""

    def __init__(
        self, scores: Floats, seen: np.ndarray, correlation: Floats, loadings: Floats
    ) -> None:
        size, counts, noise = len(correlation), seen.sum(axis=0), SamplingNoise.of(scores, seen)
        shares, variances = np.zeros((2, size, size))
        for step in range(_ROUNDS):
            fitted = Regressions(correlation, variances, loadings, len(scores) // 4)
            if step == _ROUNDS // 2:
                noise = SamplingNoise.of(fitted.residuals(scores), seen)
            left = np.maximum(1 - fitted.used / counts[:, None], 0)
            freedom = np.maximum(noise.observations * left - 3, 0)
            z = np.arctanh(fitted.partial) * np.sqrt(freedom)
            z = noise.normalised((z + z.T) / 2)
            # A neighbour keeps this share of its slope: its chance, times what a wide slab leaves.
            kept = rough_chance(z, 0.5 / size) * (1 - 1 / np.maximum(z**2, 10))
            np.fill_diagonal(kept, 0)
            shares = (shares + kept) / 2
            variances = shares / (1 - shares) / fitted.unexplained
        self.loadings, self.z = loadings, flatten(z)
        self.observations = flatten(freedom + freedom.T) / 2
        #: Each pair's chance of being neighbours, with its sign.
        self.links = np.sign(self.z) * flatten(shares)
        self._unexplained = np.log(fitted.residual_variances).sum()
        self._regressors = np.diag(fitted.used).sum()

    def merit(self, observations: float) -> float:
        """Return the log likelihood, less for each regressor what a neighbour must bring."""
        price = np.log(2 * len(self.loadings)) / 0.8
        return -observations * self._unexplained / 2 - price * self._regressors


def _first_factor(correlation: Floats) -> Floats:
    """Return each node's loading, as probabilistic principal components estimate it."""
    values, vectors = np.linalg.eigh(correlation)
    return vectors[:, -1] * np.sqrt(values[-1] - values[:-1].mean())


def rough_chance(z: Floats, prior_odds: Floats | float) -> Floats:
    """Return the probability of an effect, as if effects had z scores of variance 5."""
    return expit(np.log(prior_odds) + 0.4 * z**2)


def _factor_partials(loadings: Floats) -> Floats:
    """Return the partial correlations that one factor gives to nodes with no other link."""
    ratios = loadings / np.sqrt(np.maximum(1 - loadings**2, 0.05))
    scaled = ratios / np.sqrt(1 + ratios @ ratios - ratios**2)
    return flatten(np.outer(scaled, scaled))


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


def unit_diagonal(matrix: Floats) -> Floats:
    """Return a covariance matrix's correlations."""
    roots = np.sqrt(np.maximum(np.diag(matrix), 1e-12))
    return matrix / roots / roots[:, None]


def rank_correlations(signals: Floats) -> tuple[Floats, Floats]:
    """Return the signals' normal scores, with any gaps filled in, and their correlations."""
    if not is_centred(signals):
        return _score_correlations(signals)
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
    scores, correlation = _score_correlations(signals)
    noise = 1 / np.sqrt(precisions.sum() * np.nanvar(signals, axis=0))
    return scores, unit_diagonal(correlation + np.outer(noise, noise))


def _score_correlations(signals: Floats) -> tuple[Floats, Floats]:
    return fill_gaps(normal_scores(signals), np.isnan(signals))


def fill_gaps(scores: Floats, gaps: np.ndarray) -> tuple[Floats, Floats]:
    """Return centred scores (0 at the gaps) scaled and filled in, and their correlations."""
    scores /= np.sqrt(
        np.maximum((scores**2).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1), 1e-12)
    )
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
        for rows in np.array_split(alike, 1 + len(alike) * number**2 // _IMPUTED_AT_ONCE):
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


def normal_scores(signals: Floats) -> Floats:
    """Return each node's ranks as centred normal quantiles, which have no unit. Gaps become 0."""
    import pandas as pd
    from scipy.special import ndtri

    ranks = pd.DataFrame(signals).rank().to_numpy()
    scores = ndtri(ranks / (np.count_nonzero(~np.isnan(ranks), axis=0) + 1))
    return np.nan_to_num(scores - np.nanmean(scores, axis=0))


def lagged_correlations(scores: Floats) -> Floats:
    """Return each node's autocorrelations up to a quarter of the length, as (lags, nodes)."""
    power = np.abs(np.fft.rfft(scores, 2 * len(scores), axis=0)) ** 2
    lagged = np.fft.irfft(power, axis=0)[: max(2, len(scores) // 4)]
    return lagged[1:] / np.maximum(lagged[0], 1e-12)


def block_length(signals: Floats) -> int:
    """Return the length of a circular bootstrap's blocks, by Politis and White's (2004) rule.

    A correlation is a mean of products, which bursts of variance correlate even in white signals.
    """
    scores, rng = normal_scores(signals), np.random.default_rng(0)
    first, steps = rng.integers([[0], [1]], signals.shape[1], (2, _PAIRS_EXAMINED))
    products = scores[:, first] * scores[:, (first + steps) % signals.shape[1]]
    lagged = lagged_correlations(products - products.mean(axis=0)).mean(axis=1)
    quiet = np.abs(lagged) < 2 / np.sqrt(len(scores))
    # The lags count up to the first five in a row that could be noise, under a flat-top window.
    last = int(np.argmax(np.convolve(np.append(quiet, [True] * 5), np.ones(5), "valid") == 5))
    lags = np.arange(1, min(2 * last, len(lagged)) + 1)
    lagged = lagged[: len(lags)] * np.minimum(1, 2 - lags / max(last, 1))
    reach = 2 * (lags @ lagged) / (1 + 2 * lagged.sum())
    best = (1.5 * reach**2 * len(signals)) ** (1 / 3)
    return int(np.clip(np.ceil(best), 1, max(1, len(signals) // 4)))
