"""Regressions of every pair's strength on a design."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import shared_file

import gslbnn_stan as gsl
from gslbnn_stan.backend.build import builtin_program
from gslbnn_stan.backend.run import log_density
from gslbnn_stan.cli.main import main
from gslbnn_stan.data.subjects import subject_table
from gslbnn_stan.workflow.design import Design
from gslbnn_stan.workflow.estimates import estimate
from gslbnn_stan.workflow.regression import effects_data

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
    assert result.terms["overall_effect"].iloc[-1] < 0


@pytest.mark.parametrize("kind", ["unequal lengths", "autocorrelated", "confounded", "noisier"])
def test_nothing_is_found_where_no_pair_differs(kind, fit, designs):
    result = run(fit, designs.study(kind, 1, 12))
    assert result.effects[-66:]["selected"].sum() == 0
    assert (result.terms["overall_high"].iloc[-1] < -0.02) == (kind == "noisier")


def test_a_noisier_group_differs_in_no_pairs_presence(designs):
    one = designs.study("noisier", 1, 20)
    labels = designs.network(np.random.default_rng(1), 20, 3, 0.8) != 0
    signals = [graph.signals for graph in one.data]
    data = gsl.GraphData.from_signals(signals, metric="partial-correlation")
    labelled = gsl.Model(data[:6:2].with_labels(np.tile(labels, 3)), depth=30, varying=False).fit(
        seed=1
    )
    assert gsl.study(labelled, data, subjects=one.subjects, contrast="group").selected.sum() <= 2


def test_sampling_variances_are_the_real_ones(designs):
    rng = np.random.default_rng(0)
    strengths = designs.network(rng, 8, 3)
    heavy = (
        designs.signals(strengths, rng.normal(size=(200, 8))) * rng.gamma(4, size=(200, 1))
        for _ in range(150)
    )
    [found] = estimate(gsl.GraphData.from_signals(list(heavy)), 0, None)
    claimed = np.diag(found.covariance).mean() * found.scale
    assert np.mean(found.values.var(axis=0)[:-1] / claimed[:-1]) == pytest.approx(1, abs=0.08)
    assert found.values[:, -1].var() / claimed[-1] == pytest.approx(1, abs=0.35)


def test_numpy_mirrors_the_program(fit, designs):
    [term] = run(fit, designs.study("two samples", 0, 12))._comparison.terms.values()
    names = ("edges_affected", "others_affected", "log_effect_size", "strengthened")
    draws = np.random.default_rng(0).uniform(0.05, 0.9, (4, 5))
    found = log_density(
        builtin_program("effects"),
        dict(effects_data([term])),
        dict(zip(names, draws[:, :, None], strict=True)),
    )
    (share, slab), own = term._priors(draws, slice(None)), term.likelihoods
    expected = np.log((1 - share) * own[:, :1] + share * (own[:, 1:] @ slab)).sum(axis=0)
    expected += stats.beta.logpdf(draws[0], 1, 4) + stats.beta.logpdf(draws[1], 1, 15)
    expected += stats.norm.logpdf(draws[2], 1.4, 0.7)
    jacobian = np.log(draws * (1 - draws))[[0, 1, 3]].sum(axis=0)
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
    outputs = ["--effects", "f.csv", "-o", "p.csv", "--report", "r.html"]
    assert main(["study", "fit.nc", *given, "--formula", formula, *outputs]) == 0
    [row] = pd.read_csv("f.csv").query("selected == 1").itertuples()
    assert (row.source, row.target) == (1, 2)
    assert row.effect_high < 0
    assert "Effects on strength" in (tmp_path / "r.html").read_text()
