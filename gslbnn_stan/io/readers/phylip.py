"""PHYLIP's distance matrices: the number of nodes, then each one's name and its distances."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...graphs.limits import check_nodes
from .rows import Rows, filled
from .table import Table


def read_phylip(rows: Rows) -> Table | None:
    """Return the matrix, whole or as its lower triangle; None if the file is no such matrix."""
    first = next(iter(rows), (0, []))[1]
    if filled(first) != 1 or not (count := "".join(first).strip()).isdecimal():
        return None

    def words() -> Iterator[str]:
        for _, cells in islice(rows, 1, None):
            yield from filter(None, cells) if len(cells) > 1 else cells[0].split()

    size, total = int(count), sum(1 for _ in words())
    layouts = {size * (size + 1): None, size * (size + 1) // 2: 0, size * (size + 3) // 2: 1}
    if size < 2 or total not in layouts:
        return None
    check_nodes(rows.origin, size)
    stream, names, values, diagonal = words(), [], np.zeros((size, size)), layouts[total]
    try:
        for row in range(size):
            names.append(next(stream).strip())
            length = size if diagonal is None else row + diagonal
            values[row, :length] = np.fromiter(map(float, islice(stream, length)), float)
    except ValueError:
        return None
    return Table(rows.origin, values if diagonal is None else values + np.tril(values, -1).T, names)
