"""How well a prediction agrees with labels."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from ..dpg.likelihood import log_likelihoods
from ..kinds.logits import Logits
from ..support import Floats
from ..support.parallel import thread_map

_CALIBRATION_BINS = 9


def log_predictive(logits: Logits, labels: Floats) -> tuple[Floats, Floats]:
    """Return the log predictive probability of each graph's labels together, and of each label.

    Both are NaN where there is no label. They stay finite where probabilities round to 0 or 1.
    """
    by_pair = np.full(len(labels), np.nan)
    offsets = logits.data.offsets
    log_draws = np.log(len(logits.draws))

    def of_graph(index: int) -> float:
        first = offsets[index]
        own = labels[offsets[index] : offsets[index + 1]]
        by_draw = np.zeros(len(logits.draws))
        for label in (0, 1):
            for pairs, block in logits.blocks(first + np.flatnonzero(own == label)):
                losses = -log_likelihoods(label, block)
                by_draw -= losses.sum(axis=0) * (len(pairs) // len(block))
                least = losses.min(axis=1)
                by_pair[pairs] = np.log(np.exp(least[:, None] - losses).mean(axis=1)) - least
        return np.nan if np.isnan(own).all() else float(logsumexp(by_draw) - log_draws)

    return np.array(thread_map(of_graph, range(len(logits.data)))), by_pair


def classification_scores(probability: Floats, labels: Floats) -> dict[str, float]:
    """Return the scores that need only each labelled pair's mean probability."""
    miss = np.abs(labels - probability)
    correct = (probability > 0.5) == (labels == 1)
    spread = np.sqrt(probability * (1 - probability))
    brier = float(miss @ miss / len(miss))
    correlation = np.nan
    if np.ptp(miss) > 0 and np.ptp(spread) > 0:
        miss -= miss.mean()
        spread -= spread.mean()
        correlation = float(miss @ spread / np.sqrt((miss @ miss) * (spread @ spread)))
    del miss, spread  # They may be very large.
    return {
        "brier": brier,
        "error": float(1 - correct.mean()),
        "ece": _calibration_error(np.maximum(probability, 1 - probability), correct),
        **_ranking_scores(probability, labels),
        "error_uncertainty_correlation": correlation,
    }


def _calibration_error(confidence: Floats, correct: np.ndarray) -> float:
    gaps = np.histogram(confidence, _CALIBRATION_BINS, (0.5, 1), weights=correct - confidence)[0]
    return float(np.abs(gaps).sum() / len(confidence))


def _ranking_scores(probability: Floats, labels: Floats) -> dict[str, float]:
    """Return AUROC and average precision, with tied pairs treated as one threshold."""
    edges = np.sort(probability[labels == 1])
    others = np.sort(probability[labels == 0])
    if not (len(edges) and len(others)):
        return {"auroc": np.nan, "average_precision": np.nan}
    below, not_above = (np.searchsorted(others, edges, side) for side in ("left", "right"))
    found = len(edges) - np.searchsorted(edges, edges)
    return {
        "auroc": float(np.mean(below + not_above) / 2 / len(others)),
        "average_precision": float(np.mean(found / (found + len(others) - below))),
    }
