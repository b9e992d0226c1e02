"""The notation in which an estimator declares its fitted state, and the check of a value.

    real   integer   text   json        a Python scalar, or anything that JSON holds
    size:rank                           an integer that sets the length named `rank`
    float[rank, features]               an array; also float32, float64, integer, bool, text
    index:items[users, 10]              an integer array with values in [0, items)
    csr[users, items]   ids[users]      a sparse matrix (csr32: of float32); an IdIndex
    matrix[rows, features]              a float array or a sparse matrix
    estimator                           another fitted lrcore estimator

A name stands for the same length wherever it occurs in one estimator, and `*` for any length.
A final `?` lets the attribute be None or absent.
"""

import re
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from ..data.ids import IdIndex

_ENTRY = re.compile(r"(\w+)(?::(\w+))?(?:\[(.*)\])?(\?)?")
_SCALARS: dict[str, Any] = {
    "real": float | int | np.floating | np.integer,
    "integer": int | np.integer,
    "size": int | np.integer,
    "text": str,
    "json": dict | list | tuple | str | int | float,
    "estimator": BaseEstimator,
}
_DTYPES = {
    "float": "fd",
    "matrix": "fd",
    "csr": "fd",
    "csr32": "f",
    "float32": "f",
    "float64": "d",
    "integer": np.typecodes["AllInteger"],
    "index": np.typecodes["AllInteger"],
    "bool": "?",
    "text": "UO",
}


def parse_entry(entry: str) -> tuple[str, str, list[str] | None, bool]:
    """An entry's kind, its label (or ""), the names of its axes, and whether it is optional."""
    parsed = _ENTRY.fullmatch(entry)
    assert parsed, entry
    kind, label, axes, optional = parsed.groups()
    return kind, label or "", axes.replace(" ", "").split(",") if axes else None, bool(optional)


def _shape_of(kind: str, value: Any) -> tuple[int, ...] | None:
    """The shape of `value`, or None if it is not of that kind."""
    if kind == "ids":
        return (len(value),) if isinstance(value, IdIndex) else None
    dense = isinstance(value, np.ndarray) and not kind.startswith("csr")
    sparse = sp.issparse(value) and kind in ("csr", "csr32", "matrix")
    return value.shape if (dense or sparse) and value.dtype.char in _DTYPES[kind] else None


def check_state(schema: dict[str, str], state: dict[str, Any]) -> None:
    """Raise ValueError unless `state` has exactly the attributes, types and shapes of `schema`."""
    if unknown := sorted(state.keys() - schema.keys()):
        raise ValueError(f"unexpected attributes {unknown}")
    lengths: dict[str, int] = {}
    bounded = []

    def fits(axis: str, length: int) -> bool:
        return axis == "*" or length == (
            int(axis) if axis.isdigit() else lengths.setdefault(axis, length)
        )

    for name, entry in schema.items():
        kind, label, axes, optional = parse_entry(entry)
        value = state.get(name)
        if value is None:
            valid = optional
        elif axes is None:
            valid = isinstance(value, _SCALARS[kind]) and (kind != "size" or fits(label, value))
        else:
            shape = _shape_of(kind, value)
            valid = shape is not None and len(shape) == len(axes) and all(map(fits, axes, shape))
            if kind == "index":
                bounded.append((name, value, label))
        if not valid:
            raise ValueError(f"{name} is not {entry}")
    for name, indices, label in bounded:
        if indices.size and not 0 <= indices.min() <= indices.max() < lengths[label]:
            raise ValueError(f"{name} points outside its {lengths[label]} {label}")
