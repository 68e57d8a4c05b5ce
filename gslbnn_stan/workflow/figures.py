"""What all plots share: colours, axes, literal labels and saving."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import check_choice
from ..files import PathLike, atomic_path, check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".pdf", ".svg")


def check_figure_path(path: PathLike) -> None:
    """Refuse a picture's path if its kind is unknown or it cannot be written."""
    check_choice("kind of picture", Path(path).suffix.lower(), _SUFFIXES)
    check_writable(path)


def save_figure(draw: Callable[[Figure], object], path: PathLike) -> None:
    """Draw on a figure that needs no screen, and write it atomically."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4), layout="constrained")
    draw(figure)
    with atomic_path(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=130)
