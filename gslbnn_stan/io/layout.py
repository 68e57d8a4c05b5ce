"""A table as numbers with a column per node: of signals, or of a square matrix."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graphs.limits import MAX_NODES, check_nodes
from ..graphs.names import check_unique, is_numbering, loose, name_text, with_near_matches
from ..graphs.pairs import Floats
from ..graphs.reading import Reading, counted, listing, quoted
from ..support.errors import InputError
from .readers.numbers import blank_codes, is_date
from .readers.table import Table
from .roles import column_roles, is_text, naming_column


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
    labelling, naming = column_roles(table, nodes_in_rows, unwanted, reading, mentioned)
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


def _are_times(names: Sequence[Any]) -> bool:
    return all(is_date(name) or re.fullmatch(r"(1[89]|20)\d\d", name) for name in map(str, names))


def _are_words(names: Sequence[Any]) -> bool:
    return str(names[0])[:1].isalpha() and not is_date(str(names[0]))


def _texts(names: Sequence[Any] | None, count: int) -> tuple[str, ...]:
    if count > MAX_NODES:
        return ()
    return tuple(map(str, names)) if names and not is_numbering(names) else ("",) * count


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
    aside = [at for at in table.unread if is_text(table, at, at == 0)]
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
    naming = naming_column(table, aside)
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
