"""What Stan is given in place of the layers and the pairs: knots of theta, and bins of labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import expit

from ..sampling.build import builtin_program
from ..sampling.run import generated
from ..support import Floats, Ints
from ..support.parallel import thread_map
from .conditional import Conditional, Posterior, Rows
from .layers import others_of
from .likelihood import softplus
from .marginal import NEGLIGIBLE, VISITED, Marginal, add_conditionals
from .network import Network

# The error in the log likelihood that placement aims at, well inside what the check accepts.
_AIM = 0.05
_MOST_KNOTS = 400
# A bin costs Stan about as much as this many pairs.
_PAIRS_PER_BIN = 4
# Fewer pairs are cheap as they are, and pin the logits down too loosely for bins.
_FEWEST_PAIRS = 250
_FIRST_WIDTH = 1.0
_PROBE_SLICES = 6
_PROBES_EACH = 4
_EARLIER_DRAWS = 12
# A posterior that is not normal gets more probes at each slice.
_SKEWED_PROBES = 10
# Under separation most probes fit the labels badly, so up to so many are drawn.
_TRIES = 80
# Probes are spread wider than the posterior, to reach its tails.
_PROBE_SPREAD = 1.5


@dataclass(frozen=True)
class Table:
    """The knots, as log theta, and the error in the log likelihood that they aim at.

    `marginal` is the marginal with the conditionals that placing the knots added.
    """

    knots: Floats
    aim: float
    marginal: Marginal


def place(
    posterior: Posterior, marginal: Marginal, *, refinement: int = 0, include: Floats | None = None
) -> Table:
    """Cover the posterior with as few knots as keep the log likelihood accurate.

    Each step of `refinement` makes the table four times as accurate and a little wider.
    `include` holds an earlier attempt's draws, as rows (theta, delta, b, beta...), to serve too.
    """
    has_mass = np.flatnonzero(marginal.drop < NEGLIGIBLE + 3 * refinement)
    low = marginal.log_theta[max(has_mass[0] - 1, 0)]
    high = marginal.log_theta[min(has_mass[-1] + 1, len(marginal.conditionals) - 1)]
    if include is not None:
        drawn = np.log(include[:, 0])
        margin = 0.25 * np.ptp(drawn)
        low = min(low, drawn.min() - margin)
        high = max(high, drawn.max() + margin)
    aim = _AIM / 4**refinement
    within = marginal.log_theta[(marginal.log_theta > low) & (marginal.log_theta < high)]
    rows = posterior.rows_for(np.append(within, [low, high]))
    knots = [low, high]
    open_spans = [(low, high)]
    while open_spans and len(knots) < _MOST_KNOTS:
        # Each span is tested at the conditionals inside it, and always near its middle.
        middles = np.array([_near_middle(marginal, *span) for span in open_spans])
        marginal = add_conditionals(posterior, marginal, middles)
        judge = partial(_accurate, posterior, rows, marginal, aim)
        passed = thread_map(judge, open_spans, at_most=posterior.threads, stage="Placing knots")
        failed = list(compress(zip(open_spans, middles, strict=True), np.logical_not(passed)))
        knots += [middle for _, middle in failed]
        open_spans = [
            half
            for (start, end), middle in failed
            if end - start > 1e-7
            for half in ((start, middle), (middle, end))
        ]
    return Table(np.sort(knots), aim, marginal)


def _near_middle(marginal: Marginal, low: float, high: float) -> float:
    middle = (low + high) / 2
    nearest = marginal.nearest(middle).log_theta
    return nearest if abs(nearest - middle) < (high - low) / 4 else middle


def _accurate(
    posterior: Posterior, rows: Rows, marginal: Marginal, aim: float, span: tuple[float, float]
) -> bool:
    """Tell whether interpolating the weights across a span keeps the log likelihood accurate."""
    low, high = span
    left = rows.weights(low)
    right = rows.weights(high)
    inside = np.flatnonzero((marginal.log_theta > low) & (marginal.log_theta < high))
    # The middle may be far below the peak while one end has mass; then that end's need counts.
    touching = (marginal.log_theta >= low) & (marginal.log_theta <= high)
    least_drop = marginal.drop[touching].min()
    for index in inside[np.argsort(marginal.drop[inside])]:
        at = marginal.conditionals[index]
        t = math.expm1(at.log_theta - low) / math.expm1(high - low)
        drop = (marginal.drop[index] + least_drop) / 2
        allowed = aim + 0.1 * max(0.0, drop - VISITED)
        if _interpolation_error(posterior, rows, at, left + t * (right - left)) > allowed:
            return False
    return True


def _interpolation_error(
    posterior: Posterior, rows: Rows, at: Conditional, interpolated: Floats
) -> float:
    """Return the error in the log likelihood at a conditional mode, plus what chance could add."""
    coefficients = posterior.coefficients(at.mode)
    weights = rows.weights(at.log_theta)
    exact = rows.logits(weights, coefficients)
    shift = coefficients[0] * (interpolated - weights)
    moved = np.flatnonzero(shift)
    exact = exact[moved]
    shift = shift[moved]
    labels = rows.labels[moved]
    change = labels * shift - softplus(exact + shift) + softplus(exact)
    probability = expit(exact)
    # Errors of both signs can cancel at the mode and not at the draws around it.
    by_chance = math.sqrt(float((probability * (1 - probability) * shift**2).sum()))
    # The error grows with delta, and draws reach well above an uncertain delta's mode.
    reach = min(4.0, math.exp(2 * math.sqrt(at.covariance[0, 0])))
    return reach * (abs(float(change.sum())) + by_chance)


def choose_bins(
    posterior: Posterior, rows: Rows, marginal: Marginal, aim: float, draws: Floats | None
) -> Ints | None:
    """Return each row's bin, or None where bins would not pay.

    Bins are split until the log likelihood is within `aim` at probes around the posterior.
    """
    if posterior.totals.sum() < _FEWEST_PAIRS or not len(rows.labels):
        return None
    most = posterior.totals.sum() / _PAIRS_PER_BIN
    best = marginal.best
    at_mode = rows.logits(rows.weights(best.log_theta), posterior.coefficients(best.mode))
    # Far from zero the likelihood is nearly linear in the logit, so bins there can be wider.
    bins = _renumber(np.floor(8 / _FIRST_WIDTH * np.arcsinh(at_mode / 8)))
    if bins.max() >= most:
        return None
    probes: list[np.ndarray] = []
    allowed = []
    for logits, excess in _probes(posterior, rows, marginal, draws):
        probes.append(logits.astype(np.float32))
        # The sampler stays away from a probe that fits badly, even if the bins blur that a little.
        allowed.append(aim + 0.1 * max(0.0, excess))
    while bins.max() < most:
        errors, means = zip(*(_bin_errors(logits, bins) for logits in probes), strict=True)
        relative = np.array(errors) / np.array(allowed)[:, None]
        # Errors of both signs can cancel at a probe and not at the draws around it.
        if (np.abs(relative.sum(axis=1)) + np.linalg.norm(relative, axis=1)).max() <= 1:
            return bins
        size = np.abs(relative).max(axis=0)
        worst_probe = np.abs(relative).argmax(axis=0)
        upper = np.zeros(len(bins), dtype=bool)
        for index, (logits, mean) in enumerate(zip(probes, means, strict=True)):
            cut = np.where((worst_probe == index) & (size >= size.mean()), mean, np.inf)
            upper |= logits > cut[bins]
        before = bins.max()
        bins = _renumber(2 * bins + upper)
        if bins.max() == before:
            break
    return None


def _renumber(keys: np.ndarray) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def _bin_errors(probe: np.ndarray, bins: Ints) -> tuple[Floats, Floats]:
    """Return each bin's error under the two-point rule, and its mean logit."""
    logits = probe.astype(float)
    count = np.bincount(bins)
    mean = np.bincount(bins, logits) / count
    spread = np.sqrt(np.bincount(bins, (logits - mean[bins]) ** 2) / count)
    two_points = count * (softplus(mean - spread) + softplus(mean + spread)) / 2
    return two_points - np.bincount(bins, softplus(logits)), mean


def _probes(
    posterior: Posterior, rows: Rows, marginal: Marginal, draws: Floats | None
) -> Iterator[tuple[Floats, float]]:
    """Yield logits across the posterior and at some draws, and each one's excess misfit in nats."""
    rng = np.random.default_rng(0)
    best = marginal.best

    def probe(weights: Floats, coefficients: Floats) -> tuple[Floats, float]:
        logits = rows.logits(weights, coefficients)
        misfit = best.log_lik - rows.log_lik(logits, coefficients[1])
        return logits, misfit - VISITED - len(best.mode)

    wanted = _PROBES_EACH if marginal.is_nearly_normal else _SKEWED_PROBES
    visited = np.flatnonzero(marginal.drop < VISITED)
    for index in np.unique(visited[np.linspace(0, len(visited) - 1, _PROBE_SLICES).astype(int)]):
        at = marginal.conditionals[index]
        found = 0
        weights = rows.weights(at.log_theta)
        root = np.linalg.cholesky(at.covariance)
        for tried, normal in enumerate(rng.standard_normal((_TRIES, len(at.mode)))):
            point = at.mode + _PROBE_SPREAD * root @ normal
            logits, excess = probe(weights, posterior.coefficients(point))
            if excess < 0:
                found += 1
            if excess < 0 or tried < _PROBES_EACH:
                yield logits, excess
            if found == wanted:
                break
    if draws is not None:
        extremes = np.unique([draws.argmin(axis=0), draws.argmax(axis=0)])
        for draw in draws[extremes[:_EARLIER_DRAWS]]:
            yield probe(rows.weights(np.log(draw[0])), draw[1:])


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
    order = np.argsort(bins, kind="stable")
    count = np.bincount(bins)
    firsts = count.cumsum() - count
    is_edge = rows.labels[order]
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
    mean_weight = []
    with_x = []
    variance = []
    with_last: list[Floats] = []
    last = None
    for at_knot in weights:
        mean, weight = centred(at_knot[None, order])
        mean_weight.append(mean[0])
        with_x.append(means(weight * x))
        variance.append(means(weight**2)[0])
        if last is not None:
            with_last.append(means(weight * last)[0])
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


def tabulated(posterior: Posterior, table: Table, draws: Floats | None) -> dict[str, Any]:
    """Return the bins' moments, or else the table. Bins must serve an earlier run's `draws` too."""
    knots = np.exp(table.knots)
    rows = posterior.rows_for(table.knots)
    data: dict[str, Any] = {"J": len(rows.design), "K": len(knots), "knots": knots}
    duals = duals_by_stan(posterior.network, table.knots)
    bins = choose_bins(posterior, rows, table.marginal, table.aim / 2, draws)
    if bins is not None:
        return data | binned(rows, bins, map(rows.listed.weights, duals, knots))
    rows = posterior.every_row
    return data | {
        "L": len(rows.labels),
        "label": rows.labels.astype(int),
        "x": rows.design.T if len(rows.design) else [],
        "table": np.transpose(list(map(rows.listed.weights, duals, knots))),
    }
