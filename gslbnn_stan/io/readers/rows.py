"""A text file or a worksheet, as rows of cells that can be read more than once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

#: A line number and its cells.
Row = tuple[int, list[str]]

_CELLS_IN_HEAD = 500_000


@dataclass(frozen=True)
class Rows:
    """Yields the rows that are not empty.

    Attributes
    ----------
    origin : str
        The file, for messages.
    scan : callable
        Starts a pass over all the rows.
    delimiter : str
        Empty for a worksheet.
    assumed : str
        What had to be assumed to read it, to be passed on as a note.
    """

    origin: str
    scan: Callable[[], Iterator[Row]]
    delimiter: str = ""
    assumed: str = ""

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.scan() if any(map(str.strip, row[1])))

    def head(self, count: int) -> list[Row]:
        """Return the first rows; fewer of them where they are very long."""
        rows, cells = [], 0
        for row in islice(self, count):
            rows.append(row)
            cells += len(row[1])
            if cells > _CELLS_IN_HEAD and len(rows) >= 5:
                break
        return rows


def filled(cells: Sequence[str]) -> int:
    """Return how many cells are not blank."""
    return sum(1 for cell in cells if cell.strip())
