"""The batch's table: a row for each job."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..spec.parameters import without_graphs
from ..support.errors import InputError, diverted

if TYPE_CHECKING:
    import pandas as pd

    from ..fit import Fit

Row = dict[str, Any]

OK, UNCONVERGED, FAILED = "ok", "unconverged", "failed"

_ESTIMATES = ("mean", "sd", "low", "high")
# Scripts can count on these columns whatever the methods, and even if every job failed.
_ALWAYS = (
    *("job", "status", "message", "seconds", "attempts", "method", "seed"),
    *(f"{name}_{estimate}" for name in ("theta", "delta", "b") for estimate in _ESTIMATES),
    *("max_r_hat", "min_ess_bulk", "min_ess_tail", "divergences", "elpd", "elpd_se"),
)
_COUNTS = ("attempts", "seed", "divergences", "max_treedepth_hits")


def fit_columns(fit: Fit, attempts: int) -> Row:
    """Return a fit's status, message, estimates and diagnostics, as plain values."""
    diagnosis, settings = fit.diagnose(), fit.settings
    said = [*diagnosis.problems, *diagnosis.warnings, *(fit.target or fit.data).warnings]
    if attempts > 1:
        said.insert(
            0,
            f"Retried with more careful settings (attempt {attempts}: {settings.method}, "
            f"warmup {settings.warmup}, draws {settings.draws}, adapt-delta "
            f"{settings.adapt_delta}, max-treedepth {settings.max_treedepth}).",
        )
    estimates = {
        f"{name}_{estimate}": float(row[estimate])
        for name, row in without_graphs(fit.summary()).iterrows()
        for estimate in _ESTIMATES
        if estimate in row
    }
    return {
        "status": OK if diagnosis.converged else UNCONVERGED,
        "message": " ".join(said),
        "attempts": attempts,
        "method": settings.method,
        **estimates,
        **_elpd(fit),
        **{name: float(value) for name, value in diagnosis.measures.items()},
    }


def _elpd(fit: Fit) -> Row:
    """Return PSIS-LOO by pair, so that all jobs on the same labels compare, from some draws."""
    from ..workflow.cross_validation import quick_elpd

    if not fit.target:
        with suppress(InputError), diverted(on_warning=lambda _: None):
            return dict(zip(("elpd", "elpd_se"), quick_elpd(fit), strict=True))
    return {}


def summary_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """Return the rows as a table. A value that a job does not have is missing."""
    import pandas as pd

    rows = list(rows)
    columns = dict.fromkeys([*_ALWAYS, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    return frame.astype({name: "Int64" for name in _COUNTS if name in columns})


def tally(statuses: Iterable[str]) -> str:
    """Return, for instance, "7 ok, 1 unconverged, 0 failed"."""
    statuses = list(statuses)
    return ", ".join(f"{statuses.count(status):,} {status}" for status in (OK, UNCONVERGED, FAILED))
