"""The simulation-based calibration in benchmarks/calibration.py."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

from gslbnn_stan.sampling.run import run_program

# So many catch a bias of half a standard deviation nearly every time.
REPLICATIONS = 200


@pytest.fixture(scope="module")
def calibrate():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "calibration.py"))

    def run(path, replications=REPLICATIONS, **options):
        ranks = benchmark["simulate_ranks"](
            path, replications, depth=20, chains=1, warmup=150, draws=297, **options
        )
        return ranks, benchmark["inside_band"](ranks)

    return run


def test_a_few_ranks_are_uniform(calibrate):
    ranks, inside = calibrate("covariates", 20)
    assert ranks["table"].all()
    assert inside.all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "sign"),
    [("covariates", "exact_beyond"), ("bins", "B"), ("bent", "H"), ("varying", "tries")],
)
def test_ranks_are_uniform(calibrate, monkeypatch, path, sign):
    taken = []

    def spy(program, data, *arguments, **options):
        taken.append(
            data.get("exact_beyond") == 0 if sign == "exact_beyond" else np.any(data.get(sign, 0))
        )
        return run_program(program, data, *arguments, **options)

    monkeypatch.setattr("gslbnn_stan.sampling.driver.run_program", spy)
    assert calibrate(path)[1].all()
    assert np.mean(taken) >= 0.4


@pytest.mark.slow
def test_ranks_catch_a_likelihood_that_counts_each_label_five_times(calibrate):
    def repeat(data):
        return replace(data, graphs=tuple(replace(data.graphs[0], name=str(i)) for i in range(5)))

    ranks, inside = calibrate("covariates", 20, distort=repeat)
    # Each fit is a faithful posterior of the wrong likelihood, so its own audit sees nothing.
    assert ranks["table"].all()
    assert not inside["log_lik"]
