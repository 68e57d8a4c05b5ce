"""`study`: the population network, each subject's pooled graph, and a contrast of two groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from ..backend.build import builtin_program
from ..backend.methods import Settings, Start, make_settings
from ..data.graph import Graph, pair_count
from ..data.graph_data import GraphData, check_graph_data
from ..data.subjects import column_of, subject_table
from ..inference.diagnosis import Diagnosis, diagnose, summarise
from ..inference.sampling import run_once
from ..models.fit import Fit
from ..network.parameters import Draws, scalars_of
from ..predictive.prediction import PairTable, Prediction, fdr_threshold
from ..support import Ints, arviz_compat
from ..support.errors import (
    InputError,
    check_between,
    diverted,
    listing,
    quoted,
    warn,
)
from ..support.parallel import serial_blas, sigterm_unwinds, use_cores
from .checks import check_fit
from .prevalence import Likelihoods, PooledLogits, Ratios

if TYPE_CHECKING:
    import pandas as pd

# Of the fit. Only each pair's mean probability is needed.
_DRAWS = 320
_LEVELS = (np.arange(200) + 0.5) / 200


class Study(PairTable):
    """The result of `study`. Its arrays hold one value for each pair of `nodes`.

    Attributes
    ----------
    nodes : tuple
        Of all the graphs, in order of first appearance.
    groups : dict
        Each level's graphs, by position. Empty without a contrast.
    columns : dict
        The arrays of `to_frame`, which are also attributes.
    alone : Prediction
        Of each subject by itself.
    warnings : list of str
        About the fit and its predictions.
    idata : InferenceData or DataTree
        The draws of `mean_prevalence`, `concentration` and any `share_differing`.
    """

    def __init__(
        self,
        alone: Prediction,
        groups: dict[str, Ints],
        settings: Settings,
        fdr: float,
    ) -> None:
        self.alone, self.groups, self.settings, self.fdr = alone, groups, settings, fdr
        self._ratios, rng = Ratios.of(alone), np.random.default_rng(settings.seed)
        self.warnings: list[str] = []
        self.nodes, unknown = (
            self._ratios.nodes,
            np.full(pair_count(len(self._ratios.nodes)), np.nan),
        )
        self.data = GraphData((Graph("study", self.nodes, unknown, unknown),))
        self._members = list(groups.values()) or [np.arange(len(alone.data))]
        self._grid = grid = Likelihoods.of(self._ratios, self._members)
        if not grid.observed.any():
            raise InputError("The groups share no pair of nodes. Give the nodes the same names.")
        starts = [Start()] * (settings.chains or 1)
        run = run_once(builtin_program("study"), grid.stan_data(rng), settings, starts)
        scalars = {n: v.ravel() for n, v in run.draws.variables.items() if v.size}
        self._groups = replace(run, draws=Draws(scalars, run.draws.chains)).groups({})
        self._shared, self._own = grid.posterior(scalars)
        self.columns = self._summarise(rng)

    def _summarise(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        grid, tails = self._grid, np.array([1 - self.alone.interval, 1 + self.alone.interval]) / 2
        if not self._own:
            low, high = expit(grid.draw(self._shared, tails)).T
            return {
                "prevalence": grid.mean(self._shared),
                "prevalence_low": low,
                "prevalence_high": high,
            }
        differs, shares = (
            self._own[0].sum(axis=1),
            [len(m) / len(self.alone.data) for m in self._members],
        )
        first, second, shared = (
            rng.permuted(expit(grid.draw(mass, _LEVELS)), axis=1)
            for mass in (*self._own, self._shared)
        )
        apart = differs[:, None] > _LEVELS
        overall = np.where(apart, shares[0] * first + shares[1] * second, shared)
        means = [grid.mean(mass) for mass in self._own]
        low, high = np.quantile(overall, tails, axis=1)
        least, most = np.quantile(apart * (second - first), tails, axis=1)
        return {
            "prevalence": grid.mean(self._shared) + np.dot(shares, means),
            "prevalence_low": low,
            "prevalence_high": high,
            "difference": means[1] - means[0],
            "difference_low": least,
            "difference_high": most,
            "probability_differs": differs,
            "selected": (differs >= fdr_threshold(differs, self.fdr)).astype(int),
        }

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return vars(self)["columns"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __str__(self) -> str:
        text = (
            f"{len(self.alone.data):,} graphs on {len(self.nodes):,} nodes: "
            f"{np.count_nonzero(self.prevalence > 0.5):,} pairs are edges in most of them."
        )
        if self.groups:
            first, second = self.groups
            text += (
                f" {self.selected.sum():,} pairs differ between the groups at a false discovery "
                f"rate of {self.fdr:g}. A difference is {second!r} less {first!r}."
            )
        return text

    def __repr__(self) -> str:
        return f"<Study of {self}>"

    @cached_property
    def idata(self) -> Any:
        """ArviZ's container of the sampled parameters."""
        return arviz_compat.container(self._groups)

    def summary(self) -> pd.DataFrame:
        """Summarise the sampled parameters, as `Fit.summary` does."""
        return summarise(scalars_of(self._groups["posterior"]), "nuts", self.alone.interval)

    def diagnose(self) -> Diagnosis:
        """Return the verdict on the sampler's run."""
        return diagnose(self.summary(), self._groups["sample_stats"], self.settings, None)

    @cached_property
    def prediction(self) -> Prediction:
        """Each subject's probabilities after it has borrowed from the others."""
        rng, group = np.random.default_rng(self.settings.seed), np.zeros(len(self.alone.data), int)
        masses = [self._shared + own for own in self._own] or [self._shared]
        log_odds = np.array([rng.permuted(self._grid.draw(m, _LEVELS), axis=1) for m in masses])
        group[self._members[-1]] = len(masses) - 1
        logits = PooledLogits(self.alone.logits, self._ratios, log_odds, group)
        return Prediction(logits, self.alone.interval)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per pair: `source`, `target`, and the `columns`."""
        return super().to_frame().drop(columns="graph").astype({"source": object, "target": object})

    def to_matrix(self, column: str = "prevalence") -> pd.DataFrame:
        """Return one of the `columns` as a symmetric table, by node name."""
        return self._matrix(0, column)

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.columns


def study(
    fit: Fit,
    data: GraphData | None = None,
    *,
    subjects: Any = None,
    subject_column: str | None = None,
    contrast: str | None = None,
    fdr: float = 0.1,
    interval: float = 0.95,
    density: tuple[float, float] | None = None,
    degree: tuple[float, float] | None = None,
    extrapolate: bool = False,
    draws: int = 500,
    seed: int | None = None,
    cores: int | None = None,
) -> Study:
    """Find what graphs on the same nodes share, and where two groups of them differ.

    Parameters
    ----------
    fit : Fit
        With or without labels.
    data : GraphData, optional
        A graph for each subject; by default those that the fit predicts. Nodes match by name.
    subjects : DataFrame or path, optional
        A row for each subject. Columns of a table split with ``by=`` that are constant within
        graphs need none.
    subject_column : str, optional
        Its column of ids, which are found in the graphs' names, where it cannot be told.
    contrast : str, optional
        Its column of two levels. A difference is the later level, by name, less the earlier.
    fdr : float
        The expected share of `selected` pairs that do not differ.
    interval, density, degree, extrapolate
        As in `Fit.predict`.
    draws : int
        For each of four chains.
    seed : int, optional
        By default the fit's.
    cores : int, optional

    Returns
    -------
    Study
    """
    graphs = check_fit(fit)._kind.graphs if data is None else check_graph_data(data)
    seed, fdr = (
        check_fit(fit).settings.seed if seed is None else seed,
        check_between("fdr", fdr, 0, 1),
    )
    settings, groups = make_settings(seed=seed, warmup=250, draws=draws, adapt_delta=0.9), {}
    table, names = subject_table(graphs, subjects, subject_column), [g.name for g in graphs]
    if contrast is not None:
        groups = two_groups(column_of(table, contrast, names), contrast)
    elif subjects is not None:
        raise InputError("The table of subjects is for a --contrast (contrast=). Name its column.")
    said: list[str] = []
    with use_cores(cores), serial_blas(), sigterm_unwinds(), diverted(on_warning=said.append):
        alone = fit.predict(
            data,
            density=density,
            degree=degree,
            interval=interval,
            draws=_DRAWS,
            extrapolate=extrapolate,
        )
        result = Study(alone, groups, settings, fdr)
    result.warnings += said
    for message in (*result.diagnose().problems, *said):
        warn(message)
    return result


def two_groups(levels: Sequence[str], contrast: str) -> dict[str, Ints]:
    """Return the positions of each level's graphs, in the order of the levels' names."""
    groups: dict[str, Ints] = {
        level: np.flatnonzero(np.array(levels) == level) for level in sorted(set(levels))
    }
    if len(groups) != 2:
        raise InputError(
            f"A contrast needs two levels, and {quoted(contrast)} has {len(groups)}: "
            f"{listing(groups)}. Choose another column, or give only two groups' graphs."
        )
    if lonely := [level for level, members in groups.items() if len(members) < 2]:
        raise InputError(f"The group {quoted(lonely[0])} has one subject. Each needs at least two.")
    return groups
