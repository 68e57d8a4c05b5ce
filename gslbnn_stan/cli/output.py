"""What the commands print on stdout."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..spec.parameters import without_graphs

if TYPE_CHECKING:
    import pandas as pd

    from ..fit import Fit

_FORMATS = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}", "mcse_mean": "{:.2g}"}


def print_json(values: Mapping[str, Any]) -> None:
    """Print strict JSON: a number that is undefined becomes null."""
    print(json.dumps(_finite(values), indent=2))


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def summary_record(fit: Fit) -> dict[str, Any]:
    """Return all that ``summary --json`` prints."""
    diagnosis, summary = fit.diagnose(), fit.summary()
    # Scripts can count on these keys whatever the method.
    absent = dict.fromkeys(("mean", "sd", "ess_bulk", "ess_tail", "r_hat"))
    return {
        "converged": diagnosis.converged,
        "verdict": diagnosis.verdict,
        "warnings": [*diagnosis.problems, *diagnosis.warnings, *(fit.target or fit.data).warnings],
        "parameters": {name: absent | row for name, row in summary.to_dict("index").items()},
        "diagnostics": diagnosis.measures,
        "table": fit.audit.to_dict()["table"],
        "modes": fit.audit.to_dict()["modes"],
        "data": (fit.target or fit.data).describe(),
        "prior": fit.prior.to_dict(),
        "specification": fit.specification.to_dict(),
        "settings": asdict(fit.settings),
        "versions": fit.versions,
    }


def print_parameters(summary: pd.DataFrame) -> None:
    """Print a table of parameters."""
    formatters = {name: _FORMATS.get(name, "{:.4g}").format for name in summary}
    print(summary.to_string(formatters=formatters), end="\n\n")


def print_summary(fit: Fit, *, details: bool) -> None:
    """Print the verdict and the parameters. `details` adds what `fit` has said on stderr."""
    diagnosis, user = fit.diagnose(), fit.specification.program
    print(diagnosis if details else diagnosis.verdict, end="\n\n")
    print_parameters(without_graphs(fit.summary()))
    if details:
        print(f"Data:    {(fit.target or fit.data).describe()}")
    model, evaluation = fit._kind.describe(fit.settings, fit.audit)
    print(f"Prior:   {f'as {user.name} states; its data were ' if user else ''}{fit.prior}")
    print(f"Model:   {model}")
    print(f"Run:     {fit.settings.method}, seed {fit.settings.seed}; {evaluation}")


def print_scores(scores: Mapping[str, float]) -> None:
    """Print one score a line."""
    for name, value in scores.items():
        print(f"{name:<30} {'undefined' if math.isnan(value) else format(value, '.4g')}")
