"""`study`: the population network, each subject's pooled graph, and comparisons between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from ..backend.build import builtin_program
from ..backend.methods import Settings, Start, make_settings
from ..data.graph import Graph, pair_count
from ..data.graph_data import GraphData, check_graph_data
from ..data.signals import column_means
from ..data.subjects import column_of, shared_nodes, subject_table
from ..inference.diagnosis import Diagnosis, diagnose, summarise
from ..inference.sampling import run_once, sample
from ..models.fit import Fit
from ..network.parameters import Draws, scalars_of
from ..predictive.prediction import STRENGTHS, PairTable, Prediction, fdr_threshold, with_selection
from ..signals.evidence import has_signals
from ..support import Floats, Ints, arviz_compat
from ..support.errors import (
    InputError,
    check_between,
    counted,
    diverted,
    listing,
    quoted,
    warn,
)
from ..support.parallel import serial_blas, sigterm_unwinds, use_cores
from .changes import cut_into_windows
from .checks import check_fit
from .comparison import SHARED, Comparison
from .design import Design
from .prevalence import Likelihoods, PooledLogits, Ratios

if TYPE_CHECKING:
    import pandas as pd

# Of the fit. Only each pair's mean probability is needed.
_DRAWS = 100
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
        The draws of `mean_prevalence`, `concentration`, any `share_differing`, and each term's
        shares and size of effects.
    """

    def __init__(
        self,
        alone: Prediction,
        groups: dict[str, Ints],
        settings: Settings,
        fdr: float,
        comparison: Comparison | None = None,
    ) -> None:
        self._comparison = comparison
        self.alone, self.groups, self.settings, self.fdr = alone, groups, settings, fdr
        self._ratios, rng = Ratios.of(alone), np.random.default_rng(settings.seed)
        self.warnings: list[str] = []
        self.nodes, unknown = (
            self._ratios.nodes,
            np.full(pair_count(len(self._ratios.nodes)), np.nan),
        )
        group_of = {
            n: g for each in alone.data for n, g in zip(each.nodes, each.groups or (), strict=False)
        }
        node_groups = tuple(map(group_of.get, self.nodes)) if group_of else None
        self.data = GraphData((Graph("study", self.nodes, unknown, unknown, node_groups),))
        self._members = list(groups.values()) or [np.arange(len(alone.data))]
        self._grid = grid = Likelihoods.of(self._ratios, self._members)
        if not grid.observed.any():
            raise InputError("The groups share no pair of nodes. Give the nodes the same names.")
        starts = [Start()] * (settings.chains or 1)
        program, given = builtin_program("study"), grid.stan_data(rng)
        run = sample(lambda tried, *_: run_once(program, given, tried, starts), settings, 0.9)
        scalars = {n: v.ravel() for n, v in run.draws.variables.items() if v.size}
        run, named = replace(run, draws=Draws(scalars, run.draws.chains)), {}
        self._shared, self._own = grid.posterior(scalars)
        if comparison and comparison.terms:
            run = run.joined(comparison.sample(settings))
            named = dict.fromkeys(SHARED, ("term", comparison.labels))
            if groups and (limit := comparison.presence_limit()) is not None:
                self._limit_differences(limit)
        self._groups, self.settings = run.groups(named), run.settings
        self.columns = self._summarise(rng)
        if comparison and comparison.lags:
            population = comparison.population(0)
            self.columns |= {
                name: population[name].to_numpy() for name in ("probability", *STRENGTHS)
            }

    def _limit_differences(self, limit: Floats) -> None:
        """Noise hides edges all over, so presence may differ only where the net strength does."""
        differs = self._own[0].sum(axis=1, keepdims=True)
        kept = np.minimum(1, limit[:, None] / np.maximum(differs, 1e-300))
        self._own = [mass * kept for mass in self._own]
        self._shared *= (1 - differs * kept).clip(0) / self._shared.sum(axis=1, keepdims=True)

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
        comparison = self._comparison
        if comparison and comparison.lags:
            effects = self.lagged.query("selected == 1 and source != target")
            text += f" {counted(len(effects), 'lagged effect')} between nodes are selected."
        if comparison and comparison.changes:
            changes = comparison.changes
            rows = ", ".join(str(self.change_points["row"][cut]) for cut in changes.likeliest)
            text += (
                f" The log Bayes factor for any change is {changes.log_bayes_factor:.1f}. Most "
                f"likely the network {f'changed at row {rows}' if rows else 'did not change'}."
            )
        if comparison and comparison.design.terms and not self.groups:
            counts = self.effects.groupby("term", sort=False)["selected"].sum()
            found = "; ".join(f"{term}: {count:,}" for term, count in counts.items())
            text += f" Pairs affected, at a false discovery rate of {self.fdr:g}: {found}."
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

    def _compared(self, what: str, has: Callable[[Comparison], object], advice: str) -> Comparison:
        if not (self._comparison and has(self._comparison)):
            raise InputError(f"This study has no {what}. {advice}.")
        return self._comparison

    @property
    def _with_lags(self) -> Comparison:
        return self._compared("lags", lambda each: each.lags, "Fit with --no-labels --lags 1")

    @property
    def _with_terms(self) -> Comparison:
        advice = "Give --formula (formula=), and the signals"
        return self._compared("effects", lambda each: each.design.terms or each.changes, advice)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each `term` and pair: its effect on the strength, net of the overall one.

        The columns are `effect`, `effect_low`, `effect_high`, `probability_differs` and `selected`.
        With lags there is a column `lag`, which is 0 for the same-time pairs.
        """
        return self._with_terms.effects(self.fdr)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """A row for each `term`: the evidence that it affects any pair, and its overall effect.

        The columns are `log_bayes_factor`, and `overall_effect`, `overall_low` and `overall_high`
        for the mean absolute strength of the pooled network's edges.
        """
        return self._with_terms.overall()

    @cached_property
    def lagged(self) -> pd.DataFrame:
        """The population's lagged network, with the columns of `Prediction.lagged`."""
        return with_selection(self._with_lags.population(1), self.fdr)

    @cached_property
    def per_graph_lagged(self) -> pd.DataFrame:
        """Each graph's lagged strengths, with intervals, after it has borrowed from the others."""
        return self._with_lags.own(1)

    @cached_property
    def between(self) -> Prediction:
        """The network between the subjects' mean signals, from a fit without labels."""
        from ..models.model import Model

        nodes, places = shared_nodes(data := self.alone.data)
        means = np.full((len(data), len(nodes)), np.nan)
        for row, graph, own in zip(means, data, places, strict=True):
            if (signals := graph.signals) is None:
                raise InputError("The subjects' means need their signals. Give --signals.")
            row[own] = column_means(signals)
        between = GraphData.from_signals(
            means, nodes=nodes, names=["between"], drop_empty=True, trust="all"
        )
        return (
            Model.without_labels(between)
            .fit(seed=self.settings.seed)
            .predict(interval=self.alone.interval)
        )

    @cached_property
    def change_points(self) -> pd.DataFrame:
        """Each window's first `row` and its `time`, and the `probability` of a change there."""
        import pandas as pd

        advice = "Give --window and --change-points (window=, change_points=True)"
        changes = self._compared("change points", lambda each: each.changes, advice).changes
        assert changes
        rows = [
            (int(graph.rows["row"][0]), str(graph.rows["time"][0])) for graph in self.alone.data
        ]
        frame = pd.DataFrame(rows, columns=["row", "time"]).assign(probability=changes.probability)
        frame.attrs["log_bayes_factor"] = float(changes.log_bayes_factor)
        return frame

    @cached_property
    def strengths(self) -> pd.DataFrame:
        """Each graph's own estimate of each same-time strength, with an interval."""
        return self._compared("strengths", bool, "Give --formula or --window").alone()


def study(
    fit: Fit,
    data: GraphData | None = None,
    *,
    subjects: Any = None,
    subject_column: str | None = None,
    contrast: str | None = None,
    formula: str | None = None,
    window: int | None = None,
    change_points: bool = False,
    fdr: float = 0.1,
    interval: float = 0.95,
    density: tuple[float, float] | None = None,
    degree: tuple[float, float] | None = None,
    extrapolate: bool = False,
    draws: int = 500,
    seed: int | None = None,
    cores: int | None = None,
) -> Study:
    """Find what graphs on the same nodes share, and how they differ by group, covariate or time.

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
    formula : str, optional
        A regression of each pair's strength on its columns, such as ``"~ arm * age + (1|person)"``.
    window : int, optional
        Cut each recording into graphs of so many rows. A formula may then use the columns
        ``window``, ``row``, ``time`` and ``recording``.
    change_points : bool
        Find the windows of one recording at which its network changed.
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
    if contrast is not None and (formula is not None or change_points):
        raise InputError("Give --contrast, or else --formula and --change-points.")
    if subjects is not None and contrast is None and formula is None:
        raise InputError("The table of subjects is for a --formula or a --contrast. Give one.")
    if change_points and (window is None or len(graphs) > 1):
        raise InputError("Change points need one recording, and --window ROWS (window=) to cut it.")
    settings, lags = make_settings(seed=seed, warmup=250, draws=draws), fit.specification.lags
    said: list[str] = []
    with use_cores(cores), serial_blas(), sigterm_unwinds(), diverted(on_warning=said.append):
        if window is not None:
            graphs = cut_into_windows(graphs, window)
        graphs = fit._kind.prepared(graphs)
        table, groups, design = subject_table(graphs, subjects, subject_column), {}, None
        if formula is not None:
            design = Design.from_formula(formula, table, graphs)
        elif contrast is not None:
            levels = column_of(table, contrast, [graph.name for graph in graphs])
            groups = two_groups(levels, contrast)
            if all(graph.signals is not None for graph in graphs) and has_signals(graphs):
                design = Design.of(
                    {f"{contrast}[T.{max(groups)}]": np.array(levels) == max(groups)}, len(graphs)
                )
        alone = fit.predict(
            graphs,
            density=density,
            degree=degree,
            interval=interval,
            draws=_DRAWS,
            extrapolate=extrapolate,
        )
        comparison = None
        if len(graphs) > 1 and (design or lags or window):
            comparison = Comparison(graphs, lags, design, change_points, interval)
        result = Study(alone, groups, settings, fdr, comparison)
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
