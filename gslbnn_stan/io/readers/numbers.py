"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ...graphs.pairs import Floats
from ...graphs.reading import Reading, quoted
from ...support.errors import InputError

_MISSING = ("", "na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "none", "missing", "#n/a")
_PLACEHOLDERS = ("-", "--", "–", "—", ".", "..", "...", "?")
_WORDS = dict.fromkeys(_MISSING + _PLACEHOLDERS, math.nan) | {"true": 1.0, "false": 0.0}
_CURRENCY = re.compile(r"\s?[$€£¥₹]\s?")
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{4}[-/ ]?[QMW]?\d\d?$|\d\d?:\d\d|"
    r"(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d|"
    r"\d\d?[- ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.I,
)
# Such as 1,234: a thousand and more, or a little over one.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LONGEST = 400
_VOTES = 500


def is_date(cell: str) -> bool:
    """Tell whether a cell starts like a date or a time."""
    return bool(_DATE.match(cell.strip()))


def is_dash(cell: str) -> bool:
    """Tell whether a cell holds only a dash or a like mark for "nothing"."""
    return cell.strip() in _PLACEHOLDERS


def _plain(cell: str) -> str:
    """Return a number without currency, and with its sign in front."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("’", "'")
    text = _CURRENCY.sub("", text, count=1)
    if text.startswith("(") and text.endswith(")"):
        return f"-{text[1:-1]}"
    return f"-{text[:-1]}" if text.endswith("-") else text


class NumberParser:
    """Reads cells that use one decimal mark."""

    def __init__(self, decimal: str, missing: Iterable[str] = ()) -> None:
        self.decimal = decimal
        self._words = _WORDS | {code.lower(): math.nan for code in missing}
        self._other = "," if decimal == "." else "."
        grouped = rf"[1-9]\d{{0,2}}(?:[{self._other} ']\d{{3}})+"
        if decimal == ".":
            grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # India's 12,34,567
        mark = re.escape(decimal)
        self._number = re.compile(
            rf"([+-]?(?:(?:{grouped}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eEdD][+-]?\d+)?)( ?%)?"
        )
        self._to_python = str.maketrans(f"{decimal}dD", ".ee", f"{self._other} '")

    def cell(self, cell: str) -> float | None:
        """Return a cell's number, NaN if it is missing, and None if it is text."""
        if self._other not in cell and "_" not in cell:
            try:
                return float(cell.replace(",", "."))
            except ValueError:
                pass
        word = cell.strip().lower()
        if word in self._words:
            return self._words[word]
        match = self._number.fullmatch(_plain(cell)) if len(cell) <= _LONGEST else None
        if not match:
            return None
        return float(match[1].translate(self._to_python)) / (100 if match[2] else 1)

    def column(self, cells: Sequence[str]) -> tuple[Floats, list[int]]:
        """Return the cells' numbers, and the positions of those that are text (and so NaN)."""
        joined = "\0".join(cells)
        if self._other not in joined and "_" not in joined:
            plain = cells if self.decimal == "." else joined.replace(",", ".").split("\0")
            with suppress(ValueError):
                if len(plain) == len(cells):
                    return np.fromiter(map(float, plain), float, len(cells)), []
        values = list(map(self.cell, cells))
        return np.array(values, dtype=float), [at for at, v in enumerate(values) if v is None]


POINT, COMMA = NumberParser("."), NumberParser(",")


def any_number(cell: str) -> float | None:
    """Return a cell's number under either decimal mark, for guessing a table's layout."""
    value = POINT.cell(cell)
    return COMMA.cell(cell) if value is None else value


def is_value(cell: str) -> bool:
    """Tell whether a cell holds a number, as opposed to text or a missing value."""
    value = any_number(cell)
    return value is not None and not math.isnan(value)


def blank_codes(values: Floats, codes: Sequence[str]) -> Floats:
    """Return the values with NaN for the numbers among the codes, even in single precision."""
    for code in filter(is_value, codes):
        number = any_number(code) or 0.0
        values = np.where(np.abs(values - number) <= 2e-7 * abs(number), np.nan, values)
    return values


def choose_decimal(
    rows: Iterable[Sequence[str]], origin: str, delimiter: str | None, reading: Reading
) -> str:
    """Return the decimal mark that the cells show, or refuse cells that could have either."""
    # A worksheet's numbers reach here with a point, whatever the user's text files have.
    if reading.decimal and delimiter != "":
        return reading.decimal
    votes: Counter[str] = Counter()
    doubtful: dict[str, str] = {}
    for cells in rows:
        for cell in [cell for cell in cells if "." in cell or "," in cell]:
            if _EITHER_WAY.fullmatch(text := cell.strip()) or _EITHER_WAY.fullmatch(_plain(cell)):
                doubtful.setdefault("," if "," in text else ".", text)
                continue
            votes.update(p.decimal for p in (POINT, COMMA) if p.cell(cell) is not None)
            if votes.total() >= _VOTES:
                return votes.most_common(1)[0][0]
    if votes:
        return votes.most_common(1)[0][0]
    if reading.decimal:
        return reading.decimal
    # Commas separate the cells only where the decimal mark is a point.
    if delimiter == "," and "," in doubtful:
        reading.note("thousands", f"{quoted(doubtful[','])} in {origin} is read as thousands.")
    elif "," in doubtful or (doubtful and delimiter == ";"):
        raise InputError(
            f"Numbers such as {quoted(doubtful.get(',') or doubtful['.'])} in {origin} are "
            "ambiguous: the mark could separate decimals or thousands. Say which the decimal "
            "mark is with --decimal . or --decimal , (in Python, decimal=)."
        )
    return "."
