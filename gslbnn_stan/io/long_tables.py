"""Long tables, with a row for each node and observation: reading them, and noticing them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..graphs.limits import check_nodes, check_shape
from ..graphs.names import cell_name, loose, name_text, with_near_matches
from ..graphs.reading import Reading, listing, quoted
from ..support.errors import InputError
from .readers.header import TOTAL
from .readers.numbers import is_date, is_value
from .readers.rows import Rows, filled
from .readers.table import Table
from .records import Records
from .sources import Source, is_frame


def long_table(source: Source, titles: Sequence[str], reading: Reading) -> Table | None:
    """Return the table with a column per node, or None if it has none of the three titles."""
    records = _three_columns(source, list(map(loose, titles)))
    if records is None:
        reading.note(
            "wide", f"{source.origin} lacks {listing(titles)}, so it is read as a wide table."
        )
        return None
    if not len(records.columns[0]):
        raise InputError(f"{source.origin} has no rows of numbers. Check how it was saved.")
    nodes, times = records.names(0), records.names(1)
    if "" in nodes or "" in times:
        raise InputError(
            f"A row of {source.origin} lacks its {titles[0]} or its {titles[1]}. Remove it."
        )
    columns = {name: at for at, name in enumerate(dict.fromkeys(nodes))}
    rows = {name: at for at, name in enumerate(_in_order(times, source.origin, reading))}
    check_nodes(source.origin, len(columns))
    check_shape(source.origin, (len(rows), len(columns)))
    cells = np.array(
        [rows[t] * len(columns) + columns[n] for t, n in zip(times, nodes, strict=True)]
    )
    if (repeated := np.flatnonzero(np.bincount(cells)[cells] > 1)).size:
        raise InputError(
            f"{source.origin} has several rows for {quoted(nodes[repeated[0]])} at "
            f"{quoted(times[repeated[0]])}. Keep one, or give each subject a file of its own."
        )
    values = np.full((len(rows), len(columns)), np.nan)
    values.flat[cells] = records.numbers(2, reading, reading.layout.missing)
    return Table(source.origin, values, list(columns), all_nodes=True)


def _three_columns(source: Source, titles: list[str]) -> Records | None:
    content, columns, seen = source.content, None, set()
    if is_frame(content):
        if any(name is not None for name in content.index.names):
            content = content.reset_index(allow_duplicates=True)
        header = [loose(name_text(title)) for title in content.columns]
        if (seen := set(header)).issuperset(titles):
            columns = [content.iloc[:, header.index(title)].tolist() for title in titles]
    elif isinstance(content, Rows):
        rows = iter(content)
        for _, cells in rows:
            header = [loose(cell_name(cell)) for cell in cells]
            if set(titles) <= set(header):
                columns = _read_columns(rows, [header.index(t) for t in titles], source.origin)
                break
            if len(set(titles) & set(header)) > len(set(titles) & seen):
                seen = set(header)
    if columns is not None:
        return Records(source.origin, titles, list(columns), getattr(content, "delimiter", None))
    # A wide table of the same data still has the column of observations.
    if seen & {titles[0], titles[2]}:
        lacking = with_near_matches([title for title in titles if title not in seen], seen)
        raise InputError(f"{source.origin} has no column {lacking}. Correct --long (long=).")
    return None


def _read_columns(rows: Any, places: list[int], origin: str) -> list[list[str]]:
    columns: list[list[str]] = [[], [], []]
    for line, cells in rows:
        is_remark = filled(cells) == 1 or not all(
            map(str.strip, (cells[at] for at in places[:2] if at < len(cells)))
        )
        if is_remark and (TOTAL.fullmatch(cells[0].strip()) or not any(map(is_value, cells))):
            continue  # A footnote, a total or a row of units.
        if len(cells) <= max(places):
            raise InputError(f"{origin}, line {line}, has too few cells. Complete it.")
        for column, at in zip(columns, places, strict=True):
            column.append(cell_name(cells[at]))
    return columns


def _in_order(times: list[str], origin: str, reading: Reading) -> list[str]:
    """Return the observations in the order of time, which differences depend on."""
    distinct = list(dict.fromkeys(times))
    if all(re.fullmatch(r"-?\d+(\.\d+)?", time) for time in distinct):
        return sorted(distinct, key=float)
    if all(re.match(r"\d{4}\D(\d\d|Q\d)", time) for time in distinct):
        return sorted(distinct)
    reading.note(
        "order", f"The observations of {origin} are in order of first mention: {listing(distinct)}."
    )
    return distinct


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
