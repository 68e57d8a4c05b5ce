"""The data block of the Stan program."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ..data.pairs import Floats
from ..scan.charts import Charts
from ..scan.conditional import Posterior
from ..scan.knots import Table

# The starts are uniform within this many posterior standard deviations of each chart's centre.
_START_SPREAD = 2.5


def stan_data(posterior: Posterior, charts: Charts, table: Table | None) -> dict[str, Any]:
    """Return the program's data. Without a table it asks for the exact evaluation."""
    network = posterior.network
    table = table or Table(knots=np.empty(0), bin_unit=1.0, bin_growth=1.0, max_bins=2)
    return {
        "G": len(network.sizes),
        "nodes": network.sizes,
        "P": len(network.distances),
        "distance": network.distances,
        "L": len(posterior.labelled),
        "labelled": posterior.labelled + 1,
        "label": posterior.labels.astype(int),
        "J": len(posterior.design),
        "covariate": posterior.design,
        "depth": network.depth,
        "accelerated": int(network.layers == "accelerated"),
        "prior_mean": posterior.prior_mean,
        "prior_sd": posterior.prior_sd,
        "beta_scale": posterior.prior.beta.scale,
        "K": len(table.knots),
        "knots": np.exp(table.knots),
        "bin_unit": table.bin_unit,
        "bin_growth": table.bin_growth,
        "max_bins": table.max_bins,
        "M": len(charts.mass),
        "chart_centre": charts.centre,
        "chart_scale": charts.scale,
        "chart_mass": charts.mass,
    }


def stan_inits(dimension: int, chains: int, seed: int) -> list[dict[str, Floats]]:
    """Return one overdispersed start per chain."""
    starts = np.random.default_rng(seed).uniform(-1, 1, (chains, dimension)) * _START_SPREAD
    return [{"z": start} for start in starts]


def to_json(values: dict[str, Any]) -> str:
    """Return Stan data as JSON. cmdstanpy's writer visits each number in Python, which is slow."""
    return json.dumps(values, default=lambda array: array.tolist(), separators=(",", ":"))
