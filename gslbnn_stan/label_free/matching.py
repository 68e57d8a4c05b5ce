"""Trying many simulators, and keeping those whose signals look most like the data's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ..errors import InputError
from ..graphs.pairs import Floats, flatten, pair_count, to_square
from ..support.progress import tracked
from .dependence import Dependence
from .simulators import Graphs, GraphSimulator, Signals, SignalSimulator

_LEVELS = (0.01, 0.1, 0.5, 0.8, 0.9, 0.95, 0.99)
#: What `summarise` returns.
SUMMARIES = (
    *(f"eigenvalue {which}" for which in ("1", "2", "at 75%", "at 50%", "at 25%")),
    *(f"{kind} at {level:.0%}" for kind in ("correlation", "partial") for level in _LEVELS),
    "agreement of the two",
    "unevenness of nodes",
    "closed triangles",
)
_CANDIDATES, _KEPT = 300, 16
# Each generation redraws this share of the settings of the nearest scenarios.
_GENERATIONS, _MUTATION = 3, 0.3
# A candidate is judged on about this many pairs, if the data have them.
_PAIRS_JUDGED = 400
# Beyond this many nodes fewer candidates are tried: their eigenvalues alone would take minutes.
_LARGE = 220


@dataclass(frozen=True)
class Scenario:
    """One way in which the data might have come about."""

    density: float
    graphs: GraphSimulator
    signals: SignalSimulator

    def run(self, like: Dependence, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the labels and the signals of a graph of the same size."""
        size, shape = like.size, (like.observations, like.size)
        adjacency = np.asarray(self.graphs(size, self.density, rng), dtype=float)
        binary = adjacency.shape == (size, size) and ((adjacency == 0) | (adjacency == 1)).all()
        if not (binary and (adjacency == adjacency.T).all()):
            raise InputError(
                f"The simulator of graphs must return a symmetric 0/1 matrix for {size} nodes."
            )
        signals = np.asarray(self.signals(adjacency, like.observations, rng), dtype=float)
        if signals.shape != shape or not np.isfinite(signals).all():
            raise InputError(
                f"The simulator of signals must return finite observations × nodes, {shape}, "
                f"not an array of shape {signals.shape}."
            )
        return flatten(adjacency), signals - like.centred * signals.mean(axis=1, keepdims=True)


def _quantiles(values: Floats, levels: Sequence[float]) -> Floats:
    return np.interp(levels, np.linspace(0, 1, len(values)), np.sort(values))


def summarise(dependence: Dependence) -> Floats:
    """Return the `SUMMARIES`. Eigenvalues are logarithms, and quantiles damped z scores."""
    values = dependence.spectrum[0][-min(dependence.size, dependence.observations - 1) :]
    spectrum = np.log(np.append(values[:-3:-1], _quantiles(values, (0.75, 0.5, 0.25))) + 0.02)
    plain, partial = flatten(dependence.correlation), dependence.partial(dependence.ridge)
    scale = np.sqrt(dependence.observations) / 2
    quantiles = [np.arcsinh(scale * _quantiles(each, _LEVELS)) for each in (plain, partial)]
    agreement = plain @ partial / np.sqrt((plain @ plain) * (partial @ partial) + 1e-24)
    ties = to_square(np.tanh((scale * partial / 2) ** 4), dependence.size)
    degrees = ties.sum(axis=1) + 0.1
    closed = ((ties @ ties) * ties).sum() / (degrees @ degrees)
    shape = [
        np.arctanh(0.99 * agreement),
        np.log(degrees.std() / degrees.mean() + 0.05),
        closed**0.5,
    ]
    return np.concatenate([spectrum, *quantiles, shape])


def match(
    data: Sequence[Dependence],
    belief: tuple[float, float],
    graphs: GraphSimulator | None,
    signals: SignalSimulator | None,
    rng: np.random.Generator,
) -> tuple[list[Scenario], Floats]:
    """Return the nearest scenarios, and how far each one's summaries are from the data's.

    The gaps are (scenarios, summaries), in units of their spread over all the candidates.
    """
    largest, observed = max(each.size for each in data), [summarise(each) for each in data]
    repeats = int(np.clip(_PAIRS_JUDGED // pair_count(largest), 1, len(data)))
    count = max(3 * _KEPT, int(_CANDIDATES * min(1, _LARGE / largest) ** 2))
    # Subjects alike in size and length are taken together, which averages their own noise out.
    shapes = np.log([(each.size, each.observations) for each in data])
    targets = [
        np.mean(observed, axis=0, where=(np.abs(shapes - own).max(axis=1) < 0.2)[:, None])
        for own in shapes
    ]

    def fresh() -> Scenario:
        density = float(expit(rng.uniform(*logit(belief))))
        return Scenario(density, graphs or Graphs.drawn(rng), signals or Signals.drawn(rng))

    def gap(scenario: Scenario) -> Floats:
        found = []
        for index in rng.integers(len(data), size=repeats):
            # The built-in signals are Gaussian, so their ranks would say the same.
            simulated = Dependence.of_simulation(scenario.run(data[index], rng)[1], bool(signals))
            found.append(summarise(simulated) - targets[index])
        return np.mean(found, axis=0)

    scenarios = [fresh() for _ in range(count)]
    gaps = [gap(scenario) for scenario in tracked(scenarios, "Trying simulations")]
    spread = np.subtract(*np.quantile(gaps, [0.84, 0.16], axis=0)) / 2 + 0.02

    def nearest(count: int) -> np.ndarray:
        return np.argsort(np.linalg.norm(gaps / spread, axis=1), kind="stable")[:count]

    for _ in tracked(range(_GENERATIONS), "Improving them"):
        for parent in np.resize(nearest(2 * _KEPT), count // 3):
            scenarios.append(_mutated(scenarios[parent], fresh(), rng))
            gaps.append(gap(scenarios[-1]))
    return [scenarios[index] for index in nearest(_KEPT)], (gaps / spread)[nearest(_KEPT)]


def _mutated(old: Any, new: Any, rng: np.random.Generator) -> Any:
    """Return a scenario with some of its settings, at any depth, taken from another."""
    if not isinstance(old, Scenario | Graphs | Signals):
        return new if rng.random() < _MUTATION else old
    return type(old)(
        *(_mutated(a, b, rng) for a, b in zip(vars(old).values(), vars(new).values(), strict=True))
    )
