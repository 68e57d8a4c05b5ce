"""Files as other tools write them. Every remedy that a message offers is followed."""

import bz2
import io
import os
import re
import shlex
import subprocess
import sys
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, GslWarning, InputError
from gslbnn_stan.cli.main import build_parser
from gslbnn_stan.options import read_data

pytestmark = pytest.mark.filterwarnings("error::gslbnn_stan.GslWarning")
RNG = np.random.default_rng(1)
WIDE = pd.DataFrame(RNG.normal(50, 5, (12, 4)).round(2), columns=list("ABCD"))
COUNTS = pd.DataFrame(RNG.poisson(50, (12, 4)), columns=["ID", "MT", "OR", "WA"])
DATES = pd.date_range("2024-01-01", periods=12).strftime("%Y-%m-%d").rename("date")


def read(*words, like=None):
    return read_data(build_parser().parse_args(["inspect", *map(str, words)]), like=like)


def advised(flag, *words):
    """Read with the flag as the error or the warning spells it out."""
    with pytest.raises((InputError, GslWarning)) as said:
        read(*words)
    advice = re.search(rf"{flag}\b.*?(?= \(|\.$|, or)", str(said.value))
    assert advice, said.value
    return read(*words, *shlex.split(advice[0]))


def assert_is(data, table):
    assert list(data.graphs[0].nodes) == list(table)
    np.testing.assert_allclose(data.distances, pdist(table.T, "sqeuclidean") / len(table))


@pytest.mark.parametrize("ids", [np.arange(12) ** 2, RNG.permutation(900)[:12], np.arange(12) // 3])
@pytest.mark.parametrize("place", [0, 4])
def test_a_numeric_id_is_named(save, ids, place):
    table = WIDE.copy()
    table.insert(place, "serial", ids)
    assert_is(advised("--drop", "--signals", save(table.to_csv(index=False))), WIDE)


def test_numbers_can_name_nodes_in_rows(save):
    table = WIDE.set_axis(["7157", "672", "1956", "4609"], axis=1)
    path = save(table.T.add_prefix("s").rename_axis("spot").to_csv())
    assert_is(advised("--id-column", "--signals", path, "--nodes-in-rows"), table)
    labelled = GraphData.from_signals(path, nodes_in_rows=True, edges=[(7157, 672)])
    assert_is(labelled, table)


def test_annotations_are_named(save):
    table = WIDE.T.add_prefix("s").rename_axis("gene")
    for at, column in enumerate(
        [("Chr", "chr1"), ("From", [9, 30, 20, 70]), ("Strand", "+"), ("Length", 61.5)]
    ):
        table.insert(at, *column)
    assert_is(advised("--drop", "--signals", save(table.to_csv()), "--nodes-in-rows"), WIDE)


@pytest.mark.parametrize(
    "labels",
    [
        {"groups": {"ID": "a", "MT": "a", "OR": "b", "WA": "b"}},
        {"edges": [("MT", "ID")]},
        {"adjacency": pd.DataFrame(np.eye(4)[::-1], COUNTS.columns, COUNTS.columns)},
    ],
)
def test_labels_settle_that_a_column_is_a_node(labels):
    assert_is(GraphData.from_signals(COUNTS, **labels), COUNTS)


def test_without_labels_a_title_alone_does_not_drop_a_node_in_silence(save):
    assert_is(advised("--keep", "--signals", save(COUNTS.to_csv(index=False))), COUNTS)


def test_the_header_of_the_labels_does_not_make_a_node_of_an_id(save):
    groups = save("ID,sector\nA,x\nB,x\nC,y\nD,y\n", "groups.csv")
    assert_is(read("--signals", save(WIDE.rename_axis("ID").to_csv()), "--groups", groups), WIDE)


@pytest.mark.parametrize(
    "extra", [{}, {"open": 1.5, "high": np.arange(48) % 7 / 3, "low": np.arange(48) % 5 / 3}]
)
def test_a_long_table_is_noticed_read_and_remembered(save, extra):
    long = WIDE.set_index(DATES).melt(ignore_index=False, var_name="ticker", value_name="close")
    long = long.assign(**extra)[["ticker", *extra, "close"]]
    path = save(long.to_csv())
    data = advised("--long", "--signals", path)
    assert_is(data, WIDE)
    assert_is(read("--signals", save(long.to_csv().upper() + "Total,,9\n"), like=data), WIDE)
    assert_is(read("--signals", save(WIDE.set_index(DATES).to_csv(), "wide.csv"), like=data), WIDE)
    shuffled = GraphData.from_signals(long.sample(frac=1, random_state=0), long=data.layout.long)
    np.testing.assert_array_equal(
        shuffled.graphs[0].signals[:, np.argsort(shuffled.graphs[0].nodes)], WIDE
    )
    with pytest.raises(InputError, match="several rows for 'A'"):
        GraphData.from_signals(pd.concat([long, long]), long=data.layout.long)


def test_fields_are_named_in_a_file_and_in_a_frame(save):
    both = pd.concat(
        {"Close": WIDE, "Open": WIDE + 1}, axis=1, names=["Price", "Ticker"]
    ).set_index(DATES)
    assert_is(advised("--field", "--signals", save(both.to_csv())), WIDE)
    assert_is(read("--signals", save(both.to_csv().replace("\n", ",\n")), "--field", "close"), WIDE)
    with pytest.raises(InputError, match="'Close', 'Open'"):
        GraphData.from_signals(both)
    assert_is(GraphData.from_signals(both, field="Close"), WIDE)


def test_several_header_rows_name_the_nodes_together(save):
    columns = pd.MultiIndex.from_tuples(
        [(1, "lh"), (1, "rh"), (2, "lh"), (3, "lh")], names=["net", "side"]
    )
    data = read("--signals", save(WIDE.set_axis(columns, axis=1).to_csv()))
    assert_is(data, WIDE.set_axis(["1 lh", "1 rh", "2 lh", "3 lh"], axis=1))


@pytest.mark.parametrize(
    "line", ["# note {}", "Station {}; a remark, in prose", "key{0},{0}", "key{0},{0},,"]
)
@pytest.mark.parametrize("count", [3, 40, 500])
def test_any_number_of_lines_may_precede_the_table(save, line, count):
    top = "".join(f"{line.format(number)}\n" for number in range(count))
    assert_is(read("--signals", save(top + WIDE.to_csv(index=False))), WIDE)


def test_gct(save):
    table = WIDE.T.add_prefix("s").rename_axis("Name")
    table.insert(0, "Description", "na")
    data = read("--signals", save("#1.2\n4\t12\n" + table.to_csv(sep="\t")), "--nodes-in-rows")
    assert_is(data, WIDE)
    assert data.graphs[0].n_observations == 12


def test_a_totals_row_must_be_the_total(save):
    table = WIDE.T.add_prefix("s")
    total = pd.concat([table, table.sum().to_frame("Total").T])
    assert_is(read("--signals", save(total.to_csv()), "--nodes-in-rows"), WIDE)
    data = advised(
        "--trust", "--signals", save(table.rename({"D": "SUM"}).to_csv()), "--nodes-in-rows"
    )
    assert_is(data, WIDE.rename(columns={"D": "SUM"}))


@pytest.mark.parametrize("code", [-99.99, -999, 9999, -9, 1e20, "n.d."])
def test_a_code_for_missing_is_named(save, code):
    holed = WIDE.mask(np.eye(12, 4, dtype=bool) | np.eye(12, 4, -5, dtype=bool))
    path = save(holed.to_csv(index=False, na_rep=str(code)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(outlier|looks like an id)")
        data = advised("--missing", "--signals", path)
    np.testing.assert_allclose(data.distances, GraphData.from_signals(holed).distances)
    np.testing.assert_array_equal(read("--signals", path, like=data).distances, data.distances)


def test_a_node_that_is_empty_in_one_subject_leaves_only_that_one(save):
    files = [
        save(WIDE.assign(**{n: v}).to_csv(index=False), f"{n}.csv")
        for n, v in (("B", np.nan), ("D", 0))
    ]
    data = advised("--drop-empty", "--signals", *files)
    assert [graph.nodes for graph in data] == [("A", "C", "D"), ("A", "B", "C")]


def test_zero_counts_are_pointed_to_log1p():
    counts = (COUNTS % 3).add_prefix("otu ").rename(columns={"otu ID": "first"})
    with pytest.raises(InputError, match="transform 'log1p'"):
        GraphData.from_signals(counts, transforms="log")
    assert_is(GraphData.from_signals(counts, transforms="log1p"), np.log1p(counts))


def test_distances_that_are_not_stored_are_refused():
    full = squareform(np.arange(1.0, 11))
    assert GraphData.from_distances(sparse.csr_array(full)).distances.tolist() == [*range(1, 11)]
    with pytest.raises(InputError, match="no distance for 4 pairs"):
        GraphData.from_distances(sparse.csr_array(full * (full < 7)))


@pytest.mark.parametrize("diagonal", [0, np.nan, np.inf])
@pytest.mark.parametrize("common", [0, 2])
def test_correlations_are_noticed_whatever_their_diagonal(diagonal, common):
    correlations = np.corrcoef(RNG.normal(size=(12, 50)) + common * RNG.normal(size=50))
    GraphData.from_distances(1 - np.abs(correlations))
    np.fill_diagonal(correlations, diagonal)
    with pytest.raises(InputError, match="look like correlations"):
        GraphData.from_distances(correlations)
    turned = GraphData.from_distances(correlations, similarities=True)
    np.testing.assert_allclose(turned.distances, 1 - correlations[np.triu_indices(12, 1)])


@pytest.mark.parametrize("lengths", [(4, 4, 4, 4), (0, 1, 2, 3), (1, 2, 3, 4)])
@pytest.mark.parametrize("gap", ["\t", "   "])
def test_phylip(save, lengths, gap):
    matrix = squareform([1.0, 2, 3, 4, 5, 6])
    rows = [
        gap.join([name, *map(str, row[:n])])
        for name, row, n in zip("ABCD", matrix, lengths, strict=True)
    ]
    data = read("--distances", save("\n".join(["    4", *rows])))
    assert (data.graphs[0].nodes, data.distances.tolist()) == (tuple("ABCD"), [1, 2, 3, 4, 5, 6])


def written(write, *arguments):
    write(*arguments, stream := io.BytesIO())
    return stream.getvalue()


PATH = nx.path_graph("ABC")
BOTH_WAYS = "".join(
    f"{a}\t{b}\t{int(a + b in ('AB', 'CB'))}\n" for a in "ABCD" for b in "ABCD" if a != b
)


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--edges", "A\tpp\tB\nC\tpd\tB\n"),
        ("--edges", "B pp A C\nD\n"),
        ("--edges", "TF\ttarget\timportance\nA\tB\t12.5\nC\tB\t3.1\n"),
        ("--edges", BOTH_WAYS),
        ("--edges", written(nx.write_gml, PATH)),
        ("--edges", written(nx.write_gexf, PATH)),
        ("--edges", written(nx.write_pajek, PATH)),
        ("--edges", bz2.compress(b"source,target\nA,B\nB,C\n", 1)),
        (
            "--adjacency",
            written(lambda to: mmwrite(to, sparse.coo_array(squareform([1, 0, 0, 1, 0, 0])))),
        ),
    ],
    ids=range(9),
)
def test_graph_formats(save, flag, content):
    data = read("--signals", save(WIDE.to_csv(index=False)), flag, save(content, "graph"))
    assert data.labels.tolist() == [1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    "content",
    [
        "%%MatrixMarket matrix coordinate real general\n99999 99999 1\n1 1 1\n",
        "%%MatrixMarket matrix coordinate real general\n3 3 999999999999\n",
    ],
)
def test_the_limits_hold_for_matrix_market(save, content):
    with pytest.raises(InputError, match="too large"):
        read("--distances", save(content))


def test_a_stack_with_its_graphs_last():
    stack = np.dstack([squareform(RNG.uniform(1, 2, 10)) for _ in range(3)])
    assert GraphData.from_distances(stack).graphs[2].distances[0] == stack[0, 1, 2]
    with pytest.raises(InputError, match="nodes × nodes × graphs"):
        GraphData.from_signals(stack)


def test_a_terminal_that_lacks_a_letter(save):
    path = save(WIDE.rename(columns={"A": "Łódź"}).to_csv(index=False))
    command = [sys.executable, "-m", "gslbnn_stan", "inspect", "--signals", path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u0141" in printed


@pytest.mark.parametrize(
    "kind", [list, tuple, np.array, pd.Series, lambda m: pd.array(m, "boolean")]
)
def test_masks_select_graphs(kind):
    data = GraphData.from_signals([WIDE] * 4)
    assert [graph.name for graph in data[kind([False, False, True, True])]] == ["2", "3"]
    with pytest.raises(IndexError):
        data[kind([True, False])]


@pytest.mark.parametrize("labels", [[0, 1, 2, 0, 0, 0], [0.5] * 6, [0, 1], ["a"] * 6])
def test_with_labels_takes_only_labels(labels):
    with pytest.raises(InputError):
        GraphData.from_signals(WIDE).with_labels(labels)


def test_one_value_for_each_graph_is_a_covariate(save):
    table = save("graph,age,site\nb,40,north\na,30,south\n")
    signals = {"a": WIDE, "b": WIDE}
    for given in (table, {"age": [30, 40]}, {"age": {"b": 40, "a": 30}}):
        data = GraphData.from_signals(signals, covariates=given)
        assert [graph.covariates["age"].tolist() for graph in data] == [[30] * 6, [40] * 6]
    assert (
        GraphData.from_signals(signals, covariates=table).graphs[0].covariates["site=south"].all()
    )
