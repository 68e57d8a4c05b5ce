"""What the workflow's tools share: checks of their arguments, draws, and units of observation."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..data.graph_data import GraphData
from ..graphs.pairs import Floats
from ..predictive.likelihood import Likelihood
from ..spec.parameters import Draws
from ..support.errors import InputError, check_choice, check_count

if TYPE_CHECKING:
    from ..fit import Fit
    from ..model import Model

Kind = TypeVar("Kind")


def check_kind(value: object, kind: type[Kind], source: str) -> Kind:
    """Return the value, or refuse it unless it is of this kind, which `source` makes."""
    if not isinstance(value, kind):
        raise InputError(f"Expected a {kind.__name__}, not {type(value).__name__}. Use {source}.")
    return value


def check_fit(value: object) -> Fit:
    """Return the value, or refuse it unless it is a `Fit`."""
    from ..fit import Fit

    return check_kind(value, Fit, "Model.fit or load_fit")


def check_model_or_fit(value: object) -> Model | Fit:
    """Return the value, or refuse it unless it has training data, a prior and a specification."""
    from ..fit import Fit
    from ..model import Model

    return value if isinstance(value, Fit) else check_kind(value, Model, "Model(data), or a Fit")


def check_posterior(fit: Fit, task: str, alternative: str = "") -> Fit:
    """Return the fit, or refuse one that is a single point."""
    if check_fit(fit).settings.method == "map":
        raise InputError(
            f"{task} needs posterior draws, and the method map gives one point. "
            f"Fit with nuts{alternative}."
        )
    return fit


def random_numbers(seed: int | None) -> np.random.Generator:
    """Return a generator, or refuse the seed."""
    return np.random.default_rng(None if seed is None else check_count("seed", seed, 0))


def choose_draws(draws: Draws, count: int, rng: np.random.Generator) -> Draws:
    """Return so many of the draws at random, repeating none until all have been used."""
    return draws.take(np.resize(rng.permutation(len(draws)), count))


def labelled_pairs(data: GraphData) -> np.ndarray:
    """Return the positions of the pairs whose label is known."""
    return np.flatnonzero(~np.isnan(data.labels))


def labelled_graphs(data: GraphData) -> list[int]:
    """Return the positions of the graphs that have any label."""
    return [index for index, graph in enumerate(data) if not np.isnan(graph.labels).all()]


def choose_unit(data: GraphData, by: str | None, units: tuple[str, ...]) -> str:
    """Return what counts as one observation: by default a graph, if there are several."""
    several = len(labelled_graphs(data)) > 1
    if by is None:
        return "graph" if several else "pair"
    check_choice("unit", by, units)
    if by == "graph" and not several:
        others = " or ".join(f"by={unit!r}" for unit in units if unit != "graph")
        raise InputError(
            f"Only one graph has labels, so leaving it out leaves nothing to fit. Use {others}."
        )
    return by


def graph_log_likelihoods(likelihood: Likelihood) -> Floats:
    """Return each observed graph's log likelihood, as (graphs, draws)."""
    data = likelihood.data
    totals = []
    for index in labelled_graphs(data):
        pairs = data.offsets[index] + np.flatnonzero(~np.isnan(data.graphs[index].labels))
        total = np.zeros(len(likelihood.draws))
        for own, block in likelihood.terms(pairs):
            total += block.sum(axis=0) * (len(own) // len(block))
        totals.append(total)
    return np.array(totals)
