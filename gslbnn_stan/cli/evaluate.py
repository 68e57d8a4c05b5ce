"""``gslbnn evaluate``."""

from __future__ import annotations

import argparse

from . import new_graphs
from .main import DONE
from .output import print_json, print_scores


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    new_graphs.add_arguments(parser, labels_required=True)
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def run(args: argparse.Namespace) -> int:
    """Print the scores over the labelled pairs."""
    fit, data = new_graphs.read(args)
    scores = fit.predict(data, density=args.density, degree=args.degree).score()
    if args.json:
        print_json(scores)
    else:
        print_scores(scores)
    return DONE
