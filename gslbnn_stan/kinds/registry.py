"""The kinds of model, and which of them a specification describes."""

from __future__ import annotations

from typing import Any

from .custom import CustomHierarchicalModel, CustomModel
from .hierarchical import HierarchicalModel
from .kind import Kind
from .lagged import LaggedModel
from .network_prior import NetworkPriorModel
from .pooled import PooledModel
from .positives import PositivesModel, SimulatedModel
from .signals import EditedSignalsModel, SignalsModel
from .specification import Specification


def kind_of(specification: Specification) -> Any:
    """Return the class of the model that a specification describes."""
    supervision = specification.supervision
    varying = specification.varying
    edited = KINDS.get((supervision, varying, bool(specification.program)))
    return edited or KINDS[supervision, varying, False]


#: Each kind of model, by what it learns from, whether graphs vary, and whether it is an edit.
KINDS: dict[tuple[str, bool, bool], type[Kind]] = {
    ("labels", False, False): PooledModel,
    ("labels", True, False): HierarchicalModel,
    ("labels", False, True): CustomModel,
    ("labels", True, True): CustomHierarchicalModel,
    ("signals", False, False): SignalsModel,
    ("signals", False, True): EditedSignalsModel,
    ("signals and distances", False, False): NetworkPriorModel,
    ("series", False, False): LaggedModel,
    ("positives", False, False): PositivesModel,
    ("simulations", False, False): SimulatedModel,
}
