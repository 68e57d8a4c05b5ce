import json

import numpy as np
import pandas as pd
import pytest
from helpers import shared_file
from scipy import stats
from scipy.special import logit

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.data.graph import flatten, to_square
from gslbnn_stan.sampling.build import builtin_program
from gslbnn_stan.sampling.run import log_density
from gslbnn_stan.signals import propagation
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
    assert frame["probability"].mean() == pytest.approx(fit.draws["edge_share"].mean(), abs=0.01)


def test_the_stan_program_has_the_density_that_scipy_gives(ring):
    model = gsl.Model.without_labels(ring[0])
    data = model.stan_data() | {"noncentring": np.zeros(190), "extra_variance": np.zeros(190)}
    rng = np.random.default_rng(0)
    ranges = {"edge_share": 0.5, "size": 0.4, "size_spread": 0.6, "positive": 1, "spike": 0.3}
    draws = {name: rng.uniform(0.1, most, 3) for name, most in ranges.items()}
    draws |= {"rho": rng.normal(0, 0.05, (3, 190)), "D": rng.uniform(0.8, 1.5, (3, 20))}

    def expected(edge_share, size, size_spread, positive, spike, rho, D):
        slab = stats.norm.pdf(rho[:, None], [size, -size], size * size_spread)
        density = edge_share * slab @ [positive, 1 - positive]
        density += (1 - edge_share) * stats.norm.pdf(rho, 0, size * spike)
        [rows] = data["rows_each"]
        covariance = np.linalg.inv(to_square(-rho, 20, 1) * np.outer(D, D))
        scatter = rows * to_square(data["correlation"], 20, 1)
        # Each prior is normal or Student's on the very scale that Stan samples.
        scaled = [np.log(size), np.log(size_spread), logit(positive), logit(spike / 0.3)]
        return (
            stats.wishart.logpdf(scatter, rows, covariance)
            + np.log(density).sum()
            + stats.t.logpdf(logit(edge_share), 4, logit(3 / 20), 1.5)
            + stats.norm.logpdf(scaled, [-1.5, -0.9, 0, 0], [0.5, 0.4, 2, 0.5]).sum()
            - (size * spike / 0.05) ** 4
            + stats.norm.logpdf(np.log(D), 0.5, 1).sum()
        )

    # Without distances, the network's parameters add the same to every draw.
    idle = dict.fromkeys(("theta", "delta", "b", "ceiling"), np.full(3, 0.5))
    idle |= {"beta": np.empty((3, 0)), "Lambda": np.empty((3, 20, 0))}
    found = log_density(builtin_program("signals"), data, draws | idle)
    wanted = [expected(**{name: draws[name][at] for name in draws}) for at in range(3)]
    np.testing.assert_allclose(np.diff(found), np.diff(wanted), atol=1e-4)


@pytest.mark.slow
def test_expectation_propagation_agrees_with_the_whole_model(networks, tmp_path):
    rng = np.random.default_rng(0)
    data = gsl.GraphData.from_signals(networks.signals(networks.network("star", rng), 300, rng))
    model = gsl.Model.without_labels(data)
    # With 500 draws, a doubtful pair's strength has a Monte Carlo error of 0.003.
    model.fit(seed=1, exact=True, chains=2, draws=2000).save(tmp_path / "fit.nc")
    whole = gsl.load_fit(tmp_path / "fit.nc")
    found, expected = model.fit(seed=1).predict().to_frame(), whole.predict().to_frame()
    assert np.abs(found["probability"] - expected["probability"]).mean() < 0.02
    np.testing.assert_allclose(found["strength"], expected["strength"], atol=0.03)
    # A doubtful pair's quantile jumps between the spike and the slab, so the ends are averaged.
    ends = ["strength_low", "strength_high"]
    assert np.abs(found[ends] - expected[ends]).to_numpy().mean() < 0.015
    assert "sampled together" in whole.summary(methods=True)


def test_the_whole_model_is_refused_beyond_its_size():
    data = gsl.GraphData.from_signals(np.random.default_rng(0).normal(size=(50, 41)))
    with pytest.raises(gsl.InputError, match="at most 800 pairs"):
        gsl.Model.without_labels(data).fit(exact=True)


def test_a_run_that_does_not_settle_fails_the_verdict(monkeypatch):
    monkeypatch.setattr(propagation, "MOST_ROUNDS", 2)
    with pytest.warns(gsl.GslWarning, match="did not settle"):
        assert not fitted(ring_signals(150)).diagnose()


@pytest.mark.parametrize("kind", ["noise", "random walks", "binary covariates", "one factor"])
def test_signals_with_no_link_give_no_edge_and_say_so(networks, kind):
    options = networks.NULLS[kind]
    table = networks.unlinked(kind, np.random.default_rng(0))
    data = gsl.GraphData.from_signals(table, adjust=options.get("adjust", ()))
    with pytest.warns(gsl.GslWarning, match="show no dependence"):
        fit = gsl.Model.without_labels(data, factors=options.get("factors", 0)).fit(seed=1)
    prediction = fit.predict()
    assert not selection(fit).any()
    assert prediction.to_frame().eval("strength_low <= 0 <= strength_high").all()
    assert prediction.centrality.query("measure == 'predictability'")["mean"].mean() < 0.1


def test_a_complete_network_is_found_and_the_factor_that_could_explain_it_is_named(networks):
    rng = np.random.default_rng(0)
    with pytest.warns(gsl.GslWarning, match="--factors 1"):
        fit = fitted(networks.signals(networks.network("complete", rng), 500, rng))
    assert selection(fit).all()


def test_many_rows_show_that_a_pair_is_absent():
    columns = fitted(ring_signals(20_000)).predict().columns
    assert np.median(columns["log_bayes_factor"][TRUTH == 0]) < -np.log(15)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_a_pair_never_observed_together_keeps_its_prior(fit):
    signals = ring_signals(400)
    signals[:200, 0] = signals[200:, 5] = np.nan
    row = fit.predict(gsl.GraphData.from_signals(signals)).to_frame().iloc[4]
    assert abs(row["log_bayes_factor"]) < 0.2
    assert row["strength_low"] < -0.25 < 0.25 < row["strength_high"]


def test_a_graph_does_not_depend_on_those_predicted_with_it(fit):
    tables = [ring_signals(100, 1), np.random.default_rng(0).normal(size=(900, 20))]
    alone = fit.predict(gsl.GraphData.from_signals(tables[:1]))
    together = fit.predict(gsl.GraphData.from_signals(tables))
    pd.testing.assert_frame_equal(
        together.to_frame()[:190], alone.to_frame(), check_categorical=False
    )
    np.testing.assert_allclose(together.centrality["low"][:60], alone.centrality["low"])


def test_the_methods_paragraph_is_of_this_fit(networks, tmp_path, capsys):
    table = networks.unlinked("covariates", np.random.default_rng(0))
    table["v1"] += table["v0"]
    table.to_csv(tmp_path / "x.csv", index=False)
    given = f"--signals {tmp_path}/x.csv --adjust age site --no-labels --seed 7"
    assert main(f"fit {given} -o {tmp_path}/fit.nc".split()) == 0
    assert "is negligible" in capsys.readouterr().out
    assert main(f"summary {tmp_path}/fit.nc --methods".split()) == 0
    text = capsys.readouterr().out
    for words in ("regressed on age, site", "seed 7", "R-hat", "Hoff, P. D. (2007)"):
        assert words in text
    assert "common factor" not in text


@pytest.mark.parametrize(("degree", "count", "belief"), [(2, 300, (5, 7)), (6, 1000, (1.5, 2.5))])
@pytest.mark.filterwarnings("ignore:The data overrule the belief")
def test_a_wrong_belief_does_not_override_clear_data(simulate, degree, count, belief):
    # A rate is a mean over graphs: in one graph of 20 edges, each false one adds 0.04.
    made = [simulate.graphical_model(seed, 20, degree, count) for seed in range(4)]
    labels = np.concatenate([own for _, own in made])
    chosen = labels[selection(fitted([signals for signals, _ in made], degree=belief))]
    assert chosen.mean() >= 0.85
    assert chosen.sum() >= 0.85 * labels.sum()


def test_a_belief_at_prediction_moves_doubtful_pairs_and_hides_no_clear_one(fit):
    high, low = (fit.predict(density=each, draws=400) for each in ((0.2, 0.3), (0.01, 0.03)))
    assert low.probability.mean() < fit.predict().probability.mean() < high.probability.mean()
    assert low.probability[TRUTH != 0].mean() > 0.9


def test_a_questionnaires_clear_pairs_are_found_however_its_items_are_scored():
    answers = pd.read_csv(shared_file("data/bfi/answers.csv"))
    precision = np.linalg.inv(answers.dropna().corr())
    partial = flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))
    clear = np.abs(np.arctanh(partial)) * np.sqrt(len(answers.dropna()) - 26) > 7
    given = fitted(answers)
    assert clear.sum() > 20
    assert given.predict().probability[clear].min() > 0.95
    assert selection(fitted(answers * np.resize([1, -1], 25)))[clear].all()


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
    assert gsl.prior_sensitivity(fit).loc["spike", "diagnosis"] != "robust"
    with pytest.raises(gsl.InputError, match="none to hide"):
        gsl.kfold(fit)


def test_it_saves_predicts_reports_and_exports(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    expected = fit.predict().to_frame()
    assert gsl.load_fit("fit.nc").predict().to_frame().equals(expected)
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
    assert page.index("Strengths") < page.index("Strongest edges") < page.index("Correlations")
    assert "Not shown" not in page
    exported = json.loads((tmp_path / "stan/data.json").read_text())
    np.testing.assert_allclose(
        exported["correlation"], flatten(np.corrcoef(ring_signals(150).T)), atol=0.04
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_an_edit_of_the_exported_program_is_followed(networks, tmp_path):
    rng = np.random.default_rng(0)
    data = gsl.GraphData.from_signals(networks.signals(networks.network("star", rng), 300, rng))
    program = gsl.export_stan(gsl.Model.without_labels(data), tmp_path) / "model.stan"
    code = program.read_text()
    # The edit forces every partial correlation towards zero, so it misses the star.
    program.write_text(code.replace("  D ~ lognormal", "  rho ~ normal(0, 0.01);\n  D ~ lognormal"))
    own = gsl.Model.without_labels(data, stan_file=program).fit(seed=1, chains=2, draws=200)
    assert np.abs(own.predict().strength).max() < 0.03
    missed = gsl.posterior_check(own, seed=1).correlations().eval("observed > high")
    assert missed[:11].all()
    program.write_text(code.replace("correlation_rep", "other"))
    with pytest.raises(gsl.InputError, match="has no correlation_rep among its generated"):
        gsl.Model.without_labels(data, stan_file=program).fit()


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
