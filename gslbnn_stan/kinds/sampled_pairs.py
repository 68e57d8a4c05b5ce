"""A weighted sample of pairs, which stands for them all where each has a prior of its own."""

from __future__ import annotations

import numpy as np

from ..support import Floats, Ints


def weighted_sample(
    size: int, importance: Floats, levels: Floats, order: Floats
) -> tuple[Ints, Floats]:
    """Return about so many pairs, and how many each stands for.

    Half of the sample goes by `importance`. It is systematic, along `order` within each of the
    `levels`, so it is balanced in both and needs no seed.
    """
    total = len(importance)
    if total <= size:
        return np.arange(total), np.ones(total)
    inclusion = importance / importance.sum() + 1 / total
    for _ in range(30):
        inclusion = np.minimum(1, inclusion * size / inclusion.sum())
    strata = np.unique(levels, return_inverse=True)[1]
    ranked = np.lexsort((order, strata))
    taken = np.sort(ranked[np.diff(np.floor(inclusion[ranked].cumsum() + 0.5), prepend=0) > 0])
    # Each stratum keeps its true number of pairs, on which the density rests.
    sampled = np.bincount(strata[taken], 1 / inclusion[taken])
    return taken, np.bincount(strata)[strata[taken]] / sampled[strata[taken]] / inclusion[taken]
