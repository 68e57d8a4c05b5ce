"""The convex problem that the layers converge to, solved by damped Newton on its dual.

The primal is ``min 2 cost.a - sum(log(S a)) + |a|^2`` over ``a >= 0``. Its dual is
``min |a(lambda)|^2 - sum(log(lambda))``, with ``a(lambda)`` the last layer's weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.pairs import Floats
from .layers import local_start, slack

_MOST_STEPS = 500
# With more active pairs per node than this, the Hessian is well conditioned but fills in badly.
_DIRECT_DEGREE = 6


@dataclass(frozen=True)
class Solution:
    """The weights, and how far they are from optimal.

    `residual` is the largest ``|lambda_i degree_i - 1|``, which is zero only at the minimiser.
    """

    weights: Floats
    residual: float


def solve(
    costs: Floats, ends: NDArray[np.int32], sizes: Sequence[int], tolerance: float = 1e-10
) -> Solution:
    """Return the minimiser, or the best that rounding allows: check its `residual`."""
    from scipy.sparse import csr_array, diags_array

    duals = local_start(costs, sizes)
    weights = np.maximum(0, slack(duals, costs, ends))
    for step_count in range(_MOST_STEPS + 1):
        active = np.flatnonzero(weights)
        starts = np.arange(0, 2 * len(active) + 1, 2)
        incidence = csr_array(
            (np.ones(2 * len(active)), ends[active].ravel(), starts), (len(active), len(duals))
        )
        gradient = incidence.T @ weights[active] - 1 / duals
        residual = float(np.abs(gradient * duals).max())
        if residual <= tolerance or step_count == _MOST_STEPS:
            break
        hessian = 0.5 * (incidence.T @ incidence) + diags_array(duals**-2)
        step = -_solve_linear(hessian, gradient, len(active) < _DIRECT_DEGREE * len(duals))
        moved = _line_search(duals, weights, step, float(gradient @ step), costs, ends)
        if moved is None:
            break
        duals, weights = moved
    return Solution(weights, residual)


def _solve_linear(hessian: Any, gradient: Floats, direct: bool) -> Floats:
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import cg, spsolve

    if direct:
        return spsolve(hessian.tocsc(), gradient)
    return cg(hessian, gradient, rtol=1e-8, M=diags_array(1 / hessian.diagonal()))[0]


def _line_search(
    duals: Floats, weights: Floats, step: Floats, slope: float, costs: Floats, ends: NDArray
) -> tuple[Floats, Floats] | None:
    """Return the duals and weights after the longest halving of the step that helps enough."""
    length = 1 / max(1.0, float((-step / duals).max()) / 0.9)
    noise = 1e-15 * float(weights @ (weights + np.abs(costs)) + len(duals))
    for _ in range(40):
        trial = duals + length * step
        if np.array_equal(trial, duals):
            break
        after = np.maximum(0, slack(trial, costs, ends))
        # Summing the changes, not differencing two sums, keeps the last steps measurable.
        change = (after - weights) @ (after + weights) - np.log1p(length * step / duals).sum()
        if change <= 1e-4 * length * slope + noise:
            return trial, after
        length /= 2
    return None
