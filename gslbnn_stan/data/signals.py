"""From a table of observations, which may have gaps, to distances between its columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..io.cells import drop_advice
from ..io.reading import Reading
from ..support import Floats
from ..support.errors import InputError, check_choice, counted, listing, quoted
from ..support.parallel import serial_blas
from .checks import NodeSet
from .graph import Preprocessing, flatten, to_square

# A spread below this share of a column's size is rounding error.
_CONSTANT = 1e-12
_DROP_EMPTY = ", or from just the graphs where that is so with --drop-empty (drop_empty=True)"
METRICS = ("sqeuclidean", "correlation", "abs-correlation", "partial-correlation")
# Matrix products are fast but cancel: results below this share of their terms are redone.
_CANCELLED = 1e-6
_CELLS_PER_BLOCK = 2_000_000
# A node with distances to at most this share of the others cannot be placed.
_FEW_PARTNERS = 0.2
_MOST_IMPUTED = 1 / 3


def _refuse_nodes(bad: Any, nodes: NodeSet, problem: str, other: str = "") -> None:
    if bad.any():
        names = [nodes.names[at] for at in np.flatnonzero(bad)]
        raise InputError(
            f"{nodes.origin}: {listing(names)} {'is' if len(names) == 1 else 'are'} {problem}. "
            f"Leave {'it' if len(names) == 1 else 'them'} out with {drop_advice(names)}{other}."
        )


def is_flat(values: Floats) -> np.ndarray:
    """Tell of each column whether it is empty or constant."""
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    return ~(high - low > _CONSTANT * np.maximum(np.abs(low), np.abs(high))) & ~np.isinf(high - low)


def _check_varies(values: Floats, nodes: NodeSet, when: str = "") -> None:
    problem = f"constant{when}, which says nothing about edges"
    _refuse_nodes(is_flat(values), nodes, problem, "" if when else _DROP_EMPTY)


def _log(values: Floats, nodes: NodeSet, shift: int = 0) -> Floats:
    bad = values <= -shift
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        names = [nodes.names[at] for at in np.flatnonzero(bad.any(axis=0))]
        remedy = "'log1p'" if np.nanmin(values) == 0 else "'difference' or 'rank'"
        if 2 * len(names) < len(nodes) and len(nodes) - len(names) >= 3:
            remedy += f", or {drop_advice(names)}"
        raise InputError(
            f"{nodes.origin}: {listing(names)} {'is' if len(names) == 1 else 'are'} not always "
            f"{'above -1' if shift else 'positive'}, as a logarithm needs "
            f"({quoted(nodes.names[column])} is {values[row, column]:g} at observation {row + 1})."
            f" Instead, use the transform {remedy}."
        )
    return np.log1p(values) if shift else np.log(values)


def _difference(values: Floats, nodes: NodeSet) -> Floats:
    if len(values) < 2:
        raise InputError(f"{nodes.origin} has one observation left; a difference needs two.")
    return np.diff(values, axis=0)


def _rank(values: Floats, nodes: NodeSet) -> Floats:
    import pandas as pd

    # As shares, so that nodes and graphs with fewer observations stay on one scale.
    ranks = pd.DataFrame(values).rank().to_numpy()
    return ranks / (np.count_nonzero(~np.isnan(values), axis=0) + 1)


def _standardize(values: Floats, nodes: NodeSet) -> Floats:
    _check_varies(values, nodes, " before 'standardize'")
    return standardized(values)


def _center(values: Floats, nodes: NodeSet) -> Floats:
    return values - column_means(values.T)[:, None]


def _clr(values: Floats, nodes: NodeSet) -> Floats:
    _refuse_nodes((values < 0).any(axis=0), nodes, "negative somewhere, as no share of a whole is")
    # Yoon, Gaynanova and Müller's (2019) modified form: zeros stay tied, below all the rest. A
    # pseudo-count would give them each observation's own mean, and so link all the rare nodes.
    with np.errstate(invalid="ignore"):
        ratios = _center(np.log(np.where(values > 0, values, np.nan)), nodes)
    return np.where(values == 0, np.nanmin(ratios) - 1, ratios)


TRANSFORMS: dict[str, Callable[[Floats, NodeSet], Floats]] = {
    "log": _log,
    "log1p": lambda values, nodes: _log(values, nodes, 1),
    "difference": _difference,
    "log-returns": lambda values, nodes: _difference(_log(values, nodes), nodes),
    "rank": _rank,
    "standardize": _standardize,
    "center": _center,
    "clr": _clr,
}


def check_preprocessing(transforms: str | Iterable[str] | None, metric: str) -> Preprocessing:
    """Return the transforms (a list, or text with commas) and the metric, if they are known."""
    if isinstance(transforms, str):
        transforms = [word.strip() for word in transforms.split(",") if word.strip()]
    if not isinstance(transforms, Iterable | None):
        check_choice("transform", transforms, TRANSFORMS)
    steps = () if transforms is None else tuple(transforms)
    for step in steps:
        check_choice("transform", step, TRANSFORMS)
    check_choice("metric", metric, METRICS)
    return Preprocessing(steps, metric)


def signal_distances(
    values: Floats, nodes: NodeSet, preprocessing: Preprocessing, reading: Reading
) -> tuple[Floats, Floats]:
    """Return observations × nodes after the transforms, and the distances between its columns."""
    _check_not_a_matrix(values, nodes)
    _refuse_nodes(np.isnan(values).all(axis=0), nodes, "empty", _DROP_EMPTY)
    infinite = np.isinf(values)
    if infinite.any():
        problem = f"infinite somewhere (first at observation {infinite.any(axis=1).argmax() + 1})"
        _refuse_nodes(infinite.any(axis=0), nodes, problem, ", or leave those cells blank")
    if len(values) > 1:
        _check_varies(values, nodes)
    for step in preprocessing.transforms:
        values = TRANSFORMS[step](values, nodes)
        _refuse_nodes(np.isnan(values).all(axis=0), nodes, f"empty after {step!r}")
    if preprocessing.metric != "sqeuclidean":
        if len(values) < 3:
            raise InputError(
                f"{nodes.origin} has {counted(len(values), 'observation')} after the "
                "transforms, and a correlation needs 3. Use the metric 'sqeuclidean'."
            )
        _check_varies(values, nodes, " after the transforms")
    return values, pair_distances(values, preprocessing.metric, nodes, reading)


def _check_not_a_matrix(values: Floats, nodes: NodeSet) -> None:
    if len(values) != len(nodes):
        return
    finite = np.abs(values[np.isfinite(values)])
    tolerance = 1e-6 * np.median(finite) if finite.size else 0.0
    if np.allclose(values, values.T, rtol=1e-4, atol=tolerance, equal_nan=True):
        raise InputError(
            f"{nodes.origin} is a square symmetric table, so it holds distances or correlations "
            "and not signals. Give distances with --distances (in Python, "
            "GraphData.from_distances); turn a correlation r into 1 - r first."
        )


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
        totals = flatten(squares[:, None] + squares)
        overlaps = np.array(len(values))
    else:
        shifted = np.where(seen, values - column_means(values.T)[:, None], 0)
        weights = seen.astype(float)
        squares = (shifted**2).T @ weights
        totals = flatten(squares + squares.T)
        overlaps = flatten(weights.T @ weights)
    sums = totals - 2 * flatten(shifted.T @ shifted)
    cancelled = np.flatnonzero(sums < _CANCELLED * totals)
    if cancelled.size:
        first, second = (ends[cancelled] for ends in np.triu_indices(values.shape[1], 1))
        step = max(1, _CELLS_PER_BLOCK // len(values))
        for start in range(0, cancelled.size, step):
            block = slice(start, start + step)
            gaps = values[:, first[block]] - values[:, second[block]]
            sums[cancelled[block]] = np.nansum(gaps**2, axis=0)
    return sums / overlaps


def _correlations(values: Floats) -> Floats:
    scores = standardized(values)
    seen = ~np.isnan(values)
    if seen.all():
        return flatten(scores.T @ scores) / len(scores)
    scores[~seen] = 0
    weights = seen.astype(float)
    overlaps = weights.T @ weights
    sums = scores.T @ weights
    squares = (scores**2).T @ weights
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
    size = values.shape[1]
    known = ~np.isnan(correlations)
    squares = np.nan_to_num(standardized(values)) ** 2
    seen = (~np.isnan(values)).astype(float)
    overlaps = flatten(seen.T @ seen)[known]
    signal = correlations[known] ** 2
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
    reading.note(
        "imputed",
        f"{nodes.origin} has {what}. Each gets an imputed distance (the mean of its two nodes' "
        "median distances). Predictions mark them as not observed, and never select them.",
    )


def unobserved_pairs(values: Floats, metric: str) -> np.ndarray | None:
    """Tell of each pair whether it has too few observations for the metric. None if all have."""
    seen = (~np.isnan(values)).astype(np.float32)
    if seen.all():
        return None
    lacking = flatten(seen.T @ seen) < (1 if metric == "sqeuclidean" else 3)
    return lacking if lacking.any() else None
