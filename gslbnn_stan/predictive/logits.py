"""Every pair's log odds under every draw, in blocks, because the whole may not fit in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, log_expit, ndtri

from ..data.checks import NodeSet
from ..data.graph import Graph, pair_ends
from ..data.graph_data import GraphData
from ..data.signals import pair_distances
from ..io.reading import Reading
from ..network.network import DualTable, Network
from ..network.parameters import PARAMETERS, PER_GRAPH, Draws, log_likelihoods, log_odds
from ..signals.evidence import evidence_in, has_signals, with_evidence
from ..signals.normal_means import constrained
from ..signals.rows import block_length
from ..signals.strengths import MixtureStrengths, Strengths
from ..support import Floats
from ..support.errors import InputError
from ..support.parallel import serial_blas
from .specification import Specification, design_matrix

if TYPE_CHECKING:
    import pandas as pd

# Pairs times draws in a block: small enough to stay in the processor's cache.
_BLOCK = 2**16
#: The most memory that an array of every pair under every draw may take.
MEMORY_LIMIT = 2**31
#: The logit of a probability that is 1, or rounds to it.
CERTAIN = 700.0
_RANDOM_NUMBERS_AT_ONCE = 2**20
# The signals' noise is shown by so many draws, and measured by so many bootstraps: the fewer on
# large graphs, where each costs a run of the layers.
_NOISY_DRAWS = 200
_BOOTSTRAPS = 24
_FEW_BOOTSTRAPS = 8
_MANY_PAIRS = 100_000


class Logits:
    """The (pairs, draws) array of logits of some graphs, on demand. Indexing gives some rows."""

    def __init__(self, data: GraphData, specification: Specification, draws: Draws) -> None:
        self.data = data
        self.specification = specification
        self.draws = draws

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        raise NotImplementedError

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return type(self)(self.data, self.specification, draws)

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Return the logits of another recording of the same graphs."""
        return type(self)(data, self.specification, draws)

    def columns(self) -> dict[str, Floats]:
        """Return any further values of each pair that belong in a prediction."""
        return {}

    def log_ratios(self) -> Floats | None:
        """Return each pair's log likelihood ratio for an edge, if the model has a likelihood."""
        return None

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their logits until all are done, in no fixed order.

        Pairs that share their logits may come with a single row.
        """
        for block in in_blocks(pairs, len(self.draws)):
            yield block, self[block]

    def dense(self) -> Floats:
        """Return (pairs, draws) whole, or refuse if that would take too much memory."""
        check_memory(len(self.data.distances), len(self.draws))
        logits = np.empty((len(self.data.distances), len(self.draws)))
        for block in in_blocks(np.arange(len(logits)), len(self.draws)):
            logits[block] = self[block]
        return logits

    def with_noise(self, rng: np.random.Generator) -> Logits | None:
        """Return logits that also vary as another recording would make them, if that is known."""
        return None

    @property
    def bootstraps(self) -> int:
        """How many bootstraps give the signals' noise by default, where `with_noise` cannot."""
        return 0

    def lagged(self, interval: float) -> tuple[pd.DataFrame, Floats, Floats] | None:
        """Return any lagged effects' names, probabilities, and strengths with their intervals."""
        return None

    @property
    def has_strengths(self) -> bool:
        """Whether there are signals to take strengths from."""
        return has_signals(self.data)

    @cached_property
    def scored(self) -> GraphData:
        """The graphs with their evidence."""
        return with_evidence(self.data)

    def spike_and_slab(self, index: int) -> Mapping[str, Floats]:
        """Return the parameters of a graph's prior on partial correlations: by default its own."""
        return constrained(evidence_in(self.scored[index])[0].estimates.parameters)

    def strengths(self, index: int, probability: Floats) -> Strengths:
        """Return the posterior of a graph's strengths, given its pairs' probabilities."""
        own = evidence_in(self.scored[index])[0].estimates
        return MixtureStrengths(own.estimate, own.error, self.spike_and_slab(index), probability)


class NetworkLogits(Logits):
    """Those of the unrolled network, whose weights are interpolated between some of the thetas."""

    def __init__(
        self,
        data: GraphData,
        specification: Specification,
        draws: Draws,
        *,
        network: Network | None = None,
        design: Floats | None = None,
    ) -> None:
        super().__init__(data, specification, draws)
        with serial_blas():
            self.design = (
                design_matrix(data, specification.covariates) if design is None else design
            )
        self.network = network or Network.of(data, specification.depth, specification.layers)
        self._table = DualTable.build(self.network, draws.theta, draws.delta)

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return NetworkLogits(
            self.data, self.specification, draws, network=self.network, design=self.design
        )

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        if isinstance(pairs, slice):
            pairs = np.arange(*pairs.indices(len(self.data.distances)))
        weights = self._table.weights(self._table.slack_at_knots(pairs))
        draws = self.draws
        return log_odds(weights, self.design[:, pairs], draws.delta, draws.b, draws.beta)

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield the pairs that every draw prunes, with the one row -b, and then the others."""
        if not len(self.design):
            pruned = self._pruned(pairs)
            if pruned.any():
                yield pairs[pruned], -self.draws.b[None, :]
            pairs = pairs[~pruned]
        yield from super().blocks(pairs)

    def with_noise(self, rng: np.random.Generator) -> Logits | None:
        """Return logits that also vary as another recording would make them, given signals."""
        has_all = self.data.preprocessing and all(graph.signals is not None for graph in self.data)
        return _NoisyLogits(self, rng) if has_all else None

    def _pruned(self, pairs: np.ndarray) -> np.ndarray:
        return self._table.pruned[pairs]


class CappedLogits(Logits):
    """Multiplies other logits' probabilities by the parameter of this name, which is under 1."""

    def __init__(self, uncapped: Logits, name: str) -> None:
        super().__init__(uncapped.data, uncapped.specification, uncapped.draws)
        self._uncapped = uncapped
        self._name = name

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return CappedLogits(self._uncapped.with_draws(draws), self._name)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_chance = log_expit(self._uncapped[pairs]) + np.log(self.draws[self._name])
        return log_chance - np.log(-np.expm1(log_chance))


def in_blocks(pairs: np.ndarray, draws: int) -> Iterator[np.ndarray]:
    """Yield as many of the pairs at a time as fit the processor's cache under so many draws."""
    rows = max(1, _BLOCK // draws)
    return (pairs[start : start + rows] for start in range(0, len(pairs), rows))


def check_memory(pairs: int, draws: int) -> None:
    """Refuse an array of so many pairs and draws if it would pass `MEMORY_LIMIT`."""
    if 8 * pairs * draws > MEMORY_LIMIT:
        raise InputError(
            f"{pairs:,} pairs under {draws:,} draws would take {pairs * draws / 2**27:.1f} GiB, "
            f"more than the limit of {MEMORY_LIMIT / 2**30:g} GiB. Ask for at most "
            f"draws={MEMORY_LIMIT // (8 * pairs)}, or for fewer graphs."
        )


class GraphwiseLogits(Logits):
    """Takes each graph's parameters from the draws' `PER_GRAPH` arrays."""

    def __init__(self, data: GraphData, specification: Specification, draws: Draws) -> None:
        super().__init__(data, specification, draws)
        self._graphs: dict[int, Logits] = {}

    def _split(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, int, Logits]]:
        """Yield which of the pairs are in a graph, where its pairs start, and its logits."""
        owners = self.data.graph_of(pairs)
        for index in np.unique(owners).tolist():
            if index not in self._graphs:
                columns = [self.draws[name][:, index] for name in PER_GRAPH]
                own = self.draws.including(**dict(zip(PARAMETERS, columns, strict=True)))
                self._graphs[index] = NetworkLogits(self.data[index], self.specification, own)
            yield owners == index, int(self.data.offsets[index]), self._graphs[index]

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        positions = (
            np.arange(*pairs.indices(len(self.data.labels))) if isinstance(pairs, slice) else pairs
        )
        logits = np.empty((len(positions), len(self.draws)))
        for members, first, graph in self._split(positions):
            logits[members] = graph[positions[members] - first]
        return logits

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their logits until all are done."""
        for members, first, graph in self._split(pairs):
            for own, block in graph.blocks(pairs[members] - first):
                yield own + first, block

    def with_noise(self, rng: np.random.Generator) -> Logits | None:
        """Return logits that also vary as another recording would make them, given signals."""
        graphs = [graph.with_noise(rng) for *_, graph in self._split(self.data.offsets[:-1])]
        if not all(graphs):
            return None
        noisy = GraphwiseLogits(self.data, self.specification, noisy_draws(self.draws, rng))
        noisy._graphs = dict(enumerate(filter(None, graphs)))
        return noisy


def with_own_parameters(draws: Draws, training: GraphData, data: GraphData, seed: int) -> Draws:
    """Give training graphs their own parameters, and others a draw from the population."""
    known = {graph.distances.tobytes(): index for index, graph in enumerate(training)}
    own = np.stack([draws[name] for name in PER_GRAPH], axis=-1)
    spread = draws["tau"][:, :, None] * draws["L_omega"]
    chosen = []
    for position, graph in enumerate(data):
        index = position if data is training else known.get(graph.distances.tobytes())
        if index is None:
            normal = np.random.default_rng([seed, position]).standard_normal((len(draws), 3))
            chosen.append(draws.points[:, :3] * np.exp(np.einsum("dij,dj->di", spread, normal)))
        else:
            chosen.append(own[:, index])
    return draws.including(**dict(zip(PER_GRAPH, np.transpose(chosen), strict=True)))


class Likelihood:
    """Of labels, which are Bernoulli variables with these logits.

    Attributes
    ----------
    data : GraphData
        Its labels are NaN where nothing was observed, and otherwise the `links` of `observed`.
    draws : Draws
    observed : ndarray
        One value per pair.
    """

    #: The name of what was observed in ArviZ's groups, and in a table of pairs.
    variable = "edge"
    column = "label"
    #: The type of an observation.
    dtype: type = np.int8

    def __init__(self, logits: Logits) -> None:
        self.logits = logits
        self.data = logits.data
        self.draws = logits.draws
        self.observed = self.data.labels

    def terms(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield observed pairs and their log likelihoods, in blocks like `Logits.blocks`."""
        labels = self.observed[pairs]
        for label in (0, 1):
            for own, block in self.logits.blocks(pairs[labels == label]):
                yield own, log_likelihoods(label, block)

    def replicate(self, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one replicate of these ascending pairs under each draw, as (draws, pairs)."""
        return replicate(self.logits, pairs, rng).view(np.int8)

    def links(self, values: np.ndarray) -> np.ndarray:
        """Return the graph that observations show, as booleans."""
        return values.view(bool)

    def correlations(self, index: int, levels: Floats) -> Floats:
        """Return a graph's correlations, and then these quantiles of their replicates."""
        raise InputError("Only a fit without labels models the signals' correlations.")


def replicate(logits: Logits, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one 0/1 replicate of these ascending pairs under each draw, as (draws, pairs)."""
    draws = len(logits.draws)
    if draws * len(pairs) > MEMORY_LIMIT:
        raise InputError(
            f"{draws:,} replicates of {len(pairs):,} pairs would take more than the limit of "
            f"{MEMORY_LIMIT / 2**30:g} GiB. Ask for at most draws={MEMORY_LIMIT // len(pairs)}."
        )
    edges = np.empty((draws, len(pairs)), dtype=bool)
    rows = max(1, _RANDOM_NUMBERS_AT_ONCE // draws)
    for own, block in logits.blocks(pairs):
        probability = expit(block)
        places = np.searchsorted(pairs, own)
        # Pruned pairs come in one row for all, but each needs random numbers of its own.
        for part in np.array_split(places, -(-len(places) // rows) if len(block) == 1 else 1):
            edges[:, part] = (rng.random((len(part), draws)) < probability).T
    return edges


def resampled(
    data: GraphData, count: int, rng: np.random.Generator, *, rescore: bool = True
) -> Iterator[GraphData]:
    """Yield so many circular block bootstraps. Unless `rescore`, z scores only get their noise."""
    if data.preprocessing is None or any(graph.signals is None for graph in data):
        raise InputError(
            "Resampling needs the signals, which neither distances nor a saved fit have. Give the "
            "graphs as signals (--signals, or GraphData.from_signals)."
        )
    lengths = [block_length(np.asarray(graph.signals)) for graph in data]
    for _ in range(count):
        graphs = (
            _resample(graph, length, data.preprocessing.metric, rng, rescore)
            for graph, length in zip(data, lengths, strict=True)
        )
        yield replace(data, graphs=tuple(graphs))


def _resample(
    graph: Graph, length: int, metric: str, rng: np.random.Generator, rescore: bool
) -> Graph:
    assert graph.signals is not None
    count = len(graph.signals)
    starts = rng.integers(count, size=-(-count // length))
    rows = (starts[:, None] + np.arange(length)).ravel()[:count] % count
    signals = graph.signals[rows]
    regressors = None if graph.regressors is None else graph.regressors[rows]
    # A node that happens to be left constant or empty keeps its own observations.
    with np.errstate(all="ignore"):
        flat = ~(np.fmax.reduce(signals) > np.fmin.reduce(signals))
        signals[:, flat] = graph.signals[:, flat]
        distances = pair_distances(signals, metric, NodeSet(graph.name, graph.nodes), Reading())
    evidence = None if rescore else graph.evidence
    if evidence:
        estimate = rng.normal(evidence.estimates.estimate, evidence.estimates.error)
        evidence = replace(evidence, estimates=replace(evidence.estimates, estimate=estimate))
    return replace(
        graph, signals=signals, regressors=regressors, distances=distances, evidence=evidence
    )


def noisy_draws(draws: Draws, rng: np.random.Generator) -> Draws:
    """Return some draws, each with a standard normal `noise` for the signals."""
    chosen = draws.take(np.resize(rng.permutation(len(draws)), _NOISY_DRAWS))
    return chosen.including(noise=ndtri((np.arange(_NOISY_DRAWS) + 0.5) / _NOISY_DRAWS))


class _NoisyLogits(NetworkLogits):
    """Adds normal noise to each pair's weight, before its max with zero, and to its covariates."""

    def __init__(self, source: NetworkLogits, rng: np.random.Generator) -> None:
        data = source.data
        network = source.network
        draws = noisy_draws(source.draws, rng)
        super().__init__(data, source.specification, draws, network=network, design=source.design)
        log_theta = float(np.median(np.log(draws.theta)))
        beta = draws.beta.mean(axis=0)
        count = _BOOTSTRAPS if len(data.distances) < _MANY_PAIRS else _FEW_BOOTSTRAPS
        ends = pair_ends(data.sizes)
        sums = np.zeros((2, 2, len(data.distances)), dtype=np.float32)
        scored = with_evidence(data) if "evidence" in self.specification.built_in_sets else data

        def parts(version: GraphData, layers: Network) -> Floats:
            slack = (
                layers.duals([log_theta])[0][ends].mean(axis=1)
                - np.exp(log_theta) * version.distances
            )
            return np.array([slack, beta @ design_matrix(version, self.specification.covariates)])

        own = parts(scored, network)
        for version in resampled(scored, count, rng, rescore=False):
            change = (
                parts(
                    version, Network(version.distances, data.sizes, network.depth, network.layers)
                )
                - own
            )
            sums += [change, change**2]
        self._noise = np.sqrt(np.maximum(sums[1] - sums[0] ** 2 / count, 0) / (count - 1))
        self._reachable = own[0] + 4 * self._noise[0] > 0

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        draws = self.draws
        slack = self._table.slack_at_knots(np.asarray(pairs))
        of_weight, of_covariates = self._noise[:, pairs, None] * draws["noise"]
        weights = self._table.weights(slack, of_weight)
        return (
            log_odds(weights, self.design[:, pairs], draws.delta, draws.b, draws.beta)
            + of_covariates
        )

    def _pruned(self, pairs: np.ndarray) -> np.ndarray:
        return super()._pruned(pairs) & ~self._reachable[pairs]
