"""Writing predictions, and getting back what was written."""

import csv
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.io.writers import (
    KEYS,
    SUFFIXES,
    check_table_path,
    read_edge_table,
    write_edges,
    write_table,
)

AWKWARD = ["=1+1", "-x", "@me", "+1", "'=quoted", "NA", "007", 'say "hi"', "a,b;c", "<é&>", "a\nb"]
NAMES = st.sampled_from(AWKWARD) | st.text("abcXYZ019 =+-@'\",;é#/\t", min_size=1).map(str.strip)
NODES = st.lists(NAMES.filter(bool), min_size=3, max_size=6, unique=True)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def prediction(nodes, graphs=("g",)):
    rng, pairs = np.random.default_rng(0), len(nodes) * (len(nodes) - 1) // 2
    data = GraphData.from_pairs({name: 1 + rng.random(pairs) for name in graphs}, nodes=nodes)
    frame = data.pair_frame()
    return frame.assign(probability=10 ** rng.uniform(-300, 0, len(frame)), spread=np.nan)


@pytest.mark.parametrize("suffix", SUFFIXES)
@SEEDED
@given(nodes=NODES)
def test_writing_then_reading_predictions_returns_them(suffix, tmp_path_factory, nodes):
    frame = prediction(nodes, graphs=["=first", "01"])
    path = tmp_path_factory.getbasetemp() / f"edges{suffix}"
    write_edges(frame, path)
    back = read_edge_table(path)
    for column in (*KEYS, "probability"):
        assert back[column].tolist() == frame[column].tolist()
    assert "spread" not in back or back["spread"].isna().all()


@pytest.mark.parametrize("suffix", [".csv", ".tsv.gz", ".parquet"])
@SEEDED
@given(nodes=NODES)
def test_writing_then_reading_signals_returns_them(suffix, tmp_path_factory, nodes):
    nodes = ["first", *nodes]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, len(nodes))), columns=nodes)
    path = tmp_path_factory.getbasetemp() / f"signals{suffix}"
    write_table(frame, path)
    data = GraphData.from_signals(path)
    assert data.graphs[0].nodes == tuple(nodes)
    np.testing.assert_allclose(data.distances, pdist(frame.T, "sqeuclidean") / 8)


def test_no_name_runs_as_a_formula_and_labels_get_the_names_back(tmp_path):
    frame = prediction(AWKWARD).drop(columns=["probability", "spread"])
    frame["label"] = np.arange(len(frame)) % 2
    write_edges(frame, tmp_path / "e.csv")
    with open(tmp_path / "e.csv", newline="", encoding="utf-8") as stream:
        cells = {cell for row in csv.reader(stream) for cell in row}
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    pairs = {"g": np.arange(1, len(frame) + 1)}
    data = GraphData.from_pairs(pairs, nodes=AWKWARD, edges=tmp_path / "e.csv")
    assert data.labels.tolist() == frame["label"].tolist()


def test_any_table_is_written_as_pandas_writes_it(tmp_path):
    frame = pd.DataFrame({"job": ["a", None], "ok": [True, False], "tags": [[1, 2], []]})
    frame = frame.assign(count=[-1, 2], share=[-0.5, np.nan])
    write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == frame.to_csv(index=False, lineterminator="\n")


def test_graphml_keeps_isolated_nodes_and_several_graphs(tmp_path):
    path, frame = tmp_path / "g.graphml", prediction(list("abc"), graphs="xy")
    write_edges(frame[:1], path, nodes={"x": list("abc")})
    network = nx.read_graphml(path)
    assert list(network) == list("abc")
    assert list(network.edges(data="probability")) == [("a", "b", frame["probability"][0])]
    write_edges(frame[:1], path, nodes={"x": list("abc"), "y": list("abc")})
    assert list(nx.read_graphml(path)) == ["x/a", "x/b", "x/c", "y/a", "y/b", "y/c"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_and_mixed_kinds_of_name(suffix, tmp_path):
    data = GraphData.from_pairs([[1, 2, 3]] * 2, nodes=[range(3), list("abc")])
    frame = data.pair_frame().assign(probability=0.5)
    for part in (frame, frame[:0]):
        write_edges(part, tmp_path / f"e{suffix}")
        back = read_edge_table(tmp_path / f"e{suffix}")
        assert back["source"].tolist() == list(map(str, part["source"]))


def test_a_failed_write_leaves_the_old_file(save):
    path = save("old", "g.graphml")
    with pytest.raises(InputError, match="control character"):
        write_edges(prediction(["a", "b", "c\x01"]), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_paths_are_checked_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    for name, message in [("e.xlsx", r"\.csv"), ("no/e.csv", "no folder"), ("e.parquet", "pip")]:
        with pytest.raises(InputError, match=message):
            check_table_path(tmp_path / name)
