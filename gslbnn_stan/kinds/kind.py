"""What every kind of model provides to `Model`, to `Fit` and to the workflow."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..dpg.prior import Belief, Prior, PriorDensity
from ..sampling.build import Program, describe, get_program, stan_code
from ..sampling.diagnosis import Audit
from ..sampling.draws import Dimensions, Draws
from ..sampling.driver import Run
from ..sampling.methods import Settings
from ..signals.distances import has_prior_distances, with_prior_distances
from ..support import Floats
from ..support.errors import InputError, check_choice
from ..support.files import PathLike, was_edited
from .logits import Likelihood, Logits
from .methods import Paragraph, of_labels
from .specification import Specification, UserProgram
from .transfer import Request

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
    #: The built-in program that states it, and the few scalars that a plot of the chains shows.
    program: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    #: What importance sampling can leave out, with the default first.
    loo_units: ClassVar[tuple[str, ...]] = ("graph", "pair")
    #: Whether a refit may do without the graphs whose labels are all hidden.
    graphs_are_optional: ClassVar[bool] = True
    #: The sections of its report, in order.
    sections: ClassVar[tuple[str, ...]]

    #: Variables of its program that follow from the parameters, and that no summary shows.
    derived: ClassVar[tuple[str, ...]] = ()
    #: The kind of metric that NUTS should learn for its program.
    metric: ClassVar[str] = "dense_e"

    @abstractmethod
    def warmup(self, settings: Settings) -> int:
        """Return the default number of warm-up iterations."""

    @abstractmethod
    def infer(self, settings: Settings) -> tuple[Run, Audit, Specification]:
        """Run Stan. The specification comes back with what was found out about the program."""

    @abstractmethod
    def describe(self, settings: Settings, audit: Audit) -> tuple[str, str]:
        """Return a line about the model of a fit, and one about how Stan evaluated it."""

    def remarks(self, draws: Draws) -> list[str]:
        """Return what else a summary should say of the posterior."""
        return []

    def methods(self, draws: Draws, settings: Settings) -> Paragraph:
        """Return the sentences about the model and its prior, for a paper."""
        return of_labels(self.graphs, self.specification, self.prior)

    def prepared(self, data: GraphData) -> GraphData:
        """Return the graphs with whatever the model needs to have computed of their signals."""
        return data

    def with_distances(self, data: GraphData, distances: Any) -> GraphData:
        """Return the graphs with any distances from another source, if the model takes such."""
        data = with_prior_distances(data, distances)
        if has_prior_distances(data) and not has_prior_distances(self.graphs):
            raise InputError(
                "The fit had no distances beside its signals, so it cannot use any. Leave them "
                "out, or fit again with --no-labels --signals --distances."
            )
        return data

    def stan_code(self) -> str:
        """Return the program that states the model: the user's, or else ours."""
        user = self.specification.program
        return user.code if user else stan_code(self.program)

    @abstractmethod
    def stan_data(self, exact: bool) -> dict[str, Any]:
        """Return the program's data."""

    @abstractmethod
    def stan_inits(self, chains: int, seed: int) -> list[dict[str, Any]]:
        """Return one start per chain."""

    @abstractmethod
    def exported(self, exact: bool, audit: Audit | None) -> Exported:
        """Return the data as a fit with this audit used them."""

    @abstractmethod
    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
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

    def check_depth_matters(self) -> None:
        """Refuse a model that cannot compare depths."""
        raise InputError(
            "Depth is judged on true edges and non-edges, which this fit has not seen."
        )

    def prior_density(self) -> PriorDensity:
        """Return the prior of theta, delta, b and beta, or refuse a model that has no such."""
        raise InputError("Without non-edges, theta has no prior to draw. Use prior_check.")

    def lacking_groups(self, settings: Settings) -> set[str]:
        """Return those of ArviZ's optional groups that it cannot give."""
        return set()

    def loo_unit(self, by: str | None) -> str:
        """Return what importance sampling leaves out, or refuse a graph where it cannot."""
        units = ("pair",) if "known-edges" in self.specification.built_in_sets else self.loo_units
        if by == "graph" and by not in units:
            raise InputError(
                "In this fit a graph's own labels shape its predictions, which importance sampling "
                "cannot undo. Use kfold(fit, by='graph'), or by='pair'."
            )
        by = by or (None if units[0] == "graph" else "pair")
        return choose_unit(self.observed, by, ("graph", "pair"))

    @property
    def graphs(self) -> GraphData:
        """The user's own graphs, which it predicts by default."""
        return self.target or self.data

    @property
    def has_labels(self) -> bool:
        """Whether the user's labels, or a list of edges, taught it."""
        return self.specification.supervision.startswith(("labels", "positives"))

    @property
    def learns_own_labels(self) -> bool:
        """Whether its likelihood is that of its own graphs' labels, just as they were given."""
        return self.target is None

    @property
    def dimensions(self) -> Dimensions:
        """The names along its parameters that are vectors."""
        return {"beta": ("covariate", self.specification.covariate_names)}

    def with_better_layers(self) -> Kind | None:
        """Return the same model with accelerated layers, if plain ones limit its fit."""
        return None


def with_communities(data: GraphData) -> GraphData:
    """Return the graphs without the labels that groups gave. Their nodes keep the groups."""
    if not any(graph.groups for graph in data.graphs) or np.isnan(data.labels).all():
        return data
    return data.with_labels(np.full(len(data.labels), np.nan))


def own_graph(graph: Graph, own: GraphData, values: Callable[[Graph], Floats]) -> Graph | None:
    """Return the one of a fit's own graphs that has the same values for its pairs, if any."""
    wanted = values(graph)
    alike = (each for each in own if each.size == graph.size)
    return next((each for each in alike if np.allclose(values(each), wanted, 1e-6, 1e-9)), None)


def choose_unit(data: GraphData, by: str | None, units: tuple[str, ...]) -> str:
    """Return what counts as one observation: by default a graph, if there are several."""
    several = len(data.labelled_graphs) > 1
    if by is None:
        return "graph" if several else "pair"
    check_choice("unit", by, units)
    if by == "graph" and not several:
        others = " or ".join(f"by={unit!r}" for unit in units if unit != "graph")
        raise InputError(
            f"Only one graph has labels, so leaving it out leaves nothing to fit. Use {others}."
        )
    return by


def _check_prior_unedited(exported: Path, ours: Mapping[str, Any]) -> None:
    """Refuse a prior that was edited in an export's data, which the package writes anew."""
    if not was_edited(exported):
        return
    with suppress(json.JSONDecodeError):
        for name, edited in json.loads(exported.read_bytes()).items():
            own = np.ravel(ours.get(name, edited)).tolist()
            if name.startswith("prior_") and np.ravel(edited).tolist() != own:
                raise InputError(
                    f"{exported} has been edited to give {name} as {edited}, but a fit makes its "
                    f"own data, which have {own}. Write your numbers in place of {name} in the "
                    "program's model block, and then delete that file."
                )


def compile_program(
    user: UserProgram,
    ours: Mapping[str, Any],
    path: PathLike | None,
    kept: Sequence[str],
    generates: Sequence[str] = (),
) -> Program:
    """Check that the program has these variables and takes these data, and only then compile it."""
    if path:
        _check_prior_unedited(Path(path).expanduser().with_name("data.json"), ours)
    declared = describe(user.code, path=path)
    for names, found, block in (
        (
            kept,
            declared.parameters | declared.transformed_parameters,
            "parameters or transformed parameters",
        ),
        (generates, declared.generated_quantities, "generated quantities"),
    ):
        if lost := [name for name in names if name not in found]:
            raise InputError(
                f"{user.name} has no {', '.join(lost)} among its {block}. Start from the program "
                "that `gslbnn export` writes for such a fit, and keep those."
            )
    if clashes := [name for name in user.data if name in ours]:
        raise InputError(
            f"The extra Stan data name {', '.join(clashes)}, which the package supplies. Leave "
            "them out, or rename them in the program too."
        )
    if unused := [name for name in user.data if name not in declared.data]:
        raise InputError(f"{user.name} declares no data {', '.join(unused)}. Check the spelling.")
    if missing := [name for name in declared.data if name not in {*ours, *user.data}]:
        varying = ", or fit with --varying" if "guess" in missing else ""
        raise InputError(
            f"{user.name} needs the data {', '.join(missing)}. Give them with --stan-data "
            f"FILE.json (extra_data=){varying}."
        )
    return get_program(user.code, path=path)
