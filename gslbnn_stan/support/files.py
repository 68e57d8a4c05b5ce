"""Writing files so that a failure never damages what was there."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError, RunError

PathLike = str | os.PathLike[str]
#: Every unfinished file's name starts with this, so that leftovers can be recognised.
PARTIAL_PREFIX = ".gslbnn-partial-"
_RECORD = ".gslbnn-written.json"


def _partial_beside(target: Path) -> Path:
    # No suffix: a pattern such as *.nc must never match an unfinished file.
    return target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}")


def check_writable(path: PathLike) -> Path:
    """Return the real path of an output file, or refuse it if it cannot be written."""
    try:
        target = Path(path).expanduser().resolve()
        if target.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Create it.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: it is read-only or not a regular file. Choose another path."
            )
        probe = _partial_beside(target)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path (without a suffix) that replaces `path` if the block succeeds."""
    target = check_writable(path)
    partial = _partial_beside(target)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise RunError(
            f"Writing {path} failed: {error.strerror or error}. Any earlier file there is "
            "unchanged. Free some space or choose another path."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def make_folder(path: PathLike) -> Path:
    """Return an output folder, created if need be, or refuse it if it cannot be written."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {path}: {error.strerror}. Choose another path."
        ) from None
    check_writable(_partial_beside(folder / "probe"))
    return folder


def was_edited(path: Path) -> bool:
    """Tell whether `guarded_folder` wrote a file that has been changed since."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        written = json.loads((path.parent / _RECORD).read_bytes())[path.name]
        return bool(written != hashlib.sha256(path.read_bytes()).hexdigest())
    return False


@contextmanager
def guarded_folder(path: PathLike, names: Collection[str]) -> Iterator[Path]:
    """Yield a folder in which to write these files, unless that would replace the user's own.

    A hidden record in the folder tells the files that are still as they were written.
    """
    folder = make_folder(path)
    written = dict[str, str]()

    def digests() -> dict[str, str]:
        present = [name for name in names if check_writable(folder / name).exists()]
        return {n: hashlib.sha256((folder / n).read_bytes()).hexdigest() for n in present}

    with suppress(OSError, ValueError, TypeError):
        written |= json.loads((folder / _RECORD).read_bytes())
    if changed := [name for name, digest in digests().items() if written.get(name) != digest]:
        raise InputError(
            f"{folder / changed[0]} has been changed, or was not written by this release, and "
            "would be lost. Move it, or choose another folder."
        )
    try:
        yield folder
    finally:
        write_text(folder / _RECORD, json.dumps(written | digests()))
