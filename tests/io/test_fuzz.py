"""Damaged files give a sound result or an InputError, and nothing else.

Set FUZZ_ROUNDS for a longer run.
"""

import gzip
import io
import os
import random
import subprocess
import sys
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.spatial.distance import squareform

from gslbnn_stan import GraphData, InputError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
NODES = list("abcd")
SIGNALS = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 4)).round(2), columns=NODES)
MATRIX = pd.DataFrame(squareform([1.5, 2, 3, 4, 5, 6]), NODES, NODES)
PIECES = [
    *(bytes([byte]) for byte in b",;\t |\n\r\"'#.-0 1e=(%\0\xff\xe9"),
    *(word.encode() for word in ("NA", "inf", "1e999", "1,234", "²", "٣", "Total", "date", "# ")),
    *(word.encode() for word in ("source", "target", "label", "graph", "group", "\n\n", ",,,")),
]


def read_as(kind, path):
    return GraphData.from_distances(MATRIX.to_numpy(), nodes=NODES, **{kind: path})


READERS = [
    GraphData.from_signals,
    partial(GraphData.from_signals, nodes_in_rows=True, metric="correlation"),
    GraphData.from_distances,
    GraphData.from_pairs,
    *(partial(read_as, kind) for kind in ("edges", "groups", "adjacency", "covariates")),
]


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


SAMPLES = {
    "signals": lambda: SIGNALS.to_csv(index=False).encode(),
    "european": lambda: SIGNALS.to_csv(sep=";", decimal=",").encode(),
    "whole numbers": lambda: b"11 25 13 4\n1 2 3 4\n5 7 9 2\n3 3 1 8\n",
    "matrix": lambda: MATRIX.to_csv().encode(),
    "edges": lambda: b"source,target,label\na,b,1\nc,d,0\nb,c,1\n",
    "groups": lambda: b"node,group\na,x\nb,x\nc,y\nd,y\n",
    "gzip": lambda: gzip.compress(SIGNALS.to_csv().encode(), mtime=0),
    "npy": lambda: written(lambda s: np.save(s, MATRIX)),
    "npz": lambda: written(lambda s: sparse.save_npz(s, sparse.csr_array(MATRIX), False)),
    "mat": lambda: written(lambda s: savemat(s, {"D": MATRIX.to_numpy()})),
    "sparse mat": lambda: written(lambda s: savemat(s, {"D": sparse.csc_array(MATRIX)})),
    "xlsx": lambda: written(MATRIX.to_excel),
    "parquet": lambda: written(MATRIX.to_parquet),
    "gml": lambda: "\n".join(nx.generate_gml(nx.path_graph(NODES))).encode(),
    "pajek": lambda: "\n".join(nx.generate_pajek(nx.path_graph(NODES))).encode(),
    "phylip": lambda: b"4\na\nb 1.5\nc 2 4\nd 3 5 6\n",
    "graphml": lambda: written(lambda s: nx.write_graphml(nx.path_graph(NODES), s)),
}


def reads(read, path):
    try:
        return bool(read(path))
    except InputError:
        return False


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, piece = rng.randrange(len(content) + 1), rng.choice(PIECES)
        length, piece = rng.choice(
            [(0, piece), (len(piece), piece), (1, rng.randbytes(1)), (rng.randrange(30), b"")]
        )
        content[at : at + length] = piece
    return bytes(content)


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sample", SAMPLES)
def test_damaged_files(sample, save):
    rng, content = random.Random(sample), SAMPLES[sample]()
    sound = [read for read in READERS if reads(read, save(content))]
    spoilt = 0
    for _ in range(ROUNDS):
        path = save(damaged(content, rng))
        spoilt += not reads(sound[0], path)
        for read in rng.sample(READERS, 2):
            try:
                data = read(path)
            except InputError:
                continue
            assert np.isfinite(data.distances).all()
            assert np.isin(data.labels[~np.isnan(data.labels)], (0, 1)).all()
    # Most readers refuse even the sound file, so only one that takes it shows damage being noticed.
    assert spoilt >= 0.15 * ROUNDS


def test_no_run_of_pieces_makes_a_reader_hang(tmp_path):
    rng = random.Random(0)
    pieces = [*PIECES, b"#2001\t", b"% a\r\n", b"# a \r\n", b"<", b"creator ", b"1.", b"1 ", b"a "]
    for number, piece in enumerate(pieces):
        run = piece * 2000 if number % 2 or len(piece) > 2 else (piece + rng.choice(pieces)) * 2000
        (tmp_path / f"top{number}").write_bytes(run + b"x\n" + SAMPLES["signals"]())
        (tmp_path / f"cell{number}").write_bytes(b"a,b,c\n1" + run + b"x,2,3\n4,5,6\n")
    script = """
import contextlib, pathlib, gslbnn_stan as gsl
for path in pathlib.Path().iterdir():
    for signals, edges in ((path, None), ([[1, 2, 4], [3, 1, 2]], path)):
        with contextlib.suppress(gsl.InputError):
            gsl.GraphData.from_signals(signals, edges=edges)
"""
    # A pattern that backtracks cannot be interrupted, so the readers get a process of their own.
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=120).returncode == 0
