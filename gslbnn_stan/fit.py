"""`Fit`: posterior draws, with all that is needed to judge them and to predict."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .data.graph_data import GraphData
from .errors import check_between, warn
from .graphs.pairs import Floats
from .inference.audit import Audit
from .inference.diagnosis import Diagnosis, diagnose
from .prediction import Prediction
from .predictive.logits import Draws, Logits
from .predictive.shift import check_comparable, shift_warnings
from .predictive.transfer import carry_over
from .spec.prior import PARAMETERS, Prior
from .spec.settings import Settings
from .spec.sparsity import density_belief
from .spec.specification import Specification, check_graph_data
from .storage import read_fit, write_fit
from .support import arviz_compat
from .support.files import PathLike
from .support.parallel import serial_blas

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Fit:
    """The result of `Model.fit` or `load_fit`.

    Attributes
    ----------
    data : GraphData
        The training data.
    prior : Prior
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
        *,
        data: GraphData,
        prior: Prior,
        specification: Specification,
        settings: Settings,
        audit: Audit,
        versions: dict[str, str],
    ) -> None:
        self._groups = dict(groups)
        self.data, self.prior, self.specification = data, prior, specification
        self.settings, self.audit, self.versions = settings, audit, versions

    def __repr__(self) -> str:
        return f"<Fit by {self.settings.method}: {self.specification}; {self.data.describe()}>"

    @cached_property
    def idata(self) -> Any:
        """The installed ArviZ's container, with `theta`, `delta`, `b` and any `beta`."""
        return arviz_compat.container(self._groups)

    @cached_property
    def draws(self) -> Draws:
        """The draws as flat arrays `theta`, `delta`, `b` and `beta`, chain after chain."""
        posterior = self._groups["posterior"]
        theta, delta, b = (posterior[name].values.ravel() for name in PARAMETERS)
        beta = posterior["beta"].values if "beta" in posterior else np.empty(0)
        beta = beta.reshape(len(theta), len(self.specification.covariates))
        return Draws(theta, delta, b, beta, chains=posterior.sizes["chain"])

    def summary(self, *, interval: float = 0.95) -> pd.DataFrame:
        """Summarise each parameter's posterior.

        Parameters
        ----------
        interval : float
            The mass of the equal-tailed interval from `low` to `high`.

        Returns
        -------
        DataFrame
            A row per parameter, with `mean`, `sd`, `low`, `median` and `high`. NUTS adds
            `mcse_mean`, `ess_bulk`, `ess_tail` and `r_hat`; ``map`` has only `mean`, the mode.
            A covariate's row is ``beta[name]``, in logits per standard deviation.
        """
        import pandas as pd

        tail = (1 - check_between("interval", interval, 0, 1)) / 2
        draws = self.draws
        names = [*PARAMETERS, *(f"beta[{name}]" for name in self.specification.covariate_names)]
        rows = []
        for values in (draws.theta, draws.delta, draws.b, *draws.beta.T):
            row = {"mean": values.mean()}
            if self.settings.method != "map":
                low, median, high = np.quantile(values, [tail, 0.5, 1 - tail])
                row |= {"sd": values.std(ddof=1), "low": low, "median": median, "high": high}
            if self.settings.method == "nuts":
                row |= arviz_compat.chain_statistics(values.reshape(draws.chains, -1))
            rows.append(row)
        return pd.DataFrame(rows, index=names)

    def diagnose(self) -> Diagnosis:
        """Return the verdict on whether the draws can be trusted."""
        return self._diagnosis

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return diagnose(self.summary(), self._groups["sample_stats"], self.settings, self.audit)

    def predict(
        self,
        data: GraphData | None = None,
        *,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        interval: float = 0.95,
    ) -> Prediction:
        """Return every pair's edge probability and its uncertainty. Needs no CmdStan.

        Parameters
        ----------
        data : GraphData, optional
            Made with the training data's transforms and metric. By default the training data,
            which fills in its unknown pairs.
        density, degree : (float, float), optional
            A belief about these graphs' density or mean degree. Give one when they differ from
            the training graphs in size or kind: theta, delta and b are carried over to it.
        interval : float
            The mass between `probability_low` and `probability_high`.

        Returns
        -------
        Prediction
        """
        data = self.data if data is None else check_graph_data(data)
        check_between("interval", interval, 0, 1)
        check_comparable(self.specification, data)
        belief = density_belief(data, density, degree)
        for message in shift_warnings(self.data, data, carried_over=belief is not None):
            warn(message)
        if belief is None:
            return Prediction(Logits(data, self.specification, self.draws), interval=interval)
        with serial_blas():
            logits = carry_over(self.data, data, self.specification, self.draws, belief)
        return Prediction(logits, interval=interval)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, atomically, that `load_fit` and ``arviz.from_netcdf`` open.

        Groups that were added to `idata` are saved too.
        """
        added = arviz_compat.groups_of(self.idata) if "idata" in vars(self) else {}
        write_fit(
            path,
            added | self._groups,
            data=self.data,
            prior=self.prior,
            specification=self.specification,
            settings=self.settings,
            audit=self.audit,
            versions=self.versions,
        )


def load_fit(path: PathLike) -> Fit:
    """Open a fit saved by this or any earlier release. Needs no CmdStan.

    Raises
    ------
    InputError
        If the file is missing, damaged, not a fit, or from a newer release.
    """
    groups, parts = read_fit(path)
    return Fit(groups, **parts)


def draws_to_groups(
    points: Floats, statistics: Mapping[str, np.ndarray], covariates: list[str]
) -> dict[str, xr.Dataset]:
    """Return ArviZ's groups for draws given as (chains, draws, parameters)."""
    import xarray as xr

    sample = ("chain", "draw")
    coords = {"chain": np.arange(points.shape[0]), "draw": np.arange(points.shape[1])}
    attrs = {"inference_library": "gslbnn_stan"}
    variables = {name: (sample, points[..., i]) for i, name in enumerate(PARAMETERS)}
    posterior = xr.Dataset(variables, coords, attrs)
    if covariates:
        posterior["beta"] = (*sample, "covariate"), points[..., len(PARAMETERS) :]
        posterior = posterior.assign_coords(covariate=covariates)
    sample_stats = xr.Dataset({n: (sample, v) for n, v in statistics.items()}, coords, attrs)
    return {"posterior": posterior, "sample_stats": sample_stats}
