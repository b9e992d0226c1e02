"""Bad or oversized requests get an error that names the cause."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from lrcore._ops.csr import from_pairs
from lrcore._ops.products import multiply, pair_products
from tests.catalogue import ESTIMATORS, FEATURE_ESTIMATORS, answers, example_data, fit, small

every = pytest.mark.parametrize("cls", ESTIMATORS)
features = pytest.mark.parametrize("cls", FEATURE_ESTIMATORS)


@every
def test_each_impossible_parameter_is_named(cls):
    data = example_data(cls)
    for name in cls().get_params():
        for value in ("nonsense", float("nan")):
            with pytest.raises(ValueError, match=name):
                fit(small(cls, **{name: value}), data)


@features
def test_bad_matrices_are_refused_and_leave_the_model_as_it_was(cls):
    X = example_data(cls)
    model = fit(small(cls), X)
    before = answers(model, X)
    bad = {"infinity": np.where(X > 3, np.inf, X), "0 sample": X[:0], "2D": X[0], "Complex": X + 1j}
    if not get_tags(model).input_tags.allow_nan:
        bad["NaN"] = np.where(X > 3, np.nan, X)
    for cause, matrix in bad.items():
        for call in (fit, answers):
            with pytest.raises(ValueError, match=cause):
                call(model, matrix)
    with pytest.raises(ValueError, match="features"):
        answers(model, X[:, 1:])
    assert_array_equal(answers(model, X), before)


@features
@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "X",
    [
        np.zeros((30, 4)),
        np.ones((30, 4)),
        np.tile(np.eye(3), (20, 1)),
        np.arange(30.0)[:, None],
        np.eye(3),
    ],
    ids=["zeros", "constant", "three points", "one column", "three rows"],
)
def test_degenerate_matrices_give_finite_results_by_default(cls, X):
    assert np.isfinite(answers(fit(cls(), X), X)).all()


@features
def test_a_size_too_large_for_the_data_is_clamped_with_a_warning(cls):
    X = example_data(cls, 40)
    for name in {"n_components", "n_neighbors"} & cls().get_params().keys():
        model = small(cls, **{name: 10**9})
        if name == "n_neighbors" and getattr(model, "graph_weight", None) == 0:
            model.set_params(graph_weight=1)
        with pytest.warns(UserWarning, match=name):
            assert np.isfinite(answers(fit(model, X), X)).all()


@every
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_huge_rank_is_clamped_or_refused_with_its_size(cls):
    data = example_data(cls, 60)
    for name in {"n_components", "n_neighbors"} & cls().get_params().keys():
        try:
            assert np.isfinite(answers(fit(small(cls, **{name: 10**12}), data), data)).all()
        except MemoryError as error:
            assert "GB" in str(error)


@every
def test_a_sparse_matrix_of_impossible_shape_is_refused_with_its_size(cls):
    matrix = sp.coo_array(([1.0], ([0], [0])), shape=(10**12, 10**12))
    with pytest.raises((MemoryError, TypeError), match=r"GB|sparse input is not supported"):
        fit(cls(), matrix)


@pytest.mark.parametrize(
    "cls", [cls for cls in ESTIMATORS if {"max_iter", "tol"} <= cls().get_params().keys()]
)
def test_a_solver_that_stops_short_says_so(cls):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(small(cls, max_iter=1, tol=1e-14), example_data(cls))
    assert model.n_iter_ <= 1
    assert any(warning.category is ConvergenceWarning for warning in caught)


def test_offsets_past_32_bits(tmp_path):
    # A sparse file: only the pages that are touched exist.
    tall = np.memmap(tmp_path / "tall", np.float32, "w+", shape=(2**25 + 1, 64))
    tall[-1] = 1
    last = np.array([len(tall) - 1])
    picker = from_pairs(last * 0, last, np.ones(1, np.float32), (1, len(tall)))
    assert multiply(picker, tall).sum() == pair_products(last, last, tall, tall)[0] == 64
