"""Tables as people, R, pandas, NumPy and spreadsheets save them give the clean result."""

import bz2
import gzip
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import shared_file
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, InputError

pytestmark = pytest.mark.filterwarnings("error")


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def spelt(frame, spell, **options):
    return csv(frame.map(spell), **options)


def european(value, thousands):
    return f"{value:,.2f}".translate(str.maketrans({",": thousands, ".": ","}))


def with_column(frame, title, values, at=0):
    frame = frame.copy()
    frame.insert(at, title, values)
    return frame


def dated(frame, pattern="%Y-%m-%d"):
    days = pd.date_range("2024-01-08", periods=len(frame))
    return with_column(frame, "Date", days.strftime(pattern))


def with_line(text, at, line):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]])


def savetxt(values, **options):
    np.savetxt(stream := io.StringIO(), values, **options)
    return stream.getvalue()


def r_write_table(frame):
    header = " ".join(f'"{name}"' for name in frame.columns)
    rows = (f'"{at}" ' + " ".join(map(str, row)) for at, row in enumerate(frame.to_numpy(), 1))
    return "\n".join([header, *rows])


FORMS = {
    "plain": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "pipes": lambda f: csv(f, sep="|"),
    "semicolons": lambda f: csv(f, sep=";"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "decimal commas and tabs": lambda f: csv(f, sep="\t", decimal=","),
    "decimal commas in quotes": lambda f: csv(f, decimal=","),
    "thousands commas": lambda f: spelt(f, "{:,.2f}".format),
    "thousands points": lambda f: spelt(f, lambda v: european(v, "."), sep=";"),
    "thousands spaces": lambda f: spelt(f, lambda v: european(v, "\u202f"), sep=";"),
    "thousands apostrophes": lambda f: spelt(f, lambda v: f"{v:,.2f}".replace(",", "'")),
    "accounting": lambda f: spelt(f, lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})"),
    "percentages": lambda f: spelt(f, lambda v: f"{100 * v:.0f}%"),
    "typeset minus": lambda f: csv(f).replace("-", "−"),
    "exponents": lambda f: csv(f, float_format="%.8E"),
    "byte-order mark": lambda f: csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "UTF-16 without a mark": lambda f: csv(f).encode("utf-16-be"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "decomposed accents": lambda f: csv(f).replace("ü", "u\u0308"),
    "CRLF": lambda f: csv(f, lineterminator="\r\n"),
    "CR": lambda f: csv(f, lineterminator="\r"),
    "gzip": lambda f: gzip.compress(csv(f).encode()),
    "bzip2": lambda f: bz2.compress(csv(f).encode()),
    "all quoted": lambda f: csv(f, quoting=1),
    "padded": lambda f: csv(f).replace(",", " , "),
    "sep line": lambda f: "sep=;\n" + csv(f, sep=";"),
    "title rows": lambda f: "Quarterly report\n\nExported,2024-03-01\nRows,12\n" + csv(f),
    "padded title": lambda f: "Quarterly report,,,,\n,,,,\n" + csv(f),
    "comments": lambda f: with_line("# made by a, b\n" + csv(f), 5, "# recalibrated"),
    "empty rows": lambda f: with_line(csv(f), 4, ",,,,\n\n  ") + "\n\n",
    "units row": lambda f: with_line(csv(f), 1, "kg,kg,kg,kg,kg"),
    "dashes for units": lambda f: with_line(csv(dated(f)), 1, ",-,-,-,-,-"),
    "groups above names": lambda f: "North,North,North,South,South\n" + csv(f),
    "total row": lambda f: csv(dated(f)) + "Total," + ",".join(map(str, f.sum())),
    "subtotals and statistics": lambda f: (
        with_line(csv(dated(f)), 7, "Subtotal,1,2,3,4,5") + "\nStd,1,2,3,4,5"
    ),
    "footnote of two cells": lambda f: csv(f) + "Source:,own survey\n",
    "title with many commas": lambda f: (
        "Prices, in USD, daily, adjusted, 2024, EU, draft\n" + csv(f)
    ),
    "title as wide as the table": lambda f: "Prices, in USD, daily, adjusted, EU\n\n" + csv(f),
    "names guarded for Excel": lambda f: csv(f).replace("007", '="007"', 1),
    "a clock": lambda f: csv(with_column(f, "t_s", np.arange(12) / 4)),
    "timestamps at the end": lambda f: csv(with_column(f, "timestamp", np.arange(12) ** 2, at=5)),
    "ids in camel case": lambda f: csv(with_column(f, "SampleID", np.arange(12) * 7 % 12)),
    "footnote": lambda f: csv(f) + "\nSource: own survey\n",
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "offset table": lambda f: ",,,,,\n" + csv(with_column(f, "", np.nan)),
    "ISO dates": lambda f: csv(dated(f)),
    "dotted dates": lambda f: csv(dated(f, "%d.%m.%Y"), sep=";", decimal=","),
    "dates with months": lambda f: csv(dated(f, "%d %b %Y %H:%M")),
    "dates as numbers": lambda f: csv(dated(f, "%Y%m%d")),
    "dates with underscores": lambda f: csv(dated(f, "%Y_%m_%d")),
    "ids": lambda f: csv(with_column(f, "subject_id", np.arange(12) * 7 % 12 + 100)),
    "ids at the end": lambda f: csv(with_column(f, "id", np.arange(12) * 7 % 12, at=5)),
    "a single year, and months": lambda f: csv(
        with_column(with_column(f, "Month", np.arange(6, 18) % 12 + 1), "Year", 2024)
    ),
    "remarks": lambda f: csv(with_column(f, "Remarks", ["yes", "no", ""] * 4, at=3)),
    "pandas index": lambda f: f.to_csv(),
    "pandas index twice": lambda f: with_column(f, "Unnamed: 0", range(12)).to_csv(),
    "pandas column levels": lambda f: pd.concat({"Close": f}, axis=1).rename_axis("Date").to_csv(),
    "R write.csv2": lambda f: f.set_axis(range(1, 13)).to_csv(sep=";", decimal=",", quoting=1),
    "R write.table": r_write_table,
    "savetxt with a header": lambda f: savetxt(f, delimiter=",", header=",".join(f.columns)),
}


def assert_clean(data, frame, nodes=None):
    assert data.graphs[0].nodes == tuple(frame.columns if nodes is None else nodes)
    assert data.graphs[0].n_observations == len(frame)
    np.testing.assert_allclose(data.distances, pdist(frame.T, "sqeuclidean") / len(frame))


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_signal_files(form, frame, save):
    assert_clean(GraphData.from_signals(save(FORMS[form](frame))), frame)


@pytest.mark.parametrize(
    "write",
    [
        savetxt,
        lambda f: savetxt(f, fmt="%12.2f"),
        lambda f: savetxt(f, delimiter=",", header="made by a script"),
        lambda f: csv(f, header=False, sep=";", decimal=","),
        lambda f: csv(f, header=False, sep=" ", decimal=","),
        lambda f: csv(dated(f), header=False),
        lambda f: f.to_csv(header=False),
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(write, frame, save):
    data = GraphData.from_signals(save(write(frame)))
    assert_clean(data, frame, range(5))
    assert any("no header" in note for note in data.notes)


@pytest.mark.parametrize("names", [range(5), range(1, 6), [7738, 7675, 7171, 7374, 7170]])
@pytest.mark.parametrize("index", [False, True])
def test_numbers_as_names(names, index, frame, save):
    path = save(frame.set_axis(names, axis=1).to_csv(index=index))
    assert_clean(GraphData.from_signals(path), frame, map(str, names))


def test_whole_numbers_throughout_stop_only_when_the_first_row_is_in_doubt(save):
    values = np.random.default_rng(1).integers(0, 90, (9, 4))
    counts = pd.DataFrame(values, columns=["905", "1700", "800", "5000"])
    assert_clean(GraphData.from_signals(save(csv(counts, header=False))), counts, range(4))
    with pytest.raises(InputError, match="--header or --no-header"):
        GraphData.from_signals(save(csv(counts)))
    assert_clean(GraphData.from_signals(save(csv(counts)), header=True), counts)
    assert GraphData.from_signals(save(csv(counts)), header=False).graphs[0].n_observations == 10


@pytest.mark.parametrize(("mark", "other"), [(".", ","), (",", ".")])
def test_marks_that_could_be_thousands_need_the_option(mark, other, save):
    path = save("a;b;c\n1.234;2.000;3.500\n4.100;1.750;2.250\n".replace(".", mark))
    with pytest.raises(InputError, match=r"ambiguous.*--decimal"):
        GraphData.from_signals(path)
    small, large = (GraphData.from_signals(path, decimal=d).distances for d in (mark, other))
    np.testing.assert_allclose(small[0], (0.766**2 + 2.35**2) / 2)
    np.testing.assert_allclose(large, small * 1e6)


def test_one_late_cell_settles_the_decimal_mark(save):
    path = save("a;b;c\n" + "1.234;2;30\n5;1.750;9\n" * 200 + "0,5;1;2\n")
    assert GraphData.from_signals(path).distances.min() > 1e5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no rows of numbers"),
        ("a,b,c\n1,2,3\n4,#DIV/0!,6\n7,8,1\n", "line 3: '#DIV/0!' in column 'b'.*--drop b"),
        ("a,b,c,d\n1,2,3,<LOD\n4,5,6,<LOD\n7,8,1,0.2\n", "'<LOD' in column 'd'"),
        ("a,b,c,d\n1 kg,2,3,5\n4 kg,5,6,1\n", "'1 kg' in column 'a'"),
        ("a;b;c\n1.5;2.5;3.5\n4.5;5,5;6.5\n", "'5,5'.*decimal mark"),
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n", "line 3, has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n7,8,9\n", "line 3, has 4 cells"),
        ('a,b,c\n1,2,3\n4,5,"6\n7,8,9\n', "line 3.*not closed"),
        ("a,b,a,c\n1,2,3,4\n4,7,6,1\n", "duplicate node names: 'a'"),
        ("a,,c,d\n1,2,3,4\n4,7,6,1\n", "number 2 has no name"),
        ("0.5,1.5,2.5x,3.1\n4.5,5.5,6.5,1.2\n1.5,2.5,0.5,7.7\n", "'2.5x'"),
        ("date,ticker,price\n2024-01-01,A,1\n2024-01-01,B,2\n", "--long"),
    ],
)
def test_damaged_tables_are_refused_with_the_place(text, message, save):
    with pytest.raises(InputError, match=message):
        GraphData.from_signals(save(text))


def test_measurements_with_names_like_an_index_stay(frame, save):
    frame = frame.round().set_axis(["reaction time", "T", "ID", "DAY", "NO"], axis=1)
    assert_clean(GraphData.from_signals(save(csv(frame))), frame)


@pytest.mark.parametrize("title", ["", "Region"])
@pytest.mark.parametrize("names", [None, ["007", "008", "010", "100", "011"]])
@pytest.mark.parametrize("times", [range(1990, 2002), pd.date_range("2024-01-01", periods=12)])
def test_nodes_in_rows(title, names, times, frame, save):
    frame = frame.set_axis(names or frame.columns, axis=1)
    path = save(frame.set_axis(times).T.rename_axis(title).to_csv())
    assert_clean(GraphData.from_signals(path, nodes_in_rows=True), frame)


def test_a_table_that_looks_transposed_is_refused(frame, save):
    with pytest.raises(InputError, match="--nodes-in-rows"):
        GraphData.from_signals(save(frame.set_axis(range(1990, 2002)).T.to_csv()))


def test_an_unlabelled_total_is_refused(frame):
    with pytest.raises(InputError, match=r"'All'.*sum or the mean"):
        GraphData.from_signals(frame.assign(All=frame.sum(axis=1)))


MATRIX_FORMS = {
    "names on both sides": lambda m: m.to_csv(),
    "a corner title": lambda m: m.to_csv(index_label="City"),
    "header only": csv,
    "rows in another order": lambda m: m.iloc[::-1].to_csv(),
    "decimal commas": lambda m: m.to_csv(sep=";", decimal=","),
    "title": lambda m: "Distances in km\n\n" + m.to_csv(),
    "blank diagonal": lambda m: m.mask(np.eye(5, dtype=bool)).to_csv(),
    "R's row numbers": lambda m: m.set_axis(range(1, 6)).to_csv(),
    "row names only": lambda m: m.to_csv(header=False),
}


@pytest.mark.parametrize("form", MATRIX_FORMS)
def test_ordinary_matrix_files(form, frame, save):
    matrix = pd.DataFrame(squareform(pdist(frame.T)), frame.columns, frame.columns)
    data = GraphData.from_distances(save(MATRIX_FORMS[form](matrix)))
    assert data.graphs[0].nodes == tuple(frame.columns)
    np.testing.assert_array_equal(data.distances, pdist(frame.T))


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [range(4), range(1, 5)])
def test_the_shape_tells_whether_a_matrix_of_whole_numbers_has_names(header, index, names, save):
    pairs = [1, 2, 3, 4, 6, 5]
    matrix = pd.DataFrame(squareform(pairs), names, names)
    data = GraphData.from_distances(save(matrix.to_csv(header=header, index=index)))
    assert data.distances.tolist() == pairs


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_files_written_by_r(tmp_path):
    script = """
    x <- matrix(sin((1:40)^2), 10); colnames(x) <- c("a b", "NA", "007", "d-e")
    groups <- c("u", "v", "u", "v")
    for (writer in c("write.csv", "write.csv2", "write.table")) {
      write <- function(value, name) get(writer)(value, paste0(writer, name))
      write(x, ".signals"); write(as.matrix(dist(t(x)))^2 / 10, ".distances")
      write(data.frame(site = colnames(x), kind = groups), ".groups")
      write(setNames(groups, colnames(x)), ".named.groups"); write(groups, ".bare.groups")
      write(data.frame(from = colnames(x)[1:2], to = colnames(x)[3:4]), ".edges")
      write(outer(groups, groups, "=="), ".adjacency")
    }"""
    (tmp_path / "write.R").write_text(script)
    subprocess.run(["Rscript", "write.R"], cwd=tmp_path, check=True)
    expected = pdist(np.sin(np.arange(1, 41) ** 2).reshape(4, 10), "sqeuclidean") / 10
    for writer in ("write.csv", "write.csv2", "write.table"):
        for labels in ("groups", "named.groups", "bare.groups", "edges", "adjacency"):
            given = {labels.split(".")[-1]: tmp_path / f"{writer}.{labels}"}
            for data in (
                GraphData.from_signals(tmp_path / f"{writer}.signals", **given),
                GraphData.from_distances(tmp_path / f"{writer}.distances", **given),
            ):
                assert data.graphs[0].nodes == ("a b", "NA", "007", "d-e")
                assert data.labels.tolist() == [0, 1, 0, 0, 1, 0], (writer, labels)
                np.testing.assert_allclose(data.distances, expected)


def test_sectors_as_published():
    prices = shared_file("data/sp500/train_prices.csv")
    clean, published = (
        GraphData.from_signals(prices, transforms="log-returns", groups=prices.with_name(name))
        for name in ("sectors.csv", "sectors_as_published.csv")
    )
    assert 0 < clean.density < 1
    np.testing.assert_array_equal(published.labels, clean.labels)


def test_incomes_as_published():
    folder = shared_file("data/us_income")
    options = {"edges": folder / "edges.csv", "transforms": "log-returns,center"}
    clean = GraphData.from_signals(folder / "signals.csv", **options)
    path = folder / "incomes_as_published.csv"
    published = GraphData.from_signals(path, nodes_in_rows=True, drop="STATE_FIPS", **options)
    assert published.graphs[0].nodes == clean.graphs[0].nodes
    assert published.labels.sum() == 107
    np.testing.assert_allclose(published.distances, clean.distances)
    with pytest.raises(InputError, match="--nodes-in-rows"):
        GraphData.from_signals(path, **options)


def test_of_two_rows_that_could_be_names_the_first_is_taken(frame, save):
    data = GraphData.from_signals(save(with_line(csv(frame), 1, "kg,m,s,K,A")))
    assert_clean(data, frame)
    assert "if 'kg', 'm', 's'" in data.notes[-1]
