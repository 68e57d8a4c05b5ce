"""The simulated graphs that a fit without labels is trained and tested on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..errors import InputError, note
from ..graphs.pairs import Floats, pair_count
from ..predictive.indirect import mean_features, simulated_logits
from ..predictive.scores import classification_scores, lowest_allowed
from ..spec.indirect import Indirect
from ..spec.parameters import Draws
from ..spec.prior import LogNormal, Prior, Shrinkage
from ..spec.sparsity import degree_per_density
from ..spec.specification import Specification
from ..support.parallel import thread_map
from ..support.progress import tracked
from .dependence import Dependence
from .inputs import simulated_graph
from .matching import match
from .simulators import GraphSimulator, SignalSimulator

#: The inputs have no unit, so one network and one prior serve all data.
DEPTH = 30
PRIOR = Prior(
    theta=LogNormal(0.5, 0.1),
    delta=LogNormal(0, 0.15),
    b=LogNormal(1, 1),
    beta=Shrinkage(1, 0.18),
    origin="for simulations",
)
_WIDE_DEGREES = (1.0, 12.0)
# About so many labels train, in at most so many graphs for each simulator.
_LABELS, _MOST_EACH = 24_000, 20
_FDR = 0.1
# Smaller graphs would only wait for the GIL.
_THREADED_PAIRS = 4000
# No signal can show how well a recorded graph matches the one that acts. So the simulators take
# turns at having these shares of their edges recorded in the wrong place.
_FLAWS = (0, 0, 0, 0.15)


def wide_belief(data: GraphData) -> tuple[float, float]:
    """Return the belief that stands in when none is stated, and say so."""
    unit = degree_per_density(data)
    high = min(0.6, _WIDE_DEGREES[1] / unit)
    low = min(high / 4, _WIDE_DEGREES[0] / unit)
    note(
        f"No belief about sparsity was stated, so a wide one is taken: a mean degree of "
        f"{low * unit:.3g} to {high * unit:.3g}. Narrow it with --degree or --density."
    )
    return low, high


def _as_recorded(labels: Floats, flaw: float, rng: np.random.Generator) -> Floats:
    """Return the labels with about this share of the edges swapped with other pairs."""
    moved = rng.random(len(labels)) < flaw
    labels[moved] = rng.permutation(labels[moved])
    return labels


@dataclass(frozen=True)
class Simulations:
    """Graphs from the simulators that resemble the data, which take turns."""

    training: GraphData
    held_out: GraphData
    belief: tuple[float, float]
    gaps: Floats

    @classmethod
    def like(
        cls,
        found: list[Dependence],
        belief: tuple[float, float],
        graphs: GraphSimulator | None,
        signals: SignalSimulator | None,
        seed: int,
    ) -> Simulations:
        """Match simulators to the data's dependences, and run the best afresh."""
        rng = np.random.default_rng(seed)
        scenarios, gaps = match(found, belief, graphs, signals, rng)
        pairs = np.mean([pair_count(each.size) for each in found])
        count = len(scenarios) * int(
            np.clip(round(_LABELS / pairs / len(scenarios)), 1, _MOST_EACH)
        )
        runs = []
        for index in tracked(range(count + max(len(scenarios), count // 2)), "Simulating"):
            scenario = scenarios[index % len(scenarios)]
            labels, values = scenario.run(found[rng.integers(len(found))], rng)
            if signals is None:
                labels = _as_recorded(labels, _FLAWS[index % len(scenarios) % len(_FLAWS)], rng)
            if index < count:
                labels[rng.random(len(labels)) > _LABELS / (count * pairs)] = np.nan
            dependence = Dependence.of_simulation(values, ranked=signals is not None)
            runs.append((f"simulation {index}", labels, dependence))
        threads = 8 if pairs > _THREADED_PAIRS else 1
        made = thread_map(
            lambda run: simulated_graph(*run),
            runs,
            at_most=threads,
            stage="Reading the simulations",
        )
        training, held_out = (GraphData(tuple(part)) for part in (made[:count], made[count:]))
        if not 0 < training.density < 1:
            raise InputError(
                "The simulated graphs need both edges and non-edges. Check the simulator."
            )
        return cls(training, held_out, belief, gaps)

    def record(self, specification: Specification, draws: Draws) -> Indirect:
        """Return how the simulators disagree about the fit, and how it does on held-out graphs."""
        offsets = self._offsets(specification, draws)
        record = Indirect("simulations", self.belief, offsets.tolist(), self.gaps.tolist())
        logits = simulated_logits(
            self.held_out, replace(specification, indirect=record), draws.thin(32), self.belief
        )
        pairs = np.array_split(np.arange(len(self.held_out.labels)), len(self.held_out))
        probability = np.concatenate([expit(logits[part]).mean(axis=1) for part in pairs])
        labels, within = self.held_out.labels, probability >= lowest_allowed(probability, _FDR)
        scores = classification_scores(probability, labels)
        held_out = {
            "ece": scores["ece"],
            "average_precision": scores["average_precision"],
            f"fdr_at_{_FDR}": float((1 - labels[within]).sum() / max(1, within.sum())),
        }
        return replace(record, held_out=held_out)

    def _offsets(self, specification: Specification, draws: Draws) -> Floats:
        """Return each simulator's own coefficients less the fit's, shrunk by half."""
        data, kept = self.training, len(self.gaps)
        known = ~np.isnan(data.labels)
        owner = np.repeat(np.arange(len(data)) % kept, np.diff(data.offsets))[known]
        rows = np.insert(mean_features(data, specification, draws)[:, known], 1, -1, axis=0)
        labels, fitted = data.labels[known], draws.points[:, 1:].mean(axis=0) @ rows

        def information(own: Floats, probability: Floats) -> Floats:
            return (own * probability * (1 - probability)) @ own.T

        # The prior on an offset weighs as much as an average simulator's labels.
        prior = information(rows, expit(fitted)) / kept + np.eye(len(rows))
        offsets = np.zeros((kept, len(rows)))
        for index, offset in enumerate(offsets):
            own, mine = rows[:, owner == index], owner == index
            for _ in range(6):
                probability = expit(fitted[mine] + offset @ own)
                gradient = own @ (labels[mine] - probability) - prior @ offset
                offset += np.linalg.solve(information(own, probability) + prior, gradient)
        return offsets
