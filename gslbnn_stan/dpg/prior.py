"""The prior: independent positive theta, delta and b, and shrinkage for covariates."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..sampling.draws import PARAMETERS
from ..support import Floats
from ..support.errors import InputError, check_between

# Trial steps of an optimiser must not overflow exp and sinh.
_LARGEST_COORDINATE = 60.0


def standard_quantile(probability: Any, q: float) -> Any:
    """Return quantiles of ``(log(y) - mu) / sigma``, for y from a generalized gamma."""
    from scipy.special import gammaincinv, ndtri

    return np.log(q**2 * gammaincinv(q**-2, probability)) / q if q else ndtri(probability)


@dataclass(frozen=True)
class _Positive:
    mu: float
    sigma: float

    def __post_init__(self) -> None:
        whose = f"A {type(self).__name__}'s"
        object.__setattr__(self, "mu", check_between(f"{whose} mu", self.mu, -250, 250))
        object.__setattr__(self, "sigma", check_between(f"{whose} sigma", self.sigma, 0, 20))

    @property
    def numbers(self) -> tuple[float, float, float]:
        """Its mu, sigma and q as a generalized gamma."""
        return self.mu, self.sigma, getattr(self, "q", 0.0)

    @property
    def median(self) -> float:
        """The median."""
        return math.exp(self.mu + self.sigma * standard_quantile(0.5, self.numbers[2]))


@dataclass(frozen=True)
class LogNormal(_Positive):
    """A positive quantity whose logarithm is normal, as Stan's ``lognormal(mu, sigma)``.

    Parameters
    ----------
    mu, sigma : float
        The mean and the standard deviation of the logarithm.
    """

    def __str__(self) -> str:
        return f"lognormal({self.mu:.3g}, {self.sigma:.3g})"


@dataclass(frozen=True)
class GeneralizedGamma(_Positive):
    """A log-normal with a lighter upper tail: Prentice's form, as in R's flexsurv.

    Parameters
    ----------
    mu, sigma : float
        The mode of the logarithm, and its spread there.
    q : float
        How light the tail is. Near 0 this is ``LogNormal(mu, sigma)``. At ``q = sigma`` it is a
        gamma with mean ``exp(mu)`` and shape ``1 / sigma**2``.
    """

    q: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "q", check_between("A GeneralizedGamma's q", self.q, 0.01, 3))

    def __str__(self) -> str:
        return f"generalized_gamma({self.mu:.3g}, {self.sigma:.3g}, {self.q:.3g})"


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
    theta : LogNormal or (mu, sigma)
    delta, b : LogNormal or (mu, sigma); or GeneralizedGamma or (mu, sigma, q)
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
    delta: LogNormal | GeneralizedGamma
    b: LogNormal | GeneralizedGamma
    beta: Shrinkage = Shrinkage()
    density: tuple[float, float] | None = None
    origin: str = "given by the user"

    def __post_init__(self) -> None:
        positive = (LogNormal, GeneralizedGamma)
        families = {"theta": (LogNormal,), "delta": positive, "b": positive, "beta": (Shrinkage,)}
        for name, kinds in families.items():
            value = getattr(self, name)
            if not isinstance(value, kinds):
                try:
                    kind = kinds[-1 if len(value) == 3 else 0]
                    value = kind(**value) if isinstance(value, dict) else kind(*value)
                except TypeError:
                    raise InputError(
                        f"The prior on {name} must be a {kinds[0].__name__} or its two numbers, "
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

    @property
    def is_papers(self) -> bool:
        """Whether it keeps any of the three priors of `paper`."""
        paper = Prior.paper()
        return any(getattr(self, name) == getattr(paper, name) for name in PARAMETERS)

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold and ``Prior(**values)`` takes back."""
        return asdict(self)

    def stan_data(self) -> dict[str, tuple[float, ...]]:
        """Return the numbers as the Stan programs take them."""
        return {
            "prior_theta": (self.theta.mu, self.theta.sigma),
            "prior_delta": self.delta.numbers,
            "prior_b": self.b.numbers,
            "prior_beta": (self.beta.scale, self.beta.sigma),
        }

    def __str__(self) -> str:
        terms = ", ".join(f"{name} ~ {getattr(self, name)}" for name in PARAMETERS)
        return f"{terms} ({self.origin})"


@dataclass(frozen=True)
class Belief:
    """All that a user sets of the prior without non-edges: a range for the density, if any."""

    density: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "density", self.density and tuple(self.density))

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold and ``Belief(**values)`` takes back."""
        return asdict(self)

    def __str__(self) -> str:
        if self.density is None:
            return "that of the Stan program, with no belief about the density"
        low, high = self.density
        return f"that of the Stan program, with a believed density of {low:.3g} to {high:.3g}"


class PriorDensity:
    """Each coordinate is the logarithm of a generalized gamma: a normal, where q is 0.

    Coordinates run along the last axis. The first `skip` are left out.
    """

    def __init__(self, prior: Prior, covariates: int, skip: int = 0) -> None:
        self.prior = prior
        rows = [getattr(prior, name).numbers for name in PARAMETERS[skip:]]
        rows += [(0.0, prior.beta.sigma, 0.0)] * covariates
        self.mu, self.sigma, self._q = np.array(rows).T
        self._positive = len(PARAMETERS) - skip
        self._scale = prior.beta.scale
        self._is_positive = np.arange(len(rows)) < self._positive
        self._limit = np.where(self._is_positive, 300, _LARGEST_COORDINATE)
        self._shape = np.where(self._q, self._q, 1) ** -2.0

    def constrain(self, coordinates: Floats) -> Floats:
        """Return the parameters at these coordinates."""
        held = np.minimum(np.maximum(coordinates, -self._limit), self._limit)
        return np.where(self._is_positive, np.exp(held), self._scale * np.sinh(held))

    def unconstrain(self, points: Floats) -> Floats:
        """Undo `constrain`."""
        positive, beta = np.split(points, [self._positive], axis=-1)
        return np.concatenate([np.log(positive), np.arcsinh(beta / self._scale)], axis=-1)

    def slopes(self, points: Floats) -> Floats:
        """Return each parameter's derivative in its coordinate."""
        return np.where(self._is_positive, points, np.hypot(self._scale, points))

    def penalty(self, coordinates: Floats) -> Floats:
        """Return how far each coordinate's log density is below its peak."""
        w = (coordinates - self.mu) / self.sigma
        return np.where(self._q, self._shape * (np.expm1(self._q * w) - self._q * w), w**2 / 2)

    def derivatives(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Return the first and second derivatives of `penalty`."""
        w = (coordinates - self.mu) / self.sigma
        from_gamma = self._shape * self._q * np.expm1(self._q * w)
        return np.where(self._q, from_gamma, w) / self.sigma, np.exp(self._q * w) / self.sigma**2

    def log_density(self, points: Floats) -> Floats:
        """Return the normalised log density of each parameter, on its own scale."""
        from scipy.special import gammaln

        k = self._shape
        peak = np.where(self._q, (k - 0.5) * np.log(k) - k - gammaln(k), -np.log(2 * np.pi) / 2)
        jacobian = np.log(self.sigma * self.slopes(points))
        return peak - self.penalty(self.unconstrain(points)) - jacobian

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return a row of parameters for each draw."""
        standard = np.column_stack([standard_quantile(rng.random(count), q) for q in self._q])
        return self.constrain(self.mu + self.sigma * standard)
