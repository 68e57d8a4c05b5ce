from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.studies.presence import Likelihoods, Ratios

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")


@pytest.fixture(scope="module")
def fit(simulate):
    return gsl.Model(simulate.two_groups(9, 6, 16)[0], depth=30).fit(seed=1)


@pytest.fixture(scope="module")
def sample(simulate):
    return simulate.two_groups(0, 40, 16, swapped=6)


@pytest.fixture(scope="module")
def study(fit, sample):
    return gsl.study(fit, sample[0], subjects=sample[1], contrast="group")


@pytest.mark.parametrize(("mean", "concentration"), [(0.1, 0.3), (0.4, 6)])
def test_the_grid_agrees_with_quadrature(mean, concentration):
    ratios = np.array([3.0, -2, 1.5, 4, -0.5, 2])
    # The one pair that is absent has so large a ratio that a leaning null explains nothing.
    logs, pairs = [np.array([ratio, 30]) for ratio in ratios], [np.array([0, 1])] * 6
    found = Ratios((0, 1, 2), pairs, logs, [np.array([0, 1])] * 6)
    grid = Likelihoods.of(found, [np.arange(3), np.arange(3, 6)])
    draws = {"mean_prevalence": mean, "concentration": concentration, "share_differing": 0.2}
    shared, own = grid.posterior({name: np.array([value]) for name, value in draws.items()})
    prior = stats.beta(mean * concentration, (1 - mean) * concentration)

    def integral(part, power=0):
        def at(level):
            return (p := prior.ppf(level)) ** power * np.prod(1 + p * np.expm1(part))

        return integrate.quad(at, 0, 1, limit=200)[0]

    same, apart = 0.8 * integral(ratios), 0.2 * integral(ratios[:3]) * integral(ratios[3:])
    assert own[0][0].sum() == pytest.approx(apart / (same + apart), rel=0.02)
    first = 0.8 * integral(ratios, 1) + 0.2 * integral(ratios[:3], 1) * integral(ratios[3:])
    assert grid.mean(shared + own[0])[0] == pytest.approx(first / (same + apart), abs=0.005)


def test_the_contrast_finds_the_pairs_that_differ_and_pooling_helps(study, sample):
    data, _, differs = sample
    assert study.diagnose().converged
    assert study.selected[differs].sum() >= 5
    assert study.selected[~differs].sum() <= 1
    found = differs & (study.selected == 1)
    by_group = data.labels.reshape(20, 2, -1).mean(axis=0)
    np.testing.assert_allclose(
        study.difference[found], (by_group[1] - by_group[0])[found], atol=0.3
    )
    assert np.abs(study.prevalence - by_group.mean(axis=0)).mean() < 0.06
    assert study.prediction.score()["nll_per_pair"] < 0.8 * study.alone.score()["nll_per_pair"]
    assert len(gsl.sample_graphs(study.prediction, 0, draws=3, seed=1)) == 3


def test_shuffled_groups_select_nothing(fit, sample):
    table = sample[1].assign(group=np.resize(list("aabb"), 40))
    assert not gsl.study(fit, sample[0], subjects=table, contrast="group").selected.any()


def test_a_small_bias_that_all_subjects_share_is_no_population_edge():
    rng, effects = np.random.default_rng(0), np.repeat([3.0, 1.55, 0], [20, 1, 169])
    noise = rng.normal(size=(200, 190))
    z = effects + noise - noise.mean(axis=0)
    absent = [(effects < 3) / 170] * 200
    ratios = Ratios(tuple(range(20)), [np.arange(190)] * 200, list(3 * z - 4.5), absent)
    grid = Likelihoods.of(ratios, [np.arange(200)])
    draws = {"mean_prevalence": np.array([0.1]), "concentration": np.array([0.3])}
    prevalence = grid.mean(grid.posterior(draws)[0])
    # Taken as independent, that pair's ratios would give it a prevalence over a half.
    alone = np.log1p(np.outer(np.expm1(3 * z[:, 20] - 4.5), np.linspace(0, 1, 101))).sum(axis=0)
    assert alone.argmax() > 50
    assert prevalence[:20].min() > 0.8
    assert prevalence[20:].max() < 0.45


def test_without_labels_noise_has_no_population_edge_and_a_shared_graph_is_found(simulate):
    signals, labels = simulate.graphical_model(0, 12, 3, 20 * 150)
    noise = np.random.default_rng(0).normal(size=signals.shape)
    real, nothing = (
        gsl.study(gsl.Model.without_labels(data).fit(method="laplace", seed=1), draws=200)
        for data in (gsl.GraphData.from_signals(np.split(each, 20)) for each in (signals, noise))
    )
    assert nothing.prevalence.max() < 0.5
    assert nothing.prevalence.mean() < 0.02
    assert real.prevalence[labels == 0].max() < 0.5
    assert (real.prevalence[labels == 1] > 0.5).mean() > 0.8


@pytest.mark.parametrize("spread", [0, 0.12])
def test_prevalence_is_the_share_of_subjects_with_the_edge_however_short_they_are(designs, spread):
    rng = np.random.default_rng(0)
    base = designs.network(rng, 10, 2)
    weak = np.flatnonzero(base == 0)[0]
    own = rng.normal(0.15, spread, 80)
    strengths = base + np.outer(own, np.arange(45) == weak)
    data = gsl.GraphData.from_signals(
        [designs.signals(s, rng.normal(size=(50, 10))) for s in strengths]
    )
    study = gsl.study(gsl.Model.without_labels(data[:5]).fit(seed=1), data)
    assert study.probability[weak] > 0.99
    assert study.prevalence[weak] == pytest.approx(np.mean(own > 0), abs=0.15)
    assert (study.prevalence <= study.probability + 0.01).all()


def test_nodes_match_by_name_and_a_missing_one_is_unobserved(fit, sample):
    frames = [pd.DataFrame(graph.signals).add_prefix("n") for graph in sample[0][:6]]
    changed = [frames[0], frames[1].iloc[:, ::-1], *frames[2:]]
    studies = [
        gsl.study(fit, gsl.GraphData.from_signals(tables, metric="partial-correlation"))
        for tables in (frames, changed, [frames[0].drop(columns="n15"), *frames[1:]])
    ]
    assert studies[0].nodes == studies[2].nodes
    np.testing.assert_allclose(studies[0].prevalence, studies[1].prevalence, atol=0.02)
    assert np.abs(studies[0].prevalence - studies[2].prevalence).mean() < 0.03


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "no row, or several, for '0'"),
        (lambda table: table.assign(group=["a"] + ["b"] * 39), "has one subject"),
        (lambda table: table.assign(group=np.resize(list("abc"), 40)), "needs two levels"),
        (lambda table: table.drop(columns="graph"), "--subject-column"),
        (lambda table: table.rename(columns={"group": "groups"}), "did you mean 'groups'"),
    ],
)
def test_a_faulty_table_of_subjects_is_refused(fit, sample, change, message):
    with pytest.raises(gsl.InputError, match=message):
        gsl.study(fit, sample[0], subjects=change(sample[1]), contrast="group")


def test_the_command_writes_what_python_gives(fit, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    np.save("x.npy", [graph.signals for graph in sample[0]])
    sample[1].replace({"a": "<i>a"}).to_csv("subjects.csv", index=False, sep=";")
    words = "study fit.nc --signals x.npy --subjects subjects.csv --contrast group -o pairs.csv"
    assert main(f"{words} --per-graph each.csv --report study.html".split()) == 0
    pairs = pd.read_csv("pairs.csv")
    data = gsl.GraphData.from_signals("x.npy", metric="partial-correlation")
    study = gsl.study(fit, data, subjects=sample[1], contrast="group")
    assert list(pairs)[:5] == [
        "source",
        "target",
        "prevalence",
        "prevalence_low",
        "prevalence_high",
    ]
    np.testing.assert_allclose(pairs, study.to_frame().astype(float), atol=1e-9)
    np.testing.assert_allclose(pd.read_csv("each.csv")["probability"], study.prediction.probability)
    assert "20 of &lt;i&gt;a" in (tmp_path / "study.html").read_text()


def test_resampled_intervals_from_two_halves_meet(fit, sample, simulate):
    signals = simulate.recording(sample[0].graphs[0].labels, 16, 600, np.random.default_rng(0))
    without, default, resampled = (
        simulate.disjoint_share(fit, signals, count, metric="partial-correlation")
        for count in (0, None, 100)
    )
    assert max(default, resampled) < 0.1 < 0.3 < without
    with pytest.raises(gsl.InputError, match="needs the signals"):
        fit.predict(replace(sample[0][0], preprocessing=None), resample=20)
