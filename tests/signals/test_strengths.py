"""Signed strengths and centrality, against the truth and against textbook formulas."""

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import squareform

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.support import arviz_compat

matplotlib.use("agg")
NODES = [f"${letter}<" for letter in "abcdefghijkl"]
GROUPS = dict(zip(NODES, "xxxxyyyyzzzz", strict=True))


@pytest.fixture(scope="module")
def truth(designs):
    return designs.network(np.random.default_rng(0), 12, 3)


@pytest.fixture(scope="module")
def table(designs, truth):
    return pd.DataFrame(
        designs.signals(truth, np.random.default_rng(1).normal(size=(3000, 12))), columns=NODES
    )


@pytest.fixture(scope="module")
def fit(table):
    return gsl.Model.without_labels(gsl.GraphData.from_signals(table, groups=GROUPS)).fit(seed=1)


@pytest.fixture(scope="module")
def prediction(fit):
    return fit.predict()


def test_strengths_and_their_errors_are_the_textbooks(prediction, truth, table, designs):
    edges, frame = truth != 0, prediction.to_frame()
    np.testing.assert_allclose(
        frame["strength"][edges], designs.partials(table.to_numpy())[edges], atol=0.025
    )
    assert frame["strength"][~edges].std() < 0.7 * designs.partials(table.to_numpy())[~edges].std()
    width = (frame["strength_high"] - frame["strength_low"])[edges]
    assert width.mean() == pytest.approx(
        2 * 1.96 * np.mean(1 - truth[edges] ** 2) / np.sqrt(3000), rel=0.25
    )


def test_centralities_cover_the_truth(prediction, truth):
    weights, codes = squareform(truth), np.array(list(GROUPS.values()))
    expected = {
        "strength": np.abs(weights).sum(axis=1),
        "expected_influence": weights.sum(axis=1),
        "predictability": 1 - 1 / np.diag(np.linalg.inv(np.eye(12) - weights)),
        "bridge_strength": (np.abs(weights) * (codes[:, None] != codes)).sum(axis=1),
    }
    for measure, values in expected.items():
        rows = prediction.centrality[prediction.centrality["measure"] == measure]
        np.testing.assert_allclose(rows["mean"], values, atol=0.12)
        assert np.mean((rows["low"] - 0.005 <= values) & (values <= rows["high"])) >= 0.75
    shares, order = prediction.more_central().to_numpy(), np.argsort(expected["strength"])
    np.testing.assert_allclose(shares + shares.T, 1)
    assert shares[order[-1], order[0]] == 1


def test_the_columns_agree_with_each_other(prediction):
    frame = prediction.to_frame()
    influence = prediction.centrality.query("measure == 'expected_influence'")["mean"]
    np.testing.assert_allclose(influence, prediction.to_matrix(column="strength").sum(), atol=1e-9)
    assert (frame["probability_sd"] <= frame["predictive_sd"]).all()
    assert frame.eval("strength_low <= strength <= strength_high").all()
    assert frame.query("strength_low > 0 or strength_high < 0")["probability"].min() > 0.97


def test_reversing_an_item_turns_its_signs(fit, prediction, table):
    turned = fit.predict(gsl.GraphData.from_signals(table * np.r_[-1, np.ones(11)])).strength
    np.testing.assert_allclose(
        turned, prediction.strength * np.r_[-np.ones(11), np.ones(55)], atol=0.01
    )


def test_intervals_widen_with_autocorrelation_and_noise_has_no_strength(fit, table, truth):
    def of(values):
        return fit.predict(gsl.GraphData.from_signals(values)).to_frame()

    white, slow = (
        of(x).eval("strength_high - strength_low")[truth != 0].mean()
        for x in (table, lfilter([1], [1, -0.8], table, axis=0))
    )
    assert slow / white == pytest.approx(np.sqrt(1.64 / 0.36), rel=0.3)
    noise = of(np.random.default_rng(2).normal(size=(3000, 12)))
    assert noise.eval("strength_low <= 0 <= strength_high").all()


def test_groups_do_not_forbid_edges_and_drawn_graphs_have_strengths(prediction, truth):
    assert gsl.select_edges(prediction, fdr=0.05)[truth != 0].all()
    [graph] = gsl.sample_graphs(prediction, draws=1, seed=1)
    found = squareform(nx.to_numpy_array(graph, weight="strength"))
    np.testing.assert_allclose(found, truth, atol=0.07)


def test_arviz_takes_the_draws(prediction):
    summary = arviz_compat.arviz().summary(
        prediction.strength_draws(), var_names="strength", kind="stats", round_to=4
    )
    errors = summary["sd"].astype(float) / np.sqrt(1000)
    assert (np.abs(summary["mean"].astype(float) - prediction.strength) < 4 * errors + 5e-4).all()


def test_the_commands_write_them_also_from_a_saved_fit(
    fit, prediction, table, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    np.testing.assert_allclose(
        gsl.load_fit("fit.nc").predict().strength, prediction.strength, atol=0.01
    )
    table.to_csv("x.csv", index=False)
    given = "predict fit.nc --signals x.csv -o e.graphml --centrality c.csv"
    assert main(given.split()) == 0
    assert list(pd.read_csv("c.csv")) == ["graph", "node", "measure", "mean", "low", "high"]
    assert all("strength_low" in data for *_, data in nx.read_graphml("e.graphml").edges(data=True))
    assert (
        main([*given.split(), "--no-strengths"]) == main([*given.split(), "--lagged", "l.csv"]) == 2
    )


def test_the_figure_shows_sign_and_strength(prediction, truth):
    positions = gsl.network_layout(prediction)
    lines = gsl.plot_strengths(prediction, threshold=0.9, positions=positions).collections[0]
    drawn = np.sort(np.abs(prediction.strength[prediction.probability >= 0.9]))
    np.testing.assert_allclose(lines.get_linewidths(), 12 * drawn, atol=0.5)
    assert sum(red > blue for red, _, blue, _ in lines.get_colors()) == (truth < 0).sum()
    legend = gsl.plot_evidence(prediction).get_legend().get_texts()[0].get_text()
    assert f"({np.sum(prediction.columns['log_bayes_factor'] > np.log(3))})" in legend
    assert len(gsl.plot_edge_intervals(prediction, top=5).get_yticks()) == 5
    assert len(gsl.plot_centrality(prediction)) == 3
