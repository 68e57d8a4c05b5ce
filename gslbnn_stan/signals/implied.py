"""What other models would make of a graph's correlations: the fitted network, and one factor."""

from __future__ import annotations

import numpy as np

from ..data.graph import Evidence, flatten, to_square
from ..support import Floats

#: The implied correlations cost the fourth power of the number of nodes.
MOST_NODES = 200
_SWEEPS = 8


def implied_correlations(evidence: Evidence, mean: Floats, variance: Floats) -> Floats:
    """Return the scores' correlations under the likeliest network, given each pair's posterior.

    The posterior means need not make a positive definite matrix. So each pair gets the normal prior
    that would give it this posterior, and the mode is found a node at a time.
    """
    estimates = evidence.estimates
    size = len(estimates.unexplained)
    ridge = np.maximum(estimates.error**2 / variance - 1, 1e-3)
    pull = to_square((1 + ridge) * mean - estimates.estimate, size)
    ridge = to_square(ridge, size)
    units = np.outer(estimates.unexplained, estimates.unexplained) ** -0.5
    observed = to_square(estimates.latent_correlation, size, 1) * units
    fitted = observed.copy()
    for node in np.tile(np.arange(size), _SWEEPS):
        others = np.arange(size) != node
        among = fitted[np.ix_(others, others)]
        slopes = np.linalg.solve(
            among + np.diag(ridge[node, others]), (observed + pull)[node, others]
        )
        fitted[node, others] = fitted[others, node] = among @ slopes
    scales = np.sqrt(np.outer(estimates.variance, estimates.variance))
    return evidence.sample.correlation + flatten((fitted - observed) / units * scales)


def share_of_one_factor(evidence: Evidence) -> float:
    """Return the share of the squared correlations, beyond chance, that one factor explains."""
    sample = evidence.sample
    correlation = evidence.estimates.latent_correlation
    rows = sample.observations * flatten(np.outer(1 - sample.noise, 1 - sample.noise))
    beyond_chance = rows @ correlation**2 - len(rows)
    if beyond_chance < len(rows):
        return 0.0
    # Least squares by power iteration, with each node's communality on the diagonal.
    matrix = to_square(correlation, sample.size)
    loadings = matrix[np.abs(matrix).sum(axis=1).argmax()]
    for _ in range(50):
        product = matrix @ loadings + loadings**3
        loadings = product / np.sqrt(np.linalg.norm(product) * np.linalg.norm(loadings))
    misfit = rows @ (correlation - flatten(np.outer(loadings, loadings))) ** 2
    return float(min(1, 1 - (misfit - len(rows) + sample.size) / beyond_chance))
