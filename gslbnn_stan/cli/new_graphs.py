"""What ``predict`` and ``evaluate`` share: a saved fit applied to new input."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from .inputs import add_input_arguments, add_label_arguments, read_data
from .model_options import add_belief_arguments

if TYPE_CHECKING:
    from ..prediction import Prediction


def add_arguments(parser: argparse.ArgumentParser, *, labels_required: bool) -> None:
    """Add the fit, the input, the labels and the belief."""
    parser.add_argument("fit", metavar="FIT.nc")
    add_input_arguments(parser, preprocessing=False)
    add_label_arguments(parser, required=labels_required)
    add_belief_arguments(
        parser.add_argument_group("graphs unlike the training graphs"),
        "of the new graphs; the fit is carried over to it",
    )


def predict(args: argparse.Namespace, interval: float = 0.95) -> Prediction:
    """Read the input as the fit's own was read, and predict it."""
    from ..fit import load_fit

    fit = load_fit(args.fit)
    data = read_data(args, stored=fit.specification.preprocessing)
    return fit.predict(data, density=args.density, degree=args.degree, interval=interval)
