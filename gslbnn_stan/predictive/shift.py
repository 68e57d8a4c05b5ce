"""Whether new graphs are like the training graphs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..data.graph_data import GraphData
from ..graphs.graph import Graph
from ..spec.specification import Specification
from ..support.errors import InputError, warn

# What is compared, how, and by what factor it may lie outside the training graphs' range.
_ASPECTS: list[tuple[str, Callable[[Graph], float | None], float]] = [
    ("size (number of nodes)", lambda graph: graph.size, 1.9),
    ("scale (mean distance)", lambda graph: float(np.abs(graph.distances).mean()), 2.5),
    ("number of observations", lambda graph: graph.n_observations, 3.0),
]
# A belief about density makes up for size and scale, but not for noisier distances.
_NOISE_ASPECTS: list[tuple[str, Callable[[Graph], float | None], float]] = [
    ("number of observations per node", lambda g: (g.n_observations or 0) / g.size, 3.0),
]


def check_comparable(specification: Specification, data: GraphData) -> None:
    """Refuse data whose distances were made in another way than the training data's."""
    trained = specification.preprocessing
    if trained and data.preprocessing and trained != data.preprocessing:
        raise InputError(
            f"The fit was trained with {trained}, but these graphs were made with "
            f"{data.preprocessing}. Build them with transforms={list(trained.transforms)}, "
            f"metric={trained.metric!r}."
        )
    if data.preprocessing and not trained:
        warn(
            "The fit was trained on ready-made distances, but these graphs come from signals. "
            "Check that the distances are of the same kind and rest on as many observations."
        )
    used = specification.covariate_names
    if unused := [name for name in data.graphs[0].covariates if name not in used]:
        warn(f"The fit was trained without the covariates {', '.join(unused)}; they are ignored.")


def shift_warnings(
    training: GraphData, new: GraphData, *, carried_over: bool, scale_free: bool = False
) -> list[str]:
    """Name each way in which some new graphs are far from all the training graphs."""
    messages = []
    remedy = "" if carried_over else ", or state a belief about its density (density= or --density)"
    aspects = _NOISE_ASPECTS if carried_over else _ASPECTS
    if scale_free:  # Z scores allow for units and for the number of observations.
        aspects = [] if carried_over else aspects[:1]
    for aspect, measure, factor in aspects:
        known = [value for graph in training if (value := measure(graph))]
        if not known:
            continue
        low, high = min(known), max(known)
        measured = [(graph.name, value) for graph in new if (value := measure(graph))]
        far = [(name, v) for name, v in measured if not low / factor <= v <= high * factor]
        if far:
            others = f" (and {len(far) - 1} more)" if len(far) > 1 else ""
            trained = f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
            messages.append(
                f"Graph {far[0][0]!r}{others} differs from the training graphs in {aspect}: "
                f"{far[0][1]:.4g} against {trained}. Its probabilities may be far off. Train on "
                f"similar graphs{remedy}."
            )
    return messages
