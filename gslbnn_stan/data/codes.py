"""Values that stand for "missing" and were not declared so."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ..io.reading import Reading
from ..support import Floats
from ..support.errors import quoted

_CODE = re.compile(r"-?(9+[0-9]?|(8|7|6)\2+[789]?)(\.9+)?|-1|-3276[78]|32767|65535|255|.*e\+[23]\d")
# Among fewer rows, a 9 may be far from the rest by chance.
_FEWEST_ROWS = 8
# A node with so many distinct values shows its range.
_MANY_LEVELS = 10


def flag_codes(values: Floats, names: Sequence[object], origin: str, reading: Reading) -> None:
    """Name the usual codes, such as -99, where they lie far beyond the rest of their node."""
    _flag(_usual_codes(values), names, origin, reading)


def flag_unusual_codes(
    values: Floats, names: Sequence[object], origin: str, reading: Reading
) -> None:
    """Name any other whole number, such as -200, that recurs far beyond the rest of its node."""
    found = _unusual_codes(values)
    for code in _usual_codes(values) if found else ():
        found.pop(code, None)
    _flag(found, names, origin, reading)


def _flag(codes: dict[float, int], names: Sequence[object], origin: str, reading: Reading) -> None:
    if not codes:
        return
    written = [np.format_float_positional(float(f"{code:.9g}"), trim="-") for code in codes][:6]
    reading.flag_ambiguity(
        "codes",
        f"{', '.join(written)} in {origin} lies far from the other values (as in "
        f"{quoted(names[next(iter(codes.values()))])}). If it means missing, say "
        f"--missing {' '.join(written)} (in Python, missing=).",
    )


def _usual_codes(values: Floats) -> dict[float, int]:
    """Return the usual codes that lie far out, each with a column that has it."""
    if not values.size:
        return {}
    least = 0 if len(values) >= _FEWEST_ROWS else 90
    codes: dict[float, int] = {}
    for sign, extremes in ((-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values))):
        like_codes = [value for value in np.unique(extremes) if _CODE.fullmatch(f"{value:.6g}")]
        is_suspect = np.isin(extremes, like_codes) & (np.abs(extremes) > least)
        for at in np.flatnonzero(is_suspect).tolist():
            repeats = np.count_nonzero(values[:, at] == extremes[at])
            if repeats == 1 and 10 < abs(extremes[at]) < 97:
                continue  # Heavy tails reach a 66 or a 92 once.
            # A count may be 99 by chance, but is then seldom the largest in the whole table.
            is_outermost = sign * extremes[at] >= np.nanmax(sign * extremes)
            if not (is_outermost or repeats > 2 or extremes[at] < 0 or extremes[at] >= 999):
                continue
            levels = np.unique(sign * values[~np.isnan(values[:, at]), at])
            for count in (3, 2, 1):
                rest = levels[:-count]
                beyond = sign * levels[-count:]
                if len(rest) < (2 if is_outermost else 3):
                    continue
                # A code may also stand for "missing" at the other end.
                reach = np.ptp(rest[1:] if len(rest) > 3 else rest) * (1 if repeats > 1 else 4)
                alone_below_zero = extremes[at] < -1 and rest[-1] <= 0 and repeats > 1
                is_far = levels[-count] - rest[-1] >= max(reach, 2) or alone_below_zero
                if is_far and all(_CODE.fullmatch(f"{code:.6g}") for code in beyond):
                    codes.update(dict.fromkeys(beyond.tolist(), at))
                    break
    return codes


def _unusual_codes(values: Floats) -> dict[float, int]:
    """Return the whole numbers that lie far out and recur, each with a column that has it."""
    codes: dict[float, int] = {}
    if len(values) < _FEWEST_ROWS or not values.size:
        return codes
    for sign, extremes in ((-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values))):
        # Zero and 100 are the ends of a slider, however far from the rest.
        is_whole = (
            np.isfinite(extremes) & (extremes == np.round(extremes)) & ~np.isin(extremes, (0, 100))
        )
        for at in np.flatnonzero(is_whole).tolist():
            column = values[:, at]
            levels, repeats = np.unique(sign * column[np.isfinite(column)], return_counts=True)
            # A code that is the extreme of other nodes too recurs there.
            if sign * extremes[at] >= np.nanmax(sign * extremes):
                repeats[-1] += np.count_nonzero(extremes == extremes[at]) - 1
            for count in (3, 2, 1):
                if _are_codes(levels[:-count], levels[-count:], repeats[-count:], sign):
                    codes.update(dict.fromkeys((sign * levels[-count:]).tolist(), at))
                    break
    return codes


def _are_codes(rest: Floats, beyond: Floats, repeats: np.ndarray, sign: int) -> bool:
    """Judge a node's outermost levels, which are signed so that they are the largest."""
    if len(rest) < 3 or (beyond != np.round(beyond)).any() or not beyond.all():
        return False
    gap = beyond[0] - rest[-1]
    # A code may also stand for "missing" at the other end.
    reach = np.ptp(rest[1:] if len(rest) > 3 else rest)
    is_alone_below_zero = sign < 0 and beyond[0] > 1 and rest[-1] <= 0
    if repeats.min() < 2:
        return bool(is_alone_below_zero and gap >= 4 * reach)
    if is_alone_below_zero:
        return bool(gap >= 2 * np.median(np.diff(rest)) and (repeats.sum() > 2 or gap >= reach))
    if repeats.sum() > 2 and len(rest) >= _MANY_LEVELS:
        return bool(gap >= reach)
    return bool(gap >= max(10, (4 if repeats.sum() > 2 else 20) * reach))
