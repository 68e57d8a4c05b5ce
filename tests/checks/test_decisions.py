import copy

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform
from scipy.special import expit
from scipy.stats import bernoulli

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main


@pytest.fixture(scope="module")
def prediction(geometric_fit, geometric):
    return geometric_fit.predict(geometric[1].with_labels(geometric[1].labels * np.nan))


@pytest.mark.parametrize("rate", [0.005, 0.01, 0.02])
def test_realised_false_discovery_rate_is_near_the_nominal_one(prediction, geometric, rate):
    selected = gsl.select_edges(prediction, fdr=rate)
    assert 1 - geometric[1].labels[selected].mean() == pytest.approx(rate, abs=0.01)
    miss = 1 - prediction.probability
    assert miss[selected].mean() <= rate < miss[miss <= miss[~selected].min()].mean()


def test_sure_edges_do_not_pay_for_pairs_that_are_likelier_absent(prediction):
    assert (1 - prediction.probability[prediction.probability >= 0.5]).mean() < 0.05
    selected = gsl.select_edges(prediction, fdr=0.1)
    np.testing.assert_array_equal(selected, prediction.probability >= 0.5)


def test_selection_within_each_graph(prediction):
    selected = gsl.select_edges(prediction, fdr=0.02, per_graph=True)
    rates = (
        1 - prediction.to_frame()[selected].groupby("graph", observed=True)["probability"].mean()
    )
    assert len(rates) == 100
    assert 0.015 < rates.max() <= 0.02


def test_ties_are_selected_together_or_not_at_all(awkward_fit):
    tied = copy.copy(awkward_fit.predict())
    tied.probability = np.r_[0.99, 0.99, np.full(151, 0.5)]
    np.testing.assert_array_equal(gsl.select_edges(tied, fdr=0.5), tied.data.labels != 0)
    labelled, tied.data = tied.data, tied.data.with_labels(tied.data.labels * np.nan)
    assert gsl.select_edges(tied, fdr=0.3).sum() == 2
    assert gsl.select_edges(tied, fdr=0.5).all()
    tied.data = labelled
    assert not gsl.select_edges(tied, fdr=0.001).any()
    unknown = gsl.select_edges(tied, fdr=0.6, unknown_only=True)
    np.testing.assert_array_equal(unknown, np.isnan(tied.data.labels))
    with pytest.raises(gsl.InputError, match="fdr must be"):
        gsl.select_edges(tied, fdr=5)


def test_sampled_graphs_have_the_predicted_probabilities(awkward_fit):
    predicted, [graph] = awkward_fit.predict(), awkward_fit.data

    def edges(**options):
        drawn = gsl.sample_graphs(predicted, seed=1, **options)
        assert list(drawn[0]) == list(graph.nodes)
        return np.array([squareform(nx.to_numpy_array(each)) for each in drawn])

    np.testing.assert_allclose(
        edges(draws=1500, keep_labels=False).mean(axis=0), predicted.probability, atol=0.05
    )
    kept, known = edges(draws=20), ~np.isnan(graph.labels)
    assert (kept[:, known] == graph.labels[known]).all()
    assert kept[:, ~known].std(axis=0).any()


def test_a_statistic_has_the_variance_of_parameters_and_pairs_together(small_fit, exact_logits):
    data = small_fit.data[0]
    probability = expit(exact_logits(small_fit, range(0, 4000, 5), data))
    variance = (probability * (1 - probability)).sum(axis=1).mean() + probability.sum(axis=1).var()
    counts = gsl.graph_statistic(
        small_fit.predict(),
        nx.number_of_edges,
        0,
        draws=4000,
        keep_labels=False,
        check=False,
        seed=1,
    )
    assert counts.mean() == pytest.approx(probability.sum(axis=1).mean(), abs=0.25)
    assert counts.var() == pytest.approx(variance, rel=0.08)


def test_a_statistic_for_each_node(map_fit):
    predicted = map_fit.predict()
    degrees = gsl.graph_statistic(
        predicted, lambda g: dict(g.degree), 1, draws=1000, keep_labels=False, seed=1
    )
    np.testing.assert_allclose(degrees.mean(), predicted.to_matrix(1).sum(), atol=0.15)
    with pytest.raises(gsl.InputError, match="Return a number"):
        gsl.graph_statistic(predicted, lambda g: g.degree, 1, draws=2)


def test_unknown_pairs_are_ranked_by_mutual_information(awkward_fit, exact_logits):
    ranked = gsl.rank_unknown_pairs(awkward_fit.predict())
    assert sorted(ranked.index) == np.flatnonzero(np.isnan(awkward_fit.data.labels)).tolist()
    probability = expit(exact_logits(awkward_fit, range(1200)))[:, ranked.index]
    expected = bernoulli.entropy(probability.mean(axis=0)) - bernoulli.entropy(probability).mean(0)
    np.testing.assert_allclose(ranked["information"], expected, atol=5e-4)
    assert ranked["information"].is_monotonic_decreasing


def test_ranking_needs_unknown_pairs_and_draws(map_fit, small):
    with pytest.raises(gsl.InputError, match="Every pair has a label"):
        gsl.rank_unknown_pairs(map_fit.predict())
    predicted = map_fit.predict(small[1].with_labels(small[1].labels * np.nan))
    with pytest.raises(gsl.InputError, match="point estimate"):
        gsl.rank_unknown_pairs(predicted)
    [best] = gsl.rank_unknown_pairs(predicted, by="entropy", top=1).index
    assert best == np.abs(predicted.probability - 0.5).argmin()


def test_predict_adds_the_selection_and_draws_a_picture(small_fit, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_fit.save("fit.nc")
    np.save("new.npy", squareform(small[1].graphs[0].distances))
    words = ["predict", "fit.nc", "--distances", "new.npy", "-o", "edges.csv"]
    assert main([*words, "--fdr", "10"]) == 2
    assert main([*words, "--fdr", "0.1", "--plot", "plot.png"]) == 0
    selected = pd.read_csv("edges.csv", dtype=str)["selected"]
    expected = gsl.select_edges(small_fit.predict(gsl.GraphData.from_distances("new.npy")), fdr=0.1)
    assert selected.tolist() == [str(int(each)) for each in expected]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
