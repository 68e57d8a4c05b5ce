"""What a cell holds: a name or a number, as people and spreadsheets write them."""

from __future__ import annotations

import difflib
import math
import numbers
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, listing, quoted
from .reading import Reading

Names = tuple[str, ...] | tuple[int, ...]
# Spreadsheets run cells that start with one of these. Names that already look escaped are
# escaped again, so that unescaping is exact.
_FORMULA = re.compile(r"'*[\s]*[=+\-@]")
_MISSING = ("", "na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "none", "missing", "#n/a")
# SPSS's, and Stata's extended ones.
_MISSING_CODES = ("#null!", *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"))
_PLACEHOLDERS = ("-", "--", "–", "—", ".", "..", "...", "?")
_WORDS = dict.fromkeys(_MISSING + _MISSING_CODES + _PLACEHOLDERS, math.nan) | {
    "true": 1.0,
    "false": 0.0,
}
_CURRENCY = re.compile(r"\s?[$€£¥₹]\s?")
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{4}[-/ ]?[QMW]?\d\d?$|\d\d?:\d\d|"
    r"(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d|"
    r"\d\d?[- ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.I,
)
# Numbers such as 1,234, whose mark could separate either thousands or decimals.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LONGEST_NUMBER = 400
_VOTES = 500
#: What a file has in place of a group's or a subject's name.
NO_NAME = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"})


def escape_formula(text: str) -> str:
    """Return the text with an apostrophe in front if a spreadsheet would run it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def is_blank(value: Any) -> bool:
    """Tell whether a Python value stands for nothing: None, NaN, NaT or pandas' NA."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def name_text(value: Any) -> str:
    """Return the text by which a name is matched, so that 3, 3.0 and " 3" are one name."""
    if not isinstance(value, str):
        if is_blank(value):
            return ""
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif isinstance(value, float | np.floating) and float(value).is_integer():
            value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def cell_name(cell: str) -> str:
    """Return the name in a file's cell, without the guards that keep it text in a spreadsheet."""
    text = cell.strip()
    if text.startswith('="') and text.endswith('"') and text[2:-1].isalnum():
        return text[2:-1]
    return name_text(unescape_formula(text))


def loose(text: str) -> str:
    """Return a name without what retyping changes: case, width, and what joins its words."""
    text = re.sub(r"^(\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(r"(?<=\w)[\s._-]+(?=\w)", " ", text.replace("’", "'"))


def one_spelling(names: Sequence[str], *, short_too: bool = True) -> list[str]:
    """Return the names with the commonest spelling for those that differ in case or a last dot.

    Without `short_too`, codes such as Aa and aa stay apart.
    """
    usual: dict[str, str] = {}
    spelling = {}
    for name, _ in Counter(names).most_common():
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        is_code = len(key) <= 2 and key.isalpha() and not short_too
        spelling[name] = name if is_code or name in NO_NAME else usual.setdefault(key, name)
    return [spelling[name] for name in names]


def as_names(values: Iterable[Any]) -> Names:
    """Return whole numbers as ints, and anything else as tidy text."""
    values = list(values)
    if all(isinstance(v, numbers.Integral) and not isinstance(v, bool) for v in values):
        return tuple(int(value) for value in values)
    return tuple(name_text(value) for value in values)


def check_unique(origin: str, what: str, names: Sequence[Any]) -> None:
    """Refuse names that are blank or repeated."""
    if "" in names:
        raise InputError(f"{origin}: {what} number {names.index('') + 1} has no name. Name it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{origin} has duplicate {what} names: {listing(repeated)}. "
            f"Give each {what} its own name, or remove the copies."
        )


def is_numbering(names: Sequence[Any]) -> bool:
    """Tell whether names only count, as those that pandas and R make up do (0, 1 or V1, V2)."""
    texts = [str(name) for name in names]
    styles = (("", 0), ("", 1), ("V", 1), ("X", 1), ("Var", 1))
    return any(
        all(text == f"{prefix}{number}" for number, text in enumerate(texts, first))
        for prefix, first in styles
    )


def with_near_matches(names: Sequence[Any], choices: Iterable[Any]) -> str:
    """List the first few names, each with the choice that is most like it."""
    by_key = {loose(str(choice)): choice for choice in choices}
    shown = []
    for name in names[:5]:
        near = difflib.get_close_matches(loose(str(name))[:100], by_key, n=1)
        shown.append(quoted(name) + (f" (did you mean {quoted(by_key[near[0]])}?)" if near else ""))
    return ", ".join(shown) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def drop_advice(names: Sequence[Any]) -> str:
    """Return the flag, and the keyword, that leave these columns out."""
    shown = [str(name) for name in names[:8]]
    more = f", and likewise {len(names) - 8:,} more" if len(names) > 8 else ""
    # A name such as -1x would be taken for a flag.
    has_dash = any(name.startswith("-") for name in shown)
    flags = [f"--drop={name}" for name in shown] if has_dash else ["--drop", *shown]
    return f"{shlex.join(flags)} (in Python, drop={shown}){more}"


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
        mark = re.escape(decimal)
        self._number = re.compile(
            rf"([+-]?(?:(?:{grouped}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?)( ?%)?"
        )
        self._to_python = str.maketrans(decimal, ".", f"{self._other} '")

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
        match = self._number.fullmatch(_plain(cell)) if len(cell) <= _LONGEST_NUMBER else None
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


POINT = NumberParser(".")
COMMA = NumberParser(",")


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
    if reading.layout.decimal and delimiter != "":
        return reading.layout.decimal
    votes: Counter[str] = Counter()
    ambiguous: dict[str, str] = {}
    for cells in rows:
        for cell in [cell for cell in cells if "." in cell or "," in cell]:
            text = cell.strip()
            if _EITHER_WAY.fullmatch(text) or _EITHER_WAY.fullmatch(_plain(cell)):
                ambiguous.setdefault("," if "," in text else ".", text)
                continue
            votes.update(p.decimal for p in (POINT, COMMA) if p.cell(cell) is not None)
            if votes.total() >= _VOTES:
                return votes.most_common(1)[0][0]
    if votes:
        return votes.most_common(1)[0][0]
    if reading.layout.decimal:
        return reading.layout.decimal
    # Commas separate the cells only where the decimal mark is a point.
    if delimiter == "," and "," in ambiguous:
        reading.note("thousands", f"{quoted(ambiguous[','])} in {origin} is read as thousands.")
    elif "," in ambiguous or (ambiguous and delimiter == ";"):
        raise InputError(
            f"Numbers such as {quoted(ambiguous.get(',') or ambiguous['.'])} in {origin} are "
            "ambiguous: the mark could separate decimals or thousands. Say which the decimal "
            "mark is with --decimal . or --decimal , (in Python, decimal=)."
        )
    return "."
