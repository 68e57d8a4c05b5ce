"""The flags that describe a model and a run, and what they turn into."""

from __future__ import annotations

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..dpg.layers import LAYERS, check_layers
from ..spec.parameters import PARAMETERS
from ..spec.prior import LogNormal, Prior
from ..spec.settings import METHODS, make_settings
from ..spec.specification import DEFAULT_DEPTH
from ..support.errors import InputError
from .inputs import COVARIATES, INPUT, LABELS, PREPROCESSING, REQUIRED_LABELS
from .option import Option, Section, switch

if TYPE_CHECKING:
    from ..data.graph_data import GraphData
    from ..model import Model

_RUN_OPTIONS = ("method", "seed", "exact", *METHODS["nuts"])


def _belief(about: str) -> tuple[Option, ...]:
    return tuple(
        Option(key, f"the believed {what}, {about}", "LO HI", float, 2)
        for key, what in (("density", "share of pairs that are edges"), ("degree", "mean degree"))
    )


_PRIOR = Section(
    "prior",
    (
        Option(
            "prior",
            "calibrated (default: from the belief, else from a wide range around the labels' "
            'density), paper, or a JSON file: {"theta": [MU, SIGMA], "delta": ..., "b": ...}',
            "WHICH",
            default="calibrated",
            files=True,
            keywords=("calibrated", "paper"),
        ),
        *_belief("which calibrates the prior"),
        *(
            Option(
                f"prior-{name}",
                f"replace the prior on {name} by lognormal(MU, SIGMA)",
                "MU SIGMA",
                float,
                2,
            )
            for name in PARAMETERS
        ),
    ),
    one_of=("density", "degree"),
)
_TRAINING = replace(
    REQUIRED_LABELS,
    options=(
        *LABELS.options,
        switch("no-labels", "take the evidence from the signals themselves"),
        switch("positives-only", "pairs that are not listed as edges are unknown; needs a belief"),
    ),
    one_of=(*LABELS.one_of, "no-labels"),
)
_NETWORK = Section(
    "network",
    (
        Option("depth", "layers (%(default)s)", kind=int, default=DEFAULT_DEPTH),
        Option(
            "layers",
            "the paper's (default), or accelerated ones, which suit large sparse graphs",
            default="plain",
            choices=LAYERS,
        ),
        switch("varying", "give each graph its own theta, delta and b"),
    ),
)
_PROGRAM = Section(
    "your own Stan program",
    (
        Option("stan-file", "your edit of what `gslbnn export` writes", "FILE", files=True),
        Option("stan-data", "the data that it adds", "FILE.json", files=True),
    ),
)
_INFERENCE = Section(
    "inference",
    (
        Option("method", "default: %(default)s", default="nuts", choices=tuple(METHODS)),
        Option("seed", "fixes the draws (default: random, and recorded)", kind=int),
        Option("chains", "NUTS only (4)", kind=int),
        Option("warmup", "iterations a chain; NUTS only (150 to 500)", kind=int),
        Option("draws", "a chain for NUTS (1000); else in all (4000)", kind=int),
        Option("adapt-delta", "NUTS's target acceptance (automatic)", kind=float),
        Option("max-treedepth", "NUTS only (10)", kind=int),
        switch(
            "exact",
            "differentiate through every layer, without the table over theta; or, without "
            "non-edges, give Stan every pair and not a sample (slow)",
        ),
        Option("cores", "how many to use (default: all)", kind=int),
    ),
)
CARRY_OVER = Section(
    "graphs unlike the training graphs",
    _belief("of the new graphs; the fit is carried over to it"),
    one_of=("density", "degree"),
)
#: The options of ``gslbnn fit`` and of a batch's job.
FIT = (INPUT, PREPROCESSING, _TRAINING, _PRIOR, _NETWORK, _PROGRAM, _INFERENCE)
#: The options that ``gslbnn predict`` shares with a job's test data.
PREDICT = (INPUT, LABELS, CARRY_OVER)


def run_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `Model.fit`."""
    return {name: getattr(args, name) for name in _RUN_OPTIONS}


def check_options(args: argparse.Namespace) -> None:
    """Refuse bad flags before any data is read."""
    make_settings(**run_options(args))
    check_layers(args.depth, args.layers)
    _replacements(args)
    if args.no_labels:
        for option in (
            *_PRIOR.options,
            *_NETWORK.options,
            _TRAINING.options[-1],
            COVARIATES,
        ):
            if option.key not in _PRIOR.one_of and getattr(args, option.name) != option.default:
                raise InputError(f"--{option.key} does not apply to --no-labels. Leave it out.")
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
    from ..graphs.checks import check_belief_stated, check_trainable
    from ..model import Model
    from ..spec.calibration import calibrate_prior
    from ..spec.sparsity import density_belief

    program = {"stan_file": args.stan_file, "extra_data": args.stan_data}
    if args.no_labels:
        return Model.without_labels(data, density=args.density, degree=args.degree, **program)
    if args.positives_only:
        check_belief_stated(args.density or args.degree)
    else:
        check_trainable(data.labels)
    network = {"depth": args.depth, "layers": args.layers}
    own = _replacements(args)
    if len(own) == len(PARAMETERS):
        prior = Prior(**own, density=density_belief(data, args.density, args.degree))
    else:
        prior = _named_prior(args) or calibrate_prior(
            data, density=args.density, degree=args.degree, **network
        )
        if own:
            prior = replace(prior, **own, origin=f"{prior.origin}; {', '.join(own)} by the user")
    return Model(
        data,
        prior=prior,
        covariates=[word for word in args.covariates or () if word in COVARIATES.keywords],
        varying=args.varying,
        positives_only=args.positives_only,
        **program,
        **network,
    )
