"""Turning arrays, DataFrames and files' rows into one kind of table of numbers."""

from __future__ import annotations

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from ..graphs.limits import MAX_NODES, check_nodes, check_pairs, check_shape
from ..graphs.names import as_names, is_blank, name_text
from ..graphs.pairs import Floats
from ..graphs.reading import Reading
from ..support.errors import InputError
from .readers.levels import join_levels
from .readers.numbers import NumberParser, choose_decimal
from .readers.phylip import read_phylip
from .readers.rows import Rows, filled
from .readers.table import Table, read_table
from .sources import Source, deeper_than, is_frame, is_network, is_sparse, split

_SPARE_COLUMNS = 40


def to_floats(content: Any, origin: str) -> Floats:
    """Return an array-like as float64, with NaN for None and for masked values."""
    check_shape(origin, getattr(content, "shape", ()))
    if is_sparse(content):
        content = content.toarray()
    try:
        array = np.asanyarray(content)
        if array.dtype.kind == "O":
            array = np.where(np.vectorize(is_blank, otypes=[bool])(array), np.nan, array)
        if array.dtype.kind not in "biufOU":
            raise TypeError(f"its values are {array.dtype}")
        return np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot read {origin} as a rectangular array of real numbers ({error}). Give an "
            "array, a DataFrame or a file; for graphs of different sizes, a list of them."
        ) from None


def to_table(
    source: Source,
    reading: Reading,
    *,
    header: bool | None = None,
    square: bool = False,
    long_rows: bool = False,
) -> Table:
    """Return one graph's input as a table.

    `square` says that a matrix is expected, and `long_rows` that the columns are not nodes.
    """
    content, origin = source.content, source.origin
    if not long_rows:
        _check_width(content, origin)
    if is_network(content):
        raise InputError(f"{origin} is a graph, not a table. Give it as labels, with --edges.")
    if isinstance(content, Rows):
        matrix = read_phylip(content) if square else None
        return matrix or read_table(content, reading, header=header, square=square)
    if isinstance(content, np.ndarray) and content.dtype.names and content.ndim == 1:
        import pandas as pd

        content = pd.DataFrame({name: list(content[name]) for name in content.dtype.names})
    elif hasattr(content, "to_pandas") and len(getattr(content, "shape", ())) == 2:
        content = content.to_pandas()
    if is_frame(content):
        return _frame_table(content, origin, reading)
    values = to_floats(content, origin)
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"The shape of {origin} is {values.shape}, but a graph needs a table with rows and "
            "columns. Flattened distances go to GraphData.from_pairs."
        )
    return Table(origin, values)


def _check_width(content: Any, origin: str) -> None:
    if isinstance(content, Rows):
        width = max((filled(cells) for _, cells in content.head(5)), default=0)
    else:
        width = (0, *getattr(content, "shape", ()))[-1]
    # A table with names may have columns that turn out not to be nodes.
    has_names = isinstance(content, Rows) or is_frame(content)
    if width > MAX_NODES + _SPARE_COLUMNS * has_names:
        check_nodes(origin, width)


def _frame_table(frame: Any, origin: str, reading: Reading) -> Table:
    check_shape(origin, frame.shape)
    if frame.empty:
        raise InputError(f"There is no data in {origin}. Check how it was made.")
    table = Table(origin, np.full(frame.shape, np.nan), list(as_names(_flat(frame.columns))))
    if frame.columns.nlevels > 1:
        levels = [list(map(name_text, level)) for level in zip(*frame.columns, strict=True)]
        table.header, table.other_fields = join_levels(levels, origin, reading)
    if len(frame) <= MAX_NODES:
        table.index = list(as_names(_flat(frame.index)))
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    table.values[:, numeric] = frame.iloc[:, numeric].to_numpy(dtype=float, na_value=np.nan)
    others = {int(at): frame.iloc[:, at].tolist() for at in np.flatnonzero(~numeric)}
    written = ([cell for cell in cells if isinstance(cell, str)] for cells in others.values())
    parser = NumberParser(choose_decimal(written, origin, None, reading), reading.layout.missing)
    for at, cells in others.items():
        table.values[:, at], unread = parser.column([_cell(c, parser.decimal) for c in cells])
        table.text[at] = [name_text(cell) for cell in cells[: MAX_NODES + 1]]
        if unread:
            table.add_unread(at, len(unread), f"row {unread[0] + 1}", str(cells[unread[0]]))
    return table


def _flat(index: Any) -> list[Any]:
    """Return an index's labels, without the levels that tell none apart ("Close", "AAPL")."""
    if index.nlevels == 1:
        return list(index)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    telling = [level for level in levels if level.nunique() > 1] or levels
    return [" ".join(map(name_text, parts)) for parts in zip(*telling, strict=True)]


def _cell(value: Any, decimal: str) -> str:
    if is_blank(value):
        return ""
    return str(value).replace(".", decimal) if isinstance(value, numbers.Number) else str(value)


def to_vectors(source: Source, reading: Reading) -> Floats:
    """Return flattened input: one vector, or one row per graph."""
    if isinstance(source.content, Rows):
        table = to_table(source, reading, long_rows=True)
        table.check_numbers(range(table.values.shape[1]))
        values = table.values
    else:
        check_pairs(source.origin, math.prod(getattr(source.content, "shape", ())))
        values = to_floats(source.content, source.origin)
    if values.ndim == 2 and 1 in values.shape:
        return values.ravel()
    square = values.ndim == 2 and np.array_equal(values, values.T, equal_nan=True)
    if values.ndim not in (1, 2) or square:
        raise InputError(
            f"The shape of {source.origin} is {values.shape}, but flattened values are one vector "
            "per graph. Square matrices go to GraphData.from_distances and adjacency=."
        )
    return values


def flat_sources(given: Any, what: str, reading: Reading) -> list[Source]:
    """Return one source per graph, each holding a vector of floats."""
    one_by_one = deeper_than(1)
    sources = split(given, what, lambda value: not hasattr(value, "shape") and one_by_one(value))
    flat = []
    for source in sources:
        values = to_vectors(source, reading)
        if values.ndim == 1:
            flat.append(replace(source, content=values))
            continue
        prefix = f"{source.name}/" if len(sources) > 1 else ""
        for at, row in enumerate(values):
            flat.append(Source(row, f"{source.origin}[{at}]", f"{prefix}{at}"))
    return flat
