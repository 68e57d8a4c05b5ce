"""Sharing a table's rows out among graphs, and putting each graph's rows in the order of time."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..io.cells import NO_NAME, loose, name_text, one_spelling
from ..io.header import is_subject_word, is_time_word
from ..io.reading import Reading
from ..io.times import CLOCK, EVEN, NUMBERS, possible_times, to_times
from ..support import Floats, Ints
from ..support.errors import InputError, listing, quoted
from .columns import Grid
from .graph import Graph
from .signals import column_means, is_flat

#: The key, among the columns that describe rows, of each row's number from 0.
ROW = "#row"
#: The key of where each row stood before ``by`` and ``time`` moved it. Its cells are records: the
#: table's number, and the row's position and the count of rows, in that table and in its graph.
PLACE = "#place"
_PLACE_FIELDS = [(name, np.int32) for name in ("table", "row", "rows", "own_row", "own_rows")]
_FEWEST_ROWS = 8
#: A graph needs so many nodes.
FEWEST_NODES = 3
# More repeated times than this share mean that a column is lacking.
_MOST_REPEATS = 0.4
# Times run one way if this share of their steps do. The others start a day or a subject.
_ONE_WAY = 0.8


def observed_rows(graph: Graph) -> Ints:
    """Return the positions of the rows of a graph's signals that do not stand for a gap."""
    if ROW in graph.rows:
        return np.flatnonzero(graph.rows[ROW] != "")
    signals = graph.signals
    return np.arange(0 if signals is None else len(signals))


def row_numbers(graph: Graph) -> Ints:
    """Return the observed rows' numbers from 0, counting those that a transform took."""
    count = len(observed_rows(graph))
    return np.arange(count) + (graph.n_observations or count) - count


def with_columns(
    rows: Mapping[str, np.ndarray], titles: Sequence[str], values: Floats
) -> dict[str, np.ndarray]:
    """Return the columns that describe rows with these numbers too, as text with every digit."""
    texts = (np.array([name_text(value) for value in column.tolist()]) for column in values.T)
    return {**rows, **dict(zip(titles, texts, strict=True))}


def with_times(grid: Grid, table: int, reading: Reading) -> Grid:
    """Read the times of a whole table, where one late date can settle how all are written."""
    keys = _keys(grid, reading.layout.time)
    columns = [to_times(grid.rows[key].tolist(), key, grid.origin, reading) for key in keys]
    times = np.column_stack(columns) if keys else _places_in_time(grid, reading)
    if times is None and not reading.layout.by:
        return grid
    # Confounds have to follow the rows, so these remember where they stood.
    places = np.zeros(len(grid.values), _PLACE_FIELDS)
    places["table"] = table
    places["row"] = places["own_row"] = np.arange(len(places))
    places["rows"] = places["own_rows"] = len(places)
    return replace(grid, rows={**grid.rows, PLACE: places}, times=times)


def _places_in_time(grid: Grid, reading: Reading) -> Floats | None:
    """Return each row's place, if no column was named but dates show the rows out of order."""
    dated = _dated_columns(grid, reading)
    if not dated:
        return None
    # Of a year and its months, the one that changes least often leads.
    title, times, is_certain = min(dated, key=lambda each: np.count_nonzero(np.diff(each[1])))
    steps = np.diff(times)
    rows = np.arange(len(times))
    is_stacked = any(is_subject_word(t) and len(set(c)) < len(c) for t, c in grid.rows.items())
    if any((np.diff(each) > 0).all() for _, each, _ in dated):
        return None
    if np.sum(steps < 0) >= max(2, _ONE_WAY * np.count_nonzero(steps)):
        finer = sum(np.sign(np.diff(each))[steps == 0].sum() for _, each, _ in dated)
        # The latest day may come first and still have its own rows in order.
        run = np.cumsum(np.append(0, steps != 0))
        order = np.lexsort((rows if finer > 0 else -rows, -run))
    elif is_certain and len(set(times)) == len(times) and not (is_stacked or reading.layout.adjust):
        order = np.argsort(times)
    else:
        return None
    reading.note(
        "order", f"The rows of {grid.origin} are put in the order of {title}, oldest first."
    )
    return np.argsort(order)[:, None].astype(float)


def _dated_columns(grid: Grid, reading: Reading) -> list[tuple[str, Floats, bool]]:
    """Return the name and times of each column that could date the rows, and whether it must."""
    columns = [
        (quoted(title), cells.tolist(), is_time_word(title), title)
        for title, cells in grid.rows.items()
    ]
    if grid.dates:
        are_years = all(re.fullmatch(r"(1[89]|20)\d\d", cell) for cell in grid.dates)
        columns.append(("their dates", grid.dates, are_years, ""))
    dated = []
    for name, cells, is_titled, title in columns:
        # One cell shows cheaply that most text holds no dates.
        if len(cells) < 3 or not possible_times(cells[:1]):
            continue
        found = possible_times(cells, reading.layout.date_order)
        times = next(iter(found.values()), None)
        if times is None or np.isnan(times).any() or not np.ptp(times):
            continue
        if NUMBERS not in found or is_titled:
            is_date = len(found) == 1 and found.keys().isdisjoint((NUMBERS, CLOCK))
            is_untitled = title in ("", "column 1")
            dated.append((name, times, is_date and (is_titled or is_untitled)))
    return dated


def _keys(grid: Grid, names: Sequence[str]) -> list[str]:
    """Return the titles of those of these columns that the table has."""
    titles = {loose(title): title for title in grid.rows}
    return [titles[loose(name)] for name in names if loose(name) in titles]


def _taking(grid: Grid, rows: Ints) -> Grid:
    described = {title: cells[rows] for title, cells in grid.rows.items()}
    times = None if grid.times is None else grid.times[rows]
    values = grid.values[rows]
    return replace(grid, values=values, rows=described, transposed=(), dates=None, times=times)


def split_rows(grid: Grid, reading: Reading) -> Iterator[tuple[str, Grid]]:
    """Yield a name and a table for each value of the ``by`` columns, or else the whole table."""
    keys = _keys(grid, reading.layout.by)
    if not keys:
        yield "", grid
        return
    for title in keys:
        written = grid.rows[title].tolist()
        ids = one_spelling(written, short_too=is_subject_word(title))
        if ids != written:
            other, usual = next(
                pair for pair in zip(written, ids, strict=True) if pair[0] != pair[1]
            )
            reading.note(
                "case",
                f"Values of {quoted(title)} in {grid.origin} that differ only in letter case are "
                f"one, as {quoted(other)} and {quoted(usual)} are.",
            )
            grid = replace(grid, rows={**grid.rows, title: np.array(ids)})
    members: dict[tuple[str, ...], list[int]] = {}
    for row, key in enumerate(zip(*(grid.rows[title].tolist() for title in keys), strict=True)):
        members.setdefault(key, []).append(row)
    answered = np.asarray(~np.isnan(grid.values).all(axis=1))
    parts = {
        "/".join(key): np.array(rows)
        for key, rows in members.items()
        if NO_NAME.isdisjoint(key) and answered[rows].sum() >= _FEWEST_ROWS
    }
    if 2 * sum(map(len, parts.values())) < len(answered):
        waves = shlex.join(_keys(grid, reading.layout.time)) or "WAVE"
        raise InputError(
            f"Split by {listing(keys)}, most graphs of {grid.origin} would have fewer than "
            f"{_FEWEST_ROWS} rows, which is too few for a network of their own, or for lags. A "
            f"panel of a few waves can give a network for each wave, with --by {waves} --drop "
            f"{shlex.join(keys)}, or one network within subjects, with --adjust "
            f"{shlex.quote(f'C({keys[0]})')} --drop {waves}. Leave --time out of both."
        )
    varying = {name: np.count_nonzero(~is_flat(grid.values[rows])) for name, rows in parts.items()}
    flat = [name for name, count in varying.items() if count < FEWEST_NODES]
    if len(flat) < len(parts):
        for name in flat:
            del parts[name]
            reading.note("flat", f"Left out of {grid.origin}, as too few nodes vary: {name!r}.")
    if lost := ["/".join(key) for key in members if "/".join(key) not in varying]:
        reading.note(
            "few rows",
            f"Left out of {grid.origin}, as unnamed or with fewer than {_FEWEST_ROWS} rows: "
            f"{listing(lost)}.",
        )
    # A column that varies only between graphs, such as age, describes the subjects.
    constant = np.all([is_flat(grid.values[rows]) for rows in parts.values()], axis=0)
    constant &= ~is_flat(grid.values)
    if grid.names and constant.any():
        about = {
            str(grid.names[at]): np.array([name_text(value) for value in grid.values[:, at]])
            for at in np.flatnonzero(constant).tolist()
        }
        reading.note("about", f"Read as describing the graphs of {grid.origin}: {listing(about)}.")
        names = [name for name, is_about in zip(grid.names, constant, strict=True) if not is_about]
        values = grid.values[:, ~constant]
        dropped = (*grid.dropped, *about)
        grid = Grid(
            grid.origin, values, names, dropped, rows={**grid.rows, **about}, times=grid.times
        )
    for name, rows in parts.items():
        part = _taking(grid, rows)
        part.rows[PLACE]["own_row"] = np.arange(len(rows))
        part.rows[PLACE]["own_rows"] = len(rows)
        yield name, replace(part, origin=f"{grid.origin} ({name})")


def in_time(grid: Grid, reading: Reading) -> Grid:
    """Return the rows in order, with an empty row at each gap, so that nothing crosses it."""
    keys = _keys(grid, reading.layout.time)
    times = grid.times
    if times is None:
        return grid
    if not keys:
        return replace(_taking(grid, np.argsort(times[:, 0])), transposed=grid.transposed)
    undated = ~np.isfinite(times).all(axis=1)
    if undated.any():
        if not np.isnan(grid.values[undated]).all():
            raise InputError(
                f"A row of {grid.origin} has no {listing(keys)}. Complete or remove it."
            )
        grid = _taking(grid, np.flatnonzero(~undated))
        times = times[~undated]
    times, first, which = np.unique(times, axis=0, return_index=True, return_inverse=True)
    repeats = len(which) - len(first)
    if repeats > _MOST_REPEATS * len(which):
        raise InputError(
            f"{repeats:,} of the {len(which):,} rows of {grid.origin} repeat an earlier "
            f"{listing(keys)}. Add the column that tells them apart to --time, or to --by."
        )
    ordered = _taking(grid, first)
    if repeats:
        reading.note("repeats", f"Rows of {grid.origin} that repeat a time are averaged.")
        for at in np.flatnonzero(np.bincount(which.ravel()) > 1):
            ordered.values[at] = column_means(grid.values[which.ravel() == at])
    steps = np.diff(times[:, -1])
    within = np.count_nonzero(np.diff(times[:, :-1], axis=0), 1) == 0
    gaps = 1 + np.flatnonzero(~(within & _are_even(steps, within, keys[-1], grid.origin)))
    described = {**ordered.rows, ROW: np.arange(len(first)).astype(str)}
    # np.zeros gives the empty string for text, so the gaps' cells are blank.
    rows = {
        title: np.insert(cells, gaps, np.zeros((), cells.dtype))
        for title, cells in described.items()
    }
    return replace(ordered, values=np.insert(ordered.values, gaps, np.nan, axis=0), rows=rows)


def _are_even(steps: Floats, within: np.ndarray, title: str, origin: str) -> np.ndarray:
    """Tell which steps have the usual length, or refuse times that have no such."""
    if not within.any():
        return within
    usual = np.median(steps[within])
    # A counter that often skips still counts in ones.
    usual = 1 if steps[within].min() == 1 and usual <= 2 else usual
    even = (steps < EVEN * usual) & (steps > usual / EVEN)
    if within.sum() >= 4 * _FEWEST_ROWS and even[within].mean() < 0.5 and usual != 1:
        raise InputError(
            f"{quoted(title)} in {origin} is too unevenly spaced for one row to follow the last "
            "at a usual distance. Round the times to a schedule, or give a column that counts "
            "the occasions."
        )
    return even
