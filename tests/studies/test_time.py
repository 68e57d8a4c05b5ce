"""Lagged networks, the order of rows, and change points."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import shared_file
from scipy.special import comb, logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import average_precision_score

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.signals.evidence import evidence_in, with_evidence
from gslbnn_stan.signals.lags import following_rows, with_past, without_stuck
from gslbnn_stan.studies.changes import weigh_changes
from gslbnn_stan.studies.windows import cut_into_windows

BETWEEN = ~np.eye(10, dtype=bool)
read = gsl.GraphData.from_signals


@pytest.fixture(scope="module")
def truth(designs):
    rng = np.random.default_rng(0)
    return designs.transitions(rng, 10), designs.network(rng, 10, 2)


@pytest.fixture(scope="module")
def series(designs, truth):
    return designs.autoregression(np.random.default_rng(1), *truth, 1500)


@pytest.fixture(scope="module")
def fit(series):
    return gsl.Model.without_labels(read(series), lags=1).fit(seed=1)


def test_lagged_effects_run_from_cause_to_effect(fit, truth):
    prediction, (effects, strengths) = fit.predict(), truth
    lagged = prediction.lagged
    assert fit.diagnose()
    true = effects[lagged["target"].astype(int), lagged["source"].astype(int)]
    assert lagged["selected"][true != 0].all()
    assert lagged["selected"][true == 0].sum() <= 2
    assert np.corrcoef(lagged["strength"], true)[0, 1] > 0.95
    np.testing.assert_allclose(prediction.strength, strengths, atol=0.08)


def test_the_commands_and_the_saved_fit_give_the_same(fit, series, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    np.save("x.npy", series)
    assert (
        main(["predict", "fit.nc", "--signals", "x.npy", "--lagged", "l.csv", "-o", "e.csv"]) == 0
    )
    for table in (pd.read_csv("l.csv"), gsl.load_fit("fit.nc").predict().lagged):
        np.testing.assert_allclose(table["strength"], fit.predict().lagged["strength"], atol=1e-9)
    arrows = [a for a in gsl.plot_lagged(fit.predict())[0].texts if getattr(a, "arrow_patch", None)]
    assert len(arrows) == fit.predict().lagged.query("source != target")["selected"].sum()


def test_a_fit_without_lags_says_that_they_are_needed(designs, truth):
    series = designs.autoregression(np.random.default_rng(2), truth[0], 0 * truth[1], 800)
    with pytest.warns(gsl.GslWarning, match="mostly lagged"):
        gsl.Model.without_labels(read(series)).fit(seed=1)


def test_trends_and_stuck_stretches_are_no_effects():
    noise = np.random.default_rng(0).normal(size=(300, 10)) + np.linspace(0, 3, 300)[:, None]
    noise[100:140, :4] = 5
    [evidence] = evidence_in(with_evidence(read(noise, trust="codes"), lags=2))
    assert np.abs(evidence.lagged[0] / evidence.lagged[1]).max() < 3.7
    assert np.isnan(without_stuck(noise)).sum() == 160


def lagged_pairs(prediction):
    chosen = prediction.lagged.query("source != target and selected == 1")
    return chosen[["source", "target"]].to_numpy().tolist()


@pytest.mark.parametrize("seed", range(2))
def test_slow_series_with_measurement_noise_have_no_lagged_effect(designs, seed):
    model = gsl.Model.without_labels(read(designs.slow_with_noise(seed)), lags=1)
    assert not lagged_pairs(model.fit(seed=1).predict())


@pytest.mark.parametrize("period", [7, 12, 52.18])
def test_a_shared_cycle_is_no_effect(period):
    rng = np.random.default_rng(0)
    phases = 2 * np.pi * np.arange(400)[:, None] / period + rng.uniform(0, 6, 6)
    values = 2 * np.sin(phases) + np.sin(2 * phases) + rng.normal(size=phases.shape)
    [evidence] = evidence_in(with_evidence(read(values), lags=1))
    assert np.abs(evidence.lagged[0] / evidence.lagged[1]).max() < 3.5
    assert np.abs(evidence.z).max() < 3.5


def test_centred_rows_keep_their_lagged_effects_and_gain_no_edge():
    data = read(shared_file("inputs/centred-lags-crash/eeg.csv"), transforms="center")
    prediction = gsl.Model.without_labels(data, lags=1).fit(seed=1).predict()
    assert lagged_pairs(prediction) == [["A", "B"], ["C", "D"], ["E", "F"]]
    assert prediction.probability.max() < 0.5


def test_another_number_of_lags_is_not_answered_from_the_last(series):
    [evidence] = evidence_in(with_evidence(with_evidence(read(series), lags=1), lags=2))
    assert evidence.lagged.shape == (2, 2, 10, 10)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_short_diaries_keep_their_persistence_and_lend_the_means_no_edge(fit):
    data = read(shared_file("inputs/short-diaries/diaries.csv"), by="subject", time=["day", "beep"])
    study = gsl.study(fit, data)
    assert study.lagged.query("source == target").eval("strength_low < 0.4 < strength_high").all()
    assert study.probability[0] > 0.99
    assert study.between.probability.max() < 0.5


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_a_node_that_never_varies_in_a_person_still_has_its_mean(designs):
    rng = np.random.default_rng(0)
    means = designs.signals(np.eye(1, 10)[0] * 0.7, rng.normal(size=(60, 5)))
    tables = 3 * means[:, None] + rng.normal(size=(60, 20, 5))
    tables[1:, :, 0] = 3 * means[1:, :1]
    data = read([pd.DataFrame(each, columns=list("vwxyz")) for each in tables], drop_empty=True)
    study = gsl.study(gsl.Model.without_labels(data[:3]).fit(seed=1), data)
    assert study.between.strength[0] == pytest.approx(0.7, abs=0.15)


def test_a_constant_window_or_person_is_left_out(series):
    values = series[:300].copy()
    values[100:200] = 1
    table = pd.DataFrame(values).add_prefix("v").assign(who=np.repeat(list("abc"), 100))
    assert [graph.name for graph in read(table, by="who", trust="codes")] == ["a", "c"]
    assert [graph.name for graph in cut_into_windows(read(values, trust="codes"), 100)] == [
        "0",
        "200",
    ]


def test_a_panel_of_few_waves_is_told_what_it_can_give(series):
    table = pd.DataFrame(series[:200]).add_prefix("v")
    table = table.assign(subject=np.arange(200) // 4, wave=np.arange(200) % 4)
    with pytest.raises(gsl.InputError, match=r"--by wave --drop subject.*'C.subject.' --drop wave"):
        read(table, by="subject", time="wave")
    assert len(read(table, by="wave", drop="subject")) == 4
    assert read(table, adjust="C(subject)", drop="wave").sizes == [10]


def test_no_lag_crosses_a_night_or_a_gap():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(12, 3)), columns=list("xyz"))
    table = table.assign(x=np.arange(12.0) ** 1.1, day=np.arange(12) // 4, beep=np.arange(12) % 4)
    messy = pd.concat([table.drop(index=6), table[1:2]]).sample(frac=1, random_state=0)
    [graph] = read(messy, time=["day", "beep"], keep="x")
    rows = following_rows(~np.isnan(graph.signals), 1)
    pairs = with_past(graph.signals, rows, 1)[:, [3, 0]] ** (1 / 1.1)
    np.testing.assert_allclose(pairs, [[0, 1], [1, 2], [2, 3], [4, 5], [8, 9], [9, 10], [10, 11]])


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (np.arange(60) % 4, "repeat an earlier"),
        (np.random.default_rng(0).lognormal(3, 2, 60).cumsum(), "too unevenly spaced"),
        ([f"{day}/03/2024" for day in range(1, 61)], "'32/03/2024', not a time"),
    ],
)
def test_times_that_give_no_order_are_refused(times, message):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("xyz"))
    with pytest.raises(gsl.InputError, match=message):
        read(table.assign(when=times), time="when")


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_a_population_of_short_diaries(fit, designs, truth):
    data = designs.diaries(np.random.default_rng(3), *truth, people=30)
    subjects = {"graph": range(30), "arm": list("ab") * 15}
    study = gsl.study(fit, data, subjects=subjects, formula="~ arm")
    lagged = study.lagged.query("source != target")
    assert average_precision_score(truth[0][BETWEEN] != 0, lagged["probability"]) > 0.9
    assert average_precision_score(truth[1] != 0, study.probability) > 0.9
    assert study.effects["selected"].sum() == 0
    assert set(study.effects["lag"]) == {0, 1}
    own = study.per_graph_lagged.groupby(["target", "source"], sort=False)["strength"].mean()
    np.testing.assert_allclose(own, study.lagged["strength"], atol=0.04)
    assert len(study.between.probability) == 45


def test_change_points_match_a_sum_over_everything():
    windows, variance = 3, 0.01
    values = np.random.default_rng(0).normal(0, 0.07, (windows, 10))
    values[2:, :2] += 0.14
    pooled = values.mean(axis=0)
    changes = weigh_changes(values - pooled, np.full(values.shape, 1 / variance))
    patterns, logs = np.array(list(product([0, 1], repeat=windows - 1))), []
    for cuts in patterns:
        by_pair = []
        for own in patterns[(patterns <= cuts).all(axis=1)]:
            stretch = np.r_[0, own.cumsum()]
            covariance = variance * np.eye(windows) + 0.17**2 * (stretch[:, None] == stretch)
            prior = np.log(0.3) * own.sum() + np.log(0.7) * (cuts - own).sum()
            # Each change is judged given the mean: the density of a zero mean is divided out.
            prior -= np.log(np.sum(1 / (0.17**2 + variance / np.bincount(stretch)))) / 2
            by_pair.append(prior + multivariate_normal(cov=covariance).logpdf((values - pooled).T))
        logs.append(
            logsumexp(by_pair, axis=0).sum() - np.log(2 ** cuts.sum() * comb(2, cuts.sum()))
        )
    np.testing.assert_allclose(
        changes.probability[1:], np.exp(logs - logsumexp(logs)) @ patterns, atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.parametrize(("count", "kind"), [(1, "white"), (0, "rescaled")])
def test_a_change_of_network_is_found_and_one_of_variance_is_not(
    count, kind, designs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    values, cuts = designs.changing(0, count, kind, nodes=10)
    days = pd.date_range("2000-01-01", periods=3000, name="date")
    pd.DataFrame(values, days).add_prefix("v").to_csv("x.csv")
    assert main(["fit", "--signals", "x.csv", "--no-labels", "--seed", "1", "-o", "fit.nc"]) == 0
    outputs = "--change-points c.csv --effects f.csv --report r.html -o p.csv"
    assert main(f"study fit.nc --signals x.csv --window 100 {outputs}".split()) == 0
    found = pd.read_csv("c.csv").query("probability > 0.5")
    assert found["row"].tolist() == (100 * cuts).tolist()
    assert found["time"].tolist() == days[100 * cuts].strftime("%Y-%m-%d").tolist()
    assert pd.read_csv("f.csv")["selected"].sum() == pytest.approx(6 * count, abs=1)
    assert "Over time" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("seed", range(2))
def test_both_ends_of_an_episode_are_found(designs, seed):
    assert designs.changes_in(designs.episode(seed)).likeliest == (5, 7)


@pytest.mark.parametrize(("rows", "nodes"), [(20, 15), (40, 40)])
def test_short_windows_show_no_change_where_there_is_none(rows, nodes, designs):
    rng, found = np.random.default_rng(0), []
    for _ in range(6):
        values = designs.signals(designs.network(rng, nodes), rng.normal(size=(200, nodes)))
        found.append(designs.changes_in(values, rows))
    assert max(changes.log_bayes_factor for changes in found) < 1
