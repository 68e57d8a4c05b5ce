"""Which parts of a table are nodes, which name them, and which are dates or ids."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from ..errors import InputError
from ..graphs.limits import MAX_NODES, check_nodes
from ..graphs.names import check_unique, is_numbering, loose, name_text, with_near_matches
from ..graphs.pairs import Floats
from ..graphs.reading import Reading, counted, listing, quoted
from . import doubts
from .long_tables import long_advice
from .readers.header import is_index_word
from .readers.numbers import blank_codes, is_date
from .readers.table import Table

# A shorter column could count 1, 2, 3 by chance.
_COUNTS_ROWS_FROM = 10
_MEASURED = r"\W{0,2}\d[\d.,]*(\s+\S+|\W*)|\([-+\d.e]+j\)"


@dataclass(frozen=True)
class Grid:
    """Numbers with one column per node.

    Attributes
    ----------
    names : sequence or None
        The nodes' names, if the table had any.
    dropped : tuple of str
        Columns of the table that hold no node.
    transposed : tuple of str
        The names along the other axis.
    """

    origin: str
    values: Floats
    names: Sequence[Any] | None = None
    dropped: tuple[str, ...] = ()
    transposed: tuple[str, ...] = ()


class Dropper:
    """The names under ``drop=``. Each has to occur in some graph."""

    def __init__(self, names: Any = ()) -> None:
        if isinstance(names, str) or not isinstance(names, Iterable):
            names = [] if names is None else [names]
        self._wanted = [name_text(name) for name in names]
        self._seen: set[str] = set()

    def wants(self, name: Any) -> bool:
        """Tell whether this column or node is to be left out."""
        if self._wanted:
            self._seen.add(str(name))
        return str(name) in self._wanted

    def respell(self, present: Iterable[Any]) -> None:
        """Take ``--drop date`` to mean "Date", and ``--drop a,b`` both, if nothing else fits."""
        if not self._wanted:
            return
        exact = set(map(str, present))
        by_key = {loose(name): name for name in sorted(exact)}
        for wanted in [name for name in self._wanted if name not in exact]:
            parts = [wanted] if loose(wanted) in by_key else map(str.strip, wanted.split(","))
            found = [part if part in exact else by_key.get(loose(part), "") for part in parts]
            if all(found):
                self._seen.add(wanted)
                self._wanted += found

    def check_all_found(self) -> None:
        """Refuse names that were nowhere, since a misspelt column would stay in."""
        if absent := [name for name in self._wanted if name not in self._seen]:
            raise InputError(
                f"Cannot drop {with_near_matches(absent, self._seen)}: the input has no such "
                "column or node. Correct --drop (in Python, drop=)."
            )


def signal_grid(
    table: Table,
    nodes_in_rows: bool,
    dropper: Dropper,
    reading: Reading,
    mentioned: Callable[[Collection[str]], set[str]],
) -> Grid:
    """Return a table of signals as observations × nodes.

    `mentioned` returns the names that the labels use, given some that are certainly nodes.
    """
    table.values = blank_codes(table.values, reading.layout.missing)
    if table.all_nodes:
        dropper.respell(table.header or ())
        return Grid(table.origin, table.values, table.header)
    columns = range(table.values.shape[1])
    dropper.respell([*map(table.title, columns), *(n for t in table.text.values() for n in t)])
    unwanted = [at for at in columns if table.header and dropper.wants(table.title(at))]
    labelling, naming = _roles(table, nodes_in_rows, unwanted, reading, mentioned)
    row_names = _row_names(table, naming)
    unwanted += table.other_fields
    aside = {*labelling, *(unwanted if nodes_in_rows else table.other_fields)}
    data = [at for at in columns if at not in aside]
    table.check_numbers(at for at in data if at not in unwanted)
    values = table.values[:, data] if aside else table.values
    header = [table.header[at] for at in data] if table.header else None
    left_out = [at for at in sorted(aside) if not (nodes_in_rows and at == naming)]
    if unasked := [table.title(at) for at in left_out if at not in unwanted]:
        reading.note(
            "ids",
            f"Left out of {table.origin}, as dates, ids or text and not signals: "
            f"{listing(unasked)}.",
        )
    dropped = tuple(table.title(at) for at in left_out)
    if nodes_in_rows:
        check_nodes(table.origin, len(values))
        return Grid(table.origin, values.T, row_names, dropped, _texts(header, len(data)))
    _warn_of_totals(values, header, table.origin, reading)
    if header and row_names and _are_times(header) and _are_words(row_names):
        reading.warn(
            "transposed",
            f"The columns of {table.origin} look like times and its rows like nodes "
            f"({listing(row_names, 3)}). If so, say --nodes-in-rows (in Python, nodes_in_rows=).",
        )
    return Grid(table.origin, values, header, dropped, _texts(row_names, len(values)))


def _roles(
    table: Table,
    nodes_in_rows: bool,
    unwanted: Sequence[int],
    reading: Reading,
    mentioned: Callable[[Collection[str]], set[str]],
) -> tuple[list[int], int | None]:
    """Return the columns that describe rows, and the one that names them. Say what is doubtful."""
    layout, titles = reading.layout, list(map(table.title, range(table.values.shape[1])))
    naming = titles.index(layout.id_column) if layout.id_column in titles else None
    asked = [*unwanted, *table.other_fields, *([] if naming is None else [naming])]
    found = [at for at in _labelling_columns(table, asked) if titles[at] not in layout.keep]
    data = sorted(set(range(len(titles))) - {*found, *asked})
    if nodes_in_rows:  # An annotation may be blank throughout.
        blank = list(takewhile(lambda at: _is_blank(table, at), data))
        found, data = found + blank, data[len(blank) :]
    ids = [at for at in doubts.id_columns(table, data) if titles[at] not in layout.keep]
    if nodes_in_rows:
        if ids and naming is None and not found and not is_numbering(table.cells(ids[0])):
            cells = set(table.cells(ids[0]))
            naming = ids.pop(0) if (used := mentioned(cells)) and used <= cells else None
        if table.header and data:
            doubts.warn_of_ids(table, ids, naming is None and not found, reading)
            doubts.warn_of_annotations(table, [at for at in data if at != naming], reading)
    elif table.header:
        by_title = [at for at in found if at not in (*table.unread, *asked) and table.header[at]]
        advice = long_advice(table, found, data)
        if advice and len(data) < 4 and len(data) - len(ids) < 3:
            raise InputError(advice)
        certain = {titles[at] for at in data if at not in ids}
        used = mentioned(certain) if by_title or ids or advice else set()
        found = [at for at in found if at not in by_title or titles[at] not in used]
        doubts.warn_of_ids(table, [at for at in ids if titles[at] not in used], False, reading)
        if advice and not used & certain:
            reading.warn("long", advice)
        for at in by_title:
            if at in found and doubts.looks_like_its_neighbours(table, at, data):
                reading.warn(
                    "titled as an id",
                    f"{quoted(titles[at])} is left out of {table.origin} for its title, but its "
                    f"values are like the nodes'. If it is one, say --keep "
                    f"{shlex.quote(titles[at])} (in Python, keep=).",
                )
    if naming is None:
        return found, _naming_column(table, [at for at in found if at not in unwanted])
    return sorted({*found, naming}), naming


def _is_blank(table: Table, at: int) -> bool:
    return at not in table.unread and bool(np.isnan(table.values[:, at]).all())


def _are_times(names: Sequence[Any]) -> bool:
    return all(is_date(name) or re.fullmatch(r"(1[89]|20)\d\d", name) for name in map(str, names))


def _are_words(names: Sequence[Any]) -> bool:
    return str(names[0])[:1].isalpha() and not is_date(str(names[0]))


def _texts(names: Sequence[Any] | None, count: int) -> tuple[str, ...]:
    if count > MAX_NODES:
        return ()
    return tuple(map(str, names)) if names and not is_numbering(names) else ("",) * count


def _labelling_columns(table: Table, unwanted: Sequence[int]) -> list[int]:
    """Return the columns that describe rows: text, dates, ids and row numbers."""
    found: list[int] = []
    leading = True
    for at in range(table.values.shape[1]):
        if _is_text(table, at, leading) or _is_index(table, at, leading):
            found.append(at)
        elif at not in unwanted:
            leading = False
    return found


def _is_text(table: Table, at: int, leading: bool) -> bool:
    if at not in table.unread:
        return False
    unread = table.unread[at]
    numbers = np.count_nonzero(~np.isnan(table.values[:, at]))
    if leading and table.header and is_index_word(str(table.header[at])):
        return bool(unread.count >= numbers or not table.header[at] or at == 0)
    # "12 kg" is a measurement that could not be read, and dropping it would lose a node.
    measured = re.fullmatch(_MEASURED if leading else r"\W{0,2}\d.*", unread.cell.strip())
    mostly_text = unread.count > numbers if leading else not numbers
    return bool(mostly_text) and (is_date(unread.cell) or not measured)


def _is_index(table: Table, at: int, leading: bool) -> bool:
    if not table.header:
        # Only files have `text`; the columns of an array are all nodes.
        first = table.text.get(0, ()) if at == 0 else ()
        return len(first) >= _COUNTS_ROWS_FROM and is_numbering(first)
    title = str(table.header[at])
    if not (leading or is_index_word(title)) or at in table.unread:
        return False
    column = table.values[:, at]
    if not np.isfinite(column).all():
        return leading and not title
    steps, regular = np.diff(column), _is_regular(column)
    ordered = bool((steps >= 0).all() or (steps <= 0).all()) and bool(steps.any())
    whole = bool((column == np.round(column)).all() and steps.any())
    # ID is a state and "reaction time" a measurement, so a name alone never decides.
    if not leading:
        is_id = whole and (title == "id" or loose(title).endswith(" id"))
        return bool(title) and (
            regular or is_id or (ordered and bool(re.search("date|stamp", loose(title))))
        )
    if is_index_word(title):
        if loose(title) in ("year", "month", "date") and not steps.any():
            return True
        return not title or ordered or (whole and not loose(title).endswith(" time"))
    codes = table.text.get(at, ())
    if all(map(str.isdigit, codes)) and any(len(code) > 1 and code[0] == "0" for code in codes):
        return True
    # Even steps beside columns that have none are a clock or a counter, whatever their name.
    stands_out = regular and not _is_regular(table.values[:, -1]) and not title.isdigit()
    return stands_out and (len(column) >= _COUNTS_ROWS_FROM or title in ("t", "X", "No"))


def _is_regular(column: Floats) -> bool:
    steps = np.diff(column)
    return bool(len(steps) >= 2 and steps[0] != 0 and np.allclose(steps, steps[0], 1e-6, 0))


def _naming_column(table: Table, candidates: Sequence[int]) -> int | None:
    """Return the column that names the rows: distinct text if there is any, else an id."""

    def merit(at: int) -> tuple[bool, ...]:
        cells = table.cells(at)
        return not is_numbering(cells), len(set(cells)) == len(cells), at in table.unread

    if table.index and isinstance(table.index[0], str) and not is_numbering(table.index):
        return None
    return max(candidates, key=merit, default=None)


def _row_names(table: Table, naming: int | None) -> Sequence[Any] | None:
    return table.index if naming is None else table.cells(naming)


def _warn_of_totals(values: Floats, header: Any, origin: str, reading: Reading) -> None:
    if header is None or min(values.shape) < 3:
        return
    for lines, which in ((values, "row"), (values.T, f"column, {quoted(header[-1])},")):
        is_sum = np.allclose(lines[:-1].sum(axis=0), lines[-1], rtol=1e-6, atol=0)
        if is_sum and lines[-1].any() and len(lines) > 3:
            reading.warn(
                "totals",
                f"The last {which} of {origin} is the sum of the others. If it is a total, "
                "remove it: it is being read as data.",
            )


def square_grid(table: Table, reading: Reading, dropper: Dropper | None = None) -> Grid:
    """Return a matrix with its rows in the order of its columns."""
    rows, width = table.values.shape
    check_nodes(table.origin, min(rows, width))
    if dropper:
        dropper.respell(map(table.title, range(width)))
    aside = [at for at in table.unread if _is_text(table, at, at == 0)]
    # Dropped nodes have a row too and leave later; only columns without one go here.
    unwanted = [at for at in range(width) if dropper and dropper.wants(table.title(at))]
    with_rows = {str(name) for names in (*table.text.values(), table.index or ()) for name in names}
    unwanted = [
        at
        for at in unwanted
        if width - len(aside) > rows and at not in aside and table.title(at) not in with_rows
    ]
    # Row names that are numbers show only by the shape.
    if width - len(aside) - len(unwanted) == rows + 1 and 0 not in aside and _may_name_rows(table):
        aside.insert(0, 0)
    data = [at for at in range(width) if at not in aside and at not in unwanted]
    if len(data) != rows:
        raise InputError(
            f"{table.origin} must be a square matrix, but has {counted(rows, 'row')} and "
            f"{counted(len(data), 'column')} of numbers. Give one of each per node. Observations "
            "go under --signals, and a list of pairs under --edges."
        )
    table.check_numbers(data)
    values = table.values[:, data] if len(data) < width else table.values
    naming = _naming_column(table, aside)
    dropped = tuple(table.title(at) for at in [*aside, *unwanted] if at != naming)
    header = [table.header[at] for at in data] if table.header else None
    names, order = _reconcile(header, _row_names(table, naming), table.origin)
    return Grid(table.origin, values if order is None else values[order], names, dropped)


def _may_name_rows(table: Table) -> bool:
    return table.header is not None or is_numbering(table.cells(0))


def _reconcile(
    header: Sequence[Any] | None, rows: Sequence[Any] | None, origin: str
) -> tuple[Sequence[Any] | None, list[int] | None]:
    """Return the nodes' names, and the order in which to take the rows."""
    if not header or not rows:
        return header or rows, None
    check_unique(origin, "node", header)
    for key in (str, lambda name: loose(str(name))):
        positions = {key(name): at for at, name in enumerate(rows)}
        if len(positions) == len(rows) and set(positions) == set(map(key, header)):
            order = [positions[key(name)] for name in header]
            return header, None if order == sorted(order) else order
    # R rewrites column names that are not identifiers: 007 becomes X007, and A&B becomes A.B.
    mangled = (re.sub(r"[^\w.]", ".", str(name)) for name in rows)
    if all(
        str(ours) in (theirs, f"X{theirs}", f"{theirs}.")
        for ours, theirs in zip(header, mangled, strict=True)
    ):
        return rows, None
    if is_numbering(rows):
        return header, None
    if is_numbering(header):
        return rows, None
    check_unique(origin, "row", rows)
    columns = set(map(str, header))
    strays = [name for name in rows if str(name) not in columns]
    raise InputError(
        f"The rows and columns of {origin} name different nodes: no column is called "
        f"{with_near_matches(strays, header)}. Use the same names along both."
    )
