"""The published results, and the default prior beside the paper's."""

import numpy as np
import pytest
from helpers import digits, reference, rescaled, sp500

import gslbnn_stan as gsl


@pytest.fixture(scope="module", params=["geometric", "sp500", "digits"])
def study(request, geometric):
    expected = reference()[request.param]
    if request.param == "geometric":
        return expected, *geometric, request.getfixturevalue("geometric_fit")
    train, test = map({"sp500": sp500, "digits": digits}[request.param], ["train", "test"])
    return expected, train, test, gsl.Model(train, prior=gsl.Prior.paper()).fit(seed=1)


def test_the_posterior_matches_quadrature(study):
    expected, _, _, fit = study
    for name, row in fit.summary().iterrows():
        truth = expected["quadrature"][name]
        assert row["mean"] == pytest.approx(truth["mean"], abs=0.15 * truth["sd"])
        assert row["sd"] == pytest.approx(truth["sd"], rel=0.1)
        assert row["r_hat"] <= 1.01
    assert fit.diagnose().converged
    assert not fit.diagnose().warnings


def test_scores_match_quadrature_and_the_default_prior_does_as_well(study):
    expected, train, test, fit = study
    scores = fit.predict(test).score()
    # One graph's joint likelihood leans on few draws, so its estimate is the noisiest.
    tolerances = {"nll_per_graph": 0.05 if len(test) == 100 else 2.0}
    tolerances["error_uncertainty_correlation"] = 0.01
    for name, value in expected["test_quadrature"].items():
        assert scores[name] == pytest.approx(value, abs=tolerances.get(name, 1.5e-3)), name
    default = gsl.Model(train).fit(seed=1).predict(test).score()
    for name in ("nll_per_graph", "nll_per_pair"):
        assert default[name] == pytest.approx(scores[name], rel=0.02)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_units_of_the_distances_do_not_matter(small, small_fit, factor):
    train, test = (rescaled(part, factor) for part in small)
    fit = gsl.Model(train, depth=60, varying=False).fit(seed=2)
    expected = small_fit.predict(small[1]).probability
    np.testing.assert_allclose(fit.predict(test).probability, expected, atol=0.02)


@pytest.mark.parametrize("method", ["pathfinder", "laplace"])
def test_approximations_come_close_to_nuts(geometric, geometric_fit, method):
    train, test = geometric[0], geometric[1][:30]
    fit, nuts = gsl.Model(train, prior=gsl.Prior.paper()).fit(method=method, seed=1), geometric_fit
    shift = (fit.summary()["mean"] - nuts.summary()["mean"]) / nuts.summary()["sd"]
    assert shift.abs().max() < 0.5
    np.testing.assert_allclose(fit.summary()["sd"], nuts.summary()["sd"], rtol=0.2)
    losses = [each.predict(test).score()["nll_per_graph"] for each in (fit, nuts)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
