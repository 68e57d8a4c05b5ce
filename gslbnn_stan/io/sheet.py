"""The one reader of tables: a file's rows, or a DataFrame, become titles and columns of cells."""

from __future__ import annotations

import csv
import io
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError, counted, listing
from .cells import (
    NO_NAME,
    any_number,
    as_names,
    choose_decimal,
    is_dash,
    is_date,
    is_value,
    loose,
    name_text,
)
from .header import TOTAL, Expected, Top, find_top, join_levels
from .reading import Reading, check_shape
from .text import Row, Rows, filled

if TYPE_CHECKING:
    import pandas as pd

_FOOTER_ROWS = 20
# Names that look like numbers (007) are kept as written in so many leading columns.
_NAME_COLUMNS = 3
# Cells are joined by NUL, which text lacks, and reach pandas as tab-separated lines.
_TO_TABS = bytes.maketrans(b"\0\t\r\n", b"\t   ")


@dataclass(frozen=True)
class Sheet:
    """A table without what stood above and below it.

    Attributes
    ----------
    frame : DataFrame
        Columns of plain numbers, and otherwise of cells as written. A file's rows are indexed
        by their lines.
    header : list or None
    delimiter : str or None
        Empty for a worksheet, and None for a DataFrame.
    decimal : str
        The decimal mark of a table of numbers.
    other_fields : list of int
        Columns that ``field=`` leaves out.
    """

    origin: str
    frame: pd.DataFrame
    header: list[Any] | None
    delimiter: str | None = None
    decimal: str = "."
    other_fields: list[int] = field(default_factory=list)


def read_sheet(content: Any, origin: str, expected: Expected, reading: Reading) -> Sheet:
    """Return the table in a file's `Rows` or in a DataFrame."""
    if not isinstance(content, Rows):
        return _frame_sheet(content, origin, expected, reading)
    if content.assumed:
        reading.note("assumed", content.assumed)
    top = find_top(content, expected, reading)
    rows = _without_remarks(islice(content, top.rows, None), top, expected, origin, reading)
    body = io.BytesIO()
    lines = array("q")
    for line, cells in rows:
        if len(cells) != top.width:
            may_be_short = reading.layout.short_rows or not expected.holds_numbers
            cells = _to_width((line, cells), top, origin, may_be_short)
        joined = "\0".join(cells)
        if joined.count("\0") >= top.width:
            raise InputError(f"{origin}, line {line}, is not text. Save the file again.")
        body.write(joined.encode(errors="replace").translate(_TO_TABS) + b"\n")
        lines.append(line)
    check_shape(origin, (len(lines), top.width))
    decimal = "."
    if expected.holds_numbers:
        body.seek(0)
        marked = (text.decode().split("\t") for text in body if b"." in text or b"," in text)
        decimal = choose_decimal(marked, origin, content.delimiter, reading)
    frame = _parsed(body, _as_written(top, expected, reading), decimal)
    frame.index = np.array(lines)
    return Sheet(origin, frame, top.header, content.delimiter, decimal, top.other_fields)


def _as_written(top: Top, expected: Expected, reading: Reading) -> list[bool]:
    """Tell of each column whether its cells may be names, even if they look like numbers."""
    layout = reading.layout
    keys = set(map(loose, (*layout.by, *layout.time, *layout.long[:2])))
    terms = list(map(loose, layout.adjust))
    titles = [loose(title) for title in top.header or [""] * top.width]
    return [
        not expected.holds_numbers
        or at < _NAME_COLUMNS
        or title in keys
        or any(title in term for term in terms)
        for at, title in enumerate(titles)
    ]


def _parsed(body: io.BytesIO, as_written: Sequence[bool], decimal: str) -> pd.DataFrame:
    import pandas as pd

    body.seek(0)
    blanks = list(NO_NAME)
    return pd.read_csv(
        body,
        sep="\t",
        names=range(len(as_written)),
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        dtype={at: object for at, is_text in enumerate(as_written) if is_text},
        keep_default_na=False,
        na_values={at: blanks for at, is_text in enumerate(as_written) if not is_text},
        decimal=decimal,
        low_memory=False,
    )


def _without_remarks(
    rows: Iterator[Row], top: Top, expected: Expected, origin: str, reading: Reading
) -> Iterator[Row]:
    """Yield the rows without comments, and without the totals and footnotes that end a table."""
    held: list[Row] = []
    skipped: list[Row] = []
    titles = set(top.header or ())
    is_dated = is_date(top.first_cell)
    is_named = not is_dated and any_number(top.first_cell) is None
    for row in rows:
        cells = row[1]
        first = cells[0].strip()
        if first[:1].isdigit() or (top.width == 1 and not expected.holds_numbers):
            is_remark = is_footer = False
        elif not expected.holds_numbers:
            is_remark = _is_remark(cells) and not any(map(expected.names_node, cells[:2]))
            is_footer = False
        elif any_number(first) is None and first not in titles and not is_date(first):
            is_total = bool(TOTAL.fullmatch(first))
            is_bare = not any(map(is_value, cells[1:]))
            is_aside = first.startswith("# ") or (top.is_titled and filled(cells) == 1)
            is_remark = (is_aside and is_bare) or (is_total and is_dated)
            is_footer = is_bare or is_dated or (is_total and not is_named)
        else:
            is_remark = is_footer = False
        if is_remark:
            skipped = [*skipped[:_FOOTER_ROWS], row]
        elif is_footer and len(held) < _FOOTER_ROWS:
            held.append(row)
        else:
            yield from held
            held.clear()
            yield row
    skipped += held
    if skipped:
        reading.note(
            "footer",
            f"Skipped comments, totals or footnotes in {origin}, from line {skipped[0][0]}: "
            f"{listing(cells[0] for _, cells in skipped)}.",
        )


def _is_remark(cells: Sequence[str]) -> bool:
    """Tell whether a row among names looks like a comment, a total, or dashes for units."""
    first = cells[0].strip()
    if not first or is_dash(first):
        return all(is_dash(cell) for cell in cells if cell.strip())
    is_sentence = " " in first and filled(cells) == 1
    return first.startswith(("#", "```")) or is_sentence or bool(TOTAL.fullmatch(first))


def _to_width(row: Row, top: Top, origin: str, may_be_short: bool) -> list[str]:
    line, cells = row
    # A row may omit last cells that have no title. Otherwise there is no telling which it lost.
    is_short = len(cells) < top.width and (not top.header or any(top.header[len(cells) :]))
    if (is_short and not may_be_short) or filled(cells[top.width :]):
        advice = " If rows just end at their last value, say --short-rows (short_rows=True)."
        ending = advice if is_short else ""
        raise InputError(
            f"{origin}, line {line}, has {counted(len(cells), 'cell')} where the table has "
            f"{top.width:,}. Give every row a cell for each column, blank or NA if it is missing, "
            f"and put cells that contain the separator in double quotes.{ending}"
        )
    return cells[: top.width] + [""] * (top.width - len(cells))


def _frame_sheet(frame: pd.DataFrame, origin: str, expected: Expected, reading: Reading) -> Sheet:
    check_shape(origin, frame.shape)
    layout = reading.layout
    indexes = {loose(str(name)) for name in frame.index.names if name is not None}
    keys = map(loose, (*layout.long, *layout.by, *layout.time))
    if indexes and not (expected.holds_numbers and indexes.isdisjoint(keys)):
        frame = frame.reset_index(allow_duplicates=True)
    header: list[Any] = list(as_names(flat_labels(frame.columns)))
    if not expected.holds_numbers:
        return Sheet(origin, frame, header)
    other_fields: list[int] = []
    if frame.columns.nlevels > 1:
        levels = [list(map(name_text, level)) for level in zip(*frame.columns, strict=True)]
        header, other_fields = join_levels(levels, origin, reading)
    texts = (frame.iloc[:, at] for at, dtype in enumerate(frame.dtypes) if dtype.kind == "O")
    written = ([cell for cell in column if isinstance(cell, str)] for column in texts)
    decimal = choose_decimal(written, origin, None, reading)
    return Sheet(origin, frame, header, None, decimal, other_fields)


def flat_labels(index: pd.Index) -> list[Any]:
    """Return an index's labels, without the levels that tell none apart ("Close", "AAPL")."""
    if index.nlevels == 1:
        return list(index)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    telling = [level for level in levels if level.nunique() > 1] or levels
    return [" ".join(map(name_text, parts)) for parts in zip(*telling, strict=True)]
