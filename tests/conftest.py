"""Data and fits that many tests share. Each fit is made once per test process."""

import runpy
import warnings
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy.spatial.distance import squareform

import gslbnn_stan as gsl
from gslbnn_stan.dpg.network import Network

matplotlib.use("agg")

NAMES = ["<script>alert(1)</script>", r"$\nonsense$", "a & b", '"quoted"', "_hidden", "東京"]


@pytest.fixture(scope="session")
def geometric():
    """The paper's benchmark, as (train, test)."""
    graphs = gsl.simulate_graphs("geometric", graphs=200, seed=50)
    return graphs[:50], graphs[100:]


@pytest.fixture(scope="session")
def geometric_fit(geometric):
    return gsl.Model(geometric[0], prior=gsl.Prior.paper()).fit(seed=1)


@pytest.fixture(scope="session")
def small():
    """Noisy graphs of different sizes, as (train, test)."""
    graphs = gsl.simulate_graphs(graphs=10, nodes=[14, 12], radius=0.42, observations=40, seed=3)
    return graphs[:6], graphs[6:]


@pytest.fixture(scope="session")
def small_fit(small):
    return gsl.Model(small[0], varying=False, depth=60).fit(seed=1)


@pytest.fixture(scope="session")
def simulate():
    """The benchmarks' simulators."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/subjects.py")))


@pytest.fixture(scope="session")
def designs():
    """The benchmarks' simulators of strengths, designs and series."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/designs.py")))


@pytest.fixture(scope="session")
def networks():
    """The benchmarks' simulators of networks of several shapes, and of tables with none."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/networks.py")))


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


@pytest.fixture
def frame():
    """Twelve observations of five awkwardly named nodes, some negative and some in thousands."""
    values = np.random.default_rng(0).normal(500, 900, (12, 5)).round(2)
    return pd.DataFrame(values, columns=["Zürich", "NA", "007", "New York", "Oslo"])


@pytest.fixture
def save(tmp_path):
    """Return a function that writes text or bytes to a file and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
