"""The pairs' z scores against the null and the slab that were fitted to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..prediction import Prediction
from ..predictive.mixture import MixtureLogits
from ..support.errors import InputError
from ..workflow.decisions import check_prediction
from .figures import BLUE, GREY, VERMILION, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _PAIRS, _POINTS = 40, 1000, 200


def plot_z_scores(prediction: Prediction, *, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw the z scores with the fitted null and slab, and each pair's probability against its z.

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
    if not (isinstance(logits, MixtureLogits) and logits.specification.uses_signals):
        raise InputError("This fit has no likelihood of z scores. See Model.without_labels.")
    histogram, scatter = axes = panels(ax, 2, (5.5, 3.9))
    z, inputs = logits.inputs.pairs.z, logits.inputs
    low, high = min(-4, z.min() - 0.5), max(4, z.max() + 0.5)
    cuts = np.linspace(low, high, int(np.clip(2 * len(z) ** 0.5, 15, 90)))
    highest = histogram.hist(z, cuts.tolist(), color=GREY, label="Pairs")[0]
    rows, count = inputs.sample(_PAIRS, np.zeros(len(z)))
    if not logits.specification.program:  # The user's own may have other densities.
        mixture = inputs.mixture(rows, logits.draws.thin(_DRAWS))
        grid, visible, curves = np.linspace(low, high, _POINTS), mixture.visible, []
        for point in grid:
            log_null, slab = mixture.densities(point)
            curves.append([count @ ((1 - visible) * np.exp(log_null)), count @ (visible * slab)])
        null, slab = np.mean(curves, axis=2).T * (cuts[1] - cuts[0])
        histogram.plot(grid, null + slab, color="k", linewidth=2.5, alpha=0.35, label="Together")
        histogram.plot(grid, null, color=BLUE, label="Null: no edge, or a silent one")
        histogram.plot(grid, slab, color=VERMILION, linestyle="--", label="Slab: an edge")
    title = (
        "z, with reversed items turned round" if (logits.evidence("orientation") < 0).any() else "z"
    )
    histogram.set(xlabel=title, ylabel="Pairs", yscale="log", ylim=(0.3, 3 * np.max(highest)))
    histogram.legend(fontsize=8)
    scatter.scatter(z[rows], prediction.probability[rows], s=9, color=BLUE, alpha=0.5, linewidth=0)
    scatter.set(xlabel=title, ylabel="Edge probability", xlim=(low, high), ylim=(-0.02, 1.02))
    return axes
