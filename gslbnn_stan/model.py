"""`Model`: training data, a prior and a network, ready to be fitted."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import Any

from .cmdstan.build import get_program, stan_code
from .cmdstan.processes import sigterm_unwinds
from .data.graph_data import GraphData
from .dpg.covariates import learn_covariates
from .dpg.layers import check_layers
from .dpg.network import Network
from .errors import InputError, check_choice, check_count, warn
from .fit import Fit, draws_to_groups
from .graphs.checks import check_trainable
from .inference.conditional import Posterior
from .inference.profile import Profile, scan
from .inference.run import build_stan_data, infer, software_versions
from .inference.stan_data import stan_inits
from .spec.calibration import calibrate_prior
from .spec.prior import Prior
from .spec.settings import make_settings
from .spec.specification import DEFAULT_DEPTH, Specification, check_graph_data
from .support.parallel import serial_blas, use_cores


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
    covariates : {"auto"}, optional
        Adds the built-in covariates, which are computed from the distances alone.

    Attributes
    ----------
    data : GraphData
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
        covariates: str | None = None,
    ) -> None:
        check_trainable(check_graph_data(data).labels)
        depth = check_layers(depth, layers)
        if not isinstance(covariates, str | None):
            raise InputError(
                "Model's covariates can only be 'auto'. Give your own to GraphData (covariates=)."
            )
        if covariates is not None:
            check_choice("set of covariates", covariates, ["auto"])
        if not isinstance(prior, Prior | None):
            raise InputError(
                f"prior must be a Prior, not {prior!r}. Use Prior.paper(), calibrate_prior(...) "
                "or Prior(theta=..., delta=..., b=...)."
            )
        with serial_blas():
            scaling, design = learn_covariates(data, auto=covariates is not None)
        self.data = data
        self.prior = prior or calibrate_prior(data, depth=depth, layers=layers)
        self.specification = Specification(depth, layers, data.preprocessing, scaling)
        self._posterior = Posterior(
            Network.of(data, depth, layers), data.labels, design, self.prior
        )

    def __repr__(self) -> str:
        return f"<Model: {self.specification}; {self.data.describe()}; {self.prior}>"

    @cached_property
    def _profile(self) -> Profile:
        return scan(self._posterior)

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
            NUTS takes 4, 500 and 1000 a chain by default. Approximations take `draws`, 4000.
        seed : int, optional
            Fixes the draws, whatever the number of cores. By default one is drawn and recorded.
        exact : bool
            Differentiate through every layer instead of using the table over theta. It is
            hundreds of times slower.
        adapt_delta : float, optional
            NUTS's target acceptance. By default 0.8 or 0.9, and a run that struggles is
            repeated with more.
        max_treedepth : int, optional
            10 by default.
        cores : int, optional
            All that are available, by default.
        progress : bool, optional
            Show a progress bar. By default only on a terminal.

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
        if progress is None:
            progress = sys.stderr is not None and sys.stderr.isatty()
        with use_cores(cores), serial_blas(), sigterm_unwinds():
            program = get_program()
            result = infer(program, self._posterior, self._profile, settings, progress)
        fit = Fit(
            draws_to_groups(result.points, result.statistics, self.specification.covariate_names),
            data=self.data,
            prior=self.prior,
            specification=self.specification,
            settings=result.settings,
            audit=result.audit,
            versions=software_versions(program),
        )
        for message in (*fit.diagnose().problems, *fit.diagnose().warnings):
            warn(message)
        return fit

    def stan_code(self) -> str:
        """Return the Stan program, with its includes resolved."""
        return stan_code()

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
            return build_stan_data(self._posterior, self._profile, exact, refinement)

    def stan_inits(self, *, chains: int = 4, seed: int = 1) -> list[dict[str, Any]]:
        """Return one start per chain, spread around the posterior."""
        dimension = len(self._posterior.prior_mean)
        return stan_inits(dimension, check_count("chains", chains), check_count("seed", seed, 0))


def model_of(fit: Fit, **changes: Any) -> Model:
    """Return the model that a fit came from, with any of `Model`'s arguments changed."""
    specification = fit.specification
    arguments: dict[str, Any] = {
        "data": fit.data,
        "prior": fit.prior,
        "depth": specification.depth,
        "layers": specification.layers,
        "covariates": "auto" if any(c.built_in for c in specification.covariates) else None,
    }
    return Model(**arguments | changes)
