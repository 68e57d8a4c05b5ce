"""The fit file: ArviZ's netCDF groups, the training data, and JSON in the root's attributes."""

from __future__ import annotations

import hashlib
import json
import math
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, logit

from ..backend.methods import Settings
from ..data.graph import Evidence, Graph, Preprocessing, end_to_end, pair_count
from ..data.graph_data import GraphData
from ..data.signals import partial_correlations
from ..inference.diagnosis import Audit
from ..io.reading import Layout
from ..network.network import Network
from ..network.parameters import PER_GRAPH, Draws, sampled_in
from ..network.prior import Belief, Prior
from ..predictive.logits import GraphwiseLogits, Likelihood, Logits, NetworkLogits
from ..predictive.specification import Specification, design_matrix
from ..predictive.transfer import Request, check_comparable, intercepts, spread_over
from ..support import Floats
from ..support.errors import InputError, RunError
from ..support.files import PathLike, atomic_path
from .custom import CustomHierarchicalModel, CustomModel
from .hierarchical import HierarchicalModel
from .kind import Kind, own_graph
from .lagged import LaggedModel
from .pooled import PooledModel
from .positives import PositivesModel, SimulatedModel
from .signals import SignalsModel

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 3
_VERSION_ATTRIBUTE, _CHECKSUM = "gslbnn_format_version", "gslbnn_checksum"
_DATA_GROUP, _TARGET_GROUP = "constant_data", "predictions_constant_data"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_UNKNOWN_LABEL = -1
_EVIDENCE = [each.name for each in fields(Evidence)]
_LARGEST_LOAD = 8 * 2**30
# Dask's settings belong to the whole process, so threads take turns to change them.
_dask_setting = threading.Lock()


def write_fit(
    path: PathLike,
    groups: Mapping[str, xr.Dataset],
    kind: Kind,
    settings: Settings,
    audit: Audit,
    versions: dict[str, str],
) -> None:
    """Write a fit's parts."""
    import xarray as xr

    data, target = kind.data, kind.target
    try:
        _check_draws(groups, kind)
    except ValueError as error:
        raise InputError(f"The fit could not be opened again, as {error}. Restore it.") from None
    parts = {
        "data": _describe(data),
        "target": "data" if target is data else target and _describe(target),
        "prior": kind.prior.to_dict(),
        "specification": kind.specification.to_dict(),
        "settings": asdict(settings),
        "audit": audit.to_dict(),
        "versions": versions,
    }
    root = xr.Dataset(attrs={f"gslbnn_{name}": json.dumps(part) for name, part in parts.items()})
    root.attrs |= {_VERSION_ATTRIBUTE: FORMAT_VERSION, _CHECKSUM: _checksum(root.attrs)}
    everything = {**groups, _DATA_GROUP: _pair_arrays(data)}
    if target and target is not data:
        everything[_TARGET_GROUP] = _pair_arrays(target)
    tree = xr.DataTree.from_dict(
        {"/": root} | {n: g.drop_encoding() for n, g in everything.items()}
    )
    # Checksums turn a damaged number into an error instead of a wrong result.
    encoding = {
        f"/{name}": {
            variable: {"fletcher32": True}
            for variable, values in group.data_vars.items()
            if values.dtype.kind in "fiub" and values.ndim and values.size
        }
        for name, group in everything.items()
    }
    # HDF5 can crash the process after a failed write, so it writes to memory only.
    try:
        with _without_dask():
            content = memoryview(tree.to_netcdf(engine="h5netcdf", encoding=encoding))
    except (TypeError, ValueError) as error:
        raise RunError(f"A group added to the fit cannot be saved as netCDF: {error}") from error
    # Python 3.12 crashes if it collects a view that an error's traceback kept, so it is released.
    with content, atomic_path(path) as partial:
        partial.write_bytes(content)


@contextmanager
def _without_dask() -> Iterator[None]:
    """Hide any Dask client: xarray would ask it for a lock, which fails for a file in memory."""
    dask = sys.modules.get("dask")
    with _dask_setting, dask.config.set(scheduler="synchronous") if dask else nullcontext():
        yield


def _describe(data: GraphData) -> dict[str, Any]:
    return {
        "graphs": [_describe_graph(graph) for graph in data],
        "covariates": list(data.graphs[0].covariates),
        "preprocessing": data.preprocessing and asdict(data.preprocessing),
        "notes": data.notes,
        "warnings": data.warnings,
        "layout": asdict(data.layout),
    }


def _describe_graph(graph: Graph) -> dict[str, Any]:
    keys = ("name", "nodes", "groups", "n_observations", "n_missing", "dropped")
    return {key: getattr(graph, key) for key in keys}


def _pair_arrays(data: GraphData) -> xr.Dataset:
    import xarray as xr

    labels = (data.labels == 1).astype(np.int8)
    labels[np.isnan(data.labels)] = _UNKNOWN_LABEL
    arrays = xr.Dataset({"distance": ("any_pair", data.distances), "label": ("any_pair", labels)})
    if names := list(data.graphs[0].covariates):
        rows = [np.concatenate([graph.covariates[name] for graph in data]) for name in names]
        arrays["own_covariates"] = ("own_covariate", "any_pair"), np.array(rows)
    if data.unobserved.any():
        arrays["unobserved"] = "any_pair", data.unobserved.astype(np.int8)
    if all(graph.evidence for graph in data):
        for name in _EVIDENCE:
            arrays[name] = "any_pair", end_to_end([getattr(g.evidence, name) for g in data])
    if data.graphs[0].lagged is not None:
        arrays["lagged"] = (
            "any_effect",
            np.concatenate([np.asarray(g.lagged).ravel() for g in data]),
        )
    return arrays


def read_fit(path: PathLike) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
    """Return a fit's ArviZ groups, and its other parts by the names that `write_fit` takes."""
    file = Path(path).expanduser()
    _check_signature(file)
    try:
        attributes, groups = _load_groups(file)
        parts = _decode(attributes, groups)
        _check_draws(groups, parts["kind"])
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through many kinds of exception.
        raise InputError(
            f"{path} is truncated or damaged ({error}). Copy it again, or refit."
        ) from error
    return groups, parts


def _check_signature(file: Path) -> None:
    try:
        with file.open("rb") as stream:
            start = stream.read(len(_HDF5_SIGNATURE))
    except OSError as error:
        raise InputError(f"Cannot read the fit {file}: {error.strerror}. Check the path.") from None
    if not _HDF5_SIGNATURE.startswith(start):
        raise InputError(f"{file} is not a gslbnn fit. Give a file written by `gslbnn fit`.")
    if start != _HDF5_SIGNATURE:
        raise InputError(f"{file} is empty or truncated. Copy it again, or refit.")


def _load_groups(file: Path) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    import h5py
    import xarray as xr

    # Through a stream, HDF5 does not mind that ArviZ may hold the same file open.
    with file.open("rb") as stream, h5py.File(stream, "r") as opened:
        attributes = dict(opened.attrs)
    if _VERSION_ATTRIBUTE not in attributes:
        raise InputError(
            f"{file} is a netCDF or HDF5 file, but not a gslbnn fit. Give a file written by "
            "`gslbnn fit` or Fit.save."
        )
    if (found := int(np.ravel(attributes[_VERSION_ATTRIBUTE])[0])) > FORMAT_VERSION:
        raise InputError(
            f"{file} has the newer format {found}; this release reads up to {FORMAT_VERSION}. "
            "Upgrade gslbnn_stan."
        )
    if (found >= 3 or _CHECKSUM in attributes) and attributes[_CHECKSUM] != _checksum(attributes):
        raise ValueError("its description does not match its checksum")
    with file.open("rb") as stream, xr.open_datatree(stream, engine="h5netcdf") as tree:
        if tree.nbytes > max(_LARGEST_LOAD, 2 * file.stat().st_size):
            raise ValueError(f"it claims to hold {tree.nbytes / 2**30:.0f} GiB")
        return attributes, {name: node.to_dataset().load() for name, node in tree.children.items()}


def _decode(attributes: dict[str, Any], groups: dict[str, xr.Dataset]) -> dict[str, Any]:
    """Return the fit's parts, and take its data out of the groups."""

    def part(name: str) -> Any:
        return json.loads(attributes[f"gslbnn_{name}"])

    specification, prior = Specification.from_dict(part("specification")), part("prior")
    # In format 1, only the specification has the preprocessing.
    described = {"preprocessing": part("specification")["preprocessing"]} | part("data")
    data, target = _decode_data(described, groups.pop(_DATA_GROUP), specification.lags), None
    if "gslbnn_target" in attributes and part("target"):
        is_data = part("target") == "data"
        target = data if is_data else _decode_data(part("target"), groups.pop(_TARGET_GROUP))
    prior = Prior(**prior) if "theta" in prior else Belief(**prior)
    return {
        "kind": kind_of(specification)(data, target, prior, specification),
        "settings": Settings(**part("settings")),
        "audit": Audit.from_dict(part("audit")),
        "versions": part("versions"),
    }


def _decode_data(described: dict[str, Any], arrays: xr.Dataset, lags: int = 0) -> GraphData:
    labels = arrays["label"].values.astype(float)
    labels[labels == _UNKNOWN_LABEL] = np.nan
    graphs, first, effect = [], 0, 0
    for graph in described["graphs"]:
        pairs = slice(first, first := first + pair_count(len(graph["nodes"])))
        shape = 2, lags, len(graph["nodes"]), len(graph["nodes"])
        effects = slice(effect, effect := effect + math.prod(shape))
        graphs.append(
            Graph(
                name=graph["name"],
                nodes=tuple(graph["nodes"]),
                distances=arrays["distance"].values[pairs],
                labels=labels[pairs],
                groups=graph["groups"] and tuple(graph["groups"]),
                n_observations=graph["n_observations"],
                n_missing=graph["n_missing"],
                dropped=tuple(graph["dropped"]),
                covariates={
                    name: arrays["own_covariates"].values[row, pairs]
                    for row, name in enumerate(described["covariates"])
                },
                evidence=Evidence(*(arrays[name].values[pairs] for name in _EVIDENCE))
                if "z" in arrays
                else None,
                lagged=arrays["lagged"].values[effects].reshape(shape) if lags else None,
                unobserved=arrays["unobserved"].values[pairs] > 0
                if "unobserved" in arrays
                else None,
            )
        )
    if first != len(labels):
        raise ValueError("its nodes and its pairs do not match")
    notes, warnings = tuple(described["notes"]), tuple(described["warnings"])
    layout = Layout(**described.get("layout", {}))
    steps = Preprocessing.from_dict(described["preprocessing"])
    return GraphData(tuple(graphs), steps, notes, warnings, layout)


def _check_draws(groups: Mapping[str, xr.Dataset], kind: Kind) -> None:
    names = [*kind.parameters, *["beta"] * bool(kind.specification.covariates)]
    if "sample_stats" not in groups:
        raise ValueError("it has no sample_stats")
    if lost := [name for name in names if name not in sampled_in(groups["posterior"])]:
        raise ValueError(f"its posterior has no draws of {', '.join(lost)}")
    if not all(np.isfinite(groups["posterior"][name].values).all() for name in names):
        raise ValueError("some draws are not finite")


def kind_of(specification: Specification) -> Any:
    """Return the class of the model that a specification describes."""
    supervision, varying = specification.supervision, specification.varying
    edited = KINDS.get((supervision, varying, bool(specification.program)))
    return edited or KINDS[supervision, varying, False]


_REFIT = "Fit again with this release, which takes seconds."


class _Recorded(PooledModel):
    """A fit of format 2 without non-edges: a network, and a `record` of how it predicted."""

    sections = SignalsModel.sections
    check_depth_matters = Kind.check_depth_matters

    @property
    def _record(self) -> dict[str, Any]:
        assert self.specification.record
        return self.specification.record

    def _features(self, data: GraphData, theta: float) -> Floats:
        network = Network.of(data, self.specification.depth, self.specification.layers)
        design = design_matrix(data, self.specification.covariates)
        return np.vstack([network.weights(float(np.log(theta))), design])

    def check_refittable(self) -> None:
        raise InputError(f"This fit's method has been replaced. {_REFIT}")


class SimulationsOfFormat2(_Recorded):
    """It predicts its own graphs, whose inputs it kept."""

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Give each draw one simulator's coefficients, and keep its density within the belief."""
        data = data if data is self.target else replace(data, graphs=tuple(map(self._own, data)))
        offsets = np.array(self._record["offsets"])
        offsets = offsets if len(draws) > 1 else offsets.mean(axis=0, keepdims=True)
        turn = np.arange(len(draws)) % len(offsets)
        points = draws.points + np.pad(offsets, ((0, 0), (1, 0)))[turn]
        typical = draws.points[:, 1:].mean(axis=0) + offsets
        slopes, typical_b = np.delete(typical, 1, axis=1), typical[:, 1]
        low, high = logit(request.belief or self._record["belief"])
        margin, own = min(0.02, (high - low) / 2), np.repeat(points[:, :3, None], len(data), axis=2)
        for index in range(len(data)):
            features = self._features(data[index], np.exp(np.log(draws.theta).mean()))
            found = expit(slopes @ features - typical_b[:, None]).mean(axis=1)
            allowed = np.clip(found, *expit([low + margin, high - margin]))
            moved = (allowed != found) * (intercepts(slopes, features, allowed) - typical_b)
            own[:, 2, index] += moved[turn]
        per_graph = dict(zip(PER_GRAPH, own.swapaxes(0, 1), strict=True))
        draws = Draws.from_points(points, draws.chains).including(**per_graph)
        return _WithPartials(data, self.specification, draws)

    def _own(self, graph: Graph) -> Graph:
        assert self.target
        if (own := own_graph(graph, self.target, _partials)) is None:
            raise InputError(
                f"This fit was trained on simulations, and predicts only its own graphs. {_REFIT}"
            )
        return replace(graph, distances=own.distances, covariates=own.covariates, signals=None)


def _partials(graph: Graph) -> Floats:
    if graph.signals is None:
        return graph.covariates.get("partial_correlation", graph.distances)
    return np.nan_to_num(partial_correlations(graph.signals))


class _WithPartials(GraphwiseLogits):
    def columns(self) -> dict[str, Floats]:
        return {"partial_correlation": np.concatenate(list(map(_partials, self.data)))}


class PositivesOfFormat2(_Recorded):
    """Its draws are of the odds of being listed."""

    def predictor(self, data: GraphData, draws: Draws, request: Request) -> Logits:
        """Steepen the log odds, and give each draw a density from the belief."""
        check_comparable(self.specification, data)
        slopes = self._record["sharpening"] * np.column_stack([draws.delta, draws.beta])
        densities = spread_over(request.belief or self._record["belief"], len(draws))
        theta, b = np.zeros((2, len(draws)))
        for group in np.array_split(np.argsort(draws.theta), min(32, len(draws))):
            theta[group] = shared = np.median(draws.theta[group])
            b[group] = intercepts(slopes[group], self._features(data, shared), densities[group])
        points = np.column_stack([theta, slopes[:, 0], b, slopes[:, 1:]])
        return NetworkLogits(data, self.specification, Draws.from_points(points, draws.chains))

    def likelihood(self, data: GraphData, draws: Draws, seed: int) -> Likelihood:
        """Return the likelihood of being listed. The covariates see no non-edge."""
        edges = data.with_labels(np.where(data.labels == 1, 1, np.nan))
        design = design_matrix(edges, self.specification.covariates)
        return Likelihood(NetworkLogits(data, self.specification, draws, design=design))


#: Each kind of model, by what it learns from, whether graphs vary, and whether it is an edit.
KINDS: dict[tuple[str, bool, bool], type[Kind]] = {
    ("labels", False, False): PooledModel,
    ("labels", True, False): HierarchicalModel,
    ("labels", False, True): CustomModel,
    ("labels", True, True): CustomHierarchicalModel,
    ("signals", False, False): SignalsModel,
    ("series", False, False): LaggedModel,
    ("positives", False, False): PositivesModel,
    ("simulations", False, False): SimulatedModel,
    ("positives, in format 2", False, False): PositivesOfFormat2,
    ("simulations, in format 2", False, False): SimulationsOfFormat2,
}


def _checksum(attributes: Mapping[str, Any]) -> str:
    """Return the digest of the JSON attributes, which HDF5's own checksums do not cover."""
    names = {n for n in attributes if n.startswith("gslbnn_")} - {_VERSION_ATTRIBUTE, _CHECKSUM}
    return hashlib.sha256(
        json.dumps([[n, attributes[n]] for n in sorted(names)]).encode()
    ).hexdigest()
