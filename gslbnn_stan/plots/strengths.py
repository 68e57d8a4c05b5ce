"""The figures for a paper: the signed network, the evidence, and intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from ..checks.decisions import check_prediction
from ..checks.predictive import check_kind
from ..data.graph import Graph, pair_count, pair_ends, pair_index, to_square
from ..data.graph_data import GraphData
from ..data.subjects import shared_nodes
from ..model.prediction import STRENGTHS, Prediction
from ..studies.study import Study
from ..support import Floats
from ..support.errors import check_between, check_choice, check_count
from .figures import BLUE, GREY, ORANGE, VERMILION, drawable, group_members, literal, panels
from .network import MOST_TICKS, draw_nodes, layout, name_matrix, places_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Positions = Mapping[Any, tuple[float, float]]
# An edge is drawn solid from this probability up.
SURE = 0.9
# An edge's width in points is this times its strength.
WIDTH = 12
_MOST_EDGES = 20_000


def network_layout(*predictions: Prediction) -> dict[Any, tuple[float, float]]:
    """Return positions that show the communities, for several networks to share.

    Parameters
    ----------
    *predictions : Prediction
        All their graphs count. Nodes are matched by name.

    Returns
    -------
    dict
        Each node's (x, y), for ``positions=``.
    """
    graphs = tuple(graph for each in predictions for graph in check_prediction(each).data)
    nodes, places = shared_nodes(GraphData(graphs))
    ties = np.zeros(pair_count(len(nodes)))
    own = iter(places)
    for prediction in predictions:
        values = np.abs(prediction.strength) * prediction.probability
        for graph, part in zip(
            prediction.data, np.split(values, prediction.data.offsets[1:-1]), strict=True
        ):
            first, second = next(own)[pair_ends([graph.size])].T
            ties[pair_index(first, second, len(nodes))] += part
    found = spaced(layout(Graph("", nodes, ties, ties), ties / max(ties.max(), 1e-9)))
    return {
        node: tuple(found[at])
        for graph, own in zip(graphs, places, strict=True)
        for node, at in zip(graph.nodes, own, strict=True)
    }


def spaced(places: Floats) -> Floats:
    """Return the places with crowded nodes pushed apart, so that their edges can be seen."""
    if len(places) > MOST_TICKS:
        return places
    least = 1.1 / np.sqrt(len(places))
    for _ in range(60):
        gaps = places[:, None] - places
        lengths = np.linalg.norm(gaps, axis=2, keepdims=True) + 1e-9
        places = places + (gaps / lengths * np.maximum(least - lengths, 0)).sum(axis=1) / 4
    return places


def edge_style(strength: float, probability: float) -> dict[str, Any]:
    """Return the look of an edge: its sign's colour, its strength's width, and dashes for doubt."""
    return {
        "color": BLUE if strength > 0 else VERMILION,
        "linewidth": max(0.5, WIDTH * abs(strength)),
        "alpha": 0.9 * probability,
        "linestyle": "-" if probability >= SURE else (0, (2, 1.5)),
    }


def draw_signed(
    ax: Axes, graph: Graph, strength: Floats, probability: Floats, places: Floats, threshold: float
) -> None:
    """Draw an undirected network with its key."""
    from matplotlib.collections import LineCollection
    from matplotlib.colors import to_rgba
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D

    shown = np.flatnonzero(probability >= check_between("threshold", threshold, 0, 1))
    shown = shown[np.argsort(np.abs(strength[shown]))][-_MOST_EDGES:]
    styles = list(map(edge_style, strength[shown], probability[shown]))
    thinner = min(1, 50 / graph.size) ** 0.7
    if styles:
        lines = LineCollection(
            list(places[pair_ends([graph.size], shown)]),
            colors=[to_rgba(style["color"], style["alpha"]) for style in styles],
            linewidths=[style["linewidth"] * thinner for style in styles],
            linestyles=[style["linestyle"] for style in styles],
            rasterized=len(shown) > 2000,
            zorder=0,
        )
        ax.add_collection(lines)
    draw_nodes(ax, graph, places)
    key = {
        "+0.3": (0.3, 1),
        "+0.1": (0.1, 1),
        "−0.1": (-0.1, 1),
        f"probability under {SURE}": (0.1, 0.7),
    }
    handles = [
        Line2D([], [], **edge_style(size * thinner, chance)) for size, chance in key.values()
    ]
    look: dict[str, Any] = {
        "ncols": 4,
        "frameon": False,
        "fontsize": 8,
        "bbox_to_anchor": (0.5, 0.97),
    }
    ax.add_artist(Legend(ax, handles, list(key), loc="lower center", **look)).set_clip_on(False)
    ax.margins(0.07)
    ax.set_axis_off()


def plot_strengths(
    prediction: Prediction,
    graph: int | str | None = None,
    *,
    threshold: float = 0.5,
    positions: Positions | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the signed network: blue edges are positive, red ones negative, and wide ones strong.

    Parameters
    ----------
    prediction : Prediction
        From signals.
    graph : int or str, optional
        Its position or name; needed when there are several.
    threshold : float
        Less probable pairs are left out. Those under 0.9 are dashed, and fade with doubt.
    positions : mapping, optional
        Each node's (x, y). By default `network_layout`, which all the prediction's graphs share.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    chosen, pairs = check_prediction(prediction).locate(graph)
    places = places_of(chosen, positions or network_layout(prediction))
    [ax] = panels(ax, 1, (7.5, 7))
    draw_signed(
        ax, chosen, prediction.strength[pairs], prediction.probability[pairs], places, threshold
    )
    return ax


def plot_groups(
    study: Study, factor: str | None = None, *, ax: Sequence[Axes] | None = None
) -> list[Axes]:
    """Draw the signed network at each level of a factor, side by side on one layout.

    Parameters
    ----------
    study : Study
        Of signals, with a contrast or a formula.
    factor : str, optional
        By default the first.
    ax : sequence of Axes, optional
        One for each level.

    Returns
    -------
    list of Axes
    """
    levels = check_kind(study, Study, "study(fit, data)").networks["factor"].to_numpy()
    factors = levels[:: pair_count(len(study.nodes))]
    factor = factor or factors[0]
    check_choice("factor", factor, dict.fromkeys(factors))
    graphs = (1 + np.flatnonzero(factors == factor)).tolist()
    positions = network_layout(study.population)
    axes = panels(ax, len(graphs), (6, 6.5))
    for each, graph in zip(axes, graphs, strict=True):
        plot_strengths(study.population, graph, positions=positions, ax=each)
        name = drawable([study.population.data.graphs[graph].name])
        each.set_title(name[0], pad=18, **literal(name))
    return axes


def plot_evidence(
    prediction: Prediction,
    graph: int | str | None = None,
    *,
    bayes_factor: float = 3,
    ax: Axes | None = None,
) -> Axes:
    """Draw which pairs have evidence of being present, of being absent, or of neither.

    Parameters
    ----------
    prediction : Prediction
        One without `log_bayes_factor` compares each pair's odds with those of its graph's density.
    graph : int or str, optional
        Its position or name; needed when there are several.
    bayes_factor : float
        How large one must be, either way, to decide.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    chosen, pairs = check_prediction(prediction).locate(graph)
    [ax] = panels(ax, 1, (7, 7))
    limit = np.log(check_between("bayes_factor", bayes_factor, 1, np.inf))
    chance = prediction.probability[pairs]
    own = prediction.columns.get("log_bayes_factor")
    evidence = logit(chance) - logit(chance.mean()) if own is None else own[pairs]
    verdicts = np.digitize(evidence, [-limit, limit])
    colours = [ORANGE, "#E8E8E8", BLUE]
    order = np.concatenate(list(group_members(chosen).values()))
    matrix = to_square(verdicts, chosen.size, np.nan)[np.ix_(order, order)]
    ax.imshow(matrix, cmap=ListedColormap(colours), vmin=0, vmax=2, interpolation="nearest")
    words = [
        f"Absent: BF under 1/{bayes_factor:g}",
        "Undecided",
        f"Present: BF over {bayes_factor:g}",
    ]
    counts = np.bincount(verdicts, minlength=3)
    handles = [
        Patch(color=colour, label=f"{word} ({count:,})")
        for colour, word, count in zip(colours, words, counts, strict=True)
    ]
    ax.legend(
        handles=handles[::-1],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        fontsize=8,
    )
    name_matrix(ax, [chosen.nodes[at] for at in order])
    return ax


def _draw_intervals(ax: Axes, names: Sequence[str], rows: Floats, faint: Any = False) -> None:
    """Draw a mean, a low and a high end for each name, from the top down."""
    mean, low, high = rows.T
    places = -np.arange(len(rows))
    colours = np.where(faint, GREY, np.where(mean < 0, VERMILION, BLUE)).tolist()
    ax.hlines(places, low, high, colours)
    ax.scatter(mean, places, 14, colours, zorder=2)
    ax.axvline(0, color="k", linewidth=0.5)
    ax.set_yticks(places, names, fontsize=7, **literal(names))
    ax.margins(y=0.02)
    ax.locator_params(axis="x", nbins=6)


def pair_names(frame: pd.DataFrame) -> list[str]:
    """Return a short name for each row's pair, with an arrow for a lagged effect."""
    links = [f" → (lag {lag}) " if lag else " – " for lag in frame.get("lag", [0] * len(frame))]
    ends = zip(drawable(frame["source"]), links, drawable(frame["target"]), strict=True)
    return list(map("".join, ends))


def plot_edge_intervals(
    prediction: Prediction, graph: int | str | None = None, *, top: int = 40, ax: Axes | None = None
) -> Axes:
    """Draw the strongest edges' strengths, with their intervals.

    Parameters
    ----------
    prediction : Prediction
        From signals.
    graph : int or str, optional
        Its position or name; needed when there are several.
    top : int
        How many. Those with a probability under 0.5 are grey.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    own = check_prediction(prediction).locate(graph)[1]
    [ax] = panels(ax, 1, (6, 7))
    best = own.start + np.argsort(-np.abs(prediction.strength[own]))[: check_count("top", top)]
    best = best[np.argsort(-prediction.strength[best])]
    rows = np.column_stack([prediction.strength_columns[name][best] for name in STRENGTHS])
    _draw_intervals(
        ax, pair_names(prediction.data.pair_frame(best)), rows, prediction.probability[best] < 0.5
    )
    ax.set_xlabel(f"Partial correlation, with its {prediction.interval:.0%} interval")
    return ax


def plot_centrality(
    prediction: Prediction,
    graph: int | str | None = None,
    *,
    measures: Sequence[str] = ("strength", "expected_influence", "predictability"),
    top: int = 40,
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the nodes' centralities with their intervals, in the order of the first measure.

    Parameters
    ----------
    prediction : Prediction
        From signals.
    graph : int or str, optional
        Its position or name; needed when there are several.
    measures : sequence of str
        Of those in `Prediction.centrality`.
    top : int
        How many nodes.
    ax : sequence of Axes, optional
        One for each measure.

    Returns
    -------
    list of Axes
    """
    chosen = check_prediction(prediction).locate(graph)[0]
    table = prediction.centrality
    own = dict(list(table[table["graph"] == chosen.name].groupby("measure")))
    for measure in measures:
        check_choice("measure", measure, own)
    order = np.argsort(-own[measures[0]]["mean"].to_numpy())[: check_count("top", top)]
    axes = panels(ax, len(measures), (3.2, 6))
    for each, measure in zip(axes, measures, strict=True):
        rows = own[measure].iloc[order]
        _draw_intervals(each, drawable(rows["node"]), rows[["mean", "low", "high"]].to_numpy())
        each.set_xlabel(measure.replace("_", " ").capitalize())
    return axes


def plot_effects(
    study: Study, term: str | None = None, *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw a term's likeliest effects on strengths, with intervals. Unselected ones are grey.

    Parameters
    ----------
    study : Study
        With a formula.
    term : str, optional
        By default the first.
    top : int
        How many pairs.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    effects = check_kind(study, Study, "study(fit, data)").effects
    terms = list(dict.fromkeys(effects["term"]))
    term = term or next(iter(terms), "")
    check_choice("term", term, terms)
    rows = effects[effects["term"] == term].nlargest(check_count("top", top), "probability_differs")
    [ax] = panels(ax, 1, (6, 5))
    rows = rows.sort_values("effect", ascending=False)
    ends = rows[["effect", "effect_low", "effect_high"]].to_numpy()
    _draw_intervals(ax, pair_names(rows), ends, rows["selected"] == 0)
    ax.set_xlabel(f"Effect of {drawable([term])[0]} on the partial correlation", **literal([term]))
    return ax
