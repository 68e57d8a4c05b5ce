"""The container, the shapes of input that it takes, and seeded properties."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, InputError
from gslbnn_stan.data.graph import pair_index, pair_nodes


def test_lists_dicts_stacks_and_files_agree(tmp_path):
    stack = np.random.default_rng(0).normal(size=(2, 9, 4))
    expected = np.concatenate([pdist(signals.T, "sqeuclidean") / 9 for signals in stack])
    paths = [tmp_path / "spring.npy", tmp_path / "autumn.npy"]
    for path, signals in zip(paths, stack, strict=True):
        np.save(path, signals)
    for signals, names in [
        (stack, ["0", "1"]),
        (stack.tolist(), ["0", "1"]),
        (map(pd.DataFrame, stack), ["0", "1"]),
        ({2020: stack[0], "later": paths[1]}, ["2020", "later"]),
        (paths, ["spring", "autumn"]),
    ]:
        data = GraphData.from_signals(signals)
        assert [graph.name for graph in data] == names
        np.testing.assert_allclose(data.distances, expected)
    assert GraphData.from_pairs(expected.reshape(2, 6), names=["x", "y"]).graphs[1].name == "y"


def test_files_of_one_name_in_different_folders_stay_apart(frame, tmp_path):
    paths = [tmp_path / year / "prices.csv" for year in ("2020", "2021")]
    for path in paths:
        path.parent.mkdir()
        frame.to_csv(path)
    assert [graph.name for graph in GraphData.from_signals(paths)] == list(map(str, paths))


def test_frames_with_dates_text_and_nullable_columns(frame):
    expected = GraphData.from_signals(frame)
    for other in (
        frame.convert_dtypes(),
        frame.astype(str),
        frame.astype(object),
        frame.assign(when=pd.date_range("2024-01-01", periods=12), remark="ok"),
        pd.concat({"Close": frame}, axis=1),
        frame.to_records(index=False),
    ):
        data = GraphData.from_signals(other)
        assert data.graphs[0].nodes == expected.graphs[0].nodes
        np.testing.assert_allclose(data.distances, expected.distances)


def test_nodes_never_renames_named_columns(frame):
    with pytest.raises(InputError, match="already have other names"):
        GraphData.from_signals(frame, nodes=frame.columns[::-1])
    with pytest.raises(InputError, match="must list the 5 nodes"):
        GraphData.from_signals(frame.to_numpy(), nodes=["a", "b"])


def test_results_do_not_alias_the_input():
    pairs, labels, km = np.array([1.0, 2, 3]), np.array([0.0, 1, 0]), np.array([4.0, 5, 6])
    graph = GraphData.from_pairs(pairs, labels=labels, covariates={"km": km}).graphs[0]
    assert not np.shares_memory(graph.distances, pairs)
    assert not np.shares_memory(graph.labels, labels)
    assert not np.shares_memory(graph.covariates["km"], km)


def test_description_and_pair_frame():
    data = GraphData.from_pairs(
        {"z": [1, 2, 3], "y": [1, 2, 3, 4, 5, 6]},
        nodes=[list("cab"), range(4)],
        labels=[[1, 0, np.nan], [0] * 6],
    )
    assert data.describe() == "2 graphs of 3 to 4 nodes, 8 of 9 pairs labelled, density 0.125"
    assert repr(pickle.loads(pickle.dumps(data))) == f"<GraphData: {data.describe()}>"
    rows = data.pair_frame().to_numpy().tolist()
    assert rows[:4] == [["z", "c", "a"], ["z", "c", "b"], ["z", "a", "b"], ["y", 0, 1]]
    assert len(rows) == 9


def test_notes_are_kept_emitted_and_not_repeated_for_every_graph(caplog):
    data = GraphData.from_pairs([[-1, 2, 3]] * 50)
    assert len(data.notes) == 1
    assert "49 more" in data.notes[0]
    assert caplog.messages == list(data.notes)


@pytest.mark.parametrize("size", [3, 4, 11])
def test_pair_positions_follow_numpy(size):
    first, second = np.triu_indices(size, 1)
    assert pair_index(second, first, size).tolist() == list(range(len(first)))
    ends = [pair_nodes(at, size) for at in range(len(first))]
    assert ends == list(zip(first, second, strict=True))


@pytest.mark.filterwarnings("ignore::gslbnn_stan.GslWarning")
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    order=st.integers(3, 9).flatmap(lambda size: st.permutations(range(size))),
    seed=st.integers(0, 10**6),
    metric=st.sampled_from(["sqeuclidean", "correlation", "abs-correlation"]),
    transform=st.sampled_from(["", "rank", "difference,standardize", "center"]),
)
def test_permuting_nodes_permutes_the_result(order, seed, metric, transform):
    rng, size = np.random.default_rng(seed), len(order)
    names = [f"n{at}" for at in range(size)]
    frame = pd.DataFrame(rng.normal(size=(30, size)), columns=names)
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    options = {
        "metric": metric,
        "transforms": transform,
        "groups": dict(zip(names, rng.integers(0, 3, size), strict=True)),
        "covariates": {"km": pd.DataFrame(squareform(pdist(rng.random((size, 2)))), names, names)},
    }
    plain = GraphData.from_signals(frame, **options).graphs[0]
    permuted = GraphData.from_signals(frame.iloc[:, order], **options).graphs[0]
    assert permuted.nodes == tuple(names[at] for at in order)
    for part in (lambda g: g.distances, lambda g: g.labels, lambda g: g.covariates["km"]):
        expected = squareform(part(plain))[np.ix_(order, order)]
        np.testing.assert_allclose(squareform(part(permuted)), expected, atol=1e-12)
