"""Hints for NUTS on ``stan/signals.stan``, from expectation propagation.

They affect its speed, and not its posterior.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.graph import Evidence, end_to_end, to_square
from .normal_means import Hyperprior, SpikeAndSlab, constrained, moments, posterior_mode
from .propagation import square_root
from .sampler import starts_around

# I - rho is positive definite while the eigenvalues of rho are under 1.
_LARGEST_EIGENVALUE = 0.95


class Hints:
    """The coordinates and the starts for some graphs.

    Attributes
    ----------
    noncentring : ndarray
        For each pair. Where the spike holds it more than the data do, centred coordinates would
        make a funnel.
    """

    def __init__(self, graphs: Sequence[Evidence], prior: Hyperprior) -> None:
        self._graphs = graphs
        estimate = end_to_end([each.estimates.estimate for each in graphs])
        error = end_to_end([each.estimates.error for each in graphs])
        extra = end_to_end([each.sample.extra_variance for each in graphs])
        self._mode, self._covariance = posterior_mode(estimate, error, prior)
        spike_and_slab = SpikeAndSlab(constrained(self._mode))
        weights, means, variances = (a[:, :, 0] for a in spike_and_slab.posterior(estimate, error))
        spike = spike_and_slab.variances[0, 0, 0]
        self.noncentring = (weights[0] * variances[0] / (spike + extra)).clip(0, 1)
        self._mean = moments(weights, means, variances)[0]

    def starts(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return starts at the pairs' posterior means, with the five parameters scattered.

        From a start with no edge, a dense network can get stuck in a wide spike.
        """
        ends = np.cumsum([len(each.sample.correlation) for each in self._graphs])
        parts: dict[str, list[Any]] = {"rho": [], "D": [], "Lambda": []}
        for evidence, means in zip(self._graphs, np.split(self._mean, ends[:-1]), strict=True):
            sample = replace(evidence.sample, lost_mean=np.zeros(evidence.sample.size))
            own = evidence.estimates
            largest = np.linalg.eigvalsh(to_square(means, sample.size))[-1]
            parts["rho"].append(means / max(1, largest / _LARGEST_EIGENVALUE))
            parts["D"].append((own.unexplained * own.variance) ** -0.5)
            parts["Lambda"].append(square_root(sample.covariance)[:, sample.size - own.factors :])
        start = {name: np.concatenate(values) for name, values in parts.items() if values[0].size}
        return [each | start for each in starts_around(self._mode, self._covariance, chains, seed)]
