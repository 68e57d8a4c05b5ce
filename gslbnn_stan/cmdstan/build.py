"""The Stan source, and the cache that compiles it once."""

from __future__ import annotations

import hashlib
import platform
import re
import shutil
import subprocess
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from ..errors import RunError, note, warn
from .cache import cache_dir, cache_lock
from .install import install_cmdstan
from .processes import run_tool
from .toolchain import EXECUTABLE_SUFFIX, Toolchain, managed_toolchain, user_toolchains

_NAME = "gslbnn"
_FAILURE_LOG = "failed.log"


@dataclass(frozen=True)
class Program:
    """A compiled Stan program and the CmdStan that built it."""

    executable: Path
    toolchain: Toolchain


def stan_dir() -> Path:
    """Return the folder of Stan files: inside a wheel's package, or beside a checkout's."""
    package = Path(__file__).resolve().parents[1]
    return package / "stan" if (package / "stan").is_dir() else package.parent / "stan"


def resolve_includes(source: str) -> str:
    """Return Stan code with each ``#include`` replaced by that file of ours."""

    def included(line: re.Match[str]) -> str:
        return textwrap.indent((stan_dir() / line[2]).read_text(encoding="utf-8"), line[1])

    return re.sub(r"^( *)#include (\S+)$", included, source, flags=re.MULTILINE)


def stan_code(name: str = _NAME) -> str:
    """Return one of the programs in the Stan folder, self-contained."""
    return resolve_includes((stan_dir() / f"{name}.stan").read_text(encoding="utf-8"))


def executable_path(code: str, toolchain: Toolchain) -> Path:
    """Return where the cache keeps this code's build by this CmdStan."""
    flags = toolchain.path / "make" / "local"
    ingredients = [
        code,
        str(toolchain.path),
        str(toolchain.version),
        flags.read_text(errors="replace") if flags.is_file() else "",
        platform.machine(),
    ]
    key = hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:16]
    return cache_dir() / "programs" / key / f"{_NAME}{EXECUTABLE_SUFFIX}"


def earlier_failure(code: str, toolchain: Toolchain) -> str | None:
    """Say so if this CmdStan's last attempt to build this code failed."""
    log = executable_path(code, toolchain).with_name(_FAILURE_LOG)
    return f"its build failed; read {log}, then delete it to try again" if log.exists() else None


def get_program(code: str | None = None) -> Program:
    """Return the compiled model, from the user's CmdStan if it works, else from our own."""
    code = stan_code() if code is None else code
    managed = managed_toolchain()
    for toolchain in user_toolchains():
        problem = toolchain.problem()
        # A failed build takes a minute; once our own CmdStan has stepped in, do not repeat it.
        if not problem and managed:
            problem = earlier_failure(code, toolchain)
        if not problem:
            try:
                return _build_once(code, toolchain)
            except RunError as error:
                problem = str(error)
        warn(f"Not using the CmdStan at {toolchain.path} (from {toolchain.origin}): {problem}")
    if managed is None or managed.problem():
        managed = install_cmdstan()
    return _build_once(code, managed)


def starts(executable: Path) -> bool:
    """Tell whether a built program runs. It stops doing so if its CmdStan's libraries move."""
    try:
        return "stan_version" in run_tool([str(executable), "info"])
    except (OSError, subprocess.CalledProcessError):
        return False


def _build_once(code: str, toolchain: Toolchain) -> Program:
    executable = executable_path(code, toolchain)
    if not starts(executable):
        with cache_lock(f"build-{executable.parent.name}", "compiling the Stan program"):
            if not starts(executable):
                _compile(code, toolchain, executable)
    return Program(executable, toolchain)


def _compile(code: str, toolchain: Toolchain, executable: Path) -> None:
    note(f"Compiling the Stan program with CmdStan {toolchain.version} (a minute; once only).")
    executable.parent.mkdir(parents=True, exist_ok=True)
    # Under the lock, a work folder can only be left from a build that was killed.
    for abandoned in executable.parent.glob("work-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # make cannot take a path with a space, so such a cache builds in the temporary folder.
    parent = None if re.search(r"\s", str(executable)) else executable.parent
    log = executable.with_name(_FAILURE_LOG)
    with tempfile.TemporaryDirectory(prefix="work-", dir=parent) as work:
        built = Path(work) / executable.name
        (Path(work) / f"{_NAME}.stan").write_text(code, encoding="utf-8")
        environment = toolchain.build_environment() | {"TMPDIR": work}
        try:
            run_tool([environment["MAKE"], built.as_posix()], cwd=toolchain.path, env=environment)
            run_tool([str(built), "info"])
        except subprocess.CalledProcessError as error:
            log.write_text(error.output, encoding="utf-8")
            raise RunError(
                f"CmdStan {toolchain.version} could not build the model (it needs 2 GB of "
                f"memory). The compiler's output is in {log}; `gslbnn doctor` may help."
            ) from error
        staged = executable.with_name("staged")
        shutil.move(built, staged)
        staged.replace(executable)
    log.unlink(missing_ok=True)
