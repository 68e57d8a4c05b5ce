"""Predictive checks: whether replicated graphs look like the observed ones."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..data.graph import pair_ends
from ..data.graph_data import GraphData, check_graph_data
from ..kinds.logits import Likelihood
from ..sampling.draws import Draws
from ..support import Floats
from ..support.errors import InputError, check_between, check_count
from ..support.parallel import serial_blas

if TYPE_CHECKING:
    import pandas as pd

    from ..model.fit import Fit
    from ..model.model import Model

#: Each statistic's name, and its title in plots.
STATISTICS = {
    "density": "Density",
    "mean_degree": "Mean degree",
    "degree_sd": "Standard deviation of degree",
    "max_degree": "Largest degree",
    "triangles": "Triangles per graph",
}
_CELLS_AT_ONCE = 2**20
# Below this density, a sparse product counts a large graph's triangles faster than a dense one.
_SPARSE = 0.04
Kind = TypeVar("Kind")


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """The result of `prior_check` or `posterior_check`. Printing it gives `summary`.

    Attributes
    ----------
    kind : {"prior", "posterior"}
    replicated : DataFrame
        A row per replicated data set, with `density`, `mean_degree`, `degree_sd`, `max_degree`
        and `triangles` (per graph). Only pairs that have a label are counted.
    observed : Series
        The same statistics of the labels.
    replicated_degrees, observed_degrees : ndarray
        The share of nodes with each degree from 0 up; the first has a row per replicate.
    belief : (float, float) or None
        The range of densities that the prior was calibrated to, in a prior check.
    by_graph : DataFrame
        Each graph's `observed` number of edges, the replicates' 90% interval (`low`, `high`) and
        `p_value`. If many more than a tenth lie outside, the graphs need ``varying=True``.
    """

    kind: str
    replicated: pd.DataFrame
    observed: pd.Series
    replicated_degrees: Floats
    observed_degrees: Floats
    belief: tuple[float, float] | None = None
    by_graph: pd.DataFrame | None = None
    _likelihood: Likelihood | None = field(default=None, kw_only=True)

    def correlations(
        self, graph: int | str | None = None, *, interval: float = 0.95
    ) -> pd.DataFrame:
        """Compare the correlations of one graph's nodes with those that the fit replicates.

        It needs a posterior check of a fit without labels.

        Parameters
        ----------
        graph : int or str, optional
            Its position or name; needed when there are several.
        interval : float
            The share of replicates between `low` and `high`.

        Returns
        -------
        DataFrame
            A row per pair, with its names, the `observed` correlation of its normal scores, and
            the replicates' `low`, `median` and `high`.
        """
        if self._likelihood is None:
            raise InputError("Only a posterior check replicates correlations.")
        data = self._likelihood.data
        chosen, pairs = data.locate(graph)
        tail = (1 - check_between("interval", interval, 0, 1)) / 2
        with serial_blas():
            levels = np.array([tail, 0.5, 1 - tail])
            values = self._likelihood.correlations(data.graphs.index(chosen), levels)
        columns = dict(zip(("observed", "low", "median", "high"), values, strict=True))
        return data.pair_frame(np.arange(pairs.start, pairs.stop)).assign(**columns)

    def summary(self, *, interval: float = 0.95) -> pd.DataFrame:
        """Compare each observed statistic with its replicates.

        Parameters
        ----------
        interval : float
            The share of replicates between `low` and `high`.

        Returns
        -------
        DataFrame
            `observed`, `low`, `median`, `high`, and `p_value`: the share of replicates above the
            observed value, with ties counted half. Near 0 or 1, the model misses that feature.
        """
        import pandas as pd

        tail = (1 - check_between("interval", interval, 0, 1)) / 2
        low, median, high = np.quantile(self.replicated, [tail, 0.5, 1 - tail], axis=0)
        above = (np.sign(self.replicated - self.observed).mean() + 1) / 2
        columns = {"low": low, "median": median, "high": high, "p_value": above}
        return pd.DataFrame({"observed": self.observed, **columns})

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        text = f"{self.kind.title()} predictive check, {len(self.replicated)} replicates\n{table}"
        graphs = self.by_graph
        if graphs is None or len(graphs) < 2:
            return text
        inside = graphs["observed"].between(graphs["low"], graphs["high"]).sum()
        return f"{text}\n{inside} of {len(graphs)} graphs' edge counts lie in their 90% intervals."


def prior_check(
    model: Model | Fit, *, draws: int = 500, seed: int | None = None
) -> PredictiveCheck:
    """Simulate the training labels from the prior, to see what it believes.

    It needs CmdStan only for a model of positives only.

    Parameters
    ----------
    model : Model or Fit
    draws : int
        The number of replicated data sets.
    seed : int, optional

    Returns
    -------
    PredictiveCheck
    """
    model = check_model_or_fit(model)
    rng = random_numbers(seed)
    likelihood = model.kind.prior_likelihood(check_count("draws", draws, 2), rng)
    return _check("prior", likelihood, rng, model.prior.density)


def posterior_check(
    fit: Fit, data: GraphData | None = None, *, draws: int = 500, seed: int | None = None
) -> PredictiveCheck:
    """Simulate labels from the posterior, to see which of their features the model misses.

    A fit without labels simulates z scores, and compares the graphs of the pairs that stand out.
    Its result also has `PredictiveCheck.correlations`.

    Parameters
    ----------
    fit : Fit
        For the method ``map``, every replicate uses its one point.
    data : GraphData, optional
        Labelled graphs; by default the training graphs. Others make the stricter test.
    draws : int
        The number of replicated data sets.
    seed : int, optional

    Returns
    -------
    PredictiveCheck
    """
    fit = check_fit(fit)
    rng = random_numbers(seed)
    drawn = choose_draws(fit.draws, check_count("draws", draws, 2), rng)
    likelihood = fit.likelihood(data if data is None else check_graph_data(data), drawn)
    if not likelihood.data.labelled_graphs:
        raise InputError(
            "These graphs have no labels to check against. Give adjacency, edges or groups, or "
            "use graph_statistic for the predictive distribution alone."
        )
    return replace(_check("posterior", likelihood, rng, None), _likelihood=likelihood)


def _check(
    kind: str, likelihood: Likelihood, rng: np.random.Generator, belief: tuple[float, float] | None
) -> PredictiveCheck:
    import pandas as pd

    data = likelihood.data
    graphs = data.labelled_graphs
    # Row 0 is the labels; the replicates follow.
    counts = np.zeros((1 + len(likelihood.draws), max(data.sizes)))
    triangles = np.zeros(len(counts))
    pairs = 0
    edge_counts = []
    with serial_blas():
        for index in graphs:
            graph = data.graphs[index]
            known = np.flatnonzero(~np.isnan(graph.labels))
            replicates = likelihood.links(likelihood.replicate(data.offsets[index] + known, rng))
            edges = np.vstack([graph.labels[known] == 1, replicates])
            degrees, own_triangles = degrees_and_triangles(edges, known, graph.size)
            np.add.at(counts, (np.arange(len(counts))[:, None], degrees), 1)
            triangles += own_triangles
            pairs += len(known)
            edge_counts.append(edges.sum(axis=1))
    degree = np.arange(counts.shape[1])
    nodes = counts[0].sum()
    shares = counts / nodes
    # Sums of whole numbers are exact, so equal graphs tie exactly.
    total = counts @ degree
    squares = counts @ degree**2
    table = pd.DataFrame(
        {
            "density": total / 2 / pairs,
            "mean_degree": total / nodes,
            "degree_sd": np.sqrt(np.maximum(0, squares / nodes - (total / nodes) ** 2)),
            "max_degree": ((counts > 0) * degree).max(axis=1).astype(float),
            "triangles": triangles / len(graphs),
        }
    )
    replicated = table[1:].reset_index(drop=True)
    observed = table.iloc[0].rename("observed")
    seen, drawn = np.split(np.array(edge_counts), [1], axis=1)
    low, high = np.quantile(drawn, [0.05, 0.95], axis=1)
    by_graph = pd.DataFrame(
        {
            "observed": seen[:, 0],
            "low": low,
            "high": high,
            "p_value": (np.sign(drawn - seen).mean(axis=1) + 1) / 2,
        },
        pd.Index([data.graphs[index].name for index in graphs], name="graph"),
    )
    return PredictiveCheck(kind, replicated, observed, shares[1:], shares[0], belief, by_graph)


def degrees_and_triangles(
    edges: np.ndarray, pairs: np.ndarray, size: int
) -> tuple[np.ndarray, Floats]:
    """Return the degrees and the triangle count of each row of edges on these pairs of a graph."""
    from scipy.sparse import csr_array

    sources, targets = pair_ends([size], pairs).T
    degrees = np.empty((len(edges), size), dtype=int)
    triangles = np.empty(len(edges))
    rows = max(1, _CELLS_AT_ONCE // size**2)
    for start in range(0, len(edges), rows):
        part = slice(start, start + rows)
        copy, pair = np.nonzero(edges[part])
        copies = len(edges[part])
        first = sources[pair]
        second = targets[pair]
        # All the copies, as the components of one graph.
        ends = np.array([first, second]) + size * copy
        degrees[part] = np.bincount(ends.ravel(), minlength=copies * size).reshape(copies, size)
        if len(pair) < _SPARSE * copies * size**2 / 2:
            upper = csr_array((np.ones(len(pair)), tuple(ends)), (copies * size,) * 2)
            closed = (upper @ upper).multiply(upper).sum(axis=1)
        else:
            upper = np.zeros((copies, size, size), dtype=np.float32)
            upper[copy, first, second] = 1
            closed = (upper @ upper * upper).sum(axis=2, dtype=float)
        triangles[part] = closed.reshape(copies, size).sum(axis=1)
    return degrees, triangles


def check_kind(value: object, kind: type[Kind], source: str) -> Kind:
    """Return the value, or refuse it unless it is of this kind, which `source` makes."""
    if not isinstance(value, kind):
        raise InputError(f"Expected a {kind.__name__}, not {type(value).__name__}. Use {source}.")
    return value


def check_fit(value: object) -> Fit:
    """Return the value, or refuse it unless it is a `Fit`."""
    from ..model.fit import Fit

    return check_kind(value, Fit, "Model.fit or load_fit")


def check_model_or_fit(value: object) -> Model | Fit:
    """Return the value, or refuse it unless it has training data, a prior and a specification."""
    from ..model.fit import Fit
    from ..model.model import Model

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


def graph_log_likelihoods(likelihood: Likelihood) -> Floats:
    """Return each observed graph's log likelihood, as (graphs, draws)."""
    data = likelihood.data
    totals = []
    for index in data.labelled_graphs:
        pairs = data.offsets[index] + np.flatnonzero(~np.isnan(data.graphs[index].labels))
        total = np.zeros(len(likelihood.draws))
        for own, block in likelihood.terms(pairs):
            # One row may stand for several pairs that share a term.
            total += block.sum(axis=0) * (len(own) // len(block))
        totals.append(total)
    return np.array(totals)
