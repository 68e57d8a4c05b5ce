"""The paper's three posteriors under its own prior, and the faster methods beside NUTS.

python benchmarks/paper.py [DATA_FOLDER]
"""

from __future__ import annotations

import logging
import warnings

from accuracy import real_studies
from harness import Targets, data_folder, geometric
from rivals import Study

import gslbnn_stan as gsl


def posteriors(studies: dict[str, Study]) -> None:
    """Print each posterior and its test scores, and the default prior's loss."""
    print("| Data | θ | δ | b | NLL per graph | Default prior | Error-uncertainty correlation |")
    print("|---" * 7 + "|")
    for name, study in studies.items():
        fit = gsl.Model(study.train, prior=gsl.Prior.paper()).fit(seed=1)
        scores = fit.predict(study.test).score()
        default = gsl.Model(study.train).fit(seed=1).predict(study.test).score()
        cells = [f"{row['mean']:.4g} ± {row['sd']:.3g}" for _, row in fit.summary().iterrows()]
        cells += [f"{each['nll_per_graph']:.2f}" for each in (scores, default)]
        print(f"| {name} | {' | '.join(cells)} | {scores['error_uncertainty_correlation']:.3f} |")


def methods(study: Study, targets: Targets) -> None:
    """Print how far each method's means and loss are from those of NUTS."""
    model = gsl.Model(study.train, prior=gsl.Prior.paper())
    names = ("nuts", "pathfinder", "laplace", "advi", "map")
    fits = {method: model.fit(method=method, seed=1) for method in names}
    nuts, found = fits["nuts"].summary(), {}
    print("\n| Method | Largest shift of a mean, in sds | NLL per graph | Pareto k |")
    print("|---" * 4 + "|")
    for method, fit in fits.items():
        shift = ((fit.summary()["mean"] - nuts["mean"]) / nuts["sd"]).abs().max()
        loss = fit.predict(study.test).score()["nll_per_graph"]
        found[method] = shift, loss
        k = "" if fit.audit.pareto_k is None else f"{fit.audit.pareto_k:.2f}"
        print(f"| `{method}` | {shift:.2f} | {loss:.3f} | {k} |")
    for method in ("pathfinder", "laplace"):
        shift, loss = found[method]
        targets.check(f"{method}'s shift", shift, most=0.5)
        targets.check(f"{method}'s change in loss", abs(loss / found["nuts"][1] - 1), most=0.01)


if __name__ == "__main__":
    logging.getLogger("gslbnn_stan").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gsl.GslWarning)
    real = real_studies(data_folder()) if data_folder().is_dir() else {}
    benchmark = Study(*geometric())
    posteriors({"geometric": benchmark} | {n: real[n][0] for n in ("sp500", "digits") if n in real})
    report = Targets()
    methods(benchmark, report)
    report.exit()
