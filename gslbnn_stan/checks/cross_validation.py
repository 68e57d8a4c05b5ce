"""Cross-validation, by importance sampling or by refitting, and the comparison of fits."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp

from ..data.graph import pair_ends
from ..data.graph_data import GraphData
from ..dpg.likelihood import dyadic_inflation
from ..kinds.kind import choose_unit
from ..model.scores import log_predictive
from ..sampling.diagnosis import MAX_PARETO_K
from ..sampling.methods import METHODS
from ..support import Floats, arviz_compat
from ..support.errors import InputError, check_count, counted, diverted, note, warn
from ..support.parallel import serial_blas, use_cores
from .predictive import check_fit, check_posterior, graph_log_likelihoods, random_numbers

if TYPE_CHECKING:
    import pandas as pd

    from ..model.fit import Fit

# Importance ratios within this many nats of each other have no tail that could matter. The
# Pareto fit ignores scale, so it would raise false alarms on pairs that are all but certain.
_FLAT_RATIOS = 0.1
_FEWEST_DRAWS = 50
_QUICK_DRAWS = 500
_DEFAULT_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The result of `loo` or `kfold`.

    Attributes
    ----------
    method : {"loo", "kfold"}
    by : {"graph", "pair", "node"}
        What was left out.
    pointwise : DataFrame
        A row for each of those, with its names and its `elpd`. `loo` adds `p` and `pareto_k`
        (NaN where the weights are too even to need smoothing); `kfold` adds `fold`.
    warnings : tuple of str
        Why the estimate may be unreliable.
    failed : bool
        Whether importance sampling failed for units that were not refitted. `elpd` is then NaN.
    """

    method: str
    by: str
    pointwise: pd.DataFrame
    warnings: tuple[str, ...]
    failed: bool = False
    label_digest: str = field(kw_only=True)
    _data: GraphData = field(kw_only=True)

    @property
    def elpd(self) -> float:
        """The expected log predictive density of all the labels: the higher, the better."""
        return np.nan if self.failed else float(self.pointwise["elpd"].sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        return self.error_of(self.pointwise["elpd"].to_numpy())

    def error_of(self, pointwise: Floats) -> float:
        """Return the standard error of a sum of values, one for each unit that was left out."""
        return standard_error(pointwise, self._data if self.by == "pair" else None)

    def __repr__(self) -> str:
        method = "PSIS-LOO" if self.method == "loo" else f"{self.pointwise['fold'].nunique()}-fold"
        text = (
            f"{method} over {len(self.pointwise):,} {self.by}s: elpd {self.elpd:.1f}, "
            f"standard error {self.se:.1f}"
        )
        if self.method == "loo":
            text += f", {self.pointwise['p'].sum():.1f} effective parameters"
        return "\n".join([text, *(f"Warning: {message}" for message in self.warnings)])


def standard_error(pointwise: Floats, of_pairs: GraphData | None = None) -> float:
    """Return the standard error of a sum. Terms `of_pairs` may covary where they share a node."""
    centred = (pointwise - pointwise.mean())[:, None]
    inflation = dyadic_inflation(of_pairs, centred) if of_pairs else 1
    return float(np.sqrt(inflation * len(pointwise) * pointwise.var(ddof=1)))


def validation_result(
    method: str,
    by: str,
    data: GraphData,
    pointwise: pd.DataFrame,
    messages: list[str],
    failed: bool = False,
) -> CrossValidation:
    """Issue the warnings, and return a result that remembers which labels it scored."""
    for message in messages:
        warn(message)
    labels = np.nan_to_num(data.labels, nan=-1).astype(np.int8)
    digest = hashlib.sha256(labels.tobytes() + str(data.sizes).encode()).hexdigest()
    pointwise = pointwise.reset_index(drop=True)
    return CrossValidation(
        method, by, pointwise, tuple(messages), failed, label_digest=digest, _data=data
    )


def unit_names(data: GraphData, by: str) -> pd.DataFrame:
    """Return a row for each labelled graph or pair."""
    import pandas as pd

    if by == "graph":
        return pd.DataFrame({"graph": [data.graphs[i].name for i in data.labelled_graphs]})
    pairs = data.labelled_pairs
    return data.pair_frame(pairs).assign(label=data.labels[pairs].astype(int))


def loo(fit: Fit, *, by: str | None = None, refits: int = 10) -> CrossValidation:
    """Estimate leave-one-out performance by Pareto-smoothed importance sampling.

    Parameters
    ----------
    fit : Fit
        By any method but ``map``.
    by : {"graph", "pair"}, optional
        Leave out a whole graph's labels, to judge predictions of new graphs, or one label, to
        judge the completion of a graph. By default graphs, if there are several,
        except with varying parameters, ``known-edges``, no labels or positives only. Without
        labels, the observations are the z scores.
    refits : int
        If Pareto's k is too high for at most so many units, the model is fitted without each.

    Returns
    -------
    CrossValidation
        If k is too high for more, it is marked as `failed`, and a `GslWarning` says so.
    """
    fit = check_posterior(fit, "PSIS-LOO", ", or use kfold")
    draws = fit.draws
    by = fit.kind.loo_unit(by)
    if len(draws) < _FEWEST_DRAWS:
        raise InputError(f"PSIS-LOO needs at least {_FEWEST_DRAWS} draws. Fit with more.")
    parameters = draws.scalars[:, np.ptp(draws.scalars, axis=0) > 0].T
    efficiency = arviz_compat.relative_efficiency(
        parameters.reshape(len(parameters), draws.chains, -1)
    )
    with serial_blas():
        likelihood = fit.likelihood()
        data = likelihood.data
        if by == "graph":
            results = _leave_out(graph_log_likelihoods(likelihood), efficiency)
        else:
            pairs = data.labelled_pairs
            results = np.empty((len(pairs), 3))
            for own, block in likelihood.terms(pairs):
                results[np.searchsorted(pairs, own)] = _leave_out(block, efficiency)
    elpd, p, pareto_k = results.T
    messages = []
    good_k = min(MAX_PARETO_K, 1 - 1 / np.log10(len(draws)))
    bad = np.flatnonzero(pareto_k > good_k)
    if 0 < len(bad) <= check_count("refits", refits, 0):
        note(f"Pareto k is above {good_k:.2f} for {counted(len(bad), by)}. Refitting without each.")
        units = _units_of_pairs(data, by)[:, 0]
        for unit in bad:
            with suppress(InputError), serial_blas():  # It then counts as failed.
                fit.kind.check_refittable()
                held = data.labelled_pairs[units == unit]
                by_graph, by_pair, converged = _score_fold(fit, held, by)
                if converged:
                    exact = (by_pair if by == "pair" else by_graph).item()
                    p[unit] += elpd[unit] - exact
                    elpd[unit] = exact
                    bad = bad[bad != unit]
    if len(bad):
        messages.append(
            f"Pareto k is above {good_k:.2f} for {len(bad):,} of {len(elpd):,} {by}s: each sways "
            "the posterior too much for importance sampling, so the estimate failed. "
            f"{'Use kfold' if fit.kind.has_labels else 'Use posterior_check'}."
        )
    if not fit.diagnose().converged:
        messages.append("The fit failed its diagnostics, so its PSIS-LOO is unreliable too.")
    pointwise = unit_names(data, by).assign(elpd=elpd, p=p, pareto_k=pareto_k)
    if by == "pair" and likelihood.column != "label":  # Every pair has a z score.
        pointwise["label"] = likelihood.observed
        pointwise = pointwise.rename(columns={"label": likelihood.column})
    return validation_result("loo", by, data, pointwise, messages, bool(len(bad)))


def quick_elpd(fit: Fit) -> Floats:
    """Return each labelled pair's leave-one-out elpd, by truncated importance sampling.

    It takes a small part of the time of `loo`, and has no diagnostic.
    """
    draws = check_posterior(fit, "LOO").draws.thin(_QUICK_DRAWS)
    pairs = fit.data.labelled_pairs
    elpd = np.zeros(len(fit.data.labels))
    for own, log_lik in fit.likelihood(draws=draws).terms(pairs):
        least = log_lik.min(axis=1, keepdims=True)
        weights = np.exp(least - log_lik)
        # Ionides's (2008) truncation.
        weights = np.minimum(weights, weights.mean(axis=1, keepdims=True) * np.sqrt(len(draws)))
        elpd[own] = logsumexp(log_lik, b=weights, axis=1) - np.log(weights.sum(axis=1))
    return elpd[pairs]


def _leave_out(log_lik: Floats, efficiency: float) -> Floats:
    """Return the elpd, effective parameters and Pareto k of each row, as (rows, 3)."""
    log_weights = -log_lik
    pareto_k = np.full(len(log_lik), np.nan)
    for row in np.flatnonzero(np.ptp(log_lik, axis=1) > _FLAT_RATIOS):
        log_weights[row], pareto_k[row] = arviz_compat.psis_weights(log_lik[row], efficiency)
    elpd = logsumexp(log_lik + log_weights, axis=1) - logsumexp(log_weights, axis=1)
    in_sample = logsumexp(log_lik, axis=1) - np.log(log_lik.shape[1])
    return np.column_stack([elpd, in_sample - elpd, pareto_k])


def compare(fits: Mapping[str, Fit | CrossValidation], *, by: str | None = None) -> pd.DataFrame:
    """Rank fits to the same labels by how well they predict labels that were left out.

    Parameters
    ----------
    fits : mapping
        From a name to a `Fit`, which is scored by `loo`, or to a result of `loo` or `kfold`.
        They may differ in prior, depth, covariates, transforms or metric.
    by : {"graph", "pair"}, optional
        As in `loo`. By default, the unit of any results that were given.

    Returns
    -------
    DataFrame
        Best first, with `elpd`, `se`, `elpd_diff` (from the best, so at most 0), `se_diff`,
        ArviZ's stacking `weight`, and `reliable`: whether there were no warnings. An estimate
        that failed is NaN.
    """
    import pandas as pd

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Give two or more fits by name: compare({"plain": a, "deep": b}).')
    by = by or next((v.by for v in fits.values() if isinstance(v, CrossValidation)), None)
    if by is None and any(check_fit(each).kind.loo_unit(None) == "pair" for each in fits.values()):
        by = "pair"
    results = {
        name: each if isinstance(each, CrossValidation) else loo(check_fit(each), by=by)
        for name, each in fits.items()
    }
    first_name, first = next(iter(results.items()))
    for name, each in results.items():
        if each.label_digest != first.label_digest:
            raise InputError(
                f"{first_name!r} and {name!r} were scored on different labels, so they cannot be "
                "compared. Fit both to the same labels, with graphs and nodes in the same order."
            )
        if each.by != (by or first.by):
            raise InputError(
                f"{name!r} was scored by {each.by}, not by {by or first.by}. Use one unit for all."
            )
    pointwise = np.array([each.pointwise["elpd"] for each in results.values()])
    usable = np.array([not each.failed for each in results.values()])
    best = np.where(usable, pointwise.sum(axis=1), -np.inf).argmax()
    differences = pointwise - pointwise[best]
    differences[~usable] = np.nan
    weights = np.where(usable, 1.0, np.nan)
    if usable.sum() > 1:
        weights[usable] = arviz_compat.stacking_weights(pointwise[usable])
    columns = {
        "elpd": [each.elpd for each in results.values()],
        "se": [each.se for each in results.values()],
        "elpd_diff": differences.sum(axis=1),
        "se_diff": [first.error_of(row) for row in differences],
        "weight": weights,
        "reliable": [not each.warnings for each in results.values()],
    }
    return pd.DataFrame(columns, list(results)).sort_values("elpd", ascending=False, kind="stable")


def refit(fit: Fit, **changes: Any) -> Fit:
    """Run a fit again, with its own settings and a changed model. The caller judges the result."""
    from ..model.model import model_of

    names = ("method", "seed", "exact", *METHODS[fit.settings.method])
    options = {name: getattr(fit.settings, name) for name in names}
    if fit.settings.automatic:
        options["adapt_delta"] = None
    with diverted(on_warning=lambda _: None):
        return model_of(fit, **changes).fit(**options)


def kfold(
    fit: Fit,
    *,
    by: str | None = None,
    folds: int | None = None,
    seed: int = 1,
    cores: int | None = None,
) -> CrossValidation:
    """Cross-validate by refitting, with the fit's own prior, method and settings.

    Parameters
    ----------
    fit : Fit
    by : {"graph", "pair", "node"}, optional
        What a fold holds: whole graphs, single labels, or every label that touches its nodes.
        By default graphs, if there are several, else pairs.
    folds : int, optional
        10, or one for each graph or node if there are fewer.
    seed : int
        Assigns the folds. It is fixed by default, so that fits to the same labels get the same.
    cores : int, optional
        All that are available, by default.

    Returns
    -------
    CrossValidation
        By node, a pair is predicted once for each of its ends, which each get half of its score.
    """
    data = check_fit(fit).data
    fit.kind.check_refittable()
    by = choose_unit(data, by, ("graph", "pair", "node"))
    names = _node_names(data) if by == "node" else unit_names(data, by)
    folds = min(_DEFAULT_FOLDS, len(names)) if folds is None else folds
    folds = check_count(f"folds (of {len(names):,} labelled {by}s)", folds, 2, len(names))
    # The folds are stratified: pairs by their label, and nodes by their graph.
    strata = {"graph": np.zeros(len(names)), "pair": names.get("label"), "node": names["graph"]}[by]
    order = np.lexsort((random_numbers(seed).random(len(names)), np.asarray(strata)))
    fold_of = np.argsort(order) % folds

    pairs = data.labelled_pairs
    units = _units_of_pairs(data, by)
    hidden = [(fold_of[units] == fold).any(axis=1) for fold in range(folds)]
    for held in hidden:
        if len(np.unique(data.labels[pairs[~held]])) < 2:
            raise InputError(
                f"Without one of the {folds} folds by {by}, the labels are not of both kinds, so "
                "nothing can be fitted. Use more folds or by='pair', or label more pairs."
            )
    elpd = np.zeros(len(names))
    unconverged = 0
    for fold, held in enumerate(hidden):
        with use_cores(cores), serial_blas():
            by_graph, by_pair, converged = _score_fold(fit, pairs[held], by)
        if not converged:
            unconverged += 1
        if by == "graph":
            elpd[fold_of == fold] = by_graph
            continue
        for end in units[held].T:
            own = fold_of[end] == fold
            np.add.at(elpd, end[own], by_pair[own] / units.shape[1])
    messages = [
        f"{unconverged} of the {folds} refits failed their diagnostics. Fit with more draws, a "
        "higher adapt_delta or the method nuts, and cross-validate that."
    ]
    pointwise = names.assign(elpd=elpd, fold=fold_of)
    return validation_result("kfold", by, data, pointwise, messages if unconverged else [])


def _labelled_ends(data: GraphData) -> np.ndarray:
    return pair_ends(data.sizes)[data.labelled_pairs]


def _node_names(data: GraphData) -> pd.DataFrame:
    import pandas as pd

    nodes = [(graph.name, node) for graph in data for node in graph.nodes]
    rows = [nodes[index] for index in np.unique(_labelled_ends(data))]
    return pd.DataFrame(rows, columns=["graph", "node"])


def _units_of_pairs(data: GraphData, by: str) -> np.ndarray:
    """Return the row of the result that each labelled pair belongs to: two rows, for nodes."""
    pairs = data.labelled_pairs
    if by == "node":
        owners = _labelled_ends(data)
    else:
        owners = pairs if by == "pair" else data.graph_of(pairs)
    return np.unique(owners, return_inverse=True)[1].reshape(len(pairs), -1)


def _score_fold(fit: Fit, held: np.ndarray, by: str) -> tuple[Floats, Floats, bool]:
    """Return the held graphs' and pairs' log predictive densities, and whether the refit passed."""
    data = fit.data
    kept = data.labels.copy()
    hidden = np.full(len(data.labels), np.nan)
    kept[held] = np.nan
    hidden[held] = data.labels[held]
    training = data.with_labels(kept)
    test = data.with_labels(hidden)
    tested = test.labelled_graphs if by == "graph" else slice(None)
    # The held pairs' covariates may use the labels that were kept, and no others.
    context = training
    if fit.kind.graphs_are_optional:
        context = training[tested]
        test = test[tested]
        if by == "graph":
            training = training[training.labelled_graphs]
    refitted = refit(fit, data=training)
    by_graph, by_pair = log_predictive(refitted.likelihood(context).logits, test.labels)
    return (
        by_graph[test.labelled_graphs],
        by_pair[test.labelled_pairs],
        refitted.diagnose().converged,
    )
