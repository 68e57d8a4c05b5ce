"""The estimate that needs no labels: the minimiser of the convex problem behind the layers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.graph import pair_ends
from ..data.graph_data import GraphData, check_graph_data
from ..dpg.calibration import degree_per_density
from ..dpg.solver import solve
from ..support import Floats
from ..support.errors import InputError, RunError, check_between, warn
from .prediction import PairTable

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

# Beyond this, rounding a cost changes which pairs have weight.
_LARGEST_COST = 1e12
# The search for a density goes this many nats either way from a typical cost of 1.
_SEARCH_RANGE = 18
_SAME_THETA = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class LearnedGraph(PairTable):
    """The result of `learn_graph`.

    Attributes
    ----------
    data : GraphData
    weight : ndarray
        One value per pair, graph after graph; exactly 0 where there is no edge.
    theta, delta, alpha, beta : float
        The problem that was solved, in both of its forms.
    density : float
        The share of pairs with a positive weight.
    residual : float
        The largest relative violation of the optimality conditions.
    """

    data: GraphData
    weight: Floats
    theta: float
    delta: float
    alpha: float
    beta: float
    density: float
    residual: float

    def __str__(self) -> str:
        return (
            f"{np.count_nonzero(self.weight):,} edges among {len(self.weight):,} pairs (density "
            f"{self.density:.3g}, mean degree {self.density * degree_per_density(self.data):.3g}) "
            f"at theta {self.theta:.6g} and delta {self.delta:.6g}; residual {self.residual:.1g}"
        )

    def __repr__(self) -> str:
        return f"<LearnedGraph: {self}>"

    def to_matrix(self, graph: int | str | None = None) -> pd.DataFrame:
        """Return the weights of one graph, chosen by position or name, as a symmetric table."""
        return self._matrix(graph, "weight")

    def to_networkx(self, graph: int | str | None = None) -> nx.Graph:
        """Return one graph, chosen by position or name, with the edge attribute `weight`."""
        return self._network(graph, self.weight > 0)

    def _arrays(self) -> dict[str, Floats]:
        return {"weight": self.weight}


def learn_graph(
    data: GraphData,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    theta: float | None = None,
    delta: float | None = None,
    density: float | None = None,
    degree: float | None = None,
    tolerance: float = 1e-9,
) -> LearnedGraph:
    """Estimate weighted graphs from distances alone. Needs no labels and no CmdStan.

    The weights a minimise ``2 a.e - alpha sum(log(S a)) + beta |a|^2`` over ``a >= 0``, where e
    holds the distances and ``S a`` the nodes' degrees. Give `alpha` with `beta`, or one of
    `theta`, `density` and `degree`.

    Parameters
    ----------
    data : GraphData
    alpha, beta : float, optional
        The penalties on weakly connected nodes and on large weights.
    theta : float, optional
        ``1 / sqrt(alpha beta)``. The larger it is, the fewer the edges.
    delta : float, optional
        ``sqrt(alpha / beta)``, which only scales the weights; 1 by default.
    density, degree : float, optional
        The share of pairs that should be edges, or the mean degree. One theta is found for all
        the graphs together.
    tolerance : float
        The largest `residual` that is accepted.

    Returns
    -------
    LearnedGraph

    Raises
    ------
    InputError
        If no theta gives the density. The message has the reachable range.
    RunError
        If rounding keeps the solver from the tolerance.

    Examples
    --------
    >>> data = GraphData.from_pairs([0.1, 2.0, 2.5, 2.2, 2.1, 0.2])
    >>> list(learn_graph(data, degree=1).to_networkx().edges)
    [(0, 1), (2, 3)]
    """
    check_graph_data(data)
    tolerance = check_between("tolerance", tolerance, 0, 1)
    given = _check_problem(
        alpha=alpha, beta=beta, theta=theta, delta=delta, density=density, degree=degree
    )
    if data.graphs[0].covariates:
        warn("Without labels, covariates have no coefficients; they are ignored.")
    delta = given.get("delta", 1.0)
    if "alpha" in given:
        theta = 1 / math.sqrt(given["alpha"] * given["beta"])
        delta = math.sqrt(given["alpha"] / given["beta"])
    elif "theta" in given:
        theta = given["theta"]
    else:
        target = given.get("density") or given["degree"] / degree_per_density(data)
        theta = _theta_for(data, target, tolerance)
    largest = float(np.abs(data.distances).max())
    if largest * theta > _LARGEST_COST:
        raise InputError(
            f"theta = {theta:.3g} is too large for distances up to {largest:.3g}: rounding would "
            f"decide the edges. Keep it below {_LARGEST_COST / largest:.2g}, or give a density."
        )
    solution = solve(theta * data.distances, pair_ends(data.sizes), data.sizes, tolerance)
    if not solution.residual <= tolerance:
        raise RunError(
            f"The solver stopped at a residual of {solution.residual:.2g}, short of the tolerance "
            f"{tolerance:g}. Raise the tolerance, or lower theta."
        )
    return LearnedGraph(
        data,
        delta * solution.weights,
        theta,
        delta,
        alpha=delta / theta,
        beta=1 / (theta * delta),
        density=float(np.mean(solution.weights > 0)),
        residual=solution.residual,
    )


def _check_problem(**options: float | None) -> dict[str, float]:
    """Return the options that were given, or refuse them unless they define one problem."""
    given = {name: value for name, value in options.items() if value is not None}
    if set(given) != {"alpha", "beta"} and (
        set(given) - {"delta"} not in ({"theta"}, {"density"}, {"degree"})
    ):
        raise InputError(
            "Give alpha with beta, or one of theta, density and degree (with delta, if you like). "
            f"You gave {' and '.join(given) or 'none of them'}."
        )
    return {name: check_between(name, value, 1e-150, 1e150) for name, value in given.items()}


def _theta_for(data: GraphData, density: float, tolerance: float) -> float:
    """Return the theta whose graphs have the number of edges nearest to this density's."""
    distances = data.distances
    ends = pair_ends(data.sizes)
    unit = degree_per_density(data)
    asked = f"A density of {density:.3g} (mean degree {density * unit:.3g})"
    if density > 1 + 1e-12:
        raise InputError(f"{asked} is more than complete. The most is 1 (mean degree {unit:.3g}).")
    if not np.ptp(distances):
        raise InputError("All distances are equal, so no theta prunes a pair. Check the input.")
    wanted = round(density * len(distances))
    counts = dict[float, int]()

    def excess(log_theta: float) -> int:
        weights = solve(math.exp(log_theta) * distances, ends, data.sizes, tolerance).weights
        counts[log_theta] = int(np.count_nonzero(weights))
        return counts[log_theta] - wanted

    magnitudes = np.abs(distances[distances != 0])
    largest = math.log(0.99 * _LARGEST_COST / magnitudes.max())
    near = far = min(largest, -math.log(np.median(magnitudes)))
    miss = excess(near)
    side = np.sign(miss)
    limit = min(largest, near + _SEARCH_RANGE) if side > 0 else near - 2 * _SEARCH_RANGE
    while miss * side > 0 and far != limit:
        near = far
        far = min(far + 1.5, limit) if side > 0 else max(far - 1.5, limit)
        miss = excess(far)
    if miss * side > 0:
        least = min(counts.values()) / len(distances)
        raise InputError(
            f"{asked} cannot be reached on these distances, because every node keeps an edge. The "
            f"reachable range is density {least:.3g} to 1 (mean degree {least * unit:.3g} to "
            f"{unit:.3g})."
        )
    while miss and abs(far - near) > _SAME_THETA:
        middle = (near + far) / 2
        miss = excess(middle)
        near, far = (middle, far) if miss * side > 0 else (near, middle)
    best = min(counts, key=lambda log_theta: abs(counts[log_theta] - wanted))
    if abs(counts[best] - wanted) > max(1, 0.01 * wanted):
        raise InputError(
            f"{asked} means {wanted:,} edges, but tied distances enter together: the nearest that "
            f"any theta gives is {counts[best]:,}. For those, say --theta {math.exp(best):.9g}."
        )
    return math.exp(best)
