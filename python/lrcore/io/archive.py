"""Writes and reads the .npz. Its `header` is JSON in which each array is replaced by its key."""

import json
import os
import zipfile
from collections.abc import Callable
from datetime import timedelta
from importlib.metadata import version
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from .._ops.csr import as_csr, wrap
from ..data.ids import IdIndex
from .npz import check_sizes
from .output import atomic_output

FORMAT_VERSION = 2
_FIELDS = ("parameters", "state", "output")
T = TypeVar("T")


class Record(NamedTuple):
    """A model as plain values. Its state may hold further records."""

    name: str
    parameters: dict[str, Any]
    state: dict[str, Any]
    output: str | None


Build = Callable[[Record, int], T]


def _encode(value: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(part, f"{key}.{name}", arrays) for name, part in values.items()}

    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, np.timedelta64):
        return {"seconds": float(value / np.timedelta64(1, "s"))}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Record):
        fields = {field: getattr(value, field) for field in _FIELDS}
        return {"estimator": {"class": value.name, **each(fields)}}
    if isinstance(value, IdIndex):
        return {"ids": each(value.to_arrays())}
    if sp.issparse(value):
        csr = as_csr(value)
        parts = {"data": csr.data, "indices": csr.indices, "indptr": csr.indptr}
        return {"csr": each(parts | {"shape": csr.shape})}
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, list | tuple):
        return [_encode(part, f"{key}.{i}", arrays) for i, part in enumerate(value)]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"objects": array.tolist()}
        arrays[key] = array
        return {"array": key}
    kind = "a callable" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(
        f"cannot save {key.rpartition('.')[2]}: it is {kind}, and a saved model holds no code"
    )


def write_archive(record: Record, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Any] = {}
    header = {
        "format": "lrcore",
        "format_version": FORMAT_VERSION,
        "written_by": version("lrcore"),
        "model": _encode(record, "model", arrays)["estimator"],
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def is_archive(path: os.PathLike[str]) -> bool:
    """Whether a file is a saved model, by its content. A workbook is a zip file too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read_archive(file: BinaryIO, build: Build[T]) -> T:
    """build(record, format version) of the file's record; those inside it are built first."""
    with zipfile.ZipFile(file) as archive:
        unread = set(archive.namelist())
        if "header.npy" not in unread:
            raise ValueError("it has no lrcore header")
        check_sizes(archive, f"loading {file.name}")

        def array(key: str) -> np.ndarray:
            unread.remove(f"{key}.npy")  # one array used many times could outgrow the size checked
            with archive.open(f"{key}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        def decode(node: Any) -> Any:
            if isinstance(node, list):
                return list(map(decode, node))
            if not isinstance(node, dict):
                return node
            ((kind, content),) = node.items()
            if kind == "array":
                return np.require(array(content), requirements="C")
            if kind == "seconds":
                return timedelta(seconds=content)
            if kind == "objects":
                return np.array(content, object)
            if kind == "estimator":
                fields = (decode(content[field]) for field in _FIELDS)
                return build(Record(content["class"], *fields), header["format_version"])
            parts = {name: decode(part) for name, part in content.items()}
            if kind == "csr":
                shape = tuple(parts["shape"])
                return as_csr(wrap(parts["data"], parts["indices"], parts["indptr"], shape))
            return IdIndex.from_arrays(parts) if kind == "ids" else parts

        header = json.loads(array("header").tobytes())
        if header["format"] != "lrcore":
            raise ValueError("it has no lrcore header")
        if header["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {header['format_version']!r} and this lrcore reads up to "
                f"{FORMAT_VERSION}; upgrade lrcore to open a newer file"
            )
        return decode({"estimator": header["model"]})
