"""Which columns of a table are nodes, and which only describe its rows."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile
from typing import Any

import numpy as np

from ..io.cells import (
    blank_codes,
    check_unique,
    drop_advice,
    is_date,
    is_numbering,
    loose,
    name_text,
    with_near_matches,
)
from ..io.header import is_index_word
from ..io.reading import MAX_NODES, Reading, check_nodes
from ..io.table import Table
from ..support import Floats
from ..support.errors import InputError, counted, listing, quoted

# A shorter column could count 1, 2, 3 by chance.
_COUNTS_ROWS_FROM = 10
_MEASURED = r"\W{0,2}\d[\d.,]*(\s+\S+|\W*)|\([-+\d.e]+j\)"
# Fewer values could be sorted, or all differ, by chance.
_FEWEST_ROWS = 8
_COLUMNS_COMPARED = 200
_CODE = re.compile(r"-?(9+[0-9]?|(8|7|6)\2+[789]?)(\.9+)?|-1|-3276[78]|32767|65535|255|.*e\+[23]\d")
_ANNOTATION = re.compile(
    r"(.+ )?(start|end|stop|length|width|pos|position|bp|chr|chrom|chromosome|gc|entrez|"
    r"lat|latitude|lon|long|longitude|elevation|fips|code|total|mean|p ?val(ue)?|padj|fdr)"
)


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


def column_roles(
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
    ids = [at for at in id_columns(table, data) if titles[at] not in layout.keep]
    if nodes_in_rows:
        if ids and naming is None and not found and not is_numbering(table.cells(ids[0])):
            cells = set(table.cells(ids[0]))
            naming = ids.pop(0) if (used := mentioned(cells)) and used <= cells else None
        if table.header and data:
            unnamed = ids[:1] if naming is None and not found else []
            warn_of_ids(table, unnamed, True, reading)
            others = [at for at in data if at not in (naming, *unnamed)]
            warn_of_annotations(table, others, ids[len(unnamed) :], reading)
    elif table.header:
        by_title = [at for at in found if at not in (*table.unread, *asked) and table.header[at]]
        advice = long_advice(table, found, data)
        if advice and len(data) < 4 and len(data) - len(ids) < 3:
            raise InputError(advice)
        certain = {titles[at] for at in data if at not in ids}
        used = mentioned(certain) if by_title or ids or advice else set()
        found = [at for at in found if at not in by_title or titles[at] not in used]
        warn_of_ids(table, [at for at in ids if titles[at] not in used], False, reading)
        if advice and not used & certain:
            reading.warn("long", advice)
        for at in by_title:
            if at in found and looks_like_its_neighbours(table, at, data):
                reading.warn(
                    "titled as an id",
                    f"{quoted(titles[at])} is left out of {table.origin} for its title, but its "
                    f"values are like the nodes'. If it is one, say --keep "
                    f"{shlex.quote(titles[at])} (in Python, keep=).",
                )
    if naming is None:
        return found, naming_column(table, [at for at in found if at not in unwanted])
    return sorted({*found, naming}), naming


def _is_blank(table: Table, at: int) -> bool:
    return at not in table.unread and bool(np.isnan(table.values[:, at]).all())


def _labelling_columns(table: Table, unwanted: Sequence[int]) -> list[int]:
    """Return the columns that describe rows: text, dates, ids and row numbers."""
    found: list[int] = []
    leading = True
    for at in range(table.values.shape[1]):
        if is_text(table, at, leading) or _is_index(table, at, leading):
            found.append(at)
        elif at not in unwanted:
            leading = False
    return found


def is_text(table: Table, at: int, leading: bool) -> bool:
    """Tell whether a column holds text, and not numbers that could not be read."""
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


def naming_column(table: Table, candidates: Sequence[int]) -> int | None:
    """Return the column that names the rows: distinct text if there is any, else an id."""

    def merit(at: int) -> tuple[bool, ...]:
        cells = table.cells(at)
        return not is_numbering(cells), len(set(cells)) == len(cells), at in table.unread

    if table.index and isinstance(table.index[0], str) and not is_numbering(table.index):
        return None
    return max(candidates, key=merit, default=None)


def _whole(values: Floats) -> np.ndarray:
    return ((values == np.round(values)) | np.isnan(values)).all(axis=0)


def _sizes(values: Floats) -> Floats:
    return np.median(np.abs(np.nan_to_num(values)), axis=0)


def id_columns(table: Table, data: Sequence[int]) -> list[int]:
    """Return the columns of whole numbers that are sorted, or all differ, where others are not."""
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
    found = np.flatnonzero(is_sorted | unique)
    return [edge[at] for at in found] if 2 * len(found) < len(edge) else []


def looks_like_its_neighbours(table: Table, at: int, data: Sequence[int]) -> bool:
    """Tell whether a column that is titled like an id holds counts like those beside it."""
    column, others = table.values[:, at], table.values[:, data[:_COLUMNS_COMPARED]]
    steps = np.diff(column)
    if at in table.unread or not others.size or (steps >= 0).all() or (steps <= 0).all():
        return False
    sizes = _sizes(others)
    return bool(_whole(others).all() and sizes.min() / 3 <= np.median(column) <= 3 * sizes.max())


def warn_of_ids(table: Table, columns: Sequence[int], as_names: bool, reading: Reading) -> None:
    """Name the columns that were kept although they look like ids."""
    if titles := [table.title(at) for at in columns]:
        remedy = f"leave it out with {drop_advice(titles)}"
        if as_names:
            remedy = f"say --id-column {shlex.quote(titles[0])} (in Python, id_column=)"
        reading.warn(
            "numeric ids",
            f"{listing(titles)} in {table.origin} looks like an id or a count of time, but is "
            f"read as a signal. If it is none, {remedy}.",
        )


def warn_of_annotations(
    table: Table, data: Sequence[int], ids: Sequence[int], reading: Reading
) -> None:
    """Name the columns of a table of nodes in rows that seem to describe the nodes."""
    texts = [at for at in table.unread if at not in data]
    among_text = [at for at in data if texts and at < max(texts)]
    if max(texts, default=0) > data[-1]:  # Text at the far end says nothing of what precedes it.
        among_text = []
    sizes = _sizes(table.values[:1000, data[:_COLUMNS_COMPARED]])
    usual = np.median(sizes[len(sizes) // 2 :])
    leading = np.logical_and.accumulate(sizes > 30 * usual) & (usual > 0)
    titled = [at for at in data if _ANNOTATION.fullmatch(loose(table.title(at)))]
    found = sorted(
        {*ids, *among_text, *titled, *(data[at] for at in np.flatnonzero(leading).tolist())}
    )
    if found and len(titled) < len(data):
        titles = [table.title(at) for at in found]
        reading.warn(
            "annotations",
            f"{listing(titles, 8)} in {table.origin} may describe the nodes, but are read as "
            f"observations. If they are none, leave them out with {drop_advice(titles)}.",
        )


def warn_of_codes(values: Floats, names: Sequence[object], origin: str, reading: Reading) -> None:
    """Name values such as -99 that lie far beyond all the others of their node."""
    if not values.size:
        return
    codes: dict[float, object] = {}
    for sign, extremes in ((-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values))):
        repeats = (values == extremes).sum(axis=0)
        like_codes = [value for value in np.unique(extremes) if _CODE.fullmatch(f"{value:.6g}")]
        doubtful = np.isin(extremes, like_codes) | ((repeats >= 3) & (extremes != 0))
        for at in np.flatnonzero(doubtful).tolist():
            levels = np.unique(sign * values[~np.isnan(values[:, at]), at])
            for count in (3, 2, 1):
                rest, beyond = levels[:-count], sign * levels[-count:]
                if count > 1 and not all(_CODE.fullmatch(f"{code:.6g}") for code in beyond):
                    continue
                # A code may also stand for "missing" at the other end.
                rest = rest[1:] if len(rest) > 3 else rest
                reach = 1 if extremes[at] in like_codes and repeats[at] > 1 else 4
                if len(rest) >= 3 and levels[-count] - rest[-1] >= reach * np.ptp(rest):
                    codes.update(dict.fromkeys(beyond.tolist(), names[at]))
                    break
    if codes:
        written = [np.format_float_positional(float(f"{c:.7g}"), trim="-") for c in codes][:6]
        reading.warn(
            "codes",
            f"{', '.join(written)} in {origin} lies far from the other values (as in "
            f"{quoted(next(iter(codes.values())))}), but is read as data. If it means missing, say "
            f"--missing {' '.join(written)} (in Python, missing=).",
        )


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
