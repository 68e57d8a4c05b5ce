"""What the scan says about how to run NUTS."""

from __future__ import annotations

from dataclasses import dataclass

from .conditional import Posterior
from .profile import Profile

# From so many labels on, bins repay the second program; from so many pairs, a shared table does.
_MANY_LABELS, _MANY_PAIRS = 700, 20_000
# Beyond this `Profile.bend`, NUTS diverges in the model's own coordinates.
_BENT = 2.0
# Beyond this `Profile.spread`, the tails are skewed enough for long steps to diverge.
_TIGHT = 0.1
# Scaling the logits up costs likelihood in proportion to the misfit, in nats. With less than this
# the posterior is an open wedge with steep walls.
_WEDGE_MISFIT = 10
# With more than this, the other parameters are close to normal given theta and delta.
_PINNING_MISFIT = 30
# Warm-up is short where it has only the step size to find, or a metric to start from.
STEP_SIZE_WARMUP, _METRIC_WARMUP = 150, 350


@dataclass(frozen=True)
class Tuning:
    """Whether NUTS needs ``charted.stan`` and keeps the scan's metric, and what it tries."""

    charted: bool
    keep_metric: bool
    adapt_deltas: tuple[float, ...]

    @property
    def warmup(self) -> int:
        """The default number of warm-up iterations."""
        return STEP_SIZE_WARMUP if self.keep_metric else _METRIC_WARMUP


def tune(posterior: Posterior, profile: Profile) -> Tuning:
    """Use charts for rival modes, a bent ridge, a wedge with covariates, or much data."""
    misfit, bent = -profile.best.log_lik, profile.bend > _BENT
    wedge = misfit < _WEDGE_MISFIT
    many = posterior.totals.sum() >= _MANY_LABELS or len(posterior.network.distances) >= _MANY_PAIRS
    charted = bool(len(profile.modes()) > 1 or bent or (wedge and len(posterior.design)) or many)
    if profile.is_nearly_normal:
        return Tuning(charted, True, (0.7 if profile.spread < _TIGHT else 0.85, 0.95, 0.99))
    pinned = bool(charted and misfit > _PINNING_MISFIT)
    if (wedge or bent) and not pinned:
        return Tuning(charted, False, (0.96, 0.99, 0.999))
    return Tuning(charted, pinned, (0.9, 0.97, 0.995))
