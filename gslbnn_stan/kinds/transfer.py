"""Graphs unlike the training graphs: noticing them, and carrying a fit over through a belief."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..dpg.calibration import SparsityCurve, degree_per_density, reachable_part
from ..dpg.network import Network
from ..sampling.draws import Draws
from ..support import Floats
from ..support.errors import InputError, counted, note, warn
from .covariates import design_matrix
from .logits import Logits
from .network_logits import NetworkLogits
from .specification import Specification

# Draws with nearby thetas share one, so that the layers run this many times.
_THETAS = 24
_STRATA = 200
#: By what factor a graph may lie outside the training graphs' range, and still be like them.
SIZE_FACTOR = 1.9
_SCALE_FACTOR = 2.5
_NOISE_FACTOR = 3.0
# A smaller change of unit does little harm. One or two graphs cannot show how much graphs vary.
_LEAST_FACTOR = 1.05
_ONE_GRAPH_FACTOR = 1.2


def check_comparable(
    specification: Specification, data: GraphData, extrapolate: bool = False
) -> None:
    """Refuse data whose distances were made in another way than the training data's."""
    trained = specification.preprocessing
    if trained and data.preprocessing and trained != data.preprocessing:
        raise InputError(
            f"The fit was trained with {trained}, but these graphs were made with "
            f"{data.preprocessing}. Build them with transforms={list(trained.transforms)}, "
            f"metric={trained.metric!r}."
        )
    if data.preprocessing and not trained and not extrapolate:
        raise InputError(
            "The fit was trained on ready-made distances, and cannot know whether those of these "
            "signals are of the same kind. Compute the distances as for training, and give them "
            "to GraphData.from_distances or from_pairs. If they are of that kind, predict with "
            "extrapolate=True."
        )
    used = specification.covariate_names
    if unused := [name for name in data.graphs[0].covariates if name not in used]:
        warn(f"The fit was trained without the covariates {', '.join(unused)}; they are ignored.")


def carry_over(
    training: GraphData,
    new: GraphData,
    specification: Specification,
    draws: Draws,
    belief: tuple[float, float],
) -> Logits:
    """Return the new graphs' logits under draws that were moved to the believed density."""
    depth = specification.depth
    layers = specification.layers
    old = Network.of(training, depth, layers)
    network = Network.of(new, depth, layers)
    curve = SparsityCurve.of(network)
    densities = spread_over(reachable_part(belief, curve, new), len(draws))
    design = design_matrix(new, specification.covariates)

    old_log_theta = np.log(draws.theta)
    old_density = training.density
    offset = old_log_theta - SparsityCurve.of(old).log_theta_at(old_density)
    log_theta = offset + [curve.log_theta_at(density) for density in densities]
    old_grid = np.unique(np.quantile(old_log_theta, np.linspace(0, 1, 9)))
    old.duals(old_grid)
    old_gaps = [_gap(np.sort(old.weights(value)), np.array([old_density]))[0] for value in old_grid]
    logit_gap = draws.delta * np.interp(old_log_theta, old_grid, old_gaps)

    groups = np.array_split(np.argsort(log_theta, kind="stable"), min(_THETAS, len(draws)))
    shared = [float(np.median(log_theta[group])) for group in groups]
    network.duals(shared)
    theta, delta, b = np.zeros((3, len(draws)))
    for group, value in zip(groups, shared, strict=True):
        weights = network.weights(value)
        gap = _gap(np.sort(weights), densities[group])
        theta[group] = np.exp(value)
        delta[group] = np.divide(logit_gap[group], gap, out=np.zeros(len(gap)), where=gap > 0)
        coefficients = np.column_stack([delta[group], draws.beta[group]])
        b[group] = intercepts(coefficients, np.vstack([weights, design]), densities[group])
    if not delta.any():
        raise InputError(
            "At that density the layers prune every pair of these graphs. State a denser belief, "
            "or fit with accelerated layers."
        )
    moved = draws.including(theta=theta, delta=delta, b=b)
    return NetworkLogits(new, specification, moved, network=network, design=design)


def spread_over(belief: tuple[float, float], count: int) -> Floats:
    """Return evenly spread densities from the logit-normal with 95% of its mass in the belief."""
    low, high = logit(belief)
    golden = (0.5 + np.arange(count) * (np.sqrt(5) - 1) / 2) % 1
    return expit((low + high) / 2 + (high - low) / 2 * ndtri(golden) / ndtri(0.975))


def _gap(ascending: Floats, densities: Floats) -> Floats:
    """Return the mean of the heaviest such share of the weights, less the mean of the rest."""
    pairs = len(ascending)
    totals = ascending.cumsum()
    rest = np.clip(np.round((1 - densities) * pairs).astype(int), 1, pairs - 1)
    return (totals[-1] - totals[rest - 1]) / (pairs - rest) - totals[rest - 1] / rest


def intercepts(coefficients: Floats, features: Floats, densities: Floats) -> Floats:
    """Return the b that gives each draw its density, judged on one pair from each stratum."""
    order = np.argsort(-coefficients.mean(axis=0) @ features, kind="stable")
    pairs = len(order)
    edges = densities * len(order)
    # Strata are finest where edges turn into non-edges.
    cuts = np.concatenate(
        [
            np.linspace(0, pairs, _STRATA // 4),
            np.geomspace(1, pairs, _STRATA // 4),
            np.linspace(0.8 * edges.min(), min(pairs, 1.2 * edges.max()), _STRATA),
        ]
    )
    cuts = np.unique(cuts.round().astype(int))
    scores = coefficients @ features[:, order[(cuts[:-1] + cuts[1:]) // 2]]
    shares = np.diff(cuts) / pairs
    low = scores.min(axis=1) - logit(densities)
    high = scores.max(axis=1) - logit(densities)
    for _ in range(30):
        middle = (low + high) / 2
        too_dense = expit(scores - middle[:, None]) @ shares > densities
        low = np.where(too_dense, middle, low)
        high = np.where(too_dense, high, middle)
    return (low + high) / 2


@dataclass(frozen=True)
class Request:
    """A prediction's belief about density, and whether it applies the fit as it is."""

    belief: tuple[float, float] | None
    extrapolate: bool
    seed: int


def check_alike(
    training: GraphData, new: GraphData, request: Request, *, can_rescale: bool
) -> Floats:
    """Return the unit of each graph's distances, or refuse one that the fit does not cover.

    Only a change of unit can be undone without a belief: it moves theta, and nothing else.
    """
    units = np.ones(len(new))
    if request.extrapolate:
        return units

    def far(
        measure: Callable[[Graph], float | None], below: float, above: float
    ) -> Iterator[tuple[int, str]]:
        known = list(filter(None, map(measure, training)))
        for index, graph in enumerate(new if known else ()):
            value = measure(graph)
            if value and not min(known) / below <= value <= max(known) * above:
                yield index, f"{value:.4g} against {min(known):.4g} to {max(known):.4g}"

    if request.belief:  # It makes up for size and scale, but not for noisier distances.
        for index, how in far(lambda g: (g.n_observations or 0) / g.size, _NOISE_FACTOR, np.inf):
            raise InputError(
                f"Graph {new.graphs[index].name!r} has fewer observations per node than the "
                f"training graphs ({how}), so its probabilities would be too confident. Fit to "
                "recordings that are cut as short, or accept that with --extrapolate too."
            )
        return units
    units *= _common_unit(training, new)
    for index, _ in far(_mean_distance, _SCALE_FACTOR, _SCALE_FACTOR):
        own = _mean_distance(new.graphs[index]) / np.median(list(map(_mean_distance, training)))
        units[index] = (
            own if abs(np.log(own / units[index])) > np.log(_SCALE_FACTOR) else units[index]
        )
    rescaled = [(at, f"{units[at]:.3g} times theirs") for at in np.flatnonzero(units != 1).tolist()]
    for aspect, found in {
        "size (number of nodes)": far(lambda graph: graph.size, SIZE_FACTOR, SIZE_FACTOR),
        "number of observations": far(lambda graph: graph.n_observations, _NOISE_FACTOR, np.inf),
        "the scale of its distances": () if can_rescale else rescaled,
    }.items():
        for index, how in found:
            degree = training.density * degree_per_density(training)
            raise InputError(
                f"Graph {new.graphs[index].name!r} differs from the training graphs in {aspect}: "
                f"{how}. State a belief that carries the fit over, with --density LO HI or "
                f"--degree LO HI (density=, degree=); the training labels have a density of "
                f"{training.density:.3g} and a mean degree of {degree:.3g}. Or apply the fit as "
                "it is, with --extrapolate."
            )
    if rescaled:
        note(
            f"The distances of {counted(len(rescaled), 'graph')} are in other units than the "
            f"training graphs' ({rescaled[0][1]}), so theta is rescaled to match. If the units "
            "are the same, say --extrapolate."
        )
    return units


def _mean_distance(graph: Graph) -> float:
    return float(np.abs(graph.distances).mean())


def _nearest_distance(graph: Graph) -> float:
    """Return the distance within which a node has about one other."""
    return float(abs(np.quantile(graph.distances, 2 / graph.size)))


def _common_unit(training: GraphData, new: GraphData) -> float:
    """Return the factor by which the new distances differ together, beyond chance, or else 1."""
    has_unit = new.preprocessing is None or new.preprocessing.metric == "sqeuclidean"
    known = list(map(_mean_distance, training))
    if not has_unit or all(_mean_distance(graph) in known for graph in new):
        return 1.0
    measures = [_mean_distance, *[_nearest_distance] * (len(training) > 2)]
    old, now = (
        np.log([[measure(graph) + 1e-300 for graph in data] for measure in measures])
        for data in (training, new)
    )
    steadier = old.std(axis=1).argmin()
    shift = now[steadier].mean() - old[steadier].mean()
    chance = np.log(_ONE_GRAPH_FACTOR)
    if len(training) > 2:
        error = old[steadier].std(ddof=1) * np.sqrt(1 / len(training) + 1 / len(new))
        chance = max(stdtrit(len(training) - 1, 0.998) * error, np.log(_LEAST_FACTOR))
    return float(np.exp(shift)) if abs(shift) > chance else 1.0
