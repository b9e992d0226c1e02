"""Between fitted estimators and the records that an archive holds."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import lrcore

from .._linalg.blocks import whole
from ..io.archive import Record, read_archive, write_archive
from ..io.npz import reading_arrays
from .schema import check_state


def _record(model: BaseEstimator) -> Record:
    name = type(model).__name__
    if getattr(lrcore, name, None) is not type(model):
        raise ValueError(f"cannot save {name}: only lrcore's own classes can be loaded; use pickle")
    parameters = model.get_params(deep=False)
    parameters.pop("device", None)  # so that the model opens and runs anywhere
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    state = {name: whole(value) for name, value in vars(model).items() if name in model._state}
    check_state(model._state, state)
    inner = {key: _record(part) for key, part in state.items() if isinstance(part, BaseEstimator)}
    output = vars(model).get("_sklearn_output_config", {}).get("transform")
    return Record(name, parameters, state | inner, output)


def _model(record: Record, format_version: int) -> BaseEstimator:
    name, parameters, state, output = record
    cls: Any = getattr(lrcore, name) if name in dir(lrcore) else None
    if cls is None or not hasattr(cls, "_state"):
        raise ValueError(f"{name!r} is not an estimator of this version of lrcore")
    if format_version == 1:
        cls._from_format_1(parameters, state)
    model = cls(**parameters)
    model._check_parameters()
    check_state(cls._state, state)
    model.__dict__ = vars(model) | state | {"_derived": {}}
    return model.set_output(transform=output) if output else model


def write_model(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    write_archive(_record(model), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code is run, and every array is checked.

    Parameters
    ----------
    path : str or path-like
        A file written by this release of lrcore or by an earlier one.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    ValueError
        If the file is truncated, foreign or newer.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            with reading_arrays("lrcore model"):
                return read_archive(file, _model)
        except ValueError as error:
            raise ValueError(f"cannot load {path} as an lrcore model: {error}") from error
