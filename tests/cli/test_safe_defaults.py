"""A script that reads no warning still gets the right result, or none."""

from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import sp500
from scipy.signal import lfilter

import gslbnn_stan as gsl
from gslbnn_stan import options
from gslbnn_stan.checks.cross_validation import standard_error
from gslbnn_stan.cli import commands
from gslbnn_stan.cli.main import build_parser, main
from gslbnn_stan.data.graph import pair_ends
from gslbnn_stan.signals.rows import block_length

pytestmark = pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")


@pytest.fixture
def run(small, small_fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_fit.save("fit.nc")
    np.save("x.npy", [graph.signals for graph in small[0][::2]])
    np.save("a.npy", nx.to_numpy_array(nx.path_graph(14)))
    return lambda line: main(line.split())


def test_no_output_replaces_an_edit_or_another_output(run):
    assert run("export fit.nc -o out") == run("export fit.nc -o out") == 0
    Path("out/model.stan").write_text("// mine")
    assert run("export fit.nc -o out") == 2
    assert Path("out/model.stan").read_text() == "// mine"
    assert run("study fit.nc --signals x.npy -o e.csv --per-graph ./e.csv") == 2


def test_a_changed_description_is_noticed(run):
    with h5py.File("fit.nc", "r+") as file:
        text = file.attrs["gslbnn_specification"]
        file.attrs["gslbnn_specification"] = text.replace('"depth": 60', '"depth": 70')
    with pytest.raises(gsl.InputError, match="checksum"):
        gsl.load_fit("fit.nc")


@pytest.mark.parametrize("name", ["predict", "evaluate", "study"])
def test_a_failed_fit_fails_every_command_that_uses_it(name, run, small, capsys):
    gsl.Model(small[0], depth=60, varying=False).fit(seed=1, chains=2, draws=30).save("fit.nc")
    assert run(f"{name} {BASES[name]}") == 3
    assert "effective sample size" in capsys.readouterr().err


def test_above_keeps_what_is_selected(run):
    assert run("predict fit.nc --signals x.npy --fdr 0.2 -o all.csv") == 0
    assert run("predict fit.nc --signals x.npy --fdr 0.2 --above 0.99 -o few.csv") == 0
    assert pd.read_csv("few.csv")["selected"].sum() == pd.read_csv("all.csv")["selected"].sum() > 0


def test_pairs_never_observed_together_are_marked_and_not_selected(small, small_fit):
    signals = small[0].graphs[0].signals.copy()
    signals[:20, 0] = signals[20:, 1] = np.nan
    prediction = small_fit.predict(gsl.GraphData.from_signals(signals))
    prediction.probability[0] = 1
    assert prediction.to_frame().query("observed == 0").index.tolist() == [0]
    assert not gsl.select_edges(prediction, fdr=0.5)[0]


def test_blocks_follow_the_products_autocorrelation():
    rng = np.random.default_rng(0)
    white = rng.normal(size=(2000, 10)) + rng.normal(size=(2000, 1))
    assert block_length(white) == 1
    assert block_length(lfilter([1], [1, -0.8], white, axis=0)) > 8
    assert block_length(sp500("train").graphs[0].signals) >= 4


def test_standard_errors_allow_for_pairs_that_share_a_node():
    data, rng = gsl.simulate_graphs(nodes=40, seed=1), np.random.default_rng(0)
    terms = rng.normal(size=(300, 40))[:, pair_ends([40])].sum(axis=2) + rng.normal(size=(300, 780))
    errors = [standard_error(each, data) for each in terms]
    assert np.mean(errors) == pytest.approx(terms.sum(axis=1).std(), rel=0.15)


def test_a_statistic_that_the_fit_misses_is_refused():
    prediction = gsl.Model(sp500("train")).fit(seed=1, chains=2).predict(sp500("test"))
    with pytest.raises(gsl.InputError, match="does not reproduce"):
        gsl.graph_statistic(prediction, lambda g: sum(nx.triangles(g).values()), keep_labels=False)


def test_loo_refits_what_importance_sampling_cannot_leave_out(small):
    fit = gsl.Model(small[0][:2], depth=60, varying=False).fit(seed=1)
    assert np.isnan(gsl.loo(fit, refits=0).elpd)
    assert gsl.loo(fit).elpd == pytest.approx(gsl.kfold(fit).elpd, abs=1.5)


BASES = {
    "inspect": "--signals x.npy",
    "fit": "--signals x.npy --adjacency a.npy -o new.nc --depth 20 --chains 1 --draws 20",
    "predict": "fit.nc --signals x.npy -o e.csv",
    "evaluate": "fit.nc --signals x.npy --adjacency a.npy",
    "study": "fit.nc --signals x.npy -o e.csv --draws 20",
    "learn": "--signals x.npy --degree 3 -o e.csv",
    "report": "fit.nc --signals x.npy -o r.html",
    "summary": "fit.nc",
    "export": "fit.nc -o out",
}


@pytest.mark.parametrize("name", BASES)
def test_every_flag_is_read_by_its_command(name, run, monkeypatch):
    monkeypatch.setattr(gsl, "write_report", lambda *_, **__: None)
    used, command = set(), commands.COMMANDS[name]

    class Watched(options.argparse.Namespace):
        def __getattribute__(self, key):
            used.add(key)
            return super().__getattribute__(key)

    command.run(Watched(**vars(build_parser().parse_args([name, *BASES[name].split()]))))
    flags = {option.name for section in command.sections for option in section.options}
    assert flags - used - set(vars(options.Layout())) == set()


@pytest.mark.parametrize("name", list(BASES)[:7])
@pytest.mark.parametrize(
    "flag",
    ["--keep z", "--id-column z", "--field z", "--by z", "--time z", "--similarities", "--drop z",
     "--first-node 2"],
)  # fmt: skip
def test_a_flag_that_could_have_no_effect_is_refused(name, flag, run):
    assert run(f"{name} {BASES[name]} {flag}") == 2


@pytest.mark.parametrize("name", ["predict", "evaluate", "study", "learn", "report", "inspect"])
def test_only_a_fit_chooses_covariates(name, run):
    assert run(f"{name} {BASES[name]} --covariates auto") == 2
