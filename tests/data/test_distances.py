"""Transforms, metrics and awkward numbers, against SciPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform

from gslbnn_stan import GraphData, GslWarning, InputError
from gslbnn_stan.data.signals import partial_correlations

pytestmark = pytest.mark.filterwarnings("error")

METRICS = ("sqeuclidean", "correlation", "abs-correlation")


def pandas_distances(frame, metric):
    """Pairwise-complete distances, one pair at a time."""
    if metric == "sqeuclidean":
        return pdist(frame.T, lambda u, v: np.nanmean((u - v) ** 2))
    r = squareform(frame.corr().to_numpy(), checks=False)
    return 1 - (r if metric == "correlation" else np.abs(r))


@pytest.fixture
def matrix(frame):
    return pd.DataFrame(squareform(pdist(frame.T)), frame.columns, frame.columns)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize(
    ("transform", "reference"),
    [
        ("", lambda f: f),
        ("log", np.log),
        ("difference", lambda f: f.diff()[1:]),
        ("log-returns", lambda f: np.log(f / f.shift())[1:]),
        ("rank", lambda f: f.apply(stats.rankdata, nan_policy="omit") / (f.count() + 1)),
        ("standardize", lambda f: f.apply(stats.zscore, nan_policy="omit")),
        ("log,center", lambda f: np.log(f).sub(np.log(f).mean(axis=1), axis=0)),
    ],
)
def test_transforms_and_metrics(transform, reference, metric, holes):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.integers(1, 30, (40, 6)), dtype=float)
    frame = frame.mask(rng.random(frame.shape) < 0.1 * holes)
    data = GraphData.from_signals(frame, transforms=transform, metric=metric)
    np.testing.assert_allclose(data.distances, pandas_distances(reference(frame), metric))


@pytest.mark.parametrize("blank", ["", "NA", "n/a", "NaN", "#N/A", "NULL", "-"])
def test_missing_observations_give_pairwise_complete_distances_and_a_note(blank, frame, save):
    frame.iloc[0, 0] = frame.iloc[5, 4] = np.nan
    data = GraphData.from_signals(save(frame.to_csv(index=False, na_rep=blank)))
    np.testing.assert_allclose(data.distances, pandas_distances(frame, "sqeuclidean"))
    assert "2 missing values (in 'Zürich', 'Oslo')" in data.notes[0]


@pytest.mark.parametrize("metric", METRICS)
def test_pairs_never_observed_together_are_imputed(metric, frame):
    frame.iloc[:6, 0] = frame.iloc[6:, 1] = np.nan
    data = GraphData.from_signals(frame, metric=metric)
    known = data.distances[1:]
    assert known.min() < data.distances[0] < known.max()
    assert "never observed together, or too seldom: ('Zürich', 'NA')" in data.notes[-1]
    assert np.flatnonzero(data.unobserved).tolist() == [0]


def test_too_little_overlap_is_an_error():
    values = np.random.default_rng(0).normal(size=(20, 8))
    lonely, halves = values.copy(), values.copy()
    lonely[:10, 0] = lonely[10:, 2:] = np.nan
    halves[:10, :4] = halves[10:, 4:] = np.nan
    with pytest.raises(InputError, match=r"'0' overlap with .* almost no other.*--drop 0"):
        GraphData.from_signals(lonely)
    with pytest.raises(InputError, match="too many to impute"):
        GraphData.from_signals(halves)


def test_far_more_nodes_than_observations_and_many_ties():
    counts = np.random.default_rng(0).poisson(0.5, (4, 400))
    counts = counts[:, np.ptp(counts, axis=0) > 0]
    with pytest.warns(GslWarning, match="duplicate nodes"):
        squared = GraphData.from_signals(counts)
        correlated = GraphData.from_signals(sparse.csr_array(counts), metric="correlation")
    np.testing.assert_array_equal(squared.distances, pdist(counts.T, "sqeuclidean") / 4)
    np.testing.assert_allclose(correlated.distances, pdist(counts.T, "correlation"), atol=1e-12)


@pytest.mark.parametrize(
    ("column", "options", "problem"),
    [
        (3.0, {}, "constant"),
        (np.nan, {}, "empty"),
        (np.r_[np.inf, 1:12], {}, "infinite"),
        (np.r_[5, 0, 1:11], {"transforms": ["log"]}, "not always positive.*observation 2"),
        (1.1 ** np.arange(12), {"transforms": "log-returns", "metric": "correlation"}, "constant"),
    ],
)
def test_a_bad_column_is_named_with_the_flag_that_drops_it(column, options, problem, frame):
    frame = frame.abs().assign(**{"New York": column})
    with pytest.raises(InputError, match=f"'New York' is {problem}.*--drop 'New York'"):
        GraphData.from_signals(frame, **options)
    data = GraphData.from_signals(frame, drop=["New York"], **options)
    clean = GraphData.from_signals(frame.drop(columns="New York"), **options)
    np.testing.assert_allclose(data.distances, clean.distances)
    assert data.graphs[0].dropped == ("New York",)


def test_drop_forgives_case_and_commas_but_not_a_wrong_name(frame, matrix):
    assert GraphData.from_signals(frame, drop="oslo,NA").sizes == [3]
    assert GraphData.from_distances(matrix.assign(area=1), drop=["area", "Oslo"]).sizes == [4]
    with pytest.raises(InputError, match=r"Cannot drop 'Olso' \(did you mean 'Oslo'"):
        GraphData.from_signals(frame, drop="Olso")


@pytest.mark.parametrize("metric", METRICS)
def test_duplicate_nodes_stop_and_if_trusted_work_with_a_warning(metric, frame):
    doubled = frame.assign(copy=frame["NA"])
    with pytest.raises(InputError, match=r"'copy' from 'NA'.*--drop copy"):
        GraphData.from_signals(doubled, metric=metric)
    with pytest.warns(GslWarning, match=r"duplicate nodes.*\('NA', 'copy'\)"):
        GraphData.from_signals(doubled, metric=metric, trust="dependence")


def test_a_far_outlier_works_with_a_warning_and_costs_no_precision(frame):
    frame["Oslo"] *= 1e9
    with pytest.warns(GslWarning, match="outlier: 'Oslo'"):
        data = GraphData.from_signals(frame)
    np.testing.assert_allclose(data.distances, pdist(frame.T, "sqeuclidean") / 12, rtol=1e-9)


def test_close_nodes_far_from_the_origin_keep_their_distance():
    values = np.random.default_rng(0).normal(size=(30, 6)) + np.repeat([0, 1e5], 3)
    expected = pdist(values.T, "sqeuclidean") / 30
    np.testing.assert_allclose(GraphData.from_signals(values).distances, expected, rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_scale_changes_no_verdict(scale, frame, matrix):
    data = GraphData.from_signals(frame * scale)
    np.testing.assert_allclose(data.distances, pdist(frame.T, "sqeuclidean") / 12 * scale**2)
    assert not data.notes
    rounded = matrix * (1 + 1e-6 * np.tri(5)) * scale
    expected = pdist(frame.T) * scale
    np.testing.assert_allclose(GraphData.from_distances(rounded).distances, expected, rtol=1e-6)
    for similar in (frame.corr(), frame.cov(), np.exp(-matrix / 1e3)):
        with pytest.raises(InputError, match="correlation or similarity"):
            GraphData.from_distances(similar * scale)
    with pytest.raises(InputError, match=r"square symmetric.*--distances"):
        GraphData.from_signals(matrix * scale)
    assert GraphData.from_signals(frame[:5] * scale).sizes == [5]
    matrix.iloc[3, 1] *= 1.05
    with pytest.raises(InputError, match=r"not symmetric.*\('NA', 'New York'\)"):
        GraphData.from_distances(matrix * scale)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_distances_that_are_not_finite_name_the_first_pair(value, word, matrix):
    matrix.iloc[4, 1] = matrix.iloc[3, 4] = value
    with pytest.raises(InputError, match=rf"\('NA', 'Oslo'\) is {word}"):
        GraphData.from_distances(matrix)


def test_negative_dissimilarities_work_with_a_note():
    data = GraphData.from_distances(squareform([-0.2, 0.5, 0.9]))
    assert data.distances.tolist() == [-0.2, 0.5, 0.9]
    assert "1 negative distance" in data.notes[0]


@pytest.mark.parametrize(
    ("read", "given", "message"),
    [
        (GraphData.from_distances, 1 - np.eye(4), "are equal"),
        (GraphData.from_pairs, [0, 0, 0], "are equal"),
        (GraphData.from_distances, [[0, 1], [1, 0]], "2 nodes.*at least 3"),
        (GraphData.from_signals, [[0, 1], [1, 5], [2, 3]], "2 nodes.*at least 3"),
        (GraphData.from_signals, [[0, 1, 2], [1, 5]], "rectangular"),
        (GraphData.from_signals, np.ones((3, 4)) * 1j, "real numbers"),
        (GraphData.from_signals, [], "shape"),
        (GraphData.from_signals, None, "shape"),
        (GraphData.from_signals, {}, "empty"),
        (GraphData.from_distances, np.arange(12).reshape(4, 3), "square"),
        (GraphData.from_pairs, [1, 2, 3, 4], "3 nodes have 3 pairs and 4 have 6"),
        (GraphData.from_pairs, squareform([1, 2, 3]), "from_distances"),
    ],
)
def test_unusable_input(read, given, message):
    with pytest.raises(InputError, match=message):
        read(given)


def chain_signals(observations, nodes):
    """A Gaussian chain whose neighbours have partial correlations of 0.4 and -0.4 in turn."""
    links = np.diag(0.4 * (-1) ** np.arange(nodes - 1), 1)
    covariance = np.linalg.inv(np.eye(nodes) - links - links.T)
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal(np.zeros(nodes), covariance, observations)
    return values * rng.uniform(1, 100, nodes), squareform(links + links.T)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_partial_correlation_recovers_the_precision_matrix(missing):
    values, truth = chain_signals(20_000, 6)
    values[np.random.default_rng(1).random(values.shape) < missing] = np.nan
    data = GraphData.from_signals(values, metric="partial-correlation")
    np.testing.assert_allclose(data.distances, 1 - np.abs(truth), atol=0.03)
    np.testing.assert_allclose(partial_correlations(values), truth, atol=0.03)


@pytest.mark.parametrize(("missing", "transform"), [(0, ""), (0.1, ""), (0, "standardize,center")])
@pytest.mark.parametrize("shape", [(50, 80), (2000, 20)])
def test_partial_correlation_ranks_edges_first(shape, missing, transform):
    values, truth = chain_signals(*shape)
    values[np.random.default_rng(1).random(shape) < missing] = np.nan
    found = GraphData.from_signals(values, metric="partial-correlation", transforms=transform)
    edges, others = found.distances[truth != 0], found.distances[truth == 0]
    assert (edges[:, None] < others).mean() > 0.95


def test_unknown_options_list_the_choices(frame):
    with pytest.raises(InputError, match="Did you mean 'log-returns'"):
        GraphData.from_signals(frame, transforms=["log_returns"])
    with pytest.raises(InputError, match="sqeuclidean, correlation"):
        GraphData.from_signals(frame, metric="cosine")
