"""Leaving out the pairs that have no weight must change nothing."""

import numpy as np
import pytest
from helpers import textbook_unroll
from scipy.spatial.distance import pdist
from scipy.special import expit, log_expit

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import pair_ends
from gslbnn_stan.dpg import tabulation
from gslbnn_stan.dpg.conditional import Posterior
from gslbnn_stan.dpg.layers import LAYERS
from gslbnn_stan.dpg.network import Network
from gslbnn_stan.dpg.solver import converged, solve
from gslbnn_stan.support import parallel
from gslbnn_stan.support.parallel import use_cores

SIZES = [9, 270, 12, 5]
LOG_THETAS = np.array([-4.0, 1.0, 5.0, 4.5, 7.0])


@pytest.fixture(autouse=True)
def _strips_for_the_largest_graph(monkeypatch):
    monkeypatch.setattr("gslbnn_stan.dpg.network._LARGE_GRAPH", 250)


def distances_of(seed):
    """Return each graph's squared distances, between points of uneven density."""
    rng = np.random.default_rng(seed)
    return [pdist(rng.random((size, 2)) ** 2, "sqeuclidean") for size in SIZES]


def textbook(parts, log_theta, layers):
    theta = np.exp(log_theta)
    return np.concatenate([textbook_unroll(part, theta, 40, layers != "plain") for part in parts])


@pytest.mark.parametrize("layers", LAYERS)
def test_numpy_and_stan_give_the_textbooks_weights(layers):
    parts = distances_of(0)
    network = Network(np.concatenate(parts), SIZES, 40, layers)
    every = network.listed(np.arange(len(network.distances)))
    for value in LOG_THETAS:
        expected = textbook(parts, value, layers)
        np.testing.assert_allclose(network.weights(value), expected, atol=1e-9)
        by_stan = tabulation.duals_by_stan(network, np.array([value, value + 0.1]))[0]
        np.testing.assert_allclose(every.weights(by_stan, np.exp(value)), expected, atol=1e-9)


def test_stan_is_sent_few_pairs_of_a_sparse_graph():
    network = Network(np.concatenate(distances_of(0)), SIZES, 40, "accelerated")
    sent = network.possible(np.array([6.0, 6.1]), in_any_layer=True)
    assert len(sent) < 0.1 * len(network.distances)


@pytest.mark.parametrize("layers", LAYERS)
def test_the_duals_depend_on_neither_the_order_of_the_thetas_nor_the_cores(layers):
    together, singly = (Network(np.concatenate(distances_of(1)), SIZES, 40, layers) for _ in "ab")
    with use_cores(1):
        expected = [singly.duals([value])[0] for value in LOG_THETAS[::-1]][::-1]
    np.testing.assert_array_equal(together.duals(LOG_THETAS), expected)


@pytest.mark.parametrize("log_theta", LOG_THETAS)
def test_the_limit_among_few_pairs_is_the_limit_among_all(log_theta):
    network = Network(np.concatenate(distances_of(2)), SIZES, 40, "plain")
    pairs, weights = converged(network, log_theta, 1e-9)
    expected = solve(np.exp(log_theta) * network.distances, pair_ends(SIZES), SIZES).weights
    np.testing.assert_allclose(np.bincount(pairs, weights, len(expected)), expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_pruned_pairs_count_in_the_likelihood(seed):
    parts, rng = distances_of(seed), np.random.default_rng(seed)
    logits = 30 * textbook(parts, 5.0, "accelerated") - 5
    labels = np.where(
        rng.random(len(logits)) < 0.8, rng.random(len(logits)) < expit(logits), np.nan
    )
    network = Network(np.concatenate(parts), SIZES, 40, "accelerated")
    posterior = Posterior(network, labels, np.empty((0, len(labels))), gsl.Prior.paper())
    assert posterior.at(5.0)[0].pruned.all()
    expected = log_expit(np.where(labels == 1, logits, -logits))[~np.isnan(labels)].sum()
    assert posterior.log_lik(np.array([np.exp(5.0), 30, 5])) == pytest.approx(expected)


@pytest.fixture(scope="module")
def sparse():
    return gsl.simulate_graphs(nodes=260, radius=0.13, seed=1)


def test_a_table_from_too_few_pairs_fails_its_check(sparse, monkeypatch):
    possible = Network.possible

    def too_few(self, log_thetas, *, in_any_layer=False):
        return possible(self, log_thetas, in_any_layer=in_any_layer)[:: 1 + in_any_layer]

    monkeypatch.setattr(Network, "possible", too_few)
    with pytest.warns(gsl.GslWarning):
        fit = gsl.Model(sparse, layers="accelerated", depth=20).fit(method="map", seed=1)
    assert not fit.audit.table.passed


@pytest.mark.parametrize("shown", [True, False])
def test_every_long_stage_shows_progress(sparse, monkeypatch, capsys, shown):
    monkeypatch.setattr(parallel, "_PATIENCE_SECONDS", 0)
    with parallel.show_progress(shown):
        model = gsl.Model(sparse[:], layers="accelerated", depth=20)
        model.fit(seed=1, progress=shown).predict()
    said = capsys.readouterr().err
    stages = ["Running the layers", "Calibrating", "Exploring", "Placing knots", "Tabulating"]
    assert [stage in said for stage in (*stages, "Sampling", "Predicting")] == [shown] * 7
