"""Fitting the exported program: as it is, with one edit, and with mistakes."""

import json

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from helpers import textbook_unroll
from scipy.special import expit
from scipy.stats import ks_2samp

import gslbnn_stan as gsl
from gslbnn_stan.dpg import accelerator
from gslbnn_stan.sampling.build import builtin_program


@pytest.fixture
def program(small_fit, tmp_path):
    return gsl.export_stan(small_fit, tmp_path) / "model.stan"


def test_an_ordinary_fit_runs_the_exported_program(small, program, monkeypatch):
    names = []
    monkeypatch.setattr(
        accelerator, "builtin_program", lambda *name: names.append(name) or builtin_program(*name)
    )
    model = gsl.Model(small[0], varying=False, depth=60)
    assert model.fit(seed=1).diagnose().converged
    assert names == [()]
    assert program.read_text() == model.stan_code()


def test_the_unedited_program_gives_the_same_posterior(small, small_fit, program):
    fit = gsl.Model(
        small[0], varying=False, prior=small_fit.prior, depth=60, stan_file=program
    ).fit(seed=2)
    assert fit.diagnose().converged
    assert fit.specification.program.same_likelihood
    for ours, theirs in zip(small_fit.draws.points.T, fit.draws.points.T, strict=True):
        assert ks_2samp(ours, theirs).statistic < 0.07


def test_an_edited_likelihood_is_followed(small, small_fit, program):
    original = "return delta * weight - b + x * beta;"
    program.write_text(program.read_text().replace(original, original.replace("- b", "- b - 1")))
    model = gsl.Model(small[0], varying=False, prior=small_fit.prior, depth=60, stan_file=program)
    fit = model.fit(seed=1)
    draws = fit.draws.thin(40)
    graph = small[1][0]
    weights = np.array([textbook_unroll(graph.distances, theta, 60) for theta in draws.theta])
    expected = expit(draws.delta[:, None] * weights - draws.b[:, None] - 1).mean(axis=0)
    assert fit.diagnose().converged
    assert small_fit.draws.b.mean() - fit.draws.b.mean() == pytest.approx(1, abs=0.2)
    found = fit.predict(graph, draws=40, resample=0).probability
    np.testing.assert_allclose(found, expected, atol=0.005)


@pytest.mark.parametrize(
    ("old", "new", "extra", "message"),
    [
        ("theta ~ lognormal", "theta ~ lognormel", None, r"(?s)model.stan.*lognormel"),
        ("\ndata {", "\ndata { real nu;", None, "needs the data nu"),
        ("\ndata {", "\ndata { real nu;", {"nu": 1, "mu": 2}, "declares no data mu"),
        ("", "", {"label": [1]}, "the package supplies"),
        ("delta", "scale", None, "has no delta"),
    ],
)
def test_mistakes_are_named(small, program, old, new, extra, message):
    program.write_text(program.read_text().replace(old, new))
    with pytest.raises(gsl.InputError, match=message):
        gsl.Model(small[0], varying=False, depth=60, stan_file=program, extra_data=extra).fit(
            seed=1
        )


@pytest.mark.slow
def test_an_export_is_right_beyond_its_table(small, small_fit, program):
    far = gsl.LogNormal(np.log(4 * small_fit.draws.theta.mean()), 0.01)
    prior = gsl.Prior(theta=far, delta=small_fit.prior.delta, b=small_fit.prior.b)
    data = json.loads(program.with_name("data.json").read_text())
    assert data["knots"] == pytest.approx(np.exp(small_fit.audit.table.log_theta))
    data |= {"prior_theta": [far.mu, far.sigma]}
    stan = CmdStanModel(exe_file=builtin_program().executable)
    ours = gsl.Model(small[0], varying=False, prior=prior, depth=60).fit(seed=1).draws
    # Out here every gradient runs the layers, so warm-up gets a head start.
    start = {"inits": dict(zip(("theta", "delta", "b"), ours.points[0], strict=True))}
    start |= {"metric": "dense_e", "inv_metric": np.cov(np.log(ours.points.T)), "iter_warmup": 19}
    theirs = stan.sample(data, chains=1, iter_sampling=400, seed=1, show_progress=False, **start)
    assert theirs.theta.min() > data["knots"][-1]
    assert theirs.theta.mean() == pytest.approx(ours.theta.mean(), abs=0.3 * ours.theta.std())
    assert theirs.delta.mean() == pytest.approx(ours.delta.mean(), abs=0.3 * ours.delta.std())
    np.testing.assert_allclose(theirs.log_lik_pair.sum(axis=1), theirs.log_lik, rtol=1e-5)
    assert theirs.label_rep.mean() == pytest.approx(small[0].density, abs=0.03)
