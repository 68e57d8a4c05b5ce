"""``gslbnn fit``."""

from __future__ import annotations

import argparse

from ..options.fitting import FIT, build_model, check_options, run_options
from ..options.inputs import read_data
from ..options.option import add_sections
from ..support.errors import note
from .main import DONE, UNCONVERGED
from .output import print_summary
from .paths import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("-o", "--output", required=True, metavar="FIT.nc", help="the fit to write")
    add_sections(parser, FIT)


def run(args: argparse.Namespace) -> int:
    """Fit, save and summarise."""
    from ..support.parallel import use_cores

    check_options(args)
    check_output(args)
    with use_cores(args.cores):
        data = read_data(args)
        note(data.describe())
        fit = build_model(args, data).fit(**run_options(args))
    fit.save(args.output)
    print_summary(fit, details=False)
    return DONE if fit.diagnose().converged else UNCONVERGED
