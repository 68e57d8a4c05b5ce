"""Fits that many tests share. Each is made once per test process."""

import runpy
from types import SimpleNamespace

import pytest
from support import ROOT

import gslbnn_stan as gsl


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
