"""Each graph's own estimate of each pair's strength, with its sampling variance.

The pooled data choose one conditioning set for each pair, so every graph estimates the same thing.
Nothing is shrunk, since short and long recordings would then differ. Variances come from each
estimate's influence series, which allows for ordinal answers, bursts and autocorrelation.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..data.subjects import shared_nodes
from ..io.cells import NO_NAME
from ..io.reading import check_free_memory
from ..signals.correlations import fill_gaps, unit_diagonal
from ..signals.evidence import FEWEST_OBSERVATIONS, scores_of
from ..signals.lags import following_rows, with_past
from ..signals.rows import block_length
from ..support import Floats, Ints
from ..support.errors import InputError
from ..support.parallel import thread_map

# A node brings to a conditioning set at most so many neighbours, whose pooled |z| is over this.
_NEIGHBOURS, _NEIGHBOUR_Z = 12, 2.3
# A graph's regressions borrow so many rows from the pooled data. That saves degrees of freedom,
# and an error in a slope has no first-order effect on a partial correlation.
_BORROWED_ROWS = 100
# A pair is a pooled edge beyond both this strength and this z score.
_EDGE_STRENGTH, _EDGE_Z = 0.04, 3
_CELLS_AT_ONCE, _PAIRS_FOR_PAIRING = 2**18, 300


@dataclass(frozen=True)
class Estimates:
    """Fisher z transforms of partial correlations. The last pair stands for the mean edge.

    Attributes
    ----------
    values : ndarray
        As (graphs, pairs), and NaN where a graph lacks the pair.
    covariance : ndarray
        Of a typical pair's sampling errors, as (graphs, graphs).
    scale : ndarray
        Each pair's factor on that.
    pooled : ndarray
        Each pair's mean over the graphs.
    is_edge : ndarray
        Whether that is clearly not zero.
    from_noise : ndarray
        How noise in every node's measurement would change it.
    """

    values: Floats
    covariance: Floats
    scale: Floats
    pooled: Floats
    is_edge: np.ndarray
    from_noise: Floats


@dataclass(frozen=True)
class _Recording:
    """One graph's scores, on the columns of the whole study. A node that it lacks has zeros."""

    scores: np.ndarray
    seen: np.ndarray
    correlation: Floats
    block: int
    length: int
    people: np.ndarray | None

    @classmethod
    def of(
        cls, graph: Graph, places: Ints, data: GraphData, size: int, lags: int, person: str | None
    ) -> _Recording:
        if graph.signals is None:
            raise InputError("Strengths are compared from the signals. Give them, with --signals.")
        scored = scores_of(graph, data, lags)
        own = np.where(scored.seen, scored.values, np.nan)
        rows = following_rows(scored.seen, lags)
        stacked = with_past(own, rows, lags)
        columns, width = np.add.outer(size * np.arange(lags + 1), places).ravel(), size * (lags + 1)
        scores, seen = np.zeros((len(rows), width), np.float32), np.zeros((len(rows), width), bool)
        correlation, seen[:, columns] = np.zeros((width, width)), ~np.isnan(stacked)
        found = fill_gaps(np.nan_to_num(stacked), np.isnan(stacked))
        scores[:, columns], correlation[np.ix_(columns, columns)] = found
        block = 1 if lags else block_length(found[0])
        people = graph.rows[person][rows] if person else None
        return cls(scores, seen, correlation, block, int(scored.seen.any(axis=1).sum()), people)


def estimate(data: GraphData, lags: int, person: str | None) -> list[Estimates]:
    """Return the estimates of the same-time pairs, and with lags those of the lagged effects."""
    nodes, places = shared_nodes(data)
    size = len(nodes)
    check_free_memory("Comparing strengths", 60 * len(data) * (size * (1 + lags)) ** 2)
    recordings = [
        _Recording.of(*each, data, size, lags, person) for each in zip(data, places, strict=True)
    ]
    counts = np.array([each.seen.sum(axis=0) for each in recordings])
    weights = [np.minimum.outer(count, count) for count in counts]
    totals = sum(w * each.correlation for w, each in zip(weights, recordings, strict=True))
    spectrum, axes = np.linalg.eigh(totals / np.maximum(sum(weights), 1))
    count = sum(len(each.scores) / np.sqrt(each.block) for each in recordings)
    pooled = unit_diagonal((axes * (spectrum.clip(0) + (len(axes) / count) ** 2 + 1e-6)) @ axes.T)

    precision, (first, second) = np.linalg.inv(pooled).astype(float), np.triu_indices(size, 1)
    partials = -unit_diagonal(precision)
    np.fill_diagonal(partials, 0)
    noisier = -unit_diagonal(
        np.linalg.inv(pooled + np.eye(len(pooled)) * 0.3 / np.diag(precision).mean())
    )
    neighbours = _strongest(partials[:size] * np.sqrt(count))
    sets = np.hstack([neighbours[first], neighbours[second]])
    found = [
        _estimates(recordings, pooled, first, second, sets, (noisier - partials)[first, second])
    ]
    if lags:
        inverse = np.linalg.inv(pooled[size:, size:])
        slopes = pooled[:size, size:] @ inverse
        left = np.maximum(1 - (slopes * pooled[:size, size:]).sum(axis=1), 1e-6)
        z = slopes * np.sqrt(count / np.outer(left, np.diag(inverse)))
        z[np.tile(np.eye(size, dtype=bool), lags)] = np.inf
        causes = _strongest(np.pad(z, ((0, 0), (size, 0))))
        lag, target, source = np.indices((lags, size, size)).reshape(3, -1)
        past = size * (lag + 1) + source
        found.append(
            _estimates(
                recordings, pooled, target, past, causes[target], 0.0 * past, target == source
            )
        )
    return found


def _strongest(z: Floats) -> Ints:
    """Return each row's columns of largest |z|, with -1 for those that are too weak."""
    order = np.argsort(-np.abs(z), axis=1)[:, :_NEIGHBOURS]
    return np.where(np.abs(np.take_along_axis(z, order, axis=1)) > _NEIGHBOUR_Z, order, -1)


def _estimates(
    recordings: Sequence[_Recording],
    pooled: Floats,
    first: Ints,
    second: Ints,
    sets: Ints,
    from_noise: Floats,
    is_own: np.ndarray | None = None,
) -> Estimates:
    sets = np.sort(sets, axis=1)
    idle = (sets == first[:, None]) | (sets == second[:, None]) | (np.diff(sets, prepend=-1) == 0)
    sets = -np.sort(-np.where(idle, -1, sets), axis=1)
    ends, sizes = np.column_stack([first, second]), (sets >= 0).sum(axis=1)

    def of_pairs(recording: _Recording, chosen: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield some pairs, their estimates and their influence series, until all are done."""
        share = len(recording.scores) / (len(recording.scores) + _BORROWED_ROWS)
        has = recording.seen.any(axis=0)
        blend = share * recording.correlation + (1 - share) * pooled * np.outer(has, has)
        blend[np.diag_indices_from(blend)] = 1 + 1e-6
        for size in np.unique(sizes[chosen]):
            alike = chosen[sizes[chosen] == size]
            for pairs in np.array_split(
                alike, 1 + len(alike) * len(recording.scores) // _CELLS_AT_ONCE
            ):
                used = size * share * (2 - share)
                yield pairs, *_fisher_z(recording, blend, ends[pairs], sets[pairs, :size], used)

    values, variances = np.full((2, len(recordings), len(ends) + 1), np.nan)

    def fill(at: int) -> None:
        for pairs, z, influence in of_pairs(recordings[at], np.arange(len(ends))):
            values[at, pairs], variances[at, pairs] = (
                z,
                _variance(influence, recordings[at].block, sizes[pairs[0]]),
            )

    thread_map(fill, range(len(recordings)), stage="Estimating each graph")
    if is_own is not None:
        own, lengths = np.flatnonzero(is_own), np.array([[each.length] for each in recordings])
        found = np.tanh(values[:, own])
        values[:, own] = np.arctanh(np.clip(found + (4 + 6 * found) / lengths, -0.999, 0.999))
    seen = ~np.isnan(values)
    by_graph = np.nansum(variances * seen, axis=1) / np.maximum(seen.sum(axis=1), 1) + 1e-12
    ratios, weights = np.where(seen, variances / by_graph[:, None], 0), seen / by_graph[:, None]
    mean = np.nansum(weights * values, axis=0) / np.maximum(weights.sum(axis=0), 1e-12)
    is_edge = np.abs(mean) > np.maximum(
        _EDGE_STRENGTH, _EDGE_Z / np.sqrt(weights.sum(axis=0) + 1e-12)
    )
    scale = _shrunk_means(ratios, seen)

    edges = np.flatnonzero(is_edge[:-1] & (True if is_own is None else ~is_own))
    signs = np.sign(mean) / max(len(edges), 1)
    if len(edges):
        # Edges share nodes, so the variance of their mean needs the sum of their series.
        sums = [
            sum(series @ signs[pairs] for pairs, _, series in of_pairs(r, edges))
            for r in recordings
        ]
        own_variances = [
            _variance(np.c_[s], r.block)[0] for s, r in zip(sums, recordings, strict=True)
        ]
        values[:, -1] = np.where(seen, values, mean)[:, edges] @ signs[edges]
        scale[-1] = np.mean(own_variances / by_graph)
    covariance = np.diag(by_graph)
    if recordings[0].people is not None:
        some = np.unique(np.linspace(0, len(ends) - 1, _PAIRS_FOR_PAIRING).astype(int))
        series = [np.hstack([each for *_, each in of_pairs(r, some)]) for r in recordings]
        covariance = _pairing(recordings, series) * np.sqrt(np.outer(by_graph, by_graph))
    return Estimates(values, covariance, scale, mean, is_edge, np.append(from_noise, 0))


def _fisher_z(
    recording: _Recording, blend: Floats, ends: Ints, sets: Ints, used: float
) -> tuple[Floats, Floats]:
    """Return some pairs' estimates, and each row's part in their errors as (rows, pairs)."""
    among, across = blend[sets[:, :, None], sets[:, None]], blend[sets[:, :, None], ends[:, None]]
    weights = np.zeros((2, len(blend), len(ends)), np.float32)
    each = np.arange(len(ends))
    weights[:, sets, each[:, None]] = -np.linalg.solve(among, across).transpose(2, 0, 1)
    weights[[[0], [1]], ends.T, each] = 1
    residuals, seen = recording.scores @ weights, recording.seen[:, ends].all(axis=2)
    residuals *= seen
    residuals /= np.sqrt(np.einsum("erp,erp->ep", residuals, residuals) + 1e-12)[:, None]
    (one, other), count = residuals, seen.sum(axis=0)
    r, freedom = (
        np.einsum("rp,rp->p", one, other).clip(-0.999, 0.999),
        np.maximum(count - used - 3, 1),
    )
    influence = one * other - r / 2 * (one**2 + other**2)
    influence *= (np.sqrt((count + 2) / freedom) / (1 - r**2)).astype(np.float32)
    usable = count >= FEWEST_OBSERVATIONS
    return np.where(usable, np.arctanh(r) - r / (2 * freedom + 4), np.nan), influence * usable


def _variance(influence: Floats, block: int, regressors: int = 0) -> Floats:
    """Return the variance of each column's sum, under a flat-top window on its autocovariances."""
    plain, count = np.einsum("rp,rp->p", influence, influence), len(influence)
    if block == 1:
        return plain
    sums = np.concatenate([influence, influence[: 2 * block]]).cumsum(axis=0)

    def bartlett(length: int) -> Floats:
        blocks = sums[length : count + length] - sums[:count]
        return np.einsum("rp,rp->p", blocks, blocks) / length / (1 - length / count)

    variance = np.maximum(2 * bartlett(2 * block) - bartlett(block), plain / 4)
    # Each degree of freedom costs an effective observation, which is several rows.
    rows_each = max(1, variance.sum() / max(plain.sum(), 1e-12))
    return variance / max(0.5, 1 - (rows_each - 1) * (regressors + 3) / count)


def _shrunk_means(ratios: Floats, seen: np.ndarray) -> Floats:
    """Return each pair's mean ratio, shrunk towards 1 as far as its spread is noise."""
    counts = np.maximum(seen.sum(axis=0), 1)
    means = ratios.sum(axis=0) / counts
    noise = (
        (seen * (ratios - means) ** 2).sum() / max(1, seen.sum() - seen.any(axis=0).sum()) / counts
    )
    known = seen.any(axis=0)
    real = max(0, np.mean((means[known] - 1) ** 2 - noise[known])) if known.any() else 0
    return np.where(known, 1 + (means - 1) * real / (real + noise + 1e-12), 1)


def _pairing(recordings: Sequence[_Recording], series: Sequence[Floats]) -> Floats:
    """Return the correlations between graphs' errors that their shared people give."""
    people = [np.asarray(each.people) for each in recordings]
    if any(NO_NAME & set(own.tolist()) for own in people):
        raise InputError("A row has no value in the column of (1|COLUMN). Complete or remove it.")
    names, codes = np.unique(np.concatenate(people), return_inverse=True)
    totals = np.zeros((len(series), len(names), series[0].shape[1]))
    own_codes = np.split(codes, np.cumsum(list(map(len, people)))[:-1])
    for total, own, influence in zip(totals, own_codes, series, strict=True):
        np.add.at(total, own, influence / np.linalg.norm(influence))
    return np.einsum("gip,hip->gh", totals, totals) + 1e-6 * np.eye(len(series))
