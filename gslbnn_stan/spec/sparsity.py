"""How the density and the edge weights of the network's output depend on theta."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..data.graph_data import GraphData
from ..dpg.network import Network, condense
from ..graphs.pairs import Floats
from ..support.errors import InputError, check_between
from ..support.progress import tracked

_BINS = 128


@dataclass(frozen=True)
class SparsityCurve:
    """The distribution of the edge weights along the network's lattice of log theta.

    Attributes
    ----------
    support : ndarray
        The share of pairs with a positive weight.
    weights : list of (points, shares)
        The condensed weights, zeros included.
    sparsest : float
        The least density that theta can ask for.
    """

    log_theta: Floats
    support: Floats
    weights: list[tuple[Floats, Floats]]
    sparsest: float

    @staticmethod
    def of(network: Network) -> SparsityCurve:
        """Run the network along its lattice."""
        network.duals(network.lattice)
        pairs = len(network.distances)
        condensed = [
            condense(network.active(value)[1], pairs, _BINS)
            for value in tracked(network.lattice, "Calibrating the prior")
        ]
        weights = [(points, counts / pairs) for points, counts in condensed]
        support = np.array([1 - shares[0] for _, shares in weights])
        # The objective gives every node an edge. Less than that is only the layers giving out.
        sparsest = max(support.min(), sum(network.sizes) / 2 / pairs)
        return SparsityCurve(network.lattice, support, weights, float(sparsest))

    def log_theta_at(self, density: float) -> float:
        """Return the log theta at which the support first falls to this density."""
        falling = np.minimum.accumulate(self.support)
        target = min(max(density, self.sparsest, falling[-1] + 1e-12), falling[0] - 1e-12)
        after = int(np.argmax(falling <= target))
        bracket = [after, max(after - 1, 0)]
        return float(np.interp(target, falling[bracket], self.log_theta[bracket]))


def degree_per_density(data: GraphData) -> float:
    """Return the mean degree that the graphs would have if they were complete."""
    return 2 * len(data.distances) / sum(data.sizes)


def density_belief(
    data: GraphData, density: object = None, degree: object = None
) -> tuple[float, float] | None:
    """Return a belief about density or mean degree as a checked range of densities."""
    if density is not None and degree is not None:
        raise InputError("Give a belief about the density or about the mean degree, not both.")
    if density is None and degree is None:
        return None
    name, belief, unit = "density", density, 1.0
    if density is None:
        name, belief, unit = "degree", degree, degree_per_density(data)
    values = np.atleast_1d(np.asarray(belief, dtype=object)).tolist()
    if len(values) != 2:
        raise InputError(f"{name} must be a range, (low, high), not {belief!r}.")
    low, high = (
        check_between(f"Each end of {name}", value, -math.inf, math.inf) for value in values
    )
    if not 0 < low <= high < unit:
        raise InputError(
            f"The {name} {low:g} to {high:g} is not a reachable range. Give low then high, "
            f"both above 0 and below {unit:.4g}."
        )
    return low / unit, high / unit


def reachable_part(
    belief: tuple[float, float], curve: SparsityCurve, data: GraphData
) -> tuple[float, float]:
    """Return the part of a belief that the network can reach, or refuse it if there is none."""
    low, high = belief
    if high < curve.sparsest:
        unit = degree_per_density(data)
        raise InputError(
            f"A density of {low:.3g} to {high:.3g} (mean degree {low * unit:.3g} to "
            f"{high * unit:.3g}) cannot be reached on these distances. The reachable range is "
            f"density {curve.sparsest:.3g} to 1 (mean degree {curve.sparsest * unit:.3g} to "
            f"{unit:.3g}). State a belief inside it."
        )
    return max(low, curve.sparsest), high
