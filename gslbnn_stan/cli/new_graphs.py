"""What ``predict`` and ``evaluate`` share: a saved fit applied to new input."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from ..options.fitting import CARRY_OVER, PREDICT
from ..options.inputs import INPUT, REQUIRED_LABELS, read_data
from ..options.option import add_sections

if TYPE_CHECKING:
    from ..prediction import Prediction


def add_arguments(parser: argparse.ArgumentParser, *, labels_required: bool) -> None:
    """Add the fit, the input, the labels and the belief."""
    parser.add_argument("fit", metavar="FIT.nc")
    add_sections(parser, (INPUT, REQUIRED_LABELS, CARRY_OVER) if labels_required else PREDICT)


def predict(args: argparse.Namespace, interval: float = 0.95) -> Prediction:
    """Read the input as the fit's own was read, and predict it."""
    from ..fit import load_fit

    fit = load_fit(args.fit)
    data = read_data(args, stored=fit.specification.preprocessing)
    return fit.predict(data, density=args.density, degree=args.degree, interval=interval)
