"""The example's three edits of the exported program, against formulas written out here."""

import runpy
import sys

import matplotlib
import numpy as np
import pytest
from helpers import ROOT, textbook_unroll
from scipy import stats
from scipy.special import expit, ndtr

import gslbnn_stan as gsl
from gslbnn_stan.dpg.network import Network
from gslbnn_stan.kinds import custom

pytestmark = pytest.mark.slow
matplotlib.use("agg")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edits")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["edit_the_model.py"])
        return runpy.run_path(str(ROOT / "examples/edit_the_model.py")) | {"folder": folder}


def linear_predictor(fit, data):
    """Return (pairs, draws) for every eighth draw, from the exact layers."""
    draws, network = fit.draws.thin(500), Network(data.distances, data.sizes, 60, "plain")
    network.duals(np.log(draws.theta))
    weights = np.transpose([network.weights(value) for value in np.log(draws.theta)])
    return draws, draws.delta * weights - draws.b


def test_all_converge_and_the_wrong_opinion_loses(example):
    assert all(fit.diagnose().converged for fit in example["fits"].values())
    assert example["comparison"].index[-1] == "student_t"


def test_the_table_follows_a_prior_that_moves_theta_far(example):
    plain, moved = (example["fits"][name] for name in ("exported", "student_t"))
    assert moved.draws.theta.mean() - plain.draws.theta.mean() > 10 * plain.draws.theta.std()
    axes = [np.linspace(0.3, 0.55, 90), np.geomspace(3, 200, 70), np.geomspace(0.3, 8, 60)]
    data, log_lik = plain.data, []
    for theta in axes[0]:
        weights = np.concatenate([textbook_unroll(graph.distances, theta, 60) for graph in data])
        logits = axes[1][:, None, None] * weights - axes[2][:, None]
        log_lik.append(-np.logaddexp(0, (1 - 2 * data.labels) * logits).sum(axis=-1))
    theta, delta, b = grids = np.meshgrid(*axes, indexing="ij")
    density = stats.t.logpdf(theta, *example["OPINION"]) + log_lik
    density += stats.norm.logpdf(np.log(delta), np.log(100), 2**0.5)
    density += stats.norm.logpdf(np.log(b), 0, 2**0.5)
    mass = np.exp(density - density.max())
    for grid, draws in zip(grids, moved.draws.points.T, strict=True):
        mean = np.average(grid, weights=mass)
        sd = np.sqrt(np.average((grid - mean) ** 2, weights=mass))
        assert draws.mean() == pytest.approx(mean, abs=0.12 * sd)
        assert draws.std() == pytest.approx(sd, rel=0.1)
    assert moved.specification.program.same_likelihood
    with pytest.raises(gsl.InputError, match="prior is whatever student_t"):
        gsl.prior_check(moved)


def test_predictions_follow_the_probit_link(example):
    fit = example["fits"]["probit"]
    new = gsl.simulate_graphs(nodes=15, radius=0.4, observations=60, seed=9)
    new = gsl.GraphData.from_pairs(
        new.distances, labels=np.where(np.arange(105) % 2, new.labels, np.nan)
    )
    eta = linear_predictor(fit, new)[1]
    found = fit.predict(new, draws=500).probability
    np.testing.assert_allclose(found, ndtr(eta).mean(axis=1), atol=1e-3)
    assert np.abs(found - expit(eta).mean(axis=1)).max() > 0.05
    with pytest.raises(gsl.InputError, match="has another"):
        fit.predict(new, density=(0.1, 0.3))


def test_extra_parameters_are_summarised_and_used(example, small, tmp_path):
    fit = example["fits"]["intercepts"]
    assert fit.summary().index[3:].tolist() == [f"alpha[{g}]" for g in (1, 2, 3, 4)]
    draws, eta = linear_predictor(fit, fit.data)
    expected = expit(eta + draws.extra["alpha"].T.repeat(120, axis=0)).mean(axis=1)
    np.testing.assert_allclose(fit.predict(draws=500).probability, expected, atol=1e-3)
    with pytest.raises(gsl.InputError, match="alpha may belong to the training graphs"):
        fit.predict(gsl.GraphData.from_pairs([graph.distances for graph in small[1]]))
    assert "alpha[graph]" in (gsl.export_stan(fit, tmp_path) / "model.stan").read_text()


def test_an_extra_parameter_can_fail_the_verdict(example):
    fit = gsl.load_fit(example["folder"] / "intercepts.nc")
    fit._groups["posterior"]["alpha"][0, :, 2] += 1
    assert "chains disagree" in str(fit.diagnose())


def test_opening_a_fit_runs_nothing(example, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", None)
    fit = gsl.load_fit(example["folder"] / "probit.nc")
    assert fit.diagnose().converged
    assert "std_normal_lcdf" in fit.specification.program.code


def test_generated_quantities_that_differ_from_the_model_are_not_used(example, monkeypatch):
    generated = custom.generated
    monkeypatch.setattr(custom, "generated", lambda *arguments: generated(*arguments) / 2)
    model = gsl.Model(
        example["fits"]["probit"].data, depth=60, stan_file=example["folder"] / "probit.stan"
    )
    with pytest.warns(gsl.GslWarning):
        fit = model.fit(seed=1, chains=2, warmup=100, draws=100)
    for tool in (gsl.loo, gsl.Fit.predict, gsl.posterior_check):
        with pytest.raises(gsl.InputError, match="and the model block differ"):
            tool(fit)


def edited(fit, folder, edits):
    program = gsl.export_stan(fit, folder) / "model.stan"
    code = program.read_text()
    for old, new in edits.items():
        assert code.count(old) == 1
        code = code.replace(old, new)
    program.write_text(code)
    return program


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.parametrize("seed", range(5))
def test_a_changed_intercept_is_never_taken_for_the_built_in_one(small_fit, tmp_path, seed):
    program = edited(small_fit, tmp_path, {"- b + x * beta;": "- b + x * beta + 2;"})
    data = gsl.simulate_graphs(nodes=14, radius=0.4, observations=60, seed=seed)
    fit = gsl.Model(data, depth=60, stan_file=program).fit(seed=1, chains=2, draws=250)
    assert not fit.specification.program.same_likelihood
    expected = expit(linear_predictor(fit, data)[1] + 2).mean(axis=1)
    np.testing.assert_allclose(fit.predict().probability, expected, atol=2e-3)


def test_parameters_by_node_print_with_the_nodes_names(small_fit, tmp_path):
    edits = {
        "  vector[J] beta;\n}": "  vector[J] beta;\n  vector[node_count] own;\n}",
        "delta, b, beta);": "delta, b, beta) + own[first_node] + own[second_node];",
        "  target += log_lik;": "  own ~ normal(0, 1);\n  target += log_lik;",
    }
    names, graphs = list("abcdefghij"), gsl.simulate_graphs(graphs=4, nodes=10, radius=0.5, seed=1)
    hub = np.triu_indices(10, 1)[0] == 0
    labels = [np.where(hub, 1, graph.labels) for graph in graphs]
    data = gsl.GraphData.from_pairs([g.distances for g in graphs], labels=labels, nodes=names)
    program = edited(small_fit, tmp_path, edits)
    means = gsl.Model(data, depth=60, stan_file=program).fit(seed=1).summary()["mean"][3:]
    assert means.index.tolist() == [f"own[{name}]" for name in names]
    assert means.idxmax() == "own[a]"
