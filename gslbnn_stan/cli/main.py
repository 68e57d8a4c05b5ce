"""Parsing the command line, and turning errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .. import __version__
from ..options import add_sections
from ..support.errors import GslWarning, InputError, RunError
from ..support.parallel import sigterm_unwinds
from .commands import BAD_INPUT, COMMANDS, DONE, FAILED, INTERRUPTED


def build_parser() -> argparse.ArgumentParser:
    """Return the parser."""
    parser = argparse.ArgumentParser(
        prog="gslbnn",
        description="Infer which nodes of a graph are connected, and how sure that is.",
        epilog="Exit status: 0 done; 1 the run failed; 2 bad input or usage; "
        "3 the output was written, but the fit failed its diagnostics.",
    )
    parser.add_argument("--version", action="version", version=f"gslbnn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        # Abbreviations are off: a later flag could make a script's abbreviation ambiguous.
        own = commands.add_parser(
            name, help=command.purpose, description=command.purpose, allow_abbrev=False
        )
        if command.first:
            own.add_argument(command.first[0], metavar=command.first[1])
        add_sections(own, command.sections)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        with warnings.catch_warnings(), sigterm_unwinds():
            warnings.simplefilter("always", GslWarning)
            warnings.showwarning = _show_warning
            args = build_parser().parse_args(argv)
            status = COMMANDS[args.command].run(args) or DONE
            sys.stdout.flush()
            return status
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except MemoryError:
        print("error: out of memory. Use fewer or smaller graphs.", file=sys.stderr)
        return FAILED
    except BrokenPipeError:
        # The reader left (`| head`); stop Python from complaining again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED


def program() -> int:
    """Run `main` in a process that ends with it."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be beyond the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Searching the imported libraries for garbage, on the way and at exit, takes over a second.
    # A batch runs for hours, so its garbage must not pile up.
    if sys.argv[1:2] != ["batch"]:
        gc.set_threshold(100_000)
    try:
        return main()
    finally:
        gc.freeze()
