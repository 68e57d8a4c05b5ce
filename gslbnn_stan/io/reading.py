"""One reading of a data set: its options, its limits, and what is said along the way.

Each limit is checked on a declared size, before the memory is taken.
"""

from __future__ import annotations

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ..support.errors import InputError, check_choice, check_count, listing, note, quoted, warn

_GRAPHS_NAMED = 3
MAX_NODES = 10_000
MAX_PAIRS = 50_000_000
MAX_GRAPHS = 100_000
#: A square table of `MAX_NODES` nodes, with room for names.
MAX_CELLS = 101_000_000
#: Of one file, after decompression.
MAX_BYTES = 2**30
#: Worksheets and GraphML become Python objects, at tens to hundreds of bytes apiece.
MAX_SHEET_CELLS = 30_000_000
MAX_XML_ELEMENTS = 5_000_000
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
#: The ambiguities that ``trust=`` can settle. The others have options of their own.
AMBIGUITIES = (
    "codes",
    "totals",
    "dependence",
    "long",
    "transposed",
    "fields",
    "distances",
    "numbering",
    "all",
)
#: The orders of day, month and year that ``date_order=`` can name.
DATE_ORDERS = ("dmy", "mdy", "ymd")
_UNDERWAY: ContextVar[Reading | None] = ContextVar("reading", default=None)


@dataclass(frozen=True)
class Layout:
    """How the input is laid out. A fit keeps it, to read new files in the same way.

    The attributes are the keywords of `GraphData`'s constructors of the same names, but for
    `has_confounds`, which tells whether there were tables of confounds. `trust` and `decimal`
    speak of particular files, so they never apply to new ones.
    """

    missing: tuple[str, ...] = ()
    id_column: str | None = None
    keep: tuple[str, ...] = ()
    long: tuple[str, ...] = ()
    field: str | None = None
    drop_empty: bool = False
    by: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    short_rows: bool = False
    similarities: bool = False
    group_column: str | None = None
    first_node: int | None = None
    extra_nodes: bool = False
    encoding: str | None = None
    trust: tuple[str, ...] = ()
    adjust: tuple[str, ...] = ()
    has_confounds: bool = False
    drop: tuple[str, ...] = ()
    nodes_in_rows: bool | None = None
    date_order: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for name in ("missing", "keep", "long", "by", "time", "trust", "adjust", "drop"):
            given: Any = getattr(self, name)
            if isinstance(given, str) or not isinstance(given, Iterable):
                given = [] if given is None else [given]
            object.__setattr__(self, name, tuple(map(_word, given)))
        if self.long and len(set(self.long)) != 3:
            raise InputError(
                f"long takes three columns (node, observation, value), not {listing(self.long)}."
            )
        for topic in self.trust:
            check_choice("ambiguity to trust", topic, AMBIGUITIES)
        if self.date_order is not None:
            check_choice("order of dates", self.date_order, DATE_ORDERS)
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))
        if self.first_node is not None:
            check_count("first_node", self.first_node, 0, 1)
        try:
            "".encode(self.encoding or "ascii")
        except LookupError:
            raise InputError(
                f"Unknown encoding {self.encoding!r}. Give one such as cp1250, cp1251 or gbk."
            ) from None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Layout:
        """Pick the layout's options out of a function's or a command's arguments."""
        return cls(**{name: arguments[name] for name in vars(cls()) if name in arguments})

    @property
    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        usual = vars(Layout())
        return {name: value for name, value in vars(self).items() if value != usual[name]}

    def trusts(self, topic: str) -> bool:
        """Tell whether the user has vouched for the plain reading of this ambiguity."""
        return not {topic, "all"}.isdisjoint(self.trust)


def _word(value: Any) -> str:
    """Return an option's value as the text by which names are matched."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return unicodedata.normalize("NFC", str(int(value) if is_whole else value).strip())


class Reading:
    """Carries the file options, and gathers remarks so that 500 graphs do not make 500 lines."""

    def __init__(
        self,
        *,
        header: bool | None = None,
        layout: Layout | None = None,
        like: Layout | None = None,
    ) -> None:
        if header is not None and not isinstance(header, bool):
            raise InputError(f"header must be True, False or None (detect it), not {header!r}.")
        self.header = header
        #: The options that were given for these files, and not remembered from a fit.
        self.asked = layout or Layout()
        remembered = replace(like or Layout(), trust=(), decimal=None)
        still_dropped = [name for name in remembered.drop if name not in self.asked.keep]
        drop = tuple(dict.fromkeys([*still_dropped, *self.asked.drop]))
        self.layout = replace(replace(remembered, **self.asked.given), drop=drop)
        #: The names of columns that options have found.
        self.found: set[str] = set()
        self._ambiguities: dict[str, dict[str, None]] = defaultdict(dict)
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)
        self._warnings: dict[str, dict[str, None]] = defaultdict(dict)

    @classmethod
    def resumed(cls, layout: Layout) -> Reading:
        """Return a further reading for data that were read with this layout."""
        reading = cls()
        reading.layout = layout
        return reading

    def note(self, topic: str, message: str) -> None:
        """Record what was assumed. Messages of one topic are shortened together."""
        self._notes[topic][message] = None

    def warn(self, topic: str, message: str) -> None:
        """Record what needs the user's attention."""
        self._warnings[topic][message] = None

    def report(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Tell the user everything recorded, and return the notes and the warnings."""
        notes = tuple(_shortened(self._notes.values()))
        warnings = tuple(_shortened(self._warnings.values()))
        for message in notes:
            note(message)
        for message in warnings:
            warn(message)
        return notes, warnings

    def flag_ambiguity(self, topic: str, message: str) -> None:
        """Record that the plain reading may be wrong, which is an error unless it is trusted."""
        if topic in AMBIGUITIES:
            message += f" If it is right as it is, say --trust {topic} (trust={topic!r})."
        if not self.layout.trusts(topic):
            self._ambiguities[topic][message] = None

    def has_ambiguity(self, *topics: str) -> bool:
        """Tell whether an ambiguity of any of these topics has been recorded."""
        return not self._ambiguities.keys().isdisjoint(topics)

    @contextmanager
    def underway(self) -> Iterator[None]:
        """Read within the block. Name all ambiguities at once: one may explain an error."""
        token = _UNDERWAY.set(self)
        try:
            yield
        except InputError as error:
            others = _shortened([*self._ambiguities.values(), *self._warnings.values()])
            error.args = (" Also: ".join([str(error), *others]),)
            raise
        finally:
            _UNDERWAY.reset(token)
        for option in ("keep", "id_column", "field", "group_column", "by", "time"):
            given = getattr(self.asked, option) or ()
            names = {given} if isinstance(given, str) else {*given}
            for name in names - self.found:
                raise InputError(
                    f"The input has nothing called {quoted(name)} for --{option.replace('_', '-')} "
                    f"({option}=). Correct it, or leave it out."
                )
        if self._ambiguities:
            raise InputError(" Also: ".join(_shortened(self._ambiguities.values())))


def current_reading() -> Reading:
    """Return the reading that is underway, whose options a file's format may need."""
    return _UNDERWAY.get() or Reading()


def _shortened(topics: Iterable[Iterable[str]]) -> Iterable[str]:
    for topic in topics:
        messages = list(topic)
        if len(messages) > _GRAPHS_NAMED:
            yield f"{messages[0]} Likewise in {len(messages) - 1:,} more cases."
        else:
            yield from messages


def _check(origin: str, count: int, limit: int, unit: str, fix: str) -> None:
    if count > limit:
        raise InputError(f"{origin} is too large: it has over {limit:,} {unit}, the limit. {fix}")


def check_nodes(origin: str, nodes: int) -> None:
    """Refuse a graph with too many nodes."""
    fix = f"Keep fewer than its {nodes:,}, or check that rows and columns are not swapped."
    _check(origin, nodes, MAX_NODES, "nodes", fix)


def check_pairs(origin: str, pairs: int) -> None:
    """Refuse a data set with too many pairs."""
    _check(origin, pairs, MAX_PAIRS, "pairs of nodes", "Give fewer or smaller graphs at a time.")


def check_graphs(origin: str, graphs: int) -> None:
    """Refuse a data set with too many graphs."""
    _check(origin, graphs, MAX_GRAPHS, "graphs", "Give fewer graphs at a time.")


def check_shape(origin: str, shape: Iterable[int], limit: int = MAX_CELLS) -> None:
    """Refuse an array or table with too many cells."""
    cells = math.prod(max(1, int(length)) for length in shape)
    _check(origin, cells, limit, "cells", "Keep fewer nodes, observations or graphs in it.")


def check_elements(origin: str, elements: int) -> None:
    """Refuse GraphML with too many elements."""
    _check(origin, elements, MAX_XML_ELEMENTS, "XML elements", "Save it as an edge list in CSV.")


def check_bytes(origin: str, size: int) -> None:
    """Refuse a file that is, or expands to, too many bytes."""
    fix = "Keep fewer nodes, observations or graphs in it."
    _check(origin, size, MAX_BYTES, "bytes when expanded", fix)


def check_free_memory(work: str, needed: int) -> None:
    """Refuse work that needs more bytes than the machine, the container or the process has left."""
    import psutil

    process = psutil.Process()
    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # No such file, or "max": no container's limit.
        free = min(free, int(_CGROUP_LIMIT.read_text()) - process.memory_info().rss)
    if needed > free:
        raise InputError(
            f"{work} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are "
            "free. Keep fewer nodes or graphs, or use a larger machine."
        )


def choose_part(
    names: Sequence[str], wanted: str | None, origin: str, kind: str, likely: Sequence[str] = ()
) -> str:
    """Return the sheet or variable asked for, or else the only (`likely`) one."""
    if wanted in names:
        return str(wanted)
    candidates = likely or names
    if not candidates:
        raise InputError(f"{origin} has no {kind} with data. Check how it was saved.")
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    problem = f"several {kind}s" if wanted is None else f"no {kind} {quoted(wanted)}, but"
    raise InputError(
        f"{origin} has {problem}: {listing(candidates, 12)}. Name one after a colon, as in "
        f"{origin}:{candidates[0]}"
    )


def require(module: str, extra: str, origin: str) -> Any:
    """Import an optional library, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{origin} needs {module.split('.')[0]}, which is not installed. Run "
            f"pip install 'gslbnn-stan[{extra}]', or use CSV."
        ) from None
