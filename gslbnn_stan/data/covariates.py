"""The user's own pair covariates, from matrices, flat vectors, or tables of pairs or graphs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, islice
from typing import Any

import numpy as np

from ..io.cells import any_number, check_unique, is_value, name_text, with_near_matches
from ..io.formats import load, stem
from ..io.reading import Reading
from ..io.records import Records, graph_table, has_titles, to_records
from ..io.sources import (
    Source,
    assign,
    deeper_than,
    depth,
    is_frame,
    is_instance,
    is_path,
    to_floats,
    to_table,
)
from ..io.text import Rows
from ..support import Floats
from ..support.errors import InputError, listing, quoted
from .checks import NodeSet, check_finite, symmetric_pairs
from .columns import square_grid
from .edge_lists import locate_pairs, node_test
from .graph import pair_count
from .labels import flat_vectors, grid_positions, in_node_order

Graphs = Mapping[str, NodeSet]
_ENDS = ("source", "target")


def read_covariates(given: Any, graphs: Graphs, reading: Reading) -> list[dict[str, Floats]]:
    """Return each graph's covariates, flattened."""
    found = [] if given is None else list(_covariates(given, graphs, reading))
    check_unique("The input", "covariate", [name for name, _ in found])
    return [{name: vectors[at] for name, vectors in found} for at in range(len(graphs))]


def _covariates(given: Any, graphs: Graphs, reading: Reading) -> Iterator[tuple[str, list[Floats]]]:
    if isinstance(given, list | tuple):
        for item in given:
            yield from _covariates(item, graphs, reading)
    elif isinstance(given, Mapping):
        for key, value in given.items():
            yield name_text(key), _one_covariate(name_text(key), value, graphs, reading)
    elif table := _pair_table(given, graphs, reading):
        yield from _table_covariates(table, graphs, reading).items()
    elif table := graph_table(given, reading):
        yield from _graph_covariates(table, graphs, reading)
    elif is_path(given):
        yield stem(given), _one_covariate(stem(given), given, graphs, reading)
    else:
        raise InputError(
            "Covariates need names: give a dict such as {'distance': matrix}, or a table with "
            "the columns source and target and one more for each covariate."
        )


def _graph_covariates(
    table: Records, graphs: Graphs, reading: Reading
) -> Iterator[tuple[str, list[Floats]]]:
    """Yield each column's value for all of a graph's pairs. Text is dummy-coded."""
    rows = table.by_graph(list(graphs))
    if any(len(column) != 1 for row in rows for column in row.columns):
        raise InputError(f"{table.origin} has several rows for one graph. Keep one for each.")
    for at, title in enumerate(rows[0].titles):
        column = replace(table, titles=[title], columns=[[row.columns[at][0] for row in rows]])
        cells = column.names(0)
        is_missing = [any_number(cell) is not None and not is_value(cell) for cell in cells]
        if lacking := list(compress(graphs, is_missing)):
            raise InputError(f"{table.origin} has no {title} for {listing(lacking)}. Fill it in.")
        found = {f"{title}={level}": np.array(cells) == level for level in sorted(set(cells))[1:]}
        if any(map(is_value, cells)):
            found = {title: column.numbers(0, reading)}
        if title:
            for name, values in found.items():
                yield name, _repeated(values, graphs)


def _repeated(values: Floats, graphs: Graphs) -> list[Floats]:
    sizes = (pair_count(len(nodes)) for nodes in graphs.values())
    return [np.full(size, float(value)) for size, value in zip(sizes, values, strict=True)]


def _pair_table(given: Any, graphs: Graphs, reading: Reading) -> Records | None:
    content = load(given) if is_path(given) else given
    if isinstance(content, Rows):
        heads = [cells for _, cells in islice(content, 20)]
    elif is_frame(content):
        heads = [[str(title) for title in [*content.index.names, *content.columns]]]
    else:
        return None
    if not any(has_titles(cells, _ENDS) for cells in heads):
        return None
    source = Source(content, str(given) if is_path(given) else "the table of covariates")
    return to_records(source, _ENDS, node_test(list(graphs.values())), reading)


def _one_covariate(name: str, given: Any, graphs: Graphs, reading: Reading) -> list[Floats]:
    what = f"covariate {quoted(name)}"
    if table := _pair_table(given, graphs, reading):
        columns = _table_covariates(table, graphs, reading)
        if name not in columns and len(columns) > 1:
            raise InputError(
                f"{table.origin} has no column {quoted(name)}, but {listing(columns)}. Name one "
                "of those, or give the table without a name to use them all."
            )
        return columns.get(name) or next(iter(columns.values()))
    if isinstance(given, Mapping) or is_instance(given, "pandas", "Series"):
        by_name = {name_text(key): value for key, value in given.items()}
        if (
            set(graphs) <= set(by_name)
            and not any(map(depth, by_name.values()))
            and not is_path(by_name[next(iter(graphs))])
        ):
            given = _repeated(to_floats([by_name[graph] for graph in graphs], what), graphs)
    pairs = {pair_count(len(nodes)) for nodes in graphs.values()}
    one_each = depth(given) == 1 and len(given) == len(graphs) and not is_path(next(iter(given)))
    if one_each and len(given) not in pairs:
        given = _repeated(to_floats(given, what), graphs)
    if _is_flat(given, graphs):
        vectors = flat_vectors(given, f"values of {what}", graphs, reading)
        for vector, nodes in zip(vectors, graphs.values(), strict=True):
            check_finite(vector, nodes, "value", f"The {what}")
        return vectors
    sources = assign(given, what, list(graphs), deeper_than(2))
    grids = {s: square_grid(to_table(s, reading, square=True), reading) for s in set(sources)}
    vectors = []
    for source, nodes in zip(sources, graphs.values(), strict=True):
        grid = grids[source]
        positions = grid_positions(grid, nodes, reading)
        if lacking := [nodes.names[at] for at in np.setdiff1d(np.arange(len(nodes)), positions)]:
            raise InputError(
                f"There is no row for {with_near_matches(lacking, grid.names or ())} in "
                f"{grid.origin}. A covariate needs a value for every pair of nodes."
            )
        matrix = in_node_order(grid.values, positions, len(nodes))
        vectors.append(symmetric_pairs(matrix, nodes, "value", grid.origin))
    return vectors


def _is_flat(given: Any, graphs: Graphs) -> bool:
    if is_path(given):
        given = load(given)
        if isinstance(given, Rows):
            return all(len(cells) == 1 for _, cells in islice(given, 20))
    items = list(given.values()) if isinstance(given, Mapping) else given
    if isinstance(items, list | tuple) and items and is_path(items[0]):
        return _is_flat(items[0], graphs)
    if depth(items) != 2 or is_frame(items):
        return depth(items) == 1
    if isinstance(given, Mapping):
        return True
    if hasattr(items, "shape"):
        shape = items.shape
    else:
        shape = (len(items), *{len(row) if depth(row) else 0 for row in items})
    if len(shape) == 2 and shape[0] == shape[1]:
        # Square: a matrix, unless only one row of pairs per graph fits.
        sizes = {count for nodes in graphs.values() for count in (len(nodes), len(nodes.listed))}
        return shape[0] == len(graphs) and shape[0] not in sizes
    return True


def _table_covariates(table: Records, graphs: Graphs, reading: Reading) -> dict[str, list[Floats]]:
    found: dict[str, list[Floats]] = {}
    for part, nodes in zip(table.by_graph(list(graphs)), graphs.values(), strict=True):
        columns = [at for at, title in enumerate(part.titles) if title and at not in part.ends()]
        if not columns:
            raise InputError(f"{table.origin} has no covariate. Add a column of numbers.")
        check_unique(table.origin, "covariate", [part.titles[at] for at in columns])
        rows, pairs, _ = locate_pairs(part, nodes, reading)
        if not rows.size:
            raise nodes.unmatched(table.origin, list(dict.fromkeys(part.names(part.ends()[0]))))
        for at in columns:
            where = f"Covariate {quoted(part.titles[at])} in {table.origin}"
            values = part.numbers(at, reading)[rows]
            vector = np.full(pair_count(len(nodes)), np.nan)
            vector[pairs] = values
            check_finite(vector, nodes, "value", where)
            clashes = ~np.isclose(vector[pairs], values, rtol=1e-6, atol=0)
            if clashes.any():
                raise InputError(
                    f"{where} has two values for {nodes.pair(pairs[clashes][0])}. Direction is "
                    "ignored: keep one, or add a graph column if they are for different graphs."
                )
            found.setdefault(part.titles[at], []).append(vector)
    return found
