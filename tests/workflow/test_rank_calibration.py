"""A small run of the simulation-based calibration in benchmarks/calibration.py."""

import runpy
from dataclasses import replace

import pytest
from support import ROOT

import gslbnn_stan as gsl

REPLICATIONS = 20


@pytest.fixture(scope="module")
def calibrate():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "calibration.py"))
    graphs = gsl.simulate_graphs(nodes=16, radius=0.4, observations=100, seed=1)

    def run(**options):
        ranks = benchmark["simulate_ranks"](
            graphs, REPLICATIONS, depth=20, chains=1, warmup=150, draws=297, **options
        )
        return ranks, benchmark["inside_band"](ranks)

    return run


def test_ranks_are_uniform(calibrate):
    assert calibrate()[1].all()


def test_ranks_catch_a_likelihood_that_counts_each_label_five_times(calibrate):
    def repeat(data):
        return replace(data, graphs=tuple(replace(data.graphs[0], name=str(i)) for i in range(5)))

    ranks, inside = calibrate(distort=repeat)
    # Each fit is a faithful posterior of the wrong likelihood, so its own audit sees nothing.
    assert ranks["table"].all()
    assert not inside["log_lik"]
