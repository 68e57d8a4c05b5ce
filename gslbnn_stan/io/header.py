"""Finding where a table of numbers starts, and the names of its columns."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from ..support.errors import InputError, listing
from .cells import any_number, is_dash, is_date, is_numbering, is_value, loose
from .reading import Reading
from .text import Row, Rows, filled

TOTAL = re.compile(r"(grand |sub ?)?(totals?|sum|summe|gesamt|average|mean):?", re.I)
NODE_WORD = re.compile(
    r"(node|symbol|ticker|gene|sensor|station|probe|roi|channel|#?otu|asv|taxon)"
    r"( ?(id|name))?|id ref"
)
SUBJECT_WORD = re.compile(
    r"(subject|subj|participant|person|respondent|patient|animal|user)( ?(id|no|nr|number|code))?|"
    r"pid|ppid|id"
)
_INDEX_WORD = re.compile(
    r"|#|(.+ )?(id|date|datetime|time|timestamp)|(date|time)\b.*|unnamed: \d+|\.\.\.1|level 0|"
    r"index|idx|row( ?names?)?|no\.|nr\.?|obs|observation|sample|trial|step|frame|epoch|"
    r"year|quarter|month|week|day|hour|minute|period|datum|fecha|jahr|zeit|"
    r"beep|prompt|occasion|wave|session|visit|run|scan|id ref|"
    rf"name|{NODE_WORD.pattern}|{SUBJECT_WORD.pattern}"
)
# Enough to tell a header from data, however wide the table is.
_COLUMNS_EXAMINED = 60
# Fields of market data, which are never nodes of one graph, and summaries, which seldom are.
_PRICES = {"open", "high", "low", "close", "adj close", "volume"}
_SUMMARIES = {"mean", "median", "sd", "std", "se", "sem", "min", "max", "count", "sum"}
_CELLS_EXAMINED = 20
# So many rows of numbers are the table. As many as the second could be metadata.
_TABLE_ROWS, _STRAY_ROWS = 4, 2
# The search for the header, which looks at the first rows only, deals with this many.
_FEW = 2


def is_index_word(title: str) -> bool:
    """Tell whether a column's title is blank, or one that dates and ids go by."""
    words = re.sub(r"(?<=[a-z])(?=(ID|Id|Date)$)", " ", title.strip())
    return bool(_INDEX_WORD.fullmatch(loose(words)))


@dataclass(frozen=True)
class Top:
    """What lies above the data: how many rows, and among them the header."""

    rows: int
    header: list[str] | None
    guessed: bool = False
    #: Another row that would serve as well as the header.
    rival: list[str] | None = None
    #: The rows of a header that names the columns only when they are taken together.
    levels: list[list[str]] | None = None


def find_top(sample: Sequence[Row], origin: str, header: bool | None) -> Top:
    """Return the top of a table, given its first rows. `header` overrides the guess."""
    rows = [cells for _, cells in sample]
    # Titles may split into more cells than the table has, so the later rows set its width.
    width = max(map(len, rows[len(rows) // 2 :]))
    widest = min(width, max(map(filled, rows)))
    start = 0

    def holds_names(at: int) -> bool:
        return _is_all_text(rows[at]) or _is_names(rows[at], rows[at + 1 :])

    while start < len(rows) - 1 and (
        is_title(rows[start], widest) or (filled(rows[start]) > width and holds_names(start + 1))
    ):
        start += 1
    if header is False:
        return Top(start, None)
    if levels := _levels(rows[start:], width):
        return Top(start + len(levels), levels[0], levels=levels)
    # Group names, units and the like may lie around the names.
    end = start
    while end < len(rows) and holds_names(end):
        end += 1
    if end > start:
        # An empty line parts a title from the table.
        gaps = [at for at in range(start + 1, end) if sample[at][0] > sample[at - 1][0] + 1]
        candidates = rows[max([start, *gaps]) : end]
        names = max(candidates, key=_merit_as_header)
        rivals = [row for row in candidates if _merit_as_header(row) == _merit_as_header(names)]
        if end < len(rows) and all(is_dash(cell) for cell in rows[end] if cell.strip()):
            end += 1  # A row of units, where no column has one.
        return Top(end, _without_comment_mark(names), rival=rivals[1] if rivals[1:] else None)
    body = rows[start + 1 :]
    if header or _is_header(rows[start], body, origin):
        names = _without_comment_mark(rows[start])
        return Top(start + 1, names, guessed=not header and not any(map(_is_text, names)))
    return Top(start, None)


def _levels(rows: Sequence[list[str]], width: int) -> list[list[str]] | None:
    """Return the top rows if none of them tells the columns apart, but together they do."""
    # Above a column of dates or row numbers, a word marks a header even if the rest are digits.
    indexed = not _is_text(rows[-1][0]) or is_date(rows[-1][0])
    levels = []
    for cells in rows[:-1]:
        titled = indexed and _is_text(cells[0]) and not is_date(cells[0])
        if len(cells) != width or not (titled or _is_all_text(cells)):
            break
        levels.append([cell.strip() for cell in cells])
    named = [row[1:] for row in levels if any(row[1:])]
    if len(named) < 2 or any(len(set(row) - {""}) == max(map(filled, named)) for row in named):
        return None
    columns = [column for column in zip(*spread(named), strict=True) if any(column)]
    return levels if len(set(columns)) == len(columns) else None


def _without_comment_mark(names: Sequence[str]) -> list[str]:
    return [re.sub(r"^#\s+", "", names[0]), *names[1:]]


def _is_text(cell: str) -> bool:
    return any_number(cell) is None


def is_title(cells: Sequence[str], widest: int) -> bool:
    """Tell whether a row is too empty to belong to a table whose rows fill so many cells."""
    first = next(cell for cell in cells if cell.strip())
    if first.startswith("#") and _is_text(first) and filled(cells) != widest:
        return first.strip() != "#" or len(cells) < widest
    short = filled(cells) <= max(widest / 2, 2) and filled(cells) < widest
    # R's write.table has a header one cell short, and a row of data may be mostly missing.
    values = sum(map(is_value, cells[:_COLUMNS_EXAMINED])) if short else 0
    return short and _is_text(first) and not (values and is_date(first)) and values < 2


def _is_all_text(cells: Sequence[str]) -> bool:
    cells = cells[:_COLUMNS_EXAMINED]
    if any(map(is_value, cells)):
        return False
    # A date or a name with nothing after it is a row of missing values.
    return any(map(_is_text, cells[1:])) or (bool(cells[0].strip()) and is_index_word(cells[0]))


def _is_names(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row is mostly names over numbers, though a few (007) are digits."""
    if not below:
        return False
    over_numbers = zip(cells[:_COLUMNS_EXAMINED], below[len(below) // 2], strict=False)
    names = [cell.strip() for cell, under in over_numbers if is_value(under)]
    values = list(filter(is_value, names))
    return len(set(names)) == len(names) > 2 * len(values) > 0 and (
        all(map(str.isdigit, values)) and sum(map(_is_text, names)) > len(values)
    )


def _merit_as_header(cells: Sequence[str]) -> tuple[bool, int]:
    return not cells[0].startswith("# "), len({cell.strip() for cell in cells} - {""})


def _is_header(first: Sequence[str], body: Sequence[Sequence[str]], origin: str) -> bool:
    """Decide on a first row that holds numbers, which may be years or the nodes' ids."""
    if not body:
        return any(map(_is_text, first))
    if all(len(row) == len(first) + 1 and row[-1].strip() for row in body):
        return True
    cells = [cell.strip() for cell in first[:_COLUMNS_EXAMINED]]
    below = [[row[at].strip() for row in body if at < len(row)] for at in range(len(cells))]
    numeric = [at for at, column in enumerate(below) if _mostly(column, is_value)]
    titled = [at for at in numeric if _is_text(cells[at])]
    numbers = [at for at in numeric if is_value(cells[at])]
    whole = all(re.fullmatch(r"\d+", cells[at]) for at in numbers)
    if titled:
        # One stray word among fractions is a damaged row of data.
        return whole or titled[0] == 0 or len(titled) >= len(numbers)
    if is_date(cells[0]) and 0 not in numeric:
        return False
    if 0 not in numeric and filled(below[0]):
        if is_index_word(cells[0]) or _mostly(below[0], is_date):
            return True
    elif not cells[0] and (is_numbering(below[0]) or _are_labels(below[0], cells[1:])):
        return True
    written = [cells[at] for at in numbers]
    if not whole or len(written) < 2 or len(set(written)) < len(written):
        return False
    steps = {float(after) - float(before) for before, after in pairwise(written)}
    fractions = _mostly([cell for at in numbers for cell in below[at]], _is_fraction)
    if fractions or steps == {1} or any(re.match(r"0\d", cell) for cell in written):
        return True
    strange = sum(not _lies_among(cells[at], below[at]) for at in numbers)
    if 2 * strange > len(numbers) or (min(steps) > 0 and len(numbers) >= 6):
        raise InputError(
            f"The first row of {origin} ({listing(written)}) could be names or data. Say which "
            "with --header or --no-header (in Python, header=)."
        )
    return False


def _is_fraction(cell: str) -> bool:
    return (any_number(cell) or 0) % 1 > 0


def _mostly(cells: Sequence[str], test: Callable[[str], bool]) -> bool:
    present = [cell for cell in cells if is_value(cell) or _is_text(cell)]
    return 2 * sum(map(test, present)) > len(present)


def _are_labels(column: Sequence[str], row: Sequence[str]) -> bool:
    whole = all(cell.isdigit() for cell in [*column, *row] if cell)
    return whole and len(set(column)) == len(column) and len(set(row)) == len(row)


def _lies_among(cell: str, column: Sequence[str]) -> bool:
    values = [any_number(cell) or 0 for cell in column if is_value(cell)]
    reach = max(values) - min(values)
    return min(values) - reach <= float(cell) <= max(values) + reach


def spread(levels: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return the rows with each merged cell repeated over the blanks after it, but for spacers."""
    rows = [list(row) for row in levels]
    for at in range(1, len(rows[0])):
        for row in rows if any(row[at] for row in levels) else ():
            row[at] = row[at] or row[at - 1]
    return rows


def join_levels(
    levels: Sequence[Sequence[str]], origin: str, reading: Reading
) -> tuple[list[str], list[int]]:
    """Return each column's name, and the columns of fields other than the one that was asked for.

    Columns that lack a level, such as the dates', keep their last title.
    """
    titles = [" ".join(filter(None, column)) for column in zip(*levels, strict=True)]
    levels = [row for row in levels if 2 * filled(row) > len(row)] or levels
    columns = list(zip(*levels, strict=True))
    full = [at for at, column in enumerate(columns) if all(column)]
    field, unwanted = loose(reading.layout.field or ""), []
    if field and (level := next((row for row in levels if field in map(loose, row)), None)):
        reading.found.add(str(reading.layout.field))
        unwanted = [at for at in full if loose(level[at]) != field]
        full = [at for at in full if loose(level[at]) == field]
    kinds = [list(dict.fromkeys(row[at] for at in full)) for row in levels]
    telling = [index for index, kind in enumerate(kinds) if len(kind) > 1]
    prices = [kind for kind in kinds if len(_PRICES & set(map(str.lower, kind))) > 1]
    crossed = math.prod(len(kinds[index]) for index in telling) == len(full)
    if len(telling) > 1 and (crossed or prices):
        fields = [*prices, min((kinds[index] for index in telling), key=len)][0]
        message = (
            f"{origin} has the fields {listing(fields, 8)} for everything in it. To make nodes of "
            f"one field only, say --field {shlex.quote(fields[0])} (in Python, field=)."
        )
        if prices:
            raise InputError(message)
        summaries = any(len(_SUMMARIES & set(map(str.lower, kind))) > 1 for kind in kinds)
        say = reading.doubt if summaries else reading.note
        say("fields", f"{message} Otherwise every column is a node.")
    for at in full if telling else ():
        titles[at] = " ".join(columns[at][index] for index in telling)
    return titles, unwanted


def below_preamble(rows: Rows) -> tuple[Rows, int]:
    """Return the rows from the table's own on, and how many were passed over."""
    start = length = widest = numeric = strays = 0
    headed = False
    for at, (_, cells) in enumerate(rows):
        values = sum(map(is_value, cells[:_CELLS_EXAMINED]))
        if abs(len(cells) - length) > 1:
            if numeric and (values or not filled(cells) > 2):
                break  # A ragged row or a footnote, which is for the reader to judge.
            strays += numeric
            start, numeric, widest, headed = at, 0, 0, not values
        length = len(cells)
        if values >= 3 or (values == 2 and filled(cells) > 2):
            numeric, widest = numeric + 1, max(widest, filled(cells))
        if numeric >= _TABLE_ROWS:
            break
    if not numeric or strays > _STRAY_ROWS:
        return rows, 0
    start *= headed
    for _, cells in islice(rows, start, None):
        if not is_title(cells, widest):
            break
        start += 1
    above = [cells for _, cells in islice(rows, min(start, _FEW + 1))]
    if start <= _FEW and all(is_title(cells, widest) for cells in above):
        return rows, 0
    return replace(rows, scan=lambda: islice(rows, start, None)), start
