"""Fits of the kinds that every workflow tool must handle or refuse."""

import warnings

import matplotlib
import numpy as np
import pytest
from scipy.spatial.distance import squareform

import gslbnn_stan as gsl
from gslbnn_stan.network.network import Network

matplotlib.use("agg")

NAMES = ["<script>alert(1)</script>", r"$\nonsense$", "a & b", '"quoted"', "_hidden", "東京"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def awkward_names():
    return NAMES


@pytest.fixture(scope="session")
def awkward_fit():
    """One partly labelled graph with odd names, a covariate and accelerated layers."""
    [graph] = gsl.simulate_graphs("block", nodes=18, within=0.8, observations=30, seed=5)
    rng = np.random.default_rng(5)
    nodes = NAMES + [f"n{i}" for i in range(12)]
    shuffle = rng.permutation(18)
    data = gsl.GraphData.from_distances(
        squareform(graph.distances)[np.ix_(shuffle, shuffle)],
        nodes=nodes,
        names=["<b>one</b>"],
        groups=[NAMES[(1, 4, 0)[int(graph.groups[i])]] for i in shuffle],
        covariates={"$<i>/": squareform(rng.normal(size=153))},
    )
    data = data.with_labels(np.where(rng.random(153) < 0.3, np.nan, data.labels))
    model = gsl.Model(data, depth=30, layers="accelerated")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gsl.GslWarning)
        return model.fit(seed=1, chains=2, warmup=300, draws=600)


@pytest.fixture(scope="session")
def small_model(small_fit):
    return gsl.Model(small_fit.data, varying=False, prior=small_fit.prior, depth=60)


@pytest.fixture(scope="session")
def map_fit(small_model):
    return small_model.fit(method="map", seed=1)


@pytest.fixture(scope="session")
def pathfinder_fit(small_model):
    return small_model.fit(method="pathfinder", draws=1000, seed=1)


@pytest.fixture(scope="session")
def exact_logits():
    """Return (draws, pairs) logits from one unroll per draw, with no table and no blocks."""

    def compute(fit, positions, data=None):
        data, draws = data or fit.data, fit.draws.take(np.asarray(positions))
        specification = fit.specification
        network = Network(data.distances, data.sizes, specification.depth, specification.layers)
        network.duals(np.log(draws.theta))
        weights = np.array([network.weights(value) for value in np.log(draws.theta)])
        logits = draws.delta[:, None] * weights - draws.b[:, None]
        for covariate, beta in zip(specification.covariates, draws.beta.T, strict=True):
            values = np.concatenate([graph.covariates[covariate.name] for graph in data])
            logits += np.outer(beta, (values - covariate.centre) / covariate.scale)
        return logits

    return compute
