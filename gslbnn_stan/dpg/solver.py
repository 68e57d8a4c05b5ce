"""The convex problem that the layers converge to, solved by damped Newton on its dual.

The primal is ``min 2 cost.a - sum(log(S a)) + |a|^2`` over ``a >= 0``. Its dual is
``min |a(lambda)|^2 - sum(log(lambda))``, with ``a(lambda)`` the last layer's weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support import Floats, Ints
from .layers import LocalStart
from .network import Network

_MOST_STEPS = 500
_ROUNDING = 2e-15
# Costs are raised in stages, by this factor, from where no dual is larger than the easy one.
_GROWTH = 2.0
_EASY_DUAL = 8.0
_STAGE_TOLERANCE = 0.1
# With more active pairs per node than this, the Hessian is well conditioned but fills in badly.
_DIRECT_DEGREE = 6
_MARGIN = 1.3


@dataclass(frozen=True)
class Solution:
    """The weights, and how far they are from optimal.

    `residual` is the largest ``|lambda_i degree_i - 1|``, which is zero only at the minimiser.
    """

    weights: Floats
    duals: Floats
    residual: float


def solve(
    costs: Floats, ends: NDArray[np.int32], sizes: Sequence[int], tolerance: float = 1e-10
) -> Solution:
    """Return the minimiser, or the best that rounding allows: check its `residual`."""
    return _solve_from(LocalStart(costs, sizes), costs, ends, tolerance)


def converged(network: Network, log_theta: float, tolerance: float) -> tuple[Ints, Floats]:
    """Return the pairs that have weight at the layers' limit, and their weights.

    The problem is solved among the pairs that may have some, and more are added until no other
    pair would.
    """
    theta = math.exp(log_theta)
    # At twice its local start, a node reaches its nearest neighbour whatever that one's dual.
    start = network.local_start(theta)
    pairs = network.above(_MARGIN * start / (2 * theta))[0]
    alone = np.bincount(network.listed(pairs).ends.ravel(), minlength=len(start)) == 0
    if alone.any():
        pairs = network.above(np.where(alone, 2, _MARGIN) * start / (2 * theta))[0]
    while True:
        listed = network.listed(pairs)
        found = _solve_from(
            lambda share: network.local_start(share * theta),
            theta * listed.distances,
            listed.ends,
            tolerance,
        )
        if np.isin(network.above(found.duals / (2 * theta))[0], pairs, assume_unique=True).all():
            return pairs[found.weights > 0], found.weights[found.weights > 0]
        pairs = np.union1d(pairs, network.above(_MARGIN * found.duals / (2 * theta))[0])


def _solve_from(
    start: Callable[[float], Floats], costs: Floats, ends: NDArray[np.int32], tolerance: float
) -> Solution:
    """Solve, given the local start for any share of the costs."""
    # Large costs leave each pair a very narrow range of duals in which it is active, and Newton
    # would hunt for them one at a time. The active pairs of smaller costs are nearly right.
    stages = max(0, math.ceil(math.log(start(1.0).max() / _EASY_DUAL, _GROWTH)))
    duals = start(_GROWTH**-stages)
    slacks = 0.5 * (duals[ends[:, 0]] + duals[ends[:, 1]]) - costs / _GROWTH**stages
    for _ in range(stages):
        duals, slacks, _residual = _newton(duals, slacks, ends, _STAGE_TOLERANCE)
        duals = _GROWTH * duals
        slacks = _GROWTH * slacks
    duals, slacks, residual = _newton(duals, slacks, ends, tolerance)
    return Solution(np.maximum(0, slacks), duals, residual)


def _newton(
    duals: Floats, slacks: Floats, ends: NDArray[np.int32], tolerance: float
) -> tuple[Floats, Floats, float]:
    """Return better duals, their slacks and the residual.

    The slacks are updated, never recomputed: a small weight is the difference of a large dual
    and a large cost, which would lose its digits.
    """
    from scipy.sparse import csr_array, diags_array

    for step_count in range(_MOST_STEPS + 1):
        active = np.flatnonzero(slacks > 0)
        starts = np.arange(0, 2 * len(active) + 1, 2)
        incidence = csr_array(
            (np.ones(2 * len(active)), ends[active].ravel(), starts), (len(active), len(duals))
        )
        gradient = incidence.T @ slacks[active] - 1 / duals
        residual = float(np.abs(gradient * duals).max())
        if residual <= max(tolerance, _ROUNDING) or step_count == _MOST_STEPS:
            break
        hessian = 0.5 * (incidence.T @ incidence)
        # On a tree this matrix is singular, and a tiny 1 / dual**2 would round away.
        hessian += diags_array(np.maximum(duals**-2, _ROUNDING * hessian.diagonal()))
        step = -_solve_linear(hessian, gradient, len(active) < _DIRECT_DEGREE * len(duals))
        rise = 0.5 * (step[ends[:, 0]] + step[ends[:, 1]])
        length = _line_search(slacks, rise, step / duals, float(gradient @ step))
        if not length:
            break
        duals = duals + length * step
        slacks = slacks + length * rise
    return duals, slacks, residual


def _solve_linear(hessian: Any, gradient: Floats, direct: bool) -> Floats:
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import cg, spsolve

    if direct:
        return spsolve(hessian.tocsc(), gradient)
    return cg(hessian, gradient, rtol=1e-8, M=diags_array(1 / hessian.diagonal()))[0]


def _line_search(slacks: Floats, rise: Floats, relative_step: Floats, slope: float) -> float:
    """Return the longest halving of the step that helps enough, or 0 if there is none."""
    length = 1 / max(1.0, float(-relative_step.min()) / 0.9)
    involved = np.flatnonzero((slacks > 0) | (slacks + length * rise > 0))
    slacks = slacks[involved]
    rise = rise[involved]
    weights = np.maximum(0, slacks)
    for _ in range(60):
        # Summing the changes, not differencing two sums, keeps the last steps measurable.
        gain = np.maximum(length * rise + np.minimum(0, slacks), -weights)
        change = gain @ (2 * weights + gain) - np.log1p(length * relative_step).sum()
        if change <= 1e-4 * length * slope:
            return length
        length /= 2
    return 0.0
