"""Bayesian graph structure learning with an unrolled network, in Stan."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batch import fit_batch as fit_batch
    from .data.graph_data import GraphData as GraphData
    from .data.simulate import simulate_graphs as simulate_graphs
    from .diagnosis import Diagnosis as Diagnosis
    from .errors import GslWarning as GslWarning
    from .errors import InputError as InputError
    from .errors import RunError as RunError
    from .fit import Fit as Fit
    from .fit import load_fit as load_fit
    from .model import Model as Model
    from .prediction import Prediction as Prediction
    from .priors.calibration import calibrate_prior as calibrate_prior
    from .priors.prior import LogNormal as LogNormal
    from .priors.prior import Prior as Prior
    from .priors.prior import Shrinkage as Shrinkage

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "Diagnosis": "diagnosis",
    "Fit": "fit",
    "GraphData": "data.graph_data",
    "GslWarning": "errors",
    "InputError": "errors",
    "LogNormal": "priors.prior",
    "Model": "model",
    "Prediction": "prediction",
    "Prior": "priors.prior",
    "RunError": "errors",
    "Shrinkage": "priors.prior",
    "calibrate_prior": "priors.calibration",
    "fit_batch": "batch",
    "load_fit": "fit",
    "simulate_graphs": "data.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
