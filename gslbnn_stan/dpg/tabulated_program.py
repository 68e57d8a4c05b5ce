"""A program whose posterior NumPy does not know, so that Stan itself checks its table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..sampling.build import Program
from ..sampling.diagnosis import TableCheck
from ..sampling.draws import PARAMETERS, Draws
from ..sampling.driver import Run, run_once, sample
from ..sampling.methods import Settings, Start
from ..sampling.run import log_density
from ..support import Floats
from ..support.errors import InputError

_CHECKED_DRAWS = 16
_FEWEST_KNOTS = 48
_POINTWISE = ("log_lik_pair", "label_rep", "pair_log_odds")


def draws_to_check(points: Floats) -> np.ndarray:
    """Return draws evenly spaced in theta's order, ends included, and the extremes of delta."""
    order = np.argsort(points[:, 0], kind="stable")
    spaced = order[np.linspace(0, len(order) - 1, _CHECKED_DRAWS - 2).astype(int)]
    return np.unique([*spaced, points[:, 1].argmin(), points[:, 1].argmax()])


def table_check(log_knots: Floats, refinements: int, draws: Draws, errors: Floats) -> TableCheck:
    """Return the check of a table, given its errors at `draws_to_check`."""
    outside = (draws.log_thetas < log_knots[..., 0]) | (draws.log_thetas > log_knots[..., -1])
    return TableCheck(
        knots=log_knots.shape[-1],
        refinements=refinements,
        checked_draws=len(errors),
        max_error=float(np.abs(errors).max()),
        mass_outside=0.0,
        draws_outside=int(outside.reshape(len(draws), -1).any(axis=1).sum()),
        log_theta=tuple(log_knots.ravel().tolist()),
    )


@dataclass(frozen=True)
class TabulatedProgram:
    """A program whose posterior NumPy does not know, so that Stan itself checks its table.

    `data_at` gives its data at some log knots: a vector, or a row for each graph.
    """

    program: Program
    data_at: Callable[[Floats], dict[str, Any]]

    @property
    def exact_data(self) -> dict[str, Any]:
        """Data whose table lies out of every draw's way, so that the layers are run for each."""
        return self.data_at(np.array([-200.0, -199.0]))

    def run(self, log_knots: Floats, settings: Settings, starts: list[Start]) -> Run:
        """Run the program once."""
        data = self.data_at(log_knots) | {"pointwise": 0, "exact_beyond": 0}
        run = run_once(self.program, data, settings, starts)
        shapes = {name: values.shape[1:] for name, values in run.draws.variables.items()}
        if [shapes[name] for name in (*PARAMETERS, "beta")] != [(), (), (), (data["J"],)]:
            raise InputError(
                "In a Stan program, theta, delta and b must stay single numbers, and beta a vector "
                "of length J. Give other parameters other names."
            )
        # What a program writes of every pair is too large to keep.
        few = max(50, data["G"], data["J"], data["node_count"])
        per_pair = {(count,) for count in (data["L"], data["P"]) if count > few}
        return run.without([*_POINTWISE, *(n for n, shape in shapes.items() if shape in per_pair)])

    def sample(
        self,
        log_knots: Floats,
        settings: Settings,
        starts: Callable[[Run | None], list[Start]],
        adapt_delta: float,
    ) -> Run:
        """Run until the table passes. `starts` is given the run before, if there was one."""
        tables = [np.empty(0) if settings.exact else log_knots]

        def attempt(settings: Settings, refinement: int, last: Run | None) -> Run:
            if last and refinement == len(tables):
                tables.append(knots_around(last.draws, refinement))
            run = self.run(tables[-1], settings, starts(last))
            if settings.exact:
                return run
            chosen = run.draws.take(draws_to_check(run.draws.points)).variables
            errors = log_density(self.program, self.data_at(tables[-1]), chosen)
            errors -= log_density(self.program, self.exact_data, chosen)
            return replace(run, check=table_check(tables[-1], refinement, run.draws, errors))

        return sample(attempt, settings, adapt_delta)


def knots_around(draws: Draws, refinement: int) -> Floats:
    """Return log knots that are dense among the draws, and reach well beyond them."""
    low = draws.log_thetas.min(axis=0)
    high = draws.log_thetas.max(axis=0)
    # The errors of several graphs' tables add up.
    fewest = 3 * _FEWEST_KNOTS if low.ndim else _FEWEST_KNOTS
    count = max(fewest, int(np.max(high - low) / 0.05))
    ramp = np.sinh(np.linspace(-2, 2, count * 2**refinement)) / np.sinh(2)
    reach = np.multiply.outer(1.25 * (high - low) + 0.01, ramp)
    return np.expand_dims((low + high) / 2, -1) + reach
