"""Excel workbooks, through openpyxl."""

from __future__ import annotations

import datetime
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...graphs.limits import MAX_SHEET_CELLS, check_shape
from ...support.errors import InputError, muted
from .parts import choose_part, require
from .rows import Row, Rows, filled
from .text import Opener

_UNCOMPUTED = re.compile(rb"<c (?:(?!t=\"str\")[^<>])*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>")


def read_workbook(opener: Opener, origin: str, part: str | None) -> Rows:
    """Return the rows of the sheet named `part`, or of the only one that holds a table."""
    openpyxl = require("openpyxl", "excel", origin)
    _check_xml(opener, origin)
    # It warns of styles and validation rules that it skips, which are no data.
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
    with opener() as stream, zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                tail = b""
                while block := member.read(2**20):
                    text, tail = tail + block, block[-1000:]
                    if b"<!ENTITY" in text.replace(b"\0", b""):
                        raise InputError(f"{origin} defines XML entities. Save it again in Excel.")
                    if b"</f>" in text and _UNCOMPUTED.search(text):
                        raise InputError(
                            f"{origin} has formulas that were never computed. Open it in a "
                            "spreadsheet and save it again."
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
            yield line, [_text(value) for value in values[:used]]


def _text(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        text = repr(value)
        # A fourth decimal keeps a true 1.234 from looking like thousands.
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
