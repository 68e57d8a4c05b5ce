"""Delimited text and worksheets, as rows of cells."""

from __future__ import annotations

import csv
import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from ..support.errors import InputError, muted
from .cells import any_number
from .reading import (
    MAX_SHEET_CELLS,
    check_bytes,
    check_shape,
    choose_part,
    current_reading,
    require,
)

#: A line number and its cells.
Row = tuple[int, list[str]]
_CELLS_IN_HEAD = 500_000
Opener = Callable[[], IO[bytes]]
_DELIMITERS = ("\t", ";", "|", ",", " ")
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few names among numbers cannot tell similar encodings apart, so each script has only one here.
_LEGACY = ("cp1252", "cp1251", "gb18030", "shift_jis")
_NUMBER = re.compile(r"[\t;|, ]\"?[-+]?[\d.]+(?:e[-+]?\d+)?\"?(?=[\t;|, \n]|$)", re.I)
_LINES_SEARCHED = 100_000
_END = "\uffff"
_BLOCK = 2**20
_LONGEST_LINE = 32 * _BLOCK
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2 * _BLOCK
_RESULT = re.compile(rb"<c ([^<>]*)><f[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>")


@dataclass(frozen=True)
class Rows:
    """Yields the rows that are not empty.

    Attributes
    ----------
    origin : str
        The file, for messages.
    scan : callable
        Starts a pass over all the rows.
    delimiter : str
        Empty for a worksheet.
    assumed : str
        What had to be assumed to read it, to be passed on as a note.
    """

    origin: str
    scan: Callable[[], Iterator[Row]]
    delimiter: str = ""
    assumed: str = ""

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.scan() if any(map(str.strip, row[1])))

    def head(self, count: int, start: int = 0) -> list[Row]:
        """Return the first rows from `start` on; fewer of them where they are very long."""
        rows = []
        cells = 0
        for row in islice(self, start, start + count):
            rows.append(row)
            cells += len(row[1])
            if cells > _CELLS_IN_HEAD and len(rows) >= 5:
                break
        return rows


def filled(cells: Sequence[str]) -> int:
    """Return how many cells are not blank."""
    return sum(1 for cell in cells if cell.strip())


def checked_lines(opener: Opener, origin: str) -> Callable[[], Iterator[str]]:
    """Return what starts a pass over a file's lines, once it is known to be within the limits."""
    return partial(_lines, opener, _encoding(opener, origin))


def _lines(opener: Opener, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(opener(), encoding=encoding) as stream:
        first = stream.readline()
        # GEO puts its table among lines of metadata. They are blanked, to keep the line numbers.
        is_geo = first.lower().startswith(("!series_", "^series"))
        yield from (
            "\n" if is_geo and line[:1] in "!^" else line for line in chain([first], stream)
        )


def read_text(opener: Opener, origin: str) -> Rows:
    """Return the rows of delimited text."""
    encoding = _encoding(opener, origin)
    lines = partial(_lines, opener, encoding)
    try:
        sample = _sample(lines())
        # Prose above a table says nothing of its separator.
        table = _sample(islice(lines(), _lines_of_prose(lines()), None))
    except UnicodeError:
        raise _not_text(origin) from None
    declared = re.fullmatch(r'"?sep=(.)"?\W*', sample[0].rstrip("\n")) if sample else None
    if declared and declared[1] in _DELIMITERS:
        delimiter = declared[1]
        skipped = 1
    else:
        delimiter = _choose_delimiter(table)
        skipped = 0

    def scan() -> Iterator[Row]:
        # csv lets an open quote swallow the rest of the file. The end mark shows when one has.
        reader = _split(chain(islice(lines(), skipped, None), [_END]), delimiter)
        line = skipped + 1
        try:
            for cells in reader:
                if cells == [_END]:
                    return
                if cells and cells[-1].endswith(_END):
                    raise csv.Error("the file ends inside quotes")
                yield line, cells
                line = reader.line_num + skipped + 1
        except UnicodeError:
            raise _not_text(origin) from None
        except csv.Error as error:
            raise InputError(
                f"Cannot split {origin} into cells at line {line} ({error}). "
                "Look for a double quote that is not closed."
            ) from None

    guessed = not (encoding.lower().startswith("utf") or current_reading().layout.encoding)
    assumed = f"{origin} is read as {encoding}. If its names come out wrong, give --encoding."
    return Rows(origin, scan, delimiter, assumed if guessed else "")


def _not_text(origin: str) -> InputError:
    return InputError(
        f"{origin} is not text in a known encoding, nor another known format. Save it as CSV "
        "in UTF-8, xlsx, Parquet, .npy, .npz or .mat, or give its --encoding."
    )


def _encoding(opener: Opener, origin: str) -> str:
    """Return the encoding of a file that is within the limits."""
    import chardet

    _check_size(opener, origin)
    with opener() as stream:
        # Lines of plain numbers would drown the few letters that tell one encoding from another.
        content = b"".join(line for line in stream if b"\0" in line or not line.isascii())
    given = current_reading().layout.encoding
    candidates = [*_UNICODE, *([given] if given else _LEGACY)]
    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=candidates,
        no_match_encoding=given or _LEGACY[0],
    )
    if found["encoding"] is None:
        raise _not_text(origin)
    return found["encoding"]


def _check_size(opener: Opener, origin: str) -> None:
    size = cells = line = 0
    with opener() as stream:
        while block := stream.read(_BLOCK):
            size += len(block)
            check_bytes(origin, size)
            separators = max(map(block.count, b",;\t|"))
            ends = max(map(block.count, b"\r\n"))
            cells += separators + ends if separators else max(ends, len(block.split()))
            check_shape(origin, (cells,))
            line = 0 if ends else line + len(block)
            if line > _LONGEST_LINE:
                raise InputError(
                    f"{origin} is too large: it has a line of over {_LONGEST_LINE:,} bytes, the "
                    "limit. Save it with one row per line, or as .npy."
                )


def _lines_of_prose(lines: Iterable[str]) -> int:
    """Return how many lines precede the header of the first three lines of numbers."""
    run = 0
    for at, line in enumerate(islice(lines, _LINES_SEARCHED)):
        run = run + 1 if line[:1] not in "#%!" and len(_NUMBER.findall(line[:500])) > 1 else 0
        if run == 3:
            return max(0, at - 3)
    return 0


def _sample(lines: Iterable[str]) -> list[str]:
    sample: list[str] = []
    size = 0
    for line in lines:
        if line.strip() or not sample:
            sample.append(line)
            size += len(line)
        if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(sample) > 4):
            break
    return sample


def _split(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        # NumPy writes a header as "# a b c"; the mark must stay with the first name.
        lines = (re.sub(r"^# +([^\s\"]+)", r'"# \1"', line.strip()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _choose_delimiter(sample: list[str]) -> str:
    """Return the separator that splits the most lines alike, and into the cleanest cells."""
    sample = [line for line in sample if not line.startswith("# ")] or sample

    def score(delimiter: str) -> tuple[float, float]:
        try:
            rows = [row for row in _split(sample, delimiter) if filled(row)]
        except csv.Error:
            return 0, 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0
        width, alike = max(widths.items(), key=lambda item: (item[1], item[0]))
        if len(rows[0]) == width - 1:  # R's header is one cell short.
            alike += 1
        if alike < (0.8 if delimiter == " " else 0.5) * len(rows):
            return 0, 0
        # A wrong split leaves the true separator, or stray quotes, inside the cells.
        cells = [cell for row in rows if len(row) == width for cell in row[:20]]
        rivals = set('\t;|"' + ("," if delimiter == " " else "")) - {delimiter}
        dirty = sum(any_number(cell) is None and not rivals.isdisjoint(cell) for cell in cells)
        numbers = sum(any_number(cell) is not None for cell in cells) / len(cells)
        # Spaces are inside names and dates too, so they count fully only between numbers.
        penalty = 0.6 - 0.55 * numbers if delimiter == " " else 0
        return round(min(1, alike / len(rows)) - dirty / len(cells) - penalty, 1), numbers

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(_DELIMITERS, key=lambda delimiter: scores[delimiter][0])
    # "1,5 2,5 3,5" splits evenly at its commas too, but only at its spaces into numbers.
    if best == "," and scores[" "][1] == 1 and scores[","][1] < 1:
        return " "
    return best if scores[best][0] > 0 else ","


def read_workbook(opener: Opener, origin: str, part: str | None) -> Rows:
    """Return the rows of the sheet named `part`, or of the only one that holds a table."""
    openpyxl = require("openpyxl", "excel", origin)
    _check_xml(opener, origin)
    # openpyxl warns of styles and validation rules that it skips, which are no data.
    with opener() as stream, muted("openpyxl"):
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        tables = [] if part else [t for t, sheet in sheets.items() if _holds_table(sheet, origin)]
        title = choose_part(list(sheets), part, origin, "sheet", tables)
        rows = list(_rows(sheets[title], origin))
    width = max((len(cells) for _, cells in rows), default=0)
    check_shape(origin, (len(rows), width), MAX_SHEET_CELLS)

    def scan() -> Iterator[Row]:
        return ((line, cells + [""] * (width - len(cells))) for line, cells in rows)

    chosen = f"Read the sheet {title!r} of {origin}, the only one that holds a table."
    return Rows(origin, scan, assumed=chosen if len(sheets) > 1 and not part else "")


def _holds_table(sheet: Any, origin: str) -> bool:
    """Tell a visible table from a sheet that is empty, hidden, or a few lines of notes."""
    head = islice(_rows(sheet, origin), 50)
    return sheet.sheet_state == "visible" and sum(filled(cells) > 1 for _, cells in head) > 1


def _check_xml(opener: Opener, origin: str) -> None:
    """Refuse a workbook that defines XML entities, or whose formulas have no results."""
    results = set[bytes]()
    is_stale = False
    with opener() as stream, zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                tail = b""
                while block := member.read(_BLOCK):
                    text = tail + block
                    tail = block[-1000:]
                    if b"<!ENTITY" in text.replace(b"\0", b""):
                        raise InputError(f"{origin} defines XML entities. Save it again in Excel.")
                    is_stale |= b'fullCalcOnLoad="1"' in text
                    found = _RESULT.findall(text) if b"</f>" in text else ()
                    results.update(value for cell, value in found if b't="str"' not in cell)
    # XlsxWriter gives every formula the result 0, and asks the spreadsheet to compute them.
    if b"" in results or (is_stale and results == {b"0"}):
        raise InputError(
            f"{origin} has formulas that were never computed. Open it in a spreadsheet and save "
            "it again."
        )


def _rows(sheet: Any, origin: str) -> Iterator[Row]:
    # The size that a sheet declares is often wrong, and openpyxl would cut or pad to it.
    sheet.reset_dimensions()
    seen = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        seen += max(1, len(values))
        check_shape(origin, (seen,), MAX_SHEET_CELLS)
        used = len(values)
        if values.count(None) < used:
            while values[used - 1] is None:
                used -= 1
            yield line, [_cell_text(value) for value in values[:used]]


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        text = repr(value)
        # A fourth decimal keeps a true 1.234 from looking like thousands.
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
