"""The methods that users would otherwise choose, each calibrated on the same labels."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import logit
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import Graph, flatten, to_square
from gslbnn_stan.kinds.covariates import built_in_covariates


@dataclass(frozen=True)
class Study:
    """A split. `signals` maps a graph's name to its observations, where those say more."""

    train: gsl.GraphData
    test: gsl.GraphData
    signals: dict[str, np.ndarray] | None = None


#: Turns a graph into (pairs, features).
Features = Callable[[Graph], np.ndarray]

# On very clear data the birth and death rates overflow to NaN. The sample is then counted as half.
_BDGRAPH = """
files <- commandArgs(TRUE)
invisible(parallel::mclapply(files[-1], mc.cores = 2, function(file) {
  covariance <- unname(as.matrix(read.table(file)))
  stopifnot(isSymmetric(covariance))
  for (n in ceiling(as.integer(files[1]) / 2^(0:8))) {
    set.seed(1)
    # A symmetric matrix is taken as the sum of squares, not as their mean.
    fit <- BDgraph::bdgraph(n * covariance, n = n, iter = 4000, threshold = 1e-4, cores = 1,
                            verbose = FALSE)
    links <- BDgraph::plinks(fit, round = 6)
    if (!anyNA(links)) break
  }
  write.table(rbind(links, fit$K_hat), paste0(file, ".out"), row.names = FALSE, col.names = FALSE)
}))
"""
# Where the number of observations is infinite or unknown, BDgraph is told there are so many.
_NOMINAL_OBSERVATIONS = 1000


def calibrated(study: Study, candidates: Iterable[Features]) -> float:
    """Return the test loss of a logistic link on whichever features train best."""

    def labelled(data: gsl.GraphData, features: Features) -> tuple[np.ndarray, np.ndarray]:
        known = ~np.isnan(data.labels)
        return np.concatenate([features(graph) for graph in data])[known], data.labels[known]

    fitted = []
    for features in candidates:
        link = make_pipeline(StandardScaler(), LogisticRegression(C=100, max_iter=2000))
        try:
            x, y = labelled(study.train, features)
        except FloatingPointError:  # The lasso cannot solve this setting.
            continue
        fitted.append((log_loss(y, link.fit(x, y).predict_proba(x)), link, features))
    for _, link, features in sorted(fitted, key=lambda each: each[0]):
        try:
            x, y = labelled(study.test, features)
        except FloatingPointError:
            continue
        return float(log_loss(y, link.predict_proba(x)))
    return float("nan")


def distance_only(study: Study) -> float:
    """Logistic regression on the distance."""
    return calibrated(study, [lambda graph: graph.distances[:, None]])


def covariates_only(study: Study) -> float:
    """Logistic regression on the built-in covariates, without the network."""
    return calibrated(study, [lambda graph: built_in_covariates(graph).T])


def _covariances(study: Study) -> list[Callable[[Graph], np.ndarray]]:
    """Return the preprocessings to choose among. Each gives a positive definite matrix."""

    def from_distances(graph: Graph) -> np.ndarray:
        centring = np.eye(graph.size) - 1 / graph.size
        gram = -centring @ to_square(graph.distances, graph.size) @ centring / 2
        values, vectors = np.linalg.eigh(gram)
        return (vectors * np.maximum(values, 0)) @ vectors.T

    def from_signals(graph: Graph) -> np.ndarray:
        assert study.signals
        return np.corrcoef(study.signals[graph.name].T)

    def scaled(source: Callable[[Graph], np.ndarray], unit_diagonal: bool) -> Callable:
        def covariance(graph: Graph) -> np.ndarray:
            matrix = source(graph)
            sd = np.sqrt(np.diag(matrix) if unit_diagonal else np.diag(matrix).mean())
            return matrix / np.outer(sd, sd) + 0.01 * np.eye(graph.size)

        return covariance

    def with_common_part(graph: Graph) -> np.ndarray:
        # Centring makes every pair conditionally dependent. A part that all nodes share undoes it.
        gram = from_distances(graph)
        return gram + np.diag(gram).mean()

    sources = [scaled(from_distances, True), scaled(with_common_part, False)]
    return sources + ([scaled(from_signals, True)] if study.signals else [])


def _partial_correlations(precision: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.diag(precision))
    return flatten(-precision / np.outer(sd, sd))


def lasso(study: Study) -> float:
    """Scikit-learn's graphical lasso, with the penalty and the preprocessing that train best."""

    def candidate(covariance: Callable[[Graph], np.ndarray], penalty: float) -> Features:
        def features(graph: Graph) -> np.ndarray:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                partial = _partial_correlations(graphical_lasso(covariance(graph), penalty)[1])
            return np.column_stack([partial, partial > 0])

        return features

    penalties = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5)
    return calibrated(study, (candidate(c, p) for c in _covariances(study) for p in penalties))


def bdgraph(study: Study) -> float:
    """BDgraph's edge probabilities and precision matrix, best preprocessed. NaN without R."""
    probe = ["Rscript", "-e", "library(BDgraph)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        return float("nan")

    def candidate(covariance: Callable[[Graph], np.ndarray]) -> Features:
        found: dict[str, np.ndarray] = {}

        def features(graph: Graph) -> np.ndarray:
            if graph.name not in found:
                # One R process serves all the graphs of the split that this one is in.
                graphs = study.train if graph in study.train.graphs else study.test
                found.update(_run_bdgraph(graphs, covariance))
            return found[graph.name]

        return features

    return calibrated(study, map(candidate, _covariances(study)))


def _run_bdgraph(data: gsl.GraphData, covariance: Callable) -> dict[str, np.ndarray]:
    count = data.graphs[0].n_observations or _NOMINAL_OBSERVATIONS
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.txt") for index in range(len(data))]
        for graph, file in zip(data, files, strict=True):
            matrix = covariance(graph)
            np.savetxt(file, (matrix + matrix.T) / 2)
        Path(folder, "run.R").write_text(_BDGRAPH)
        words = ["Rscript", Path(folder, "run.R"), str(count), *files]
        serial = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        subprocess.run(words, check=True, capture_output=True, env=serial)
        found = {}
        for graph, file in zip(data, files, strict=True):
            links, precision = np.split(np.loadtxt(f"{file}.out"), 2)
            odds = logit(0.001 + 0.998 * flatten(links))
            columns = [flatten(links), odds, _partial_correlations(precision)]
            found[graph.name] = np.column_stack(columns)
        return found
