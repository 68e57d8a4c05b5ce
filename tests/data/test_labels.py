"""Every way of giving labels and covariates, matched to nodes by name."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import squareform

from gslbnn_stan import GraphData, GslWarning, InputError
from gslbnn_stan.data.checks import check_trainable

pytestmark = pytest.mark.filterwarnings("error")

NODES = ["a", "NA", "007", "New York"]
DISTANCES = [1, 2, 3, 4, 5, 6]
EDGES = [("a", "007"), ("NA", "New York")]
LABELS = [0, 1, 0, 0, 1, 0]
GROUPS = dict(zip(NODES, ["Energy", "Real Estate"] * 2, strict=True))
ADJACENCY = pd.DataFrame(squareform(LABELS), NODES, NODES)
nan = np.nan


def read(nodes=NODES, **given):
    return GraphData.from_pairs(DISTANCES, nodes=nodes, **given)


@pytest.mark.parametrize(
    "given",
    [
        {"labels": LABELS},
        {"adjacency": squareform(LABELS).astype(bool)},
        {"adjacency": squareform(LABELS).tolist()},
        {"adjacency": sparse.csr_matrix(squareform(LABELS))},
        {"adjacency": pd.DataFrame(squareform(LABELS))},
        {"adjacency": ADJACENCY.iloc[[2, 3, 1, 0], [1, 0, 2, 3]]},
        {"adjacency": ADJACENCY.mask(np.tri(4, dtype=bool))},
        {"adjacency": nx.Graph(EDGES)},
        {"edges": EDGES},
        {"edges": [*EDGES[::-1], EDGES[0], EDGES[1][::-1]]},
        {"edges": set(EDGES)},
        {"edges": iter(EDGES)},
        {"edges": np.array(EDGES)},
        {"edges": nx.DiGraph(EDGES)},
        {"edges": nx.Graph(EDGES).edges},
        {"edges": pd.DataFrame(EDGES)},
        {"edges": pd.DataFrame(EDGES, columns=["To", "From"]).assign(weight=2.5)},
        {"groups": GROUPS},
        {"groups": {"extra": "Energy"} | dict(reversed(GROUPS.items()))},
        {"groups": list(GROUPS.items())},
        {"groups": list(GROUPS.values())},
        {"groups": np.array([5, 7, 5, 7])},
        {"groups": [set(edge) for edge in EDGES]},
        {"groups": pd.Series(GROUPS).iloc[[1, 0, 2, 3]]},
        {"groups": pd.Series(list(GROUPS.values()), dtype="category")},
        {"groups": pd.DataFrame({"sector": GROUPS, "size": 1})},
        {"groups": pd.DataFrame({"kind": list(GROUPS.values()), "ticker": NODES})},
    ],
)
def test_python_labels(given):
    assert read(**given).labels.tolist() == LABELS


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("edges", "source,target\na,007\nNA,New York\n"),
        ("edges", "a,007\nNA,New York"),
        ("edges", '# a comment\na 007\nNA "New York"\n'),
        ("edges", "Links, 2024\n\n Target ; SOURCE \r\n007;a\r\n;\r\nNew York ; NA\r\n"),
        ("edges", ",0,1\n0,a,007\n1,NA,New York\n"),
        ("edges", "0,1\na,007\nNA,New York\n"),
        ("edges", "gene A\tgene B\tscore\na\t007\t0.9\nNA\tNew York\t0.7\n"),
        ("edges", "Source,Target,Type,Label\nA,007,Undirected,\nNA,new_york,Undirected,\n"),
        ("edges", "graph,source,target\n0,a,007\n1,a,NA\n0,NA,New York\n"),
        ("groups", "node,group\na,x\nNA,y\n007,x\nNew York,y\nOslo,x\n"),
        ("groups", "a,x\nNA,y\n007,x\nNew York,y\n"),
        ("groups", "List\nGroup;Name;Node\nx;A, Inc.;a\ny;B;NA\nx;C;007\ny;D;New York\nTotal;4;"),
        ("groups", ",0\na,x\nNA,y\n007,x\nNew York,y\n"),
        ("edges", 'a 007 {}\nNA "New York" {}\n'),
        ("groups", "1,2,1.0,2\n"),
        ("adjacency", ADJACENCY.mask(np.tri(4, dtype=bool)).to_csv()),
        ("groups", "cluster\n1\n2\n1\n2\n"),
        ("groups", "1\n2\n1\n2\n"),
        ("groups", "Real Estate\nOil and Gas\nReal Estate\nOil and Gas\n"),
        ("adjacency", ADJACENCY.astype(bool).to_csv()),
        ("adjacency", ADJACENCY.astype(float).to_csv(sep=";", decimal=",")),
        ("adjacency", ADJACENCY.to_csv(header=False, index=False)),
    ],
)
def test_label_files(kind, text, save):
    assert read(**{kind: save(text)}).labels.tolist() == LABELS


@pytest.mark.parametrize("kind", ["edges", "adjacency"])
def test_graphml_by_ids_or_by_igraph_s_names(kind, tmp_path):
    numbered = nx.convert_node_labels_to_integers(nx.Graph(EDGES), label_attribute="name")
    for network in (nx.Graph(EDGES), numbered):
        nx.write_graphml(network, tmp_path / "g.graphml")
        assert read(**{kind: tmp_path / "g.graphml"}).labels.tolist() == LABELS


def test_unknown_labels(save):
    expected = [0, 1, nan, nan, nan, nan]
    for given in (
        {"edges": [("a", "007", 1), ("NA", "a", 0), ("NA", "007", None)]},
        {"edges": save("source,target,label\n,,-\na,007,TRUE\nNA,a,0.0\nNA,007,NA\n")},
        {"adjacency": squareform(expected)},
        {"adjacency": np.ma.masked_equal(squareform([0, 1, 9, 9, 9, 9]), 9)},
    ):
        np.testing.assert_array_equal(read(**given).labels, expected)
    assert np.isnan(read().labels).all()


def test_a_node_without_a_group_is_unknown_and_named():
    with pytest.warns(GslWarning, match=r"'New York' \(did you mean 'New Yrok'"):
        data = read(groups={"a": 1, "NA": 2, "007": 1, "New Yrok": 2})
    np.testing.assert_array_equal(data.labels, [0, 1, nan, 0, nan, nan])
    assert data.graphs[0].groups == ("1", "2", "1", None)


def test_retyped_group_names_are_merged_but_short_codes_are_not():
    with pytest.warns(GslWarning, match="one group"):
        data = read(groups=["Energy", "Real\xa0Estate", "ENERGY", "Real Estate"])
    assert data.labels.tolist() == LABELS
    assert read(groups=["Aa", "aa", "Aa", "aa"]).labels.tolist() == LABELS


def test_numbers_match_as_text_and_never_shift_by_one(save):
    assert read(None, edges=[("0", 2.0), (1, np.int64(3))]).labels.tolist() == LABELS
    assert read([1, 2, 3, 4], groups=pd.Series(list("xyxy"))).labels.tolist() == LABELS
    for given in ({"edges": [(1, 3), (2, 4)]}, {"groups": {1: "x", 2: "y", 3: "x", 4: "y"}}):
        with pytest.raises(InputError, match=r"'4'.*numbered from 0"):
            read(None, **given)
    assert read(None, edges=save("1,3\n2,4\n")).labels.tolist() == LABELS
    with pytest.raises(InputError, match="--first-node 0 or --first-node 1"):
        read(None, edges=save("1,2\n2,3\n"))


def test_networkx_nodes_of_any_kind():
    grid = nx.grid_2d_graph(2, 2)
    for nodes in (grid.nodes, list(grid)):
        assert read(nodes, adjacency=grid).labels.tolist() == [1, 1, 0, 0, 1, 1]


def test_names_that_differ_only_in_case_stay_apart():
    data = read(["x", "X", "y", "Y"], edges=[("x", "y"), ("X", "Y")])
    assert data.labels.tolist() == LABELS


@pytest.mark.parametrize(
    "given",
    [
        {"edges": [*EDGES, ("a", "a")]},
        {"adjacency": squareform(LABELS) + np.diag([1, 0, 0, 0])},
        {"adjacency": nx.Graph([*EDGES, ("a", "a")])},
    ],
)
def test_self_loops_are_ignored_with_a_note(given):
    data = read(**given)
    assert data.labels.tolist() == LABELS
    assert any("1 self-loop" in note for note in data.notes)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"edges": [("a", "New Yrok")]}, r"'New Yrok' \(did you mean 'New York'"),
        ({"edges": [("a", 7)]}, "match no node.*'7'"),
        ({"groups": {"p": 1, "q": 2}}, "match no node.*'p', 'q'"),
        ({"adjacency": ADJACENCY.rename(index={"a": "b"}, columns={"a": "b"})}, "match no node"),
        ({"adjacency": ADJACENCY.rename(index={"a": "b"})}, "different nodes"),
        ({"adjacency": ADJACENCY * 0.3}, r"\('a', '007'\) is 0.3.*weighted.*A > 0"),
        ({"adjacency": nx.Graph([("a", "NA", {"weight": 3})])}, "weighted.*--edges"),
        ({"adjacency": np.triu(ADJACENCY)}, r"asymmetric: \('a', '007'\).*maximum"),
        ({"adjacency": nx.DiGraph(EDGES)}, "asymmetric"),
        ({"adjacency": np.zeros((3, 3))}, "for 3 nodes"),
        ({"edges": [("a", "NA", 1), ("NA", "a", 0)]}, r"contradictory.*\('a', 'NA'\)"),
        ({"edges": [("a", "NA", 0.4)]}, "weighted"),
        ({"edges": [("a", "NA"), ("a", None)]}, "number 2"),
        ({"edges": pd.DataFrame(EDGES, columns=["u", "v"]).assign(linked=[0, 1])}, "'linked'"),
        ({"edges": squareform(LABELS)}, "--adjacency"),
        ({"groups": [*GROUPS.items(), ("a", "Health")]}, "contradictory.*'a'"),
        ({"groups": pd.DataFrame({"n": NODES, "u": 1, "v": 2})}, "which column"),
        ({"groups": pd.DataFrame(EDGES, columns=["source", "target"])}, "is an edge list"),
        ({"groups": sparse.eye_array(4)}, "Cannot read"),
        ({"groups": GROUPS, "edges": EDGES}, "one kind"),
        ({"labels": LABELS[:5]}, "5 labels for the 6 pairs"),
        ({"edges": [EDGES, EDGES]}, "1 graph, but there are 2"),
    ],
)
def test_bad_labels(given, message):
    with pytest.raises(InputError, match=message):
        read(**given)


@pytest.mark.parametrize("kind", ["edges", "groups", "adjacency"])
def test_the_transposed_reading_is_suggested_where_it_would_match(kind):
    table = pd.DataFrame(np.random.default_rng(0).random((4, 6)), NODES, list("uvwxyz"))
    given = {kind: {"edges": EDGES, "groups": GROUPS, "adjacency": ADJACENCY}[kind]}
    with pytest.raises(InputError, match="--nodes-in-rows"):
        GraphData.from_signals(table, **given)
    with pytest.raises(InputError, match="--nodes-in-rows"):
        GraphData.from_signals(table.T, nodes_in_rows=True, **given)
    assert GraphData.from_signals(table, nodes_in_rows=True, **given).labels.tolist() == LABELS


@pytest.mark.parametrize(
    "given", [{"edges": EDGES}, {"groups": list("xyxy")}, {"adjacency": squareform(LABELS)}]
)
def test_labels_may_mention_dropped_nodes(given):
    data = GraphData.from_distances(squareform(DISTANCES), nodes=NODES, drop="NA", **given)
    assert (data.distances.tolist(), data.labels.tolist()) == ([2, 3, 6], [1, 0, 0])


def test_one_source_serves_graphs_with_different_nodes():
    pairs, nodes = {"big": DISTANCES, "small": [1, 2, 3]}, [NODES, NODES[:3]]
    for given in (
        {"edges": EDGES},
        {"groups": GROUPS},
        {"adjacency": ADJACENCY},
        {"edges": {"small": EDGES[:1], "big": EDGES}},
        {"groups": [list("xyxy"), list("xyx")]},
        {"labels": [LABELS, [0, 1, 0]]},
        {"labels": [*LABELS, 0, 1, 0]},
    ):
        data = GraphData.from_pairs(pairs, nodes=nodes, **given)
        assert data.labels.tolist() == [*LABELS, 0, 1, 0]


@pytest.mark.parametrize(("label", "message"), [(0, "all 0"), (1, "all 1"), (nan, "all unknown")])
def test_labels_of_one_kind_can_be_read_but_not_trained_on(label, message):
    data = read(labels=[label] * 5 + [nan])
    with pytest.raises(InputError, match=message):
        check_trainable(data.labels)
    check_trainable(read(labels=LABELS).labels)


KM = [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
KM_MATRIX = pd.DataFrame(squareform(KM), NODES, NODES)
KM_TABLE = read().pair_frame().assign(km=KM)


def test_covariates_in_every_form(save, tmp_path):
    np.save(tmp_path / "km.npy", squareform(KM)[None])
    swapped = KM_TABLE.rename(columns={"source": "target", "target": "source"})
    for given in (
        {"km": KM},
        {"km": [KM]},
        {"km": squareform(KM)},
        {"km": squareform(KM).tolist()},
        {"km": KM_MATRIX.iloc[::-1, ::-1]},
        {"km": save("\n".join(map(str, KM)), "flat.txt")},
        {"km": KM_TABLE.assign(other=1)},
        pd.concat([swapped[::-1], KM_TABLE]).drop(columns="graph"),
        save(KM_TABLE.to_csv(sep=";", decimal=",")),
        save(KM_MATRIX.to_csv(), "km.csv"),
        tmp_path / "km.npy",
    ):
        covariates = read(covariates=given).graphs[0].covariates
        assert {name: values.tolist() for name, values in covariates.items()} == {"km": KM}


def test_covariates_of_several_graphs():
    pairs, nodes = [DISTANCES, [1, 2, 3]], [NODES, NODES[:3]]
    small = [1.5, 2.5, 4.5]
    table = GraphData.from_pairs(pairs, nodes=nodes).pair_frame().assign(km=KM + small)
    for given in (
        {"km": KM_MATRIX},
        {"km": [KM, small]},
        {"km": KM + small},
        {"km": [squareform(KM), squareform(small)]},
        table,
    ):
        data = GraphData.from_pairs(pairs, nodes=nodes, covariates=given)
        assert [graph.covariates["km"].tolist() for graph in data] == [KM, small]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (KM_TABLE[1:], r"\('a', 'NA'\) is missing"),
        (pd.concat([KM_TABLE, KM_TABLE[:1].assign(km=9)]), "two values"),
        (KM_TABLE.assign(km="far"), "'far'"),
        (KM_TABLE.assign(graph="other"), "no rows for graph '0'"),
        ({"km": [*KM[:5], np.inf]}, "infinite"),
        ({"km": KM_MATRIX.iloc[1:, 1:]}, "no row for 'a'"),
        ({"km": np.triu(KM_MATRIX)}, "not symmetric"),
        ([{"km": KM}, KM_TABLE], "duplicate covariate names"),
        (squareform(KM), "need names"),
    ],
)
def test_bad_covariates(given, message):
    with pytest.raises(InputError, match=message):
        read(covariates=given)
