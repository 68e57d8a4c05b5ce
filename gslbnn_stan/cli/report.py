"""``gslbnn report``."""

from __future__ import annotations

import argparse

from ..errors import note
from .main import DONE
from .paths import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("fit", metavar="FIT.nc")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .html")


def run(args: argparse.Namespace) -> int:
    """Write the page."""
    import matplotlib

    from ..fit import load_fit
    from ..plots.report import check_report_path, write_report

    check_output(args)
    check_report_path(args.output)
    fit = load_fit(args.fit)
    # ArviZ draws through pyplot, which would otherwise look for a screen.
    matplotlib.use("agg")
    write_report(fit, args.output)
    note(f"Wrote {args.output}. {fit.diagnose().verdict}")
    return DONE
