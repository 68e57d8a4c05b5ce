"""`Model`: training data, a prior and a network, ready to be fitted."""

from __future__ import annotations

import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from .. import __version__
from ..data.graph_data import GraphData, check_graph_data
from ..data.regressors import with_regressors
from ..dpg.calibration import density_belief
from ..dpg.layers import DEFAULT_DEPTH, check_layers
from ..dpg.network import first_layers
from ..dpg.prior import Belief, Prior
from ..kinds.covariates import SETS
from ..kinds.custom import read_program
from ..kinds.kind import Kind, with_communities
from ..kinds.lagged import LaggedModel
from ..kinds.network_prior import NetworkPriorModel
from ..kinds.pooled import check_edges_are_near
from ..kinds.positives import GraphSimulator, PositivesModel, SignalSimulator, SimulatedModel
from ..kinds.registry import kind_of
from ..kinds.signals import SignalsModel
from ..kinds.specification import Specification, UserProgram
from ..sampling.diagnosis import Audit
from ..sampling.driver import Run
from ..sampling.methods import make_settings
from ..signals.distances import has_prior_distances, with_prior_distances
from ..support.errors import InputError, check_choice, check_count, note, warn
from ..support.files import PathLike
from ..support.parallel import serial_blas, show_progress, sigterm_unwinds, use_cores
from .fit import Fit

_MOST_LAGS = 20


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
    layers : {"plain", "accelerated"}, optional
        The paper's layers, or ones with a local start and momentum, which get much closer to
        convergence on large sparse graphs. By default the paper's, unless they limit the fit.
    covariates : {"auto", "evidence", "known-edges"} or a list of them, optional
        Adds built-in covariates: from the distances alone, from each pair's z score in the
        signals, or from the other pairs' labels.
    density, degree : (float, float), optional
        A belief for `calibrate_prior`, in place of `prior`.
    varying : bool, optional
        Give each graph its own theta, delta and b, from a common distribution. By default only if
        a pooled fit shows that they differ. With `Prior.paper`, neither default departs from it.
    positives_only : bool
        Take only the edges as known, and all other pairs as unknown. It needs a belief, and uses
        the evidence of any signals.
    stan_file : path, optional
        Your edit of the program that `export_stan` writes, to fit instead.
    extra_data : mapping or path, optional
        The data that your program adds, by name or as a JSON file.

    Attributes
    ----------
    data : GraphData
        What it is trained on.
    target : GraphData or None
        Your graphs, for a model without labels or of positives only.
    prior : Prior or Belief
    specification : Specification
    """

    _may_vary = False

    def __init__(
        self,
        data: GraphData,
        *,
        prior: Prior | None = None,
        depth: int = DEFAULT_DEPTH,
        layers: str | None = None,
        covariates: str | Sequence[str] | None = None,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        varying: bool | None = None,
        positives_only: bool = False,
        stan_file: PathLike | None = None,
        extra_data: Mapping[str, Any] | PathLike | None = None,
    ) -> None:
        belief = density_belief(check_graph_data(data), density, degree)
        sets = _sets(covariates)
        depth = check_layers(depth, "plain" if layers is None else layers)
        if not isinstance(prior, Prior | None):
            raise InputError(
                f"prior must be a Prior, not {prior!r}. Use Prior.paper(), calibrate_prior(...) "
                "or Prior(theta=..., delta=..., b=...)."
            )
        if data.graphs[0].regressors is not None:
            raise InputError("adjust= and confounds= need Model.without_labels. Leave them out.")
        if has_prior_distances(data):
            raise InputError("Signals with other distances need Model.without_labels.")
        if prior and belief:
            raise InputError("A prior and a belief each set the prior. Give one of them.")
        if varying and len(data) < 2:
            raise InputError("Parameters can vary only between graphs. Give several, or pool them.")
        if varying and positives_only:
            raise InputError("Positives only cannot be fitted with --varying.")
        if not (positives_only or "evidence" in sets or data.graphs[0].covariates):
            check_edges_are_near(data)
        program = _program(stan_file, extra_data)
        is_paper = prior is not None and prior.is_papers
        first = layers or ("plain" if is_paper else first_layers(data))
        outline = Specification(depth, first, data.preprocessing, (), program, bool(varying))
        make = PositivesModel.of_list if positives_only else kind_of(outline).of
        with serial_blas():
            kind = make(data, outline, sets, prior, belief)
            if not (layers or is_paper) and (better := kind.with_better_layers()):
                note(
                    "Plain layers are far from converged on these graphs, so accelerated ones run."
                )
                kind = better
        self._take(kind, stan_file)
        self._may_vary = varying is None and not is_paper

    def _take(self, kind: Kind, stan_file: PathLike | None = None) -> None:
        self.kind = kind
        kind.stan_file = stan_file
        self.data = kind.data
        self.target = kind.target
        self.prior = kind.prior
        self.specification = kind.specification

    @classmethod
    def of_kind(cls, kind: Kind, stan_file: PathLike | None = None) -> Model:
        """Return the model of a kind that has already been given its data and its prior."""
        model = cls.__new__(cls)
        Model._take(model, kind, stan_file)
        return model

    @classmethod
    def without_labels(
        cls,
        data: GraphData,
        *,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        distances: Any = None,
        adjust: str | Sequence[str] = (),
        confounds: Any = None,
        factors: int = 0,
        lags: int = 0,
        graph_simulator: GraphSimulator | None = None,
        signal_simulator: SignalSimulator | None = None,
        seed: int = 1,
        stan_file: PathLike | None = None,
        extra_data: Mapping[str, Any] | PathLike | None = None,
    ) -> Model:
        """Return the model of the signals: a Gaussian copula graphical model.

        Each pair's partial correlation comes from a spike around zero, or from a slab if it is an
        edge. With a simulator, simulated labels also teach it how far to trust that, and what the
        network adds.

        Parameters
        ----------
        data : GraphData
            From signals. Its labels and its metric are not used.
        density, degree : (float, float), optional
            The believed share of pairs that are edges, or mean degree. Clear data overrule it.
        distances : GraphData, or what `GraphData.from_distances` takes, optional
            From another source than the signals, such as kilometres: one matrix for all the graphs,
            or one for each. The unrolled network turns them, with any covariates of the data, into
            each pair's prior. Nodes are matched by name.
        adjust, confounds
            Regressors of every node, as in `GraphData.from_signals`. By default the data's own.
        factors : int
            How many unobserved factors are common to the nodes. Edges are what they leave.
        lags : int
            For series: also find how so many earlier rows predict each one. The edges are then
            those of what that leaves, at the same time.
        graph_simulator : callable, optional
            From ``(nodes, density, rng)`` to a symmetric 0/1 matrix.
        signal_simulator : callable, optional
            From ``(adjacency, observations, rng)`` to independent observations × nodes.
        seed : int
            Of any simulations.
        stan_file, extra_data
            As for `Model`.

        Returns
        -------
        Model
        """
        data = with_prior_distances(check_graph_data(data), distances)
        if data.graphs[0].covariates and (graph_simulator or signal_simulator):
            raise InputError("A simulator cannot be combined with distances or covariates.")
        if data.graphs[0].covariates and not has_prior_distances(data):
            raise InputError("Covariates need labels, or --distances (distances=). Leave them out.")
        data = with_regressors(with_communities(data), adjust, confounds)
        belief = density_belief(data, density, degree)
        seed = check_count("seed", seed, 0)
        outline = Specification(0, "plain", None, (), _program(stan_file, extra_data))
        simulators = graph_simulator, signal_simulator
        outline = replace(outline, lags=check_count("lags", lags, 0, _MOST_LAGS))
        outline = replace(outline, factors=check_count("factors", factors, 0))
        if any(simulators) and (factors or data.graphs[0].regressors is not None):
            raise InputError("A simulator cannot be combined with factors or regressors.")
        if lags and (any(simulators) or stan_file):
            raise InputError("Lags cannot be combined with a simulator or a program of your own.")
        with serial_blas():
            kind = (
                SimulatedModel.like(data, outline, belief, *simulators, seed)
                if any(simulators)
                else model_of_signals(data, outline, Belief(belief))
            )
        return cls.of_kind(kind, stan_file)

    def __repr__(self) -> str:
        return f"<Model: {self.specification}; {self.data.describe()}; {self.prior}>"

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
            NUTS takes 4 chains of 1000 draws by default. Warm-up is 150 to 350, as the model
            decides, and 500 with `stan_file`. Approximations take `draws`, 4000.
        seed : int, optional
            Fixes the draws, whatever the number of cores. By default one is drawn and recorded.
        exact : bool
            Differentiate through every layer instead of using the table over theta. It is
            hundreds of times slower. Without labels, sample the whole model instead of using
            expectation propagation, for up to 800 pairs. With positives only, give Stan every
            pair instead of a weighted sample.
        adapt_delta : float, optional
            NUTS's target acceptance. By default it follows the posterior's shape, and a run that
            fails its diagnostics is repeated with more.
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

            def infer(kind: Kind) -> tuple[Run, Audit, Specification]:
                is_open = warmup is None and settings.warmup
                return kind.infer(
                    replace(settings, warmup=kind.warmup(settings)) if is_open else settings
                )

            kind = self.kind
            run, audit, specification = infer(kind)
            if audit.excess_spread and self._may_vary and settings.method == "nuts" and not exact:
                note(
                    f"{audit.graphs_differ}, so each graph gets its own parameters. --no-varying "
                    "pools them."
                )
                varied = replace(specification, varying=True)
                kind = kind_of(varied)(self.data, None, self.prior, varied)
                run, audit, specification = infer(kind)
            elif audit.excess_spread:
                audit = _with_spread_said(audit, is_problem=self._may_vary)
        versions = {
            "gslbnn_stan": __version__,
            "cmdstan": run.cmdstan_version,
            "python": platform.python_version(),
            **{name: version(name) for name in ("cmdstanpy", "arviz", "numpy", "scipy")},
        }
        kind = replace(kind, specification=specification)
        fit = Fit(run.groups(kind.dimensions), kind, run.settings, audit, versions)
        for message in (*fit.diagnose().problems, *fit.diagnose().warnings):
            warn(message)
        return fit

    def stan_code(self) -> str:
        """Return the Stan program, with its includes resolved."""
        return self.kind.stan_code()

    def stan_data(self, *, exact: bool = False) -> dict[str, Any]:
        """Return the program's data.

        Parameters
        ----------
        exact : bool
            Ask for the exact evaluation instead of the table, or for every pair.
        """
        with serial_blas():
            return self.kind.stan_data(exact)

    def stan_inits(self, *, chains: int = 4, seed: int = 1) -> list[dict[str, Any]]:
        """Return one start per chain, spread around the posterior."""
        chains = check_count("chains", chains)
        seed = check_count("seed", seed, 0)
        with serial_blas():
            return self.kind.stan_inits(chains, seed)


def _with_spread_said(audit: Audit, is_problem: bool) -> Audit:
    """Say that a pooled fit's graphs differ. That fails the verdict unless the user chose it."""
    text = (
        f"{audit.graphs_differ}, so with one theta, delta and b, a graph's intervals and false "
        "discovery rates are too confident. Let each have its own parameters, with --varying "
        "(varying=True) and NUTS."
    )
    if is_problem:
        return replace(audit, problems=(f"{text} Or say --no-varying.",))
    return replace(audit, warnings=(*audit.warnings, text))


def model_of_signals(data: GraphData, outline: Specification, belief: Belief) -> SignalsModel:
    """Return the model without labels that suits these graphs and lags."""
    if has_prior_distances(data):
        return NetworkPriorModel.of(data, outline, belief)
    return (LaggedModel if outline.lags else SignalsModel).of(data, outline, belief)


def _sets(covariates: object) -> list[str]:
    words = (
        [covariates] if isinstance(covariates, str) else [] if covariates is None else covariates
    )
    if not (isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)):
        raise InputError(
            "Model's covariates can only be 'auto', 'evidence' and 'known-edges'. Give your own to "
            "GraphData (covariates=)."
        )
    for word in words:
        check_choice("set of covariates", word, SETS)
    return list(words)


def _program(
    stan_file: PathLike | None, extra_data: Mapping[str, Any] | PathLike | None
) -> UserProgram | None:
    if extra_data is not None and stan_file is None:
        raise InputError("Extra Stan data need a program: give --stan-file (stan_file=) too.")
    return None if stan_file is None else read_program(stan_file, extra_data)


def model_of(fit: Fit, *, data: GraphData | None = None, depth: int | None = None) -> Model:
    """Return the model that a fit came from, for other labels or with another depth."""
    with serial_blas():
        kind = fit.kind.with_changes(data or fit.data, depth or fit.specification.depth)
    return Model.of_kind(kind)
