"""Do the posterior, PSIS-LOO and the false discovery rate mean what they say.

python benchmarks/calibration.py ranks [--replications 200] [--path PATH] [--plot ranks.png]
python benchmarks/calibration.py loo
python benchmarks/calibration.py fdr

Each exits with 1 if it misses its target.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binom, kstest

import gslbnn_stan as gsl
from gslbnn_stan.dpg import accelerator
from gslbnn_stan.dpg.network import Network
from gslbnn_stan.sampling.draws import PER_GRAPH, Draws

#: Wide enough to give sparse and dense labels, and both narrow and diffuse posteriors.
PRIOR = gsl.Prior(theta=(-1.2, 0.8), delta=(3.0, 0.7, 0.5), b=(1.0, 0.5), beta=(0.5, 0.8))
#: For each way of running the model: its graphs, covariates, prior and whether graphs vary.
PATHS = {
    "plain": ({"graphs": 2}, 0, PRIOR, False),
    "covariates": ({"nodes": 16, "radius": 0.4}, 2, PRIOR, False),
    "bins": ({"graphs": 6}, 1, PRIOR, False),
    "bent": ({"nodes": 16, "radius": 0.4}, 1, PRIOR, False),
    "varying": ({"graphs": 5, "nodes": 10, "radius": 0.5}, 0, PRIOR, True),
}
_RECORD = ["converged", "table"]
#: Each true value is ranked among so many thinned draws.
KEPT = 99
#: With four quantities, a correct sampler leaves a 99% band in about 4% of runs.
BAND = 0.99
RATES, RATE_TOLERANCE = (0.005, 0.01, 0.02), 0.01


def quantities(
    graphs: gsl.GraphData, draws: Draws, design: np.ndarray, depth: int
) -> tuple[dict, np.ndarray]:
    """Return the parameters by name, and the logits as (draws, pairs), from the exact layers."""
    values = {name: draws.variables[name] for name in ("theta", "delta", "b")}
    values |= {f"beta {j + 1}": column for j, column in enumerate(draws.beta.T)}
    own = [np.tile(values[name][:, None], len(graphs)) for name in ("theta", "delta", "b")]
    if draws.extra:
        own = [draws.extra[name] for name in PER_GRAPH]
        values |= {f"tau {j + 1}": column for j, column in enumerate(draws.extra["tau"].T)}
        values["first graph's theta"] = own[0][:, 0]
    logits = []
    for graph, theta, delta, b in zip(graphs, *(each.T for each in own), strict=True):
        network = Network(graph.distances, [graph.size], depth, "plain")
        network.duals(np.log(theta))
        logits.append(delta[:, None] * [network.weights(t) for t in np.log(theta)] - b[:, None])
    return values, np.hstack(logits) + draws.beta @ design


def simulate_ranks(
    path: str,
    replications: int,
    *,
    depth: int = 200,
    seed: int = 1,
    distort: Callable[[gsl.GraphData], gsl.GraphData] = lambda data: data,
    **options: int,
) -> pd.DataFrame:
    """Draw parameters and labels from the model, fit them, and rank the truth among the draws.

    Labels and log likelihoods come from the exact layers in NumPy, the draws from Stan's table.
    `distort` changes the data that the fit sees, to show that the test can fail.
    """
    shape, covariates, prior, varying = PATHS[path]
    rng, rows = np.random.default_rng(seed), []
    graphs = gsl.simulate_graphs(observations=100, seed=1, **shape)
    design = rng.normal(size=(covariates, len(graphs.labels)))
    design = (design - design.mean(axis=1, keepdims=True)) / design.std(axis=1, keepdims=True)
    parts = zip(graphs, np.split(design, graphs.offsets[1:-1], axis=1), strict=True)
    graphs = replace(
        graphs,
        graphs=tuple(replace(g, covariates=dict(zip("uv", x, strict=False))) for g, x in parts),
    )
    source = gsl.Model(graphs, prior=prior, depth=depth, layers="plain", varying=varying).kind
    while len(rows) < replications:
        truth = source._prior_draws(1, rng)
        true_values, true_logits = quantities(graphs, truth, design, depth)
        labels = (rng.random(len(graphs.labels)) < expit(true_logits[0])).astype(float)
        # Labels of one kind are refused. A choice made on the data alone keeps ranks uniform.
        if not np.ptp(labels):
            continue
        # Few draws from the prior call for the bent coordinates, so it is forced.
        forced = patch.object(accelerator, "_BENT", 0) if path == "bent" else nullcontext()
        with warnings.catch_warnings(), forced:
            warnings.simplefilter("ignore", gsl.GslWarning)
            data = distort(graphs.with_labels(labels))
            model = gsl.Model(data, prior=prior, depth=depth, layers="plain", varying=varying)
            fit = model.fit(seed=int(rng.integers(2**31)), cores=1, **options)
        kept = fit.draws.take(np.linspace(0, len(fit.draws) - 1, KEPT).astype(int))
        values, logits = quantities(graphs, kept, design, depth)
        for found, at in ((true_values, true_logits), (values, logits)):
            found["log_lik"] = -np.logaddexp(0, (1 - 2 * labels) * at).sum(axis=1)
        ranks = {name: (values[name] < true_values[name]).sum() for name in values}
        # Fits that fail their diagnostics stay in: leaving them out would hide their errors.
        rows.append(
            ranks | {"converged": fit.diagnose().converged, "table": fit.audit.table.passed}
        )
    return pd.DataFrame(rows)


def uniform_band(count: int, points: np.ndarray, probability: float) -> np.ndarray:
    """Return the simultaneous band of the ECDF of uniform values (Säilynoja et al., 2022)."""
    values = np.random.default_rng(0).random((2000, count, 1))
    below = (values < points).sum(axis=1)
    tails = np.minimum(binom.cdf(below, count, points), binom.sf(below - 1, count, points))
    each = np.quantile(tails.min(axis=1), 1 - probability)
    return binom.ppf([[each], [1 - each]], count, points) / count


def rank_curves(ranks: pd.DataFrame) -> pd.DataFrame:
    """Return each quantity's ECDF at the points where uniform ranks would put it."""
    cuts = np.arange(1, KEPT + 1)
    curves = {
        name: (ranks[name].to_numpy()[:, None] < cuts).mean(axis=0)
        for name in ranks.columns.drop(_RECORD)
    }
    return pd.DataFrame(curves, index=cuts / (KEPT + 1))


def inside_band(ranks: pd.DataFrame, probability: float = BAND) -> pd.Series:
    """Tell for each quantity whether its ranks stay in the simultaneous band."""
    curves = rank_curves(ranks)
    low, high = uniform_band(len(ranks), curves.index.to_numpy(), probability)
    return (curves.ge(low - 1e-12, axis=0) & curves.le(high + 1e-12, axis=0)).all()


def plot_ranks(ranks: pd.DataFrame, path: str) -> None:
    """Draw each ECDF's difference from uniform, in its band."""
    from matplotlib.figure import Figure

    curves = rank_curves(ranks)
    points = curves.index.to_numpy()
    low, high = uniform_band(len(ranks), points, BAND)
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    for panel, name in zip(figure.subplots(1, curves.shape[1], sharey=True), curves, strict=True):
        panel.fill_between(points, low - points, high - points, color="0.88")
        panel.plot(points, curves[name] - points)
        panel.set(title=name, xlabel="Fractional rank")
    figure.savefig(path)


def check_ranks(args: argparse.Namespace) -> bool:
    """Run simulation-based calibration of one way of running the model."""
    short = {"depth": 30, "chains": 1, "warmup": 200, "draws": 495} if args.short else {}
    ranks = simulate_ranks(args.path, args.replications, seed=args.seed, **short)
    jitter = np.random.default_rng(0).random(len(ranks))
    table = {
        "inside 99% band": inside_band(ranks),
        "inside 95% band": inside_band(ranks, 0.95),
        "KS p-value": {
            name: kstest((ranks[name] + jitter) / (KEPT + 1), "uniform").pvalue
            for name in ranks.columns.drop(_RECORD)
        },
    }
    print(pd.DataFrame(table).round(3))
    print(f"{ranks['converged'].sum()} of {len(ranks)} fits passed their diagnostics")
    print(f"{ranks['table'].sum()} of {len(ranks)} tables passed their check")
    if args.plot:
        plot_ranks(ranks, args.plot)
    return bool(table["inside 99% band"].all())


def geometric() -> tuple[gsl.Fit, gsl.GraphData]:
    """Return the fit to the paper's benchmark, and its test graphs."""
    graphs = gsl.simulate_graphs("geometric", graphs=200, seed=50)
    return gsl.Model(graphs[:50], prior=gsl.Prior.paper()).fit(seed=1), graphs[100:]


def check_loo(_: argparse.Namespace) -> bool:
    """Compare PSIS-LOO by graph with ten refits."""
    fit = geometric()[0]
    estimated, refitted = gsl.loo(fit, by="graph"), gsl.kfold(fit, by="graph", folds=10)
    print(estimated, refitted, sep="\n")
    print(f"Largest Pareto k: {estimated.pointwise['pareto_k'].max():.2f}")
    # Both score the same graphs, so they must agree far better than either's standard error.
    gaps = estimated.pointwise["elpd"] - refitted.pointwise["elpd"]
    print(f"They differ by {gaps.sum():.2f}, and by at most {gaps.abs().max():.2f} for a graph")
    return abs(gaps.sum()) <= estimated.pointwise["p"].sum() / 2 and gaps.abs().max() <= 1


def check_fdr(_: argparse.Namespace) -> bool:
    """Compare the nominal false discovery rate with the share of false edges in the test graphs."""
    fit, test = geometric()
    prediction, rows = fit.predict(test.with_labels(test.labels * np.nan)), {}
    for rate in RATES:
        chosen = test.labels[gsl.select_edges(prediction, fdr=rate)]
        recall = chosen.sum() / test.labels.sum()
        rows[rate] = {"selected": len(chosen), "realised": 1 - chosen.mean(), "recall": recall}
    print(pd.DataFrame.from_dict(rows, orient="index").rename_axis("nominal").round(4))
    return all(abs(row["realised"] - rate) <= RATE_TOLERANCE for rate, row in rows.items())


def main() -> int:
    """Run one check."""
    checks = {"ranks": check_ranks, "loo": check_loo, "fdr": check_fdr}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("--replications", type=int, default=200, help="for ranks")
    parser.add_argument("--path", choices=PATHS, default="plain", help="for ranks")
    parser.add_argument("--short", action="store_true", help="for ranks: 30 layers, one chain")
    parser.add_argument("--seed", type=int, default=1, help="for ranks")
    parser.add_argument("--plot", metavar="FILE", help="for ranks")
    args = parser.parse_args()
    met = checks[args.check](args)
    print("Target met." if met else "Target missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
