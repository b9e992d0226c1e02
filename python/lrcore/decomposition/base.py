"""What the decompositions X ≈ transform(X) @ components_ share."""

import math
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._linalg.blocks import collect_blocks, map_blocks
from .._linalg.moments import Moments, column_moments
from .._ops.floats import require_finite
from .._ops.products import multiply
from ..base.estimator import Estimator, using
from ..base.matrix import TRANSFORMER_STATE, as_features, clamp, preserving_floats


def checked_moments(X: Any, *, squared: bool = False) -> Moments:
    """The column moments, whose pass over the data also shows that it is finite.

    The norm of `X`, or if `squared` its square, must be finite in its dtype too.
    """
    moments = column_moments(X)
    with np.errstate(over="ignore"):
        energy = moments.mean_square * X.shape[0]
    if not (energy if squared else math.sqrt(energy)) < float(np.finfo(X.dtype).max):
        collect_blocks(require_finite, X)
        raise ValueError(f"the norm of X overflows {X.dtype}; rescale it")
    return moments


def has_settled(
    losses: list[float], tol: float, energy: float, eps: float, window: int = 1
) -> bool:
    """Whether the last `window` iterations each gained, on average, less than `tol` of the loss.

    A loss is a difference from the data's `energy`, and so is known only to a share `eps` of that.
    """
    if len(losses) <= window:
        return False
    noise = max(eps, 1e-10) * energy / 10
    # On sparse data most of the loss is beyond any small model, and would hide the progress.
    scale = min(losses[-1], abs(energy / 2 - losses[-1]))
    # A loss that tends to zero falls by the same share for ever.
    scale = max(scale, 1e-5 * energy)
    return losses[-1 - window] - losses[-1] <= window * tol * scale + noise


class Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Approximates the rows by combinations of the rows of `components_`."""

    _n_features_out = property(lambda self: self.n_components_)
    _state = TRANSFORMER_STATE | {"components_": "float[rank, features]"}
    n_components: int
    components_: np.ndarray

    def _fit_rank(self, X: Any) -> int:
        reason = f"{X.shape[0]} rows of {X.shape[1]} features"
        self.n_components_ = clamp("n_components", self.n_components, min(X.shape), reason)
        return self.n_components_

    @using
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that the n × `n_components_` array `X` stands for."""
        X = as_features(X)
        if X.shape[1] != self.n_components_:
            raise ValueError(f"X has {X.shape[1]} columns; expected {self.n_components_}")
        return map_blocks(multiply, X, self.components_)

    def __sklearn_tags__(self) -> Tags:
        return preserving_floats(super().__sklearn_tags__())
