"""What several commands share: a saved fit applied to new input."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from ..options.fitting import CARRY_OVER, PREDICT
from ..options.inputs import INPUT, REQUIRED_LABELS, read_data
from ..options.option import add_sections

if TYPE_CHECKING:
    from ..data.graph_data import GraphData
    from ..fit import Fit


def add_arguments(parser: argparse.ArgumentParser, *, labels_required: bool) -> None:
    """Add the fit, the input, the labels and the belief."""
    parser.add_argument("fit", metavar="FIT.nc")
    add_sections(parser, (INPUT, REQUIRED_LABELS, CARRY_OVER) if labels_required else PREDICT)


def read(args: argparse.Namespace) -> tuple[Fit, GraphData]:
    """Return the fit, and the input read as the fit's own was."""
    from ..fit import load_fit

    fit = load_fit(args.fit)
    return fit, read_data(args, like=fit.target or fit.data)
