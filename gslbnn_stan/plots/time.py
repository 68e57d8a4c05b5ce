"""Networks in time: what leads what, and when the network changed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks.decisions import check_prediction
from ..checks.predictive import check_kind
from ..data.graph import flatten
from ..model.prediction import Prediction
from ..studies.study import Study
from ..studies.windows import is_one_recording
from ..support import Floats
from ..support.errors import InputError, listing
from .figures import BLUE, PALETTE, drawable, literal, panels
from .network import draw_nodes, layout, places_of
from .strengths import Positions, draw_signed, edge_style, pair_names, spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ARROWS = 400
_EDGES_SHOWN = 4
# Lagged effects are the weaker, so they are drawn so many times as wide.
_WIDER = 2


def plot_lagged(
    result: Prediction | Study,
    graph: int | str | None = None,
    *,
    threshold: float = 0.5,
    positions: Positions | None = None,
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the lagged network, with arrows from earlier to later, beside the same-time one.

    Parameters
    ----------
    result : Prediction or Study
        Of a fit with lags. A study shows its population.
    graph : int or str, optional
        Of a prediction: its position or name; needed when there are several.
    threshold : float
        Less probable links are left out, and so are lagged ones that are not selected. A ring
        around a node shows its own persistence.
    positions : mapping, optional
        Each node's (x, y), for both networks.
    ax : sequence of two Axes, optional

    Returns
    -------
    list of Axes
    """
    if isinstance(result, Study):
        chosen = result.data.graphs[0]
        pairs = slice(None)
        lagged = result.lagged
    else:
        chosen, pairs = check_prediction(result).locate(graph)
        lagged = result.lagged
        lagged = lagged[lagged["graph"] == chosen.name]
    strength, probability = (
        np.nan_to_num(each[pairs]) for each in (result.strength, result.probability)
    )
    by_lag = np.abs(lagged["strength"].fillna(0).to_numpy()).reshape(-1, chosen.size, chosen.size)
    directed = by_lag.sum(axis=0)
    ties = np.abs(strength) + flatten(directed + directed.T)
    places = (
        places_of(chosen, positions)
        if positions
        else spaced(layout(chosen, ties / (ties.max() + 1e-9)))
    )
    first, second = axes = panels(ax, 2, (6.5, 6.5))
    draw_signed(second, chosen, strength, probability, places, threshold)
    at = dict(zip(chosen.nodes, places, strict=True))
    shown = lagged[(lagged["selected"] == 1) & (lagged["probability"] >= threshold)]
    for row in shown.nlargest(_MOST_ARROWS, "probability").itertuples():
        if row.source == row.target:
            style = edge_style(row.strength, row.probability)
            first.scatter(
                at[row.source][0],
                at[row.source][1],
                s=260,
                facecolor="none",
                edgecolor=style.pop("color"),
                **style,
            )
            continue
        shape: dict[str, Any] = {
            "arrowstyle": "-|>",
            "shrinkA": 9,
            "shrinkB": 10,
            "mutation_scale": 12,
            "connectionstyle": f"arc3,rad={0.12 * row.lag}",
            **edge_style(_WIDER * row.strength, row.probability),
        }
        first.annotate("", at[row.target], at[row.source], arrowprops=shape, zorder=0)
    draw_nodes(first, chosen, places)
    first.margins(0.07)
    first.set_axis_off()
    first.set_title(
        f"Lagged: arrows are {_WIDER} times as wide, and rings are persistence", fontsize=10, pad=16
    )
    second.set_title("Same-time", fontsize=10, pad=16)
    return axes


def _windows(study: Study, ax: Axes) -> Floats:
    """Return each window's first row, and label the axis with its time where it has one."""
    graphs = check_kind(study, Study, "study(fit, data)").graphs
    if not is_one_recording(graphs):
        raise InputError("This needs a study of one recording, cut with --window (window=).")
    rows = np.array([float(graph.rows["row"][0]) for graph in graphs])
    shown = range(0, len(rows), 1 + len(rows) // 9)
    times = drawable(graphs.graphs[at].rows["time"][0] for at in shown)
    ax.set_xticks(rows[list(shown)], times, fontsize=8, **literal(times))
    ax.set_xlabel("Start of the window")
    return rows


def plot_changes(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw the probability that the network changed at the start of each window.

    Parameters
    ----------
    study : Study
        With change points.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    [ax] = panels(ax, 1, (9, 3))
    rows = _windows(study, ax)
    table = study.change_points
    ax.bar(rows, table["probability"], 0.6 * np.diff(rows).min(), color=BLUE)
    ax.set(ylim=(0, 1.02), ylabel="Probability of a change")
    ax.set_title(
        f"Log Bayes factor for any change: {table.attrs['log_bayes_factor']:.1f}", fontsize=10
    )
    return ax


def plot_edges_over_time(
    study: Study, pairs: Sequence[tuple[Any, Any]] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw some pairs' strengths in each window, with bands for their intervals.

    Parameters
    ----------
    study : Study
        Of one recording, cut into windows.
    pairs : sequence of (node, node), optional
        By default the four that vary most.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    [ax] = panels(ax, 1, (9, 4))
    rows = _windows(study, ax)
    table = study.strengths
    own = {frozenset(ends): part for ends, part in table.groupby(["source", "target"], sort=False)}
    if pairs is None:
        by_variance = sorted(own, key=lambda ends: -np.nan_to_num(own[ends]["strength"].var()))
        chosen = by_variance[:_EDGES_SHOWN]
    else:
        chosen = list(map(frozenset, pairs))
    if strays := [tuple(ends) for ends in chosen if ends not in own]:
        raise InputError(f"{strays[0]} is not a pair of the nodes {listing(study.nodes)}.")
    lines = []
    for ends, colour, marker in zip(chosen, cycle(PALETTE), cycle("os^Dv")):
        lines += ax.plot(rows, own[ends]["strength"], color=colour, marker=marker, markersize=3)
        ax.fill_between(
            rows,
            own[ends]["strength_low"],
            own[ends]["strength_high"],
            color=colour,
            alpha=0.2,
            linewidth=0,
        )
    names = [pair_names(own[ends][:1])[0] for ends in chosen]
    legend = ax.legend(
        lines,
        ["pair"] * len(names),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, fontsize=8, **literal(names))
    ax.axhline(0, color="k", linewidth=0.5)
    ax.set_ylabel("Partial correlation")
    return ax
