"""What each subject's prediction says of each pair, with the nodes matched by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..errors import InputError
from ..graphs.limits import check_nodes
from ..graphs.pairs import Floats, Ints, pair_count, pair_index
from ..prediction import Prediction

# No single recording is taken to be surer than this.
_SUREST = 1e-6


@dataclass(frozen=True)
class Evidence:
    """Each subject's log likelihood ratios for an edge, and which of all the pairs they are of."""

    nodes: tuple[str, ...] | tuple[int, ...]
    pairs: list[Ints]
    log_ratios: list[Floats]

    @classmethod
    def of(cls, prediction: Prediction) -> Evidence:
        """Divide each pair's odds by those of its graph's density."""
        data = prediction.data
        if len(data) < 2:
            raise InputError("A study needs several graphs, one for each subject or period.")
        if len(set(data.sizes)) > 1 and any(g.nodes == tuple(range(g.size)) for g in data):
            raise InputError(
                "The graphs differ in size and their nodes have no names, so they cannot be "
                "matched. Name the nodes in a header row (in Python, nodes=)."
            )
        names = {str(node): node for graph in data for node in graph.nodes}
        check_nodes("The study", len(names))
        places, pairs, log_ratios = {name: at for at, name in enumerate(names)}, [], []
        for index, graph in enumerate(data):
            own = np.array([places[str(node)] for node in graph.nodes])
            first, second = np.triu_indices(graph.size, 1)
            pairs.append(pair_index(own[first], own[second], len(names)))
            chance = np.clip(
                prediction.probability[prediction.locate(index)[1]], _SUREST, 1 - _SUREST
            )
            log_ratios.append(logit(chance) - logit(chance.mean()))
        if np.bincount(np.concatenate(pairs)).max() < 2:
            raise InputError("No two graphs share a pair of nodes. Give the nodes the same names.")
        return cls(tuple(names.values()), pairs, log_ratios)  # type: ignore[arg-type]

    def log_likelihood(self, subjects: Sequence[int] | Ints, grid: Floats) -> Floats:
        """Return these subjects' log likelihood of each prevalence, as (pairs, grid)."""
        total, prevalence = np.zeros((pair_count(len(self.nodes)), len(grid))), expit(grid)
        for subject in subjects:
            total[self.pairs[subject]] += np.log1p(
                np.outer(np.expm1(self.log_ratios[subject]), prevalence)
            )
        return total
