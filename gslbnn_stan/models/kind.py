"""What every kind of model provides to `Model`, to `Fit` and to the workflow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..data.graph_data import GraphData
from ..graphs.graph import Graph
from ..graphs.pairs import Floats
from ..inference.audit import Audit
from ..inference.result import Result
from ..predictive.likelihood import Likelihood
from ..predictive.logits import Logits
from ..spec.parameters import Draws
from ..spec.prior import Belief, Prior
from ..spec.settings import Settings
from ..spec.specification import Specification
from ..support.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True)
class Exported:
    """The data for a program that is run elsewhere, its pairs, and a guide to both."""

    data: dict[str, Any]
    pairs: pd.DataFrame
    guide: str


@dataclass(eq=False)
class Kind(ABC):
    """A model with its data.

    Attributes
    ----------
    data : GraphData
        What the likelihood is of.
    target : GraphData or None
        The user's graphs, for a model that does not simply learn their labels.
    prior : Prior or Belief
    specification : Specification
    stan_file : path or None
        Where the user's program was read from, for the compiler's messages.
    """

    data: GraphData
    target: GraphData | None
    prior: Prior | Belief
    specification: Specification
    stan_file: PathLike | None = None

    #: What its parameters mean, for a report.
    reading: ClassVar[str]
    #: What a predictive check compares with its replicates.
    observations: ClassVar[str] = "labels"

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """The few scalars that a plot of the chains shows."""

    @property
    @abstractmethod
    def warmup(self) -> int:
        """The default number of warm-up iterations."""

    @abstractmethod
    def infer(self, settings: Settings) -> tuple[Result, Specification]:
        """Run Stan. The specification comes back with what was found out about the program."""

    @abstractmethod
    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return a line about the model of a fit, and one about how Stan evaluated it."""

    @abstractmethod
    def stan_code(self) -> str:
        """Return the built-in program."""

    @abstractmethod
    def stan_data(self, exact: bool, refinement: int) -> dict[str, Any]:
        """Return the program's data."""

    @abstractmethod
    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return one start per chain."""

    @abstractmethod
    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data as a fit with this audit used them."""

    @abstractmethod
    def predictor(
        self, data: GraphData, draws: Draws, belief: tuple[float, float] | None, seed: int
    ) -> Logits:
        """Return the log odds that these graphs' pairs are edges. Warn if they are unusual."""

    @abstractmethod
    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of what is observed of these graphs."""

    @abstractmethod
    def prior_likelihood(self, count: int, rng: np.random.Generator) -> Likelihood:
        """Return the training data's likelihood under so many draws from the prior."""

    @abstractmethod
    def log_prior(self, draws: Draws, statistics: xr.Dataset) -> Draws:
        """Return the log density of each parameter's prior, or of all together."""

    @abstractmethod
    def power_scaled(self, draws: Draws, statistics: xr.Dataset) -> tuple[Floats, Floats]:
        """Return the parameters on unbounded scales, as (draws, parameters), and the log prior."""

    def check_refittable(self) -> None:  # noqa: B027
        """Refuse a model that cannot be fitted again with some of its labels hidden."""

    def with_changes(self, data: GraphData, depth: int) -> Kind:
        """Return the same model for other labels. Only one that samples theta has a depth."""
        return replace(self, data=data)

    @abstractmethod
    def loo_units(self) -> tuple[str, ...]:
        """Return what importance sampling can leave out, with the default first."""

    @property
    def observed(self) -> GraphData:
        """The training graphs, with a label wherever the likelihood has a term."""
        return self.data

    def enough_draws(self, data: GraphData) -> int | None:
        """Return how many draws a prediction of these graphs takes, unless told. None is all."""
        return None

    def as_known(self, data: GraphData) -> GraphData:
        """Return graphs whose labels came from a list of edges, as this model reads such a list."""
        return data


def own_graph(graph: Graph, own: GraphData, values: Callable[[Graph], Floats]) -> Graph | None:
    """Return the one of a fit's own graphs that has the same values for its pairs, if any."""
    wanted = values(graph)
    alike = (each for each in own if each.size == graph.size)
    return next((each for each in alike if np.allclose(values(each), wanted, 1e-6, 1e-9)), None)
