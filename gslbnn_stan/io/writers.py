"""Writing predictions and other tables, and reading predictions back."""

from __future__ import annotations

import gzip
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError
from ..support.files import PathLike, atomic_path, check_writable
from .cells import escape_formula, is_blank, unescape_formula
from .reading import require

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".graphml")
KEYS = ("graph", "source", "target")
_ROWS_PER_BLOCK = 50_000
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _suffix(path: PathLike) -> str:
    name = Path(path).name.lower()
    for suffix in SUFFIXES:
        if name.endswith(suffix):
            return suffix
    raise InputError(f"Cannot tell the format of {path}. End its name in {', '.join(SUFFIXES)}.")


def check_table_path(path: PathLike) -> Path:
    """Refuse, before any work is done, a path to which a table could not be written."""
    if _suffix(path) == ".parquet":
        require("pyarrow.parquet", "parquet", f"Writing {path}")
    return check_writable(path)


def write_edges(
    frame: pd.DataFrame, path: PathLike, *, nodes: Mapping[str, Sequence[Any]] | None = None
) -> None:
    """Write one row per pair, atomically, in the format that the path's suffix names.

    Parameters
    ----------
    frame : DataFrame
        The columns ``graph``, ``source`` and ``target``, and any numeric ones.
    path : path
        Ending in ``.csv`` or ``.tsv`` (perhaps with ``.gz``), ``.parquet`` or ``.graphml``.
    nodes : mapping, optional
        Each graph's nodes, so that GraphML keeps those that are in no row.
    """
    if _suffix(path) != ".graphml":
        write_table(frame, path)
        return
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as stream:
        stream.writelines(_graphml(frame, nodes or {}))


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a frame's columns atomically. In CSV and TSV, text is kept from running as formulas."""
    check_plain_path(path)
    suffix = _suffix(path)
    with atomic_path(path) as partial:
        if suffix == ".parquet":
            _with_uniform_names(frame).to_parquet(partial, index=False)
            return
        delimiter = "\t" if suffix.startswith(".tsv") else ","
        with _binary_output(partial, suffix.endswith(".gz")) as stream:
            stream.write(f"{delimiter.join(map(_csv_text, frame.columns))}\n".encode())
            for columns in _blocks(frame, _csv_text):
                lines = map(delimiter.join, zip(*columns, strict=True))
                stream.write(("\n".join(lines) + "\n").encode(errors="backslashreplace"))


@contextmanager
def _binary_output(path: Path, compressed: bool) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with path.open("wb") as raw:
        if not compressed:
            yield raw
            return
        # No name and no time in the header, so that equal tables make equal files.
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=raw, mtime=0) as packed:
            yield packed


def _with_uniform_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with text for names that mix numbers and text, which Parquet cannot hold."""
    mixed = {}
    for title, column in frame.items():
        values = column.cat.categories if column.dtype == "category" else column
        if values.dtype == object and len(set(map(type, values.dropna()))) > 1:
            mixed[title] = "string"
    return frame.astype(mixed) if mixed else frame


def _csv_text(value: Any) -> str:
    if is_blank(value):
        return ""
    text = str(value) if isinstance(value, int | float) else escape_formula(str(value))
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def _blocks(frame: pd.DataFrame, spell: Callable[[Any], str]) -> Iterator[list[list[str]]]:
    """Yield the cells as text, by column, a block of rows at a time.

    ``DataFrame.to_csv`` formats every cell; here each distinct value of a block is formatted
    once, and most pairs of a sparse graph share their values.
    """
    import pandas as pd

    for start in range(0, len(frame), _ROWS_PER_BLOCK):
        columns = []
        for _, column in frame.iloc[start : start + _ROWS_PER_BLOCK].items():
            if column.dtype == object:
                # Cell by cell: lists cannot be hashed, and 1 and True would count as one value.
                columns.append(list(map(spell, column)))
                continue
            codes, distinct = pd.factorize(column)
            # repr gives the fewest digits that read back as the same float.
            write = repr if column.dtype.kind in "fiu" else spell
            texts = np.array([*map(write, distinct.tolist()), ""], dtype=object)
            columns.append(texts[codes].tolist())
        yield columns


def _xml_text(value: Any) -> str:
    from xml.sax.saxutils import escape

    if _NOT_IN_XML.search(str(value)):
        raise InputError(f"GraphML cannot hold the control character in {value!r}. Write CSV.")
    return escape(str(value), {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"})


def _graphml(frame: pd.DataFrame, nodes: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """Yield GraphML piece by piece; networkx would need about a kilobyte per pair.

    Most tools read only a file's first graph, so several become the components of one, with
    ids ``graph/node`` and the attributes ``graph`` and ``name``.
    """
    values = [title for title in frame.columns if title not in KEYS]
    frame = frame if "graph" in frame else frame.assign(graph=next(iter(nodes)))
    parts = {str(name): part for name, part in frame.groupby("graph", observed=True, sort=False)}
    listed = {str(name): own for name, own in nodes.items()}
    graphs = list(dict.fromkeys([*listed, *parts]))
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for key in ("graph", "name"):
        yield f'<key id="{key}" for="node" attr.name="{key}" attr.type="string"/>\n'
    for at, title in enumerate(values):
        yield f'<key id="d{at}" for="edge" attr.name="{_xml_text(title)}" attr.type="double"/>\n'
    yield '<graph edgedefault="undirected">\n'
    for graph in graphs:
        part = parts.get(graph, frame.iloc[:0])
        own = [*listed.get(graph, ()), *part["source"].unique(), *part["target"].unique()]
        name = _xml_text(graph)
        prefix = name.replace("%", "%25").replace("/", "%2F") + "/" if len(graphs) > 1 else ""
        for node in dict.fromkeys(map(_xml_text, own)):
            yield (
                f'<node id="{prefix}{node}"><data key="graph">{name}</data>'
                f'<data key="name">{node}</data></node>\n'
            )
        cells = part[["source", "target", *values]].astype(dict.fromkeys(values, float))
        for sources, targets, *numbers in _blocks(cells, _xml_text):
            data = [
                [text and f'<data key="d{at}">{text}</data>' for text in column]
                for at, column in enumerate(numbers)
            ]
            for source, target, *own_data in zip(sources, targets, *data, strict=True):
                ends = f'source="{prefix}{source}" target="{prefix}{target}"'
                yield f"<edge {ends}>{''.join(own_data)}</edge>\n"
    yield "</graph>\n</graphml>\n"


def read_edge_table(path: PathLike) -> pd.DataFrame:
    """Return what `write_edges` wrote, with ``graph``, ``source`` and ``target`` as text."""
    import pandas as pd

    from .formats import load, reading_errors

    suffix = _suffix(path)
    content = load(path)
    with reading_errors(str(path)):
        if suffix == ".graphml":
            frame = _network_frame(content)
        elif suffix == ".parquet":
            frame = content
        else:
            delimiter = "\t" if suffix.startswith(".tsv") else ","
            frame = pd.read_csv(path, sep=delimiter, dtype=object, na_filter=False)
            # Python's float reads every digit; pandas' own parser, in some versions, does not.
            for title in frame.columns.difference(KEYS):
                cells = frame[title].to_numpy()
                frame[title] = np.where(cells == "", "nan", cells).astype(float)
    if not set(KEYS) <= set(frame.columns):
        raise InputError(f"{path} lacks the columns {', '.join(KEYS)}. Give a file of predictions.")
    spell = str if suffix in (".graphml", ".parquet") else unescape_formula
    for key in KEYS:
        codes, distinct = pd.factorize(frame[key])
        frame[key] = np.array([*map(spell, distinct), ""], dtype=object)[codes]
    return frame


def _network_frame(network: Any) -> pd.DataFrame:
    import pandas as pd

    rows = []
    for *ends, data in network.edges(data=True):
        source, target = (network.nodes[end] for end in ends)
        rows.append({"graph": source["graph"], "source": source["name"], "target": target["name"]})
        rows[-1].update(data)
    return pd.DataFrame(rows, columns=None if rows else list(KEYS))


def check_plain_path(path: PathLike) -> None:
    """Do as `check_table_path`, and refuse GraphML too, which holds only tables of pairs."""
    if _suffix(path) == ".graphml":
        raise InputError(f"Cannot write this table as GraphML. End {path} in .csv.")
    check_table_path(path)
