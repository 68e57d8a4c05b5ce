"""Binary formats, their parts, and the limits on size."""

import gzip
import io
import os
import pickle
import struct
import sys
import threading
import time
import tracemalloc
import zipfile
import zlib

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.io import reading

pytestmark = pytest.mark.filterwarnings("error")


def save_mat73(path, **variables):
    """Write MATLAB's HDF5 layout: a text header, reversed axes, and sparse matrices as groups."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                item = file.create_group(name)
                item["data"], item["ir"], item["jc"] = value.data, value.indices, value.indptr
                item.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            elif isinstance(value, tuple):
                item = file.create_dataset(name, value, float, chunks=True)
            else:
                item = file.create_dataset(name, data=np.asarray(value).T)
            item.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def npy_bytes(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def npy_header(shape):
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), fields)
    return stream.getvalue()


def with_dates(frame):
    return frame.set_axis(pd.date_range("2024-01-01", periods=len(frame), name="When"))


WRITERS = {
    "a.xlsx": lambda f, p: with_dates(f).to_excel(p, startrow=2, startcol=1),
    "a.parquet": lambda f, p: with_dates(f).to_parquet(p),
    "dates.parquet": lambda f, p: with_dates(f).reset_index().to_parquet(p),
    "a.csv.zip": lambda f, p: f.to_csv(p),
    "a.npy": lambda f, p: np.save(p, np.asfortranarray(f).astype(">f8")),
    "a.npy.gz": lambda f, p: p.write_bytes(gzip.compress(npy_bytes(f))),
    "a.npz": lambda f, p: np.savez_compressed(p, x=f, seed=3),
    "csr.npz": lambda f, p: sparse.save_npz(p, sparse.csr_array(f.to_numpy())),
    "coo.npz": lambda f, p: sparse.save_npz(p, sparse.coo_array(f.to_numpy())),
    "a.mat": lambda f, p: savemat(p, {"X": f.to_numpy(), "rate": 250, "who": "me"}),
    "packed.mat": lambda f, p: savemat(p, {"X": f.to_numpy()}, do_compression=True),
    "sparse.mat": lambda f, p: savemat(p, {"X": sparse.csc_array(f.to_numpy())}),
    "73.mat": lambda f, p: save_mat73(p, X=f, rate=[[250.0]]),
    "sparse73.mat": lambda f, p: save_mat73(p, X=sparse.csc_array(f.to_numpy())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_distances(name, frame, tmp_path):
    WRITERS[name](frame, tmp_path / name)
    graph = GraphData.from_signals(tmp_path / name).graphs[0]
    named = name.endswith(("xlsx", "parquet", "zip"))
    assert graph.nodes == tuple(frame.columns if named else range(5))
    assert graph.name == name.split(".")[0]
    np.testing.assert_allclose(graph.distances, pdist(frame.T, "sqeuclidean") / 12)


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_files_are_refused(name, frame, tmp_path, save):
    WRITERS[name](frame, tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="damaged or cut short"):
        GraphData.from_signals(save(whole[: len(whole) * 3 // 4], name))


def test_stacks_have_graphs_first_in_numpy_and_last_in_matlab(tmp_path):
    pairs = np.random.default_rng(0).random((2, 6))
    stack = np.array([squareform(row) for row in pairs])
    np.save(tmp_path / "d.npy", stack)
    savemat(tmp_path / "pages.mat", {"D": np.moveaxis(stack, 0, 2)})
    savemat(tmp_path / "python.mat", {"D": stack})
    save_mat73(tmp_path / "73.mat", D=np.moveaxis(stack, 0, 2))
    for path in tmp_path.iterdir():
        data = GraphData.from_distances(path)
        assert [graph.name for graph in data] == ["0", "1"]
        np.testing.assert_array_equal(data.distances, pairs.ravel())


def test_a_colon_picks_a_variable(frame, tmp_path):
    path = tmp_path / "both.mat"
    savemat(path, {"X": frame.to_numpy(), "A": squareform(np.arange(10) < 3)})
    with pytest.raises(InputError, match=r"several numeric variables: 'X', 'A'.*both.mat:X"):
        GraphData.from_signals(path)
    with pytest.raises(InputError, match="no numeric variable 'Y'"):
        GraphData.from_signals(f"{path}:Y")
    assert GraphData.from_signals(f"{path}:X", adjacency=f"{path}:A").density == 0.3


def test_a_sheet_of_notes_is_passed_over_but_two_tables_need_a_choice(frame, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Made in March", "by us"]}).to_excel(book, index=False)
        frame.to_excel(book, sheet_name="Prices", index=False)
    assert "'Prices'" in GraphData.from_signals(path).notes[0]
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        groups = pd.DataFrame({"node": frame.columns, "group": [1, 1, 2, 2, 2]})
        groups.to_excel(book, sheet_name="Sectors", index=False)
    with pytest.raises(InputError, match="several sheets: 'Prices', 'Sectors'"):
        GraphData.from_signals(path)
    assert GraphData.from_signals(f"{path}:Prices", groups=f"{path}:Sectors").density == 0.4


def test_a_worksheet_s_numbers_ignore_the_decimal_option(tmp_path):
    frame = pd.DataFrame([[1.234, 2.345, 5.678], [3.456, 1.111, 2.222]], columns=list("abc"))
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    data = GraphData.from_signals(tmp_path / "a.xlsx", decimal=",")
    np.testing.assert_allclose(data.distances, pdist(frame.T, "sqeuclidean") / 2)


def test_formulas_without_results_are_not_read_as_missing(frame, tmp_path):
    frame = frame.astype(object)
    frame.iloc[2, 2] = "=A2+1"
    frame.to_excel(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="never computed"):
        GraphData.from_signals(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.xlsx", "openpyxl", "excel"), ("a.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_is_named(name, module, extra, frame, tmp_path, monkeypatch):
    WRITERS[name](frame, tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"gslbnn-stan\[{extra}\]"):
        GraphData.from_signals(tmp_path / name)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_unpickled(tmp_path, save):
    trap = np.full((3, 3), MakesFolder(tmp_path / "ran"))
    np.savez(tmp_path / "a.npz", x=trap)
    for path in (save(npy_bytes(trap), "a.npy"), save(pickle.dumps(trap)), tmp_path / "a.npz"):
        with pytest.raises(InputError, match="can run code"):
            GraphData.from_signals(path)
    assert not (tmp_path / "ran").exists()


def test_paths_that_are_no_data(tmp_path, save):
    for path, message in [
        (tmp_path / "absent.csv", "no file"),
        (tmp_path, "Cannot read"),
        (save(b"\xd0\xcf\x11\xe0\0\0", "old.xls"), "Save it as xlsx"),
        (save("<!DOCTYPE html><html></html>", "page.csv"), "HTML"),
        (save(bytes(range(256)), "noise"), "not text"),
    ]:
        with pytest.raises(InputError, match=message):
            GraphData.from_signals(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once(frame, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[frame.to_csv().encode()], daemon=True).start()
    assert GraphData.from_signals(pipe).sizes == [5]


def assert_refused_cheaply(read, given, message="too large"):
    started = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(given)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6
    assert time.process_time() - started < 10


def test_the_limits_are_at_least_those_promised():
    reading.check_nodes("graph", 10_000)
    reading.check_pairs("data", 50_000_000)
    reading.check_shape("matrix", (reading.MAX_NODES + 1,) * 2)


def test_oversized_python_objects_are_refused_before_they_are_copied():
    side = reading.MAX_NODES + 1
    assert_refused_cheaply(GraphData.from_signals, np.broadcast_to(1, (5000, side)))
    assert_refused_cheaply(GraphData.from_signals, np.broadcast_to(1.0, (9, 2, 5000)))
    assert_refused_cheaply(GraphData.from_signals, sparse.coo_array((10**7, 100)))
    assert_refused_cheaply(GraphData.from_distances, sparse.coo_array((side, side)))
    assert_refused_cheaply(GraphData.from_distances, np.broadcast_to(1.0, (9, 5000, 5000)))
    assert_refused_cheaply(GraphData.from_pairs, np.broadcast_to(1, reading.MAX_PAIRS + 5_000))


def test_declared_sizes_are_refused_before_they_are_read(tmp_path, save):
    save(npy_header((50_000, 50_000)), "a.npy")
    save(gzip.compress(npy_header((50_000, 50_000))), "a.npy.gz")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", npy_header((50_000, 50_000)))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array((50_000, 50_000)))
    savemat(tmp_path / "sparse.mat", {"X": sparse.csc_array((50_000, 50_000))})
    save_mat73(tmp_path / "73.mat", X=(50_000, 50_000))
    save(",".join(f"n{at}" for at in range(20_000)) + "\n" + "1," * 20_000)
    np.lib.format.open_memmap(tmp_path / "mapped.npy", "w+", np.int8, (10_001, 10_001))
    for path in tmp_path.iterdir():
        assert_refused_cheaply(GraphData.from_signals, path)


@pytest.mark.parametrize("piece", [b"1,2,3\n", b"\n", b"0"])
def test_gzip_that_expands_past_the_limits(piece, save):
    member = gzip.compress(piece * (2**24 // len(piece)))
    assert_refused_cheaply(GraphData.from_signals, save(member * 100, "a.csv.gz"))


def test_containers_that_expand_past_the_limit(tmp_path, save, monkeypatch):
    zeros = np.zeros((4000, 100))
    np.savez_compressed(tmp_path / "a.npz", x=zeros)
    pd.DataFrame(zeros[:400]).to_excel(tmp_path / "a.xlsx")
    savemat(tmp_path / "a.mat", {"X": zeros}, do_compression=True)
    # A variable that declares 3 x 3 numbers, followed by far more.
    savemat(small := io.BytesIO(), {"X": np.eye(3)})
    packed = zlib.compress(small.getvalue()[128:] + zeros.tobytes())
    save(small.getvalue()[:128] + struct.pack("<II", 15, len(packed)) + packed, "lying.mat")
    monkeypatch.setattr(reading, "MAX_BYTES", 500_000)
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 500_000
        assert_refused_cheaply(GraphData.from_signals, path, "when expanded")


def test_parquet_with_too_many_cells(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.nulls(2_000_000, pa.float64())
    pq.write_table(pa.table({f"n{at}": column for at in range(51)}), tmp_path / "a.parquet")
    monkeypatch.delattr(pq.ParquetFile, "read")
    assert_refused_cheaply(GraphData.from_signals, tmp_path / "a.parquet")


def test_xml_entities_are_never_expanded(frame, save):
    graphml = '<!DOCTYPE g [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><graphml>&b;</graphml>'
    with pytest.raises(InputError, match="defines XML entities"):
        GraphData.from_signals(frame, edges=save(graphml, "g.graphml"))
    with zipfile.ZipFile(book := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", graphml)
    with pytest.raises(InputError, match="defines XML entities"):
        GraphData.from_signals(save(book.getvalue(), "a.xlsx"))


@pytest.mark.slow
def test_a_graph_of_ten_thousand_nodes_is_read():
    signals = np.random.default_rng(0).normal(size=(12, 10_000))
    data = GraphData.from_signals(signals, edges=[(0, 9_999)])
    assert data.sizes == [10_000] and np.flatnonzero(data.labels).tolist() == [9_998]
    assert data.distances[-1] == pytest.approx(np.mean((signals[:, -1] - signals[:, -2]) ** 2))
