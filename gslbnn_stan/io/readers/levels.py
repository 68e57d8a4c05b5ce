"""Headers of several rows, as a DataFrame with several levels of columns has."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence

from ...errors import InputError
from ...graphs.reading import Reading, listing

# Fields of market data, which are never nodes of one graph.
_PRICES = {"open", "high", "low", "close", "adj close", "volume"}


def spread(cells: Sequence[str]) -> list[str]:
    """Return a row of a header with each merged cell repeated over the blanks after it."""
    filled: list[str] = []
    for cell in cells:
        filled.append(cell or "".join(filled[-1:]))
    return filled


def join_levels(
    levels: Sequence[Sequence[str]], origin: str, reading: Reading
) -> tuple[list[str], list[int]]:
    """Return each column's name, and the columns of fields other than the one that was asked for.

    Columns that lack a level, such as the dates', keep their last title.
    """
    columns = list(zip(*levels, strict=True))
    full = [at for at, column in enumerate(columns) if all(column)]
    field, unwanted = reading.layout.field, []
    if field and (level := next((row for row in levels if field in row), None)):
        unwanted = [at for at in full if level[at] != field]
        full = [at for at in full if level[at] == field]
    kinds = [list(dict.fromkeys(row[at] for at in full)) for row in levels]
    telling = [index for index, kind in enumerate(kinds) if len(kind) > 1]
    if len(telling) > 1 and math.prod(len(kinds[index]) for index in telling) == len(full):
        prices = [kind for kind in kinds if len(_PRICES & set(map(str.lower, kind))) > 1]
        fields = [*prices, min((kinds[index] for index in telling), key=len)][0]
        message = (
            f"{origin} has the fields {listing(fields, 8)} for everything in it. To make nodes of "
            f"one field only, say --field {shlex.quote(fields[0])} (in Python, field=)."
        )
        if prices:
            raise InputError(message)
        reading.warn("fields", f"{message} Now every column is a node.")
    names = [" ".join(filter(None, column)) for column in columns]
    for at in full if telling else ():
        names[at] = " ".join(columns[at][index] for index in telling)
    return names, unwanted
