"""One self-contained HTML page about a fit, with the verdict first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data.graph_data import GraphData
from ..prediction import Prediction, locate_graph
from ..spec.parameters import PARAMETERS, without_graphs
from ..studies.study import Study
from ..support.errors import InputError, diverted
from ..support.files import PathLike, check_writable
from ..support.progress import tracked
from ..workflow.checks import STATISTICS, PredictiveCheck, posterior_check, prior_check
from ..workflow.cross_validation import loo, loo_unit
from ..workflow.decisions import rank_unknown_pairs, select_edges
from ..workflow.draws import check_fit, labelled_graphs, labelled_pairs
from ..workflow.sensitivity import prior_sensitivity
from . import markup
from .checks import plot_chains, plot_check, plot_prior
from .matrices import plot_prediction
from .network import plot_network
from .scores import plot_reliability, plot_uncertainty
from .studies import plot_spread
from .study_report import write_study_report
from .z_scores import plot_z_scores

if TYPE_CHECKING:
    from ..fit import Fit

_ROWS, _FDR = 10, 0.1
_EXTREME = 0.01
# Budgets that keep the report of a large fit to about a minute.
_REPLICATED_PAIRS, _PRIOR_REPLICATED_PAIRS, _MOST_LOO_PAIRS = 10**8, 10**7, 50_000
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
    own = fit.target or fit.data
    locate_graph(data or own, graph or 0)
    if data is not None:  # Graphs that cannot be predicted are an error, not a missing part.
        _ = report.prediction
    parts = {
        "Parameters": report.parameters,
        "Predictions": report.predictions,
        "Scores": report.scores,
        "Posterior check": report.posterior,
        "Cross-validation": report.cross_validation,
        "Prior": report.prior,
        "Sensitivity to the prior": report.sensitivity,
        "Chains": report.chains,
        "How it was fitted": report.provenance,
    }
    if fit.target:  # It has seen no non-edge of the user's, and its prior has no theta to draw.
        lead = {"Strongest edges": report.strongest, "Predictions": parts.pop("Predictions")}
        if fit.specification.uses_signals:
            lead["Z scores"] = report.z_scores
        if not ((data or own).labels == 0).any():
            del parts["Scores"]
        del parts["Prior"]
        parts = lead | parts
    sections = {title: _section(parts[title]) for title in tracked(parts, "Writing the report")}
    cautions = (*own.warnings, *report.findings)
    markup.write_page(path, f"gslbnn report: {own.describe()}", fit.diagnose(), cautions, sections)


def check_report_path(path: PathLike) -> None:
    """Refuse a path that is not an HTML file's, or cannot be written."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is an HTML page. End {path} in .html.")
    check_writable(path)


def _section(write: Callable[[], Iterator[str]]) -> list[str]:
    """Return a section's markup, with the reason for any part that a tool refused."""
    parts = []
    # The page itself says all that the warnings would.
    with diverted(on_warning=lambda _: None):
        try:
            for part in write():
                parts.append(part)
        except InputError as error:
            parts.append(markup.paragraph(f"Not shown: {error}"))
    return parts


class _Report:
    """Each public method yields the markup of one section."""

    def __init__(self, fit: Fit, data: GraphData | None, graph: int | str | None) -> None:
        self.fit, self.given, self.graph = fit, data, graph
        #: What the sections found that belongs beside the verdict.
        self.findings: list[str] = []

    @cached_property
    def prediction(self) -> Prediction:
        with diverted(on_warning=self.findings.append):
            return self.fit.predict(self.given)

    @cached_property
    def _whose(self) -> str:
        return (
            "fitted graphs"
            if self.fit.target and self.given is None
            else "training graphs"
            if self.given is None
            else "graphs given for this report"
        )

    def _flag(self, text: str) -> str:
        self.findings.append(text)
        return markup.warning(text)

    def _replicates(self, budget: int, data: GraphData, function: str) -> int:
        if len(data.distances) > _MOST_SIMULATED_PAIRS:
            raise InputError(
                f"Simulating so many pairs takes minutes. Call {function}(fit, draws=40) in Python."
            )
        return int(np.clip(budget // len(data.distances), 40, 500))

    def _check(self, check: PredictiveCheck) -> Iterator[str]:
        yield markup.picture(
            lambda figure: plot_check(check, ax=figure.subplots(1, 3)),
            (11, 3.2),
            f"Density, degrees and triangles of {check.kind} replicates and of the labels",
        )
        yield markup.table(check.summary().rename(index=STATISTICS))

    def parameters(self) -> Iterator[str]:
        interval = "" if self.fit.settings.method == "map" else " Low to high is a 95% interval."
        yield markup.paragraph(f"{self.fit._kind.reading}{interval}")
        yield markup.table(without_graphs(self.fit.summary()))
        if self.fit.specification.varying:
            yield markup.picture(
                lambda figure: plot_spread(self.fit, ax=figure.subplots(1, 3)),
                (11, 5),
                "Each graph's own theta, delta and b",
                names=True,
            )

    def strongest(self) -> Iterator[str]:
        prediction = self.prediction
        unknown = (prediction.data.labels != 1) | (prediction.data.labels == 0).any()
        selected = select_edges(prediction, fdr=_FDR)
        yield markup.paragraph(
            f"At a false discovery rate of {_FDR}, {selected.sum():,} of {len(selected):,} pairs "
            f"are selected. These are the likeliest edges{'' if unknown.all() else ' not listed'}:"
        )
        # Many probabilities round to 1, so the evidence breaks their ties.
        evidence = prediction.columns.get("log_bayes_factor", prediction.probability)
        best = np.lexsort((-evidence, -prediction.probability.round(6) * unknown))[: 2 * _ROWS]
        shown = {"probability": prediction.probability} | prediction.columns
        rows = prediction.data.pair_frame(best).assign(**{n: v[best] for n, v in shown.items()})
        yield markup.table(rows, index=False)

    def z_scores(self) -> Iterator[str]:
        yield markup.paragraph(
            "Each pair's z score is that of its partial correlation, given the likely neighbours "
            "of its ends. The fitted null and slab together should follow the histogram."
        )
        yield markup.picture(
            lambda figure: plot_z_scores(self.prediction, ax=figure.subplots(1, 2)),
            (11, 3.9),
            "The z scores against the fitted null and slab, and the probability at each",
        )

    def predictions(self) -> Iterator[str]:
        prediction, data = self.prediction, self.prediction.data
        index = next(iter(labelled_graphs(data)), 0) if self.graph is None else self.graph
        yield markup.paragraph(
            f"The pictures show graph {prediction.locate(index)[0].name!r}, of the {self._whose}."
        )
        yield markup.picture(
            lambda figure: plot_prediction(prediction, index, ax=figure.subplots(1, 3)),
            (13, 4.8),
            "Matrices of the labels, the predictive mean and the predictive standard deviation",
            names=True,
        )
        yield markup.picture(
            lambda figure: plot_network(prediction, index, ax=figure.subplots()),
            (8, 6),
            "The network, with edges shaded by probability",
            names=True,
        )
        if np.isnan(data.labels).any() and not self.fit.target:
            by = "entropy" if self.fit.settings.method == "map" else "information"
            yield markup.paragraph(f"The unknown pairs most worth labelling next, by {by}:")
            yield markup.table(rank_unknown_pairs(prediction, by=by, top=_ROWS), index=False)

    def scores(self) -> Iterator[str]:
        import pandas as pd

        prediction, data = self.prediction, self.prediction.data
        scores = pd.DataFrame({"value": prediction.score()})
        flatter = " The fit has seen these labels, so they flatter it." * (
            self.given is None and not self.fit.target
        )
        yield markup.paragraph(f"Over the labelled pairs of the {self._whose}.{flatter}")
        yield markup.table(scores)
        yield markup.picture(
            lambda figure: (
                plot_reliability(prediction, ax=figure.add_subplot(121)),
                plot_uncertainty(prediction, ax=figure.add_subplot(122)),
            ),
            (10, 3.8),
            "Reliability diagram, and error against uncertainty",
        )
        miss = np.nan_to_num(np.abs(data.labels - prediction.probability), copy=False, nan=-1)
        cut = max(0, np.partition(miss, -min(_ROWS, len(miss)))[-min(_ROWS, len(miss))])
        worst = np.flatnonzero(miss >= cut)
        worst = worst[np.argsort(-miss[worst], kind="stable")[:_ROWS]]
        rows = data.pair_frame(worst)
        rows = rows.assign(label=data.labels[worst], probability=prediction.probability[worst])
        tied = int(np.count_nonzero(np.abs(miss - miss[worst[-1]]) <= 1e-12))
        ties = (
            f" ({tied:,} labels tie with the last one shown, so the choice among them is arbitrary)"
        )
        yield markup.paragraph(
            "The labels that the fit expects least, which are worth a second look"
            f"{ties * (tied > 1)}:"
        )
        yield markup.table(rows, index=False)

    def posterior(self) -> Iterator[str]:
        held_out = self.given if self.given and not self.fit.target else None
        data = held_out if held_out and labelled_graphs(held_out) else self.fit.data
        draws = self._replicates(_REPLICATED_PAIRS, data, "posterior_check")
        check = posterior_check(self.fit, data, draws=draws, seed=self.fit.settings.seed)
        whose = self._whose if data is self.given else "training graphs"
        observed = self.fit._kind.observations
        yield markup.paragraph(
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
            yield markup.paragraph(f"{str(check).splitlines()[-1]} These fit worst:")
            yield markup.table(check.by_graph.loc[oddest])

    def cross_validation(self) -> Iterator[str]:
        data = self.fit._kind.observed
        if loo_unit(self.fit, None) == "pair" and len(labelled_pairs(data)) > _MOST_LOO_PAIRS:
            raise InputError("PSIS-LOO of so many pairs can take minutes. Call loo(fit) in Python.")
        result = loo(self.fit)
        yield markup.paragraph(
            f"{str(result).splitlines()[0]}. The elpd is the log probability of observations that "
            "were left out: among fits to the same ones, higher is better."
        )
        yield from map(markup.warning, result.warnings)
        yield markup.paragraph(f"The {result.by}s that are predicted worst:")
        yield markup.table(result.pointwise.nsmallest(_ROWS // 2, "elpd"), index=False)

    def prior(self) -> Iterator[str]:
        fit = self.fit
        draws = self._replicates(_PRIOR_REPLICATED_PAIRS, fit.data, "prior_check")
        picture = markup.picture(
            lambda figure: plot_prior(fit, ax=figure.subplots(1, 2)),
            (11, 3.9),
            "Density and edge weights against theta, with the belief and the prior",
        )
        yield markup.paragraph(f"{fit.prior}.") + picture
        yield markup.paragraph(
            f"The training labels, against {draws} sets simulated from the prior alone. These "
            "should cover all that was plausible beforehand."
        )
        yield from self._check(prior_check(fit, draws=draws, seed=fit.settings.seed))

    def sensitivity(self) -> Iterator[str]:
        sensitivity = prior_sensitivity(self.fit)
        yield markup.paragraph(
            "How far each parameter moves when the prior or the likelihood is given a little more "
            "or less weight. Below 0.05 is negligible."
        )
        # A covariate's prior is meant to prevail when the labels say little.
        verdicts = sensitivity["diagnosis"]
        if led := [name for name in PARAMETERS if verdicts.get(name) == "prior dominates"]:
            yield self._flag(f"The prior, more than the labels, determines {', '.join(led)}.")
        yield markup.table(sensitivity)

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
                yield markup.paragraph(reading) + markup.image(figure, f"ArviZ's {kind} plot")
            finally:
                plt.close(figure)

    def provenance(self) -> Iterator[str]:
        fit, (model, evaluation) = (
            self.fit,
            self.fit._kind.describe(self.fit.settings, self.fit.audit),
        )
        settings = {name: value for name, value in vars(fit.settings).items() if value is not None}
        entries = {
            "Data": (fit.target or fit.data).describe(),
            "Distances": (fit.target or fit.data).preprocessing or "given ready-made",
            "Model": model,
            "Prior": fit.prior,
            "Evaluation": evaluation,
            "Settings": ", ".join(f"{name} {value}" for name, value in settings.items()),
            "Software": ", ".join(f"{name} {value}" for name, value in fit.versions.items()),
        }
        yield markup.definitions(entries)
        yield from map(markup.paragraph, (fit.target or fit.data).notes)
