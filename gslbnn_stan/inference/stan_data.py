"""The data and the starts of the Stan programs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..cmdstan.model_data import model_data
from ..graphs.pairs import Floats
from .bins import choose_bins
from .charts import Charts, around_main_mode
from .conditional import Posterior
from .coordinates import of_prior
from .knots import Table
from .profile import Profile
from .tabulate import binned, duals_by_stan

# The starts are uniform within this many posterior standard deviations of a mode's centre.
_START_SPREAD = 2.5


def training_data(posterior: Posterior, log_knots: Floats) -> dict[str, Any]:
    """Return the data of ``gslbnn.stan``. Without knots it asks for the exact evaluation."""
    labelled = posterior.labelled, posterior.labels, posterior.design
    return model_data(posterior.network, *labelled, posterior.prior, log_knots)


def model_starts(
    posterior: Posterior, profile: Profile, chains: int, seed: int
) -> list[dict[str, Any]]:
    """Return one overdispersed start per chain. They take turns among any rival modes."""
    modes, rng = profile.modes(), np.random.default_rng(seed)
    where, (centres, covariances) = profile.log_theta, profile.normals
    starts = []
    for chain in range(chains):
        mode = modes[chain % len(modes)]
        plausible = where[(where >= mode.low) & (where <= mode.high)]
        drop = np.interp(plausible, where, profile.drop)
        plausible = plausible[drop <= drop.min() + _START_SPREAD**2 / 2]
        # The posterior may be bent, so the rest is drawn given theta.
        at = int(np.searchsorted(where, rng.choice(plausible)))
        spread = rng.uniform(-1, 1, centres.shape[1]) * _START_SPREAD / np.sqrt(centres.shape[1])
        rest = centres[at] + np.linalg.cholesky(covariances[at]) @ spread
        theta, delta, b, *beta = posterior.density.constrain(np.append(where[at], rest))
        starts.append({"theta": theta, "delta": delta, "b": b, "beta": beta})
    return starts


def model_metric(posterior: Posterior, profile: Profile) -> Floats:
    """Return the scan's covariance of (log theta, log delta, log b, beta), to start warm-up."""
    chart = around_main_mode(profile, of_prior(profile, posterior.prior.beta.scale))
    slopes = posterior.density.slopes(posterior.density.constrain(chart.centre[0]))
    slopes[:3] = 1
    root = slopes[:, None] * chart.scale[0]
    return root @ root.T


def chart_data(charts: Charts) -> dict[str, Any]:
    """Return the part of the data of ``charted.stan`` that arranges the posterior."""
    return {
        "M": len(charts.mass),
        "chart_centre": charts.centre,
        "chart_scale": charts.scale,
        "chart_mass": charts.mass,
        "unit": charts.coordinates.unit,
        "H": len(charts.coordinates.theta),
        "spine_theta": charts.coordinates.theta,
        "spine": charts.coordinates.spine.T,
    }


def likelihood_data(
    posterior: Posterior, table: Table | None, draws: Floats | None
) -> dict[str, Any]:
    """Return the rest: the bins' moments, or else the table, or else what the layers need.

    The bins must serve an earlier run's `draws` too.
    """
    # Stan lets empty data be left out.
    unused: dict[str, Any] = dict.fromkeys(("G", "P", "L", "K", "B", "edges"), 0)
    if table is None:
        return unused | training_data(posterior, np.empty(0))
    network, knots, rows = posterior.network, np.exp(table.knots), posterior.rows_for(table.knots)
    data = unused | posterior.prior.stan_data() | {"depth": 0, "accelerated": 0}
    data |= {"J": len(rows.design), "K": len(knots), "knots": knots}
    duals = duals_by_stan(network, table.knots)
    if (bins := choose_bins(posterior, rows, table.profile, table.aim / 2, draws)) is not None:
        return data | binned(rows, bins, map(rows.listed.weights, duals, knots))
    rows = posterior.every_row
    return data | {
        "L": len(rows.labels),
        "label": rows.labels.astype(int),
        "x": rows.design.T if len(rows.design) else [],
        "table": np.transpose(list(map(rows.listed.weights, duals, knots))),
    }


def charted_starts(dimension: int, chains: int, seed: int) -> list[dict[str, Any]]:
    """Return one overdispersed start per chain."""
    starts = np.random.default_rng(seed).uniform(-1, 1, (chains, dimension)) * _START_SPREAD
    return [{"z": start} for start in starts]
