import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_expit

import gslbnn_stan as gsl
from gslbnn_stan.checks.cross_validation import standard_error
from gslbnn_stan.support.arviz_compat import arviz, is_legacy, stacking_weights

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")


@pytest.mark.parametrize(("which", "by"), [("geometric_fit", "graph"), ("awkward_fit", "pair")])
def test_loo_matches_arviz_on_the_added_groups(which, by, request):
    fit = copy.copy(request.getfixturevalue(which))
    vars(fit).pop("idata", None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours = gsl.loo(fit, refits=0)
        theirs = arviz().loo(gsl.add_groups(fit, "log_likelihood"), pointwise=True)
    assert ours.by == by
    elpd = theirs.loo_i if is_legacy() else theirs.elpd_i
    np.testing.assert_allclose(ours.pointwise["elpd"], elpd, atol=0.005)
    # ArviZ 0.23 divides the variance by n, and ArviZ 1 by n - 1.
    correction = np.sqrt(len(elpd) / (len(elpd) - 1)) if is_legacy() else 1
    assert standard_error(ours.pointwise["elpd"].to_numpy()) == pytest.approx(
        theirs.se * correction, rel=0.001
    )
    smoothed = ours.pointwise["pareto_k"].notna().to_numpy()
    np.testing.assert_allclose(
        ours.pointwise["pareto_k"][smoothed], theirs.pareto_k.values[smoothed], atol=0.1
    )


def test_loo_by_graph_agrees_with_refits(geometric_fit):
    estimated, refitted = gsl.loo(geometric_fit), gsl.kfold(geometric_fit, folds=3)
    assert abs(estimated.elpd - refitted.elpd) < refitted.se / 3
    assert np.corrcoef(estimated.pointwise["elpd"], refitted.pointwise["elpd"])[0, 1] > 0.99


@pytest.mark.slow
def test_loo_by_pair_survives_saturated_pairs(geometric_fit):
    result = gsl.loo(geometric_fit, by="pair")
    assert np.isfinite(result.pointwise["elpd"]).all()
    assert not result.warnings
    assert 2 < result.pointwise["p"].sum() < 5
    steep = copy.copy(geometric_fit)
    steep.data, draws = steep.data[:2], steep.draws
    steep.draws = draws.including(delta=200 * draws.delta, b=200 * draws.b)
    assert (steep.predict().probability == 1).any()
    assert np.isfinite(gsl.loo(steep, by="pair").pointwise["elpd"]).all()


def test_loo_warns_when_one_graph_sways_the_posterior(small):
    data = small[0][:2]
    labels = data.labels.copy()
    labels[: data.offsets[1]] = np.random.default_rng(1).permutation(data.graphs[0].labels)
    fit = gsl.Model(data.with_labels(labels), depth=30).fit(seed=1, chains=1)
    with pytest.warns(gsl.GslWarning, match="Pareto k is above"):
        gsl.loo(fit)


@pytest.mark.parametrize("by", ["graph", "pair", "node"])
def test_kfold_matches_refits_by_hand(map_fit, exact_logits, by):
    data = map_fit.data
    result = gsl.kfold(map_fit, by=by, folds=2).pointwise
    pairs, first = data.pair_frame(), result[result["fold"] == 0]
    if by == "node":
        nodes = set(zip(first["graph"], first["node"], strict=True))
        rows = pairs.itertuples(index=False)
        share = np.array([((g, s) in nodes) / 2 + ((g, t) in nodes) / 2 for g, s, t in rows])
    else:
        share = (
            pairs["graph"].isin(first["graph"]) if by == "graph" else result["fold"] == 0
        ) * 1.0
    training = data.with_labels(np.where(share > 0, np.nan, data.labels))
    refit = gsl.Model(training, prior=map_fit.prior, depth=60).fit(method="map", seed=1)
    log_lik = log_expit((2 * data.labels - 1) * exact_logits(refit, [0])[0])
    assert first["elpd"].sum() == pytest.approx(log_lik @ share, abs=0.05)


def loo_by_node(fit):
    pairs = gsl.loo(fit).pointwise
    ends = [pairs.groupby(end, observed=False)["elpd"].sum() for end in ("source", "target")]
    return (ends[0] + ends[1])[list(fit.data.graphs[0].nodes)]


def test_kfold_by_node_with_unknown_labels_and_covariates(awkward_fit):
    result = gsl.kfold(awkward_fit, by="node", folds=6)
    assert result.pointwise["node"].tolist() == list(awkward_fit.data.graphs[0].nodes)
    assert result.elpd == pytest.approx(loo_by_node(awkward_fit).sum() / 2, rel=0.15)
    # A node's fold hides more labels than one, and each pair is scored from both ends.
    assert np.corrcoef(result.pointwise["elpd"], loo_by_node(awkward_fit))[0, 1] > 0.9


def test_what_cannot_be_cross_validated_is_refused(awkward_fit, map_fit):
    for tool in (gsl.loo, gsl.kfold):
        with pytest.raises(gsl.InputError, match="Only one graph"):
            tool(awkward_fit, by="graph")
    for tool in (gsl.loo, gsl.prior_sensitivity):
        with pytest.raises(gsl.InputError, match="map gives one point"):
            tool(map_fit)
    with pytest.raises(gsl.InputError, match="from 2 to 6"):
        gsl.kfold(map_fit, folds=7)
    one_edge = copy.copy(map_fit)
    one_edge.data = map_fit.data.with_labels(np.arange(len(map_fit.data.labels)) == 0)
    with pytest.raises(gsl.InputError, match="not of both kinds"):
        gsl.kfold(one_edge)


def test_compare_ranks_a_shallow_network_last(small_fit, pathfinder_fit, awkward_fit):
    shallow = gsl.Model(
        small_fit.data, varying=False, prior=small_fit.prior, depth=2, layers="plain"
    ).fit(seed=1, chains=1)
    by_pair = gsl.loo(small_fit, by="pair")
    table = gsl.compare({"shallow": shallow, "deep": by_pair, "approximate": pathfinder_fit})
    assert table.index[-1] == "shallow"
    assert table.loc["shallow", "elpd_diff"] == pytest.approx(np.ptp(table["elpd"]) * -1)
    assert table.loc["shallow", "weight"] < 0.4
    assert table.loc["approximate", "elpd"] == pytest.approx(by_pair.elpd, abs=1)
    with pytest.raises(gsl.InputError, match="different labels"):
        gsl.compare({"a": by_pair, "b": awkward_fit})
    with pytest.raises(gsl.InputError, match="one unit for all"):
        gsl.compare({"a": by_pair, "b": gsl.loo(small_fit, by="graph")})


def test_stacking_weights_survive_the_scores_of_whole_graphs():
    elpd = np.random.default_rng(1).normal(0, 1, (2, 40))
    best = minimize_scalar(lambda w: -np.log([w, 1 - w] @ np.exp(elpd)).sum(), bounds=(0, 1)).x
    np.testing.assert_allclose(stacking_weights(elpd - 5000), [best, 1 - best], atol=0.005)


def test_prior_sensitivity_flags_only_the_tight_prior(small_fit, pathfinder_fit, awkward_fit):
    for fit in (small_fit, pathfinder_fit):
        assert (gsl.prior_sensitivity(fit)["diagnosis"] == "robust").all()
    prior = replace(small_fit.prior, delta=(np.log(small_fit.draws.delta.mean()), 0.01))
    tight = gsl.Model(small_fit.data, varying=False, prior=prior, depth=60).fit(seed=1, chains=2)
    assert gsl.prior_sensitivity(tight).loc["delta", "diagnosis"] == "prior dominates"
    assert gsl.prior_sensitivity(awkward_fit).index.equals(awkward_fit.summary().index)


def test_depth_sensitivity(pathfinder_fit, map_fit):
    table = gsl.depth_sensitivity(pathfinder_fit, depths=[2], by="pair")
    assert table.index.tolist() == [2, 60]
    assert table.loc[2, "elpd_diff"] < 0 == table.loc[60, "elpd_diff"]
    assert table.loc[2, "layer_gap"] > table.loc[60, "layer_gap"]
    deep = gsl.Model(map_fit.data, prior=map_fit.prior, depth=90).fit(method="map", seed=1)
    change = np.abs(deep.predict().probability - map_fit.predict().probability).max()
    table = gsl.depth_sensitivity(map_fit, depths=[90])
    assert table.loc[90, "max_change"] == pytest.approx(change)
    assert "elpd" not in table
