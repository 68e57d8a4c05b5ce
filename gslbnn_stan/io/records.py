"""Tables of names, such as edge lists, groups and subjects, whose cells stay as written."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, listing, quoted
from .cells import NumberParser, cell_name, choose_decimal, loose, name_text, with_near_matches
from .formats import load
from .header import Expected
from .reading import Reading
from .sheet import Sheet, read_sheet
from .sources import Source, is_frame, is_path, is_sparse, to_floats
from .text import Rows

#: The titles that mark a column's role, best first, as `title_key` spells them.
TITLES = {
    "source": ("source", "from", "src", "node1", "sourcenode", "sourceid", "fromnode", "origin"),
    "target": ("target", "to", "dst", "node2", "targetnode", "targetid", "tonode", "destination"),
    "label": ("label",),
    "graph": ("graph",),
    "node": ("node", "nodes", "nodeid", "nodename"),
    "group": ("group", "groups", "cluster", "community", "class", "sector", "category", "label"),
}


def title_key(title: str) -> str:
    """Return a column's title without case, spaces and punctuation."""
    return re.sub(r"\W|_", "", loose(title))


@dataclass(frozen=True, eq=False)
class Records:
    """Columns of cells. `titles` are blank where there is no header."""

    origin: str
    titles: list[str]
    columns: list[Sequence[Any]]
    delimiter: str | None = None

    def find(self, role: str) -> int | None:
        """Return the column whose title gives it this role."""
        keys = [title_key(title) for title in self.titles]
        found = next((key for key in TITLES[role] if key in keys), None)
        if found and keys.count(found) > 1:
            raise InputError(f"{self.origin} has two columns called {found!r}. Keep one.")
        return keys.index(found) if found else None

    def names(self, at: int) -> list[str]:
        """Return a column as names."""
        cells = self.columns[at]
        try:
            texts = {cell: name_text(cell) for cell in set(cells)}
        except TypeError:
            raise InputError(
                f"{self.origin} holds lists where names belong. Give one name per cell."
            ) from None
        return list(map(texts.__getitem__, cells))

    def numbers(self, at: int, reading: Reading, missing: Sequence[str] = ()) -> Floats:
        """Return a column as numbers, with NaN for missing ones."""
        cells = self.columns[at]
        if not any(isinstance(cell, str) for cell in cells):
            return to_floats(cells, f"column {quoted(self.titles[at])} of {self.origin}")
        texts = self.names(at)
        parser = NumberParser(
            choose_decimal([texts], self.origin, self.delimiter, reading), missing
        )
        values, unread = parser.column(texts)
        if unread:
            raise InputError(
                f"{self.origin}: {quoted(texts[unread[0]])} in column "
                f"{quoted(self.titles[at] or at + 1)} is not a number. Correct it."
            )
        return values

    def by_graph(self, graphs: Sequence[str]) -> list[Records]:
        """Return each graph's rows: all of them, unless there is a ``graph`` column."""
        at = self.find("graph")
        if at is None:
            return [self] * len(graphs)
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.names(at)):
            rows.setdefault(name, []).append(row)
        if absent := [name for name in graphs if name not in rows]:
            raise InputError(
                f"The graph column of {self.origin} has no rows for graph "
                f"{with_near_matches(absent, rows)}; it lists {listing(rows)}. Use the graphs' "
                "names (a file's name without its suffix), or remove the column."
            )
        rest = [column for column in range(len(self.columns)) if column != at]
        return [
            replace(
                self,
                titles=[self.titles[column] for column in rest],
                columns=[[self.columns[column][row] for row in rows[name]] for column in rest],
            )
            for name in graphs
        ]

    def ends(self) -> tuple[int, int]:
        """Return the columns of a pair's two nodes."""
        source = self.find("source")
        target = self.find("target")
        if source is not None and target is not None:
            return source, target
        # Under a header, a column without a title holds row numbers.
        usable = [at for at, title in enumerate(self.titles) if title or not any(self.titles)]
        titled = source if target is None else target
        if titled is not None and len(usable) > 1:
            # The other end has a title of its own field, such as TF or regulator.
            return titled, next(at for at in usable if at != titled)
        if len(usable) < 2:
            raise InputError(
                f"{self.origin} needs the columns source and target, but has "
                f"{listing(self.titles) if any(self.titles) else 'only one'}. Name them so."
            )
        return usable[0], usable[1]

    def counted_from(self, first: int, columns: Sequence[int]) -> Records:
        """Return the records with the numbers in these columns counted from 0."""
        if not first:
            return self
        cells = list(self.columns)
        for at in columns:
            cells[at] = [str(int(n) - first) if n.isdecimal() else n for n in self.names(at)]
        return replace(self, columns=cells)


def to_records(
    source: Source, roles: tuple[str, str], is_node: Callable[[str], bool], reading: Reading
) -> Records:
    """Return a file, a DataFrame or a sequence of tuples as records.

    A header is the row with titles for both `roles`, or else a first row that names no node.
    """
    content = source.content
    origin = source.origin
    if isinstance(content, Rows) or is_frame(content):
        expected = Expected(lambda cells: has_titles(cells, roles), is_node)
        return _from_sheet(read_sheet(content, origin, expected, reading))
    try:
        if is_sparse(content):
            raise TypeError
        rows = content.tolist() if isinstance(content, np.ndarray) else list(content)
        if any(isinstance(row, str) for row in rows):
            raise TypeError
        columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [(), ()]
    except (TypeError, ValueError):
        raise InputError(
            f"Cannot read {origin} as rows of {roles[0]} and {roles[1]}. Give tuples of one "
            "length, a DataFrame or a file."
        ) from None
    return Records(origin, [""] * len(columns), columns)


def graph_table(given: Any, reading: Reading) -> Records | None:
    """Return a file or a DataFrame that has a column ``graph``; None for anything else."""
    content = load(given) if is_path(given) else given
    if isinstance(content, Rows):
        is_table = any(has_titles(cells, ["graph"]) for _, cells in content.head(20))
    else:
        is_table = is_frame(content)
    if not is_table:
        return None
    source = Source(content, str(given) if is_path(given) else "the table of graphs")
    table = to_records(source, ("graph", "graph"), lambda _: False, reading)
    at = table.find("graph")
    if at is None:
        return None
    return replace(table, titles=[*table.titles[:at], "graph", *table.titles[at + 1 :]])


def has_titles(cells: Sequence[str], roles: Sequence[str]) -> bool:
    """Tell whether a row has a known title for each role."""
    keys = {title_key(cell) for cell in cells}
    return all(keys.intersection(TITLES[role]) for role in roles)


def _from_sheet(sheet: Sheet) -> Records:
    columns = [column.tolist() for _, column in sheet.frame.items()]
    header = sheet.header
    if header is None or header == list(range(len(columns))):
        header = [""] * len(columns)
    titles = [re.sub(r"^Unnamed: .*", "", str(title)) for title in header]
    if sheet.delimiter is None:
        return Records(sheet.origin, titles, list(columns))
    tidy = {cell: cell_name(cell) for cell in set().union(*columns)}
    names = [[tidy[cell] for cell in column] for column in columns]
    # "{}" is networkx's way of writing that an edge has no attributes.
    used = [at for at, title in enumerate(titles) if title or set(names[at]) - {"", "{}"}]
    return Records(
        sheet.origin, [titles[at] for at in used], [names[at] for at in used], sheet.delimiter
    )
