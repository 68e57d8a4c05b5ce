import copy

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import squareform
from scipy.special import expit, log_expit

import gslbnn_stan as gsl
from gslbnn_stan import export
from gslbnn_stan.checks.predictive import degrees_and_triangles
from gslbnn_stan.support.arviz_compat import arviz, groups_of, is_legacy


def fresh(fit):
    """A copy whose idata can be changed without touching the shared fit."""
    other = copy.copy(fit)
    vars(other).pop("idata", None)
    return other


@pytest.mark.parametrize(("size", "density"), [(12, 0.5), (200, 0.02), (200, 0.3), (5, 0.0)])
def test_degrees_and_triangles_match_networkx(size, density):
    edges = np.random.default_rng(1).random((30, size * (size - 1) // 2)) < density
    degrees, triangles = degrees_and_triangles(edges, np.arange(edges.shape[1]), size)
    for row in (0, 29):
        network = nx.from_numpy_array(squareform(edges[row]))
        assert degrees[row].tolist() == [degree for _, degree in network.degree]
        assert triangles[row] == sum(nx.triangles(network).values()) / 3


@pytest.mark.parametrize("which", ["small_fit", "awkward_fit", "map_fit"])
def test_posterior_check_describes_the_labelled_pairs(which, request):
    fit = request.getfixturevalue(which)
    check = gsl.posterior_check(fit, draws=1000, seed=1)
    networks = [nx.from_numpy_array(squareform(graph.labels == 1)) for graph in fit.data]
    degrees = [degree for network in networks for _, degree in network.degree]
    assert check.observed.to_dict() == pytest.approx(
        {
            "density": fit.data.density,
            "mean_degree": np.mean(degrees),
            "degree_sd": np.std(degrees),
            "max_degree": max(degrees),
            "triangles": np.mean([sum(nx.triangles(each).values()) / 3 for each in networks]),
        }
    )
    density = check.replicated["density"]
    expected = fit.predict().probability[~np.isnan(fit.data.labels)].mean()
    assert density.mean() == pytest.approx(expected, abs=4 * density.sem())
    assert 0.2 < check.summary().loc["density", "p_value"] < 0.8


def test_posterior_check_notices_labels_that_are_too_sparse(small_fit):
    dense = gsl.simulate_graphs(graphs=4, nodes=14, radius=0.9, observations=40, seed=1)
    sparse_labels = gsl.simulate_graphs(graphs=4, nodes=14, radius=0.35, seed=1).labels
    check = gsl.posterior_check(small_fit, dense.with_labels(sparse_labels), seed=1)
    assert check.summary().loc["density", "p_value"] > 0.99


def test_prior_check_follows_the_prior(small):
    # With a negligible delta, each pair is an edge with probability expit(-b).
    prior = gsl.Prior(theta=(-2, 0.1), delta=(-30, 0.1), b=(0.5, 0.4))
    check = gsl.prior_check(
        gsl.Model(small[0], varying=False, prior=prior, depth=20), draws=2000, seed=1
    )
    rng, pairs = np.random.default_rng(2), len(small[0].labels)
    expected = rng.binomial(pairs, expit(-rng.lognormal(0.5, 0.4, 5000))) / pairs
    assert stats.ks_2samp(check.replicated["density"], expected).pvalue > 0.001


def test_checks_repeat_with_a_seed_and_refuse_bad_input(awkward_fit, small_fit, small):
    first, second = (gsl.prior_check(awkward_fit, draws=30, seed=3) for _ in range(2))
    assert first.replicated.equals(second.replicated)
    with pytest.raises(gsl.InputError, match="no labels"):
        gsl.posterior_check(small_fit, small[1].with_labels(small[1].labels * np.nan))
    with pytest.raises(gsl.InputError, match="Expected a Model"):
        gsl.prior_check(small[0])


def test_groups_hold_the_right_numbers(awkward_fit, exact_logits):
    fit = fresh(awkward_fit)
    idata = gsl.add_groups(fit, draws=400, seed=1)
    known = ~np.isnan(fit.data.labels)
    labels, names = fit.data.labels[known], fit.data.pair_frame()[known]
    assert idata["observed_data"]["edge"].values.tolist() == labels.tolist()
    assert idata["log_likelihood"]["source"].values.tolist() == names["source"].tolist()

    log_lik = idata["log_likelihood"]["edge"]
    expected = log_expit((2 * labels - 1) * exact_logits(fit, [600, 601])[:, known])
    np.testing.assert_allclose(log_lik[1, :2], expected, atol=0.03)
    np.testing.assert_allclose(
        log_lik.sum("pair"), idata["sample_stats"]["log_lik_total"], atol=0.3
    )

    replicated = idata["posterior_predictive"]["edge"].mean(("chain", "draw"))
    np.testing.assert_allclose(replicated, fit.predict().probability[known], atol=0.06)

    mu, sigma, q = fit.prior.delta.numbers
    delta = stats.gengamma(q**-2, q / sigma, scale=np.exp(mu) * q ** (2 * sigma / q))
    np.testing.assert_allclose(
        idata["log_prior"]["delta"], delta.logpdf(idata["posterior"]["delta"])
    )
    assert stats.kstest(idata["prior"]["delta"].values.ravel(), delta.cdf).pvalue > 0.001
    beta = stats.johnsonsu(0, 1 / fit.prior.beta.sigma, scale=fit.prior.beta.scale)
    np.testing.assert_allclose(idata["log_prior"]["beta"], beta.logpdf(idata["posterior"]["beta"]))
    assert stats.kstest(idata["prior"]["beta"].values.ravel(), beta.cdf).pvalue > 0.001


def test_groups_can_be_replaced_saved_and_used_by_arviz(small_fit, tmp_path):
    fit = fresh(small_fit)
    gsl.add_groups(fit, "log_likelihood", "prior_predictive", by="pair", draws=20, seed=1)
    gsl.add_groups(fit, "log_likelihood", "prior", "log_prior", draws=30, seed=1)
    fit.save(tmp_path / "fit.nc")
    idata = gsl.load_fit(tmp_path / "fit.nc").idata
    assert idata["log_likelihood"]["edge"].dims == ("chain", "draw", "graph")
    assert idata["prior_predictive"].sizes["draw"] == idata["prior"].sizes["draw"] == 30
    az = arviz()
    if is_legacy():
        sensitivity = az.psens(idata, component="likelihood")
    else:
        sensitivity = az.psense(idata, group="likelihood")
    ours = gsl.prior_sensitivity(small_fit).loc["delta", "likelihood"]
    assert float(sensitivity["delta"]) == pytest.approx(ours, rel=0.2)


def test_memory_guards(small_fit, monkeypatch):
    fit = fresh(small_fit)
    before = set(groups_of(fit.idata))
    monkeypatch.setattr(export, "MEMORY_LIMIT", 5_000_000)
    with pytest.raises(gsl.InputError, match=r"log_likelihood would take.*by='graph'"):
        gsl.add_groups(fit, by="pair")
    assert set(groups_of(fit.idata)) == before
    monkeypatch.setattr("gslbnn_stan.kinds.logits.MEMORY_LIMIT", 9100)
    with pytest.raises(gsl.InputError, match="at most draws=100"):
        gsl.posterior_check(fit)
