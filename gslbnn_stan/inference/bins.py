"""Grouping labelled pairs so that Stan's likelihood needs hundreds of terms, not one per pair.

Plentiful labels pin every pair's logit down, so pairs with nearly the same logit at the mode
stay close across the posterior. Stan then needs only each bin's moments (see ``bins.stan``).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..graphs.pairs import Floats, Ints
from ..spec.likelihood import softplus
from .conditional import Posterior
from .profile import VISITED, Profile
from .rows import Rows

# A bin costs Stan about as much as this many pairs.
_PAIRS_PER_BIN = 4
# Fewer pairs are cheap as they are, and pin the logits down too loosely for bins.
_FEWEST_PAIRS = 250
_FIRST_WIDTH = 1.0
_PROBE_SLICES, _PROBES_EACH, _EARLIER_DRAWS = 6, 4, 12
# A posterior that is not normal gets more. Most fall beyond a wedge's walls, and are drawn again.
_WEDGE_PROBES, _TRIES = 10, 80
# Probes are spread wider than the posterior, to reach its tails.
_PROBE_SPREAD = 1.5


def choose_bins(
    posterior: Posterior, rows: Rows, profile: Profile, aim: float, draws: Floats | None
) -> Ints | None:
    """Return each row's bin, or None where bins would not pay.

    Bins are split until the log likelihood is within `aim` at probes around the posterior.
    """
    if posterior.totals.sum() < _FEWEST_PAIRS or not len(rows.labels):
        return None
    most = posterior.totals.sum() / _PAIRS_PER_BIN
    best = profile.best
    at_mode = rows.logits(rows.weights(best.log_theta), posterior.coefficients(best.mode))
    # Far from zero the likelihood is nearly linear in the logit, so bins there can be wider.
    bins = _renumber(np.floor(8 / _FIRST_WIDTH * np.arcsinh(at_mode / 8)))
    if bins.max() >= most:
        return None
    probes: list[np.ndarray] = []
    allowed = []
    for logits, excess in _probes(posterior, rows, profile, draws):
        probes.append(logits.astype(np.float32))
        # The sampler stays away from a probe that fits badly, even if the bins blur that a little.
        allowed.append(aim + 0.1 * max(0.0, excess))
    while bins.max() < most:
        errors, means = zip(*(_bin_errors(logits, bins) for logits in probes), strict=True)
        relative = np.array(errors) / np.array(allowed)[:, None]
        # Errors of both signs can cancel at a probe and not at the draws around it.
        if (np.abs(relative.sum(axis=1)) + np.linalg.norm(relative, axis=1)).max() <= 1:
            return bins
        size, worst_probe = np.abs(relative).max(axis=0), np.abs(relative).argmax(axis=0)
        upper = np.zeros(len(bins), dtype=bool)
        for index, (logits, mean) in enumerate(zip(probes, means, strict=True)):
            cut = np.where((worst_probe == index) & (size >= size.mean()), mean, np.inf)
            upper |= logits > cut[bins]
        before, bins = bins.max(), _renumber(2 * bins + upper)
        if bins.max() == before:
            break
    return None


def _renumber(keys: np.ndarray) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def _bin_errors(probe: np.ndarray, bins: Ints) -> tuple[Floats, Floats]:
    """Return each bin's error under the two-point rule, and its mean logit."""
    logits, count = probe.astype(float), np.bincount(bins)
    mean = np.bincount(bins, logits) / count
    spread = np.sqrt(np.bincount(bins, (logits - mean[bins]) ** 2) / count)
    two_points = count * (softplus(mean - spread) + softplus(mean + spread)) / 2
    return two_points - np.bincount(bins, softplus(logits)), mean


def _probes(
    posterior: Posterior, rows: Rows, profile: Profile, draws: Floats | None
) -> Iterator[tuple[Floats, float]]:
    """Yield logits across the posterior and at some draws, and how much too badly each fits."""
    rng, best = np.random.default_rng(0), profile.best

    def probe(weights: Floats, coefficients: Floats) -> tuple[Floats, float]:
        logits = rows.logits(weights, coefficients)
        misfit = best.log_lik - rows.log_lik(logits, coefficients[1])
        return logits, misfit - VISITED - len(best.mode)

    wanted = _PROBES_EACH if profile.is_nearly_normal else _WEDGE_PROBES
    visited = np.flatnonzero(profile.drop < VISITED)
    for index in np.unique(visited[np.linspace(0, len(visited) - 1, _PROBE_SLICES).astype(int)]):
        at, found = profile.slices[index], 0
        weights, root = rows.weights(at.log_theta), np.linalg.cholesky(at.covariance)
        for tried, normal in enumerate(rng.standard_normal((_TRIES, len(at.mode)))):
            point = at.mode + _PROBE_SPREAD * root @ normal
            logits, excess = probe(weights, posterior.coefficients(point))
            found += excess < 0
            if excess < 0 or tried < _PROBES_EACH:
                yield logits, excess
            if found == wanted:
                break
    if draws is not None:
        extremes = np.unique([draws.argmin(axis=0), draws.argmax(axis=0)])
        for draw in draws[extremes[:_EARLIER_DRAWS]]:
            yield probe(rows.weights(np.log(draw[0])), draw[1:])
