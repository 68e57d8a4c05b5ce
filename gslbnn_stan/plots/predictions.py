"""Pictures of a prediction: its matrices, its calibration, and the z scores behind it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..checks.decisions import check_prediction
from ..data.graph import Graph, to_square
from ..kinds.logits import Logits
from ..model.prediction import Prediction
from ..model.scores import classification_scores
from ..signals.distances import as_network_input
from ..signals.evidence import evidence_in
from ..signals.normal_means import SpikeAndSlab
from ..support import Floats
from ..support.errors import InputError, check_count
from .figures import BLUE, GREY, VERMILION, drawable, group_members, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 50
_MOST_GROUPS = 25
_SHORT_NAME = 6
_MOST_PIXELS = 1000
_POINTS = 200
# So many quantiles stand for the standard errors of a graph's pairs.
_ERRORS = 5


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
    ]
    if unknown.all():
        del contents[0]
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


def _labelled(prediction: Prediction) -> tuple[Floats, Floats]:
    known = ~np.isnan(check_prediction(prediction).data.labels)
    if not known.any():
        raise InputError("This plot needs labels. Give the graphs adjacency, edges or groups.")
    rows = slice(None) if known.all() else known
    return prediction.probability[rows], prediction.data.labels[rows]


def _bin_means(values: Floats, top: float, bins: int, *others: Floats) -> list[Floats]:
    """Return the size of each occupied bin of the values, and its mean of them and the others."""
    index = np.minimum((values / top * check_count("bins", bins, 2, 1000)).astype(int), bins - 1)
    counts = np.bincount(index)
    used = counts > 0
    means = [np.bincount(index, each)[used] / counts[used] for each in (values, *others)]
    return [counts[used].astype(float), *means]


def plot_reliability(prediction: Prediction, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Draw the share of labelled pairs that are edges against their predicted probability.

    Parameters
    ----------
    prediction : Prediction
        Of labelled graphs, best ones that the fit has not seen.
    bins : int
        Of equal width. Each has a 95% Jeffreys interval, which takes pairs as independent.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    from scipy.stats import beta

    probability, labels = _labelled(prediction)
    counts, predicted, share = _bin_means(probability, 1, bins, labels)
    low, high = beta.ppf([[0.025], [0.975]], counts * share + 0.5, counts * (1 - share) + 0.5)
    [ax] = panels(ax, 1)
    ax.plot([0, 1], [0, 1], "--", color="grey", label="Calibrated")
    ax.vlines(predicted, np.minimum(low, share), np.maximum(high, share), color=BLUE, linewidth=1)
    ax.plot(predicted, share, "o-", color=BLUE, label="Observed, with 95% interval")
    ece = classification_scores(probability, labels)["ece"]
    ax.set(xlabel="Predicted probability", ylabel="Share that are edges")
    ax.set_title(f"Reliability (ECE {ece:.3f})")
    ax.legend(fontsize=8, frameon=False, loc="upper left")
    return ax


def plot_uncertainty(prediction: Prediction, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each labelled pair's error against its predictive standard deviation.

    The error is ``abs(label - probability)``. Pairs lie on two arcs: the lower if the more
    probable label was right, the upper if not. The mean error of calibrated ones is ``2 sd**2``.

    Parameters
    ----------
    prediction : Prediction
        Of labelled graphs, best ones that the fit has not seen.
    bins : int
        For the mean error.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    probability, labels = _labelled(prediction)
    spread = np.sqrt(probability * (1 - probability))
    miss = np.abs(labels - probability)
    _, centres, means = _bin_means(spread, 0.5, bins, miss)
    [ax] = panels(ax, 1)
    # Pairs that would be drawn on top of each other are drawn once.
    places = np.round(1000 * np.sqrt(miss)).astype(np.int16)
    distinct = miss[np.unique(places, return_index=True)[1]]
    ax.scatter(np.sqrt(distinct * (1 - distinct)), distinct, s=6, color=GREY, label="Pairs")
    grid = np.linspace(0, 0.5, 50)
    ax.plot(grid, 2 * grid**2, "--", color=VERMILION, label="Mean if calibrated")
    ax.plot(centres, means, "o-", color=BLUE, label="Mean error")
    correlation = classification_scores(probability, labels)["error_uncertainty_correlation"]
    ax.set(xlabel="Predictive standard deviation", ylabel="Error", ylim=(-0.03, 1.03))
    suffix = f" (correlation {correlation:.2f})" if np.isfinite(correlation) else ""
    ax.set_title(f"Error and uncertainty{suffix}")
    ax.legend(fontsize=8, frameon=False, loc="center left")
    return ax


def plot_z_scores(prediction: Prediction, *, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw the z scores with the fitted spike and slab, and each pair's probability against its z.

    Parameters
    ----------
    prediction : Prediction
        Of a fit without labels, or to positives only, from signals.
    ax : sequence of Axes, optional
        Two.

    Returns
    -------
    list of Axes
    """
    logits = check_prediction(prediction).logits
    if "z" not in prediction.columns:
        raise InputError("This fit has no likelihood of z scores. See Model.without_labels.")
    histogram, scatter = axes = panels(ax, 2, (5.5, 3.9))
    z = prediction.columns["z"]
    low = min(-4, z.min() - 0.5)
    high = max(4, z.max() + 0.5)
    cuts = np.linspace(low, high, int(np.clip(2 * len(z) ** 0.5, 15, 90)))
    highest = histogram.hist(z, cuts.tolist(), color=GREY, label="Pairs")[0]
    if not logits.specification.program:  # The user's own may have other densities.
        grid = np.linspace(low, high, _POINTS)
        spike, slab = _expected_counts(logits, grid) * (cuts[1] - cuts[0])
        histogram.plot(grid, spike + slab, color="k", linewidth=2.5, alpha=0.35, label="Together")
        histogram.plot(grid, spike, color=BLUE, label="Spike: no edge")
        histogram.plot(grid, slab, color=VERMILION, linestyle="--", label="Slab: an edge")
    histogram.set(xlabel="z", ylabel="Pairs", yscale="log", ylim=(0.3, 3 * np.max(highest)))
    histogram.legend(fontsize=8)
    # Pairs that would be drawn on top of each other are drawn once.
    columns = np.round(300 * (z - low) / (high - low))
    rows = np.round(200 * prediction.probability)
    shown = np.unique(columns + 1000 * rows, return_index=True)[1]
    scatter.scatter(z[shown], prediction.probability[shown], 9, BLUE, alpha=0.5, linewidth=0)
    scatter.set(xlabel="z", ylabel="Edge probability", xlim=(low, high), ylim=(-0.02, 1.02))
    return axes


def plot_distance_prior(prediction: Prediction, *, ax: Axes | None = None) -> Axes:
    """Draw each pair's prior probability of an edge, and its posterior one, against its distance.

    Parameters
    ----------
    prediction : Prediction
        Of a fit without labels that had distances from another source.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if "prior_probability" not in check_prediction(prediction).columns:
        raise InputError("This fit had no distances beside its signals. Fit with --distances.")
    [ax] = panels(ax, 1, (7, 4.5))
    distances = as_network_input(prediction.data).distances
    series = {
        "Posterior, with the signals": (prediction.probability, BLUE, "o"),
        "Prior, from the distances": (prediction.columns["prior_probability"], VERMILION, "_"),
    }
    for label, (chance, colour, marker) in series.items():
        # Pairs that would be drawn on top of each other are drawn once.
        places = np.round(600 * distances / np.abs(distances).max()) + 2000 * np.round(200 * chance)
        shown = np.unique(places, return_index=True)[1]
        ax.scatter(
            distances[shown], chance[shown], 14, colour, marker=marker, alpha=0.6, label=label
        )
    ax.set(xlabel="Distance", ylabel="Edge probability", ylim=(-0.02, 1.02))
    ax.legend(fontsize=8, loc="center right")
    return ax


def _expected_counts(logits: Logits, grid: Floats) -> Floats:
    """Return the density of pairs at each z, from the spike and from the slab, as (2, grid)."""
    counts = np.zeros((2, len(grid)))
    for index, evidence in enumerate(evidence_in(logits.scored)):
        errors = evidence.estimates.error
        prior = SpikeAndSlab(logits.spike_and_slab(index))
        for error in np.quantile(errors, (np.arange(_ERRORS) + 0.5) / _ERRORS):
            given = grid * error, np.full(len(grid), error)
            density = np.exp(prior.log_likelihood(*given)) * error * len(errors) / _ERRORS
            of_spike = prior.posterior(*given)[0][0]
            counts += np.mean([density * of_spike, density * (1 - of_spike)], axis=2)
    return counts
