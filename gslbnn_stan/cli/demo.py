"""``gslbnn demo``."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..support.errors import note
from ..support.files import make_folder
from .main import DONE, UNCONVERGED
from .output import print_scores, print_summary


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument(
        "-o", "--output", default="gslbnn-demo", metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=50, help="default: the paper's benchmark")


def run(args: argparse.Namespace) -> int:
    """Fit 50 simulated graphs, predict 100 others, and draw one."""
    from ..data.simulate import simulate_graphs
    from ..model import Model
    from ..plots.figures import save_figure
    from ..plots.matrices import plot_prediction

    make_folder(args.output)
    folder = Path(args.output)
    graphs = simulate_graphs("geometric", graphs=200, seed=args.seed)
    train, test = graphs[:50], graphs[100:]
    note(f"Training on simulated geometric graphs: {train.describe()}")
    fit = Model(train).fit(seed=args.seed)
    fit.save(folder / "fit.nc")
    print_summary(fit, details=False)
    prediction = fit.predict(test)
    prediction.save(folder / "edges.csv")
    print(f"\nScores on {len(test)} other graphs:")
    print_scores(prediction.score())
    save_figure(
        lambda figure: plot_prediction(prediction, 0, ax=figure.subplots(1, 3)), folder / "demo.png"
    )
    note(f"Wrote {folder / 'demo.png'}, with fit.nc and edges.csv beside it.")
    return DONE if fit.diagnose().converged else UNCONVERGED
