"""How the package speaks to its user: errors, warnings and notes."""

from __future__ import annotations

import difflib
import inspect
import logging
import numbers
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

logger = logging.getLogger("gslbnn_stan")
# Python's warning filters belong to the whole process, and some libraries swap them for a moment.
# Calls into those, and our own warnings, take turns so that no thread's warning is lost.
_filters_in_use = threading.RLock()
Listener = Callable[[str], object]
_listeners: ContextVar[tuple[Listener | None, Listener | None]] = ContextVar(
    "listeners", default=(None, None)
)


class InputError(ValueError):
    """Bad data, a bad file or a bad option. The message names the cause and the fix."""


class RunError(RuntimeError):
    """The input was good but the run failed: CmdStan is missing, or a chain or a write died."""


class GslWarning(UserWarning):
    """The result stands, but something about it needs the user's attention."""


class _FallbackHandler(logging.Handler):
    """Shows notes on stderr unless the application has set up logging itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.root.handlers:
            print(self.format(record), file=sys.stderr)


if not logger.level:  # The user may have set it before this import.
    logger.setLevel(logging.INFO)
logger.addHandler(_FallbackHandler())


@contextmanager
def diverted(*, on_warning: Listener, on_note: Listener | None = None) -> Iterator[None]:
    """Hand this thread's warnings, and perhaps its notes, to functions instead of the user."""
    token = _listeners.set((on_warning, on_note or _listeners.get()[1]))
    try:
        yield
    finally:
        _listeners.reset(token)


def note(message: str) -> None:
    """Tell the user what was assumed or is being done."""
    (_listeners.get()[1] or logger.info)(message)


def warn(message: str) -> None:
    """Issue a `GslWarning` that points at the user's own line."""
    if listener := _listeners.get()[0]:
        listener(message)
        return
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("gslbnn_stan"):
        frame = frame.f_back
        level += 1
    with _filters_in_use:
        warnings.warn(message, GslWarning, stacklevel=level)


@contextmanager
def muted(libraries: str) -> Iterator[None]:
    """Drop the warnings of these libraries, given as a regular expression, for a short block."""
    with _filters_in_use, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=libraries)
        yield


def check_choice(what: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices, and list them."""
    if isinstance(value, str) and value in choices:
        return
    near = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def check_count(what: str, value: Any, minimum: int = 1, maximum: int | None = None) -> int:
    """Return the value as an int, or refuse it unless it is a whole number in range."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if whole and value >= minimum and (maximum is None or value <= maximum):
        return int(value)
    allowed = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
    raise InputError(f"{what} must be a whole number {allowed}, not {value!r}.")


def check_between(what: str, value: Any, low: float, high: float) -> float:
    """Return the value as a float, or refuse it unless ``low < value < high``."""
    if isinstance(value, numbers.Real) and low < float(value) < high:
        return float(value)
    upper = "" if high == float("inf") else f" and below {high:g}"
    raise InputError(f"{what} must be a number above {low:g}{upper}, not {value!r}.")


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
