"""Every example runs, reports sensible numbers and ends in a picture."""

import runpy
import sys

import matplotlib
import pytest
from helpers import ROOT, reference, shared_file

matplotlib.use("agg")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an example in this process, which saves importing ArviZ again, and return its names."""
    import matplotlib.pyplot as plt

    def run_example(name, *words):
        script = str(ROOT / "examples" / f"{name}.py")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *map(str, words)])
        names = runpy.run_path(script, run_name="__main__")
        assert plt.imread(tmp_path / f"{name}.png")[..., :3].std() > 0.1
        return names

    yield run_example
    plt.close("all")


def test_every_example_is_tested():
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("*.py"))
    for script in (ROOT / "examples").glob("*.py"):
        assert f"test_{script.stem}" in globals() or script.name in tests


def test_synthetic(run):
    error = run("synthetic", "--graphs", 5)["scores"]["error"]
    assert error["geometric"] < 0.04
    assert error["10 signals"] > 2 * error["geometric"]


def test_sp500(run):
    files = ("train_prices.csv", "test_prices.csv", "sectors.csv")
    scores = run("sp500", *(shared_file(f"data/sp500/{name}") for name in files))[
        "prediction"
    ].score()
    published = reference()["sp500"]["test_published"]["error_uncertainty_correlation"]
    assert scores["error_uncertainty_correlation"] == pytest.approx(published, abs=0.02)


def test_digits(run):
    assert run("digits", "--graphs", 1)["prediction"].score()["auroc"] > 0.8


def test_complete_graph(run):
    names = run("complete_graph")
    assert names["truth"].labels[names["selected"]].mean() > 0.8


@pytest.mark.filterwarnings("ignore:Pareto k")  # Four graphs are too few for PSIS-LOO.
def test_tutorial(run, tmp_path):
    assert run("tutorial", "--graphs", 4)["fit"].diagnose().converged
    assert "Converged" in (tmp_path / "tutorial.html").read_text(encoding="utf-8")


def test_no_labels(run):
    files = [shared_file(f"data/sachs/{name}.csv") for name in ("signals", "edges")]
    names = run("no_labels", files[0], "--edges", files[1])
    assert names["fit"].diagnose().converged
    assert names["prediction"].score()["average_precision"] > 0.65


@pytest.mark.slow
def test_eeg_study(run, tmp_path):
    assert run("eeg_study", shared_file("data/eeg"))["study"].diagnose().converged
    assert "10 of alcoholic" in (tmp_path / "eeg_study.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_questionnaire(run):
    names = run("questionnaire", shared_file("data/bfi"))
    assert names["prediction"].to_matrix(column="strength").loc["N1", "N2"] > 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_diaries(run):
    study = run("diaries", shared_file("data/diaries/mood.csv.gz"))["study"]
    assert study.to_matrix("strength").loc["Home", "Outdoors"] < -0.3


@pytest.mark.slow
def test_states(run):
    scores = run("states", shared_file("data/us_income"))["scores"].loc["average_precision"]
    assert scores["with kilometres"] > scores["signals alone"] + 0.2
