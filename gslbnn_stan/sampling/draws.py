"""The model's parameters: draws of them, and the likelihood that they give to a label."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support import Floats

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

#: The scalars of every model. The covariates' coefficients, `beta`, follow them.
PARAMETERS = ("theta", "delta", "b")
#: Where graphs vary, each one's own values, as (draws, graphs).
PER_GRAPH = tuple(f"{name}_graph" for name in PARAMETERS)
SAMPLE = ("chain", "draw")
#: For some variables, the name and the labels of their one further dimension.
Dimensions = Mapping[str, tuple[str, Sequence[Any]]]


@dataclass(frozen=True)
class Draws:
    """Parameter values, chain after chain. Indexing by a name gives that variable.

    Attributes
    ----------
    variables : mapping of str to ndarray
        By their names in Stan, each as (draws, ...).
    chains : int
    """

    variables: Mapping[str, np.ndarray]
    chains: int = 1

    def __len__(self) -> int:
        return len(next(iter(self.variables.values())))

    def __getitem__(self, name: str) -> Floats:
        return self.variables[name]

    @property
    def theta(self) -> Floats:
        """The network's sparsity."""
        return self["theta"]

    @property
    def delta(self) -> Floats:
        """The log odds that a unit of weight is worth."""
        return self["delta"]

    @property
    def b(self) -> Floats:
        """Minus the log odds of a pruned pair."""
        return self["b"]

    @property
    def beta(self) -> Floats:
        """The coefficients, as (draws, covariates)."""
        return self["beta"]

    @property
    def extra(self) -> dict[str, Floats]:
        """The variables beyond the paper's model and its covariates."""
        return {n: v for n, v in self.variables.items() if n not in (*PARAMETERS, "beta")}

    @classmethod
    def from_points(cls, points: Floats, chains: int = 1) -> Draws:
        """Undo `points`."""
        return cls(dict(zip(PARAMETERS, points.T, strict=False)) | {"beta": points[:, 3:]}, chains)

    @property
    def points(self) -> Floats:
        """A row (theta, delta, b, beta...) for each draw."""
        return np.column_stack([self.theta, self.delta, self.b, self.beta])

    @property
    def scalars(self) -> Floats:
        """A row of every variable's elements for each draw."""
        return np.hstack([values.reshape(len(self), -1) for values in self.variables.values()])

    @classmethod
    def from_variables(cls, variables: Mapping[str, Floats]) -> Draws:
        """Take variables by name, each as (chains, draws, ...). Stan writes no empty `beta`."""
        flat = {name: np.concatenate(values) for name, values in variables.items()}
        chains, count = next(iter(variables.values())).shape[:2]
        flat.setdefault("beta", np.empty((chains * count, 0)))
        first = {name: flat[name] for name in (*PARAMETERS, "beta") if "theta" in flat}
        return cls(first | flat, chains)

    def including(self, **variables: Floats) -> Draws:
        """Return the draws with these variables added, or replaced."""
        return replace(self, variables={**self.variables, **variables})

    def without(self, names: Collection[str]) -> Draws:
        """Return the draws of the other variables."""
        return replace(self, variables={n: v for n, v in self.variables.items() if n not in names})

    def take(self, positions: np.ndarray) -> Draws:
        """Return these draws, as one chain."""
        return Draws({name: values[positions] for name, values in self.variables.items()})

    def thin(self, draws: int | None) -> Draws:
        """Return about so many evenly spaced draws, the same number from each chain."""
        if draws is None or draws >= len(self):
            return self
        length = len(self) // self.chains
        kept = np.linspace(0, length - 1, max(1, draws // self.chains)).astype(int)
        chosen = self.take((length * np.arange(self.chains)[:, None] + kept).ravel())
        return replace(chosen, chains=self.chains)

    def to_dataset(self, named: Dimensions) -> xr.Dataset:
        """Return ArviZ's group."""
        dataset = sample_dataset({}, self.chains, len(self) // self.chains)
        for name, values in self.variables.items():
            if not values.size:
                continue
            # Unnamed dimensions count from 1, as in Stan.
            coords = {f"{name}_dim_{i}": np.arange(n) + 1 for i, n in enumerate(values.shape[1:])}
            if name in named and values.shape[1:] == (len(named[name][1]),):
                coords = {named[name][0]: np.array(named[name][1], object)}
            dataset[name] = (*SAMPLE, *coords), values.reshape(self.chains, -1, *values.shape[1:])
            dataset = dataset.assign_coords(coords)
        return dataset

    @property
    def log_thetas(self) -> Floats:
        """Where the draws read the table: log theta, or that of each graph as (draws, graphs)."""
        return np.log(self.variables.get(PER_GRAPH[0], self.theta))


def sample_dataset(scalars: Mapping[str, np.ndarray], chains: int, draws: int) -> xr.Dataset:
    """Return an ArviZ group of these (chains, draws) arrays."""
    import xarray as xr

    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    variables = {name: (SAMPLE, values) for name, values in scalars.items()}
    return xr.Dataset(variables, coords, {"inference_library": "gslbnn_stan"})


def without_graphs(summary: pd.DataFrame) -> pd.DataFrame:
    """Return a summary without the rows of each graph, pair or node, or of a Cholesky factor."""
    names = (*PER_GRAPH, "L_omega", "rho", "D")
    return summary[~summary.index.str.startswith(tuple(f"{name}[" for name in names))]


def sampled_in(group: xr.Dataset) -> dict[str, Floats]:
    """Return a group's numbers that have a value for each draw. A user may have added others."""
    return {
        str(name): variable.values
        for name, variable in group.items()
        if variable.dims[:2] == SAMPLE and variable.dtype.kind in "fiu"
    }


def scalars_of(group: xr.Dataset) -> dict[str, Floats]:
    """Return each element of a group, named like ``beta[distance]``, as (chains, draws)."""
    scalars = {}
    for name, values in sampled_in(group).items():
        labels = [group[dim].values for dim in group[name].dims[2:]]
        for index in np.ndindex(values.shape[2:]):
            inside = ", ".join(str(axis[i]) for axis, i in zip(labels, index, strict=True))
            scalars[f"{name}[{inside}]" if index else name] = values[:, :, *index]
    return scalars
