"""`Fit`: posterior draws, with all that is needed to judge them and to predict."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .data.graph_data import GraphData
from .dpg.covariates import design_matrix
from .errors import InputError, check_between, check_count, warn
from .graphs.pairs import Floats
from .inference.audit import Audit
from .inference.diagnosis import Diagnosis, diagnose, summarise
from .inference.result import Result
from .label_free.inputs import PARTIAL, with_inputs
from .label_free.resemblance import with_resemblance
from .prediction import Prediction
from .predictive.generated import GeneratedLogits, check_predictable
from .predictive.graphwise import GraphwiseLogits, with_own_parameters
from .predictive.indirect import positive_logits, simulated_logits
from .predictive.logits import Logits
from .predictive.resample import resampled_probabilities
from .predictive.shift import check_comparable, shift_warnings
from .predictive.transfer import carry_over
from .spec.parameters import Draws, sample_dataset, sampled_in, scalars_of
from .spec.prior import Prior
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
        The training data. For a fit without labels, the simulations.
    target : GraphData or None
        Your graphs, for a fit without labels or to positives only.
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
        target: GraphData | None = None,
    ) -> None:
        self.target = target
        self._summaries: dict[float, pd.DataFrame] = {}
        self._groups = dict(groups)
        self.data, self.prior, self.specification = data, prior, specification
        self.settings, self.audit, self.versions = settings, audit, versions

    @classmethod
    def from_result(
        cls,
        result: Result,
        data: GraphData,
        prior: Prior,
        specification: Specification,
        target: GraphData | None,
    ) -> Fit:
        """Return the fit that a run of inference gave."""
        draws = result.draws
        groups = {
            "posterior": draws.to_dataset(
                specification.covariate_names,
                [graph.name for graph in data] * specification.varying,
            ),
            "sample_stats": sample_dataset(
                result.statistics, draws.chains, len(draws) // draws.chains
            ),
        }
        return cls(
            groups,
            data=data,
            prior=prior,
            specification=specification,
            settings=result.settings,
            audit=result.audit,
            versions=result.versions,
            target=target,
        )

    def __repr__(self) -> str:
        return f"<Fit by {self.settings.method}: {self.specification}; {self.data.describe()}>"

    @cached_property
    def idata(self) -> Any:
        """The installed ArviZ's container, with `theta`, `delta`, `b` and any `beta`.

        ArviZ's LOO and predictive plots need the further groups that `add_groups` gives it.
        """
        return arviz_compat.container(self._groups)

    @cached_property
    def draws(self) -> Draws:
        """The draws as flat arrays `theta`, `delta`, `b` and `beta`, chain after chain."""
        return Draws.from_variables(sampled_in(self._groups["posterior"]))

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
        if interval not in self._summaries:
            scalars = scalars_of(self._groups["posterior"])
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
        found = diagnose(
            summary[~(extra & undefined)], self._groups["sample_stats"], self.settings, self.audit
        )
        record = self.specification.indirect
        return with_resemblance(found, record) if record and record.gaps else found

    def predict(
        self,
        data: GraphData | None = None,
        *,
        density: tuple[float, float] | None = None,
        degree: tuple[float, float] | None = None,
        interval: float = 0.95,
        resample: int | None = None,
        draws: int | None = None,
    ) -> Prediction:
        """Return every pair's edge probability and its uncertainty.

        Needs no CmdStan, unless the fit's own Stan program changed the likelihood.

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
        resample : int, optional
            Widen `probability_sd` and the interval by the noise of the signals, from so many
            block bootstraps of the observations. 100 is usual.
        draws : int, optional
            Use only about so many of the posterior's draws, which is faster on large graphs.

        Returns
        -------
        Prediction
        """
        own = self.target or self.data
        data = own if data is None else check_graph_data(data)
        check_between("interval", interval, 0, 1)
        check_comparable(self.specification, data)
        belief = density_belief(data, density, degree)
        seen = data if data is self.target else self._as_seen(data)
        for message in shift_warnings(
            own, seen, carried_over=belief is not None or self.specification.varying
        ):
            warn(message)
        with serial_blas():
            logits = self._predictive(
                seen, self.draws.thin(draws and check_count("draws", draws)), belief
            )
            prediction = Prediction(logits, interval=interval, columns=self._columns(seen))
            if resample is not None:
                count, seed = check_count("resample", resample, 10), self.settings.seed
                prediction.widen(resampled_probabilities(data, logits, self._as_seen, count, seed))
        return prediction

    def _columns(self, seen: GraphData) -> dict[str, Floats]:
        if not self.specification.is_label_free:
            return {}
        return {PARTIAL: np.concatenate([graph.covariates[PARTIAL] for graph in seen])}

    def _as_seen(self, data: GraphData) -> GraphData:
        """Return new graphs as the network takes them."""
        with serial_blas():
            return with_inputs(data) if self.specification.is_label_free else data

    def _predictive(
        self, data: GraphData, draws: Draws, belief: tuple[float, float] | None
    ) -> Logits:
        specification = self.specification
        if record := specification.indirect:
            make = simulated_logits if specification.is_label_free else positive_logits
            return make(data, specification, draws, belief or record.belief)
        if belief is None:
            return self.logits(data, draws)
        if (user := specification.program) and not user.same_likelihood:
            raise InputError(
                f"A belief carries the built-in likelihood over, and {user.name} has another. "
                "Leave out --density and --degree."
            )
        return carry_over(self.data, data, specification, draws, belief)

    def logits(self, data: GraphData | None = None, draws: Draws | None = None) -> Logits:
        """Return these graphs' log odds, on demand: by default the training data's."""
        data, draws = self.data if data is None else data, draws or self.draws
        specification = self.specification
        if specification.indirect and data is not self.data:
            return self._predictive(self._as_seen(data), draws, None)
        if specification.program and not specification.program.same_likelihood:
            check_predictable(specification, draws, self.data, data)
            return GeneratedLogits(data, specification, draws, self.prior)
        if specification.varying:
            draws = with_own_parameters(draws, self.data, data, self.settings.seed)
            return GraphwiseLogits(data, specification, draws)
        if self.target and not specification.is_label_free:  # Unlisted pairs are not non-edges.
            return Logits(
                data,
                specification,
                draws,
                design=design_matrix(self.target, specification.covariates),
            )
        return Logits(data, specification, draws)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, atomically, that `load_fit` and ``arviz.from_netcdf`` open.

        The groups are saved as they stand in `idata`, with any that were added or replaced.
        """
        current = arviz_compat.groups_of(self.idata) if "idata" in vars(self) else {}
        write_fit(
            path,
            self._groups | current,
            data=self.data,
            prior=self.prior,
            specification=self.specification,
            settings=self.settings,
            audit=self.audit,
            versions=self.versions,
            target=self.target,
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
