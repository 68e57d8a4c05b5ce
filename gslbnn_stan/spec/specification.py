"""The frozen description of a model that travels into its fit and its file."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from ..data.graph_data import GraphData
from ..dpg.covariates import Covariate, sets_among
from ..errors import InputError
from ..graphs.graph import Preprocessing
from .indirect import Indirect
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
    indirect : Indirect or None
        For a fit without labels, or to positives only.
    """

    depth: int
    layers: str
    preprocessing: Preprocessing | None
    covariates: tuple[Covariate, ...] = ()
    program: UserProgram | None = None
    varying: bool = False
    indirect: Indirect | None = None

    @property
    def is_label_free(self) -> bool:
        """Whether the fit was trained on simulations."""
        return self.indirect is not None and self.indirect.source == "simulations"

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
        source = f", trained on {self.indirect.source}" if self.indirect else ""
        varying = ", varying by graph" * self.varying
        return f"{self.depth} {self.layers} layers{covariates}{varying}{source}{program}"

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
            program=UserProgram(**values["program"]) if values.get("program") else None,
            varying=values.get("varying", False),
            indirect=Indirect(**values["indirect"]) if values.get("indirect") else None,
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
