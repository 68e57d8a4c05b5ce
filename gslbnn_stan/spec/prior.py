"""The prior: independent log-normals on theta, delta and b, and shrinkage for covariates."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import InputError, check_between
from ..graphs.pairs import Floats

PARAMETERS = ("theta", "delta", "b")


@dataclass(frozen=True)
class LogNormal:
    """A positive quantity whose logarithm is normal, as Stan's ``lognormal(mu, sigma)``.

    Parameters
    ----------
    mu, sigma : float
        The mean and the standard deviation of the logarithm.
    """

    mu: float
    sigma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mu", check_between("A LogNormal's mu", self.mu, -250, 250))
        object.__setattr__(self, "sigma", check_between("A LogNormal's sigma", self.sigma, 0, 20))

    @property
    def median(self) -> float:
        """The median, ``exp(mu)``."""
        return math.exp(self.mu)

    def __str__(self) -> str:
        return f"lognormal({self.mu:.3g}, {self.sigma:.3g})"


@dataclass(frozen=True)
class Shrinkage:
    """The prior of each standardised covariate's coefficient: ``scale * sinh(normal(0, sigma))``.

    It has a sharp peak at zero, which keeps covariates out when labels are few, and log-normal
    tails, which let a strong one in.

    Parameters
    ----------
    scale : float
        The width of the peak.
    sigma : float
        The weight of the tails.
    """

    scale: float = 0.2
    sigma: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", check_between("Shrinkage's scale", self.scale, 0, 1e6))
        object.__setattr__(self, "sigma", check_between("Shrinkage's sigma", self.sigma, 0, 20))


@dataclass(frozen=True, kw_only=True)
class Prior:
    """A prior on the network's parameters.

    Parameters
    ----------
    theta, delta, b : LogNormal or (mu, sigma)
    beta : Shrinkage
        Used only by models with covariates.
    density : (float, float), optional
        The belief that the prior was calibrated to; set by `calibrate_prior`.
    origin : str
        Where the prior came from, in words, for summaries.

    Examples
    --------
    >>> Prior(theta=LogNormal(-1, 2), delta=(4, 1.5), b=(1, 1)).delta
    LogNormal(mu=4.0, sigma=1.5)
    """

    theta: LogNormal
    delta: LogNormal
    b: LogNormal
    beta: Shrinkage = Shrinkage()
    density: tuple[float, float] | None = None
    origin: str = "given by the user"

    def __post_init__(self) -> None:
        kinds: dict[str, type] = dict.fromkeys(PARAMETERS, LogNormal) | {"beta": Shrinkage}
        for name, kind in kinds.items():
            value = getattr(self, name)
            if not isinstance(value, kind):
                try:
                    value = kind(**value) if isinstance(value, dict) else kind(*value)
                except TypeError:
                    raise InputError(
                        f"The prior on {name} must be a {kind.__name__} or its two numbers, "
                        f"not {value!r}."
                    ) from None
                object.__setattr__(self, name, value)
        if self.density is not None:
            object.__setattr__(self, "density", tuple(self.density))

    @classmethod
    def paper(cls) -> Prior:
        """Return Wasserman and Mateos's prior. It suits distances of order 1 to 10."""
        return cls(
            theta=LogNormal(math.log(10**-0.5), 2),
            delta=LogNormal(math.log(100), math.sqrt(2)),
            b=LogNormal(0, math.sqrt(2)),
            origin="the paper's",
        )

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold and ``Prior(**values)`` takes back."""
        return asdict(self)

    def __str__(self) -> str:
        terms = ", ".join(f"{name} ~ {getattr(self, name)}" for name in PARAMETERS)
        return f"{terms} ({self.origin})"


def normal_form(prior: Prior, covariates: int) -> tuple[Floats, Floats]:
    """Return the mean and sd of (log theta, log delta, log b, asinh(beta / scale))."""
    parts = [getattr(prior, name) for name in PARAMETERS]
    mean = [part.mu for part in parts] + [0.0] * covariates
    sd = [part.sigma for part in parts] + [prior.beta.sigma] * covariates
    return np.array(mean), np.array(sd)
