"""Hints for NUTS on ``stan/signals.stan``, from expectation propagation.

They affect its speed, and not its posterior.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..data.graph import Evidence, end_to_end, to_square
from ..signals.normal_means import Hyperprior, SpikeAndSlab, constrained, moments, posterior_mode
from ..support import Floats


class Hints:
    """The coordinates and the metric for some graphs.

    Attributes
    ----------
    mode, covariance : ndarray
        Of the five parameters, unconstrained.
    noncentring : ndarray
        For each pair. Where the spike holds it more than the data do, centred coordinates would
        make a funnel.
    """

    def __init__(self, graphs: Sequence[Evidence], prior: Hyperprior) -> None:
        self._graphs = graphs
        estimate = end_to_end([each.estimates.estimate for each in graphs])
        error = end_to_end([each.estimates.error for each in graphs])
        extra = end_to_end([each.sample.extra_variance for each in graphs])
        self.mode, self.covariance = posterior_mode(estimate, error, prior)
        spike_and_slab = SpikeAndSlab(constrained(self.mode))
        weights, means, variances = (a[:, :, 0] for a in spike_and_slab.posterior(estimate, error))
        spike = spike_and_slab.variances[0, 0, 0]
        self.noncentring = (weights[0] * variances[0] / (spike + extra)).clip(0, 1)
        self._units = np.sqrt(spike) ** self.noncentring
        self._mean, variance = moments(weights, means, variances)
        self._prior_precision = 1 / (1 / np.maximum(1 / variance - 1 / error**2, 1) + extra)

    def inverse_metric(self, factors: int) -> Floats:
        """Return a guess at the posterior covariance of all the parameters, in Stan's order.

        A dense network pins the sum of its partial correlations down far more than any one of them.
        """
        from scipy.linalg import block_diag

        pairs = len(self._mean)
        nodes = sum(each.sample.size for each in self._graphs)
        precision = np.diag(np.append(self._prior_precision, np.ones(nodes)))
        pair_end = 0
        node_end = pairs
        for evidence in self._graphs:
            own_pairs = pair_end + np.arange(len(evidence.sample.correlation))
            own = np.append(own_pairs, node_end + np.arange(evidence.sample.size))
            precision[np.ix_(own, own)] += _information(evidence, self._mean[own_pairs])
            pair_end += len(own_pairs)
            node_end += evidence.sample.size
        units = np.append(self._units, np.ones(nodes))
        network = np.linalg.inv(precision) / np.outer(units, units)
        rows = max(each.sample.rows for each in self._graphs)
        metric = block_diag(self.covariance, network, np.eye(nodes * factors) / rows)
        return (metric + metric.T) / 2


def _information(evidence: Evidence, partials: Floats) -> Floats:
    """Return the Fisher information of a graph's partial correlations and the logarithms of D."""
    estimates = evidence.estimates
    size = evidence.sample.size
    units = np.outer(estimates.unexplained, estimates.unexplained) ** -0.5
    latent = to_square(estimates.latent_correlation, size, 1) * units
    noise = evidence.sample.noise / (estimates.variance * estimates.unexplained)
    seen = latent @ np.linalg.pinv(latent + np.diag(noise), hermitian=True) @ latent

    # How each parameter changes the precision matrix: half of it, and then its transpose too.
    first, second = np.triu_indices(size, 1)
    changes = np.zeros((len(first) + size, size, size))
    changes[np.arange(len(first)), first, second] = -1
    changes[len(first) + np.arange(size), np.arange(size)] = to_square(-partials, size, 1)
    terms = seen @ (changes + changes.swapaxes(1, 2))
    flat = terms.reshape(len(terms), -1)
    return evidence.sample.rows / 2 * flat @ terms.swapaxes(1, 2).reshape(len(terms), -1).T
