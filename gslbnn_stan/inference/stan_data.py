"""The data block of the Stan program."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graphs.pairs import Floats
from .charts import Charts
from .conditional import Posterior
from .knots import Table

# The starts are uniform within this many posterior standard deviations of each chart's centre.
_START_SPREAD = 2.5


def stan_data(posterior: Posterior, charts: Charts, table: Table | None) -> dict[str, Any]:
    """Return the program's data. Without a table it asks for the exact evaluation."""
    network = posterior.network
    knots, bins = (table.knots, table.bins) if table else (np.empty(0), None)
    # Stan wants the labelled pairs bin after bin.
    order = slice(None) if bins is None else np.argsort(bins, kind="stable")
    bin_size = [] if bins is None else np.bincount(bins).tolist()
    return {
        "G": len(network.sizes),
        "nodes": network.sizes,
        "P": len(network.distances),
        "distance": network.distances,
        "L": len(posterior.labelled),
        "labelled": posterior.labelled[order] + 1,
        "label": posterior.labels[order].astype(int),
        "J": len(posterior.design),
        "covariate": posterior.design[:, order],
        "depth": network.depth,
        "accelerated": int(network.layers == "accelerated"),
        "prior_mu": posterior.prior_mean[:3],
        "prior_sigma": posterior.prior_sd[:3],
        "beta_scale": posterior.prior.beta.scale,
        "beta_sigma": posterior.prior.beta.sigma,
        "K": len(knots),
        "knots": np.exp(knots),
        "B": len(bin_size),
        "bin_size": bin_size,
        "M": len(charts.mass),
        "chart_centre": charts.centre,
        "chart_scale": charts.scale,
        "chart_mass": charts.mass,
        "unit": charts.coordinates.unit,
        "H": len(charts.coordinates.theta),
        "spine_theta": charts.coordinates.theta,
        "spine": charts.coordinates.spine.T,
    }


def stan_inits(dimension: int, chains: int, seed: int) -> list[dict[str, Floats]]:
    """Return one overdispersed start per chain."""
    starts = np.random.default_rng(seed).uniform(-1, 1, (chains, dimension)) * _START_SPREAD
    return [{"z": start} for start in starts]
