"""From a table with a row for each node and observation to one with a column for each node."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..support.errors import InputError, listing, quoted
from .cells import loose, one_spelling, with_near_matches
from .header import TOTAL, is_subject_word
from .reading import Reading, check_nodes, check_shape
from .table import Table
from .times import possible_times, to_times


def has_columns(names: Sequence[str], titles: Sequence[str]) -> bool:
    """Tell whether the titles include all these names, however they are spelt."""
    return set(map(loose, names)) <= set(map(loose, titles))


def from_long(table: Table, names: Sequence[str], reading: Reading) -> Table:
    """Return the wide table, given the columns of nodes, observations and values."""
    import pandas as pd

    origin = table.origin
    by = reading.layout.by
    titles = [table.title(at) for at in range(table.values.shape[1])]
    lacking = [name for name in (*names, *by) if not has_columns([name], titles)]
    # A wide table of the same data still has the column of observations.
    if names[0] in lacking and names[2] in lacking:
        reading.note("wide", f"{origin} lacks {listing(names)}, so it is read as a wide table.")
        return table
    if lacking:
        raise InputError(
            f"{origin} has no column {with_near_matches(lacking, titles)}. Correct --long or --by."
        )
    node, time, value, *splits = table.find((*names, *by), reading)
    table.check_numbers([value])
    keys = pd.DataFrame({at: table.cells(at, None) for at in (node, *splits, time)}, dtype=object)
    for at in splits:
        keys[at] = one_spelling(keys[at].tolist(), short_too=is_subject_word(titles[at]))
    values = table.values[:, value]
    is_placed = ((keys[node] != "") & (keys[time] != "")).to_numpy()
    for row in np.flatnonzero(~is_placed & ~np.isnan(values)):
        if not TOTAL.fullmatch(table.text.get(0, keys[node])[row]):
            raise InputError(
                f"A row of {origin} lacks its {names[0]} or its {names[1]}. Remove it."
            )
    keys = keys[is_placed]
    columns, nodes = pd.factorize(keys[node])
    rows, observations = pd.MultiIndex.from_frame(keys[[*splits, time]]).factorize()
    check_nodes(origin, len(nodes))
    check_shape(origin, (len(observations), len(nodes)))
    repeated = keys[keys.duplicated()]
    if len(repeated):
        raise InputError(
            f"{origin} has several rows for {quoted(repeated[node].iloc[0])} at "
            f"{quoted(repeated[time].iloc[0])}. Keep one, or split the subjects with --by COLUMN."
        )
    # The columns that split and order the rows follow the nodes.
    wide = np.full((len(observations), len(nodes) + len(by) + 1), np.nan)
    wide[rows, columns] = values[is_placed]
    order = _in_order([key[-1] for key in observations], names[1], origin, reading)
    described = zip(*observations[order], strict=True)
    text = {at: list(cells) for at, cells in enumerate(described, len(nodes))}
    return Table(origin, wide[order], [*nodes, *by, names[1]], text=text, is_long=True)


def _in_order(times: list[str], title: str, origin: str, reading: Reading) -> np.ndarray:
    """Return the observations' order in time, which differences depend on."""
    if possible_times(times):
        return np.argsort(to_times(times, title, origin, reading), kind="stable")
    mentioned = listing(dict.fromkeys(times))
    message = f"The observations of {origin} are in order of first mention: {mentioned}."
    reading.note("order", message)
    return np.arange(len(times))
