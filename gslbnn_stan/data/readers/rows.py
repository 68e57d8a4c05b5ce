"""A text file or a worksheet, as rows of cells that can be read more than once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

#: A line number and its cells.
Row = tuple[int, list[str]]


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
    """

    origin: str
    scan: Callable[[], Iterator[Row]]
    delimiter: str = ""

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.scan() if any(map(str.strip, row[1])))


def filled(cells: Sequence[str]) -> int:
    """Return how many cells are not blank."""
    return sum(1 for cell in cells if cell.strip())
