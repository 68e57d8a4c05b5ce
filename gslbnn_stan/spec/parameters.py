"""The model's parameters: their names, and draws of them as arrays and as ArviZ's group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..graphs.pairs import Floats

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

#: The scalars of every model. The covariates' coefficients, `beta`, follow them.
PARAMETERS = ("theta", "delta", "b")
#: Where graphs vary, each one's own values, as (draws, graphs).
PER_GRAPH = tuple(f"{name}_graph" for name in PARAMETERS)
SAMPLE = ("chain", "draw")


@dataclass(frozen=True)
class Draws:
    """Parameter values, chain after chain.

    Attributes
    ----------
    theta, delta, b : ndarray
        One value per draw.
    beta : ndarray
        As (draws, covariates).
    chains : int
    extra : mapping of str to ndarray
        The further parameters of another Stan program, each as (draws, ...).
    """

    theta: Floats
    delta: Floats
    b: Floats
    beta: Floats
    chains: int = 1
    extra: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.theta)

    @classmethod
    def from_points(cls, points: Floats, chains: int = 1) -> Draws:
        """Undo `points`."""
        return cls(points[:, 0], points[:, 1], points[:, 2], points[:, 3:], chains)

    @property
    def points(self) -> Floats:
        """A row (theta, delta, b, beta...) for each draw."""
        return np.column_stack([self.theta, self.delta, self.b, self.beta])

    @classmethod
    def from_variables(cls, variables: Mapping[str, Floats]) -> Draws:
        """Take variables by name, each as (chains, draws, ...)."""
        flat = {name: np.concatenate(values) for name, values in variables.items()}
        theta, delta, b = (flat.pop(name) for name in PARAMETERS)
        beta = flat.pop("beta", np.empty((len(theta), 0)))
        return cls(theta, delta, b, beta, len(variables["theta"]), flat)

    @property
    def variables(self) -> dict[str, Floats]:
        """Every variable by its name in Stan, as (draws, ...)."""
        return {name: getattr(self, name) for name in (*PARAMETERS, "beta")} | dict(self.extra)

    def take(self, positions: np.ndarray) -> Draws:
        """Return these draws, as one chain."""
        return self.from_variables({n: v[positions][None] for n, v in self.variables.items()})

    def thin(self, draws: int | None) -> Draws:
        """Return about so many evenly spaced draws, the same number from each chain."""
        if draws is None or draws >= len(self):
            return self
        length = len(self) // self.chains
        kept = np.linspace(0, length - 1, max(1, draws // self.chains)).astype(int)
        chosen = self.take((length * np.arange(self.chains)[:, None] + kept).ravel())
        return replace(chosen, chains=self.chains)

    def to_dataset(self, covariates: Sequence[str], graphs: Sequence[str] = ()) -> xr.Dataset:
        """Return ArviZ's group. The names of `graphs` are for a model in which those vary."""
        named = {"beta": ("covariate", covariates)}
        if graphs:
            named |= {"tau": ("parameter", PARAMETERS)} | dict.fromkeys(
                PER_GRAPH, ("graph", graphs)
            )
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


def sample_dataset(scalars: Mapping[str, np.ndarray], chains: int, draws: int) -> xr.Dataset:
    """Return an ArviZ group of these (chains, draws) arrays."""
    import xarray as xr

    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    variables = {name: (SAMPLE, values) for name, values in scalars.items()}
    return xr.Dataset(variables, coords, {"inference_library": "gslbnn_stan"})


def without_graphs(summary: pd.DataFrame) -> pd.DataFrame:
    """Return a summary without each graph's own rows, and the Cholesky factor's."""
    return summary[~summary.index.str.startswith((*(f"{name}[" for name in PER_GRAPH), "L_omega["))]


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
