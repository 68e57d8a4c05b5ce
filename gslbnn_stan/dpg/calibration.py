"""The default prior: from a belief about sparsity to theta, and from there to delta and b."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.special import expit, gammainc, logit, ndtr

from ..data.graph_data import GraphData, check_graph_data
from ..support import Floats
from ..support.errors import InputError, check_between, note
from ..support.parallel import tracked
from .layers import DEFAULT_DEPTH, check_layers
from .network import Network, condense
from .prior import GeneralizedGamma, LogNormal, Prior, Shrinkage, standard_quantile

# Fits put theta 0.5 to 3 nats below the theta whose support has the labels' density, because
# b prunes the rest.
_THETA_SHIFT = 1.5
_THETA_SD = 1.25
# Separable labels only bound the coefficients from below. With log-normal tails their posterior
# is then a funnel whose walls grow too steep for NUTS, so these tails are lighter.
_DELTA_SIGMA = 1.2
_DELTA_Q = 0.7
_B_SIGMA = _B_Q = 0.7  # A gamma of shape 2.
_BETA = Shrinkage(1.0, 1.1)
# A pruned pair is this many logits less likely to be an edge than the average pair.
_PRUNED_PENALTY = 2.5
# With no belief stated, the odds of an edge are within this many nats of the labels' odds.
_UNSTATED_WIDTH = 1.0
_BINS = 128


def calibrate_prior(
    data: GraphData,
    *,
    density: tuple[float, float] | None = None,
    degree: tuple[float, float] | None = None,
    depth: int = DEFAULT_DEPTH,
    layers: str = "plain",
) -> Prior:
    """Turn a belief about sparsity into a prior, from the distances alone.

    The belief places theta. The edge weights at those thetas then place delta so that the
    median density of the prior predictive is the middle of the belief.

    Parameters
    ----------
    data : GraphData
    density : (float, float), optional
        The range in which the share of pairs that are edges is believed to lie.
    degree : (float, float), optional
        The same belief as a mean degree. With neither, a wide range around the labels' density
        is taken, and a note says so.
    depth : int
    layers : {"plain", "accelerated"}
        As for the `Model` that will use the prior.

    Returns
    -------
    Prior

    Raises
    ------
    InputError
        If no theta gives so sparse a graph. The message has the reachable range.
    """
    from scipy.optimize import brentq

    belief = density_belief(check_graph_data(data), density, degree)
    curve = SparsityCurve.of(Network.of(data, check_layers(depth, layers), layers))
    stated = belief is not None
    belief = belief or _around_labels(data, curve)
    origin = f"calibrated to a density of {belief[0]:.3g} to {belief[1]:.3g}"
    if not stated:
        origin += ", a wide range around the labels' own"
        note(f"No belief about sparsity was stated, so the prior is {origin}.")
    low, high = reachable_part(belief, curve, data)
    middle = float(expit((logit(low) + logit(high)) / 2))

    belief_sd = (curve.log_theta_at(low) - curve.log_theta_at(high)) / 4
    theta = LogNormal(curve.log_theta_at(middle) - _THETA_SHIFT, math.hypot(_THETA_SD, belief_sd))
    b_median = _PRUNED_PENALTY + max(0.0, -logit(middle))
    b_mu = math.log(b_median) - _B_SIGMA * standard_quantile(0.5, _B_Q)
    b = GeneralizedGamma(b_mu, _B_SIGMA, _B_Q)

    needed, mass = _log_delta_needed(curve, theta, b, middle)

    def excess_below_middle(mu: float) -> float:
        scaled = np.exp(_DELTA_Q * (needed - mu) / _DELTA_SIGMA)
        return float((mass * gammainc(_DELTA_Q**-2, scaled / _DELTA_Q**2)).sum()) - 0.5

    bracket = (-10.0, 20.0)
    reaches = excess_below_middle(bracket[1]) < 0 < excess_below_middle(bracket[0])
    mu = brentq(excess_below_middle, *bracket, xtol=1e-9) if reaches else Prior.paper().delta.mu
    delta = GeneralizedGamma(mu, _DELTA_SIGMA, _DELTA_Q)
    return Prior(theta=theta, delta=delta, b=b, beta=_BETA, density=belief, origin=origin)


def _around_labels(data: GraphData, curve: SparsityCurve) -> tuple[float, float]:
    known = data.labels[~np.isnan(data.labels)]
    if not known.size:
        raise InputError(
            "Without labels the prior needs a belief: give density=(low, high) or "
            "degree=(low, high)."
        )
    centre = logit(min(0.99, max((known.sum() + 0.5) / (known.size + 1), curve.sparsest)))
    return float(expit(centre - _UNSTATED_WIDTH)), float(expit(centre + _UNSTATED_WIDTH))


def _log_delta_needed(
    curve: SparsityCurve, theta: LogNormal, b: GeneralizedGamma, density: float
) -> tuple[Floats, Floats]:
    """Return the log delta that predicts the density on a grid of (theta, b), and its mass."""
    b_values = np.exp(b.mu + b.sigma * standard_quantile((np.arange(16) + 0.5) / 16, b.q))
    cuts = (curve.log_theta[1:] + curve.log_theta[:-1]) / 2
    theta_mass = np.diff(ndtr((cuts - theta.mu) / theta.sigma), prepend=0, append=1)
    needed = []
    held = theta_mass > 1e-7
    for points, shares in compress(curve.weights, held):
        # Density rises with delta, so bisect for all the values of b at once.
        log_delta = np.zeros(len(b_values))
        for step in 16 / 2 ** np.arange(16):
            logits = np.outer(np.exp(log_delta), points) - b_values[:, None]
            log_delta += np.where((expit(logits) * shares).sum(axis=1) < density, step, -step)
        needed.append(log_delta)
    return np.array(needed), theta_mass[held, None] / len(b_values)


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
    name = "density"
    belief = density
    unit = 1.0
    if density is None:
        name = "degree"
        belief = degree
        unit = degree_per_density(data)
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
