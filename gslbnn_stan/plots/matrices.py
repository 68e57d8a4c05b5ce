"""The talk's picture: label, predictive mean and predictive standard deviation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..graphs.graph import Graph
from ..graphs.pairs import Floats, to_square
from ..prediction import Prediction
from ..workflow.decisions import check_prediction
from .figures import GREY, VERMILION, drawable, group_members, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 50
_MOST_GROUPS = 25
_SHORT_NAME = 6
_MOST_PIXELS = 1000


def plot_prediction(
    prediction: Prediction, graph: int | str | None = None, *, ax: Sequence[Axes] | None = None
) -> list[Axes]:
    """Draw one graph's label, predictive mean and predictive standard deviation as matrices.

    Nodes are ordered by group, if they have groups, and named if there are at most 50. Unknown
    labels are grey. Beyond 1000 nodes, a pixel shows the highest of several pairs.

    Parameters
    ----------
    prediction : Prediction
    graph : int or str, optional
        Its position or name; needed when there are several.
    ax : sequence of Axes, optional
        Three. A graph without labels has no label panel: give two, or the first is hidden.

    Returns
    -------
    list of Axes
        Those that were drawn on.
    """
    from matplotlib import colormaps

    chosen, pairs = check_prediction(prediction).locate(graph)
    unknown = np.isnan(chosen.labels)
    contents = [
        ("Label (grey: unknown)" if unknown.any() else "Label", chosen.labels, 1.0, "Blues"),
        ("Predictive mean", prediction.probability[pairs], 1.0, "Blues"),
        ("Predictive standard deviation", prediction.predictive_sd[pairs], 0.5, "Oranges"),
    ][int(unknown.all()) :]
    if ax is not None and len(contents) == 2 and np.size(np.array(ax, dtype=object)) == 3:
        spare, *ax = panels(ax, 3)
        spare.set_visible(False)
    axes = panels(ax, len(contents), (4.6, 4.4))
    order = np.concatenate(list(group_members(chosen).values()))
    for panel, (title, values, top, colours) in zip(axes, contents, strict=True):
        image = panel.imshow(
            _pixels(values, order),
            extent=(-0.5, chosen.size - 0.5, chosen.size - 0.5, -0.5),
            cmap=colormaps[colours].with_extremes(bad=GREY),
            vmin=0,
            vmax=top,
            interpolation="nearest" if chosen.size <= 200 else "antialiased",
        )
        panel.figure.colorbar(image, cax=panel.inset_axes((1.03, 0, 0.04, 1)))
        panel.set_title(title)
        _name_nodes(panel, chosen, order, first=panel is axes[0])
    return axes


def _pixels(values: Floats, order: np.ndarray) -> Floats:
    """Return the matrix in this order. A large one has each block's highest value."""
    square = to_square(values, len(order), np.nan)
    blocks = np.array_split(order, min(len(order), _MOST_PIXELS))
    rows = np.array([np.fmax.reduce(square[block]) for block in blocks]).T
    return np.array([np.fmax.reduce(rows[block]) for block in blocks])


def _name_nodes(panel: Axes, graph: Graph, order: np.ndarray, *, first: bool) -> None:
    if graph.size <= _MOST_NAMES:
        names = drawable(graph.nodes[index] for index in order)
        longest = max(1, *map(len, names))
        style = {"fontsize": min(9.0, 210 / graph.size, max(5.5, 90 / longest)), **literal(names)}
        panel.set_xticks(range(graph.size), names, rotation=90, **style)
        panel.set_yticks(range(graph.size), names, **style)
        # Long names beside every panel would leave no room for the matrices.
        panel.tick_params(labelleft=first or longest <= _SHORT_NAME)
    else:
        panel.set(xticks=[], yticks=[], xlabel=f"{graph.size:,} nodes")
    panel.tick_params(length=0, pad=2)
    groups = group_members(graph)
    if not 1 < len(groups) <= _MOST_GROUPS:
        return
    edges = np.cumsum([0, *map(len, groups.values())]) - 0.5
    for edge in edges[1:-1]:
        panel.axhline(edge, color=VERMILION, linewidth=0.6)
        panel.axvline(edge, color=VERMILION, linewidth=0.6)
    if first:
        names = drawable("no group" if name is None else name for name in groups)
        side = panel.secondary_yaxis("left")
        side.set_yticks((edges[1:] + edges[:-1]) / 2, names, fontsize=8, **literal(names))
        # Stand clear of the nodes' own names.
        widths = [len(t.get_text()) * float(t.get_fontsize()) for t in panel.get_yticklabels()]
        side.tick_params(length=0, pad=6 + 0.65 * max(widths, default=0))
