"""The fit file: ArviZ's netCDF groups, the training data, and JSON in the root's attributes."""

from __future__ import annotations

import hashlib
import json
import math
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.graph import Estimates, Evidence, Graph, Preprocessing, Sample, end_to_end, pair_count
from ..data.graph_data import GraphData
from ..dpg.prior import Belief, Prior
from ..io.reading import Layout
from ..kinds.kind import Kind
from ..kinds.registry import kind_of
from ..kinds.specification import Specification
from ..sampling.diagnosis import Audit
from ..sampling.draws import sampled_in
from ..sampling.methods import Settings
from ..signals.evidence import evidence_in
from ..support.errors import InputError, RunError
from ..support.files import PathLike, atomic_path
from .migrations import (
    REPLACED_KINDS,
    archive_arrays,
    read_archives,
    upgraded_arrays,
    upgraded_specification,
)

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 4
_VERSION_ATTRIBUTE = "gslbnn_format_version"
_CHECKSUM = "gslbnn_checksum"
_DATA_GROUP = "constant_data"
_TARGET_GROUP = "predictions_constant_data"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_UNKNOWN_LABEL = -1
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

    data = kind.data
    target = kind.target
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
    described = {key: getattr(graph, key) for key in keys}
    if graph.evidence:
        arrays = _evidence_arrays(graph.evidence)
        described["evidence"] = {
            name: {"shape": value.shape} if name in arrays else value
            for name, value in _evidence_fields(graph.evidence).items()
        }
    return described


def _evidence_fields(evidence: Evidence) -> dict[str, Any]:
    """Return the fields of the evidence and of its two parts, whose names all differ."""
    own = {name: v for name, v in vars(evidence).items() if name not in ("sample", "estimates")}
    return own | vars(evidence.sample) | vars(evidence.estimates)


def _evidence_arrays(evidence: Evidence) -> dict[str, np.ndarray]:
    return {n: v for n, v in _evidence_fields(evidence).items() if isinstance(v, np.ndarray)}


def _decode_evidence(graphs: list[dict[str, Any]], arrays: xr.Dataset) -> Iterator[Evidence | None]:
    """Yield each graph's evidence. Its description has the arrays' shapes, and all else."""
    done: Counter[str] = Counter()
    for graph in graphs:
        if "evidence" not in graph or "estimate" not in arrays:
            yield None
            continue
        values = dict(graph["evidence"])
        for name in values.keys() & arrays.keys():
            shape = values[name]["shape"]
            values[name] = arrays[name].values[done[name] :][: math.prod(shape)].reshape(shape)
            done[name] += math.prod(shape)
        sample = Sample(*(values.pop(each.name) for each in fields(Sample)))
        estimates = Estimates(*(values.pop(each.name) for each in fields(Estimates)))
        values["digests"] = tuple(values["digests"])
        yield Evidence(sample, estimates, **values)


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
        parts = [_evidence_arrays(evidence) for evidence in evidence_in(data)]
        for name in parts[0]:
            arrays[name] = f"{name}_value", end_to_end([each[name].ravel() for each in parts])
    return arrays.assign(archive_arrays(data))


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


def _version(attributes: Mapping[str, Any]) -> int:
    return int(np.ravel(attributes[_VERSION_ATTRIBUTE])[0])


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
    found = _version(attributes)
    if found > FORMAT_VERSION:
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

    def arrays(group: str) -> xr.Dataset:
        return upgraded_arrays(groups.pop(group), version)

    version = _version(attributes)
    specification = Specification.from_dict(upgraded_specification(part("specification"), version))
    prior = part("prior")
    # In format 1, only the specification has the preprocessing.
    described = {"preprocessing": part("specification")["preprocessing"]} | part("data")
    data = _decode_data(described, arrays(_DATA_GROUP))
    target = None
    if "gslbnn_target" in attributes and part("target"):
        is_data = part("target") == "data"
        target = data if is_data else _decode_data(part("target"), arrays(_TARGET_GROUP))
    prior = Prior(**prior) if "theta" in prior else Belief(**prior)
    return {
        "kind": _class_of(specification)(data, target, prior, specification),
        "settings": Settings(**part("settings")),
        "audit": Audit.from_dict(part("audit")),
        "versions": part("versions"),
    }


def _decode_data(described: dict[str, Any], arrays: xr.Dataset) -> GraphData:
    labels = arrays["label"].values.astype(float)
    labels[labels == _UNKNOWN_LABEL] = np.nan
    graphs = []
    first = 0
    archives = read_archives(arrays, [len(graph["nodes"]) for graph in described["graphs"]])
    evidences = _decode_evidence(described["graphs"], arrays)
    for graph, archive, evidence in zip(described["graphs"], archives, evidences, strict=True):
        pairs = slice(first, first + pair_count(len(graph["nodes"])))
        first = pairs.stop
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
                evidence=evidence,
                unobserved=arrays["unobserved"].values[pairs] > 0
                if "unobserved" in arrays
                else None,
                archive=archive,
            )
        )
    if first != len(labels):
        raise ValueError("its nodes and its pairs do not match")
    notes = tuple(described["notes"])
    warnings = tuple(described["warnings"])
    layout = Layout(**described.get("layout", {}))
    steps = Preprocessing.from_dict(described["preprocessing"])
    return GraphData(tuple(graphs), steps, notes, warnings, layout)


def _check_draws(groups: Mapping[str, xr.Dataset], kind: Kind) -> None:
    names = list(kind.parameters)
    if kind.specification.covariates:
        names.append("beta")
    if "sample_stats" not in groups:
        raise ValueError("it has no sample_stats")
    if lost := [name for name in names if name not in sampled_in(groups["posterior"])]:
        raise ValueError(f"its posterior has no draws of {', '.join(lost)}")
    if not all(np.isfinite(groups["posterior"][name].values).all() for name in names):
        raise ValueError("some draws are not finite")


def _class_of(specification: Specification) -> Any:
    """Return the kind of a saved fit, whose method may since have been replaced."""
    return REPLACED_KINDS.get(specification.supervision) or kind_of(specification)


def _checksum(attributes: Mapping[str, Any]) -> str:
    """Return the digest of the JSON attributes, which HDF5's own checksums do not cover."""
    names = {n for n in attributes if n.startswith("gslbnn_")} - {_VERSION_ATTRIBUTE, _CHECKSUM}
    return hashlib.sha256(
        json.dumps([[n, attributes[n]] for n in sorted(names)]).encode()
    ).hexdigest()
