"""Bayesian graph structure learning with an unrolled network, in Stan."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.graph_data import GraphData
    from .data.simulate import simulate_graphs
    from .errors import GslWarning, InputError, RunError

__version__ = "0.1.0"

__all__ = [
    "GraphData",
    "GslWarning",
    "InputError",
    "RunError",
    "simulate_graphs",
]

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "GraphData": "data.graph_data",
    "GslWarning": "errors",
    "InputError": "errors",
    "RunError": "errors",
    "simulate_graphs": "data.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
