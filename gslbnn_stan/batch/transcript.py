"""Gathering the notes and warnings of one job, while other jobs may run in other threads."""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from ..errors import GslWarning, logger

_lines: ContextVar[list[str] | None] = ContextVar("transcript", default=None)


class _Diversion:
    """The hooks are process-wide, so the first job in sets them and the last one out undoes it."""

    lock = threading.Lock()
    holders = 0
    undo = ExitStack()


def _divert_note(record: logging.LogRecord) -> bool:
    if (lines := _lines.get()) is not None:
        lines.append(record.getMessage())
    return lines is None


def _set_hooks(undo: ExitStack) -> None:
    undo.enter_context(warnings.catch_warnings())
    show = warnings.showwarning

    def divert_warning(message: Warning | str, *rest: Any, **named: Any) -> None:
        if (lines := _lines.get()) is None:
            show(message, *rest, **named)
        else:
            lines.append(f"warning: {message}")

    warnings.simplefilter("always", GslWarning)
    warnings.showwarning = divert_warning
    logger.addFilter(_divert_note)
    undo.callback(logger.removeFilter, _divert_note)


@contextmanager
def transcript() -> Iterator[list[str]]:
    """Yield a list that receives this thread's notes and warnings instead of the terminal."""
    lines: list[str] = []
    with _Diversion.lock:
        if not _Diversion.holders:
            _set_hooks(_Diversion.undo)
        _Diversion.holders += 1
    token = _lines.set(lines)
    try:
        yield lines
    finally:
        _lines.reset(token)
        with _Diversion.lock:
            _Diversion.holders -= 1
            if not _Diversion.holders:
                _Diversion.undo.close()
