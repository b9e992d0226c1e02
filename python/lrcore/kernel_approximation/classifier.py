"""Kernel classification that needs no tuning."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length

from .._ops.csr import Matrix
from .._runtime.memory import require_memory
from .._runtime.random import Seed
from .._runtime.rules import Rule, one_of, real
from .._solvers.kernel.calibration import Link, fit_link
from .._solvers.kernel.stages import Metric
from ..base.estimator import fitting, using
from ..base.matrix import MatrixLike
from .design import checked_weights, without_copies
from .supervised import KernelModel

_WEIGHT_OF_CLASS = Rule(
    "a dict from classes to weights of at least 0",
    lambda value: isinstance(value, Mapping) and all(map(real(0).accepts, value.values())),
)


class KernelClassifier(ClassifierMixin, KernelModel):
    """Kernel classification on landmarks, with a learned metric and calibrated probabilities.

    It fits each class's indicator as `KernelRegressor` fits a target, and turns the scores into
    probabilities by a link that is fitted on rows that the scores did not see.

    Parameters
    ----------
    $parameters
    class_weight : dict, "balanced" or None
        A factor for the weights of each class's rows. "balanced" gives all classes the same total.
        The probabilities are then those of the weighted classes.
    $random_state
    $n_jobs
    $verbose
    $device

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
        Their number.
    $attributes

    Examples
    --------
    >>> import lrcore
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> lrcore.KernelClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _rules = {"class_weight": one_of("balanced", None) | _WEIGHT_OF_CLASS}
    _state = {
        "_labels": "json",
        "_label_type": "text",
        "n_classes_": "size:classes",
        "_link_weights": "float64[2]",
        "_link_offsets": "float64[classes]",
    }

    def __init__(
        self,
        n_landmarks: int | Literal["auto"] = "auto",
        *,
        kernel: Literal["auto", "laplace", "matern"] = "auto",
        bandwidth: float | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        metric: Metric = "auto",
        class_weight: Mapping[Hashable, float] | Literal["balanced"] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            n_landmarks,
            kernel=kernel,
            bandwidth=bandwidth,
            alpha=alpha,
            metric=metric,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
            device=device,
        )
        self.class_weight = class_weight

    @fitting
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Learn the metric and the kernel, fit the classes, and calibrate their probabilities.

        Parameters
        ----------
        $table
        y : array-like of shape (n_samples,)
            The labels: whole numbers, booleans or text, with none missing.
        $sample_weight

        $returns_self
        """
        rows = self._training_rows(X, y)
        classes, labels = _classes(y)
        check_consistent_length(range(rows.shape[0]), labels)
        self._labels, self._label_type = classes.tolist(), classes.dtype.str
        self.n_classes_ = len(classes)
        rows, labels, weights = without_copies(
            rows, labels, checked_weights(sample_weight, len(labels))
        )
        weights = weights * self._class_weights(np.bincount(labels, weights, len(classes)))[labels]
        if len(np.unique(labels[weights > 0])) < 2:
            raise ValueError(
                "y holds only one class among the rows that have weight; a classifier needs two"
            )
        require_memory(40 * len(labels) * len(classes), f"the targets of {len(classes):,} classes")
        # Of two classes, the second one's indicator says it all.
        targets = labels[:, None] == np.arange(len(classes) == 2, len(classes))
        checked = self._fit_targets(rows, targets, weights, one_scale=True)
        self._link_weights, self._link_offsets = fit_link(
            _per_class(checked.predictions), labels[checked.rows], weights[checked.rows]
        )
        return self

    @using
    def predict(self, X: MatrixLike) -> MatrixLike:
        """The likeliest class of each row.

        Parameters
        ----------
        $table

        Returns
        -------
        array of shape (n_samples,)
            Labels from `classes_`. A Dask array gives a Dask array.
        """
        return self._answers(X, partial(_likeliest, self.classes_, self._link))

    @using
    def predict_proba(self, X: MatrixLike) -> MatrixLike:
        """Each class's probability, calibrated on rows that the fit did not see.

        Parameters
        ----------
        $table

        Returns
        -------
        array of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._answers(X, partial(_probabilities, self._link))

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        self._require_fitted()
        return np.array(self._labels, self._label_type)

    @property
    def _link(self) -> Link:
        return Link(self._link_weights, self._link_offsets)

    def _class_weights(self, totals: np.ndarray) -> np.ndarray:
        if self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, 1)
        given = self.class_weight or {}
        unknown = [label for label in given if label not in self._labels]
        if unknown and any(label not in given for label in self._labels):
            raise ValueError(
                f"class_weight names {unknown!r:.80}, but the classes are {self._labels!r:.80}"
            )
        return np.array([given.get(label, 1.0) for label in self._labels])


def _classes(y: MatrixLike) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's place among them."""
    y = column_or_1d(y, warn=True)
    if y.dtype == object and (gaps := np.flatnonzero(pd.isna(y))).size:
        raise ValueError(f"y has no label in {len(gaps):,} rows; the first is row {gaps[0]}")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def _per_class(scores: np.ndarray) -> np.ndarray:
    return np.c_[1 - scores, scores] if scores.shape[1] == 1 else scores


def _probabilities(link: Link, _: Matrix, scores: np.ndarray) -> np.ndarray:
    return link.probabilities(_per_class(scores))


def _likeliest(classes: np.ndarray, link: Link, points: Matrix, scores: np.ndarray) -> np.ndarray:
    return classes[_probabilities(link, points, scores).argmax(axis=1)]
