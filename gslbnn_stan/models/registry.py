"""Each kind of model, by the `supervision` of its specification."""

from __future__ import annotations

from .format_2 import PositivesOfFormat2, SimulationsOfFormat2
from .kind import Kind
from .network import NetworkModel
from .positives import PositivesModel
from .signals import SignalsModel
from .simulated import SimulatedModel

KINDS: dict[str, type[Kind]] = {
    "labels": NetworkModel,
    "signals": SignalsModel,
    "positives": PositivesModel,
    "simulations": SimulatedModel,
    "positives, in format 2": PositivesOfFormat2,
    "simulations, in format 2": SimulationsOfFormat2,
}
