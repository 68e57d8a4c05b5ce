"""Signs that a table's plain reading is wrong: ids, totals, codes, and other layouts."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from ..io.cells import drop_advice, is_date, loose
from ..io.header import NODE_WORD, SUBJECT_WORD, is_index_word
from ..io.reading import Reading
from ..io.table import Table
from ..support import Floats
from ..support.errors import listing, quoted

# Fewer values could be sorted, or all differ, by chance.
_FEWEST_ROWS, _FEWEST_CYCLING = 8, 24

_COLUMNS_COMPARED = 200

_CODE = re.compile(r"-?(9+[0-9]?|(8|7|6)\2+[789]?)(\.9+)?|-1|-3276[78]|32767|65535|255|.*e\+[23]\d")

_ANNOTATION = re.compile(
    r"(.+ )?(start|end|stop|length|width|pos|position|bp|chr|chrom|chromosome|gc|entrez|"
    r"lat|latitude|lon|long|longitude|elevation|fips|code|total|mean|p ?val(ue)?|padj|fdr)"
)
_TOTAL = re.compile(r"(.+ )?(totals?|sum|mean|average|score)( .+)?")
_OBSERVATION = re.compile(r"(1[89]|20)\d\d|(sample|time|t|tp|gsm|obs|day|week|trial) ?\d+")
ROWS_COMPARED = 1000
# What rounding may leave of a total, as a share of its standard deviation.
_ROUNDING = 0.02


def _whole(values: Floats) -> np.ndarray:
    return ((values == np.round(values)) | np.isnan(values)).all(axis=0)


def _sizes(values: Floats) -> Floats:
    return np.median(np.abs(np.nan_to_num(values)), axis=0)


def id_columns(table: Table, data: Sequence[int]) -> list[int]:
    """Return the columns of whole numbers that, unlike others, are sorted, cycle or all differ."""
    edge = sorted({*data[:_COLUMNS_COMPARED], *data[-3:]})
    values = table.values[:, edge]
    if len(values) < 4 or len(edge) < 3:
        return []
    steps, whole = np.diff(values, axis=0), _whole(values) & ~np.isnan(values).any(axis=0)
    distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).mean(axis=0)
    rising = (steps > 0).sum(axis=0) / np.maximum(1, (steps != 0).sum(axis=0))
    is_sorted = whole & (rising == 1) & (len(values) >= _FEWEST_ROWS) & (np.median(rising) < 0.7)
    sizes = _sizes(values)
    others_differ = whole.mean() < 0.5 or np.median(distinct) < 0.6
    at_an_end = np.isin(np.arange(len(edge)), (0, 1, len(edge) - 1))
    whole &= sizes < 1e9  # Larger numbers are whole for want of digits.
    unique = whole & (distinct == 1) & at_an_end & (others_differ | (sizes > 20 * np.median(sizes)))
    cycles = [len(values) >= _FEWEST_CYCLING and is_counter(column) for column in values.T]
    found = np.flatnonzero(is_sorted | unique | cycles)
    return [edge[at] for at in found] if 2 * len(found) < len(edge) else []


def looks_like_its_neighbours(table: Table, at: int, data: Sequence[int]) -> bool:
    """Tell whether a column that is titled like an id holds counts like those beside it."""
    column, others = table.values[:, at], table.values[:, data[:_COLUMNS_COMPARED]]
    steps = np.diff(column)
    in_order = max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9 or is_counter(column, 0.6)
    if at in table.unread or not others.size or in_order:
        return False
    sizes = _sizes(others)
    return bool(_whole(others).all() and sizes.min() / 3 <= np.median(column) <= 3 * sizes.max())


def long_advice(table: Table, labelling: Sequence[int], data: Sequence[int]) -> str | None:
    """Say how to read the table if two of its columns cross, as nodes and observations do."""
    keys = {
        at: cells
        for at in sorted({*labelling[:4], *data[:2]})
        if table.header and table.header[at] and 2 < len(set(cells := table.cells(at))) < len(cells)
    }
    for pair in combinations(keys, 2):
        names = [at for at in pair if at in table.unread and not is_date(keys[at][0])]
        values = [at for at in data if at not in pair]
        if not (values and (names or len(values) < 3)):
            continue
        rows = list(zip(*(keys[at] for at in pair), strict=False))
        crossed = 2 * len(rows) >= len(set(keys[pair[0]])) * len(set(keys[pair[1]]))
        if crossed and len(set(rows)) == len(rows):
            node = min(names or pair, key=lambda at: len(set(keys[at])))
            titles = [table.title(at) for at in (node, sum(pair) - node, values[-1])]
            return (
                f"{table.origin} looks like a long table, with a row for each {quoted(titles[0])} "
                f"and {quoted(titles[1])}. If its nodes are {listing(dict.fromkeys(keys[node]), 3)}"
                f", read it with --long {shlex.join(titles)} (in Python, long={titles})."
            )
    return None


def is_counter(column: Floats, least: float = 0.9) -> bool:
    """Tell whether at least such a share of the rows count on by one, or start again."""
    steps = np.diff(column)
    onward, again = steps == 1, (steps < 0) & (column[1:] == column.min())
    return bool(len(steps) > 3 and onward.mean() > least / 2 and (onward | again).mean() >= least)


def keep_or_drop(titles: Sequence[str]) -> str:
    """Return the two flags that settle whether columns are signals."""
    keep = shlex.join(["--keep", *titles[:8]])
    return f"Leave out what is not a signal with {drop_advice(titles)}, or else say {keep} (keep=)."


def annotation_columns(table: Table, data: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return the columns that describe nodes in rows: those titled so, and those that look so."""
    texts = [at for at in table.unread if at not in data]
    among_text = [at for at in data if texts and at < max(texts)]
    if max(texts, default=0) > data[-1]:  # Text at the far end says nothing of what precedes it.
        among_text = []
    sizes = _sizes(table.values[:ROWS_COMPARED, data[:_COLUMNS_COMPARED]])
    usual = np.median(sizes[len(sizes) // 2 :])
    leading = np.flatnonzero(np.logical_and.accumulate(sizes > 30 * usual) & (usual > 0))
    titled = [at for at in data if _ANNOTATION.fullmatch(loose(table.title(at)))]
    if len(titled) == len(data):
        return [], []
    return titled, sorted({*among_text, *(data[at] for at in leading.tolist())} - {*titled})


def doubt_codes(values: Floats, names: Sequence[object], origin: str, reading: Reading) -> None:
    """Name values such as -99 that lie far beyond all the others of their node."""
    if not values.size:
        return
    least = 0 if len(values) >= _FEWEST_ROWS else 90  # Among a few rows, a 9 may be far by chance.
    codes: dict[float, object] = {}
    for sign, extremes in ((-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values))):
        like_codes = [value for value in np.unique(extremes) if _CODE.fullmatch(f"{value:.6g}")]
        for at in np.flatnonzero(
            np.isin(extremes, like_codes) & (np.abs(extremes) > least)
        ).tolist():
            repeats = np.count_nonzero(values[:, at] == extremes[at])
            # A count may be 99 by chance, but is then seldom the largest in the whole table.
            is_outermost = sign * extremes[at] >= np.nanmax(sign * extremes)
            if not (is_outermost or repeats > 2 or extremes[at] < 0 or extremes[at] >= 999):
                continue
            levels = np.unique(sign * values[~np.isnan(values[:, at]), at])
            for count in (3, 2, 1):
                rest, beyond = levels[:-count], sign * levels[-count:]
                if len(rest) < 3 - is_outermost:
                    continue
                # A code may also stand for "missing" at the other end.
                reach = np.ptp(rest[1:] if len(rest) > 3 else rest) * (1 if repeats > 1 else 4)
                alone_below_zero = extremes[at] < -1 and rest[-1] <= 0 and repeats > 1
                is_far = levels[-count] - rest[-1] >= max(reach, 2) or alone_below_zero
                if is_far and all(_CODE.fullmatch(f"{code:.6g}") for code in beyond):
                    codes.update(dict.fromkeys(beyond.tolist(), names[at]))
                    break
    if codes:
        written = [np.format_float_positional(float(f"{c:.7g}"), trim="-") for c in codes][:6]
        reading.doubt(
            "codes",
            f"{', '.join(written)} in {origin} lies far from the other values (as in "
            f"{quoted(next(iter(codes.values())))}). If it means missing, say "
            f"--missing {' '.join(written)} (in Python, missing=).",
        )


def _sums(values: Floats) -> Iterator[int]:
    """Yield the columns that are the sum, or the mean, of some others."""
    complete = values[np.isfinite(values).all(axis=1)]
    for at in (0, values.shape[1] - 1) if min(values.shape) > 3 else ():
        twice = 2 * values[:, at]
        if twice.any() and np.allclose(np.nansum(values, axis=1), twice, rtol=1e-6, atol=0):
            yield at
    if not 2 < values.shape[1] < min(len(complete) - 5, _COLUMNS_COMPARED):
        return
    centred = complete - complete.mean(axis=0)
    sizes, basis = np.linalg.norm(centred, axis=0), list[int]()
    # What the columns before it leave of each. Most tables have no relation to look into.
    left = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    for at in np.flatnonzero(sizes > 0).tolist():
        if left[at] > _ROUNDING * sizes[at]:
            basis.append(at)
            continue
        gram = centred[:, basis].T @ centred[:, [*basis, at]]
        slopes = np.linalg.lstsq(gram[:, :-1], gram[:, -1], rcond=None)[0]
        if np.linalg.norm(centred[:, at] - centred[:, basis] @ slopes) > _ROUNDING * sizes[at]:
            basis.append(at)
            continue
        # In the relation, a total is the one term whose sign differs. Shares have no such term.
        terms, weights = np.array([*basis, at]), np.append(slopes, -1)
        used = np.abs(weights) * sizes[terms] > _ROUNDING * sizes[at]
        odd, parts = sorted((terms[used & (weights > 0)], terms[used & (weights < 0)]), key=len)
        if len(odd) == 1 and len(parts) > 1:
            total = complete[:, parts].sum(axis=1)
            # On a smooth curve, every point is nearly the mean of its two neighbours.
            forms = [total, total / len(parts)][: 1 + (len(parts) > 2)]
            misses = (np.linalg.norm(complete[:, odd[0]] - form) for form in forms)
            if min(misses) <= _ROUNDING * sizes[odd[0]]:
                yield int(odd[0])


def totals(values: Floats, names: Sequence[str], origin: str, reading: Reading) -> list[int]:
    """Return the nodes that are totals by their values and their names. Doubt other sums."""
    if reading.layout.trusts("totals"):
        return []
    sums = [at for at in dict.fromkeys(_sums(values)) if names[at] not in reading.layout.keep]
    named = [at for at in sums if _TOTAL.fullmatch(loose(names[at]))]
    if named:
        left_out = listing(names[at] for at in named)
        reading.note("totals", f"Left out of {origin}, as totals of other nodes: {left_out}.")
    if others := [names[at] for at in sums if at not in named]:
        reading.doubt(
            "totals",
            f"{listing(others)} in {origin} is the sum or the mean of other nodes, which would "
            f"link them all. Leave it out with {drop_advice(others)}.",
        )
    return named


def ends_in_total(values: Floats) -> bool:
    """Tell whether the last row is the sum of all the others."""
    return bool(
        min(values.shape) > 3
        and np.count_nonzero(values[-1]) > 2
        and np.allclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-6, atol=0)
    )


def doubt_transposed(
    table: Table, data: Sequence[int], naming: int | None, reading: Reading
) -> None:
    """Name a table whose rows are titled like nodes, or whose columns like observations."""
    rows = [str(name) for name in table.index or ()] if naming is None else table.cells(naming)
    if not (table.header and rows and len(set(rows)) == len(rows)):
        return
    are_words = rows[0][:1].isalpha() and not is_date(rows[0])
    titles = [table.title(at) for at in data]
    are_observations = all(is_date(t) or _OBSERVATION.fullmatch(loose(t)) for t in titles)
    are_nodes = naming is not None and NODE_WORD.fullmatch(loose(table.title(naming)))
    is_gct = [loose(str(title)) for title in table.header[:2]] == ["name", "description"]
    if are_nodes or is_gct or (are_words and are_observations):
        reading.doubt(
            "transposed",
            f"The rows of {table.origin} look like nodes ({listing(rows, 3)}), and its columns "
            "like observations. If so, say --nodes-in-rows (in Python, nodes_in_rows=True).",
        )


def doubt_stacked(table: Table, labelling: Sequence[int], reading: Reading) -> None:
    """Name a column that gives several rows to each of several subjects."""
    for at in labelling:
        title, cells = table.title(at), table.cells(at)
        counts = Counter(filter(None, cells))
        if len(counts) < 2 or (rows := np.median(list(counts.values()))) < 2:
            continue
        # Under any title, runs of codes such as P101 are subjects.
        runs = 1 + sum(map(str.__ne__, cells, cells[1:]))
        are_codes = all(re.fullmatch(r"[^\W\d]+\W?\d+", cell) for cell in counts)
        in_runs = are_codes and runs == len(counts) and rows >= _FEWEST_ROWS
        if SUBJECT_WORD.fullmatch(loose(title)) or (in_runs and not is_index_word(title)):
            few = [table.title(c) for c in labelling if len(set(table.cells(c))) == rows]
            by = shlex.quote(few[0] if rows < _FEWEST_ROWS and few else title)
            # Numbered subjects would otherwise be taken for a quantity.
            name = title if title.isidentifier() else f"`{title}`"
            factor = title if at in table.unread else f"C({name})"
            reading.doubt(
                "stacked",
                f"{table.origin} has several rows for each {quoted(title)}, and pooling them would "
                f"mix differences between subjects into the edges. Split it with --by {by} (in "
                f"Python, by=), remove each one's mean with --adjust {shlex.quote(factor)} "
                f"(adjust=), or pool the rows with {drop_advice([title])}. In each case, "
                f"{listing(map(table.title, labelling))} will be no node.",
            )
            return
