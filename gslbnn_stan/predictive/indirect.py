"""Predictions of a fit that has seen no true non-edge, and so leans on a belief about density."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..data.graph_data import GraphData
from ..dpg.covariates import design_matrix
from ..dpg.network import Network
from ..graphs.pairs import Floats
from ..spec.likelihood import log_odds
from ..spec.parameters import PER_GRAPH, Draws
from ..spec.specification import Specification
from .graphwise import GraphwiseLogits
from .logits import Logits
from .transfer import intercepts, spread_over

# Draws stay this far inside the belief, in log odds, to allow for their own scatter.
_MARGIN = 0.02


def mean_features(data: GraphData, specification: Specification, draws: Draws) -> Floats:
    """Return the weights at the typical theta, then the covariates, as (features, pairs)."""
    network = Network.of(data, specification.depth, specification.layers)
    weights = network.weights(float(np.log(draws.theta).mean()))
    return np.vstack([weights, design_matrix(data, specification.covariates)])


def shift_to(logits: Floats, density: Floats | float) -> Floats:
    """Return what to add to each column of (pairs, columns) for its mean probability to be so."""
    low, high = logit(density) - logits.max(axis=0), logit(density) - logits.min(axis=0)
    shift = np.clip(0, low, high)
    # Newton's method on the log odds of the density, kept within a bracket.
    for _ in range(60):
        chance = expit(logits + shift)
        mean = chance.mean(axis=0).clip(1e-300, 1 - 1e-16)
        if np.abs(miss := logit(mean) - logit(density)).max() < 1e-7:
            break
        low, high = np.where(miss > 0, low, shift), np.where(miss > 0, shift, high)
        slope = (chance * (1 - chance)).mean(axis=0) / (mean * (1 - mean))
        shift = shift - miss / np.maximum(slope, 1e-9)
        shift = np.where((low <= shift) & (shift <= high), shift, (low + high) / 2)
    return shift


def simulated_logits(
    data: GraphData, specification: Specification, draws: Draws, belief: tuple[float, float]
) -> Logits:
    """Give each draw the coefficients of one simulator, and keep its density within the belief."""
    assert specification.indirect
    offsets = np.array(specification.indirect.offsets)
    if len(draws) == 1:  # A point estimate has no draws to spread.
        offsets = offsets.mean(axis=0, keepdims=True)
    turn = np.arange(len(draws)) % len(offsets)
    moved = Draws.from_points(draws.points + np.pad(offsets, ((0, 0), (1, 0)))[turn], draws.chains)
    typical = draws.points[:, 1:].mean(axis=0) + offsets
    low, high = logit(belief)
    margin, b = min(_MARGIN, (high - low) / 2), []
    for index in range(len(data)):
        weights, *design = mean_features(data[index], specification, draws)
        logits = log_odds(
            weights[:, None], np.array(design), typical[:, 0], typical[:, 1], typical[:, 2:]
        )
        density = np.clip(expit(logits).mean(axis=0), *expit([low + margin, high - margin]))
        b.append(moved.b - shift_to(logits, density)[turn])
    own = (np.tile(values[:, None], len(data)) for values in (moved.theta, moved.delta))
    extra = dict(zip(PER_GRAPH, (*own, np.transpose(b)), strict=True))
    return GraphwiseLogits(data, specification, replace(moved, extra=extra))


def positive_logits(
    data: GraphData, specification: Specification, draws: Draws, belief: tuple[float, float]
) -> Logits:
    """Turn the odds of being listed into those of being an edge, at densities from the belief."""
    assert specification.indirect
    slopes = specification.indirect.sharpening * np.column_stack([draws.delta, draws.beta])
    network = Network.of(data, specification.depth, specification.layers)
    design, densities = (
        design_matrix(data, specification.covariates),
        spread_over(belief, len(draws)),
    )
    theta, b = np.zeros((2, len(draws)))
    # Draws with nearby thetas share one, so that the layers run a few dozen times.
    for group in np.array_split(np.argsort(draws.theta), min(32, len(draws))):
        theta[group] = shared = np.median(draws.theta[group])
        features = np.vstack([network.weights(float(np.log(shared))), design])
        b[group] = intercepts(slopes[group], features, densities[group])
    moved = Draws(theta, slopes[:, 0], b, slopes[:, 1:], draws.chains)
    return Logits(data, specification, moved, design=design)


def sharpening(
    data: GraphData, specification: Specification, draws: Draws, belief: tuple[float, float]
) -> float:
    """Return the factor on the log odds under which P(listed) = c P(edge) fits best.

    Being listed levels off at c, so a logistic curve through it is too shallow.
    """
    density = float(expit(logit(belief).mean()))
    slopes = np.append(draws.delta.mean(), draws.beta.mean(axis=0))
    factors = np.exp(np.linspace(0, 1.5, 16))
    labels = np.nan_to_num(data.labels)
    logits = np.outer(slopes @ mean_features(data, specification, draws), factors)
    listed = min(1.0, labels.mean() / density) * expit(logits + shift_to(logits, density))
    listed = np.clip(listed, 1e-12, 1 - 1e-12)
    fit = labels @ np.log(listed) + (1 - labels) @ np.log1p(-listed)
    weights = np.exp(fit - fit.max() - 2 * np.log(factors) ** 2)
    return float(factors @ weights / weights.sum())
