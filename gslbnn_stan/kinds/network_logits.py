"""The log odds that the unrolled network gives, with or without the noise of the signals."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import log_expit, ndtri

from ..data.graph import pair_ends
from ..data.graph_data import GraphData
from ..dpg.likelihood import log_odds
from ..dpg.network import DualTable, Network
from ..sampling.draws import PARAMETERS, PER_GRAPH, Draws
from ..signals.bootstrap import resampled
from ..signals.evidence import with_evidence
from ..support import Floats
from ..support.parallel import serial_blas
from .covariates import design_matrix
from .logits import Logits
from .specification import Specification

# The signals' noise is shown by so many draws, and measured by so many bootstraps: the fewer on
# large graphs, where each costs a run of the layers.
_NOISY_DRAWS = 200
_BOOTSTRAPS = 24
_FEW_BOOTSTRAPS = 8
_MANY_PAIRS = 100_000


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
