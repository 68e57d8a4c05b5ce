"""The INPUT and LABELS options that several commands share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..graphs.reading import Layout
from ..support.errors import InputError
from .option import Option, Section, file_list, switch

if TYPE_CHECKING:
    from ..data.graph_data import GraphData

COVARIATES = Option(
    "covariates",
    "more predictors for each pair: 'auto', 'evidence', 'known-edges', a matrix (FILE or "
    "NAME=FILE), or a table with source, target (or graph) and a column for each",
    "WORD",
    count="several",
    files=True,
    keywords=("auto", "evidence", "known-edges"),
)
INPUT = Section(
    "input",
    (
        file_list("signals", "tables of observations (rows) by nodes"),
        file_list("distances", "square matrices of dissimilarities"),
        switch("nodes-in-rows", "signals have a row per node"),
        Option("drop", "columns or nodes to leave out", "NAME", count="several"),
        Option(
            "keep", "columns that are signals, though they look like ids", "NAME", count="several"
        ),
        switch("drop-empty", "leave a node out of each graph in which it is empty or constant"),
        Option("id-column", "the column that names the rows", "NAME"),
        Option("long", "the columns of a table with a row per value", "NODE OBS VALUE", count=3),
        Option(
            "field", "the one field to take from a header of several rows, such as Close", "NAME"
        ),
        Option("missing", "further codes for a missing value", "CODE", count="several"),
        COVARIATES,
        Option(
            "decimal",
            "the decimal mark: . or , (default: detected)",
            "MARK",
            choices=(".", ","),
        ),
        Option("header", "whether the first row holds names (default: detected)", kind=bool),
    ),
    "CSV or TSV (also compressed), xlsx, Parquet, .npy, .npz, .mat or .mtx. A file is "
    "one graph, except a 3-D array. FILE:NAME picks a sheet or a variable.",
    one_of=("signals", "distances"),
    required=True,
)
PREPROCESSING = Section(
    "from signals to distances",
    (
        Option(
            "transform",
            "applied to the signals in order: log, log1p, difference, log-returns, rank, "
            "standardize (each per node), center, clr (per observation)",
            "A,B",
            count="repeated",
        ),
        Option(
            "metric",
            "sqeuclidean (the default), correlation (1 - r), abs-correlation (1 - |r|) or "
            "partial-correlation (1 - |partial r|)",
            "M",
        ),
    ),
)
LABELS = Section(
    "labels",
    (
        file_list("adjacency", "matrices of 1, 0 and blank for unknown"),
        file_list(
            "edges",
            "GraphML, GML, GEXF, Pajek, SIF, or source,target: unlisted pairs are absent, or "
            "unknown if there is a column 'label' of 0 and 1",
        ),
        file_list("groups", "node,group: an edge joins nodes of one group"),
    ),
    "One file for each graph, or one for all.",
    one_of=("adjacency", "edges", "groups"),
)
REQUIRED_LABELS = replace(LABELS, required=True)


def split_covariate(word: str) -> tuple[str | None, str]:
    """Return the name (if any) and the file of ``NAME=FILE`` or ``FILE``."""
    name, _, file = word.partition("=")
    return (name, file) if name and file and not os.path.exists(word) else (None, word)


def input_files(args: argparse.Namespace) -> list[Path]:
    """Return the files that `read_data` opens, without ``NAME=`` and ``:SHEET``."""
    from ..io.readers.formats import split_part

    words = [
        w for option in (*INPUT.one_of, *LABELS.one_of) for w in getattr(args, option, None) or ()
    ]
    words += [file for _, file in _covariate_files(getattr(args, "covariates", None) or ())]
    return [split_part(word)[0] for word in words]


def _covariate_files(words: Iterable[str]) -> list[tuple[str | None, str]]:
    return [split_covariate(word) for word in words if word not in COVARIATES.keywords]


def _covariates(words: Iterable[str]) -> list[Any]:
    """Return what ``covariates=`` takes. A name given several times has a file for each graph."""
    named: dict[str, list[str]] = {}
    files = _covariate_files(words)
    for name, file in files:
        if name is not None:
            named.setdefault(name, []).append(file)
    by_name = {name: own if len(own) > 1 else own[0] for name, own in named.items()}
    return [*(file for name, file in files if name is None), by_name]


def read_data(args: argparse.Namespace, *, like: GraphData | None = None) -> GraphData:
    """Return the data that the options describe, read as a fit's data were if those are given."""
    from ..data.graph_data import GraphData

    stored, remembered = (like.preprocessing, like.layout) if like else (None, Layout())
    layout = {name: getattr(args, name) or value for name, value in asdict(remembered).items()}
    shared = {
        "covariates": _covariates(args.covariates or ()),
        "drop": args.drop or (),
        "decimal": args.decimal,
        "header": args.header,
    }
    for kind in ("adjacency", "edges", "groups"):
        if files := getattr(args, kind, None):
            shared[kind] = [Path(file) for file in files]
    transforms, metric = getattr(args, "transform", None), getattr(args, "metric", None)
    if args.distances:
        for name in ("transform", "metric", "nodes_in_rows", *layout):
            if getattr(args, name, None) and name != "missing":
                flag = f"--{name.replace('_', '-')}"
                raise InputError(f"Options such as {flag} apply to --signals. Leave it out here.")
        return GraphData.from_distances(args.distances, missing=layout["missing"], **shared)
    if stored is None and not hasattr(args, "transform"):
        raise InputError(
            "The fit was made from distances, so it has no transforms or metric for signals. "
            "Give --distances, computed in the same way as those it was fitted to."
        )
    return GraphData.from_signals(
        args.signals,
        transforms=stored.transforms if stored else ",".join(transforms or ()),
        metric=stored.metric if stored else metric or "sqeuclidean",
        nodes_in_rows=args.nodes_in_rows,
        **layout,
        **shared,
    )
