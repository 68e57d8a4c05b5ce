"""Labels from adjacency matrices, flattened vectors, edge lists and groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..graphs.names import UNKNOWN, NodeSet, check_unique, is_numbering, with_near_matches
from ..graphs.pairs import Floats, Ints, flatten, pair_count
from ..graphs.reading import Reading, counted
from ..support.errors import InputError
from .edge_lists import edge_labels, holds_several_edge_lists
from .groups import Groups, group_labels, holds_several_groupings
from .layout import Grid, square_grid
from .sources import Source, assign, deeper_than, is_network
from .tables import flat_sources, to_table

Labelled = tuple[Floats, Groups | None]


def label_sources(given: Mapping[str, Any], graphs: Sequence[str]) -> tuple[str | None, Any]:
    """Return the kind of labels, and each graph's source of them. Flat labels come as given."""
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) > 1:
        raise InputError(f"Give one kind of labels, not {' and '.join(kinds)}.")
    if kinds in ([], ["labels"]):
        return (*kinds, None)[0], given.get("labels")
    several = {
        "adjacency": deeper_than(2),
        "edges": holds_several_edge_lists,
        "groups": holds_several_groupings,
    }[kinds[0]]
    return kinds[0], assign(given[kinds[0]], kinds[0], graphs, several)


def read_labels(
    kind: str | None, value: Any, graphs: Mapping[str, NodeSet], reading: Reading
) -> list[Labelled]:
    """Return each graph's flattened labels, and its groups if that is where they came from."""
    if kind is None:
        return [(np.full(pair_count(len(nodes)), np.nan), None) for nodes in graphs.values()]
    if kind == "labels":
        vectors = flat_vectors(value, "labels", graphs, reading)
        for vector, nodes in zip(vectors, graphs.values(), strict=True):
            _check_binary(vector, nodes, "`labels`")
        return [(vector, None) for vector in vectors]
    # A source is read once, against all the graphs that it serves.
    served: dict[Source, dict[str, NodeSet]] = {}
    for source, name in zip(value, graphs, strict=True):
        served.setdefault(source, {})[name] = graphs[name]
    found: dict[str, Labelled] = {}
    for source, own in served.items():
        if kind == "groups":
            found.update(zip(own, group_labels(source, own, reading), strict=True))
            continue
        if kind == "edges" or is_network(source.content):
            vectors = edge_labels(source, own, reading, as_adjacency=kind == "adjacency")
        else:
            vectors = _adjacency_labels(source, list(own.values()), reading)
        found.update((name, (vector, None)) for name, vector in zip(own, vectors, strict=True))
    return [found[name] for name in graphs]


def flat_vectors(
    given: Any, what: str, graphs: Mapping[str, NodeSet], reading: Reading
) -> list[Floats]:
    """Return a vector per graph from one for each, one for all, or all laid end to end."""
    sources = flat_sources(given, what, reading)
    counts = [pair_count(len(nodes)) for nodes in graphs.values()]
    vectors = [source.content for source in sources]
    if len(vectors) == 1 and len(vectors[0]) == sum(counts):
        vectors = np.split(vectors[0], np.cumsum(counts[:-1], dtype=int))
    else:
        keyed = {s.name: s.content for s in sources} if isinstance(given, Mapping) else vectors
        vectors = [s.content for s in assign(keyed, what, list(graphs), lambda _: True)]
    for vector, count, nodes in zip(vectors, counts, graphs.values(), strict=True):
        if len(vector) != count:
            raise InputError(
                f"There are {len(vector):,} {what} for the {count:,} pairs of {nodes.origin}. "
                "Give one per pair, in the order of numpy.triu_indices(N, 1)."
            )
    return [vector.copy() for vector in vectors]


def grid_positions(grid: Grid, nodes: NodeSet, reading: Reading) -> Ints:
    """Return the node of each row of a matrix: by name where it has names, else by order."""
    if grid.names:
        names = [str(name) for name in grid.names]
        check_unique(grid.origin, "node", names)
        positions = nodes.locate(names, reading, distinct=True)
        # Numbering such as V1, V2 is a name only where the nodes carry it too.
        made_up = is_numbering(names) and not (
            nodes.named and {str(name) for name in nodes.names} & set(names)
        )
        if not made_up and (nodes.named or (positions != UNKNOWN).any()):
            return positions
    if bool(grid.names and not is_numbering(grid.names)) != nodes.named:
        reading.note(
            "order", f"{grid.origin} is matched to the nodes by order, as only one side has names."
        )
    return nodes.in_order(grid.origin, len(grid.values))


def in_node_order(matrix: Floats, positions: Ints, size: int) -> Floats:
    """Return the matrix over a graph's nodes, with NaN for those that it lacks."""
    if np.array_equal(positions, np.arange(size)):
        return matrix
    rows = np.flatnonzero(positions >= 0)
    ordered = np.full((size, size), np.nan)
    ordered[np.ix_(positions[rows], positions[rows])] = matrix[np.ix_(rows, rows)]
    return ordered


def _adjacency_labels(source: Source, graphs: Sequence[NodeSet], reading: Reading) -> list[Floats]:
    grid = square_grid(to_table(source, reading, square=True), reading)
    located = [grid_positions(grid, nodes, reading) for nodes in graphs]
    if grid.names:
        strays = np.flatnonzero(np.all([positions == UNKNOWN for positions in located], axis=0))
        if strays.size:
            raise graphs[0].unmatched(grid.origin, [str(grid.names[at]) for at in strays.tolist()])
    if loops := np.count_nonzero(np.nan_to_num(np.diagonal(grid.values))):
        reading.note("loops", f"Ignored {counted(int(loops), 'self-loop')} in {grid.origin}.")
    labels = []
    for nodes, positions in zip(graphs, located, strict=True):
        if lacking := [nodes.names[at] for at in np.setdiff1d(np.arange(len(nodes)), positions)]:
            reading.warn(
                "unlabelled",
                f"{grid.origin} has no row for {with_near_matches(lacking, ())}, so their pairs "
                "are unknown.",
            )
        matrix = in_node_order(grid.values, positions, len(nodes))
        labels.append(_symmetric_labels(matrix, nodes, grid.origin))
    return labels


def _symmetric_labels(matrix: Floats, nodes: NodeSet, origin: str) -> Floats:
    upper, lower = flatten(matrix), flatten(matrix.T)
    for triangle in (upper, lower):
        _check_binary(triangle, nodes, origin)
    clashes = upper + lower == 1
    if clashes.any():
        raise InputError(
            f"The adjacency in {origin} is asymmetric: {nodes.pair(int(clashes.argmax()))} is an "
            "edge one way only. Graphs are undirected: symmetrise it, for instance with "
            "numpy.maximum(A, A.T), or give the links with --edges, which ignores direction."
        )
    # A pair that is known on one side of the diagonal is known.
    return np.fmax(upper, lower)


def _check_binary(values: Floats, nodes: NodeSet, origin: str) -> None:
    other = (values != 0) & (values != 1) & ~np.isnan(values)
    if other.any():
        at = int(other.argmax())
        raise InputError(
            f"Labels are 1 (edge), 0 (none) or blank (unknown), but {nodes.pair(at)} is "
            f"{values[at]:g} in {origin}. If the graph is weighted, choose which weights count "
            "as edges, for instance with (A > 0)."
        )
