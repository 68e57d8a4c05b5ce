"""The model without labels, ``stan/signals.stan``: by expectation propagation, or sampled whole."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..data.graph import end_to_end, pair_count
from ..data.graph_data import GraphData
from ..data.regressors import with_regressors
from ..dpg.accelerator import STEP_SIZE_WARMUP
from ..dpg.prior import Belief, LogNormal, Prior
from ..sampling import acceptance
from ..sampling.build import builtin_program
from ..sampling.diagnosis import Audit
from ..sampling.draws import PARAMETERS as NETWORK_PARAMETERS
from ..sampling.draws import Draws
from ..sampling.driver import Run, run_once, sample
from ..sampling.methods import Settings, Start
from ..signals.evidence import evidence_in, unsettled, with_evidence
from ..signals.normal_means import PARAMETERS, Hyperprior, unconstrained
from ..signals.sampler import sample_normal_means
from ..signals.whole_model import Hints
from ..support import Floats
from ..support.errors import InputError, note, warn
from .findings import belief_overruled, mostly_lagged, no_dependence, one_factor
from .kind import Exported, Kind, compile_program
from .logits import Likelihood
from .methods import Paragraph, negligible_size, of_share, of_signals
from .signals_logits import STANDS_OUT, SampledLogits, SignalsLogits, ZLikelihood
from .specification import Specification
from .transfer import SIZE_FACTOR, Request, spread_over

if TYPE_CHECKING:
    import xarray as xr

#: NUTS takes minutes for the whole model on so many pairs in all.
MOST_EXACT_PAIRS = 800
_EXACT_WARMUP = 500
# A doubtful pair seldom crosses between the spike and the slab, so draws are kept this far apart.
_THINNING = 3
# Pairs times draws of a prediction of the fit's own graphs, and the fewest and most draws.
_PREDICTED_CELLS = 4 * 10**6
_DRAWS = (40, 1000)
_GUIDE = """\
data.json      its data: the correlations of the nodes' normal scores, net of any regressors
pairs.csv      the pair in each position, counted from 1

log_odds are each pair's log odds of being an edge under a draw, so its probability is the mean of
their inverse logits. partial is its partial correlation, and correlation_rep a replicate's
correlation. An edit must keep those three, edge_share and size.
"""


class SignalsModel(Kind):
    """Without labels: a Gaussian copula graphical model with a spike-and-slab prior."""

    observations = f"pairs with |z| over {STANDS_OUT}"
    reading = (
        "Edge_share is the prior probability of an edge. An edge's partial correlation is near "
        "plus or minus size, with a relative spread of size_spread, and is positive with the "
        "probability positive. Spike is the spread of the negligible ones, relative to size."
    )
    program = "signals"
    parameters: ClassVar[tuple[str, ...]] = ("edge_share", "size", "spike")
    derived = ("log_odds", "partial", "correlation_rep", "log_prior_rho", "Lambda")
    metric = "diag_e"
    # A whole graph sways the parameters too much.
    loo_units = ("pair", "graph")
    sections: ClassVar[tuple[str, ...]] = (
        "Strengths",
        "Strongest edges",
        "Predictions",
        "Z scores",
        "Parameters",
        "Scores",
        "Correlations",
        "Posterior check",
        "Cross-validation",
        "Sensitivity to the prior",
        "Chains",
        "Methods",
        "How it was fitted",
    )

    @classmethod
    def of(cls, data: GraphData, outline: Specification, belief: Belief) -> SignalsModel:
        """Score the signals."""
        data = with_evidence(data, outline.factors, outline.lags)
        supervision = "series" if outline.lags else "signals"
        return cls(data, data, belief, replace(outline, supervision=supervision, uses_signals=True))

    @property
    def hyperprior(self) -> Hyperprior:
        """The prior of the five parameters."""
        return Hyperprior.of(float(np.mean(self.data.sizes)), self.prior.density)

    def _estimates(self) -> tuple[Floats, Floats]:
        found = [each.estimates for each in evidence_in(self.data)]
        return end_to_end([e.estimate for e in found]), end_to_end([e.error for e in found])

    def _is_whole(self, settings: Settings) -> bool:
        return settings.exact or self.specification.program is not None

    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations. The whole model learns a metric."""
        return _EXACT_WARMUP if self._is_whole(settings) else STEP_SIZE_WARMUP

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan, and say what the user must know before reading the probabilities."""
        if self._is_whole(settings):
            run = self._sample_whole(settings)
            problems = []
        else:
            run = self._sample_parameters(settings)
            problems = unsettled(self.data)
        audit = Audit(None, (), None, run.pareto_k, self._findings(run.draws), tuple(problems))
        return run, audit, self.specification

    def _sample_parameters(self, settings: Settings) -> Run:
        return sample_normal_means(*self._estimates(), self.hyperprior, settings)

    def _findings(self, draws: Draws) -> tuple[str, ...]:
        logits = self.predictor(self.data, draws.thin(_DRAWS[0]), Request(None, False, 0))
        found = (
            no_dependence(logits),
            belief_overruled(self.prior, draws),
            one_factor(logits),
            mostly_lagged(self.data, self.specification.factors),
        )
        return tuple(filter(None, found))

    def _sample_whole(self, settings: Settings) -> Run:
        user = self.specification.program
        if len(self.data.distances) > MOST_EXACT_PAIRS:
            raise InputError(
                f"NUTS samples the whole model for at most {MOST_EXACT_PAIRS:,} pairs (one graph "
                f"of 40 nodes), and these graphs have {len(self.data.distances):,}. Leave "
                f"{'--stan-file' if user else '--exact'} out, or give fewer nodes or graphs."
            )
        data = self.stan_data(exact=True)
        if user:
            ours = {name: value for name, value in data.items() if name not in user.data}
            kept = (*self.parameters, "log_odds")
            program = compile_program(user, ours, self.stan_file, kept, self.derived[1:3])
        else:
            program = builtin_program(self.program)
        values = self.stan_inits(settings.chains or 1, settings.seed)
        starts = [Start(each, self.metric) for each in values]

        def attempt(tried: Settings, _refinement: int, _last: Run | None) -> Run:
            if tried.method != "nuts":
                return run_once(program, data, tried, starts)
            longer = replace(tried, draws=_THINNING * (tried.draws or 0))
            return run_once(program, data, longer, starts).thinned(_THINNING)

        run = sample(attempt, replace(settings, exact=True), acceptance.CURVED)
        return run if self.specification.depth else run.without([*NETWORK_PARAMETERS, "ceiling"])

    @cached_property
    def _hints(self) -> Hints:
        return Hints(evidence_in(self.data), self.hyperprior)

    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return the model, and how its posterior was found."""
        how = "the whole model" if self._is_whole(settings) else "expectation propagation"
        return str(self.specification), how

    def remarks(self, draws: Draws) -> list[str]:
        """Say what size counts as negligible."""
        if self.specification.program:
            return []
        size = negligible_size(draws)
        return [f"A partial correlation within about ±{size:.2g} is negligible, and is no edge."]

    def methods(self, draws: Draws, settings: Settings) -> Paragraph:
        """Return the model, its priors and its computation, for a paper."""
        return of_signals(self.data, self.specification, self.share_stated, draws, settings)

    @property
    def share_stated(self) -> str:
        """The sentence about the prior probability of an edge."""
        return of_share(self.hyperprior)

    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the data of the whole model."""
        samples = [each.sample for each in evidence_in(self.data)]
        data: dict[str, Any] = {
            "G": len(samples),
            "nodes": self.data.sizes,
            "K": self.specification.factors,
            "rows_each": [each.rows for each in samples],
            "P": len(self.data.distances),
            "prior_share": [self.hyperprior.location, self.hyperprior.scale],
        }
        for name in ("noise", "lost_mean", "correlation", "extra_variance"):
            data[name] = np.concatenate([getattr(each, name) for each in samples])
        data |= self._network_data() | {"noncentring": self._hints.noncentring}
        user = self.specification.program
        return data | (user.data if user else {})

    def _network_data(self) -> dict[str, Any]:
        """Return the program's data about the unrolled network, which here is idle."""
        empty: dict[str, Any] = {name: [] for name in ("distance", "x", "knots")}
        zeros = dict.fromkeys(("has_network", "J", "depth", "accelerated", "knot_count"), 0)
        standard = Prior(theta=LogNormal(0, 1), delta=LogNormal(0, 1), b=LogNormal(0, 1))
        return empty | zeros | standard.stan_data()

    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return starts near the result of expectation propagation."""
        return self._hints.starts(chains, seed)

    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data of the whole model."""
        data = self.stan_data(exact)
        pairs = self.data.pair_frame().assign(correlation=data["correlation"])
        return Exported(data, pairs, _GUIDE)

    def prepared(self, data: GraphData) -> GraphData:
        """Return the graphs with their evidence, adjusted as the fit's own were."""
        if data is self.data:
            return data
        data = with_regressors(data, like=self.data.layout)
        return with_evidence(data, self.specification.factors, self.specification.lags, self.data)

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> SignalsLogits:
        """Return the log odds that these graphs' pairs are edges."""
        user = self.specification.program
        if user and request.belief:
            raise InputError("With your own program, give the belief to the fit instead.")
        data = self.prepared(data)
        for problem in unsettled(data) if data is not self.data else ():
            warn(problem)
        shifts = np.zeros(len(data))
        if request.belief:
            draws = draws.including(edge_share=spread_over(request.belief, len(draws)))
        elif not request.extrapolate:
            growth = np.array(data.sizes) / max(self.data.sizes)
            shifts = np.where(growth > SIZE_FACTOR, -np.log(growth), 0)
        if shifts.any():
            note("Larger graphs keep the fit's mean degree, not its density.")
        if request.belief or "log_odds" not in draws.variables:
            return self._logits(data, draws, shifts)
        places = self._places(data)
        if user and (places < 0).any():
            raise InputError(
                f"{user.name} was sampled for the fit's own graphs, and predicts only those. "
                "Fit it to the others too."
            )
        return SampledLogits(data, self.specification, draws, shifts, places)

    def _logits(self, data: GraphData, draws: Draws, shifts: Floats) -> SignalsLogits:
        return SignalsLogits(data, self.specification, draws, shifts)

    def _places(self, data: GraphData) -> np.ndarray:
        """Return each pair's position among the fit's own, or -1."""
        starts = zip(evidence_in(self.data), self.data.offsets, strict=False)
        first = {evidence.digests: start for evidence, start in starts}
        places = []
        for evidence in evidence_in(data):
            own = np.arange(pair_count(evidence.sample.size))
            places.append(
                first[evidence.digests] + own if evidence.digests in first else 0 * own - 1
            )
        return np.concatenate(places)

    def enough_draws(self, data: GraphData) -> int | None:
        """Return few after a fit to many pairs, which have pinned the parameters down."""
        return int(np.clip(_PREDICTED_CELLS // len(self.data.distances), *_DRAWS))

    @property
    def observed(self) -> GraphData:
        """The training graphs, labelled by whether each pair stands out."""
        estimate, error = self._estimates()
        return self.data.with_labels(np.abs(estimate) > STANDS_OUT * error)

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of these graphs' z scores."""
        return ZLikelihood(self.predictor(data, draws, Request(None, True, seed)))

    def _check_prior_known(self) -> None:
        if self.specification.program:
            raise InputError("The prior is your own program's, which the package cannot read.")

    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Return that likelihood under draws from the prior."""
        self._check_prior_known()
        return self.likelihood(self.data, Draws(self.hyperprior.draw(count, rng)), 0)

    def log_prior(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return the log density of each parameter's prior, on its unconstrained scale."""
        self._check_prior_known()
        densities = self.hyperprior.log_densities(unconstrained(draws.variables))
        return Draws(dict(zip(PARAMETERS, densities.T, strict=True)), draws.chains)

    def power_scaled(self, draws: Draws, statistics: xr.Dataset) -> tuple[Floats, Floats]:
        """Return the five parameters, unconstrained, and their log prior."""
        log_prior = self.log_prior(draws, statistics).scalars.sum(axis=1)
        return unconstrained(draws.variables), log_prior

    def check_refittable(self) -> None:
        """Refuse: there are no labels to hide."""
        raise InputError("A fit without labels has none to hide. Use loo(fit) instead.")

    def lacking_groups(self, settings: Settings) -> set[str]:
        """Return the groups that need the built-in program."""
        needing = {"prior", "prior_predictive", "log_prior", "log_likelihood"}
        return needing if self.specification.program else set()


class EditedSignalsModel(SignalsModel):
    """The user's edit of the program, which may have other parameters."""

    parameters = ("edge_share", "size")
