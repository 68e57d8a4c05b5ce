import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main

POINTS = np.random.default_rng(0).normal(size=(30, 3))
CASES = {
    "plain": pdist(POINTS),
    "duplicates": pdist(np.vstack([POINTS[:20], POINTS[:5], POINTS[:5]])),
    "negative": pdist(POINTS) - 0.8,
    "ties": pdist(np.indices((5, 5)).reshape(2, -1).T),
    "outlier": pdist(np.vstack([POINTS, [300, 0, 0]]), "sqeuclidean"),
}


def graphs(distances):
    from gslbnn_stan.data.graph import Graph

    nodes = tuple(range(len(squareform(distances))))
    return gsl.GraphData((Graph("g", nodes, distances, np.full(len(distances), np.nan)),))


def gradient(weights, distances, alpha, beta):
    inverse = 1 / squareform(weights).sum(axis=1)
    pull = squareform(inverse[:, None] + inverse, checks=False)
    return 2 * distances - alpha * pull + 2 * beta * weights


@pytest.mark.parametrize("case", ["plain", "duplicates", "negative", "ties"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (3, 0.4), (0.5, 8)])
def test_weights_match_scipy(case, alpha, beta):
    distances = CASES[case]

    def objective(a):
        return 2 * a @ distances - alpha * np.log(squareform(a).sum(axis=1)).sum() + beta * a @ a

    found = minimize(
        objective,
        np.full(len(distances), 0.1),
        jac=lambda a: gradient(a, distances, alpha, beta),
        bounds=[(1e-12, None)] * len(distances),
        method="L-BFGS-B",
        options={"ftol": 0, "gtol": 1e-12},
    )
    learned = gsl.learn_graph(graphs(distances), alpha=alpha, beta=beta)
    np.testing.assert_allclose(learned.weight, found.x, rtol=0, atol=1e-6)
    assert (learned.alpha, learned.beta) == pytest.approx((alpha, beta))
    again = gsl.learn_graph(graphs(distances), theta=learned.theta, delta=learned.delta)
    np.testing.assert_array_equal(again.weight, learned.weight)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("theta", [1e-9, 30, 1e6])
def test_extreme_theta_meets_the_optimality_conditions(case, theta):
    costs = theta * CASES[case]
    weights = gsl.learn_graph(graphs(CASES[case]), theta=theta).weight
    slope = gradient(weights, costs, 1, 1) / (1 + np.abs(costs))
    assert np.abs(slope[weights > 0]).max() < 1e-7
    assert slope.min() > -1e-7


@pytest.mark.parametrize("density", [0.08, 0.3, 1.0])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_target_density_is_met_in_any_units(density, unit):
    learned = gsl.learn_graph(graphs(unit * CASES["plain"]), density=density)
    assert np.count_nonzero(learned.weight) == round(density * 435)


def test_mean_degree_over_graphs_of_different_sizes(small):
    learned = gsl.learn_graph(small[1], degree=4)
    networks = [learned.to_networkx(index) for index in range(len(small[1]))]
    assert np.mean([d for network in networks for _, d in network.degree]) == 4
    alone = gsl.learn_graph(small[1][1], theta=learned.theta)
    np.testing.assert_allclose(
        learned.to_matrix(small[1].graphs[1].name), alone.to_matrix(), atol=1e-8
    )


def test_ties_that_block_a_density_are_reported():
    with pytest.raises(gsl.InputError, match=r"tied distances.*--theta"):
        gsl.learn_graph(gsl.GraphData.from_pairs([1.0, 2, 2, 2, 2, 1]), density=0.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "none of them"),
        ({"alpha": 1}, "alpha with beta"),
        ({"theta": 1, "density": 0.2}, "theta and density"),
        ({"theta": -1}, "theta must be"),
        ({"theta": float("nan")}, "theta must be"),
        ({"theta": 1e15}, "too large"),
        ({"degree": 0.5}, "reachable range"),
        ({"degree": 40}, "more than complete"),
        ({"theta": 1, "tolerance": 0}, "tolerance"),
    ],
)
def test_bad_problems_are_refused(options, message):
    with pytest.raises(gsl.InputError, match=message):
        gsl.learn_graph(graphs(CASES["plain"]), **options)


def test_a_tolerance_below_rounding_fails_loudly():
    with pytest.raises(gsl.RunError, match="short of the tolerance"):
        gsl.learn_graph(graphs(CASES["plain"]), theta=1, tolerance=1e-20)


def test_the_command_writes_every_pair(tmp_path, capsys):
    signals, output = tmp_path / "signals.csv", tmp_path / "edges.csv"
    pd.DataFrame(POINTS.T, columns=[f"n{i}" for i in range(30)]).to_csv(signals, index=False)
    words = ["learn", "--signals", str(signals), "-o", str(output)]
    assert main([*words, "--alpha", "1"]) == 2
    assert not output.exists()
    assert main([*words, "--alpha", "2", "--beta", "0.5"]) == 0
    assert "residual" in capsys.readouterr().out
    written = pd.read_csv(output)
    assert list(written) == ["graph", "source", "target", "weight"]
    expected = gsl.learn_graph(graphs(pdist(POINTS, "sqeuclidean") / 3), alpha=2, beta=0.5)
    np.testing.assert_allclose(written["weight"], expected.weight, atol=1e-8)
