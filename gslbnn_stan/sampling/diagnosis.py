"""What a fit measures about itself, and the verdict on whether its draws can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support import Floats, arviz_compat
from ..support.errors import check_between
from . import acceptance
from .methods import Settings

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

#: The table passes if its log density is within this many nats of the exact one at each test.
TABLE_TOLERANCE = 0.1
#: ... and no more posterior mass than this, and no draw, lies beyond its knots.
MASS_TOLERANCE = 1e-4
# Stan's and Vehtari et al.'s (2021, 2024) thresholds.
MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
MAX_PARETO_K = 0.7
_MAX_SATURATED = 0.01
# The marginal's masses are themselves approximate, so only a gross mismatch counts.
_MODE_MISMATCH = 4.0


@dataclass(frozen=True)
class TableCheck:
    """How the table compared with the exact log density.

    Attributes
    ----------
    knots, refinements, checked_draws, draws_outside : int
    max_error : float
        The largest absolute difference in nats, over the checked draws.
    mass_outside : float
        The posterior mass beyond the end knots, according to the global marginal.
    log_theta : tuple of float
        Where the knots are. Empty in fits of format 1, and where each graph has points instead.
    tolerance : float
        The `max_error` that is allowed.
    """

    knots: int
    refinements: int
    checked_draws: int
    max_error: float
    mass_outside: float
    draws_outside: int
    log_theta: tuple[float, ...] = ()
    tolerance: float = TABLE_TOLERANCE

    @property
    def passed(self) -> bool:
        """Whether the table may stand in for the exact density."""
        covers = self.mass_outside <= MASS_TOLERANCE and not self.draws_outside
        return covers and self.max_error <= self.tolerance


@dataclass(frozen=True)
class ModeCheck:
    """One mode of theta: its share of the mass in the global marginal, and of the draws."""

    theta: float
    mass: float
    share_of_draws: float


@dataclass(frozen=True)
class Audit:
    """The measurements that a fit keeps about itself.

    Attributes
    ----------
    table : TableCheck or None
        None for the exact evaluation, and where theta is not sampled.
    modes : tuple of ModeCheck
        Heaviest first.
    layer_gap : float or None
        The distance from the last layer's weights to the converged ones, relative to those,
        at the most probable theta. None where theta is not sampled.
    pareto_k : float or None
        For approximations only.
    warnings : tuple of str
        About the data and the model, not about convergence.
    problems : tuple of str
        What else fails the verdict.
    excess_spread : float or None
        In a pooled fit whose graphs clearly differ, how many times too far their edge counts stray.
    """

    table: TableCheck | None
    modes: tuple[ModeCheck, ...]
    layer_gap: float | None
    pareto_k: float | None
    warnings: tuple[str, ...]
    problems: tuple[str, ...] = ()
    excess_spread: float | None = None

    @property
    def graphs_differ(self) -> str:
        """The words for `excess_spread`."""
        return (
            f"The graphs' edge counts stray {self.excess_spread:.1f} times as far from their "
            "predictions as they should"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Audit:
        """Undo `to_dict`."""
        table = values["table"]
        return cls(
            table=table and TableCheck(**table | {"log_theta": tuple(table.get("log_theta", ()))}),
            modes=tuple(ModeCheck(**mode) for mode in values["modes"]),
            layer_gap=values["layer_gap"],
            pareto_k=values["pareto_k"],
            warnings=tuple(values["warnings"]),
            problems=tuple(values.get("problems", ())),
            excess_spread=values.get("excess_spread"),
        )


@dataclass(frozen=True)
class Diagnosis:
    """The verdict on a fit. Printing it gives the plain words.

    Attributes
    ----------
    converged : bool
        True when there are no `problems`.
    problems : tuple of str
        Why the draws cannot be trusted, each with a remedy.
    warnings : tuple of str
        What else needs attention: these are about the data and the model.
    measures : dict
        The numbers behind the verdict. For NUTS: ``max_r_hat``, ``min_ess_bulk``,
        ``min_ess_tail``, ``divergences``, ``max_treedepth_hits`` and ``min_bfmi``. For
        approximations: ``pareto_k``. With labels: ``layer_gap``, and ``table_error`` unless exact.
    verdict : str
        One sentence.
    """

    converged: bool
    problems: tuple[str, ...]
    warnings: tuple[str, ...]
    measures: dict[str, float]
    verdict: str

    def __bool__(self) -> bool:
        return self.converged

    def __str__(self) -> str:
        details = [f"  - {problem}" for problem in self.problems]
        details += [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([self.verdict, *details])

    __repr__ = __str__


def summarise(scalars: Mapping[str, Floats], method: str, interval: float) -> pd.DataFrame:
    """Return a row for each scalar, which is given as (chains, draws)."""
    import pandas as pd

    tail = (1 - check_between("interval", interval, 0, 1)) / 2
    rows = []
    for values in scalars.values():
        row = {"mean": values.mean()}
        if method != "map":
            low, median, high = np.quantile(values, [tail, 0.5, 1 - tail])
            row |= {"sd": values.std(ddof=1), "low": low, "median": median, "high": high}
        rows.append(row | (arviz_compat.chain_statistics(values) if method == "nuts" else {}))
    return pd.DataFrame(rows, index=list(scalars))


def diagnose(
    summary: pd.DataFrame, statistics: xr.Dataset, settings: Settings, audit: Audit | None
) -> Diagnosis:
    """Judge a fit from its summary, its sampler's statistics and its audit."""
    measures: dict[str, float] = {}
    problems: list[str] = []
    if settings.method == "nuts":
        measures = _nuts_measures(summary, statistics, settings)
        problems = _nuts_problems(measures, statistics["diverging"].size, settings)
        verdict = (
            "Converged: R-hat at most {max_r_hat:.3f}, effective sample size at least "
            "{min_ess_bulk:.0f} (bulk) and {min_ess_tail:.0f} (tail), no divergences, "
            "{max_treedepth_hits} draws at the tree depth limit, E-BFMI at least {min_bfmi:.2f}."
        ).format(**measures)
    elif audit and audit.pareto_k is not None:
        measures = {"pareto_k": audit.pareto_k}
        if not audit.pareto_k <= MAX_PARETO_K:
            problems = [
                f"Pareto k is {audit.pareto_k:.2f} (it should be at most {MAX_PARETO_K}): the "
                f"{settings.method} approximation is far from the posterior. Use NUTS."
            ]
        verdict = (
            f"Reliable: the {settings.method} approximation has Pareto k {audit.pareto_k:.2f}."
        )
    else:
        verdict = "Found the posterior mode. It is a point estimate and carries no uncertainty."
    warnings: tuple[str, ...] = ()
    if audit:
        if audit.layer_gap is not None:
            measures["layer_gap"] = audit.layer_gap
        if audit.table:
            measures["table_error"] = audit.table.max_error
        mode_problems, mode_warnings = _mode_messages(audit, settings)
        problems += [*_table_problems(audit), *mode_problems, *audit.problems]
        warnings = (*mode_warnings, *audit.warnings)
    if problems:
        verdict = "Not converged: do not rely on these results."
    return Diagnosis(not problems, tuple(problems), warnings, measures, verdict)


def _nuts_measures(
    summary: pd.DataFrame, statistics: xr.Dataset, settings: Settings
) -> dict[str, float]:
    # NumPy's max and min, unlike pandas's, keep the NaN of a chain that never moved.
    return {
        "max_r_hat": float(np.max(summary["r_hat"].to_numpy())),
        "min_ess_bulk": float(np.min(summary["ess_bulk"].to_numpy())),
        "min_ess_tail": float(np.min(summary["ess_tail"].to_numpy())),
        "divergences": int(statistics["diverging"].values.sum()),
        "max_treedepth_hits": int(
            (statistics["tree_depth"].values >= settings.max_treedepth).sum()
        ),
        "min_bfmi": float(arviz_compat.bfmi(statistics["energy"].values).min()),
    }


def _divergence_remedy(adapt_delta: float) -> str:
    higher = acceptance.for_new_fit(adapt_delta)
    if higher == adapt_delta:
        return f"adapt_delta is already {adapt_delta}, so narrow the prior."
    return f"Raise adapt_delta (to {higher}, say) or narrow the prior."


def _nuts_problems(measures: dict[str, float], draws: int, settings: Settings) -> list[str]:
    assert settings.adapt_delta
    ess = float(np.min([measures["min_ess_bulk"], measures["min_ess_tail"]]))
    checks = [
        (
            measures["max_r_hat"] <= MAX_R_HAT,
            f"The chains disagree: R-hat is {measures['max_r_hat']:.3f} and should be at most "
            f"{MAX_R_HAT}. Run more warm-up and more draws.",
        ),
        (
            ess >= MIN_ESS,
            f"The effective sample size is {ess:.0f} and should be at least {MIN_ESS}. "
            "Run more draws.",
        ),
        (
            not measures["divergences"],
            f"{measures['divergences']} of {draws} transitions diverged, so part of the posterior "
            f"may be missed. {_divergence_remedy(settings.adapt_delta)}",
        ),
        (
            measures["max_treedepth_hits"] <= _MAX_SATURATED * draws,
            f"{measures['max_treedepth_hits']} of {draws} transitions hit the tree depth limit. "
            "Raise max_treedepth.",
        ),
        (
            measures["min_bfmi"] >= MIN_BFMI,
            f"E-BFMI is {measures['min_bfmi']:.2f} and should be at least {MIN_BFMI}: a chain "
            "explores the tails poorly. Run more warm-up or narrow the prior.",
        ),
    ]
    return [message for passed, message in checks if not passed]


def _table_problems(audit: Audit) -> list[str]:
    table = audit.table
    if table is None or table.passed:
        return []
    return [
        f"Even after {table.refinements} refinements, the table over theta is off by "
        f"{table.max_error:.2g} nats (at most {table.tolerance} is allowed), with "
        f"{table.draws_outside} draws beyond its knots. Use the exact evaluation."
    ]


def _mode_messages(audit: Audit, settings: Settings) -> tuple[list[str], list[str]]:
    if len(audit.modes) < 2:
        return [], []
    listed = " and ".join(f"{mode.theta:.3g} ({mode.mass:.0%} of the mass)" for mode in audit.modes)
    found = f"The posterior has several modes, at theta = {listed}."
    if settings.method != "nuts":
        return [f"{found} The {settings.method} method describes only one. Use NUTS."], []
    if any(mode.share_of_draws < mode.mass / _MODE_MISMATCH for mode in audit.modes):
        return [f"{found} The draws miss much of one. Run more draws or narrow the prior."], []
    return [], [
        f"{found} The draws and the predictions cover them all, but a parameter's mean may "
        "fall between them."
    ]
