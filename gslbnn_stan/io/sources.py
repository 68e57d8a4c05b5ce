"""From an argument (an array, a DataFrame, files or a collection) to a table for each graph."""

from __future__ import annotations

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..support import Floats
from ..support.errors import InputError, counted
from .cells import is_blank, name_text, with_near_matches
from .formats import load, stem
from .header import Expected
from .long import from_long, has_columns
from .reading import MAX_NODES, Reading, check_graphs, check_nodes, check_pairs, check_shape
from .sheet import read_sheet
from .table import Table, number_table, read_phylip, settle_totals
from .text import Rows, filled

_SPARE_COLUMNS = 40


@dataclass(frozen=True, eq=False)
class Source:
    """What was given for one graph.

    Attributes
    ----------
    content
        A Python object, or what `load` made of a file.
    origin : str
        How messages refer to it.
    name : str
        From its key, its file or its position.
    from_file : bool
    """

    content: Any
    origin: str
    name: str = "0"
    from_file: bool = False


def is_instance(value: Any, module: str, name: str) -> bool:
    """Test for a library's class without importing it: an instance implies that it is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(value: Any) -> bool:
    """Tell whether the value is a pandas DataFrame."""
    return is_instance(value, "pandas", "DataFrame")


def is_network(value: Any) -> bool:
    """Tell whether the value is a networkx graph."""
    return is_instance(value, "networkx", "Graph")


def is_sparse(value: Any) -> bool:
    """Tell whether the value is a SciPy sparse matrix or array."""
    return any(is_instance(value, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


def is_path(value: Any) -> bool:
    """Tell whether the value names a file."""
    return isinstance(value, str | os.PathLike)


def depth(value: Any) -> int:
    """Return how many levels of containers lie above the first plain value."""
    if is_network(value):
        return 2
    if hasattr(value, "ndim") and not (value.ndim == 1 and getattr(value, "dtype", "") == "O"):
        return int(value.ndim)
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return 0
    return 1 + depth(next(iter(value.values() if isinstance(value, Mapping) else value), None))


def split(given: Any, what: str, holds_several: Callable[[Any], bool]) -> list[Source]:
    """Return one source per graph. `holds_several` tells a collection from one graph's input."""
    if is_path(given):
        return _file_sources([given], what, holds_several)
    if isinstance(given, Iterable) and not hasattr(given, "__len__") and not is_sparse(given):
        given = list(given)
    if not holds_several(given):
        return [Source(given, f"`{what}`")]
    given = _graphs_first(given, what, f"`{what}`")
    check_graphs(f"`{what}`", len(given))
    if not len(given):
        raise InputError(f"No {what} were given: the collection is empty.")
    if not isinstance(given, Mapping) and all(map(is_path, given)):
        return _file_sources(list(given), what, holds_several)
    sources = []
    for key, item in given.items() if isinstance(given, Mapping) else enumerate(given):
        name = name_text(key)
        if is_path(item):
            sources.append(Source(load(item), os.fspath(item), name, from_file=True))
        else:
            sources.append(Source(item, f"`{what}[{key!r}]`", name))
    return sources


def _graphs_first(stack: Any, what: str, origin: str) -> Any:
    """Return a stack of matrices with the graphs first. MATLAB and R put them last."""
    if not (isinstance(stack, np.ndarray) and stack.ndim == 3 and stack.size):
        return stack
    if what != "signals":
        is_last = stack.shape[0] == stack.shape[1] != stack.shape[2]
        return np.moveaxis(stack, 2, 0) if is_last else stack
    if len(stack) > 2 and np.array_equal(stack[..., 0], stack[..., 0].T):
        raise InputError(
            f"{origin} has the shape {stack.shape} and is symmetric in its first two axes, so it "
            "holds nodes × nodes × graphs and not signals. Give distances with --distances."
        )
    return stack


def _file_sources(
    paths: Sequence[Any], what: str, holds_several: Callable[[Any], bool]
) -> list[Source]:
    stems = Counter(map(stem, paths))
    sources = []
    cells = 0
    for path in paths:
        content = load(path)
        origin = os.fspath(path)
        cells += math.prod(getattr(content, "shape", ()))
        check_shape(f"The input up to {origin}", (cells,))
        name = stem(path) if stems[stem(path)] == 1 else origin
        if isinstance(content, np.ndarray) and holds_several(content):
            content = _graphs_first(content, what, origin)
            check_graphs(origin, len(content))
            prefix = f"{name}/" if len(paths) > 1 else ""
            for at, layer in enumerate(content):
                sources.append(Source(layer, f"{origin}[{at}]", f"{prefix}{at}", from_file=True))
        else:
            sources.append(Source(content, origin, name, from_file=True))
    if not sources:
        raise InputError(f"{os.fspath(paths[0])} holds no graphs. Check how it was saved.")
    return sources


def deeper_than(levels: int) -> Callable[[Any], bool]:
    """Return the test for several graphs, where one graph's input has so many levels."""

    def holds_several(given: Any) -> bool:
        if isinstance(given, list | tuple) and given and is_path(given[0]):
            return True
        return isinstance(given, Mapping) or (not is_frame(given) and depth(given) > levels)

    return holds_several


def assign(
    given: Any, what: str, graphs: Sequence[str], holds_several: Callable[[Any], bool]
) -> list[Source]:
    """Return each graph's source: by name, by position, or the one that serves them all."""
    sources = split(given, what, holds_several)
    by_name = {source.name: source for source in sources}
    if isinstance(given, Mapping) and holds_several(given):
        if lacking := [name for name in graphs if name not in by_name]:
            raise InputError(
                f"The dict of {what} is read as one entry per graph, but has none for graph "
                f"{with_near_matches(lacking, by_name)}. Use the graphs' names as its keys."
            )
        return [by_name[name] for name in graphs]
    if len(sources) == 1:
        return sources * len(graphs)
    if len(sources) != len(graphs):
        raise InputError(
            f"The input has {counted(len(graphs), 'graph')}, but there are {len(sources):,} sets "
            f"of {what}. Give one for each graph, in the same order, or one for all."
        )
    if all(source.from_file for source in sources) and set(by_name) == set(graphs):
        return [by_name[name] for name in graphs]
    return sources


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
    long: Sequence[str] = (),
) -> Table:
    """Return one graph's input as a table.

    `square` says that a matrix is expected, and `long_rows` that the columns are not nodes.
    A table that has the three columns `long` is returned with a column for each node.
    """
    content = source.content
    origin = source.origin
    if not long_rows:
        _check_width(content, origin)
    if is_network(content):
        raise InputError(f"{origin} is a graph, not a table. Give it as labels, with --edges.")
    matrix = read_phylip(content) if square and isinstance(content, Rows) else None
    if matrix:
        return matrix
    if isinstance(content, np.ndarray) and content.dtype.names and content.ndim == 1:
        import pandas as pd

        content = pd.DataFrame({name: list(content[name]) for name in content.dtype.names})
    elif hasattr(content, "to_pandas") and len(getattr(content, "shape", ())) == 2:
        content = content.to_pandas()
    if is_frame(content) or isinstance(content, Rows):
        has_titles = partial(has_columns, long) if long else None
        expected = Expected(has_titles, header=header, square=square)
        table = number_table(read_sheet(content, origin, expected, reading), reading)
        table = from_long(table, long, reading) if long else table
        if isinstance(content, Rows) and not table.is_long:
            settle_totals(table, reading)
        return table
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
        shape: tuple[int, ...] = getattr(content, "shape", ())
        width = shape[-1] if len(shape) else 0
    # A table with names may have columns that turn out not to be nodes.
    has_names = isinstance(content, Rows) or is_frame(content)
    if width > MAX_NODES + (_SPARE_COLUMNS if has_names else 0):
        check_nodes(origin, width)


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
