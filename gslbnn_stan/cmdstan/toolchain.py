"""Finding the CmdStan installations on this machine, and the compilers that go with them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .cache import cache_dir
from .processes import run_tool

OLDEST_CMDSTAN = (2, 37)
EXECUTABLE_SUFFIX = ".exe" if os.name == "nt" else ""


@dataclass(frozen=True)
class Toolchain:
    """A folder that should hold CmdStan, and where we learnt of it."""

    path: Path
    origin: str

    @property
    def version(self) -> str | None:
        """CmdStan's version, or None if the folder does not hold CmdStan."""
        try:
            makefile = (self.path / "makefile").read_text(errors="replace")
        except OSError:
            return None
        found = re.search(r"^CMDSTAN_VERSION\s*:?=\s*(\d+\.\d+\S*)", makefile, re.MULTILINE)
        return found[1] if found else None

    @property
    def stanc(self) -> Path:
        """The Stan compiler."""
        return self.path / "bin" / f"stanc{EXECUTABLE_SUFFIX}"

    def variables(self) -> dict[str, str]:
        """Return the environment variables with which any Stan interface builds by this CmdStan."""
        variables = {"CMDSTAN": str(self.path)}
        tools = self.path.parent
        if compilers := [*tools.glob("*-conda-*-g++"), *tools.glob("*-apple-*-clang++")]:
            # A conda CmdStan links only with the compiler that was installed beside it.
            variables["CXX"] = str(compilers[0])
            variables["MAKE"] = shutil.which("make", path=tools) or "make"
        return variables

    def build_environment(self) -> dict[str, str]:
        """Return the environment in which `make` builds a program."""
        environment = dict(os.environ)
        # Inherited from an outer make, these would pass its variables and job server on.
        for variable in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL"):
            environment.pop(variable, None)
        # RTools has plain `make` since version 4.2.
        old_rtools = sys.platform == "win32" and shutil.which("mingw32-make")
        environment.setdefault("MAKE", "mingw32-make" if old_rtools else "make")
        return environment | self.variables()

    def expose_libraries(self) -> None:
        """Let programs built by this CmdStan start: Windows looks for tbb.dll on the PATH."""
        folders = os.environ.get("PATH", "").split(os.pathsep)
        tbb = self.path / "stan" / "lib" / "stan_math" / "lib" / "tbb"
        if (tbb / "tbb.dll").exists() and str(tbb) not in folders:
            os.environ["PATH"] = os.pathsep.join([str(tbb), *folders])

    def problem(self) -> str | None:
        """Say what would stop a build, and how to mend it; None if nothing is seen."""
        if self.version is None:
            return "it does not hold CmdStan; point CMDSTAN at the folder with CmdStan's makefile"
        if _version_key(self.version) < OLDEST_CMDSTAN:
            oldest = ".".join(map(str, OLDEST_CMDSTAN))
            return f"version {self.version} is too old; install {oldest} or later"
        if not self.stanc.exists():
            return "it has not been built; run `make build` in it"
        environment = self.build_environment()
        if not shutil.which(environment["MAKE"]):
            return "`make` is not on the PATH; install it"
        compilers = environment.get("CXX", "").split()[:1] or ["g++", "clang++"]
        if not any(shutil.which(compiler) for compiler in compilers):
            return f"no C++ compiler ({' or '.join(compilers)}) is on the PATH; install one"
        return missing_apple_tools()


def missing_apple_tools() -> str | None:
    """Say so if this is a Mac without the developer tools, whose stand-ins are on every PATH."""
    if sys.platform == "darwin":
        try:
            run_tool(["xcode-select", "--print-path"])
        except (OSError, subprocess.CalledProcessError):
            return "Apple's command line tools are missing. Run `xcode-select --install`."
    return None


def _version_key(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def user_toolchains() -> Iterator[Toolchain]:
    """Yield the user's own installations, the preferred one first."""
    if chosen := os.environ.get("CMDSTAN"):
        yield Toolchain(Path(chosen).expanduser().resolve(), "the CMDSTAN variable")
    if prefix := os.environ.get("CONDA_PREFIX"):
        path = Path(prefix, "Library" if sys.platform == "win32" else "", "bin/cmdstan").resolve()
        if path.is_dir() and not (chosen and Path(chosen).resolve() == path):
            yield Toolchain(path, "the active conda environment")
    installed = Path(os.path.expanduser("~/.cmdstan")).glob("cmdstan-*")
    for path in sorted(installed, key=lambda path: _version_key(path.name), reverse=True):
        if path.is_dir():
            yield Toolchain(path, "cmdstanpy's folder")


def managed_prefix() -> Path:
    """Return the conda prefix that this package installs CmdStan into."""
    return cache_dir() / "cmdstan"


def managed_toolchain() -> Toolchain | None:
    """Return the CmdStan that this package installed, if that ran to its end."""
    if not (managed_prefix() / ".complete").exists():
        return None
    return Toolchain(managed_prefix() / "bin" / "cmdstan", "the cache")
