import networkx as nx
import numpy as np
import pytest
from helpers import reference

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import to_square
from gslbnn_stan.data.simulate import FAMILIES


def test_the_papers_benchmark_is_regenerated(geometric):
    expected, (train, test) = reference()["geometric"], geometric
    assert (train.labels.sum(), test.labels.sum()) == (
        expected["train_edges"],
        expected["test_edges"],
    )
    np.testing.assert_allclose(train.distances[:3], expected["first_three_distances"], atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_noise_free_distances_are_scaled_resistances(family):
    (graph,) = gsl.simulate_graphs(family, nodes=15, seed=2)
    network = nx.from_numpy_array(to_square(graph.labels, 15))
    resistances = [nx.resistance_distance(network, 0, other) for other in range(1, 15)]
    scale = nx.laplacian_spectrum(network).max()
    np.testing.assert_allclose(graph.distances[:14], scale * np.array(resistances))


def test_many_observations_approach_the_noise_free_distances():
    limit = gsl.simulate_graphs("block", graphs=2, nodes=[9, 12], seed=4)
    noisy = gsl.simulate_graphs("block", graphs=2, nodes=[9, 12], seed=4, observations=50_000)
    assert noisy.sizes == [9, 12]
    np.testing.assert_array_equal(noisy.labels, limit.labels)
    np.testing.assert_allclose(noisy.distances, limit.distances, rtol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "geometrik"}, "Did you mean 'geometric'"),
        ({"probability": 0.2}, "Choose from: radius"),
        ({"nodes": 2}, "at least 3"),
        ({"nodes": 5, "radius": 0.001}, "denser"),
    ],
)
def test_bad_requests_are_refused(arguments, message):
    with pytest.raises(gsl.InputError, match=message):
        gsl.simulate_graphs(**arguments)
