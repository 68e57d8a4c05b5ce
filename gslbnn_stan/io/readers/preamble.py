"""Passing over any number of lines of titles and metadata above a table."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from .header import is_title
from .numbers import is_value
from .rows import Rows, filled

_CELLS_EXAMINED = 20
# So many rows of numbers are the table. As many as the second could be metadata.
_TABLE_ROWS, _STRAY_ROWS = 4, 2
# The search for the header, which looks at the first rows only, deals with this many.
_FEW = 2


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
