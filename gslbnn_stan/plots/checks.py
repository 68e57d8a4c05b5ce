"""Pictures of the prior, of predictive checks, and of the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..checks.predictive import (
    STATISTICS,
    PredictiveCheck,
    check_fit,
    check_kind,
    check_model_or_fit,
    check_posterior,
)
from ..dpg.calibration import SparsityCurve
from ..dpg.network import Network
from ..sampling.draws import PARAMETERS, PER_GRAPH, sample_dataset, scalars_of
from ..support import Floats, arviz_compat
from ..support.errors import InputError, check_choice
from .figures import BLUE, GREEN, ORANGE, PALETTE, VERMILION, drawable, literal, panels, short_name
from .network import MOST_TICKS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..model.fit import Fit
    from ..model.model import Model

_BINS = 30


def plot_prior(model: Model | Fit, *, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw the layers' density and edge weights against theta, with the belief and the prior.

    The prior sits to the left of where the curve meets the belief, because b prunes the
    lightest of the pairs that have weight.

    Parameters
    ----------
    model : Model or Fit
        A fit adds its posterior of theta.
    ax : sequence of Axes, optional
        Two.

    Returns
    -------
    list of Axes
    """
    from ..model.fit import Fit

    model = check_model_or_fit(model)
    specification = model.specification
    prior = model.kind.prior_density().prior
    curve = SparsityCurve.of(Network.of(model.data, specification.depth, specification.layers))
    theta = np.exp(curve.log_theta)
    density, weight = axes = panels(ax, 2, (5.2, 4))

    density.plot(theta, curve.support, color=BLUE, label="Pairs with weight")
    if prior.density:
        density.axhspan(*prior.density, color=GREEN, alpha=0.25, linewidth=0, label="Belief")
    density.axhline(model.data.density, color="k", linestyle=":", label="Labels")
    density.set(ylabel="Density", ylim=(0, 1.03), title="Sparsity follows θ")

    low, median, high = np.array([_weight_quantiles(*each) for each in curve.weights]).T
    weight.fill_between(theta, low, high, color=BLUE, alpha=0.2, linewidth=0, label="5% to 95%")
    weight.plot(theta, median, color=BLUE, label="Median")
    even = prior.b.median / prior.delta.median
    weight.axhline(even, color="k", linestyle="-.", label="Even odds: prior's b / δ")
    weight.set(ylabel="Positive edge weights", yscale="log", title="Weights set the scale of δ")

    spread = np.linspace(-3, 3, 100)
    for panel in axes:
        panel.fill_between(
            np.exp(prior.theta.mu + prior.theta.sigma * spread),
            0.25 * np.exp(-(spread**2) / 2),
            transform=panel.get_xaxis_transform(),
            color=ORANGE,
            alpha=0.45,
            linewidth=0,
            label="Prior of θ",
        )
        if isinstance(model, Fit):
            ends = np.quantile(model.draws.theta, [0.025, 0.975])
            name = "Mode of θ" if len(model.draws) == 1 else "Posterior of θ (95%)"
            panel.axvspan(*ends, color=VERMILION, alpha=0.5, label=name)
        panel.set(xscale="log", xlabel="θ")
        panel.legend(fontsize=8)
    return axes


def _weight_quantiles(points: Floats, shares: Floats) -> Floats:
    """Return the 5%, 50% and 95% points of the positive weights; the first point is zero."""
    if len(points) == 1:
        return np.full(3, np.nan)
    below = (shares[1:].cumsum() - shares[1:] / 2) / shares[1:].sum()
    return np.interp([0.05, 0.5, 0.95], below, points[1:])


def plot_check(
    check: PredictiveCheck,
    *,
    statistics: Sequence[str] = ("density", "degrees", "triangles"),
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the replicates of a predictive check, with the observed values on them.

    Parameters
    ----------
    check : PredictiveCheck
    statistics : sequence of str
        Columns of ``check.replicated``, ``degrees`` for their whole distribution or, without
        labels, ``correlations`` for those of the first graph.
    ax : sequence of Axes, optional
        One for each statistic.

    Returns
    -------
    list of Axes
    """
    check_kind(check, PredictiveCheck, "prior_check or posterior_check")
    statistics = [statistics] if isinstance(statistics, str) else list(statistics)
    for name in statistics or [""]:
        check_choice("statistic", name, [*STATISTICS, "degrees", "correlations"])
    axes = panels(ax, len(statistics), (4.2, 3.4))
    for panel, name in zip(axes, statistics, strict=True):
        if name == "degrees":
            _draw_degrees(panel, check)
        elif name == "correlations":
            draw_correlations(panel, check.correlations(0))
        else:
            _draw_statistic(panel, check, name)
        panel.legend(fontsize=8)
    return axes


def _draw_statistic(panel: Axes, check: PredictiveCheck, name: str) -> None:
    values = check.replicated[name].to_numpy()
    # Counts lie on a grid. Bins that held unequal numbers of its points would look like a comb.
    step = np.diff(np.unique(values)).min(initial=np.ptp(values) or 0.02)
    width = step * max(1, np.ceil(np.ptp(values) / step / _BINS))
    cuts = np.arange(values.min() - step / 2, values.max() + width, width)
    panel.hist(
        values, cuts.tolist(), color=BLUE, alpha=0.6, label=f"{check.kind.title()} replicates"
    )
    panel.axvline(check.observed[name], ymax=0.75, color="k", linewidth=2, label="Observed")
    panel.margins(y=0.35)  # Room for the legend.
    if name == "density" and check.belief:
        panel.axvspan(*check.belief, color=GREEN, alpha=0.25, linewidth=0, label="Belief", zorder=0)
    panel.set(xlabel=STATISTICS[name], yticks=[])
    panel.locator_params(axis="x", nbins=5)
    panel.set_title(f"p = {check.summary().loc[name, 'p_value']:.2f}", fontsize=10)


def draw_correlations(panel: Axes, pairs: pd.DataFrame) -> None:
    """Draw the result of `PredictiveCheck.correlations`."""
    inside = pairs["observed"].between(pairs["low"], pairs["high"])
    for rows, colour, word in ((inside, BLUE, "Inside"), (~inside, VERMILION, "Outside")):
        own = pairs[rows]
        panel.vlines(own["observed"], own["low"], own["high"], colour, alpha=0.15, linewidth=0.8)
        label = f"{word} the 95% interval ({len(own):,})"
        panel.scatter(own["observed"], own["median"], 7, colour, label=label)
    panel.axline((0, 0), slope=1, color="k", linewidth=0.6)
    panel.set(xlabel="Observed correlation", ylabel="Replicated correlation")
    panel.legend(fontsize=8)


def _draw_degrees(panel: Axes, check: PredictiveCheck) -> None:
    low, median, high = np.quantile(check.replicated_degrees, [0.025, 0.5, 0.975], axis=0)
    shown = np.arange(min(len(low), np.flatnonzero(high + check.observed_degrees).max() + 2))
    panel.fill_between(
        shown,
        low[shown],
        high[shown],
        step="mid",
        color=BLUE,
        alpha=0.25,
        label="95% of replicates",
    )
    panel.step(shown, median[shown], where="mid", color=BLUE, label="Their median")
    panel.plot(shown, check.observed_degrees[shown], "ko", markersize=3.5, label="Observed")
    panel.set(xlabel="Degree", ylabel="Share of nodes")
    panel.locator_params(axis="x", integer=True)


def plot_chains(
    fit: Fit, *, kind: str = "trace", parameters: Sequence[str] | None = None
) -> Figure:
    """Draw ArviZ's trace, rank or pair plot, with one call for both of its major versions.

    Parameters
    ----------
    fit : Fit
    kind : {"trace", "rank", "pair"}
        The first two need NUTS, and ranks need two chains or more.
    parameters : sequence of str, optional
        From two to six of the rows of ``fit.summary()``. By default the model's main ones.

    Returns
    -------
    Figure
        A new one: ArviZ lays it out itself.
    """
    from matplotlib import rc_context, rcsetup

    check_choice("kind of plot", kind, ("trace", "rank", "pair"))
    draws = check_posterior(fit, f"A {kind} plot").draws
    nuts = fit.settings.method == "nuts"
    if kind != "pair" and not nuts:
        raise InputError(
            f"The method {fit.settings.method} has no chains to draw. Use kind='pair'."
        )
    if kind == "rank" and draws.chains < 2:
        raise InputError("A rank plot compares chains, and this fit has one. Use kind='trace'.")
    posterior = arviz_compat.groups_of(fit.idata)["posterior"]
    rows = scalars_of(posterior.drop_vars(fit.kind.derived, errors="ignore"))
    names = list(rows)
    parameters = fit.kind.parameters if parameters is None else parameters
    if isinstance(parameters, str) or not 2 <= len(set(parameters)) <= 6:
        raise InputError(f"Give a list of two to six parameters, from: {', '.join(names)}.")
    shown = {}
    for name in parameters:
        check_choice("parameter", name, names)
        # ArviZ uses the name as a label, and a DataTree would take a slash for a path.
        label = short_name(name).replace("$", r"\$").replace("/", "∕")
        shown[label] = rows[name]
    groups = {"posterior": sample_dataset(shown, *rows[names[0]].shape)}
    if nuts:
        groups["sample_stats"] = arviz_compat.groups_of(fit.idata)["sample_stats"][["diverging"]]
    with rc_context({"axes.prop_cycle": rcsetup.cycler(color=[BLUE, *PALETTE[:-1]])}):
        return arviz_compat.chain_figure(groups, kind)


def plot_spread(fit: Fit, *, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw each graph's own theta, delta and b, with 90% intervals, beside the population's median.

    Parameters
    ----------
    fit : Fit
        With ``varying=True``.
    ax : sequence of three Axes, optional

    Returns
    -------
    list of Axes
    """
    if PER_GRAPH[0] not in check_fit(fit).draws.variables:
        raise InputError("This fit has one theta, delta and b for all graphs. Fit with --varying.")
    axes = panels(ax, 3, (3.8, 5))
    variables = fit.draws.variables
    order = np.argsort(np.median(variables[PER_GRAPH[0]], axis=0))
    rows = np.arange(len(fit.data))
    for panel, name, own in zip(axes, PARAMETERS, PER_GRAPH, strict=True):
        low, middle, high = np.quantile(variables[own][:, order], [0.05, 0.5, 0.95], axis=0)
        panel.errorbar(middle, rows, xerr=[middle - low, high - middle], fmt="o", ms=3, color=BLUE)
        panel.axvline(np.median(variables[name]), color=VERMILION, label="Population's median")
        panel.set(xlabel=name, xlim=(0, None), yticks=[])
    axes[0].legend(loc="lower right", fontsize=8)
    if len(rows) <= MOST_TICKS:
        names = drawable(fit.data.graphs[index].name for index in order)
        axes[0].set_yticks(rows, names, fontsize=min(9.0, 280 / len(rows)), **literal(names))
    return axes
