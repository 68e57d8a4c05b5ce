"""``gslbnn study``."""

from __future__ import annotations

import argparse

from ..support.errors import note
from . import new_graphs
from .main import DONE, UNCONVERGED
from .output import print_parameters
from .paths import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    new_graphs.add_arguments(parser, labels_required=False)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="each pair's prevalence")
    add("--per-graph", metavar="FILE", help="also write each graph's probabilities after pooling")
    add("--report", metavar="FILE", help="also write an HTML page")
    add("--subjects", metavar="FILE", help="a table with a column 'graph'")
    add("--contrast", metavar="COLUMN", help="its column of two levels to compare")
    add("--fdr", type=float, default=0.1, help="of the pairs selected as differing (%(default)s)")
    add("--interval", type=float, default=0.95, help="the intervals' mass (%(default)s)")
    add("--draws", type=int, default=500, help="for each of four chains (%(default)s)")
    add("--seed", type=int, help="default: the fit's")
    add("--cores", type=int, help="default: all")


def run(args: argparse.Namespace) -> int:
    """Pool the graphs, and write the results."""
    from ..io.writers import check_table_path
    from ..plots.report import check_report_path, write_report
    from ..studies.study import study

    checks = {
        "output": check_table_path,
        "per_graph": check_table_path,
        "report": check_report_path,
    }
    for name, check in checks.items():
        if getattr(args, name):
            check(getattr(args, name))
            check_output(args, name)
    names = (
        "subjects",
        "contrast",
        "fdr",
        "interval",
        "density",
        "degree",
        "draws",
        "seed",
        "cores",
    )
    result = study(*new_graphs.read(args), **{name: getattr(args, name) for name in names})
    result.save(args.output)
    if args.per_graph:
        result.prediction.save(args.per_graph)
    if args.report:
        write_report(result, args.report)
    print(result.diagnose().verdict, end="\n\n")
    print_parameters(result.summary())
    print(result)
    note(f"Wrote {len(result.prevalence):,} pairs to {args.output}.")
    return DONE if result.diagnose().converged else UNCONVERGED
