"""From a table of observations to distances: the transforms, and the checks around them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..support.errors import InputError, check_choice
from .graph import Preprocessing
from .metrics import METRICS, column_means, pair_distances, standardized
from .names import NodeSet, drop_advice
from .pairs import Floats
from .reading import Reading, counted, listing, quoted

# A spread below this share of a column's size is rounding error.
_CONSTANT = 1e-12
_DROP_EMPTY = ", or from just the graphs where that is so with --drop-empty (drop_empty=True)"


def _refuse_nodes(bad: Any, nodes: NodeSet, problem: str, other: str = "") -> None:
    if bad.any():
        names = [nodes.names[at] for at in np.flatnonzero(bad)]
        raise InputError(
            f"{nodes.origin}: {listing(names)} {'is' if len(names) == 1 else 'are'} {problem}. "
            f"Leave {'it' if len(names) == 1 else 'them'} out with {drop_advice(names)}{other}."
        )


def is_flat(values: Floats) -> np.ndarray:
    """Tell of each column whether it is empty or constant."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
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
    missing = np.isnan(values)
    _refuse_nodes(missing.all(axis=0), nodes, "empty", _DROP_EMPTY)
    if (infinite := np.isinf(values)).any():
        problem = f"infinite somewhere (first at observation {infinite.any(axis=1).argmax() + 1})"
        _refuse_nodes(infinite.any(axis=0), nodes, problem, ", or leave those cells blank")
    if len(values) > 1:
        _check_varies(values, nodes)
    if missing.any():
        holed = [nodes.names[at] for at in np.flatnonzero(missing.any(axis=0))]
        reading.note(
            "missing",
            f"{nodes.origin} has {counted(int(missing.sum()), 'missing value')} (in "
            f"{listing(holed)}). Each pair's distance uses the observations that both nodes have.",
        )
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
