"""The user's cache, which holds the managed CmdStan and the compiled programs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..support.errors import RunError, note

CACHE_VARIABLE = "GSLBNN_CACHE_DIR"


def cache_dir() -> Path:
    """Return the cache folder, which may not exist yet."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).expanduser().resolve()
    from platformdirs import user_cache_dir

    return Path(user_cache_dir("gslbnn_stan", appauthor=False)).resolve()


@contextmanager
def cache_lock(name: str, waiting_for: str) -> Iterator[None]:
    """Hold a lock that all processes with this cache share. It ends with its holder."""
    from filelock import FileLock, Timeout

    lock = FileLock(cache_dir() / f"{name}.lock")
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            note(f"Waiting for another process to finish {waiting_for}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise RunError(
            f"Cannot use the cache {cache_dir()}: {error.strerror or error}. "
            f"Set {CACHE_VARIABLE} to a writable folder with 2 GB free."
        ) from error
