"""All that exists only so that older fit files still open, and predict their own graphs.

The formulas are those of the releases that wrote the files, and must never change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from ..data.graph import Evidence, Graph, Sample, end_to_end, flatten, pair_count, to_square
from ..data.graph_data import GraphData
from ..data.signals import partial_correlations
from ..dpg.network import Network
from ..kinds.covariates import design_matrix
from ..kinds.kind import Kind, own_graph
from ..kinds.logits import CERTAIN, Likelihood, Logits, check_memory, in_blocks
from ..kinds.network_logits import CappedLogits, GraphwiseLogits, NetworkLogits, noisy_draws
from ..kinds.pooled import PooledModel
from ..kinds.positives_logits import damped
from ..kinds.specification import Specification
from ..kinds.transfer import Request, check_comparable, intercepts, spread_over
from ..sampling.build import get_program
from ..sampling.diagnosis import Audit
from ..sampling.draws import PER_GRAPH, Draws
from ..sampling.methods import Settings
from ..sampling.run import generated
from ..signals.propagation import first_sites, propagate
from ..support import Floats
from ..support.errors import InputError, RunError, listing, warn

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_REFIT = "Fit again with this release."
_REPLACED = f"This fit's method has been replaced. {_REFIT}"
_SECTIONS = (
    "Strongest edges",
    "Strengths",
    "Predictions",
    "Parameters",
    "Scores",
    "Posterior check",
    "Cross-validation",
    "Sensitivity to the prior",
    "Chains",
    "How it was fitted",
)
_PREFIX = "archive_"
_ARCHIVED = (
    "z",
    "observations",
    "factor_z",
    "orientation",
    "partial_correlation",
    "correlation",
    "lagged",
)
_STANDS_OUT = 2.8


def upgraded_specification(values: dict[str, Any], version: int) -> dict[str, Any]:
    """Return a file's specification, with any replaced method named after its format."""
    values = dict(values)
    if values.get("program") and version < 4:
        program = dict(values["program"])
        program["sampler_data"] = program.pop("steering", {})
        values["program"] = program
    record = values.pop("indirect", None)
    if record:
        return values | {"supervision": f"{record['source']}, in format 2", "record": record}
    if version == 3 and values["supervision"] in ("signals", "series", "positives", "simulations"):
        values["supervision"] += ", in format 3"
    return values


def upgraded_arrays(arrays: xr.Dataset, version: int) -> xr.Dataset:
    """Return a file's arrays, with those of a replaced estimator named as an archive."""
    if version > 3:
        return arrays
    return arrays.rename({name: _PREFIX + name for name in _ARCHIVED if name in arrays})


def archive_arrays(data: GraphData) -> dict[str, tuple[str, Floats]]:
    """Return the graphs' archives as a file's variables."""
    arrays = {}
    for name in _ARCHIVED:
        if all(name in graph.archive for graph in data):
            dimension = "archive_effect" if name == "lagged" else "any_pair"
            arrays[_PREFIX + name] = dimension, _archived(data, name)
    return arrays


def read_archives(arrays: xr.Dataset, sizes: list[int]) -> list[dict[str, Floats]]:
    """Undo `archive_arrays`, for graphs of these sizes.

    ``lagged`` has each effect's z score and number of observations, as (2, lags, target, source).
    """
    archives: list[dict[str, Floats]] = [{} for _ in sizes]
    for name in _ARCHIVED:
        if _PREFIX + name not in arrays:
            continue
        values = arrays[_PREFIX + name].values
        ends = np.cumsum([size**2 if name == "lagged" else pair_count(size) for size in sizes])
        parts = np.split(values, ends[:-1] * (len(values) // ends[-1]))
        for archive, part, size in zip(archives, parts, sizes, strict=True):
            archive[name] = part.reshape(2, -1, size, size) if name == "lagged" else part
    return archives


def _archived(data: GraphData, name: str) -> Floats:
    return end_to_end([graph.archive[name].ravel() for graph in data])


def _partials(graph: Graph) -> Floats:
    if graph.signals is None:
        return {**graph.covariates, **graph.archive}.get("partial_correlation", graph.distances)
    return np.nan_to_num(partial_correlations(graph.signals))


def _edges_only(data: GraphData) -> GraphData:
    return data.with_labels(np.where(data.labels == 1, 1, np.nan))


class _Recorded(PooledModel):
    """A fit of format 2 without non-edges: a network, and a `record` of how it predicted."""

    sections = _SECTIONS
    check_depth_matters = Kind.check_depth_matters

    @property
    def _record(self) -> dict[str, Any]:
        assert self.specification.record
        return self.specification.record

    def _features(self, data: GraphData, theta: float) -> Floats:
        network = Network.of(data, self.specification.depth, self.specification.layers)
        design = design_matrix(data, self.specification.covariates)
        return np.vstack([network.weights(float(np.log(theta))), design])

    def check_refittable(self) -> None:
        raise InputError(_REPLACED)


class SimulationsOfFormat2(_Recorded):
    """It predicts its own graphs, whose inputs it kept."""

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Give each draw one simulator's coefficients, and keep its density within the belief."""
        data = data if data is self.target else replace(data, graphs=tuple(map(self._own, data)))
        offsets = np.array(self._record["offsets"])
        offsets = offsets if len(draws) > 1 else offsets.mean(axis=0, keepdims=True)
        turn = np.arange(len(draws)) % len(offsets)
        points = draws.points + np.pad(offsets, ((0, 0), (1, 0)))[turn]
        typical = draws.points[:, 1:].mean(axis=0) + offsets
        slopes = np.delete(typical, 1, axis=1)
        typical_b = typical[:, 1]
        low, high = logit(request.belief or self._record["belief"])
        margin = min(0.02, (high - low) / 2)
        own = np.repeat(points[:, :3, None], len(data), axis=2)
        for index in range(len(data)):
            features = self._features(data[index], np.exp(np.log(draws.theta).mean()))
            found = expit(slopes @ features - typical_b[:, None]).mean(axis=1)
            allowed = np.clip(found, *expit([low + margin, high - margin]))
            moved = (allowed != found) * (intercepts(slopes, features, allowed) - typical_b)
            own[:, 2, index] += moved[turn]
        per_graph = dict(zip(PER_GRAPH, own.swapaxes(0, 1), strict=True))
        draws = Draws.from_points(points, draws.chains).including(**per_graph)
        return _WithPartials(data, self.specification, draws)

    def _own(self, graph: Graph) -> Graph:
        assert self.target
        own = own_graph(graph, self.target, _partials)
        if own is None:
            raise InputError(
                f"This fit was trained on simulations, and predicts only its own graphs. {_REFIT}"
            )
        return replace(graph, distances=own.distances, covariates=own.covariates, signals=None)


class _WithPartials(GraphwiseLogits):
    def columns(self) -> dict[str, Floats]:
        return {"partial_correlation": np.concatenate(list(map(_partials, self.data)))}


class PositivesOfFormat2(_Recorded):
    """Its draws are of the odds of being listed."""

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Steepen the log odds, and give each draw a density from the belief."""
        check_comparable(self.specification, data, request.extrapolate)
        slopes = self._record["sharpening"] * np.column_stack([draws.delta, draws.beta])
        densities = spread_over(request.belief or self._record["belief"], len(draws))
        theta, b = np.zeros((2, len(draws)))
        for group in np.array_split(np.argsort(draws.theta), min(32, len(draws))):
            theta[group] = shared = np.median(draws.theta[group])
            b[group] = intercepts(slopes[group], self._features(data, shared), densities[group])
        points = np.column_stack([theta, slopes[:, 0], b, slopes[:, 1:]])
        return NetworkLogits(data, self.specification, Draws.from_points(points, draws.chains))

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of being listed. The covariates see no non-edge."""
        design = design_matrix(_edges_only(data), self.specification.covariates)
        return Likelihood(NetworkLogits(data, self.specification, draws, design=design))


def _signal_inputs(graph: Graph) -> dict[str, Floats]:
    """Return what the mixture of format 3 was told of a graph's signals: zeros, without any."""
    archive = graph.archive or dict.fromkeys(_ARCHIVED, np.zeros(len(graph.distances)))
    chance = expit(0.4 * (archive["z"] - archive["factor_z"]) ** 2 - np.log(graph.size))
    links = to_square(chance, graph.size)
    degrees = np.log1p(links.sum(axis=1)[:, None] - links)
    context = np.column_stack([np.tanh(flatten(links @ links)), flatten(degrees + degrees.T)])
    return {
        "nodes": np.full(len(chance), float(graph.size)),
        "z": archive["orientation"] * archive["z"],
        "observations": archive["observations"],
        "factor_z": archive["orientation"] * archive["factor_z"],
        "context": context - context.mean(axis=0),
    }


def _inputs(data: GraphData, specification: Specification) -> dict[str, Floats]:
    """Return the data of format 3's program that have a row for each pair."""
    graphs = [_signal_inputs(graph) for graph in data]
    inputs = {name: np.concatenate([each[name] for each in graphs]) for name in graphs[0]}
    if specification.theta is not None:
        scaling, *others = specification.covariates
        network = Network.of(data, specification.depth, specification.layers)
        weights = (network.weights(np.log(specification.theta)) - scaling.centre) / scaling.scale
        inputs["x"] = np.vstack([weights, design_matrix(data, tuple(others))]).T
    return inputs


def _mixture(
    inputs: Mapping[str, Floats], rows: slice | np.ndarray, draws: Mapping[str, Floats]
) -> dict[str, Floats]:
    """Return what a normal null and a logistic slab make of these z scores, as (pairs, draws)."""
    spread = draws["spread"]
    from_factor = inputs["factor_z"][rows, None] * draws["factor"]
    excess = inputs["z"][rows, None] + draws.get("noise", 0) - from_factor - draws["centre"]
    log_null = -0.5 * (excess / spread) ** 2 - np.log(spread * np.sqrt(2 * np.pi))
    null = np.exp(log_null)

    typical = np.sqrt(inputs["observations"][rows, None]) * draws["size"]
    location = np.hypot(typical, 2.5 * spread)
    scale = np.hypot(draws["size_spread"] * typical, spread) * np.sqrt(3) / np.pi
    slab = 0
    for sign, share in ((1, draws["positive"]), (-1, 1 - draws["positive"])):
        tail = np.exp(-np.abs(excess - sign * location) / scale)
        slab += share * tail / (1 + tail) ** 2
    slab = np.maximum(slab / scale, 1e-300)

    # An edge either shows in the signals, or is silent and has a z score from the null.
    visible = 0.5 * expit(inputs["context"][rows] @ draws["gamma"].T + logit(2 * draws["density"]))
    faint = 10 * (2.5 * spread / location) ** 8 / inputs["nodes"][rows, None]
    silent_odds = draws["silent"] * (visible + faint + 0.4 * np.abs(from_factor))
    visible_odds = visible / (1 - visible) * (1 + silent_odds)
    log_odds = np.log(visible_odds * slab + silent_odds * null) - log_null
    return {
        "log_odds": log_odds,
        "log_bayes_factor": log_odds - np.log(visible_odds + silent_odds),
        "log_ratio": np.log(slab) - log_null,
        "log_lik_pair": np.log(visible * slab + (1 - visible) * null),
    }


def _with_estimates(graph: Graph) -> Graph:
    """Return the graph with today's estimates from its archived correlations, for its strengths."""
    zeros = np.zeros(graph.size)
    sample = Sample(graph.archive["correlation"], graph.archive["observations"], zeros, zeros)
    estimates = propagate(sample, 0, first_sites(sample))
    no_lags = np.empty((2, 0, graph.size, graph.size))
    evidence = Evidence(sample, estimates, graph.archive["partial_correlation"], no_lags, ("", ""))
    return replace(graph, evidence=evidence)


class _ArchivedLogits(Logits):
    """Those of format 3's mixture. `listed` is 1 or 0 for each pair, given a list of edges."""

    def __init__(
        self,
        data: GraphData,
        specification: Specification,
        draws: Draws,
        inputs: dict[str, Floats],
        listed: Floats | None = None,
    ) -> None:
        super().__init__(data, specification, draws)
        self.inputs = inputs
        self.listed = listed

    def with_draws(self, draws: Draws) -> _ArchivedLogits:
        return type(self)(self.data, self.specification, draws, self.inputs, self.listed)

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        raise InputError(_REPLACED)

    def with_noise(self, rng: np.random.Generator) -> Logits | None:
        if self.specification.program or not self.specification.uses_signals:
            return None
        return self.with_draws(noisy_draws(self.draws, rng))

    def quantity(self, name: str, pairs: slice | np.ndarray) -> Floats:
        """Return one of the program's generated quantities, as (pairs, draws)."""
        draws = self.draws
        if name != "log_odds" or "x" not in self.inputs:
            return _mixture(self.inputs, pairs, draws.variables)[name]
        log_odds = self.inputs["x"][pairs] @ draws.beta.T + draws["intercept"]
        if self.specification.uses_signals:
            of_signals = _mixture(self.inputs, pairs, draws.variables)["log_odds"]
            log_odds += draws["beta_evidence"] * damped(of_signals, 4)
        return damped(log_odds, 1.7)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        log_odds = self.quantity("log_odds", pairs)
        if self.listed is None:
            return log_odds
        unlisted = log_odds + np.log1p(-self.draws["listed"])
        return np.where(self.listed[pairs, None], CERTAIN, unlisted)

    def _mean(self, name: str) -> Floats:
        few = self.with_draws(self.draws.thin(64))
        blocks = in_blocks(np.arange(len(self.data.distances)), len(few.draws))
        return np.concatenate([few.quantity(name, block).mean(axis=1) for block in blocks])

    def columns(self) -> dict[str, Floats]:
        if not self.specification.uses_signals:
            return {}
        kept = {name: _archived(self.data, name) for name in ("partial_correlation", "z")}
        return kept | {"log_bayes_factor": self._mean("log_bayes_factor")}

    def log_ratios(self) -> Floats | None:
        return None if self.specification.program or "x" in self.inputs else self._mean("log_ratio")

    @property
    def has_strengths(self) -> bool:
        return self.specification.uses_signals

    @cached_property
    def scored(self) -> GraphData:
        return replace(self.data, graphs=tuple(map(_with_estimates, self.data)))

    def lagged(self, interval: float) -> tuple[pd.DataFrame, Floats, Floats] | None:
        if not self.specification.lags:
            return None
        import pandas as pd

        draws = self.draws.thin(200)
        frames, *columns = zip(*(_lagged_effects(graph, draws) for graph in self.data), strict=True)
        chance, strength, error = map(np.concatenate, columns)
        ends = _spike_and_slab_ends(chance, strength, error, interval).clip(-1, 1)
        return pd.concat(frames, ignore_index=True), chance, ends


def _lagged_effects(graph: Graph, draws: Draws) -> tuple[pd.DataFrame, Floats, Floats, Floats]:
    """Return one graph's part of `Logits.lagged`."""
    import pandas as pd

    z, observations = graph.archive["lagged"].reshape(2, -1)
    lag, target, source = np.indices(graph.archive["lagged"].shape[1:]).reshape(3, -1)
    nodes = np.array(graph.nodes, dtype=object)
    frame = pd.DataFrame(
        {"graph": graph.name, "source": nodes[source], "target": nodes[target], "lag": lag + 1}
    )
    # These have a mixture of their own, with no context and no common factor.
    variables = dict(draws.variables)
    for name, values in draws.variables.items():
        if name.startswith("lagged_"):
            variables[name.removeprefix("lagged_")] = values
    inputs = {
        "nodes": np.full(len(z), graph.size),
        "z": z,
        "observations": observations,
        "factor_z": np.zeros(len(z)),
        "context": np.zeros((len(z), 2)),
    }
    chance = np.empty(len(z))
    for block in in_blocks(np.arange(len(z)), len(draws)):
        chance[block] = expit(_mixture(inputs, block, variables)["log_odds"]).mean(axis=1)
    # A node is persistent or not with equal chances, and if so by about 0.3.
    ratio = 1 + 0.3**2 * observations
    persistent = expit((z**2 * (1 - 1 / ratio) - np.log(ratio)) / 2)
    error = 1 / np.sqrt(np.maximum(observations, 1))
    strength = np.tanh(z * error)
    chance = np.where(source == target, persistent, chance)
    return frame, chance, strength, error * (1 - strength**2)


class _EditedLogits(_ArchivedLogits):
    """Asks the user's own program, which the file keeps."""

    @cached_property
    def _answers(self) -> dict[str, Floats]:
        return {}

    def quantity(self, name: str, pairs: slice | np.ndarray) -> Floats:
        if name not in self._answers:
            self._answers[name] = self._ask(name)
        return self._answers[name][pairs]

    def _ask(self, name: str) -> Floats:
        user = self.specification.program
        assert user
        total = len(self.data.distances)
        check_memory(total, len(self.draws))
        data = {
            "P": total,
            "count": np.ones(total),
            "has_signals": int(self.specification.uses_signals),
            "has_labels": int("x" in self.inputs),
            "positives_only": int(self.specification.supervision.startswith("positives")),
            "known": np.zeros(total),
            "label": np.zeros(total),
            "J": len(self.specification.covariates),
            "x": [],
            "prior_density": (1, np.mean(self.data.sizes) / 3),
            "has_belief": 0,
            "belief": (0, 0.05),
            "prior_only": 0,
            "pointwise": 1,
            **self.inputs,
            **user.data,
        }
        try:
            return generated(get_program(user.code), data, self.draws.variables, name).T
        except RunError as error:
            raise InputError(f"{user.name} cannot be evaluated on these pairs: {error}") from error


def _standing_out(data: GraphData) -> GraphData:
    return data.with_labels(np.abs(_archived(data, "z")) > _STANDS_OUT)


class _ZLikelihood(Likelihood):
    """Of the archived z scores."""

    variable = column = "z"
    dtype = np.float32
    logits: _ArchivedLogits

    def __init__(self, logits: _ArchivedLogits) -> None:
        super().__init__(logits)
        self.data = _standing_out(logits.data)
        self.observed = _archived(logits.data, "z")

    def terms(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        for block in in_blocks(pairs, len(self.draws)):
            yield block, self.logits.quantity("log_lik_pair", block)

    def replicate(self, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise InputError(_REPLACED)


class MixtureOfFormat3(Kind):
    """A null and a slab for z scores that only the archive has, so it predicts its own graphs."""

    program = "mixture"
    parameters: ClassVar[tuple[str, ...]] = ("edge_share", "spread", "size")
    loo_units = ("pair", "graph")
    reading = (
        "Edge_share is the share of pairs that are edges. The other parameters belong to a method "
        "that has since been replaced."
    )
    sections: ClassVar[tuple[str, ...]] = _SECTIONS

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InputError(_REPLACED)

    infer = stan_code = stan_data = stan_inits = exported = check_refittable = _refuse
    warmup = methods = prior_likelihood = prior_density = log_prior = power_scaled = _refuse

    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return the model, and that it is no longer fitted."""
        uses_signals = self.specification.uses_signals
        model = "z scores from a null and a slab" if uses_signals else str(self.specification)
        return model, "by a method that has since been replaced"

    @property
    def _has_labels(self) -> bool:
        return self.specification.theta is not None

    @property
    def observed(self) -> GraphData:
        """The training graphs. Without labels, the pairs that stand out count as the edges."""
        return self.data if self._has_labels else _standing_out(self.data)

    def enough_draws(self, data: GraphData) -> int:
        """Return as many as format 3 took, so that the probabilities are the same."""
        return max(100, 2 * 10**7 // len(data.distances))

    def lacking_groups(self, settings: Settings) -> set[str]:
        """Return the groups that need the prior, or new z scores."""
        lacking = {"prior", "prior_predictive", "log_prior"}
        return lacking if self._has_labels else lacking | {"posterior_predictive"}

    def _own(self, graph: Graph) -> Graph | None:
        return own_graph(graph, self.graphs, lambda each: each.distances)

    def _recognised(self, data: GraphData) -> GraphData:
        """Return the graphs with what the file kept of them, or refuse ones that it lacks."""
        if data is self.data or data is self.target:
            return data
        graphs = []
        for graph in data:
            own = self._own(graph)
            if own is None:
                raise InputError(
                    f"This fit's method has been replaced, and {graph.name!r} is new to it: it "
                    f"predicts only its own graphs. {_REFIT}"
                )
            graphs.append(replace(graph, distances=own.distances, archive=own.archive))
        return replace(data, graphs=tuple(graphs))

    def _logits(
        self, data: GraphData, draws: Draws, listed: Floats | None = None
    ) -> _ArchivedLogits:
        kind = _EditedLogits if self.specification.program else _ArchivedLogits
        # The covariates see a list, and not the labels that are to be scored.
        known = data if listed is None else _edges_only(data.with_labels(listed))
        return kind(data, self.specification, draws, _inputs(known, self.specification), listed)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Return the log odds of its own graphs."""
        _check_no_belief(request)
        return self._logits(self._recognised(data), draws)

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of its own graphs' z scores, or of their labels."""
        logits = self._logits(self._recognised(data), draws)
        return Likelihood(logits) if self._has_labels else _ZLikelihood(logits)


def _check_no_belief(request: Request) -> None:
    if request.belief:
        raise InputError(f"This fit's method has been replaced, so it takes no belief. {_REFIT}")


class SeriesOfFormat3(MixtureOfFormat3):
    """Its pairs' z scores are of what the lags left of the signals."""

    sections = ("Lagged network", *_SECTIONS)

    def _recognised(self, data: GraphData) -> GraphData:
        graphs = [graph for graph in data if self._own(graph)]
        # The table that was fitted may also have series that were too short for the lags.
        if len(data) > len(graphs) == len(self.data):
            others = [graph.name for graph in data if graph not in graphs]
            warn(f"Left out, as the fit does not have them: {listing(others)}. {_REFIT}")
        else:
            graphs = list(data)
        return super()._recognised(replace(data, graphs=tuple(graphs)))


class SimulationsOfFormat3(MixtureOfFormat3):
    """Its `data` are the simulations, and its `target` the user's graphs."""

    parameters = ("edge_share", "intercept")

    def _own(self, graph: Graph) -> Graph | None:
        # The file's distances are not the user's, but those of the replaced estimator.
        return own_graph(graph, self.graphs, _partials)


class PositivesOfFormat3(MixtureOfFormat3):
    """Its `data` label a pair 1 if it is listed, and else 0."""

    observations = "listed pairs"
    parameters = ("edge_share", "intercept", "listed")

    def as_known(self, data: GraphData) -> GraphData:
        """Return the graphs with their unlisted pairs as unknown."""
        return _edges_only(data)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Condition on each graph's list: the fit's own, and any labels that are only edges."""
        _check_no_belief(request)
        data = self._recognised(data)
        lists = []
        shown = []
        for graph in data:
            own = self._own(graph)
            assert own
            edges = graph.labels == 1
            listed = own.labels == 1
            if not (graph.labels == 0).any():
                listed |= edges
            lists.append(listed)
            # Labels with non-edges are the truth, to be scored, unless they are the list.
            is_list = np.array_equal(edges, listed)
            shown.append(np.where(listed, 1, np.nan) if is_list else graph.labels)
        return self._logits(data.with_labels(np.concatenate(shown)), draws, np.concatenate(lists))

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of being listed. The covariates see no non-edge."""
        data = self._recognised(data)
        listed = CappedLogits(self._logits(_edges_only(data), draws), "listed")
        listed.data = data
        return Likelihood(listed)


#: The kinds of fit whose method has been replaced, by their specification's `supervision`.
REPLACED_KINDS: dict[str, type[Kind]] = {
    "positives, in format 2": PositivesOfFormat2,
    "simulations, in format 2": SimulationsOfFormat2,
    "signals, in format 3": MixtureOfFormat3,
    "simulations, in format 3": SimulationsOfFormat3,
    "series, in format 3": SeriesOfFormat3,
    "positives, in format 3": PositivesOfFormat3,
}


def _spike_and_slab_ends(chance: Floats, mean: Floats, sd: Floats, interval: float) -> Floats:
    """Return the mean and the interval of a value that is normal with this chance, and else 0."""
    below = chance * ndtr(-mean / sd)
    ends = []
    for level in ((1 - interval) / 2, (1 + interval) / 2):
        within = np.where(level < below, level, level - 1 + chance) / np.maximum(chance, 1e-12)
        value = mean + sd * ndtri(within.clip(1e-12, 1 - 1e-12))
        ends.append(np.where((below <= level) & (level <= below + 1 - chance), 0, value))
    mean = chance * mean
    return np.array([mean, np.minimum(ends[0], mean), np.maximum(ends[1], mean)])
