"""The input options, through ``gslbnn inspect``."""

import argparse
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.cli.main import main
from gslbnn_stan.options import INPUT, add_sections, input_files, read_data


def inspect(*words):
    return main(["inspect", *map(str, words)])


def test_text_and_json_say_what_was_understood(frame, save, capsys):
    frame.iloc[0, 0] = np.nan
    signals = save(frame.assign(Remark="ok").to_csv(index=False), "prices.csv")
    words = ["--signals", signals, "--edges", save("source,target\nNA,007\n"), "--drop", "Oslo"]
    assert inspect(*words) == 0
    assert capsys.readouterr().out.splitlines()[0] == (
        "1 graph of 4 nodes, 12 observations, 1 missing value, 6 of 6 pairs labelled, "
        "density 0.167, dropped 'Remark', 'Oslo'"
    )
    assert inspect(*words, "--json", "--transform", "rank", "--metric", "correlation") == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["preprocessing"] == {"transforms": ["rank"], "metric": "correlation"}
    spearman = frame["NA"].corr(frame["007"], method="spearman")
    assert facts["graphs"][0]["edge_distances"]["mean"] == pytest.approx(1 - spearman)


def test_bad_input_exits_with_2_and_one_line(save, capsys):
    path = save("a,b,c\n1,2,3\n1,5,7\n")
    assert inspect("--signals", path) == 2
    assert inspect("--distances", path, "--metric", "correlation") == 2
    out, errors = capsys.readouterr()
    assert not out
    assert [line[:6] for line in errors.splitlines()] == ["error:"] * 2


def test_stored_preprocessing_and_covariate_words(frame, save, tmp_path):
    parser = argparse.ArgumentParser()
    add_sections(parser, [INPUT])
    km = np.arange(1.0, 11)
    np.save(tmp_path / "km.npy", squareform(km))
    np.savez(tmp_path / "more.npz", a=squareform(2 * km), b=squareform(3 * km))
    files = [save(frame.to_csv()), tmp_path / "km.npy", tmp_path / "more.npz"]
    words = ["--signals", files[0], "--covariates", "auto", files[1], f"road={files[2]}:b"]
    args = parser.parse_args(map(str, words))
    assert input_files(args) == files
    graph = read_data(
        args, like=GraphData.from_signals(frame, transforms="difference", metric="correlation")
    ).graphs[0]
    np.testing.assert_allclose(graph.distances, pdist(frame.diff()[1:].T, "correlation"))
    assert {name: v[-1] for name, v in graph.covariates.items()} == {"km": 10, "road": 30}
    with pytest.raises(InputError, match="made from distances"):
        read_data(args, like=GraphData.from_pairs(km))


def test_reading_npy_and_csv_loads_no_heavy_library_but_pandas(frame, save, tmp_path):
    np.save(tmp_path / "a.npy", squareform(np.arange(10) % 2))
    code = (
        "import sys; from gslbnn_stan.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'scipy', 'networkx', 'cmdstanpy', 'arviz'} & set(sys.modules)"
    )
    words = ["inspect", "--signals", save(frame.to_csv()), "--adjacency", tmp_path / "a.npy"]
    subprocess.run([sys.executable, "-c", code, *words], check=True, capture_output=True)
