"""The files that a job's options name: finding them, matching patterns, and reading them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..graphs.limits import check_bytes
from ..io.readers.formats import reading_errors, split_part
from ..options.inputs import split_covariate
from ..support.errors import InputError
from .flags import FIT_FLAGS, Options

_FILE_OPTIONS = {option.name: option for option in FIT_FLAGS.options.values() if option.files}


@dataclass(frozen=True)
class InputFile:
    """One ``[LABEL=]FILE[:PART]`` of a job.

    Attributes
    ----------
    written : str
        As the manifest has it. It stays the same when the project's folder moves.
    path : str
        The file, as seen from the batch's working folder.
    """

    written: str
    path: str
    label: str | None = None
    part: str | None = None

    def word(self, path: str) -> str:
        """Return the command-line word for a copy of the file at this path."""
        return (
            (f"{self.label}=" if self.label else "") + path + (f":{self.part}" if self.part else "")
        )


def _map_words(options: Options, change: Callable[[str, str], object]) -> Options:
    """Return the options with ``change(destination, word)`` for each word that names a file."""
    changed = dict(options)
    for name, option in _FILE_OPTIONS.items():
        if name in options:
            several = isinstance(options[name], list)
            words = options[name] if several else [options[name]]
            new = [w if w in option.keywords else change(name, w) for w in words]
            changed[name] = new if several else new[0]
    return changed


def _split_label(name: str, word: str, base: Path) -> tuple[str | None, str]:
    if name != "covariates" or os.path.exists(base / word):
        return None, word
    return split_covariate(word)


def locate(options: Options, base: Path, stars: tuple[str, ...]) -> Options:
    """Return the options with an `InputFile` for each file, and these texts in place of ``*``."""

    def find(name: str, word: str) -> InputFile:
        texts = iter(stars)
        word = re.sub(r"\*", lambda _: next(texts), word)
        label, file = _split_label(name, word, base)
        path, part = split_part(base / os.path.expanduser(file))
        return InputFile(word, str(path), label, part)

    return _map_words(options, find)


def map_files(options: Options, change: Callable[[InputFile], object]) -> Options:
    """Return located options with ``change(file)`` in place of each file."""
    return {name: _changed(value, change) for name, value in options.items()}


def _changed(value: object, change: Callable[[InputFile], object]) -> object:
    # Not nested: a closure that calls itself is a cycle, which would hold on to a job's files.
    if isinstance(value, list):
        return [_changed(each, change) for each in value]
    return change(value) if isinstance(value, InputFile) else value


def matches(tables: list[Options], base: Path) -> list[tuple[str, ...]]:
    """Return the texts that the stars stand for in each match; one empty match without stars.

    The first path with the most stars is the one that is searched for.
    """
    patterns: list[str] = []
    for options in tables:
        _map_words(options, lambda name, word: patterns.append(_split_label(name, word, base)[1]))
    pattern = max(patterns, key=lambda each: each.count("*"))
    if "*" not in pattern:
        return [()]
    if any("**" in each for each in patterns):
        raise InputError("Patterns do not take **. Write one * for each level of folders.")
    file, _, part = pattern.rpartition(":")
    found = _search(pattern, base) or ("*" not in part and _search(file, base))
    if not found:
        raise InputError(f"No file matches {base / pattern}. Paths start at the manifest's folder.")
    return found


def _search(pattern: str, base: Path) -> list[tuple[str, ...]]:
    pieces = str(Path(os.path.expanduser(pattern))).split("*")
    stars = re.compile("(.*)".join(map(re.escape, pieces)), re.DOTALL)
    paths = glob.glob("*".join(map(glob.escape, pieces)), root_dir=base)
    found = (stars.fullmatch(path) for path in paths if not (base / path).is_dir())
    return sorted(match.groups() for match in found if match)


def read_input(path: str) -> bytes:
    """Return a file's content, or refuse it in the words that ``gslbnn fit`` would use."""
    with reading_errors(path):
        check_bytes(path, os.stat(path).st_size)
        if not os.path.isfile(path):
            raise InputError(f"Cannot read {path}: it is not a regular file. Give a file.")
        return Path(path).read_bytes()
