import numpy as np
import pytest
from sklearn.metrics import log_loss

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import to_square
from gslbnn_stan.kinds.covariates import known_edge_covariates

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
SHORT = {"seed": 1, "chains": 2, "warmup": 200, "draws": 300}


@pytest.mark.parametrize("seed", range(3))
def test_no_covariate_depends_on_the_pairs_own_label(seed):
    rng = np.random.default_rng(seed)
    labels, guess = rng.choice([0, 1, np.nan], 28), to_square(rng.random(28), 8)
    before = known_edge_covariates(labels, guess)
    for pair in range(28):
        for value in (0, 1, np.nan):
            after = known_edge_covariates(np.where(np.arange(28) == pair, value, labels), guess)
            np.testing.assert_allclose(after[:, pair], before[:, pair], atol=1e-12)
    assert np.ptp(before, axis=1).all()


@pytest.fixture(scope="module")
def cliques():
    rng, groups = np.random.default_rng(0), np.arange(32) % 4
    signals = rng.normal(size=(30, 32)) + 0.5 * rng.normal(size=(30, 4))[:, groups]
    truth = gsl.GraphData.from_signals(signals, groups=groups)
    return truth, rng.random(len(truth.labels)) < 0.35


def test_known_edges_complete_cliques_and_folds_do_not_flatter_them(cliques):
    truth, known = cliques
    data = truth.with_labels(np.where(known, truth.labels, np.nan))
    plain, informed = (
        gsl.Model(data, depth=30, covariates=c).fit(**SHORT) for c in (None, "known-edges")
    )
    losses = [
        log_loss(truth.labels[~known], f.predict().probability[~known]) for f in (plain, informed)
    ]
    assert losses[1] < 0.6 * losses[0]
    np.testing.assert_array_equal(informed.predict().to_frame()["label"].astype(float), data.labels)
    assert -gsl.loo(informed, refits=0).pointwise["elpd"].sum() / known.sum() == pytest.approx(
        losses[1], abs=0.08
    )


def test_shuffled_labels_gain_nothing_from_known_edges(cliques):
    truth, known = cliques
    labels = np.where(known, np.random.default_rng(1).permutation(truth.labels), np.nan)
    fit = gsl.Model(truth.with_labels(labels), depth=30, covariates="known-edges").fit(
        method="map", seed=1
    )
    rate = np.nanmean(labels)
    base = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert -gsl.kfold(fit, folds=4).elpd / known.sum() > 0.98 * base


def test_evidence_finds_the_negative_edges_that_distances_miss(simulate, tmp_path):
    made = [simulate.graphical_model(seed, 15, 3, 200) for seed in range(6)]
    labels = np.concatenate([own for _, own in made])
    data = gsl.GraphData.from_signals([signals for signals, _ in made]).with_labels(labels)
    plain, informed = (
        gsl.Model(data[:3], depth=30, covariates=c).fit(method="laplace", seed=1)
        for c in (None, "evidence")
    )
    informed.save(tmp_path / "fit.nc")
    informed = gsl.load_fit(tmp_path / "fit.nc")
    losses = [fit.predict(data[3:]).score()["nll_per_pair"] for fit in (plain, informed)]
    assert losses[1] < 0.6 * losses[0]
    assert informed.summary().loc["beta[evidence]", "low"] > 0
    np.testing.assert_allclose(
        informed.predict().probability, informed.predict(data[:3]).probability
    )
    with pytest.raises(gsl.InputError, match="needs the signals"):
        gsl.Model(
            gsl.GraphData.from_pairs(data[0].distances, labels=data[0].labels),
            covariates="evidence",
        )
