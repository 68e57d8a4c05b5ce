"""Files of arrays: NumPy's, Matrix Market's and MATLAB's.

Sizes are checked in the header, and nothing is unpickled.
"""

from __future__ import annotations

import inspect
import io
import math
import struct
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ..support.errors import InputError
from .reading import check_bytes, check_shape, choose_part
from .text import Opener, checked_lines

_MAPPED_FROM = 2**26
_NUMERIC = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_MATRIX = 14
_COMPRESSED = 15
_ELEMENT_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, _MATRIX, 16, 17, 18}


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


def read_npz(whole: Opener, members: Mapping[str, Opener], origin: str, part: str | None) -> Any:
    """Return one array of a .npz file, or the matrix that ``scipy.sparse.save_npz`` wrote."""
    from scipy.sparse import load_npz

    shapes = {name: _header(opener)[0] for name, opener in members.items()}
    if part is None and {"format", "shape", "data"} <= set(members):
        for shape in (*shapes.values(), read_npy(members["shape"], origin)):
            check_shape(origin, shape)
        with whole() as stream:
            return checked_sparse(load_npz(stream))
    tables = [name for name, shape in shapes.items() if len(shape) >= 2]
    return read_npy(members[choose_part(list(members), part, origin, "array", tables)], origin)


def read_matrix_market(opener: Opener, origin: str) -> Any:
    """Return the array or sparse matrix in a Matrix Market file."""
    from scipy.io import mminfo, mmread

    content = "".join(checked_lines(opener, origin)()).encode()
    rows, columns, entries, *_ = mminfo(io.BytesIO(content))
    check_shape(origin, (rows, columns))
    check_shape(origin, (entries,))
    return mmread(io.BytesIO(content + b"\n"))


def checked_sparse(matrix: Any) -> Any:
    """Return a compressed sparse matrix whose indices are in range: SciPy's loops trust them."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def read_mat(opener: Opener, origin: str, part: str | None) -> Any:
    """Return one numeric variable. A 3-D array's pages, ``X(:, :, k)``, become its first axis."""
    with opener() as stream:
        head = stream.read(128)
        order = "<" if head[126:] == b"IM" else ">"
        if struct.unpack(f"{order}H", head[124:126])[0] == 0x200:
            array = _read_hdf5(stream, origin, part)
        else:
            _check_elements(stream, order, origin)
            array = _read_classic(stream, origin, part)
    if array.ndim != 3:
        return array
    # scipy.io.savemat of a NumPy stack keeps (graphs, N, N), which shows by its symmetry.
    is_square = array.shape[0] != array.shape[1] == array.shape[2]
    is_stack = is_square and np.allclose(array[:1], array[:1].swapaxes(1, 2), 1e-3, equal_nan=True)
    return array if is_stack else np.moveaxis(array, 2, 0)


def _choose(shapes: Mapping[str, tuple[int, ...]], origin: str, part: str | None) -> str:
    if not shapes:
        raise InputError(
            f"{origin} has no numeric array. Save a matrix, not a struct, cell array or table; "
            "or export a table with writetable."
        )
    tables = [name for name, shape in shapes.items() if sum(n > 1 for n in shape) >= 2]
    name = choose_part(list(shapes), part, origin, "numeric variable", tables)
    check_shape(origin, shapes[name])
    return name


def _check_elements(stream: IO[bytes], order: str, origin: str) -> None:
    """Refuse variables that expand past the limit or are damaged, which can crash SciPy."""
    end = stream.seek(0, io.SEEK_END)
    expanded = 0
    stream.seek(128)
    while stream.tell() < end:
        kind, size = struct.unpack(f"{order}II", stream.read(8))
        following = stream.tell() + size
        if following > end:
            raise EOFError("a variable runs past the end of the file")
        if kind == _COMPRESSED:
            inflater = zlib.decompressobj()
            while stream.tell() < following:
                packed = stream.read(min(2**14, following - stream.tell()))
                expanded += len(inflater.decompress(packed))
                check_bytes(origin, expanded)
            if not inflater.eof:
                raise EOFError("a compressed variable is incomplete")
        else:
            _check_tags(stream, order, following)
        stream.seek(following)


def _check_tags(stream: IO[bytes], order: str, end: int) -> None:
    while stream.tell() + 8 <= end:
        kind, size = struct.unpack(f"{order}II", stream.read(8))
        if kind >> 16:  # A small element keeps its size and its data in the tag.
            kind = kind & 0xFFFF
            size = 0
        if kind not in _ELEMENT_TYPES or stream.tell() + size > end:
            raise ValueError("a variable has an element of unknown type or size")
        stream.seek(size + -size % 8, io.SEEK_CUR)


def _read_classic(stream: IO[bytes], origin: str, part: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    stream.seek(0)
    shapes = {name: shape for name, shape, kind in whosmat(stream) if kind in _NUMERIC}
    shapes.pop("__function_workspace__", None)
    name = _choose(shapes, origin, part)
    stream.seek(0)
    # Newer SciPy warns unless the kind of sparse result is chosen; older has no such option.
    kind = {"spmatrix": False} if "spmatrix" in inspect.signature(loadmat).parameters else {}
    return checked_sparse(loadmat(stream, variable_names=[name], **kind)[name])


def _read_hdf5(stream: IO[bytes], origin: str, part: str | None) -> Any:
    import h5py
    from scipy.sparse import csc_array

    def read(dataset: Any) -> np.ndarray:
        if dataset.external or dataset.is_virtual:
            raise InputError(f"{origin} keeps its data in other files. Save it again in MATLAB.")
        check_shape(origin, dataset.shape)
        check_shape(origin, dataset.chunks or ())
        check_bytes(origin, dataset.nbytes)
        return dataset[()]

    with h5py.File(stream, "r") as file:
        shapes = {}
        for name in file:
            if not isinstance(file.get(name, getlink=True), h5py.HardLink):
                continue
            item = file[name]
            kind = np.asarray(item.attrs.get("MATLAB_class", "")).astype(str).item()
            if "MATLAB_sparse" in item.attrs:
                shapes[name] = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
            elif kind in _NUMERIC and "MATLAB_empty" not in item.attrs:
                shapes[name] = item.shape[::-1]
        name = _choose(shapes, origin, part)
        item = file[name]
        if isinstance(item, h5py.Dataset):
            # MATLAB's arrays are column-major, so HDF5 has their axes reversed.
            return read(item).T
        if "data" not in item:
            return np.zeros(shapes[name])
        rows, starts = (read(item[key]).astype(np.int64) for key in ("ir", "jc"))
        return checked_sparse(csc_array((read(item["data"]), rows, starts), shape=shapes[name]))
