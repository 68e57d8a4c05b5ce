"""One self-contained HTML page about a fit, with the verdict first."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..checks.cross_validation import loo, quick_elpd
from ..checks.decisions import rank_unknown_pairs, select_edges
from ..checks.predictive import STATISTICS, PredictiveCheck, check_fit, posterior_check, prior_check
from ..checks.sensitivity import prior_sensitivity
from ..data.graph_data import GraphData
from ..model.prediction import Prediction
from ..model.scores import classification_scores
from ..sampling.draws import PARAMETERS, without_graphs
from ..studies.study import Study
from ..support.errors import InputError, diverted
from ..support.files import PathLike
from ..support.parallel import tracked
from .checks import draw_correlations, plot_chains, plot_check, plot_prior, plot_spread
from .figures import check_report_path
from .network import plot_network
from .page import image, markup, paragraph, picture, section, table, write_page
from .predictions import (
    plot_distance_prior,
    plot_prediction,
    plot_reliability,
    plot_uncertainty,
    plot_z_scores,
)
from .strengths import plot_centrality, plot_edge_intervals, plot_evidence, plot_strengths
from .study_report import lagged_section, write_study_report

if TYPE_CHECKING:
    from ..model.fit import Fit

_ROWS = 10
_FDR = 0.1
_EXTREME = 0.01
# Budgets that keep the report of a large fit to about a minute.
_REPLICATED_PAIRS = 10**8
_PRIOR_REPLICATED_PAIRS = 10**7
_MOST_LOO_PAIRS = 50_000
_MOST_SIMULATED_PAIRS = 5_000_000


def write_report(
    fit: Fit | Study,
    path: PathLike,
    *,
    data: GraphData | None = None,
    graph: int | str | None = None,
) -> None:
    """Write a fit's verdict, checks and pictures as one HTML file. Needs no CmdStan.

    A part that does not apply, such as chains for an approximation, says so in its place.

    Parameters
    ----------
    fit : Fit or Study
    path : path
        Ending in ``.html``.
    data : GraphData, optional
        Graphs to show predictions of, and to score if they have labels. By default the training
        graphs, whose scores flatter the fit.
    graph : int or str, optional
        The one to draw. By default the first that has labels.
    """
    check_report_path(path)
    if isinstance(fit, Study):
        write_study_report(fit, path)
        return
    report = _Report(check_fit(fit), data, graph)
    own = fit.kind.graphs
    (data or own).locate(graph or 0)
    if data is not None:  # Graphs that cannot be predicted are an error, not a missing part.
        _ = report.prediction
    parts = {
        "Strongest edges": report.strongest,
        "Strengths": report.strengths,
        "Lagged network": report.lagged,
        "Distances": report.distances,
        "Z scores": report.z_scores,
        "Parameters": report.parameters,
        "Each graph's parameters": report.spread,
        "Predictions": report.predictions,
        "Pairs to label next": report.to_label,
        "Scores": report.scores,
        "Correlations": report.correlations,
        "Posterior check": report.posterior,
        "Cross-validation": report.cross_validation,
        "Prior": report.prior,
        "Sensitivity to the prior": report.sensitivity,
        "Chains": report.chains,
        "Methods": report.methods,
        "How it was fitted": report.provenance,
    }
    titles = tracked(fit.kind.sections, "Writing the report")
    written = {title: section(parts[title]) for title in titles}
    sections = {title: part for title, part in written.items() if part}
    cautions = (*own.warnings, *report.findings)
    write_page(path, f"gslbnn report: {own.describe()}", fit.diagnose(), cautions, sections)


class _Report:
    """Each public method yields the markup of one section."""

    def __init__(self, fit: Fit, data: GraphData | None, graph: int | str | None) -> None:
        self.fit = fit
        self.given = data
        self.graph = graph
        #: What the sections found that belongs beside the verdict.
        self.findings: list[str] = []

    @cached_property
    def prediction(self) -> Prediction:
        with diverted(on_warning=self.findings.append):
            return self.fit.predict(self.given)

    @property
    def _whose(self) -> str:
        own = "training graphs" if self._is_training else "fitted graphs"
        return own if self.given is None else "graphs given for this report"

    def _flag(self, text: str) -> str:
        self.findings.append(text)
        return markup().warning(text)

    def _replicates(self, budget: int, data: GraphData, function: str) -> int:
        if len(data.distances) > _MOST_SIMULATED_PAIRS:
            raise InputError(
                f"Simulating so many pairs takes minutes. Call {function}(fit, draws=40) in Python."
            )
        return int(np.clip(budget // len(data.distances), 40, 500))

    def _check(self, check: PredictiveCheck) -> Iterator[str]:
        yield picture(
            lambda figure: plot_check(check, ax=figure.subplots(1, 3)),
            (11, 3.2),
            f"Density, degrees and triangles of {check.kind} replicates and of the labels",
        )
        yield table(check.summary().rename(index=STATISTICS))

    def parameters(self) -> Iterator[str]:
        interval = "" if self.fit.settings.method == "map" else " Low to high is a 95% interval."
        yield paragraph(f"{self.fit.kind.reading}{interval}")
        yield table(without_graphs(self.fit.summary()))

    def spread(self) -> Iterator[str]:
        yield picture(
            lambda figure: plot_spread(self.fit, ax=figure.subplots(1, 3)),
            (11, 5),
            "Each graph's own theta, delta and b",
            names=True,
        )

    def strongest(self) -> Iterator[str]:
        prediction = self.prediction
        # Where only edges are labelled, those are known already and so are ranked last.
        eligible = (prediction.data.labels != 1) | (prediction.data.labels == 0).any()
        selected = select_edges(prediction, fdr=_FDR)
        yield paragraph(
            f"At a false discovery rate of {_FDR}, {selected.sum():,} of {len(selected):,} pairs "
            f"are selected. These are the likeliest edges{'' if eligible.all() else ' not listed'}:"
        )
        # Many probabilities round to 1, so the evidence breaks their ties.
        evidence = prediction.columns.get("log_bayes_factor", prediction.probability)
        best = np.lexsort((-evidence, -prediction.probability.round(6) * eligible))[: 2 * _ROWS]
        shown = {"probability": prediction.probability} | prediction.columns
        rows = prediction.data.pair_frame(best).assign(**{n: v[best] for n, v in shown.items()})
        yield table(rows, index=False)

    def distances(self) -> Iterator[str]:
        yield paragraph(
            "The network turns distances into each pair's prior. It gives every node some near "
            "neighbours, so the prior varies at one distance. "
            + " ".join(self.fit.kind.remarks(self.fit.draws)[1:])
        )
        yield picture(
            lambda figure: plot_distance_prior(self.prediction, ax=figure.subplots()),
            (8, 4.5),
            "The prior and the posterior probability of each pair, against its distance",
        )

    def z_scores(self) -> Iterator[str]:
        if "z" not in self.prediction.columns:
            return
        yield paragraph(
            "Each pair's z score is its estimated partial correlation over its standard error. The "
            "fitted spike and slab together should follow the histogram."
        )
        yield picture(
            lambda figure: plot_z_scores(self.prediction, ax=figure.subplots(1, 2)),
            (11, 3.9),
            "The z scores against the fitted spike and slab, and the probability at each",
        )

    def predictions(self) -> Iterator[str]:
        prediction = self.prediction
        data = self.prediction.data
        index = next(iter(data.labelled_graphs), 0) if self.graph is None else self.graph
        yield paragraph(
            f"The pictures show graph {prediction.locate(index)[0].name!r}, of the {self._whose}."
        )
        yield picture(
            lambda figure: plot_prediction(prediction, index, ax=figure.subplots(1, 3)),
            (13, 4.8),
            "Matrices of the labels, the predictive mean and the predictive standard deviation",
            names=True,
        )
        yield picture(
            lambda figure: plot_network(prediction, index, ax=figure.subplots()),
            (8, 6),
            "The network, with edges shaded by probability",
            names=True,
        )

    def to_label(self) -> Iterator[str]:
        prediction = self.prediction
        if np.isnan(prediction.data.labels).any():
            by = "entropy" if self.fit.settings.method == "map" else "information"
            yield paragraph(f"The unknown pairs most worth labelling next, by {by}:")
            yield table(rank_unknown_pairs(prediction, by=by, top=_ROWS), index=False)

    def scores(self) -> Iterator[str]:
        import pandas as pd

        prediction = self.prediction
        data = self.prediction.data
        if not (data.labels == 0).any():
            return
        scores = pd.DataFrame({"value": prediction.score()})
        flatter = " The fit has seen these labels, so they flatter it." if self._is_training else ""
        if self._is_training and len(self.fit.draws) > 1:
            elpd = quick_elpd(self.fit)
            labels = data.labels[data.labelled_pairs]
            left_out = classification_scores(np.abs(1 - labels - np.exp(elpd)), labels)
            scores = scores.rename(columns={"value": "on the training labels"})
            scores.insert(
                0, "cross-validated", pd.Series(left_out | {"nll_per_pair": -elpd.mean()})
            )
            flatter = " Cross-validation leaves out one label at a time."
        yield paragraph(f"Over the labelled pairs of the {self._whose}.{flatter}")
        yield table(scores)
        yield picture(
            lambda figure: (
                plot_reliability(prediction, ax=figure.add_subplot(121)),
                plot_uncertainty(prediction, ax=figure.add_subplot(122)),
            ),
            (10, 3.8),
            "Reliability diagram, and error against uncertainty",
        )
        miss = np.nan_to_num(np.abs(data.labels - prediction.probability), copy=False, nan=-1)
        count = min(_ROWS, len(miss))
        cut = max(0, np.partition(miss, -count)[-count])
        worst = np.flatnonzero(miss >= cut)
        worst = worst[np.argsort(-miss[worst], kind="stable")[:_ROWS]]
        rows = data.pair_frame(worst)
        rows = rows.assign(label=data.labels[worst], probability=prediction.probability[worst])
        tied = int(np.count_nonzero(np.abs(miss - miss[worst[-1]]) <= 1e-12))
        ties = (
            f" ({tied:,} labels tie with the last one shown, so the choice among them is arbitrary)"
        )
        yield paragraph(
            "The labels that the fit expects least, which are worth a second look"
            f"{ties if tied > 1 else ''}:"
        )
        yield table(rows, index=False)

    def posterior(self) -> Iterator[str]:
        held_out = self.given if self.fit.kind.learns_own_labels else None
        data = held_out if held_out and held_out.labelled_graphs else self.fit.data
        draws = self._replicates(_REPLICATED_PAIRS, data, "posterior_check")
        check = posterior_check(self.fit, data, draws=draws, seed=self.fit.settings.seed)
        whose = self._whose if data is self.given else "training graphs"
        observed = self.fit.kind.observations
        yield paragraph(
            f"The {observed} of the {whose}, against {draws} sets simulated from the fit. A "
            "p-value near 0 or 1 marks a feature that the model does not reproduce."
        )
        p_value = check.summary()["p_value"].drop("mean_degree")
        missed = p_value.index[np.minimum(p_value, 1 - p_value) < _EXTREME]
        if len(missed):
            yield self._flag(
                f"Simulated graphs differ from the {observed} in: "
                f"{', '.join(STATISTICS[name].lower() for name in missed)}. Take care with "
                "intervals for features of whole graphs."
            )
        yield from self._check(check)
        if check.by_graph is not None and len(check.by_graph) > 1:
            oddest = (check.by_graph["p_value"] - 0.5).abs().nlargest(_ROWS // 2).index
            yield paragraph(f"{str(check).splitlines()[-1]} These fit worst:")
            yield table(check.by_graph.loc[oddest])

    def correlations(self) -> Iterator[str]:
        check = posterior_check(self.fit, self._one_graph.data, draws=400, seed=0)
        pairs = check.correlations()
        missed = ~pairs["observed"].between(pairs["low"], pairs["high"])
        yield paragraph(
            "The correlations of the nodes' normal scores, against those of recordings simulated "
            f"from the fit. {missed.sum():,} of {len(pairs):,} lie outside their 95% intervals. "
            "Many more than a twentieth would mean that the network misses some of the dependence."
        )
        yield picture(
            lambda figure: draw_correlations(figure.subplots(), pairs),
            (6, 5),
            "Replicated against observed correlations",
        )

    def methods(self) -> Iterator[str]:
        yield from map(paragraph, self.fit.summary(methods=True).split("\n\n"))

    def cross_validation(self) -> Iterator[str]:
        data = self.fit.kind.observed
        if self.fit.kind.loo_unit(None) == "pair" and len(data.labelled_pairs) > _MOST_LOO_PAIRS:
            raise InputError("PSIS-LOO of so many pairs can take minutes. Call loo(fit) in Python.")
        result = loo(self.fit, refits=0)
        yield paragraph(
            f"{str(result).splitlines()[0]}. The elpd is the log probability of observations that "
            "were left out: among fits to the same ones, higher is better."
        )
        yield from map(markup().warning, result.warnings)
        yield paragraph(f"The {result.by}s that are predicted worst:")
        yield table(result.pointwise.nsmallest(_ROWS // 2, "elpd"), index=False)

    def prior(self) -> Iterator[str]:
        fit = self.fit
        draws = self._replicates(_PRIOR_REPLICATED_PAIRS, fit.data, "prior_check")
        drawn = picture(
            lambda figure: plot_prior(fit, ax=figure.subplots(1, 2)),
            (11, 3.9),
            "Density and edge weights against theta, with the belief and the prior",
        )
        yield paragraph(f"{fit.prior}.") + drawn
        yield paragraph(
            f"The training labels, against {draws} sets simulated from the prior alone. These "
            "should cover all that was plausible beforehand."
        )
        yield from self._check(prior_check(fit, draws=draws, seed=fit.settings.seed))

    def sensitivity(self) -> Iterator[str]:
        sensitivity = prior_sensitivity(self.fit)
        yield paragraph(
            "How far each parameter moves when the prior or the likelihood is given a little more "
            "or less weight. Below 0.05 is negligible."
        )
        # A covariate's prior is meant to prevail when the labels say little.
        verdicts = sensitivity["diagnosis"]
        if led := [name for name in PARAMETERS if verdicts.get(name) == "prior dominates"]:
            yield self._flag(f"The prior, more than the labels, determines {', '.join(led)}.")
        yield table(sensitivity)

    def chains(self) -> Iterator[str]:
        import matplotlib.pyplot as plt

        readings = {
            "pair": "The parameters' joint posterior. Strong correlations are normal here.",
            "trace": "Traces. The chains should overlap, and none should drift or stick.",
            "rank": "Ranks among all the draws. Each chain's should be close to uniform.",
        }
        for kind, reading in readings.items():
            figure = plot_chains(self.fit, kind=kind)
            try:
                yield paragraph(reading) + image(figure, f"ArviZ's {kind} plot")
            finally:
                plt.close(figure)

    def provenance(self) -> Iterator[str]:
        fit = self.fit
        model, evaluation = self.fit.kind.describe(self.fit.settings, self.fit.audit)
        settings = {name: value for name, value in vars(fit.settings).items() if value is not None}
        entries = {
            "Data": fit.kind.graphs.describe(),
            "Distances": fit.kind.graphs.preprocessing or "given ready-made",
            "Model": model,
            "Prior": fit.prior,
            "Evaluation": evaluation,
            "Settings": ", ".join(f"{name} {value}" for name, value in settings.items()),
            "Software": ", ".join(f"{name} {value}" for name, value in fit.versions.items()),
        }
        yield markup().definitions(entries)
        yield from map(paragraph, fit.kind.graphs.notes)

    @property
    def _is_training(self) -> bool:
        return self.given is None and self.fit.kind.learns_own_labels

    @cached_property
    def _one_graph(self) -> Prediction:
        """The graph that is drawn. The other graphs' strengths would take long."""
        data = self.prediction.data
        if len(data) == 1:
            return self.prediction
        return self.fit.predict(data[data.graphs.index(self.prediction.locate(self.graph or 0)[0])])

    def strengths(self) -> Iterator[str]:
        if not self.prediction.has_strengths:
            return
        prediction = self._one_graph
        [chosen] = prediction.data
        measures = ["strength", "expected_influence", "predictability"]
        if chosen.groups:
            measures.append("bridge_strength")
        yield paragraph(
            f"These are of graph {chosen.name!r}. A strength is the posterior mean of a partial "
            "correlation, with a negligible one counted as zero. "
            + " ".join(self.fit.kind.remarks(self.fit.draws))
        )
        yield picture(
            lambda figure: plot_strengths(prediction, ax=figure.subplots()),
            (8, 7.5),
            "The signed network",
            names=True,
        )
        yield paragraph(
            "A Bayes factor can show that an edge is absent, as well as that it is present. A pair "
            "that is undecided needs more observations."
        )
        yield picture(
            lambda figure: (
                plot_evidence(prediction, ax=figure.add_subplot(1, 5, (1, 3))),
                plot_edge_intervals(prediction, ax=figure.add_subplot(1, 5, (4, 5))),
            ),
            (12, 7),
            "The evidence on each pair, and the strongest edges' intervals",
            names=True,
        )
        yield picture(
            lambda figure: plot_centrality(
                prediction, measures=measures, ax=figure.subplots(1, len(measures))
            ),
            (12, 6),
            "The nodes' centralities, with intervals",
            names=True,
        )

    def lagged(self) -> Iterator[str]:
        yield from lagged_section(self.prediction, self.graph or 0)
