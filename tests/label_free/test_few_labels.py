import numpy as np
import pytest
from sklearn.metrics import log_loss

import gslbnn_stan as gsl
from gslbnn_stan.dpg.known_edges import known_edge_covariates
from gslbnn_stan.graphs.pairs import to_square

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
    assert -gsl.loo(informed).elpd / known.sum() == pytest.approx(losses[1], abs=0.08)


def test_shuffled_labels_gain_nothing_from_known_edges(cliques):
    truth, known = cliques
    labels = np.where(known, np.random.default_rng(1).permutation(truth.labels), np.nan)
    fit = gsl.Model(truth.with_labels(labels), depth=30, covariates="known-edges").fit(
        method="map", seed=1
    )
    rate = np.nanmean(labels)
    base = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert -gsl.kfold(fit, folds=4).elpd / known.sum() > 0.98 * base


@pytest.mark.parametrize("covariates", [None, "known-edges"])
def test_positives_only_comes_close_to_all_the_labels(tmp_path, covariates):
    truth = gsl.simulate_graphs(nodes=45, radius=0.25, observations=150, seed=1)
    listed = (truth.labels == 1) & (np.random.default_rng(0).random(990) < 0.3)
    belief = (truth.density / 1.3, truth.density * 1.3)
    model = gsl.Model(
        truth.with_labels(listed), positives_only=True, density=belief, covariates=covariates
    )
    model.fit(**SHORT).save(tmp_path / "fit.nc")
    prediction = gsl.load_fit(tmp_path / "fit.nc").predict()
    assert belief[0] < prediction.probability.mean() < belief[1]
    assert prediction.to_frame()["label"].isna().sum() == (~listed).sum()
    everything = gsl.Model(truth).fit(**SHORT).predict().probability
    ours, best = (
        log_loss(truth.labels[~listed], p[~listed]) for p in (prediction.probability, everything)
    )
    assert ours < 1.5 * best
    with pytest.raises(gsl.InputError, match="State a belief"):
        gsl.Model(truth, positives_only=True)
