"""The frozen description of a model, and the covariates that it names."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from ..data.graph import Preprocessing
from ..support.errors import counted
from .covariates import Covariate, sets_among


@dataclass(frozen=True)
class UserProgram:
    """An edit of the exported program.

    Attributes
    ----------
    name : str
        Of its file.
    code : str
        With its includes resolved.
    data : dict
        Its extra data, as JSON holds them.
    same_likelihood : bool
        Whether the fit found its likelihood to be the built-in one, so that Stan is not needed
        to predict.
    obstacle : str or None
        Why its generated quantities cannot be used to predict.
    sampler_data : dict
        Data of the package's own that give the draws their meaning.
    """

    name: str
    code: str = field(repr=False)
    data: dict[str, Any] = field(repr=False, hash=False)
    same_likelihood: bool = False
    obstacle: str | None = None
    sampler_data: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)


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
    supervision : str
        What the model learns from, and so its kind: "labels", "signals", "signals and distances",
        "series", "positives" or "simulations". A method that has been replaced is named
        after its file's format, as in "signals, in format 3".
    uses_signals : bool
        Whether it has a likelihood of the signals.
    theta : float or None
        Where the network runs, in a model that takes its weight as a covariate.
    lags : int
        How many earlier rows predict each one.
    factors : int
        How many unobserved factors are common to the nodes.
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
    lags: int = 0
    factors: int = 0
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
        parts = []
        if self.uses_signals:
            parts.append("partial correlations from a spike and a slab")
        if self.factors:
            parts.append(counted(self.factors, "common factor"))
        if self.lags:
            parts.append(counted(self.lags, "lag"))
        if self.depth:
            at = f" at theta {self.theta:.3g}" if self.theta else ""
            parts.append(f"{self.depth} {self.layers} layers{at}")
        if self.covariates:
            parts.append(f"covariates {', '.join(self.covariate_names)}")
        if self.varying:
            parts.append("varying by graph")
        if self.supervision != "labels":
            parts.append(f"learned from {self.supervision}")
        if self.program:
            parts.append(f"program {self.program.name}")
        return ", ".join(parts)

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Specification:
        """Undo `to_dict`."""
        parts: dict[str, Any] = {
            "preprocessing": Preprocessing.from_dict(values["preprocessing"]),
            "covariates": tuple(Covariate(**covariate) for covariate in values["covariates"]),
            "program": UserProgram(**values["program"]) if values.get("program") else None,
        }
        return cls(**values | parts)
