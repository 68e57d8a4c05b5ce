"""One self-contained HTML page about a study, with the verdict first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ..model.prediction import STRENGTHS, Prediction
from ..studies.study import Study
from ..studies.windows import is_one_recording
from ..support.files import PathLike
from .network import plot_contrast, plot_population
from .page import markup, paragraph, picture, section, table, write_page
from .strengths import network_layout, plot_centrality, plot_effects, plot_groups, plot_strengths
from .time import plot_changes, plot_edges_over_time, plot_lagged

_ROWS = 20
_MOST_TERMS = 10
_MOST_LEVELS = 6


def write_study_report(study: Study, path: PathLike) -> None:
    """Write the verdict, the networks and their comparisons."""
    comparison = study.comparison
    is_in_time = is_one_recording(study.graphs)
    has_subjects = not (comparison and comparison.design.has_samples) and not is_in_time
    wanted: dict[str, tuple[object, Callable[[Study], Iterator[str]]]] = {
        "Mean network": (comparison, _mean_network),
        "Lagged network": (
            comparison and comparison.pool.lags,
            partial(lagged_section, graph=None),
        ),
        "Groups": (comparison and comparison.design.levels, _groups),
        "Over time": (comparison and is_in_time, _over_time),
        "Effects on strength": (comparison and comparison.terms, _effects),
        "Contrast": (study.groups, _contrast),
        "Prevalence": (has_subjects, _prevalence),
        "Between subjects": (comparison and has_subjects, _between),
        "Parameters": (True, _parameters),
        "Methods": (comparison, lambda each: map(paragraph, each.methods.split("\n\n"))),
    }
    sections = {
        title: section(partial(write, study)) for title, (has, write) in wanted.items() if has
    }
    title = f"gslbnn study: {study.graphs.describe()}"
    write_page(path, title, study.diagnose(), study.warnings, sections)


def _mean_network(study: Study) -> Iterator[str]:
    population = study.population
    yield paragraph(str(study))
    yield picture(
        lambda figure: plot_strengths(population, 0, ax=figure.subplots()),
        (8, 7.5),
        "The population's signed network",
        names=True,
    )
    pairs = study.to_frame()[["source", "target", "probability", *STRENGTHS]]
    yield table(pairs.loc[pairs["strength"].abs().nlargest(_ROWS).index], index=False)
    yield picture(
        lambda figure: plot_centrality(population, 0, ax=figure.subplots(1, 3)),
        (12, 6),
        "The nodes' centralities, with intervals",
        names=True,
    )


def _groups(study: Study) -> Iterator[str]:
    yield paragraph(
        "Each level's network, at the means of the other terms. An edge that is drawn in one and "
        "not in another need not differ: only the effects below test that."
    )
    for factor, count in study.networks.groupby("factor", sort=False)["level"].nunique().items():
        if count > _MOST_LEVELS:
            yield paragraph(f"{factor} has too many levels to draw. --networks writes them.")
            continue
        yield picture(
            lambda figure, factor=factor, count=count: plot_groups(
                study, factor, ax=figure.subplots(1, count)
            ),
            (6 * count, 6.5),
            f"The network at each level of {factor}",
            names=True,
        )


def _over_time(study: Study) -> Iterator[str]:
    if study.changes:
        yield picture(
            lambda figure: plot_changes(study, ax=figure.subplots()),
            (10, 3.6),
            "The probability of a change at each window",
            names=True,
        )
    yield picture(
        lambda figure: plot_edges_over_time(study, ax=figure.subplots()),
        (10, 3.6),
        "The strengths that vary most, over time",
        names=True,
    )


def _effects(study: Study) -> Iterator[str]:
    yield paragraph(
        "A term's Bayes factor and permutation p-value are for an effect on any pair. Its overall "
        "effect is on the mean absolute strength of the edges."
    )
    yield table(study.terms, index=False)
    for term in study.effects["term"].unique()[:_MOST_TERMS]:
        yield picture(
            lambda figure, term=term: plot_effects(study, term, ax=figure.subplots()),
            (7, 4.5),
            f"The likeliest effects of {term}",
            names=True,
        )


def _contrast(study: Study) -> Iterator[str]:
    sizes = " and ".join(f"{len(own)} of {level}" for level, own in study.groups.items())
    yield paragraph(f"The subjects are {sizes}. These pairs are the likeliest to differ:")
    likeliest = study.to_frame().nlargest(_ROWS, "probability_differs")
    yield table(likeliest.filter(regex="source|target|differ|selected"), index=False)
    yield picture(
        lambda figure: plot_contrast(study, ax=figure.subplots()),
        (8, 7),
        "The matrix of differences in prevalence",
        names=True,
    )


def _prevalence(study: Study) -> Iterator[str]:
    yield paragraph(f"{study} A pair's prevalence is the share of subjects who have it.")
    yield picture(
        lambda figure: plot_population(study, ax=figure.subplots()),
        (8, 6),
        "The network, with edges shaded by prevalence",
        names=True,
    )
    yield table(study.to_frame().nlargest(_ROWS, "prevalence").iloc[:, :5], index=False)


def _between(study: Study) -> Iterator[str]:
    between = study.between
    positions = network_layout(study.population)
    yield paragraph("The network of the subjects' means, on the layout of the mean network.")
    yield picture(
        lambda figure: plot_strengths(between, positions=positions, ax=figure.subplots()),
        (8, 7.5),
        "The network between subjects",
        names=True,
    )


def _parameters(study: Study) -> Iterator[str]:
    yield table(study.summary())
    yield markup().definitions({"Data": study.graphs.describe(), "Seed": study.settings.seed})


def lagged_section(result: Prediction | Study, graph: int | str | None) -> Iterator[str]:
    """Yield the markup about a lagged network."""
    yield paragraph(
        "An arrow means that one node helps to predict another's next value. That is "
        "prediction, and need not be cause. The same-time network is of what the lags leave."
    )
    yield picture(
        lambda figure: plot_lagged(result, graph, ax=figure.subplots(1, 2)),
        (13, 6.5),
        "The lagged network beside the same-time one",
        names=True,
    )
    between = result.lagged.query("source != target")
    yield table(between.nlargest(_ROWS, "probability"), index=False)
