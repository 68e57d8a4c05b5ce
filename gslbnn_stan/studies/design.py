"""From a formula and what is known of the subjects to a design matrix."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..data.formula import as_factor, centred, model_matrix, typed, variables
from ..data.graph_data import GraphData
from ..data.subjects import column_of
from ..io.cells import loose, name_text
from ..support import Floats, Ints
from ..support.errors import InputError, listing, note, quoted

_RANDOM = re.compile(r"\+?\s*\(\s*1\s*\|\s*`?([^()`|]*?)`?\s*\)")
_FORCED_FACTOR = re.compile(r"\bC\(\s*`?([^(),`]*?)`?\s*[,)]")
Table = Mapping[str, list[str]]


@dataclass(frozen=True)
class Level:
    """One level of a factor: its graphs, and its row of the design at the other terms' means."""

    factor: str
    name: str
    members: Ints
    row: Floats


@dataclass(frozen=True)
class Design:
    """A regression over graphs.

    Attributes
    ----------
    terms : list of str
        The names of the columns after the intercept.
    matrix : ndarray
        The intercept and those columns, as (graphs, 1 + terms).
    person : ndarray
        Each graph's person, numbered from 0. Without ``(1|person)`` each has its own.
    levels : list of Level
    paired_by : str or None
        The column that tells which rows of different graphs are of the same person.
    is_chosen : bool
        Whether the data themselves chose the terms, so that no permutation can test them.
    """

    terms: list[str]
    matrix: Floats
    person: Ints
    levels: list[Level] = field(default_factory=list)
    paired_by: str | None = None
    is_chosen: bool = False

    @property
    def has_samples(self) -> bool:
        """Whether the graphs are samples of people, and not subjects who vary in themselves."""
        return self.paired_by is not None or len(self.matrix) == self.matrix.shape[1]

    @property
    def cells(self) -> Ints:
        """Each graph's combination of levels, numbered from 0."""
        members = np.zeros((len(self.matrix), 1 + len(self.levels)), dtype=bool)
        for column, level in enumerate(self.levels):
            members[level.members, column] = True
        return np.unique(members, axis=0, return_inverse=True)[1].ravel()

    @classmethod
    def of(cls, columns: Mapping[str, Any], graphs: int) -> Design:
        """Take columns by name, or refuse any whose effect cannot be estimated."""
        matrix = np.ones((graphs, 1))
        for name, column in columns.items():
            if not np.isfinite(column).all():
                raise InputError(f"The term {name} is not finite for every graph. Change it.")
            matrix = np.column_stack([matrix, column])
            if np.linalg.matrix_rank(standardised(matrix)[0], 1e-8) < matrix.shape[1]:
                raise InputError(
                    f"The effect of {name} cannot be estimated: over these {graphs:,} graphs it is "
                    "constant, or follows from the terms before it. Leave a term out."
                )
        return cls(list(columns), matrix, np.arange(graphs))

    @classmethod
    def of_stretches(cls, starts: Mapping[int, str], graphs: int) -> Design:
        """Give each change a term. `starts` has the first row of each stretch, by its window."""
        order = np.arange(graphs)
        steps = {f"change[row {row}]": order >= at for at, row in starts.items() if at}
        design = cls.of(steps, graphs)
        stretches = np.split(order, list(starts)[1:]) if steps else []
        levels = [
            Level("stretch", f"from row {starts[own[0]]}", own, design.matrix[own[0]])
            for own in stretches
        ]
        return replace(design, levels=levels, is_chosen=True)

    @classmethod
    def of_contrast(cls, column: str, table: Table, data: GraphData) -> Design:
        """Compare the two levels of a column."""
        values = as_factor(column_of(table, column, [graph.name for graph in data]))
        names = list(values.categories)
        if len(names) != 2:
            raise InputError(
                f"A contrast needs two levels, and {quoted(column)} has {len(names)}: "
                f"{listing(names)}. Choose another column, or give only two groups' graphs."
            )
        levels = [
            Level(column, name, np.flatnonzero(values.codes == code), np.array([1.0, code]))
            for code, name in enumerate(names)
        ]
        for level in levels:
            if len(level.members) < 2:
                raise InputError(
                    f"The group {quoted(level.name)} has one subject. Each needs at least two. To "
                    f"compare two samples of people, give --formula '~ {column}'."
                )
        design = cls.of({f"{column}[T.{names[1]}]": values.codes}, len(data))
        return replace(design, levels=levels)

    @classmethod
    def from_formula(cls, formula: str, table: Table, data: GraphData) -> Design:
        """Read a formula such as ``~ arm * age + (1|person)``."""
        response, _, right = str(formula).rpartition("~")
        people = _RANDOM.findall(right)
        fixed = _RANDOM.sub("", right).strip().lstrip("+")
        if response.strip() or "|" in fixed or len(people) > 1:
            raise InputError(
                f"Cannot read the formula {quoted(formula)}. Write it as '~ arm * age + (1|person)'"
                ": nothing before the ~, and at most one term (1|COLUMN)."
            )
        names = [graph.name for graph in data]
        design = _fixed_design(fixed, _frame(fixed, table, names))
        if not design.terms:
            raise InputError(f"The formula {quoted(formula)} has no term to test. Add a column.")
        if not people:
            return design
        of_rows = [title for title in data.graphs[0].rows if loose(title) == loose(people[0])]
        if of_rows and loose(people[0]) not in map(loose, table):
            return replace(design, paired_by=of_rows[0])
        person = np.unique(column_of(table, people[0], names), return_inverse=True)[1]
        return replace(design, person=person)


def standardised(matrix: Floats) -> tuple[Floats, Floats]:
    """Return a design with its terms centred and scaled, and the matrix that does that."""
    means = matrix.mean(axis=0)
    sds = np.maximum(matrix.std(axis=0), 1e-7 * np.abs(means) + 1e-300)
    change = np.diag(1 / np.append(1, sds[1:]))
    change[0, 1:] = -means[1:] / sds[1:]
    return matrix @ change, change


def _frame(fixed: str, table: Table, graphs: list[str]) -> Any:
    """Return the columns that a formula uses."""
    import pandas as pd

    frame = pd.DataFrame(index=range(len(graphs)))
    for name in variables(fixed):
        frame[name] = typed(name, column_of(table, name, graphs))
        if frame[name].dtype == "category" and frame[name].nunique() < 2:
            raise InputError(
                f"The column {quoted(name)} has only one level. Correct it, or leave it out."
            )
    return frame


def _fixed_design(fixed: str, frame: Any) -> Design:
    import pandas as pd

    numeric = [name for name in frame if frame[name].dtype != "category"]
    factors = [n for n in frame if n not in numeric or n in _FORCED_FACTOR.findall(fixed)]
    formula, old_names = centred(fixed, numeric)
    # A level's row is the mean of the rows that every graph would have at that level.
    chosen = [(name, value) for name in factors for value in frame[name].sort_values().unique()]
    copies = [frame.copy() for _ in chosen]
    for copy, (name, value) in zip(copies, chosen, strict=True):
        copy.loc[:, name] = value
    terms, matrix = model_matrix(formula, pd.concat([frame, *copies], ignore_index=True))
    own, *at_levels = np.split(matrix.toarray(), 1 + len(chosen))

    in_products = [old for new, old in old_names.items() if any(new in t != new for t in terms)]
    if in_products:
        note(f"Centred, so that the other terms hold at their means: {listing(in_products)}.")
    for new, old in old_names.items():
        terms = [term.replace(new, old) for term in terms]
    levels = [
        Level(name, name_text(value), np.flatnonzero(frame[name] == value), np.r_[1, rows.mean(0)])
        for (name, value), rows in zip(chosen, at_levels, strict=True)
    ]
    return replace(Design.of(dict(zip(terms, own.T, strict=True)), len(frame)), levels=levels)
