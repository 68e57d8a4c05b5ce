import json
import logging

import numpy as np
import pytest
from helpers import rescaled
from scipy.special import expit

import gslbnn_stan as gsl
from gslbnn_stan.dpg.prior import PriorDensity
from gslbnn_stan.kinds.network_logits import NetworkLogits
from gslbnn_stan.kinds.specification import Specification
from gslbnn_stan.sampling.draws import Draws


@pytest.mark.parametrize(
    ("family", "belief"),
    [
        ("geometric", (0.2, 0.3)),
        ("geometric", (0.06, 0.09)),
        ("erdos-renyi", (0.6, 0.7)),
        ("barabasi-albert", (0.1, 0.14)),
    ],
)
def test_the_prior_predictives_median_density_is_inside_the_belief(family, belief):
    data = gsl.simulate_graphs(family, graphs=2, nodes=25, observations=50, seed=1)
    prior, rng = gsl.calibrate_prior(data, density=belief), np.random.default_rng(0)
    draws = Draws.from_points(PriorDensity(prior, 0).draw(4000, rng))
    logits = NetworkLogits(data, Specification(200, "plain", None), draws)
    assert belief[0] < np.median(expit(logits.dense()).mean(axis=0)) < belief[1]


def test_a_stated_belief_does_not_look_at_the_labels(small):
    unlabelled = small[0].with_labels(np.full(len(small[0].labels), np.nan))
    priors = [gsl.calibrate_prior(data, density=(0.2, 0.4)) for data in (small[0], unlabelled)]
    assert priors[0] == priors[1]
    with pytest.raises(gsl.InputError, match="needs a belief"):
        gsl.calibrate_prior(unlabelled)


def test_a_belief_about_degree_is_one_about_density(geometric):
    data = geometric[0][:3]
    by_degree = gsl.calibrate_prior(data, degree=(3.8, 5.7))
    by_density = gsl.calibrate_prior(data, density=(0.2, 0.3))
    assert by_degree.theta.mu == pytest.approx(by_density.theta.mu)
    assert gsl.calibrate_prior(data, degree=(2, 3)).theta.mu > by_degree.theta.mu


def test_a_change_of_units_only_shifts_theta(small):
    prior, scaled = gsl.calibrate_prior(small[0]), gsl.calibrate_prior(rescaled(small[0], 1e6))
    assert scaled.theta.mu == pytest.approx(prior.theta.mu - np.log(1e6))
    assert scaled.delta.mu == pytest.approx(prior.delta.mu, abs=1e-3)


def test_an_unstated_belief_is_announced(small, caplog):
    with caplog.at_level(logging.INFO, "gslbnn_stan"):
        prior = gsl.calibrate_prior(small[0])
    assert prior.density[0] < small[0].density < prior.density[1]
    assert "No belief about sparsity was stated" in caplog.text


@pytest.mark.parametrize(
    ("belief", "message"),
    [
        ({"density": (0.001, 0.002)}, r"reachable range is density 0\.0\d+ to 1 \(mean degree 1 "),
        ({"density": (0.4, 0.2)}, "low then high"),
        ({"degree": (5, 50)}, "below 12"),
        ({"density": 0.3}, "must be a range"),
        ({"density": (0.1, float("nan"))}, "must be a number"),
        ({"density": (0.1, 0.2), "degree": (2, 3)}, "not both"),
    ],
)
def test_impossible_beliefs_are_refused(small, belief, message):
    with pytest.raises(gsl.InputError, match=message):
        gsl.calibrate_prior(small[0], **belief)


def test_a_prior_survives_json_and_checks_its_numbers(small):
    prior = gsl.calibrate_prior(small[0])
    assert gsl.Prior(**json.loads(json.dumps(prior.to_dict()))) == prior
    with pytest.raises(gsl.InputError, match="sigma"):
        gsl.Prior(theta=(0, -1), delta=(0, 1), b=(0, 1))
    with pytest.raises(gsl.InputError, match="two numbers"):
        gsl.Prior(theta=3, delta=(0, 1), b=(0, 1))
