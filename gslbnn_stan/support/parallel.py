"""How many cores a fit may use, and threads that keep results reproducible."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

from .errors import check_count
from .progress import tracked

Item = TypeVar("Item")
Result = TypeVar("Result")

_core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)


def available_cores() -> int:
    """Return the cores that the current work may use."""
    if limit := _core_limit.get():
        return limit
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def use_cores(cores: int | None) -> Iterator[None]:
    """Limit the block's threads and chains to so many cores; None keeps the current limit."""
    token = _core_limit.set(_core_limit.get() if cores is None else check_count("cores", cores))
    try:
        yield
    finally:
        _core_limit.reset(token)


class _BlasLimit:
    """The process-wide limit on BLAS threads, shared by every block that wants it."""

    lock = threading.Lock()
    holders = 0
    limiter: ClassVar[Any] = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its sums, and so the draws, would depend on the thread count."""
    from threadpoolctl import threadpool_limits

    with _BlasLimit.lock:
        if not _BlasLimit.holders:
            _BlasLimit.limiter = threadpool_limits(1, user_api="blas")
        _BlasLimit.holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holders -= 1
            if not _BlasLimit.holders:
                _BlasLimit.limiter.restore_original_limits()


def thread_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    at_most: int = 8,
    stage: str | None = None,
) -> list[Result]:
    """Map over the available cores, in order. NumPy and SciPy release the GIL in their loops.

    Work that may take long names its `stage`, for a progress bar.
    """
    items = list(items)
    workers = min(available_cores(), len(items), at_most)
    if workers <= 1:
        return list(tracked(map(function, items), stage, len(items)))
    pool = ThreadPoolExecutor(workers)
    try:
        return list(tracked(pool.map(function, items), stage, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
