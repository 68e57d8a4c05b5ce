"""Which columns of a table are nodes, and which only describe its rows."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Any

import numpy as np

from ..io.cells import (
    NO_NAME,
    blank_codes,
    check_unique,
    is_date,
    is_numbering,
    loose,
    with_near_matches,
)
from ..io.header import NODE_WORD, SUBJECT_WORD, is_index_word
from ..io.reading import MAX_NODES, Reading, check_nodes
from ..io.table import Table
from ..support import Floats
from ..support.errors import InputError, counted, listing
from .formula import named_titles
from .heuristics import (
    annotation_columns,
    ends_in_total,
    flag_stacked,
    flag_still_transposed,
    flag_survey_columns,
    flag_transposed,
    id_columns,
    is_counter,
    keep_or_drop,
    long_advice,
    looks_like_its_neighbours,
)

# A shorter column could count 1, 2, 3 by chance.
_COUNTS_ROWS_FROM = 10
# Text with at most so many values, each in several rows, puts the rows in groups.
_FEW_LEVELS = 20
_DESCRIPTION = re.compile(r"(.+ )?(taxonomy|taxon|lineage|description|annotation)|consensuslineage")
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
    rows : mapping
        The columns that describe the observations, such as ids and times, as text.
    dates : sequence of str or None
        What else may date the observations: a DataFrame's index, or a transposed header.
    times : ndarray or None
        The columns that order the observations, as numbers.
    """

    origin: str
    values: Floats
    names: Sequence[Any] | None = None
    dropped: tuple[str, ...] = ()
    transposed: tuple[str, ...] = ()
    rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    dates: Sequence[str] | None = None
    times: Floats | None = None


class Dropper:
    """The names under ``drop=``. Each has to occur in some graph, unless a fit remembered it."""

    def __init__(self, reading: Reading) -> None:
        self._wanted = list(reading.layout.drop)
        self._asked = reading.asked.drop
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
        if absent := [name for name in self._asked if name not in self._seen]:
            raise InputError(
                f"Cannot drop {with_near_matches(absent, self._seen)}: the input has no such "
                "column or node. Correct --drop (in Python, drop=)."
            )


def signal_grid(
    table: Table,
    dropper: Dropper,
    reading: Reading,
    mentioned: Callable[[Collection[str]], set[str]],
) -> Grid:
    """Return a table of signals as observations × nodes.

    `mentioned` returns the names that the labels use, given some that are certainly nodes.
    """
    layout = reading.layout
    nodes_in_rows = bool(layout.nodes_in_rows)
    columns = range(table.values.shape[1])
    table.values = blank_codes(table.values, layout.missing)
    dropper.respell(chain(map(table.title, columns), *table.text.values()))
    keys = table.find((*layout.by, *layout.time), reading)
    if table.is_long:
        data = [at for at in columns if at not in table.text]
        rows = {table.title(at): np.array(cells) for at, cells in table.text.items()}
        return Grid(table.origin, table.values[:, data], [*map(table.title, data)], rows=rows)
    if keys and nodes_in_rows:
        raise InputError("--by and --time need a row for each observation. Transpose the table.")
    terms = [] if nodes_in_rows else _in_terms(table, reading)
    unwanted = [at for at in columns if table.header and dropper.wants(table.title(at))]
    unwanted += keys + terms
    labelling, naming = column_roles(table, nodes_in_rows, unwanted, reading, mentioned)
    row_names = _row_names(table, naming)
    aside = {*labelling, *unwanted, *table.other_fields}
    data = [at for at in columns if at not in aside]
    left_out = [at for at in sorted(aside) if not (nodes_in_rows and at == naming)]
    if unasked := [at for at in left_out if at not in unwanted + table.other_fields]:
        advice = "" if nodes_in_rows else _grouping_advice(table, unasked)
        reading.note(
            "ids",
            f"Left out of {table.origin}, as dates, ids or text and not signals: "
            f"{listing(map(table.title, unasked))}.{advice}",
        )
    table.check_numbers(data)
    if not nodes_in_rows:
        flag_transposed(table, data, naming, reading)
        flag_survey_columns(table, data, reading)
        if not layout.by:
            flag_stacked(table, [at for at in labelling if at not in unwanted], reading)
        # Labels may name a dropped node, or count it in their order, so it leaves later.
        late = set(unwanted) - {*labelling, *keys, *(at for at in terms if at in table.unread)}
        data = sorted({*data, *late})
        left_out = [at for at in left_out if at not in late]
    values = table.values[:, data] if len(data) < len(columns) else table.values
    header = [table.header[at] for at in data] if table.header else None
    dropped = tuple(table.title(at) for at in left_out)
    if nodes_in_rows:
        check_nodes(table.origin, len(values))
        if reading.asked.nodes_in_rows is None:
            flag_still_transposed(values, row_names, table.origin, reading)
        titles = _texts(header, len(data))
        dates = list(map(str, header)) if header else None
        return Grid(table.origin, values.T, row_names, dropped, titles, dates=dates)
    if ends_in_total(values):
        reading.note("footer", f"Skipped the last row of {table.origin}: the sum of the others.")
        values = values[:-1]
    described = {table.title(at): table.cells(at, None) for at in sorted({*labelling, *unwanted})}
    count = len(values)
    rows = {key: np.array(cells[:count]) for key, cells in described.items() if len(cells) >= count}
    titles = _texts(row_names, count)
    dates = table.dates and table.dates[:count]
    return Grid(table.origin, values, header, dropped, titles, rows, dates)


def _in_terms(table: Table, reading: Reading) -> list[int]:
    """Return the columns that the terms of ``adjust=`` use."""
    titles = [table.title(at) for at in range(table.values.shape[1])]
    return [titles.index(title) for title in named_titles(reading.layout.adjust, titles)]


def _grouping_advice(table: Table, left_out: Sequence[int]) -> str:
    """Name the options for a column of groups, whose differences would pass for edges."""
    for at in left_out:
        if at not in table.unread or not table.header or is_date(table.unread[at].cell):
            continue
        cells = table.cells(at)
        if 2 <= len(set(cells) - NO_NAME) <= min(_FEW_LEVELS, len(cells) / 3):
            name = shlex.quote(table.title(at))
            return (
                " Differences between groups of rows can pass for edges: remove them with "
                f"--adjust {name}, or give each group a graph with --by {name} (adjust=, by=)."
            )
    return ""


def _texts(names: Sequence[Any] | None, count: int) -> tuple[str, ...]:
    """Return the names for `Grid.transposed`: blanks if they only count, and none if too many."""
    if count > MAX_NODES:
        return ()
    return tuple(map(str, names)) if names and not is_numbering(names) else ("",) * count


def _row_names(table: Table, naming: int | None) -> Sequence[Any] | None:
    return table.index if naming is None else table.cells(naming)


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
    layout = reading.layout
    titles = list(map(table.title, range(table.values.shape[1])))
    kept = table.find(layout.keep, reading)
    naming = next(iter(table.find(filter(None, [layout.id_column]), reading)), None)
    asked = [*unwanted, *table.other_fields, *([] if naming is None else [naming])]
    found = [at for at in _labelling_columns(table, asked) if at not in kept]
    data = sorted(set(range(len(titles))) - {*found, *asked})
    if nodes_in_rows:  # An annotation may be blank throughout.
        blank = list(takewhile(lambda at: _is_blank(table, at), data))
        found = found + blank
        data = data[len(blank) :]
    ids = [at for at in id_columns(table, data) if at not in kept]
    id_advice = ""
    titled = list[int]()
    if nodes_in_rows:
        if ids and naming is None and not found and not is_numbering(table.cells(ids[0])):
            cells = set(table.cells(ids[0]))
            used = mentioned(cells)
            naming = ids.pop(0) if used and used <= cells else None
        if table.header and len(data) > 1:
            if ids and naming is None and not found:
                first = shlex.quote(titles[ids[0]])
                id_advice = f" If it names the nodes, say --id-column {first} (id_column=)."
            titled, others = annotation_columns(table, [at for at in data if at != naming])
            titled = [at for at in titled if at not in kept]
            ids = sorted({*ids, *others} - {*titled, *kept})
    elif table.header:
        by_title = [at for at in found if at not in (*table.unread, *asked) and table.header[at]]
        subjects = [at for at in found if SUBJECT_WORD.fullmatch(loose(titles[at]))]
        # Over numbers, ID may be the state of Idaho.
        subjects = [at for at in subjects if titles[at] != "ID" or at in table.unread]
        terms = _in_terms(table, reading)
        crossing = [at for at in found if at not in terms]
        advice = None if layout.by else long_advice(table, crossing, data)
        if advice and len(data) < 4 and len(data) - len(ids) < 3:
            raise InputError(advice)
        certain = {titles[at] for at in data if at not in ids}
        used = mentioned(certain) if by_title or ids or advice else set()
        found = [at for at in found if at not in by_title or titles[at] not in used]
        unsure = [at for at in by_title if at in found and at not in subjects]
        ids = [at for at in ids if titles[at] not in used]
        ids += [at for at in unsure if looks_like_its_neighbours(table, at, data)]
        if advice and not used & certain and not subjects:
            reading.flag_ambiguity("long", advice)
    if ids and table.header:
        names = [titles[at] for at in ids]
        reading.flag_ambiguity(
            "ids",
            f"{listing(names, 8)} in {table.origin} could be a signal, or an id, a count of time "
            f"or an annotation.{id_advice} {keep_or_drop(names)}",
        )
    if naming is None:
        return found + titled, naming_column(table, [at for at in found if at not in unwanted])
    return sorted({*found, *titled, naming}), naming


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
    measured = re.fullmatch(_MEASURED if leading else r"\W{0,2}\d.*", unread.cell.strip()[:100])
    mostly_text = unread.count > numbers if leading else not numbers
    return bool(mostly_text) and (is_date(unread.cell) or not measured)


def _is_index(table: Table, at: int, leading: bool) -> bool:
    """Tell whether a column of numbers only counts, dates or identifies the rows."""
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
    steps = np.diff(column)
    regular = _is_regular(column)
    ordered = bool((steps >= 0).all() or (steps <= 0).all()) and bool(steps.any())
    whole = bool((column == np.round(column)).all() and steps.any())
    if leading and _are_dotted_ids(table, at):
        return True
    # ID may be Idaho and "reaction time" a measurement, so a title alone never decides.
    if not leading:
        words = loose(title)
        is_subject = bool(SUBJECT_WORD.fullmatch(words)) and title != "ID"
        is_id = whole and (title == "id" or words.endswith(" id") or is_subject)
        counts = is_counter(column, 0.6) or (whole and ordered)
        is_dated = ordered and bool(re.search("date|stamp", words))
        return bool(title) and (regular or is_id or counts or is_dated)
    if is_index_word(title):
        if not steps.any() and (column == np.round(column)).all():
            return True
        return not title or ordered or (whole and not loose(title).endswith(" time"))
    codes = table.text.get(at, ())
    if all(map(str.isdigit, codes)) and any(len(code) > 1 and code[0] == "0" for code in codes):
        return True
    # Even steps beside columns that have none are a clock or a counter, whatever their name.
    stands_out = regular and not _is_regular(table.values[:, -1]) and not title.isdigit()
    return stands_out and (len(column) >= _COUNTS_ROWS_FROM or title in ("t", "X", "No"))


def _are_dotted_ids(table: Table, at: int) -> bool:
    """Tell ids such as 7157.1 and months such as 03.2024, by a title that no measurement has."""
    title = loose(table.title(at))
    is_titled = (
        NODE_WORD.fullmatch(title)
        or SUBJECT_WORD.fullmatch(title)
        or re.fullmatch(r".+ id|date|month", title)
    )
    cells = table.text.get(at, ())
    is_dotted = bool(cells) and all(re.fullmatch(r"\d+\.\d+", cell) for cell in cells)
    return bool(is_titled and is_dotted and table.title(at) != "ID")


def _is_regular(column: Floats) -> bool:
    steps = np.diff(column)
    return bool(
        len(steps) >= 2 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0)
    )


def naming_column(table: Table, candidates: Sequence[int]) -> int | None:
    """Return the column that names the rows: distinct text if there is any, else an id."""

    def score(at: int) -> tuple[bool, ...]:
        cells = table.cells(at)
        is_name = not _DESCRIPTION.fullmatch(loose(table.title(at)))
        return is_name, not is_numbering(cells), len(set(cells)) == len(cells), at in table.unread

    if table.index and isinstance(table.index[0], str) and not is_numbering(table.index):
        return None
    return max(candidates, key=score, default=None)
