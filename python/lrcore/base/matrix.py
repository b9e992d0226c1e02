"""What estimators that take a feature matrix share: above all, the one check of such a matrix."""

from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from .._linalg.blocks import Blocks
from .._linalg.streamed import Streamed, placed
from .._ops.csr import as_csr
from .._ops.devices import HOST, device_of, from_tensor, is_tensor
from .._ops.floats import compute_dtype, require_finite
from .._ops.products import row_major
from .._runtime.progress import warn
from ..data.ratings import without_padding
from ..data.tables.frames import is_frame, numbers_of, without_bookkeeping
from ..distributed.inputs import checked_blocks, column_header, computed
from .estimator import Estimator

Finite = bool | Literal["allow-nan"]
# An array, nested lists, a sparse matrix, a dataframe or a Dask collection: they share no type.
MatrixLike: TypeAlias = Any
# What `checked_matrix` records.
MATRIX_STATE = {"n_features_in_": "size:features", "feature_names_in_": "text[features]?"}
TRANSFORMER_STATE = MATRIX_STATE | {"n_components_": "size:rank"}


def as_features(
    X: MatrixLike,
    *,
    dtype: DTypeLike | None = None,
    sparse: bool = True,
    finite: Finite = True,
    cast: bool = True,
    partitioned: bool = False,
    device: str = HOST,
) -> Blocks:
    """`X` as a row-major float array or a clean CSR array, copied only where it must be.

    `cast=False` leaves a dense array's dtype and layout alone, for a caller that converts it
    block by block. `finite=False` skips that pass over the data, for a caller that checks it.
    With `partitioned`, a Dask array stays on its workers, and rows too many for `device` stream to
    it. An index that was stored among a dataframe's columns is no feature.
    """
    if is_tensor(X):
        X = from_tensor(X, device)
    if device != HOST or device_of(X) != HOST:
        return _on_device(X, device, partitioned, dtype, sparse, finite, cast)
    if type(X) is not np.ndarray:
        if partitioned:
            check = partial(as_features, dtype=dtype, sparse=sparse, finite=finite, cast=cast)
            return checked_blocks(X, check)
        X = without_bookkeeping(computed(X))
        X = numbers_of(X) if is_frame(X) else X
    if sp.issparse(X):
        if not sparse:
            raise TypeError("sparse input is not supported here; pass X.toarray()")
        X = as_csr(without_padding(X), dtype or compute_dtype(X.dtype))
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(compute_dtype(X.dtype)), np.nan)
    # scikit-learn's check takes longer than the transform of a row, and a plain matrix passes it.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if not sp.issparse(X) and (cast or X.dtype.kind not in "biuf"):
        X = row_major(X, dtype or compute_dtype(X.dtype))
    if finite:
        require_finite(X, allow_nan=finite == "allow-nan")
    return X


def _on_device(
    X: MatrixLike,
    device: str,
    partitioned: bool,
    dtype: DTypeLike | None,
    sparse: bool,
    finite: Finite,
    cast: bool,
) -> Blocks:
    """The passes over the values, to convert and to check them, are made after the move."""
    check = partial(as_features, dtype=dtype, sparse=sparse)
    if device_of(X) == HOST:
        X = placed(check(X, finite=False, cast=False, partitioned=partitioned), device, partitioned)
    if isinstance(X, Streamed):
        return X.scatter([check(block, finite=finite, cast=cast) for block in X.blocks])
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"expected a 2-D matrix with rows and columns; got shape {X.shape}")
    if cast and not sp.issparse(X):
        X = row_major(X, dtype or compute_dtype(X.dtype))
    if finite:
        require_finite(X, allow_nan=finite == "allow-nan")
    return X


def preserving_floats(tags: Tags) -> Tags:
    """The tags of a transformer that answers float32 with float32."""
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags


def clamp(name: str, value: int, most: int, reason: str) -> int:
    """`value`, or with a warning `most`, where the data is too small for it."""
    if value > most:
        warn(f"{name}={value} is too large for {reason}; using {most}")
    return int(min(value, most))


def checked_matrix(model: Estimator, X: MatrixLike, *, reset: bool, **options: Any) -> Blocks:
    """`as_features(X)`, whose width and column names `model` records (`reset`) or compares."""
    options.setdefault("finite", "allow-nan" if model._accepts_nan else True)
    options.setdefault("partitioned", model._accepts_dask)
    options.setdefault("device", model.device)
    X = X if type(X) is np.ndarray else without_bookkeeping(X)
    if not reset and hasattr(X, "columns") and np.ndim(X) == 2:
        # The names explain a mismatch better than the width does.
        validate_data(model, column_header(X), reset=False, skip_check_array=True)
        return as_features(X, sparse=model._accepts_sparse, **options)
    matrix = as_features(X, sparse=model._accepts_sparse, **options)
    if reset or hasattr(model, "feature_names_in_") or matrix.shape[1] != model.n_features_in_:
        named = column_header(X) if hasattr(X, "columns") else matrix
        validate_data(model, named, reset=reset, skip_check_array=True)
    return matrix
