"""Accuracy on 500 nodes: accelerated layers, and small fits carried over by a belief."""

from __future__ import annotations

import logging
import warnings

import numpy as np
from harness import Targets
from scipy.optimize import minimize_scalar
from scipy.stats import bernoulli
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import pair_ends
from gslbnn_stan.dpg.solver import solve

#: Family, its option, and that option for (20 nodes, 50 nodes, 500 nodes).
CASES = {
    "geometric, sparse": ("geometric", "radius", (0.32, 0.22, 0.085)),
    "geometric, dense": ("geometric", "radius", (0.32, 0.32, 0.32)),
    "Erdős–Rényi, sparse": ("erdos-renyi", "probability", (0.25, 0.1, 0.02)),
    "Erdős–Rényi, dense": ("erdos-renyi", "probability", (0.25, 0.25, 0.25)),
}
#: Beliefs, as multiples of the true density.
BELIEFS = {"none": None, "right": (0.8, 1.25), "half": (0.4, 0.625), "double": (1.6, 2.5)}


def converged_loss(train: gsl.GraphData, test: gsl.GraphData, near: float) -> float:
    """Return the test loss of the convex solver, with theta and a logistic link fitted."""

    def logit_feature(data: gsl.GraphData, log_theta: float) -> np.ndarray:
        costs = np.exp(log_theta) * data.distances
        return 100 * solve(costs, pair_ends(data.sizes), data.sizes).weights[:, None]

    def loss(log_theta: float, data: gsl.GraphData) -> float:
        link = LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-9)
        link.fit(logit_feature(train, log_theta), train.labels)
        return log_loss(data.labels, link.predict_proba(logit_feature(data, log_theta)))

    bounds = (np.log(near) - 1, np.log(near) + 1)
    return loss(
        minimize_scalar(loss, bounds=bounds, args=(train,), options={"xatol": 0.01}).x, test
    )


def layers(targets: Targets) -> None:
    """Compare plain and accelerated layers at depth 200 with the converged solver."""
    graphs = gsl.simulate_graphs(graphs=4, nodes=500, radius=0.07, seed=1)
    train, test, losses = graphs[:2], graphs[2:], {}
    for kind in ("plain", "accelerated"):
        fit = gsl.Model(train, layers=kind).fit(seed=1)
        losses[kind] = fit.predict(test).score()["nll_per_pair"]
        print(f"{kind}: NLL per pair {losses[kind]:.5f}, layer gap {fit.audit.layer_gap:.1%}")
    limit = converged_loss(train, test, float(fit.draws.theta.mean()))
    print(f"converged: NLL per pair {limit:.5f}")
    targets.check("accelerated over converged", losses["accelerated"] / limit, most=1.05)


def carry_over(targets: Targets) -> None:
    """Fit small graphs and score a large one under right and wrong beliefs."""
    print("\nNLL per pair on 500 nodes\n")
    print(f"| Graphs | Trained on | Base rate | {' | '.join(BELIEFS)} |\n{'|---' * 7}|")
    worst = 0.0
    for name, (family, option, values) in CASES.items():
        large = gsl.simulate_graphs(family, nodes=500, seed=2, **{option: values[2]})
        base = float(bernoulli.entropy(large.density))
        for nodes, value in zip((20, 50), values, strict=False):
            small = gsl.simulate_graphs(family, graphs=20, nodes=nodes, seed=1, **{option: value})
            fit, losses = gsl.Model(small, layers="plain", varying=False).fit(seed=1, draws=250), {}
            for belief, factors in BELIEFS.items():
                density = factors and tuple(large.density * factor for factor in factors)
                predicted = fit.predict(large, density=density, extrapolate=not density)
                losses[belief] = predicted.score()["nll_per_pair"]
            cells = " | ".join(f"{loss:.3f}" for loss in (base, *losses.values()))
            print(f"| {name} | {nodes} nodes | {cells} |", flush=True)
            worst = max(worst, losses["right"] / base)
    targets.check("worst loss with a right belief, over the base rate's", worst, most=0.7)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    report = Targets()
    layers(report)
    carry_over(report)
    report.exit()
