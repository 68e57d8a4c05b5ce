"""GraphML, through networkx, after a streaming pass that checks what networkx would not."""

from __future__ import annotations

from collections import Counter
from typing import Any
from xml.parsers import expat

from ...errors import InputError, muted
from ...graphs.limits import check_bytes, check_elements
from .text import Opener


def read_graphml(opener: Opener, origin: str) -> Any:
    """Return the networkx graph in a file."""
    import networkx as nx

    if _count_elements(opener, origin)["graph"] != 1:
        raise InputError(f"{origin} must hold exactly one graph. Save each in its own file.")
    # It warns of ports and untyped attributes, which labels do not use.
    with opener() as stream, muted("networkx"):
        return nx.read_graphml(stream)


def _count_elements(opener: Opener, origin: str) -> Counter[str]:
    counts: Counter[str] = Counter()

    def count(name: str, _: Any) -> None:
        if not counts and name != "graphml":
            raise InputError(f"{origin} is XML or HTML, but not GraphML. Save the table as CSV.")
        counts[name] += 1

    def refuse_entity(*_: Any) -> None:
        raise InputError(
            f"{origin} defines XML entities, which can expand without bound. Save it without them."
        )

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EntityDeclHandler = count, refuse_entity
    size = 0
    with opener() as stream:
        while block := stream.read(2**20):
            size += len(block)
            check_bytes(origin, size)
            parser.Parse(block)
            check_elements(origin, counts.total())
    parser.Parse(b"", True)
    return counts
