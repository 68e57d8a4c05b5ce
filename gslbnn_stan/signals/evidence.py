"""From each graph's signals to its `Evidence`. No graph's depends on any other's."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..data.graph import Evidence, Graph, end_to_end
from ..data.graph_data import GraphData
from ..data.signals import partial_correlations
from ..io.reading import check_free_memory, check_nodes
from ..support import Floats
from ..support.errors import InputError, counted, listing, note
from ..support.parallel import serial_blas, thread_map
from .correlations import Scores, lost_mean, summarise
from .lags import following_rows, lagged_sites, regress_on_past, without_stuck
from .propagation import MOST_ROUNDS, TOLERANCE, first_sites, log_evidence, propagate

FEWEST_OBSERVATIONS = 8
# Measured peaks: for each cell of the largest correlation matrix, and for each pair that is kept.
_BYTES_A_CELL = 260
_BYTES_A_PAIR = 160
# Counting adds noise, so counts are read as mere ranks only if that fits better by these many nats.
_ODDS_OF_COUNTS = 10


def has_signals(data: GraphData) -> bool:
    """Tell whether `with_evidence` has something to work from in every graph."""
    return all(
        graph.evidence or (graph.signals is not None and len(graph.signals) >= FEWEST_OBSERVATIONS)
        for graph in data
    )


def with_evidence(
    data: GraphData, factors: int = 0, lags: int = 0, known: Iterable[Graph] = ()
) -> GraphData:
    """Return the data with each graph's evidence, or refuse graphs that cannot have any.

    A graph with the signals of a `known` one takes its evidence. With lags, graphs that are too
    short are left out.
    """
    if all(_has_evidence(graph, factors, lags) for graph in data):
        return data
    by_digest = {graph.evidence.digests[0]: graph.evidence for graph in known if graph.evidence}
    data = _long_enough(data, lags) if lags else data
    largest = max(data.sizes) * (1 + lags)
    check_nodes("With its lags, a graph", largest)
    needed = _BYTES_A_CELL * largest**2 + _BYTES_A_PAIR * int(data.offsets[-1])
    check_free_memory(f"The evidence on {data.offsets[-1]:,} pairs", needed)

    def scored(graph: Graph) -> Graph:
        if _has_evidence(graph, factors, lags):
            return graph
        signals = _checked_signals(graph, factors)
        digests = _digest(signals), _digest(graph.regressors)
        same = by_digest.get(digests[0])
        if same and (graph.regressors is None or same.digests == digests):
            return replace(graph, evidence=same)
        if graph.regressors is None and data.layout.has_confounds:
            raise InputError(
                f"The fit was adjusted for confounds, and graph {graph.name!r} is not one of its "
                "own. Give its table with --confounds (confounds=)."
            )
        return replace(graph, evidence=_evidence(graph, data, factors, lags, digests))

    # Large graphs share the cores out within each regression, and small ones among themselves.
    with serial_blas():
        graphs = thread_map(scored, data, at_most=1 if largest > 250 else 8, stage="Scoring pairs")
    notes = _notes(graphs)
    for text in notes:
        note(text)
    return replace(data, graphs=tuple(graphs), notes=tuple(dict.fromkeys([*data.notes, *notes])))


def evidence_in(data: GraphData) -> list[Evidence]:
    """Return each graph's evidence, of data that came from `with_evidence`."""
    found = [graph.evidence for graph in data if graph.evidence]
    assert len(found) == len(data)
    return found


def evidence_columns(data: GraphData) -> dict[str, Floats]:
    """Return each pair's `partial_correlation` and `z`, graph after graph."""
    return {
        name: end_to_end([getattr(evidence, name) for evidence in evidence_in(data)])
        for name in ("partial_correlation", "z")
    }


def unsettled(data: GraphData) -> list[str]:
    """Return the problem, if expectation propagation did not settle on every graph."""
    changes = {g.name: g.evidence.estimates.change for g in data if g.evidence}
    names = [name for name, change in changes.items() if not change < TOLERANCE]
    if not names:
        return []
    return [
        f"Expectation propagation did not settle on {listing(names, 3)}: after {MOST_ROUNDS} "
        f"rounds an estimate still moved by {np.max(list(changes.values())):.2g} standard errors. "
        "Leave out nodes that nearly repeat others, take fewer --factors, or use --exact."
    ]


def _has_evidence(graph: Graph, factors: int, lags: int) -> bool:
    found = graph.evidence
    return bool(found and found.estimates.factors == factors and found.lagged.shape[1] == lags)


def _digest(values: Floats | None) -> str:
    if values is None:
        return ""
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest() + str(values.shape)


def _checked_signals(graph: Graph, factors: int) -> Floats:
    if graph.signals is None:
        raise InputError(
            "The evidence on each pair needs the signals: distances alone do not tell how noisy "
            "they are. Give --signals, or use `gslbnn learn`."
        )
    if len(graph.signals) < FEWEST_OBSERVATIONS:
        raise InputError(
            f"Graph {graph.name!r} has {len(graph.signals)} observations, and the evidence on its "
            f"pairs needs {FEWEST_OBSERVATIONS}. Are the nodes in rows (--nodes-in-rows)?"
        )
    # Ledermann's bound: with more factors, any correlations at all are explained.
    if factors and (graph.size <= factors or (graph.size - factors) ** 2 <= graph.size + factors):
        raise InputError(
            f"{counted(factors, 'factor')} would explain any correlations of the {graph.size} "
            f"nodes of {graph.name!r}, and leave no edge. Take fewer --factors."
        )
    return graph.signals


def _long_enough(data: GraphData, lags: int) -> GraphData:
    if any(graph.signals is None for graph in data):
        raise InputError("Lags need the signals, in the order of time. Give --signals.")
    rows = [len(following_rows(~np.isnan(np.asarray(graph.signals)), lags)) for graph in data]
    is_long = np.array(rows) >= FEWEST_OBSERVATIONS + lags
    short = [graph.name for graph in data[~is_long]]
    few = f"under {FEWEST_OBSERVATIONS + lags} rows that directly follow {counted(lags, 'other')}"
    if 2 * len(short) > len(data):
        raise InputError(f"Graph {short[0]!r} has {few}. Take fewer --lags, or check --time.")
    if short:
        note(f"Left out, as they have {few}: {listing(short)}.")
    return data[is_long]


def scores_of(graph: Graph, data: GraphData, lags: int = 0) -> Scores:
    """Return the scores of one of the data's graphs, as a model with so many lags takes them."""
    assert graph.signals is not None
    signals = without_stuck(graph.signals) if lags else graph.signals
    return Scores.of(signals, graph.regressors, in_time=bool(lags or data.layout.time))


def lost_mean_of(graph: Graph, data: GraphData) -> Floats:
    """Return `Sample.lost_mean` of one of the data's graphs."""
    assert graph.signals is not None
    transforms = data.preprocessing.transforms if data.preprocessing else ()
    return lost_mean(graph.signals, were_centred=bool({"center", "clr"} & set(transforms)))


def _evidence(
    graph: Graph, data: GraphData, factors: int, lags: int, digests: tuple[str, str]
) -> Evidence:
    assert graph.signals is not None
    scores = scores_of(graph, data, lags)
    lagged = np.empty((2, 0, graph.size, graph.size))
    if lags:
        lagged, scores = regress_on_past(scores, lags, lagged_sites(graph.size, lags))
    hiding = lost_mean_of(graph, data)
    sample = summarise(scores, hiding)
    estimates = propagate(sample, factors, first_sites(sample))

    if scores.may_be_counts:
        counts = summarise(scores, hiding, as_counts=True)
        of_counts = propagate(counts, factors, first_sites(counts))
        odds = float(_ODDS_OF_COUNTS)
        if not (factors or hiding.any()):
            odds += log_evidence(counts, of_counts) - log_evidence(sample, estimates)
        if odds > 0 and of_counts.change < TOLERANCE:
            sample = counts
            estimates = of_counts

    is_adjusted = lags or graph.regressors is not None
    values = np.where(scores.seen, scores.values, np.nan) if is_adjusted else graph.signals
    return Evidence(sample, estimates, np.nan_to_num(partial_correlations(values)), lagged, digests)


def _notes(graphs: list[Graph]) -> list[str]:
    """Say how the signals were taken, where that is not as plain independent rows."""
    samples = {graph.name: graph.evidence.sample for graph in graphs if graph.evidence}
    found = {
        "The rows of {} are taken as a series: trends and shared cycles are removed, and a pair "
        "counts for fewer rows if its nodes are slow.": [
            n for n, s in samples.items() if s.is_series
        ],
        "The values of {} are taken as counts: edges join the rates behind them, net of Poisson "
        "noise.": [name for name, sample in samples.items() if sample.are_counts],
        "The rows of {} have lost their means, or sum to a constant. The model allows for that, "
        "but cannot see what all nodes share.": [
            n for n, s in samples.items() if s.lost_mean.any()
        ],
    }
    return [text.format(listing(names, 3)) for text, names in found.items() if names]
