"""The names that labels use. They settle whether a doubtful column is a node."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress

from ..graphs.names import name_text
from ..graphs.reading import Reading
from ..support.errors import InputError
from .edge_lists import edge_records
from .groups import group_records
from .layout import square_grid
from .sources import Source, is_network
from .tables import to_table


def mentioned(kind: str, source: Source, known: Collection[str], reading: Reading) -> set[str]:
    """Return the names in one source of labels, given some that are nodes beyond doubt."""
    # Whatever is wrong with the labels is said when they are read in earnest.
    quiet, names = Reading(decimal=reading.decimal), set[str]()
    with suppress(InputError):
        found: Iterable[object]
        if is_network(source.content):
            found = source.content
        elif kind == "adjacency":
            found = square_grid(to_table(source, quiet, square=True), quiet).names or ()
        else:
            read = edge_records if kind == "edges" else group_records
            records = read(source, known.__contains__, quiet)
            columns = records.ends() if kind == "edges" else [records.find("node") or 0]
            found = (name for at in columns for name in records.names(at))
        names.update(map(name_text, found))
    return names
