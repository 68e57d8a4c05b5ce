"""Covariates from the labels of a graph's other pairs. None depends on the pair's own label."""

from __future__ import annotations

import numpy as np

from ..graphs.pairs import Floats, flatten, to_square

KNOWN_EDGES = ("ends_edges", "closed_triads", "clashing_triads", "three_steps", "same_neighbours")
# A node's share of edges starts from so many imagined labels at the others' density.
_PRIOR_LABELS = 5
_LARGEST_UNIT = 15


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


def shrinking_unit(covariates: Floats, labels: Floats) -> float:
    """Return the covariates' unit, in standard deviations: the larger, the more they are shrunk.

    Few labels fit these by chance. But where one explains most of the labels, as in cliques, a
    tight prior would leave the sampler torn between a few coefficients far out in its tails.
    """
    # With positives only, the listed pairs are set against all the others.
    known = ~np.isnan(labels) | (np.nanmin(labels) == 1)
    rows = np.vstack([np.nan_to_num(labels), covariates])[:, known]
    with np.errstate(all="ignore"):
        explained = np.nan_to_num(np.corrcoef(rows)[0, 1:]) ** 2 - 4 / known.sum()
    return float(np.clip(0.6 / max(explained.max(), 1e-9), 1, _LARGEST_UNIT))
