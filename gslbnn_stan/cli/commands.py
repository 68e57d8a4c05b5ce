"""Each command: its flags, and what it does with them. Heavy libraries load on first use."""

from __future__ import annotations

import argparse
import json
import math
import os
import platform
import shlex
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gslbnn_stan as gsl

from .. import __version__
from ..batch.manifest import read_manifest
from ..batch.store import Folder, plan, tally
from ..batch.task import FAILED as JOB_FAILED
from ..batch.task import UNCONVERGED as JOB_UNCONVERGED
from ..data.graph import Graph
from ..data.graph_data import GraphData
from ..io.writers import check_plain_path, check_table_path, write_table
from ..options import (
    CARRY_OVER,
    FIT,
    INPUT,
    LABELS,
    PREDICT,
    PREPROCESSING,
    REQUIRED_LABELS,
    Option,
    Section,
    build_model,
    carry_options,
    check_covariates_used,
    check_options,
    input_files,
    read_data,
    run_options,
    switch,
)
from ..plots.figures import check_figure_path, check_report_path, save_figure
from ..sampling import build
from ..sampling.build import builtin_names, bundled_executable, stan_code
from ..sampling.draws import without_graphs
from ..sampling.toolchain import (
    CACHE_VARIABLE,
    Toolchain,
    cache_dir,
    install_obstacle,
    managed_toolchain,
    user_toolchains,
)
from ..support import Floats
from ..support.errors import InputError, check_between, listing, note
from ..support.files import PathLike, check_writable, guarded_folder
from ..support.parallel import thread_map, use_cores

if TYPE_CHECKING:
    import pandas as pd

    from ..model.fit import Fit

DONE = 0
FAILED = 1
BAD_INPUT = 2
UNCONVERGED = 3
INTERRUPTED = 130
Args = argparse.Namespace
_PROBLEM = {
    "alpha": "the penalty on weakly connected nodes",
    "beta": "the penalty on large weights",
    "theta": "1 / sqrt(alpha beta): the larger, the fewer edges",
    "delta": "sqrt(alpha / beta), which only scales the weights (1)",
    "density": "the share of pairs that should be edges",
    "degree": "the mean degree that the graphs should have",
    "tolerance": "the largest relative violation of the optimality conditions (1e-9)",
}

_GRAPHS_SHOWN = 5

_FORMATS = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}", "mcse_mean": "{:.2g}"}
_JSON = switch("json", "print JSON, for scripts")
_INTERVAL = Option("interval", "the intervals' mass (%(default)s)", kind=float, default=0.95)
_TABLE = Option("output", "a .csv, .tsv, .parquet or .graphml", "FILE", required=True)
_FIT_FILE = ("fit", "FIT.nc")


@dataclass(frozen=True)
class Command:
    """A command's function, what it is for, the name and look of any first word, and its flags."""

    run: Callable[[Args], int | None]
    purpose: str
    first: tuple[str, str] | None
    sections: tuple[Section, ...]


COMMANDS: dict[str, Command] = {}


def _command(
    *flags: Option | Section, first: tuple[str, str] | None = None
) -> Callable[[Callable[[Args], int | None]], None]:
    """Enter a function as the command of its name. Its docstring says what it is for."""
    own = Section("its own options", tuple(each for each in flags if isinstance(each, Option)))
    sections = (own, *(each for each in flags if isinstance(each, Section)))

    def enter(run: Callable[[Args], int | None]) -> None:
        COMMANDS[run.__name__[1:]] = Command(run, run.__doc__ or "", first, sections)

    return enter


def _check_outputs(args: Args, **checks: Callable[[str], object]) -> None:
    """Refuse, before any work, an output that cannot be written, or is an input or another."""
    others = map(vars(args).get, ("fit", "prior", "stan_file", "stan_data", "subjects"))
    inputs = [path for path in (*input_files(args), *others) if path and os.path.exists(path)]
    taken: dict[Path, str] = {}
    for name, check in checks.items():
        if output := getattr(args, name):
            check(output)
            target = check_writable(output)
            if taken.setdefault(target, name) != name:
                raise InputError(f"Two outputs would be written to {output}. Give each its own.")
            for path in filter(target.samefile, inputs) if target.exists() else ():
                raise InputError(f"The output {path} is also an input. Choose another path.")


def _fit_and_data(args: Args) -> tuple[Fit, GraphData]:
    """Return the saved fit, and the input read as the fit's own was."""
    fit = gsl.load_fit(args.fit)
    data = read_data(args, like=fit.kind.graphs)
    check_covariates_used(args, data, fit.specification.covariate_names)
    return fit, data


def _keywords(args: Args, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _save_picture(prediction: gsl.Prediction, path: PathLike) -> None:
    save_figure(lambda figure: gsl.plot_prediction(prediction, 0, ax=figure.subplots(1, 3)), path)


@_command(
    Option("output", "default: %(default)s", "DIR", default="gslbnn-demo"),
    Option("seed", "default: the paper's benchmark", kind=int, default=50),
)
def _demo(args: Args) -> int:
    """Fit and predict simulated graphs, and draw the result."""
    with guarded_folder(args.output, ["fit.nc", "edges.csv", "demo.png"]) as folder:
        graphs = gsl.simulate_graphs("geometric", graphs=200, seed=args.seed)
        train = graphs[:50]
        test = graphs[100:]
        note(f"Training on simulated geometric graphs: {train.describe()}")
        fit = gsl.Model(train).fit(seed=args.seed)
        fit.save(folder / "fit.nc")
        print_summary(fit, details=False)
        prediction = fit.predict(test)
        prediction.save(folder / "edges.csv")
        print(f"\nScores on {len(test)} other graphs:")
        print_scores(prediction.score())
        _save_picture(prediction, folder / "demo.png")
    note(f"Wrote {folder / 'demo.png'}, with fit.nc and edges.csv beside it.")
    return _status(fit)


@_command(_JSON, INPUT, PREPROCESSING, LABELS)
def _inspect(args: Args) -> None:
    """Show what is understood of the input, without fitting."""
    data = read_data(args)
    check_covariates_used(args, data, data.graphs[0].covariates)
    print(json.dumps(_data_facts(data), indent=2) if args.json else _text(data))


@_command(Option("output", "the fit to write", "FIT.nc", required=True), *FIT)
def _fit(args: Args) -> int:
    """Learn which pairs are edges, from labels or from the signals alone."""
    check_options(args)
    _check_outputs(args, output=check_writable)
    with use_cores(args.cores):
        data = read_data(args)
        note(data.describe())
        fit = build_model(args, data).fit(**run_options(args))
    fit.save(args.output)
    print_summary(fit, details=False)
    return _status(fit)


@_command(_JSON, switch("methods", "print a paragraph for a paper's methods"), first=_FIT_FILE)
def _summary(args: Args) -> None:
    """Show a fit's convergence verdict and parameters."""
    fit = gsl.load_fit(args.fit)
    if args.json:
        methods = {"methods": fit.summary(methods=True)} if args.methods else {}
        print_json(summary_record(fit) | methods)
    elif args.methods:
        print(fit.summary(methods=True))
    else:
        print_summary(fit, details=True)


@_command(
    _TABLE,
    _INTERVAL,
    Option(
        "resample",
        "take the signals' noise from B bootstraps; 0 leaves it out of the intervals",
        "B",
        int,
    ),
    Option(
        "fdr",
        "add a column 'selected': 1 for as many of the most probable pairs, of all the graphs "
        "together, as keep the expected share of false edges within RATE",
        "RATE",
        float,
    ),
    Option("above", "write only the pairs with a probability over P, and any selected", "P", float),
    Option("centrality", "also write each node's centralities; --groups adds bridges", "FILE"),
    Option("lagged", "also write the lagged network, of a fit with --lags", "FILE"),
    switch("no-strengths", "leave out the signed strengths"),
    Option("plot", "also draw the first graph, as a .png, .pdf or .svg", "FILE"),
    *PREDICT,
    first=_FIT_FILE,
)
def _predict(args: Args) -> int:
    """Write each pair's edge probability and its uncertainty."""
    _check_outputs(
        args,
        output=check_table_path,
        plot=check_figure_path,
        centrality=check_plain_path,
        lagged=check_plain_path,
    )
    for name, value in _keywords(args, "fdr", "above").items():
        if value is not None:
            check_between(f"--{name}", value, 0, 1)
    fit, data = _fit_and_data(args)
    options = carry_options(args) | _keywords(args, "interval", "resample")
    options["strengths"] = not args.no_strengths
    prediction = fit.predict(fit.kind.as_known(data) if args.edges else data, **options)
    selected = np.zeros(1, bool) if args.fdr is None else gsl.select_edges(prediction, fdr=args.fdr)
    # Any refusal comes before anything is written.
    tables = {args.centrality: prediction.centrality} if args.centrality else {}
    if args.lagged:
        tables[args.lagged] = prediction.select_lagged(args.fdr or 0.1)
    frame = prediction.rows_where(args.above and selected | (prediction.probability > args.above))
    if args.fdr is not None:
        frame["selected"] = selected[frame.index].astype(int)
        false = (1 - prediction.probability[selected]).sum()
        note(f"Selected {selected.sum():,} edges, of which {false:,.1f} are expected to be false.")
    prediction.save_frame(frame, args.output)
    note(f"Wrote {len(frame):,} pairs to {args.output}.")
    for path, table in tables.items():
        write_table(table, path)
    if args.plot:
        _save_picture(prediction, args.plot)
    return _status(fit)


@_command(_JSON, INPUT, REQUIRED_LABELS, CARRY_OVER, first=_FIT_FILE)
def _evaluate(args: Args) -> int:
    """Score a fit on labelled graphs."""
    fit, data = _fit_and_data(args)
    scores = fit.predict(data, **carry_options(args)).score()
    (print_json if args.json else print_scores)(scores)
    return _status(fit)


@_command(
    replace(_TABLE, help="each pair's prevalence and, from signals, the mean network"),
    Option("networks", "also write the network of each level of each factor", "FILE"),
    Option(
        "centrality", "also write the centralities of the mean network and each level's", "FILE"
    ),
    Option("terms", "also write each term's test of any difference", "FILE"),
    Option("per-graph", "also write each graph's probabilities after pooling", "FILE"),
    Option("report", "also write an HTML page", "FILE"),
    Option("subjects", "a table with a row for each subject", "FILE"),
    Option("subject-column", "its column that names the graphs (default: detected)", "NAME"),
    Option("contrast", "its column of two levels to compare", "COLUMN"),
    Option("formula", "a regression of each strength, such as '~ arm + age + (1|person)'", "TEXT"),
    Option("effects", "also write each term's effect on each pair", "FILE"),
    Option("window", "cut each recording into graphs of so many rows", "ROWS", int),
    Option("change-points", "also write the probability of a change at each window", "FILE"),
    Option("lagged", "also write the population's lagged network", "FILE"),
    Option("per-graph-lagged", "also write each graph's lagged network after pooling", "FILE"),
    Option("between", "also write the network between the subjects' means", "FILE"),
    Option("fdr", "of what is selected (0.1)", kind=float),
    _INTERVAL,
    Option("draws", "for each of four chains (%(default)s)", kind=int, default=500),
    Option("seed", "default: the fit's", kind=int),
    Option("cores", "default: all", kind=int),
    *PREDICT,
    first=_FIT_FILE,
)
def _study(args: Args) -> int:
    """Pool graphs on the same nodes, and compare them by group, covariate or time."""
    tables = ["effects", "terms", "networks", "centrality", "change_points"]
    tables += ["lagged", "per_graph_lagged"]
    pairs = dict.fromkeys(("output", "per_graph", "between"), check_table_path)
    _check_outputs(
        args, **pairs, **dict.fromkeys(tables, check_plain_path), report=check_report_path
    )
    options = _keywords(
        args, "subjects", "subject_column", "contrast", "fdr", "interval"
    ) | carry_options(args)
    options |= _keywords(args, "formula", "window") | {"change_points": bool(args.change_points)}
    compares = args.contrast or args.formula or args.change_points
    for name in ("effects", "terms", "networks"):
        if getattr(args, name) and not compares:
            raise InputError(f"--{name} needs terms to write. Give --formula.")
    if args.fdr is not None and not (compares or args.lagged):
        raise InputError(
            "--fdr has nothing to select here. Give --formula, --contrast or --lagged."
        )
    shows_labels = args.per_graph or args.report or (args.groups and args.centrality)
    if any(_keywords(args, *LABELS.one_of).values()) and not shows_labels:
        raise InputError("A study does not use labels, except to show them with --per-graph.")
    options["fdr"] = 0.1 if args.fdr is None else args.fdr
    fit, data = _fit_and_data(args)
    result = gsl.study(fit, data, **options, **_keywords(args, "draws", "seed", "cores"))
    # Any refusal comes before anything is written.
    frames = {path: getattr(result, name) for name in tables if (path := getattr(args, name))}
    if args.between:
        result.between.save(args.between)
    result.save(args.output)
    for path, frame in frames.items():
        write_table(frame, path)
    if args.per_graph:
        result.prediction.save(args.per_graph)
    if args.report:
        gsl.write_report(result, args.report)
    print(result.diagnose().verdict, end="\n\n")
    print_parameters(result.summary())
    if result.comparison and result.comparison.terms:
        print_parameters(result.terms.set_index("term").rename_axis(None))
    print(result)
    note(f"Wrote {len(result.prevalence):,} pairs to {args.output}.")
    return _status(fit) or _status(result)


@_command(
    _TABLE,
    INPUT,
    PREPROCESSING,
    Section(
        "problem",
        tuple(Option(name, purpose, "X", float) for name, purpose in _PROBLEM.items()),
        "The weights a >= 0 minimise 2 a.e - alpha sum(log(degrees)) + beta |a|^2, where e holds "
        "the distances. Give --alpha with --beta, or one of --theta, --density and --degree.",
    ),
)
def _learn(args: Args) -> None:
    """Estimate a weighted graph without any labels."""
    if args.covariates:
        raise InputError("Covariates need labels to learn from. Leave them out, or use `fit`.")
    if args.signals and args.distances:
        raise InputError("`learn` takes --signals or --distances. For both, use `fit --no-labels`.")
    if args.adjust or args.confounds:
        raise InputError("`learn` takes no --adjust or --confounds. Use `fit --no-labels`.")
    _check_outputs(args, output=check_table_path)
    problem = {name: v for name, v in _keywords(args, *_PROBLEM).items() if v is not None}
    learned = gsl.learn_graph(read_data(args), **problem)
    learned.save(args.output)
    print(learned)
    note(f"Wrote {len(learned.weight):,} pairs to {args.output}.")


@_command(
    Option("output", "a .html", "FILE", required=True),
    Option("graph", "the graph to draw (default: the first)", "NAME"),
    replace(INPUT, title="held-out input"),
    LABELS,
    first=_FIT_FILE,
)
def _report(args: Args) -> None:
    """Write a fit's checks and pictures as one HTML page."""
    import matplotlib

    _check_outputs(args, output=check_report_path)
    given = args.signals or args.distances
    idle = [o.key for o in (*INPUT.options, *LABELS.options) if getattr(args, o.name) != o.default]
    if idle and not given:
        raise InputError(f"--{idle[0]} needs its held-out input too: --signals or --distances.")
    fit, data = _fit_and_data(args) if given else (gsl.load_fit(args.fit), None)
    # ArviZ draws through pyplot, which would otherwise look for a screen.
    matplotlib.use("agg")
    gsl.write_report(fit, args.output, data=data, graph=args.graph)
    note(f"Wrote {args.output}. {fit.diagnose().verdict}")


@_command(Option("output", "created if need be", "DIR", required=True), first=_FIT_FILE)
def _export(args: Args) -> None:
    """Write a fit's Stan program and data for other Stan interfaces."""
    folder = gsl.export_stan(gsl.load_fit(args.fit), args.output)
    note(f"Wrote model.stan and its data to {folder}. README.txt there has the commands.")


@_command(
    Option("output", "the folder to write or to resume", "DIR"),
    Option("workers", "local processes (one a core); with --scheduler, jobs at once", "N", int),
    Option("scheduler", "run on this Dask cluster", "ADDRESS"),
    Option("retries", "fit an unconverged job up to N more times (0)", "N", int, default=0),
    Option("edges", "also write every job's edges as one table", "FILE"),
    switch("dry-run", "check the manifest and list the jobs; write nothing"),
    first=("manifest", "JOBS.toml"),
)
def _batch(args: Args) -> int:
    """Run, or resume, the many fits of a manifest, whose keys are the long flags of fit."""
    if args.dry_run:
        _list_jobs(args)
        return DONE
    if not args.output:
        raise InputError("Give the folder to write, with -o DIR.")
    options = _keywords(args, "workers", "scheduler", "retries", "edges")
    statuses = gsl.fit_batch(args.manifest, args.output, **options)["status"].tolist()
    print(f"{tally(statuses)}: {Folder(args.output).summary}")
    return (
        FAILED if JOB_FAILED in statuses else UNCONVERGED if JOB_UNCONVERGED in statuses else DONE
    )


@_command(switch("install", "install CmdStan and compile now, if need be"))
def _doctor(args: Args) -> int:
    """Report on CmdStan and the cache, and how to mend them."""
    if args.install:
        build.describe(stan_code())  # Installs CmdStan, which both compiles would wait for.
        thread_map(build.builtin_program, builtin_names(), at_most=2)
    libraries = ", ".join(f"{name} {_installed(name)}" for name in ("cmdstanpy", "arviz", "numpy"))
    print(f"gslbnn_stan {__version__} on Python {platform.python_version()}; {libraries}")
    existing = next(path for path in (cache_dir(), *cache_dir().parents) if path.exists())
    writable = existing.is_dir() and os.access(existing, os.W_OK)
    print(f"Cache: {cache_dir()}{'' if writable else ' (not writable)'}; {CACHE_VARIABLE} moves it")

    code = stan_code()
    managed = managed_toolchain()
    chosen = None
    for toolchain in [*user_toolchains(), *([managed] if managed else [])]:
        problem = toolchain.problem()
        if not problem and managed and toolchain != managed:
            problem = build.earlier_failure(build.executable_path(code, toolchain))
        state = f"unusable: {problem}" if problem else f"version {toolchain.version}"
        print(f"CmdStan at {toolchain.path} (from {toolchain.origin}): {state}")
        chosen = chosen or (None if problem else toolchain)
    ready, advice = _outlook(code, chosen, writable)
    print(advice)
    if chosen:
        print("To compile an exported program with cmdstanpy, CmdStanR or make, set:")
        for name, value in chosen.variables().items():
            print(f"  export {name}={shlex.quote(value)}")
    return DONE if ready else FAILED


def _spread(values: Floats) -> dict[str, float]:
    low, median, high = np.quantile(values, [0, 0.5, 1])
    found = {"min": low, "median": median, "mean": (values / values.size).sum(), "max": high}
    return {name: float(f"{value:.9g}") for name, value in found.items()}


def _graph_facts(graph: Graph) -> dict[str, Any]:
    labelled = int(np.sum(~np.isnan(graph.labels)))
    edges = int(np.sum(graph.labels == 1))
    return {
        "name": graph.name,
        "nodes": list(graph.nodes),
        "observations": graph.n_observations,
        "missing_values": graph.n_missing,
        "dropped": list(graph.dropped),
        "regressors": 0 if graph.regressors is None else graph.regressors.shape[1],
        "pairs": len(graph.labels),
        "labelled_pairs": labelled,
        "edges": edges,
        "density": edges / labelled if labelled else None,
        "distances": _spread(graph.distances),
        "edge_distances": _spread(graph.distances[graph.labels == 1]) if edges else None,
        "covariates": {name: _spread(values) for name, values in graph.covariates.items()},
    }


def _data_facts(data: GraphData) -> dict[str, Any]:
    return {
        "description": data.describe(),
        "preprocessing": asdict(data.preprocessing) if data.preprocessing else None,
        "adjust": list(data.layout.adjust),
        "graphs": [_graph_facts(graph) for graph in data],
        "notes": list(data.notes),
        "warnings": list(data.warnings),
    }


def _text(data: GraphData) -> str:
    lines = [data.describe()]
    if data.preprocessing:
        lines.append(f"Distances come from {data.preprocessing}.")
    for graph in data.graphs[:_GRAPHS_SHOWN]:
        facts = _graph_facts(graph)
        rows = {"nodes": f"{graph.size:,}: {listing(graph.nodes, 8)}"}
        if graph.n_observations is not None:
            rows["observations"] = f"{graph.n_observations:,}"
            rows["missing values"] = f"{graph.n_missing:,}"
        rows["dropped columns"] = listing(graph.dropped, 8) or "none"
        if facts["regressors"]:
            terms = listing(data.layout.adjust, 8) or "all the confounds"
            rows["regressors"] = f"{facts['regressors']:,}, from {terms}"
        rows["labelled pairs"] = f"{facts['labelled_pairs']:,} of {facts['pairs']:,}"
        if facts["density"] is not None:
            rows["density"] = f"{facts['density']:.3g} ({facts['edges']:,} edges)"
        spreads = {"distances": facts["distances"], "  among edges": facts["edge_distances"]}
        spreads |= {f"covariate {name}": spread for name, spread in facts["covariates"].items()}
        for title, spread in spreads.items():
            if spread:
                rows[title] = "{min:.3g} to {max:.3g}, median {median:.3g}".format(**spread)
        lines += ["", f"Graph {graph.name}", *(f"  {k:<16} {v}" for k, v in rows.items())]
    if len(data) > _GRAPHS_SHOWN:
        lines += ["", f"{len(data) - _GRAPHS_SHOWN:,} more; --json lists every graph."]
    return "\n".join(lines)


def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "MISSING (reinstall gslbnn_stan)"


def _outlook(code: str, chosen: Toolchain | None, writable: bool) -> tuple[bool, str]:
    """Return whether a fit can run, and what will happen or what to do."""
    if build.starts(bundled_executable(code)):
        return True, "Ready: the wheel holds the compiled models. Only --stan-file needs CmdStan."
    if chosen and build.starts(build.executable_path(code, chosen)):
        return True, f"Ready: the model is compiled, at {build.executable_path(code, chosen)}"
    if not writable:
        return False, f"Not ready: set {CACHE_VARIABLE} to a writable folder."
    if chosen and (failure := build.earlier_failure(build.executable_path(code, chosen))):
        return False, f"Not ready: {failure}"
    now = "`gslbnn doctor --install` does it now."
    if chosen:
        return True, f"Ready: the first fit will compile the model, in about a minute. {now}"
    if obstacle := install_obstacle():
        return False, f"Not ready: no working CmdStan was found, and {obstacle}"
    return True, f"No CmdStan yet: the first fit will download it from conda-forge (210 MB). {now}"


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
    diagnosis = fit.diagnose()
    summary = fit.summary()
    # Scripts can count on these keys whatever the method.
    absent = dict.fromkeys(("mean", "sd", "ess_bulk", "ess_tail", "r_hat"))
    return {
        "converged": diagnosis.converged,
        "verdict": diagnosis.verdict,
        "warnings": [*diagnosis.problems, *diagnosis.warnings, *fit.kind.graphs.warnings],
        "parameters": {name: absent | row for name, row in summary.to_dict("index").items()},
        "diagnostics": diagnosis.measures,
        "table": fit.audit.to_dict()["table"],
        "modes": fit.audit.to_dict()["modes"],
        "data": fit.kind.graphs.describe(),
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
    diagnosis = fit.diagnose()
    user = fit.specification.program
    print(diagnosis if details else diagnosis.verdict, end="\n\n")
    print_parameters(without_graphs(fit.summary()))
    for remark in fit.kind.remarks(fit.draws):
        print(remark, end="\n\n")
    if details:
        print(f"Data:    {fit.kind.graphs.describe()}")
    model, evaluation = fit.kind.describe(fit.settings, fit.audit)
    print(f"Prior:   {f'as {user.name} states; its data were ' if user else ''}{fit.prior}")
    print(f"Model:   {model}")
    print(f"Run:     {fit.settings.method}, seed {fit.settings.seed}; {evaluation}")


def print_scores(scores: Mapping[str, float]) -> None:
    """Print one score a line."""
    for name, value in scores.items():
        print(f"{name:<30} {'undefined' if math.isnan(value) else format(value, '.4g')}")


def _list_jobs(args: Args) -> None:
    folder = Folder(args.output) if args.output else None
    steps = plan(read_manifest(args.manifest), folder, args.retries)
    width = max(len(step.job.name) for step in steps)
    for step in steps:
        job = step.job
        line = f"{job.name:<{width}}  {step.action:<7}  seed {job.fit['seed']:<10}"
        print(f"{line}  {' '.join(job.paths)}  {step.reason}".rstrip())


def _status(result: Fit | gsl.Study) -> int:
    return DONE if result.diagnose() else UNCONVERGED
