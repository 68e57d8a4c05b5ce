"""The model with lags: a spike and slab for the lagged effects, and one for same-time edges."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..data.graph_data import GraphData
from ..sampling.diagnosis import Audit
from ..sampling.draws import Draws
from ..sampling.driver import Run
from ..sampling.methods import Settings
from ..signals.evidence import evidence_in
from ..signals.lags import as_strengths, lagged_names, persistence
from ..signals.normal_means import PARAMETERS, Hyperprior, SpikeAndSlab
from ..signals.sampler import sample_normal_means
from ..signals.strengths import MixtureStrengths
from ..support import Floats
from ..support.errors import InputError
from .findings import belief_overruled, one_factor
from .logits import in_blocks
from .signals import SignalsModel
from .signals_logits import SignalsLogits
from .specification import Specification

if TYPE_CHECKING:
    import pandas as pd

_PREFIX = "lagged_"
_DRAWS_AVERAGED = 200


def _effects(data: GraphData) -> tuple[Floats, Floats, np.ndarray]:
    """Return every lagged effect's estimate and error, and whether it is of a node on itself."""
    arrays = [each.lagged for each in evidence_in(data)]
    estimate, error = np.hstack([each.reshape(2, -1) for each in arrays])
    own = [np.tile(np.eye(each.shape[2], dtype=bool).ravel(), each.shape[1]) for each in arrays]
    return estimate, error, np.concatenate(own)


class LaggedModel(SignalsModel):
    """Without labels, for series. Its pairs are those of the same-time network."""

    reading = (
        f"{SignalsModel.reading} The parameters that start with {_PREFIX} are the same for the "
        "lagged effects."
    )
    sections = ("Lagged network", *SignalsModel.sections)

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan for each of the two networks."""
        if settings.exact:
            raise InputError("The lagged effects have no exact form. Leave --exact or --lags out.")
        run, audit, specification = super().infer(settings)
        estimate, error, own = _effects(self.data)
        prior = Hyperprior.of(float(np.mean(self.data.sizes)) * specification.lags)
        lagged = sample_normal_means(estimate[~own], error[~own], prior, settings)
        run = run.joined(lagged.without(["beta"]), _PREFIX)
        return run, replace(audit, pareto_k=run.pareto_k), specification

    def _findings(self, draws: Draws) -> tuple[str, ...]:
        logits = SignalsLogits(self.data, self.specification, draws.thin(_DRAWS_AVERAGED))
        return tuple(filter(None, [belief_overruled(self.prior, draws), one_factor(logits)]))

    def _logits(self, data: GraphData, draws: Draws, shifts: Floats) -> SignalsLogits:
        return _LaggedLogits(data, self.specification, draws, shifts)


class _LaggedLogits(SignalsLogits):
    def lagged(self, interval: float) -> tuple[pd.DataFrame, Floats, Floats]:
        import pandas as pd

        estimate, error, own = _effects(self.data)
        draws = self.draws.thin(_DRAWS_AVERAGED)
        parameters = {name: draws[_PREFIX + name] for name in PARAMETERS}
        prior = SpikeAndSlab(parameters)
        probability = np.empty(len(own))
        for block in in_blocks(np.arange(len(own)), len(draws)):
            log_odds = prior.prior_log_odds + prior.log_bayes_factor(estimate[block], error[block])
            probability[block] = expit(log_odds).mean(axis=1)
        strengths = MixtureStrengths(estimate, error, parameters, probability)
        strengths.bound = np.inf
        ends = as_strengths(strengths.summary(interval))
        probability[own], ends[:, own] = persistence(estimate[own], error[own], interval)
        lags = self.specification.lags
        names = {graph.name: lagged_names(graph.nodes, lags) for graph in self.data}
        frame = pd.concat(names, names=["graph"]).reset_index(0).reset_index(drop=True)
        return frame, probability, ends
