"""Finding where a table starts, and the names of its columns."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

from ..support.errors import InputError, counted, listing
from .cells import any_number, cell_name, is_dash, is_date, is_numbering, is_value, loose
from .reading import MAX_NODES, Reading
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
_TIME_WORD = re.compile(
    r"(date|time)\b.*|datetime|timestamp|t|year|quarter|month|week|day|hour|minute|period|"
    r"datum|fecha|jahr|zeit|beep|occasion|wave"
)
# Enough to tell a header from data, however wide the table is.
_COLUMNS_EXAMINED = 60
# Fields of market data, which are never nodes of one graph, and summaries, which seldom are.
_PRICES = {"open", "high", "low", "close", "adj close", "volume"}
_SUMMARIES = {"mean", "median", "sd", "std", "se", "sem", "min", "max", "count", "sum"}
_CELLS_EXAMINED = 20
# So many rows of numbers are taken to be the table itself.
_TABLE_ROWS = 4
# Up to so many rows of numbers above the table could be metadata.
_STRAY_ROWS = 2
_SAMPLE_ROWS = 60
_ROWS_SEARCHED = 1000


def is_index_word(title: str) -> bool:
    """Tell whether a column's title is blank, or one that dates and ids go by."""
    words = re.sub(r"(?<=[a-z])(?=(ID|Id|Date)$)", " ", title.strip())
    return bool(_INDEX_WORD.fullmatch(loose(words)))


def is_subject_word(title: str) -> bool:
    """Tell whether a column's title is one that subjects' ids go by."""
    return bool(SUBJECT_WORD.fullmatch(loose(title)))


def is_time_word(title: str) -> bool:
    """Tell whether a column's title is one that the times of observations go by."""
    return bool(_TIME_WORD.fullmatch(loose(title)))


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a table beforehand.

    Attributes
    ----------
    has_titles : callable, optional
        Tells a row that is the header beyond doubt.
    is_node : callable, optional
        Tells a node's name. It is given for a table of names, and not for one of numbers.
    header : bool, optional
        Whether there is a header, if the user said so.
    square : bool
        Whether it is a matrix, whose shape then tells if it has a header.
    """

    has_titles: Callable[[Sequence[str]], bool] | None = None
    is_node: Callable[[str], bool] | None = None
    header: bool | None = None
    square: bool = False

    @property
    def holds_numbers(self) -> bool:
        """Whether the cells are mostly numbers."""
        return self.is_node is None

    def names_node(self, cell: str) -> bool:
        """Tell whether a cell holds a node's name."""
        return self.is_node is not None and self.is_node(cell_name(cell))


@dataclass
class Top:
    """What lies above the data.

    Attributes
    ----------
    rows, header_rows : int
        How many rows there are, and how many of them make the header.
    header : list of str or None
    is_titled : bool
        Whether the header has the titles that were expected.
    width : int
        The number of columns.
    first_cell : str
        Of the data.
    other_fields : list of int
        Columns that ``field=`` leaves out.
    rivals : list
        Other rows that would serve as well as the header.
    """

    rows: int
    header: list[str] | None = None
    header_rows: int = 1
    is_titled: bool = False
    width: int = 0
    first_cell: str = ""
    other_fields: list[int] = field(default_factory=list)
    rivals: list[list[str]] = field(default_factory=list)


def find_top(rows: Rows, expected: Expected, reading: Reading) -> Top:
    """Return the top of any table: its titles if they are known, or else the likeliest row."""
    origin = rows.origin
    if not rows.head(1):
        raise InputError(f"{origin} is empty. Check how it was saved.")
    top = _known_titles(rows, expected)
    if top is None and expected.holds_numbers:
        top = _above_numbers(rows, expected, reading)
    elif top is None:
        top = _above_names(rows, expected, reading)
    body = [cells for _, cells in rows.head(_SAMPLE_ROWS, top.rows)]
    if not body and expected.holds_numbers:
        raise InputError(
            f"{origin} has no rows of numbers; it starts with {listing(rows.head(1)[0][1])}. Give "
            "a table with a column per node, separated by commas, semicolons or tabs."
        )
    top.first_cell = body[0][0] if body else ""
    if top.header is None:
        top.width = max(map(len, body), default=1)
    else:
        top.header = [cell_name(cell) for cell in top.header]
        if _has_row_names(top.header, body, expected):
            top.header.insert(0, "")
        top.width = len(top.header)
    skipped = top.rows - (top.header_rows if top.header else 0)
    if skipped:
        names = f" The names are {listing(filter(None, top.header), 3)}." if top.header else ""
        message = f"Skipped {counted(skipped, 'line')} above the data in {origin}.{names}"
        reading.note("titles", message)
    if top.header and top.rivals:
        reading.note(
            "headers",
            f"{origin} has several rows that could name the columns. {listing(top.header, 3)} were "
            f"taken; if {listing(top.rivals[0], 3)} are the names, remove the lines above them.",
        )
    return top


def _has_row_names(header: Sequence[str], body: Sequence[list[str]], expected: Expected) -> bool:
    """Tell R's row names, which have no title, from a separator at the end of each row."""
    longer = [row for row in body if len(row) == len(header) + 1]
    if 2 * len(longer) <= len(body) or not any(row[-1].strip() for row in longer):
        return False
    firsts = [row[0] for row in longer]
    return is_numbering(firsts) or not all(map(expected.names_node, firsts))


def _known_titles(rows: Rows, expected: Expected) -> Top | None:
    if expected.has_titles is None:
        return None
    for at, (_, cells) in enumerate(islice(rows, _ROWS_SEARCHED)):
        titles = [cell_name(cell) for cell in cells]
        titles[0] = titles[0].removeprefix("#").strip()
        if expected.has_titles(titles):
            below = [cells for _, cells in rows.head(1, at + 1) if expected.holds_numbers]
            has_units = any(_is_all_text(row) and filled(row) < filled(titles) for row in below)
            return Top(at + 2 if has_units else at + 1, titles, is_titled=True)
    return None


def _above_names(rows: Rows, expected: Expected, reading: Reading) -> Top:
    """Return the top of a table of names. Its first full row is a header if it names no node."""
    sample = [cells for _, cells in rows.head(_ROWS_SEARCHED)]
    usual = min(2, sorted(map(filled, sample))[len(sample) // 2])
    for at, cells in enumerate(sample):
        first = cells[0].strip()
        if (first and filled(cells) < usual) or first.startswith("# "):
            continue
        if cells in (["0", "1"], ["0", "1", "2"]) and not expected.names_node("0"):
            return Top(at + 1)  # pandas' titles for columns that have none
        if first.isdigit() or (first and any(map(expected.names_node, cells))):
            return Top(at)
        below = sample[at + 1] if at + 1 < len(sample) else []
        are_titles = not any(is_value(cell) or expected.names_node(cell) for cell in below)
        if are_titles and "" in cells[1:] and filled(below) > filled(cells):
            continue  # Names of groups of columns, above the titles.
        titles = listing(filter(None, cells))
        reading.note("header", f"Read as the header of {rows.origin}: {titles}.")
        return Top(at + 1, cells)
    return Top(len(sample))


def _above_numbers(rows: Rows, expected: Expected, reading: Reading) -> Top:
    """Return the top of a table of numbers. Its header is the best row of text above them."""
    origin = rows.origin
    start = _first_row(rows)
    sample = rows.head(_SAMPLE_ROWS, start)
    cells = [row for _, row in sample]
    header = expected.header
    if expected.square and header is None:
        header = _header_by_shape(cells[0], sum(1 for _ in islice(rows, start, MAX_NODES + 2)))
    if header is False:
        return Top(start)
    levels = _levels(cells, max(map(len, cells[len(cells) // 2 :])))
    if levels:
        names, other_fields = _joined(levels, cells[-1], origin, reading)
        return Top(start + len(levels), names, len(levels), other_fields=other_fields)
    # Group names, units and the like may lie around the names.
    end = 0
    while end < len(cells) and _holds_names(cells, end):
        end += 1
    if end:
        names, *rivals = _best_names(sample[:end])
        if end < len(cells) and all(is_dash(cell) for cell in cells[end] if cell.strip()):
            end += 1  # A row of units, where no column has one.
        return Top(start + end, _without_comment_mark(names), rivals=rivals)
    is_guess = not expected.square and header is None
    if header or _is_header(cells[0], cells[1:], origin):
        names = _without_comment_mark(cells[0])
        is_from_pandas = not names[0] and is_numbering(names[1:])
        if is_guess and not is_from_pandas and not any(map(_is_text, names)):
            reading.note(
                "header",
                f"The first row of {origin} ({listing(names, 3)}) is read as names. If it is "
                "data, say --no-header.",
            )
        return Top(start + 1, names)
    if is_guess:
        reading.note(
            "no header",
            f"{origin} has no header, so its columns are numbered from 0. If line "
            f"{sample[0][0]} holds names, say --header.",
        )
    return Top(start)


def _first_row(rows: Rows) -> int:
    """Return how many titles and lines of metadata precede a table of numbers and its header."""
    # Find the first block of rows of about one length that holds numbers.
    start = last_length = widest = numeric_rows = stray_rows = 0
    is_headed = False
    for at, (_, cells) in enumerate(rows):
        values = sum(map(is_value, cells[:_CELLS_EXAMINED]))
        if abs(len(cells) - last_length) > 1:
            if numeric_rows and (values or filled(cells) <= 2):
                break  # A ragged row or a footnote, which is for the reader to judge.
            stray_rows += numeric_rows
            start = at
            numeric_rows = widest = 0
            is_headed = not values
        last_length = len(cells)
        if values >= 3 or (values == 2 and filled(cells) > 2):
            numeric_rows += 1
            widest = max(widest, filled(cells))
        if numeric_rows >= _TABLE_ROWS:
            break
    if not numeric_rows or stray_rows > _STRAY_ROWS:
        start = widest = 0
    elif not is_headed:
        start = 0
    for _, cells in islice(rows, start, None):
        if not _is_title(cells, widest):
            break
        start += 1
    sample = [cells for _, cells in rows.head(_SAMPLE_ROWS, start)]
    # Titles may split into more cells than the table has, so the later rows set its width.
    width = max(map(len, sample[len(sample) // 2 :]))
    widest = min(width, max(map(filled, sample)))
    for at, cells in enumerate(sample[:-1]):
        is_too_wide = filled(cells) > width and _holds_names(sample, at + 1)
        if not (is_too_wide or _is_title(cells, widest)):
            return start + at
    return start + len(sample) - 1


def _holds_names(rows: Sequence[list[str]], at: int) -> bool:
    return _is_all_text(rows[at]) or _is_names(rows[at], rows[at + 1 :])


def _best_names(texts: Sequence[Row]) -> list[list[str]]:
    """Return the rows that would serve best as the header."""
    # What lies above an empty line is a title, and no part of the table.
    gaps = [at for at in range(1, len(texts)) if texts[at][0] > texts[at - 1][0] + 1]
    candidates = [cells for _, cells in texts[max(gaps, default=0) :]]
    score = max(map(_score_as_header, candidates))
    return [cells for cells in candidates if _score_as_header(cells) == score]


def _header_by_shape(first: Sequence[str], height: int) -> bool | None:
    """Tell from a matrix's height whether its first row is a header. None if that cannot tell."""
    if any(map(_is_text, first)) or not first[0].strip():
        return None
    if height == filled(first) + 1:
        return True
    return False if filled(first) in (height, height + 1) else None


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
    columns = [column for column in zip(*_spread(named), strict=True) if any(column)]
    return levels if len(set(columns)) == len(columns) else None


def _without_comment_mark(names: Sequence[str]) -> list[str]:
    return [re.sub(r"^#\s+", "", names[0]), *names[1:]]


def _is_text(cell: str) -> bool:
    return any_number(cell) is None


def _is_title(cells: Sequence[str], widest: int) -> bool:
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
    are_distinct = len(set(names)) == len(names)
    has_few_digits = 0 < 2 * len(values) < len(names) and all(map(str.isdigit, values))
    return are_distinct and has_few_digits and sum(map(_is_text, names)) > len(values)


def _score_as_header(cells: Sequence[str]) -> tuple[bool, int]:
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
    if len(written) < 2 or len(set(written)) < len(written):
        return False
    if not whole:
        return _are_dotted_names(written, [below[at] for at in numbers], origin)
    steps = {float(after) - float(before) for before, after in pairwise(written)}
    fractions = _mostly([cell for at in numbers for cell in below[at]], _is_fraction)
    if fractions or steps == {1} or any(re.match(r"0\d", cell) for cell in written):
        return True
    strange = sum(not _lies_among(cells[at], below[at]) for at in numbers)
    if 2 * strange > len(numbers) or (min(steps) > 0 and len(numbers) >= 6):
        raise _names_or_data(written, origin)
    return False


def _are_dotted_names(first: Sequence[str], columns: Sequence[list[str]], origin: str) -> bool:
    """Decide on a first row such as 1.1, 1.2, 2.1, as items and plots are numbered."""
    if len(first) < 4 or not all(re.fullmatch(r"\d+\.\d+", cell) for cell in first):
        return False
    parts = [tuple(map(int, cell.split("."))) for cell in first]
    follow = [b in ((a[0], a[1] + 1), (a[0] + 1, 1), (a[0] + 1, 0)) for a, b in pairwise(parts)]
    has_fractions = any(_is_fraction(cell) for column in columns for cell in column)
    if len(columns[0]) >= _TABLE_ROWS and (all(follow) or not has_fractions):
        return True
    is_strange = [not _lies_among(*each) for each in zip(first, columns, strict=True)]
    if len(columns[0]) >= 2 * _TABLE_ROWS and all(is_strange):
        raise _names_or_data(first, origin)
    return False


def _names_or_data(first: Sequence[str], origin: str) -> InputError:
    return InputError(
        f"The first row of {origin} ({listing(first)}) could be names or data. Say which with "
        "--header or --no-header (in Python, header=)."
    )


def _is_fraction(cell: str) -> bool:
    return (any_number(cell) or 0) % 1 > 0


def _mostly(cells: Sequence[str], test: Callable[[str], bool]) -> bool:
    present = [cell for cell in cells if is_value(cell) or _is_text(cell)]
    return 2 * sum(map(test, present)) > len(present)


def _are_labels(column: Sequence[str], row: Sequence[str]) -> bool:
    whole = all(cell.isdigit() for cell in [*column, *row] if cell)
    return whole and len(set(column)) == len(column) and len(set(row)) == len(row)


def _lies_among(cell: str, column: Sequence[str]) -> bool:
    """Tell whether a number is no further from a column's values than their own range."""
    values = [any_number(cell) or 0 for cell in column if is_value(cell)]
    reach = max(values) - min(values)
    return min(values) - reach <= float(cell) <= max(values) + reach


def _spread(levels: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return the rows with each merged cell repeated over the blanks after it."""
    rows = [list(row) for row in levels]
    for at in range(1, len(rows[0])):
        if any(row[at] for row in levels):  # A column that is blank throughout is a spacer.
            for row in rows:
                row[at] = row[at] or row[at - 1]
    return rows


def _joined(
    levels: list[list[str]], row: list[str], origin: str, reading: Reading
) -> tuple[list[str], list[int]]:
    """Return the names of a header of several rows, and the columns of other fields."""
    corner = [cells[0] for cells in levels]
    # Over an index, pandas writes the levels' names, and then the index's own in a row to itself.
    others = {cell for cells in levels for cell in cells[1:]}
    is_corner_apart = not all(corner) or others.isdisjoint(corner)
    has_index = is_corner_apart and (not is_value(row[0]) or row[0].strip().isdigit())
    first = 1 if has_index else 0
    named = _spread([list(map(cell_name, cells[first:])) for cells in levels if any(cells[1:])])
    names, unwanted = join_levels(named, origin, reading)
    if has_index:
        names.insert(0, "" if any(levels[-1][1:]) else corner[-1])
    return names, [first + at for at in unwanted]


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
    field = loose(reading.layout.field or "")
    unwanted = []
    if field and (level := next((row for row in levels if field in map(loose, row)), None)):
        reading.found.add(str(reading.layout.field))
        unwanted = [at for at in full if loose(level[at]) != field]
        full = [at for at in full if loose(level[at]) == field]
    kinds = [list(dict.fromkeys(row[at] for at in full)) for row in levels]
    telling = [index for index, kind in enumerate(kinds) if len(kind) > 1]
    prices = [kind for kind in kinds if len(_PRICES & set(map(str.lower, kind))) > 1]
    crossed = math.prod(len(kinds[index]) for index in telling) == len(full)
    if len(telling) > 1 and (crossed or prices):
        fields = prices[0] if prices else min((kinds[index] for index in telling), key=len)
        message = (
            f"{origin} has the fields {listing(fields, 8)} for everything in it. To make nodes of "
            f"one field only, say --field {shlex.quote(fields[0])} (in Python, field=)."
        )
        if prices:
            raise InputError(message)
        summaries = any(len(_SUMMARIES & set(map(str.lower, kind))) > 1 for kind in kinds)
        say = reading.flag_ambiguity if summaries else reading.note
        say("fields", f"{message} Otherwise every column is a node.")
    if telling:
        for at in full:
            titles[at] = " ".join(columns[at][index] for index in telling)
    return titles, unwanted
