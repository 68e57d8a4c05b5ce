"""A bar for a stage that may take long."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TypeVar

Item = TypeVar("Item")
_PATIENCE_SECONDS = 2


def tracked(items: Collection[Item], stage: str) -> Iterable[Item]:
    """Yield the items. On a terminal, a bar appears once they have taken a few seconds."""
    from tqdm import tqdm

    return tqdm(items, desc=stage, leave=False, delay=_PATIENCE_SECONDS, disable=None)
