"""The part of a study that rests on the signals: its mean networks, and a design's effects."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from ..data.graph import Estimates, Evidence, Graph, Sample
from ..data.graph_data import GraphData
from ..dpg.prior import Belief
from ..kinds.specification import Specification
from ..kinds.transfer import Request
from ..model.model import model_of_signals
from ..model.prediction import STRENGTHS, Prediction, fdr_threshold
from ..sampling.methods import Settings
from ..signals.distances import covariates_from, has_prior_distances
from ..signals.lags import as_strengths, lagged_names
from ..support import Floats, Ints
from ..support.errors import InputError
from .design import Design
from .effects import SHARED, Term, sample_effects
from .estimates import GraphEstimates, Pool, outline_of
from .permutations import deal_test, flip_test, pairing_of
from .regression import Regression

if TYPE_CHECKING:
    import pandas as pd

POPULATION = "population"
EFFECTS = ("probability_differs", "effect", "effect_low", "effect_high")
_NETWORKS = ("same-time", "lagged")
_DRAWS_AVERAGED = 200


def graph_of(name: str, like: Graph, sample: Sample, estimates: Estimates, lagged: Floats) -> Graph:
    """Return a graph on the nodes of another, of which this evidence is all that is known."""
    evidence = Evidence(sample, estimates, estimates.estimate, lagged, (name, ""))
    return replace(like, name=name, distances=1 - np.abs(sample.correlation), evidence=evidence)


class Comparison:
    """The regressions of the same-time network and of any lagged one, with their posteriors.

    Attributes
    ----------
    model : SignalsModel
        Of the population's mean network.
    networks : Prediction
        Of that network, and then of each level's.
    run : Run
    audit : Audit
    """

    def __init__(
        self,
        pool: Pool,
        estimates: list[GraphEstimates],
        design: Design,
        belief: Belief,
        settings: Settings,
        interval: float,
    ) -> None:
        self.pool = pool
        self.design = design
        self.settings = settings
        self.interval = interval
        self._outline = outline_of(pool.data)
        if has_prior_distances(pool.data):
            known = covariates_from(pool.data, self._outline)
            self._outline = replace(self._outline, covariates=known or {})
        self._pairing = pairing_of(pool, design.paired_by) if design.paired_by else None
        self.regressions = [Regression(each, design, self._pairing) for each in estimates]
        if not all(each.is_known.any() for each in self.regressions):
            raise InputError("No pair of nodes is in enough graphs. Give the nodes the same names.")
        # Subjects count alike, and samples by their people.
        rows = [each.sample.rows for each in pool.recordings] if design.has_samples else None
        self._mean_row = np.average(design.matrix, axis=0, weights=rows)

        population = self._network(POPULATION, np.arange(len(pool.data)), self._mean_row)
        specification = Specification(0, "plain", None, (), lags=pool.lags, factors=pool.factors)
        self.model = model_of_signals(GraphData((population,)), specification, belief)
        self.run, self.audit, _ = self.model.infer(settings)
        levels = [self._network(f"{v.factor} = {v.name}", v.members, v.row) for v in design.levels]
        data = GraphData((population, *levels))
        draws = self.run.draws.thin(self.model.enough_draws(data))
        logits = self.model.predictor(data, draws, Request(None, True, settings.seed))
        self.networks = Prediction(logits, interval, seed=settings.seed)

        self._signs = [
            np.where(each.contrast(self._mean_row).estimate < 0, -1, 1) for each in self.regressions
        ]
        self._units = np.eye(1 + len(design.terms))[1:]
        #: By the number of the term, and then of the network.
        self.terms = {
            (column, network): Term(regression.contrast(row), signs, regression.estimates.is_edge)
            for column, row in enumerate(self._units)
            for network, (regression, signs) in enumerate(
                zip(self.regressions, self._signs, strict=True)
            )
        }
        if self.terms:
            self.run = self.run.joined(sample_effects(list(self.terms.values()), settings))

    def _network(self, name: str, members: Ints, row: Floats) -> Graph:
        """Return a graph whose estimates are the regression's at this row of the design."""
        size = self.pool.size
        contrasts = [regression.contrast(row) for regression in self.regressions]
        # A pair that too few graphs have gets an error so wide that it keeps its prior.
        found = [[np.nan_to_num(c.estimate), np.nan_to_num(c.error, nan=1)] for c in contrasts]
        sample = self.pool.pooled_sample(members)
        estimates = self.pool.regress(sample, np.arange(size))
        estimates = replace(
            estimates, estimate=found[0][0], error=found[0][1], change=self.pool.change
        )
        lagged = np.reshape(found[1:], (2, self.pool.lags, size, size))
        return graph_of(name, self._outline, sample, estimates, lagged)

    @cached_property
    def _names(self) -> list[pd.DataFrame]:
        """Each network's pairs."""
        pairs = GraphData((self._outline,)).pair_frame()[["source", "target"]].astype(object)
        if not self.pool.lags:
            return [pairs]
        return [pairs.assign(lag=0), lagged_names(self.pool.nodes, self.pool.lags)]

    @property
    def labels(self) -> list[str]:
        """The names of the `terms`."""
        return [
            self.design.terms[column] + (f", {_NETWORKS[network]}" if self.pool.lags else "")
            for column, network in self.terms
        ]

    @cached_property
    def posteriors(self) -> dict[tuple[int, int], Floats]:
        """The `EFFECTS` of each of the `terms`, as (4, pairs)."""
        draws = self.run.draws.thin(_DRAWS_AVERAGED)
        return {
            key: term.posterior({name: draws[name][:, at] for name in SHARED}, self.interval)
            for at, (key, term) in enumerate(self.terms.items())
        }

    def effects(self, fdr: float) -> pd.DataFrame:
        """Return a row for each term and pair."""
        import pandas as pd

        parts = []
        for (column, network), term in self.terms.items():
            found = dict(zip(EFFECTS, self.posteriors[column, network], strict=True))
            chance = np.nan_to_num(found["probability_differs"])
            parts.append(
                self._names[network].assign(
                    **found,
                    term=self.design.terms[column],
                    selected=1 * (chance >= fdr_threshold(chance, fdr)),
                    estimate=term.contrast.estimate,
                    standard_error=term.contrast.standard_error,
                )
            )
        titles = ["term", *self._names[0], *EFFECTS[1:], EFFECTS[0], "selected"]
        titles += ["estimate", "standard_error"]
        return (
            pd.concat(parts, ignore_index=True)[titles] if parts else pd.DataFrame(columns=titles)
        )

    def p_values(self) -> list[float]:
        """Return the permutation p-value of each of the `terms`."""
        if self.design.is_chosen or not self.terms:
            return [np.nan] * len(self.terms)
        if self.design.has_samples:
            found = deal_test(self.pool, self.regressions, self._pairing, self.settings.seed)
            return [found[network, column] for column, network in self.terms]
        rng = np.random.default_rng(self.settings.seed)
        return [flip_test(self.regressions[net], 1 + column, rng) for column, net in self.terms]

    def overall(self) -> pd.DataFrame:
        """Return a row for each term, with its evidence and its effect on the mean edge."""
        import pandas as pd

        effects = [
            self.regressions[network].overall(
                self._units[column], self._signs[network], self.interval
            )
            for column, network in self.terms
        ]
        tests = {
            "term": self.labels,
            "log_bayes_factor": [term.log_bayes_factor() for term in self.terms.values()],
            "p_value": self.p_values(),
        }
        titles = ["overall_effect", "overall_low", "overall_high"]
        return pd.DataFrame(tests).join(pd.DataFrame(effects, columns=titles))

    def pooled_lagged(self) -> pd.DataFrame:
        """Return each graph's lagged strengths, drawn towards what the regression expects."""
        regression = self.regressions[1]
        mean = regression.contrast(self._mean_row)
        population = self.networks.lagged.query("graph == @POPULATION")
        expected = np.tile(population["probability"] * mean.estimate, (len(self.pool.data), 1))
        for column in range(len(self.design.terms)):
            offsets = self.design.matrix[:, 1 + column] - self._mean_row[1 + column]
            expected += np.outer(offsets, self.posteriors[column, 1][1])
        between = regression.between_graphs.T
        kept = between / (between + regression.sampling.T)
        centre = expected + kept * (regression.estimates.values - expected)
        variance = kept * regression.sampling.T + ((1 - kept) * mean.standard_error) ** 2
        ends = self._bands(centre, variance)
        is_between = self._names[1].eval("source != target").to_numpy()
        ends[:, :, is_between] = as_strengths(ends[:, :, is_between])
        return self._by_graph(1, ends).dropna().reset_index(drop=True)

    def own_strengths(self) -> pd.DataFrame:
        """Return each graph's same-time strengths, as its own signals give them."""
        estimates = self.regressions[0].estimates
        return self._by_graph(0, self._bands(estimates.values, estimates.variances).clip(-1, 1))

    def _bands(self, centre: Floats, variance: Floats) -> Floats:
        reach = ndtri((1 + self.interval) / 2) * np.sqrt(variance)
        return np.stack([centre, centre - reach, centre + reach], axis=1)

    def _by_graph(self, network: int, ends: Floats) -> pd.DataFrame:
        import pandas as pd

        parts = {
            graph.name: self._names[network].assign(**dict(zip(STRENGTHS, own, strict=True)))
            for graph, own in zip(self.pool.data, ends, strict=True)
        }
        return pd.concat(parts, names=["graph"]).reset_index(0).reset_index(drop=True)
