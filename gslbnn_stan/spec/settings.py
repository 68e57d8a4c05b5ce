"""How inference is run: the method and its options, checked once and kept with the fit."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

from ..support.errors import InputError, check_between, check_choice, check_count

#: The options that each method takes, beyond `seed` and `exact`.
METHODS = {
    "nuts": ("chains", "warmup", "draws", "adapt_delta", "max_treedepth"),
    "pathfinder": ("draws",),
    "advi": ("draws",),
    "laplace": ("draws",),
    "map": (),
}
LARGEST_SEED = 2**32 - 1


@dataclass(frozen=True)
class Settings:
    """The settings of one run. Those that the method does not take are None.

    `automatic` tells that the package chose `adapt_delta`.
    """

    method: str
    seed: int
    exact: bool
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    automatic: bool = False


def raised_adapt_delta(tried: float) -> float:
    """Return the `adapt_delta` to try after divergences; the same one if no higher would help."""
    return max(tried, 0.99 if tried < 0.99 else 0.999)


def make_settings(
    method: str = "nuts", seed: int | None = None, exact: bool = False, **options: float | None
) -> Settings:
    """Check the options and fill in defaults. `adapt_delta` stays open until the scan is done."""
    check_choice("method", method, METHODS)
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in METHODS[method]:
            takers = ", ".join(other for other, taken in METHODS.items() if name in taken)
            raise InputError(
                f"The option {name} does not apply to the method {method}. Leave it out, or "
                f"use one that takes it: {takers}."
            )
    seed = secrets.randbelow(2**31) if seed is None else check_count("seed", seed, 0, LARGEST_SEED)
    if method == "map":
        return Settings(method, seed, bool(exact))
    if method != "nuts":
        draws = check_count("draws", given.get("draws", 4000), 50)
        return Settings(method, seed, bool(exact), draws=draws)
    adapt_delta = given.get("adapt_delta")
    return Settings(
        method,
        seed,
        bool(exact),
        chains=check_count("chains", given.get("chains", 4)),
        warmup=check_count("warmup", given.get("warmup", 500)),
        draws=check_count("draws", given.get("draws", 1000), 4),
        adapt_delta=None
        if adapt_delta is None
        else check_between("adapt_delta", adapt_delta, 0, 1),
        max_treedepth=check_count("max_treedepth", given.get("max_treedepth", 10), 1, 20),
        automatic=adapt_delta is None,
    )
