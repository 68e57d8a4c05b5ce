"""What all plots share: colours, axes, literal labels and saving."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.graph import Graph
from ..support.errors import InputError, check_choice, warn
from ..support.files import PathLike, atomic_path, check_writable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (ORANGE, "#56B4E9", GREEN, "#CC79A7", "#F0E442", VERMILION, BLUE)
GREY = "#BBBBBB"
_SUFFIXES = (".png", ".pdf", ".svg")
_LONGEST_NAME = 28
_REGULAR = (400, "normal", "normal")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def short_name(name: object) -> str:
    """Return a name as one line that fits in a plot."""
    text = _UNPRINTABLE.sub(" ", str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def literal(names: Iterable[str]) -> dict[str, Any]:
    """Return the style that shows these names as they are, in fonts that have their letters."""
    from matplotlib import rcParams

    families = list(rcParams["font.family"])
    families += _fonts_for(frozenset("".join(names)), tuple(families))
    # Without the first two, matplotlib would read a name such as "$x$" as mathematics.
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def drawable(names: Iterable[object]) -> list[str]:
    """Return short names, and say so if no installed font has all their letters."""
    from matplotlib import rcParams

    short = [short_name(name) for name in names]
    lacking = set("".join(short)).difference(*map(_letters_of, literal(short)["fontfamily"]))
    if lacking and rcParams["svg.fonttype"] != "none":  # Else the browser's fonts draw them.
        _advise_font()
        # Matplotlib would repeat that for each letter, whenever the figure is drawn.
        codes = "|".join(str(ord(letter)) for letter in lacking)
        warnings.filterwarnings("ignore", f"Glyph ({codes}) ", UserWarning)
    return short


@cache
def _advise_font() -> None:
    warn(
        "No installed font has all the letters of these names. Install Noto Sans CJK (on Debian, "
        "fonts-noto-cjk) or another that has, and delete matplotlib's cached list of fonts."
    )


@cache
def _letters_of(family: str) -> frozenset[str]:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    return frozenset(map(chr, get_font(findfont(FontProperties(family=[family]))).get_charmap()))


@cache
def _fonts_for(letters: frozenset[str], families: tuple[str, ...]) -> tuple[str, ...]:
    from matplotlib.font_manager import fontManager

    lacking = letters.difference(*map(_letters_of, families))
    if not lacking:
        return ()
    found = []
    # Matplotlib's font of last resort has a box for every letter.
    usable = {
        f.name
        for f in fontManager.ttflist
        if "Last Resort" not in f.name and (f.weight, f.stretch, f.style) == _REGULAR
    }
    for family in sorted(usable):
        with suppress(RuntimeError, OSError):  # Some fonts hold only pictures.
            if lacking & _letters_of(family):
                lacking = lacking - _letters_of(family)
                found.append(family)
    return tuple(found)


def group_members(graph: Graph) -> dict[str | None, np.ndarray]:
    """Return each group's nodes, groups in the order of their names and nodes with none last."""
    groups = graph.groups or (None,) * graph.size
    names = sorted(set(groups), key=lambda group: (group is None, str(group)))
    return {name: np.flatnonzero([group == name for group in groups]) for name in names}


def panels(
    ax: Axes | Sequence[Axes] | None, count: int, size: tuple[float, float] = (4.6, 3.8)
) -> list[Axes]:
    """Return the caller's axes, checked, or a row of so many new ones, each of this size."""
    from matplotlib.axes import Axes

    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, count, figsize=(size[0] * count, size[1]), layout="constrained")[1]
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise InputError(
            f"This plot has {count} panel(s), so ax must be {count} matplotlib Axes: "
            f"ax=plt.subplots(1, {count})[1]. Or leave it out."
        )
    return axes


def check_figure_path(path: PathLike) -> None:
    """Refuse a picture's path if its kind is unknown or it cannot be written."""
    check_choice("kind of picture", Path(path).suffix.lower(), _SUFFIXES)
    check_writable(path)


def save_figure(draw: Callable[[Figure], object], path: PathLike) -> None:
    """Draw on a figure that needs no screen, and write it atomically."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 4.2), layout="constrained")
    draw(figure)
    with atomic_path(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=130, bbox_inches="tight")


def check_report_path(path: PathLike) -> None:
    """Refuse a path that is not an HTML file's, or cannot be written."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is an HTML page. End {path} in .html.")
    check_writable(path)
