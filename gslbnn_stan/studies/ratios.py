"""What each subject's prediction says of each pair, with the nodes matched by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp

from ..graphs.limits import check_nodes
from ..graphs.pairs import Floats, Ints, pair_count, pair_index
from ..prediction import Prediction
from ..support.errors import InputError

# No single recording is taken to be surer than this.
_SUREST = 1e-6
# A non-edge may lean towards being an edge in every subject alike, as when all their regressions
# miss one path. These are how far it may, on a scale where 1 is an edge, and how likely each is.
_LEANINGS = {0.0: 0.7, 0.15: 0.2, 0.3: 0.1}


@dataclass(frozen=True)
class Ratios:
    """Each subject's log likelihood ratios for an edge, and which of all the pairs they are of."""

    nodes: tuple[str, ...] | tuple[int, ...]
    pairs: list[Ints]
    log_ratios: list[Floats]
    #: Each pair's weight in a mean over a subject's non-edges.
    absent: list[Floats]

    @classmethod
    def of(cls, prediction: Prediction) -> Ratios:
        """Take the model's own ratios, or else each pair's odds over those of its graph."""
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
        places, pairs, log_ratios, absent = {name: at for at, name in enumerate(names)}, [], [], []
        of_model, bound = prediction.logits.log_ratios(), -logit(_SUREST)
        for index, graph in enumerate(data):
            own = np.array([places[str(node)] for node in graph.nodes])
            first, second = np.triu_indices(graph.size, 1)
            pairs.append(pair_index(own[first], own[second], len(names)))
            part = prediction.locate(index)[1]
            chance = np.clip(prediction.probability[part], _SUREST, 1 - _SUREST)
            found = logit(chance) - logit(chance.mean()) if of_model is None else of_model[part]
            log_ratios.append(np.clip(found, -bound, bound))
            absent.append((1 - chance) / (1 - chance).sum())
        if np.bincount(np.concatenate(pairs)).max() < 2:
            raise InputError("No two graphs share a pair of nodes. Give the nodes the same names.")
        return cls(tuple(names.values()), pairs, log_ratios, absent)  # type: ignore[arg-type]

    def log_likelihoods(self, groups: Sequence[Ints], grid: Floats) -> Floats:
        """Return each group's log likelihood of each prevalence, as (groups, pairs, grid).

        A non-edge's density is the null's, tilted by a power of the ratio. For normal z scores
        that shifts it by a share of an edge's effect. Each pair takes the power that is the most
        probable, given all the subjects.
        """
        pairs, prevalence = pair_count(len(self.nodes)), expit(grid)
        chosen, best = np.empty((len(groups), pairs, len(grid))), np.full(pairs, -np.inf)
        for leaning, prior in _LEANINGS.items():
            totals = np.zeros(chosen.shape)
            for total, members in zip(totals, groups, strict=True):
                for subject in members:
                    if_edge = np.exp(self.log_ratios[subject])
                    if_not = if_edge**leaning / (self.absent[subject] @ if_edge**leaning)
                    mixed = np.outer(if_edge, prevalence) + np.outer(if_not, 1 - prevalence)
                    total[self.pairs[subject]] += np.log(mixed)
            merit = np.log(prior) + logsumexp(totals.sum(axis=0), axis=1)
            chosen[:, merit > best], best = totals[:, merit > best], np.maximum(best, merit)
        return chosen

    def observed(self, subjects: Ints) -> np.ndarray:
        """Tell of each pair whether any of these subjects has it."""
        own = np.concatenate([self.pairs[subject] for subject in subjects])
        return np.bincount(own, minlength=pair_count(len(self.nodes))) > 0
