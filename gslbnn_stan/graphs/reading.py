"""The options of one reading of a data set, and what is said about it along the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..support.errors import InputError, check_choice, note, warn

_GRAPHS_NAMED = 3


@dataclass(frozen=True)
class Layout:
    """How the input is laid out. A fit keeps it, to read new files in the same way.

    The attributes are the keywords of `GraphData.from_signals` of the same names.
    """

    missing: tuple[str, ...] = ()
    id_column: str | None = None
    keep: tuple[str, ...] = ()
    long: tuple[str, ...] = ()
    field: str | None = None
    drop_empty: bool = False

    def __post_init__(self) -> None:
        for name in ("missing", "keep", "long"):
            given: Any = getattr(self, name)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            words = given if several else [] if given is None else [given]
            object.__setattr__(self, name, tuple(str(word).strip() for word in words))
        if self.long and len(set(self.long)) != 3:
            raise InputError(
                f"long takes three columns (node, observation, value), not {listing(self.long)}."
            )


class Reading:
    """Carries the file options, and gathers remarks so that 500 graphs do not make 500 lines."""

    def __init__(
        self,
        *,
        decimal: str | None = None,
        header: bool | None = None,
        layout: Layout | None = None,
    ) -> None:
        if decimal is not None:
            check_choice("decimal mark", decimal, (".", ","))
        if header is not None and not isinstance(header, bool):
            raise InputError(f"header must be True, False or None (detect it), not {header!r}.")
        self.decimal, self.header, self.layout = decimal, header, layout or Layout()
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)
        self._warnings: dict[str, dict[str, None]] = defaultdict(dict)

    def note(self, topic: str, message: str) -> None:
        """Record what was assumed. Messages of one topic are shortened together."""
        self._notes[topic][message] = None

    def warn(self, topic: str, message: str) -> None:
        """Record what needs the user's attention."""
        self._warnings[topic][message] = None

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Add the warnings so far to the block's error, since they may name its cause."""
        try:
            yield
        except InputError as error:
            doubts = _shortened(self._warnings.values())
            error.args = (" Also: ".join([str(error), *doubts]),)
            raise

    def report(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Tell the user everything recorded, and return the notes and the warnings."""
        notes = tuple(_shortened(self._notes.values()))
        warnings = tuple(_shortened(self._warnings.values()))
        for message in notes:
            note(message)
        for message in warnings:
            warn(message)
        return notes, warnings


def _shortened(topics: Iterable[Iterable[str]]) -> Iterable[str]:
    for topic in topics:
        messages = list(topic)
        if len(messages) > _GRAPHS_NAMED:
            yield f"{messages[0]} Likewise in {len(messages) - 1:,} more cases."
        else:
            yield from messages


def counted(count: int, noun: str) -> str:
    """Return, for instance, "1 node" or "2,000 nodes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(name: object) -> str:
    """Return a name or a cell as messages show it: short, and with control characters escaped."""
    text = str(name)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listing(names: Iterable[object], most: int = 5) -> str:
    """Return the first few names, quoted, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
