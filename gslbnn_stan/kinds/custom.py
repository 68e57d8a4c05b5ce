"""A user's edit of a program. Nothing is assumed of its posterior: Stan itself is asked."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..data.graph_data import GraphData
from ..dpg.accelerator import model_starts
from ..dpg.marginal import NEGLIGIBLE
from ..dpg.prior import Prior, PriorDensity
from ..dpg.tabulated_program import TabulatedProgram, draws_to_check, knots_around
from ..sampling import acceptance
from ..sampling.build import Program, get_program, read_stan_file
from ..sampling.diagnosis import Audit
from ..sampling.draws import Dimensions, Draws
from ..sampling.driver import Run
from ..sampling.methods import Settings, Start
from ..sampling.run import generated, log_density, to_json
from ..support import Floats
from ..support.errors import InputError, RunError, note
from ..support.files import PathLike
from ..support.parallel import thread_map
from .hierarchical import HierarchicalModel
from .kind import compile_program
from .logits import CERTAIN, Logits, check_memory
from .network_logits import NetworkLogits
from .pooled import PooledModel, model_data
from .specification import Specification, UserProgram
from .transfer import Request

# Warm-up is too short to learn a dense metric for more parameters than this.
_MOST_DENSE = 40
# In nats: what Stan's finest table, and rounding, may leave between two forms of one formula.
_SAME: dict[str, Any] = {"rtol": 1e-6, "atol": 0.02}
# A user's program is first run on knots wherever ours is within this many nats of its peak.
_PILOT_DROP = 20
# Numbers that one run of Stan writes.
_AT_ONCE = 2**22
_KNOTS = 100
_BOOTSTRAPS = 24
_NODE_VECTOR = re.compile(r"\[\s*node_count\s*\][^;=]*?(\w+)\s*[;=]")


def read_program(path: PathLike, extra_data: Mapping[str, Any] | PathLike | None) -> UserProgram:
    """Return the program in a file, with extra data from a mapping or a JSON file."""
    code = read_stan_file(path)
    try:
        if isinstance(extra_data, Mapping | None):
            text = to_json(dict(extra_data or {}))
        else:
            text = Path(extra_data).expanduser().read_text(encoding="utf-8-sig")
        data = dict(json.loads(text).items())
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"The extra Stan data cannot be read ({error}). Give numbers and arrays by name, as "
            'a dict or a JSON file such as {"nu": 4}.'
        ) from None
    return UserProgram(Path(path).name, code, data)


def _starts(program: Program, draws: Draws, count: int) -> list[Start]:
    """Return starts at draws from across an earlier run."""
    declared = program.description.parameters
    variables = {name: values for name, values in draws.variables.items() if name in declared}
    size = sum(values[0].size for values in variables.values())
    metric = "dense_e" if size <= _MOST_DENSE and len(variables) == len(declared) else "diag_e"
    chosen = np.linspace(len(draws) - 1, 0, count).astype(int)
    return [Start({name: values[i] for name, values in variables.items()}, metric) for i in chosen]


class GeneratedLogits(NetworkLogits):
    """Asks the program how likely each pair's label is: a made-up one, where it has none."""

    def __init__(
        self, data: GraphData, specification: Specification, draws: Draws, prior: Prior
    ) -> None:
        super().__init__(data, specification, draws)
        self._prior = prior

    def with_draws(self, draws: Draws) -> Logits:
        """Return the same graphs' logits under other draws."""
        return GeneratedLogits(self.data, self.specification, draws, self._prior)

    def __getitem__(self, pairs: slice | np.ndarray) -> Floats:
        positions = np.arange(len(self.data.labels))[pairs]
        known = self._known[positions]
        logits = np.empty((len(positions), len(self.draws)))
        # Labelled pairs go to Stan by themselves, as in the fit, since extra data may count on it.
        if known.any():
            logits[known] = self._labelled[self._known.cumsum()[positions[known]] - 1]
        if not known.all():
            logits[~known] = self._unlabelled[(~self._known).cumsum()[positions[~known]] - 1]
        return logits

    @cached_property
    def _known(self) -> np.ndarray:
        return ~np.isnan(self.data.labels)

    @cached_property
    def _labelled(self) -> Floats:
        return self._ask(np.flatnonzero(self._known), self.data.labels[self._known])

    @cached_property
    def _unlabelled(self) -> Floats:
        pairs = np.flatnonzero(~self._known)
        return self._ask(pairs, np.zeros(len(pairs)))

    def _ask(self, pairs: np.ndarray, labels: Floats) -> Floats:
        user = self.specification.program
        draws = self.draws
        assert user
        check_memory(len(pairs), len(draws))
        program = get_program(user.code)
        shown = np.full(len(self.data.labels), np.nan)
        shown[pairs] = labels
        asked = self.data.with_labels(shown)

        def of_draws(positions: np.ndarray) -> Floats:
            own = draws.take(positions)
            found = own.log_thetas
            knots = _KNOTS if len(own) > 2 else 2
            log_knots = np.linspace(found.min(axis=0), found.max(axis=0) + 1e-6, knots, axis=-1)
            data = model_data(self.network, asked, self.design[:, pairs], self._prior, log_knots)
            data |= user.sampler_data | user.data | {"pointwise": 1, "exact_beyond": 0}
            return generated(program, data, own.variables, "log_lik_pair")

        order = np.argsort(draws.theta)
        parts = np.array_split(order, min(len(order), 2 + len(pairs) * len(order) // _AT_ONCE))
        try:
            log_lik = np.concatenate(thread_map(of_draws, parts))[np.argsort(order)].T
        except RunError as error:
            raise InputError(f"{user.name} cannot be evaluated on these pairs: {error}") from error
        with np.errstate(divide="ignore"):
            logits = np.clip(log_lik - np.log(-np.expm1(log_lik)), -CERTAIN, CERTAIN)
        return (2 * labels[:, None] - 1) * logits

    def for_signals(self, data: GraphData, draws: Draws) -> Logits:
        """Return the logits of another recording of the same graphs."""
        return GeneratedLogits(data, self.specification, draws, self._prior)

    def blocks(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Yield these pairs and their logits in blocks. None is sure to be pruned."""
        return Logits.blocks(self, pairs)

    def with_noise(self, rng: np.random.Generator) -> None:
        """Return none: only the program knows what noise would change."""

    @property
    def bootstraps(self) -> int:
        """How many bootstraps stand in for that."""
        has_signals = self.data.preprocessing and all(g.signals is not None for g in self.data)
        return _BOOTSTRAPS if has_signals else 0


class CustomModel(PooledModel):
    """The user's edit of ``gslbnn.stan``. Its prior is unknown, and so may its likelihood be."""

    # Its data and parameters may count on the graphs that it was written for.
    graphs_are_optional = can_rescale = False

    @property
    def _user(self) -> UserProgram:
        assert self.specification.program
        return self.specification.program

    @property
    def dimensions(self) -> Dimensions:
        """The names along its vectors. Those declared with `node_count` take the nodes'."""
        by_node = _NODE_VECTOR.findall(self._user.code), ("node", self.data.node_codes[0])
        return {**super().dimensions, **dict.fromkeys(*by_node)}

    def data_at(self, log_knots: Floats) -> dict[str, Any]:
        """Return the program's data, with the user's own."""
        return super().data_at(log_knots) | self._user.data

    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations."""
        return 500

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Find the posterior with a short run on a wide table, then put the table there."""
        ours = super().data_at(np.empty(0))
        marginal = self.marginal
        kept = (*self.required, *["beta"][: ours["J"]])
        program = compile_program(self._user, ours, self.stan_file, kept)
        table = TabulatedProgram(program, self.data_at)
        plausible = marginal.log_theta[marginal.drop < _PILOT_DROP]
        wide = np.union1d(self.posterior.network.lattice, plausible)
        short = Settings(
            "nuts",
            settings.seed,
            chains=2,
            warmup=200,
            draws=100,
            exact=False,
            adapt_delta=acceptance.SKEWED,
            max_treedepth=8,
        )
        try:
            starts = [Start(each, "diag_e") for each in self.stan_inits(2, settings.seed)]
            pilot = table.run(wide, short, starts)
        except RunError:  # The program may bound a parameter away from our starts.
            pilot = table.run(wide, short, [Start({}, "diag_e")] * 2)
        run = table.sample(
            knots_around(pilot.draws, 0),
            settings,
            lambda last: _starts(program, (last or pilot).draws, settings.chains or 1),
            self.adapt_delta,
        )
        user = replace(
            self._examine(table, run.draws), sampler_data=json.loads(to_json(self.sampler_data))
        )
        found = []
        if user.obstacle:
            found.append(f"{user.obstacle} Until then, predictions and LOO are refused.")
        audit = Audit(
            run.check,
            (),
            self.layer_gap[0],
            run.pareto_k,
            tuple(found),
            self._missed_modes(table, run.draws),
        )
        return run, audit, replace(self.specification, program=user)

    def _examine(self, table: TabulatedProgram, draws: Draws) -> UserProgram:
        """Find out whether the model block's likelihood is ours, or the one that it generates."""
        user = replace(self._user, same_likelihood=False, obstacle=None)
        program = table.program
        if unkept := set(program.description.parameters) - set(draws.variables):
            return replace(
                user, obstacle=f"A fit keeps no parameter of every pair ({unkept.pop()})."
            )
        draws = draws.take(draws_to_check(draws.points)[::2])
        pairs = self.data.labelled_pairs
        # The prior cancels from a difference between two sets of labels, which leaves a sum of log
        # odds. From no edges to all, that shows any shift; to random ones, any other change.
        coins = np.random.default_rng(0).integers(2, size=(2, len(pairs)))
        labels = np.vstack([np.zeros(len(pairs), int), np.ones(len(pairs), int), coins])
        versions = [table.exact_data | {"label": each, "pointwise": 1} for each in labels]
        remedy = f"Make log_lik_pair in {user.name} follow its likelihood, and refit."
        try:
            densities = np.array([log_density(program, each, draws.variables) for each in versions])
            changes = densities - densities[0]
            ours = super()._logits(self.data, draws, 0)[pairs]
            if np.allclose(changes, labels @ ours, **_SAME):
                note(
                    f"The likelihood of {user.name} is the built-in one: predictions need no Stan."
                )
                return replace(user, same_likelihood=True)
            if "log_lik_pair" not in program.description.generated_quantities:
                return replace(user, obstacle=f"The program generates no log_lik_pair. {remedy}")
            absent, present = (
                generated(program, v, draws.variables, "log_lik_pair") for v in versions[:2]
            )
        except RunError as error:
            return replace(user, obstacle=f"The program fails on other labels: {error}")
        if np.allclose(changes, labels @ (present - absent).T, **_SAME):
            return user
        return replace(
            user, obstacle=f"The generated quantities and the model block differ. {remedy}"
        )

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Return the log odds that these graphs' pairs are edges. Warn if they are unusual."""
        if request.belief and not self._user.same_likelihood:
            raise InputError(
                f"A belief carries the built-in likelihood over, and {self._user.name} has "
                "another. Leave out --density and --degree."
            )
        return super().predictor(data, draws, request)

    def _logits(self, data: GraphData, draws: Draws, seed: int) -> Logits:
        user = self._user
        if user.same_likelihood:
            return super()._logits(data, draws, seed)
        if user.obstacle:
            raise InputError(f"The fit cannot predict or be scored. {user.obstacle}")
        arrays = [name for name, values in draws.extra.items() if values.ndim > 1]
        arrays += [name for name, values in user.data.items() if isinstance(values, list)]
        if arrays and not np.array_equal(self.data.distances, data.distances):
            raise InputError(
                f"In {user.name}, {', '.join(arrays)} may belong to the training graphs or their "
                "pairs, so other graphs cannot be predicted. Add them to the fit without labels."
            )
        return GeneratedLogits(data, self.specification, draws, self.prior)

    def prior_density(self) -> PriorDensity:
        """Refuse: the program may state any prior."""
        raise InputError(
            f"The prior is whatever {self._user.name} states, so the package cannot draw from it "
            "or weigh it. To see it, run the exported program without `target += log_lik`."
        )

    def lacking_groups(self, settings: Settings) -> set[str]:
        """Return the groups that need the prior."""
        return {"prior", "prior_predictive", "log_prior"}

    def _missed_modes(self, table: TabulatedProgram, draws: Draws) -> tuple[str, ...]:
        """Name the problem if the built-in model has several modes, and the edit keeps them."""
        count = len(self.marginal.modes())
        if count < 2:
            return ()
        if not set(table.program.description.parameters) - set(draws.variables):
            starts = model_starts(self.posterior, self.marginal, 8 * count, 0)
            moved = {name: np.array([each[name] for each in starts]) for name in starts[0]}
            at = draws.take(np.resize(np.arange(len(draws)), len(starts))).including(**moved)
            heights = log_density(table.program, table.exact_data, at.variables)
            best = np.sort(heights.reshape(-1, count).max(axis=0))
            if best[-1] - best[-2] > NEGLIGIBLE:
                return ()
        return (
            f"The posterior has several modes in theta, and the chains of {self._user.name} cannot "
            "cross between them. Give theta a prior that picks one, or use the built-in program.",
        )


class CustomHierarchicalModel(CustomModel, HierarchicalModel):
    """The user's edit of ``varying.stan``."""
