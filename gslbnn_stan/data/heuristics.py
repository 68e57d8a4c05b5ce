"""Signs that a table's plain reading is wrong: ids, totals, weights and other layouts."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..io.cells import drop_advice, is_date, is_numbering, loose
from ..io.header import NODE_WORD, SUBJECT_WORD, is_index_word
from ..io.reading import Reading
from ..io.table import Table
from ..support import Floats
from ..support.errors import counted, listing, quoted
from .dependence import information
from .signals import column_means

# Fewer values could be sorted, or all differ, by chance.
_FEWEST_ROWS = 8
_FEWEST_CYCLING = 24

_COLUMNS_COMPARED = 200
_LOG_ODDS = 7

_ANNOTATION = re.compile(
    r"(.+ )?(start|end|stop|length|width|pos|position|bp|chr|chrom|chromosome|gc|entrez|"
    r"lat|latitude|lon|long|longitude|elevation|fips|code|total|mean|p ?val(ue)?|padj|fdr)"
)
_OBSERVATION = re.compile(r"(1[89]|20)\d\d|(sample|time|t|tp|gsm|obs|day|week|trial) ?\d+")
_WEIGHT = re.compile(r"(.* )?([apfw]?weights?|wt|wgt|wght|gewicht)( .*|\d*)|\w*(wght|wgt)")
_ROWS_COMPARED = 1000
# The correlation of neighbouring columns that marks them as successive times, and by how much it
# has to exceed that of neighbouring rows.
_SERIAL = 0.2
_MORE_SERIAL = 0.15
_FEWEST_TIMES = 20
_MANY_TIMES = 100


def _whole(values: Floats) -> np.ndarray:
    return ((values == np.round(values)) | np.isnan(values)).all(axis=0)


def _sizes(values: Floats) -> Floats:
    return np.median(np.abs(np.nan_to_num(values)), axis=0)


def id_columns(table: Table, data: Sequence[int]) -> list[int]:
    """Return the columns of whole numbers that, unlike others, are sorted, cycle or all differ."""
    compared = sorted({*data[:_COLUMNS_COMPARED], *data[-3:]})
    values = table.values[:, compared]
    height, width = values.shape
    if height < 4 or width < 3 or not _whole(values[:_ROWS_COMPARED]).any():
        return []
    steps = np.diff(values, axis=0)
    whole = _whole(values) & ~np.isnan(values).any(axis=0)
    distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).mean(axis=0)
    rising = (steps > 0).sum(axis=0) / np.maximum(1, (steps != 0).sum(axis=0))
    is_sorted = whole & (rising == 1) & (height >= _FEWEST_ROWS) & (np.median(rising) < 0.7)
    # A column that is nearly all zeros is often sorted by chance.
    is_sorted[is_sorted] = information(values[:, is_sorted]) > _LOG_ODDS + np.log(width)
    sizes = _sizes(values)
    others_differ = whole.mean() < 0.5 or np.median(distinct) < 0.6
    at_an_end = np.isin(np.arange(width), (0, 1, width - 1))
    whole &= sizes < 1e9  # Larger numbers may be whole only because their decimals were cut.
    unique = whole & (distinct == 1) & at_an_end & (others_differ | (sizes > 20 * np.median(sizes)))
    cycles = [height >= _FEWEST_CYCLING and is_counter(column) for column in values.T]
    found = np.flatnonzero(is_sorted | unique | cycles)
    return [compared[at] for at in found] if 2 * len(found) < width else []


def looks_like_its_neighbours(table: Table, at: int, data: Sequence[int]) -> bool:
    """Tell whether a column that is titled like an id holds counts like those beside it."""
    column = table.values[:, at]
    others = table.values[:, data[:_COLUMNS_COMPARED]]
    steps = np.diff(column)
    in_order = max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9 or is_counter(column, 0.6)
    if at in table.unread or not others.size or in_order:
        return False
    sizes = _sizes(others)
    return bool(_whole(others).all() and sizes.min() / 3 <= np.median(column) <= 3 * sizes.max())


def long_advice(table: Table, labelling: Sequence[int], data: Sequence[int]) -> str | None:
    """Say how to read the table if two of its columns cross, as nodes and observations do."""
    keys = {}
    for at in sorted({*labelling[:4], *data[:2]}):
        if table.header and table.header[at]:
            cells = table.cells(at)
            if 2 < len(set(cells)) < len(cells):
                keys[at] = cells
    for pair in combinations(keys, 2):
        names = [at for at in pair if at in table.unread and not is_date(keys[at][0])]
        values = [at for at in data if at not in pair]
        if not (values and (names or len(values) < 3)):
            continue
        rows = list(zip(*(keys[at] for at in pair), strict=False))
        crossed = 2 * len(rows) >= len(set(keys[pair[0]])) * len(set(keys[pair[1]]))
        if crossed and len(set(rows)) == len(rows):
            node = min(names or pair, key=lambda at: len(set(keys[at])))
            [observation] = set(pair) - {node}
            titles = [table.title(at) for at in (node, observation, values[-1])]
            return (
                f"{table.origin} looks like a long table, with a row for each {quoted(titles[0])} "
                f"and {quoted(titles[1])}. If its nodes are {listing(dict.fromkeys(keys[node]), 3)}"
                f", read it with --long {shlex.join(titles)} (in Python, long={titles})."
            )
    return None


def is_counter(column: Floats, least: float = 0.9) -> bool:
    """Tell whether at least such a share of the rows count on by one, or start again."""
    steps = np.diff(column)
    onward = steps == 1
    again = (steps < 0) & (column[1:] == column.min())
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
    sizes = _sizes(table.values[:_ROWS_COMPARED, data[:_COLUMNS_COMPARED]])
    usual = np.median(sizes[len(sizes) // 2 :])
    leading = np.flatnonzero(np.logical_and.accumulate(sizes > 30 * usual) & (usual > 0))
    titled = [at for at in data if _ANNOTATION.fullmatch(loose(table.title(at)))]
    if len(titled) == len(data):
        return [], []
    return titled, sorted({*among_text, *(data[at] for at in leading.tolist())} - {*titled})


def ends_in_total(values: Floats) -> bool:
    """Tell whether the last row is the sum of all the others."""
    return bool(
        min(values.shape) > 3
        and np.count_nonzero(values[-1]) > 2
        and np.allclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-6, atol=0)
    )


def flag_transposed(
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
        reading.flag_ambiguity(
            "transposed",
            f"The rows of {table.origin} look like nodes ({listing(rows, 3)}), and its columns "
            "like observations. If so, say --nodes-in-rows (in Python, nodes_in_rows=True).",
        )


def runs_along_rows(values: Floats) -> bool:
    """Tell whether each row is a long series: neighbouring columns are alike, more than rows."""
    height, width = values.shape
    if height < 3 or width < _FEWEST_TIMES or width < min(height + 1, _MANY_TIMES):
        return False
    values = values[:_ROWS_COMPARED, :_ROWS_COMPARED]
    values = np.where(np.isfinite(values), values, np.nan)
    values = values - column_means(values.T)[:, None]
    values = np.nan_to_num(values - column_means(values))
    across = np.sum(values[:, 1:] * values[:, :-1]) / np.sum(values**2)
    down = np.sum(values[1:] * values[:-1]) / np.sum(values**2)
    return bool(across > max(_SERIAL, down + _MORE_SERIAL, 4 / np.sqrt(values.size)))


def flag_unnamed_series(values: Floats, origin: str, reading: Reading) -> None:
    """Name a file without names whose columns follow each other as times do."""
    if runs_along_rows(values):
        reading.flag_ambiguity(
            "transposed",
            f"{origin} has no names, and its {values.shape[1]:,} columns follow each other as the "
            f"times of a series do. If its {len(values):,} rows are the nodes, say --nodes-in-rows "
            "(in Python, nodes_in_rows=True).",
        )


def flag_still_transposed(
    values: Floats, row_names: Sequence[object] | None, origin: str, reading: Reading
) -> None:
    """Name a new file whose rows look like observations, though a fit's files had nodes there."""
    names = [str(name) for name in row_names or ()]
    are_dates = bool(names) and all(map(is_date, names))
    if are_dates or (is_numbering(names) and runs_along_rows(values.T)):
        reading.flag_ambiguity(
            "transposed",
            f"The fit's files had a row for each node, but the rows of {origin} look like "
            "observations. If so, say --no-nodes-in-rows (in Python, nodes_in_rows=False).",
        )


def flag_survey_columns(table: Table, data: Sequence[int], reading: Reading) -> None:
    """Name a survey's filter and its weights, which are no nodes and which no model applies."""
    for at in data:
        title = table.title(at)
        column = table.values[:, at]
        if title in reading.layout.keep:
            continue
        if title.lower() == "filter_$":
            reading.flag_ambiguity(
                "survey",
                f"{quoted(title)} in {table.origin} is SPSS's filter, which leaves out "
                f"{counted(int(np.sum(column != 1)), 'row')} while it is on. To use all the rows, "
                f"say {drop_advice([title])}; otherwise save only the selected cases.",
            )
        elif title == table.weight or (_WEIGHT.fullmatch(loose(title)) and _averages_one(column)):
            reading.flag_ambiguity(
                "survey",
                f"{quoted(title)} in {table.origin} looks like the weights of the cases, which no "
                f"model here applies. {keep_or_drop([title])}",
            )


def _averages_one(column: Floats) -> bool:
    known = column[~np.isnan(column)]
    return bool(known.size and known.min() >= 0 and abs(known.mean() - 1) < 0.1)


def flag_stacked(table: Table, labelling: Sequence[int], reading: Reading) -> None:
    """Name a column that gives several rows to each of several subjects."""
    for at in labelling:
        title = table.title(at)
        cells = [cell.casefold() for cell in table.cells(at)]
        counts = Counter(filter(None, cells))
        rows = np.median(list(counts.values())) if len(counts) > 1 else 0
        if rows < 2:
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
            reading.flag_ambiguity(
                "stacked",
                f"{table.origin} has several rows for each {quoted(title)}, and pooling them would "
                f"mix differences between subjects into the edges. Split it with --by {by} (in "
                f"Python, by=), remove each one's mean with --adjust {shlex.quote(factor)} "
                f"(adjust=), or pool the rows with {drop_advice([title])}. In each case, "
                f"{listing(map(table.title, labelling))} will be no node.",
            )
            return
