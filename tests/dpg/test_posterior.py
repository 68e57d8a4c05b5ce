"""Stan's draws against quadrature and against the exact evaluation, in awkward posteriors."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import rescaled, textbook_unroll
from scipy.signal import find_peaks
from scipy.special import expit
from scipy.stats import ks_2samp, norm

import gslbnn_stan as gsl
from gslbnn_stan.dpg import accelerator, reparameterisation
from gslbnn_stan.dpg.marginal import _peaks


def quadrature(data, prior, depth, log_theta, points=45):
    """Return the grids of log theta, log delta and log b, and the posterior mass on them."""
    log_delta, log_b = (
        p.mu + p.sigma * np.linspace(-4.5, 4.5, points) for p in (prior.delta, prior.b)
    )
    known = ~np.isnan(data.labels)
    sign, log_lik = 1 - 2 * data.labels[known], []
    for theta in np.exp(log_theta):
        weights = np.concatenate([textbook_unroll(g.distances, theta, depth) for g in data])[known]
        logits = np.exp(log_delta)[:, None, None] * weights - np.exp(log_b)[:, None]
        log_lik.append(-np.logaddexp(0, sign * logits).sum(axis=-1))
    grids = np.meshgrid(log_theta, log_delta, log_b, indexing="ij")
    parts = (prior.theta, prior.delta, prior.b)
    density = (
        sum(norm.logpdf(g, p.mu, p.sigma) for g, p in zip(grids, parts, strict=True)) + log_lik
    )
    mass = np.exp(density - density.max())
    return grids, mass / mass.sum()


def assert_matches(fit, grids, mass):
    for grid, draws in zip(grids, (fit.draws.theta, fit.draws.delta, fit.draws.b), strict=True):
        mean = (mass * grid).sum()
        sd = np.sqrt((mass * (grid - mean) ** 2).sum())
        assert np.log(draws).mean() == pytest.approx(mean, abs=0.12 * sd)
        assert np.log(draws).std() == pytest.approx(sd, rel=0.1)


@pytest.fixture(scope="module")
def ten_labels():
    data = gsl.simulate_graphs(nodes=9, radius=0.5, observations=12, seed=1)
    labels = np.full(36, np.nan)
    chosen = np.random.default_rng(0).choice(36, 10, replace=False)
    labels[chosen] = data.labels[chosen]
    return data.with_labels(labels)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.slow
def test_exact_tabulated_and_quadrature_agree_on_a_diffuse_posterior(ten_labels):
    model = gsl.Model(ten_labels, prior=gsl.Prior.paper(), depth=12)
    # Log theta has a kurtosis of 10, so at the default draws its sd has a Monte Carlo error of 5.5%
    # (exact) and 2.6% (tabulated). These many draws put the tolerance 3.5 such errors away or more.
    tabulated, exact = model.fit(seed=1, draws=2000), model.fit(seed=2, exact=True, draws=4000)
    grids, mass = quadrature(ten_labels, model.prior, 12, np.linspace(-11, 8, 400), points=110)
    assert np.log(tabulated.draws.theta).std() > 0.5
    assert_matches(tabulated, grids, mass)
    assert_matches(exact, grids, mass)
    assert exact.audit.table is None
    assert tabulated.audit.table.passed
    expected = 0
    for share, theta, delta, b in zip(mass, *np.exp(grids), strict=True):
        weights = textbook_unroll(ten_labels.distances, theta[0, 0], 12)
        expected += np.tensordot(share, expit(delta[..., None] * weights - b[..., None]))
    for fit in (tabulated, exact):
        np.testing.assert_allclose(fit.predict().probability, expected, atol=0.03)


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"layers": "accelerated", "covariates": "auto"}, marks=pytest.mark.slow)],
)
@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_exact_and_tabulated_agree_on_graphs_of_different_sizes(options):
    data = gsl.simulate_graphs(graphs=3, nodes=[9, 7], radius=0.5, observations=15, seed=2)
    model = gsl.Model(data, depth=8, **options)
    tabulated = model.fit(seed=1, draws=3000)
    exact = model.fit(seed=2, exact=True, chains=2, warmup=200, draws=1500)
    for one, other in zip(
        *([f.draws.theta, f.draws.delta, f.draws.b, *f.draws.beta.T] for f in (tabulated, exact)),
        strict=True,
    ):
        assert ks_2samp(one, other).statistic < 0.08


@pytest.fixture(scope="module")
def rivals():
    """Half the graphs have distances in other units, so each half wants its own theta."""
    graphs = gsl.simulate_graphs(graphs=4, nodes=12, radius=0.45, observations=60, seed=1)
    other = [replace(graph, name=f"{graph.name}*") for graph in rescaled(graphs, 300)]
    return replace(graphs, graphs=(*graphs.graphs, *other))


def test_several_modes_are_sampled_in_proportion_and_announced(rivals):
    prior = gsl.Prior(theta=(-8, 1), delta=(2, 1), b=(0, 1))
    with pytest.warns(gsl.GslWarning, match="several modes"):
        fit = gsl.Model(rivals, varying=False, prior=prior, depth=60).fit(seed=1, draws=3000)
    # Each mode is narrow, so the grid is fine and leaves out the empty valley.
    around_modes = np.concatenate([np.arange(-10.5, -7, 0.1), np.arange(-2.4, -0.7, 0.1)])
    grids, mass = quadrature(rivals, prior, 60, around_modes, points=120)
    middle = np.mean([np.log(mode.theta) for mode in fit.audit.modes[:2]])
    expected = mass[grids[0] < middle].sum()
    assert 0.02 < expected < 0.98
    by_chain = (np.log(fit.draws.theta) < middle).reshape(4, -1).mean(axis=1)
    np.testing.assert_allclose(by_chain, expected, atol=0.06)
    assert fit.diagnose().converged

    with pytest.warns(gsl.GslWarning, match="describes only one"):
        assert (
            not gsl.Model(rivals, varying=False, prior=prior, depth=60)
            .fit(method="laplace", seed=1)
            .diagnose()
        )


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.slow
def test_cliffs_where_the_last_pairs_lose_their_weight_get_their_mass_with_long_steps():
    data = gsl.simulate_graphs(graphs=2, nodes=14, radius=0.45, observations=60, seed=3)
    data = data.with_labels(np.random.default_rng(3).permutation(data.labels))
    prior = gsl.Prior(theta=(-1.5, 2), delta=(3, 1), b=(0.5, 0.7))
    model = gsl.Model(data, prior=prior)
    marginal = accelerator.place(model.kind.posterior, model.kind.marginal).marginal
    ends = reparameterisation._cliffs(
        reparameterisation.along_modes(marginal, prior.beta.scale).cells(marginal)
    )
    assert len(ends) == 2
    fit = model.fit(seed=1, draws=3000)
    assert fit.diagnose().converged
    assert fit.idata.sample_stats["n_steps"].mean() < 100
    grids, mass = quadrature(data, prior, 200, np.arange(-10, 7, 0.03), points=61)
    assert_matches(fit, grids, mass)
    expected = np.bincount(np.digitize(grids[0], ends).ravel(), mass.ravel())
    found = np.bincount(np.digitize(np.log(fit.draws.theta), ends)) / len(fit.draws)
    np.testing.assert_allclose(found, expected, rtol=0.25)


def test_the_scan_finds_a_mode_far_out_in_the_priors_tail(small):
    with pytest.warns(gsl.GslWarning, match="below its prior's centre"):
        fit = gsl.Model(rescaled(small[0], 1e4), prior=gsl.Prior.paper(), depth=60).fit(seed=1)
    assert fit.diagnose().converged
    assert 0.02 < 1e4 * np.median(fit.draws.theta) < 0.5


@pytest.mark.parametrize("spoil", ["coarse", "narrow"])
def test_a_table_that_fails_is_refined(small, small_fit, monkeypatch, spoil):
    place, centre = accelerator.place, np.log(np.median(small_fit.draws.theta))

    def first_attempt_spoilt(posterior, marginal, *, refinement, include):
        table = place(posterior, marginal, refinement=refinement, include=include)
        spoilt = table.knots[[0, -1]] if spoil == "coarse" else centre + np.linspace(-0.05, 0.05, 9)
        return table if refinement else replace(table, knots=spoilt)

    monkeypatch.setattr(accelerator, "place", first_attempt_spoilt)
    fit = gsl.Model(small[0], varying=False, depth=60).fit(seed=2)
    assert fit.audit.table.refinements == 1
    assert fit.audit.table.passed
    assert ks_2samp(fit.draws.theta, small_fit.draws.theta).statistic < 0.06


def test_a_table_that_stays_wrong_fails_the_verdict(small, monkeypatch):
    place = accelerator.place

    def always_coarse(*arguments, **options):
        table = place(*arguments, **options)
        return replace(table, knots=table.knots[[0, -1]])

    monkeypatch.setattr(accelerator, "place", always_coarse)
    with pytest.warns(gsl.GslWarning) as said:
        fit = gsl.Model(small[0], varying=False, depth=60).fit(seed=1, chains=1)
    assert any("Use the exact evaluation" in str(warning.message) for warning in said)
    assert not fit.diagnose().converged


@pytest.mark.parametrize("seed", range(20))
def test_peaks_are_those_that_scipy_finds(seed):
    height = np.random.default_rng(seed).normal(size=200).cumsum()
    expected = find_peaks(np.pad(height, 1, constant_values=-np.inf), prominence=2)[0] - 1
    assert _peaks(height) == expected.tolist()
