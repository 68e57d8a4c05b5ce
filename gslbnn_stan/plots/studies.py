"""Pictures of many graphs: what they share, where groups differ, and how parameters vary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..graphs.graph import Graph
from ..spec.parameters import PARAMETERS, PER_GRAPH
from ..studies.study import Study
from ..support.errors import InputError
from ..workflow.draws import check_fit, check_kind
from .figures import BLUE, VERMILION, drawable, literal, panels
from .network import draw_network

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..fit import Fit

_MOST_NAMES = 70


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
    graph = Graph("study", study.nodes, prevalence, prevalence)
    return draw_network(graph, prevalence, "Prevalence", threshold, None, ax)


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
    [ax], levels = panels(ax, 1, (8, 7)), drawable(study.groups)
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
    if len(study.nodes) <= _MOST_NAMES:
        names = drawable(study.nodes)
        style = {"fontsize": min(9.0, 380 / len(names)), **literal(names)}
        ax.set_xticks(range(len(names)), names, rotation=90, **style)
        ax.set_yticks(range(len(names)), names, **style)
    return ax


def plot_spread(fit: Fit, *, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw each graph's own theta, delta and b, with 90% intervals, beside the population's median.

    Parameters
    ----------
    fit : Fit
        With ``varying=True``.
    ax : sequence of three Axes, optional

    Returns
    -------
    list of Axes
    """
    if not check_fit(fit).specification.varying:
        raise InputError("This fit has one theta, delta and b for all graphs. Fit with --varying.")
    axes, variables = panels(ax, 3, (3.8, 5)), fit.draws.variables
    order, rows = np.argsort(np.median(variables[PER_GRAPH[0]], axis=0)), np.arange(len(fit.data))
    for panel, name, own in zip(axes, PARAMETERS, PER_GRAPH, strict=True):
        low, middle, high = np.quantile(variables[own][:, order], [0.05, 0.5, 0.95], axis=0)
        panel.errorbar(middle, rows, xerr=[middle - low, high - middle], fmt="o", ms=3, color=BLUE)
        panel.axvline(np.median(variables[name]), color=VERMILION, label="Population's median")
        panel.set(xlabel=name, xlim=(0, None), yticks=[])
    axes[0].legend(loc="lower right", fontsize=8)
    if len(rows) <= _MOST_NAMES:
        names = drawable(fit.data.graphs[index].name for index in order)
        axes[0].set_yticks(rows, names, fontsize=min(9.0, 280 / len(rows)), **literal(names))
    return axes
