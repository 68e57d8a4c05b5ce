from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gslbnn_stan.label_free.dependence import Dependence
from gslbnn_stan.label_free.inputs import with_inputs
from gslbnn_stan.label_free.matching import Scenario
from gslbnn_stan.label_free.neighbourhoods import conditional_scores
from gslbnn_stan.label_free.simulators import Graphs, Signals
from scipy.signal import lfilter

import gslbnn_stan as gsl
from gslbnn_stan.cli import main
from gslbnn_stan.graphs.pairs import flatten

BELIEF = (0.06, 0.17)
# A ring of 20 nodes, every other link of which is negative.
SIGNS = np.diag(np.resize([1.0, -1.0], 19), 1) + np.eye(20, k=19)
PRECISION = np.eye(20) - 0.4 * (SIGNS + SIGNS.T)
TRUTH = flatten(SIGNS)


def ring_signals(count, seed=0):
    return np.random.default_rng(seed).multivariate_normal(
        np.zeros(20), np.linalg.inv(PRECISION), count
    )


@pytest.fixture(scope="module")
def ring():
    return gsl.GraphData.from_signals(ring_signals(150)).with_labels(TRUTH != 0)


@pytest.fixture(scope="module")
def fit(ring):
    return gsl.Model.without_labels(ring, density=BELIEF).fit(seed=1)


def test_edges_of_both_signs_are_found(fit):
    frame = fit.predict().to_frame()
    assert "simulations resemble the data" in fit.diagnose().verdict
    assert fit.predict().score()["average_precision"] > 0.9
    assert frame["probability"][TRUTH < 0].mean() > 0.7
    np.testing.assert_array_equal(
        np.sign(frame["partial_correlation"][TRUTH != 0]), TRUTH[TRUTH != 0]
    )
    assert fit.diagnose().measures["held_out_simulations_fdr_at_0.1"] < 0.2


def test_intervals_are_wider_than_the_posterior_of_the_simulated_pairs(fit):
    prediction = fit.predict()
    narrow = gsl.Prediction(type(fit.logits())(fit.target, fit.specification, fit.draws))
    assert prediction.probability_sd.mean() > 2 * narrow.probability_sd.mean()


@pytest.mark.parametrize("belief", [None, (0.01, 0.03), (0.3, 0.4)])
def test_the_expected_density_lies_within_the_belief(fit, belief):
    low, high = belief or BELIEF
    assert low <= fit.predict(density=belief).probability.mean() <= high


def test_units_metrics_and_labels_do_not_matter(fit):
    other = gsl.GraphData.from_signals(
        ring_signals(150) * np.geomspace(0.1, 9, 20) + 5, metric="correlation"
    )
    np.testing.assert_allclose(fit.predict(other).probability, fit.predict().probability, atol=1e-9)


def test_it_saves_predicts_reports_and_exports(fit, tmp_path, capsys):
    fit.save(path := tmp_path / "fit.nc")
    assert gsl.load_fit(path).predict().to_frame().equals(fit.predict().to_frame())
    np.save(tmp_path / "x.npy", ring_signals(150))
    words = [
        "predict",
        path,
        "--signals",
        tmp_path / "x.npy",
        "--above",
        0.5,
        "--fdr",
        0.1,
        "-o",
        tmp_path / "e.csv",
    ]
    assert main(map(str, words)) == 0
    expected = fit.predict().probability
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "e.csv")["probability"], expected[expected > 0.5]
    )
    for command, output in (("report", "r.html"), ("export", "stan")):
        assert main([command, str(path), "-o", str(tmp_path / output)]) == 0
    assert "held-out simulations, not on your data" in (tmp_path / "r.html").read_text()
    main(["summary", str(path)])
    assert "on held-out simulations" in capsys.readouterr().out


@pytest.mark.slow
def test_a_batch_takes_ordinal_short_and_holed_subjects_with_no_belief(tmp_path):
    holed = np.where(np.random.default_rng(0).random((200, 20)) < 0.15, np.nan, ring_signals(200))
    tables = [holed, np.digitize(ring_signals(200, 1), [-1.5, -0.5, 0.5, 1.5]), ring_signals(15, 2)]
    files = [str(tmp_path / f"{index}.npy") for index in range(3)]
    for file, table in zip(files, tables, strict=True):
        np.save(file, table)
    job = {"signals": files, "no-labels": True, "test": {"signals": files}}
    summary = gsl.fit_batch({"jobs": {"a": job}}, tmp_path / "out", edges=tmp_path / "all.csv")
    assert summary["status"].tolist() == ["ok"]
    assert "a wide one is taken" in (tmp_path / "out/a.log").read_text()
    edges = pd.read_csv(tmp_path / "all.csv")
    assert set(edges["job"]) == {"a"}
    found = edges["probability"].to_numpy().reshape(3, -1)
    gaps = found[:, TRUTH != 0].mean(axis=1) - found[:, TRUTH == 0].mean(axis=1)
    assert min(gaps[:2]) > 0.6 > gaps[2] > 0.05


def test_a_users_simulator_is_used_and_judged(ring):
    def averaging(adjacency, observations, rng):
        noise = rng.normal(size=(observations, len(adjacency)))
        return noise + 3 * noise @ adjacency + 4 * rng.normal(size=(observations, 1))

    first, second = (
        gsl.Model.without_labels(ring, density=BELIEF, signal_simulator=averaging) for _ in "12"
    )
    np.testing.assert_array_equal(first.data.distances, second.data.distances)
    with pytest.warns(gsl.GslWarning, match="do not resemble the data"):
        assert not first.fit(method="map", seed=1).diagnose().converged
    with pytest.raises(gsl.InputError, match="symmetric 0/1 matrix"):
        gsl.Model.without_labels(ring, density=BELIEF, graph_simulator=lambda n, *_: np.eye(n, k=1))


def test_what_cannot_be_fitted_is_refused_with_the_reason(ring):
    with pytest.raises(gsl.InputError, match="needs the signals"):
        gsl.Model.without_labels(gsl.GraphData.from_pairs(ring.distances))
    with pytest.raises(gsl.InputError, match="--no-labels"):
        gsl.Model(ring.with_labels(np.full(190, np.nan)))


def test_conditional_scores_are_those_of_each_regression():
    dependence = Dependence.of_simulation(ring_signals(100), ranked=False)
    neighbours = (PRECISION != 0) & ~np.eye(20, dtype=bool)
    neighbours[4] = neighbours[:, 4] = False
    scores = conditional_scores(dependence, neighbours)
    for node, other in ((0, 1), (0, 7), (4, 5), (3, 4), (3, 2)):
        given = [at for at in np.flatnonzero(neighbours[node]) if at != other]
        chosen = np.ix_(*[[node, other, *given]] * 2)
        inverse = np.linalg.inv((dependence.correlation + 0.005 * np.eye(20))[chosen])
        partial = -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1])
        assert scores[node, other] == pytest.approx(np.arctanh(partial) * np.sqrt(97 - len(given)))


@pytest.mark.parametrize("memory", [0, 0.5, 0.8])
def test_the_effective_number_of_observations_is_bartletts(memory):
    signals = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(1500, 20)), axis=0)
    expected = 1500 * (1 - memory**2) / (1 + memory**2)
    assert Dependence.of_data(signals).observations == pytest.approx(expected, rel=0.1)


def test_simulations_are_centred_if_the_data_are():
    signals, rng = ring_signals(50), np.random.default_rng(0)
    scenario = Scenario(0.1, Graphs.drawn(rng), replace(Signals.drawn(rng), centred=False))
    for data, centred in ((signals, False), (signals - signals.mean(axis=1, keepdims=True), True)):
        simulated = scenario.run(Dependence.of_data(data), rng)[1]
        assert np.allclose(simulated.sum(axis=1), 0) == centred


def test_the_inputs_follow_the_nodes(ring):
    order = np.random.default_rng(0).permutation(20)
    moved = replace(
        ring, graphs=(replace(ring.graphs[0], signals=ring.graphs[0].signals[:, order]),)
    )
    np.testing.assert_allclose(*(np.sort(with_inputs(each).distances) for each in (ring, moved)))
