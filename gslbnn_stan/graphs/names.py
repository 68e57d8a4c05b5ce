"""Node names: tidying them, and finding the nodes that a label file means."""

from __future__ import annotations

import difflib
import numbers
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..support.errors import InputError
from .pairs import Ints, pair_nodes
from .reading import Reading, listing, quoted

Names = tuple[str, ...] | tuple[int, ...]

#: What `NodeSet.locate` gives in place of a position.
DROPPED, UNKNOWN = -1, -2

# Spreadsheets run cells that start with one of these. Names that already look escaped are
# escaped again, so that unescaping is exact.
_FORMULA = re.compile(r"'*[\s]*[=+\-@]")


def escape_formula(text: str) -> str:
    """Return the text with an apostrophe in front if a spreadsheet would run it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def is_blank(value: Any) -> bool:
    """Tell whether a Python value stands for nothing: None, NaN, NaT or pandas' NA."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def name_text(value: Any) -> str:
    """Return the text by which a name is matched, so that 3, 3.0 and " 3" are one name."""
    if not isinstance(value, str):
        if is_blank(value):
            return ""
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif isinstance(value, float | np.floating) and float(value).is_integer():
            value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def cell_name(cell: str) -> str:
    """Return the name in a file's cell, without the guards that keep it text in a spreadsheet."""
    text = cell.strip()
    if text.startswith('="') and text.endswith('"') and text[2:-1].isalnum():
        return text[2:-1]
    return name_text(unescape_formula(text))


def loose(text: str) -> str:
    """Return a name without what retyping changes: case, width, and what joins its words."""
    text = re.sub(r"^(\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(r"(?<=\w)[\s._-]+(?=\w)", " ", text.replace("’", "'"))


def as_names(values: Iterable[Any]) -> Names:
    """Return whole numbers as ints, and anything else as tidy text."""
    values = list(values)
    if all(isinstance(v, numbers.Integral) and not isinstance(v, bool) for v in values):
        return tuple(int(value) for value in values)
    return tuple(name_text(value) for value in values)


def check_unique(origin: str, what: str, names: Sequence[Any]) -> None:
    """Refuse names that are blank or repeated."""
    if "" in names:
        raise InputError(f"{origin}: {what} number {names.index('') + 1} has no name. Name it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{origin} has duplicate {what} names: {listing(repeated)}. "
            f"Give each {what} its own name, or remove the copies."
        )


def is_numbering(names: Sequence[Any]) -> bool:
    """Tell whether names only count, as those that pandas and R make up do (0, 1 or V1, V2)."""
    texts = [str(name) for name in names]
    styles = (("", 0), ("", 1), ("V", 1), ("X", 1), ("Var", 1))
    return any(
        all(text == f"{prefix}{number}" for number, text in enumerate(texts, first))
        for prefix, first in styles
    )


def with_near_matches(names: Sequence[Any], choices: Iterable[Any]) -> str:
    """List the first few names, each with the choice that is most like it."""
    by_key = {loose(str(choice)): choice for choice in choices}
    shown = []
    for name in names[:5]:
        near = difflib.get_close_matches(loose(str(name))[:100], by_key, n=1)
        shown.append(quoted(name) + (f" (did you mean {quoted(by_key[near[0]])}?)" if near else ""))
    return ", ".join(shown) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def drop_advice(names: Sequence[Any]) -> str:
    """Return the flag, and the keyword, that leave these columns out."""
    shown = [str(name) for name in names[:8]]
    more = f", and likewise {len(names) - 8:,} more" if len(names) > 8 else ""
    # A name such as -1x would be taken for a flag.
    flags = [f"--drop={name}" for name in shown] if any(n[:1] == "-" for n in shown) else []
    return f"{shlex.join(flags or ['--drop', *shown])} (in Python, drop={shown}){more}"


@dataclass(frozen=True)
class NodeSet:
    """The nodes of one graph, as labels and covariates have to find them.

    Attributes
    ----------
    origin : str
        The file or graph, for messages.
    listed : tuple
        The nodes as the input had them.
    dropped : frozenset
        Those that the user left out.
    named : bool
        False where the nodes were only numbered.
    transposed : tuple of str
        What the nodes would be had rows and columns been swapped.
    """

    origin: str
    listed: Names
    dropped: frozenset[Any] = frozenset()
    named: bool = True
    transposed: tuple[str, ...] = ()

    @cached_property
    def names(self) -> Names:
        """The nodes of the graph."""
        return as_names(name for name in self.listed if name not in self.dropped)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _exact(self) -> dict[str, int]:
        kept = {str(name): position for position, name in enumerate(self.names)}
        return dict.fromkeys(map(str, self.dropped), DROPPED) | kept

    @cached_property
    def _loose(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for name, position in self._exact.items():
            key = loose(name)
            found[key] = UNKNOWN if key in found else position
        return found

    def position(self, name: str) -> int:
        """Return the position of the node with this name, `DROPPED` or `UNKNOWN`."""
        return self._exact[name] if name in self._exact else self._loose.get(loose(name), UNKNOWN)

    def locate(self, names: Sequence[str], reading: Reading, *, distinct: bool = False) -> Ints:
        """Return each name's `position`.

        With `distinct`, different names are different nodes, so a near spelling does not
        take a node that is also there under its exact name.
        """
        found = {name: self.position(name) for name in dict.fromkeys(names)}
        respelt = [name for name, at in found.items() if at >= 0 and name not in self._exact]
        if distinct:
            found |= {n: UNKNOWN for n in respelt if str(self.names[found[n]]) in found}
            respelt = [name for name in respelt if found[name] >= 0]
        if respelt:
            reading.note(
                "spelling",
                f"Names were matched to the nodes of {self.origin} whatever their case and "
                f"spacing, as {quoted(respelt[0])} to {quoted(self.names[found[respelt[0]]])}.",
            )
        return np.fromiter(map(found.__getitem__, names), np.int64, len(names))

    def in_order(self, origin: str, count: int) -> Ints:
        """Return the positions of so many unnamed entries, which follow the nodes' order."""
        if count == len(self):
            return np.arange(count)
        if count == len(self.listed):
            return np.array([self._exact[str(name)] for name in self.listed])
        swapped = f" {TRANSPOSE_ADVICE}" if count == len(self.transposed) else ""
        raise InputError(
            f"{origin} is for {count:,} nodes, but {self.origin} has {len(self):,}. "
            f"Without names they are matched by order, so give one entry per node.{swapped}"
        )

    def pair(self, index: int) -> str:
        """Return the two nodes of a flattened pair, for messages."""
        first, second = pair_nodes(index, len(self))
        return f"({quoted(self.names[first])}, {quoted(self.names[second])})"

    def unmatched(self, origin: str, names: Sequence[str]) -> InputError:
        """Return the error for names that match no node."""
        if 2 * len(set(names) & set(self.transposed)) >= min(len(names), len(self.transposed)) > 0:
            fix = TRANSPOSE_ADVICE
        elif self.named:
            fix = f"The nodes are {listing(self.names)}. Correct the names or remove them."
        else:
            fix = (
                f"Those nodes have no names, so they are numbered from 0 to {len(self.listed) - 1}."
                " Use these numbers, or name the nodes with a header row (in Python, nodes=)."
            )
        shown = with_near_matches(names, self.names if self.named else ())
        return InputError(f"{origin} has names that match no node of {self.origin}: {shown}. {fix}")


TRANSPOSE_ADVICE = (
    "The transposed reading would match: switch --nodes-in-rows (in Python, nodes_in_rows=)."
)
