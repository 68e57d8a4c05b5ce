"""Covariates from the labels of a graph's other pairs. None depends on the pair's own label."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats, flatten, to_square

KNOWN_EDGES = ("ends_edges", "closed_triads", "clashing_triads", "three_steps", "same_neighbours")
# A node's share of edges starts from so many imagined labels at the others' density.
_PRIOR_LABELS = 5


def known_edge_covariates(labels: Floats, guess: Floats) -> Floats:
    """Return `KNOWN_EDGES` as (covariates, pairs). The matrix `guess` fills in unknown pairs."""
    edge, absent = (to_square((labels == value).astype(float), len(guess)) for value in (1, 0))
    known = edge + absent
    # At (i, j): what node i has apart from j, and what the graph has apart from both.
    edges, counts = (each.sum(axis=1)[:, None] - each for each in (edge, known))
    density = (edge.sum() / 2 - edges - edges.T - edge + 0.5) / (
        known.sum() / 2 - counts - counts.T - known + 1
    )
    excess = (edges - density * counts) / (counts + _PRIOR_LABELS)
    triads, clashes = edge @ edge, edge @ absent
    paths = triads @ edge - edge * (edges + edges.T + 1)
    completed = edge + (1 - known) * guess
    lengths = (completed**2).sum(axis=1)[:, None] - completed**2 + 0.1
    cosines = completed @ completed / np.sqrt(lengths * lengths.T)
    rows = [excess + excess.T, *map(np.log1p, (triads, clashes + clashes.T, paths)), cosines]
    return np.array([flatten(row) for row in rows])
