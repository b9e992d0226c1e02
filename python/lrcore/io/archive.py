"""Writes and reads the .npz. Its `header` is JSON in which each array is replaced by its key."""

import json
import os
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import lrcore

from .._linalg.blocks import whole
from .._ops.csr import as_csr, wrap
from ..base.estimator import Estimator
from ..data.ids import IdIndex
from .npz import check_sizes
from .output import atomic_output
from .schema import check_state

FORMAT_VERSION = 2


def _encode(value: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(part, f"{key}.{name}", arrays) for name, part in values.items()}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Estimator):
        return {"estimator": _encode_estimator(value, key, arrays)}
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


def _encode_estimator(model: Estimator, key: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    name = type(model).__name__
    if getattr(lrcore, name, None) is not type(model):
        raise ValueError(f"cannot save {name}: only lrcore's own classes can be loaded; use pickle")
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    state = {name: whole(value) for name, value in vars(model).items() if name in model._state}
    fields = {
        "parameters": parameters,
        "state": state,
        "output": vars(model).get("_sklearn_output_config", {}).get("transform"),
    }
    encoded = {field: _encode(value, f"{key}.{field}", arrays) for field, value in fields.items()}
    check_state(model._state, state)
    return {"class": name, **encoded}


def _decode(node: Any, arrays: Any) -> Any:
    if isinstance(node, list):
        return [_decode(part, arrays) for part in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "array":
        return np.require(arrays[content], requirements="C")
    if kind == "objects":
        return np.array(content, object)
    if kind == "estimator":
        return _decode_estimator(content, arrays)
    parts = {name: _decode(part, arrays) for name, part in content.items()}
    if kind == "csr":
        return as_csr(wrap(parts["data"], parts["indices"], parts["indptr"], tuple(parts["shape"])))
    return IdIndex.from_arrays(parts) if kind == "ids" else parts


def _decode_estimator(node: dict[str, Any], arrays: Any) -> Estimator:
    cls = getattr(lrcore, node["class"]) if node["class"] in dir(lrcore) else None
    if not (isinstance(cls, type) and issubclass(cls, Estimator)):
        raise ValueError(f"{node['class']!r} is not an estimator of this version of lrcore")
    parameters, state = (_decode(node[field], arrays) for field in ("parameters", "state"))
    if arrays.version == 1:
        cls._from_format_1(parameters, state)
    model = cls(**parameters)
    model._check_parameters()
    check_state(cls._state, state)
    model.__dict__ = vars(model) | state | {"_derived": {}}
    return model.set_output(transform=node["output"]) if node["output"] else model


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Any] = {}
    header = {
        "format": "lrcore",
        "format_version": FORMAT_VERSION,
        "written_by": version("lrcore"),
        "model": _encode_estimator(model, "model", arrays),
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


class _Members:
    """The arrays of an archive; each can be read once."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.version = archive, FORMAT_VERSION
        self.unread = set(archive.namelist())

    def __getitem__(self, key: str) -> np.ndarray:
        name = f"{key}.npy"
        self.unread.remove(name)  # one array used many times could outgrow the size checked
        with self.archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)


def _read(file: Any, path: object) -> Estimator:
    with zipfile.ZipFile(file) as archive:
        if "header.npy" not in archive.namelist():
            raise ValueError("it has no lrcore header")
        check_sizes(archive, f"loading {path}")
        arrays = _Members(archive)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != "lrcore":
            raise ValueError("it has no lrcore header")
        if header["format_version"] not in (1, FORMAT_VERSION):
            raise ValueError(
                f"it has format version {header['format_version']!r} and this lrcore reads "
                f"{FORMAT_VERSION}; upgrade lrcore to open a newer file"
            )
        arrays.version = header["format_version"]
        return _decode_estimator(header["model"], arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code is run, and every array is checked.

    Raises ValueError for a truncated, foreign or newer file.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(file, path)
        except MemoryError:
            raise
        except ValueError as error:
            raise ValueError(f"cannot load {path} as an lrcore model: {error}") from error
        except Exception as error:  # damage surfaces as whatever zipfile or NumPy first trips on
            raise ValueError(
                f"cannot load {path}: it is truncated, damaged or not an lrcore model ({error!r})"
            ) from error
