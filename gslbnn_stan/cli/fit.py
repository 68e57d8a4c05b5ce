"""``gslbnn fit``."""

from __future__ import annotations

import argparse

from ..errors import note
from .inputs import add_input_arguments, add_label_arguments, read_data
from .main import DONE, UNCONVERGED
from .model_options import add_model_arguments, build_model, check_options, run_options
from .output import print_summary
from .paths import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    add_input_arguments(parser)
    add_label_arguments(parser, required=True)
    parser.add_argument("-o", "--output", required=True, metavar="FIT.nc", help="the fit to write")
    add_model_arguments(parser)
    parser.add_argument("--cores", type=int, help="how many to use (default: all)")


def run(args: argparse.Namespace) -> int:
    """Fit, save and summarise."""
    from ..parallel import use_cores

    check_options(args)
    check_output(args)
    with use_cores(args.cores):
        data = read_data(args)
        note(data.describe())
        fit = build_model(args, data).fit(**run_options(args))
    fit.save(args.output)
    print_summary(fit, details=False)
    return DONE if fit.diagnose().converged else UNCONVERGED
