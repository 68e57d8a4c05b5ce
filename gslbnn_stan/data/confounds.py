"""Tables of confounds: which graph each belongs to, and which of its rows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..io.cells import blank_codes, check_unique, loose
from ..io.reading import Reading
from ..io.sources import Source, assign, deeper_than, depth, split, to_floats, to_table
from ..io.table import Table
from ..support import Floats, Ints
from ..support.errors import InputError, counted, quoted
from .graph import Graph
from .rows import PLACE, observed_rows, row_numbers

_ENTITY = re.compile(r"(?<![a-z])(sub|ses|run)(?:ject|sion)?(?:[-_ ]|(?=\d))0*([a-z0-9]+)")


@dataclass(frozen=True)
class Confounds:
    """One graph's confounds: by title, numbers or text for each of its observed rows."""

    origin: str
    columns: Mapping[str, np.ndarray]


def read_confounds(given: Any, graphs: Sequence[Graph], reading: Reading) -> Iterator[Confounds]:
    """Yield each graph's confounds, from a table for each graph or for each table of signals."""
    names = [graph.name for graph in graphs]
    if isinstance(given, Mapping):
        sources = assign(given, "confounds", names, deeper_than(2))
    else:
        sources = split(given, "confounds", deeper_than(2))
    tables = [_table_of(graph, at) for at, graph in enumerate(graphs)]
    first_graphs = [tables.index(table) for table in dict.fromkeys(tables)]
    are_shared = len(sources) == len(first_graphs) < len(graphs)
    if len(sources) != len(graphs) and not are_shared:
        other = (
            ", or one for each table that --by splits" if len(first_graphs) < len(graphs) else ""
        )
        raise InputError(
            f"The input has {counted(len(graphs), 'graph')} and "
            f"{counted(len(sources), 'table')} of confounds. Give one for each graph, in the same "
            f"order{other}."
        )
    if not isinstance(given, Mapping) and not (are_shared and len(sources) == 1):
        _check_order([names[at] for at in first_graphs] if are_shared else names, sources)
    if are_shared:
        by_table = dict(zip(dict.fromkeys(tables), sources, strict=True))
        sources = [by_table[table] for table in tables]
    for at, (graph, source) in enumerate(zip(graphs, sources, strict=True)):
        if not at or source is not sources[at - 1]:
            table = _read(source, reading)
            columns = _columns(table)
        rows = _rows(graph, table, are_shared)
        own = {title: _filled(column[rows], rows) for title, column in columns.items()}
        yield Confounds(source.origin, own)


def _table_of(graph: Graph, position: int) -> int:
    """Return the number of the table of signals that a graph came from."""
    if PLACE not in graph.rows:
        return position
    return int(graph.rows[PLACE]["table"][observed_rows(graph)[0]])


def _check_order(graphs: Sequence[str], sources: Sequence[Source]) -> None:
    """Refuse files whose names say that they belong to other graphs."""
    if not all(source.from_file for source in sources):
        return
    ours = _telling_words(graphs)
    theirs = _telling_words([source.name for source in sources])
    are_same_ids = sorted(ours) == sorted(theirs)
    for graph, source, our, their in zip(graphs, sources, ours, theirs, strict=True):
        ids = dict(_ENTITY.findall(graph.lower()))
        stated = dict(_ENTITY.findall(source.name.lower()))
        differs = any(ids[key] != stated[key] for key in ids.keys() & stated.keys())
        if differs or (are_same_ids and our != their):
            raise InputError(
                f"{source.origin} is given for the graph {quoted(graph)}, but by its name belongs "
                "to another. Give --confounds in the order of the graphs, or rename the file."
            )


def _telling_words(names: Sequence[str]) -> list[list[str]]:
    """Return each name's words and numbers, without those that all the names have."""
    words = [re.findall(r"[1-9]\d*|0(?!\d)|[^\W\d_]+", loose(name)) for name in names]
    common = set(words[0]).intersection(*words)
    return [[word for word in own if word not in common] for own in words]


def _read(source: Source, reading: Reading) -> Table:
    if depth(source.content) == 1 and hasattr(source.content, "shape"):
        source = replace(source, content=to_floats(source.content, source.origin)[:, None])
    table = to_table(source, reading)
    table.values = blank_codes(table.values, reading.layout.missing)
    return table


def _columns(table: Table) -> dict[str, np.ndarray]:
    titles = [table.title(at) for at in range(table.values.shape[1])]
    check_unique(table.origin, "column", titles)
    return {
        title: np.array(table.text[at]) if at in table.unread else table.values[:, at]
        for at, title in enumerate(titles)
    }


def _rows(graph: Graph, table: Table, is_shared: bool) -> Ints:
    """Return the table's row for each observed row of the graph."""
    if PLACE in graph.rows:
        places = graph.rows[PLACE][observed_rows(graph)]
        rows = places["row" if is_shared else "own_row"]
        needed = places["rows" if is_shared else "own_rows"][0]
    else:
        rows = row_numbers(graph)
        needed = rows[-1] + 1
    if len(table.values) != needed:
        whose = "the table of signals" if is_shared else f"the graph {quoted(graph.name)}"
        raise InputError(
            f"{table.origin} has {counted(len(table.values), 'row')} of confounds, but {whose} "
            f"has {needed:,}. Give a row for each row of the signals, before any transform; if "
            "rows were cut from one, cut them from the other too."
        )
    return rows


def _filled(column: np.ndarray, rows: Ints) -> np.ndarray | Floats:
    """Fill leading missing values with the mean, since a derivative has none in its first rows."""
    if column.dtype.kind != "f" or np.isnan(column).all():
        return column
    known = ~np.isnan(column)
    return np.where(rows < rows[known].min(), column[known].mean(), column)
