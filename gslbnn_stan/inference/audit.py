"""What every fit checks about itself: its table, its modes, its layers and its signal."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import logit, xlogy

from ..dpg.solver import converged
from ..graphs.pairs import Floats
from ..spec.parameters import PARAMETERS
from .conditional import Posterior
from .knots import Table
from .profile import Profile

#: The table passes if its log density is within this many nats of the exact one at each test.
TABLE_TOLERANCE = 0.1
#: ... and no more posterior mass than this, and no draw, lies beyond its knots.
MASS_TOLERANCE = 1e-4
_CHECKED_DRAWS = 16
# Layers count as converged when their weights are this close, relatively, to the minimiser.
_CONVERGED_GAP, _SOLVER_TOLERANCE = 0.05, 1e-4
_PRIOR_CONFLICT_SDS = 3.5
# In log odds: a factor of 1.5.
_FAR_FROM_BELIEF = 0.4


@dataclass(frozen=True)
class TableCheck:
    """How the table compared with the exact log density.

    Attributes
    ----------
    knots, refinements, checked_draws, draws_outside : int
    max_error : float
        The largest absolute difference in nats, over the checked draws.
    mass_outside : float
        The posterior mass beyond the end knots, according to the global scan.
    log_theta : tuple of float
        Where the knots are. Empty in fits of format 1.
    """

    knots: int
    refinements: int
    checked_draws: int
    max_error: float
    mass_outside: float
    draws_outside: int
    log_theta: tuple[float, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether the table may stand in for the exact density."""
        covers = self.mass_outside <= MASS_TOLERANCE and not self.draws_outside
        return covers and self.max_error <= TABLE_TOLERANCE


@dataclass(frozen=True)
class ModeCheck:
    """One mode of theta: its share of the mass in the global scan, and of the draws."""

    theta: float
    mass: float
    share_of_draws: float


@dataclass(frozen=True)
class Audit:
    """The measurements that a fit keeps about itself.

    Attributes
    ----------
    table : TableCheck or None
        None for the exact evaluation, and where theta is not sampled.
    modes : tuple of ModeCheck
        Heaviest first.
    layer_gap : float or None
        The distance from the last layer's weights to the converged ones, relative to those,
        at the most probable theta. None where theta is not sampled.
    pareto_k : float or None
        For approximations only.
    warnings : tuple of str
        About the data and the model, not about convergence.
    """

    table: TableCheck | None
    modes: tuple[ModeCheck, ...]
    layer_gap: float | None
    pareto_k: float | None
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Audit:
        """Undo `to_dict`."""
        table = values["table"]
        return cls(
            table=table and TableCheck(**table | {"log_theta": tuple(table.get("log_theta", ()))}),
            modes=tuple(ModeCheck(**mode) for mode in values["modes"]),
            layer_gap=values["layer_gap"],
            pareto_k=values["pareto_k"],
            warnings=tuple(values["warnings"]),
        )


def draws_to_check(points: Floats) -> np.ndarray:
    """Return draws evenly spaced in theta's order, ends included, and the extremes of delta."""
    order = np.argsort(points[:, 0], kind="stable")
    spaced = order[np.linspace(0, len(order) - 1, _CHECKED_DRAWS - 2).astype(int)]
    return np.unique([*spaced, points[:, 1].argmin(), points[:, 1].argmax()])


def check_table(
    posterior: Posterior,
    profile: Profile,
    table: Table,
    refinements: int,
    points: Floats,
    log_lik: Floats,
) -> TableCheck:
    """Compare Stan's log likelihood with NumPy's exact one. The prior is the same in both.

    `points` has one row (theta, delta, b, beta...) per draw.
    """
    log_theta, checked = np.log(points[:, 0]), draws_to_check(points)
    posterior.network.duals(np.log(points[i, 0]) for i in checked)
    exact = [posterior.log_lik(points[i]) for i in checked]
    low, high = table.knots[[0, -1]]
    return TableCheck(
        knots=len(table.knots),
        refinements=refinements,
        checked_draws=len(checked),
        max_error=float(np.abs(log_lik[checked] - exact).max()),
        mass_outside=profile.mass_outside(low, high),
        draws_outside=int(((log_theta < low) | (log_theta > high)).sum()),
        log_theta=tuple(table.knots.tolist()),
    )


def check_modes(profile: Profile, theta: Floats) -> tuple[ModeCheck, ...]:
    """Count the draws in the basin of each mode that the scan found."""
    log_theta = np.log(theta)
    return tuple(
        ModeCheck(m.theta, m.mass, float(np.mean((log_theta > m.low) & (log_theta <= m.high))))
        for m in profile.modes()
    )


def check_layers(posterior: Posterior, profile: Profile) -> tuple[float, list[str]]:
    """Return the layers' gap from convergence, and a warning if closing it would fit better."""
    network, best = posterior.network, profile.best
    pairs, limit = converged(network, best.log_theta, _SOLVER_TOLERANCE)
    own_pairs, own = network.active(best.log_theta)
    places = np.unique(np.append(pairs, own_pairs), return_inverse=True)[1]
    gap = float(np.linalg.norm(np.bincount(places, np.append(limit, -own))) / np.linalg.norm(limit))
    # Shallow layers push theta down to where they do converge, so a small gap proves little.
    # What counts is whether the converged network, there or at a larger theta, fits better.
    gain = -math.inf
    for step in range(8):
        if step:
            pairs, limit = converged(network, best.log_theta + step / 3, _SOLVER_TOLERANCE)
        found = posterior.regress(*posterior.with_weights(pairs, limit), [best.mode])[3]
        found -= best.log_lik
        if found < gain:
            break
        gain = found
    if gain < max(3.0, -0.03 * best.log_lik):
        return gap, []
    remedy = (
        "more depth" if network.layers == "accelerated" else "--layers accelerated or more depth"
    )
    far = f"are {gap:.0%} away from converged" if gap > _CONVERGED_GAP else "limit the fit"
    return gap, [
        f"The {network.depth} layers {far}: converged ones would lower the training loss by "
        f"about {gain / -best.log_lik:.0%}. Try {remedy}."
    ]


def signal_warnings(posterior: Posterior, profile: Profile) -> list[str]:
    """Return warnings about labels that say too little, or too much, and about prior conflict."""
    count, best = posterior.totals.sum(), profile.best
    rate = posterior.totals[1] / count
    base = float(xlogy(posterior.totals, [1 - rate, rate]).sum())
    found = []
    if _separable(posterior, profile):
        found.append(
            "The labels are perfectly separable, so they only bound delta from below: its size "
            "is set by the prior, and so is how close the probabilities come to 0 and 1."
        )
    # By chance, two further parameters gain 4.6 nats once in a hundred times; each more adds one.
    elif best.log_lik - base < max(4.6 + len(posterior.design), -0.01 * base):
        found.append(
            f"The model does no better than the base rate of {rate:.3g}: in these labels, close "
            "pairs are not clearly more often edges. Check that small values mean similar nodes, "
            "try another transform or metric, or label more pairs."
        )
    if belief := posterior.prior.density:
        # Three standard errors keep a few labels from raising the alarm.
        nearest = min(max(rate, belief[0]), belief[1])
        gap = abs(logit(max(rate, 1e-9)) - logit(nearest))
        if gap > _FAR_FROM_BELIEF and gap**2 * count * nearest * (1 - nearest) > 9:
            found.append(
                f"The labels' density, {rate:.3g}, is far outside the belief of {belief[0]:.3g} "
                f"to {belief[1]:.3g}. Check the belief, and that no edges are missing from the "
                "labels: if only some edges are known, use --positives-only."
            )
    centre, prior = np.append(best.log_theta, best.mode), posterior.density
    # The distance at which a normal prior would be as far below its peak.
    distance = (np.sign(centre - prior.mu) * np.sqrt(2 * prior.penalty(centre)))[:3]
    for name, sds in zip(PARAMETERS, distance, strict=True):
        if abs(sds) > _PRIOR_CONFLICT_SDS:
            found.append(
                f"The data put {name} {abs(sds):.1f} standard deviations "
                f"{'above' if sds > 0 else 'below'} its prior's centre. Check the belief, and that "
                "the prior was made for distances in these units."
            )
    return found


def _separable(posterior: Posterior, profile: Profile) -> bool:
    for index in np.flatnonzero(profile.drop < 2) if posterior.totals.all() else ():
        at = profile.slices[index]
        rows, weights = posterior.at(at.log_theta)
        logits = rows.logits(weights, posterior.coefficients(at.mode))
        # A pruned pair has the lowest logit of all.
        lowest_edge = -np.inf if rows.pruned[1] else logits[rows.labels == 1].min()
        if lowest_edge > logits[rows.labels == 0].max(initial=-np.inf):
            return True
    return False
