"""Dates and clock times, as people and programs write them, turned into seconds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..support import Floats
from ..support.errors import InputError, quoted
from .cells import any_number
from .reading import Reading

if TYPE_CHECKING:
    import pandas as pd

#: The keys of `possible_times` under which there is one reading only.
NUMBERS = "numbers"
CLOCK = "clock"
#: A step within this factor of the usual one leads to the next observation. Any other is a gap.
EVEN = 1.5
# All formats are for dates whose parts are separated by single spaces.
_PLAIN_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%Y %m", "%Y %b", "%m %Y")
_MORE_PLAIN_FORMATS = ("%b %Y", "%d %b %y", "%b %d %y", "%G w%V %u")
_FORMATS = {
    "ymd": ("%y %m %d",),
    "dmy": ("%d %m %Y", "%d %m %y", "%b %y", "%d %b"),
    "mdy": ("%m %d %Y", "%m %d %y", "%b %d"),
}
_BARE_DIGITS = {
    "ymd": (r"^((?:18|19|20)\d\d)(\d\d)(\d\d)?$", r"^(\d\d)(\d\d)(\d\d)$"),
    # A spreadsheet takes the leading zero away.
    "dmy": (r"^(\d\d?)(\d\d)((?:19|20)?\d\d)$",),
    "mdy": (r"^(\d\d?)(\d\d)((?:19|20)?\d\d)$",),
}
_DATE_AS_NUMBER = re.compile(r"\d{5,8}|(19|20)(\d{8}|\d{10}|\d{12})|\d{4}\.\d\d?|\d\d?\.\d{4}")
_CLOCK = re.compile(
    r"^(?P<day>.*?)(?:(?:^|[ ,_t])(?P<hour>\d\d?)(?=:| ?[ap]\.?m\b)"
    r"(?::(?P<minute>\d\d))?(?::(?P<second>\d\d(?:\.\d+)?))? ?(?:(?P<half>[ap])\.?m\b\.?)?"
    r" ?(?P<zone>[a-z]{0,5}) ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?$"
)
_SPELLINGS = (
    (r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", " "),
    (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 "),
    (r"[\W_]+", " "),
    (r"^ | $", ""),
    (r"^(\d{4}) ?m(\d\d?)$", r"\1 \2"),
    (r"^(\d{4}) ?w(\d\d?)$", r"\1 w\2 1"),
    (r"^(?:q([1-4]) ?|([1-4])q ?)(\d{4}|\d\d)$", r"\3q\1\2"),
)
_QUARTER = r"^(\d{4}|\d\d) ?q([1-4])$"
_YEARS = (1600, 2200)
# A year of two digits that would be later than this is in the century before.
_LAST_SHORT_YEAR = 2045
_LONGEST_TIME = 60


def to_times(cells: Sequence[str], title: str, origin: str, reading: Reading) -> Floats:
    """Return numbers as they are, and dates and clock times in seconds; NaN for blanks."""
    found = possible_times(cells, reading.layout.date_order)
    if not found:
        distinct = list(dict.fromkeys(cells))
        odd = next((cell for cell in distinct[:200] if not possible_times([cell])), None)
        problem = "mixes ways of writing times" if odd is None else f"has {quoted(odd)}, not a time"
        raise InputError(
            f"Column {quoted(title)} of {origin} {problem}. Write numbers, or dates in one form, "
            "such as 2024-03-01 14:30."
        )
    if len(found) > 1:
        flags = " or ".join(f"--date-order {order}" for order in found)
        raise InputError(
            f"Dates such as {quoted(max(cells))} in column {quoted(title)} of {origin} can be read "
            f"in several ways. Give the order of day, month and year: {flags} (date_order=)."
        )
    return next(iter(found.values()))


def possible_times(cells: Sequence[str], order: str | None = None) -> dict[str, Floats]:
    """Return the readings of a column that differ in order or in gaps. There may be none.

    The keys are `NUMBERS`, `CLOCK` or an order of day, month and year. `order` picks among those.
    """
    import pandas as pd

    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    texts = pd.Series(distinct, dtype=object)
    if re.match(r"\d{4}-\d\d-\d\d", texts.iloc[0]):
        stamps = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        if stamps.notna().all():
            return {"ymd": _seconds(stamps.dt.tz_localize(None))[codes]}
    numbers = [any_number(text) for text in texts]
    values = np.array(numbers, dtype=float)
    is_given = np.array([number is None or not np.isnan(number) for number in numbers])
    texts = texts[is_given]
    are_numbers = None not in numbers
    if are_numbers:
        is_counter = len(np.unique(np.diff(np.sort(values[is_given])))) <= 1
        if is_counter or not all(map(_DATE_AS_NUMBER.fullmatch, texts)):
            return {NUMBERS: values[codes]}
    found = _dates(texts) if max(map(len, texts)) <= _LONGEST_TIME else {}
    if not found and are_numbers:
        return {NUMBERS: values[codes]}
    chosen = {order: found[order]} if order in found else _likeliest(found)
    for key, seconds in chosen.items():
        chosen[key] = pd.Series(seconds, texts.index).reindex(codes).to_numpy()
    return chosen


def _likeliest(found: dict[str, Floats]) -> dict[str, Floats]:
    """Keep the readings under which the rows are sorted, and then those without gaps."""
    found = {key: times for key, times in found.items() if _is_monotonic(times)} or found
    patterns = {key: _pattern(times) for key, times in found.items()}
    if all(map(_is_monotonic, found.values())):
        patterns = {key: each for key, each in patterns.items() if all(each[1])} or patterns
    # Of readings with the same pattern, the first is kept.
    distinct = {pattern: key for key, pattern in reversed(patterns.items())}
    return {key: found[key] for key in found if key in distinct.values()}


def _is_monotonic(times: Floats) -> bool:
    return len(set(np.sign(np.diff(times)))) < 2


def _pattern(times: Floats) -> tuple[tuple[int, ...], tuple[bool, ...]]:
    """Return all that matters of some times: their ranks, and which steps are no gaps."""
    distinct, ranks = np.unique(times, return_inverse=True)
    steps = np.diff(distinct)
    return tuple(ranks), tuple(steps < EVEN * steps.min(initial=np.inf))


def _dates(texts: pd.Series) -> dict[str, Floats]:
    """Return the seconds under each order of day, month and year that fits all the texts."""
    texts = texts.str.lower().str.replace(r"\s+", " ", regex=True)
    texts = texts.str.replace(r"^(\d{8})[t_ ]?(\d\d)(\d\d)?(\d\d)?(z?)$", _with_colons, regex=True)
    if texts.str.fullmatch(r"(19|20)\d\d\.?[1-4]").all():
        texts = texts.str[:4] + "q" + texts.str[-1]
    parts = texts.str.extract(_CLOCK).fillna("")
    clock = _clock_seconds(parts)
    if np.isnan(clock).any():
        return {}
    if (parts["day"] == "").all():
        return {CLOCK: clock}
    days = parts["day"]
    for pattern, spelling in _SPELLINGS:
        days = days.str.replace(pattern, spelling, regex=True)
    days = days.str.replace(_QUARTER, _first_day_of_quarter, regex=True)
    found = {order: _day_seconds(days, order) + clock for order in _FORMATS}
    return {order: times for order, times in found.items() if not np.isnan(times).any()}


def _with_colons(match: re.Match[str]) -> str:
    return f"{match[1]} {match[2]}:{match[3] or '00'}:{match[4] or '00'}"


def _first_day_of_quarter(match: re.Match[str]) -> str:
    return f"1 {('jan', 'apr', 'jul', 'oct')[int(match[2]) - 1]} {match[1]}"


def _day_seconds(days: pd.Series, order: str) -> Floats:
    import pandas as pd

    spaced = [days.str.replace(bare, r"\1 \2 \3", regex=True) for bare in _BARE_DIGITS[order]]
    for texts in spaced:
        texts = texts.str.strip()
        seconds = np.full(len(days), np.nan)
        for form in (*_FORMATS[order], *_PLAIN_FORMATS, *_MORE_PLAIN_FORMATS):
            unread = np.isnan(seconds)
            # Without a year, a leap year holds every day.
            year = "" if re.search("[YyG]", form) else " 2000"
            dates = pd.to_datetime(
                texts[unread] + year, format=form + (" %Y" if year else ""), errors="coerce"
            )
            if "%y" in form:
                dates = dates.mask(
                    dates.dt.year > _LAST_SHORT_YEAR, dates - pd.DateOffset(years=100)
                )
            seconds[unread] = _seconds(dates.where(dates.dt.year.between(*_YEARS)))
            if not np.isnan(seconds).any():
                return seconds
    return seconds


def _seconds(dates: pd.Series) -> Floats:
    return (dates.to_numpy("datetime64[us]") - np.datetime64("2000")) / np.timedelta64(1, "s")


def _clock_seconds(parts: pd.DataFrame) -> Floats:
    """Return the time of day on one clock, or NaN if the zones' names do not tell that."""
    fields = parts[["hour", "minute", "second", "hours", "minutes"]]
    numbers = fields.where(fields != "", "0").to_numpy(float)
    hour, minute, second, offset_hours, offset_minutes = numbers.T
    hour = np.where(parts["half"] == "", hour, hour % 12 + 12 * (parts["half"] == "p"))
    ahead = np.where(parts["sign"] == "-", -1, 1) * (offset_hours + offset_minutes / 60)
    zones = set(parts["zone"][parts["sign"] == ""]) - {"", "z", "utc", "gmt"}
    # Summer time is an hour ahead: EDT of EST, CEST of CET, and BST of GMT.
    summer = {zone for zone in zones if re.fullmatch(r".+dt|[cemw]est|bst", zone)}
    if len(zones - summer) > 1 or len(summer) > 1:
        return np.full(len(parts), np.nan)
    ahead += parts["zone"].isin(summer).to_numpy()
    return 3600 * (hour - ahead) + 60 * minute + second
