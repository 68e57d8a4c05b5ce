"""The frozen description of a model that travels into its fit and its file."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from ..data.graph_data import GraphData
from ..dpg.covariates import Covariate
from ..errors import InputError
from ..graphs.graph import Preprocessing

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
    """

    depth: int
    layers: str
    preprocessing: Preprocessing | None
    covariates: tuple[Covariate, ...] = ()

    @property
    def covariate_names(self) -> list[str]:
        """The covariates' names, in the order of their coefficients."""
        return [covariate.name for covariate in self.covariates]

    def __str__(self) -> str:
        covariates = f", covariates {', '.join(self.covariate_names)}" if self.covariates else ""
        return f"{self.depth} {self.layers} layers{covariates}"

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Specification:
        """Undo `to_dict`."""
        steps = values["preprocessing"]
        return cls(
            depth=values["depth"],
            layers=values["layers"],
            preprocessing=steps and Preprocessing(tuple(steps["transforms"]), steps["metric"]),
            covariates=tuple(Covariate(**covariate) for covariate in values["covariates"]),
        )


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
