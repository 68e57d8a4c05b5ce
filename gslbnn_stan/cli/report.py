"""``gslbnn report``."""

from __future__ import annotations

import argparse
from dataclasses import replace

from ..options.inputs import INPUT, LABELS, read_data
from ..options.option import add_sections
from ..support.errors import InputError, note
from .main import DONE
from .paths import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("fit", metavar="FIT.nc")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .html")
    parser.add_argument("--graph", metavar="NAME", help="the graph to draw (default: the first)")
    add_sections(parser, (replace(INPUT, title="held-out input", required=False), LABELS))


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
    given = args.signals or args.distances
    if not given and any(getattr(args, kind) for kind in LABELS.one_of):
        raise InputError("Held-out labels need their input too: --signals or --distances.")
    data = read_data(args, like=fit.target or fit.data) if given else None
    write_report(fit, args.output, data=data, graph=args.graph)
    note(f"Wrote {args.output}. {fit.diagnose().verdict}")
    return DONE
