"""A user's own Stan program, as a fit keeps it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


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
    steering : dict
        Data of the package's own that give the draws their meaning.
    """

    name: str
    code: str = field(repr=False)
    data: dict[str, Any] = field(repr=False, hash=False)
    same_likelihood: bool = False
    obstacle: str | None = None
    steering: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)

    def unexamined(self) -> UserProgram:
        """Return the program without what a fit found out about it."""
        return UserProgram(self.name, self.code, self.data)
