"""Telling a file's format by its content, and handing it to a reader or a library."""

from __future__ import annotations

import io
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

from ..support.errors import InputError, listing, muted
from ..support.files import PathLike
from .arrays import read_mat, read_matrix_market, read_npy, read_npz
from .reading import check_bytes, check_elements, check_nodes, check_shape, choose_part, require
from .surveys import read_survey
from .text import Opener, Row, Rows, checked_lines, read_text, read_workbook

_COMPRESSED = re.compile(rb"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd")
# The formats that networkx reads, by how they begin.
_NETWORKS = {
    "gexf": re.compile(rb"<(.*<)?gexf", re.DOTALL),
    "graphml": re.compile(rb"<(\?xml|graphml|!|html)"),
    "gml": re.compile(rb"(?:(?:creator|version|#).*+\s++)*+graph\s*\["),
    "pajek": re.compile(rb"(?:(?:%|\*network).*+\s++)*+\*vertices"),
}
_SURVEYS = {
    "sav": re.compile(rb"\$FL[23]"),
    "dta": re.compile(rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01"),
}
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "an old .xls or a password-protected workbook. Save it as xlsx or CSV",
    b"\x80\x04": "a pickle, which can run code and is never opened. Save it as CSV or .npy",
    b"\x80\x05": "a pickle, which can run code and is never opened. Save it as CSV or .npy",
    b"RDX3\n": "R's own format. Save it with write.csv",
    b"X\n\0\0": "R's own format. Save it with write.csv",
    b"\x89HDF": "an HDF5 or netCDF file, such as a saved fit. Give data as CSV, .npy or .mat",
    b"ARROW1": "a Feather file. Save it as Parquet or CSV",
    b"%PDF": "a PDF. Save the table as CSV",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with git lfs pull",
}


def split_part(path: PathLike) -> tuple[Path, str | None]:
    """Return the file, and the sheet or variable named after a colon (``data.mat:X``)."""
    text = os.path.expanduser(os.fspath(path))
    file, _, part = text.rpartition(":")
    if part and not os.path.exists(text) and os.path.isfile(file):
        return Path(file), part
    return Path(text), None


def stem(path: PathLike) -> str:
    """Return the name that a file gives to its graph or covariate."""
    file, part = split_part(path)
    if file.suffix.lower() in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        file = Path(file.stem)
    return part or file.stem


def load(path: PathLike) -> Any:
    """Return a file's content: `Rows`, an array, a sparse matrix, a DataFrame or a graph."""
    file, part = split_part(path)
    with reading_errors(str(file)):
        return _read(_opener(file), str(file), part)


@contextmanager
def reading_errors(origin: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {origin}. Check the path.") from None
    except (IsADirectoryError, PermissionError, NotADirectoryError) as error:
        raise InputError(f"Cannot read {origin}: {error.strerror}. Give a readable file.") from None
    # The format libraries document no exceptions, and raise nearly every kind there is.
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"Cannot read {origin}: it is damaged or cut short ({reason!r}). Save it again."
        ) from error


def _opener(file: Path) -> Opener:
    if file.is_file():
        check_bytes(str(file), file.stat().st_size)
        return lambda: file.open("rb")
    # A pipe can be read only once.
    held = io.BytesIO()
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            check_bytes(str(file), held.tell() + len(block))
            held.write(block)
    data = held.getvalue()
    return lambda: io.BytesIO(data)


def _read(opener: Opener, origin: str, part: str | None, *, nested: bool = False) -> Any:
    with opener() as stream:
        head = stream.read(1024)
    if _COMPRESSED.match(head) and not nested:
        return _read(_decompressing(opener), origin, part, nested=True)
    for mark, what in _REFUSED.items():
        if head.startswith(mark):
            raise InputError(f"{origin} is {what}.")
    if head.startswith(b"PK\x03\x04") and not nested:
        return _read_zip(opener, origin, part)
    if head.startswith(b"MATLAB") and head[126:128] in (b"IM", b"MI"):
        return read_mat(opener, origin, part)
    if part is not None:
        raise InputError(f"{origin} has no sheets or variables. Leave out ':{part}'.")
    if head.startswith(b"\x93NUMPY"):
        return read_npy(opener, origin)
    # PAR1 is also a gene, so it could be the first name of a header.
    if head.startswith(b"PAR1") and b"\0" in head:
        return read_parquet(opener, origin)
    if kind := next((kind for kind, mark in _SURVEYS.items() if mark.match(head)), None):
        return read_survey(opener, origin, kind)
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
    if start.startswith(b"%%matrixmarket"):
        return read_matrix_market(opener, origin)
    if kind := next((kind for kind, mark in _NETWORKS.items() if mark.match(start)), None):
        return read_network(opener, origin, kind)
    rows = read_text(opener, origin)
    return _gct_table(rows) if re.match(rb"#1\.3\s", start) else rows


def _decompressing(opener: Opener) -> Opener:
    """Return an opener of the expanded bytes. Each reader checks their number as it goes."""

    def open_expanded() -> IO[bytes]:
        from xopen import xopen

        raw = opener()
        return _Expanded(xopen(raw, "rb", threads=0), [raw])

    return open_expanded


class _Expanded(io.BufferedReader):
    """A decompressing stream that closes what it reads from, as the standard ones do not."""

    def __init__(self, stream: Any, beneath: Sequence[Any]) -> None:
        super().__init__(stream)
        self._beneath = beneath

    def close(self) -> None:
        super().close()
        for other in self._beneath:
            other.close()

    def fileno(self) -> int:
        # NumPy would read through the descriptor, and get the packed bytes.
        raise io.UnsupportedOperation("fileno")


def _read_zip(opener: Opener, origin: str, part: str | None) -> Any:
    with opener() as stream, zipfile.ZipFile(stream) as archive:
        # zipfile never yields more than a member declares.
        check_bytes(origin, sum(member.file_size for member in archive.infolist()))
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]

    def member(name: str) -> Opener:
        def open_member() -> IO[bytes]:
            raw = opener()
            archive = zipfile.ZipFile(raw)
            return _Expanded(archive.open(name), [archive, raw])

        return open_member

    if "[Content_Types].xml" in names:
        return read_workbook(opener, origin, part)
    if "mimetype" in names:
        raise InputError(f"{origin} is an OpenDocument file. Save it as xlsx or CSV.")
    if all(name.endswith(".npy") for name in names):
        return read_npz(opener, {name[:-4]: member(name) for name in names}, origin, part)
    return _read(member(choose_part(names, part, origin, "file")), origin, None, nested=True)


def read_parquet(opener: Opener, origin: str) -> Any:
    """Return the file as a DataFrame, if the sizes in its footer are within the limits."""
    parquet = require("pyarrow.parquet", "parquet", origin)
    with opener() as stream:
        footer = parquet.read_metadata(stream)
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        rows = max(footer.num_rows, sum(group.num_rows for group in groups))
        check_shape(origin, (rows, footer.num_columns))
        columns = [footer.schema.column(at) for at in range(footer.num_columns)]
        # The footer counts bytes after encoding; fixed-width values show their size by type.
        decoded = rows * sum(max(column.length, 0) for column in columns)
        check_bytes(origin, decoded + sum(group.total_byte_size for group in groups))
        if lists := [column.path for column in columns if column.max_repetition_level]:
            raise InputError(f"{origin} has lists in {listing(lists)}. Give one value per cell.")
        # As dictionaries, a long text that is repeated in every row is held once.
        texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
        table = parquet.ParquetFile(stream, read_dictionary=texts).read(use_threads=False)
    return table.to_pandas(use_threads=False)


def read_network(opener: Opener, origin: str, kind: str) -> Any:
    """Return the networkx graph in a GraphML, GEXF, GML or Pajek file."""
    import networkx as nx

    if kind in ("gml", "pajek"):
        lines = checked_lines(opener, origin)
        check_elements(origin, sum(len(line.split()) for line in lines()) // 3)
        if kind == "pajek":
            return _read_pajek(lines, origin)
        # Only in a multigraph may an edge be listed both ways.
        text = re.sub(r"(?m)^[ \t]*graph\s*\[", "graph [ multigraph 1", "".join(lines()), count=1)
        # Labels may be absent or repeated, so nodes go by id. Usable labels name them later.
        return nx.parse_gml(text, label="id")
    if _count_elements(opener, origin)["graph"] != 1:
        raise InputError(f"{origin} must hold exactly one graph. Save each in its own file.")
    # networkx warns of ports and untyped attributes, which labels do not use.
    with opener() as stream, muted("networkx"):
        return nx.read_gexf(stream) if kind == "gexf" else nx.read_graphml(stream)


def _read_pajek(lines: Callable[[], Iterator[str]], origin: str) -> Any:
    import networkx as nx

    # networkx would silently drop a second section, and misread lists of neighbours.
    sections = [line.split()[0].lower() for line in lines() if line.startswith("*")]
    if [s for s in sections if s not in ("*network", "*vertices")] not in (["*edges"], ["*arcs"]):
        raise InputError(f"{origin} needs one section *Edges or *Arcs. Save it so, or as GraphML.")
    kept = [line.strip() for line in lines() if line.strip() and line[0] != "%"]
    *_, first, last = (at for at, line in enumerate(kept) if line[0] == "*")
    size = int(kept[first].split()[1])
    check_nodes(origin, size)
    # A vertex needs no line of its own, but networkx expects one with a label.
    vertices = {line.split()[0]: line for line in kept[first + 1 : last] if line.split()[1:]}
    listed = (vertices.get(str(number), f"{number} {number}") for number in range(1, size + 1))
    return nx.parse_pajek([f"*vertices {size}", *listed, *kept[last:]])


def _count_elements(opener: Opener, origin: str) -> Counter[str]:
    counts: Counter[str] = Counter()

    def count(name: str, _: Any) -> None:
        if not counts and name not in ("graphml", "gexf"):
            raise InputError(f"{origin} is XML or HTML, but not GraphML. Save the table as CSV.")
        counts[name] += 1

    def refuse_entity(*_: Any) -> None:
        raise InputError(
            f"{origin} defines XML entities, which can expand without bound. Save it without them."
        )

    parser = expat.ParserCreate()
    parser.StartElementHandler = count
    parser.EntityDeclHandler = refuse_entity
    size = 0
    with opener() as stream:
        while block := stream.read(2**20):
            size += len(block)
            check_bytes(origin, size)
            parser.Parse(block)
            check_elements(origin, counts.total())
    parser.Parse(b"", True)
    return counts


def _gct_table(rows: Rows) -> Rows:
    """Return GCT 1.3 without the columns and rows of metadata that its second line counts."""
    (counts_line, counts), (header_line, _) = rows.head(3)[1:]
    extra_columns, extra_rows = map(int, " ".join(counts).split()[2:4])

    def scan() -> Iterator[Row]:
        for line, cells in rows:
            if line > counts_line and not header_line < line <= header_line + extra_rows:
                yield line, [cells[0], *cells[1 + extra_columns :]]

    return replace(rows, scan=scan)
