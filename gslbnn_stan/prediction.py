"""`Prediction`: each pair's edge probability and how sure that is."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from .data.graph_data import GraphData
from .graphs.graph import Graph
from .graphs.pairs import Floats, pair_ends, to_square
from .predictive.logits import Logits
from .predictive.scores import classification_scores, log_predictive
from .support import arviz_compat
from .support.errors import InputError, check_choice, check_count
from .support.files import PathLike
from .support.parallel import serial_blas, thread_map

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

COLUMNS = ("probability", "probability_sd", "probability_low", "probability_high", "predictive_sd")
_PAIRS_PER_TASK = 4096


class Prediction:
    """The result of `Fit.predict`. Its arrays hold one value per pair, graph after graph.

    Attributes
    ----------
    data : GraphData
    probability : ndarray
        The posterior mean of the edge probability p.
    probability_sd, probability_low, probability_high : ndarray
        The posterior standard deviation of p and its equal-tailed interval: how well p is known.
        They are NaN for a point estimate.
    predictive_sd : ndarray
        ``sqrt(probability * (1 - probability))``: how uncertain the 0/1 edge itself is.
    interval : float
        The interval's mass.
    """

    def __init__(self, logits: Logits, *, interval: float = 0.95) -> None:
        self.logits = logits
        self.data, self.interval = logits.data, interval
        summaries = _summarise(logits, interval)
        self.probability, self.probability_sd = summaries[:2]
        self.probability_low, self.probability_high = summaries[2:]

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """From a likelihood of the signals: `partial_correlation`, `z` and `log_bayes_factor`."""
        with serial_blas():
            return self.logits.columns()

    @cached_property
    def predictive_sd(self) -> Floats:
        """How uncertain each 0/1 edge itself is."""
        return np.sqrt(self.probability * (1 - self.probability))

    def widen(self, samples: Floats) -> None:
        """Take the spread from these probabilities, as (pairs, samples), around the same mean."""
        low, high = np.quantile(samples, [(1 - self.interval) / 2, (1 + self.interval) / 2], axis=1)
        # A bootstrap of a noisy estimate is biased, so it need not cover the estimate itself.
        self.probability_low = np.fmin(low, np.fmin(self.probability_low, self.probability))
        self.probability_high = np.fmax(high, np.fmax(self.probability_high, self.probability))
        self.probability_sd = np.fmax(samples.std(axis=1, ddof=1), self.probability_sd)

    def __repr__(self) -> str:
        return (
            f"<Prediction of {len(self.probability):,} pairs in {len(self.data):,} graph(s): "
            f"{self.probability.sum():,.1f} edges expected>"
        )

    def locate(self, graph: int | str | None) -> tuple[Graph, slice]:
        """Return a graph, chosen by position or name, and where its pairs are in the arrays."""
        return locate_graph(self.data, graph)

    def to_frame(self, *, above: float | None = None) -> pd.DataFrame:
        """Return a row per pair: `graph`, `source`, `target`, and the five arrays.

        Any further `columns` follow, and data with labels add `label`.
        With `above`, only the pairs that are more probable are kept.
        """
        import pandas as pd

        pairs = None if above is None else np.flatnonzero(self.probability > above)
        kept = slice(None) if pairs is None else pairs
        columns = {name: getattr(self, name) for name in COLUMNS} | self.columns
        frame = self.data.pair_frame(pairs).assign(**{n: v[kept] for n, v in columns.items()})
        if not np.isnan(self.data.labels).all():
            frame["label"] = pd.array(self.data.labels[kept], dtype="Int8")
        return frame

    def to_matrix(
        self, graph: int | str | None = None, *, column: str = "probability"
    ) -> pd.DataFrame:
        """Return one graph's values as a symmetric table, by node name, with a zero diagonal.

        Parameters
        ----------
        graph : int or str, optional
            Its position or name; needed when there are several.
        column : str
            Which of the five arrays.
        """
        import pandas as pd

        check_choice("column", column, COLUMNS)
        chosen, pairs = self.locate(graph)
        nodes = list(chosen.nodes)
        return pd.DataFrame(to_square(getattr(self, column)[pairs], chosen.size), nodes, nodes)

    def to_networkx(self, graph: int | str | None = None, *, threshold: float = 0.5) -> nx.Graph:
        """Return one graph with all its nodes, and the five arrays as edge attributes.

        Parameters
        ----------
        graph : int or str, optional
            Its position or name; needed when there are several.
        threshold : float
            Pairs with at least this probability become edges; 0 keeps every pair.
        """
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold is a probability, from 0 to 1, not {threshold!r}.")
        chosen, pairs = self.locate(graph)
        values = {name: getattr(self, name)[pairs] for name in COLUMNS}
        return as_networkx(chosen, values["probability"] >= threshold, values)

    def to_idata(self, *, draws: int | None = None, seed: int | None = None) -> Any:
        """Return ArviZ's container of each pair's draws.

        `probability` and `edge`, a 0/1 replicate, are in `posterior`, so that ``arviz.summary``
        reports both. `edge` is in `posterior_predictive` as well, and any labels in
        `observed_data`.

        Parameters
        ----------
        draws : int, optional
            Thin to about so many. More than 2 GiB of probabilities is refused.
        seed : int, optional
            For the replicates.
        """
        import xarray as xr

        logits = self.logits
        if draws is not None:
            logits = logits.with_draws(logits.draws.thin(check_count("draws", draws)))
        probability = logits.dense()
        expit(probability, out=probability)
        rng = np.random.default_rng(seed)
        edge = np.array([rng.random(len(row)) < row for row in probability], dtype=np.int8)
        shape = (logits.draws.chains, len(logits.draws) // logits.draws.chains, len(probability))
        dims, pair_coords = ("chain", "draw", "pair"), pair_coordinates(self.data.pair_frame())
        posterior = xr.Dataset(
            {
                "probability": (dims, probability.T.reshape(shape)),
                "edge": (dims, edge.T.reshape(shape)),
            },
            {"chain": np.arange(shape[0]), "draw": np.arange(shape[1]), **pair_coords},
        )
        groups = {"posterior": posterior, "posterior_predictive": posterior[["edge"]]}
        if not np.isnan(self.data.labels).all():
            groups["observed_data"] = xr.Dataset({"edge": ("pair", self.data.labels)}, pair_coords)
        return arviz_compat.container(groups)

    def score(self) -> dict[str, float]:
        """Score the prediction against the labelled pairs of its data.

        Returns
        -------
        dict
            ``nll_per_graph`` (the paper's: of all a graph's labels together), ``nll_per_pair``,
            ``brier``, ``error``, ``ece``, ``auroc``, ``average_precision`` and
            ``error_uncertainty_correlation``. A score that is undefined, such as AUROC with
            one class, is NaN.
        """
        labels = self.data.labels
        known = ~np.isnan(labels)
        if not known.any():
            raise InputError(
                "These graphs have no labels to score against. Give adjacency, edges or groups."
            )
        with serial_blas():
            by_graph, by_pair = log_predictive(self.logits, labels)
        return {
            "nll_per_graph": -float(np.nanmean(by_graph)),
            "nll_per_pair": -float(by_pair[known].mean()),
            **classification_scores(self.probability[known], labels[known]),
        }

    def save(self, path: PathLike, *, above: float | None = None) -> None:
        """Write `to_frame` atomically as CSV, TSV, Parquet or GraphML, by the path's suffix."""
        from .io.writers import write_edges

        write_edges(
            self.to_frame(above=above), path, nodes={graph.name: graph.nodes for graph in self.data}
        )


def locate_graph(data: GraphData, graph: int | str | None) -> tuple[Graph, slice]:
    """Return a graph, chosen by position or name, and where its pairs are in the flat arrays."""
    names = [each.name for each in data]
    if graph is None and len(names) > 1:
        raise InputError(f"There are {len(names)} graphs. Choose one: graph=0, or its name.")
    if isinstance(graph, str):
        check_choice("graph", graph, names)
        graph = names.index(graph)
    index = check_count("graph", graph or 0, -len(names), len(names) - 1) % len(names)
    return data.graphs[index], slice(*data.offsets[index : index + 2])


def _summarise(logits: Logits, interval: float) -> Floats:
    """Return each pair's mean, standard deviation and interval ends, as (4, pairs)."""
    total, draws = len(logits.data.distances), len(logits.draws)
    summaries = np.full((4, total), np.nan)
    position = (draws - 1) * np.array([1 - interval, 1 + interval]) / 2
    below, share = position.astype(int), position % 1

    def fill(start: int) -> None:
        for pairs, block in logits.blocks(np.arange(start, min(start + _PAIRS_PER_TASK, total))):
            probability = expit(block)
            summaries[0, pairs] = mean = probability.mean(axis=1)
            if draws > 1:
                # NumPy's vectorised sort is faster than the selection inside np.quantile.
                probability.sort(axis=1)
                ends = probability[:, below] * (1 - share) + probability[:, below + 1] * share
                summaries[2:, pairs] = ends.T
                probability -= mean[:, None]
                squares = np.einsum("pd,pd->p", probability, probability)
                summaries[1, pairs] = np.sqrt(squares / (draws - 1))

    with serial_blas():
        thread_map(fill, range(0, total, _PAIRS_PER_TASK), stage="Predicting")
    return summaries


def pair_coordinates(pairs: pd.DataFrame) -> dict[str, Any]:
    """Return xarray coordinates for a dimension `pair`, from rows of `GraphData.pair_frame`."""
    columns = {name: pairs[name].astype(str).tolist() for name in ("graph", "source", "target")}
    prefixes = [f"{name}: " for name in columns["graph"]]
    if len(set(prefixes)) == 1:
        prefixes = [""] * len(prefixes)
    names = zip(prefixes, columns["source"], columns["target"], strict=True)
    return {
        "pair": np.array([f"{prefix}{one} -- {other}" for prefix, one, other in names], object),
        **{name: ("pair", np.array(values, object)) for name, values in columns.items()},
    }


def as_networkx(graph: Graph, present: np.ndarray, values: dict[str, Floats]) -> nx.Graph:
    """Return a graph's nodes with the pairs that are present, carrying these values."""
    import networkx as nx

    network = nx.Graph(name=graph.name)
    for node, group in zip(graph.nodes, graph.groups or [None] * graph.size, strict=True):
        network.add_node(node, **({} if group is None else {"group": group}))
    pairs = np.flatnonzero(present)
    for pair, (source, target) in zip(pairs, pair_ends([graph.size], pairs), strict=True):
        attributes = {name: float(column[pair]) for name, column in values.items()}
        network.add_edge(graph.nodes[source], graph.nodes[target], **attributes)
    return network
