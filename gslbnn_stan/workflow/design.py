"""From a formula and what is known of the subjects to a design matrix."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.graph_data import GraphData
from ..data.subjects import column_of
from ..io.cells import any_number, is_value, loose
from ..support import Floats
from ..support.errors import InputError, listing, quoted

_RANDOM = re.compile(r"\+?\s*\(\s*1\s*\|\s*`?([^()`|]*?)`?\s*\)")
_FUNCTIONS = {"C", "I", "center", "scale", "log", "poly", "bs", "Treatment"}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)
_SYNTAX = (*_ARITHMETIC, ast.Expression, ast.Constant, ast.Name, ast.Load, ast.keyword)


@dataclass(frozen=True)
class Design:
    """A regression over graphs.

    Attributes
    ----------
    terms : list of str
        The names of the columns after the intercept.
    matrix : ndarray
        The intercept, and those columns less their means, as (graphs, 1 + terms).
    same : ndarray or None
        Whether two graphs are of the same person, as (graphs, graphs).
    paired_by : str or None
        The column that tells which rows of different graphs are of the same person.
    """

    terms: list[str]
    matrix: Floats
    same: np.ndarray | None = None
    paired_by: str | None = None

    @classmethod
    def of(cls, columns: Mapping[str, Any], graphs: int) -> Design:
        """Take columns by name, or refuse any whose effect cannot be estimated."""
        matrix = np.ones((graphs, 1))
        for name, column in columns.items():
            values = np.asarray(column, dtype=float)
            if not np.isfinite(values).all():
                raise InputError(f"The term {name} is not finite for every graph. Change it.")
            matrix = np.column_stack([matrix, values - values.mean()])
            if not is_estimable(matrix):
                raise InputError(
                    f"The effect of {name} cannot be estimated: over these {graphs:,} graphs it is "
                    "constant, or follows from the terms before it. Leave a term out."
                )
        return cls(list(columns), matrix)

    @classmethod
    def from_formula(cls, formula: str, table: Mapping[str, list[str]], data: GraphData) -> Design:
        """Read a formula such as ``~ arm * age + (1|person)``."""
        response, _, right = str(formula).rpartition("~")
        people, fixed = _RANDOM.findall(right), _RANDOM.sub("", right).strip().lstrip("+")
        if response.strip() or "|" in fixed or len(people) > 1:
            raise InputError(
                f"Cannot read the formula {quoted(formula)}. Write it as '~ arm * age + (1|person)'"
                ": nothing before the ~, and at most one term (1|COLUMN)."
            )
        names = [graph.name for graph in data]
        design = cls.of(_columns(fixed, table, names), len(data))
        if not design.terms:
            raise InputError(f"The formula {quoted(formula)} has no term to test. Add a column.")
        if not people:
            return design
        of_rows = [title for title in data.graphs[0].rows if loose(title) == loose(people[0])]
        if of_rows and loose(people[0]) not in map(loose, table):
            return replace(design, paired_by=of_rows[0])
        person = np.array(column_of(table, people[0], names))
        return replace(design, same=person[:, None] == person)


def is_estimable(matrix: Floats) -> bool:
    """Tell whether no column follows from the others, whatever their units."""
    scaled = matrix / np.maximum(np.abs(matrix).max(axis=0, initial=0), 1e-12)
    return len(matrix) >= matrix.shape[1] and np.linalg.matrix_rank(scaled, 1e-8) == matrix.shape[1]


def _columns(fixed: str, table: Mapping[str, list[str]], graphs: list[str]) -> dict[str, Any]:
    """Return the model matrix without its intercept. The table's cells are only ever data."""
    import pandas as pd
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        parsed: Any = Formula(fixed or "1")
        if "1" not in map(str, parsed):
            raise InputError("The formula needs its intercept. Leave out the 0 or the -1.")
        frame = pd.DataFrame(index=range(len(graphs)))
        for factor in (factor for term in parsed for factor in term.factors):
            kind = factor.eval_method.value
            for name in (
                _variables(factor.expr) if kind == "python" else [factor.expr] * (kind == "lookup")
            ):
                frame[name] = _typed(name, column_of(table, name, graphs))
        with np.errstate(all="ignore"):
            matrix = parsed.get_model_matrix(frame, context={}, na_action="ignore")
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"Cannot use the formula: {str(error).splitlines()[0]}") from None
    return {name: matrix[name] for name in matrix.columns[1:]}


def _variables(expression: str) -> list[str]:
    """Return the columns in a computed term, which may use only arithmetic and our functions."""
    quoted_names = re.findall(r"`([^`]*)`", expression)
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]*`", "0", expression), mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    if not all(isinstance(node, (*_SYNTAX, ast.Call)) for node in nodes) or not all(
        isinstance(function, ast.Name) and function.id in _FUNCTIONS for function in called
    ):
        raise InputError(
            f"The term {quoted(expression)} is not allowed. A formula may use arithmetic, and "
            f"{', '.join(sorted(_FUNCTIONS))}. Put a name with dots or spaces in `backticks`."
        )
    return quoted_names + [n.id for n in nodes if isinstance(n, ast.Name) and n not in called]


def _typed(name: str, cells: list[str]) -> Any:
    """Return numbers as numbers, and text as levels in the order of their names."""
    import pandas as pd

    numbers = [any_number(cell) for cell in cells]
    words = [cell for cell, number in zip(cells, numbers, strict=True) if number is None]
    if not words and not np.isnan(np.array(numbers, float)).any():
        return numbers
    if len(set(cells)) < 2 or (len(set(cells) - set(words)) > 2 and 2 * len(words) < len(cells)):
        odd = words or [cell for cell in cells if not is_value(cell)]
        problem = (
            "has only one level"
            if len(set(cells)) < 2
            else f"has {listing(odd, 2)} among its numbers"
        )
        raise InputError(f"The column {quoted(name)} {problem}. Correct it, or leave it out.")
    # Formulaic would silently drop a level whose name starts with two underscores.
    return pd.Categorical([re.sub("^__", " __", cell) for cell in cells])
