"""The z scores, against regressions written out here and on signals with nothing in them."""

import numpy as np
import psutil
import pytest
from scipy import stats
from scipy.signal import lfilter

import gslbnn_stan as gsl
from gslbnn_stan.data.evidence import Regressions, SamplingNoise, evidence_of, rank_correlations
from gslbnn_stan.data.graph import flatten, to_square


@pytest.mark.parametrize("with_factor", [False, True])
def test_partial_correlations_are_those_given_blurred_neighbours(with_factor):
    rng = np.random.default_rng(0)
    correlation = np.corrcoef(rng.normal(size=(7, 7)) @ rng.normal(size=(7, 40)))
    variances = rng.exponential(3, (7, 7)) * (rng.random((7, 7)) < 0.5) * (1 - np.eye(7))
    loadings = with_factor * rng.uniform(0.2, 0.8, 7)
    found = Regressions(correlation, variances, loadings, 7).partial
    for i, j in zip(*np.nonzero(1 - np.eye(7)), strict=True):
        given = [k for k in np.flatnonzero(variances[i]) if k != j]
        rest = [np.where(np.isin(range(7), (i, j)), 0, loadings)] * with_factor
        rows = np.array([*np.eye(7)[[i, j, *given]], *rest])
        blur = [0, 0, *1 / variances[i, given], *[0] * with_factor]
        inverse = np.linalg.inv(rows @ correlation @ rows.T + np.diag(blur))
        assert found[i, j] == pytest.approx(-inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1]))


def test_each_pair_has_bartletts_number_of_observations():
    memory, noise = np.repeat([0, 0.5, 0.8], 6), np.random.default_rng(0).normal(size=(18, 5000))
    signals = np.transpose([lfilter([1], [1, -a], x) for a, x in zip(memory, noise, strict=True)])
    found = SamplingNoise.of(signals, np.ones(signals.shape, bool)).observations
    both = np.outer(memory, memory)
    np.testing.assert_allclose(flatten(found), flatten(5000 * (1 - both) / (1 + both)), rtol=0.2)


def test_two_rare_events_that_coincide_count_as_in_fishers_exact_test():
    signals = np.random.default_rng(0).normal(size=(300, 30))
    signals[:, :2] = 0
    signals[:6, 0] = signals[4:10, 1] = 1
    noise = SamplingNoise.of(signals, np.ones(signals.shape, bool))
    z = np.corrcoef(signals.T) * np.sqrt(300)
    exact = stats.norm.isf(stats.fisher_exact([[2, 4], [4, 290]]).pvalue)
    assert z[0, 1] > 5
    assert noise.normalised(z)[0, 1] == pytest.approx(exact, abs=0.6)


def test_gaps_do_not_weaken_a_correlation():
    signals = np.random.default_rng(0).multivariate_normal([0, 0, 0], 0.6 + 0.4 * np.eye(3), 4000)
    signals[np.random.default_rng(1).random(signals.shape) < 0.3] = np.nan
    np.testing.assert_allclose(flatten(rank_correlations(signals)[1]), 0.6, atol=0.04)


def counts(rng):
    means = 1.5 * rng.normal(size=(300, 30)) + rng.normal(0.5, 1.5, 30) + rng.normal(size=(300, 1))
    return (
        gsl.GraphData.from_signals(rng.poisson(np.exp(means)), transforms="clr").graphs[0].signals
    )


NOTHING = {
    "slow": lambda x, rng: np.hstack([lfilter([1], [1, -0.95], x[:, :6], axis=0), x[:, 6:]]),
    "wide": lambda x, rng: x.reshape(60, 100),
    "gaps": lambda x, rng: np.where(rng.random(x.shape) < 0.3, np.nan, x),
    "ordinal": lambda x, rng: 1.0 * np.digitize(x, [0, 1, 1.5]),
    "rare": lambda x, rng: 1.0 * (x > 1.8),
    "bursts": lambda x, rng: x * np.exp(0.7 * rng.normal(size=(300, 1))),
    "factor": lambda x, rng: x + rng.normal(size=(300, 1)) * rng.uniform(-1, 1.5, 20),
    "centred": lambda x, rng: (
        (y := x.reshape(750, 8) * [1, 1, 1, 1, 2, 2, 3, 4]) - y.mean(1)[:, None]
    ),
    "composition": lambda x, rng: counts(rng),
}


@pytest.mark.parametrize("kind", NOTHING)
def test_nodes_with_no_link_have_standard_normal_scores(kind):
    excess = []
    for rng in map(np.random.default_rng, range(6)):
        evidence = evidence_of(NOTHING[kind](rng.normal(size=(300, 20)), rng))
        excess.extend(evidence.z - evidence.factor_z)
    assert abs(np.mean(excess)) < 0.2
    assert 0.7 < np.std(excess) < 1.12
    assert np.mean(np.abs(excess) > 3) < 0.01


def test_a_pair_never_observed_together_has_no_evidence():
    signals = np.random.default_rng(0).normal(size=(100, 5)).cumsum(axis=1)
    signals[:50, 0] = signals[50:, 1] = np.nan
    evidence = evidence_of(signals)
    assert evidence.z[0] == evidence.observations[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_scores_follow_the_nodes_and_their_signs_but_not_their_units(simulate, seed):
    rng, signals = np.random.default_rng(seed), simulate.graphical_model(seed, 12, 3, 200)[0]
    signals = signals + seed * rng.normal(size=(200, 1))
    order, signs = rng.permutation(12), rng.choice([-1, 1], 12)
    expected = (to_square(evidence_of(signals).z, 12) * np.outer(signs, signs))[order][:, order]
    found = evidence_of((np.exp(signals) * signs * rng.uniform(1, 9, 12))[:, order])
    np.testing.assert_allclose(found.z, flatten(expected), atol=1e-6)


def test_a_size_beyond_the_free_memory_is_refused_before_any_work(monkeypatch):
    data = gsl.GraphData.from_signals(np.random.default_rng(0).normal(size=(10, 1000)))
    small = psutil.virtual_memory()._replace(available=10**8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    monkeypatch.setattr("gslbnn_stan.data.evidence.evidence_of", None)
    with pytest.raises(gsl.InputError, match=r"GB of memory, and 0\.1 GB are free"):
        gsl.Model.without_labels(data)


def test_clr_gives_log_ratios_to_the_geometric_mean_and_keeps_zeros_tied():
    shares = np.random.default_rng(0).dirichlet(np.ones(5), 12)
    found = gsl.GraphData.from_signals(shares, transforms="clr").graphs[0].signals
    np.testing.assert_allclose(found, np.log(shares / stats.gmean(shares, axis=1)[:, None]))
    shares[shares < 0.05] = 0
    found, scaled = (
        gsl.GraphData.from_signals(each, transforms="clr").graphs[0].signals
        for each in (shares, shares * np.arange(1, 13)[:, None])
    )
    np.testing.assert_allclose(found, scaled, atol=1e-12)
    assert np.ptp(found[shares == 0]) == 0
    assert found[shares == 0].max() < found[shares > 0].min()
    with pytest.raises(gsl.InputError, match="negative somewhere"):
        gsl.GraphData.from_signals(shares - 0.01, transforms="clr")
