"""Whether a prediction's probabilities, and its uncertainty, mean what they say."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..graphs.pairs import Floats
from ..prediction import Prediction
from ..predictive.scores import classification_scores
from ..support.errors import InputError, check_count
from ..workflow.decisions import check_prediction
from .figures import BLUE, GREY, VERMILION, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    spread, miss = np.sqrt(probability * (1 - probability)), np.abs(labels - probability)
    _, centres, means = _bin_means(spread, 0.5, bins, miss)
    [ax] = panels(ax, 1)
    # Pairs that would be drawn on top of each other are drawn once.
    distinct = miss[
        np.unique(np.round(1000 * np.sqrt(miss)).astype(np.int16), return_index=True)[1]
    ]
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
