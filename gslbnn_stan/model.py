"""`Model`: training data, a prior and a network, ready to be fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .cmdstan.processes import sigterm_unwinds
from .cmdstan.sources import stan_code
from .data.graph_data import GraphData
from .dpg.covariates import SETS, learn_covariates
from .dpg.layers import check_layers
from .dpg.network import Network
from .errors import InputError, check_choice, check_count, warn
from .fit import Fit
from .graphs.checks import check_belief_stated, check_trainable
from .graphs.pairs import Floats
from .inference import knots
from .inference.conditional import Posterior
from .inference.extended import infer_extended
from .inference.own_program import read_program
from .inference.profile import Profile, scan
from .inference.result import Result
from .inference.run import infer
from .inference.stan_data import model_starts, training_data
from .inference.tuning import STEP_SIZE_WARMUP, tune
from .inference.varying import Approximation, approximate
from .label_free import training
from .label_free.inputs import dependences, with_inputs
from .label_free.simulators import GraphSimulator, SignalSimulator
from .predictive.indirect import sharpening
from .predictive.spread import spread_warnings
from .spec.calibration import calibrate_prior
from .spec.indirect import Indirect
from .spec.prior import Prior
from .spec.settings import Settings, make_settings
from .spec.sparsity import density_belief
from .spec.specification import DEFAULT_DEPTH, Specification, check_graph_data
from .spec.user_program import UserProgram
from .support.files import PathLike
from .support.parallel import serial_blas, use_cores
from .support.progress import show_progress


class Model:
    """The unrolled network with a Bernoulli likelihood, on labelled graphs.

    Each labelled pair is an edge with logit ``delta * Gamma_theta(distances) - b + x @ beta``.

    Parameters
    ----------
    data : GraphData
        Its own covariates, if it has any, are used.
    prior : Prior, optional
        By default, `calibrate_prior` with a wide belief around the labels' density.
    depth : int
        The number of layers.
    layers : {"plain", "accelerated"}
        The paper's layers, or ones with a local start and momentum, which get much closer to
        convergence on large sparse graphs.
    covariates : {"auto", "known-edges"} or a list of both, optional
        Adds built-in covariates: from the distances alone, or from the other pairs' labels.
    density, degree : (float, float), optional
        A belief for `calibrate_prior`, in place of `prior`.
    varying : bool
        Give each graph its own theta, delta and b, from a common distribution.
    positives_only : bool
        Take only the edges as known, and all other pairs as unknown. It needs a belief.
    stan_file : path, optional
        Your edit of the program that `export_stan` writes, to fit instead.
    extra_data : mapping or path, optional
        The data that your program adds, by name or as a JSON file.

    Attributes
    ----------
    data : GraphData
        What it is trained on.
    target : GraphData or None
        Your graphs, where those are not what it is trained on.
    prior : Prior
    specification : Specification
    """

    def __init__(
        self,
        data: GraphData,
        *,
        prior: Prior | None = None,
        depth: int = DEFAULT_DEPTH,
        layers: str = "plain",
        covariates: str | Sequence[str] | None = None,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        varying: bool = False,
        positives_only: bool = False,
        stan_file: PathLike | None = None,
        extra_data: Mapping[str, Any] | PathLike | None = None,
    ) -> None:
        belief, sets = density_belief(check_graph_data(data), density, degree), _sets(covariates)
        depth = check_layers(depth, layers)
        if not isinstance(prior, Prior | None):
            raise InputError(
                f"prior must be a Prior, not {prior!r}. Use Prior.paper(), calibrate_prior(...) "
                "or Prior(theta=..., delta=..., b=...)."
            )
        if prior and belief:
            raise InputError("A prior and a belief each set the prior. Give one of them.")
        if extra_data is not None and stan_file is None:
            raise InputError("Extra Stan data need a program: give --stan-file (stan_file=) too.")
        if varying and len(data) < 2:
            raise InputError("Parameters can vary only between graphs. Give several, or pool them.")
        self._stan_file = stan_file
        self._simulations: training.Simulations | None = None
        program = None if stan_file is None else read_program(stan_file, extra_data)
        self.target, indirect, known = None, None, data
        if positives_only:
            indirect = _positives(
                data, belief or (prior and prior.density), varying or bool(program)
            )
            self.target = known = data.with_labels(np.where(data.labels == 1, 1, np.nan))
            data = data.with_labels(data.labels == 1)
        check_trainable(data.labels)
        with serial_blas():
            scaling, design = learn_covariates(known, sets)
        self.data = data
        self.prior = prior or calibrate_prior(data, density=belief, depth=depth, layers=layers)
        self.specification = Specification(
            depth, layers, data.preprocessing, scaling, program, bool(varying), indirect
        )
        # Listed pairs are rarer than edges by design, which is no conflict with the belief.
        checked = replace(self.prior, density=None) if positives_only else self.prior
        self._posterior = Posterior(Network.of(data, depth, layers), data.labels, design, checked)

    @classmethod
    def without_labels(
        cls,
        data: GraphData,
        *,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        graph_simulator: GraphSimulator | None = None,
        signal_simulator: SignalSimulator | None = None,
        seed: int = 1,
    ) -> Model:
        """Return a model that is trained on simulations which resemble the data.

        Parameters
        ----------
        data : GraphData
            From signals. Its labels and its metric are not used.
        density, degree : (float, float), optional
            The believed share of pairs that are edges, or mean degree. By default a wide range.
        graph_simulator : callable, optional
            From ``(nodes, density, rng)`` to a symmetric 0/1 matrix.
        signal_simulator : callable, optional
            From ``(adjacency, observations, rng)`` to independent observations × nodes.
        seed : int
            Of the simulations.

        Returns
        -------
        Model
            Its `data` are the simulations. Its fit predicts your graphs by default.
        """
        if check_graph_data(data).graphs[0].covariates:
            raise InputError("Covariates need labels to learn from. Leave them out.")
        seed = check_count("seed", seed, 0)
        with serial_blas():
            target = with_inputs(data, found := dependences(data))
            belief = density_belief(data, density, degree) or training.wide_belief(data)
            made = training.Simulations.like(found, belief, graph_simulator, signal_simulator, seed)
        model = cls(made.training, prior=training.PRIOR, depth=training.DEPTH, layers="accelerated")
        model.target, model._simulations = target, made
        return model

    def __repr__(self) -> str:
        return f"<Model: {self.specification}; {self.data.describe()}; {self.prior}>"

    @cached_property
    def _profile(self) -> Profile:
        return scan(self._posterior)

    @cached_property
    def _approximation(self) -> Approximation:
        return approximate(self._posterior, self._profile)

    def fit(
        self,
        *,
        method: str = "nuts",
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        seed: int | None = None,
        exact: bool = False,
        adapt_delta: float | None = None,
        max_treedepth: int | None = None,
        cores: int | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Infer the posterior through Stan, installing and compiling it on first use.

        Parameters
        ----------
        method : {"nuts", "pathfinder", "advi", "laplace", "map"}
            An option that the method does not take is refused.
        chains, warmup, draws : int, optional
            NUTS takes 4 chains of 1000 draws by default. Warm-up is 150 or 350, as the scan of
            theta decides, and 500 with `stan_file`. Approximations take `draws`, 4000.
        seed : int, optional
            Fixes the draws, whatever the number of cores. By default one is drawn and recorded.
        exact : bool
            Differentiate through every layer instead of using the table over theta. It is
            hundreds of times slower.
        adapt_delta : float, optional
            NUTS's target acceptance. By default it follows the posterior's shape, and a run that
            struggles is repeated with more.
        max_treedepth : int, optional
            10 by default.
        cores : int, optional
            All that are available, by default.
        progress : bool, optional
            Show progress bars. By default only on a terminal.

        Returns
        -------
        Fit
            Also when it fails its diagnostics; then a `GslWarning` says why.

        Raises
        ------
        RunError
            If CmdStan cannot be had, or Stan fails.
        """
        settings = make_settings(
            method,
            seed,
            exact,
            chains=chains,
            warmup=warmup,
            draws=draws,
            adapt_delta=adapt_delta,
            max_treedepth=max_treedepth,
        )
        with use_cores(cores), serial_blas(), sigterm_unwinds(), show_progress(progress):
            if warmup is None and settings.warmup and not self.specification.program:
                settings = replace(settings, warmup=self._warmup)
            result, specification = self._infer(settings)
        fit = Fit.from_result(result, self.data, self.prior, specification, self.target)
        for message in (*fit.diagnose().problems, *fit.diagnose().warnings):
            warn(message)
        return fit

    @property
    def _warmup(self) -> int:
        if self.specification.varying:
            return STEP_SIZE_WARMUP
        return tune(self._posterior, self._profile).warmup

    def _infer(self, settings: Settings) -> tuple[Result, Specification]:
        specification = self.specification
        if specification.program or specification.varying:
            guess = self._approximation if specification.varying else None
            scanned = self._posterior, self._profile
            return infer_extended(
                self.data, specification, scanned, guess, self._stan_file, settings
            )
        result = infer(self._posterior, self._profile, settings)
        record = specification.indirect
        if self._simulations:
            record = self._simulations.record(specification, result.draws)
            # Advice on labels and layers is of no use to someone who chose neither.
            result = replace(result, audit=replace(result.audit, warnings=()))
        elif record:
            assert self.target
            factor = sharpening(self.target, specification, result.draws, record.belief)
            record = replace(record, sharpening=factor)
        else:
            found = spread_warnings(self.data, specification, result.draws, self._posterior.design)
            result = result.with_warnings(found)
        return result, replace(specification, indirect=record)

    def stan_code(self) -> str:
        """Return the Stan program, with its includes resolved."""
        if user := self.specification.program:
            return user.code
        return stan_code("varying") if self.specification.varying else stan_code()

    def stan_data(self, *, exact: bool = False, refinement: int = 0) -> dict[str, Any]:
        """Return the program's data.

        Parameters
        ----------
        exact : bool
            Ask for the exact evaluation instead of the table.
        refinement : int
            Each step makes the table about four times as accurate.
        """
        check_count("refinement", refinement, 0, 10)
        with serial_blas():
            if exact:
                return self._data_at(np.empty(0))
            if self.specification.varying:
                return self._data_at(self._approximation.log_knots)
            return self._data_at(
                knots.place(self._posterior, self._profile, refinement=refinement).knots
            )

    def _data_at(self, log_knots: Floats) -> dict[str, Any]:
        user, extra = self.specification.program, {}
        if self.specification.varying:
            log_knots = log_knots.reshape(len(self.data), log_knots.size // len(self.data))
            extra = self._approximation.stan_data()
        return training_data(self._posterior, log_knots) | extra | (user.data if user else {})

    def stan_inits(self, *, chains: int = 4, seed: int = 1) -> list[dict[str, Any]]:
        """Return one start per chain, spread around the posterior."""
        chains, seed = check_count("chains", chains), check_count("seed", seed, 0)
        with serial_blas():
            if self.specification.varying:
                return self._approximation.starts(chains, seed)
            return model_starts(self._posterior, self._profile, chains, seed)


def _sets(covariates: object) -> list[str]:
    words = (
        [covariates] if isinstance(covariates, str) else [] if covariates is None else covariates
    )
    if not (isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)):
        raise InputError(
            "Model's covariates can only be 'auto' and 'known-edges'. Give your own to GraphData "
            "(covariates=)."
        )
    for word in words:
        check_choice("set of covariates", word, SETS)
    return list(words)


def _positives(data: GraphData, belief: Any, is_extended: bool) -> Indirect:
    if is_extended:
        raise InputError("Positives only cannot be fitted with --varying or --stan-file.")
    check_belief_stated(belief)
    if (listed := np.mean(data.labels == 1)) > belief[1]:
        raise InputError(
            f"The known edges alone give a density of {listed:.3g}, above the belief. Raise it."
        )
    return Indirect("positives", (max(belief[0], float(listed)), belief[1]))


def model_of(fit: Fit, **changes: Any) -> Model:
    """Return the model that a fit came from, with any of `Model`'s arguments changed."""
    specification = fit.specification
    arguments: dict[str, Any] = {
        "data": fit.data,
        "prior": fit.prior,
        "depth": specification.depth,
        "layers": specification.layers,
        "covariates": specification.built_in_sets,
        "varying": specification.varying,
    }
    if specification.indirect and "known-edges" in specification.built_in_sets:
        arguments["positives_only"] = True  # So that unlisted pairs stay unknown to the covariates.
    model = Model(**arguments | changes)
    if user := specification.program:
        unexamined = UserProgram(user.name, user.code, user.data)
        model.specification = replace(model.specification, program=unexamined)
    return model
