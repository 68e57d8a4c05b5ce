"""The flags that describe a model and a run, and what they turn into."""

from __future__ import annotations

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..dpg.layers import LAYERS, check_layers
from ..errors import InputError
from ..priors.prior import PARAMETERS, LogNormal, Prior
from ..settings import METHODS, make_settings
from ..specification import DEFAULT_DEPTH

if TYPE_CHECKING:
    from ..data.graph_data import GraphData
    from ..model import Model

_RUN_OPTIONS = ("method", "seed", "exact", *METHODS["nuts"])


def add_belief_arguments(group: Any, about: str) -> None:
    """Add ``--density`` and ``--degree``, of which one may be given."""
    either = group.add_mutually_exclusive_group()
    for flag, what in (("--density", "share of pairs that are edges"), ("--degree", "mean degree")):
        either.add_argument(
            flag, nargs=2, type=float, metavar=("LO", "HI"), help=f"the believed {what}, {about}"
        )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the prior, the network and the method."""
    prior = parser.add_argument_group("prior")
    prior.add_argument(
        "--prior",
        default="calibrated",
        metavar="WHICH",
        help="calibrated (default: from the belief, else from a wide range around the labels' "
        'density), paper, or a JSON file such as {"theta": [MU, SIGMA], "delta": ..., "b": ...}',
    )
    add_belief_arguments(prior, "which calibrates the prior")
    for name in PARAMETERS:
        prior.add_argument(
            f"--prior-{name}",
            nargs=2,
            type=float,
            metavar=("MU", "SIGMA"),
            help=f"replace the prior on {name} by lognormal(MU, SIGMA)",
        )

    network = parser.add_argument_group("network")
    network.add_argument("--depth", type=int, default=DEFAULT_DEPTH, help="layers (%(default)s)")
    network.add_argument(
        "--layers",
        choices=LAYERS,
        default="plain",
        help="the paper's (default), or accelerated ones, which suit large sparse graphs",
    )

    run = parser.add_argument_group("inference")
    run.add_argument("--method", choices=METHODS, default="nuts", help="default: %(default)s")
    run.add_argument("--seed", type=int, help="fixes the draws (default: random, and recorded)")
    run.add_argument("--chains", type=int, help="NUTS only (4)")
    run.add_argument("--warmup", type=int, help="iterations a chain; NUTS only (500)")
    run.add_argument("--draws", type=int, help="a chain for NUTS (1000); else in all (4000)")
    run.add_argument("--adapt-delta", type=float, help="NUTS's target acceptance (automatic)")
    run.add_argument("--max-treedepth", type=int, help="NUTS only (10)")
    run.add_argument(
        "--exact",
        action="store_true",
        help="differentiate through every layer instead of using the table over theta (slow)",
    )


def run_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `Model.fit`."""
    return {name: getattr(args, name) for name in _RUN_OPTIONS}


def check_options(args: argparse.Namespace) -> None:
    """Refuse bad flags before any data is read."""
    make_settings(**run_options(args))
    check_layers(args.depth, args.layers)
    _replacements(args)
    if _named_prior(args) and (args.density or args.degree):
        raise InputError(
            f"--prior {args.prior} and a belief (--density or --degree) each set the prior. "
            "Give one of them."
        )


def _replacements(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(args, f"prior_{name}") for name in PARAMETERS}
    return {name: LogNormal(*numbers) for name, numbers in given.items() if numbers}


def _named_prior(args: argparse.Namespace) -> Prior | None:
    if args.prior == "calibrated":
        return None
    if args.prior == "paper":
        return Prior.paper()
    try:
        return Prior(**json.loads(Path(args.prior).read_bytes()))
    except OSError as error:
        raise InputError(
            f"--prior takes calibrated, paper or a JSON file, and {args.prior} cannot be read: "
            f"{error.strerror}."
        ) from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{args.prior} does not hold a prior ({error}). It should be JSON such as "
            '{"theta": [-1, 2], "delta": [4, 1.5], "b": [1, 1]}, each a lognormal\'s mu and sigma.'
        ) from None


def build_model(args: argparse.Namespace, data: GraphData) -> Model:
    """Return the model that the flags describe."""
    from ..data.checks import check_trainable
    from ..model import Model
    from ..priors.calibration import calibrate_prior

    check_trainable(data)
    network = {"depth": args.depth, "layers": args.layers}
    own = _replacements(args)
    if len(own) == len(PARAMETERS):
        prior = Prior(**own)
    else:
        prior = _named_prior(args) or calibrate_prior(
            data, density=args.density, degree=args.degree, **network
        )
        if own:
            prior = replace(prior, **own, origin=f"{prior.origin}; {', '.join(own)} by the user")
    auto = "auto" in (args.covariates or ())
    return Model(data, prior=prior, covariates="auto" if auto else None, **network)
