"""Warnings about numbers that are read as signals but may be ids, annotations or codes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

import numpy as np

from ..graphs.names import drop_advice, loose
from ..graphs.pairs import Floats
from ..graphs.reading import Reading, listing, quoted
from .readers.table import Table

# Fewer values could be sorted, or all differ, by chance.
_FEWEST_ROWS = 8
_COLUMNS_COMPARED = 200
_CODE = re.compile(r"-?(9+[0-9]?|(8|7|6)\2+[789]?)(\.9+)?|-1|-3276[78]|32767|65535|255|.*e\+[23]\d")
_ANNOTATION = re.compile(
    r"(.+ )?(start|end|stop|length|width|pos|position|bp|chr|chrom|chromosome|gc|entrez|"
    r"lat|latitude|lon|long|longitude|elevation|fips|code|total|mean|p ?val(ue)?|padj|fdr)"
)


def _whole(values: Floats) -> np.ndarray:
    return ((values == np.round(values)) | np.isnan(values)).all(axis=0)


def _sizes(values: Floats) -> Floats:
    return np.median(np.abs(np.nan_to_num(values)), axis=0)


def id_columns(table: Table, data: Sequence[int]) -> list[int]:
    """Return the columns of whole numbers that are sorted, or all differ, where others are not."""
    edge = sorted({*data[:_COLUMNS_COMPARED], *data[-3:]})
    values = table.values[:, edge]
    if len(values) < 4 or len(edge) < 3:
        return []
    steps, whole = np.diff(values, axis=0), _whole(values) & ~np.isnan(values).any(axis=0)
    distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).mean(axis=0)
    rising = (steps > 0).sum(axis=0) / np.maximum(1, (steps != 0).sum(axis=0))
    is_sorted = whole & (rising == 1) & (len(values) >= _FEWEST_ROWS) & (np.median(rising) < 0.7)
    sizes = _sizes(values)
    others_differ = whole.mean() < 0.5 or np.median(distinct) < 0.6
    at_an_end = np.isin(np.arange(len(edge)), (0, 1, len(edge) - 1))
    whole &= sizes < 1e9  # Larger numbers are whole for want of digits.
    unique = whole & (distinct == 1) & at_an_end & (others_differ | (sizes > 20 * np.median(sizes)))
    found = np.flatnonzero(is_sorted | unique)
    return [edge[at] for at in found] if 2 * len(found) < len(edge) else []


def looks_like_its_neighbours(table: Table, at: int, data: Sequence[int]) -> bool:
    """Tell whether a column that is titled like an id holds counts like those beside it."""
    column, others = table.values[:, at], table.values[:, data[:_COLUMNS_COMPARED]]
    steps = np.diff(column)
    if at in table.unread or not others.size or (steps >= 0).all() or (steps <= 0).all():
        return False
    sizes = _sizes(others)
    return bool(_whole(others).all() and sizes.min() / 3 <= np.median(column) <= 3 * sizes.max())


def warn_of_ids(table: Table, columns: Sequence[int], as_names: bool, reading: Reading) -> None:
    """Name the columns that were kept although they look like ids."""
    if titles := [table.title(at) for at in columns]:
        remedy = f"leave it out with {drop_advice(titles)}"
        if as_names:
            remedy = f"say --id-column {shlex.quote(titles[0])} (in Python, id_column=)"
        reading.warn(
            "numeric ids",
            f"{listing(titles)} in {table.origin} looks like an id or a count of time, but is "
            f"read as a signal. If it is none, {remedy}.",
        )


def warn_of_annotations(
    table: Table, data: Sequence[int], ids: Sequence[int], reading: Reading
) -> None:
    """Name the columns of a table of nodes in rows that seem to describe the nodes."""
    texts = [at for at in table.unread if at not in data]
    among_text = [at for at in data if texts and at < max(texts)]
    if max(texts, default=0) > data[-1]:  # Text at the far end says nothing of what precedes it.
        among_text = []
    sizes = _sizes(table.values[:1000, data[:_COLUMNS_COMPARED]])
    usual = np.median(sizes[len(sizes) // 2 :])
    leading = np.logical_and.accumulate(sizes > 30 * usual) & (usual > 0)
    titled = [at for at in data if _ANNOTATION.fullmatch(loose(table.title(at)))]
    found = sorted(
        {*ids, *among_text, *titled, *(data[at] for at in np.flatnonzero(leading).tolist())}
    )
    if found and len(titled) < len(data):
        titles = [table.title(at) for at in found]
        reading.warn(
            "annotations",
            f"{listing(titles, 8)} in {table.origin} may describe the nodes, but are read as "
            f"observations. If they are none, leave them out with {drop_advice(titles)}.",
        )


def warn_of_codes(values: Floats, names: Sequence[object], origin: str, reading: Reading) -> None:
    """Name values such as -99 that lie far beyond all the others of their node."""
    if not values.size:
        return
    codes: dict[float, object] = {}
    for sign, extremes in ((-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values))):
        repeats = (values == extremes).sum(axis=0)
        like_codes = [value for value in np.unique(extremes) if _CODE.fullmatch(f"{value:.6g}")]
        doubtful = np.isin(extremes, like_codes) | ((repeats >= 3) & (extremes != 0))
        for at in np.flatnonzero(doubtful).tolist():
            levels = np.unique(sign * values[~np.isnan(values[:, at]), at])
            for count in (3, 2, 1):
                rest, beyond = levels[:-count], sign * levels[-count:]
                if count > 1 and not all(_CODE.fullmatch(f"{code:.6g}") for code in beyond):
                    continue
                # A code may also stand for "missing" at the other end.
                rest = rest[1:] if len(rest) > 3 else rest
                reach = 1 if extremes[at] in like_codes and repeats[at] > 1 else 4
                if len(rest) >= 3 and levels[-count] - rest[-1] >= reach * np.ptp(rest):
                    codes.update(dict.fromkeys(beyond.tolist(), names[at]))
                    break
    if codes:
        written = [np.format_float_positional(float(f"{c:.7g}"), trim="-") for c in codes][:6]
        reading.warn(
            "codes",
            f"{', '.join(written)} in {origin} lies far from the other values (as in "
            f"{quoted(next(iter(codes.values())))}), but is read as data. If it means missing, say "
            f"--missing {' '.join(written)} (in Python, missing=).",
        )
