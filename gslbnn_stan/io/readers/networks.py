"""Graph files, through networkx, after a streaming pass that checks what networkx would not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from xml.parsers import expat

from ...graphs.limits import check_bytes, check_elements
from ...support.errors import InputError, muted
from .text import Opener, checked_lines


def read_network(opener: Opener, origin: str, kind: str) -> Any:
    """Return the networkx graph in a GraphML, GEXF, GML or Pajek file."""
    import networkx as nx

    if kind in ("gml", "pajek"):
        lines = checked_lines(opener, origin)
        check_elements(origin, sum(len(line.split()) for line in lines()) // 3)
        # Labels need not be unique or present. They name the nodes later, where they do.
        return nx.parse_gml(lines(), label="id") if kind == "gml" else _read_pajek(lines, origin)
    if _count_elements(opener, origin)["graph"] != 1:
        raise InputError(f"{origin} must hold exactly one graph. Save each in its own file.")
    # It warns of ports and untyped attributes, which labels do not use.
    with opener() as stream, muted("networkx"):
        return nx.read_gexf(stream) if kind == "gexf" else nx.read_graphml(stream)


def _read_pajek(lines: Callable[[], Iterator[str]], origin: str) -> Any:
    import networkx as nx

    # networkx would silently drop a second section, and misread lists of neighbours.
    sections = [line.split()[0].lower() for line in lines() if line.startswith("*")]
    if [s for s in sections if s not in ("*network", "*vertices")] not in (["*edges"], ["*arcs"]):
        raise InputError(f"{origin} needs one section *Edges or *Arcs. Save it so, or as GraphML.")
    return nx.parse_pajek(line for line in lines() if line.strip() and line[0] != "%")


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
