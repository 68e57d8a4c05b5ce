"""Labels from groups: an edge joins every two nodes of one group."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..graphs.names import NodeSet, is_numbering, loose, with_near_matches
from ..graphs.pairs import Floats, flatten
from ..graphs.reading import Reading, listing, quoted
from ..support.errors import InputError
from .edge_lists import node_test
from .readers.rows import Rows
from .records import Records, to_records
from .sources import Source, depth, is_frame, is_instance, is_network, is_sparse

Groups = tuple[str | None, ...]

_NO_GROUP = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"}
_LONGEST_CODE = 2


def holds_several_groupings(given: Any) -> bool:
    """Tell a collection of groupings from a single one."""
    if (
        is_frame(given)
        or is_network(given)
        or is_sparse(given)
        or not depth(given)
        or not len(given)
    ):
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
    content, origin = source.content, source.origin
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


def _columns(records: Records, nodes: NodeSet) -> tuple[int, int]:
    """Return the columns of nodes and of groups, by their titles or else by their content."""
    node, group = records.find("node"), records.find("group")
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
            "Call two of them node and group."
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
        node, group = _columns(records, nodes)
        names, values = records.names(node), records.names(group)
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
        if at < 0 or (value in _NO_GROUP and (records.delimiter is not None or not value)):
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
        is_code = sum(map(str.isalpha, key)) <= _LONGEST_CODE or group in _NO_GROUP
        # 1 and 1.0 are one number.
        spelling[group] = group if is_code and not key.isdigit() else first.setdefault(key, group)
        if spelling[group] != group and not is_code:
            reading.warn(
                "group spelling",
                f"{quoted(group)} and {quoted(spelling[group])} in {origin} are taken to be one "
                "group. If they are two, name them more differently.",
            )
    return [spelling[group] for group in groups]
