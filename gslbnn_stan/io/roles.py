"""Which columns of a table describe its rows: text, dates, ids and row numbers."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile

import numpy as np

from ..graphs.names import is_numbering, loose
from ..graphs.pairs import Floats
from ..graphs.reading import Reading, quoted
from ..support.errors import InputError
from . import doubts
from .long_tables import long_advice
from .readers.header import is_index_word
from .readers.numbers import is_date
from .readers.table import Table

# A shorter column could count 1, 2, 3 by chance.
_COUNTS_ROWS_FROM = 10
_MEASURED = r"\W{0,2}\d[\d.,]*(\s+\S+|\W*)|\([-+\d.e]+j\)"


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
    ids = [at for at in doubts.id_columns(table, data) if titles[at] not in layout.keep]
    if nodes_in_rows:
        if ids and naming is None and not found and not is_numbering(table.cells(ids[0])):
            cells = set(table.cells(ids[0]))
            naming = ids.pop(0) if (used := mentioned(cells)) and used <= cells else None
        if table.header and data:
            unnamed = ids[:1] if naming is None and not found else []
            doubts.warn_of_ids(table, unnamed, True, reading)
            others = [at for at in data if at not in (naming, *unnamed)]
            doubts.warn_of_annotations(table, others, ids[len(unnamed) :], reading)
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
