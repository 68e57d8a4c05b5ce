"""`Prediction`: each pair's edge probability, how sure that is, and how it scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from ..data.graph import Graph, pair_ends, to_square
from ..data.graph_data import GraphData
from ..io.writers import write_edges
from ..kinds.logits import Logits, check_memory
from ..signals.bootstrap import resampled
from ..signals.evidence import evidence_in
from ..signals.strengths import Strengths, centralities
from ..support import Floats, arviz_compat
from ..support.errors import InputError, check_between, check_choice, check_count
from ..support.files import PathLike
from ..support.parallel import serial_blas, thread_map, tracked
from .scores import classification_scores, log_predictive

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import xarray as xr

COLUMNS = ("probability", "probability_sd", "probability_low", "probability_high", "predictive_sd")
STRENGTHS = ("strength", "strength_low", "strength_high")
_PAIRS_PER_TASK = 4096
_DRAWS_EACH = 4


class PairTable:
    """Columns with a value for each pair of some graphs, graph after graph."""

    data: GraphData

    def _arrays(self) -> Mapping[str, np.ndarray]:
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        """Return a row per pair, with its names and its values."""
        return self.data.pair_frame().assign(**self._arrays())

    def save(self, path: PathLike) -> None:
        """Write `to_frame` atomically as CSV, TSV, Parquet or GraphML, by the path's suffix."""
        self.save_frame(self.to_frame(), path)

    def save_frame(self, frame: pd.DataFrame, path: PathLike) -> None:
        """Write a table of these graphs' pairs, as `save` does."""
        write_edges(frame, path, nodes={graph.name: graph.nodes for graph in self.data})

    def _matrix(self, graph: int | str | None, column: str) -> pd.DataFrame:
        import pandas as pd

        # The other columns may take long.
        arrays = (
            {column: vars(self)[column]}
            if column == "probability" and column in vars(self)
            else self._arrays()
        )
        check_choice("column", column, arrays)
        chosen, pairs = self.data.locate(graph)
        nodes = list(chosen.nodes)
        return pd.DataFrame(to_square(arrays[column][pairs], chosen.size), nodes, nodes)

    def _network(self, graph: int | str | None, present: np.ndarray) -> nx.Graph:
        chosen, pairs = self.data.locate(graph)
        values = {name: column[pairs] for name, column in self._arrays().items()}
        return as_networkx(chosen, present[pairs], values)


class Prediction(PairTable):
    """The result of `Fit.predict`. Its arrays hold one value per pair, graph after graph.

    Attributes
    ----------
    data : GraphData
    probability : ndarray
        The posterior mean of the edge probability p.
    predictive_sd : ndarray
        ``sqrt(probability * (1 - probability))``: how uncertain the 0/1 edge itself is.
    interval : float
        The interval's mass.
    """

    def __init__(
        self,
        logits: Logits,
        interval: float = 0.95,
        resample: int | None = 0,
        seed: int = 0,
        training: Callable[[], Logits] | None = None,
        strengths: bool = True,
    ) -> None:
        self.has_strengths = strengths and logits.has_strengths
        self.logits = logits
        self.data = logits.data
        self.interval = interval
        self._resample = resample
        self._seed = seed
        self.training_logits = training
        self._of_parameters = _summarise(logits, interval)
        self.probability = self._of_parameters[0]
        if resample:  # So that a refusal comes at once.
            _ = self._spread

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """From a likelihood of the signals: `partial_correlation`, `z` and `log_bayes_factor`."""
        with serial_blas():
            return self.logits.columns()

    @cached_property
    def predictive_sd(self) -> Floats:
        """How uncertain each 0/1 edge itself is."""
        return np.sqrt(self.probability * (1 - self.probability))

    def __repr__(self) -> str:
        return (
            f"<Prediction of {len(self.probability):,} pairs in {len(self.data):,} graph(s): "
            f"{self.probability.sum():,.1f} edges expected>"
        )

    def locate(self, graph: int | str | None) -> tuple[Graph, slice]:
        """Return a graph, chosen by position or name, and where its pairs are in the arrays."""
        return self.data.locate(graph)

    def to_frame(self, *, above: float | None = None) -> pd.DataFrame:
        """Return a row per pair: `graph`, `source`, `target`, and the five arrays.

        Any further `columns` follow. Signals add `strength`, `strength_low` and `strength_high`,
        and data with labels add `label`. If any pair's nodes were
        never observed together, `observed` marks it with 0.
        With `above`, only the pairs that are more probable are kept.
        """
        return self.rows_where(None if above is None else self.probability > above)

    def to_matrix(
        self, graph: int | str | None = None, *, column: str = "probability"
    ) -> pd.DataFrame:
        """Return one graph's values as a symmetric table, by node name, with a zero diagonal.

        Parameters
        ----------
        graph : int or str, optional
            Its position or name; needed when there are several.
        column : str
            Any column of `to_frame` that has a number for each pair.
        """
        return self._matrix(graph, column)

    def to_networkx(self, graph: int | str | None = None, *, threshold: float = 0.5) -> nx.Graph:
        """Return one graph with all its nodes, and the columns of `to_frame` as edge attributes.

        Parameters
        ----------
        graph : int or str, optional
            Its position or name; needed when there are several.
        threshold : float
            Pairs with at least this probability become edges; 0 keeps every pair.
        """
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold is a probability, from 0 to 1, not {threshold!r}.")
        return self._network(graph, self.probability >= threshold)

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
        dims = ("chain", "draw", "pair")
        pair_coords = pair_coordinates(self.data.pair_frame())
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
                "These graphs have no labels to score against. Give adjacency or edges. Groups "
                "are labels too, unless the fit has none: there they only name communities."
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
        self.save_frame(self.to_frame(above=above), path)

    def _arrays(self) -> dict[str, Floats]:
        return (
            {name: getattr(self, name) for name in COLUMNS} | self.columns | self.strength_columns
        )

    @cached_property
    def _spread(self) -> Floats:
        """The standard deviation and the interval's ends, with any noise of the signals."""
        rng = np.random.default_rng(self._seed)
        mean, sd, low, high = self._of_parameters
        tails = (1 - self.interval) / 2, (1 + self.interval) / 2
        with serial_blas():
            count = self.logits.bootstraps if self._resample is None else self._resample
            if count:
                samples = resampled_probabilities(self.data, self.logits, count, self._seed)
                noisy = [samples.std(axis=1, ddof=1), *np.quantile(samples, tails, axis=1)]
            elif (
                self._resample is None
                and len(self.logits.draws) > 1
                and (logits := self.logits.with_noise(rng))
            ):
                noisy = list(_summarise(logits, self.interval)[1:])
            else:
                return self._of_parameters[1:]
        # A bootstrap of a noisy estimate is biased, so it need not cover the estimate itself.
        low = np.fmin(noisy[1], np.fmin(low, mean))
        high = np.fmax(noisy[2], np.fmax(high, mean))
        return np.array([np.fmax(noisy[0], sd), low, high])

    @property
    def probability_sd(self) -> Floats:
        """The standard deviation of p. It is NaN for a point estimate, as the interval is."""
        # No variable between 0 and 1 can spread further, given its mean.
        return np.minimum(self._spread[0], self.predictive_sd)

    @property
    def probability_low(self) -> Floats:
        """The lower end of p's equal-tailed interval."""
        return self._spread[1]

    @property
    def probability_high(self) -> Floats:
        """The upper end of p's equal-tailed interval."""
        return self._spread[2]

    def rows_where(self, wanted: np.ndarray | None) -> pd.DataFrame:
        """Return the rows of `to_frame` at which a mask is true, or all of them."""
        import pandas as pd

        pairs = None if wanted is None else np.flatnonzero(wanted)
        kept = slice(None) if pairs is None else pairs
        frame = self.data.pair_frame(pairs).assign(
            **{n: v[kept] for n, v in self._arrays().items()}
        )
        if self.data.unobserved.any():
            frame["observed"] = (~self.data.unobserved[kept]).astype(int)
        if not np.isnan(self.data.labels).all():
            frame["label"] = pd.array(self.data.labels[kept], dtype="Int8")
        return frame

    def _check_strengths(self) -> None:
        if not self.has_strengths:
            raise InputError(
                "Strengths need the signals, which distances and a saved fit to labels lack. Give "
                "--signals, and leave out --no-strengths."
            )
        _ = self.logits.scored  # Before any thread needs it.

    def strength_posterior(self, graph: int | str | None) -> Strengths:
        """Return the posterior of one graph's strengths."""
        self._check_strengths()
        chosen, own = self.locate(graph)
        return self.logits.strengths(self.data.graphs.index(chosen), self.probability[own])

    def _centralities(self, graph: int | str | None) -> dict[str, Floats]:
        strengths = self.strength_posterior(graph)
        chosen = self.locate(graph)[0]
        [evidence] = evidence_in(self.logits.scored[self.data.graphs.index(chosen)])
        return centralities(strengths, evidence.estimates, chosen.groups, self._seed)

    @cached_property
    def strength_columns(self) -> dict[str, Floats]:
        """The arrays `strength`, `strength_low` and `strength_high`, if there are signals."""
        if not self.has_strengths:
            return {}
        self._check_strengths()
        parts = thread_map(
            lambda index: self.strength_posterior(index).summary(self.interval),
            range(len(self.data)),
            stage="Strengths",
        )
        return dict(zip(STRENGTHS, np.hstack(parts), strict=True))

    @property
    def strength(self) -> Floats:
        """Each pair's signed partial correlation, with a negligible one counted as zero."""
        self._check_strengths()
        return self.strength_columns["strength"]

    def strength_draws(self, graph: int | str | None = None) -> xr.Dataset:
        """Return one graph's draws of `strength`, by pair, and of each centrality, by node.

        They form one chain. ArviZ's functions take the result.

        Parameters
        ----------
        graph : int or str, optional
            Its position or name; needed when there are several.
        """
        import xarray as xr

        chosen, own = self.locate(graph)
        measures = self._centralities(graph)
        draws = measures["strength"].shape[1]
        check_memory(own.stop - own.start, draws)
        coords = pair_coordinates(self.data.pair_frame(np.arange(own.start, own.stop)))
        drawn = np.vstack(
            [values for _, values in self.strength_posterior(graph).draws(self._seed)]
        )
        variables = {"strength": (("chain", "draw", "pair"), drawn.T[None])}
        for name, values in measures.items():
            variables[f"node_{name}"] = ("chain", "draw", "node"), values.T[None]
        nodes = np.array(list(map(str, chosen.nodes)), object)
        return xr.Dataset(
            variables, {"chain": [0], "draw": np.arange(draws), "node": nodes, **coords}
        )

    @cached_property
    def centrality(self) -> pd.DataFrame:
        """A row for each `graph`, `node` and `measure`, with its `mean`, `low` and `high`.

        The measures are ``strength``, ``expected_influence`` and ``predictability``, and where
        nodes have groups ``bridge_strength`` and ``bridge_expected_influence``.
        """
        import pandas as pd

        def of_graph(index: int) -> pd.DataFrame:
            graph = self.data.graphs[index]
            parts = []
            for measure, values in self._centralities(index).items():
                mean = values.mean(axis=1)
                low, high = np.quantile(values, tails, axis=1)
                columns = {
                    "mean": mean,
                    "low": np.minimum(low, mean),
                    "high": np.maximum(high, mean),
                }
                names = {"graph": graph.name, "node": graph.nodes, "measure": measure}
                parts.append(pd.DataFrame(names | columns))
            return pd.concat(parts)

        self._check_strengths()
        tails = [(1 - self.interval) / 2, (1 + self.interval) / 2]
        tables = thread_map(of_graph, range(len(self.data)), stage="Centrality")
        return pd.concat(tables, ignore_index=True)

    def more_central(
        self, measure: str = "strength", graph: int | str | None = None
    ) -> pd.DataFrame:
        """Return the probability that each row's node is more central than each column's.

        Parameters
        ----------
        measure : str
            One of those of `centrality`. A tie counts half.
        graph : int or str, optional
            Its position or name; needed when there are several.
        """
        import pandas as pd

        chosen = self.locate(graph)[0]
        measures = self._centralities(graph)
        check_choice("measure", measure, measures)
        shares = [
            (1 + np.sign(row - measures[measure]).mean(axis=1)) / 2 for row in measures[measure]
        ]
        return pd.DataFrame(shares, list(chosen.nodes), list(chosen.nodes))

    @property
    def lagged(self) -> pd.DataFrame:
        """The lagged network of a fit with lags, selected at a false discovery rate of 0.1."""
        return self.select_lagged(0.1)

    def select_lagged(self, fdr: float) -> pd.DataFrame:
        """Return a row for each `graph`, `source`, `target` and `lag`, from earlier to later.

        The columns are `probability`, `strength`, `strength_low`, `strength_high` and `selected`.
        A row whose source is its target is that node's own persistence.

        Parameters
        ----------
        fdr : float
            The expected share of selected effects that are absent. Persistence is selected apart.
        """
        found = self.logits.lagged(self.interval)
        if found is None:
            raise InputError("This fit has no lagged network. Fit with --no-labels --lags 1.")
        frame, probability, ends = found
        return with_selection(
            frame.assign(probability=probability, **dict(zip(STRENGTHS, ends, strict=True))), fdr
        )


def _summarise(logits: Logits, interval: float) -> Floats:
    """Return each pair's mean, standard deviation and interval ends, as (4, pairs)."""
    total = len(logits.data.distances)
    draws = len(logits.draws)
    summaries = np.full((4, total), np.nan)
    position = (draws - 1) * np.array([1 - interval, 1 + interval]) / 2
    below = position.astype(int)
    share = position % 1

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


def fdr_threshold(probability: Floats, fdr: float) -> float:
    """Return the least probability that is selected at this false discovery rate.

    Sure pairs leave room in the rate, which must not be filled with pairs that are likelier absent.
    """
    levels, counts = (each[::-1] for each in np.unique(probability, return_counts=True))
    allowed = ((1 - levels) * counts).cumsum() <= fdr * counts.cumsum()
    return float(levels[allowed & (levels >= 0.5)].min(initial=np.inf))


def resampled_probabilities(data: GraphData, logits: Logits, count: int, seed: int) -> np.ndarray:
    """Return probabilities, as (pairs, samples), each under other signals and parameters."""
    check_memory(len(data.distances), _DRAWS_EACH * count // 2)
    rng = np.random.default_rng(seed)
    samples = np.empty((len(data.distances), count, _DRAWS_EACH), dtype=np.float32)
    for index, version in enumerate(tracked(resampled(data, count, rng), "Resampling", count)):
        # The draws have already been carried over to these graphs.
        draws = logits.draws.take(rng.integers(len(logits.draws), size=_DRAWS_EACH))
        samples[:, index] = expit(logits.for_signals(version, draws).dense())
    return samples.reshape(len(samples), -1)


def with_selection(lagged: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Add `selected`. Sure persistence must not pay for doubtful effects between nodes."""
    own = lagged["source"].to_numpy() == lagged["target"].to_numpy()
    chance = np.nan_to_num(lagged["probability"].to_numpy())
    selected = np.zeros(len(own), int)
    for rows in (own, ~own):
        selected[rows] = chance[rows] >= fdr_threshold(
            chance[rows], check_between("fdr", fdr, 0, 1)
        )
    return lagged.assign(selected=selected)
