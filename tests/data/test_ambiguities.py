"""What is certain is mended, what is doubtful stops with a remedy, and clean files pass."""

import networkx as nx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import shared_file
from scipy.io import savemat
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.data.subjects import column_of, shared_nodes, subject_table

RNG = np.random.default_rng(3)
ITEMS = pd.DataFrame(RNG.integers(1, 6, (60, 5)), columns=list("abcde"))
read = GraphData.from_signals


def assert_is(data, table=ITEMS):
    assert list(data.graphs[0].nodes) == list(table)
    np.testing.assert_allclose(data.graphs[0].signals, table)


@pytest.mark.parametrize("code", [-999, -9, 9, 99, 999])
def test_a_missing_code_stops_until_it_is_settled(code):
    coded = ITEMS.mask(np.arange(300).reshape(60, 5) % 37 == 0, code)
    coded.iloc[:2, 0] = code
    with pytest.raises(InputError, match=f"--missing {code} .*--trust codes"):
        read(coded)
    assert_is(read(coded, missing=code), coded.replace(code, np.nan))
    assert_is(read(coded, trust="codes"), coded)


@pytest.mark.parametrize("seed", range(40))
def test_clean_tables_never_stop(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 200), rng.integers(4, 40)
    values = [
        rng.standard_t(3, shape).round(1),
        rng.integers(0, 5, shape),
        rng.poisson(np.exp(rng.normal(1, 1.5, shape))),
        rng.normal(size=shape).cumsum(axis=1).round(2),
        rng.dirichlet(np.ones(shape[1]), shape[0]),
    ][seed % 5]
    table = pd.DataFrame(values).add_prefix("v")
    assert_is(read(table), table)


@pytest.mark.parametrize("place", [0, 5])
def test_a_counter_is_left_out_by_its_title_and_otherwise_doubted(place):
    table = ITEMS.copy()
    table.insert(place, "beep", np.arange(60) % 4 + 1)
    assert_is(read(table))
    table = table.rename(columns={"beep": "moment"})
    with pytest.raises(InputError, match=r"--drop moment.*--keep moment"):
        read(table)
    assert_is(read(table, drop="moment"))
    assert_is(read(table, keep="moment"), table)


@pytest.mark.parametrize(
    "derived", [ITEMS.a + ITEMS.d, ITEMS[["a", "b", "e"]].mean(axis=1).round(2)]
)
def test_a_sum_of_some_columns_is_no_node(derived):
    table = ITEMS.copy()
    table.insert(2, "worry", derived)
    with pytest.raises(InputError, match="--drop worry"):
        read(table)
    assert_is(read(table.rename(columns={"worry": "worry_total"})))


def test_stacked_subjects_are_split_and_describe_themselves(save):
    table = ITEMS.assign(subject=np.repeat(["P1", "P2", "P3"], 20), age=np.repeat([31, 25, 47], 20))
    path = save(table.to_csv(index=False))
    with pytest.raises(InputError, match="--by subject"):
        read(path)
    data = read(path, by="subject")
    assert [graph.name for graph in data] == ["P1", "P2", "P3"]
    assert_is(data[1], ITEMS[20:40])
    assert subject_table(data, None, None)["age"] == ["31", "25", "47"]
    long = table.assign(t=np.arange(60) % 20).melt(["subject", "t"], list(ITEMS))
    assert_is(read(long, long=("variable", "t", "value"), by="subject")[2], ITEMS[40:])
    assert_is(read(ITEMS, like=data.layout))
    with pytest.raises(InputError, match="nothing called 'subject' for --by"):
        read(ITEMS, by="subject")


def test_numbers_from_one_never_shift_the_labels(save):
    signals, expected = ITEMS.to_numpy(), [1, 0, 0, 0, 0, 0, 0, 1, 1, 1]
    atlas = "index,group\n0,background\n1,x\n2,x\n3,y\n4,y\n5,y\n"
    with pytest.raises(InputError, match="--first-node 1"):
        read(signals, groups=save(atlas))
    assert read(signals, groups=save(atlas), first_node=1).labels.tolist() == expected
    assert (
        read(signals, groups=save(atlas.replace("0,background\n", ""))).labels.tolist() == expected
    )
    pajek = save("*Vertices 5\n*Edges\n1 2\n3 4\n3 5\n4 5\n")
    assert read(signals, edges=pajek).labels.tolist() == expected
    for first, place in ((0, 4), (1, 0)):
        assert read(signals, edges=save("1,2\n"), first_node=first).labels.argmax() == place


def test_an_adjacency_is_not_taken_for_distances():
    with pytest.raises(InputError, match="--adjacency"):
        GraphData.from_distances(nx.to_numpy_array(nx.path_graph(6)) * 2.5)


def test_matlab_pages_are_subjects(tmp_path):
    savemat(tmp_path / "x.mat", {"X": (pages := RNG.normal(size=(200, 10, 10)))})
    np.testing.assert_array_equal(read(tmp_path / "x.mat").graphs[3].signals, pages[:, :, 3])


def test_spss_and_stata_keep_their_missing_codes(tmp_path):
    coded, expected = ITEMS.astype(float), ITEMS.astype(float)
    coded.iloc[3, 1], expected.iloc[3, 1] = -9, np.nan
    pyreadstat.write_sav(coded, tmp_path / "x.sav", missing_ranges={"b": [-9]})
    expected.to_stata(tmp_path / "x.dta", write_index=False)
    for name in ("x.sav", "x.dta"):
        assert_is(read(tmp_path / name), expected)


@pytest.mark.parametrize(
    "text",
    [
        '!Series_title\t"A"\n!Sample_x\t1\t2\t3\t4\n!series_matrix_table_begin\n"ID_REF"\t{names}\n'
        "{a}\n{b}\n{c}\n!series_matrix_table_end\n",
        "#1.3\n3\t4\t0\t1\nprobe\t{names}\ndose\t1\t5\t2\t9\n{a}\n{b}\n{c}\n",
        "# From biom\n#OTU ID\t{names}\ttaxonomy\n{a}\tk__A; p__B\n{b}\tk__A; p__C\n{c}\tk__D\n",
    ],
)
def test_tables_of_omics_keep_their_ids(text, save):
    table = pd.DataFrame({"4410": [3, 8, 1, 6], "217": [7, 2, 9, 4], "95": [5, 5, 2, 8]})
    a, b, c = ("\t".join(map(str, [name, *table[name]])) for name in table)
    path = save(text.format(names="s1\ts2\ts3\ts4", a=a, b=b, c=c))
    assert_is(read(path, nodes_in_rows=True), table)
    with pytest.raises(InputError, match="--nodes-in-rows"):
        read(path)


@pytest.mark.parametrize("part", [lambda row: slice(3), slice, lambda row: slice(row + 1, 3)])
def test_phylip_names_may_have_spaces(part, save):
    names, matrix = ["H. sapiens", "Sample 2", "Mus"], squareform([1.5, 2.5, 4.0])
    lines = (" ".join([name, *map(str, matrix[at, part(at)])]) for at, name in enumerate(names))
    [graph] = GraphData.from_distances(save("3\n" + "\n".join(lines)))
    assert (list(graph.nodes), graph.distances.tolist()) == (names, [1.5, 2.5, 4.0])


@pytest.mark.parametrize(
    "text",
    [
        "New York\tpp\tOslo\nSan Juan\nRio\n",
        '# made here\r\n# by us\r\ngraph [ node [ id 0 label "New York" ] node [ id 1 label "Oslo"'
        " ] edge [ source 0 target 1 ] edge [ source 1 target 0 ] ]",
    ],
)
def test_graph_files_as_tools_write_them(text, save):
    nodes = ["New York", "Oslo", "San Juan", "Rio"]
    data = GraphData.from_pairs(pdist(ITEMS[:4]), nodes=nodes, edges=save(text))
    assert data.labels.tolist() == [1, 0, 0, 0, 0, 0]


def test_formulas_that_xlsxwriter_left_are_refused(tmp_path):
    table = ITEMS.astype(object)
    table.iloc[2, 2] = "=A2+B2"
    table.to_excel(tmp_path / "x.xlsx", index=False, engine="xlsxwriter")
    with pytest.raises(InputError, match="never computed"):
        read(tmp_path / "x.xlsx")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", "Москва Казань Самара Пермь Омск"),
        ("gbk", "北京 上海 广州 深圳 成都"),
        ("cp1252", "Genève Zürich Köln Málaga Tromsø"),
    ],
)
def test_names_survive_their_encoding(encoding, names, save):
    table = ITEMS.set_axis(names.split(), axis=1)
    assert_is(read(save(table.to_csv(index=False).encode(encoding))), table)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", "Łódź Kraków Gdańsk Poznań Wrocław"),
        ("cp1253", "α β γ δ ε"),
    ],
)
def test_an_encoding_can_be_given(encoding, names, save):
    table = ITEMS.set_axis(names.split(), axis=1)
    path = save(table.to_csv(index=False).encode(encoding))
    assert "--encoding" in read(path).notes[0]
    assert_is(read(path, encoding=encoding), table)
    assert_is(read(save(table.to_csv(index=False)), encoding=encoding), table)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (
            ["sub-01_run-1_bold", "sub-02_run-1_bold", "sub-10_run-1_bold"],
            ["SUB-10", "sub-2", "sub-01"],
        ),
        (["run3/s01/x.tsv", "run3/s02/x.tsv", "run3/s10/x.tsv"], ["10", "2", "1"]),
    ],
)
def test_subjects_are_found_in_the_names_of_files(names, ids):
    data = read([ITEMS] * 3, names=names)
    subjects = pd.DataFrame({"participant_id": [*ids, "3"], "Group": ["b", "A", "a", "b"]})
    levels = column_of(subject_table(data, subjects, None), "group", names)
    assert levels[0] == levels[1] != levels[2] == "b"


def test_nodes_match_across_subjects_by_name_and_never_by_a_shifted_number():
    first, second = (ITEMS.add_prefix(prefix) for prefix in ("roi-", "ROI."))
    nodes, places = shared_nodes(read([first, second.iloc[:, ::-1]]))
    assert (len(nodes), places[1].tolist()) == (5, [4, 3, 2, 1, 0])
    numbered = [ITEMS.set_axis(list("01234"), axis=1).iloc[:, :size] for size in (5, 4)]
    with pytest.raises(InputError, match="--trust numbering"):
        shared_nodes(read(numbered))


@pytest.mark.parametrize(
    ("name", "twin", "options"),
    [
        ("hash-header-hang/rois.1D", "clean.1D", {}),
        ("short-rows/export.csv", "clean.csv", {"short_rows": True}),
        ("spss-stata-files/survey.sav", "clean.csv", {}),
        ("spss-stata-files/survey.dta", "clean.csv", {}),
        ("spss-stata-missing/spss.csv", "clean-spss.csv", {}),
        ("gene-annotation-columns/counts.tsv", "clean.tsv", {"nodes_in_rows": True}),
        ("gct-table/expr.gct", "clean.tsv", {"nodes_in_rows": True}),
        ("numeric-id-column/survey.csv", "clean.csv", {}),
        ("multi-row-header/rois.csv", "clean.csv", {}),
    ],
)
def test_awkward_files_equal_their_twins(name, twin, options):
    path = shared_file(f"inputs/{name}")
    found, expected = (read(each, **options) for each in (path, path.with_name(twin)))
    np.testing.assert_allclose(found.distances, expected.distances)
