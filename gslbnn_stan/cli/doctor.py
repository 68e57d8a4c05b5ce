"""``gslbnn doctor``."""

from __future__ import annotations

import argparse
import os
import platform
import shlex
from importlib.metadata import PackageNotFoundError, version

from .. import __version__
from ..cmdstan import build
from ..cmdstan.bundled import bundled_executable
from ..cmdstan.cache import CACHE_VARIABLE, cache_dir
from ..cmdstan.install import install_obstacle
from ..cmdstan.sources import builtin_names, stan_code
from ..cmdstan.toolchain import Toolchain, managed_toolchain, user_toolchains
from ..support.parallel import thread_map
from .main import DONE, FAILED


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument(
        "--install", action="store_true", help="install CmdStan and compile now, if need be"
    )


def run(args: argparse.Namespace) -> int:
    """Report what was found. Exit 1 if a fit could not run."""
    if args.install:
        build.describe(stan_code())  # Installs CmdStan, which both compiles would wait for.
        thread_map(build.builtin_program, builtin_names(), at_most=2)
    libraries = ", ".join(f"{name} {_installed(name)}" for name in ("cmdstanpy", "arviz", "numpy"))
    print(f"gslbnn_stan {__version__} on Python {platform.python_version()}; {libraries}")
    existing = next(path for path in (cache_dir(), *cache_dir().parents) if path.exists())
    writable = existing.is_dir() and os.access(existing, os.W_OK)
    print(f"Cache: {cache_dir()}{'' if writable else ' (not writable)'}; {CACHE_VARIABLE} moves it")

    code, managed = stan_code(), managed_toolchain()
    chosen = None
    for toolchain in [*user_toolchains(), *([managed] if managed else [])]:
        problem = toolchain.problem()
        if not problem and managed and toolchain != managed:
            problem = build.earlier_failure(build.executable_path(code, toolchain))
        state = f"unusable: {problem}" if problem else f"version {toolchain.version}"
        print(f"CmdStan at {toolchain.path} (from {toolchain.origin}): {state}")
        chosen = chosen or (None if problem else toolchain)
    ready, advice = _outlook(code, chosen, writable)
    print(advice)
    if chosen:
        print("To compile an exported program with cmdstanpy, CmdStanR or make, set:")
        for name, value in chosen.variables().items():
            print(f"  export {name}={shlex.quote(value)}")
    return DONE if ready else FAILED


def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "MISSING (reinstall gslbnn_stan)"


def _outlook(code: str, chosen: Toolchain | None, writable: bool) -> tuple[bool, str]:
    """Return whether a fit can run, and what will happen or what to do."""
    if build.starts(bundled_executable(code)):
        return True, "Ready: the wheel holds the compiled models. Only --stan-file needs CmdStan."
    if chosen and build.starts(build.executable_path(code, chosen)):
        return True, f"Ready: the model is compiled, at {build.executable_path(code, chosen)}"
    if not writable:
        return False, f"Not ready: set {CACHE_VARIABLE} to a writable folder."
    if chosen and (failure := build.earlier_failure(build.executable_path(code, chosen))):
        return False, f"Not ready: {failure}"
    now = "`gslbnn doctor --install` does it now."
    if chosen:
        return True, f"Ready: the first fit will compile the model, in about a minute. {now}"
    if obstacle := install_obstacle():
        return False, f"Not ready: no working CmdStan was found, and {obstacle}"
    return True, f"No CmdStan yet: the first fit will download it from conda-forge (210 MB). {now}"
