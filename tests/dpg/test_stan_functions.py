from pathlib import Path

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from helpers import reference, textbook_unroll
from scipy.stats import gamma, gengamma, lognorm, multivariate_normal

import gslbnn_stan as gsl
from gslbnn_stan.dpg.conditional import Rows
from gslbnn_stan.dpg.network import Network
from gslbnn_stan.dpg.prior import PriorDensity
from gslbnn_stan.dpg.reparameterisation import Coordinates
from gslbnn_stan.dpg.tabulation import binned
from gslbnn_stan.sampling.build import get_program, resolve_includes

RNG = np.random.default_rng(0)
LEFT = np.sort(np.maximum(0, RNG.normal(0.05, 0.15, 3000)))
WEIGHTS = np.array([LEFT, np.maximum(0, LEFT - RNG.uniform(0, 0.02, 3000))])
BINS = np.repeat(np.arange(51), [1000, 1, 79] + [40] * 48)
SHUFFLED = RNG.permutation(3000)
X, LABELS = RNG.normal(0, 0.1, (2, 3000)), (RNG.random(3000) < 0.3).astype(float)
ROWS = Rows(None, SHUFFLED, LABELS[SHUFFLED], X[:, SHUFFLED], np.array([500.0, 3.0]))
DATA = {
    "G": 2,
    "nodes": [7, 4],
    "P": 27,
    "distance": RNG.gamma(2, size=27) - 0.3,
    "theta": 0.8,
    "depth": 25,
    "knots": np.array([1.0, 2, 4, 8]),
    "probes": np.array([0.5, 1.5, 4, 7, 20]),
    **binned(ROWS, BINS[SHUFFLED], WEIGHTS[:, SHUFFLED]),
    "u": np.array([0.3, -1.0, 2.0, -0.7]),
    "unit": np.array([4, 0.5]),
    "path": np.linspace(-1, 1, 20).reshape(5, 4) ** 3,
    "centre": RNG.normal(size=(2, 4)),
    "scale": np.tril(RNG.uniform(0.5, 1.5, (2, 4, 4))),
    "mass": np.array([0.3, 0.7]),
}


@pytest.fixture(scope="module")
def call():
    code = resolve_includes(Path(__file__).with_name("functions.stan").read_text())
    model = CmdStanModel(exe_file=get_program(code).executable)

    def run(**changes):
        options = {"chains": 1, "iter_sampling": 1, "sig_figs": 17, "show_progress": False}
        fit = model.sample(DATA | changes, fixed_param=True, adapt_engaged=False, **options)
        return {name: value[0] for name, value in fit.stan_variables().items()}

    return run


def test_stan_reproduces_the_authors_forward_pass(call):
    published = reference()["forward_pass"]
    graph = {"G": 1, "nodes": [5], "P": 10, "distance": published["distances"]}
    for case in published["cases"]:
        weights = call(**graph, theta=case["theta"], depth=case["depth"])["plain"]
        np.testing.assert_allclose(weights, case["weights"], atol=1e-6)


@pytest.mark.parametrize("layers", ["plain", "accelerated"])
@pytest.mark.parametrize(("theta", "depth"), [(0.8, 1), (0.05, 25), (6.0, 200)])
def test_stan_numpy_and_the_textbook_agree(call, layers, theta, depth):
    weights = call(theta=theta, depth=depth)[layers]
    parts = np.split(DATA["distance"], [21])
    textbook = [textbook_unroll(part, theta, depth, layers != "plain") for part in parts]
    np.testing.assert_allclose(weights, np.concatenate(textbook), atol=1e-9)
    ours = Network(DATA["distance"], [7, 4], depth, layers).weights(np.log(theta))
    np.testing.assert_allclose(weights, ours, atol=1e-10)


def test_the_root_keeps_its_digits(call):
    np.testing.assert_allclose(call()["roots"], [1e-12, 1e12 / 9], rtol=1e-12)


def test_the_table_is_linear_between_its_knots_and_exact_beyond_them(call):
    network = Network(DATA["distance"], [7, 4], DATA["depth"], "plain")
    at = {theta: network.weights(np.log(theta)) for theta in (0.5, 1, 2, 4, 8, 20)}
    expected = [at[0.5], (at[1] + at[2]) / 2, at[4], at[4] / 4 + 3 * at[8] / 4, at[20]]
    np.testing.assert_allclose(call()["from_table"], expected, atol=1e-6)


def test_the_generalized_gamma_is_scipys(call):
    shape, power = 0.4**-2, 0.4 / 1.2
    expected = [
        lognorm.logpdf(0.8, 0.7, scale=np.e),
        gamma.logpdf(0.8, 0.7**-2, scale=np.e * 0.7**2),
        gengamma.logpdf(0.8, shape, power, scale=np.e * shape ** (-1 / power)),
    ]
    np.testing.assert_allclose(call()["priors"], expected)
    prior = gsl.Prior(theta=(1, 0.7), delta=(1, 0.7, 0.7), b=(1, 1.2, 0.4))
    np.testing.assert_allclose(PriorDensity(prior, 0).log_density(np.full(3, 0.8)), expected)


def test_bins_keep_the_moments_and_the_normaliser(call):
    result, features = call(), np.vstack([WEIGHTS, X])
    doubled = (2 - np.eye(4))[np.triu_indices(4)]
    expected = [np.cov(features[:, own == BINS], bias=True) for own in range(51)]
    expected = [each[np.triu_indices(4)] * doubled for each in expected]
    np.testing.assert_allclose(result["packed"], [*expected, np.zeros(10)], atol=1e-14)
    logits = np.append([12, 28, 1, -1] @ features, np.zeros(503)) - 4
    assert result["normaliser"] == pytest.approx(np.logaddexp(0, logits).sum(), abs=0.02)
    of_edges = logits[:3000] @ LABELS - 4 * 3
    assert DATA["edges"] * result["centre_odds"][-1] == pytest.approx(of_edges)


def test_the_jacobian_matches_finite_differences(call):
    u, steps = DATA["u"], 1e-6 * np.eye(4)
    jacobian = [(call(u=u + step)["point"] - call(u=u - step)["point"]) / 2e-6 for step in steps]
    assert call()["log_jacobian"] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)


@pytest.mark.parametrize("log_theta", [-1, 0.3, 1.5, 3])
def test_python_inverts_stans_coordinates(call, log_theta):
    u = np.append(log_theta, DATA["u"][1:])
    coordinates = Coordinates(DATA["unit"], DATA["knots"], DATA["path"].T, beta_scale=1.0)
    np.testing.assert_allclose(coordinates.unconstrain(call(u=u)["point"][None])[0], u)


def test_the_components_share_out_the_whole_posterior(call):
    shares = np.exp(call()["component_weight"]) / np.linalg.det(DATA["scale"])
    claims = DATA["mass"] * [
        multivariate_normal.pdf(DATA["u"], centre, scale @ scale.T)
        for centre, scale in zip(DATA["centre"], DATA["scale"], strict=True)
    ]
    np.testing.assert_allclose(shares, claims / claims.sum())
