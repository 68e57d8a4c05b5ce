"""The table that the chains of ``charted.stan`` share, from one run of ``layers.stan``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..cmdstan.build import builtin_program
from ..cmdstan.evaluate import generated
from ..dpg.layers import others_of
from ..dpg.network import Network
from ..graphs.pairs import Floats, Ints
from .rows import Rows


def duals_by_stan(network: Network, log_knots: Floats) -> Floats:
    """Return the last layer's duals, as (knots, nodes).

    Stan is sent only the pairs that had weight in some layer when NumPy ran them. The table's
    check, which is over all the pairs, would show if that were too few.
    """
    listed = network.listed(network.possible(log_knots, in_any_layer=True))
    data = {
        "N": listed.nodes,
        "others": others_of(network.sizes),
        "P": len(listed.distances),
        "last": np.bincount(listed.ends[:, 0], minlength=listed.nodes).cumsum(),
        "partner": listed.ends[:, 1] + 1,
        "distance": listed.distances,
        "steps": network.steps,
        "accelerated": int(network.layers == "accelerated"),
    }
    knots = {"theta": np.exp(log_knots), "start": network.start(np.exp(log_knots))}
    return generated(builtin_program("layers"), data, knots, "lambda", stage="Tabulating")


def binned(rows: Rows, bins: Ints, weights: Iterable[Floats]) -> dict[str, Any]:
    """Return each bin's moments, given the rows' weights knot after knot. See ``bins.stan``.

    A last bin holds the pruned pairs, and a further row of means is that of all the edges.
    """
    order, count = np.argsort(bins, kind="stable"), np.bincount(bins)
    firsts, is_edge = count.cumsum() - count, rows.labels[order]
    edges = is_edge.sum() + rows.pruned[1]

    def means(values: Floats) -> Floats:
        found = np.zeros((len(values), len(count) + 1))
        found[:, :-1] = np.add.reduceat(values, firsts, axis=1) / count
        return found

    def centred(values: Floats) -> tuple[Floats, Floats]:
        centres = means(values)
        offsets = values - centres[:, :-1].repeat(count, axis=1)
        return np.column_stack([centres, values @ is_edge / edges]), offsets

    mean_x, x = centred(rows.design[:, order])
    mean_weight, with_x, variance = [], [], []
    with_last: list[Floats] = []
    last = None
    for at_knot in weights:
        mean, weight = centred(at_knot[None, order])
        mean_weight.append(mean[0])
        with_x.append(means(weight * x))
        variance.append(means(weight**2)[0])
        with_last += [] if last is None else [means(weight * last)[0]]
        last = weight
    return {
        "B": len(count) + 1,
        "bin_size": np.append(count, rows.pruned.sum()),
        "edges": edges,
        "mean_weight": np.array(mean_weight),
        "mean_x": mean_x,
        "weight_variance": np.array(variance),
        "weight_with_next": np.array(with_last),
        "weight_with_x": np.array(with_x),
        "x_with_x": np.array([means(row * x) for row in x]),
    }
