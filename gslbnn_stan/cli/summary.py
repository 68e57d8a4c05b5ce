"""``gslbnn summary``."""

from __future__ import annotations

import argparse

from .main import DONE
from .output import print_json, print_summary, summary_record


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("fit", metavar="FIT.nc")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def run(args: argparse.Namespace) -> int:
    """Print the verdict and the parameters."""
    from ..fit import load_fit

    fit = load_fit(args.fit)
    if args.json:
        print_json(summary_record(fit))
    else:
        print_summary(fit, details=True)
    return DONE
