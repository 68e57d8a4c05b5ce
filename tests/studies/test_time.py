"""Lagged networks, the order of rows, and change points."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import comb, logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import average_precision_score

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.signals.evidence import evidence_in, with_evidence
from gslbnn_stan.signals.lags import following_rows, with_past, without_stuck
from gslbnn_stan.workflow.changes import cut_into_windows, find_changes
from gslbnn_stan.workflow.estimates import Estimates, estimate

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
        ([f"{day}/03/2024" for day in range(1, 31)] * 2, "start with the year"),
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
    values = np.random.default_rng(0).normal(
        0, 0.02, (windows, 11)
    )  # Calm, so no variance is raised.
    values[2:, :2] += 0.14
    ones, pooled = np.ones(11), values.mean(axis=0)
    changes = find_changes(
        [Estimates(values, variance * np.eye(windows), ones, pooled, ones > 0, ones)]
    )
    patterns, logs = np.array(list(product([0, 1], repeat=windows - 1))), []
    for cuts in patterns:
        by_pair = []
        for own in patterns[(patterns <= cuts).all(axis=1)]:
            stretch = np.r_[0, own.cumsum()]
            covariance = variance * np.eye(windows) + 0.17**2 * (stretch[:, None] == stretch)
            prior = np.log(0.3) * own.sum() + np.log(0.7) * (cuts - own).sum()
            # Each change is judged given the mean: the density of a zero mean is divided out.
            prior -= np.log(np.sum(1 / (0.17**2 + variance / np.bincount(stretch)))) / 2
            by_pair.append(
                prior + multivariate_normal(cov=covariance).logpdf((values - pooled).T[:10])
            )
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


@pytest.mark.parametrize(("rows", "nodes"), [(20, 15), (40, 40)])
def test_short_windows_show_no_change_where_there_is_none(rows, nodes, designs):
    rng, found = np.random.default_rng(0), []
    for _ in range(6):
        values = designs.signals(designs.network(rng, nodes), rng.normal(size=(200, nodes)))
        found.append(find_changes(estimate(cut_into_windows(read(values), rows), 0, None)))
    assert max(changes.log_bayes_factor for changes in found) < 1
