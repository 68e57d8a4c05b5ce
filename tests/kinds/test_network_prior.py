"""Distances from another source, which the unrolled network turns into each pair's prior."""

import numpy as np
import pandas as pd
import pytest
from helpers import textbook_unroll
from scipy.special import expit, logit

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.data.graph import flatten
from gslbnn_stan.sampling.build import builtin_program
from gslbnn_stan.sampling.run import log_density

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
NODES = [f"n{number}" for number in range(40)]
SHORT = {"seed": 1, "chains": 2, "draws": 300}
read = gsl.GraphData.from_signals


@pytest.fixture(scope="module")
def made(networks):
    rng = np.random.default_rng(0)
    matrix, distances = networks.spatial(rng)
    table = pd.DataFrame(networks.signals(matrix, 80, rng), columns=NODES)
    return matrix, pd.DataFrame(distances, NODES, NODES), table


@pytest.fixture(scope="module")
def fit(made):
    matrix, distances, table = made
    data = read(table).with_labels(flatten(matrix) != 0)
    # The nodes of the distances come in another order.
    return gsl.Model.without_labels(data, distances=distances.iloc[::-1, ::-1]).fit(**SHORT)


@pytest.fixture(scope="module")
def alone(made):
    data = read(made[2]).with_labels(flatten(made[0]) != 0)
    return gsl.Model.without_labels(data).fit(**SHORT).predict()


def test_true_places_help_and_the_bayes_factor_stays_the_signals(fit, alone):
    prediction = fit.predict()
    assert prediction.score()["nll_per_pair"] < 0.8 * alone.score()["nll_per_pair"]
    assert "The distances helped" in fit.summary(methods=True)
    evidence = [each.columns["log_bayes_factor"] for each in (prediction, alone)]
    assert np.abs(np.subtract(*evidence)).mean() < 0.3


def test_shuffled_places_do_no_harm_and_are_said_not_to_help(made, alone):
    shuffled = made[1].sample(frac=1, random_state=0).index
    distances = made[1].loc[shuffled, shuffled].to_numpy()
    fit = gsl.Model.without_labels(alone.data, distances=distances).fit(**SHORT)
    assert fit.predict().score()["nll_per_pair"] < 1.05 * alone.score()["nll_per_pair"]
    assert "did not help" in fit.summary(methods=True)


def test_the_prior_is_the_papers_network(fit, made):
    draws = fit.draws.thin(2)
    distances = flatten(made[1].to_numpy())
    weights = [textbook_unroll(distances, theta, 200, accelerated=True) for theta in draws.theta]
    expected = np.mean(draws["ceiling"] * expit(draws.delta * np.transpose(weights) - draws.b), 1)
    np.testing.assert_allclose(fit.predict(draws=2).columns["prior_probability"], expected, 1e-4)


def test_the_whole_program_has_the_same_prior(made):
    distances = made[1].iloc[:8, :8]
    model = gsl.Model.without_labels(read(made[2].iloc[:, :8]), distances=distances)
    [start] = model.stan_inits(chains=1)
    data = model.stan_data() | {"noncentring": np.zeros(28), "knot_count": 0, "knots": []}
    # Both pairs of draws differ only in whether the first pair is surely an edge.
    draws = {name: np.repeat([value], 4, axis=0) for name, value in start.items()}
    draws |= {"Lambda": np.empty((4, 8, 0)), "beta": np.empty((4, 0)), "spike": np.full(4, 0.01)}
    draws |= {"delta": np.array([1.0, 1, 6, 6]), "rho": np.outer([0, 0.3, 0, 0.3], np.eye(28)[0])}
    found = log_density(builtin_program("signals"), data, draws)
    weight = textbook_unroll(flatten(distances.to_numpy()), start["theta"], 200, True)[0]
    log_odds = np.array([1, 6]) * weight - start["b"]
    expected = np.diff(logit(start["ceiling"] * expit(log_odds)))
    assert np.diff(np.diff(found)[::2]) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("metric", ["sqeuclidean", "abs-correlation", "partial-correlation"])
def test_distances_from_the_same_signals_are_refused(made, metric):
    own = gsl.GraphData.from_pairs(np.sqrt(read(made[2], metric=metric).distances))
    with pytest.raises(gsl.InputError, match="count twice"):
        gsl.Model.without_labels(read(made[2]), distances=own)


def test_places_that_explain_the_correlations_closely_are_not_refused(made):
    covariance = np.exp(-3 * made[1].to_numpy())
    signals = np.random.default_rng(0).multivariate_normal(np.zeros(40), covariance, 5000)
    assert gsl.Model.without_labels(read(signals), distances=made[1]).specification.depth


def test_new_graphs_need_distances_only_for_new_nodes(fit, made):
    _, distances, table = made
    some = read(table.iloc[:60, 30::-1])
    found, expected = fit.predict(some), fit.predict(some, distances=distances)
    np.testing.assert_allclose(found.probability, expected.probability)
    with pytest.raises(gsl.InputError, match="Give theirs with --distances"):
        fit.predict(read(table.iloc[:60, :30].add_prefix("new")))
    with pytest.raises(gsl.InputError, match="scale of its distances"):
        fit.predict(some, distances=1000 * distances)
    with pytest.raises(gsl.InputError, match="no node 'n0'"):
        fit.predict(read(table), distances=distances.iloc[1:, 1:])


def test_a_covariate_enters_the_same_prior(made):
    matrix, distances, table = made
    rng = np.random.default_rng(0)
    hint = rng.normal(2 * flatten(matrix != 0))
    data = read(table, covariates={"hint": hint})
    fit = gsl.Model.without_labels(data, distances=distances).fit(**SHORT)
    assert fit.summary().loc["beta[hint]", "low"] > 0.5


def test_the_commands_take_both_inputs(made, networks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix, distances, _ = made
    distances.iloc[:15, :15].to_csv("d.csv")
    signals = networks.signals(matrix, 240, np.random.default_rng(1))[:, :15]
    table = pd.DataFrame(signals, columns=NODES[:15]).assign(who=np.repeat(list("abcd"), 60))
    table.to_csv("x.csv", index=False)
    for words in (
        "fit --no-labels --signals x.csv --by who --distances d.csv --seed 1 -o fit.nc",
        "predict fit.nc --signals x.csv -o e.csv",
        "predict fit.nc --signals x.csv --distances d.csv -o again.csv",
        "study fit.nc --signals x.csv -o p.csv",
        "report fit.nc -o r.html",
        "export fit.nc -o stan",
    ):
        assert main(words.split()) == 0
    assert "prior_probability" in pd.read_csv("e.csv")
    assert pd.read_csv("e.csv").equals(pd.read_csv("again.csv"))
    page = (tmp_path / "r.html").read_text()
    assert "The distances" in page
    assert "Not shown" not in page
    words = "fit --signals x.csv --distances d.csv --edges e.csv -o labelled.nc"
    assert main(words.split()) == 2


@pytest.mark.slow
def test_a_batch_takes_both_inputs(made, tmp_path):
    made[1].to_csv(tmp_path / "d.csv")
    made[2].to_csv(tmp_path / "x.csv", index=False)
    signals = {"signals": str(tmp_path / "x.csv")}
    job = signals | {"distances": str(tmp_path / "d.csv"), "no-labels": True, "test": signals}
    summary = gsl.fit_batch({"jobs": {"a": job}}, tmp_path / "out")
    assert summary["status"].tolist() == ["ok"]
    assert {"delta_mean", "size_mean"} <= set(summary)
