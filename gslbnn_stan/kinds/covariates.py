"""Pair covariates: the built-in ones, and the scaling that a fit learns for any."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from ..data.graph import Graph, flatten, to_square
from ..data.graph_data import GraphData
from ..signals.evidence import with_evidence
from ..support import Floats
from ..support.errors import InputError
from ..support.parallel import thread_map

KNOWN_EDGES = ("ends_edges", "closed_triads", "clashing_triads", "three_steps", "same_neighbours")
# A node's share of edges starts from so many imagined labels at the others' density.
_PRIOR_LABELS = 5
_LARGEST_UNIT = 15
BUILT_IN = ("distance", "correlation", "partial_correlation", "shared_neighbours", "heat_kernel")
#: The built-in covariates by the word that asks for them.
SETS = {"auto": BUILT_IN, "evidence": ("evidence", "negative_evidence"), "known-edges": KNOWN_EDGES}
# Saved fits recompute the built-in covariates, so a change to these needs new covariate names.
_RIDGE = 0.1  # as a share of the mean eigenvalue
_DIFFUSION_TIME = 8.0


def known_edge_covariates(labels: Floats, guess: Floats) -> Floats:
    """Return `KNOWN_EDGES` as (covariates, pairs). The matrix `guess` fills in unknown pairs."""
    edge, absent = (to_square((labels == value).astype(float), len(guess)) for value in (1, 0))
    known = edge + absent
    # At (i, j): what node i has apart from j, and what the graph has apart from both.
    edges, counts = (each.sum(axis=1)[:, None] - each for each in (edge, known))
    other_edges = edge.sum() / 2 - edges - edges.T - edge
    other_labels = known.sum() / 2 - counts - counts.T - known
    np.fill_diagonal(other_labels, 0)  # No pair lies there, and its count could be -1.
    density = (other_edges + 0.5) / (other_labels + 1)
    excess = (edges - density * counts) / (counts + _PRIOR_LABELS)
    triads = edge @ edge
    clashes = edge @ absent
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


@dataclass(frozen=True)
class Covariate:
    """A covariate's name, and the centre and scale that standardise it."""

    name: str
    built_in: bool
    centre: float
    scale: float


def sets_among(covariates: Iterable[Covariate]) -> list[str]:
    """Return the `SETS` that these covariates come from."""
    names = {covariate.name for covariate in covariates if covariate.built_in}
    return [word for word, members in SETS.items() if members[0] in names]


def _cosines(gram: Floats) -> Floats:
    # A point at the very centre has no direction; the floor keeps rounding from giving it one.
    lengths = np.sqrt(np.maximum(np.diag(gram), 1e-12 * np.diag(gram).mean() or 1))
    return flatten(gram / lengths / lengths[:, None])


def _correlations(distances: Floats) -> tuple[Floats, Floats]:
    """Return the plain and partial correlations of the points that have these squared distances."""
    means = distances.mean(axis=0)
    eigenvalues, vectors = np.linalg.eigh(means + means[:, None] - means.mean() - distances)
    eigenvalues = np.maximum(eigenvalues, 0)
    precision = (vectors / (eigenvalues / (eigenvalues.mean() or 1) + _RIDGE)) @ vectors.T
    # Centring removed the constant direction; the ridge must not bring it back.
    partial = -_cosines(precision - 1 / (_RIDGE * len(distances)))
    return _cosines((vectors * eigenvalues) @ vectors.T), partial


def _soft_neighbours(distances: Floats) -> Floats:
    """Return weights that fade with a neighbour's rank, over about sqrt(N) / 2 neighbours."""
    from scipy.stats import rankdata

    size = len(distances)
    # Rounding keeps ties tied when the distances change units.
    ranks = rankdata(distances.astype(np.float32) + np.diag(np.full(size, np.inf)), axis=1)
    weights = np.exp(-2 * ranks / np.sqrt(size))
    np.fill_diagonal(weights, 0)
    return (weights + weights.T) / 2


def built_in_covariates(graph: Graph) -> Floats:
    """Return the `BUILT_IN` covariates of one graph, as (covariates, pairs)."""
    scaled = graph.distances / graph.distances.std()
    # Dissimilarities may be negative; a node is still no further from itself than from another.
    distances = to_square(scaled, graph.size, diagonal=min(0.0, scaled.min()))
    distances -= distances[0, 0]
    neighbours = _soft_neighbours(distances)
    with_self = neighbours + np.eye(graph.size)
    roots = np.sqrt(neighbours.sum(axis=1))
    eigenvalues, vectors = np.linalg.eigh(neighbours / roots / roots[:, None])
    heat = (vectors * np.exp(_DIFFUSION_TIME * (eigenvalues - 1))) @ vectors.T
    return np.array(
        [
            scaled - scaled.mean(),
            *_correlations(distances),
            _cosines(with_self @ with_self),
            _cosines(heat),
        ]
    )


def _archived_z(graph: Graph) -> Floats:
    return graph.archive["z"] * graph.archive["orientation"]


def _raw(data: GraphData, own: list[str], sets: Collection[str]) -> Floats:
    def of_graph(graph: Graph) -> Floats:
        if missing := [name for name in own if name not in graph.covariates]:
            raise InputError(
                f"The fit uses the covariates {', '.join(missing)}, which graph {graph.name!r} "
                "lacks. Give them as in training (covariates= or --covariates)."
            )
        rows = [graph.covariates[name] for name in own]
        rows += list(built_in_covariates(graph)) if "auto" in sets else []
        if "evidence" in sets:
            z = graph.evidence.z if graph.evidence else _archived_z(graph)
            # As a log Bayes factor does, this grows like z squared. Then it levels off.
            size = np.log1p((z / 3) ** 2)
            rows += [size, size * (z < 0)]
        if "known-edges" in sets:
            guess = _soft_neighbours(to_square(graph.distances / graph.distances.std(), graph.size))
            rows += list(known_edge_covariates(graph.labels, guess))
        return np.array(rows).reshape(len(rows), len(graph.distances))

    # An older fit's own graphs keep the z scores that it was trained on.
    if "evidence" in sets and not all(graph.archive for graph in data):
        data = with_evidence(data)
    return np.concatenate(thread_map(of_graph, data, at_most=2 if sets else 1), axis=1)


def learn_covariates(
    data: GraphData, sets: Collection[str]
) -> tuple[tuple[Covariate, ...], Floats]:
    """Return the training data's covariates with their scaling, and their standardised values."""
    own = list(data.graphs[0].covariates)
    names = own + [name for word in SETS if word in sets for name in SETS[word]]
    if clashes := [name for name in own if names.count(name) > 1]:
        raise InputError(f"A built-in covariate is also named {clashes[0]!r}. Rename yours.")
    values = _raw(data, own, sets)
    unit = shrinking_unit(values[-len(KNOWN_EDGES) :], data.labels) if "known-edges" in sets else 1
    covariates = []
    for index, (name, row) in enumerate(zip(names, values, strict=True)):
        built_in = index >= len(own)
        constant = row.std() <= 1e-12 * np.abs(row).max()
        if constant and not built_in:
            raise InputError(f"The covariate {name!r} is the same for every pair. Leave it out.")
        scale = 1.0 if constant else float(row.std())
        scale *= unit if built_in and name in KNOWN_EDGES else 1
        covariates.append(Covariate(name, built_in, float(row.mean()), scale))
    return tuple(covariates), _standardise(values, covariates)


def design_matrix(data: GraphData, covariates: tuple[Covariate, ...]) -> Floats:
    """Return any data's covariates on the training scale, as (covariates, pairs)."""
    own = [covariate.name for covariate in covariates if not covariate.built_in]
    return _standardise(_raw(data, own, sets_among(covariates)), list(covariates))


def _standardise(values: Floats, covariates: list[Covariate]) -> Floats:
    for row, covariate in zip(values, covariates, strict=True):
        row -= covariate.centre
        row /= covariate.scale
    return values
