"""K-fold cross-validation: refitting without each fold's labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.graph_data import GraphData
from ..graphs.pairs import Floats, pair_ends
from ..predictive.scores import log_predictive
from ..spec.settings import METHODS
from ..support.errors import InputError, check_count, diverted
from ..support.parallel import serial_blas, use_cores
from .cross_validation import CrossValidation, unit_names, validation_result
from .draws import (
    check_fit,
    choose_unit,
    labelled_graphs,
    labelled_pairs,
    random_numbers,
)

if TYPE_CHECKING:
    import pandas as pd

    from ..fit import Fit

_DEFAULT_FOLDS = 10


def refit(fit: Fit, **changes: Any) -> Fit:
    """Run a fit again, with its own settings and a changed model. The caller judges the result."""
    from ..model import model_of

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
    fit._kind.check_refittable()
    by = choose_unit(data, by, ("graph", "pair", "node"))
    names = _node_names(data) if by == "node" else unit_names(data, by)
    folds = min(_DEFAULT_FOLDS, len(names)) if folds is None else folds
    folds = check_count(f"folds (of {len(names):,} labelled {by}s)", folds, 2, len(names))
    # Dealing within each label, or within each graph's nodes, keeps the folds alike.
    strata = {"graph": np.zeros(len(names)), "pair": names.get("label"), "node": names["graph"]}[by]
    order = np.lexsort((random_numbers(seed).random(len(names)), np.asarray(strata)))
    fold_of = np.argsort(order) % folds

    pairs, units = labelled_pairs(data), _units_of_pairs(data, by)
    hidden = [(fold_of[units] == fold).any(axis=1) for fold in range(folds)]
    for held in hidden:
        if len(np.unique(data.labels[pairs[~held]])) < 2:
            raise InputError(
                f"Without one of the {folds} folds by {by}, the labels are not of both kinds, so "
                "nothing can be fitted. Use more folds or by='pair', or label more pairs."
            )
    elpd, unconverged = np.zeros(len(names)), 0
    for fold, held in enumerate(hidden):
        with use_cores(cores), serial_blas():
            by_graph, by_pair, converged = _score_fold(fit, pairs[held], by)
        unconverged += not converged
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
    return pair_ends(data.sizes)[labelled_pairs(data)]


def _node_names(data: GraphData) -> pd.DataFrame:
    import pandas as pd

    nodes = [(graph.name, node) for graph in data for node in graph.nodes]
    rows = [nodes[index] for index in np.unique(_labelled_ends(data))]
    return pd.DataFrame(rows, columns=["graph", "node"])


def _units_of_pairs(data: GraphData, by: str) -> np.ndarray:
    """Return the row of the result that each labelled pair belongs to: two rows, for nodes."""
    pairs = labelled_pairs(data)
    if by == "node":
        owners = _labelled_ends(data)
    else:
        owners = pairs if by == "pair" else np.searchsorted(data.offsets, pairs, side="right")
    return np.unique(owners, return_inverse=True)[1].reshape(len(pairs), -1)


def _score_fold(fit: Fit, held: np.ndarray, by: str) -> tuple[Floats, Floats, bool]:
    """Return the held graphs' and pairs' log predictive densities, and whether the refit passed."""
    data = fit.data
    kept, hidden = data.labels.copy(), np.full(len(data.labels), np.nan)
    kept[held], hidden[held] = np.nan, data.labels[held]
    training, test = data.with_labels(kept), data.with_labels(hidden)
    tested = labelled_graphs(test) if by == "graph" else slice(None)
    # The held pairs' covariates may use the labels that were kept, and no others.
    context, test = training[tested], test[tested]
    if fit.specification.program:  # It may count on the graphs that it was written for.
        context, test = training, data.with_labels(hidden)
    elif by == "graph":
        training = training[labelled_graphs(training)]
    refitted = refit(fit, data=training)
    by_graph, by_pair = log_predictive(refitted.logits(context), test.labels)
    return (
        by_graph[labelled_graphs(test)],
        by_pair[labelled_pairs(test)],
        refitted.diagnose().converged,
    )
