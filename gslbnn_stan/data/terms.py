"""From the terms of ``adjust=``, and any confounds, to each graph's matrix of regressors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..io.cells import (
    NO_NAME,
    NumberParser,
    blank_codes,
    choose_decimal,
    is_dash,
    with_near_matches,
)
from ..io.reading import Reading, check_shape
from ..support import Floats
from ..support.errors import InputError, counted, listing, quoted
from .confounds import Confounds, read_confounds
from .formula import is_name, model_matrix, title_of, typed, variables
from .graph import Graph
from .rows import PLACE, ROW, observed_rows, row_numbers


def adjusted(graphs: Sequence[Graph], confounds: Any, reading: Reading) -> tuple[Graph, ...]:
    """Return the graphs with the regressors of the layout's terms, whose columns are no nodes."""
    layout = reading.layout
    if confounds is not None:
        tables = read_confounds(confounds, graphs, reading)
        pairs = zip(graphs, tables, strict=True)
        return tuple(_with_matrix(graph, table, reading) for graph, table in pairs)
    # A fit needs no confounds for its own graphs, so it is for the fit to ask for them.
    if layout.has_confounds or not layout.adjust:
        return tuple(graphs)
    return tuple(_with_matrix(graph, None, reading) for graph in graphs)


def _with_matrix(graph: Graph, confounds: Confounds | None, reading: Reading) -> Graph:
    assert graph.signals is not None
    observed = observed_rows(graph)
    columns = _Columns(graph, confounds, reading)
    terms = reading.layout.adjust or tuple(columns.confounds)
    blocks = [_block(term, columns) for term in terms]
    if confounds and columns.used.isdisjoint(confounds.columns):
        raise InputError(
            f"--adjust picks no column of {confounds.origin}, which has "
            f"{listing(confounds.columns)}. Add some to --adjust (adjust=), or leave out "
            "--confounds."
        )
    width = sum(block.shape[1] for block in blocks)
    check_shape(f"The matrix of regressors of {quoted(graph.name)}", (len(observed), width))
    matrix = np.hstack(blocks)
    lacking = np.isnan(matrix).any(axis=1)
    # Columns that are constant, as in one graph of several, use up no rows.
    varying = int(np.count_nonzero(np.fmax.reduce(matrix) > np.fmin.reduce(matrix)))
    _check_room("All the terms together", varying, int(np.count_nonzero(~lacking)), graph)
    if lacking.any():
        holed = [term for term, block in zip(terms, blocks, strict=True) if np.isnan(block).any()]
        reading.note(
            "regressors",
            f"Left out of the fit of {quoted(graph.name)}, for want of a value of "
            f"{listing(holed)}: {counted(int(lacking.sum()), 'row')} of {len(observed):,}.",
        )
    regressors = np.full((len(graph.signals), width), np.nan)
    regressors[observed] = matrix
    return replace(graph, regressors=regressors)


def _check_room(what: str, width: int, rows: int, graph: Graph) -> None:
    """Refuse so many columns that, with the intercept, they would leave nothing to correlate."""
    if width + 2 >= rows:
        raise InputError(
            f"{what} would take {counted(width, 'column')} for the {counted(rows, 'complete row')} "
            f"of {quoted(graph.name)}, which leaves nothing of the signals. Pick fewer terms with "
            "--adjust (adjust=), and no id or other factor with a level for each row."
        )


class _Columns:
    """What one graph's terms may name: its confounds, its table's other columns, and ``row``."""

    def __init__(self, graph: Graph, confounds: Confounds | None, reading: Reading) -> None:
        self.graph = graph
        self.confounds: Mapping[str, np.ndarray] = confounds.columns if confounds else {}
        described = [title for title in graph.rows if title not in (ROW, PLACE)]
        self.titles = [*self.confounds, *described]
        self.used: set[str] = set()
        self._observed = observed_rows(graph)
        self._where = quoted(graph.name) + (f" or {confounds.origin}" if confounds else "")
        self._missing = reading.layout.missing

    def get(self, name: str) -> Any:
        """Return numbers or a Categorical for the observed rows, with NaN where it is missing."""
        title = title_of(name, self.titles)
        if title is None and name == "row":
            return row_numbers(self.graph).astype(float)
        if title is None:
            raise self._absent(name)
        self.used.add(title)
        if title in self.confounds:
            column = self.confounds[title]
        else:
            column = self.graph.rows[title][self._observed]
        return column if column.dtype.kind == "f" else _from_text(title, column, self._missing)

    def _absent(self, name: str) -> InputError:
        if title_of(name, self.graph.dropped):
            return InputError(
                f"The column {quoted(name)} of {self._where} was not kept when it was read. Name "
                "it there, with GraphData.from_signals(adjust=)."
            )
        known = [*self.titles, *map(str, self.graph.nodes), "row"]
        return InputError(
            f"There is no column {with_near_matches([name], known)} to adjust for in "
            f"{self._where}. Add it to the table, or give its table with --confounds. To adjust "
            "for other terms, fit with another --adjust (adjust=)."
        )


def _from_text(title: str, column: np.ndarray, missing: Sequence[str]) -> Any:
    """Return cells as numbers, or as levels with one spelling for those that differ in case."""
    import pandas as pd

    counts = Counter(column.tolist())
    decimal = choose_decimal([list(counts)], f"column {quoted(title)}", None, Reading())
    numbers, unread = NumberParser(decimal, missing).column(column.tolist())
    if not unread:
        return blank_codes(numbers, missing)
    # In a column of words, "none" is a level.
    codes = {code.casefold() for code in missing}
    absent = [
        cell for cell in counts if cell in NO_NAME or is_dash(cell) or cell.casefold() in codes
    ]
    known = ~np.isin(column, absent)
    usual = {cell.casefold(): cell for cell, _ in reversed(counts.most_common())}
    values = typed(title, [usual[cell.casefold()] for cell in column[known].tolist()])
    return pd.Series(values, np.flatnonzero(known)).reindex(range(len(column))).array


def _block(term: str, columns: _Columns) -> Floats:
    """Return one term's columns, with NaN in the rows that lack any of its values."""
    import pandas as pd

    graph = columns.graph
    is_plain = is_name(term, columns.titles)
    names = [term] if is_plain else variables(term)
    if not names:
        raise InputError(f"The term {quoted(term)} names no column. Correct --adjust (adjust=).")
    frame = pd.DataFrame({name: columns.get(name) for name in names})
    complete = frame.notna().all(axis=1).to_numpy()
    if not complete.any():
        raise InputError(
            f"The term {quoted(term)} has no value in any row of {quoted(graph.name)}. Complete "
            "it, or pick other terms with --adjust (adjust=)."
        )
    frame = frame[complete].reset_index(drop=True)
    if (frame.iloc[0] == frame).all(axis=None):
        # The intercept holds it already, and a spline of one value could not be made.
        values = np.zeros((len(frame), 1))
    elif is_plain and frame[term].dtype.kind == "f":
        values = frame.to_numpy()
    elif is_plain:
        values = _expanded(term, "x", frame.set_axis(["x"], axis=1), graph)
    else:
        values = _expanded(term, term, frame, graph)
    if not np.isfinite(values).all():
        raise InputError(
            f"The term {quoted(term)} is not finite in every row of {quoted(graph.name)}. Change "
            "it, or leave those cells blank."
        )
    block = np.full((len(complete), values.shape[1]), np.nan)
    block[complete] = values
    return block


def _expanded(term: str, formula: str, frame: Any, graph: Graph) -> Floats:
    """Return a formula's columns for complete rows. Too many are refused in advance."""

    def check_width(width: int) -> None:
        _check_room(f"The term {quoted(term)}", width, len(frame), graph)
        check_shape(f"The matrix of the term {quoted(term)}", (len(frame), width))

    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
        check_width(len(frame[name].cat.categories) - 1)
    names, matrix = model_matrix(formula, frame, lambda levels: check_width(levels - 1))
    check_width(len(names))
    return matrix.toarray().astype(float, copy=False) if names else np.zeros((len(frame), 1))
