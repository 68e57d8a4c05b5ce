"""The model without labels: ``mixture.stan``, on the z scores of the user's own signals."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from ..backend.build import Program, builtin_program
from ..backend.methods import Settings, Start, make_settings
from ..backend.run import nearest_modes
from ..data.evidence import evidence_of, normal_scores, with_evidence
from ..data.graph_data import GraphData
from ..data.lags import with_lags
from ..inference.accelerator import STEP_SIZE_WARMUP
from ..inference.diagnosis import Audit
from ..inference.sampling import Run, run_once, sample
from ..network.parameters import Dimensions, Draws
from ..network.prior import Belief
from ..predictive.logits import Likelihood
from ..predictive.mixture import CONTEXT, STANDS_OUT, EditedLogits, Inputs, MixtureLogits
from ..predictive.specification import Specification
from ..predictive.transfer import SIZE_FACTOR, Request, check_alike
from ..support import Floats, Ints
from ..support.errors import InputError, note
from .kind import Exported, Kind, compile_program

if TYPE_CHECKING:
    import xarray as xr

OF_SIGNALS = (
    *("density", "gamma", "centre", "spread", "factor"),
    *("size", "size_spread", "positive", "silent"),
)
_OF_LABELS = ("intercept", "beta_evidence", "beta", "listed")
_GENERATED = ("log_odds", "log_bayes_factor", "log_lik_pair")
# Pairs times draws of a prediction, beyond which it takes fewer draws.
_PREDICTED_CELLS, _FEWEST_DRAWS = 2 * 10**7, 100
_CLEAR_EDGE, _CLEAR_Z = 0.9, 4.5
_NODES_TRIED_WITH_LAGS = 150
_GUIDE = """\
data.json      its data: {rows:,} of the {pairs:,} pairs, each with the number that it stands for
pairs.csv      the pair in each position, counted from 1

log_lik is the total. With "pointwise" at 1 in data.json, log_odds, log_bayes_factor and
log_lik_pair have a value for each position. A fit with --exact exports every pair.
"""


class SignalsModel(Kind):
    """Without labels: each z score comes from the null or from the slab."""

    prior: Belief
    observations = f"pairs with |z| over {STANDS_OUT}"
    reading = (
        "Edge_share is the share of pairs that are edges, and density that of the edges which show "
        "in the signals. The z scores of non-edges have the given centre and spread, and those of "
        "edges follow from size, their typical partial correlation."
    )
    #: Stan is given at least so many pairs, and a few more of a large graph.
    sample_size = 300
    adapt_delta = 0.8
    program = "mixture"
    parameters: ClassVar[tuple[str, ...]] = ("edge_share", "spread", "size")
    # A whole graph sways the parameters too much.
    loo_units = ("pair", "graph")
    sections: ClassVar[tuple[str, ...]] = (
        *(
            "Strongest edges",
            "Strengths",
            "Predictions",
            "Z scores",
            "Parameters",
            "Scores",
            "Posterior check",
        ),
        *("Cross-validation", "Sensitivity to the prior", "Chains", "How it was fitted"),
    )
    #: Whether its inputs are the same whatever the signals' units.
    scale_free = True

    @classmethod
    def of(cls, data: GraphData, outline: Specification, belief: Belief) -> SignalsModel:
        """Score the signals."""
        data = with_evidence(data)
        return cls(
            data,
            data,
            belief,
            replace(
                outline, supervision="series" if outline.lags else "signals", uses_signals=True
            ),
        )

    @property
    def _sampled(self) -> tuple[str, ...]:
        """The program's parameters that this model's data bear on."""
        return OF_SIGNALS

    @cached_property
    def inputs(self) -> Inputs:
        """What the program is told of the training pairs."""
        return Inputs.of(self.data, self.specification)

    @property
    def observed(self) -> GraphData:
        """The training graphs, labelled by whether each pair stands out."""
        return self.data.with_labels(np.abs(self.inputs.pairs.z) > STANDS_OUT)

    @property
    def _labels(self) -> Floats:
        return np.full(len(self.inputs.pairs.z), np.nan)

    def _sample_size(self, exact: bool) -> int:
        total = len(self.inputs.pairs.z)
        return total if exact else self.sample_size + min(max(0, total - 1200) // 4, 900)

    def _rows(self, exact: bool) -> tuple[Ints, Floats]:
        return self.inputs.sample(self._sample_size(exact), self._labels)

    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return the model, and how many pairs Stan was given."""
        total, size = len(self.data.distances), self._sample_size(settings.exact)
        sample = f"a weighted sample of {size:,} of the {total:,} pairs"
        return str(self.specification), "every pair" if total <= size else sample

    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the program's data: of every pair if `exact`, and otherwise of a sample."""
        user = self.specification.program
        data = self.inputs.stan_data(*self._rows(exact), self._labels, self.prior)
        return data | (user.data if user else {})

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return starts that scatter around what the z scores suggest."""
        pairs, rng = self.inputs.pairs, np.random.default_rng(seed)
        out = np.abs(pairs.z - pairs.factor_z) > STANDS_OUT
        density = min(0.3, (out.sum() + 1) / (len(out) + 2))
        size = np.median(np.append(np.abs(pairs.z[out]) / np.sqrt(pairs.observations[out]), 0.2))
        edges = np.mean(self.prior.density or density)
        return [
            {
                "density": expit(logit(density) + rng.uniform(-0.5, 0.5)),
                "gamma": rng.uniform(-0.3, 0.3, 2),
                "centre": rng.uniform(-0.2, 0.2),
                "spread": rng.uniform(0.95, 1.15),
                "factor": rng.uniform(0.5, 0.95),
                "size": size * rng.uniform(0.7, 1.1),
                "size_spread": rng.uniform(0.3, 0.6),
                "positive": rng.uniform(0.3, 0.9),
                "silent": rng.uniform(0.1, 0.2),
                "intercept": (not self.specification.uses_signals) * logit(edges),
                "beta_evidence": rng.uniform(0.7, 1.1),
                "beta": rng.uniform(-0.1, 0.3, self.inputs.x.shape[1]),
                "listed": rng.uniform(0.3, 0.7),
            }
            for _ in range(chains)
        ]

    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data of the pairs that Stan was given."""
        (rows, count), data = self._rows(exact), self.stan_data(exact)
        pairs = self.data.pair_frame(rows).assign(count=count, z=data["z"])
        guide = _GUIDE.format(rows=len(rows), pairs=len(self.data.distances))
        return Exported(data, pairs, guide)

    def _program(self, data: dict[str, Any]) -> Program:
        user = self.specification.program
        if user is None:
            return builtin_program(self.program)
        ours = {name: value for name, value in data.items() if name not in user.data}
        return compile_program(user, ours, self.stan_file, self.parameters, _GENERATED)

    def _run(self, data: dict[str, Any], settings: Settings, *, is_retry: bool = False) -> Run:
        program, user = self._program(data), self.specification.program
        # Warm-up would spend most of the run in finding scales that differ a thousandfold.
        modes = nearest_modes(program, data, self.stan_inits(settings.chains or 1, settings.seed))
        starts = [Start(mode, covariance, not (is_retry or user)) for mode, covariance in modes]
        run = run_once(program, data, settings, starts)
        share_first = {"edge_share": run.draws["edge_share"], **run.draws.variables}
        # A user's program is run again to predict, and then needs all of its parameters.
        idle = () if user else {*OF_SIGNALS, *_OF_LABELS} - {*self._sampled, "beta"}
        return replace(run, draws=Draws(share_first, run.draws.chains).without(idle))

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan, and say what the signals lack."""
        data = self.stan_data(settings.exact)
        run = sample(
            lambda tried, _, last: self._run(data, tried, is_retry=bool(last)),
            settings,
            self.adapt_delta,
        )
        audit = Audit(None, (), None, run.pareto_k, tuple(self._findings(run.draws)))
        return run, audit, self.specification

    def _findings(self, draws: Draws) -> list[str]:
        """Return what the user must know before reading the probabilities."""
        found, pairs = [], self.inputs.pairs
        likeliest = np.argsort(-np.abs(pairs.z - pairs.factor_z))[:1000]
        if expit(self._logits(self.inputs, draws.thin(200))[likeliest]).mean(1).max() < _CLEAR_EDGE:
            beyond = " beyond a common factor" if np.abs(pairs.factor_z).mean() > 0.2 else ""
            found.append(
                f"The signals show no dependence{beyond} that stands out from chance: no pair is "
                f"an edge with a probability of {_CLEAR_EDGE}. Weak edges need more observations."
            )
        return found + self._conflict(draws) + self._mostly_lagged()

    def _conflict(self, draws: Draws) -> list[str]:
        belief, (low, high) = self.prior.density, np.quantile(draws["edge_share"], [0.05, 0.95])
        if belief is None or (low <= belief[1] and belief[0] <= high):
            return []
        return [
            f"The data overrule the belief: they give a density of {low:.3g} to {high:.3g}, where "
            f"it has {belief[0]:.3g} to {belief[1]:.3g}."
        ]

    def _logits(self, inputs: Inputs, draws: Draws, listed: Floats | None = None) -> MixtureLogits:
        kind = EditedLogits if self.specification.program else MixtureLogits
        return kind(inputs, draws, listed)

    def _inputs_of(self, data: GraphData) -> Inputs:
        return self.inputs if data is self.data else Inputs.of(data, self.specification)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> MixtureLogits:
        """Return the log odds that these graphs' pairs are edges. Warn if they are unusual."""
        return self._predict(self._inputs_of(data), draws, request)

    def _predict(
        self, inputs: Inputs, draws: Draws, request: Request, listed: Floats | None = None
    ) -> MixtureLogits:
        growth = np.mean(inputs.data.sizes) / max(self.graphs.sizes)
        if not self.scale_free:
            check_alike(self.data, inputs.data, request, can_rescale=False)
        elif growth > SIZE_FACTOR and not (request.belief or request.extrapolate):
            # Z scores allow for units and for the number of observations, which leaves the prior.
            note("These graphs are larger, so they keep the fit's mean degree, not its density.")
            draws = draws.including(density=draws["density"] / growth)
        logits = self._logits(inputs, draws, listed)
        return logits.carried_over(request.belief) if request.belief else logits

    def enough_draws(self, data: GraphData) -> int:
        """Return few for many pairs, which have pinned the parameters down."""
        return max(_FEWEST_DRAWS, _PREDICTED_CELLS // len(data.distances))

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of these graphs' z scores, or of their labels."""
        return self._logits(self._inputs_of(data), draws).likelihood(data.labels)

    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Run the program without its likelihood."""
        settings = make_settings(
            seed=int(rng.integers(2**31)),
            chains=1,
            warmup=200,
            draws=2 * count + 2,
            adapt_delta=0.9,
        )
        draws = self._run(self.stan_data(False) | {"prior_only": 1}, settings).draws
        return self.likelihood(self.data, draws.thin(count), 0)

    def log_prior(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return what the sampler's log density has beyond the likelihood."""
        if "lp" not in statistics:
            raise InputError("The prior's density is only known from NUTS. Fit with it.")
        log_prior = statistics["lp"].values - statistics["log_lik_total"].values
        return Draws.from_variables({"log_prior": log_prior})

    def power_scaled(self, draws: Draws, statistics: xr.Dataset) -> tuple[Floats, Floats]:
        """Return the parameters' normal scores, and the log prior."""
        return normal_scores(draws.scalars), self.log_prior(draws, statistics)["log_prior"]

    def check_refittable(self) -> None:
        """Refuse: there are no labels to hide."""
        raise InputError("A fit without labels has none to hide. Use loo(fit) instead.")

    @property
    def dimensions(self) -> Dimensions:
        """The names along its vectors."""
        return {**super().dimensions, "gamma": ("context", CONTEXT)}

    def lacking_groups(self, settings: Settings) -> set[str]:
        """Return the groups that need NUTS, or the built-in program."""
        if self.specification.program:
            return {"prior", "prior_predictive", "log_prior", "posterior_predictive"}
        return set() if settings.method == "nuts" else {"log_prior"}

    @property
    def warmup(self) -> int:
        """The default number of warm-up iterations. An edit must learn its metric."""
        return 500 if self.specification.program else STEP_SIZE_WARMUP

    def _mostly_lagged(self) -> list[str]:
        """Say so if the longest series has more clear lagged links than same-time ones."""
        graph = max(self.data, key=lambda each: each.n_observations or 0)
        if graph.signals is None or len(graph.signals) < 30 or self.specification.theta is not None:
            return []
        first = replace(
            graph,
            nodes=graph.nodes[:_NODES_TRIED_WITH_LAGS],
            signals=graph.signals[:, :_NODES_TRIED_WITH_LAGS],
        )
        # Most tables have no order, which their lagged correlations show at once.
        scores = normal_scores(np.asarray(first.signals))
        if np.sum(np.abs(scores[1:].T @ scores[:-1]) > _CLEAR_Z * np.sqrt(len(scores))) < 3:
            return []
        with suppress(InputError):
            [found] = with_lags(GraphData((first,)), 1)
            lagged = np.sum(
                np.abs(np.asarray(found.lagged)[0, 0][~np.eye(found.size, dtype=bool)]) > _CLEAR_Z
            )
            if lagged >= 3 and lagged > np.sum(
                np.abs(evidence_of(np.asarray(found.signals)).z) > _CLEAR_Z
            ):
                return [
                    f"The links in {graph.name!r} are mostly lagged: one row predicts the next. "
                    "This network mixes them with same-time ones, and --lags 1 tells them apart."
                ]
        return []
