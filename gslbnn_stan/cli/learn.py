"""``gslbnn learn``."""

from __future__ import annotations

import argparse

from ..options.inputs import INPUT, PREPROCESSING, read_data
from ..options.option import add_sections
from ..support.errors import InputError, note
from .main import DONE
from .paths import check_output

_PROBLEM = {
    "alpha": "the penalty on weakly connected nodes",
    "beta": "the penalty on large weights",
    "theta": "1 / sqrt(alpha beta): the larger, the fewer edges",
    "delta": "sqrt(alpha / beta), which only scales the weights (1)",
    "density": "the share of pairs that should be edges",
    "degree": "the mean degree that the graphs should have",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add_sections(parser, (INPUT, PREPROCESSING))
    problem = parser.add_argument_group(
        "problem",
        "The weights a >= 0 minimise 2 a.e - alpha sum(log(degrees)) + beta |a|^2, where e holds "
        "the distances. Give --alpha with --beta, or one of --theta, --density and --degree.",
    )
    for name, purpose in _PROBLEM.items():
        problem.add_argument(f"--{name}", type=float, metavar="X", help=purpose)
    problem.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="the largest relative violation of the optimality conditions (1e-9)",
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .csv, .tsv, .parquet or .graphml"
    )


def run(args: argparse.Namespace) -> int:
    """Write each pair's weight."""
    from ..io.writers import check_table_path
    from ..workflow.learn import DEFAULT_TOLERANCE, check_problem, learn_graph

    problem = check_problem(**{name: getattr(args, name) for name in _PROBLEM})
    if args.covariates:
        raise InputError("Covariates need labels to learn from. Leave them out, or use `fit`.")
    check_table_path(args.output)
    check_output(args)
    tolerance = DEFAULT_TOLERANCE if args.tolerance is None else args.tolerance
    learned = learn_graph(read_data(args), **problem, tolerance=tolerance)
    learned.save(args.output)
    print(learned)
    note(f"Wrote {len(learned.weight):,} pairs to {args.output}.")
    return DONE
