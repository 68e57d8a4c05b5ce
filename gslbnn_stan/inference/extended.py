"""Fitting the models that go beyond the built-in one: varying parameters, and a user's program."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial

import numpy as np

from ..cmdstan.build import builtin_program
from ..cmdstan.methods import Start
from ..cmdstan.run import to_json, variables_of
from ..data.graph_data import GraphData
from ..predictive.graphwise import GraphwiseLogits
from ..predictive.logits import NetworkLogits
from ..spec.parameters import PARAMETERS
from ..spec.settings import Settings
from ..spec.specification import Specification
from ..support.errors import InputError
from ..support.files import PathLike
from .attempts import Attempt
from .audit import check_layers
from .conditional import Posterior
from .own_program import compile_program, examine, infer_own, own_program_warnings
from .profile import Profile
from .result import Result
from .stan_data import model_starts, training_data
from .tabled_run import TabledProgram
from .varying import Approximation

# A user's program is first run on knots wherever ours is within this many nats of its peak.
_PILOT_DROP = 20


def infer_extended(
    data: GraphData,
    specification: Specification,
    scanned: tuple[Posterior, Profile],
    guess: Approximation | None,
    stan_file: PathLike | None,
    settings: Settings,
) -> tuple[Result, Specification]:
    """Return the run, and the specification with what was found out about a user's program."""
    (posterior, profile), user = scanned, specification.program
    if guess and settings.method != "nuts":
        raise InputError("Only NUTS can fit parameters that vary. Leave out the method.")
    if user is None:
        assert guess
        result = _infer_varying(posterior, guess, settings)
    else:
        steering = guess.stan_data() if guess else {}
        ours = training_data(posterior, np.empty(0)) | steering
        kept = (*PARAMETERS, *["beta"][: ours["J"]], *["theta_graph"] * bool(guess))
        program = compile_program(user, ours, stan_file, kept)
        tabled = TabledProgram(program, posterior, steering | user.data, specification.varying)
        wide = np.union1d(posterior.network.lattice, profile.log_theta[profile.drop < _PILOT_DROP])
        starts = (
            guess.starts(2, settings.seed)
            if guess
            else model_starts(posterior, profile, 2, settings.seed)
        )
        result = infer_own(tabled, wide, starts, settings)
        built_in = partial(GraphwiseLogits if guess else NetworkLogits, data, specification)
        user = examine(tabled, user, result.draws, lambda at: built_in(at)[posterior.labelled])
        user = replace(user, steering=json.loads(to_json(steering)))
        result = result.with_warnings(
            own_program_warnings(user, 0 if guess else len(profile.modes()))
        )
    audit = replace(result.audit, layer_gap=check_layers(posterior, profile)[0])
    return replace(result, audit=audit), replace(specification, program=user)


def _infer_varying(posterior: Posterior, guess: Approximation, settings: Settings) -> Result:
    values = guess.starts(settings.chains or 1, settings.seed)

    def starts(last: Attempt | None) -> list[Start]:
        metric = guess.metric(variables_of(last.columns)["z"] if last else None)
        return [Start(each, metric, keep_metric=True) for each in values]

    tabled = TabledProgram(builtin_program("varying"), posterior, guess.stan_data(), varying=True)
    # The sampler's own coordinates would only clutter the summary.
    return tabled.infer(guess.log_knots, settings, starts, unreported=("z", "effect"))
