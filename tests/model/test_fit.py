from dataclasses import replace

import numpy as np
import pytest
from helpers import shared_file

import gslbnn_stan as gsl
from gslbnn_stan.sampling.diagnosis import diagnose
from gslbnn_stan.support.arviz_compat import arviz, is_legacy


def test_idata_is_arvizs_own_container(small_fit):
    assert type(small_fit.idata).__name__ == ("InferenceData" if is_legacy() else "DataTree")
    assert list(small_fit.idata.posterior.data_vars) == ["theta", "delta", "b"]
    theirs = arviz().summary(small_fit.idata, round_to=8)
    for column in ("mean", "sd", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(small_fit.summary()[column], theirs[column].astype(float), 1e-3)


def test_a_seed_fixes_the_draws_whatever_the_cores_and_the_progress_bar(small, small_fit, capfd):
    again = gsl.Model(small[0][:], depth=60, varying=False).fit(seed=1, cores=1, progress=True)
    np.testing.assert_array_equal(again.draws.theta, small_fit.draws.theta)
    assert len(set(again.draws.theta[::1000])) == 4
    printed = capfd.readouterr()
    assert "Sampling" in printed.err
    assert not printed.out


def test_a_fit_makes_no_log_noise_and_records_its_seed(small, small_fit, capfd, caplog):
    model = gsl.Model(small[0], varying=False, prior=small_fit.prior, depth=60)
    fit = model.fit(method="laplace")
    assert tuple(capfd.readouterr()) == ("", "")
    assert not [record for record in caplog.records if record.name == "cmdstanpy"]
    repeated = model.fit(method="laplace", seed=fit.settings.seed)
    np.testing.assert_array_equal(repeated.draws.b, fit.draws.b)


def test_too_short_a_run_fails_the_verdict_in_plain_words(small):
    with pytest.warns(gsl.GslWarning):
        diagnosis = (
            gsl.Model(small[0], varying=False, depth=60)
            .fit(seed=1, chains=1, warmup=30, draws=40)
            .diagnose()
        )
    assert not diagnosis
    assert "Not converged" in str(diagnosis)
    assert "Run more draws" in str(diagnosis)


@pytest.mark.parametrize(
    ("statistic", "spoil", "message"),
    [
        ("diverging", lambda values: values | (values.draw == 3), "4 of 4000 transitions diverged"),
        ("tree_depth", lambda values: values + 10, "tree depth limit"),
        ("energy", lambda values: values + values.draw, "E-BFMI"),
        ("r_hat", lambda values: values + 0.02, "chains disagree"),
        ("r_hat", lambda values: values * [1, np.nan, 1], "chains disagree"),
        ("ess_tail", lambda values: values / 100, "effective sample size"),
    ],
)
def test_each_diagnostic_can_fail_the_verdict(small_fit, statistic, spoil, message):
    assert small_fit.diagnose().converged
    summary, statistics = small_fit.summary(), small_fit._groups["sample_stats"].copy()
    holder = summary if statistic in summary else statistics
    holder[statistic] = spoil(holder[statistic])
    (problem,) = diagnose(summary, statistics, small_fit.settings, small_fit.audit).problems
    assert message in problem


@pytest.mark.parametrize(
    ("adapt_delta", "advice"), [(0.8, "to 0.99,"), (0.99, "to 0.999,"), (0.999, "already 0.999")]
)
def test_the_advice_on_divergences_goes_beyond_what_was_tried(small_fit, adapt_delta, advice):
    statistics = small_fit._groups["sample_stats"].copy()
    statistics["diverging"] = statistics["diverging"] | (statistics.draw == 3)
    settings = replace(small_fit.settings, adapt_delta=adapt_delta)
    (problem,) = diagnose(small_fit.summary(), statistics, settings, small_fit.audit).problems
    assert advice in problem


@pytest.mark.parametrize("method", ["pathfinder", "advi", "laplace"])
@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_approximations_report_pareto_k_and_no_r_hat(small, small_fit, method):
    fit = gsl.Model(small[0], varying=False, depth=60).fit(method=method, draws=1000, seed=1)
    assert fit.idata.posterior["theta"].shape == (1, 1000)
    assert "r_hat" not in fit.summary()
    assert np.isfinite(fit.diagnose().measures["pareto_k"])
    shift = (fit.summary()["median"] - small_fit.summary()["median"]) / small_fit.summary()["sd"]
    assert shift.abs().max() < 0.7
    np.testing.assert_allclose(fit.summary()["sd"], small_fit.summary()["sd"], rtol=0.2)
    for k, converged in ((0.5, True), (0.9, False)):
        audit = replace(fit.audit, pareto_k=k)
        assert diagnose(fit.summary(), None, fit.settings, audit).converged is converged


def test_pareto_k_tells_light_from_heavy_tails():
    from gslbnn_stan.support.arviz_compat import smooth_log_weights

    exponential = np.random.default_rng(0).exponential(size=20_000)
    for k in (0.2, 0.9):
        log_weights, found = smooth_log_weights(k * exponential)
        assert found == pytest.approx(k, abs=0.15)
        assert np.corrcoef(log_weights, exponential)[0, 1] > 0.99


def test_map_is_the_mode_and_has_no_intervals(small):
    model = gsl.Model(small[0], varying=False, depth=60)
    fit = model.fit(method="map", seed=1)
    assert list(fit.summary()) == ["mean"]
    prediction = fit.predict(small[1])
    assert np.isnan([prediction.probability_sd, prediction.probability_low]).all()
    best = model.kind.marginal.best
    np.testing.assert_allclose(
        np.log(fit.summary()["mean"]), [best.log_theta, *best.mode], atol=0.15
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "laplace", "chains": 2}, "chains does not apply to the method laplace"),
        ({"method": "map", "draws": 100}, "draws does not apply"),
        ({"method": "nutz"}, "Did you mean 'nuts'"),
        ({"seed": -1}, "seed must be"),
        ({"adapt_delta": 1}, "below 1"),
        ({"chains": 2.5}, "whole number"),
        ({"cores": 0}, "cores must be"),
    ],
)
def test_bad_options_are_refused(small, small_fit, options, message):
    with pytest.raises(gsl.InputError, match=message):
        gsl.Model(small[0], varying=False, prior=small_fit.prior).fit(**options)


@pytest.mark.parametrize(
    "options", [{"depth": 0}, {"layers": "fast"}, {"prior": "paper"}, {"covariates": "all"}]
)
def test_bad_models_are_refused(small, options):
    with pytest.raises(gsl.InputError):
        gsl.Model(small[0], varying=False, **options)


@pytest.mark.parametrize("label", [0, 1, np.nan])
def test_labels_of_one_kind_are_refused(small, label):
    with pytest.raises(gsl.InputError):
        gsl.Model(small[0].with_labels(np.full(len(small[0].labels), label)))


def separable():
    groups = np.repeat([0, 1, 2], 5)
    signals = np.random.default_rng(0).normal(size=(200, 18))
    return gsl.GraphData.from_signals(signals[:, :15] + 3 * signals[:, 15 + groups], groups=groups)


def test_narrower_priors_make_a_fit_to_separable_labels_converge():
    wide = gsl.Model(separable()).prior
    prior = replace(wide, delta=replace(wide.delta, sigma=0.5), b=replace(wide.b, sigma=0.5))
    with pytest.warns(gsl.GslWarning, match="separable"):
        assert gsl.Model(separable(), prior=prior).fit(seed=1).diagnose().converged


def test_separable_labels_fit_with_a_warning():
    with pytest.warns(gsl.GslWarning, match="separable.*set by the prior"):
        fit = gsl.Model(separable()).fit(seed=1)
    assert fit.diagnose().converged
    assert fit.predict().score()["error"] == 0


def test_inverted_labels_are_refused_before_any_sampling(small):
    with pytest.raises(gsl.InputError, match="Check that 1 means an edge"):
        gsl.Model(small[0].with_labels(1 - small[0].labels), covariates="auto")


@pytest.mark.parametrize("case", [pytest.param("chickenpox", marks=pytest.mark.slow), "shuffled"])
def test_distances_without_signal_fit_with_a_warning(small, case):
    if case == "shuffled":
        data = small[0].with_labels(np.random.default_rng(0).permutation(small[0].labels))
    else:
        signals, edges = (shared_file(f"data/chickenpox/{n}.csv") for n in ("signals", "edges"))
        data = gsl.GraphData.from_signals(signals, edges=edges, metric="correlation")
    with pytest.warns(gsl.GslWarning, match="no better than the base rate"):
        fit = gsl.Model(data, varying=False).fit(seed=1)
    assert fit.diagnose().converged
    assert np.abs(fit.predict().probability - data.labels.mean()).mean() < 0.05


def test_layers_that_limit_the_fit_are_reported_and_accelerating_helps():
    data = gsl.simulate_graphs(nodes=200, radius=0.125, seed=1)
    with pytest.warns(gsl.GslWarning, match="--layers accelerated"):
        plain = gsl.Model(data, depth=60, layers="plain").fit(method="map", seed=1)
    accelerated = gsl.Model(data, depth=60).fit(method="map", seed=1)
    assert accelerated.specification.layers == "accelerated"
    assert gsl.Model(data, depth=60, prior=gsl.Prior.paper()).specification.layers == "plain"
    assert not accelerated.diagnose().warnings
    losses = [fit.predict().score()["nll_per_pair"] for fit in (plain, accelerated)]
    assert losses[1] < 0.85 * losses[0]
