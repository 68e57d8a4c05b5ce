"""Headers of several rows, as a DataFrame with several levels of columns has."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence

from ...graphs.names import loose
from ...graphs.reading import Reading, listing
from ...support.errors import InputError
from .rows import filled

# Fields of market data, which are never nodes of one graph.
_PRICES = {"open", "high", "low", "close", "adj close", "volume"}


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
        reading.warn("fields", f"{message} Now every column is a node.")
    for at in full if telling else ():
        titles[at] = " ".join(columns[at][index] for index in telling)
    return titles, unwanted
