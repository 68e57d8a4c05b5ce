"""Finding CmdStan and its compiler, or installing them from conda-forge into the cache."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..support.errors import RunError, note
from ..support.parallel import run_tool

CACHE_VARIABLE = "GSLBNN_CACHE_DIR"
OLDEST_CMDSTAN = (2, 37)
EXECUTABLE_SUFFIX = ".exe" if os.name == "nt" else ""
NO_INSTALL_VARIABLE = "GSLBNN_NO_INSTALL"
_OWN_CMDSTAN = (
    "install CmdStan yourself (`conda install -c conda-forge cmdstan`, or "
    "`python -m cmdstanpy.install_cmdstan`) and point the CMDSTAN variable at it"
)
# py-rattler is asynchronous and cannot be interrupted. In a process of its own it meets no
# running event loop (Jupyter has one) and ends on Ctrl-C.
_INSTALLER = """
import asyncio, os, sys, rattler

async def install(spec, prefix, downloads, patience):
    channel = os.environ["GSLBNN_CHANNEL"]
    client = rattler.Client([rattler.networking.RetryMiddleware(5)], timeout=int(patience))
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=os.path.join(downloads, "index"), client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    packages = os.path.join(downloads, "packages")
    await rattler.install(records, prefix, cache_dir=packages, client=client, show_progress=False)

asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # Its threads can crash an orderly shutdown.
"""
_CHANNEL = "conda-forge"
# Seconds for one request, the largest of which is about 70 MB.
_PATIENCE = 300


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


def install_obstacle() -> str | None:
    """Say why CmdStan cannot be installed here, and what to do; None if it can."""
    if os.environ.get(NO_INSTALL_VARIABLE, "").lower() not in ("", "0", "false", "no"):
        return f"{NO_INSTALL_VARIABLE} forbids the download. Unset it, or {_OWN_CMDSTAN}."
    if os.name == "nt":
        return f"it is not installed automatically on Windows. Use WSL, or {_OWN_CMDSTAN}."
    if any(character.isspace() for character in str(cache_dir())):
        return (
            f"the cache's path ({cache_dir()}) has a space, which CmdStan's build cannot take. "
            f"Set {CACHE_VARIABLE} to a folder without one."
        )
    return missing_apple_tools()


def install_cmdstan() -> Toolchain:
    """Return the managed CmdStan, installing it first unless another process has done so."""
    if obstacle := install_obstacle():
        raise RunError(f"No working CmdStan was found, and {obstacle} See `gslbnn doctor`.")
    with cache_lock("cmdstan", "installing CmdStan"):
        found = managed_toolchain()
        if found is None or found.problem():
            _download()
            found = managed_toolchain()
    assert found is not None
    return found


def _download() -> None:
    # The prefix is written into the files, so it cannot be built elsewhere and renamed.
    # A marker, written last, tells a whole installation from an interrupted one.
    prefix = managed_prefix()
    downloads = cache_dir() / "downloads"
    channel, patience = conda_forge()
    # A mirror's address may hold a password or a token, so it is in no command line or message.
    source = urlsplit(channel).hostname or channel
    note(
        f"Downloading CmdStan and a C++ compiler from {source} into {prefix} (about 210 MB, 1.1 GB "
        f"on disk; once only; a request may take {patience} s). {NO_INSTALL_VARIABLE}=1 forbids it."
    )
    shutil.rmtree(prefix, ignore_errors=True)
    spec = f"cmdstan >={'.'.join(map(str, OLDEST_CMDSTAN))},<3"
    arguments = [spec, str(prefix), str(downloads), str(patience)]
    environment = os.environ | {"GSLBNN_CHANNEL": channel}
    try:
        run_tool([sys.executable, "-P", "-c", _INSTALLER, *arguments], env=environment)
    except subprocess.CalledProcessError as error:
        cause = re.sub(r"\w+://\S+", source, error.output).strip().splitlines()[-1:] or [
            "no message"
        ]
        raise RunError(
            f"Installing CmdStan from {source} failed ({cause[0]}). Check the network, any proxy "
            f"and the free space, or {_OWN_CMDSTAN}."
        ) from None
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    (prefix / ".complete").touch()


def conda_forge() -> tuple[str, int]:
    """Return the channel's name or address, and how many seconds a request may take."""
    settings = _settings()
    base = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings.get("channel_alias")
    listed = [c for c in settings.get("channels") or () if c.rstrip("/").endswith(f"/{_CHANNEL}")]
    mirrors = (settings.get("mirrored_channels") or {}).get(_CHANNEL) or listed
    channel = f"{base.rstrip('/')}/{_CHANNEL}" if base else [*mirrors, _CHANNEL][0]
    return os.path.expandvars(channel), int(
        float(settings.get("remote_read_timeout_secs", _PATIENCE))
    )


def _settings() -> dict[str, Any]:
    """Return conda's settings, later places taking precedence as they do in conda."""
    import yaml

    prefix = os.environ.get("CONDA_PREFIX")
    places = ["/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc"]
    places += filter(None, [prefix and f"{prefix}/.condarc", os.environ.get("CONDARC")])
    settings: dict[str, Any] = {}
    for path in filter(Path.is_file, (Path(os.path.expanduser(place)) for place in places)):
        try:
            settings |= yaml.safe_load(path.read_bytes()) or {}
        except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
            raise RunError(f"Cannot read conda's settings in {path} ({error}). Mend it.") from None
    for name in ("channel_alias", "remote_read_timeout_secs"):
        if value := os.environ.get(f"CONDA_{name.upper()}"):
            settings[name] = value
    return settings
