"""How much observations that follow one another in time repeat each other."""

from __future__ import annotations

import numpy as np

from .pairs import Floats

_NODES_EXAMINED = 100


def normal_scores(signals: Floats) -> Floats:
    """Return each node's ranks as centred normal quantiles, which have no unit. Gaps become 0."""
    import pandas as pd
    from scipy.special import ndtri

    ranks = pd.DataFrame(signals).rank().to_numpy()
    scores = ndtri(ranks / (np.count_nonzero(~np.isnan(ranks), axis=0) + 1))
    return np.nan_to_num(scores - np.nanmean(scores, axis=0))


def lagged_correlations(scores: Floats) -> Floats:
    """Return each node's autocorrelations up to a quarter of the length, as (lags, nodes)."""
    power = np.abs(np.fft.rfft(scores, 2 * len(scores), axis=0)) ** 2
    lagged = np.fft.irfft(power, axis=0)[: max(2, len(scores) // 4)]
    return lagged[1:] / np.maximum(lagged[0], 1e-12)


def autocorrelations(scores: Floats) -> Floats:
    """Return the nodes' mean autocorrelation from lag 1 to the last that stands clear of noise."""
    mean = lagged_correlations(scores[:, :_NODES_EXAMINED]).mean(axis=1)
    return mean[: np.flatnonzero(np.abs(mean) > 2.5 / np.sqrt(len(scores))).max(initial=-1) + 1]


def block_length(signals: Floats) -> int:
    """Return the length of a circular bootstrap's blocks, by Politis and White's (2004) rule."""
    # A correlation is a mean of products, whose autocorrelation is the square of the signals'.
    memory = autocorrelations(normal_scores(signals)) ** 2
    reach = 2 * (np.arange(1, len(memory) + 1) @ memory) / (1 + 2 * memory.sum())
    best = (1.5 * reach**2 * len(signals)) ** (1 / 3)
    return int(np.clip(np.ceil(best), 1, max(1, len(signals) // 4)))
