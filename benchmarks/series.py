"""Lagged networks and change points, on simulated and real series.

python benchmarks/series.py [PART...]
"""

from __future__ import annotations

import logging
import sys
import tempfile
import warnings
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from harness import Targets, command, geometric_seconds
from sklearn.linear_model import LassoCV
from sklearn.metrics import average_precision_score

import gslbnn_stan as gsl
from gslbnn_stan.model.prediction import with_selection
from gslbnn_stan.signals.evidence import with_evidence

DATA = Path(__file__).parents[2] / "shared/data"
DIARIES = DATA / "diaries/mood.csv.gz"
SERIES, NODES = 20, 15
BETWEEN = ~np.eye(NODES, dtype=bool)
targets = Targets()


def predicted(values: np.ndarray) -> gsl.Prediction:
    """Return the prediction of a fit with one lag."""
    model = gsl.Model.without_labels(gsl.GraphData.from_signals(values), lags=1)
    return model.fit(seed=1, chains=2, draws=300).predict()


def one_series() -> None:
    """Recover 20 autoregressions, with and without same-time edges."""
    scores, counts, spurious = [], np.zeros((2, 2)), []
    for seed in range(SERIES):
        rng = np.random.default_rng(seed)
        effects, strengths = designs.transitions(rng, NODES), designs.network(rng, NODES, 2.5)
        values = designs.autoregression(rng, effects, strengths, 300)
        prediction, truths = predicted(values), (effects[BETWEEN] != 0, strengths != 0)
        lagged, scaled = prediction.lagged.query("source != target"), values / values.std(axis=0)
        lasso = np.array([LassoCV(alphas=30).fit(scaled[:-1], y).coef_ for y in scaled[1:].T])
        rankings = lagged["probability"], prediction.probability, np.abs(lasso[BETWEEN])
        scores.append(list(map(average_precision_score, (*truths, truths[0]), rankings)))
        chosen = lagged["selected"].to_numpy() == 1, gsl.select_edges(prediction, fdr=0.1)
        counts += [[(c & ~t).sum(), c.sum()] for c, t in zip(chosen, truths, strict=True)]
        only_lags = predicted(designs.autoregression(rng, effects, 0 * strengths, 300))
        spurious.append(gsl.select_edges(only_lags, fdr=0.1).sum())
    lagged, same_time, lasso = np.mean(scores, axis=0)
    targets.check(
        f"average precision, lagged (the lasso has {lasso:.3f})", lagged, least=max(0.95, lasso)
    )
    targets.check("average precision, same-time", same_time, least=0.98)
    for name, (false, selected) in zip(("lagged", "same-time"), counts, strict=True):
        targets.check(f"realised FDR, {name}", false / selected, most=0.13)
    targets.check("same-time edges from lags alone", np.mean(spurious), most=0.3)


def population(data: gsl.GraphData) -> list[pd.DataFrame]:
    """Return a study's same-time and lagged networks, without its prevalences."""
    networks = designs.compared(with_evidence(data, lags=1), lags=1).networks
    return [with_selection(networks.to_frame(), 0.1), networks.lagged]


def slow() -> None:
    """Look for lagged effects between slow series that are independent."""
    found = [predicted(designs.slow_with_noise(seed)).lagged for seed in range(SERIES)]
    counts = [each.query("source != target")["selected"].sum() for each in found]
    targets.check(f"share that select (at most {max(counts)})", np.mean(np.sign(counts)), most=0.1)


def people() -> None:
    """Recover a population's network from short diaries, and nothing from means or shuffles."""
    scores, from_means = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        effects, strengths = designs.transitions(rng, NODES), designs.network(rng, NODES, 2.5)
        same_time, lagged = population(designs.diaries(rng, effects, strengths))
        lagged = lagged.query("source != target")
        truth, chosen = effects[BETWEEN] != 0, lagged["selected"].to_numpy() == 1
        ranked = average_precision_score(truth, lagged["probability"])
        scores.append(
            [
                ranked,
                average_precision_score(strengths != 0, same_time["probability"]),
                np.mean(~truth[chosen]),
            ]
        )
        from_means.append(
            [
                n["selected"].sum()
                for n in population(designs.diaries(rng, 0 * effects, 0 * strengths))
            ]
        )
    lagged, same_time, false = np.mean(scores, axis=0)
    targets.check(
        f"average precision, lagged (same-time {same_time:.3f}; FDR {false:.2f})", lagged, least=0.9
    )
    targets.check("edges from differences between means", np.sum(from_means), most=0)
    table, counts = pd.read_csv(DIARIES), []
    for seed in range(3):
        answers = table.groupby("subject", sort=False).sample(frac=1, random_state=seed).iloc[:, 3:]
        shuffled = table.iloc[:, :3].join(answers.set_axis(table.index))
        data = gsl.GraphData.from_signals(shuffled, by="subject", time=["day", "beep"])
        counts.append(population(data)[1]["selected"].sum())
    targets.check("lagged edges in shuffled diaries", max(counts), most=2)


def changes() -> None:
    """Find changes of six edges, and none where there is none."""
    for count in (1, 3):
        found, extra = [], 0
        for seed in range(SERIES):
            values, cuts = designs.changing(seed, count)
            chance = designs.changes_in(values).probability
            found += [chance[cut - 1 : cut + 2].sum() > 0.5 for cut in cuts]
            extra += np.sum(np.delete(chance, np.add.outer(cuts, [-1, 0, 1]).ravel()) > 0.5)
        targets.check(f"share found of {count} ({extra} false)", np.mean(found), least=0.9)
    ends = [designs.changes_in(designs.episode(seed)).probability[[5, 7]] for seed in range(SERIES)]
    targets.check("the least likely end of an episode", np.min(ends), least=0.7)
    for kind in ("white", "autocorrelated", "mixed", "volatile", "rescaled"):
        shown = [
            designs.changes_in(designs.changing(seed, 0, kind)[0]).log_bayes_factor > 0
            for seed in range(40 if kind == "mixed" else SERIES // 2)
        ]
        targets.check(f"share that favour a change, {kind}", np.mean(shown), most=0.1)
    votes = pd.read_csv(DATA / "senate/votes.csv.gz").drop(columns="date")
    chance = designs.changes_in(votes).probability
    print("senate:", {100 * at: round(float(p), 2) for at, p in enumerate(chance) if p > 0.05})
    targets.check("a change near row 1216", chance[12:14].max(), least=0.9)
    shuffled = designs.changes_in(votes.sample(frac=1, random_state=0))
    targets.check("the likeliest change in shuffled votes", shuffled.probability.max(), most=0.5)


def speed() -> None:
    """Time whole processes beside the geometric fit."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        unit, fit, out = geometric_seconds(folder), folder / "fit.nc", ["-o", folder / "p.csv"]
        cases = (
            (
                [DIARIES, "--by", "subject", "--time", "day", "beep"],
                ["--lags", 1],
                ["--lagged"],
                10,
            ),
            ([DATA / "senate/votes.csv.gz"], [], ["--window", 100, "--change-points"], 15),
        )
        for given, of_fit, of_study, most in cases:
            runs = [
                command("fit", "--signals", *given, *of_fit, "--no-labels", "--seed", 1, "-o", fit),
                command("study", fit, "--signals", *given, *of_study, folder / "t.csv", *out),
            ]
            seconds = sum(run.seconds for run in runs)
            targets.check(
                f"{given[0].parent.name} over geometric ({unit:.1f} s)", seconds / unit, most=most
            )
            targets.check(
                "runs that failed their verdict", sum(run.status > 0 for run in runs), most=0
            )


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    for part in (one_series, slow, people, changes, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    targets.exit()
