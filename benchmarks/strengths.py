"""Strengths beside EBICglasso, BDgraph and the lasso.

    python benchmarks/strengths.py

The rivals need R with qgraph and BDgraph (Debian: r-cran-qgraph, r-cran-bdgraph).
"""

from __future__ import annotations

import logging
import subprocess
import tempfile
import warnings

import designs
import numpy as np
import pandas as pd
from harness import Targets
from sklearn.covariance import GraphicalLassoCV

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten, to_square
from gslbnn_stan.signals.correlations import unit_diagonal

_RIVALS = """
for (file in commandArgs(TRUE)) {
  x <- as.matrix(read.table(file))
  set.seed(1)
  precision <- BDgraph::bdgraph(scale(x), iter = 3000, verbose = FALSE, cores = 1)$K_hat
  both <- rbind(qgraph::EBICglasso(cor(x), nrow(x)), -cov2cor(precision))
  write.table(both, file, row.names = FALSE, col.names = FALSE)
}
"""
targets = Targets()


def methods(tables: list[np.ndarray]) -> tuple[list[gsl.Prediction], dict[str, np.ndarray]]:
    """Return our predictions, and every method's strengths, for each table."""
    ours = [
        gsl.Model.without_labels(gsl.GraphData.from_signals(x))
        .fit(seed=1, chains=2, draws=300)
        .predict()
        for x in tables
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{at}" for at in range(len(tables))]
        for file, x in zip(files, tables, strict=True):
            np.savetxt(file, x)
        subprocess.run(["Rscript", "-e", _RIVALS, *files], check=True, capture_output=True)
        of_r = np.array([list(map(flatten, np.split(np.loadtxt(file), 2))) for file in files])
    lasso = [
        -flatten(unit_diagonal(GraphicalLassoCV().fit(x / x.std(0)).precision_)) for x in tables
    ]
    found = {"EBICglasso": of_r[:, 0], "BDgraph": of_r[:, 1], "lasso": np.array(lasso)}
    return ours, {"ours": np.array([each.strength for each in ours]), **found}


def simulated() -> None:
    """Compare with the truth, on ten graphs of 25 nodes with 300 rows."""
    for seed, (name, cut) in enumerate(
        {"Gaussian": np.asarray, "five-point": designs.five_points}.items()
    ):
        rng = np.random.default_rng(seed + 1000)
        truth = np.array([designs.network(rng, 25) for _ in range(10)])
        ours, found = methods([cut(designs.signals(t, rng.normal(size=(300, 25)))) for t in truth])
        errors = {method: np.sqrt(np.mean((v - truth) ** 2)) for method, v in found.items()}
        print(name, {method: round(float(error), 4) for method, error in errors.items()})
        for rival, most in (("EBICglasso", 0.8), ("BDgraph", 1.03)):
            targets.check(f"RMSE over {rival}'s", errors["ours"] / errors[rival], most=most)
        pairs = pd.concat(each.to_frame() for each in ours).assign(truth=truth.ravel())
        covered = pairs.query("truth != 0").eval("strength_low <= truth <= strength_high")
        targets.check("coverage of true edges", covered.mean(), least=0.9)
        nodes = pd.concat(each.centrality for each in ours).query("measure == 'strength'")
        nodes["truth"] = np.concatenate([to_square(np.abs(t), 25).sum(axis=1) for t in truth])
        targets.check(
            "coverage of node strengths",
            nodes.eval("low <= truth <= high").mean(),
            least=0.9,
            most=0.99,
        )


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    simulated()
    targets.exit()
