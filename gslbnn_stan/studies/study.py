"""`study`: the population's network, each subject's pooled graph, and comparisons between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks.predictive import check_fit
from ..data.graph import pair_count
from ..data.graph_data import GraphData, check_graph_data
from ..data.subjects import subject_table
from ..dpg.calibration import density_belief
from ..dpg.prior import Belief
from ..kinds.methods import of_sampling, with_references
from ..model.fit import Fit
from ..model.model import Model
from ..model.prediction import STRENGTHS, PairTable, Prediction, fdr_threshold, with_selection
from ..sampling.diagnosis import Diagnosis, diagnose, summarise
from ..sampling.draws import scalars_of
from ..sampling.methods import Settings, make_settings
from ..signals.evidence import evidence_in, has_signals, with_evidence
from ..support import arviz_compat
from ..support.errors import InputError, check_between, counted, diverted, warn
from ..support.parallel import serial_blas, sigterm_unwinds, use_cores
from .between import between_subjects
from .changes import Changes, find_changes
from .comparison import POPULATION, Comparison
from .design import Design
from .effects import SHARED
from .estimates import Pool, outline_of
from .methods import of_comparison
from .presence import FromPresence, Ratios
from .prevalence import FromStrengths, PooledLogits, Prevalences
from .windows import cut_into_windows, with_slowness_of

if TYPE_CHECKING:
    import pandas as pd

# Of the fit. Only each pair's mean probability is needed.
_DRAWS = 100
# So many graphs tell whether the values are counts.
_GRAPHS_EXAMINED = 9


class Study(PairTable):
    """The result of `study`. Its arrays hold one value for each pair of `nodes`.

    Attributes
    ----------
    graphs : GraphData
        The subjects, samples or windows.
    nodes : tuple
        Of all the graphs, in order of first appearance.
    groups : dict
        Each level's graphs, by position. Empty without a contrast.
    columns : dict
        The arrays of `to_frame`, which are also attributes.
    warnings : list of str
        About the fit and its predictions.
    idata : InferenceData or DataTree
        The draws of the mean network's parameters, and of each term's shares and size of effects.
        A fit with labels adds `mean_prevalence`, `concentration` and any `share_differing`.
    """

    def __init__(
        self,
        fit: Fit,
        given: GraphData,
        graphs: GraphData,
        predict: Callable[[], Prediction],
        comparison: Comparison | None,
        changes: Changes | None,
        contrast: Design | None,
        settings: Settings,
        fdr: float,
        interval: float,
    ) -> None:
        self.graphs = graphs
        self.data = GraphData((outline_of(graphs),))
        self.nodes = self.data.graphs[0].nodes
        self.groups = {level.name: level.members for level in contrast.levels} if contrast else {}
        self.comparison = comparison
        self.changes = changes
        self.settings = settings
        self.fdr = fdr
        self.interval = interval
        self.warnings: list[str] = []
        self._versions = fit.versions
        self._given = given
        self._predict = predict

        groups = list(self.groups.values())
        self._prevalences: Prevalences
        if comparison and not fit.kind.has_labels:
            self._prevalences = FromStrengths(comparison, groups)
            run = comparison.run
        else:
            self._prevalences = presence = FromPresence(self._ratios, groups, settings)
            run = comparison.run.joined(presence.run) if comparison else presence.run
        terms = dict.fromkeys(SHARED, ("term", comparison.labels)) if comparison else {}
        self._groups = run.groups(terms)
        self.settings = run.settings

        self.columns: dict[str, np.ndarray] = self._prevalences.columns(interval)
        if groups:
            differs = self.columns["probability_differs"]
            self.columns["selected"] = np.where(differs >= fdr_threshold(differs, fdr), 1, 0)
        if comparison:
            mean = comparison.networks.to_frame()[: pair_count(len(self.nodes))]
            self.columns |= {name: mean[name].to_numpy() for name in ("probability", *STRENGTHS)}

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return vars(self)["columns"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __str__(self) -> str:
        comparison = self.comparison
        sentences = [f"{len(self.graphs):,} graphs on {len(self.nodes):,} nodes."]
        if comparison:
            edges = np.count_nonzero(self.probability >= fdr_threshold(self.probability, self.fdr))
            sentences.append(f"Their mean network has {counted(int(edges), 'selected edge')}.")
        if not (comparison and comparison.design.has_samples):
            common = int(np.count_nonzero(self.prevalence > 0.5))
            sentences.append(f"Most of them have an edge at {counted(common, 'pair')}.")
        if self.groups:
            first, second = self.groups
            sentences.append(
                f"{self.selected.sum():,} pairs differ between the groups at a false discovery "
                f"rate of {self.fdr:g}. A difference is {second!r} less {first!r}."
            )
        if comparison and comparison.pool.lags:
            effects = self.lagged.query("selected == 1 and source != target")
            sentences.append(f"Between nodes, it selects {counted(len(effects), 'lagged effect')}.")
        if self.changes:
            sentences.append(self._about_changes(self.changes))
        if comparison and comparison.terms and not self.groups:
            counts = self.effects.groupby("term", sort=False)["selected"].sum()
            found = "; ".join(f"{term}: {count:,}" for term, count in counts.items())
            sentences.append(f"Pairs affected, at a false discovery rate of {self.fdr:g}: {found}.")
        return " ".join(sentences)

    def _about_changes(self, changes: Changes) -> str:
        table = self.change_points.iloc[list(changes.likeliest)]
        found = [f"row {row.row} ({row.probability:.2f})" for row in table.itertuples()]
        where = f"A change is likely at or beside {', '.join(found)}."
        return (
            f"The log Bayes factor for any change is {changes.log_bayes_factor:.1f}. "
            f"{where if found else 'No window is likely to begin one.'} In one window a strength "
            f"has a standard error of {changes.standard_error:.2g}, so a smaller change must last "
            "longer or reach many pairs. Take a --window of at most half the briefest episode that "
            "you look for."
        )

    def __repr__(self) -> str:
        return f"<Study of {self}>"

    @cached_property
    def idata(self) -> Any:
        """ArviZ's container of the sampled parameters."""
        return arviz_compat.container(self._groups)

    def summary(self) -> pd.DataFrame:
        """Summarise the sampled parameters, as `Fit.summary` does."""
        return summarise(scalars_of(self._groups["posterior"]), "nuts", self.interval)

    def diagnose(self) -> Diagnosis:
        """Return the verdict on the sampler's run."""
        audit = self.comparison.audit if self.comparison else None
        return diagnose(self.summary(), self._groups["sample_stats"], self.settings, audit)

    @property
    def methods(self) -> str:
        """A paragraph for a paper, with its references. It needs a study of signals."""
        sampling = of_sampling(self.settings, self.diagnose(), self._versions)
        return with_references([*of_comparison(self._of_signals, self.fdr), *sampling])

    @cached_property
    def alone(self) -> Prediction:
        """The prediction of each subject by itself."""
        return self._predict()

    @cached_property
    def _ratios(self) -> Ratios:
        return Ratios.of(self.alone)

    @cached_property
    def prediction(self) -> Prediction:
        """Each subject's probabilities after it has borrowed from the others."""
        log_ratios = np.concatenate(self._ratios.log_ratios)
        pairs = np.concatenate(self._ratios.pairs)
        logits = PooledLogits(self.alone.logits, log_ratios, pairs, self._prevalences)
        return Prediction(logits, self.interval)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per pair: `source`, `target`, and the `columns`."""
        return super().to_frame().drop(columns="graph").astype({"source": object, "target": object})

    def to_matrix(self, column: str = "prevalence") -> pd.DataFrame:
        """Return one of the `columns` as a symmetric table, by node name."""
        return self._matrix(0, column)

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.columns

    @property
    def _of_signals(self) -> Comparison:
        if not self.comparison:
            raise InputError("This study has no strengths, which need the signals. Give --signals.")
        return self.comparison

    @property
    def _with_lags(self) -> Comparison:
        if not self._of_signals.pool.lags:
            raise InputError("This study has no lags. Fit with --no-labels --lags 1.")
        return self._of_signals

    @property
    def _with_terms(self) -> Comparison:
        if not (self._of_signals.terms or self.changes):
            raise InputError("This study has no effects. Give --formula (formula=).")
        return self._of_signals

    @property
    def population(self) -> Prediction:
        """The mean network and then each level's, as graphs for the plots of a prediction."""
        return self._of_signals.networks

    def _by_level(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a table of the `population` with a `factor` and a `level` for its `graph`."""
        levels = self._of_signals.design.levels
        names = [graph.name for graph in self.population.data]
        frame = frame.copy()
        places = frame.pop("graph").astype(object).map(names.index).to_numpy()
        frame.insert(0, "factor", np.array(["", *(v.factor for v in levels)], object)[places])
        frame.insert(1, "level", np.array([POPULATION, *(v.name for v in levels)], object)[places])
        return frame

    @cached_property
    def networks(self) -> pd.DataFrame:
        """A row for each `factor`, `level` and pair, at the means of the other terms.

        The columns are `probability`, `strength`, `strength_low` and `strength_high`.
        """
        if not self._of_signals.design.levels:
            raise InputError("This study has no groups. Give --contrast, or a factor in --formula.")
        frame = self.population.to_frame()[["graph", "source", "target", "probability", *STRENGTHS]]
        return self._by_level(frame[pair_count(len(self.nodes)) :].reset_index(drop=True))

    @cached_property
    def centrality(self) -> pd.DataFrame:
        """That of `Prediction`, by `factor` and `level`. The first level is the population."""
        return self._by_level(self.population.centrality)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each `term` and pair: its effect on the strength.

        The columns are `effect`, `effect_low`, `effect_high`, `probability_differs` and `selected`,
        and the unshrunk `estimate` with its `standard_error`. With lags there is a column `lag`,
        which is 0 for the same-time pairs.
        """
        return self._with_terms.effects(self.fdr)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """A row for each `term`: the evidence that it affects any pair, and its overall effect.

        The columns are `log_bayes_factor` and the permutation `p_value`, and `overall_effect`,
        `overall_low` and `overall_high` for the mean absolute strength of the pooled edges.
        """
        with serial_blas():
            return self._with_terms.overall()

    @cached_property
    def lagged(self) -> pd.DataFrame:
        """The population's lagged network, with the columns of `Prediction.lagged`."""
        frame = self._with_lags.networks.lagged
        own = frame[frame["graph"] == POPULATION].drop(columns="graph")
        return with_selection(own, self.fdr)

    @cached_property
    def per_graph_lagged(self) -> pd.DataFrame:
        """Each graph's lagged strengths, with intervals, after it has borrowed from the others."""
        return self._with_lags.pooled_lagged()

    @cached_property
    def between(self) -> Prediction:
        """The network between the subjects' mean signals, net of the means' own errors."""
        data = between_subjects(self._given, self.data.graphs[0])
        fit = Model.without_labels(data).fit(seed=self.settings.seed)
        return fit.predict(interval=self.interval)

    @cached_property
    def change_points(self) -> pd.DataFrame:
        """Each window's first `row` and its `time`, and the `probability` of a change there."""
        import pandas as pd

        if not self.changes:
            raise InputError(
                "This study has no change points. Give --window and --change-points (window=, "
                "change_points=True)."
            )
        rows = [(int(graph.rows["row"][0]), str(graph.rows["time"][0])) for graph in self.graphs]
        frame = pd.DataFrame(rows, columns=["row", "time"])
        frame["probability"] = self.changes.probability
        frame.attrs["log_bayes_factor"] = float(self.changes.log_bayes_factor)
        return frame

    @cached_property
    def strengths(self) -> pd.DataFrame:
        """Each graph's own estimate of each same-time strength, with an interval."""
        return self._of_signals.own_strengths()


def study(
    fit: Fit,
    data: GraphData | None = None,
    *,
    distances: Any = None,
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
    distances : optional
        As in `Fit.predict`.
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
    given = check_fit(fit).kind.graphs if data is None else check_graph_data(data)
    settings = make_settings(
        seed=fit.settings.seed if seed is None else seed, warmup=250, draws=draws
    )
    check_between("fdr", fdr, 0, 1)
    check_between("interval", interval, 0, 1)
    if contrast is not None and (formula is not None or change_points):
        raise InputError("Give --contrast, or else --formula and --change-points.")
    if subjects is not None and contrast is None and formula is None:
        raise InputError("The table of subjects is for a --formula or a --contrast. Give one.")
    if change_points and (window is None or len(given) > 1):
        raise InputError("Change points need one recording, and --window ROWS (window=) to cut it.")
    if len(given) < 2 and window is None:
        raise InputError("A study needs several graphs, one for each subject or period.")
    said: list[str] = []
    with use_cores(cores), serial_blas(), sigterm_unwinds(), diverted(on_warning=said.append):
        if not fit.diagnose():
            warn(f"The fit failed its diagnostics. {' '.join(fit.diagnose().problems)}")
        whole = fit.kind.prepared(fit.kind.with_distances(given, distances))
        graphs = whole if window is None else cut_into_windows(whole, window)
        table = subject_table(graphs, subjects, subject_column)
        groups = None if contrast is None else Design.of_contrast(contrast, table, graphs)
        design = groups if formula is None else Design.from_formula(formula, table, graphs)
        comparison = changes = None
        if has_signals(graphs):
            pool = _pool(fit, whole, graphs)
            estimates = pool.estimates(pool.recordings, "Estimating each graph")
            if window is not None:
                scored = with_evidence(whole, pool.factors, pool.lags)
                estimates[0] = with_slowness_of(scored, pool, estimates[0])
            changes = find_changes(estimates) if change_points else None
            cuts = (0, *changes.likeliest) if changes else ()
            starts = {cut: graphs.graphs[cut].rows["row"][0] for cut in cuts}
            design = design or Design.of_stretches(starts, len(graphs))
            belief = Belief(density_belief(graphs, density, degree))
            comparison = Comparison(pool, estimates, design, belief, settings, interval)
            said += comparison.audit.warnings
            comparison.audit = replace(comparison.audit, warnings=())
        elif formula is not None:
            raise InputError("Strengths are compared from the signals. Give them, with --signals.")
        options: dict[str, Any] = {"density": density, "degree": degree, "extrapolate": extrapolate}
        predict = partial(fit.predict, graphs, interval=interval, draws=_DRAWS, **options)
        result = Study(
            fit, given, graphs, predict, comparison, changes, groups, settings, fdr, interval
        )
    result.warnings += dict.fromkeys(said)
    for message in (*result.diagnose().problems, *result.warnings):
        warn(message)
    return result


def _pool(fit: Fit, whole: GraphData, graphs: GraphData) -> Pool:
    """Pool the graphs. They are read as counts if most of the whole recordings are."""
    factors = fit.specification.factors
    lags = fit.specification.lags
    examined = evidence_in(with_evidence(whole[:_GRAPHS_EXAMINED], factors, lags))
    as_counts = np.mean([each.sample.are_counts for each in examined]) > 0.5
    return Pool(graphs, factors, lags, bool(as_counts))
