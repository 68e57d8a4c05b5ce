"""``gslbnn inspect``: what is understood of the input."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from ..data.graph_data import GraphData
from ..graphs.graph import Graph
from ..graphs.pairs import Floats
from ..graphs.reading import listing
from ..options.inputs import INPUT, LABELS, PREPROCESSING, read_data
from ..options.option import add_sections

_GRAPHS_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_sections(parser, (INPUT, PREPROCESSING, LABELS))
    parser.add_argument("--json", action="store_true", help="print every graph, as JSON")


def run(args: argparse.Namespace) -> int:
    """Read the input and describe it."""
    data = read_data(args)
    print(json.dumps(_data_facts(data), indent=2) if args.json else _text(data))
    return 0


def _spread(values: Floats) -> dict[str, float]:
    low, median, high = np.quantile(values, [0, 0.5, 1])
    found = {"min": low, "median": median, "mean": (values / values.size).sum(), "max": high}
    return {name: float(f"{value:.9g}") for name, value in found.items()}


def _graph_facts(graph: Graph) -> dict[str, Any]:
    labelled, edges = int(np.sum(~np.isnan(graph.labels))), int(np.sum(graph.labels == 1))
    return {
        "name": graph.name,
        "nodes": list(graph.nodes),
        "observations": graph.n_observations,
        "missing_values": graph.n_missing,
        "dropped": list(graph.dropped),
        "pairs": len(graph.labels),
        "labelled_pairs": labelled,
        "edges": edges,
        "density": edges / labelled if labelled else None,
        "distances": _spread(graph.distances),
        "edge_distances": _spread(graph.distances[graph.labels == 1]) if edges else None,
        "covariates": {name: _spread(values) for name, values in graph.covariates.items()},
    }


def _data_facts(data: GraphData) -> dict[str, Any]:
    return {
        "description": data.describe(),
        "preprocessing": asdict(data.preprocessing) if data.preprocessing else None,
        "graphs": [_graph_facts(graph) for graph in data],
        "notes": list(data.notes),
        "warnings": list(data.warnings),
    }


def _text(data: GraphData) -> str:
    lines = [data.describe()]
    if data.preprocessing:
        lines.append(f"Distances come from {data.preprocessing}.")
    for graph in data.graphs[:_GRAPHS_SHOWN]:
        facts = _graph_facts(graph)
        rows = {"nodes": f"{graph.size:,}: {listing(graph.nodes, 8)}"}
        if graph.n_observations is not None:
            rows["observations"] = f"{graph.n_observations:,}"
            rows["missing values"] = f"{graph.n_missing:,}"
        rows["dropped columns"] = listing(graph.dropped, 8) or "none"
        rows["labelled pairs"] = f"{facts['labelled_pairs']:,} of {facts['pairs']:,}"
        if facts["density"] is not None:
            rows["density"] = f"{facts['density']:.3g} ({facts['edges']:,} edges)"
        spreads = {"distances": facts["distances"], "  among edges": facts["edge_distances"]}
        spreads |= {f"covariate {name}": spread for name, spread in facts["covariates"].items()}
        for title, spread in spreads.items():
            if spread:
                rows[title] = "{min:.3g} to {max:.3g}, median {median:.3g}".format(**spread)
        lines += ["", f"Graph {graph.name}", *(f"  {k:<16} {v}" for k, v in rows.items())]
    if len(data) > _GRAPHS_SHOWN:
        lines += ["", f"{len(data) - _GRAPHS_SHOWN:,} more; --json lists every graph."]
    return "\n".join(lines)
