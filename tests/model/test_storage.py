import errno
import gc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ROOT

import gslbnn_stan as gsl
from gslbnn_stan.model.storage import FORMAT_VERSION
from gslbnn_stan.support.arviz_compat import arviz

FIXTURES = ROOT / "tests/fixtures"
REFIT = "Fit again with this release"
# The fixtures are short runs.
pytestmark = pytest.mark.filterwarnings("ignore:The fit failed its diagnostics")


def formats_of(name):
    """Return the formats that have a fixture of this name."""
    versions = range(1, FORMAT_VERSION + 1)
    return [each for each in versions if (FIXTURES / f"{name}-format-{each}.nc").exists()]


@pytest.fixture
def saved(small_fit, tmp_path):
    small_fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_saved_fit_comes_back_whole(small, small_fit, saved):
    loaded = gsl.load_fit(saved)
    loaded.save(saved)  # The file is not held open.
    for part in ("prior", "specification", "settings", "audit", "versions"):
        assert getattr(loaded, part) == getattr(small_fit, part)
    assert loaded.summary().equals(small_fit.summary())
    assert loaded.diagnose() == small_fit.diagnose()
    assert loaded.predict(small[1]).to_frame().equals(small_fit.predict(small[1]).to_frame())
    assert loaded.predict().score() == small_fit.predict().score()
    assert {"cmdstan", "gslbnn_stan", "arviz"} <= set(loaded.versions)


def test_saving_and_loading_work_beside_a_dask_client(small_fit, tmp_path):
    from distributed import Client

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with Client(processes=False, n_workers=1, **loopback):
        small_fit.save(tmp_path / "fit.nc")
        assert gsl.load_fit(tmp_path / "fit.nc").summary().equals(small_fit.summary())


def test_arviz_opens_the_file(small_fit, saved):
    idata = arviz().from_netcdf(saved)
    np.testing.assert_array_equal(idata.posterior["theta"].values.ravel(), small_fit.draws.theta)
    assert idata.sample_stats["diverging"].dtype == bool


@pytest.mark.parametrize("version", formats_of("fit"))
def test_every_released_format_still_opens_and_predicts_the_same(version):
    fit = gsl.load_fit(ROOT / f"tests/fixtures/fit-format-{version}.nc")
    expected = np.loadtxt(ROOT / f"tests/fixtures/fit-format-{version}-probabilities.txt")
    np.testing.assert_allclose(fit.predict().probability, expected, atol=2e-3)
    assert fit.data.graphs[0].nodes[:3] == ("NA", "007", "Zürich")
    assert fit.data.graphs[0].groups[0] == "a"
    assert np.isnan(fit.data.labels).any()
    assert "beta[km]" in fit.summary().index
    assert fit.diagnose().measures["table_error"] < 0.1


@pytest.mark.parametrize("name", ["no-labels", "positives"])
@pytest.mark.parametrize("version", formats_of("no-labels"))
def test_fits_without_non_edges_keep_their_draws_data_and_probabilities(name, version, tmp_path):
    folder = ROOT / "tests/fixtures"
    gsl.load_fit(folder / f"{name}-format-{version}.nc").save(tmp_path / "again.nc")
    fit, saved = gsl.load_fit(tmp_path / "again.nc"), folder / f"{name}-format-{version}.nc"
    for variable, draws in xr.load_dataset(saved, group="posterior").items():
        np.testing.assert_array_equal(fit.idata.posterior[variable], draws)
    assert fit.target.graphs[0].nodes == tuple("abcdefg")
    expected = np.loadtxt(folder / f"{name}-format-{version}-probabilities.txt")
    for data in (None, gsl.GraphData.from_signals(folder / "chain.csv")):
        np.testing.assert_allclose(fit.predict(data).probability, expected, atol=2e-3)
    assert np.isfinite(gsl.loo(fit).pointwise["elpd"]).all()


def test_a_fit_to_simulations_in_format_2_names_the_way_to_predict_other_graphs():
    fit = gsl.load_fit(ROOT / "tests/fixtures/no-labels-format-2.nc")
    other = gsl.GraphData.from_signals(np.random.default_rng(0).normal(size=(60, 7)))
    with pytest.raises(gsl.InputError, match=r"only its own graphs\. Fit again"):
        fit.predict(other)


MIXTURES = ["no-labels", "positives", "subjects", "lags", "simulator", "distances"]


def format_3(name):
    return gsl.load_fit(FIXTURES / f"{name}-format-3.nc")


def expected(name, what="probabilities"):
    return np.loadtxt(FIXTURES / f"{name}-format-3-{what}.txt")


def given_again(name):
    """Return the graphs that a fixture of format 3 was fitted to."""
    if name in ("subjects", "lags"):
        items = pd.read_csv(FIXTURES / "items.csv")
        return gsl.GraphData.from_signals([items[:80], items[80:].drop(columns="g")])
    chain = gsl.GraphData.from_signals(FIXTURES / "chain.csv")
    return gsl.GraphData.from_pairs(chain.distances) if name == "distances" else chain


@pytest.mark.parametrize("name", [*MIXTURES, "evidence", "edited"])
def test_format_3_keeps_its_draws_and_arrays_when_saved_again(name, tmp_path):
    old = FIXTURES / f"{name}-format-3.nc"
    gsl.load_fit(old).save(tmp_path / "again.nc")
    fit = gsl.load_fit(tmp_path / "again.nc")
    assert fit.specification == format_3(name).specification
    for variable, draws in xr.load_dataset(old, group="posterior").items():
        np.testing.assert_array_equal(fit.idata.posterior[variable], draws)
    arrays = xr.load_dataset(old, group="constant_data")
    np.testing.assert_array_equal(fit.data.distances, arrays["distance"])
    for variable in set(arrays) - {"distance", "label"}:
        kept = np.concatenate([graph.archive[variable].ravel() for graph in fit.data])
        np.testing.assert_array_equal(kept, arrays[variable])
    assert all(graph.evidence is None for graph in fit.data)


@pytest.mark.parametrize("name", [*MIXTURES, pytest.param("edited", marks=pytest.mark.slow)])
def test_format_3_predicts_and_scores_its_own_graphs(name, tmp_path):
    format_3(name).save(tmp_path / "again.nc")
    fit = gsl.load_fit(tmp_path / "again.nc")
    for data in (None, given_again(name)):
        np.testing.assert_allclose(fit.predict(data).probability, expected(name), atol=1e-4)
    assert np.isfinite(gsl.loo(fit).pointwise["elpd"]).all()


def test_format_3_keeps_the_covariates_of_reversed_items(tmp_path):
    format_3("evidence").save(tmp_path / "again.nc")
    fit = gsl.load_fit(tmp_path / "again.nc")
    assert fit.data.graphs[0].archive["orientation"].min() == -1
    np.testing.assert_allclose(fit.predict().probability, expected("evidence"), atol=2e-3)


def test_format_3_keeps_its_intervals_and_columns():
    columns = ["probability_low", "probability_high", "partial_correlation", "z"]
    frame = format_3("subjects").predict().to_frame()[[*columns, "log_bayes_factor"]]
    np.testing.assert_allclose(frame, expected("subjects", "columns"), atol=1e-5)


def test_format_3_keeps_its_lagged_network(tmp_path):
    format_3("lags").save(tmp_path / "again.nc")
    fit = gsl.load_fit(tmp_path / "again.nc")
    for data in (None, given_again("lags")):
        lagged = fit.predict(data).lagged[["probability", "strength"]]
        np.testing.assert_allclose(lagged, expected("lags", "lagged"), atol=1e-5)


def test_format_3_leaves_out_a_series_that_was_too_short_for_its_lags():
    items = pd.read_csv(FIXTURES / "items.csv")
    data = gsl.GraphData.from_signals([items[:80], items[:9], items[80:].drop(columns="g")])
    with pytest.warns(gsl.GslWarning, match="Left out"):
        prediction = format_3("lags").predict(data)
    np.testing.assert_allclose(prediction.probability, expected("lags"), atol=1e-5)


def test_format_3_adds_given_edges_to_its_list_and_scores_a_truth():
    fit = format_3("distances")
    data = given_again("distances")
    more = np.where(np.arange(21) == 11, 1, np.nan)
    assert fit.predict(data.with_labels(more)).probability[[0, 11]].min() == 1
    truth = fit.predict(data.with_labels(more == 1))
    np.testing.assert_allclose(truth.probability, expected("distances"), atol=1e-4)
    np.testing.assert_array_equal(truth.data.labels, more == 1)


@pytest.mark.parametrize("name", [*MIXTURES, "edited"])
def test_format_3_refuses_what_needs_the_replaced_method(name, tmp_path):
    fit = format_3(name)
    other = gsl.GraphData.from_signals(np.random.default_rng(0).normal(size=(60, 7)))
    with pytest.raises(gsl.InputError, match=rf"only its own graphs\. {REFIT}"):
        fit.predict(other)
    with pytest.raises(gsl.InputError, match=REFIT):
        fit.predict(density=(0.1, 0.2))
    with pytest.raises(gsl.InputError, match=REFIT):
        gsl.export_stan(fit, tmp_path)
    for tool in (gsl.prior_check, gsl.prior_sensitivity, gsl.kfold):
        with pytest.raises(gsl.InputError, match=REFIT):
            tool(fit)


def test_format_3_cannot_resample():
    with pytest.raises(gsl.InputError, match=REFIT):
        format_3("no-labels").predict(given_again("no-labels"), resample=10)


def test_format_3_has_a_report_and_a_study(tmp_path):
    fit = format_3("subjects")
    gsl.write_report(fit, tmp_path / "report.html")
    assert "log_bayes_factor" in (tmp_path / "report.html").read_text()
    assert np.isfinite(gsl.study(fit, draws=50).prevalence).all()


@pytest.mark.parametrize("kept", [0, 5, 600, 0.5, 0.99])
def test_a_truncated_file_says_so(saved, kept):
    content = saved.read_bytes()
    saved.write_bytes(content[: kept if isinstance(kept, int) else int(kept * len(content))])
    with pytest.raises(gsl.InputError, match="truncated"):
        gsl.load_fit(saved)


def test_a_changed_draw_is_noticed(small_fit, saved):
    content = bytearray(saved.read_bytes())
    content[content.index(small_fit.draws.delta[:4].tobytes()) + 5] ^= 1
    saved.write_bytes(content)
    with pytest.raises(gsl.InputError, match="damaged"):
        gsl.load_fit(saved)


def test_foreign_missing_and_newer_files_say_which(saved, tmp_path):
    (tmp_path / "text.nc").write_text("source,target\n")
    xr.Dataset({"x": ("i", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with h5py.File(saved, "r+") as file:
        file.attrs["gslbnn_format_version"] = FORMAT_VERSION + 1
    messages = {"text": "not a gslbnn fit", "other": "not a gslbnn fit", "fit": "newer format"}
    for name, message in (messages | {"absent": "No such file"}).items():
        with pytest.raises(gsl.InputError, match=message):
            gsl.load_fit(tmp_path / f"{name}.nc")


def test_a_failed_write_leaves_the_old_file(small_fit, saved, monkeypatch):
    before, write = saved.read_bytes(), Path.write_bytes

    def disk_fills(path, content):
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_fills)
    with pytest.raises(gsl.RunError, match="No space left") as caught:
        small_fit.save(saved)
    # An error kept in a cycle holds the file's bytes. Collecting them must not crash Python.
    caught.value.cycle = caught.value
    del caught
    gc.collect()
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
