"""Every pair's logit under every draw, computed in blocks because the whole may not fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..data.graph_data import GraphData
from ..dpg.covariates import design_matrix
from ..dpg.network import Network
from ..dpg.table import DualTable
from ..errors import InputError
from ..graphs.pairs import Floats
from ..spec.likelihood import log_odds
from ..spec.parameters import Draws
from ..spec.specification import Specification
from ..support.parallel import serial_blas

# Pairs times draws in a block: small enough to stay in the processor's cache.
_BLOCK = 2**16
#: The most memory that an array of every pair under every draw may take.
MEMORY_LIMIT = 2**31


class Logits:
    """The (pairs, draws) array of logits of some graphs, on demand."""

    def __init__(
        self,
        data: GraphData,
        specification: Specification,
        draws: Draws,
        *,
        network: Network | None = None,
        design: Floats | None = None,
    ) -> None:
        self.data, self.specification, self.draws = data, specification, draws
        with serial_blas():
            self.design = (
                design_matrix(data, specification.covariates) if design is None else design
            )
        self.network = network or Network.of(data, specification.depth, specification.layers)
        self._table = DualTable.build(self.network, draws.theta, draws.delta)

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return Logits(
            self.data, self.specification, draws, network=self.network, design=self.design
        )

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        if isinstance(pairs, slice):
            pairs = np.arange(*pairs.indices(len(self.data.distances)))
        weights, draws = self._table.weights(self._table.slack_at_knots(pairs)), self.draws
        return log_odds(weights, self.design[:, pairs], draws.delta, draws.b, draws.beta)

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield some of these pairs and their logits until all are done, in no fixed order.

        Pairs that every draw prunes share the logit -b, so they come with a single row.
        """
        rows = max(1, _BLOCK // len(self.draws))
        if not len(self.design):
            pruned = self._table.pruned[pairs]
            if pruned.any():
                yield pairs[pruned], -self.draws.b[None, :]
            pairs = pairs[~pruned]
        for start in range(0, len(pairs), rows):
            yield pairs[start : start + rows], self[pairs[start : start + rows]]

    def dense(self, pairs: np.ndarray | None = None) -> Floats:
        """Return (pairs, draws) whole, or refuse if that would take too much memory."""
        pairs = np.arange(len(self.data.distances)) if pairs is None else pairs
        check_memory(len(pairs), len(self.draws))
        logits = np.empty((len(pairs), len(self.draws)))
        rows = max(1, _BLOCK // len(self.draws))
        for start in range(0, len(pairs), rows):
            logits[start : start + rows] = self[pairs[start : start + rows]]
        return logits


def check_memory(pairs: int, draws: int) -> None:
    """Refuse an array of so many pairs and draws if it would pass `MEMORY_LIMIT`."""
    if 8 * pairs * draws > MEMORY_LIMIT:
        raise InputError(
            f"{pairs:,} pairs under {draws:,} draws would take {pairs * draws / 2**27:.1f} GiB, "
            f"more than the limit of {MEMORY_LIMIT / 2**30:g} GiB. Ask for at most "
            f"draws={MEMORY_LIMIT // (8 * pairs)}, or for fewer graphs."
        )
