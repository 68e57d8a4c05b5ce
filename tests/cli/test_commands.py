import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gslbnn_stan as gsl
from gslbnn_stan.cli.commands import COMMANDS
from gslbnn_stan.cli.main import main

FIT = "fit --signals train.csv --groups groups.csv --transform log-returns --metric abs-correlation"


def run(command):
    return main(command.split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Prices of stocks in three sectors, and a fit of them."""
    path, rng = tmp_path_factory.mktemp("commands"), np.random.default_rng(0)
    names, sectors = [f"S{i}" for i in range(36)], np.arange(36) % 3
    returns = rng.normal(size=(60, 36)) + 0.6 * rng.normal(size=(60, 3))[:, sectors]
    prices = pd.DataFrame(np.exp(0.01 * returns.cumsum(axis=0)), columns=names)
    prices.iloc[:, :20].to_csv(path / "train.csv", index=False)
    prices.iloc[:, 20:].to_csv(path / "test.csv", index=False)
    pd.DataFrame({"node": names, "group": sectors}).to_csv(path / "groups.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        assert run(f"{FIT} -o fit.nc --seed 1 --density 0.2 0.4") == 0
    return path


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_commands_give_what_python_gives(capsys):
    test = gsl.GraphData.from_signals(
        "test.csv", groups="groups.csv", transforms=["log-returns"], metric="abs-correlation"
    )
    prediction = gsl.load_fit("fit.nc").predict(test)
    assert run("predict fit.nc --signals test.csv -o edges.csv --plot edges.png") == 0
    assert not capsys.readouterr().out
    edges = pd.read_csv("edges.csv")
    assert [*edges, "label"] == list(prediction.to_frame())
    assert edges.iloc[0, :3].tolist() == ["test", "S20", "S21"]
    np.testing.assert_allclose(edges["probability"], prediction.probability)
    assert run("evaluate fit.nc --signals test.csv --groups groups.csv --json") == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(prediction.score())
    assert prediction.score()["auroc"] > 0.8


def test_the_summary_keeps_the_contract(capsys):
    assert run("summary fit.nc --json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["converged"], summary["warnings"]) == (True, [])
    assert list(summary["parameters"]) == ["theta", "delta", "b"]
    assert summary["parameters"]["b"]["ess_bulk"] > 400
    assert summary["prior"]["density"] == [0.2, 0.4]
    assert run("summary fit.nc") == 0
    assert capsys.readouterr().out.startswith("Converged")


def test_an_unconverged_fit_is_saved_with_status_3(capsys):
    assert run(f"{FIT} -o short.nc --draws 20 --warmup 30 --prior paper") == 3
    assert "warning: The effective sample size" in capsys.readouterr().err
    assert gsl.load_fit("short.nc").prior == gsl.Prior.paper()


def test_a_users_prior_and_a_point_estimate(folder, capsys):
    (folder / "prior.json").write_text('{"theta": [0, 1], "delta": [3, 1], "b": [1, 1]}')
    assert run(f"{FIT} -o map.nc --method map --prior prior.json --prior-b 0.5 2") == 0
    capsys.readouterr()
    run("summary map.nc --json")
    summary = json.loads(capsys.readouterr().out)
    assert [summary["prior"][name]["mu"] for name in ("theta", "delta", "b")] == [0, 3, 0.5]
    assert summary["parameters"]["theta"]["r_hat"] is None


def test_a_belief_sets_the_predicted_density():
    assert run("predict fit.nc --signals test.csv -o sparse.csv --density 0.14 0.16") == 0
    assert pd.read_csv("sparse.csv")["probability"].mean() == pytest.approx(0.15, abs=0.005)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} -o nowhere/fit.nc", "no folder"),
        (f"{FIT} -o train.csv", "also an input"),
        (f"{FIT} -o x.nc --prior paper --density 0.1 0.2", "Give one of them"),
        (f"{FIT} -o x.nc --prior papr", "calibrated, paper or a JSON file"),
        (f"{FIT} -o x.nc --prior groups.csv", "does not hold a prior"),
        (f"{FIT} -o x.nc --density 0.001 0.002", "reachable range"),
        (f"{FIT} -o x.nc --method advi --warmup 5", "does not apply"),
        ("summary train.csv", "not a gslbnn fit"),
        ("predict fit.nc --signals absent.csv -o x.csv", "absent.csv"),
        ("predict fit.nc --signals test.csv -o test.csv", "also an input"),
    ],
)
def test_bad_input_exits_2_before_stan_is_needed(command, message, capsys, monkeypatch):
    monkeypatch.setattr(
        "gslbnn_stan.dpg.accelerator.builtin_program",
        lambda *_: pytest.fail("Stan was started"),
    )
    assert run(command) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(f"{command} --help")
    assert f"gslbnn {command}" in capsys.readouterr().out


def test_predicting_needs_no_cmdstan_and_fitting_says_how_to_get_it(tmp_path):
    bare = {
        name: value for name, value in os.environ.items() if name not in ("CMDSTAN", "CONDA_PREFIX")
    }
    bare |= {"GSLBNN_CACHE_DIR": str(tmp_path), "GSLBNN_NO_INSTALL": "1", "HOME": str(tmp_path)}

    def gslbnn(command):
        words = [sys.executable, "-m", "gslbnn_stan", *command.split()]
        return subprocess.run(words, env=bare, capture_output=True, text=True)

    assert gslbnn("predict fit.nc --signals test.csv -o bare.csv").returncode == 0
    failed = gslbnn(f"{FIT} -o x.nc")
    assert failed.returncode == 1
    assert "GSLBNN_NO_INSTALL forbids" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_the_demo_writes_its_plot(tmp_path, capsys):
    assert run(f"demo -o {tmp_path / 'demo'}") == 0
    assert "nll_per_graph                  10.5" in capsys.readouterr().out
    assert (tmp_path / "demo/demo.png").read_bytes().startswith(b"\x89PNG")
