"""The talk's picture: label, predictive mean and predictive standard deviation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.pairs import to_square
from ..prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_prediction(
    prediction: Prediction, graph: int | str | None = None, *, ax: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Draw one graph's label, predictive mean and predictive standard deviation as matrices."""
    import matplotlib.pyplot as plt

    chosen, pairs = prediction.locate(graph)
    axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")[1] if ax is None else ax
    panels = [
        ("Label", chosen.labels, 1.0),
        ("Predictive mean", prediction.probability[pairs], 1.0),
        ("Predictive standard deviation", prediction.predictive_sd[pairs], 0.5),
    ]
    for panel, (title, values, top) in zip(axes, panels, strict=True):
        image = panel.imshow(to_square(values, chosen.size, np.nan), vmin=0, vmax=top)
        panel.figure.colorbar(image, ax=panel)
        panel.set_title(title)
    return axes
