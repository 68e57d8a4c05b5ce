"""One self-contained HTML page, and its parts: paragraphs, tables and pictures."""

from __future__ import annotations

import base64
import io
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError, diverted, muted
from ..support.files import PathLike, atomic_path

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ..sampling.diagnosis import Diagnosis


@cache
def markup() -> Any:
    """Return the macros of the page's template, which escape all text."""
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader(__package__, ".")
    return Environment(loader=loader, autoescape=True).get_template("page.html").module


def write_page(
    path: PathLike,
    title: str,
    diagnosis: Diagnosis,
    cautions: Iterable[str],
    sections: Mapping[str, list[str]],
) -> None:
    """Write the verdict, then each section's pieces under its title."""
    details = [*diagnosis.problems, *(f"Warning: {t}" for t in (*diagnosis.warnings, *cautions))]
    page = markup().page(title, diagnosis.verdict, diagnosis.converged, details, sections)
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def table(frame: pd.DataFrame, *, index: bool = True) -> str:
    """Return a table, with numbers to four digits."""
    frame = frame.reset_index(names="") if index else frame
    rows = (map(_cell, values) for values in frame.itertuples(index=False))
    return markup().table(frame.columns, rows, [dtype.kind in "fiu" for dtype in frame.dtypes])


def _cell(value: Any) -> str:
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return str(value)
    number = float(value)
    if np.isnan(number):
        return "–"
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"


def picture(
    draw: Callable[..., object], size: tuple[float, float], about: str, *, names: bool = False
) -> str:
    """Draw on a new figure of this size in inches, and return it as `image` does."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    with rc_context({"svg.fonttype": "none"}):
        draw(figure)
    return image(figure, about, names=names)


def image(figure: Figure, about: str, *, names: bool = False) -> str:
    """Return an embedded figure. One with `names` is SVG, which uses the browser's own fonts."""
    from matplotlib import rc_context

    content = io.BytesIO()
    kind = "svg" if names else "png"
    # Matplotlib warns of the names' scripts that its own fonts lack.
    quiet = muted("matplotlib|gslbnn_stan") if names else nullcontext()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "gslbnn"}), quiet:
        metadata = {"Date": None} if names else None
        figure.savefig(content, format=kind, dpi=120, metadata=metadata, bbox_inches="tight")
    encoded = base64.b64encode(content.getvalue()).decode()
    return markup().image(about, "svg+xml" if names else "png", encoded)


def paragraph(text: str) -> str:
    """Return plain text."""
    return markup().paragraph(text)


def section(write: Callable[[], Iterator[str]]) -> list[str]:
    """Return a section's markup, with the reason for any part that a tool refused."""
    parts = []
    # The page itself says all that the warnings would.
    with diverted(on_warning=lambda _: None):
        try:
            for part in write():
                parts.append(part)
        except InputError as error:
            parts.append(paragraph(f"Not shown: {error}"))
    return parts
