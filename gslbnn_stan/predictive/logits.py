"""Every pair's logit under every draw, computed in blocks because the whole may not fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..data.graph_data import GraphData
from ..dpg.covariates import design_matrix
from ..dpg.network import Network
from ..dpg.table import DualTable
from ..graphs.pairs import Floats
from ..spec.likelihood import log_odds
from ..spec.parameters import Draws
from ..spec.specification import Specification
from ..support.errors import InputError
from ..support.parallel import serial_blas

# Pairs times draws in a block: small enough to stay in the processor's cache.
_BLOCK = 2**16
#: The most memory that an array of every pair under every draw may take.
MEMORY_LIMIT = 2**31
#: The logit of a probability that is 1, or rounds to it.
CERTAIN = 700.0


class Logits:
    """The (pairs, draws) array of logits of some graphs, on demand. Indexing gives some rows."""

    def __init__(self, data: GraphData, specification: Specification, draws: Draws) -> None:
        self.data, self.specification, self.draws = data, specification, draws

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
        weights, draws = self._table.weights(self._table.slack_at_knots(pairs)), self.draws
        return log_odds(weights, self.design[:, pairs], draws.delta, draws.b, draws.beta)

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield the pairs that every draw prunes, with the one row -b, and then the others."""
        if not len(self.design):
            pruned = self._table.pruned[pairs]
            if pruned.any():
                yield pairs[pruned], -self.draws.b[None, :]
            pairs = pairs[~pruned]
        yield from super().blocks(pairs)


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
