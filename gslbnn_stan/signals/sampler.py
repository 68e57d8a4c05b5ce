"""Sampling the spike and slab's five parameters, given estimates and their standard errors."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.driver import Run, run_once, sample
from ..sampling.methods import Settings, Start
from ..support import Floats
from .normal_means import Hyperprior, binned, constrained, posterior_mode


def starts_around(mode: Floats, covariance: Floats, chains: int, seed: int) -> list[dict[str, Any]]:
    """Return values of the parameters for each chain, from Laplace's approximation."""
    points = np.random.default_rng(seed).multivariate_normal(mode, covariance, chains)
    return [{name: float(v[0]) for name, v in constrained(point).items()} for point in points]


def sample_normal_means(
    estimate: Floats, error: Floats, prior: Hyperprior, settings: Settings
) -> Run:
    """Run ``stan/normal_means.stan``."""
    bins = binned(estimate, error)
    data = {"P": len(bins.count), **vars(bins), "prior_share": [prior.location, prior.scale]}
    mode, covariance = posterior_mode(estimate, error, prior)
    values = starts_around(mode, covariance, settings.chains or 1, settings.seed)
    metric = (covariance + covariance.T) / 2

    def attempt(tried: Settings, _refinement: int, last: Run | None) -> Run:
        # Warm-up would spend most of the run in finding scales that differ a hundredfold.
        starts = [Start(each, metric, keep_metric=last is None) for each in values]
        return run_once(builtin_program("normal_means"), data, tried, starts)

    return sample(attempt, settings, acceptance.NORMAL)
