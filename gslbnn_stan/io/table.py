"""A table of numbers, before the roles of its columns are known."""

from __future__ import annotations

import numbers
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, counted, quoted
from .cells import (
    NumberParser,
    any_number,
    as_names,
    cell_name,
    drop_advice,
    is_blank,
    is_value,
    loose,
    name_text,
)
from .header import TOTAL, is_time_word
from .reading import MAX_NODES, Reading, check_nodes
from .sheet import Sheet, flat_labels
from .surveys import WEIGHT
from .text import Rows, filled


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
    dates : list of str or None
        A DataFrame's index, if it could hold dates.
    weight : str or None
        The column by which an SPSS file weights its cases.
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
    dates: list[str] | None = None
    weight: str | None = None
    is_long: bool = False

    def title(self, at: int) -> str:
        """Return what a column is called in messages."""
        return (str(self.header[at]) if self.header else "") or f"column {at + 1}"

    def cells(self, at: int, most: int | None = MAX_NODES + 1) -> list[str]:
        """Return a column as names: by default, as far as a graph could have that many."""
        return (self.text.get(at) or [name_text(v) for v in self.values[:most, at]])[:most]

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
        titles = [self.title(at) for at in range(self.values.shape[1])]
        places = []
        for name in names:
            alike = [at for at, title in enumerate(titles) if loose(title) == loose(name)]
            if alike:
                places.append(titles.index(name) if name in titles else alike[0])
                reading.found.add(name)
        return places


def number_table(sheet: Sheet, reading: Reading) -> Table:
    """Return a sheet's numbers, and what it has in their place."""
    frame = sheet.frame
    is_file = sheet.delimiter is not None
    if frame.empty:
        raise InputError(f"{sheet.origin} has no rows of numbers. Check how it was made.")
    table = Table(sheet.origin, np.empty(frame.shape), sheet.header)
    table.other_fields = sheet.other_fields
    if not is_file and len(frame) <= MAX_NODES:
        table.index = list(as_names(flat_labels(frame.index)))
    if not is_file and frame.index.nlevels == 1 and frame.index.dtype.kind in "MO":
        table.dates = list(map(str, frame.index.astype(str)))
    elif not is_file and frame.index.nlevels == 1 and is_time_word(str(frame.index.name)):
        table.dates = list(map(name_text, frame.index))
    table.weight = frame.attrs.get(WEIGHT)
    is_plain = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    table.values[:, is_plain] = frame.iloc[:, is_plain].to_numpy(dtype=float, na_value=np.nan)
    parser = NumberParser(sheet.decimal, reading.layout.missing)
    for at in np.flatnonzero(~is_plain).tolist():
        cells = frame.iloc[:, at].tolist()
        written = [cell if isinstance(cell, str) else _written(cell, parser) for cell in cells]
        table.values[:, at], unread = parser.column(written)
        table.text[at] = list(map(cell_name, written) if is_file else map(name_text, cells))
        if unread:
            place = f"line {frame.index[unread[0]]}" if is_file else f"row {unread[0] + 1}"
            table.unread[at] = Unread(len(unread), place, written[unread[0]])
    return _without_blank_columns(table) if is_file else table


def _written(value: Any, parser: NumberParser) -> str:
    if is_blank(value):
        return ""
    is_number = isinstance(value, numbers.Number)
    return str(value).replace(".", parser.decimal) if is_number else str(value)


def settle_totals(table: Table, reading: Reading) -> None:
    """Remove last rows called Total or Mean if their values agree with that, or else flag them."""
    names = table.text.get(0, [])
    while len(names) == len(table.values) > 1 and TOTAL.fullmatch(names[-1]):
        total_rows = 2 if TOTAL.fullmatch(names[-2]) else 1
        above = table.values[:-total_rows]
        last = table.values[-1]
        total = np.nansum(above, axis=0)
        given = ~np.isnan(last)
        mean = total / np.maximum(1, (~np.isnan(above)).sum(axis=0))
        # A total may be rounded, or come from numbers that were.
        slack = 0.02 * np.nan_to_num(np.fmax.reduce(np.abs(above)))
        if not any((np.abs(last - each) <= slack)[given].all() for each in (total, mean)):
            reading.flag_ambiguity(
                "totals",
                f"The last row of {table.origin} is called {quoted(names[-1])}, but is not the sum "
                "or mean of the others. If it is not data, remove it.",
            )
            return
        reading.note("footer", f"Skipped the row {quoted(names[-1])} of {table.origin}: a total.")
        table.values = table.values[:-1]
        for cells in table.text.values():
            cells.pop()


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
    count = "".join(first).strip()
    if filled(first) != 1 or not count.isdecimal() or len(count) > 9:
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
    # Try the whole matrix, then each triangle with and without the diagonal. A name may end in a
    # number, so a row's values are counted from its end.
    for before, diagonal, after in ((1, 1, 1), (1, 1, 0), (0, 1, 1), (1, 0, 0), (0, 0, 1)):
        names = []
        values = np.zeros((size, size))
        whole = before and after
        with suppress(ValueError):
            for row, words in enumerate(records()):
                start = 0 if before else row + 1 - diagonal
                end = size if after else row + diagonal
                named = max(1, len(words) - (end - start))
                values[row, start:end] = np.fromiter(map(float, words[named:]), float, end - start)
                names.append(" ".join(words[:named]))
            if whole or not values.trace():
                return Table(rows.origin, values if whole else values + values.T, names)
    return None
