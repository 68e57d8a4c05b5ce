"""A bar for a stage that may take long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
_PATIENCE_SECONDS = 1

_wanted: ContextVar[bool | None] = ContextVar("progress_wanted", default=None)


@contextmanager
def show_progress(wanted: bool | None) -> Iterator[None]:
    """Turn the block's bars on or off. None shows them on a terminal."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def is_shown() -> bool:
    """Tell whether bars are wanted. Those of several threads would overwrite each other."""
    if (wanted := _wanted.get()) is not None:
        return wanted
    in_main = threading.current_thread() is threading.main_thread()
    return in_main and sys.stderr is not None and sys.stderr.isatty()


def tracked(items: Iterable[Item], stage: str | None, total: int | None = None) -> Iterable[Item]:
    """Yield the items. A bar for a named stage appears once they have taken a second."""
    if stage is None or not is_shown():
        return items
    from tqdm.auto import tqdm

    return tqdm(items, desc=stage, total=total, leave=False, delay=_PATIENCE_SECONDS)
