"""`to_arviz` gives an object that ArviZ's own functions take, in either of its versions."""

import numpy as np
import pytest

import gslbnn_stan as gsl
from gslbnn_stan.support.arviz_compat import arviz, groups_of, is_legacy

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def idata(small_fit):
    return gsl.to_arviz(small_fit, seed=1)


def test_loo_and_compare_agree_with_ours(small_fit, small_model, idata):
    az, ours = arviz(), gsl.loo(small_fit, by="pair")
    theirs = az.loo(idata)
    assert (theirs.elpd_loo if is_legacy() else theirs.elpd) == pytest.approx(ours.elpd, abs=0.1)
    shallow = gsl.Model(small_fit.data, varying=False, depth=2).fit(seed=1, chains=2)
    assert az.compare({"shallow": gsl.to_arviz(shallow), "deep": idata}).index[0] == "deep"
    assert "log_likelihood" not in groups_of(shallow.idata)


def test_loo_pit_and_the_predictive_plots_work(small_fit, idata):
    az = arviz()
    pit = np.asarray(az.loo_pit(idata, y="edge") if is_legacy() else az.loo_pit(idata)["edge"])
    assert pit.shape == small_fit.data.labels.shape
    assert ((pit >= 0) & (pit <= 1 + 1e-9)).all()
    if is_legacy():
        assert az.plot_ppc(idata, num_pp_samples=20).lines
        assert az.plot_ppc(idata, group="prior", num_pp_samples=20).lines
    else:
        assert az.plot_ppc_pava(idata).viz["figure"].item().axes
        assert az.plot_ppc_rootogram(idata).viz["figure"].item().axes
