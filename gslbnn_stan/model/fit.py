"""`Fit`: posterior draws, with all that is needed to judge them and to predict."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

from ..data.graph_data import GraphData, check_graph_data
from ..dpg.calibration import density_belief
from ..kinds.kind import Kind, with_communities
from ..kinds.logits import Likelihood, Logits
from ..kinds.methods import of_sampling, with_references
from ..kinds.transfer import Request
from ..sampling.diagnosis import Audit, Diagnosis, diagnose, summarise
from ..sampling.draws import Draws, sampled_in, scalars_of
from ..sampling.methods import Settings
from ..support import arviz_compat
from ..support.errors import check_between, check_count, warn
from ..support.files import PathLike
from ..support.parallel import serial_blas
from .prediction import Prediction
from .storage import read_fit, write_fit

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Fit:
    """The result of `Model.fit` or `load_fit`.

    Attributes
    ----------
    data : GraphData
        The training data. With a simulator, the simulations; to positives only, with a label of 0
        for a pair that is not listed.
    target : GraphData or None
        Your graphs, for a fit without labels or to positives only.
    prior : Prior or Belief
        Without labels, or with positives only, just the belief: its `density` is a range, or None.
    specification : Specification
        Depth, layers, preprocessing and covariates.
    settings : Settings
        The method, the seed and the sampler's options.
    audit : Audit
        The table's measured error, the modes found, and the layers' gap from convergence.
    versions : dict
        Of the software that made the fit.
    """

    def __init__(
        self,
        groups: Mapping[str, xr.Dataset],
        kind: Kind,
        settings: Settings,
        audit: Audit,
        versions: dict[str, str],
    ) -> None:
        self._groups = dict(groups)
        self.kind = kind
        self.data = kind.data
        self.target = kind.target
        self.prior = kind.prior
        self.specification = kind.specification
        self.settings = settings
        self.audit = audit
        self.versions = versions
        self._summaries: dict[float, pd.DataFrame] = {}

    def __repr__(self) -> str:
        return f"<Fit by {self.settings.method}: {self.specification}; {self.data.describe()}>"

    @cached_property
    def idata(self) -> Any:
        """The installed ArviZ's container, with the parameters of `summary`.

        ArviZ's LOO and predictive plots need the further groups that `add_groups` gives it.
        """
        return arviz_compat.container(self._groups)

    @cached_property
    def draws(self) -> Draws:
        """Flat arrays, chain after chain: `theta`, `delta`, `b` and `beta`, or any by its name."""
        return Draws.from_variables(sampled_in(self._groups["posterior"]))

    @overload
    def summary(self, *, interval: float = 0.95) -> pd.DataFrame: ...

    @overload
    def summary(self, *, methods: Literal[True]) -> str: ...

    def summary(self, *, interval: float = 0.95, methods: bool = False) -> pd.DataFrame | str:
        """Summarise each parameter's posterior.

        Parameters
        ----------
        interval : float
            The mass of the equal-tailed interval from `low` to `high`.
        methods : bool
            Return a paragraph for a paper instead: the model, its priors, the settings, the checks
            and the references.

        Returns
        -------
        DataFrame
            A row per parameter, with `mean`, `sd`, `low`, `median` and `high`. NUTS adds
            `mcse_mean`, `ess_bulk`, `ess_tail` and `r_hat`; ``map`` has only `mean`, the mode.
            A covariate's row is ``beta[name]``, in logits per standard deviation.
        """
        if methods:
            sampling = of_sampling(self.settings, self.diagnose(), self.versions)
            return with_references([*self.kind.methods(self.draws, self.settings), *sampling])
        if interval not in self._summaries:
            posterior = self._groups["posterior"].drop_vars(self.kind.derived, errors="ignore")
            scalars = scalars_of(posterior)
            self._summaries[interval] = summarise(scalars, self.settings.method, interval)
        return self._summaries[interval].copy()

    def diagnose(self) -> Diagnosis:
        """Return the verdict on whether the draws can be trusted."""
        return self._diagnosis

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        summary = self.summary()
        # A program may write constants, such as a correlation matrix's diagonal.
        extra = summary.index.str.partition("[").get_level_values(0).isin(self.draws.extra)
        undefined = summary.isna().any(axis=1) | (summary.get("sd", 1) == 0)
        return diagnose(
            summary[~(extra & undefined)], self._groups["sample_stats"], self.settings, self.audit
        )

    def predict(
        self,
        data: GraphData | None = None,
        *,
        distances: Any = None,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        interval: float = 0.95,
        resample: int | None = None,
        draws: int | None = None,
        extrapolate: bool = False,
        strengths: bool = True,
    ) -> Prediction:
        """Return every pair's edge probability and its uncertainty.

        Needs no CmdStan, unless the fit's own Stan program changed the likelihood.

        Parameters
        ----------
        data : GraphData, optional
            Made with the training data's transforms and metric. By default the training data,
            which fills in its unknown pairs.
        distances : optional
            As in `Model.without_labels`, for a fit that had them. Its own nodes need none.
        density, degree : (float, float), optional
            A belief about these graphs' density or mean degree. Give one when they differ from
            the training graphs in size or kind: the fit is carried over to it.
        interval : float
            The mass between `probability_low` and `probability_high`.
        resample : int, optional
            In a fit to labels, `probability_sd` and the interval include the noise of any signals,
            by a quick approximation, and 0 leaves it out. In any fit, a number from 10 up takes
            it from so many block bootstraps.
        draws : int, optional
            Use only about so many of the posterior's draws, which is faster on large graphs.
        extrapolate : bool
            Apply the fit as it is to graphs unlike the training graphs, which are otherwise
            carried over or refused. With a belief, carry it over however noisy they are.
        strengths : bool
            Whether tables of graphs with signals have strengths.

        Returns
        -------
        Prediction
        """
        data = self.kind.graphs if data is None else check_graph_data(data)
        data = self.kind.with_distances(data, distances)
        data = data if self.kind.has_labels else with_communities(data)
        check_between("interval", interval, 0, 1)
        count = self.kind.enough_draws(data) if draws is None else check_count("draws", draws)
        request = Request(density_belief(data, density, degree), extrapolate, self.settings.seed)
        if resample != 0 and resample is not None:
            check_count("resample", resample, 10)
        diagnosis = self.diagnose()
        if not diagnosis:
            warn(f"The fit failed its diagnostics. {' '.join(diagnosis.problems)}")
        with serial_blas():
            logits = self.kind.predictor(data, self.draws.thin(count), request)
        training = self._training_logits if self.kind.learns_own_labels else None
        return Prediction(logits, interval, resample, request.seed, training, strengths)

    def _training_logits(self) -> Logits:
        return self.likelihood(None, self.draws.thin(100)).logits

    def likelihood(self, data: GraphData | None = None, draws: Draws | None = None) -> Likelihood:
        """Return the likelihood of some graphs under some draws: by default the fit's own."""
        data = self.data if data is None else data
        with serial_blas():
            return self.kind.likelihood(data, draws or self.draws, self.settings.seed)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, atomically, that `load_fit` and ``arviz.from_netcdf`` open.

        The groups are saved as they stand in `idata`, with any that were added or replaced.
        """
        current = arviz_compat.groups_of(self.idata) if "idata" in vars(self) else {}
        write_fit(path, self._groups | current, self.kind, self.settings, self.audit, self.versions)


def load_fit(path: PathLike) -> Fit:
    """Open a fit saved by this or any earlier release. Needs no CmdStan.

    Raises
    ------
    InputError
        If the file is missing, damaged, not a fit, or from a newer release.
    """
    groups, parts = read_fit(path)
    return Fit(groups, **parts)
