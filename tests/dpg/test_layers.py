import numpy as np
import pytest
from helpers import reference, textbook_unroll
from scipy.special import expit

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten, pair_count, pair_ends, to_square
from gslbnn_stan.dpg.layers import LAYERS, positive_root
from gslbnn_stan.dpg.network import Network, condense
from gslbnn_stan.dpg.solver import solve
from gslbnn_stan.kinds.network_logits import NetworkLogits
from gslbnn_stan.kinds.specification import Specification
from gslbnn_stan.sampling.draws import Draws


def test_the_authors_forward_pass_is_reproduced():
    published = reference()["forward_pass"]
    for case in published["cases"]:
        network = Network(np.array(published["distances"]), [5], case["depth"], "plain")
        weights = network.weights(np.log(case["theta"]))
        np.testing.assert_allclose(weights, case["weights"], atol=1e-6)


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize("seed", range(12))
def test_pruning_and_early_stopping_change_nothing(layers, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(3, 25, size=3).tolist()
    parts = [rng.gamma(rng.uniform(0.5, 5), size=pair_count(n)) - 0.05 for n in sizes]
    depth, log_theta = int(rng.choice([1, 2, 17, 200])), rng.uniform(-5, 4)
    expected = [textbook_unroll(p, np.exp(log_theta), depth, layers != "plain") for p in parts]
    weights = Network(np.concatenate(parts), sizes, depth, layers).weights(log_theta)
    np.testing.assert_allclose(weights, np.concatenate(expected), atol=1e-8)


@pytest.mark.parametrize("layers", LAYERS)
def test_permuting_nodes_permutes_the_weights(layers):
    rng = np.random.default_rng(0)
    square, order = to_square(rng.random(66), 12), rng.permutation(12)
    weights = to_square(Network(flatten(square), [12], 50, layers).weights(1.0), 12)
    permuted = Network(flatten(square[order][:, order]), [12], 50, layers).weights(1.0)
    np.testing.assert_allclose(permuted, flatten(weights[order][:, order]), atol=1e-12)


def test_duals_do_not_depend_on_which_thetas_run_together(small):
    def network():
        return Network(small[0].distances, small[0].sizes, 200, "plain")

    np.testing.assert_array_equal(network().duals([-6.0])[0], network().duals([-6.0, 0, 2])[0])


def test_the_root_keeps_its_digits_for_large_arguments():
    roots = positive_root(np.array([9.0, 9.0]), np.array([1e12, -1e12]))
    np.testing.assert_allclose(roots, [1e-12, 1e12 / 9], rtol=1e-12)


def test_accelerated_layers_come_closer_to_the_minimiser_on_a_sparse_graph():
    data = gsl.simulate_graphs(nodes=200, radius=0.13, seed=1)
    plain, accelerated = (Network(data.distances, data.sizes, 200, kind) for kind in LAYERS)
    limit = solve(0.3 * data.distances, pair_ends(data.sizes), data.sizes).weights
    gaps = [np.linalg.norm(each.weights(np.log(0.3)) - limit) for each in (plain, accelerated)]
    assert gaps[1] < 0.02 * np.linalg.norm(limit) < gaps[0] / 5


def test_condensed_weights_keep_their_count_and_smooth_sums():
    weights = np.maximum(0, np.random.default_rng(0).standard_t(5, 50_000))
    points, counts = condense(weights, len(weights), 128)
    assert len(points) < 260
    assert counts.sum() == len(weights)
    assert counts @ expit(5 * points - 4) == pytest.approx(expit(5 * weights - 4).sum(), rel=1e-3)


@pytest.mark.parametrize("spread", [0.03, 2.0])
@pytest.mark.parametrize("layers", LAYERS)
def test_the_prediction_table_matches_one_unroll_per_draw(small, spread, layers):
    rng = np.random.default_rng(1)
    data, count = small[1][0], 300
    theta = 0.2 * np.exp(spread * rng.standard_normal(count))
    draws = Draws.from_points(np.column_stack([theta, rng.uniform(20, 50, count), [4] * count]))
    weights = [textbook_unroll(data.distances, t, 40, layers != "plain") for t in theta]
    exact = expit(np.array(weights).T * draws.delta - 4)
    tabulated = expit(NetworkLogits(data, Specification(40, layers, None), draws).dense())
    np.testing.assert_allclose(tabulated, exact, atol=0.01)
    np.testing.assert_allclose(tabulated.mean(axis=1), exact.mean(axis=1), atol=5e-4)
