"""How a fit that was not trained on true edges and non-edges turns its draws into predictions."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Indirect:
    """The record of a fit to simulations, or to a list of edges with no non-edges.

    Attributes
    ----------
    source : {"simulations", "positives"}
    belief : (float, float)
        About the density.
    offsets : list
        For each kept simulator, how its own (delta, b, beta...) differ from the fit's.
    gaps : list
        For each kept simulator, its summaries less the data's, in units of their spread.
    held_out : dict
        Scores on simulations that the fit did not see.
    sharpening : float
        The log odds of being an edge are this many times as steep as those of being listed.
    """

    source: str
    belief: tuple[float, float]
    offsets: list[list[float]] = field(default_factory=list, repr=False, hash=False)
    gaps: list[list[float]] = field(default_factory=list, repr=False, hash=False)
    held_out: dict[str, float] = field(default_factory=dict, hash=False)
    sharpening: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "belief", tuple(self.belief))
