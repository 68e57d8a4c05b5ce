"""Asking the Stan compiler whether a program is valid, and what it declares."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import InputError, RunError
from .processes import run_tool, scratch_folder
from .sources import read_source, stan_dir
from .toolchain import Toolchain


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
