"""A predicted graph or a study's population as a network, and a contrast as a matrix."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks.decisions import check_prediction
from ..checks.predictive import check_kind
from ..data.graph import Graph, pair_ends, to_square
from ..model.learn import LearnedGraph
from ..model.prediction import Prediction
from ..studies.study import Study
from ..support import Floats
from ..support.errors import InputError, check_between
from .figures import GREY, PALETTE, drawable, group_members, literal, panels

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from matplotlib.axes import Axes


_MOST_NAMES = 60
_MOST_GROUPS = 14
_MOST_EDGES = 20_000
# Each step of the force layout visits every pair.
_MOST_NODES_FOR_FORCES = 499
_MARKERS = "os^Dv"
_BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
MOST_TICKS = 70


def plot_network(
    prediction: Prediction | LearnedGraph,
    graph: int | str | None = None,
    *,
    threshold: float = 0.1,
    positions: Mapping[Any, tuple[float, float]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one graph's nodes, by group, and its edges, darker and wider where more probable.

    Parameters
    ----------
    prediction : Prediction or LearnedGraph
        A learned graph's weights are shown as shares of the largest.
    graph : int or str, optional
        Its position or name; needed when there are several.
    threshold : float
        Less probable pairs are left out. So are any beyond the most probable 20,000, and the
        colour bar then says so.
    positions : mapping, optional
        Each node's (x, y). By default, probable pairs are placed close together.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if isinstance(prediction, LearnedGraph):
        chosen, pairs = prediction.data.locate(graph)
        values = prediction.weight[pairs] / prediction.weight[pairs].max()
        title = "Relative weight"
    else:
        chosen, pairs = check_prediction(prediction).locate(graph)
        values = prediction.probability[pairs]
        title = "Edge probability"
    return draw_network(chosen, values, title, threshold, positions, ax)


def draw_network(
    chosen: Graph,
    probability: Floats,
    title: str,
    threshold: float,
    positions: Mapping[Any, tuple[float, float]] | None,
    ax: Axes | None,
) -> Axes:
    """Draw a graph whose pairs have these values, from 0 to 1."""
    from matplotlib.collections import LineCollection
    from matplotlib.colors import Normalize

    threshold = check_between("threshold", threshold, 0, 1)
    places = layout(chosen, probability) if positions is None else places_of(chosen, positions)
    [ax] = panels(ax, 1, (7.5, 6))
    above = np.flatnonzero(probability >= threshold)
    shown = above[np.argsort(probability[above], kind="stable")][-_MOST_EDGES:]
    lines = LineCollection(
        list(places[pair_ends([chosen.size], shown)]),
        array=probability[shown],
        cmap="Blues",
        norm=Normalize(0, 1),
        linewidths=(0.3 + 1.3 * probability[shown]) * min(1, 50 / chosen.size) ** 0.7,
        rasterized=len(shown) > 2000,
        zorder=1,
    )
    ax.add_collection(lines)
    cut = f" (the highest {len(shown):,} of {len(above):,})" if len(shown) < len(above) else ""
    ax.figure.colorbar(lines, ax=ax, shrink=0.7, label=f"{title}{cut}")
    draw_nodes(ax, chosen, places)
    ax.margins(0.07)
    ax.set_axis_off()
    return ax


def places_of(graph: Graph, positions: Mapping[Any, tuple[float, float]]) -> Floats:
    """Return the user's positions in the order of the nodes."""
    try:
        return np.array([positions[node] for node in graph.nodes], float).reshape(graph.size, 2)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"positions must map every node to its (x, y): {error!r}.") from None


def layout(graph: Graph, probability: Floats) -> Floats:
    """Return each node's (x, y), with the pairs of high values close together."""
    import networkx as nx
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, eigsh

    # A faint tie between all nodes keeps separate components in view.
    size = graph.size
    floor = probability.min()
    faint = floor + 0.05 * probability.mean() + 1e-12
    pairs = np.flatnonzero(probability > floor + 0.01 * faint)
    upper = csr_array((probability[pairs] - floor, tuple(pair_ends([size], pairs).T)), (size, size))
    sparse = upper + upper.T
    rng = np.random.default_rng(0)
    roots = np.sqrt(sparse.sum(axis=1) + faint * (size - 1))

    def walk(values: Floats) -> Floats:
        """Take a lazy step along the ties, and remove the part that no step changes."""
        scaled = values.ravel() / roots
        moved = (sparse @ scaled + faint * (scaled.sum() - scaled)) / roots + values.ravel()
        return moved - roots * (roots @ moved) / (roots @ roots)

    operator = LinearOperator((size, size), walk, dtype=float)
    places = eigsh(operator, 2, which="LA", v0=rng.random(size), tol=1e-6)[1] / roots[:, None]
    jitter = rng.normal(0, 0.03 * min(1, 300 / size) ** 0.5, places.shape)
    places = places / np.abs(places).max() + jitter
    if graph.size > _MOST_NODES_FOR_FORCES:
        return places
    network = nx.from_numpy_array(to_square(probability - floor + faint, size))
    spacing = 2.5 / np.sqrt(graph.size)
    found = nx.spring_layout(network, k=spacing, pos=dict(enumerate(places)), iterations=100)
    return np.array([found[node] for node in range(graph.size)])


def draw_nodes(ax: Axes, graph: Graph, places: Floats) -> None:
    """Draw the nodes by group, with their names if they are few."""
    groups = group_members(graph)
    if len(groups) > _MOST_GROUPS:
        groups = {None: np.arange(graph.size)}
    style: dict[str, Any] = {"s": min(70, 4000 / graph.size), "edgecolor": "k", "linewidth": 0.4}
    handles = [
        ax.scatter(*places[own].T, color=GREY if name is None else colour, marker=marker, **style)
        for (name, own), colour, marker in zip(groups.items(), cycle(PALETTE), cycle(_MARKERS))
    ]
    if len(groups) > 1:
        names = drawable("no group" if name is None else name for name in groups)
        legend = ax.legend(
            handles, ["group"] * len(names), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3
        )
        # Set afterwards, because a legend may skip a label that starts with an underscore.
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, fontsize=8, **literal(names))
    if graph.size <= _MOST_NAMES:
        names = drawable(graph.nodes)
        for name, (x, y) in zip(names, places, strict=True):
            offset: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points"}
            look = {"ha": "center", "fontsize": 7, "bbox": _BACKING, **offset, **literal(names)}
            ax.annotate(name, (x, y), **look)


def plot_population(study: Study, *, threshold: float = 0.1, ax: Axes | None = None) -> Axes:
    """Draw the population network, with edges shaded by prevalence.

    Parameters
    ----------
    study : Study
    threshold : float
        Less prevalent pairs are left out.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    prevalence = check_kind(study, Study, "study(fit, data)").prevalence
    return draw_network(study.data.graphs[0], prevalence, "Prevalence", threshold, None, ax)


def plot_contrast(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw each pair's difference in prevalence as a matrix, with a dot on those selected.

    Parameters
    ----------
    study : Study
        With a contrast.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not check_kind(study, Study, "study(fit, data)").groups:
        raise InputError("This study has no contrast. Give subjects= and contrast=.")
    [ax] = panels(ax, 1, (8, 7))
    levels = drawable(study.groups)
    image = ax.imshow(
        study.to_matrix("difference"), cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest"
    )
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.7)
    bar.set_label(f"Prevalence in {levels[1]} less that in {levels[0]}", **literal(levels))
    rows, columns = np.nonzero(study.to_matrix("selected").to_numpy())
    ax.scatter(rows, columns, s=200 / len(study.nodes), c="k")
    ax.set_title(
        f"{study.selected.sum():,} pairs selected at a false discovery rate of {study.fdr:g}"
    )
    name_matrix(ax, study.nodes)
    return ax


def name_matrix(ax: Axes, nodes: Sequence[Any]) -> None:
    """Name a matrix's rows and columns, if they are few enough to read."""
    if len(nodes) <= MOST_TICKS:
        names = drawable(nodes)
        style = {"fontsize": min(9.0, 380 / len(names)), **literal(names)}
        ax.set_xticks(range(len(names)), names, rotation=90, **style)
        ax.set_yticks(range(len(names)), names, **style)
