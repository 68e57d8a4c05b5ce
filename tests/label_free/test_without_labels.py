import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from support import shared_file

import gslbnn_stan as gsl
from gslbnn_stan.backend.build import builtin_program
from gslbnn_stan.backend.run import generated
from gslbnn_stan.cli.main import main
from gslbnn_stan.data.graph import flatten
from gslbnn_stan.support.arviz_compat import arviz

# A ring of 20 nodes, every other link of which is negative.
SIGNS = np.diag(np.resize([1.0, -1.0], 19), 1) + np.eye(20, k=19)
PRECISION = np.eye(20) - 0.4 * (SIGNS + SIGNS.T)
TRUTH = flatten(SIGNS)


def ring_signals(count, seed=0):
    return np.random.default_rng(seed).multivariate_normal(
        np.zeros(20), np.linalg.inv(PRECISION), count
    )


def fitted(signals, **belief):
    return gsl.Model.without_labels(gsl.GraphData.from_signals(signals), **belief).fit(seed=1)


def selection(fit):
    return gsl.select_edges(fit.predict(), fdr=0.1)


@pytest.fixture(scope="module")
def ring():
    return gsl.GraphData.from_signals(ring_signals(150)).with_labels(TRUTH != 0)


@pytest.fixture(scope="module")
def fit(ring):
    return gsl.Model.without_labels(ring).fit(seed=1)


def test_edges_of_both_signs_are_found_with_no_belief(fit):
    frame = fit.predict().to_frame()
    assert fit.diagnose().converged
    assert not fit.diagnose().warnings
    assert fit.predict().score()["average_precision"] > 0.95
    assert frame["probability"][TRUTH < 0].mean() > 0.9
    for column in ("partial_correlation", "z"):
        np.testing.assert_array_equal(np.sign(frame[column][TRUTH != 0]), TRUTH[TRUTH != 0])
    assert frame["log_bayes_factor"][TRUTH != 0].median() > 5
    assert frame["log_bayes_factor"][TRUTH == 0].median() < -1
    assert frame["probability"].mean() == pytest.approx(fit.draws["edge_share"].mean())


def test_stan_and_numpy_both_follow_bayes_rule_as_scipy_gives_it(fit, ring):
    draws = fit.draws.thin(4).including(
        **dict.fromkeys(("intercept", "beta_evidence", "listed"), np.full(4, 0.5))
    )
    data = gsl.Model.without_labels(ring).stan_data()
    data |= {"pointwise": 1}
    z, count, nodes = (data[name][:, None] for name in ("z", "observations", "nodes"))
    shift, spread = data["factor_z"][:, None] * draws["factor"], draws["spread"]
    typical = draws["size"] * np.sqrt(count)
    location = np.hypot(typical, 2.5 * spread)
    scale = np.hypot(draws["size_spread"] * typical, spread) / stats.logistic.std()
    null = stats.norm.pdf(z, shift + draws["centre"], spread)
    slab = sum(
        share * stats.logistic.pdf(z, shift + draws["centre"] + sign * location, scale)
        for sign, share in ((1, draws["positive"]), (-1, 1 - draws["positive"]))
    )
    odds = expit(data["context"] @ draws["gamma"].T + logit(1 / (1 / draws["density"] - 1)))
    shows = odds / (1 + odds)
    hiding = shows + 10 * (2.5 * spread / location) ** 8 / nodes + 0.4 * np.abs(shift)
    absent = (1 - shows) / (1 + draws["silent"] * hiding)
    if_edge = (shows * slab + (1 - shows - absent) * null) / (1 - absent)
    expected = {
        "log_bayes_factor": np.log(if_edge / null),
        "log_odds": np.log(if_edge / null) - logit(absent),
        "log_lik_pair": np.log((1 - absent) * if_edge + absent * null),
    }
    for name, values in expected.items():
        found = generated(builtin_program("mixture"), data, draws.variables, name)
        np.testing.assert_allclose(found.T, values, rtol=1e-8, atol=1e-8)
    prediction = fit.predict(draws=4)
    np.testing.assert_allclose(prediction.logits.dense(), expected["log_odds"])
    np.testing.assert_allclose(
        prediction.columns["log_bayes_factor"], expected["log_bayes_factor"].mean(axis=1)
    )
    terms = gsl.add_groups(fit, "log_likelihood").log_likelihood["z"].values
    np.testing.assert_allclose(terms.sum(axis=2), fit.idata.sample_stats["log_lik_total"])


def test_a_sample_of_the_pairs_gives_the_probabilities_of_all(simulate):
    model = gsl.Model.without_labels(
        gsl.GraphData.from_signals(simulate.graphical_model(0, 90, 4, 200)[0])
    )
    assert model.stan_data()["P"] < 1100
    assert model.stan_data(exact=True)["P"] == 4005
    sampled, exact = (
        model.fit(method="map", exact=each, seed=1).predict().probability for each in (False, True)
    )
    np.testing.assert_allclose(sampled, exact, atol=0.05)


@pytest.mark.parametrize("kind", ["noise", "slow", "factor"])
def test_signals_with_no_link_give_no_edge_and_say_so(simulate, kind):
    beyond = " beyond a common factor" * (kind == "factor")
    with pytest.warns(gsl.GslWarning, match=f"show no dependence{beyond} that"):
        fit = fitted(simulate.unlinked(kind, 0))
    assert fit.predict().probability.mean() < 0.1
    assert not selection(fit).any()


@pytest.mark.parametrize(("degree", "count", "belief"), [(2, 300, (5, 7)), (6, 1000, (1.5, 2.5))])
@pytest.mark.filterwarnings("ignore:The data overrule the belief")
def test_a_wrong_belief_does_not_override_clear_data(simulate, degree, count, belief):
    # A rate is a mean over graphs: in one graph of 20 edges, each false one adds 0.04.
    made = [simulate.graphical_model(seed, 20, degree, count) for seed in range(4)]
    labels = np.concatenate([own for _, own in made])
    chosen = labels[selection(fitted([signals for signals, _ in made], degree=belief))]
    assert chosen.mean() >= 0.85
    assert chosen.sum() >= 0.85 * labels.sum()


def test_a_belief_at_prediction_adds_silent_edges_and_hides_no_clear_one(fit):
    high, low = (fit.predict(density=each, draws=400) for each in ((0.2, 0.3), (0.01, 0.03)))
    assert 0.2 < high.probability.mean() < 0.3
    assert low.probability.mean() < fit.predict().probability.mean()
    assert low.probability[TRUTH != 0].mean() > 0.9


def test_a_questionnaires_clear_pairs_are_found_however_its_items_are_scored():
    answers = pd.read_csv(shared_file("data/bfi/answers.csv"))
    precision = np.linalg.inv(answers.dropna().corr())
    partial = flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))
    clear = np.abs(np.arctanh(partial)) * np.sqrt(len(answers.dropna()) - 26) > 7
    given = fitted(answers)
    assert clear.sum() > 20
    assert given.predict().probability[clear].min() > 0.95
    first, second = selection(given), selection(fitted(answers * np.resize([1, -1], 25)))
    assert (first & second).sum() > 0.9 * (first | second).sum()


def test_units_metrics_and_labels_do_not_matter(fit):
    other = gsl.GraphData.from_signals(
        ring_signals(150) * np.geomspace(0.1, 9, 20) + 5, metric="correlation"
    )
    np.testing.assert_allclose(fit.predict(other).probability, fit.predict().probability, atol=1e-9)


def test_checks_and_cross_validation_are_about_the_z_scores(fit):
    z = fit.predict().columns["z"]
    posterior, prior = gsl.posterior_check(fit, seed=1), gsl.prior_check(fit, seed=1)
    assert posterior.observed["density"] == pytest.approx(np.mean(np.abs(z) > 2.8))
    assert 0.1 < posterior.summary().loc["density", "p_value"] < 0.9
    assert prior.replicated["density"].std() > 2 * posterior.replicated["density"].std()
    idata, ours = gsl.to_arviz(fit, seed=1), gsl.loo(fit)
    np.testing.assert_allclose(idata.observed_data["z"], z, rtol=1e-6)
    assert idata.posterior_predictive["z"].std() == pytest.approx(z.std(), rel=0.15)
    theirs = arviz().loo(idata)
    assert ours.elpd == pytest.approx(getattr(theirs, "elpd_loo", None) or theirs.elpd, abs=0.1)
    assert gsl.prior_sensitivity(fit).loc["silent", "diagnosis"] != "robust"
    with pytest.raises(gsl.InputError, match="none to hide"):
        gsl.kfold(fit)


def test_it_saves_predicts_reports_and_exports(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    expected = fit.predict().to_frame()
    # The file has no signals, so normal ones with their correlations give the strengths' noise.
    loaded, strengths = (
        gsl.load_fit("fit.nc").predict().to_frame(),
        list(expected.filter(like="strength")),
    )
    assert loaded.drop(columns=strengths).equals(expected.drop(columns=strengths))
    np.testing.assert_allclose(loaded["strength"], expected["strength"], atol=0.02)
    np.save("x.npy", ring_signals(150))
    for words in (
        "predict fit.nc --signals x.npy --above 0.5 --fdr 0.1 --resample 10 -o e.csv",
        "report fit.nc -o r.html",
        "export fit.nc -o stan",
        "summary fit.nc --json",
    ):
        assert main(words.split()) == 0
    columns = ["probability", "log_bayes_factor"]
    np.testing.assert_allclose(
        pd.read_csv("e.csv")[columns], expected.query("probability > 0.5")[columns]
    )
    page = (tmp_path / "r.html").read_text()
    assert page.index("Strongest edges") < page.index("Z scores") < page.index("Parameters")
    assert "Not shown" not in page
    exported = json.loads((tmp_path / "stan/data.json").read_text())
    np.testing.assert_allclose(np.abs(exported["z"]), expected["z"].abs())


def test_the_exported_program_can_be_handed_back(fit, ring, tmp_path):
    program = gsl.export_stan(fit, tmp_path) / "model.stan"
    own = gsl.Model.without_labels(ring, stan_file=program).fit(seed=2, chains=2)
    found, expected = own.predict().to_frame(), fit.predict().to_frame()
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=0.05)
    np.testing.assert_allclose(found["log_bayes_factor"], expected["log_bayes_factor"], 0.1, 0.7)
    assert gsl.loo(own).elpd == pytest.approx(gsl.loo(fit).elpd, abs=1)
    program.write_text(program.read_text().replace("log_bayes_factor", "other"))
    with pytest.raises(gsl.InputError, match="has no log_bayes_factor among its generated"):
        gsl.Model.without_labels(ring, stan_file=program).fit()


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
    edges = pd.read_csv(tmp_path / "all.csv")
    assert set(edges["job"]) == {"a"}
    found = edges["probability"].to_numpy().reshape(3, -1)
    gaps = found[:, TRUTH != 0].mean(axis=1) - found[:, TRUTH == 0].mean(axis=1)
    assert min(gaps[:2]) > 0.6 > gaps[2] > 0.05


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_a_users_simulator_teaches_what_an_edge_is():
    def averaging(adjacency, observations, rng):
        noise = rng.normal(size=(observations, len(adjacency)))
        return noise + 0.45 * noise @ adjacency

    ring = np.abs(SIGNS + SIGNS.T)
    data = gsl.GraphData.from_signals(averaging(ring, 300, np.random.default_rng(0)))
    data = data.with_labels(flatten(ring))
    alone, taught = (
        gsl.Model.without_labels(data, degree=(1.5, 3), **simulator).fit(method="map", seed=1)
        for simulator in ({}, {"signal_simulator": averaging})
    )
    # Averaging links each node to its neighbours' neighbours too, given the rest.
    assert taught.predict().score()["nll_per_pair"] < 0.5 * alone.predict().score()["nll_per_pair"]
    np.testing.assert_allclose(taught.predict(data).probability, taught.predict().probability)
    with pytest.raises(gsl.InputError, match="symmetric 0/1 matrix"):
        gsl.Model.without_labels(data, graph_simulator=lambda n, *_: np.eye(n, k=1))


def test_what_cannot_be_fitted_is_refused_with_the_reason(ring):
    with pytest.raises(gsl.InputError, match="needs the signals"):
        gsl.Model.without_labels(gsl.GraphData.from_pairs(ring.distances))
    with pytest.raises(gsl.InputError, match="--no-labels"):
        gsl.Model(ring.with_labels(np.full(190, np.nan)))
