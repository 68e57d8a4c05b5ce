"""Prevalences under a fit with labels, from each subject's likelihood ratios for an edge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from ..data.graph import pair_count
from ..data.subjects import shared_nodes
from ..model.prediction import Prediction
from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.draws import Draws
from ..sampling.driver import sample_program
from ..sampling.methods import Settings, Start
from ..support import Floats, Ints
from ..support.errors import InputError
from .estimates import pairs_at
from .prevalence import LEVELS, Prevalences, summarised

# No single recording is taken to be surer than this.
_SUREST = 1e-6
# A non-edge may lean towards being an edge in every subject alike, as when all their regressions
# miss one path. These are how far it may, on a scale where 1 is an edge, and how likely each is.
_LEANINGS = {0.0: 0.7, 0.15: 0.2, 0.3: 0.1}
# The few parameters are known well enough from so many pairs.
_MOST_PAIRS = 5000
_DRAWS_AVERAGED = 200
# Groups are comparable if one shows so many common edges at least this share as clearly.
_FEWEST_COMMON = 8
_AS_CLEAR = 0.8
# The grid's log odds reach this far, and are closest together in the middle.
_REACH = 9.0
_WARP = 2.2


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
        names, places = shared_nodes(data)
        pairs = []
        log_ratios = []
        absent = []
        of_model = prediction.logits.log_ratios()
        bound = -logit(_SUREST)
        for index, own in enumerate(places):
            pairs.append(pairs_at(own, len(names)))
            part = prediction.locate(index)[1]
            chance = np.clip(prediction.probability[part], _SUREST, 1 - _SUREST)
            found = logit(chance) - logit(chance.mean()) if of_model is None else of_model[part]
            log_ratios.append(np.clip(found, -bound, bound))
            absent.append((1 - chance) / (1 - chance).sum())
        if np.bincount(np.concatenate(pairs)).max() < 2:
            raise InputError("No two graphs share a pair of nodes. Give the nodes the same names.")
        return cls(names, pairs, log_ratios, absent)

    def log_likelihoods(self, groups: Sequence[Ints], grid: Floats) -> Floats:
        """Return each group's log likelihood of each prevalence, as (groups, pairs, grid).

        A non-edge's density is the null's, tilted by a power of the ratio. For normal z scores
        that shifts it by a share of an edge's effect. Each pair takes the power that is the most
        probable, given all the subjects.
        """
        pairs = pair_count(len(self.nodes))
        prevalence = expit(grid)
        chosen = np.empty((len(groups), pairs, len(grid)))
        best = np.full(pairs, -np.inf)
        for leaning, prior in _LEANINGS.items():
            totals = np.zeros(chosen.shape)
            for total, members in zip(totals, groups, strict=True):
                for subject in members:
                    if_edge = np.exp(self.log_ratios[subject])
                    if_not = if_edge**leaning / (self.absent[subject] @ if_edge**leaning)
                    mixed = np.outer(if_edge, prevalence) + np.outer(if_not, 1 - prevalence)
                    total[self.pairs[subject]] += np.log(mixed)
            score = np.log(prior) + logsumexp(totals.sum(axis=0), axis=1)
            chosen[:, score > best] = totals[:, score > best]
            best = np.maximum(best, score)
        return chosen

    def check_equally_clear(self, groups: Sequence[Ints]) -> None:
        """Refuse two groups of which one shows the common edges far less clearly.

        Noise hides edges all over, and each would then seem to be rarer in that group.
        """
        from scipy.stats import ttest_ind

        ratios = np.full((len(self.pairs), pair_count(len(self.nodes))), np.nan)
        for row, pairs, own in zip(ratios, self.pairs, self.log_ratios, strict=True):
            row[pairs] = own
        ratios = ratios[:, ~np.isnan(ratios).any(axis=0)]
        is_common = ratios.mean(axis=0) > 0
        if is_common.sum() < _FEWEST_COMMON or is_common.all():
            return
        # A median leaves out the few edges that really differ.
        clarity = np.median(ratios[:, is_common], axis=1) - np.median(ratios[:, ~is_common], axis=1)
        low, high = sorted((clarity[members] for members in groups), key=np.mean)
        is_clear = ttest_ind(low, high, equal_var=False).pvalue < 0.001
        if is_clear and low.mean() < _AS_CLEAR * high.mean():
            raise InputError(
                f"One group shows the common edges only {low.mean() / high.mean():.0%} as clearly "
                "as the other. Noise or shorter recordings do that too, so their prevalences "
                "cannot be compared. Compare the strengths, with --signals and --formula."
            )

    def observed(self, subjects: Ints) -> np.ndarray:
        """Tell of each pair whether any of these subjects has it."""
        own = np.concatenate([self.pairs[subject] for subject in subjects])
        return np.bincount(own, minlength=pair_count(len(self.nodes))) > 0


@dataclass(frozen=True)
class Likelihoods:
    """Of each pair's prevalence: for all subjects, and for any two groups, on one scale."""

    grid: Floats
    together: Floats
    apart: list[Floats]
    observed: np.ndarray

    @classmethod
    def of(cls, ratios: Ratios, groups: list[Ints]) -> Likelihoods:
        """Sum out each subject's edge. Without a contrast there is one group."""
        points = 24 + 3 * int(np.sqrt(len(ratios.pairs)))
        grid = _REACH * np.sinh(np.linspace(-_WARP, _WARP, points)) / np.sinh(_WARP)
        logs = ratios.log_likelihoods(groups, grid)
        # The floor keeps a product of two groups that flatly disagree from rounding to zero.
        each = [np.maximum(np.exp(log - log.max(axis=1, keepdims=True)), 1e-100) for log in logs]
        observed = np.all([ratios.observed(members) for members in groups], axis=0)
        return cls(grid, np.prod(each, axis=0), each if len(each) > 1 else [], observed)

    def stan_data(self, rng: np.random.Generator) -> dict[str, Any]:
        """Return the data of ``study.stan``."""
        rows = np.sort(rng.permutation(np.flatnonzero(self.observed))[:_MOST_PAIRS])
        return {
            "Q": len(self.grid),
            "grid": self.grid,
            "width": self._width,
            "P": len(rows),
            "together": self.together[rows],
            "contrast": int(bool(self.apart)),
            "apart": [each[rows] for each in self.apart],
        }

    @property
    def _width(self) -> Floats:
        return np.diff(self.cells)

    @property
    def cells(self) -> Floats:
        """The ends of the cell around each point of the grid."""
        return np.concatenate([self.grid[:1], (self.grid[1:] + self.grid[:-1]) / 2, self.grid[-1:]])

    def _masses(self, mean: Floats, concentration: Floats) -> Floats:
        """Mirror ``beta_masses``, as (grid, draws)."""
        edges = mean * concentration
        others = (1 - mean) * concentration
        log_density = np.outer(log_expit(self.grid), edges) + np.outer(
            log_expit(-self.grid), others
        )
        density = np.exp(log_density - log_density.max(axis=0))
        mass = density * self._width[:, None]
        mass[[0, -1]] += density[[0, -1]] / [edges, others]
        return mass / mass.sum(axis=0)

    def posterior(self, draws: Mapping[str, Floats]) -> tuple[Floats, list[Floats]]:
        """Return the mass on the grid of one prevalence for all, and of each group's own.

        The first and any one of the others sum to 1 for each pair.
        """
        kept = np.linspace(0, draws["concentration"].size - 1, _DRAWS_AVERAGED).astype(int)
        thinned = {name: values.ravel()[kept] for name, values in draws.items()}
        mass = self._masses(thinned["mean_prevalence"], thinned["concentration"])
        share = thinned.get("share_differing", 0.0)
        alone = [each @ mass for each in self.apart]
        total = (1 - share) * (self.together @ mass) + share * np.prod(alone, axis=0)
        total *= len(kept)
        shared = self.together * ((1 - share) / total @ mass.T)
        own = (share * other / total @ mass.T for other in alone[::-1])
        return shared, [each * prior for each, prior in zip(self.apart, own, strict=True)]

    def draw(self, mass: Floats, levels: Floats) -> Floats:
        """Return the log odds of each pair's prevalence at these ascending quantiles."""
        rising = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.array([np.interp(levels * row[-1], row, self.cells) for row in rising])

    def mean(self, mass: Floats) -> Floats:
        """Return each pair's prevalence summed under this mass."""
        return mass @ expit(self.grid)


class FromPresence(Prevalences):
    """From ``stan/study.stan``, in which a pair is an edge in a subject or is not."""

    def __init__(self, ratios: Ratios, groups: list[Ints], settings: Settings) -> None:
        self.members = groups or [np.arange(len(ratios.pairs))]
        if groups:
            ratios.check_equally_clear(groups)
        self._grid = Likelihoods.of(ratios, self.members)
        self._seed = settings.seed
        if not self._grid.observed.any():
            raise InputError("The groups share no pair of nodes. Give the nodes the same names.")
        program = builtin_program("study")
        data = self._grid.stan_data(np.random.default_rng(settings.seed))
        starts = [Start()] * (settings.chains or 1)
        run = sample_program(program, data, settings, starts, acceptance.SKEWED)
        scalars = {name: v.ravel() for name, v in run.draws.variables.items() if v.size}
        self.run = replace(run, draws=Draws(scalars, run.draws.chains))
        self._shared, self._own = self._grid.posterior(scalars)

    def _draws(self, masses: Sequence[Floats]) -> Floats:
        rng = np.random.default_rng(self._seed)
        return np.array([rng.permuted(self._grid.draw(mass, LEVELS), axis=1) for mass in masses])

    def columns(self, interval: float) -> dict[str, Floats]:
        """Return `prevalence` and its interval, and for two groups their `difference`."""
        mean = self._grid.mean(self._shared)
        shared, *own = expit(self._draws([self._shared, *self._own]))
        if not own:
            return summarised("prevalence", mean, shared, interval)
        differs = self._own[0].sum(axis=1)
        are_apart = differs[:, None] > LEVELS
        sizes = [len(members) for members in self.members]
        means = [self._grid.mean(mass) for mass in self._own]
        overall = np.where(are_apart, np.average(own, axis=0, weights=sizes), shared)
        mean += np.average(means, axis=0, weights=sizes)
        return (
            summarised("prevalence", mean, overall, interval)
            | summarised("difference", means[1] - means[0], are_apart * (own[1] - own[0]), interval)
            | {"probability_differs": differs}
        )

    def log_odds(self) -> Floats:
        """Return draws of the log odds of a further subject's edge, as (groups, pairs, draws)."""
        return self._draws([self._shared + own for own in self._own] or [self._shared])
