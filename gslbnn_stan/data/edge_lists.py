"""Labels from lists of pairs and from networkx graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..io.cells import is_value, name_text
from ..io.reading import Reading
from ..io.records import Records, title_key, to_records
from ..io.sources import Source, deeper_than, is_network
from ..io.text import Rows
from ..support import Floats, Ints
from ..support.errors import InputError, counted, listing, quoted
from .checks import UNKNOWN, NodeSet
from .graph import pair_count, pair_index

_BOTH_VALUES = ({"0", "1"}, {"0.0", "1.0"}, {"false", "true"}, {"no", "yes"}, {"-1", "1"})


def holds_several_edge_lists(given: Any) -> bool:
    """Tell a collection of edge lists from a single one."""
    if isinstance(given, list | tuple) and given and isinstance(given[0], list) and not given[0]:
        return True
    # networkx's G.edges is a mapping too, but from pairs.
    return not type(given).__module__.startswith("networkx") and deeper_than(2)(given)


def edge_labels(
    source: Source, graphs: Mapping[str, NodeSet], reading: Reading, *, as_adjacency: bool = False
) -> list[Floats]:
    """Return the labels of each graph that one edge list serves."""
    node_sets = list(graphs.values())
    is_node = node_test(node_sets)
    mentioned: dict[str, None] = {}
    if is_network(source.content):
        names = _network_names(source.content, is_node)
        records = _network_records(source, names, as_adjacency, reading)
        mentioned = dict.fromkeys(filter(None, names.values()))
    else:
        records = edge_records(source, is_node, reading)
    if source.from_file and len(records.columns) > 1:
        ends = records.ends()
        _refuse_matrix(records)
        listed = {*mentioned, *records.names(ends[0]), *records.names(ends[1])}
        largest = max(node_sets, key=len)
        if first := largest.first_number(source.origin, listed, reading):
            records = records.counted_from(first, ends)
            mentioned = {}
    parts = records.by_graph(list(graphs))
    for part in dict.fromkeys(parts):
        for at in part.ends():
            end = part.names(at)
            mentioned.update(dict.fromkeys(end))
            if "" in mentioned:
                raise InputError(
                    f"Pair number {end.index('') + 1} in {source.origin} lacks its source or "
                    "target. Complete it or remove it."
                )
    if source.from_file and not mentioned:
        reading.warn("no edges", f"{source.origin} lists no pairs.")
    if strays := [name for name in mentioned if not is_node(name)]:
        _refuse_matrix(records)
        if not reading.layout.extra_nodes or len(strays) == len(mentioned):
            raise node_sets[0].unmatched(source.origin, strays, len(strays) < len(mentioned))
        reading.note("extra", f"Ignored in {source.origin}, as not nodes: {listing(strays)}.")
    return [_labels(part, nodes, reading) for part, nodes in zip(parts, node_sets, strict=True)]


def edge_records(source: Source, is_node: Callable[[str], bool], reading: Reading) -> Records:
    """Return a list of pairs as records, also from Cytoscape's "source kind target..." (SIF)."""

    def words(cells: list[str]) -> list[str]:
        split = cells if cells[1:] else cells[0].split("\t" if has_tabs else None)
        return [name_text(word) for word in split if word]

    if isinstance(source.content, Rows):
        # With tabs, names may have spaces. A line with one name is an isolated node.
        lines = source.content.head(50)
        has_tabs = source.content.delimiter == "\t" or any("\t" in row[0] for _, row in lines)
        split = (words(cells) for _, cells in lines)
        sample = [row for row in split if len(row) > 1]
        kinds = {row[1] for row in sample}
        is_sif = sample and all(len(row) > 2 for row in sample) and is_node(sample[0][0])
        if is_sif and is_node(sample[0][2]) and not any(is_node(k) or is_value(k) for k in kinds):
            rows = (words(cells) for _, cells in source.content)
            pairs = [(row[0], target) for row in rows for target in row[2:]]
            return Records(source.origin, ["source", "target"], list(zip(*pairs, strict=True)))
    return to_records(source, ("source", "target"), is_node, reading)


def node_test(graphs: Sequence[NodeSet]) -> Callable[[str], bool]:
    """Return a test of whether a name is a node of any of the graphs."""
    distinct = list({nodes.listed: nodes for nodes in graphs}.values())
    return lambda name: any(nodes.position(name) != UNKNOWN for nodes in distinct)


def locate_pairs(records: Records, nodes: NodeSet, reading: Reading) -> tuple[Ints, Ints, int]:
    """Return the rows that hold a pair of these nodes, those pairs, and the count of loops."""
    first, second = (nodes.locate(records.names(at), reading) for at in records.ends())
    present = (first >= 0) & (second >= 0)
    rows = np.flatnonzero(present & (first != second))
    loops = np.count_nonzero(present) - rows.size
    return rows, pair_index(first[rows], second[rows], len(nodes)), int(loops)


def _labels(records: Records, nodes: NodeSet, reading: Reading) -> Floats:
    rows, pairs, loops = locate_pairs(records, nodes, reading)
    at = _label_column(records, reading)
    if loops:
        reading.note("loops", f"Ignored {counted(loops, 'self-loop')} in {records.origin}.")
    if at is None:
        labels = np.zeros(pair_count(len(nodes)))
        labels[pairs] = 1
        return labels
    values = records.numbers(at, reading)[rows]
    known = ~np.isnan(values)
    rows = rows[known]
    pairs = pairs[known]
    values = values[known]
    other = (values != 0) & (values != 1)
    if other.any():
        raise InputError(
            f"{records.origin} labels {nodes.pair(pairs[other][0])} with {values[other][0]:g}, but "
            "a label is 1 (edge), 0 (none) or blank. If the edges are weighted, keep those that "
            "count and only the columns source and target."
        )
    labels = np.full(pair_count(len(nodes)), np.nan)
    labels[pairs] = values
    if (labels[pairs] != values).any() and _lists_both_ways(records, rows, pairs):
        reading.note("directed", f"{records.origin} is directed; a link either way is an edge.")
        labels[pairs[values == 1]] = 1
    elif (clashes := labels[pairs] != values).any():
        raise InputError(
            f"{records.origin} has contradictory labels: {nodes.pair(pairs[clashes][0])} is both "
            "0 and 1. Direction is ignored, so keep one label for each pair, or list only edges."
        )
    return labels


def _lists_both_ways(records: Records, rows: Ints, pairs: Ints) -> bool:
    """Tell a directed gold standard, with a row for each direction, from a slip in a list."""
    first, second = (records.names(at) for at in records.ends())
    arrows = {(first[row], second[row]) for row in rows}
    counts = np.bincount(pairs)
    # Only some nodes may be sources, as transcription factors are. Those have both rows.
    sources = {source for source, _ in arrows}
    among = [(target, source) in arrows for source, target in arrows if target in sources]
    return bool(len(arrows) == len(rows) and np.sum(counts == 2) > 1 and np.mean(among) > 0.8)


def _label_column(records: Records, reading: Reading) -> int | None:
    label = records.find("label")
    ends = records.ends()
    if not any(records.titles):
        _refuse_matrix(records)
        return 2 if len(records.columns) == 3 else None
    if label is not None and set(records.names(label)) == {""}:
        label = None
    extra = [at for at, title in enumerate(records.titles) if title and at not in (*ends, label)]
    for at in extra if label is None else ():
        values = {name.lower() for name in records.names(at)}
        key = title_key(records.titles[at])
        absent = key == "weight" and not records.numbers(at, reading).all()
        if values - {""} in _BOTH_VALUES or absent or key == "probability":
            raise InputError(
                f"Column {quoted(records.titles[at])} of {records.origin} seems to say which "
                "pairs are edges. Make it a column 'label' of 0 and 1, or remove it if every "
                "listed pair is an edge."
            )
    if extra:
        ignored = listing(records.titles[at] for at in extra)
        reading.note("edge columns", f"Ignored in {records.origin}: {ignored}.")
    return label


def _refuse_matrix(records: Records) -> None:
    width = len(records.columns)
    rows = len(records.columns[0])
    if not any(records.titles) and width > 3:
        raise InputError(
            f"{records.origin} has {counted(rows, 'row')} of {width:,} cells, but an edge list "
            "has source, target and perhaps label. Transpose it or add a header; a matrix goes "
            "under --adjacency."
        )


def _network_names(network: Any, is_node: Callable[[str], bool]) -> dict[Any, str]:
    """Return the nodes' names: their ids, or the attribute where igraph and Gephi keep them."""
    namings = [{node: name_text(node) for node in network}]
    for attribute in ("name", "label"):
        names = {node: name_text(value) for node, value in network.nodes(data=attribute)}
        if len(set(names.values()) - {""}) == len(names):
            namings.append(names)
    return max(namings, key=lambda names: sum(map(is_node, names.values())))


def _network_records(
    source: Source, names: Mapping[Any, str], as_adjacency: bool, reading: Reading
) -> Records:
    network = source.content
    origin = source.origin
    edges = list(network.edges(data=True))
    if any("probability" in data for *_, data in edges):
        raise InputError(f"{origin} holds predictions. Keep only the true edges, as labels.")
    weighted = [(u, v) for u, v, data in edges if u != v and data.get("weight", 1) not in (0, 1)]
    one_way = [(u, v) for u, v, _ in edges if not network.has_edge(v, u)]
    for found, kind in ((weighted, "weighted"), (one_way, "asymmetric (directed)")):
        if found and as_adjacency:
            raise InputError(
                f"The adjacency in {origin} is {kind}, as at ({listing(found[0])}). To count "
                "each of its links as an edge, give it with --edges (in Python, edges=)."
            )
        if found:
            reading.note(kind, f"The graph in {origin} is {kind}; each link counts as an edge.")
    labelled = bool(edges) and all(data.get("label") in (0, 1) for *_, data in edges)
    if not labelled:
        edges = [edge for edge in edges if edge[2].get("weight", 1) != 0]
    columns: list[Sequence[Any]] = [[names[edge[end]] for edge in edges] for end in (0, 1)]
    if labelled:
        columns.append([data["label"] for *_, data in edges])
    return Records(origin, ["source", "target", "label"][: len(columns)], columns)
