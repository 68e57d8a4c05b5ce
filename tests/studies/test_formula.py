"""Regressions of every pair's strength on a design."""

import numpy as np
import pandas as pd
import pytest
from helpers import shared_file
from scipy import stats

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main
from gslbnn_stan.data.subjects import subject_table
from gslbnn_stan.sampling.build import builtin_program
from gslbnn_stan.sampling.run import log_density
from gslbnn_stan.studies.design import Design
from gslbnn_stan.studies.effects import SHARED, stan_data
from gslbnn_stan.studies.estimates import GraphEstimates, Pool
from gslbnn_stan.studies.regression import Regression

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")


@pytest.fixture(scope="module")
def fit(designs):
    return gsl.Model.without_labels(designs.study("two groups", 0, 12).data[:4]).fit(seed=1)


def run(fit, one):
    return gsl.study(fit, one.data, subjects=one.subjects, formula=one.formula)


@pytest.mark.parametrize("kind", ["three groups", "paired", "numeric", "two waves"])
def test_differences_are_found(kind, fit, designs):
    result = run(fit, one := designs.study(kind, 1, 12))
    last = result.effects[-66:]
    chosen = last["selected"].to_numpy() == 1
    assert result.diagnose()
    assert (chosen & one.differs).sum() >= max(4, (one.classical & one.differs).sum())
    assert (chosen & ~one.differs).sum() <= 2
    assert result.terms["log_bayes_factor"].iloc[-1] > 2
    assert result.terms["p_value"].iloc[-1] < 0.05
    assert result.terms["overall_effect"].iloc[-1] < 0


@pytest.mark.parametrize("kind", ["unequal lengths", "autocorrelated", "confounded"])
@pytest.mark.slow
def test_where_no_pair_differs_few_studies_find_anything(kind, designs):
    studies = (designs.study(kind, seed, 12) for seed in range(7))
    found = [designs.compared(one.data, one.subjects, one.formula) for one in studies]
    assert sum(each.effects(0.1)["selected"][-66:].any() for each in found) <= 1
    assert sum(each.p_values()[-1] < 0.05 for each in found) <= 1


def test_when_most_edges_weaken_it_is_those_that_are_selected(fit, designs):
    one = designs.groups(0, 0.8, (1, 1), (0, 0), rows=2000)
    result = run(fit, one)
    chosen = result.effects["selected"].to_numpy() == 1
    assert chosen[one.differs].mean() > 0.85
    assert one.differs[chosen].mean() > 0.85
    assert result.terms["p_value"].item() < 0.01
    assert result.terms["log_bayes_factor"].item() > 20
    textbook = np.diff([designs.partials(graph.signals) for graph in one.data], axis=0)[0]
    assert np.abs(result.effects["estimate"] - textbook)[one.differs].mean() < 0.015


def test_a_few_variable_subjects_do_not_differ_from_many_steady_ones(designs):
    studies = (designs.groups(seed, 0, (6, 30), (0.12, 0.02), nodes=12) for seed in range(8))
    found = [designs.compared(one.data, one.subjects, one.formula) for one in studies]
    assert sum(each.effects(0.1)["selected"].any() for each in found) <= 1
    assert sum(each.p_values()[0] < 0.05 for each in found) <= 1


def test_one_pair_in_two_groups_gets_welchs_standard_error():
    group = np.repeat([0, 1], [5, 12])
    values = np.random.default_rng(0).normal(0, 0.3 - 0.2 * group)[:, None]
    estimates = GraphEstimates(values, np.full(values.shape, 1e-6), np.array([True]))
    data = gsl.GraphData.from_pairs(np.random.default_rng(0).random((17, 3)))
    design = Design.of_contrast("group", {"group": list(map(str, group))}, data)
    found = Regression(estimates, design).contrast(np.array([0, 1]))
    welch = stats.ttest_ind(values[5:], values[:5], equal_var=False)
    assert found.estimate / found.standard_error == pytest.approx(welch.statistic, rel=1e-3)
    # Its degrees of freedom weigh the groups by their residuals, and Welch's by their means.
    assert found.freedom == pytest.approx(welch.df, rel=0.1)


def test_the_mean_network_and_each_groups_cover_their_truth(fit, designs):
    one = designs.groups(0, 0.5, nodes=12)
    base = designs.network(np.random.default_rng(0), 12, 4, 0.8)
    result = run(fit, one)
    tables = {"mean": result.to_frame()} | dict(list(result.networks.groupby("level")))
    for name, halved in (("a", 0), ("mean", 0.5), ("b", 1)):
        table = tables[name].assign(truth=base * (1 - halved * one.differs / 2))[base != 0]
        assert table.eval("strength_low <= truth <= strength_high").mean() > 0.85
    influence = result.centrality.query("level == 'population' and measure == 'expected_influence'")
    np.testing.assert_allclose(influence["mean"], result.to_matrix("strength").sum(), atol=1e-9)
    assert [ax.get_title() for ax in gsl.plot_groups(result)] == ["group = a", "group = b"]
    assert "flipping the signs" in result.methods


def test_sampling_variances_are_the_real_ones(designs):
    rng = np.random.default_rng(0)
    strengths = designs.network(rng, 8, 3)
    heavy = (
        designs.signals(strengths, rng.normal(size=(200, 8))) * rng.gamma(4, size=(200, 1))
        for _ in range(150)
    )
    pool = Pool(gsl.GraphData.from_signals(list(heavy)), 0, 0, as_counts=False)
    [found] = pool.estimates(pool.recordings)
    ratios = found.values.var(axis=0) / found.variances.mean(axis=0)
    assert ratios.mean() == pytest.approx(1, abs=0.08)


def test_numpy_mirrors_the_program(fit, designs):
    [term] = run(fit, designs.study("two samples", 0, 12)).comparison.terms.values()
    draws = np.random.default_rng(0).uniform(0.05, 0.9, (4, 5)) + np.c_[[0, 0, np.log(2), 0]]
    given = dict(zip(SHARED, draws[:, :, None], strict=True))
    found = log_density(builtin_program("effects"), stan_data([term]), given)
    expected = term.log_likelihood_ratio(dict(zip(SHARED, draws, strict=True)))
    expected += stats.beta.logpdf(draws[0], 1, 4) + stats.beta.logpdf(draws[1], 1, 15)
    expected += stats.norm.logpdf(draws[2], np.log(2), 1)
    jacobian = np.log((draws * (1 - draws))[[0, 1, 3]]).sum(axis=0) + np.log(draws[2] - np.log(2))
    assert min(np.ptp(found - expected), np.ptp(found - expected - jacobian)) < 1e-4


@pytest.fixture(scope="module")
def design_of():
    data = gsl.GraphData.from_signals(np.random.default_rng(0).normal(size=(6, 20, 4)))
    table = pd.DataFrame(
        {
            "graph": range(6),
            "arm": ["__import__('os').abort()", "=1+1"] * 3,
            "Age (years)": [20, 31, 25, 47, 52, 38],
            "site": list("xyxyxy"),
            "kind": ["Zinc", "iron", "Zinc", "iron", "iron", "Zinc"],
            "dose": [1, 2, None, 4, 5, 6],
            "weight": [60, 70, "?!", 80, 90, 75],
        }
    )
    return lambda formula: Design.from_formula(formula, subject_table(data, table, None), data)


def test_names_and_levels_stay_text(design_of):
    level = "ARM[T.=1+1]"
    assert design_of("~ ARM * `Age (years)`").terms == [
        level,
        "Age (years)",
        f"{level}:Age (years)",
    ]


@pytest.mark.parametrize("age", ["`Age (years)`", "log(`Age (years)`)"])
def test_a_factor_is_tested_at_the_mean_of_a_number(design_of, age):
    found, expected = (design_of(f"~ arm * {term}") for term in (age, f"center({age})"))
    np.testing.assert_allclose(found.matrix, expected.matrix, atol=1e-9)
    assert "center" not in "".join(found.terms)
    np.testing.assert_allclose(
        [v.row for v in found.levels], [[1, 0, 0, 0], [1, 1, 0, 0]], atol=1e-9
    )


def test_the_reference_level_does_not_depend_on_letter_case(design_of):
    assert design_of("~ kind").terms == ["kind[T.Zinc]"]


def test_labelled_arms_are_a_factor(fit):
    sav, clean = (
        gsl.GraphData.from_signals(shared_file(f"inputs/labelled-arms/{name}"), by="arm")
        for name in ("trial.sav", "clean.csv")
    )
    found, expected = (gsl.study(fit, data, formula="~ arm").effects for data in (sav, clean))
    pd.testing.assert_frame_equal(found, expected)
    assert (
        found.query("selected == 1")[["source", "target"]].to_numpy().tolist() == [["A", "B"]] * 2
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ arm + site", "site.* cannot be estimated"),
        ("~ arms", "no column 'arms' .did you mean 'arm'"),
        ("~ dose", "no dose for '2'"),
        ("~ weight", "among its numbers"),
        ("~ arm + (1|person)", "no column 'person'"),
        ("~ arm + (arm|site)", "at most one term"),
        ("~ 0 + arm", "needs its intercept"),
        ("~ I(open('x', 'w'))", "not allowed"),
        ("~ arm +", "Cannot use"),
        ("~ C(arm, Treatment('placebo'))", "Cannot use.*placebo"),
        ("~ I('`' + str(print(1)) + '`')", "not allowed"),
    ],
)
def test_a_faulty_design_is_refused(design_of, formula, message):
    with pytest.raises(gsl.InputError, match=message):
        design_of(formula)


@pytest.mark.parametrize("formula", ["~ group", "~ group + (1|person)"])
def test_the_command_finds_netsims_halved_edge(formula, fit, tmp_path, monkeypatch):
    folder = shared_file("data/netsim")
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    given = [
        "--signals",
        f"{folder}/sim21.npz:signals",
        "--subjects",
        f"{folder}/sim21_subjects.csv",
    ]
    outputs = "--effects f.csv -o p.csv --report r.html --terms t.csv --networks n.csv"
    assert main(["study", "fit.nc", *given, "--formula", formula, *outputs.split()]) == 0
    assert pd.read_csv("t.csv")["p_value"].item() < 0.05
    assert pd.read_csv("n.csv")["level"].nunique() == 2
    [row] = pd.read_csv("f.csv").query("selected == 1").itertuples()
    assert (row.source, row.target) == (1, 2)
    assert row.effect_high < 0
    assert "Effects on strength" in (tmp_path / "r.html").read_text()
