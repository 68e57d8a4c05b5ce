"""Nodes that follow from others exactly: copies, totals, interpolated channels and lost rank.

Given such a node, the nodes behind it have no variance left, and their true edges vanish.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from ..io.cells import drop_advice, loose
from ..io.reading import Reading
from ..support import Floats
from ..support.errors import listing, quoted
from ..support.parallel import serial_blas

_TOTAL = re.compile(r"(.+ )?(totals?|sum|mean|average|score)( .+)?")
_ROWS_COMPARED = 1000
# A residual below this share of a node's standard deviation counts as zero.
_EXACT = 3e-4
# So does one up to this share, if the rounding of the values explains it.
_ROUNDED = 0.05
# Many skewed nodes fit each other well through their few large rows.
_ROUNDED_AMONG_MANY = 0.02
# With fewer rows to spare than this, a regression fits by chance.
_SPARE_ROWS = 5
# A node is compared only if the odds against matching any other by chance are e to this power.
_LOG_ODDS = 12
_FEW_NODES = 8
_MOST_NODES = 1000
_SMALL_TABLE = 5000
_MOST_RELATIONS = 50
_SIGNIFICANT = 6
_CONSTANT_SUM = 1e-3
# Ratings of related items can agree throughout a diary of up to so many rows.
_SHORT_DIARY = 200


@dataclass(frozen=True)
class Relation:
    """A node that is a linear function of others.

    Attributes
    ----------
    node : int
        The column that is best left out.
    others : tuple of int
    is_total : bool
        Whether it is their sum or their mean.
    """

    node: int
    others: tuple[int, ...]
    is_total: bool = False


def find_relations(values: Floats, names: Sequence[str]) -> list[Relation]:
    """Return the exact linear relations among the columns, except a constant sum of all."""
    step = max(1, len(values) // max(_ROWS_COMPARED, 2 * values.shape[1]))
    values = values[::step]
    values = np.where(np.isfinite(values), values, np.nan)
    if values.shape[1] < 3 or _distinct_rows(values) < 4:
        return []
    columns = np.flatnonzero(information(values) > _LOG_ODDS + 2 * np.log(values.shape[1]))
    complete = values[~np.isnan(values[:, columns]).any(axis=1)]
    distinct = _distinct_rows(complete[:, columns])
    # Limiting the threads takes longer than a small table does.
    with serial_blas() if values.size > _SMALL_TABLE else nullcontext():
        if len(columns) < 2:
            found = []
        elif len(columns) <= min(distinct - _SPARE_ROWS, _MOST_NODES):
            found = list(_in_full(complete, columns.tolist(), names))
            most = max(_SPARE_ROWS, _free_rows(complete[:, columns])) if found else 0
            found = [each for each in found if each.is_total or len(each.others) < most]
        else:
            found = list(_among_few(values, columns, names))
    for at in {0, values.shape[1] - 1} - {relation.node for relation in found}:
        if _is_grand_total(values, at):
            others = tuple(other for other in range(values.shape[1]) if other != at)
            found = [each for each in found if at not in each.others]
            found.append(Relation(at, others, is_total=True))
    return [each for each in found if not _is_constant_sum(values, each, found)]


def _distinct_rows(values: Floats) -> int:
    """Count the distinct rows, by hashing each to a sum of its cells with irrational weights."""
    return len(np.unique(np.nansum(values * np.sqrt(np.arange(values.shape[1]) + np.pi), axis=1)))


def _free_rows(values: Floats) -> float:
    """Return the effective number of rows, which is smaller where the series are smooth."""
    roughness = np.median(np.sum(np.diff(_scores(values), axis=0) ** 2, axis=0))
    # With a share f of all frequencies, the root of the roughness is just under twice f.
    return len(values) * (np.sqrt(roughness) / 2 if roughness < 1 else 1)


def information(values: Floats) -> Floats:
    """Return minus the log probability that each column's values fall in just their rows."""
    ordered = np.sort(values, axis=0)
    rows = np.arange(len(values))[:, None]
    starts = np.where(ordered != np.roll(ordered, 1, axis=0), rows, 0)
    # The logarithms of the places within runs of ties add up to those of the runs' factorials.
    ties = np.log(1 + rows - np.maximum.accumulate(starts, axis=0))
    return np.sum(np.log(1 + rows) - ties, axis=0, where=~np.isnan(ordered))


def _is_grand_total(values: Floats, at: int) -> bool:
    twice = 2 * values[:, at]
    is_equal = np.allclose(np.nansum(values, axis=1), twice, rtol=1e-6, atol=0)
    return bool(min(values.shape) > 3 and is_equal and np.count_nonzero(twice) > 3)


def _is_constant_sum(values: Floats, relation: Relation, found: Sequence[Relation]) -> bool:
    """Tell the one relation that the model allows for, as centred rows and shares have it."""
    rest = np.delete(values, [each.node for each in found if each is not relation], axis=1)
    rest = rest[~np.isnan(rest).all(axis=1)]
    spreads = np.nanvar(rest[:, ~np.isnan(rest).all(axis=0)], axis=0)
    terms = values[:, [relation.node, *relation.others]]
    is_constant = np.nansum(rest, axis=1).var() <= _CONSTANT_SUM * spreads.sum()
    return bool(is_constant and np.nanvar(terms, axis=0).sum() > spreads.sum() / 2)


def _scores(values: Floats) -> Floats:
    """Return centred columns of length one, with zero where a value is missing."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    centred /= np.abs(centred).max(axis=0)
    return np.nan_to_num(centred / np.linalg.norm(centred, axis=0))


def _in_full(values: Floats, columns: list[int], names: Sequence[str]) -> Iterator[Relation]:
    """Regress each column on all those before it."""
    residual_sd = np.abs(np.diag(np.linalg.qr(_scores(values[:, columns]), mode="r")))
    suspects = set(np.argsort(residual_sd)[:_MOST_RELATIONS].tolist())
    basis: list[int] = []
    for place, at in enumerate(columns):
        if residual_sd[place] > _ROUNDED:
            basis.append(at)
        elif place in suspects and np.ptp(values[:, at]):
            relation = _relation(values, at, basis, names)
            basis.append(at)
            if relation:
                basis.remove(relation.node)
                yield relation


def _among_few(values: Floats, columns: np.ndarray, names: Sequence[str]) -> Iterator[Relation]:
    """Regress each column on the few that explain it best, where there are too many for all."""
    scores = _scores(values[:, columns])
    terms = max(1, min(_FEW_NODES, len(values) // 5)) if len(columns) <= _MOST_NODES else 1
    gaps = np.isnan(values[:, columns]).mean(axis=0)
    block = max(1, 2_000_000 // (len(values) * terms + len(columns)))
    taken: set[int] = set()
    for start in range(0, len(columns), block):
        targets = np.arange(start, min(start + block, len(columns)))
        chosen, residual_variance = _best_regressors(scores, targets, terms)
        # A gap was filled with the mean, which leaves its share of the variance unexplained.
        slack = _ROUNDED**2 + np.minimum(0.8, 2 * (gaps[targets] + gaps[chosen].sum(axis=1)))
        for at in np.flatnonzero(residual_variance <= slack).tolist():
            target = int(columns[targets[at]])
            others = list(dict.fromkeys(columns[chosen[at]].tolist()))
            others = [other for other in others if other not in taken and other != target]
            # Every further regressor costs the rows in which it is missing.
            counts = sorted({1, 2, 4, len(others)}) if target not in taken else []
            tried = (_relation(values, target, others[:count], names) for count in counts)
            relation = next(filter(None, tried), None)
            if relation:
                taken.add(relation.node)
                yield relation
            if len(taken) >= _MOST_RELATIONS:
                return


def _best_regressors(scores: Floats, targets: np.ndarray, terms: int) -> tuple[np.ndarray, Floats]:
    """Return each target's regressors by forward selection, and the variance that they leave."""
    residuals = scores[:, targets].copy()
    directions: list[Floats] = []
    chosen = []
    unexplained = np.ones((scores.shape[1], len(targets)))
    unexplained[targets, np.arange(len(targets))] = np.inf
    for _ in range(terms):
        gains = (scores.T @ residuals) ** 2 / np.maximum(unexplained, _EXACT)
        chosen.append(gains.argmax(axis=0))
        direction = scores[:, chosen[-1]]
        for earlier in directions:
            direction = direction - earlier * (earlier * direction).sum(axis=0)
        direction = direction / np.maximum(np.linalg.norm(direction, axis=0), _EXACT)
        residuals -= direction * (direction * residuals).sum(axis=0)
        directions.append(direction)
        if len(directions) < terms:
            unexplained -= (scores.T @ direction) ** 2
    return np.transpose(chosen), (residuals**2).sum(axis=0)


def _relation(
    values: Floats, target: int, regressors: list[int], names: Sequence[str]
) -> Relation | None:
    """Return the relation by which the regressors give the target, if there is one."""
    fitted = _exact_fit(values[:, [*regressors, target]])
    if fitted is None:
        return None
    slopes, are_needed = fitted
    needed = [at for at, is_needed in zip(regressors, are_needed, strict=True) if is_needed]
    refitted = _exact_fit(values[:, [*needed, target]])
    if refitted is not None:
        regressors = needed
        slopes = refitted[0]
    terms = np.array([*regressors, target])
    weights = np.append(slopes, -1)
    # A total, or an interpolated channel, is the one term whose sign differs.
    odd, parts = sorted((weights > 0, weights <= 0), key=np.sum)
    has_odd_term = odd.sum() == 1 and len(terms) > 2
    titled = [at for at in terms.tolist() if _TOTAL.fullmatch(loose(names[at]))]
    node = int(terms[odd][0]) if has_odd_term else int(terms.max())
    is_total = False
    if has_odd_term:
        shares = weights[parts] / -weights[odd]
        is_total = any(np.allclose(shares, each, rtol=0.05) for each in (1, 1 / len(shares)))
    elif len(titled) == 1 and len(terms) > 2:
        # Some of a total's items may be scored in reverse.
        node = titled[0]
        sizes = np.abs(weights[terms != node])
        is_total = np.allclose(sizes, sizes[0], rtol=0.05)
    return Relation(node, tuple(sorted(set(terms.tolist()) - {node})), bool(is_total))


def _exact_fit(values: Floats) -> tuple[Floats, np.ndarray] | None:
    """Return the last column's slopes on the others, and which matter, if they leave nothing."""
    values = values[~np.isnan(values).any(axis=1)]
    spare = len(values) - values.shape[1]
    if values.shape[1] < 2 or spare < _SPARE_ROWS - 1:
        return None
    if information(values[:, -1:])[0] < _LOG_ODDS or not np.ptp(values, axis=0).all():
        return None
    scores = _scores(values)
    inverse = np.linalg.pinv(scores[:, :-1], rcond=1e-9)
    weights = inverse @ scores[:, -1]
    residuals = scores[:, -1] - scores[:, :-1] @ weights
    residual_sd = np.linalg.norm(residuals) * np.sqrt(len(values) / spare)
    spreads = values.std(axis=0)
    rounding = np.linalg.norm(np.append(weights, 1) * _last_digit(values) / spreads) / np.sqrt(12)
    most = _ROUNDED if len(weights) <= 2 * _FEW_NODES else _ROUNDED_AMONG_MANY
    if not residual_sd <= np.clip(1.5 * rounding, _EXACT, most):
        return None
    errors = max(residual_sd, _EXACT) / np.sqrt(len(values)) * np.linalg.norm(inverse, axis=1)
    return weights * spreads[-1] / spreads[:-1], np.abs(weights) > _SIGNIFICANT * errors


def _last_digit(values: Floats) -> Floats:
    """Return the unit to which each column was rounded; 0 if it was not."""
    units = np.zeros(values.shape[1])
    for digits in range(6, -1, -1):
        is_rounded = np.isclose(values, values.round(digits), rtol=1e-7, atol=0).all(axis=0)
        units[is_rounded] = 10.0**-digits
    return units


def named_totals(relations: Sequence[Relation], names: Sequence[str]) -> list[Relation]:
    """Return the relations whose node is a total by its values and by its name."""
    return [
        each for each in relations if each.is_total and _TOTAL.fullmatch(loose(names[each.node]))
    ]


def may_be_chance(values: Floats, relation: Relation) -> bool:
    """Tell whether a relation holds among ratings that are few enough to agree by themselves."""
    terms = values[:, [relation.node, *relation.others]]
    terms = terms[~np.isnan(terms).any(axis=1)]
    # Rows that repeat a time were averaged, so a few ratings are not whole.
    return len(terms) <= _SHORT_DIARY and bool(np.mean(terms == terms.round()) > 0.75)


def flag_relations(
    relations: Sequence[Relation], names: Sequence[str], origin: str, reading: Reading
) -> None:
    """Name the nodes that follow from others, and the flags that settle it."""
    relations = [each for each in relations if names[each.node] not in reading.layout.keep]
    totals = [each for each in relations if each.is_total]
    if totals:
        nodes = [names[each.node] for each in totals]
        reading.flag_ambiguity(
            "totals",
            f"{listing(nodes)} in {origin} is the sum or the mean of other nodes "
            f"({listing(names[at] for at in totals[0].others)}), which would link them all. Leave "
            f"it out with {drop_advice(nodes)}.",
        )
    others = [each for each in relations if not each.is_total]
    if others:
        shown = "; ".join(
            f"{quoted(names[each.node])} from {listing(names[at] for at in each.others)}"
            for each in others[:5]
        )
        is_dense = any(len(each.others) > _FEW_NODES for each in others)
        cause = (
            "The signals have lost rank, as removing components or filtering makes them"
            if is_dense
            else "A copy, a rescaled or reverse-scored item, or an interpolated channel does that"
        )
        reading.flag_ambiguity(
            "dependence",
            f"Nodes of {origin} follow exactly from others: {shown}. {cause}, and true edges would "
            f"be erased. Leave nodes out with {drop_advice([names[e.node] for e in others])}.",
        )
