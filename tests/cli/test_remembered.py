"""What a fit takes for granted of new data, and of what the user has changed."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import rescaled

import gslbnn_stan as gsl
from gslbnn_stan.batch.store import summary_frame
from gslbnn_stan.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")


@pytest.mark.parametrize("factor", [0.5, 0.7, 0.85, 1, 1.4])
def test_the_false_discovery_rate_holds_in_other_units(geometric, geometric_fit, factor):
    truth = rescaled(geometric[1], factor)
    prediction = geometric_fit.predict(truth.with_labels(np.nan * truth.labels), draws=100)
    chosen = gsl.select_edges(prediction, fdr=0.1)
    assert 1 - truth.labels[chosen].mean() < 0.12
    assert chosen[truth.labels == 1].mean() > 0.85


def test_without_labels_groups_are_only_communities(simulate):
    signals = simulate.graphical_model(0, 6, 2, 200)[0]
    data = gsl.GraphData.from_signals(signals, groups=list("aaabbb"))
    prediction = gsl.Model.without_labels(data).fit(seed=1).predict(data)
    assert "label" not in prediction.to_frame()
    assert "bridge_strength" in set(prediction.centrality["measure"])
    with pytest.raises(gsl.InputError, match="only name communities"):
        prediction.score()


def test_a_metric_is_refused_without_labels(capsys):
    words = "fit --signals x.csv --no-labels --metric correlation -o fit.nc"
    assert main(words.split()) == 2
    assert "--metric does not apply" in capsys.readouterr().err


@pytest.mark.parametrize("is_edited", [False, True])
def test_only_an_unedited_prior_is_calibrated_again_for_better_layers(is_edited):
    data = gsl.simulate_graphs(graphs=1, nodes=200, radius=0.125, seed=1)
    prior = gsl.calibrate_prior(data, degree=(5, 15), depth=60)
    if is_edited:
        prior = replace(prior, theta=gsl.LogNormal(prior.theta.mu, 0.7))
    model = gsl.Model(data, prior=prior, depth=60)
    assert model.specification.layers == "accelerated"
    assert (model.prior == prior) == is_edited


def test_a_prior_that_was_edited_in_an_exports_data_is_not_ignored(small, small_fit, tmp_path):
    file = gsl.export_stan(small_fit, tmp_path) / "data.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"prior_theta": [0, 0.1]}))
    model = gsl.Model(small[0], depth=60, varying=False, stan_file=tmp_path / "model.stan")
    with pytest.raises(gsl.InputError, match="edited to give prior_theta"):
        model.fit()


def test_a_belief_does_not_make_up_for_few_observations(small_fit):
    large = gsl.simulate_graphs(nodes=80, radius=0.2, observations=40, seed=1)
    with pytest.raises(gsl.InputError, match=r"fewer observations per node.*--extrapolate"):
        small_fit.predict(large, degree=(6, 10))
    accepted = small_fit.predict(large, degree=(6, 10), extrapolate=True, draws=50)
    assert 6 < accepted.probability.mean() * 79 < 10


def test_a_fit_to_distances_refuses_signals(small, geometric_fit):
    with pytest.raises(gsl.InputError, match="ready-made distances"):
        geometric_fit.predict(small[1])


def test_a_noisier_group_stops_a_contrast_of_presence(designs):
    one = designs.groups(1)
    rng = np.random.default_rng(0)
    noise = 0.7 * (one.subjects["group"] == "b")
    signals = [
        g.signals + rng.normal(0, sd, (150, 20)) for g, sd in zip(one.data, noise, strict=True)
    ]
    data = gsl.GraphData.from_signals(signals, metric="partial-correlation")
    data = gsl.GraphData.from_pairs([graph.distances for graph in data])
    labels = designs.network(np.random.default_rng(1), 20, 4, 0.8) != 0
    fit = gsl.Model(data[:3].with_labels(np.tile(labels, 3)), depth=30, varying=False).fit(seed=1)
    with pytest.raises(gsl.InputError, match="as clearly as the other"):
        gsl.study(fit, data, subjects=one.subjects, contrast="group")


def test_a_batch_summary_has_its_own_models_parameters():
    frame = summary_frame([{"job": "a", "edge_share_mean": 0.1, "elpd": 1.0}])
    assert [name for name in frame if name.endswith("_mean")] == ["edge_share_mean"]
