"""Logits of graphs that each have their own theta, delta and b."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..data.graph_data import GraphData
from ..graphs.pairs import Floats
from ..spec.parameters import PARAMETERS, PER_GRAPH, Draws
from ..spec.specification import Specification
from .logits import Logits, NetworkLogits


class GraphwiseLogits(Logits):
    """Takes each graph's parameters from the draws' `PER_GRAPH` arrays."""

    def __init__(self, data: GraphData, specification: Specification, draws: Draws) -> None:
        super().__init__(data, specification, draws)
        self._graphs: dict[int, Logits] = {}

    def _split(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, int, Logits]]:
        """Yield which of the pairs are in a graph, where its pairs start, and its logits."""
        owners = np.searchsorted(self.data.offsets, pairs, side="right") - 1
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
