"""``gslbnn predict``."""

from __future__ import annotations

import argparse

from ..support.errors import check_between, note
from . import new_graphs
from .main import DONE
from .paths import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    new_graphs.add_arguments(parser, labels_required=False)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .csv, .tsv, .parquet or .graphml"
    )
    parser.add_argument(
        "--interval", type=float, default=0.95, help="the intervals' mass (%(default)s)"
    )
    parser.add_argument(
        "--resample",
        type=int,
        metavar="B",
        help="add the signals' noise to the intervals, from B bootstraps",
    )
    parser.add_argument(
        "--fdr",
        type=float,
        metavar="RATE",
        help="add a column 'selected': 1 for as many of the most probable pairs, of all the graphs "
        "together, as keep the expected share of false edges within RATE",
    )
    parser.add_argument(
        "--above", type=float, metavar="P", help="write only the pairs with a probability over P"
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="also draw the first graph, as a .png, .pdf or .svg"
    )


def run(args: argparse.Namespace) -> int:
    """Write each pair's probability."""
    from ..io.writers import check_table_path, write_edges
    from ..plots.figures import check_figure_path, save_figure

    check_table_path(args.output)
    check_output(args)
    if args.plot:
        check_figure_path(args.plot)
        check_output(args, "plot")
    if args.fdr is not None:
        check_between("--fdr", args.fdr, 0, 1)
    if args.above is not None:
        check_between("--above", args.above, 0, 1)
    fit, data = new_graphs.read(args)
    options = {name: getattr(args, name) for name in ("density", "degree", "interval", "resample")}
    prediction = fit.predict(fit._kind.as_known(data) if args.edges else data, **options)
    frame = prediction.to_frame(above=args.above)
    if args.fdr is not None:
        from ..workflow.decisions import select_edges

        selected = select_edges(prediction, fdr=args.fdr)
        frame["selected"] = selected[frame.index].astype(int)
        false = (1 - prediction.probability[selected]).sum()
        note(f"Selected {selected.sum():,} edges, of which {false:,.1f} are expected to be false.")
    write_edges(frame, args.output, nodes={graph.name: graph.nodes for graph in prediction.data})
    note(f"Wrote {len(frame):,} pairs to {args.output}.")
    if args.plot:
        from ..plots.matrices import plot_prediction

        save_figure(
            lambda figure: plot_prediction(prediction, 0, ax=figure.subplots(1, 3)), args.plot
        )
    return DONE
