"""NumPy's and Matrix Market's files. Sizes are checked in the header, and nothing is unpickled."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ...graphs.limits import check_bytes, check_shape
from ...support.errors import InputError
from .parts import choose_part
from .text import Opener, checked_lines

_MAPPED_FROM = 2**26


def _header(opener: Opener) -> tuple[tuple[int, ...], np.dtype]:
    with opener() as stream:
        first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read(stream)
    return shape, dtype


def read_npy(opener: Opener, origin: str) -> np.ndarray:
    """Return the array in a .npy file."""
    shape, dtype = _header(opener)
    if dtype.hasobject:
        raise InputError(
            f"{origin} holds pickled Python objects, which can run code and are never loaded. "
            "Save it with array.astype(float), and graphs of different sizes in separate files."
        )
    check_shape(origin, shape)
    size = math.prod(shape) * dtype.itemsize
    check_bytes(origin, size)
    with opener() as stream:
        if size > _MAPPED_FROM and type(stream) is io.BufferedReader:
            # Mapped, it takes no memory until its nodes and pairs have been counted.
            return np.asarray(np.load(stream.name, mmap_mode="r", allow_pickle=False))
        return npy.read_array(stream, allow_pickle=False)


def read_npz(members: Mapping[str, Opener], origin: str, part: str | None) -> Any:
    """Return one array of a .npz file, or the matrix that ``scipy.sparse.save_npz`` wrote."""
    if part is None and {"format", "shape", "data"} <= set(members):
        return _sparse({name: read_npy(opener, origin) for name, opener in members.items()}, origin)
    tables = [name for name, opener in members.items() if len(_header(opener)[0]) >= 2]
    return read_npy(members[choose_part(list(members), part, origin, "array", tables)], origin)


def read_matrix_market(opener: Opener, origin: str) -> Any:
    """Return the array or sparse matrix in a Matrix Market file."""
    from scipy.io import mminfo, mmread

    content = "".join(checked_lines(opener, origin)()).encode()
    rows, columns, entries, *_ = mminfo(io.BytesIO(content))
    check_shape(origin, (rows, columns))
    check_shape(origin, (entries,))
    return mmread(io.BytesIO(content + b"\n"))


def _sparse(arrays: Mapping[str, Any], origin: str) -> Any:
    from scipy import sparse

    shape, layout = tuple(arrays["shape"].tolist()), arrays["format"].astype(str).item()
    check_shape(origin, shape)
    if layout == "coo":
        ends = arrays["coords"] if "coords" in arrays else (arrays["row"], arrays["col"])
        return sparse.coo_array((arrays["data"], tuple(ends)), shape=shape)
    if layout == "dia":
        return sparse.dia_array((arrays["data"], arrays["offsets"]), shape=shape)
    kind = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[layout]
    return checked_sparse(kind((arrays["data"], arrays["indices"], arrays["indptr"]), shape=shape))


def checked_sparse(matrix: Any) -> Any:
    """Return a compressed sparse matrix whose indices are in range: SciPy's loops trust them."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix
