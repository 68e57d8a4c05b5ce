"""The data's summaries among those of the simulations that a fit without labels was trained on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..label_free.matching import SUMMARIES
from ..workflow.draws import check_fit
from .figures import BLUE, VERMILION, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..fit import Fit


def plot_resemblance(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw how far each kept simulator's summaries are from the data's.

    Parameters
    ----------
    fit : Fit
        Of `Model.without_labels`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    record = check_fit(fit).specification.indirect
    if not (record and record.gaps):
        raise InputError("This fit was not trained on simulations. See Model.without_labels.")
    [ax], gaps = panels(ax, 1, (7.5, 6)), np.array(record.gaps)
    rows = np.broadcast_to(np.arange(len(SUMMARIES)), gaps.shape)
    ax.scatter(gaps, rows, s=14, color=BLUE, alpha=0.5, label="Kept simulators")
    ax.axvline(0, color=VERMILION, label="The data")
    reach = max(2.0, 1.1 * np.abs(gaps).max())
    ax.set_yticks(range(len(SUMMARIES)), SUMMARIES, fontsize=8)
    ax.set(xlabel="Difference, in spreads of all simulators tried", xlim=(-reach, reach))
    ax.invert_yaxis()
    ax.legend(fontsize=8)
    return ax
