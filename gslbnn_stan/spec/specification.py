"""The frozen description of a model that travels into its fit and its file."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from ..data.graph_data import GraphData
from ..dpg.covariates import Covariate, sets_among
from ..graphs.graph import Preprocessing
from ..support.errors import InputError
from .user_program import UserProgram

DEFAULT_DEPTH = 200


@dataclass(frozen=True)
class Specification:
    """All that prediction must do exactly as training did.

    Attributes
    ----------
    depth : int
    layers : {"plain", "accelerated"}
        Fixes the start as well.
    preprocessing : Preprocessing or None
        The transforms and metric; None if distances were given.
    covariates : tuple of Covariate
        Their names, and the centre and scale taken from the training pairs.
    program : UserProgram or None
        The user's own Stan program.
    varying : bool
        Whether each graph has its own theta, delta and b.
    supervision : {"labels", "signals", "positives", "simulations"}
        What the model learns from, and so its kind.
    uses_signals : bool
        Whether it has a likelihood of the pairs' z scores.
    theta : float or None
        Where the network runs, in a model that takes its weight as a covariate.
    record : dict or None
        How a fit of format 2 that had no non-edges turned its draws into probabilities.
    """

    depth: int
    layers: str
    preprocessing: Preprocessing | None
    covariates: tuple[Covariate, ...] = ()
    program: UserProgram | None = None
    varying: bool = False
    supervision: str = "labels"
    uses_signals: bool = False
    theta: float | None = None
    record: dict[str, Any] | None = field(default=None, repr=False, hash=False)

    @property
    def built_in_sets(self) -> list[str]:
        """The words that ask for its built-in covariates."""
        return sets_among(self.covariates)

    @property
    def covariate_names(self) -> list[str]:
        """The covariates' names, in the order of their coefficients."""
        return [covariate.name for covariate in self.covariates]

    def __str__(self) -> str:
        covariates = f", covariates {', '.join(self.covariate_names)}" if self.covariates else ""
        program = f", program {self.program.name}" if self.program else ""
        varying = ", varying by graph" * self.varying
        at = f" at theta {self.theta:.3g}" if self.theta else ""
        parts = [
            *["z scores from a null and a slab"] * self.uses_signals,
            *[f"{self.depth} {self.layers} layers{at}"] * (self.depth > 0),
        ]
        source = "" if self.supervision == "labels" else f", learned from {self.supervision}"
        return f"{', '.join(parts)}{covariates}{varying}{source}{program}"

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Specification:
        """Undo `to_dict`."""
        values = dict(values)
        if record := values.pop("indirect", None):
            values |= {"supervision": f"{record['source']}, in format 2", "record": record}
        parts: dict[str, Any] = {
            "preprocessing": Preprocessing.from_dict(values["preprocessing"]),
            "covariates": tuple(Covariate(**covariate) for covariate in values["covariates"]),
            "program": UserProgram(**values["program"]) if values.get("program") else None,
        }
        return cls(**values | parts)


def check_graph_data(data: object) -> GraphData:
    """Return the data, or refuse anything but a `GraphData` with at least one graph."""
    if not isinstance(data, GraphData):
        raise InputError(
            f"Expected a GraphData, not {type(data).__name__}. Wrap the input with "
            "GraphData.from_signals, from_distances or from_pairs."
        )
    if not len(data):
        raise InputError("The GraphData holds no graphs. Select at least one.")
    return data
