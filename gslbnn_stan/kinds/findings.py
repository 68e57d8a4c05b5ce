"""What the user of a fit without labels must know before reading its probabilities.

Each function returns a sentence or two, or None if there is nothing to say.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..dpg.prior import Belief, Prior
from ..sampling.draws import Draws
from ..signals.evidence import evidence_in, with_evidence
from ..signals.implied import share_of_one_factor
from ..support import Floats
from ..support.errors import InputError, diverted
from .signals_logits import SignalsLogits

_CLEAR_EDGE = 0.9
_CLEAR_Z = 4.5
_PAIRS_EXAMINED = 1000
_GRAPHS_EXAMINED = 10
_NODES_TRIED_WITH_LAGS = 150
# One factor is as good as the network if it explains this share of the squared correlations.
_AS_GOOD = 0.9


def _highest_probabilities(logits: SignalsLogits) -> Floats:
    likeliest = np.argsort(-np.abs(logits.estimate / logits.error))[:_PAIRS_EXAMINED]
    return np.asarray(expit(logits[likeliest]).mean(axis=1))


def no_dependence(logits: SignalsLogits) -> str | None:
    """Say so if no pair is clearly an edge."""
    if _highest_probabilities(logits).max() >= _CLEAR_EDGE:
        return None
    layout = logits.data.layout
    is_net = logits.specification.factors or layout.adjust or layout.has_confounds
    beyond = " beyond what was adjusted for" if is_net else ""
    return (
        f"The signals show no dependence{beyond} that "
        f"stands out from chance: no pair is an edge with a probability of {_CLEAR_EDGE}. Weak "
        "edges need more observations."
    )


def belief_overruled(belief: Belief | Prior, draws: Draws) -> str | None:
    """Say so if the posterior's density lies outside the believed range."""
    low, high = np.quantile(draws["edge_share"], [0.05, 0.95])
    if belief.density is None or (low <= belief.density[1] and belief.density[0] <= high):
        return None
    return (
        f"The data overrule the belief: they give a density of {low:.3g} to {high:.3g}, where it "
        f"has {belief.density[0]:.3g} to {belief.density[1]:.3g}."
    )


def one_factor(logits: SignalsLogits) -> str | None:
    """Say so if there are edges, and a common factor would explain the correlations as well."""
    shares = list(map(share_of_one_factor, evidence_in(logits.data)[:_GRAPHS_EXAMINED]))
    # A factor can stand in for any one or two edges at a node, and that is no news.
    if np.median(shares) < _AS_GOOD or np.sum(_highest_probabilities(logits) > 0.5) < 3:
        return None
    factors = logits.specification.factors
    more = "more " if factors else ""
    return (
        f"One {more}common factor would explain the data about as well as this "
        f"network: it accounts for nearly all of the correlations. The data "
        f"cannot tell the two apart. If you expect such a factor, --factors {factors + 1} gives "
        "the edges that it leaves."
    )


def mostly_lagged(data: GraphData, factors: int) -> str | None:
    """Say so if the longest series has more clear lagged links than same-time ones."""
    graph = max(data, key=lambda each: each.n_observations or 0)
    if graph.signals is None or not (graph.evidence and graph.evidence.sample.is_series):
        return None
    kept = slice(_NODES_TRIED_WITH_LAGS)
    first = replace(graph, nodes=graph.nodes[kept], signals=graph.signals[:, kept])
    with suppress(InputError), diverted(on_warning=lambda _: None, on_note=lambda _: None):
        [evidence] = evidence_in(with_evidence(replace(data, graphs=(first,)), factors, lags=1))
        estimate, error = evidence.lagged[:, 0, ~np.eye(first.size, dtype=bool)]
        lagged = np.sum(np.abs(estimate) > _CLEAR_Z * error)
        if lagged >= 3 and lagged > np.sum(np.abs(evidence.z) > _CLEAR_Z):
            return (
                f"The links in {graph.name!r} are mostly lagged: one row predicts the next. This "
                "network mixes them with same-time ones, and --lags 1 tells them apart."
            )
    return None
