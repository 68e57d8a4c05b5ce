"""What the workflow's tools draw and evaluate: parameters, replicated labels, log likelihoods."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..errors import InputError, check_choice, check_count
from ..graphs.pairs import Floats
from ..inference.varying import from_population_prior
from ..predictive.graphwise import GraphwiseLogits
from ..predictive.logits import MEMORY_LIMIT, Logits
from ..spec.likelihood import log_likelihoods
from ..spec.parameters import Draws
from ..spec.prior_density import PriorDensity

if TYPE_CHECKING:
    from ..fit import Fit
    from ..model import Model

Kind = TypeVar("Kind")
_RANDOM_NUMBERS_AT_ONCE = 2**20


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


def prior_density(model: Model | Fit) -> PriorDensity:
    """Return the prior, or refuse a model whose own Stan program may state another."""
    if user := model.specification.program:
        raise InputError(
            f"The prior is whatever {user.name} states, so the package cannot draw from it or "
            "weigh it. To see it, run the exported program without its statement about label."
        )
    return PriorDensity(model.prior, len(model.specification.covariates))


def prior_logits(model: Model | Fit, count: int, rng: np.random.Generator) -> Logits:
    """Return the training graphs' logits under draws from the prior."""
    draws = Draws.from_points(prior_density(model).draw(count, rng))
    if not model.specification.varying:
        return Logits(model.data, model.specification, draws)
    draws = from_population_prior(draws, len(model.data), rng)
    return GraphwiseLogits(model.data, model.specification, draws)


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


def replicate(logits: Logits, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one 0/1 replicate of these ascending pairs under each draw, as (draws, pairs)."""
    draws = len(logits.draws)
    if draws * len(pairs) > MEMORY_LIMIT:
        raise InputError(
            f"{draws:,} replicates of {len(pairs):,} pairs would take more than the limit of "
            f"{MEMORY_LIMIT / 2**30:g} GiB. Ask for at most draws={MEMORY_LIMIT // len(pairs)}."
        )
    edges = np.empty((draws, len(pairs)), dtype=bool)
    rows = max(1, _RANDOM_NUMBERS_AT_ONCE // draws)
    for own, block in logits.blocks(pairs):
        probability, places = expit(block), np.searchsorted(pairs, own)
        # Pruned pairs come in one row for all, but each needs random numbers of its own.
        for part in np.array_split(places, -(-len(places) // rows) if len(block) == 1 else 1):
            edges[:, part] = (rng.random((len(part), draws)) < probability).T
    return edges


def pair_log_likelihoods(logits: Logits, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
    """Yield labelled pairs and their log likelihoods, in blocks like those of `Logits.blocks`."""
    labels = logits.data.labels[pairs]
    for label in (0, 1):
        for own, block in logits.blocks(pairs[labels == label]):
            yield own, log_likelihoods(label, block)


def graph_log_likelihoods(logits: Logits) -> Floats:
    """Return each labelled graph's log likelihood, as (graphs, draws)."""
    data = logits.data
    totals = []
    for index in labelled_graphs(data):
        pairs = data.offsets[index] + np.flatnonzero(~np.isnan(data.graphs[index].labels))
        total = np.zeros(len(logits.draws))
        for own, block in pair_log_likelihoods(logits, pairs):
            total += block.sum(axis=0) * (len(own) // len(block))
        totals.append(total)
    return np.array(totals)
