"""Labels from adjacency matrices, flattened vectors and groups."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..io.cells import NO_NAME, check_unique, is_numbering, loose, name_text, with_near_matches
from ..io.reading import Layout, Reading
from ..io.records import Records, to_records
from ..io.sources import (
    Source,
    assign,
    deeper_than,
    depth,
    flat_sources,
    is_frame,
    is_instance,
    is_network,
    is_sparse,
    to_table,
)
from ..io.text import Rows
from ..support import Floats, Ints
from ..support.errors import InputError, counted, listing, quoted
from .checks import UNKNOWN, NodeSet
from .columns import Grid, square_grid
from .edge_lists import edge_labels, edge_records, holds_several_edge_lists, node_test
from .graph import flatten, pair_count

Groups = tuple[str | None, ...]
_LONGEST_CODE = 2
Labelled = tuple[Floats, Groups | None]


def holds_several_groupings(given: Any) -> bool:
    """Tell a collection of groupings from a single one."""
    if is_frame(given) or is_network(given) or is_sparse(given):
        return False
    if not depth(given) or not len(given):
        return False
    first = next(iter(given.values() if isinstance(given, Mapping) else given))
    if isinstance(given, np.ndarray):
        return given.ndim > 1 and min(given.shape) > 1 and given.shape[1] > 2
    if isinstance(first, str):
        return "." in first and os.path.isfile(first)
    # A list of (node, group) tuples, or of communities as sets, is one grouping.
    pair = isinstance(first, tuple | list) and len(first) == 2 and not isinstance(given, Mapping)
    is_one = pair or isinstance(first, set | frozenset)
    return isinstance(first, os.PathLike) or (depth(first) > 0 and not is_one)


def group_labels(
    source: Source, graphs: Mapping[str, NodeSet], reading: Reading
) -> list[tuple[Floats, Groups]]:
    """Return the labels and the groups of each graph that one grouping serves."""
    is_node = node_test(list(graphs.values()))
    parts = group_records(source, is_node, reading).by_graph(list(graphs))
    found = []
    for part, nodes in zip(parts, graphs.values(), strict=True):
        groups = _node_groups(part, nodes, reading)
        numbering = {group: code for code, group in enumerate(dict.fromkeys(groups))}
        codes = np.array([numbering[group] for group in groups])
        unknown = codes == numbering.get(None, -1)
        labels = flatten(codes[:, None] == codes).astype(float)
        labels[flatten(unknown[:, None] | unknown)] = np.nan
        found.append((labels, groups))
    return found


def group_records(source: Source, is_node: Callable[[str], bool], reading: Reading) -> Records:
    """Return any form of a grouping as records."""
    content = source.content
    origin = source.origin
    if is_frame(content) and content.shape[1] == 1:
        content = content.iloc[:, 0]
    if is_instance(content, "pandas", "Series"):
        title = "" if content.index.name is None else "node"
        return Records(origin, [title, "group"], [list(content.index), content.tolist()])
    if isinstance(content, Mapping):
        content = list(content.items())
    elif is_network(content) or not (depth(content) or isinstance(content, Rows)):
        raise InputError(f"Cannot read {origin} as groups. Give the columns node and group.")
    elif is_frame(content) and isinstance(next(iter(content.index), 0), str):
        content = content.reset_index(allow_duplicates=True)
    elif isinstance(content, np.ndarray) and 1 in content.shape:
        content = content.ravel()
    elif isinstance(content, list | tuple) and content and isinstance(content[0], set | frozenset):
        content = [(node, at) for at, members in enumerate(content) for node in members]
    if not isinstance(content, Rows) and depth(content) == 1:
        return Records(origin, [""], [list(content)])
    return to_records(Source(content, origin), ("node", "group"), is_node, reading)


def _columns(records: Records, nodes: NodeSet, reading: Reading) -> tuple[int, int]:
    """Return the columns of nodes and of groups, by their titles or else by their content."""
    node = records.find("node")
    group = records.find("group")
    asked = reading.layout.group_column
    if asked and loose(asked) in map(loose, records.titles):
        group = list(map(loose, records.titles)).index(loose(asked))
        reading.found.add(asked)
    titled = [at for at, title in enumerate(records.titles) if title]
    # R and pandas put row numbers, or the nodes themselves, in a column without a title.
    usable = titled if len(titled) > 1 else list(range(len(records.columns)))
    if node is None:
        is_node = node_test([nodes])
        untitled = [at for at in range(len(records.columns)) if at not in usable]
        matches = {
            at: sum(map(is_node, set(records.names(at))))
            for at in [*usable, *untitled]
            if at != group
        }
        node = max(matches, key=matches.__getitem__)
    others = [at for at in usable if at != node]
    if group is None and len(others) != 1:
        raise InputError(
            f"Cannot tell which column of {records.origin} holds the groups: it has "
            f"{listing(records.titles) if titled else len(records.columns)}. "
            "Name it with --group-column (group_column=), or call two of them node and group."
        )
    return node, others[0] if group is None else group


def _node_groups(records: Records, nodes: NodeSet, reading: Reading) -> Groups:
    origin = records.origin
    if not records.columns or not len(records.columns[0]):
        raise InputError(f"There are no groups in {origin}. Give a row for each node.")
    if records.find("source") is not None and records.find("target") is not None:
        raise InputError(f"{origin} is an edge list. Give it with --edges (in Python, edges=).")
    if len(records.columns) > 2 and len(records.columns[0]) == 1 and not any(records.titles):
        records = replace(records, titles=[""], columns=[[row[0] for row in records.columns]])
    if len(records.columns) == 1:
        if records.find("node") is not None:
            raise InputError(f"{origin} has no column of groups. Give the columns node and group.")
        names: list[str] = []
        values = records.names(0)
        if len(values) + 1 == len(nodes) and records.titles[0] in values:
            values.insert(0, records.titles[0])  # What looked like a header is the first group.
        positions = nodes.in_order(origin, len(values))
    else:
        node, group = _columns(records, nodes, reading)
        if records.delimiter is not None:
            first = nodes.first_number(origin, records.names(node), reading)
            records = records.counted_from(first, [node])
        names = records.names(node)
        values = records.names(group)
        positions = nodes.locate(names, reading, distinct=True)
        matched = np.unique(positions[positions >= 0]).size
        # Numbers that miss a node count from another start, and would shift every group by one.
        shifted = is_numbering(names) and len(names) == len(nodes) > matched
        row_numbers = any(records.titles) or (records.delimiter == " " and not matched)
        if shifted and row_numbers and not records.titles[node]:
            positions = nodes.in_order(origin, len(names))
        elif matched < 2 or (shifted and is_numbering(nodes.listed)):
            raise nodes.unmatched(origin, _strays(names, positions) or names)
    groups: list[str | None] = [None] * len(nodes)
    for at, value in zip(positions, _one_spelling(values, origin, reading), strict=True):
        # Only in a file does text such as NA stand for no group.
        is_missing = not value or (value in NO_NAME and records.delimiter is not None)
        if at < 0 or is_missing:
            continue
        if groups[at] not in (None, value):
            raise InputError(
                f"{origin} has contradictory labels: {quoted(nodes.names[at])} is in both "
                f"{quoted(groups[at])} and {quoted(value)}. Keep one group for each node, or "
                "give overlapping groups as --edges."
            )
        groups[at] = value
    if lacking := [name for name, group in zip(nodes.names, groups, strict=True) if group is None]:
        strays = _strays(names, positions) if names else []
        reading.warn(
            "unlabelled",
            f"{origin} gives no group (or a blank or NA) for {with_near_matches(lacking, strays)}"
            f" of {nodes.origin}, so their pairs are unknown.",
        )
    return tuple(groups)


def _strays(names: Sequence[str], positions: Any) -> list[str]:
    return list(dict.fromkeys(name for name, at in zip(names, positions, strict=True) if at < 0))


def _one_spelling(groups: Sequence[str], origin: str, reading: Reading) -> list[str]:
    """Return the groups with retyped names ("Energy", "ENERGY") merged.

    Short codes are left alone, since there the case often is the difference (Aa, aa).
    """
    first: dict[str, str] = {}
    spelling = {}
    for group in dict.fromkeys(groups):
        key = loose(group).rstrip(".")
        is_code = sum(map(str.isalpha, key)) <= _LONGEST_CODE or group in NO_NAME
        # 1 and 1.0 are one number.
        spelling[group] = group if is_code and not key.isdigit() else first.setdefault(key, group)
        if spelling[group] != group and not is_code:
            reading.warn(
                "group spelling",
                f"{quoted(group)} and {quoted(spelling[group])} in {origin} are taken to be one "
                "group. If they are two, name them more differently.",
            )
    return [spelling[group] for group in groups]


def label_sources(given: Mapping[str, Any], graphs: Sequence[str]) -> tuple[str | None, Any]:
    """Return the kind of labels, and each graph's source of them. Flat labels come as given."""
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) > 1:
        raise InputError(f"Give one kind of labels, not {' and '.join(kinds)}.")
    if not kinds:
        return None, None
    if kinds == ["labels"]:
        return "labels", given["labels"]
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
        if strays.size and not reading.layout.extra_nodes:
            names = [str(grid.names[at]) for at in strays.tolist()]
            raise graphs[0].unmatched(grid.origin, names, may_be_extra=True)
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
    upper = flatten(matrix)
    lower = flatten(matrix.T)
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


def mentioned(kind: str, source: Source, known: Collection[str], reading: Reading) -> set[str]:
    """Return the names in one source of labels, given some that are nodes beyond doubt."""
    # Whatever is wrong with the labels is said when they are read in earnest.
    quiet = Reading(layout=Layout(decimal=reading.layout.decimal))
    names: set[str] = set()
    with suppress(InputError):
        found: Iterable[object]
        if is_network(source.content):
            found = source.content
        elif kind == "adjacency":
            found = square_grid(to_table(source, quiet, square=True), quiet).names or ()
        else:
            read = edge_records if kind == "edges" else group_records
            records = read(source, known.__contains__, quiet)
            columns = records.ends() if kind == "edges" else [records.find("node") or 0]
            found = (name for at in columns for name in records.names(at))
        names.update(map(name_text, found))
    return names
