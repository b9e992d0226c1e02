"""The base of estimators that take a feature matrix, and the one check of such a matrix."""

import functools
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, validate_data

from ._base import Estimator
from ._progress import warn
from .data.floats import compute_dtype, require_finite
from .data.sparse import as_csr
from .solvers.blocks import on_cluster
from .solvers.products import row_major

Finite = bool | Literal["allow-nan"]


def as_features(
    X: Any,
    *,
    dtype: Any = None,
    sparse: bool = True,
    finite: Finite = True,
    cast: bool = True,
    partitioned: bool = False,
) -> Any:
    """`X` as a row-major float array or a clean CSR array, copied only where it must be.

    `cast=False` leaves a dense array's dtype and layout alone, for a caller that converts it
    block by block. `finite=False` skips that pass over the data, for a caller that checks it.
    With `partitioned`, a Dask array stays on its workers.
    """
    if partitioned and on_cluster(X):
        from .distributed.collections import partition_array

        check = functools.partial(as_features, dtype=dtype, sparse=sparse, finite=finite, cast=cast)
        return partition_array(X, check)
    if sp.issparse(X):
        if not sparse:
            raise TypeError("sparse input is not supported here; pass X.toarray()")
        X = as_csr(X, dtype or compute_dtype(X.dtype))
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


def clamp(name: str, value: int, most: int, reason: str) -> int:
    """`value`, or with a warning `most`, where the data is too small for it."""
    if value > most:
        warn(f"{name}={value} is too large for {reason}; using {most}")
    return int(min(value, most))


class FeatureEstimator(Estimator):
    """An estimator whose samples are the rows of a matrix."""

    _state = {"n_features_in_": "size:features", "feature_names_in_": "text[features]?"}
    _accepts_sparse = True
    _accepts_nan = False
    n_features_in_: int

    def _validate(self, X: Any, *, reset: bool, **options: Any) -> Any:
        """`as_features(X)`, whose width and column names are recorded (`reset`) or compared."""
        options.setdefault("finite", "allow-nan" if self._accepts_nan else True)
        options.setdefault("partitioned", self._accepts_dask)
        if not reset and hasattr(X, "columns") and np.ndim(X) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)  # names explain more
            return as_features(X, sparse=self._accepts_sparse, **options)
        matrix = as_features(X, sparse=self._accepts_sparse, **options)
        if reset or hasattr(self, "feature_names_in_") or matrix.shape[1] != self.n_features_in_:
            validate_data(
                self, X if hasattr(X, "columns") else matrix, reset=reset, skip_check_array=True
            )
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        tags.input_tags.allow_nan = self._accepts_nan
        return tags


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, FeatureEstimator):
    """Maps rows to `n_components_` new features."""

    _state = {"n_components_": "size:rank"}
    n_components_: int

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
