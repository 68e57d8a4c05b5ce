"""From a formula and what is known of the subjects to a design matrix."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.formula import model_matrix, typed, variables
from ..data.graph_data import GraphData
from ..data.subjects import column_of
from ..io.cells import loose
from ..support import Floats
from ..support.errors import InputError, quoted

_RANDOM = re.compile(r"\+?\s*\(\s*1\s*\|\s*`?([^()`|]*?)`?\s*\)")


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
    """Return the model matrix without its intercept."""
    import pandas as pd

    frame = pd.DataFrame(index=range(len(graphs)))
    for name in variables(fixed):
        frame[name] = typed(name, column_of(table, name, graphs))
        if frame[name].dtype == "category" and frame[name].nunique() < 2:
            raise InputError(
                f"The column {quoted(name)} has only one level. Correct it, or leave it out."
            )
    names, matrix = model_matrix(fixed, frame)
    return dict(zip(names, matrix.toarray().T, strict=True))
