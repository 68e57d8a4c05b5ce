"""From Stan source to a compiled program, which a wheel or the cache keeps."""

from __future__ import annotations

import hashlib
import json
import platform
import re
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import InputError, RunError, note, warn
from ..support.files import PathLike, write_text
from ..support.parallel import run_tool, scratch_folder
from .toolchain import (
    EXECUTABLE_SUFFIX,
    Toolchain,
    cache_dir,
    cache_lock,
    install_cmdstan,
    managed_toolchain,
    user_toolchains,
)

MAIN_PROGRAM = "gslbnn"
# Comments and strings are matched too, so that an #include within one is passed over.
_INCLUDE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | "[^"\n]*"
    | (?P<indent>[ \t]*) \#include \s+ (?P<name>"[^"\n]+" | <[^>\n]+> | \S+)""",
    re.VERBOSE | re.DOTALL,
)
FOLDER = Path(__file__).resolve().parents[1] / "bundled"
#: Beside the programs: the version of the CmdStan that built them.
VERSION_FILE = "cmdstan-version.txt"
_FAILURE_LOG = "failed.log"
_INFO = "info.json"


def stan_dir() -> Path:
    """Return the folder of Stan files: inside a wheel's package, or beside a checkout's."""
    package = Path(__file__).resolve().parents[1]
    return package / "stan" if (package / "stan").is_dir() else package.parent / "stan"


def builtin_names() -> list[str]:
    """Return the names of the built-in programs."""
    return sorted(path.stem for path in stan_dir().glob("*.stan"))


def stan_code(name: str = MAIN_PROGRAM) -> str:
    """Return a built-in program, self-contained."""
    return read_stan_file(stan_dir() / f"{name}.stan")


def read_stan_file(path: PathLike) -> str:
    """Return a program with its includes inlined, from its own folder or else from ours."""
    path = Path(path).expanduser()
    return resolve_includes(read_source(path), path.parent)


def read_source(path: Path) -> str:
    """Return a Stan file's text. Only its comments may be other than ASCII."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read the Stan file {path}: {error.strerror}.") from None


def resolve_includes(source: str, folder: Path | None = None, within: tuple[Path, ...] = ()) -> str:
    """Replace each ``#include`` by that file, from `folder` or else from ours."""
    folders = [folder, stan_dir()] if folder else [stan_dir()]

    def included(found: re.Match[str]) -> str:
        if not found["name"]:
            return found[0]
        name = found["name"].strip('"<>')
        path = next((place / name for place in folders if (place / name).is_file()), None)
        if path is None:
            places = " or ".join(str(place.resolve()) for place in folders)
            raise InputError(f"The Stan program includes {name}, which is not in {places}.")
        if path in within:
            raise InputError(f"The Stan file {path} includes itself. Remove that #include.")
        text = resolve_includes(read_source(path), folder, (*within, path))
        text = textwrap.indent(text.removesuffix("\n"), found["indent"])
        # The file may end in a comment, which must not swallow the rest of the line.
        return text if source.startswith("\n", found.end()) else f"{text}\n"

    return _INCLUDE.sub(included, source)


@dataclass(frozen=True)
class Description:
    """The variables of each block of a program, in order, with their number of dimensions."""

    data: dict[str, int]
    parameters: dict[str, int]
    transformed_parameters: dict[str, int]
    generated_quantities: dict[str, int]

    @classmethod
    def from_info(cls, info: str) -> Description:
        """Read the output of ``stanc --info``, which warnings may surround."""
        blocks, _ = json.JSONDecoder().raw_decode(info, f"\n{info}".index("\n{"))
        order = ("inputs", "parameters", "transformed parameters", "generated quantities")
        return cls(*({name: v["dimensions"] for name, v in blocks[b].items()} for b in order))


def stanc_info(code: str, toolchain: Toolchain, path: Path | None) -> str:
    """Return the output of ``stanc --info``, or refuse the code with stanc's own message."""
    try:
        return _run_stanc(code, toolchain, Path("model.stan"))
    except InputError:
        if path and path.is_file():
            # Inlining moved the lines, so let stanc find the fault in the files themselves.
            _run_stanc(read_source(path), toolchain, path)
        raise


def _run_stanc(text: str, toolchain: Toolchain, path: Path) -> str:
    with scratch_folder() as folder:
        (folder / "model.stan").write_text(text, encoding="utf-8")
        flags = ["--info", f"--filename-in-msg={path}", f"--include-paths=.,{stan_dir()}"]
        try:
            return run_tool([toolchain.stanc, *flags, folder / "model.stan"], cwd=path.parent)
        except (OSError, subprocess.CalledProcessError) as error:
            if isinstance(error, OSError) or error.returncode != 1:
                raise RunError(f"Its stanc does not run ({error}); reinstall CmdStan.") from error
            message = error.output.replace(str(folder / "model.stan"), str(path)).strip()
            raise InputError(f"Stan cannot compile {path}:\n{message}") from None


def bundled_executable(code: str) -> Path:
    """Return where a build of exactly this code would be."""
    return FOLDER / hashlib.sha256(code.encode()).hexdigest()[:16] / "gslbnn"


@dataclass(frozen=True)
class Program:
    """A compiled Stan program and the CmdStan that built it: None for one from a wheel."""

    executable: Path
    toolchain: Toolchain | None

    @property
    def version(self) -> str:
        """The version of the CmdStan that built it."""
        if self.toolchain is None:
            return self.executable.with_name(VERSION_FILE).read_text()
        return str(self.toolchain.version)

    @property
    def description(self) -> Description:
        """What the program declares."""
        return Description.from_info(self.executable.with_name(_INFO).read_text(encoding="utf-8"))


def builtin_program(name: str = MAIN_PROGRAM, *, optimise: bool = True) -> Program:
    """Return ``stan/<name>.stan``, compiled."""
    return get_program(stan_code(name), optimise=optimise)


def get_program(
    code: str | None = None, *, path: PathLike | None = None, optimise: bool | None = None
) -> Program:
    """Return self-contained Stan code, compiled: the main program unless `code` is given.

    A compile error cites the lines of `path`, the file that the code was read from. `optimise`
    is stanc's ``--O1``, by default on for the built-in programs only.
    """
    return _obtain(stan_code() if code is None else code, path, optimise, starts, _compile)


def describe(code: str, *, path: PathLike | None = None) -> Description:
    """Check the code and return what it declares, in a moment: no C++ is compiled."""
    return _obtain(code, path, None, lambda _executable: True, lambda *_: None).description


def _obtain(
    code: str,
    path: PathLike | None,
    optimise: bool | None,
    is_done: Callable[[Path], bool],
    finish: Callable[[str, Toolchain, Path, bool], None],
) -> Program:
    """Take the wheel's build, or make one in the cache, by the user's CmdStan or by our own."""
    bundled = bundled_executable(code)
    if bundled.exists() and is_done(bundled):
        return Program(bundled, None)
    if optimise is None:
        optimise = any(code == stan_code(name) for name in builtin_names())

    def cached(toolchain: Toolchain) -> Program | None:
        toolchain.expose_libraries()
        executable = executable_path(code, toolchain, optimise)
        found = executable.with_name(_INFO).exists() and is_done(executable)
        return Program(executable, toolchain) if found else None

    def build(toolchain: Toolchain) -> Program:
        executable = executable_path(code, toolchain, optimise)
        info = stanc_info(code, toolchain, Path(path).expanduser() if path else None)
        with cache_lock(f"build-{executable.parent.name}", "compiling the Stan program"):
            executable.parent.mkdir(parents=True, exist_ok=True)
            write_text(executable.with_name(_INFO), info)
            if not is_done(executable):
                finish(code, toolchain, executable, optimise)
        return Program(executable, toolchain)

    managed = managed_toolchain()
    for toolchain in user_toolchains():
        # Looked for first, since a compute node may have the cache but no compiler.
        if program := cached(toolchain):
            return program
        problem = toolchain.problem()
        # A failed build takes a minute; once our own CmdStan has stepped in, do not repeat it.
        if not problem and managed:
            problem = earlier_failure(executable_path(code, toolchain, optimise))
        if not problem:
            try:
                return build(toolchain)
            except RunError as error:
                problem = str(error)
        warn(f"Not using the CmdStan at {toolchain.path} (from {toolchain.origin}): {problem}")
    if managed and (program := cached(managed)):
        return program
    return build(install_cmdstan() if managed is None or managed.problem() else managed)


def executable_path(code: str, toolchain: Toolchain, optimise: bool = True) -> Path:
    """Return where the cache keeps this code's build by this CmdStan."""
    flags = toolchain.path / "make" / "local"
    ingredients = [
        code,
        str(optimise),
        str(toolchain.path),
        str(toolchain.version),
        flags.read_text(errors="replace") if flags.is_file() else "",
        platform.machine(),
    ]
    key = hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:16]
    return cache_dir() / "programs" / key / f"{MAIN_PROGRAM}{EXECUTABLE_SUFFIX}"


def earlier_failure(executable: Path) -> str | None:
    """Say so if the last attempt to build this executable failed."""
    log = executable.with_name(_FAILURE_LOG)
    return f"its build failed; read {log}, then delete it to try again" if log.exists() else None


def starts(executable: Path) -> bool:
    """Tell whether a built program runs. It stops doing so if its CmdStan's libraries move."""
    try:
        return "stan_version" in run_tool([executable, "info"])
    except (OSError, subprocess.CalledProcessError):
        return False


def _compile(code: str, toolchain: Toolchain, executable: Path, optimise: bool) -> None:
    note(f"Compiling the Stan program with CmdStan {toolchain.version} (a minute; once only).")
    # Under the lock, a work folder can only be left from a build that was killed.
    for abandoned in executable.parent.glob("work-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # make cannot take a path with a space, so such a cache builds in the temporary folder.
    parent = None if re.search(r"\s", str(executable)) else executable.parent
    log = executable.with_name(_FAILURE_LOG)
    with tempfile.TemporaryDirectory(prefix="work-", dir=parent) as work:
        built = Path(work) / executable.name
        built.with_suffix(".stan").write_text(code, encoding="utf-8")
        flags = f"--filename-in-msg=model.stan {'--O1' if optimise else ''}"
        environment = toolchain.build_environment() | {"TMPDIR": work, "STANCFLAGS": flags}
        try:
            run_tool([environment["MAKE"], built.as_posix()], cwd=toolchain.path, env=environment)
            run_tool([built, "info"])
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
