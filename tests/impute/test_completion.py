import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine
from sklearn.impute import SimpleImputer

from lrcore import MatrixCompletion
from lrcore.datasets import make_low_rank
from tests.reference import completion as reference

NOISY, WHOLE = make_low_rank(120, 30, 3, missing=0.3, noise=0.1)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def as_sparse(matrix):
    cells = np.nonzero(~np.isnan(matrix))
    return sp.coo_array((matrix[cells], cells), shape=matrix.shape)


def product(model):
    return model.U_ * model.singular_values_ @ model.Vt_


@pytest.mark.parametrize(("dtype", "most"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_exact_recovery_from_six_observations_per_degree_of_freedom(dtype, most):
    observed, whole = make_low_rank(450, 400, 5, missing=1 - 6 * 5 * 795 / 400**2)
    observed = observed.astype(dtype)
    model = MatrixCompletion(alpha=0, standardize=False, tol=1e-7).fit(as_sparse(observed[:400]))
    assert model.U_.dtype == model.singular_values_.dtype == model.Vt_.dtype == dtype
    assert relative_error(product(model), whole[:400]) < most
    assert model.rank_ == 5
    assert_allclose(model.U_.T @ model.U_, np.eye(5), atol=1e-5)
    assert_allclose(model.Vt_ @ model.Vt_.T, np.eye(5), atol=1e-5)
    assert relative_error(model.transform(observed[400:]), whole[400:]) < most


def test_a_given_alpha_matches_numpy_on_standardised_columns():
    X = NOISY * np.geomspace(1e-3, 1e3, 30) + np.arange(30)
    mean, scale = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
    expected = reference.penalised((X - mean) / scale, 2, steps=300)[0]
    model = MatrixCompletion(alpha=2, tol=1e-7).fit(X)
    assert_allclose(product(model), expected, atol=1e-5)
    missing = np.isnan(X)
    assert_allclose(((model.transform(X) - mean) / scale)[missing], expected[missing], atol=1e-4)
    cells = np.indices(X.shape)
    assert_allclose((model.entries(*cells) - mean) / scale, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_observed_cells_come_back_unchanged_and_new_rows_are_filled(dtype):
    X = NOISY.astype(dtype)
    filled = MatrixCompletion().fit(X[:90]).transform(X)
    missing = np.isnan(X)
    assert filled.dtype == dtype
    assert_array_equal(filled[~missing], X[~missing])
    assert relative_error(filled[90:][missing[90:]], WHOLE[90:][missing[90:]]) < 0.1


def test_auto_goes_on_to_a_tiny_alpha_where_there_is_no_noise():
    observed, whole = make_low_rank(150, 100, 4, missing=0.6)
    assert relative_error(MatrixCompletion().fit_transform(observed), whole) < 2e-3


def test_one_outlier_does_not_end_the_search_for_alpha():
    observed, whole = make_low_rank(200, 100, 2, missing=0.5, noise=0.1)
    observed[0, 0] = 400
    filled = MatrixCompletion(standardize=False).fit_transform(observed)
    assert relative_error(filled[1:, 1:], whole[1:, 1:]) < 0.1


def test_stored_entries_are_observed_even_zeros_but_not_nans():
    X = NOISY.copy()
    X[:, 0] = np.where(np.isnan(X[:, 0]), np.nan, 0)
    expected = MatrixCompletion().fit_transform(X)
    every_cell = sp.coo_array((X.ravel(), tuple(np.indices(X.shape).reshape(2, -1))))
    for matrix in (as_sparse(X), every_cell):
        assert_array_equal(MatrixCompletion().fit_transform(matrix), expected)


def test_a_sparse_fit_forms_nothing_dense():
    matrix = sp.eye_array(200_000, format="csr")
    model = MatrixCompletion(alpha=2, standardize=False).fit(matrix)
    assert model.rank_ == 0 and model.entries([5], [7]).tolist() == [0]
    with pytest.raises(MemoryError, match="GB"):
        model.transform(matrix)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_wholly_missing_row_or_column_warns_and_harms_no_other(standardize):
    padded = np.pad(NOISY, ((0, 1), (0, 1)), constant_values=np.nan)
    model = MatrixCompletion(1, standardize, tol=1e-6)
    expected = model.fit_transform(NOISY)
    with pytest.warns(UserWarning, match="wholly missing") as caught:
        filled = model.fit_transform(padded)
    assert len(caught) == 2
    assert_allclose(filled[:-1, :-1], expected, atol=1e-4)
    assert_allclose(filled[:, -1], 0, atol=1e-9)
    assert_allclose(filled[-1, :-1], np.nanmean(NOISY, axis=0) * standardize, atol=1e-9)


def test_a_constant_column_is_filled_with_its_value():
    X = NOISY.copy()
    X[:, 0] = np.where(np.isnan(X[:, 0]), np.nan, 1e6 + 0.1)
    assert_allclose(MatrixCompletion().fit_transform(X)[:, 0], 1e6 + 0.1, rtol=1e-13)


def test_bad_requests_name_their_cause():
    with pytest.raises(ValueError, match="every cell"):
        MatrixCompletion().fit(np.full((3, 3), np.nan))
    model = MatrixCompletion(alpha=5).fit(NOISY)
    for rows, columns, cause in (
        ([120], [0], "rows"),
        ([0], [-1], "columns"),
        ([0.5], [0], "rows"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.entries(rows, columns)


def test_names_survive():
    frame = pd.DataFrame(NOISY, [f"r{i}" for i in range(120)], [f"c{j}" for j in range(30)])
    filled = MatrixCompletion(alpha=2).set_output(transform="pandas").fit_transform(frame)
    assert filled.index.equals(frame.index) and filled.columns.equals(frame.columns)


@pytest.mark.parametrize("load", [load_digits, load_wine])
def test_it_beats_the_column_means_on_real_tables(load):
    whole = load().data
    X = np.where(np.random.default_rng(0).random(whole.shape) < 0.2, np.nan, whole)
    ours, means = (
        np.linalg.norm((imputer.fit_transform(X) - whole) / (whole.std(axis=0) + 1e-9))
        for imputer in (MatrixCompletion(), SimpleImputer())
    )
    assert ours < 0.85 * means


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("alpha", [20, 0.5], ids=["low rank", "high rank"])
def test_new_rows_are_ridge_regressions_on_the_components(alpha, dtype):
    X = make_low_rank(213, 150, 10, missing=0.1, noise=0.5)[0].astype(dtype)
    model = MatrixCompletion(alpha, standardize=False).fit(X[:200])
    assert (model.rank_ > 120) == (alpha < 1)
    vectors = model.Vt_.T * np.sqrt(model.singular_values_, dtype=float)
    for row, filled in zip(X[200:], model.transform(X[200:]), strict=True):
        seen = ~np.isnan(row)
        normal = vectors[seen].T @ vectors[seen] + alpha * np.eye(model.rank_)
        expected = vectors @ np.linalg.solve(normal, vectors[seen].T @ row[seen])
        assert_allclose(filled[~seen], expected[~seen], atol=1e-3)
