"""What we assume of Stan, HDF5, conda and the machine, and what users' code assumes of us."""

import os
import runpy
import socket
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from helpers import ROOT

import gslbnn_stan as gsl
from gslbnn_stan.checks.cross_validation import refit
from gslbnn_stan.sampling import methods, toolchain
from gslbnn_stan.sampling.run import run_program
from gslbnn_stan.support.arviz_compat import arviz, groups_of, set_group
from gslbnn_stan.support.parallel import scratch_folder


@pytest.fixture
def model(small, small_fit):
    return gsl.Model(small[0], varying=False, prior=small_fit.prior, depth=60)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_a_program_written_against_the_first_release_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script", str(tmp_path)])
    assert runpy.run_path(str(ROOT / "tests/model/released_program.py"))["fit"].diagnose()


def test_a_fit_opens_while_arviz_holds_it_and_keeps_a_replaced_group(small_fit, tmp_path):
    small_fit.save(tmp_path / "fit.nc")
    held = arviz().from_netcdf(tmp_path / "fit.nc")
    fit = gsl.load_fit(tmp_path / "fit.nc")
    posterior = groups_of(fit.idata)["posterior"]
    set_group(fit.idata, "posterior", posterior.assign(ratio=posterior.b / posterior.delta))
    fit.save(tmp_path / "more.nc")
    ratio = gsl.load_fit(tmp_path / "more.nc").idata.posterior["ratio"]
    np.testing.assert_allclose(ratio, held.posterior["b"] / held.posterior["delta"])
    set_group(fit.idata, "posterior", posterior.drop_vars("b"))
    with pytest.raises(gsl.InputError, match="no draws of b"):
        fit.save(tmp_path / "more.nc")


def test_a_laplace_run_that_dies_half_way_is_an_error(model, monkeypatch):
    whole = CmdStanModel.laplace_sample

    def cut_short(self, **options):
        result = whole(self, **options)
        [file] = (
            f for f in Path(options["output_dir"]).glob("*.csv") if b"log_p__" in f.read_bytes()
        )
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:200]))
        return result

    monkeypatch.setattr(CmdStanModel, "laplace_sample", cut_short)
    with pytest.raises(gsl.RunError, match="of 16,000 draws"):
        model.fit(method="laplace", seed=1)


def test_an_optimiser_that_runs_out_of_steps_is_an_error(model, monkeypatch):
    monkeypatch.setattr(methods, "_OPTIMISER_STEPS", 1)
    with pytest.raises(gsl.RunError, match="found no mode"):
        model.fit(method="map", seed=1)


def test_the_callers_timeout_and_thread_count_pass_through(model, monkeypatch):
    def timed_out():
        raise TimeoutError

    monkeypatch.setenv("STAN_NUM_THREADS", "7")
    monkeypatch.setattr(
        "gslbnn_stan.sampling.driver.run_program",
        lambda *arguments, **options: run_program(*arguments, **options | {"meanwhile": timed_out}),
    )
    with pytest.raises(TimeoutError):
        model.fit(seed=1)
    assert os.environ["STAN_NUM_THREADS"] == "7"


def test_the_folders_of_killed_processes_are_removed(tmp_path, monkeypatch):
    code = (
        "import os; from gslbnn_stan.support.parallel import *\nwith scratch_folder(): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert len(list(tmp_path.iterdir())) == 1
    with scratch_folder() as first, scratch_folder() as second:
        assert set(tmp_path.iterdir()) == {first, second}


def test_notes_can_be_silenced_before_the_first_call():
    code = (
        "import logging, gslbnn_stan as gsl; logging.getLogger('gslbnn_stan').setLevel('WARNING');"
        "gsl.calibrate_prior(gsl.simulate_graphs(seed=1))"
    )
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr


def test_other_packages_keep_the_real_warnings_module():
    arviz()
    users = [m for name, m in sys.modules.items() if name.startswith(("arviz", "cmdstanpy"))]
    assert {id(vars(m)["warnings"]) for m in users if "warnings" in vars(m)} == {id(warnings)}


def test_a_refit_chooses_adapt_delta_afresh_unless_the_user_set_it(small_fit, monkeypatch):
    monkeypatch.setattr(gsl.Model, "fit", lambda _, **options: options["adapt_delta"])
    assert refit(small_fit) is None
    monkeypatch.setattr(small_fit, "settings", replace(small_fit.settings, automatic=False))
    assert refit(small_fit) == small_fit.settings.adapt_delta


def test_labels_far_from_the_belief_get_a_warning(small):
    with pytest.warns(gsl.GslWarning, match="far outside the belief of 0.1 to 0.15"):
        gsl.Model(small[0], varying=False, density=(0.1, 0.15), depth=60).fit(method="map", seed=1)


@pytest.fixture
def condarc(tmp_path, monkeypatch):
    for name in ("CONDA_CHANNEL_ALIAS", "CONDA_PREFIX", "CONDARC", "GSLBNN_NO_INSTALL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return (tmp_path / ".condarc").write_text


@pytest.mark.parametrize(
    "settings",
    [
        "channel_alias: http://127.0.0.1:9/m/",
        "custom_channels: {conda-forge: 'http://127.0.0.1:9/m'}",
        "channels: [defaults, 'http://127.0.0.1:9/m/conda-forge']",
        "mirrored_channels: {conda-forge: ['http://127.0.0.1:9/m/conda-forge']}",
    ],
)
def test_conda_mirrors_are_found(condarc, settings):
    condarc(settings)
    assert toolchain.conda_forge()[0] == "http://127.0.0.1:9/m/conda-forge"


@pytest.mark.slow
def test_a_stalled_mirror_is_given_up_on(condarc, tmp_path, monkeypatch):
    condarc("remote_read_timeout_secs: 1")
    monkeypatch.setenv("GSLBNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(gsl.RunError, match=r"from 127\.0\.0\.1 failed"):
            toolchain.install_cmdstan()
        silent.settimeout(1)
        assert b"/conda-forge/" in silent.accept()[0].recv(200)
