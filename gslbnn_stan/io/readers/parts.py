"""What the readers of containers and of optional formats share."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ...graphs.reading import listing, quoted
from ...support.errors import InputError


def choose_part(
    names: Sequence[str], wanted: str | None, origin: str, kind: str, likely: Sequence[str] = ()
) -> str:
    """Return the sheet or variable asked for, or else the only (`likely`) one."""
    if wanted in names:
        return str(wanted)
    candidates = likely or names
    if not candidates:
        raise InputError(f"{origin} has no {kind} with data. Check how it was saved.")
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    problem = f"several {kind}s" if wanted is None else f"no {kind} {quoted(wanted)}, but"
    raise InputError(
        f"{origin} has {problem}: {listing(candidates, 12)}. Name one after a colon, as in "
        f"{origin}:{candidates[0]}"
    )


def require(module: str, extra: str, origin: str) -> Any:
    """Import an optional library, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{origin} needs {module.split('.')[0]}, which is not installed. Run "
            f"pip install 'gslbnn-stan[{extra}]', or use CSV."
        ) from None
