"""Input that would give a wrong graph in silence is mended or stops, and clean input does not."""

import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import shared_file
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.cli.main import build_parser
from gslbnn_stan.data.subjects import column_of, subject_table
from gslbnn_stan.options import read_data

RNG = np.random.default_rng(5)
NORMAL = pd.DataFrame(RNG.normal(20, 4, (80, 12)).round(2), columns=list("abcdefghijkl"))
ITEMS = pd.DataFrame(RNG.integers(1, 6, (80, 4)), columns=["q1", "q2", "q3", "q4"]).astype(float)
read = GraphData.from_signals


def assert_is(data, table):
    assert list(data.graphs[0].nodes) == list(table)
    np.testing.assert_allclose(data.graphs[0].signals, table)


def slow(values, axis=0, persistence=0.9):
    return lfilter([1], [1, -persistence], values, axis=axis)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.parametrize("seed", range(200))
def test_clean_tables_of_every_kind_are_read_as_they_are(seed, save):
    rng = np.random.default_rng(seed)
    rows, nodes = rng.integers(20, 300), rng.integers(4, 40)
    if seed % 7 == 6:
        rows, nodes = rng.integers(8, 40), rng.integers(50, 200)
    latent = rng.normal(size=(rows, nodes)) + rng.uniform(0, 1) * rng.normal(size=(rows, 1))
    values = [
        latent.round(3),
        np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]) + 1,
        (latent > rng.uniform(-0.5, 1, nodes)).astype(int),
        rng.poisson(np.exp(latent + rng.normal(1, 1, nodes))),
        np.exp(1.5 * latent).round(2),
        slow(slow(latent), persistence=0.7).round(3),
        latent.round(2),
    ][seed % 7]
    table = pd.DataFrame(values[:, np.ptp(values, axis=0) > 0]).add_prefix("v")
    assert_is(read(save(table.to_csv(index=False))), table)


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("bfi/answers*.csv", {"drop_empty": True}),
        ("*/signals.csv", {}),
        ("eeg/s??.csv.gz", {}),
        ("gut/counts.csv.gz", {}),
        ("senate/votes.csv.gz", {}),
        ("sp500/*_prices.csv", {}),
        ("phq_gad/answers.csv", {"by": "wave", "drop": "person"}),
        ("diaries/mood.csv.gz", {"by": "subject", "time": ["day", "beep"]}),
        ("*/*.npz", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_real_data_are_not_refused(pattern, options):
    files = sorted(shared_file("data").glob(pattern))
    assert files
    for file in files:
        assert read(f"{file}:signals" if file.suffix == ".npz" else file, **options)


DERIVED = {
    "copy": NORMAL.c,
    "reversed": 50 - NORMAL.c,
    "standardised": ((NORMAL.c - NORMAL.c.mean()) / NORMAL.c.std()).round(2),
    "interpolated": (0.5 * NORMAL.c + 0.3 * NORMAL.d + 0.2 * NORMAL.e).round(2),
    "midway": (NORMAL.c + NORMAL.e) / 2,
    "difference": 2 * NORMAL.c - 3 * NORMAL.d + NORMAL.e - NORMAL.f,
}


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.parametrize("shape", ["tall", "wide", "gaps"])
@pytest.mark.parametrize("kind", DERIVED)
def test_a_node_that_follows_from_others_stops(kind, shape):
    rng = np.random.default_rng(0)
    table = NORMAL
    if shape == "wide":
        table = table.join(pd.DataFrame(rng.normal(size=(80, 100))).add_prefix("n"))
    if shape == "gaps":
        table = table.join(pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("n"))
        table = table.mask(rng.random(table.shape) < 0.05)
    extended = table.assign(extra=DERIVED[kind])
    with pytest.raises(InputError, match=r"'c'.*--drop extra ") as stop:
        read(extended)
    assert_is(read(extended, drop="extra"), table)
    assert_is(read(extended, trust=re.search(r"--trust (\w+)", str(stop.value))[1]), extended)


def test_series_too_smooth_for_their_nodes_are_no_loss_of_rank():
    table = pd.DataFrame(gaussian_filter1d(RNG.normal(size=(80, 45)), 3, axis=0).round(4))
    assert read(table).sizes == [45]


def test_a_constant_sum_is_allowed_but_no_further_loss_of_rank():
    centred = NORMAL.sub(NORMAL.mean(axis=1), axis=0).round(3)
    assert_is(read(centred), centred)
    with pytest.raises(InputError, match=r"--drop extra \("):
        read(centred.assign(extra=-centred.a))
    basis = np.linalg.qr(RNG.normal(size=(12, 10)))[0]
    cleaned = (NORMAL @ (basis @ basis.T)).set_axis(NORMAL.columns, axis=1).round(3)
    with pytest.raises(InputError, match="lost rank") as stop:
        read(cleaned)
    assert read(cleaned, drop=re.search(r"--drop (.*?) \(", str(stop.value))[1].split()).sizes == [
        10
    ]


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
def test_a_chance_agreement_in_one_diary_does_not_stop_a_study():
    table = ITEMS.assign(who=np.repeat(list("wxyz"), 20))
    table.loc[:19, "q2"] = table.q1[:20]
    assert len(read(table, by="who")) == 4
    with pytest.raises(InputError, match="--drop q1r"):
        read(table.assign(q1r=6 - table.q1), by="who")


@pytest.mark.parametrize("code", [-200, -50, -3, 500, 1234, -100000])
def test_any_recurring_value_far_from_the_rest_stops(code):
    holed = NORMAL.copy()
    holed.iloc[[3, 30, 31], 2] = np.nan
    with pytest.raises(InputError, match=f"--missing {code} "):
        read(holed.fillna(code))
    assert_is(read(holed.fillna(code), missing=code), holed)


@pytest.mark.parametrize(
    ("name", "advice", "options", "size"),
    [
        ("reverse-scored-copy/answers.csv", "--drop q3r q6r", {"drop": ["q3r", "q6r"]}, 8),
        ("missing-code-200/sensors.csv", "--missing -200", {"missing": -200}, 6),
        ("rois-in-rows/rois.csv", "--nodes-in-rows", {"nodes_in_rows": True}, 20),
        ("labelled-codes/survey.sav", r"--drop 'filter_\$'", {"drop": "filter_$"}, 5),
    ],
)
def test_shared_inputs_stop_with_a_flag_that_works(name, advice, options, size):
    path = shared_file(f"inputs/{name}")
    with pytest.raises(InputError, match=advice):
        read(path)
    data = read(path, **options)
    assert data.sizes == [size]
    if path.suffix == ".sav":
        assert_is(data, pd.read_csv(path.with_name("clean.csv")))


def test_unnamed_series_in_rows_stop_and_those_in_columns_do_not(save):
    series = slow(RNG.normal(size=(25, 90)), axis=1, persistence=0.5).round(2)
    text = pd.DataFrame(series).to_csv(index=False, header=False)
    with pytest.raises(InputError, match=r"--nodes-in-rows.*--trust transposed"):
        read(save(text))
    data = read(save(text), nodes_in_rows=True)
    np.testing.assert_array_equal(data.graphs[0].signals, series.T)
    upright = save(pd.DataFrame(series.T).to_csv(index=False, header=False))
    assert read(upright).sizes == [25]
    with pytest.raises(InputError, match="--no-nodes-in-rows"):
        read(upright, like=data.layout)


LIKERT = dict(enumerate(["nie", "selten", "manchmal", "oft", "immer"], 1))
REGIONS = {1: "north", 2: "east", 3: "south"}


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_tell_scales_from_categories_and_non_answers(write, tmp_path):
    expected = ITEMS.mask(np.eye(80, 4, dtype=bool))
    table = expected.fillna(6).assign(region=RNG.integers(1, 4, 80))
    labels = dict.fromkeys(ITEMS, LIKERT | {6: "Refused"}) | {"region": REGIONS}
    measures = {"variable_measure": dict.fromkeys(table, "nominal")}
    extra = measures if write is pyreadstat.write_sav else {}
    write(table, path := tmp_path / "survey", variable_value_labels=labels, **extra)
    assert_is(read(path), expected)
    assert read(path, keep="region").sizes == [5]
    assert {graph.name for graph in read(path, by="region")} == set(REGIONS.values())


def test_a_labelled_code_beyond_the_scale_stops(tmp_path):
    expected = ITEMS.mask(np.eye(80, 4, dtype=bool))
    labels = dict.fromkeys(ITEMS, LIKERT | {7: "vet ikke"})
    pyreadstat.write_sav(expected.fillna(7), tmp_path / "x.sav", variable_value_labels=labels)
    with pytest.raises(InputError, match=r"vet ikke.*--missing 7"):
        read(tmp_path / "x.sav")
    assert_is(read(tmp_path / "x.sav", missing=7), expected)


@pytest.mark.parametrize("name", ["weight", "w"])
def test_case_weights_are_no_node(name, tmp_path):
    path = tmp_path / "x.sav"
    pyreadstat.write_sav(ITEMS.assign(**{name: RNG.uniform(0.5, 1.5, 80)}), path)
    if name == "w":  # Only the header's WEIGHT BY marks it.
        content = path.read_bytes()
        path.write_bytes(content[:76] + (5).to_bytes(4, "little") + content[80:])
    with pytest.raises(InputError, match=f"weights.*--drop {name}"):
        read(path)
    assert_is(read(path, drop=name), ITEMS)


def test_the_encoding_reaches_stata_files(tmp_path):
    path = tmp_path / "x.dta"
    ITEMS.rename(columns={"q1": "XXX"}).to_stata(path, write_index=False, version=114)
    path.write_bytes(path.read_bytes().replace(b"XXX", "сон".encode("cp1251")))
    assert read(path, encoding="cp1251").graphs[0].nodes[0] == "сон"


def test_ids_that_differ_in_case_are_one_person():
    table = ITEMS.assign(subject=np.repeat(["P01", "p01", "P02", "P02"], [25, 15, 20, 20]))
    long = table.assign(t=np.arange(80) % 40).melt(["subject", "t"])
    for data in (
        read(table, by="subject"),
        read(long, by="subject", long=("variable", "t", "value")),
    ):
        assert [graph.name for graph in data] == ["P01", "P02"]
        assert_is(data, ITEMS[:40])


def test_genotypes_that_differ_in_case_stay_apart():
    table = ITEMS.assign(genotype=np.repeat(["AA", "Aa", "aa", "aa"], 20))
    assert [graph.name for graph in read(table, by="genotype")] == ["AA", "Aa", "aa"]


def test_a_table_of_subjects_as_people_type_it(save):
    data = read([ITEMS] * 3, names=["s1", "s2", "s3"])
    text = "Details,,Values\nsubject,arm,age\ns1,control,31\ns2,Control.,45\ns3,drug,28\n```\n"
    table = subject_table(data, save(text), None)
    assert column_of(table, "arm", ["s1", "s2", "s3"]) == ["control", "control", "drug"]


def subjects_column(cells, save, separator=";", **options):
    names = [f"s{at}" for at in range(len(cells))]
    data = read(np.array_split(NORMAL.to_numpy()[:, :3], len(cells)), names=names, **options)
    text = pd.DataFrame({"graph": names, "x": cells, "site": "a"}).to_csv(
        sep=separator, index=False
    )
    table = subject_table(data, save(text), None)
    assert column_of(table, "site", names)
    return list(map(float, column_of(table, "x", names)))


def test_numbers_in_a_table_of_subjects_are_read_as_in_signals(save):
    assert subjects_column(["1.200", "950", "2.400,5"], save) == [1200, 950, 2400.5]
    assert subjects_column(["1,200", "950", "2,400"], save, ",") == [1200, 950, 2400]
    with pytest.raises(InputError, match="--decimal"):
        subjects_column(["1.200", "950", "2.400"], save)
    assert subjects_column(["1.200", "950", "2.400"], save, decimal=",") == [1200, 950, 2400]
    ages = [31, 45, -99, 52, 28, 39, 60, 44]
    with pytest.raises(InputError, match="--missing -99"):
        subjects_column(ages, save)
    with pytest.raises(InputError, match="no x for 's2'"):
        subjects_column(ages, save, missing=-99)
    assert subjects_column(ages, save, trust="codes") == ages


@pytest.mark.parametrize("table", [ITEMS.astype(int), NORMAL.iloc[:, :4]])
def test_dotted_ids_are_names(table, save):
    table = table.set_axis(["1.9", "1.10", "2.1", "2.2"], axis=1)
    assert_is(read(save(table.to_csv(index=False))), table)
    in_rows = save(table.T.add_prefix("s").rename_axis("probe").to_csv())
    assert_is(read(in_rows, nodes_in_rows=True), table)


def test_a_fit_remembers_what_to_drop_and_the_orientation_but_no_trust(save):
    def command(*words, like=None):
        return read_data(build_parser().parse_args(["inspect", *map(str, words)]), like=like)

    path = save(NORMAL.T.add_prefix("s").to_csv())
    fitted = command("--signals", path, "--nodes-in-rows", "--drop", "a", "--trust", "all")
    expected = NORMAL.drop(columns="a")
    assert_is(command("--signals", path, like=fitted), expected)
    assert_is(command("--signals", path, "--drop", "b", like=fitted), expected.drop(columns="b"))
    assert_is(command("--signals", path, "--keep", "a", like=fitted), NORMAL)
    upright = save(expected.to_csv(index=False), "upright.csv")
    assert_is(command("--signals", upright, "--no-nodes-in-rows", like=fitted), expected)
    coded = save(expected.mask(expected > 28, -999).T.add_prefix("s").to_csv(), "coded.csv")
    with pytest.raises(InputError, match="--missing -999"):
        command("--signals", coded, like=fitted)
