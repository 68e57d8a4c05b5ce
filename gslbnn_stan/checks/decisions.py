"""From probabilities to actions: which edges to report, whole graphs, and what to label next."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import entr, expit

from ..kinds.logits import Logits, replicate
from ..model.prediction import Prediction, as_networkx, fdr_threshold
from ..support import Floats
from ..support.errors import InputError, check_between, check_choice, check_count
from ..support.parallel import serial_blas
from .predictive import check_kind, choose_draws, random_numbers

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_GRAPHS_CHECKED = 8
_COMPLETIONS = 5
# By chance alone, a true value lies beyond 100 replicates only once in fifty times.
_MOST_MISSES = 0.25


def check_prediction(value: object) -> Prediction:
    """Return the value, or refuse it unless it is a `Prediction`."""
    return check_kind(value, Prediction, "fit.predict(data)")


def select_edges(
    prediction: Prediction, *, fdr: float, per_graph: bool = False, unknown_only: bool = False
) -> np.ndarray:
    """Select as many of the most probable pairs as a Bayesian false discovery rate allows.

    The rate is the expected share of selected pairs that are not edges: their mean of
    ``1 - probability``. Pairs of equal probability are selected together or not at all, and
    none under 0.5 is. Nor is a pair that is labelled 0, or was never observed.

    Parameters
    ----------
    prediction : Prediction
    fdr : float
        The largest acceptable rate, between 0 and 1.
    per_graph : bool
        Keep to the rate within every graph, not only over all of them together.
    unknown_only : bool
        Select among the pairs that have no label, as when completing a graph.

    Returns
    -------
    ndarray of bool
        One value per pair, in the order of ``prediction.to_frame()``.
    """
    probability = check_prediction(prediction).probability
    data = prediction.data
    fdr = check_between("fdr", fdr, 0, 1)
    allowed = np.isnan(data.labels) if unknown_only else data.labels != 0
    candidates = np.flatnonzero(allowed & ~data.unobserved)
    cuts = np.searchsorted(candidates, data.offsets[1:-1] if per_graph else [])
    selected = np.zeros(len(probability), dtype=bool)
    for pairs in np.split(candidates, cuts):
        selected[pairs] = probability[pairs] >= fdr_threshold(probability[pairs], fdr)
    return selected


def sample_graphs(
    prediction: Prediction,
    graph: int | str | None = None,
    *,
    draws: int = 100,
    keep_labels: bool = True,
    seed: int | None = None,
) -> list[nx.Graph]:
    """Draw whole graphs from the posterior predictive distribution.

    Each takes one posterior draw of the parameters, and then every pair independently.

    Parameters
    ----------
    prediction : Prediction
    graph : int or str, optional
        Its position or name; needed when there are several.
    draws : int
        How many graphs.
    keep_labels : bool
        Fix the pairs whose label is known, and draw only the others.
    seed : int, optional

    Returns
    -------
    list of networkx.Graph
        Each has all the nodes, under their names. With signals, an edge's `strength` is its mean
        partial correlation given that it is an edge.
    """
    return list(_graphs(prediction, graph, draws, keep_labels, seed))


def graph_statistic(
    prediction: Prediction,
    function: Callable[[nx.Graph], Any],
    graph: int | str | None = None,
    *,
    draws: int = 500,
    keep_labels: bool = True,
    check: bool = True,
    seed: int | None = None,
) -> pd.Series | pd.DataFrame:
    """Return the posterior predictive distribution of any function of a graph.

    The model has no dependence between pairs beyond its parameters, so it may miss a feature such
    as triangles. A function whose values it does not reproduce on labelled graphs is refused.

    Parameters
    ----------
    prediction : Prediction
    function : callable
        Takes a networkx graph and returns a number, or a mapping such as node to centrality.
    graph, draws, keep_labels, seed
        As in `sample_graphs`. The graphs are not kept.
    check : bool
        Whether to try the function on the labelled graphs first.

    Returns
    -------
    Series or DataFrame
        A row per draw; for mappings, a column per key.
    """
    if not callable(function):
        raise InputError(f"function must take a graph, as networkx.density does, not {function!r}.")
    values = _tabled(map(function, _graphs(prediction, graph, draws, keep_labels, seed)))
    pairs = prediction.locate(graph)[1]
    is_random = not keep_labels or np.isnan(prediction.data.labels[pairs]).any()
    if check and is_random and prediction.training_logits:
        _check_reproduced(function, prediction.training_logits())
    return values.rename_axis("draw")


def _check_reproduced(function: Callable[[nx.Graph], Any], logits: Logits) -> None:
    """Refuse a function whose values on the training labels often lie beyond all its replicates."""
    data = logits.data
    rng = np.random.default_rng(0)
    misses = []
    example = ""
    for index in data.labelled_graphs[:_GRAPHS_CHECKED]:
        graph, pairs = data.locate(index)
        edges = replicate(logits, np.arange(pairs.start, pairs.stop), rng)
        # The unknown pairs are drawn alike on both sides.
        seen = np.where(np.isnan(graph.labels), edges, graph.labels == 1)[:_COMPLETIONS]
        # Labels have no strengths.
        ones = {"strength": np.ones(len(graph.labels))}
        found = _tabled(function(as_networkx(graph, each, ones)) for each in (*seen, *edges))
        table = found.to_numpy(float).reshape(len(found), -1)
        observed = np.median(table[: len(seen)], axis=0)
        drawn = table[len(seen) :]
        low = drawn.min(axis=0)
        high = drawn.max(axis=0)
        beyond = (observed < low) | (observed > high)
        misses += list(beyond)
        if beyond.any():
            at = beyond.argmax()
            example = f"{observed[at]:.4g} where the fit gives {low[at]:.4g} to {high[at]:.4g}"
    if len(logits.draws) > 1 and np.mean(misses) > _MOST_MISSES:
        raise InputError(
            f"The fit does not reproduce this statistic: the training labels have {example}. Its "
            "pairs are independent, so its interval would be wrong. Try --covariates known-edges, "
            "or get the draws anyway with check=False."
        )


def _tabled(results: Iterable[Any]) -> pd.Series | pd.DataFrame:
    import pandas as pd

    values = list(results)
    if all(isinstance(value, Mapping | pd.Series) for value in values):
        return pd.DataFrame([dict(value) for value in values])
    for value in values:
        if not isinstance(value, numbers.Number | np.bool_):
            raise InputError(
                f"The function returned a {type(value).__name__}. Return a number, or a dict of "
                "numbers such as dict(graph.degree)."
            )
    return pd.Series(values)


def _graphs(
    prediction: Prediction, graph: int | str | None, draws: int, keep_labels: bool, seed: int | None
) -> Iterator[nx.Graph]:
    chosen, pairs = check_prediction(prediction).locate(graph)
    logits = prediction.logits
    rng = random_numbers(seed)
    drawn = choose_draws(logits.draws, check_count("draws", draws), rng)
    with serial_blas():
        edges = replicate(logits.with_draws(drawn), np.arange(pairs.start, pairs.stop), rng)
    if keep_labels:
        labels = prediction.data.labels[pairs]
        edges[:, ~np.isnan(labels)] = labels[~np.isnan(labels)] == 1
    values = {}
    if prediction.has_strengths:
        values["strength"] = prediction.strength_posterior(graph).if_edges()
    return (as_networkx(chosen, present, values) for present in edges)


def rank_unknown_pairs(
    prediction: Prediction, *, by: str = "information", top: int | None = None
) -> pd.DataFrame:
    """Rank the pairs that have no label by what labelling one would be worth.

    Parameters
    ----------
    prediction : Prediction
        Usually ``fit.predict()``, of partly labelled training data.
    by : {"information", "entropy"}
        What the label would tell about the parameters, and so about all other pairs (their
        mutual information); or how uncertain the pair itself is.
    top : int, optional
        Keep only so many.

    Returns
    -------
    DataFrame
        Best first: `graph`, `source`, `target`, `probability`, and `information` and `entropy` in
        nats. The index is the pair's position in ``prediction.to_frame()``.
    """
    logits = check_prediction(prediction).logits
    data = prediction.data
    check_choice("criterion", by, ("information", "entropy"))
    top = None if top is None else check_count("top", top)
    unknown = np.flatnonzero(np.isnan(data.labels))
    if not len(unknown):
        raise InputError("Every pair has a label already. Predict graphs that have unknown pairs.")
    if by == "information" and len(logits.draws) == 1:
        raise InputError(
            "A point estimate cannot tell what a label would teach. Fit with nuts, or rank "
            "by='entropy'."
        )
    conditional_entropy = np.full(len(data.labels), np.nan)
    if len(logits.draws) > 1:
        with serial_blas():
            for pairs, block in logits.blocks(unknown):
                conditional_entropy[pairs] = _entropy(expit(block)).mean(axis=1)
    entropy = _entropy(prediction.probability[unknown])
    values = {
        "probability": prediction.probability[unknown],
        "information": np.maximum(0, entropy - conditional_entropy[unknown]),
        "entropy": entropy,
    }
    best = np.argsort(-values[by], kind="stable")[:top]
    return data.pair_frame(unknown[best]).assign(**{n: v[best] for n, v in values.items()})


def _entropy(probability: Floats) -> Floats:
    return entr(probability) + entr(1 - probability)
