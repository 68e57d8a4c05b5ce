"""The model with lags: one mixture for the lagged effects, and one for the same-time edges."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..backend.methods import Settings
from ..data.graph_data import GraphData
from ..data.lags import lagged_names, with_lags
from ..inference.diagnosis import Audit
from ..inference.sampling import Run
from ..network.parameters import Draws
from ..network.prior import Belief
from ..predictive.logits import in_blocks
from ..predictive.mixture import CONTEXT, Inputs, Mixture, MixtureLogits, Pairs
from ..predictive.specification import Specification
from ..support import Floats
from .signals import SignalsModel

if TYPE_CHECKING:
    import pandas as pd

_PREFIX = "lagged_"
# Lagged effects have no context and no common factor.
_IDLE = ("gamma", "factor")
_DRAWS_AVERAGED = 200
# A node is persistent or not with equal chances, and if so by about this much.
_PERSISTENCE = 0.3


def _effects(data: GraphData) -> tuple[Pairs, np.ndarray]:
    """Return every lagged effect as a pair, and which of them are of a node on itself."""
    arrays = [np.asarray(graph.lagged) for graph in data]
    z, observations = np.hstack([each.reshape(2, -1) for each in arrays])
    nodes = np.repeat(1.0 * np.array(data.sizes), [each[0].size for each in arrays])
    own = np.concatenate(
        [np.tile(np.eye(a.shape[2], dtype=bool).ravel(), len(a[0])) for a in arrays]
    )
    return Pairs(nodes, z, observations, 0 * z, np.zeros((len(z), len(CONTEXT)))), own


class _BetweenNodes(SignalsModel):
    """The mixture of the lagged effects of nodes on others."""

    @cached_property
    def inputs(self) -> Inputs:
        pairs, own = _effects(self.data)
        between = pairs[np.flatnonzero(~own)]
        return Inputs(self.data, self.specification, between, np.empty((len(between.z), 0)))

    def _findings(self, draws: Draws) -> list[str]:
        return []


class LaggedModel(SignalsModel):
    """Without labels, for series. Its pairs are those of the same-time network."""

    reading = (
        f"{SignalsModel.reading} The parameters that start with {_PREFIX} are the same for the "
        "lagged effects."
    )
    sections = ("Lagged network", *SignalsModel.sections)

    @classmethod
    def of(cls, data: GraphData, outline: Specification, belief: Belief) -> SignalsModel:
        """Score the lagged effects, and then what they leave."""
        return super().of(with_lags(data, outline.lags), outline, belief)

    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan for each of the two networks."""
        run, audit, specification = super().infer(settings)
        lagged = _BetweenNodes(self.data, self.data, Belief(None), specification).infer(settings)[0]
        run = run.joined(lagged.without([*_IDLE, "beta"]), _PREFIX)
        return run, replace(audit, pareto_k=run.pareto_k), specification

    def _findings(self, draws: Draws) -> list[str]:
        return self._conflict(draws)

    def _inputs_of(self, data: GraphData) -> Inputs:
        return super()._inputs_of(with_lags(data, self.specification.lags))

    def _logits(self, inputs: Inputs, draws: Draws, listed: Floats | None = None) -> MixtureLogits:
        return _LaggedLogits(inputs, draws)


class _LaggedLogits(MixtureLogits):
    def lagged(self) -> tuple[pd.DataFrame, Floats, Floats, Floats]:
        import pandas as pd

        (pairs, own), draws = _effects(self.data), self.draws.thin(_DRAWS_AVERAGED)
        variables = {name: np.zeros_like(draws[name]) for name in _IDLE}
        variables |= {
            n.removeprefix(_PREFIX): v for n, v in draws.variables.items() if _PREFIX in n
        }
        blocks = in_blocks(np.arange(len(own)), len(draws))
        chance = np.concatenate(
            [expit(Mixture(pairs[b], variables).log_odds()).mean(1) for b in blocks]
        )
        ratio = 1 + _PERSISTENCE**2 * pairs.observations[own]
        chance[own] = expit((pairs.z[own] ** 2 * (1 - 1 / ratio) - np.log(ratio)) / 2)
        error = 1 / np.sqrt(np.maximum(pairs.observations, 1))
        strength = np.tanh(pairs.z * error)
        names = {
            graph.name: lagged_names(graph.nodes, self.specification.lags) for graph in self.data
        }
        frame = pd.concat(names, names=["graph"]).reset_index(0).reset_index(drop=True)
        return frame, chance, strength, error * (1 - strength**2)
