"""A fast run of the pooled model: the marginal of theta chooses the program, table and tuning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.diagnosis import ModeCheck, TableCheck
from ..sampling.driver import Run, run_once, sample
from ..sampling.methods import Settings, Start
from ..support import Floats
from .conditional import Posterior
from .marginal import Marginal
from .reparameterisation import along_modes, around_main_mode, cover, of_prior
from .tabulated_program import draws_to_check, table_check
from .tabulation import Table, place, tabulated

# Stan takes Laplace's Hessian from differences 6e-6 apart in z. The layers have corners, and
# a mode often sits on one. A component stretched by this much makes that step about 0.7 posterior
# standard deviations, so the curvature is the posterior's and not the corner's.
_LAPLACE_STRETCH = 1.2e5
# The reparameterised program pays off with so many labels, through its bins, or with so many
# pairs, through a table that the chains share.
_MANY_LABELS = 700
_MANY_PAIRS = 20_000
# Beyond this `Marginal.bend`, NUTS diverges in the model's own coordinates.
_BENT = 2.0
# Beyond this `Marginal.spread`, the tails are skewed enough for long steps to diverge.
_TIGHT = 0.1
# Scaling the logits up costs likelihood in proportion to the misfit, in nats. With less than this
# the labels are all but separable, and bound the coefficients only from below.
_SEPARATED_MISFIT = 10
# With more than this, the other parameters are close to normal given theta and delta.
_PINNING_MISFIT = 30
# Warm-up is short where it has only the step size to find, or a metric to start from.
STEP_SIZE_WARMUP = 150
METRIC_WARMUP = 350
# The starts are uniform within this many posterior standard deviations of a mode's centre.
_START_SPREAD = 2.5


def model_starts(
    posterior: Posterior, marginal: Marginal, chains: int, seed: int
) -> list[dict[str, Any]]:
    """Return one overdispersed start per chain. They take turns among any several modes."""
    modes = marginal.modes()
    rng = np.random.default_rng(seed)
    where = marginal.log_theta
    centres, covariances = marginal.normals
    starts = []
    for chain in range(chains):
        mode = modes[chain % len(modes)]
        plausible = where[(where >= mode.low) & (where <= mode.high)]
        drop = np.interp(plausible, where, marginal.drop)
        plausible = plausible[drop <= drop.min() + _START_SPREAD**2 / 2]
        # The posterior may be bent, so the rest is drawn given theta.
        at = int(np.searchsorted(where, rng.choice(plausible)))
        spread = rng.uniform(-1, 1, centres.shape[1]) * _START_SPREAD / np.sqrt(centres.shape[1])
        rest = centres[at] + np.linalg.cholesky(covariances[at]) @ spread
        theta, delta, b, *beta = posterior.density.constrain(np.append(where[at], rest))
        starts.append({"theta": theta, "delta": delta, "b": b, "beta": beta})
    return starts


def model_metric(posterior: Posterior, marginal: Marginal) -> Floats:
    """Return the marginal's covariance of (log theta, log delta, log b, beta), to start warm-up."""
    component = around_main_mode(marginal, of_prior(marginal, posterior.prior.beta.scale))
    slopes = posterior.density.slopes(posterior.density.constrain(component.centre[0]))
    slopes[:3] = 1
    root = slopes[:, None] * component.scale[0]
    return root @ root.T


def check_modes(marginal: Marginal, theta: Floats) -> tuple[ModeCheck, ...]:
    """Count the draws in the basin of each mode that the marginal found."""
    log_theta = np.log(theta)
    return tuple(
        ModeCheck(m.theta, m.mass, float(np.mean((log_theta > m.low) & (log_theta <= m.high))))
        for m in marginal.modes()
    )


class Accelerator:
    """Runs the pooled model, in the form and with the tuning that its marginal calls for.

    It is reparameterised for several modes, a bent ridge, separation with covariates, or much
    data. `data_at` gives the data of ``gslbnn.stan`` at some log knots, or at none.
    """

    def __init__(
        self, posterior: Posterior, marginal: Marginal, data_at: Callable[[Floats], dict[str, Any]]
    ) -> None:
        self.posterior = posterior
        self.marginal = marginal
        self._data_at = data_at
        misfit = -marginal.best.log_lik
        bent = marginal.bend > _BENT
        separated = misfit < _SEPARATED_MISFIT
        pairs = len(posterior.network.distances)
        many = posterior.totals.sum() >= _MANY_LABELS or pairs >= _MANY_PAIRS
        awkward = len(marginal.modes()) > 1 or bent or (separated and len(posterior.design))
        self.reparameterised = bool(awkward or many)
        pinned = self.reparameterised and misfit > _PINNING_MISFIT
        self.keep_metric = marginal.is_nearly_normal or pinned
        if marginal.is_nearly_normal:
            self.adapt_delta = acceptance.TIGHT if marginal.spread < _TIGHT else acceptance.NORMAL
        elif (separated or bent) and not pinned:
            self.adapt_delta = acceptance.RIDGE
        else:
            self.adapt_delta = acceptance.SKEWED
        self.warmup = STEP_SIZE_WARMUP if self.keep_metric else METRIC_WARMUP

    def sample(self, settings: Settings) -> Run:
        """Run the method, until its table passes its check and NUTS its diagnostics."""
        tables: list[tuple[Table | None, Callable[[], dict[str, Any]]]] = []

        def attempt(tried: Settings, refinement: int, last: Run | None) -> Run:
            if refinement == len(tables):
                points = last.draws.points if last else None
                table = None
                if not settings.exact:
                    table = place(
                        self.posterior, self.marginal, refinement=refinement, include=points
                    )
                tables.append((table, cache(partial(self._likelihood_data, table, points))))
            table, likelihood = tables[-1]
            is_retry = last and tried.adapt_delta not in (self.adapt_delta, settings.adapt_delta)
            if tried.chains and not (self.reparameterised or is_retry):
                run = self._run_as_stated(table, tried)
            else:
                run = self._run_reparameterised(table, likelihood(), tried)
            run = run.without(run.draws.extra)
            return replace(run, check=self._check(table, refinement, run) if table else None)

        return sample(attempt, settings, self.adapt_delta)

    def _run_as_stated(self, table: Table | None, settings: Settings) -> Run:
        finest = table.marginal if table else self.marginal
        data = self._data_at(table.knots if table else np.empty(0))
        metric = model_metric(self.posterior, finest)
        values = model_starts(self.posterior, finest, settings.chains or 1, settings.seed)
        starts = [Start(each, metric, self.keep_metric) for each in values]
        return run_once(
            builtin_program(), data | {"exact_beyond": 0, "pointwise": 0}, settings, starts
        )

    def _run_reparameterised(
        self, table: Table | None, likelihood: dict[str, Any], settings: Settings
    ) -> Run:
        size = len(self.posterior.density.mu)
        beta_scale = self.posterior.prior.beta.scale
        if settings.chains:
            finest = table.marginal if table else self.marginal
            chosen = cover(finest, along_modes(finest, beta_scale))
            values = np.random.default_rng(settings.seed).uniform(-1, 1, (settings.chains, size))
            starts = [
                Start({"z": z}, np.eye(size), self.keep_metric) for z in values * _START_SPREAD
            ]
        else:
            # Stan's approximations start from a standard normal, which must be near the posterior.
            stretch = _LAPLACE_STRETCH if settings.method == "laplace" else 1.0
            chosen = around_main_mode(self.marginal, of_prior(self.marginal, beta_scale))
            chosen = replace(chosen, scale=stretch * chosen.scale)
            centre = {} if settings.method == "pathfinder" else {"z": np.zeros(size)}
            starts = [Start(centre, stretch=stretch)]
        data = likelihood | chosen.stan_data()
        return run_once(builtin_program("reparameterised"), data, settings, starts)

    def _likelihood_data(self, table: Table | None, draws: Floats | None) -> dict[str, Any]:
        """Return the bins' moments, or else the table, or else what the layers need."""
        # Stan lets empty data be left out.
        unused = dict.fromkeys(("G", "P", "L", "K", "B", "edges", "depth", "accelerated"), 0)
        own = tabulated(self.posterior, table, draws) if table else self._data_at(np.empty(0))
        return unused | self.posterior.prior.stan_data() | own

    def _check(self, table: Table, refinements: int, run: Run) -> TableCheck:
        """Compare Stan's log likelihood with NumPy's exact one. The prior is the same in both."""
        points = run.draws.points
        log_lik = run.statistics["log_lik_total"].ravel()
        checked = draws_to_check(points)
        self.posterior.network.duals(np.log(points[i, 0]) for i in checked)
        errors = log_lik[checked] - [self.posterior.log_lik(points[i]) for i in checked]
        check = table_check(table.knots, refinements, run.draws, errors)
        return replace(check, mass_outside=self.marginal.mass_outside(*table.knots[[0, -1]]))
