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
    from .workflow.check_plots import plot_chains as plot_chains
    from .workflow.check_plots import plot_check as plot_check
    from .workflow.check_plots import plot_prior as plot_prior
    from .workflow.checks import PredictiveCheck as PredictiveCheck
    from .workflow.checks import posterior_check as posterior_check
    from .workflow.checks import prior_check as prior_check
    from .workflow.cross_validation import CrossValidation as CrossValidation
    from .workflow.cross_validation import compare as compare
    from .workflow.cross_validation import loo as loo
    from .workflow.decisions import graph_statistic as graph_statistic
    from .workflow.decisions import rank_unknown_pairs as rank_unknown_pairs
    from .workflow.decisions import sample_graphs as sample_graphs
    from .workflow.decisions import select_edges as select_edges
    from .workflow.export import export_stan as export_stan
    from .workflow.folds import kfold as kfold
    from .workflow.groups import add_groups as add_groups
    from .workflow.learn import LearnedGraph as LearnedGraph
    from .workflow.learn import learn_graph as learn_graph
    from .workflow.matrices import plot_prediction as plot_prediction
    from .workflow.network_plot import plot_network as plot_network
    from .workflow.report import write_report as write_report
    from .workflow.score_plots import plot_reliability as plot_reliability
    from .workflow.score_plots import plot_uncertainty as plot_uncertainty
    from .workflow.sensitivity import depth_sensitivity as depth_sensitivity
    from .workflow.sensitivity import prior_sensitivity as prior_sensitivity

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "CrossValidation": "workflow.cross_validation",
    "Diagnosis": "diagnosis",
    "Fit": "fit",
    "GraphData": "data.graph_data",
    "GslWarning": "errors",
    "InputError": "errors",
    "LearnedGraph": "workflow.learn",
    "LogNormal": "priors.prior",
    "Model": "model",
    "Prediction": "prediction",
    "PredictiveCheck": "workflow.checks",
    "Prior": "priors.prior",
    "RunError": "errors",
    "Shrinkage": "priors.prior",
    "add_groups": "workflow.groups",
    "calibrate_prior": "priors.calibration",
    "compare": "workflow.cross_validation",
    "depth_sensitivity": "workflow.sensitivity",
    "export_stan": "workflow.export",
    "fit_batch": "batch",
    "graph_statistic": "workflow.decisions",
    "kfold": "workflow.folds",
    "learn_graph": "workflow.learn",
    "load_fit": "fit",
    "loo": "workflow.cross_validation",
    "plot_chains": "workflow.check_plots",
    "plot_check": "workflow.check_plots",
    "plot_network": "workflow.network_plot",
    "plot_prediction": "workflow.matrices",
    "plot_prior": "workflow.check_plots",
    "plot_reliability": "workflow.score_plots",
    "plot_uncertainty": "workflow.score_plots",
    "posterior_check": "workflow.checks",
    "prior_check": "workflow.checks",
    "prior_sensitivity": "workflow.sensitivity",
    "rank_unknown_pairs": "workflow.decisions",
    "sample_graphs": "workflow.decisions",
    "select_edges": "workflow.decisions",
    "simulate_graphs": "data.simulate",
    "write_report": "workflow.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
