"""Do the posterior, PSIS-LOO and the false discovery rate mean what they say.

python benchmarks/calibration.py ranks [--replications 200] [--plot ranks.png]
python benchmarks/calibration.py loo
python benchmarks/calibration.py fdr

Each exits with 1 if it misses its target.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import kstest

import gslbnn_stan as gsl
from gslbnn_stan.dpg.network import Network
from gslbnn_stan.support.arviz_compat import uniform_band

#: Wide enough to give sparse and dense labels, and both narrow and diffuse posteriors.
PRIOR = gsl.Prior(theta=(-1.2, 0.8), delta=(3.0, 0.7), b=(1.0, 0.5))
QUANTITIES = ("theta", "delta", "b", "log_lik")
#: Each true value is ranked among so many thinned draws.
KEPT = 99
#: With four quantities, a correct sampler leaves a 99% band in about 4% of runs.
BAND = 0.99
RATES, RATE_TOLERANCE = (0.05, 0.1, 0.2), 0.03


def simulate_ranks(
    graphs: gsl.GraphData,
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
    rng, rows = np.random.default_rng(seed), []
    while len(rows) < replications:
        network = Network(graphs.distances, graphs.sizes, depth, "plain")
        truth = [rng.lognormal(each.mu, each.sigma) for each in (PRIOR.theta, PRIOR.delta, PRIOR.b)]
        probability = expit(truth[1] * network.weights(np.log(truth[0])) - truth[2])
        labels = (rng.random(len(probability)) < probability).astype(float)
        # Labels of one kind are refused. A choice made on the data alone keeps ranks uniform.
        if not np.ptp(labels):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gsl.GslWarning)
            model = gsl.Model(distort(graphs.with_labels(labels)), prior=PRIOR, depth=depth)
            fit = model.fit(seed=int(rng.integers(2**31)), cores=1, **options)
        kept = fit.draws.take(np.linspace(0, len(fit.draws) - 1, KEPT).astype(int))
        points = np.vstack([truth, np.column_stack([kept.theta, kept.delta, kept.b])])
        network.duals(np.log(points[:, 0]))
        logits = np.array([delta * network.weights(np.log(t)) - b for t, delta, b in points])
        values = np.column_stack([points, -np.logaddexp(0, (1 - 2 * labels) * logits).sum(axis=1)])
        ranks = dict(zip(QUANTITIES, (values[1:] < values[0]).sum(axis=0), strict=True))
        # Fits that fail their diagnostics stay in: leaving them out would hide their errors.
        rows.append(
            ranks | {"converged": fit.diagnose().converged, "table": fit.audit.table.passed}
        )
    return pd.DataFrame(rows)


def rank_curves(ranks: pd.DataFrame) -> pd.DataFrame:
    """Return each quantity's ECDF at the points where uniform ranks would put it."""
    cuts = np.arange(1, KEPT + 1)
    curves = {name: (ranks[name].to_numpy()[:, None] < cuts).mean(axis=0) for name in QUANTITIES}
    return pd.DataFrame(curves, index=cuts / (KEPT + 1))


def inside_band(ranks: pd.DataFrame, probability: float = BAND) -> pd.Series:
    """Tell for each quantity whether its ranks stay in ArviZ's simultaneous band."""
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
    for panel, name in zip(figure.subplots(1, 4, sharey=True), QUANTITIES, strict=True):
        panel.fill_between(points, low - points, high - points, color="0.88")
        panel.plot(points, curves[name] - points)
        panel.set(title=name, xlabel="Fractional rank")
    figure.savefig(path)


def check_ranks(args: argparse.Namespace) -> bool:
    """Run simulation-based calibration of a fit with the default settings."""
    graphs = gsl.simulate_graphs(graphs=3, observations=100, seed=1)
    ranks = simulate_ranks(graphs, args.replications, seed=args.seed)
    jitter = np.random.default_rng(0).random(len(ranks))
    table = {
        "inside 99% band": inside_band(ranks),
        "inside 95% band": inside_band(ranks, 0.95),
        "KS p-value": {
            name: kstest((ranks[name] + jitter) / (KEPT + 1), "uniform").pvalue
            for name in QUANTITIES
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
    return abs(estimated.elpd - refitted.elpd) <= refitted.se


def check_fdr(_: argparse.Namespace) -> bool:
    """Compare the nominal false discovery rate with the share of false edges in the test graphs."""
    fit, test = geometric()
    prediction, rows = fit.predict(test), {}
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
    parser.add_argument("--seed", type=int, default=1, help="for ranks")
    parser.add_argument("--plot", metavar="FILE", help="for ranks")
    args = parser.parse_args()
    met = checks[args.check](args)
    print("Target met." if met else "Target missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
