"""The options of the commands and of a batch's manifest, and the data and models they describe."""

from __future__ import annotations

import argparse
import json
import math
import os
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from .data.checks import check_belief_stated, check_trainable
from .data.graph import PRIOR_DISTANCES
from .data.graph_data import GraphData
from .data.signals import check_preprocessing
from .dpg.layers import DEFAULT_DEPTH, LAYERS, check_layers
from .dpg.prior import LogNormal, Prior
from .io.formats import split_part
from .io.reading import Layout
from .sampling.draws import PARAMETERS
from .sampling.methods import METHODS, make_settings
from .support.errors import InputError, check_count

if TYPE_CHECKING:
    from .model.model import Model

_RUN_OPTIONS = ("method", "seed", "exact", *METHODS["nuts"])

_OF_SIGNALS = ("id_column", "keep", "long", "field", "drop_empty", "by", "time", "short_rows")
_ADJUSTING = ("adjust", "confounds")
_NEEDS = {
    "similarities": ("distances",),
    "group_column": ("groups",),
    "extra_nodes": ("edges", "adjacency"),
}


@dataclass(frozen=True)
class Option:
    """A long flag of a command, which is also a key of a manifest.

    Attributes
    ----------
    key, help, metavar : str
    kind : type
        Of each value. A ``bool`` is a switch, with a ``--no-`` form if its default is None.
    count : 1, 2, 3, "several" or "repeated"
        Several values follow one flag; repeated ones each have their own.
    default, choices
    files : bool
        Whether the values name input files, except for the `keywords`.
    keywords : tuple of str
    required : bool
    """

    key: str
    help: str
    metavar: str | None = None
    kind: type = str
    count: Literal[1, 2, 3, "several", "repeated"] = 1
    default: Any = None
    choices: Sequence[str] | None = None
    files: bool = False
    keywords: tuple[str, ...] = ()
    required: bool = False

    @property
    def name(self) -> str:
        """The key as a Python name."""
        return self.key.replace("-", "_")


@dataclass(frozen=True)
class Section:
    """Options that belong together. Of the keys in `one_of`, at most one may be given."""

    title: str
    options: tuple[Option, ...]
    description: str | None = None
    one_of: tuple[str, ...] = ()
    required: bool = False


def switch(key: str, help: str) -> Option:
    """Return an option that is off unless given."""
    return Option(key, help, kind=bool, default=False)


def file_list(key: str, help: str) -> Option:
    """Return an option that takes one or more input files."""
    return Option(key, help, "FILE", count="several", files=True)


def add_sections(parser: argparse.ArgumentParser, sections: Iterable[Section]) -> None:
    """Give a command these options."""
    for section in sections:
        group = parser.add_argument_group(section.title, section.description)
        rivals = section.one_of and group.add_mutually_exclusive_group(required=section.required)
        for option in section.options:
            holder = rivals if rivals and option.key in section.one_of else group
            flags = ["-o", "--output"] if option.key == "output" else [f"--{option.key}"]
            holder.add_argument(
                *flags, help=option.help, default=option.default, **_parsing(option)
            )


def _parsing(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {
            "action": "store_true" if option.default is False else argparse.BooleanOptionalAction
        }
    by_count: dict[object, dict[str, Any]] = {
        1: {},
        **{n: {"nargs": n, "metavar": tuple((option.metavar or "").split())} for n in (2, 3)},
        "several": {"nargs": "+", "action": "extend"},
        "repeated": {"action": "append"},
    }
    common = {"type": option.kind, "choices": option.choices, "metavar": option.metavar}
    return common | {"required": option.required} | by_count[option.count]


COVARIATES = Option(
    "covariates",
    "more predictors for each pair: 'auto', 'evidence', 'known-edges', a matrix (FILE or "
    "NAME=FILE), or a table with source, target (or graph) and a column for each",
    "WORD",
    count="several",
    files=True,
    keywords=("auto", "evidence", "known-edges"),
)
INPUT = Section(
    "input",
    (
        file_list("signals", "tables of observations (rows) by nodes"),
        file_list(
            "distances", "square matrices of dissimilarities; beside --signals, they give the prior"
        ),
        Option("nodes-in-rows", "signals have a row per node", kind=bool),
        Option("drop", "columns or nodes to leave out", "NAME", count="several"),
        Option(
            "keep", "columns that are signals, though they look like ids", "NAME", count="several"
        ),
        switch("drop-empty", "leave a node out of each graph in which it is empty or constant"),
        Option("id-column", "the column that names the rows", "NAME"),
        Option("long", "the columns of a table with a row per value", "NODE OBS VALUE", count=3),
        Option(
            "field", "the one field to take from a header of several rows, such as Close", "NAME"
        ),
        Option("missing", "further codes for a missing value", "CODE", count="several"),
        Option(
            "by",
            "columns that split a table into a graph for each value",
            "COLUMN",
            count="several",
        ),
        Option(
            "time", "columns that order the rows; nothing crosses a gap", "COLUMN", count="several"
        ),
        Option(
            "adjust",
            "with --no-labels: regressors of every node. Each is a column, or a term such as "
            "'C(site)' or 'bs(row, df=4)'",
            "TERM",
            count="several",
        ),
        file_list("confounds", "a table of regressors for each graph; --adjust picks its columns"),
        switch("short-rows", "rows may end at their last value"),
        switch("similarities", "the matrices are large for nodes that are alike, as r is"),
        Option("first-node", "the number of the first of unnamed nodes", "0|1", int),
        Option("encoding", "of files that are not UTF-8 (default: detected)", "NAME"),
        Option(
            "date-order",
            "of day, month and year (default: detected)",
            "ORDER",
            choices=("dmy", "mdy", "ymd"),
        ),
        Option("trust", "ambiguities whose plain reading is right", "TOPIC", count="several"),
        COVARIATES,
        Option(
            "decimal",
            "the decimal mark: . or , (default: detected)",
            "MARK",
            choices=(".", ","),
        ),
        Option("header", "whether the first row holds names (default: detected)", kind=bool),
    ),
    "CSV or TSV (also compressed), xlsx, Parquet, SPSS, Stata, .npy, .npz, .mat or .mtx. A file is "
    "one graph, except a 3-D array. FILE:NAME picks a sheet or a variable.",
)
PREPROCESSING = Section(
    "from signals to distances",
    (
        Option(
            "transform",
            "applied to the signals in order: log, log1p, difference, log-returns, rank, "
            "standardize (each per node), center, clr (per observation)",
            "A,B",
            count="repeated",
        ),
        Option(
            "metric",
            "sqeuclidean (the default), correlation (1 - r), abs-correlation (1 - |r|) or "
            "partial-correlation (1 - |partial r|)",
            "M",
        ),
    ),
)
LABELS = Section(
    "labels",
    (
        file_list("adjacency", "matrices of 1, 0 and blank for unknown"),
        file_list(
            "edges",
            "GraphML, GML, GEXF, Pajek, SIF, or source,target: unlisted pairs are absent, or "
            "unknown if there is a column 'label' of 0 and 1",
        ),
        file_list("groups", "node,group: an edge joins nodes of one group"),
        Option("group-column", "the column of --groups that holds the groups", "NAME"),
        switch("extra-nodes", "ignore labels of nodes that the input lacks"),
    ),
    "One file for each graph, or one for all.",
    one_of=("adjacency", "edges", "groups"),
)
REQUIRED_LABELS = replace(LABELS, required=True)


def split_covariate(word: str) -> tuple[str | None, str]:
    """Return the name (if any) and the file of ``NAME=FILE`` or ``FILE``."""
    name, _, file = word.partition("=")
    return (name, file) if name and file and not os.path.exists(word) else (None, word)


def input_files(args: argparse.Namespace) -> list[Path]:
    """Return the files that `read_data` opens, without ``NAME=`` and ``:SHEET``."""
    options = ("signals", "distances", *LABELS.one_of, "confounds")
    words = [word for option in options for word in getattr(args, option, None) or ()]
    words += [file for _, file in _covariate_files(getattr(args, "covariates", None) or ())]
    return [split_part(word)[0] for word in words]


def _covariate_files(words: Iterable[str]) -> list[tuple[str | None, str]]:
    return [split_covariate(word) for word in words if word not in COVARIATES.keywords]


def _covariates(words: Iterable[str]) -> list[Any]:
    """Return what ``covariates=`` takes. A name given several times has a file for each graph."""
    named: dict[str, list[str]] = {}
    files = _covariate_files(words)
    for name, file in files:
        if name is not None:
            named.setdefault(name, []).append(file)
    by_name = {name: own if len(own) > 1 else own[0] for name, own in named.items()}
    return [*(file for name, file in files if name is None), by_name]


def read_data(args: argparse.Namespace, *, like: GraphData | None = None) -> GraphData:
    """Return the data that the options describe, read as a fit's data were if those are given."""
    check_input_options(args)
    if like is not None:
        _check_adjusted_alike(args, like.layout)
    stored = like and like.preprocessing
    shared: dict[str, Any] = Layout.among(vars(args)).given | {
        "like": like and like.layout,
        "covariates": _covariates(args.covariates or ()),
        "header": args.header,
    }
    for kind in ("adjacency", "edges", "groups"):
        if files := getattr(args, kind, None):
            shared[kind] = [Path(file) for file in files]
    transforms = getattr(args, "transform", None)
    metric = getattr(args, "metric", None)
    if not args.signals:
        if args.date_order:
            raise InputError("Options such as --date-order apply to --signals. Leave it out here.")
        shared.pop("nodes_in_rows", None)
        return GraphData.from_distances(args.distances, **shared)
    if stored is None and not hasattr(args, "transform"):
        raise InputError(
            "The fit was made from distances, so it has no transforms or metric for signals. "
            "Give --distances, computed in the same way as those it was fitted to."
        )
    similarities = shared.pop("similarities", False)
    data = GraphData.from_signals(
        args.signals,
        transforms=stored.transforms if stored else ",".join(transforms or ()),
        metric=stored.metric if stored else metric or "sqeuclidean",
        confounds=args.confounds,
        **shared,
    )
    if not args.distances:
        return data
    from .signals.distances import with_prior_distances

    of_files = {name: shared[name] for name in ("encoding", "trust") if name in shared}
    similarities = similarities or bool(like and like.layout.similarities)
    given = GraphData.from_distances(args.distances, similarities=similarities, **of_files)
    layout = replace(data.layout, similarities=similarities)
    return with_prior_distances(replace(data, layout=layout), given)


def _check_adjusted_alike(args: argparse.Namespace, fitted: Layout) -> None:
    """Refuse regressors other than the fit's."""
    if args.adjust and set(Layout(adjust=args.adjust).adjust) != set(fitted.adjust):
        own = f"--adjust {shlex.join(fitted.adjust)}" if fitted.adjust else "no --adjust"
        raise InputError(
            f"The fit was made with {own}, and new data are read in the same way. Leave --adjust "
            "out here, or fit again with these terms."
        )
    if args.confounds and not fitted.has_confounds:
        raise InputError(
            "The fit was made without --confounds. Leave them out here, or fit again with them."
        )


def _belief(about: str) -> tuple[Option, ...]:
    return tuple(
        Option(key, f"the believed {what}, {about}", "LO HI", float, 2)
        for key, what in (("density", "share of pairs that are edges"), ("degree", "mean degree"))
    )


_PRIOR = Section(
    "prior",
    (
        Option(
            "prior",
            "calibrated (default: from the belief, else from a wide range around the labels' "
            'density), paper, or a JSON file: {"theta": [MU, SIGMA], "delta": ..., "b": ...}',
            "WHICH",
            default="calibrated",
            files=True,
            keywords=("calibrated", "paper"),
        ),
        *_belief("which calibrates the prior"),
        *(
            Option(
                f"prior-{name}",
                f"replace the prior on {name} by lognormal(MU, SIGMA)",
                "MU SIGMA",
                float,
                2,
            )
            for name in PARAMETERS
        ),
    ),
    one_of=("density", "degree"),
)
_TRAINING = replace(
    REQUIRED_LABELS,
    options=(
        *LABELS.options,
        switch("no-labels", "take the evidence from the signals themselves"),
        switch("positives-only", "pairs that are not listed as edges are unknown; needs a belief"),
    ),
    one_of=(*LABELS.one_of, "no-labels"),
)
_NETWORK = Section(
    "network",
    (
        Option("depth", "layers (%(default)s)", kind=int, default=DEFAULT_DEPTH),
        Option(
            "layers",
            "the paper's, or accelerated ones for large sparse graphs (default: by the data)",
            choices=LAYERS,
        ),
        Option(
            "varying",
            "give each graph its own theta, delta and b (default: if they differ)",
            kind=bool,
        ),
    ),
)
_SERIES = Section(
    "series",
    (Option("lags", "with --no-labels: also find how K earlier rows predict each", "K", int),),
)
_FACTORS = Section(
    "hidden causes",
    (Option("factors", "with --no-labels: edges are what K common factors leave (0)", "K", int),),
)
_PROGRAM = Section(
    "your own Stan program",
    (
        Option("stan-file", "your edit of what `gslbnn export` writes", "FILE", files=True),
        Option("stan-data", "the data that it adds", "FILE.json", files=True),
    ),
)
_INFERENCE = Section(
    "inference",
    (
        Option("method", "default: %(default)s", default="nuts", choices=tuple(METHODS)),
        Option("seed", "fixes the draws (default: random, and recorded)", kind=int),
        Option("chains", "NUTS only (4)", kind=int),
        Option("warmup", "iterations a chain; NUTS only (150 to 500)", kind=int),
        Option("draws", "a chain for NUTS (1000); else in all (4000)", kind=int),
        Option("adapt-delta", "NUTS's target acceptance (automatic)", kind=float),
        Option("max-treedepth", "NUTS only (10)", kind=int),
        switch(
            "exact",
            "sample the model as its Stan program states it, without the accelerator (slow)",
        ),
        Option("cores", "how many to use (default: all)", kind=int),
    ),
)
CARRY_OVER = Section(
    "graphs unlike the training graphs",
    (
        *_belief("of the new graphs; the fit is carried over to it"),
        switch("extrapolate", "apply the fit as it is, or the belief, however they differ"),
    ),
    one_of=("density", "degree"),
)
#: The options of ``gslbnn fit`` and of a batch's job.
FIT = (INPUT, PREPROCESSING, _TRAINING, _PRIOR, _NETWORK, _SERIES, _FACTORS, _PROGRAM, _INFERENCE)
#: The options that ``gslbnn predict`` shares with a job's test data.
PREDICT = (INPUT, LABELS, CARRY_OVER)


def run_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `Model.fit`."""
    return {name: getattr(args, name) for name in _RUN_OPTIONS}


def check_options(args: argparse.Namespace) -> None:
    """Refuse bad flags before any data is read."""
    make_settings(**run_options(args))
    check_layers(args.depth, args.layers or "plain")
    _replacements(args)
    check_input_options(args)
    if args.cores is not None:
        check_count("cores", args.cores)
    if args.lags is not None and not args.no_labels:
        raise InputError("--lags needs --no-labels: labels do not say which way an effect runs.")
    for name in (*_ADJUSTING, "factors"):
        if getattr(args, name) is not None and not args.no_labels:
            raise InputError(
                f"--{name} needs --no-labels: only that models the signals themselves."
            )
    if args.signals and args.distances and not args.no_labels:
        raise InputError("--signals and --distances together need --no-labels. Give one of them.")
    if args.no_labels and set(args.covariates or ()) & set(COVARIATES.keywords):
        raise InputError("The built-in --covariates do not apply to --no-labels. Leave them out.")
    if args.factors is not None:
        check_count("factors", args.factors, 0)
    if args.no_labels:
        idle = [option for option in _PRIOR.options if option.key not in _PRIOR.one_of]
        idle += _NETWORK.options
        others = (*_TRAINING.options, *PREPROCESSING.options)
        idle += [option for option in others if option.key in ("positives-only", "metric")]
        for option in idle:
            if getattr(args, option.name) != option.default:
                raise InputError(f"--{option.key} does not apply to --no-labels. Leave it out.")
    if args.prior != "calibrated" and len(_replacements(args)) == len(PARAMETERS):
        raise InputError(
            "--prior-theta, --prior-delta and --prior-b leave nothing of --prior. Leave it out."
        )
    if _named_prior(args) and (args.density or args.degree):
        raise InputError(
            f"--prior {args.prior} and a belief (--density or --degree) each set the prior. "
            "Give one of them."
        )


def _replacements(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(args, f"prior_{name}") for name in PARAMETERS}
    return {name: LogNormal(*numbers) for name, numbers in given.items() if numbers}


def _named_prior(args: argparse.Namespace) -> Prior | None:
    if args.prior == "calibrated":
        return None
    if args.prior == "paper":
        return Prior.paper()
    try:
        return Prior(**json.loads(Path(args.prior).read_bytes()))
    except OSError as error:
        raise InputError(
            f"--prior takes calibrated, paper or a JSON file, and {args.prior} cannot be read: "
            f"{error.strerror}."
        ) from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{args.prior} does not hold a prior ({error}). It should be JSON such as "
            '{"theta": [-1, 2], "delta": [4, 1.5], "b": [1, 1]}, each a lognormal\'s mu and sigma.'
        ) from None


def build_model(args: argparse.Namespace, data: GraphData) -> Model:
    """Return the model that the flags describe."""
    from .dpg.calibration import calibrate_prior, density_belief
    from .dpg.network import first_layers
    from .model.model import Model

    program = {"stan_file": args.stan_file, "extra_data": args.stan_data}
    if args.no_labels:
        return Model.without_labels(
            data,
            density=args.density,
            degree=args.degree,
            lags=args.lags or 0,
            factors=args.factors or 0,
            **program,
        )
    if args.positives_only:
        check_belief_stated(args.density or args.degree)
    else:
        check_trainable(data.labels)
    network = {"depth": args.depth, "layers": args.layers or first_layers(data)}
    own = _replacements(args)
    if len(own) == len(PARAMETERS):
        prior = Prior(**own, density=density_belief(data, args.density, args.degree))
    else:
        prior = _named_prior(args) or calibrate_prior(
            data, density=args.density, degree=args.degree, **network
        )
        if own:
            prior = replace(prior, **own, origin=f"{prior.origin}; {', '.join(own)} by the user")
    return Model(
        data,
        prior=prior,
        covariates=[word for word in args.covariates or () if word in COVARIATES.keywords],
        varying=args.varying,
        positives_only=args.positives_only,
        depth=args.depth,
        layers=args.layers,
        **program,
    )


def check_input_options(args: argparse.Namespace) -> None:
    """Refuse the options about input and beliefs that are wrong whatever the files hold."""
    given = {name: value for name, value in vars(args).items() if value}
    if not (args.signals or args.distances):
        raise InputError("One of --signals and --distances is required.")
    check_preprocessing(",".join(given.get("transform", ())), given.get("metric", "sqeuclidean"))
    for name in ("transform", "metric", "nodes_in_rows", *_OF_SIGNALS, *_ADJUSTING):
        if not args.signals and name in given:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"Options such as {flag} apply to --signals. Leave it out here.")
    for name, needs in _NEEDS.items():
        if name in given and not any(need in given for need in needs):
            raise InputError(
                f"--{name.replace('_', '-')} applies to --{' or --'.join(needs)}. Leave it out."
            )
    for name, limit in (("density", 1), ("degree", math.inf)):
        ends = given.get(name)
        if isinstance(ends, list) and not 0 < ends[0] <= ends[1] < limit:
            raise InputError(
                f"The {name} {ends[0]:g} to {ends[1]:g} is not a reachable range. Give low then "
                f"high, both above 0{' and below 1' if name == 'density' else ''}."
            )


class Flags(argparse.ArgumentParser):
    """One command's parser, for a manifest: its keys are the long flags, without their dashes."""

    def __init__(self, sections: Sequence[Section]) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        add_sections(self, sections)
        self.options = {option.key: option for each in sections for option in each.options}
        self.rivals = {key: each.one_of for each in sections for key in each.one_of}

    def error(self, message: str) -> NoReturn:
        """Raise, where the command would exit."""
        raise InputError(f"{message[0].upper()}{message[1:]}.")

    def parse(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """Return a table's values by their Python names. False takes back what is no switch."""
        given = [
            (self.options[key], value)
            for key, value in table.items()
            if value is not False or self.options[key].kind is bool
        ]
        args = self.parse_args([word for each in given for word in _words(*each)])
        return {option.name: getattr(args, option.name) for option, _ in given}

    def namespace(self, options: Mapping[str, Any]) -> argparse.Namespace:
        """Return what the command would have parsed: these options, and the others' defaults."""
        defaults = {option.name: option.default for option in self.options.values()}
        return argparse.Namespace(**{**defaults, **options})


def _words(option: Option, value: Any) -> list[str]:
    """Return a manifest's value as the command's words."""
    key = option.key
    values = value if isinstance(value, list | tuple) else [value]
    if option.kind is bool:
        if not isinstance(value, bool):
            raise InputError(f"{key} must be true or false, not {value!r}.")
        if value:
            return [f"--{key}"]
        return [f"--no-{key}"] if option.default is None else []
    if not values:
        raise InputError(f"{key} is an empty list. To take a default back, write false.")
    if option.count == 1 and values is value:
        raise InputError(f"{key} takes one value. To try several, write grid.{key} = [...].")
    for each in values:
        if isinstance(each, bool | Mapping | list | None) or "\0" in str(each):
            raise InputError(f"{key} must be a number or plain text, not {each!r}.")
    if option.count in (1, "several", "repeated"):
        return [f"--{key}={each}" for each in values]
    if len(values) != option.count:
        raise InputError(f"{key} must be a list of {option.count} values, not {value!r}.")
    return [f"--{key}", *map(str, values)]


def programs_for(options: Mapping[str, Any]) -> list[str]:
    """Return the built-in programs that a fit with these options is likely to run."""
    if options.get("no_labels"):
        default = "network_prior" if options.get("distances") else "normal_means"
        return ["signals" if options.get("exact") else default]
    if options.get("positives_only"):
        return ["positives"]
    return ["marginalised"] if options.get("varying") else ["gslbnn", "reparameterised", "layers"]


def carry_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `Fit.predict` that are about graphs unlike the training graphs."""
    return {option.name: getattr(args, option.name) for option in CARRY_OVER.options}


def check_covariates_used(args: argparse.Namespace, data: GraphData, used: Collection[str]) -> None:
    """Refuse covariates that nothing would read. Only a fit chooses the built-in ones."""
    used = [*used, PRIOR_DISTANCES]
    idle = [word for word in args.covariates or () if word in COVARIATES.keywords]
    if idle := idle or [name for name in data.graphs[0].covariates if name not in used]:
        raise InputError(
            f"--covariates {' '.join(idle)} would have no effect here: `gslbnn fit` chooses the "
            "covariates, and the built-in ones then follow by themselves. Leave it out."
        )


FIT_FLAGS = Flags(FIT)
PREDICT_FLAGS = Flags(PREDICT)
