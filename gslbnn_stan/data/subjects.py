"""What is known of the subjects behind some graphs, and which of their nodes are the same."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ..io.cells import (
    NO_NAME,
    NumberParser,
    any_number,
    blank_codes,
    choose_decimal,
    is_numbering,
    is_value,
    loose,
    name_text,
    one_spelling,
    with_near_matches,
)
from ..io.formats import load
from ..io.header import is_index_word
from ..io.reading import Layout, Reading, check_nodes
from ..io.records import Records, to_records
from ..io.sources import Source, is_path
from ..support import Ints
from ..support.errors import InputError, listing, quoted
from .codes import flag_codes, flag_unusual_codes
from .graph_data import GraphData
from .rows import PLACE, ROW

Words = tuple[str, ...]
_PLAIN = re.compile(r"-?\d+(\.\d+)?")


def shared_nodes(data: GraphData) -> tuple[tuple[Any, ...], list[Ints]]:
    """Return all the graphs' nodes, and each graph's places among them. Spelling may differ."""
    numbered = {
        graph.size + sum(map(str.isdigit, graph.dropped))
        for graph in data
        if is_numbering(graph.nodes)
    }
    if len(numbered) > 1 and not data.layout.trusts("numbering"):
        raise InputError(
            "The graphs differ in size and their nodes are only numbered, so a missing one would "
            "shift the rest. Name the nodes in a header row (in Python, nodes=). If a number "
            "means the same node in every graph, say --trust numbering (trust='numbering')."
        )
    spellings = [[loose(str(node)) for node in graph.nodes] for graph in data]
    if any(len(set(own)) < len(own) for own in spellings):
        spellings = [[str(node) for node in graph.nodes] for graph in data]
    nodes: dict[str, Any] = {}
    for graph, own in zip(data, spellings, strict=True):
        nodes |= {key: node for key, node in zip(own, graph.nodes, strict=True) if key not in nodes}
    check_nodes("The study", len(nodes))
    places = {key: at for at, key in enumerate(nodes)}
    return tuple(nodes.values()), [np.array([places[key] for key in own]) for own in spellings]


class Subjects(dict[str, list[str]]):
    """Each column's value for every graph. `problems` stop only the studies that use theirs."""

    def __init__(self) -> None:
        super().__init__()
        self.problems: dict[str, str] = {}


def subject_table(data: GraphData, subjects: Any, column: str | None) -> Subjects:
    """Return each column's value for every graph: from a table, and from the graphs' own rows."""
    table = Subjects()
    for title in data.graphs[0].rows.keys() - {ROW, PLACE}:
        values = [set(graph.rows.get(title, ())) - NO_NAME for graph in data]
        if all(len(own) <= 1 for own in values):
            _add_column(table, title, [str(min(own, default="")) for own in values], data.layout)
    if subjects is None:
        if column is not None:
            raise InputError("--subject-column names a column of --subjects. Give that table.")
        return table
    records = _records(subjects, data)
    rows = _rows_of([graph.name for graph in data], records, column)
    for at, title in enumerate(records.titles):
        cells = records.names(at)
        _add_column(table, title, [cells[row] for row in rows], data.layout, records)
    return table


def _add_column(
    table: Subjects, title: str, cells: list[str], layout: Layout, source: Records | None = None
) -> None:
    """Add a column with blanks for missing codes, and with its numbers as Python writes them."""
    codes = {code.casefold() for code in layout.missing}
    cells = ["" if cell.casefold() in codes else cell for cell in cells]
    table[title] = cells
    table.problems.pop(title, None)
    if not any(map(is_value, cells)) or None in map(any_number, cells):
        return
    origin = source.origin if source else "the signals"
    # The other columns of a file show its decimal mark too.
    written = [cells, *map(source.names, range(len(source.titles)))] if source else [cells]
    reading = Reading.resumed(layout)
    try:
        with reading.underway():
            decimal = "."
            if any("." in cell or "," in cell for cell in cells):
                delimiter = source.delimiter if source else None
                decimal = choose_decimal(written, origin, delimiter, reading)
            values, unread = NumberParser(decimal).column(cells)
            if unread:
                raise InputError(
                    f"{quoted(cells[unread[0]])} in column {quoted(title)} of {origin} has another "
                    "decimal mark than the rest. Correct it, or see --decimal."
                )
            values = blank_codes(values, layout.missing)
            if not is_index_word(title):
                flag_codes(values[:, None], [title], origin, reading)
                flag_unusual_codes(values[:, None], [title], origin, reading)
    except InputError as error:
        table.problems[title] = str(error)
        return
    # Ids such as 007 and 1.10 stay as they are written.
    table[title] = [
        cell if _PLAIN.fullmatch(cell) and float(cell) == value else name_text(value)
        for cell, value in zip(cells, values.tolist(), strict=True)
    ]


def column_of(table: Mapping[str, list[str]], name: str, graphs: Sequence[str]) -> list[str]:
    """Return a complete column, with one spelling for levels that differ only in letter case."""
    titles = {loose(title): title for title in table}
    if name not in table and loose(name) not in titles:
        raise InputError(
            f"The subjects have no column {with_near_matches([name], table)}. "
            f"{f'They have {listing(table, 8)}.' if table else 'Give their table with --subjects.'}"
        )
    title = name if name in table else titles[loose(name)]
    if isinstance(table, Subjects) and title in table.problems:
        raise InputError(table.problems[title])
    values = table[title]
    if lacking := [graph for graph, value in zip(graphs, values, strict=True) if value in NO_NAME]:
        raise InputError(
            f"There is no {name} for {listing(lacking)}. Give every graph one, or leave the "
            "graph out."
        )
    return one_spelling(values)


def _records(subjects: Any, data: GraphData) -> Records:
    import pandas as pd

    reading = Reading.resumed(data.layout)
    with reading.underway():
        content = load(subjects) if is_path(subjects) else subjects
        content = pd.DataFrame(content) if isinstance(content, Mapping) else content
        source = Source(content, str(subjects) if is_path(subjects) else "the table of subjects")
        return to_records(source, ("graph", "graph"), lambda _: False, reading)


def _words(name: str) -> Words:
    """Return a name's runs of letters and of digits, without case or leading zeros."""
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", loose(name)))


def _rows_of(graphs: Sequence[str], records: Records, column: str | None) -> list[int]:
    """Return each graph's row, by the one column whose ids are found in the graphs' names."""
    titles = list(map(loose, records.titles))
    everything = range(len(records.titles))
    if column is not None and loose(column) not in titles:
        raise InputError(f"{records.origin} has no column {with_near_matches([column], titles)}.")
    for candidates in (
        [at for at in everything if titles[at] == loose(column or "graph")],
        [at for at in everything if titles[at] and is_index_word(records.titles[at])],
        [at for at in everything if not any(map(is_value, records.names(at)))],
    ):
        found = {at: _matches(graphs, records.names(at)) for at in candidates}
        complete = {tuple(rows) for rows in found.values() if -1 not in rows}
        if len(complete) == 1:
            return list(complete.pop())
        best = min(found, key=lambda at: found[at].count(-1), default=None)
        if best is None:
            continue
        matches_none = found[best].count(-1) == len(graphs)
        if matches_none and titles[best] != loose(column or "graph"):
            continue
        if lacking := [name for name, row in zip(graphs, found[best], strict=True) if row < 0]:
            raise InputError(
                f"Column {quoted(records.titles[best])} of {records.origin} has no row, or "
                f"several, for {with_near_matches(lacking, {*records.names(best)} - {*graphs})}."
                " Give each graph one row, or name another column with --subject-column."
            )
        break
    raise InputError(
        f"Cannot tell which column of {records.origin} names the graphs ({listing(graphs, 3)}). "
        "Say which with --subject-column (subject_column=), or call it 'graph'."
    )


def _matches(graphs: Sequence[str], ids: Sequence[str]) -> list[int]:
    """Return the row whose id is each graph's name, or the longest part of it; else -1."""
    rows: dict[str | Words, list[int]] = {}
    for row, name in enumerate(ids):
        # An id may be written as its file's name.
        for key in (name, _words(re.sub(r"(\.[a-z]{2,4}){1,2}$", "", name))):
            rows.setdefault(key, []).append(row)
    words = list(map(_words, graphs))
    # What all the names share, such as a folder, cannot tell them apart.
    start = _shared(words)
    tail = _shared([own[::-1] for own in words])
    matches = []
    for name, own in zip(graphs, words, strict=True):
        # An id that follows "sub" ranks highest, and then the longest.
        parts = {
            (first > 0 and own[first - 1] in ("sub", "subject"), end - first, row)
            for first in range(len(own) - tail)
            for end in range(max(first, start) + 1, len(own) + 1)
            for row in rows.get(own[first:end], ())
        }
        best = rows.get(name) or [part[2] for part in parts if part[:2] == max(parts)[:2]]
        matches.append(best[0] if len(best) == 1 else -1)
    return matches


def _shared(names: Sequence[Words]) -> int:
    """Return how many words all the names begin with."""
    return sum(1 for _ in takewhile(lambda word: len(set(word)) == 1, zip(*names, strict=False)))
