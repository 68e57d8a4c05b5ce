"""``gslbnn export``."""

from __future__ import annotations

import argparse

from ..support.errors import note
from .main import DONE


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("fit", metavar="FIT.nc")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="created if need be")


def run(args: argparse.Namespace) -> int:
    """Write the program, its data and starts, and the order of the pairs."""
    from ..fit import load_fit
    from ..workflow.export import export_stan

    folder = export_stan(load_fit(args.fit), args.output)
    note(f"Wrote model.stan and its data to {folder}. README.txt there has the commands.")
    return DONE
