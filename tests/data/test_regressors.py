"""Reading ``--adjust`` and ``--confounds`` into each graph's regressors."""

import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.batch.manifest import read_manifest
from gslbnn_stan.cli.main import main
from gslbnn_stan.data.regressors import with_regressors
from gslbnn_stan.io.reading import Layout
from gslbnn_stan.options import PREDICT_FLAGS, input_files, read_data
from gslbnn_stan.studies.windows import cut_into_windows

NODES = ("a", "b", "c", "d")
ROWS = 60


@pytest.fixture
def signals():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 4)), columns=NODES)


@pytest.fixture
def table(signals):
    age = np.random.default_rng(1).uniform(2, 5, ROWS)
    return signals.assign(age=age, site=["x", "y", "z"] * 20)


@pytest.fixture
def motion():
    return pd.DataFrame(np.random.default_rng(2).normal(size=(ROWS, 2)), columns=["trans_x", "csf"])


def read(table, **options):
    [graph] = GraphData.from_signals(table, **options)
    return graph


def test_columns_are_regressors_and_not_transformed_nodes(table, signals, save):
    graph = read(save(table.to_csv(index=False)), adjust=["AGE", "site"], transforms="center")
    assert graph.nodes == NODES
    assert_allclose(graph.signals, read(signals, transforms="center").signals)
    assert_array_equal(graph.regressors, np.c_[table.age, table.site == "y", table.site == "z"])
    assert read(table).regressors is None


def test_formula_terms(table):
    assert_array_equal(
        read(table, adjust="C(row % 3)").regressors, np.tile(np.eye(3)[:, 1:], (20, 1))
    )
    slopes = pd.get_dummies(table.site).to_numpy() * table[["age"]].to_numpy()
    assert_allclose(read(table, adjust="age:site").regressors, slopes)
    assert read(table, adjust="bs(age, df=4)").regressors.shape == (ROWS, 4)


@pytest.mark.parametrize("name", ["age in years", "age.y", "age-y", "Age (years)", "mother's age"])
def test_a_plain_name_needs_no_backticks(table, name):
    graph = read(table.rename(columns={"age": name}), adjust=name)
    assert graph.nodes == NODES
    assert_array_equal(graph.regressors[:, 0], table.age)


def test_other_layouts(table):
    numbers = table.drop(columns="site")
    long = numbers.reset_index().melt("index")
    for graph in (
        read(numbers.to_numpy(), nodes=list(numbers), adjust="age"),
        read(numbers.T, nodes_in_rows=True, adjust="age"),
        read(long, long=("variable", "index", "value"), adjust="age"),
    ):
        assert graph.nodes == NODES
        assert_array_equal(graph.regressors[:, 0], table.age)


def test_missing_values_and_codes(table, save):
    table = table.round(3)
    table.loc[3, "age"] = -99
    table.loc[[4, 5, 6], "site"] = ["NA", "unknown", "X"]
    path = save(table.to_csv(index=False, sep=";", decimal=","))
    options = {"missing": [-99, "unknown"], "decimal": ","}
    data = GraphData.from_signals(path, adjust=["age", "site"], **options)
    regressors = data.graphs[0].regressors
    assert np.argwhere(np.isnan(regressors)).tolist() == [[3, 0], [4, 1], [4, 2], [5, 1], [5, 2]]
    assert regressors[6].tolist() == [table.age[6], 0, 0]
    assert "3 rows of 60" in data.notes[-1]


def test_rows_follow_time_and_differences(table, motion):
    table["t"] = np.r_[:30, 40:70]
    order = np.random.default_rng(0).permutation(ROWS)
    graph = read(
        table.iloc[order],
        time="t",
        transforms="difference",
        adjust=["row", "age", "csf"],
        confounds=motion.iloc[order],
    )
    expected = np.insert(np.c_[np.arange(ROWS), table.age, motion.csf], 30, np.nan, axis=0)
    assert_array_equal(graph.regressors, expected[1:])
    assert len(graph.signals) == len(graph.regressors)


def test_by_shares_out_confounds_and_allows_constant_terms(table, motion):
    table["arm"] = np.where(table.site == "x", "low", "high")
    table["dose"] = np.where(table.site == "x", 1.5, 2.5)
    parts = [motion[table.site == site] for site in "xyz"]
    for confounds in (motion, parts, dict(zip("zyx", parts[::-1], strict=True))):
        terms = ["csf", "arm", "bs(dose, df=4)", "C(site)"]
        data = GraphData.from_signals(table, by="site", adjust=terms, confounds=confounds)
        for graph, part in zip(data, parts, strict=True):
            assert_array_equal(graph.regressors, np.c_[part.csf, np.zeros((20, 3))])


@pytest.mark.parametrize("columns", [["change"], ["change", "trans_x", "csf"]])
def test_a_derivative_keeps_its_first_row(signals, motion, save, columns):
    motion["change"] = motion.trans_x.diff()
    motion.loc[9, "change"] = np.nan
    path = save(motion[columns].to_csv(sep="\t", index=False, na_rep="n/a"), "confounds.tsv")
    motion.loc[0, "change"] = motion.change.mean()
    assert_allclose(read(signals, confounds=path).regressors, motion[columns])


def test_text_is_kept_in_a_long_file(save):
    values = np.random.default_rng(0).normal(size=(30_000, 4)).round(3)
    site = np.where(np.arange(30_000) % 2, "y", "x")
    path = save(pd.DataFrame(values, columns=NODES).assign(site=site).to_csv(index=False))
    assert_array_equal(read(path, adjust="site").regressors[:, 0], site == "y")
    assert_array_equal(read(values, confounds=path).regressors, np.c_[values, site == "y"])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("agee", "no column 'agee' .did you mean 'age'"),
        ("C(row)", "59 columns for the 60"),
        ("code", "59 columns for the 60"),
        ("weight", "'heavy' among its numbers"),
        ("log(row)", "not finite"),
        ("a ~ b", "Leave out the ~"),
        ("C(site, Treatment('w'))", "Cannot use"),
        ("I('`' + str(print(1)) + '`')", "not allowed"),
        ("center(age, '\"')", "not allowed"),
    ],
)
def test_a_senseless_term_is_refused(table, term, message):
    table["code"] = [f"p{row}" for row in range(ROWS)]
    if term == "weight":
        table["weight"] = [*range(59), "heavy"]
    with pytest.raises(InputError, match=message):
        read(table, adjust=term)


def test_confounds_that_do_not_fit_are_refused(signals, motion, save):
    with pytest.raises(InputError, match="2 graphs and 1 table"):
        GraphData.from_signals([signals, signals], confounds=motion)
    with pytest.raises(InputError, match=r"59 rows of confounds.* has 60"):
        read(signals, confounds=motion[1:], transforms="difference")
    with pytest.raises(InputError, match="picks no column"):
        read(signals, confounds=motion, adjust="row")
    with pytest.raises(InputError, match="70 columns for the 60"):
        read(signals, confounds=np.random.default_rng(0).normal(size=(ROWS, 70)))
    for ids in (["sub-01", "sub-02"], ["ann", "bob"]):
        files = [save(signals.to_csv(index=False), f"{name}_rois.csv") for name in ids]
        tables = [save(motion.to_csv(index=False), f"{name}_confounds.csv") for name in ids]
        assert len(GraphData.from_signals(files, confounds=tables)) == 2
        with pytest.raises(InputError, match="belongs to another"):
            GraphData.from_signals(files, confounds=tables[::-1])


def test_terms_raise_no_doubts_and_notes_name_them(table):
    assert (
        "--adjust site, or give each group a graph with --by site"
        in (GraphData.from_signals(table).notes[0])
    )
    table.insert(0, "subject", np.repeat([1, 2, 3], 20))
    with pytest.raises(InputError, match=r"--adjust 'C\(subject\)'"):
        read(table)
    table = table.assign(both=table.a + table.b, count=np.arange(ROWS) % 10)
    assert read(table, adjust=["C(subject)", "both", "count", "age"]).nodes == NODES


@pytest.mark.parametrize("metric", ["sqeuclidean", "partial-correlation"])
def test_adjusting_later_gives_the_same(table, motion, metric):
    options = {"metric": metric, "groups": dict(zip([*NODES, "age"], "ppqqq", strict=True))}
    terms = ["age", "site", "csf"]
    direct = GraphData.from_signals(table, adjust=terms, confounds=motion, **options)
    later = with_regressors(GraphData.from_signals(table, **options), terms, motion)
    assert later.layout == direct.layout
    for name in ("nodes", "distances", "labels", "groups", "signals", "regressors"):
        assert_array_equal(getattr(later.graphs[0], name), getattr(direct.graphs[0], name))
    assert with_regressors(direct, terms) is with_regressors(direct) is direct


def test_a_transformed_node_cannot_become_a_regressor(table):
    with pytest.raises(InputError, match=r"from_signals\(adjust=\)"):
        with_regressors(GraphData.from_signals(table, transforms="rank"), "age")
    data = with_regressors(GraphData.from_signals(table, transforms="rank", drop="age"), "age")
    assert_array_equal(data.graphs[0].regressors[:, 0], table.age)


def test_a_layout_remembers(table, motion):
    layout = GraphData.from_signals(table, adjust="age").layout
    layout = Layout(**json.loads(json.dumps(asdict(layout))))
    assert_array_equal(read(table, like=layout).regressors[:, 0], table.age)
    with pytest.raises(InputError, match="no column 'age'"):
        read(table.drop(columns="age"), like=layout)
    layout = GraphData.from_signals(table, adjust=["age", "csf"], confounds=motion).layout
    [later] = with_regressors(GraphData.from_signals(table), like=layout)
    for graph in (read(table, like=layout), later):
        assert graph.nodes == NODES
        assert graph.regressors is None
    assert read(table, like=layout, confounds=motion).regressors.shape == (ROWS, 2)


def test_windows_keep_their_rows(table):
    windows = cut_into_windows(GraphData.from_signals(table, adjust="age"), 20)
    assert_array_equal(
        [graph.regressors[:, 0] for graph in windows], table.age.values.reshape(3, 20)
    )
    assert with_regressors(windows, "age") is windows


def test_the_flags(table, motion, save, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    save(table.to_csv(index=False), "x.csv")
    save(motion.to_csv(index=False), "m.csv")
    assert main(["inspect", "--signals", "x.csv", "--adjust", "age", "site"]) == 0
    assert "3, from 'age', 'site'" in capsys.readouterr().out
    for words, message in (
        ("fit --signals x.csv --adjust age --groups m.csv -o f.nc", "needs --no-labels"),
        ("fit --signals x.csv --factors 1 --groups m.csv -o f.nc", "needs --no-labels"),
        ("fit --signals x.csv --confounds m.csv --no-labels -o m.csv", "also an input"),
        ("inspect --distances x.csv --confounds m.csv", "apply to --signals"),
        ("learn --signals x.csv --adjust age --degree 2 -o e.csv", "takes no --adjust"),
    ):
        assert main(words.split()) == 2
        assert message in capsys.readouterr().err
    fitted = GraphData.from_signals(table, adjust="age")
    for option, message in (
        ({"adjust": ["site"]}, "--adjust age"),
        ({"confounds": ["m.csv"]}, "without"),
    ):
        with pytest.raises(InputError, match=message):
            read_data(PREDICT_FLAGS.namespace({"signals": ["x.csv"], **option}), like=fitted)
    assert [path.name for path in input_files(PREDICT_FLAGS.namespace(option))] == ["m.csv"]


def test_a_manifest_takes_patterns(save, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("x1", "x2", "m1", "m2"):
        save("", f"{name}.csv")
    job = {"signals": "x*.csv", "confounds": "m*.csv", "adjust": ["csf"], "no-labels": True}
    jobs = read_manifest({"jobs": {"rest": job}})
    assert [job.paths for job in jobs] == [["x1.csv", "m1.csv"], ["x2.csv", "m2.csv"]]


def test_formulaic_is_not_loaded_without_terms():
    code = (
        "import sys, gslbnn_stan as gsl; gsl.GraphData.from_signals([[0, 1, 4], [2, 3, 0]]);"
        "assert 'formulaic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
