"""Which pairs a term affects: ``stan/effects.stan``, and each pair's posterior under its draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, ndtri

from ..kinds.logits import in_blocks
from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.driver import Run, sample_program
from ..sampling.methods import Settings, Start
from ..signals.normal_means import SpikeAndSlab, binned
from ..signals.strengths import MixtureStrengths
from ..support import Floats
from .regression import Contrast

#: What a term's pairs share, by their names in Stan.
SHARED = ("edges_affected", "others_affected", "log_effect_size", "strengthened")
_SIZE_SPREAD = 0.35
_PRIOR_POINTS = 4096


def _prior(draws: Mapping[str, Floats], is_edge: bool) -> dict[str, Floats]:
    """Return the parameters of a spike and slab whose spike is as good as a point."""
    size = np.exp(draws["log_effect_size"])
    return {
        "edge_share": draws["edges_affected" if is_edge else "others_affected"],
        "size": size,
        "size_spread": np.full(len(size), _SIZE_SPREAD),
        "positive": draws["strengthened"],
        "spike": np.full(len(size), 1e-9),
    }


class Term:
    """One term's estimates, in its typical standard error, and positive if away from zero."""

    def __init__(self, contrast: Contrast, signs: Floats, is_edge: np.ndarray) -> None:
        self.contrast = contrast
        known = ~np.isnan(contrast.estimate)
        self._units = signs * np.median(contrast.error[known])
        self._estimate = contrast.estimate / self._units
        self._error = contrast.error / np.abs(self._units)
        kinds = {kind: np.flatnonzero(known & (is_edge == kind)) for kind in (True, False)}
        self._kinds = {kind: pairs for kind, pairs in kinds.items() if len(pairs)}
        #: The bins of the pooled edges, under True, and of the other pairs.
        self.bins = {
            kind: binned(self._estimate[pairs], self._error[pairs])
            for kind, pairs in self._kinds.items()
        }

    def log_likelihood_ratio(self, draws: Mapping[str, Floats]) -> Floats:
        """Return the evidence for each draw of the parameters, against no effect on any pair."""
        total = np.zeros(len(draws["strengthened"]))
        for kind, bins in self.bins.items():
            prior = SpikeAndSlab(_prior(draws, kind))
            if_none = -((bins.estimate / bins.error) ** 2 + np.log(2 * np.pi * bins.error**2)) / 2
            total += bins.count @ (
                prior.log_likelihood(bins.estimate, bins.error) - if_none[:, None]
            )
        return total

    def log_bayes_factor(self) -> float:
        """Return the evidence for any effect, by quadrature over the program's priors."""
        from scipy.stats import qmc

        uniform = qmc.Sobol(len(SHARED), seed=0).random(_PRIOR_POINTS).T
        points = {
            "edges_affected": 1 - uniform[0] ** (1 / 4),
            "others_affected": 1 - uniform[1] ** (1 / 15),
            "log_effect_size": np.log(2) + ndtri((1 + uniform[2]) / 2),
            "strengthened": uniform[3],
        }
        return float(logsumexp(self.log_likelihood_ratio(points)) - np.log(_PRIOR_POINTS))

    def posterior(self, draws: Mapping[str, Floats], interval: float) -> Floats:
        """Return each pair's probability of an effect, its mean and its interval, as (4, pairs)."""
        found = np.full((4, len(self._estimate)), np.nan)
        for kind, pairs in self._kinds.items():
            parameters = _prior(draws, kind)
            prior = SpikeAndSlab(parameters)
            for block in in_blocks(pairs, len(prior.prior_log_odds)):
                given = self._estimate[block], self._error[block]
                chance = expit(prior.prior_log_odds + prior.log_bayes_factor(*given)).mean(axis=1)
                effects = MixtureStrengths(*given, parameters, chance)
                effects.bound = np.inf
                mean, *ends = effects.summary(interval).round(3) * self._units[block]
                found[:, block] = chance, mean, *np.sort(ends, axis=0)
        return found


def stan_data(terms: Sequence[Term]) -> dict[str, Any]:
    """Return the program's data."""
    parts = [(kind, bins) for term in terms for kind, bins in term.bins.items()]
    data: dict[str, Any] = {
        name: np.concatenate([getattr(bins, name) for _, bins in parts])
        for name in ("count", "estimate", "error")
    }
    return data | {
        "T": len(terms),
        "P": len(data["count"]),
        "bins": [sum(len(bins.count) for bins in term.bins.values()) for term in terms],
        "is_edge": np.concatenate([np.full(len(bins.count), 1.0 * kind) for kind, bins in parts]),
    }


def sample_effects(terms: Sequence[Term], settings: Settings) -> Run:
    """Run the program."""
    program = builtin_program("effects")
    data = stan_data(terms)
    starts = [Start(metric="diag_e")] * (settings.chains or 1)
    run = sample_program(program, data, settings, starts, acceptance.SKEWED)
    return run.without(["beta"])
