"""Parsing the command line, and turning errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .. import __version__
from ..cmdstan.processes import sigterm_unwinds
from ..support.errors import GslWarning, InputError, RunError

DONE, FAILED, BAD_INPUT, UNCONVERGED, INTERRUPTED = 0, 1, 2, 3, 130

#: Each command is the module ``cli/<name>.py``, with ``configure(parser)`` and ``run(args)``.
COMMANDS = {
    "demo": "fit and predict simulated graphs, and draw the result",
    "inspect": "show what is understood of the input, without fitting",
    "fit": "learn which pairs are edges, from labels or from the signals alone",
    "summary": "show a fit's convergence verdict and parameters",
    "predict": "write each pair's edge probability and its uncertainty",
    "evaluate": "score a fit on labelled graphs",
    "study": "pool graphs on the same nodes, and contrast two groups of them",
    "learn": "estimate a weighted graph without any labels",
    "report": "write a fit's checks and pictures as one HTML page",
    "export": "write a fit's Stan program and data for other Stan interfaces",
    "batch": "run, or resume, the many fits of a manifest",
    "doctor": "report on CmdStan and the cache, and how to mend them",
}


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """Return the parser, with the options of the one command that is about to run."""
    parser = argparse.ArgumentParser(
        prog="gslbnn",
        description="Infer which nodes of a graph are connected, and how sure that is.",
        epilog="Exit status: 0 done; 1 the run failed; 2 bad input or usage; "
        "3 the fit was saved but failed its diagnostics.",
    )
    parser.add_argument("--version", action="version", version=f"gslbnn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        # Abbreviations are off: a later flag could make a script's abbreviation ambiguous.
        subparser = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            allow_abbrev=False,
        )
        if name == command:
            module = import_module(f".{name}", __package__)
            module.configure(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings(), sigterm_unwinds():
            warnings.simplefilter("always", GslWarning)
            warnings.showwarning = _show_warning
            args = build_parser(words[0] if words else None).parse_args(words)
            status = args.run(args)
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
