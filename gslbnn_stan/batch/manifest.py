"""Reading a manifest into checked jobs: defaults, grids, patterns, names and seeds."""

from __future__ import annotations

import itertools
import math
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..graphs.signals import check_preprocessing
from ..options.fitting import check_options
from ..spec.settings import LARGEST_SEED
from ..support.errors import InputError, check_choice, check_count
from ..support.files import PathLike
from .flags import FIT_FLAGS, PREDICT_FLAGS, Flags, Options
from .inputs import locate, map_files, matches, read_input
from .job import Job, job_seed

MAX_JOBS = 100_000
# File systems allow 255 bytes, and a suffix is added.
_LONGEST_NAME = 200
_NOT_IN_NAMES = re.compile(r"[^\w.+= -]")
# Test files that were saved like the training files would be misread without these.
_FILE_LAYOUT = ("nodes_in_rows", "decimal", "header")


@dataclass
class _Table:
    """The keys of ``[defaults]`` or of a job. `test` is None if absent, False if taken back."""

    fixed: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    test: dict[str, Any] | bool | None = None


def read_manifest(manifest: PathLike | Mapping[str, Any]) -> list[Job]:
    """Return the manifest's jobs in its order, or refuse it with all its faulty tables named."""
    if isinstance(manifest, Mapping):
        content, origin, base = manifest, "The manifest", Path()
    else:
        content, origin, base = _load(manifest), str(manifest), Path(manifest).expanduser().parent
    with _within(origin):
        for key in content:
            if _spelling(key) in FIT_FLAGS.keys:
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


def _keys(what: str, table: Any, allowed: list[str]) -> dict[str, Any]:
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
    fixed = _keys("It", table, [*FIT_FLAGS.keys, "grid", "test"])
    grid = _keys("grid", fixed.pop("grid", {}), FIT_FLAGS.keys)
    for key, values in grid.items():
        if not (isinstance(values, list | tuple) and values):
            raise InputError(f"grid.{key} must be a list of the values to try, not {values!r}.")
        if key in fixed:
            raise InputError(f"{key} is given both alone and in the grid. Keep one.")
    test = fixed.pop("test", None)
    if test is not None and test is not False:
        with _within("test"):
            test = _keys("It", test, PREDICT_FLAGS.keys)
    return _Table(fixed, grid, test)


def _overlay(defaults: _Table, own: _Table) -> _Table:
    """Return a job's keys over the defaults. Its `edges`, say, also replace their `groups`."""

    def kept(inherited: dict[str, Any], given: list[str], flags: Flags) -> dict[str, Any]:
        replaced = {rival for key in given for rival in flags.rivals(key)}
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
            _check_job(job)
            yield job


def _test_options(table: dict[str, Any], fit: Options) -> Options:
    with _within("test"):
        test = PREDICT_FLAGS.parse(table)
    if "signals" in test and "signals" not in fit:
        raise InputError("A fit to distances cannot predict signals. Give test.distances.")
    same_kind = ("signals" in test) == ("signals" in fit)
    return {name: fit[name] for name in _FILE_LAYOUT if same_kind and name in fit} | test


def _check_job(job: Job) -> None:
    args = FIT_FLAGS.namespace(map_files(job.fit, lambda file: file.word(file.path)))
    check_options(args)
    check_preprocessing(",".join(args.transform or ()), args.metric or "sqeuclidean")
    if args.cores is not None:
        check_count("cores", args.cores)
    if args.distances and (args.transform or args.metric or args.nodes_in_rows):
        raise InputError(
            "transform, metric and nodes-in-rows apply to signals. With distances, leave them "
            "out, or set them to false if they come from [defaults]."
        )
    for options in (job.fit, job.test or {}):
        for key, limit in (("density", 1), ("degree", math.inf)):
            if key in options and not 0 < options[key][0] <= options[key][1] < limit:
                raise InputError(
                    f"{key} = {options[key]} is not a range. Give low then high, both above 0"
                    f"{' and below 1' if key == 'density' else ''}."
                )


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
