import json

import numpy as np
import pytest
from helpers import textbook_unroll
from scipy.special import expit

import gslbnn_stan as gsl
from gslbnn_stan.support.arviz_compat import groups_of

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")


@pytest.fixture(scope="module")
def graphs(simulate):
    data = simulate.unlike_graphs("scale", 52, seed=0, nodes=14)
    return data[:12], data[12:]


@pytest.fixture(scope="module")
def fit(graphs, tmp_path_factory):
    labels = graphs[0].labels.copy()
    labels[91:182] = labels[200:230] = np.nan
    path = tmp_path_factory.mktemp("varying") / "fit.nc"
    gsl.Model(graphs[0].with_labels(labels), depth=40, varying=True).fit(seed=1).save(path)
    return gsl.load_fit(path)


def test_stans_likelihood_and_the_predictions_use_each_graphs_own_parameters(fit):
    assert fit.diagnose().converged
    assert fit.idata.posterior["theta_graph"].dims == ("chain", "draw", "graph")
    own, labels = fit.draws.extra, fit.data.labels
    for draw in (0, 2500):
        parameters = (own[f"{name}_graph"][draw] for name in ("theta", "delta", "b"))
        parts = zip(fit.data, *parameters, strict=True)
        logits = np.concatenate(
            [d * textbook_unroll(g.distances, t, 40) - b for g, t, d, b in parts]
        )
        log_lik = np.nansum(np.log(expit((2 * labels - 1) * logits)))
        assert fit.idata.sample_stats["log_lik_total"].values.flat[draw] == pytest.approx(
            log_lik, abs=0.1
        )
        np.testing.assert_allclose(fit.likelihood().logits[:][:, draw], logits, atol=0.05)
    np.testing.assert_allclose(
        fit.predict(fit.data[3]).probability, fit.predict().probability[273:364]
    )


def test_new_graphs_get_intervals_that_hold_where_the_pooled_fit_warns(fit, graphs):
    assert gsl.Model(graphs[0], depth=40).fit(seed=1, chains=1, draws=100).specification.varying
    pooled = gsl.Model(graphs[0], depth=40, varying=False).fit(seed=1, chains=2)
    assert "--varying" in str(pooled.diagnose())
    covered = []
    for each in (pooled, fit):
        table = gsl.posterior_check(each, graphs[1], draws=200, seed=1).by_graph
        covered.append(table["observed"].between(table["low"], table["high"]).mean())
    assert covered[0] < 0.7 < 0.8 <= covered[1]
    losses = [each.predict(graphs[1], draws=400).score()["nll_per_graph"] for each in (pooled, fit)]
    assert losses[1] < losses[0]


def test_graphs_that_are_alike_raise_no_warning(geometric_fit):
    assert "--varying" not in str(geometric_fit.diagnose())


@pytest.mark.slow
def test_the_workflow_covers_it(fit, graphs, tmp_path):
    assert gsl.loo(fit).by == "pair"
    assert gsl.add_groups(fit, "log_likelihood").log_likelihood["edge"].dims[-1] == "pair"
    with pytest.raises(gsl.InputError, match="Use kfold"):
        gsl.loo(fit, by="graph")
    assert "tau" in groups_of(gsl.add_groups(fit, "prior", draws=20))["prior"]
    gsl.write_report(fit, tmp_path / "r.html", data=graphs[1][:3], graph="13")
    page = (tmp_path / "r.html").read_text()
    assert "own theta, delta and b" in page
    assert "graph &#39;13&#39;" in page
    assert "Not shown" not in page


@pytest.mark.slow
def test_summing_out_agrees_with_sampling_every_graphs_parameters(fit, tmp_path):
    folder = gsl.export_stan(fit, tmp_path)
    assert np.shape(json.loads((folder / "data.json").read_text())["knots"])[0] == 12
    model = gsl.Model(
        fit.data, prior=fit.prior, depth=40, varying=True, stan_file=folder / "model.stan"
    )
    again = model.fit(seed=2, chains=2, warmup=300, draws=600, adapt_delta=0.95)
    assert again.audit.table.passed
    assert again.specification.program.same_likelihood
    ours = fit.summary().dropna()
    theirs = again.summary().loc[ours.index]
    errors = np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
    assert ((ours["mean"] - theirs["mean"]).abs() <= 4.5 * errors).all()
    np.testing.assert_allclose(again.predict().probability, fit.predict().probability, atol=0.04)


def test_it_refuses_graphs_of_another_size(fit):
    with pytest.raises(gsl.InputError, match="size"):
        fit.predict(gsl.simulate_graphs(nodes=60, radius=0.25, seed=1), draws=40)


@pytest.mark.slow
def test_it_learns_a_covariate_with_one_value_a_graph(graphs):
    distances, rng = [graph.distances for graph in graphs[1][:16]], np.random.default_rng(0)
    age = np.linspace(-1, 1, 16) / np.linspace(-1, 1, 16).std()
    logits = [
        30 * textbook_unroll(d, 0.15, 40) - 4 - a for d, a in zip(distances, age, strict=True)
    ]
    labels = 1.0 * (rng.random((16, 91)) < expit(logits))
    data = gsl.GraphData.from_pairs(distances, labels=labels, covariates={"age": list(age)})
    fit = gsl.Model(data, depth=40, varying=True).fit(seed=1)
    assert fit.diagnose().converged
    found = fit.summary().loc["beta[age]"]
    assert abs(found["mean"] + 1) < 3.5 * found["sd"] < 1
