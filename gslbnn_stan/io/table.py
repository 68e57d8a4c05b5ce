"""Reading rows of cells into a table of numbers, a block at a time."""

from __future__ import annotations

import shlex
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, counted, listing, quoted
from .cells import (
    NumberParser,
    any_number,
    cell_name,
    choose_decimal,
    drop_advice,
    is_date,
    is_numbering,
    is_value,
    loose,
    name_text,
)
from .header import TOTAL, Top, below_preamble, find_top, join_levels, spread
from .reading import MAX_CELLS, MAX_NODES, Reading, check_nodes, check_shape
from .text import Row, Rows, filled

_SAMPLE_ROWS = 60
_CELLS_PER_BLOCK = 100_000
_FOOTER_ROWS = 20
# Names that look like numbers (007) are kept as written in so many leading columns.
_NAME_COLUMNS = 3


@dataclass
class Unread:
    """A column's cells that are not numbers: how many, and where and what the first is."""

    count: int
    place: str
    cell: str


@dataclass
class Table:
    """A table before the roles of its columns are known.

    Attributes
    ----------
    values : ndarray
        NaN where a cell is missing or is text.
    header, index : list or None
        The columns' names, and a DataFrame's row names.
    text : dict
        The cells as written, of the columns that could name rows.
    unread : dict
        By column.
    other_fields : list of int
        Columns that ``field=`` leaves out.
    is_long : bool
        Whether it was made from a long table, so that every column without `text` is a node.
    """

    origin: str
    values: Floats
    header: list[Any] | None = None
    index: list[Any] | None = None
    text: dict[int, list[str]] = field(default_factory=dict)
    unread: dict[int, Unread] = field(default_factory=dict)
    other_fields: list[int] = field(default_factory=list)
    is_long: bool = False

    def title(self, at: int) -> str:
        """Return what a column is called in messages."""
        return (str(self.header[at]) if self.header else "") or f"column {at + 1}"

    def cells(self, at: int, most: int | None = MAX_NODES + 1) -> list[str]:
        """Return a column as names: by default, as far as a graph could have that many."""
        return (self.text.get(at) or [name_text(v) for v in self.values[:most, at]])[:most]

    def add_unread(self, at: int, count: int, place: str, cell: str) -> None:
        """Record cells of a column that are not numbers."""
        self.unread.setdefault(at, Unread(0, place, cell)).count += count

    def check_numbers(self, columns: Iterable[int]) -> None:
        """Refuse text in columns that should hold numbers."""
        for at in columns:
            if unread := self.unread.get(at):
                named = bool(self.header and self.header[at] != "")
                other = f", or use {drop_advice([self.title(at)])}" if named else ""
                if any_number(unread.cell) is not None:
                    other += ". It has another decimal mark than the rest; see --decimal"
                raise InputError(
                    f"{self.origin}, {unread.place}: {quoted(unread.cell)} in "
                    f"{'column ' + quoted(self.title(at)) if named else self.title(at)} is not a "
                    f"number ({counted(unread.count, 'such cell')}). Write a plain number, or "
                    "if it is missing leave it blank or say "
                    f"--missing={shlex.quote(unread.cell[:60])}{other}."
                )

    def find(self, names: Iterable[str], reading: Reading) -> list[int]:
        """Return the columns that options name, in any letter case. Those it lacks are left out."""
        titles, places = [self.title(at) for at in range(self.values.shape[1])], []
        for name in names:
            alike = [at for at, title in enumerate(titles) if loose(title) == loose(name)]
            if alike:
                places.append(titles.index(name) if name in titles else alike[0])
                reading.found.add(name)
        return places


def read_table(rows: Rows, reading: Reading, *, header: bool | None, square: bool) -> Table:
    """Return a file's table. If it has to be `square`, its shape tells if it has a header."""
    origin = rows.origin
    rows, preamble = below_preamble(rows)
    sample = rows.head(_SAMPLE_ROWS)
    if not sample:
        raise InputError(f"{origin} is empty. Check how it was saved.")
    if rows.assumed:
        reading.note("assumed", rows.assumed)
    if square and header is None:
        header = _header_by_shape(rows, sample)
    top = find_top(sample, origin, header)
    if top.rows == len(sample):
        raise InputError(
            f"{origin} has no rows of numbers; it starts with {listing(sample[0][1])}. Give a "
            "table with a column per node, separated by commas, semicolons or tabs."
        )
    names, width = _columns(top, [cells for _, cells in sample[top.rows :]])
    other_fields: list[int] = []
    if top.levels:
        names, other_fields = _joined(top.levels, sample[-1][1], origin, reading)
        top = replace(top, header=names)
    _note_top(top, preamble, sample, square, origin, reading)
    body = (cells for _, cells in islice(rows, top.rows, None))
    parser = NumberParser(
        choose_decimal(body, origin, rows.delimiter, reading), reading.layout.missing
    )
    table = Table(origin, np.empty(0), names, other_fields=other_fields)
    _fill(
        table,
        _without_remarks(islice(rows, top.rows, None), table, reading),
        width,
        parser,
        reading,
    )
    _settle_totals(table, reading)
    return _without_blank_columns(table)


def _joined(
    levels: list[list[str]], row: list[str], origin: str, reading: Reading
) -> tuple[list[str], list[int]]:
    """Return the names of a header of several rows, and the columns of other fields."""
    corner = [cells[0] for cells in levels]
    # Over an index, pandas writes the levels' names, and then the index's own in a row to itself.
    indexed = not all(corner) or len(set(corner) & {c for cells in levels for c in cells[1:]}) == 0
    indexed &= not is_value(row[0]) or row[0].strip().isdigit()
    named = spread([list(map(cell_name, cells[indexed:])) for cells in levels if any(cells[1:])])
    names, unwanted = join_levels(named, origin, reading)
    title = "" if any(levels[-1][1:]) else corner[-1]
    return [title] * indexed + names, [at + indexed for at in unwanted]


def _settle_totals(table: Table, reading: Reading) -> None:
    """Remove last rows that are called Total or Mean and are that. Others are named rows."""
    names = table.text.get(0, [])
    while len(names) == len(table.values) > 1 and TOTAL.fullmatch(names[-1]):
        above = table.values[: -1 - bool(TOTAL.fullmatch(names[-2]))]
        last, total = table.values[-1], np.nansum(above, axis=0)
        given, mean = ~np.isnan(last), total / np.maximum(1, (~np.isnan(above)).sum(axis=0))
        # A total may be rounded, or come from numbers that were.
        slack = 0.02 * np.nan_to_num(np.fmax.reduce(np.abs(above)))
        if not any((np.abs(last - each) <= slack)[given].all() for each in (total, mean)):
            reading.doubt(
                "totals",
                f"The last row of {table.origin} is called {quoted(names[-1])}, but is not the sum "
                "or mean of the others. If it is not data, remove it.",
            )
            return
        reading.note("footer", f"Skipped the row {quoted(names[-1])} of {table.origin}: a total.")
        table.values = table.values[:-1]
        for cells in table.text.values():
            cells.pop()


def _header_by_shape(rows: Rows, sample: Sequence[Row]) -> bool | None:
    first = sample[0][1]
    if any(any_number(cell) is None for cell in first) or not first[0].strip():
        return None
    height, width = sum(1 for _ in islice(rows, MAX_NODES + 2)), filled(first)
    if height == width + 1:
        return True
    return False if width in (height, height + 1) else None


def _columns(top: Top, body: Sequence[list[str]]) -> tuple[list[str] | None, int]:
    if top.header is None:
        return None, max(map(len, body))
    names = [cell_name(cell) for cell in top.header]
    longer = [row for row in body if len(row) == len(names) + 1]
    # R's write.table gives row names no title. A separator at the end of each row is not that.
    if 2 * len(longer) > len(body) and any(row[-1].strip() for row in longer):
        names.insert(0, "")
    return names, len(names)


def _note_top(
    top: Top, preamble: int, sample: Sequence[Row], square: bool, origin: str, reading: Reading
) -> None:
    if (skipped := preamble + top.rows - len(top.levels or [top.header] * bool(top.header))) > 0:
        names = f" The names are {listing(filter(None, top.header), 3)}." if top.header else ""
        reading.note(
            "titles", f"Skipped {counted(skipped, 'line')} above the data in {origin}.{names}"
        )
    if top.rival and top.header:
        reading.note(
            "headers",
            f"{origin} has several rows that could name the columns. {listing(top.header, 3)} "
            f"were taken; if {listing(top.rival, 3)} are the names, remove the lines above them.",
        )
    if square or reading.header is not None:
        return
    if top.header is None:
        reading.note(
            "no header",
            f"{origin} has no header, so its columns are numbered from 0. If line "
            f"{sample[top.rows][0]} holds names, say --header.",
        )
    elif top.guessed and not (is_numbering(top.header[1:]) and not top.header[0]):
        reading.note(
            "header",
            f"The first row of {origin} ({listing(top.header, 3)}) is read as names. If it is "
            "data, say --no-header.",
        )


def _without_remarks(rows: Iterator[Row], table: Table, reading: Reading) -> Iterator[Row]:
    """Yield the rows without comments, and without the totals and footnotes that end a table."""
    held: list[Row] = []
    skipped: list[Row] = []
    names = set(table.header or ())
    dated = named = None
    for row in rows:
        first, rest = row[1][0].strip(), row[1][1:]
        dated = is_date(first) if dated is None else dated
        named = not dated and any_number(first) is None if named is None else named
        if first and not first[0].isdigit() and any_number(first) is None and first not in names:
            no_numbers = not any(map(is_value, rest))
            total = TOTAL.fullmatch(first)
            if (first.startswith("# ") and no_numbers) or (total and dated):
                skipped = [*skipped[:_FOOTER_ROWS], row]
                continue
            is_footer = not is_date(first) and (no_numbers or (total and not named) or dated)
            if is_footer and len(held) < _FOOTER_ROWS:
                held.append(row)
                continue
        yield from held
        held.clear()
        yield row
    if skipped := skipped + held:
        reading.note(
            "footer",
            f"Skipped comments, totals or footnotes in {table.origin}, from line {skipped[0][0]}: "
            f"{listing(cells[0] for _, cells in skipped)}.",
        )


def _fill(
    table: Table, rows: Iterator[Row], width: int, parser: NumberParser, reading: Reading
) -> None:
    keys = set(map(loose, (*reading.layout.by, *reading.layout.time)))
    terms = list(map(loose, reading.layout.adjust))
    titles = [loose(table.title(at)) for at in range(width)]
    # Any title that occurs in a term may be a factor, all of whose cells are needed.
    is_key = [title in keys or any(title in term for term in terms) for title in titles]
    # An array grows in place, where joining blocks would hold everything twice.
    numbers, height = array("d"), 0
    while block := list(islice(rows, max(4, _CELLS_PER_BLOCK // width))):
        check_shape(table.origin, (height + len(block), width))
        cells = [
            row[1] if len(row[1]) == width else _to_width(row, width, table, reading)
            for row in block
        ]
        values = np.empty((len(block), width))
        for at, column in enumerate(zip(*cells, strict=True)):
            values[:, at], unread = parser.column(column)
            if unread:
                table.add_unread(at, len(unread), f"line {block[unread[0]][0]}", column[unread[0]])
            may_name = at < _NAME_COLUMNS or is_key[at] or 2 * len(unread) > len(column)
            most = MAX_CELLS if keys or is_key[at] else MAX_NODES
            if height <= most and (at in table.text or (may_name and not height)):
                kept = column[: most + 1 - height]
                written = (cell_name(cell) for cell in kept)
                table.text.setdefault(at, []).extend(written)
        numbers.frombytes(values.tobytes())
        height += len(block)
    if not height:
        raise InputError(f"{table.origin} has no rows of numbers. Check how it was saved.")
    table.values = np.frombuffer(numbers).reshape(height, width)


def _to_width(row: Row, width: int, table: Table, reading: Reading) -> list[str]:
    line, cells = row
    # Only cells under no name may be left off: elsewhere a short row may have lost any one.
    short = len(cells) < width and not (table.header and not any(table.header[len(cells) :]))
    if (short and not reading.layout.short_rows) or filled(cells[width:]):
        ending = " If rows just end at their last value, say --short-rows (short_rows=True)."
        raise InputError(
            f"{table.origin}, line {line}, has {counted(len(cells), 'cell')} where the table has "
            f"{width:,}. Give every row a cell for each column, blank or NA if it is missing, and "
            f"put cells that contain the separator in double quotes.{ending * short}"
        )
    return cells[:width] + [""] * (width - len(cells))


def _without_blank_columns(table: Table) -> Table:
    """Remove spacer columns: those with neither a name nor any content."""
    blank = np.asarray(np.isnan(table.values).all(axis=0))
    blank[list(table.unread)] = False
    if table.header:
        blank &= np.array([not name for name in table.header])
    else:
        # Between others, an empty column is a node: removing it would renumber the rest.
        blank &= np.logical_and.accumulate(blank) | np.logical_and.accumulate(blank[::-1])[::-1]
    if not blank.any():
        return table
    kept = np.flatnonzero(~blank).tolist()
    if not kept:
        raise InputError(f"{table.origin} has no numbers. Check how it was saved.")
    return Table(
        table.origin,
        table.values[:, kept],
        [table.header[at] for at in kept] if table.header else None,
        text={new: table.text[old] for new, old in enumerate(kept) if old in table.text},
        unread={new: table.unread[old] for new, old in enumerate(kept) if old in table.unread},
        other_fields=[new for new, old in enumerate(kept) if old in table.other_fields],
    )


def read_phylip(rows: Rows) -> Table | None:
    """Return the matrix, whole or as either triangle; None if the file is no such matrix."""
    first = next(iter(rows), (0, []))[1]
    if filled(first) != 1 or not (count := "".join(first).strip()).isdecimal() or len(count) > 9:
        return None
    size = int(count)
    wraps = sum(1 for _ in rows) > size + 1

    def records() -> Iterator[list[str]]:
        record: list[str] = []
        for _, cells in islice(rows, 1, None):
            words = " ".join(cells).split()
            if record and not (wraps and all(map(is_value, words))):
                yield record
                record = []
            record += words
        yield record

    if size < 2 or sum(1 for _ in records()) != size:
        return None
    check_nodes(rows.origin, size)
    # A name may end in a number, so a row's values are counted from its end: the most that fit.
    for before, diagonal, after in ((1, 1, 1), (1, 1, 0), (0, 1, 1), (1, 0, 0), (0, 0, 1)):
        names, values, whole = [], np.zeros((size, size)), before and after
        with suppress(ValueError):
            for row, words in enumerate(records()):
                start, end = 0 if before else row + 1 - diagonal, size if after else row + diagonal
                named = max(1, len(words) - (end - start))
                values[row, start:end] = np.fromiter(map(float, words[named:]), float, end - start)
                names.append(" ".join(words[:named]))
            if whole or not values.trace():
                return Table(rows.origin, values if whole else values + values.T, names)
    return None
