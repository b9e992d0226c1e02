"""What the decompositions X ≈ transform(X) @ components_ share."""

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._linalg.blocks import Blocks
from .._ops.devices import beside
from .._ops.products import multiply
from .estimator import Estimator, using
from .matrix import TRANSFORMER_STATE, MatrixLike, as_features, clamp, preserving_floats


class Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Approximates the rows by combinations of the rows of `components_`."""

    _n_features_out = property(lambda self: self.n_components_)
    _state = TRANSFORMER_STATE | {"components_": "float[rank, features]"}
    _docs = {
        "inverse_transform": """
            Parameters
            ----------
            X : array-like of shape (n_samples, n_components)
                Rows as `transform` returns them.

            Returns
            -------
            ndarray of shape (n_samples, n_features)
                Their approximation in the original columns.
            """,
    }
    n_components: int
    components_: np.ndarray

    def _fit_rank(self, X: Blocks) -> int:
        reason = f"{X.shape[0]} rows of {X.shape[1]} features"
        self.n_components_ = clamp("n_components", self.n_components, min(X.shape), reason)
        return self.n_components_

    @using
    def inverse_transform(self, X: MatrixLike) -> np.ndarray:
        """The rows that the output of `transform` stands for.

        $inverse_transform
        """
        X = as_features(X, device=self.device)
        if X.shape[1] != self.n_components_:
            raise ValueError(f"X has {X.shape[1]} columns; expected {self.n_components_}")
        return multiply(X, beside(X, self.components_))

    def __sklearn_tags__(self) -> Tags:
        return preserving_floats(super().__sklearn_tags__())
