"""Reading a manifest into checked jobs: defaults, grids, patterns, names, files and seeds."""

from __future__ import annotations

import glob
import hashlib
import itertools
import json
import math
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..io.formats import reading_errors, split_part
from ..io.reading import check_bytes
from ..options import (
    FIT_FLAGS,
    PREDICT_FLAGS,
    Flags,
    check_input_options,
    check_options,
    split_covariate,
)
from ..sampling.methods import LARGEST_SEED
from ..support.errors import InputError, check_choice, check_count
from ..support.files import PathLike

#: Values by their flag's destination. Only those that the manifest gives are present.
Options = dict[str, Any]
MAX_JOBS = 100_000
# File systems allow 255 bytes, and a suffix is added.
_LONGEST_NAME = 200
_NOT_IN_NAMES = re.compile(r"[^\w.+= -]")
# Test files that were saved like the training files would be misread without these.
_FILE_LAYOUT = ("nodes_in_rows", "decimal", "header")


_FILE_OPTIONS = {option.name: option for option in FIT_FLAGS.options.values() if option.files}
#: Digests of all that decides a job's fit, and of its prediction if it has test data.
Fingerprints = tuple[str, str | None]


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


@dataclass(frozen=True)
class Job:
    """A checked job.

    Attributes
    ----------
    name : str
    fit, test : dict
        The options of ``gslbnn fit``, seed included, and of ``gslbnn predict`` (or None).
    varied : dict
        The summary's columns that tell it from the other jobs of its pattern and grid.
    """

    name: str
    fit: Options
    test: Options | None
    varied: dict[str, Any]

    @property
    def paths(self) -> list[str]:
        """The files that it reads, each once."""
        paths: list[str] = []
        for options in (self.fit, self.test or {}):
            map_files(options, lambda file: paths.append(file.path))
        return list(dict.fromkeys(paths))

    def fingerprints(self, digest_of: Callable[[str], str]) -> Fingerprints:
        """Return the fingerprints, given each file's digest by its path.

        Options that the manifest leaves out are left out here, so a release that adds a flag
        does not make finished jobs run again.
        """

        def fingerprint(options: Options) -> str:
            described = map_files(options, lambda file: [file.written, digest_of(file.path)])
            described.pop("cores", None)
            return digest(json.dumps(described, sort_keys=True).encode())

        return fingerprint(self.fit), fingerprint(self.test) if self.test else None


def digest(content: bytes) -> str:
    """Return the SHA-256 of the bytes."""
    return hashlib.sha256(content).hexdigest()


def job_seed(batch_seed: int, name: str) -> int:
    """Return the seed of the job with this name, below 2**31."""
    return int(digest(f"{batch_seed}/{name}".encode())[:8], 16) >> 1


@dataclass
class _Table:
    """The keys of ``[defaults]`` or of a job. `test` is None if absent, False if taken back."""

    fixed: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    test: dict[str, Any] | bool | None = None


def read_manifest(manifest: PathLike | Mapping[str, Any]) -> list[Job]:
    """Return the manifest's jobs in its order, or refuse it with all its faulty tables named."""
    if isinstance(manifest, Mapping):
        content = manifest
        origin = "The manifest"
        base = Path()
    else:
        content = _load(manifest)
        origin = str(manifest)
        base = Path(manifest).expanduser().parent
    with _within(origin):
        for key in content:
            if _spelling(key) in FIT_FLAGS.options:
                raise InputError(f"{key} is outside every table. Put it under [defaults].")
            check_choice("table", key, ("defaults", "jobs"))
        if not (content.get("jobs") and isinstance(content["jobs"], Mapping)):
            raise InputError("It has no jobs. Add a table [jobs.NAME] for each.")
    with _within(f"{origin}, [defaults]"):
        defaults = _read_table(content.get("defaults", {}))
        seed = check_count("seed", defaults.fixed.pop("seed", 0), 0, LARGEST_SEED)
    jobs: list[Job] = []
    faults: dict[str, str] = {}
    for name, table in content["jobs"].items():
        try:
            jobs += _expand(_check_name(name), _overlay(defaults, _read_table(table)), base, seed)
        except InputError as error:
            # A fault of the defaults shows in every job, and is told once.
            faults.setdefault(str(error), f"{origin}, [jobs.{name}]: {error}")
    if faults:
        raise InputError("\n".join(faults.values()))
    with _within(origin):
        _check_distinct(jobs)
    return jobs


def _load(path: PathLike) -> dict[str, Any]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The manifest must be a TOML file or a dict, not {path!r}.")
    content = read_input(os.path.expanduser(path))
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _spelling(key: Any) -> str:
    return str(key).replace("_", "-")


def _keys(what: str, table: Any, allowed: Collection[str]) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table of keys, not {table!r}.")
    spelt: dict[str, Any] = {}
    for written, value in table.items():
        key = _spelling(written)
        if key == "output":
            raise InputError("A job has no output key: its fit is NAME.nc in the batch's folder.")
        if key.startswith("test-") and "test" in allowed:
            raise InputError(f"Unknown key {written!r}. Did you mean 'test.{key[5:]}'?")
        check_choice("key", key, allowed)
        if key in spelt:
            raise InputError(f"{key} is given twice, with - and with _. Keep one.")
        spelt[key] = value
    return spelt


def _read_table(table: Any) -> _Table:
    fixed = _keys("It", table, [*FIT_FLAGS.options, "grid", "test"])
    grid = _keys("grid", fixed.pop("grid", {}), FIT_FLAGS.options)
    for key, values in grid.items():
        if not (isinstance(values, list | tuple) and values):
            raise InputError(f"grid.{key} must be a list of the values to try, not {values!r}.")
        if key in fixed:
            raise InputError(f"{key} is given both alone and in the grid. Keep one.")
    test = fixed.pop("test", None)
    if test is not None and test is not False:
        with _within("test"):
            test = _keys("It", test, PREDICT_FLAGS.options)
    return _Table(fixed, grid, test)


def _overlay(defaults: _Table, own: _Table) -> _Table:
    """Return a job's keys over the defaults. Its `edges`, say, also replace their `groups`."""
    # Only a fit without labels takes both kinds of input.
    inputs = () if (defaults.fixed | own.fixed).get("no-labels") else ("signals", "distances")

    def kept(inherited: dict[str, Any], given: list[str], flags: Flags) -> dict[str, Any]:
        rivals = flags.rivals | dict.fromkeys(inputs, inputs)
        replaced = {rival for key in given for rival in rivals.get(key, [key])}
        return {key: value for key, value in inherited.items() if key not in replaced}

    given = [*own.fixed, *own.grid]
    test = defaults.test if own.test is None else own.test
    if isinstance(own.test, dict) and isinstance(defaults.test, dict):
        test = kept(defaults.test, list(own.test), PREDICT_FLAGS) | own.test
    return _Table(
        kept(defaults.fixed, given, FIT_FLAGS) | own.fixed,
        kept(defaults.grid, given, FIT_FLAGS) | own.grid,
        test,
    )


def _expand(name: str, table: _Table, base: Path, batch_seed: int) -> Iterator[Job]:
    # Sorted, so that names, and with them seeds, do not depend on the order of the keys.
    keys = sorted(table.grid)
    points = math.prod(map(len, table.grid.values()))
    for values in itertools.product(*(table.grid[key] for key in keys)):
        point = dict(zip(keys, values, strict=True))
        fit = FIT_FLAGS.parse(table.fixed | point)
        test = _test_options(table.test, fit) if isinstance(table.test, dict) else None
        found = matches([fit, test or {}], base)
        if points * len(found) > MAX_JOBS:
            raise InputError(f"It makes over {MAX_JOBS:,} jobs, the limit. Use a smaller grid.")
        for stars in found:
            match = "-".join(dict.fromkeys(stars))
            pieces = [match] * bool(stars) + [f"{k}={_text(v)}" for k, v in point.items()]
            full = _check_name("-".join([name, *(_NOT_IN_NAMES.sub("_", p) for p in pieces)]))
            varied = {"match": match} if stars else {}
            varied |= {f"grid_{k.replace('-', '_')}": _cell(v) for k, v in point.items()}
            job = Job(
                full,
                {"seed": job_seed(batch_seed, full)} | locate(fit, base, stars),
                test and locate(test, base, stars),
                varied,
            )
            check_options(
                FIT_FLAGS.namespace(map_files(job.fit, lambda file: file.word(file.path)))
            )
            yield job


def _test_options(table: dict[str, Any], fit: Options) -> Options:
    with _within("test"):
        test = PREDICT_FLAGS.parse(table)
        check_input_options(PREDICT_FLAGS.namespace(test))
    if "signals" in test and "signals" not in fit:
        raise InputError("A fit to distances cannot predict signals. Give test.distances.")
    same_kind = ("signals" in test) == ("signals" in fit)
    return {name: fit[name] for name in _FILE_LAYOUT if same_kind and name in fit} | test


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "_".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return " ".join(map(_text, value))
    return _text(value) if isinstance(value, bool | os.PathLike) else value


def _check_name(name: Any) -> str:
    if not (isinstance(name, str) and re.match(r"\w", name)) or _NOT_IN_NAMES.search(name):
        raise InputError(
            f"{name!r} cannot name a job, whose name becomes a file's. Start with a letter or a "
            "digit, and go on with those, spaces or any of _ - . + ="
        )
    if len(name.encode()) > _LONGEST_NAME:
        raise InputError(f"The name {name} is longer than {_LONGEST_NAME} bytes. Shorten it.")
    return name


def _check_distinct(jobs: list[Job]) -> None:
    seen: dict[str, str] = {}
    for job in jobs:
        # Some file systems tell neither case nor the spellings of an accent apart.
        key = unicodedata.normalize("NFC", job.name).casefold()
        if key in seen:
            raise InputError(
                f"The jobs {seen[key]} and {job.name} would write the same files. Rename one, or "
                "remove the repeated value from its grid."
            )
        seen[key] = job.name
