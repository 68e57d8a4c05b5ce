"""The part of a study that is about strengths: a design's effects, lagged networks and changes."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from ..backend.build import builtin_program
from ..backend.methods import Settings, Start
from ..data.graph_data import GraphData
from ..data.subjects import shared_nodes
from ..inference.sampling import Run, run_once, sample
from ..predictive.prediction import STRENGTHS, fdr_threshold
from ..signals.lags import lagged_names
from ..support import Floats
from ..support.errors import InputError
from .changes import Changes, find_changes
from .design import Design
from .estimates import estimate
from .regression import Regression, Term, effects_data

if TYPE_CHECKING:
    import pandas as pd

SHARED = ("edges_affected", "others_affected", "log_effect_size", "strengthened")
_NETWORKS = ("same-time", "lagged")


class Comparison:
    """Regressions for the same-time network and, with lags, for the lagged one.

    Without a design of the user's, `change_points` makes each change that is found a term.
    """

    def __init__(
        self,
        data: GraphData,
        lags: int,
        design: Design | None,
        change_points: bool,
        interval: float,
    ) -> None:
        self.data, self.lags, self.interval = data, lags, interval
        self.nodes = shared_nodes(data)[0]
        self.estimates = estimate(data, lags, design.paired_by if design else None)
        self.changes: Changes | None = find_changes(self.estimates) if change_points else None
        cuts, order = self.changes.likeliest if self.changes else (), np.arange(len(data))
        steps = {f"change[row {data.graphs[cut].rows['row'][0]}]": order >= cut for cut in cuts}
        self.regress(design or Design.of(steps, len(data)))

    def regress(self, design: Design) -> None:
        """Take this design. With lags, its intercept is a term too: the population's network."""
        self.design = design
        self.regressions = [Regression(each, self.design) for each in self.estimates]
        if any(np.isnan(each.variances[0, :-1]).all() for each in self.regressions):
            raise InputError("No pair of nodes is in enough graphs. Give the nodes the same names.")
        self.terms: dict[tuple[int, int], Term] = {}
        for network, regression in enumerate(self.regressions):
            for column in range(0 if self.lags else 1, 1 + len(self.design.terms)):
                apart = regression.estimates.is_edge
                if not column:  # Being a pooled edge would be the very thing that is asked.
                    names = self._names[network]
                    apart = np.append(
                        names["source"].to_numpy() != names["target"].to_numpy(), False
                    )
                self.terms[network, column] = Term(regression, column, apart)

    @cached_property
    def _names(self) -> list[pd.DataFrame]:
        import pandas as pd

        source, target = np.array(self.nodes, dtype=object)[
            np.array(np.triu_indices(len(self.nodes), 1))
        ]
        pairs = pd.DataFrame({"source": source, "target": target})
        return [pairs.assign(lag=0), lagged_names(self.nodes, self.lags)] if self.lags else [pairs]

    @property
    def labels(self) -> list[str]:
        """The terms' names, for the parameters."""
        names = ["population", *self.design.terms]
        return [names[c] + f", {_NETWORKS[n]}" * bool(self.lags) for n, c in self.terms]

    def sample(self, settings: Settings) -> Run:
        """Run Stan for what each term's pairs share, and then find each pair's effect."""
        program, data = builtin_program("effects"), dict(effects_data(list(self.terms.values())))
        starts = [Start(metric="diag_e")] * (settings.chains or 1)
        run = sample(lambda tried, *_: run_once(program, data, tried, starts), settings, 0.9)
        self._posteriors = {
            key: term.posterior([run.draws[name][:, at] for name in SHARED], self.interval)
            for at, (key, term) in enumerate(self.terms.items())
        }
        return run.without(["beta"])

    def presence_limit(self) -> Floats | None:
        """Return the first term's probabilities, if it also changes the overall strength."""
        changes_all = self.terms[0, 1].overall_change[0].any()
        return np.nan_to_num(self._posteriors[0, 1][0]) if changes_all else None

    def effects(self, fdr: float) -> pd.DataFrame:
        """Return a row for each term and pair."""
        import pandas as pd

        parts = []
        for network, column in sorted(
            (key for key in self.terms if key[1]), key=lambda key: key[1]
        ):
            chance, ends = (
                self._posteriors[network, column][0],
                self._posteriors[network, column][1:],
            )
            # From Fisher's z to the partial correlation, at the pooled strength.
            ends = ends * (1 - np.tanh(self.estimates[network].pooled[:-1]) ** 2)
            columns = dict(zip(("effect", "effect_low", "effect_high"), ends, strict=True))
            selected = chance >= fdr_threshold(np.nan_to_num(chance), fdr)
            frame = self._names[network].assign(
                **columns, probability_differs=chance, selected=1 * selected
            )
            frame.insert(0, "term", self.design.terms[column - 1])
            parts.append(frame)
        if not parts:
            titles = ["effect", "effect_low", "effect_high", "probability_differs", "selected"]
            return pd.DataFrame(columns=["term", *self._names[0], *titles])
        return pd.concat(parts, ignore_index=True)

    def overall(self) -> pd.DataFrame:
        """Return a row for each term, with its Bayes factor and its effect on the mean edge."""
        import pandas as pd

        rows = [
            [label, term.log_bayes_factor(), *term.regression.overall(term.column, self.interval)]
            for label, term in zip(self.labels, self.terms.values(), strict=True)
            if term.column
        ]
        titles = ["term", "log_bayes_factor", "overall_effect", "overall_low", "overall_high"]
        return pd.DataFrame(rows, columns=titles)

    def population(self, network: int) -> pd.DataFrame:
        """Return the mean network: the same-time one, or for 1 the lagged one."""
        chance, *ends = self._posteriors[network, 0]
        columns = dict(zip(STRENGTHS, np.tanh(ends), strict=True))
        return self._names[network].assign(probability=chance, **columns)

    def own(self, network: int) -> pd.DataFrame:
        """Return each graph's strengths, drawn towards the population's as its noise warrants."""
        import pandas as pd

        estimates, regression = self.estimates[network], self.regressions[network]
        columns = range(self.design.matrix.shape[1])
        # Each term's change of overall strength belongs to the expected network too.
        means = np.array([self._posteriors[network, column][1] for column in columns])
        for column in columns:
            means[column, self.terms[network, column].known] += self.terms[
                network, column
            ].overall_change[0]
        expected, noise = self.design.matrix @ means, np.diag(estimates.covariance)[:, None]
        kept = regression.between / (regression.between + noise) @ regression.weights[:-1].T
        values = estimates.values[:, :-1]
        centre = expected + kept * (values - expected)
        variance = (
            kept * noise * estimates.scale[:-1] + (1 - kept) ** 2 * regression.moments(0)[1][:-1]
        )
        parts = {
            graph.name: self._with_band(network, *row)
            for graph, *row in zip(self.data, centre, variance, strict=True)
        }
        return pd.concat(parts, names=["graph"]).reset_index(0).dropna().reset_index(drop=True)

    def alone(self) -> pd.DataFrame:
        """Return each graph's same-time strengths, as its own signals give them."""
        import pandas as pd

        estimates = self.estimates[0]
        variances = np.outer(np.diag(estimates.covariance), estimates.scale)
        parts = {
            graph.name: self._with_band(0, values[:-1], variance[:-1])
            for graph, values, variance in zip(self.data, estimates.values, variances, strict=True)
        }
        return pd.concat(parts, names=["graph"]).reset_index(0).reset_index(drop=True)

    def _with_band(self, network: int, centre: Floats, variance: Floats) -> pd.DataFrame:
        reach = ndtri((1 + self.interval) / 2) * np.sqrt(variance)
        ends = np.tanh([centre, centre - reach, centre + reach])
        return self._names[network].assign(**dict(zip(STRENGTHS, ends, strict=True)))
