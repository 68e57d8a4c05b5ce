"""A graph's nodes, and what its distances and labels must satisfy, whatever their source."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..io.cells import Names, as_names, drop_advice, loose, with_near_matches
from ..io.reading import Reading, check_nodes
from ..support import Floats, Ints
from ..support.errors import InputError, counted, listing, quoted
from .graph import flatten, pair_nodes, to_square

#: What `NodeSet.locate` gives in place of a position.
DROPPED = -1
UNKNOWN = -2
TRANSPOSE_ADVICE = (
    "The transposed reading would match: switch --nodes-in-rows (in Python, nodes_in_rows=)."
)
# Tolerances are shares of the data's own size, so that its units do not matter.
_ROUNDING = 1e-3
_IDENTICAL = 1e-12
_FAR_OUTLIER = 20
_ZEROS_EXAMINED = 1000
_NODES_EXAMINED = 150
_MANY_NEGATIVE = 0.15


@dataclass(frozen=True)
class NodeSet:
    """The nodes of one graph, as labels and covariates have to find them.

    Attributes
    ----------
    origin : str
        The file or graph, for messages.
    listed : tuple
        The nodes as the input had them.
    dropped : frozenset
        Those that the user left out.
    named : bool
        False where the nodes were only numbered.
    transposed : tuple of str
        What the nodes would be had rows and columns been swapped.
    """

    origin: str
    listed: Names
    dropped: frozenset[Any] = frozenset()
    named: bool = True
    transposed: tuple[str, ...] = ()

    @cached_property
    def names(self) -> Names:
        """The nodes of the graph."""
        return as_names(name for name in self.listed if name not in self.dropped)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _exact(self) -> dict[str, int]:
        kept = {str(name): position for position, name in enumerate(self.names)}
        return dict.fromkeys(map(str, self.dropped), DROPPED) | kept

    @cached_property
    def _loose(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for name, position in self._exact.items():
            key = loose(name)
            found[key] = UNKNOWN if key in found else position
        return found

    def position(self, name: str) -> int:
        """Return the position of the node with this name, `DROPPED` or `UNKNOWN`."""
        return self._exact[name] if name in self._exact else self._loose.get(loose(name), UNKNOWN)

    def locate(self, names: Sequence[str], reading: Reading, *, distinct: bool = False) -> Ints:
        """Return each name's `position`.

        With `distinct`, different names are different nodes, so a near spelling does not
        take a node that is also there under its exact name.
        """
        found = {name: self.position(name) for name in dict.fromkeys(names)}
        respelt = [name for name, at in found.items() if at >= 0 and name not in self._exact]
        if distinct:
            found |= {n: UNKNOWN for n in respelt if str(self.names[found[n]]) in found}
            respelt = [name for name in respelt if found[name] >= 0]
        if respelt:
            reading.note(
                "spelling",
                f"Names were matched to the nodes of {self.origin} whatever their case and "
                f"spacing, as {quoted(respelt[0])} to {quoted(self.names[found[respelt[0]]])}.",
            )
        return np.fromiter(map(found.__getitem__, names), np.int64, len(names))

    def in_order(self, origin: str, count: int) -> Ints:
        """Return the positions of so many unnamed entries, which follow the nodes' order."""
        if count == len(self):
            return np.arange(count)
        if count == len(self.listed):
            return np.array([self._exact[str(name)] for name in self.listed])
        swapped = f" {TRANSPOSE_ADVICE}" if count == len(self.transposed) else ""
        raise InputError(
            f"{origin} is for {count:,} nodes, but {self.origin} has {len(self):,}. "
            f"Without names they are matched by order, so give one entry per node.{swapped}"
        )

    def pair(self, index: int) -> str:
        """Return the two nodes of a flattened pair, for messages."""
        first, second = pair_nodes(index, len(self))
        return f"({quoted(self.names[first])}, {quoted(self.names[second])})"

    def unmatched(
        self, origin: str, names: Sequence[str], may_be_extra: bool = False
    ) -> InputError:
        """Return the error for names that match no node."""
        if 2 * len(set(names) & set(self.transposed)) >= min(len(names), len(self.transposed)) > 0:
            fix = TRANSPOSE_ADVICE
        elif self.named:
            fix = f"The nodes are {listing(self.names)}. Correct the names or remove them."
            fix += " To ignore them, say --extra-nodes (extra_nodes=True)." if may_be_extra else ""
        else:
            fix = (
                f"Those nodes have no names, so they are numbered from 0 to {len(self.listed) - 1}."
                " Use these numbers, count from 1 with --first-node 1, or name the nodes with a "
                "header row (in Python, nodes=). If the file has names that look like numbers, say "
                "--header for its first row, or --id-column for a column of them."
            )
        shown = with_near_matches(names, self.names if self.named else ())
        return InputError(f"{origin} has names that match no node of {self.origin}: {shown}. {fix}")

    def first_number(self, origin: str, names: Collection[str], reading: Reading) -> int:
        """Return what a file calls the first of nodes that have no names: 0, or else 1."""
        if self.named or reading.layout.first_node is not None:
            return 0
        numbers = {int(name) for name in names if name.isdecimal()}
        size = len(self.listed)
        if not numbers or (0 in numbers and size not in numbers):
            return 0
        if 0 not in numbers and max(numbers) == size:
            reading.note("one-based", f"{origin} counts from 1, so its node 1 is node 0 here.")
            return 1
        raise InputError(
            f"{origin} numbers nodes from {min(numbers)} to {max(numbers)}, and the {size} nodes "
            f"of {self.origin} have no names. Say which number the first has, with --first-node 0 "
            "or --first-node 1 (first_node=). An atlas's row 0 is usually the background."
        )


def check_trainable(labels: Floats) -> None:
    """Refuse labels from which nothing can be learnt: all 0, all 1 or all unknown."""
    edges = np.count_nonzero(labels == 1)
    others = np.count_nonzero(labels == 0)
    if not edges and not others:
        raise InputError(
            "The labels are all unknown, and fitting needs some. Give --adjacency, --edges or "
            "--groups (in Python, adjacency=, edges= or groups=). If there are none, fit with "
            "--no-labels (Model.without_labels)."
        )
    if not edges:
        raise InputError(
            f"The labels are all 0: there is no edge among {counted(int(others), 'labelled pair')}"
            ". Fitting needs both kinds: label some edges, or put some nodes in the same group."
        )
    if not others:
        raise InputError(
            "The labels are all 1: every labelled pair is an edge. Fitting needs both kinds: "
            "label some pairs 0 (a blank is unknown), use more than one group, or remove an edge "
            "list's label column so that unlisted pairs count as absent. If only edges are known, "
            "fit with --positives-only and a belief about the density."
        )


def check_belief_stated(belief: object) -> None:
    """Refuse a fit to positives only that has no belief about the density."""
    if not belief:
        raise InputError(
            "Known edges alone cannot tell how many others there are. State a belief, with "
            "--density or --degree (in Python, density= or degree=)."
        )


def check_size(nodes: NodeSet) -> None:
    """Refuse a graph with too few or too many nodes."""
    check_nodes(nodes.origin, len(nodes))
    if len(nodes) < 3:
        which = f" ({listing(nodes.names)})" if len(nodes) else ""
        raise InputError(
            f"{nodes.origin} has {counted(len(nodes), 'node')}{which}, and a graph needs at least "
            "3. Give one column of numbers per node (or read a long table with --long), or use "
            "--nodes-in-rows for signals with one row per node."
        )


def check_finite(values: Floats, nodes: NodeSet, what: str, origin: str) -> None:
    """Refuse flattened values that are NaN or infinite, and name the first pair."""
    bad = ~np.isfinite(values)
    if bad.any():
        first = int(bad.argmax())
        state = "missing (NaN)" if np.isnan(values[first]) else "infinite"
        raise InputError(
            f"{origin}: the {what} of {nodes.pair(first)} is {state}; "
            f"{counted(int(bad.sum()), 'pair')} in all. Give every pair a finite {what}, or leave "
            "the node out with --drop."
        )


def symmetric_pairs(matrix: Floats, nodes: NodeSet, what: str, origin: str) -> Floats:
    """Return a matrix's pairs, provided that it is finite and symmetric up to rounding."""
    upper = flatten(matrix)
    lower = flatten(matrix.T)
    check_finite(np.where(np.isfinite(upper), lower, upper), nodes, what, origin)
    if np.array_equal(upper, lower):
        return upper
    size = np.maximum(np.abs(upper), np.abs(lower))
    upper = upper / 2
    lower = lower / 2
    uneven = np.abs(upper - lower) > _ROUNDING / 2 * np.maximum(size, np.median(size))
    if uneven.any():
        at = int(uneven.argmax())
        raise InputError(
            f"{origin} is not symmetric: the {what} of {nodes.pair(at)} is {2 * upper[at]:g} one "
            f"way and {2 * lower[at]:g} the other. Graphs are undirected: average the matrix with "
            "its transpose, or mirror it if only one triangle is filled."
        )
    return upper + lower


def matrix_distances(matrix: Floats, nodes: NodeSet, reading: Reading) -> Floats:
    """Return the flattened distances of a square matrix, unless it holds something else."""
    distances = symmetric_pairs(matrix, nodes, "distance", nodes.origin)
    diagonal = np.diagonal(matrix)
    if reading.layout.similarities:
        return max(1, distances.max()) - distances
    if np.isfinite(diagonal).all() and np.ptp(distances) > 0:
        roots = np.sqrt(np.maximum(diagonal, 0))
        # Cauchy-Schwarz: no correlation, covariance or kernel exceeds what its diagonal allows.
        bounded = np.abs(distances) <= (1 + _ROUNDING) * flatten(np.outer(roots, roots))
        if (roots.all() and bounded.all()) or diagonal.min() >= distances.max() > 0:
            raise InputError(
                f"{nodes.origin} is a correlation or similarity matrix, not distances: each node "
                "scores highest with itself. Say --similarities (similarities=True), which turns "
                "each r into 1 - r."
            )
        if np.abs(diagonal).max() > _ROUNDING * np.abs(distances).max():
            reading.note("diagonal", f"The diagonal of {nodes.origin} is not zero; it is ignored.")
    if _could_be_correlations(distances, len(nodes)):
        reading.flag_ambiguity(
            "distances",
            f"The values of {nodes.origin} look like correlations, but distances are small for "
            "nodes that are alike. For 1 - r, say --similarities (similarities=True).",
        )
    elif (np.ptp(distances) and np.mean(distances == 0) > 0.5) or np.isin(distances, (0, 1)).all():
        reading.flag_ambiguity(
            "distances",
            f"The distances of {nodes.origin} are mostly 0, or all 0 or 1. If it is an adjacency "
            "matrix, it belongs under --adjacency, and weights need --similarities.",
        )
    return distances


def _could_be_correlations(distances: Floats, size: int) -> bool:
    if size < 4:
        return False
    # Fisher's z, or partial correlations, whose matrix need not be positive definite.
    if np.mean(distances < 0) > _MANY_NEGATIVE and 0 < distances.max() < 3 and distances.min() > -3:
        return True
    if np.abs(distances).max() > 1 or not np.ptp(distances):
        return False
    square = to_square(distances, size)[:_NODES_EXAMINED, :_NODES_EXAMINED]
    if np.linalg.eigvalsh(square)[0] < -1.02:  # No diagonal of ones makes it a correlation matrix.
        return False
    # Small distances pass that test too. But once centred, they have no large positive eigenvalue.
    centred = square - square.mean(axis=0) - square.mean(axis=1)[:, None] + square.mean()
    low, *_, high = np.linalg.eigvalsh(centred)
    return bool(high > -0.3 * low or (size >= 10 and distances.mean() > 0.35))


def check_distances(distances: Floats, nodes: NodeSet, reading: Reading) -> None:
    """Refuse distances that cannot be used, and remark on odd ones."""
    check_finite(distances, nodes, "distance", nodes.origin)
    low = distances.min()
    high = distances.max()
    if high - low <= _IDENTICAL * max(abs(low), abs(high)):
        raise InputError(
            f"All distances of {nodes.origin} are equal ({high:g}), so they cannot tell one pair "
            "from another. Check the input, or choose other transforms or another metric."
        )
    typical = float(np.median(np.abs(distances)))
    if negative := int(np.count_nonzero(distances < -_IDENTICAL * typical)):
        reading.note(
            "negative",
            f"{nodes.origin} has {counted(negative, 'negative distance')}. Those pairs are taken "
            "to be the most alike.",
        )
    square = to_square(distances, len(nodes))
    _warn_of_duplicates(square, np.abs(distances) <= _IDENTICAL * typical, nodes, reading)
    np.fill_diagonal(square, np.inf)
    far = np.flatnonzero(square.min(axis=1) / _FAR_OUTLIER > typical)
    if far.size and typical > 0:
        names = [nodes.names[at] for at in far]
        reading.warn(
            "outlier",
            f"{nodes.origin} has a far outlier: {listing(names)}, over {_FAR_OUTLIER} times the "
            "median distance from every other node. Check its units, standardize the signals, "
            f"or use {drop_advice(names)}.",
        )


def _warn_of_duplicates(
    square: Floats, zero: NDArray[np.bool_], nodes: NodeSet, reading: Reading
) -> None:
    twins = []
    for at in np.flatnonzero(zero)[:_ZEROS_EXAMINED]:
        first, second = (square[node] for node in pair_nodes(at, len(nodes)))
        if np.abs(first - second).max() <= 1e-6 * np.abs(first).max():
            twins.append(at)
    if twins:
        shown = ", ".join(map(nodes.pair, twins[:5])) + (" and more" if len(twins) > 5 else "")
        reading.warn(
            "duplicates",
            f"{nodes.origin} has duplicate nodes, at distance zero from each other: {shown}. "
            "If one is a copy, leave it out with --drop.",
        )
