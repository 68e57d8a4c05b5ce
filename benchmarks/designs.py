"""Simulated strengths, designs and series, for the benchmarks and their quick versions in tests."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter

import gslbnn_stan as gsl
from gslbnn_stan.data.graph import flatten, pair_count, to_square
from gslbnn_stan.data.subjects import subject_table
from gslbnn_stan.dpg.prior import Belief
from gslbnn_stan.sampling.methods import make_settings
from gslbnn_stan.signals.evidence import with_evidence
from gslbnn_stan.studies.changes import Changes, find_changes
from gslbnn_stan.studies.comparison import Comparison
from gslbnn_stan.studies.design import Design
from gslbnn_stan.studies.estimates import Pool
from gslbnn_stan.studies.windows import cut_into_windows, with_slowness_of
from gslbnn_stan.support.parallel import serial_blas

Rng = np.random.Generator
#: The designs with differences, and those without.
KINDS = ("two groups", "three groups", "paired", "numeric", "two samples", "two waves")
NULLS = ("unequal lengths", "3 against 30", "autocorrelated", "confounded")


def network(rng: Rng, nodes: int, degree: float = 4, reach: float = 0.9) -> np.ndarray:
    """Return random partial correlations, of which a third are negative."""
    pairs = pair_count(nodes)
    edges = rng.permutation(pairs) < nodes * degree / 2
    values = edges * rng.uniform(0.15, 0.4, pairs) * rng.choice([1, 1, -1], pairs)
    return values / max(1, np.abs(np.linalg.eigvalsh(to_square(values, nodes))).max() / reach)


def signals(strengths: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Turn independent normal rows into signals with these partial correlations."""
    weights = to_square(strengths, noise.shape[1])
    weights /= max(1, np.linalg.eigvalsh(weights)[-1] / 0.97)
    return np.linalg.solve(np.linalg.cholesky(np.eye(len(weights)) - weights).T, noise.T).T


def five_points(values: np.ndarray) -> np.ndarray:
    """Cut each node into five ordered answers."""
    return 1.0 + np.digitize(values / values.std(axis=0), [-1.3, -0.5, 0.5, 1.3])


def partials(values: np.ndarray) -> np.ndarray:
    """Return the textbook partial correlations, given all the other nodes."""
    precision = np.linalg.inv(np.cov(values.T))
    return -flatten(precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)))


@dataclass(frozen=True)
class Simulated:
    """A study, the pairs that its last term affects, and what the classical test selects."""

    data: gsl.GraphData
    subjects: pd.DataFrame | None
    formula: str
    differs: np.ndarray
    classical: np.ndarray


def study(kind: str, seed: int, nodes: int = 20) -> Simulated:
    """Return a study of one of the `KINDS`, in which six edges weaken, or of the `NULLS`."""
    rng = np.random.default_rng(seed)
    base = network(rng, nodes, 3, 0.8)
    differs = np.isin(np.arange(len(base)), rng.choice(np.flatnonzero(base), 6, replace=False))
    change, formula = -np.sign(base) * differs, "~ group"
    if kind in ("two samples", "two waves"):
        noise = rng.normal(size=(2, 500, nodes))
        if kind == "two waves":
            noise[1], formula = 0.75 * noise[0] + 0.66 * noise[1], "~ group + (1|person)"
        parts = [five_points(signals(base + 0.2 * at * change, noise[at])) for at in (0, 1)]
        table = pd.DataFrame(np.vstack(parts)).add_prefix("v")
        table = table.assign(group=np.repeat(["a", "b"], 500), person=np.tile(np.arange(500), 2))
        z = np.diff(np.arctanh(list(map(partials, parts))), axis=0)[0] * np.sqrt((499 - nodes) / 2)
        classical = stats.false_discovery_control(2 * stats.norm.sf(np.abs(z))) <= 0.1
        return Simulated(
            gsl.GraphData.from_signals(table, by="group"), None, formula, differs, classical
        )

    count = {"three groups": 36, "3 against 30": 33}.get(kind, 30)
    group = (
        np.arange(count) < 3 if kind == "3 against 30" else np.arange(count) % (2 + (count == 36))
    )
    age, person = rng.normal(size=count) + group * (kind == "confounded"), np.arange(count) // 2
    dose = {"numeric": age / 2, "confounded": age / 2}.get(
        kind, (group == group.max()) * (kind in KINDS)
    )
    own = rng.normal(0, 0.04, (count, len(base)))
    own = (base != 0) * (1.5 * own[person] + own / 3 if kind == "paired" else own)
    recordings = []
    for at in range(count):
        rows = (80, 400)[group[at]] if kind == "unequal lengths" else 150
        values = signals(base + own[at] + 0.12 * dose[at] * change, rng.normal(size=(rows, nodes)))
        if kind == "autocorrelated":
            values = lfilter([1], [1, -(0.3, 0.8)[group[at]]], values, axis=0)
        recordings.append(values)
    columns = {
        "group": np.array(list("abc"))[1 * group],
        "age": age,
        "person": [f"p{p}" for p in person],
    }
    formula = {
        "paired": "~ group + (1|person)",
        "numeric": "~ age",
        "confounded": "~ age + group",
    }.get(kind, formula)
    z = np.arctanh(list(map(partials, recordings)))
    if kind == "numeric":
        p_values = np.array([stats.pearsonr(age, column).pvalue for column in z.T])
    elif kind == "paired":
        p_values = stats.ttest_rel(z[group == 0], z[group == 1]).pvalue
    elif kind == "three groups":
        p_values = stats.f_oneway(*(z[group == level] for level in range(3))).pvalue
    else:
        p_values = stats.ttest_ind(z[group == 0], z[group == 1], equal_var=False).pvalue
    subjects = pd.DataFrame({"graph": range(count), **columns})
    classical = stats.false_discovery_control(p_values) <= 0.1
    return Simulated(
        gsl.GraphData.from_signals(recordings),
        subjects,
        formula,
        differs & (kind in KINDS),
        classical,
    )


def groups(
    seed: int,
    changed: float = 0,
    sizes: tuple[int, int] = (15, 15),
    spreads: tuple[float, float] = (0.04, 0.04),
    rows: int = 150,
    nodes: int = 20,
) -> Simulated:
    """Return two groups of subjects. In the second, a share of the edges is halved."""
    rng = np.random.default_rng(seed)
    base = network(rng, nodes, 4, 0.8)
    edges = rng.permutation(np.flatnonzero(base))
    differs = np.isin(np.arange(len(base)), edges[: round(changed * len(edges))])
    group = np.repeat([0, 1], sizes)
    recordings = []
    for own in group:
        strengths = base * (1 - own * differs / 2) + (base != 0) * rng.normal(
            0, spreads[own], len(base)
        )
        recordings.append(signals(strengths, rng.normal(size=(rows, nodes))))
    z = np.arctanh(list(map(partials, recordings)))
    if len(group) == 2:
        p_values = 2 * stats.norm.sf(np.abs(z[1] - z[0]) * np.sqrt((rows - nodes - 1) / 2))
    else:
        p_values = stats.ttest_ind(z[group == 0], z[group == 1], equal_var=False).pvalue
    subjects = pd.DataFrame({"graph": range(len(group)), "group": np.array(["a", "b"])[group]})
    classical = stats.false_discovery_control(p_values) <= 0.1
    return Simulated(
        gsl.GraphData.from_signals(recordings), subjects, "~ group", differs, classical
    )


def compared(
    data: gsl.GraphData, subjects: object = None, formula: str | None = None, lags: int = 0
) -> Comparison:
    """Return the regressions of a study, from one short chain."""
    design = Design.of({}, len(data))
    if formula:
        design = Design.from_formula(formula, subject_table(data, subjects, None), data)
    with serial_blas():
        pool = Pool(data, 0, lags, as_counts=False)
        settings = make_settings(seed=1, chains=1, warmup=150, draws=200)
        return Comparison(pool, pool.estimates(pool.recordings), design, Belief(), settings, 0.95)


def changes_in(values: object, window: int = 100) -> Changes:
    """Return the changes between windows, without the rest of their study."""
    with serial_blas():
        whole = with_evidence(gsl.GraphData.from_signals(values))
        pool = Pool(cut_into_windows(whole, window), 0, 0, as_counts=False)
        return find_changes([with_slowness_of(whole, pool, *pool.estimates(pool.recordings))])


def episode(seed: int, nodes: int = 12) -> np.ndarray:
    """Return 1,200 rows, of which those from 500 to 700 have another network."""
    rng = np.random.default_rng(seed)
    usual = network(rng, nodes, 3)
    noise = rng.normal(size=(1200, nodes))
    values = signals(usual, noise)
    values[500:700] = signals(network(rng, nodes, 3), noise[500:700])
    return values


def slow_with_noise(seed: int) -> np.ndarray:
    """Return twelve independent AR(0.97) series of 2,000 rows, with measurement noise."""
    rng = np.random.default_rng(seed)
    values = lfilter([1], [1, -0.97], rng.normal(size=(2200, 12)), axis=0)[200:]
    return values / values.std(axis=0) + rng.normal(size=values.shape) * rng.uniform(0.5, 1, 12)


def transitions(rng: Rng, nodes: int) -> np.ndarray:
    """Return a stable matrix at (target, source), with 1.5 effects on each node from others."""
    effects = (rng.random((nodes, nodes)) < 1.5 / nodes) * rng.uniform(0.18, 0.35, (nodes, nodes))
    effects *= rng.choice([1, 1, -1], effects.shape)
    np.fill_diagonal(effects, rng.uniform(0.2, 0.4, nodes))
    return effects / max(1, np.abs(np.linalg.eigvals(effects)).max() / 0.9)


def autoregression(rng: Rng, effects: np.ndarray, strengths: np.ndarray, rows: int) -> np.ndarray:
    """Return a series whose innovations have these partial correlations."""
    values = signals(strengths, rng.normal(size=(rows + 50, len(effects))))
    for row in range(1, len(values)):
        values[row] += effects @ values[row - 1]
    return values[50:]


def diaries(
    rng: Rng, effects: np.ndarray, strengths: np.ndarray, people: int = 50
) -> gsl.GraphData:
    """Return 14 days of four beeps a person, a fifth of them missing. All means share a factor."""
    parts = []
    for person in range(people):
        values = autoregression(rng, effects * rng.normal(1, 0.2, effects.shape), strengths, 70)
        values = (
            np.delete(values, np.s_[4::5], axis=0)
            + 2 * rng.normal()
            + rng.normal(size=len(effects))
        )
        table = pd.DataFrame(values).add_prefix("v")
        table = table.assign(subject=person, day=np.arange(56) // 4, beep=np.arange(56) % 4)
        parts.append(table[rng.random(56) > 0.2])
    return gsl.GraphData.from_signals(pd.concat(parts), by="subject", time=["day", "beep"])


def changing(
    seed: int, changes: int, kind: str = "white", nodes: int = 15
) -> tuple[np.ndarray, np.ndarray]:
    """Return 30 windows of 100 rows, and the windows at which six edges vanish or appear."""
    rng = np.random.default_rng(seed)
    cuts = np.linspace(0, 30, changes + 2)[1:-1].astype(int) + rng.integers(-2, 3, changes)
    base, noise = network(rng, nodes, 4, 0.9), rng.normal(size=(3000, nodes))
    present, parts = np.ones(len(base), bool), []
    for part in np.split(noise, 100 * cuts):
        parts.append(signals(base * present, part))
        present[rng.choice(np.flatnonzero(base), 6, replace=False)] ^= True
    values = np.vstack(parts)
    if kind == "autocorrelated":
        values = lfilter([1], [1, -0.7], values, axis=0)
    if kind == "mixed":
        memory = rng.choice([0, 0.6, 0.95], nodes)
        values = np.transpose(
            [lfilter([1], [1, -a], x) for a, x in zip(memory, values.T, strict=True)]
        )
    if kind == "volatile":
        values *= np.exp(lfilter([0.15], [1, -0.97], rng.normal(size=3000)))[:, None]
    if kind == "rescaled":
        values[1450:] *= rng.uniform(1, 4, nodes)
    return values, cuts
