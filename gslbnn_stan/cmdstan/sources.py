"""Stan source, ours and the user's, as self-contained text."""

from __future__ import annotations

import re
import textwrap
from pathlib import Path

from ..support.errors import InputError
from ..support.files import PathLike

MAIN_PROGRAM = "gslbnn"

# Comments and strings are matched too, so that an #include within one is passed over.
_INCLUDE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | "[^"\n]*"
    | (?P<indent>[ \t]*) \#include \s+ (?P<name>"[^"\n]+" | <[^>\n]+> | \S+)""",
    re.VERBOSE | re.DOTALL,
)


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
        return textwrap.indent(text.removesuffix("\n") + "\n", found["indent"])

    return _INCLUDE.sub(included, source)
