"""Dropping the warnings of other libraries, in one thread only.

`warnings.catch_warnings` swaps the filters of the whole process. While one thread is inside it,
another's warnings are lost, and two threads that overlap can leave every warning off for good.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_muted: ContextVar[bool] = ContextVar("muted", default=False)


class _MatchesWhileMuted(type):
    def __subclasscheck__(cls, _category: type) -> bool:
        return _muted.get()


class _MutedHere(Warning, metaclass=_MatchesWhileMuted):
    """A filter's category that covers every warning of a muted thread, and none of any other."""


_FILTER = ("ignore", None, _MutedHere, None, 0)


@contextmanager
def muted() -> Iterator[None]:
    """Drop the warnings that this thread issues in the block."""
    # One entry for each block: `simplefilter` would merge them, and has no way to remove one.
    filters: Any = warnings.filters
    token = _muted.set(True)
    filters.insert(0, _FILTER)
    try:
        yield
    finally:
        _muted.reset(token)
        with suppress(ValueError):
            filters.remove(_FILTER)


class _WarningsByThread:
    """The `warnings` module, except that `catch_warnings` is `muted`."""

    catch_warnings = staticmethod(muted)

    def __getattr__(self, name: str) -> Any:
        if name in ("simplefilter", "filterwarnings") and _muted.get():
            return lambda *_, **__: None
        return getattr(warnings, name)


def confine_muting(module: str) -> None:
    """Make an imported module that ignores all warnings in a block do so for its thread alone."""
    if module in sys.modules:
        vars(sys.modules[module])["warnings"] = _WarningsByThread()
