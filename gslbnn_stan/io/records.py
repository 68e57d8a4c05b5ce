"""Tables of names, such as edge lists, groups and long tables, whose cells stay as written."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, counted, listing, quoted
from .cells import (
    NumberParser,
    cell_name,
    choose_decimal,
    is_dash,
    is_numbering,
    is_value,
    loose,
    name_text,
    with_near_matches,
)
from .formats import load
from .header import TOTAL
from .reading import Reading, check_nodes, check_shape
from .sources import Source, is_frame, is_path, is_sparse, to_floats
from .table import Table
from .text import Row, Rows, filled

#: The titles that mark a column's role, best first, as `title_key` spells them.
TITLES = {
    "source": ("source", "from", "src", "node1", "sourcenode", "sourceid", "fromnode", "origin"),
    "target": ("target", "to", "dst", "node2", "targetnode", "targetid", "tonode", "destination"),
    "label": ("label",),
    "graph": ("graph",),
    "node": ("node", "nodes", "nodeid", "nodename"),
    "group": ("group", "groups", "cluster", "community", "class", "sector", "category", "label"),
}
_SAMPLE = 200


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
        source, target = self.find("source"), self.find("target")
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
        cells = list(self.columns)
        for at in columns if first else ():
            cells[at] = [str(int(n) - first) if n.isdecimal() else n for n in self.names(at)]
        return replace(self, columns=cells)


def to_records(
    source: Source, roles: tuple[str, str], is_node: Callable[[str], bool], reading: Reading
) -> Records:
    """Return a file, a DataFrame or a sequence of tuples as records.

    A header is the row with titles for both `roles`, or else a first row that names no node.
    """
    content, origin = source.content, source.origin
    if isinstance(content, Rows):
        return _file_records(content, roles, is_node, reading)
    if is_frame(content):
        if any(name is not None for name in content.index.names):
            content = content.reset_index(allow_duplicates=True)
        titles = [name_text(title) for title in content.columns]
        if list(content.columns) == list(range(len(titles))):
            titles = [""] * len(titles)
        titles = ["" if title.startswith("Unnamed: ") else title for title in titles]
        return Records(origin, titles, [column.tolist() for _, column in content.items()])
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
    if (at := table.find("graph")) is None:
        return None
    return replace(table, titles=[*table.titles[:at], "graph", *table.titles[at + 1 :]])


def has_titles(cells: Sequence[str], roles: Sequence[str]) -> bool:
    """Tell whether a row has a known title for each role."""
    keys = {title_key(cell) for cell in cells}
    return all(keys.intersection(TITLES[role]) for role in roles)


def _file_records(
    rows: Rows, roles: tuple[str, str], is_node: Callable[[str], bool], reading: Reading
) -> Records:
    sample = rows.head(_SAMPLE)
    if not sample:
        raise InputError(f"{rows.origin} is empty. Check how it was saved.")
    if rows.assumed:
        reading.note("assumed", rows.assumed)
    start, titles = _find_header(sample, roles, is_node)
    if skipped := sample[: start - bool(titles)]:
        reading.note(
            "titles", f"Skipped {counted(len(skipped), 'line')} above the table in {rows.origin}."
        )
    if titles and not has_titles(titles, roles):
        reading.note(
            "header", f"Read as the header of {rows.origin}: {listing(filter(None, titles))}."
        )
    width = max((len(cells) for _, cells in sample[start:]), default=len(titles))
    if titles and all(len(cells) == len(titles) + 1 and cells[-1] for _, cells in sample[start:]):
        firsts = [cell_name(cells[0]) for _, cells in sample[start:]]
        if firsts and (is_numbering(firsts) or not all(map(is_node, firsts))):
            titles = ["", *titles]  # R's write.table gives row names no title.
    width = len(titles) or width
    columns: list[list[str]] = [[] for _ in range(width)]
    tidy: dict[str, str] = {}
    for line, cells in islice(rows, start, None):
        if filled(cells[width:]):
            raise InputError(
                f"{rows.origin}, line {line}, has {len(cells)} cells where the table has {width}. "
                "Give each column a title, and put names with the separator in double quotes."
            )
        if width > 1 and _is_remark(cells, is_node):
            reading.note("footer", f"Skipped line {line} of {rows.origin}: {listing(cells)}.")
            continue
        for column, cell in zip(columns, cells + [""] * (width - len(cells)), strict=False):
            if cell not in tidy:
                tidy[cell] = cell_name(cell)
            column.append(tidy[cell])
    titles = titles or [""] * width
    # "{}" is networkx's way of writing that an edge has no attributes.
    used = [
        at for at in range(width) if titles[at] or any(c not in ("", "{}") for c in columns[at])
    ]
    return Records(
        rows.origin, [titles[at] for at in used], [columns[at] for at in used], rows.delimiter
    )


def _is_remark(cells: Sequence[str], is_node: Callable[[str], bool]) -> bool:
    """Tell whether a row is a comment, a footnote, a total, or dashes under the header."""
    first = cells[0].strip()
    if not first or is_dash(first):
        return all(is_dash(cell) for cell in cells if cell.strip())
    looks_so = (
        first.startswith("#") or TOTAL.fullmatch(first) or (" " in first and filled(cells) == 1)
    )
    return bool(looks_so) and not any(is_node(name_text(cell)) for cell in cells[:2])


def _find_header(
    sample: Sequence[Row], roles: tuple[str, str], is_node: Callable[[str], bool]
) -> tuple[int, list[str]]:
    """Return the number of rows before the data, and the titles if there are any."""
    counts = sorted(filled(cells) for _, cells in sample)
    usual = min(2, counts[len(counts) // 2]) if counts else 0
    start = 0
    titles: list[str] = []
    for at, (_, cells) in enumerate(sample):
        cells = [cell_name(cell) for cell in cells]
        if has_titles(cells, roles):
            cells[0] = cells[0].removeprefix("#").strip()
            return at + 1, _trimmed(cells)
        if (filled(cells) < usual and cells[0]) or cells[0].startswith("# "):
            start += at == start
        elif cells in (["0", "1"], ["0", "1", "2"]) and at == 0 and not is_node("0"):
            return 1, []  # pandas' titles for columns that have none
        elif (cells[0] and any(map(is_node, cells))) or (titles and any(map(is_node, cells))):
            break
        elif not titles and at == start and not cells[0].isdigit():
            start, titles = at + 1, _trimmed(cells)
    return start, titles


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return cells


def long_table(source: Source, titles: Sequence[str], reading: Reading) -> Table | None:
    """Return the table with a column per node, or None if it has none of the three titles."""
    by = reading.layout.by
    records = _long_columns(source, list(map(loose, (*titles, *by))))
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
    order = {name: at for at, name in enumerate(_in_order(times, source.origin, reading))}
    keys = list(zip(*map(records.names, range(3, 3 + len(by))), times, strict=True))
    rows = {
        key: at for at, key in enumerate(sorted(dict.fromkeys(keys), key=lambda k: order[k[-1]]))
    }
    check_nodes(source.origin, len(columns))
    check_shape(source.origin, (len(rows), len(columns)))
    cells = np.array(
        [rows[key] * len(columns) + columns[n] for key, n in zip(keys, nodes, strict=True)]
    )
    if (repeated := np.flatnonzero(np.bincount(cells)[cells] > 1)).size:
        raise InputError(
            f"{source.origin} has several rows for {quoted(nodes[repeated[0]])} at "
            f"{quoted(times[repeated[0]])}. Keep one, or split the subjects with --by COLUMN."
        )
    values = np.full((len(rows), len(columns)), np.nan)
    values.flat[cells] = records.numbers(2, reading, reading.layout.missing)
    # The columns that split and order the rows follow the nodes.
    text = {len(columns) + at: list(cells) for at, cells in enumerate(zip(*rows, strict=True))}
    values = np.pad(values, ((0, 0), (0, len(text))), constant_values=np.nan)
    return Table(source.origin, values, [*columns, *by, titles[1]], text=text, is_long=True)


def _long_columns(source: Source, titles: list[str]) -> Records | None:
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
        raise InputError(f"{source.origin} has no column {lacking}. Correct --long or --by.")
    return None


def _read_columns(rows: Any, places: list[int], origin: str) -> list[list[str]]:
    columns: list[list[str]] = [[] for _ in places]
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
