"""Scores, regressions and normal means, each against a formula or a simulation of its own."""

import numpy as np
import psutil
import pytest
from scipy import integrate, stats
from scipy.signal import lfilter

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten, to_square
from gslbnn_stan.signals.correlations import Scores, summarise
from gslbnn_stan.signals.evidence import evidence_in, with_evidence
from gslbnn_stan.signals.normal_means import SpikeAndSlab, moments
from gslbnn_stan.signals.regression import NormalEquations, regress


def evidence_of(table, factors=0, **reading):
    return evidence_in(with_evidence(gsl.GraphData.from_signals(table, **reading), factors))[0]


def sample_of(signals):
    return summarise(Scores.of(signals), np.zeros(signals.shape[1]))


def test_a_slope_without_its_own_prior_is_that_of_a_flat_prior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 5)) @ rng.normal(size=(5, 5))
    y = rng.normal(size=(50, 2))
    equations = NormalEquations(x.T @ x / 50, y.T @ x / 50, np.zeros((2, 5)))
    means = rng.normal(size=(2, 5))
    variances = rng.exponential(size=(2, 5))
    neighbours = np.array([[0, 1, 2], [4, 2, 1]])
    found = regress(equations, np.full(2, 50.0), neighbours, means, variances)
    for target, slope in np.ndindex(2, 5):
        given = [each for each in neighbours[target] if each != slope]
        columns = x[:, [slope, *given]]
        penalty = np.append(0, 1 / variances[target, given])
        covariance = np.linalg.inv(columns.T @ columns + np.diag(penalty))
        mean = covariance @ (columns.T @ y[:, target] + penalty * means[target, [slope, *given]])
        assert found.precision[target, slope] == pytest.approx(1 / covariance[0, 0])
        assert found.shift[target, slope] == pytest.approx(mean[0] / covariance[0, 0])


@pytest.mark.parametrize("estimate", [-0.2, 0.03, 0.12])
def test_the_spike_and_slab_agree_with_quadrature(estimate):
    values = {"edge_share": 0.2, "size": 0.2, "size_spread": 0.4, "positive": 0.7, "spike": 0.1}
    prior = SpikeAndSlab({name: np.array([value]) for name, value in values.items()})
    grid = np.linspace(-1, 1, 20001)
    likelihood = stats.norm.pdf(estimate, grid, 0.05)
    spike = likelihood * stats.norm.pdf(grid, 0, 0.02)
    slab = likelihood * stats.norm.pdf(grid[:, None], [0.2, -0.2], 0.08).dot([0.7, 0.3])
    density = 0.8 * spike + 0.2 * slab
    mass, first, second = (integrate.simpson(density * grid**power, x=grid) for power in range(3))

    given = np.array([estimate]), np.array([0.05])
    assert prior.log_likelihood(*given).item() == pytest.approx(np.log(mass))
    assert prior.log_bayes_factor(*given).item() == pytest.approx(np.log(slab.sum() / spike.sum()))
    mean, variance = moments(*prior.posterior(*given))
    assert mean.item() == pytest.approx(first / mass)
    assert variance.item() == pytest.approx(second / mass - (first / mass) ** 2)


def test_each_pair_has_bartletts_number_of_observations():
    memory = np.repeat([0, 0.5, 0.8], 6)
    noise = np.random.default_rng(0).normal(size=(18, 5000))
    signals = np.transpose([lfilter([1], [1, -a], x) for a, x in zip(memory, noise, strict=True)])
    both = np.outer(memory, memory)
    expected = flatten(5000 * (1 - both) / (1 + both))
    np.testing.assert_allclose(sample_of(signals).observations, expected, rtol=0.2)


@pytest.mark.parametrize("memory", [0.5, 0.9])
def test_short_series_with_no_link_have_standard_normal_scores(memory):
    noise = np.random.default_rng(0).normal(size=(10, 160, 20))
    series = lfilter([1], [1, -memory], noise, axis=1)[:, 100:]
    z = np.concatenate([evidence_of(table).z for table in series])
    assert 0.9 < z.std() < 1.1


def test_gaps_do_not_weaken_a_correlation():
    signals = np.random.default_rng(0).multivariate_normal([0, 0, 0], 0.6 + 0.4 * np.eye(3), 4000)
    signals[np.random.default_rng(1).random(signals.shape) < 0.3] = np.nan
    np.testing.assert_allclose(sample_of(signals).correlation, 0.6, atol=0.04)


@pytest.mark.parametrize("form", ["five-point", "binary", "skewed", "counts", "ranked counts"])
def test_coarse_values_give_the_partial_correlations_behind_them(networks, form):
    matrix = networks.network("chain", rng := np.random.default_rng(0))
    evidence = evidence_of(networks.signals(matrix, 20_000, rng, form))
    truth = flatten(matrix)
    assert evidence.sample.are_counts == (form == "counts")
    assert evidence.estimates.estimate[truth != 0].mean() == pytest.approx(0.4, abs=0.02)
    # Nodes two steps apart are where a noisy neighbour would leak.
    assert abs(np.diag(to_square(evidence.estimates.estimate, 15), 2).mean()) < 0.015


@pytest.mark.parametrize(
    "kind",
    [
        *("noise", "some AR(0.95)", "all AR(0.95)", "random walks", "trends", "heavy tails"),
        *("rare events", "gaps", "centred", "shares", "wide"),
        *("covariates", "binary covariates", "one factor"),
    ],
)
def test_nodes_with_no_link_have_standard_normal_scores_or_tamer_ones(networks, kind):
    tables = (networks.unlinked(kind, np.random.default_rng(seed)) for seed in range(6))
    z = np.concatenate([evidence_of(table, **networks.NULLS[kind]).z for table in tables])
    assert abs(z.mean()) < 0.3
    assert 0.5 < z.std() < 1.12
    assert np.mean(np.abs(z) > 3) < 0.01


def test_a_table_that_is_sorted_by_its_total_is_no_series(networks):
    rng = np.random.default_rng(0)
    signals = networks.signals(networks.network("chain", rng), 600, rng, "five-point")
    found = evidence_of(signals[signals.sum(axis=1).argsort()])
    assert not found.sample.is_series
    np.testing.assert_allclose(found.z, evidence_of(signals).z, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_scores_follow_the_nodes_but_not_their_units(simulate, seed):
    rng = np.random.default_rng(seed)
    signals = simulate.graphical_model(seed, 12, 3, 200)[0] + seed * rng.normal(size=(200, 1))
    order = rng.permutation(12)
    expected = to_square(evidence_of(signals).z, 12)[order][:, order]
    found = evidence_of((np.exp(signals) * rng.uniform(1, 9, 12))[:, order])
    np.testing.assert_allclose(found.z, flatten(expected), atol=1e-3)


def test_a_size_beyond_the_free_memory_is_refused_before_any_work(monkeypatch):
    data = gsl.GraphData.from_signals(np.random.default_rng(0).normal(size=(10, 1000)))
    small = psutil.virtual_memory()._replace(available=10**8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    monkeypatch.setattr("gslbnn_stan.signals.evidence.propagate", None)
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
