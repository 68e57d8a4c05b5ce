from dataclasses import replace

import numpy as np
import pytest
from helpers import digits, rescaled, shared_file, sp500
from scipy.special import expit

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten, to_square
from gslbnn_stan.dpg.network import Network
from gslbnn_stan.kinds.covariates import BUILT_IN, built_in_covariates, design_matrix


def with_covariates(data, **columns):
    graphs = [
        replace(graph, covariates={name: values[first:last] for name, values in columns.items()})
        for graph, first, last in zip(data, data.offsets, data.offsets[1:], strict=False)
    ]
    return replace(data, graphs=tuple(graphs))


def test_own_covariates_are_recovered_by_name_and_needed_to_predict(geometric, tmp_path):
    rng, data = np.random.default_rng(0), geometric[0][:12]
    useful, noise = rng.normal(size=(2, len(data.distances)))
    weights = Network(data.distances, data.sizes, 200, "plain").weights(np.log(0.15))
    labels = rng.random(len(weights)) < expit(20 * weights - 3 - 1.2 * useful)
    train = with_covariates(data.with_labels(labels), km=500 + 100 * useful, noise=noise)
    gsl.Model(train).fit(seed=1).save(tmp_path / "fit.nc")
    fit = gsl.load_fit(tmp_path / "fit.nc")
    summary = fit.summary(interval=0.995)
    assert fit.diagnose().converged
    for name, truth in {"theta": 0.15, "delta": 20, "beta[km]": -1.2, "beta[noise]": 0}.items():
        assert summary.loc[name, "low"] < truth < summary.loc[name, "high"]
    assert list(fit.idata.posterior["covariate"].values) == ["km", "noise"]
    # One graph alone keeps the training scale, not its own.
    np.testing.assert_allclose(
        fit.predict(train[0]).probability, fit.predict().probability[:190], atol=1e-3
    )
    with pytest.raises(gsl.InputError, match="km, noise"):
        fit.predict(data)


def test_constant_or_clashing_covariates_are_refused(small):
    pairs = len(small[0].distances)
    with pytest.raises(gsl.InputError, match="same for every pair"):
        gsl.Model(with_covariates(small[0], flat=np.full(pairs, 0.1)))
    with pytest.raises(gsl.InputError, match="Rename"):
        gsl.Model(with_covariates(small[0], distance=np.arange(pairs)), covariates="auto")


def test_built_in_covariates_ignore_units_and_follow_the_nodes(small):
    graph, order = small[0].graphs[0], np.random.default_rng(0).permutation(14)
    values = built_in_covariates(graph)
    shuffled = replace(
        graph, distances=1e-6 * flatten(to_square(graph.distances, 14)[order][:, order])
    )
    expected = [flatten(to_square(row, 14)[order][:, order]) for row in values]
    np.testing.assert_allclose(built_in_covariates(shuffled), expected, atol=1e-9)


def test_the_partial_correlation_is_that_of_the_centred_signals():
    signals = np.random.default_rng(0).normal(size=(30, 8))
    (graph,) = gsl.GraphData.from_signals(signals)
    centring = np.eye(8) - 1 / 8
    gram = centring @ signals.T @ signals @ centring
    precision = np.linalg.pinv(gram + 0.1 * np.trace(gram) / 8 * centring, rcond=1e-10)
    expected = -precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    found = built_in_covariates(graph)[BUILT_IN.index("partial_correlation")]
    np.testing.assert_allclose(found, flatten(expected), atol=1e-10)


def test_training_covariates_are_standardised(small):
    specification = gsl.Model(small[0], varying=False, covariates="auto").specification
    design = design_matrix(rescaled(small[0], 7), specification.covariates)
    np.testing.assert_allclose([design.mean(axis=1), design.std(axis=1) - 1], 0, atol=1e-9)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.parametrize(
    ("load", "ratio"), [(sp500, 0.6), pytest.param(digits, 0.9, marks=pytest.mark.slow)]
)
def test_auto_beats_the_papers_model_on_real_data(load, ratio):
    paper, auto = (
        gsl.Model(load("train"), **options).fit(seed=1, chains=2, warmup=200, draws=300)
        for options in ({"prior": gsl.Prior.paper()}, {"covariates": "auto"})
    )
    losses = [fit.predict(load("test")).score()["nll_per_pair"] for fit in (paper, auto)]
    assert losses[1] < ratio * losses[0]


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.slow
def test_auto_is_safe_with_few_labels():
    data = gsl.GraphData.from_signals(
        shared_file("data/us_income/signals.csv"),
        edges=shared_file("data/us_income/edges.csv"),
        transforms=["log-returns", "center"],
        metric="correlation",
    )
    known = np.random.default_rng(0).random(len(data.labels)) < 0.3
    train, test = (data.with_labels(np.where(m, data.labels, np.nan)) for m in (known, ~known))
    paper, auto = (
        gsl.Model(train, covariates=which).fit(seed=1, chains=2).predict(test).score()
        for which in (None, "auto")
    )
    assert auto["nll_per_pair"] < 1.03 * paper["nll_per_pair"]
