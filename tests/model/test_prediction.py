import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import rescaled, textbook_unroll
from scipy.special import expit, logsumexp
from scipy.stats import bernoulli
from sklearn import metrics

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import Preprocessing, to_square
from gslbnn_stan.kinds import logits as logits_module
from gslbnn_stan.kinds.network_logits import NetworkLogits
from gslbnn_stan.support.arviz_compat import arviz


@pytest.fixture(scope="module")
def worked_out(small, small_fit):
    """A prediction from 200 draws, and the same probabilities from one unroll per draw."""
    labels = small[1].labels.copy()
    labels[::7] = np.nan
    data, draws = small[1].with_labels(labels), small_fit.draws.thin(200)
    weights = [
        np.concatenate([textbook_unroll(graph.distances, theta, 60) for graph in data])
        for theta in draws.theta
    ]
    prediction = gsl.Prediction(NetworkLogits(data, small_fit.specification, draws), interval=0.8)
    return prediction, expit(np.array(weights).T * draws.delta - draws.b)


def test_the_columns_summarise_the_draws(worked_out):
    prediction, probability = worked_out
    mean = probability.mean(axis=1)
    expected = {
        "probability": mean,
        "probability_sd": probability.std(axis=1, ddof=1),
        "probability_low": np.quantile(probability, 0.1, axis=1),
        "probability_high": np.quantile(probability, 0.9, axis=1),
        "predictive_sd": np.sqrt(mean * (1 - mean)),
    }
    frame, strengths = prediction.to_frame(), ("strength", "strength_low", "strength_high")
    assert list(frame) == ["graph", "source", "target", *expected, *strengths, "label"]
    np.testing.assert_allclose(frame[list(expected)], pd.DataFrame(expected), atol=2e-3)


def test_the_scores_match_scikit_learn_and_their_definitions(worked_out):
    prediction, probability = worked_out
    data, known = prediction.data, ~np.isnan(prediction.data.labels)
    y, p = data.labels[known], prediction.probability[known]
    by_draw = np.where(known[:, None], bernoulli.logpmf(data.labels[:, None], probability), 0)
    by_graph = logsumexp(np.add.reduceat(by_draw, data.offsets[:-1]), axis=1) - np.log(200)
    table = pd.DataFrame({"confidence": np.maximum(p, 1 - p), "right": (p > 0.5) == y})
    bins = table.groupby(np.minimum((table.confidence - 0.5) * 18 // 1, 8)).sum()
    expected = {
        "nll_per_graph": -by_graph.mean(),
        "nll_per_pair": metrics.log_loss(y, p),
        "brier": metrics.brier_score_loss(y, p),
        "error": 1 - metrics.accuracy_score(y, p > 0.5),
        "ece": (bins.confidence - bins.right).abs().sum() / len(y),
        "auroc": metrics.roc_auc_score(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        "error_uncertainty_correlation": np.corrcoef(abs(y - p), np.sqrt(p * (1 - p)))[0, 1],
    }
    assert prediction.score() == pytest.approx(expected, rel=1e-3)


def test_a_confident_miss_has_a_finite_loss(small, small_fit):
    draws = small_fit.draws.thin(8).including(delta=np.full(8, 1e6))
    all_absent = small[1].with_labels(np.zeros(len(small[1].labels)))
    scores = gsl.Prediction(NetworkLogits(all_absent, small_fit.specification, draws)).score()
    assert 1e3 < scores["nll_per_pair"] < np.inf
    assert np.isnan(scores["auroc"])


def test_names_reach_every_output(small, small_fit):
    graph, names = small[1].graphs[0], [f"node {letter}" for letter in "abcdefghijklmn"]
    square = pd.DataFrame(to_square(graph.distances, 14), names, names)
    prediction = small_fit.predict(gsl.GraphData.from_distances(square))
    row = prediction.to_frame().sort_values("probability").iloc[-1]
    assert prediction.to_matrix().loc[row.target, row.source] == row.probability
    network = prediction.to_networkx()
    assert list(network) == names
    assert network.number_of_edges() == (prediction.probability >= 0.5).sum()
    assert network.edges[row.source, row.target]["predictive_sd"] == row.predictive_sd
    with pytest.raises(gsl.InputError, match="no labels"):
        prediction.score()


def test_one_of_several_graphs_must_be_chosen(worked_out):
    prediction = worked_out[0]
    assert prediction.to_matrix("7").equals(prediction.to_matrix(1))
    assert prediction.to_matrix(-1).shape == (12, 12)
    with pytest.raises(gsl.InputError, match="Choose one"):
        prediction.to_matrix()


def test_arviz_summarises_a_prediction(small, small_fit, monkeypatch):
    prediction = small_fit.predict(small[1][1])
    summary = arviz().summary(prediction.to_idata(seed=1), kind="stats", round_to=6)
    means = summary["mean"].astype(float)
    np.testing.assert_allclose(means[:66], prediction.probability, atol=1e-5)
    np.testing.assert_allclose(means[66:], prediction.probability, atol=0.03)
    assert summary.index[0] == "probability[0 -- 1]"
    monkeypatch.setattr(logits_module, "MEMORY_LIMIT", 66 * 8 * 100)
    with pytest.raises(gsl.InputError, match="draws=100"):
        prediction.to_idata()
    assert prediction.to_idata(draws=100).posterior["edge"].shape == (4, 25, 66)


def test_memory_does_not_follow_pairs_times_draws(geometric, geometric_fit):
    test = geometric[1][:40]
    tracemalloc.start()
    try:
        geometric_fit.predict(test).score()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(test.distances) * 4000 / 5


def test_other_preprocessing_is_refused(small, small_fit):
    other = replace(small[1], preprocessing=Preprocessing(("rank",), "correlation"))
    with pytest.raises(gsl.InputError, match="metric='sqeuclidean'"):
        small_fit.predict(other)
    with pytest.raises(gsl.InputError, match="from_signals"):
        small_fit.predict(np.ones((4, 4)))


def test_a_belief_carries_a_fit_over_to_larger_graphs(geometric_fit):
    large = gsl.simulate_graphs(nodes=150, radius=0.32, seed=5)
    density = large.density
    base_rate = bernoulli.entropy(density)
    assert geometric_fit.predict(large, extrapolate=True).score()["nll_per_pair"] > base_rate
    narrow, wide = (
        geometric_fit.predict(large, density=(density / factor, density * factor))
        for factor in (1.05, 1.5)
    )
    assert wide.score()["nll_per_pair"] < 0.3 * base_rate
    assert narrow.probability.mean() == pytest.approx(density, rel=0.02)
    assert wide.probability_sd.mean() > 3 * narrow.probability_sd.mean()


@pytest.mark.parametrize(
    ("changes", "aspect"), [({"nodes": 40}, "size"), ({"observations": 5}, "observations")]
)
def test_graphs_unlike_the_training_graphs_need_a_belief(small_fit, changes, aspect):
    options = {"nodes": 14, "radius": 0.42, "observations": 40, "seed": 9} | changes
    with pytest.raises(gsl.InputError, match=f"{aspect}.*--density"):
        small_fit.predict(gsl.simulate_graphs(**options))


def test_graphs_in_other_units_get_the_same_answer(small, small_fit):
    expected, found = (
        small_fit.predict(rescaled(small[1], k)).score()["nll_per_pair"] for k in (1, 100)
    )
    assert found == pytest.approx(expected, rel=0.15)
