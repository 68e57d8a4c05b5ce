"""The two groups of a contrast, from a table of subjects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..graphs.names import check_unique, with_near_matches
from ..graphs.pairs import Ints
from ..graphs.reading import Reading, listing, quoted
from ..io.records import graph_table
from ..support.errors import InputError

_UNKNOWN = {"", "na", "n/a", "nan"}


def two_groups(subjects: Any, contrast: str | None, graphs: Sequence[str]) -> dict[str, Ints]:
    """Return the positions of each level's graphs, in the order of the levels' names."""
    if subjects is None or contrast is None:
        raise InputError("A contrast needs both --subjects and --contrast (subjects=, contrast=).")
    if isinstance(subjects, Mapping):
        import pandas as pd

        subjects = pd.DataFrame(subjects)
    table = graph_table(subjects, Reading())
    if table is None:
        raise InputError("The table of subjects needs a column 'graph', with the graphs' names.")
    if contrast not in table.titles:
        raise InputError(
            f"{table.origin} has no column {with_near_matches([contrast], table.titles)}."
        )
    names = table.names(table.titles.index("graph"))
    check_unique(table.origin, "graph", names)
    level_of = dict(zip(names, table.names(table.titles.index(contrast)), strict=True))
    if absent := [name for name in graphs if level_of.get(name, "").lower() in _UNKNOWN]:
        raise InputError(
            f"{table.origin} has no {contrast} for "
            f"{with_near_matches(absent, set(names) - set(graphs))}. Give every "
            "graph one, under its file's name without the suffix, or leave the graph out."
        )
    levels = np.array([level_of[name] for name in graphs])
    groups: dict[str, Ints] = {
        str(level): np.flatnonzero(levels == level) for level in np.unique(levels)
    }
    if len(groups) != 2:
        raise InputError(
            f"A contrast needs two levels, and {quoted(contrast)} has {len(groups)}: "
            f"{listing(groups)}. Choose another column, or give only two groups' graphs."
        )
    if lonely := [level for level, members in groups.items() if len(members) < 2]:
        raise InputError(f"The group {quoted(lonely[0])} has one subject. Each needs at least two.")
    return groups
