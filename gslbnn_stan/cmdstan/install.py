"""Installing CmdStan and its compiler from conda-forge into the cache."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

from ..support.errors import RunError, note
from .cache import CACHE_VARIABLE, cache_dir, cache_lock
from .mirrors import conda_forge
from .processes import run_tool
from .toolchain import (
    OLDEST_CMDSTAN,
    Toolchain,
    managed_prefix,
    managed_toolchain,
    missing_apple_tools,
)

NO_INSTALL_VARIABLE = "GSLBNN_NO_INSTALL"
_OWN_CMDSTAN = (
    "install CmdStan yourself (`conda install -c conda-forge cmdstan`, or "
    "`python -m cmdstanpy.install_cmdstan`) and point the CMDSTAN variable at it"
)

# py-rattler is asynchronous and cannot be interrupted. In a process of its own it meets no
# running event loop (Jupyter has one) and ends on Ctrl-C.
_INSTALLER = """
import asyncio, os, sys, rattler

async def install(spec, prefix, downloads, channel, patience):
    client = rattler.Client(timeout=int(patience))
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
    prefix, downloads = managed_prefix(), cache_dir() / "downloads"
    channel, patience = conda_forge()
    # A mirror's address may hold a password.
    source = urlsplit(channel).hostname or channel
    note(
        f"Downloading CmdStan and a C++ compiler from {source} into {prefix} (about 210 MB, 1.1 GB "
        f"on disk; once only; a request may take {patience} s). {NO_INSTALL_VARIABLE}=1 forbids it."
    )
    shutil.rmtree(prefix, ignore_errors=True)
    spec = f"cmdstan >={'.'.join(map(str, OLDEST_CMDSTAN))},<3"
    arguments = [spec, str(prefix), str(downloads), channel, str(patience)]
    try:
        run_tool([sys.executable, "-P", "-c", _INSTALLER, *arguments])
    except subprocess.CalledProcessError as error:
        cause = error.output.strip().splitlines()[-1:] or ["no message"]
        raise RunError(
            f"Installing CmdStan from {source} failed ({cause[0]}). Check the network, any proxy "
            f"and the free space, or {_OWN_CMDSTAN}."
        ) from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    (prefix / ".complete").touch()
