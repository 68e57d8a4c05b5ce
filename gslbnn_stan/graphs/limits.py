"""How much input is accepted. Each check runs on a declared size, before memory is taken."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..support.errors import InputError

MAX_NODES = 10_000
MAX_PAIRS = 50_000_000
MAX_GRAPHS = 100_000
#: A square table of `MAX_NODES` nodes, with room for names.
MAX_CELLS = 101_000_000
#: Of one file, after decompression.
MAX_BYTES = 2**30
#: Worksheets and GraphML become Python objects, at tens to hundreds of bytes apiece.
MAX_SHEET_CELLS = 30_000_000
MAX_XML_ELEMENTS = 5_000_000
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _check(origin: str, count: int, limit: int, unit: str, fix: str) -> None:
    if count > limit:
        raise InputError(f"{origin} is too large: it has over {limit:,} {unit}, the limit. {fix}")


def check_nodes(origin: str, nodes: int) -> None:
    """Refuse a graph with too many nodes."""
    fix = f"Keep fewer than its {nodes:,}, or check that rows and columns are not swapped."
    _check(origin, nodes, MAX_NODES, "nodes", fix)


def check_pairs(origin: str, pairs: int) -> None:
    """Refuse a data set with too many pairs."""
    _check(origin, pairs, MAX_PAIRS, "pairs of nodes", "Give fewer or smaller graphs at a time.")


def check_graphs(origin: str, graphs: int) -> None:
    """Refuse a data set with too many graphs."""
    _check(origin, graphs, MAX_GRAPHS, "graphs", "Give fewer graphs at a time.")


def check_shape(origin: str, shape: Sequence[int], limit: int = MAX_CELLS) -> None:
    """Refuse an array or table with too many cells."""
    cells = math.prod(max(1, int(length)) for length in shape)
    _check(origin, cells, limit, "cells", "Keep fewer nodes, observations or graphs in it.")


def check_elements(origin: str, elements: int) -> None:
    """Refuse GraphML with too many elements."""
    _check(origin, elements, MAX_XML_ELEMENTS, "XML elements", "Save it as an edge list in CSV.")


def check_bytes(origin: str, size: int) -> None:
    """Refuse a file that is, or expands to, too many bytes."""
    fix = "Keep fewer nodes, observations or graphs in it."
    _check(origin, size, MAX_BYTES, "bytes when expanded", fix)


def check_free_memory(work: str, needed: int) -> None:
    """Refuse work that needs more bytes than the machine, the container or the process has left."""
    import psutil

    process, free = psutil.Process(), psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # No such file, or "max": no container's limit.
        free = min(free, int(_CGROUP_LIMIT.read_text()) - process.memory_info().rss)
    if needed > free:
        raise InputError(
            f"{work} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are "
            "free. Keep fewer nodes or graphs, or use a larger machine."
        )
