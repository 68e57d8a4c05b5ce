"""Distances between the columns of a table that may have holes."""

from __future__ import annotations

import numpy as np

from ..support.errors import InputError
from ..support.parallel import serial_blas
from .names import NodeSet, drop_advice
from .pairs import Floats, flatten, to_square
from .reading import Reading, counted, listing

METRICS = ("sqeuclidean", "correlation", "abs-correlation", "partial-correlation")

# Matrix products are fast but cancel: results below this share of their terms are redone.
_CANCELLED = 1e-6
_CELLS_PER_BLOCK = 2_000_000
# A node with distances to at most this share of the others cannot be placed.
_FEW_PARTNERS = 0.2
_MOST_IMPUTED = 1 / 3


def column_means(values: Floats) -> Floats:
    """Return each column's mean over what is observed, and NaN for an empty column."""
    seen = ~np.isnan(values)
    return values.sum(axis=0, where=seen) / seen.sum(axis=0)


def standardized(values: Floats) -> Floats:
    """Return the columns with mean 0 and standard deviation 1."""
    centred = values - column_means(values)
    # Scaling first keeps the squares of huge and tiny values representable.
    centred /= np.fmax.reduce(np.abs(centred))
    centred /= np.sqrt(column_means(centred**2))
    return centred


def pair_distances(values: Floats, metric: str, nodes: NodeSet, reading: Reading) -> Floats:
    """Return the flattened distances, each from the observations that both nodes have."""
    with serial_blas():
        if metric == "sqeuclidean":
            distances = _mean_squared_differences(values)
        else:
            correlations = np.clip(_correlations(values), -1, 1)
            if metric == "partial-correlation":
                correlations = _partial(correlations, values)
            distances = 1 - (correlations if metric == "correlation" else np.abs(correlations))
    if np.isnan(values).any() and np.isnan(distances).any():
        _impute(distances, nodes, reading)
    return distances


def _mean_squared_differences(values: Floats) -> Floats:
    seen = ~np.isnan(values)
    # Shifting an observation changes no difference. The median keeps whole numbers' ties exact.
    if seen.all():
        shifted = values - np.median(values, axis=1, keepdims=True)
        squares = np.einsum("ij,ij->j", shifted, shifted)
        totals, overlaps = flatten(squares[:, None] + squares), np.array(len(values))
    else:
        shifted = np.where(seen, values - column_means(values.T)[:, None], 0)
        weights = seen.astype(float)
        squares = (shifted**2).T @ weights
        totals, overlaps = flatten(squares + squares.T), flatten(weights.T @ weights)
    sums = totals - 2 * flatten(shifted.T @ shifted)
    doubtful = np.flatnonzero(sums < _CANCELLED * totals)
    if doubtful.size:
        first, second = (ends[doubtful] for ends in np.triu_indices(values.shape[1], 1))
        step = max(1, _CELLS_PER_BLOCK // len(values))
        for start in range(0, doubtful.size, step):
            block = slice(start, start + step)
            gaps = values[:, first[block]] - values[:, second[block]]
            sums[doubtful[block]] = np.nansum(gaps**2, axis=0)
    return sums / overlaps


def _correlations(values: Floats) -> Floats:
    scores, seen = standardized(values), ~np.isnan(values)
    if seen.all():
        return flatten(scores.T @ scores) / len(scores)
    scores[~seen] = 0
    weights = seen.astype(float)
    overlaps, sums, squares = weights.T @ weights, scores.T @ weights, (scores**2).T @ weights
    spreads = squares - sums**2 / overlaps
    # Two points always correlate perfectly, and a node that is constant on the overlap not at all.
    spreads[(overlaps < 3) | (spreads <= 1e-12 * squares)] = np.nan
    return flatten((scores.T @ scores - sums * sums.T / overlaps) / np.sqrt(spreads * spreads.T))


def partial_correlations(values: Floats) -> Floats:
    """Return the flattened, signed partial correlations; NaN where a pair has no correlation."""
    with serial_blas(), np.errstate(all="ignore"):
        return _partial(np.clip(_correlations(values), -1, 1), values)


def _partial(correlations: Floats, values: Floats) -> Floats:
    """Invert the correlations after Schäfer and Strimmer's (2005) shrinkage towards zero."""
    size, known = values.shape[1], ~np.isnan(correlations)
    squares, seen = np.nan_to_num(standardized(values)) ** 2, (~np.isnan(values)).astype(float)
    overlaps, signal = flatten(seen.T @ seen)[known], correlations[known] ** 2
    noise = (flatten(squares.T @ squares)[known] / overlaps - signal) / (overlaps - 1)
    # Short of 1, so that weak data still rank their pairs.
    shrinkage = np.clip(np.nan_to_num(noise.sum() / signal.sum()), 1e-6, 0.99)
    spectrum, axes = np.linalg.eigh(to_square(np.nan_to_num(correlations), size, diagonal=1))
    # Correlations from different overlaps can contradict each other, as negative eigenvalues.
    inverse = 1 / ((1 - shrinkage) * np.maximum(spectrum, 0) + shrinkage)
    if len(values) > size:
        # An exact constraint, such as `center` leaves, would tie every node to every other.
        inverse[np.abs(spectrum) < 1e-10] = 0
    precision = (axes * inverse) @ axes.T
    roots = np.sqrt(np.diagonal(precision))
    return np.where(known, np.clip(flatten(-precision / roots / roots[:, None]), -1, 1), np.nan)


def _impute(distances: Floats, nodes: NodeSet, reading: Reading) -> None:
    square = to_square(distances, len(nodes), diagonal=np.nan)
    partners = np.count_nonzero(~np.isnan(square), axis=1)
    lonely = [
        nodes.names[at] for at in np.flatnonzero(partners <= _FEW_PARTNERS * (len(nodes) - 1))
    ]
    if lonely:
        raise InputError(
            f"{nodes.origin}: the observations of {listing(lonely)} overlap with those of almost "
            f"no other node, so distances cannot be computed. Use {drop_advice(lonely)}."
        )
    unknown = np.flatnonzero(np.isnan(distances))
    shown = ", ".join(nodes.pair(at) for at in unknown[:5]) + (", ..." if unknown.size > 5 else "")
    what = f"{counted(unknown.size, 'pair')} never observed together, or too seldom: {shown}"
    if unknown.size > _MOST_IMPUTED * distances.size:
        raise InputError(
            f"{nodes.origin} has {what}. That is too many to impute. Make a separate graph of "
            "each set of nodes that was observed together."
        )
    typical = np.nanmedian(square, axis=1)
    distances[unknown] = flatten(typical[:, None] + typical)[unknown] / 2
    reading.warn(
        "imputed",
        f"{nodes.origin} has {what}. Each gets an imputed distance (the mean of its two nodes' "
        "median distances), so its prediction rests on no evidence of its own.",
    )
