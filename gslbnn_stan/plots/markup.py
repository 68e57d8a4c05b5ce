"""The pieces of a self-contained HTML page. Every function escapes the text that it is given."""

from __future__ import annotations

import base64
import io
import numbers
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import muted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 62rem; margin: 0 auto; padding: 1rem 1.25rem 3rem; overflow-wrap: anywhere; }
h1 { font-size: 1.35rem; line-height: 1.35; margin: 0.3rem 0; }
h2 { font-size: 1.2rem; border-bottom: 1px solid #ccc; margin-top: 2.2rem; }
header { border-left: 6px solid; padding: 0.6rem 1rem; }
.good { border-color: #0072B2; background: #eaf4fa; }
.bad { border-color: #D55E00; background: #fdeee3; }
.warning { border-left: 4px solid #E69F00; background: #fdf6e6; padding: 0.3rem 0.8rem; }
nav { margin-top: 1rem; } nav a { margin-right: 1rem; color: #005a8e; display: inline-block; }
img { max-width: 100%; height: auto; display: block; margin: 1rem auto; }
.scroll { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #e3e3e3; text-align: left; }
.number { text-align: right; }
dt { font-weight: 600; } dd { margin: 0 0 0.5rem 1rem; }
"""
# Should escaping ever fail, the browser still runs nothing and fetches nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, header: str, sections: Mapping[str, str]) -> str:
    """Return the document: the header's markup, then each section's under its title."""
    links = "".join(f'<a href="#s{i}">{escape(name)}</a>' for i, name in enumerate(sections))
    body = "\n".join(
        f'<section id="s{i}"><h2>{escape(name)}</h2>\n{markup}</section>'
        for i, (name, markup) in enumerate(sections.items())
    )
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body>{header}\n<nav>{links}</nav>\n<main>{body}</main></body></html>\n"
    )


def banner(headline: str, good: bool, details: Iterable[str]) -> str:
    """Return the page's first block."""
    items = "".join(f"<li>{escape(detail)}</li>" for detail in details)
    listed = f"<ul>{items}</ul>" if items else ""
    return (
        f'<header class="{"good" if good else "bad"}"><h1>{escape(headline)}</h1>{listed}</header>'
    )


def paragraph(text: str) -> str:
    """Return plain text."""
    return f"<p>{escape(text)}</p>\n"


def warning(text: str) -> str:
    """Return text that stands out."""
    return f'<p class="warning">{escape(text)}</p>\n'


def definitions(entries: Mapping[str, object]) -> str:
    """Return terms with their descriptions."""
    items = (f"<dt>{escape(k)}</dt><dd>{escape(str(v))}</dd>" for k, v in entries.items())
    return f"<dl>{''.join(items)}</dl>\n"


def table(frame: pd.DataFrame, *, index: bool = True) -> str:
    """Return a table, with numbers to four digits."""
    frame = frame.reset_index(names="") if index else frame
    kinds = [' class="number"' if dtype.kind in "fiu" else "" for dtype in frame.dtypes]

    def row(tag: str, values: Iterable[Any]) -> str:
        cells = zip(kinds, map(_cell, values), strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{text}</{tag}>' for kind, text in cells)}</tr>\n"

    body = "".join(row("td", values) for values in frame.itertuples(index=False))
    head = row("th", frame.columns)
    return f'<div class="scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>\n'


def _cell(value: Any) -> str:
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return escape(str(value))
    if np.isnan(number := float(value)):
        return "–"
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"


def picture(
    draw: Callable[[Figure], object], size: tuple[float, float], about: str, *, names: bool = False
) -> str:
    """Draw on a new figure of this size in inches, and return it as `image` does."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    draw(figure)
    return image(figure, about, names=names)


def image(figure: Figure, about: str, *, names: bool = False) -> str:
    """Return an embedded figure. One with `names` is SVG, which uses the browser's own fonts."""
    from matplotlib import rc_context

    content, kind = io.BytesIO(), "svg" if names else "png"
    # Matplotlib warns of the names' scripts that its own fonts lack.
    quiet = muted("matplotlib|gslbnn_stan") if names else nullcontext()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "gslbnn"}), quiet:
        metadata = {"Date": None} if names else None
        figure.savefig(content, format=kind, dpi=120, metadata=metadata, bbox_inches="tight")
    source = f"data:image/{'svg+xml' if names else 'png'};base64,"
    source += base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{escape(about)}" src="{source}">\n'
