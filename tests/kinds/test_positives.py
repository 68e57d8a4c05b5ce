"""A list of some of the edges, and no known non-edge."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.sampling.build import builtin_program
from gslbnn_stan.sampling.run import generated

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
SHORT = {"seed": 1, "chains": 2, "warmup": 200, "draws": 300}


@pytest.fixture(scope="module")
def truth():
    return gsl.simulate_graphs(nodes=45, radius=0.25, observations=150, seed=1)


def model(truth, share, **options):
    listed = (truth.labels == 1) & (np.random.default_rng(0).random(990) < share)
    belief = (truth.density / 1.3, truth.density * 1.3)
    return gsl.Model(truth.with_labels(listed), positives_only=True, density=belief, **options)


@pytest.fixture(scope="module")
def fit(truth):
    return model(truth, 0.6).fit(**SHORT)


def test_probabilities_are_conditional_on_the_list(fit, truth):
    prediction, listed = fit.predict(), fit.data.labels == 1
    assert (prediction.probability[listed] == 1).all()
    hidden = truth.labels[~listed]
    assert prediction.probability[~listed].sum() == pytest.approx(hidden.sum(), rel=0.25)
    assert truth.labels[gsl.select_edges(prediction, fdr=0.1, unknown_only=True)].mean() > 0.8


def test_stan_and_numpy_agree_on_the_odds_and_on_being_listed(fit, truth):
    data, draws = model(truth, 0.6).stan_data(exact=True) | {"pointwise": 1}, fit.draws.thin(4)
    edge, terms = (
        generated(builtin_program("positives"), data, draws.variables, name).T
        for name in ("log_odds", "log_lik_pair")
    )
    listed, chance = fit.data.labels[:, None] == 1, expit(edge) * draws["listed"]
    np.testing.assert_allclose(terms, np.log(np.where(listed, chance, 1 - chance)), atol=1e-9)
    np.testing.assert_allclose(expit(fit.likelihood(draws=draws).logits.dense()), chance, atol=1e-9)
    unlisted = (expit(edge) - chance) / (1 - chance)
    found = expit(fit.predict(draws=4).logits.dense())
    np.testing.assert_allclose(found, np.where(listed, 1, unlisted), atol=1e-9)


def test_the_truth_is_scored_and_never_taken_for_the_list(fit, truth):
    prediction = fit.predict(truth)
    np.testing.assert_allclose(prediction.probability, fit.predict().probability)
    np.testing.assert_array_equal(prediction.data.labels, truth.labels)


def test_the_command_knows_its_own_list_and_labels_no_pair_0(fit, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    np.save("x.npy", truth.graphs[0].signals)
    expected = fit.predict().to_frame()
    expected.query("label == 1")[["source", "target"]].to_csv("known.csv", index=False)
    for given in ("", "--edges known.csv"):
        assert main(f"predict fit.nc --signals x.npy {given} -o e.csv".split()) == (
            0 if fit.diagnose() else 3
        )
        np.testing.assert_allclose(pd.read_csv("e.csv")["probability"], expected["probability"])
    np.testing.assert_array_equal(pd.read_csv("e.csv")["label"], fit.target.labels)


@pytest.mark.parametrize(("signals", "covariates"), [(True, "known-edges"), (False, None)])
def test_positives_only_comes_close_to_all_the_labels(truth, signals, covariates, tmp_path):
    data = truth if signals else gsl.GraphData.from_pairs(truth.distances, labels=truth.labels)
    model(data, 0.3, covariates=covariates).fit(**SHORT).save(tmp_path / "fit.nc")
    fit = gsl.load_fit(tmp_path / "fit.nc")
    prediction, listed = fit.predict(), fit.data.labels == 1
    assert truth.density / 1.3 < prediction.probability.mean() < truth.density * 1.3
    assert prediction.to_frame()["label"].isna().sum() == (~listed).sum()
    assert ("beta_evidence" in fit.summary().index) == signals
    everything = gsl.Model(truth).fit(**SHORT).predict().probability
    ours, best = (
        log_loss(truth.labels[~listed], p[~listed]) for p in (prediction.probability, everything)
    )
    assert ours < 1.5 * best


def test_it_needs_a_belief_that_allows_its_list(truth):
    with pytest.raises(gsl.InputError, match="State a belief"):
        gsl.Model(truth, positives_only=True)
    with pytest.raises(gsl.InputError, match="above the belief"):
        gsl.Model(truth, positives_only=True, degree=(1, 2))
