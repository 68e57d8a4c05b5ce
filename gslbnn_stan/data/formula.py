"""From the terms of a formula to columns of numbers. A table's cells are only ever data."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..io.cells import any_number, is_value, loose
from ..support.errors import InputError, listing, quoted

_FUNCTIONS = {"C", "I", "center", "scale", "log", "poly", "bs", "Treatment"}
_STATEFUL = {"center", "scale", "poly", "bs"}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)
_SYNTAX = (*_ARITHMETIC, ast.Expression, ast.Constant, ast.Name, ast.Load, ast.keyword)
_OPERATOR = re.compile(r"[`(){}:*+/^%~|]")


def title_of(name: str, titles: Iterable[str]) -> str | None:
    """Return the title that a name means: itself, or else one that is spelt nearly so."""
    titles = list(titles)
    if name in titles:
        return name
    key = loose(name)
    return next((title for title in titles if loose(title) == key), None)


def is_name(term: str, titles: Iterable[str]) -> bool:
    """Tell whether a term is just a column's name, which needs no backticks."""
    return not _OPERATOR.search(term) or title_of(term, titles) is not None


def named_titles(terms: Sequence[str], titles: Sequence[str]) -> list[str]:
    """Return those of these titles that the terms use."""
    names: list[str] = []
    for term in terms:
        # What is no formula may be a column of another table. If not, it is refused later.
        with suppress(InputError):
            names += [term] if is_name(term, titles) else variables(term)
    found = (title_of(name, titles) for name in names)
    return list(dict.fromkeys(filter(None, found)))


def centred(formula: str, numeric: Collection[str]) -> tuple[str, dict[str, str]]:
    """Return the formula with its terms of these numeric columns centred, and their old names."""
    names: dict[str, str] = {}

    def written(factor: Any) -> str:
        is_column = factor.eval_method.value == "lookup"
        code = f"`{factor.expr}`" if is_column else factor.expr
        columns = [factor.expr] if is_column else _computed_from(code)
        if not set(columns) <= set(numeric) or re.match(r"(C|bs|poly|center|scale)\(", code):
            return code if is_column else f"{{{code}}}"
        [[centred_factor]] = (term.factors for term in list(_parsed(f"center({code})"))[1:])
        names[centred_factor.expr] = factor.expr
        return f"center({code})"

    terms = [":".join(map(written, term.factors)) for term in list(_parsed(formula))[1:]]
    return " + ".join(terms), names


def variables(formula: str) -> list[str]:
    """Return the names of the columns that a formula uses, or refuse what it may not do."""
    names: list[str] = []
    for term in _parsed(formula):
        for factor in term.factors:
            if factor.eval_method.value == "python":
                names += _computed_from(factor.expr)
            elif factor.eval_method.value == "lookup":
                names.append(factor.expr)
    return list(dict.fromkeys(names))


def model_matrix(
    formula: str, frame: Any, check_levels: Callable[[int], None] = lambda levels: None
) -> tuple[list[str], Any]:
    """Return the names of a formula's columns after the intercept, and their sparse matrix.

    The DataFrame holds the formula's `variables`. `check_levels` may refuse each ``C(...)``
    before its columns are made.
    """
    import pandas as pd
    from formulaic.transforms import C

    def factor(values: Any, *args: Any, **keywords: Any) -> Any:
        check_levels(pd.Series(values).nunique())
        return C(values, *args, **keywords)

    variables(formula)  # Nothing is evaluated unless it is allowed.
    with _explained(formula), np.errstate(all="ignore"):
        matrix = _parsed(formula).get_model_matrix(
            frame, context={"C": factor}, na_action="ignore", output="sparse"
        )
    return list(matrix.model_spec.column_names[1:]), matrix[:, 1:]


def typed(name: str, cells: Sequence[str] | np.ndarray) -> Any:
    """Return numbers as numbers, and text as levels in the order of their names."""
    import pandas as pd

    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    numbers = [any_number(cell) for cell in distinct]
    values = np.array(numbers, dtype=float)
    if not np.isnan(values).any():
        return values[codes]
    is_word = np.array([number is None for number in numbers])
    if np.count_nonzero(~is_word) > 2 and 2 * np.count_nonzero(is_word[codes]) < len(codes):
        odd = list(distinct[is_word]) or [cell for cell in distinct if not is_value(cell)]
        raise InputError(
            f"The column {quoted(name)} has {listing(odd, 2)} among its numbers. Correct it, or "
            "leave it out."
        )
    # Formulaic would silently drop a level whose name starts with two underscores.
    return as_factor([re.sub("^__", " __", cell) for cell in distinct])[codes]


def as_factor(cells: Sequence[str]) -> Any:
    """Return text as levels in the order of their names, whatever their letter case."""
    import pandas as pd

    return pd.Categorical(cells, sorted(set(cells), key=lambda level: (level.casefold(), level)))


@contextmanager
def _explained(formula: str) -> Iterator[None]:
    """Turn what formulaic raises, which is of many kinds, into an `InputError`."""
    from formulaic.errors import FormulaicError

    try:
        yield
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, TypeError, LookupError) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot use the formula {quoted(formula)}: {reason}") from None


def _parsed(formula: str) -> Any:
    from formulaic import Formula, SimpleFormula

    with _explained(formula):
        parsed = Formula(formula or "1")
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f"Cannot use the formula {quoted(formula)}. Leave out the ~ or the |.")
    if "1" not in map(str, parsed):
        raise InputError("The formula needs its intercept. Leave out the 0 or the -1.")
    return parsed


def _computed_from(expression: str) -> list[str]:
    """Return the columns in a computed term, which may use only arithmetic and our functions."""
    from formulaic.utils.code import sanitize_variable_names

    # Backticks are resolved by formulaic itself, so that what is checked is what will run.
    aliases: dict[str, str] = {}
    with _explained(expression):
        code = sanitize_variable_names(expression, {}, aliases, template="_column_{}")
        nodes = list(ast.walk(ast.parse(code, mode="eval")))
    if not all(map(_is_allowed, nodes)):
        raise InputError(
            f"The term {quoted(expression)} is not allowed. A formula may use arithmetic, and "
            f"{', '.join(sorted(_FUNCTIONS))}. Put a name with dots or spaces in `backticks`."
        )
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return [aliases.get(name, name) for name in names]


def _is_allowed(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, _SYNTAX)
    if not isinstance(node.func, ast.Name) or node.func.id not in _FUNCTIONS:
        return False
    # Formulaic pastes a stateful call's text into code, between double quotes.
    return node.func.id not in _STATEFUL or '"' not in ast.unparse(node)
