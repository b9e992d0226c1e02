import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import lrcore
from bench import data
from lrcore import MatrixCompletion
from lrcore._ops.mixture import Mixture, mixture_expectations
from lrcore._runtime.threads import threads
from lrcore._solvers.imputation.conditioning import NARROW, expected_rows
from lrcore.datasets import make_low_rank
from tests.reference import completion as reference

pytestmark = pytest.mark.filterwarnings("ignore:wholly missing rows")


def with_holes(whole, share=0.2):
    return np.where(np.random.default_rng(0).random(whole.shape) < share, np.nan, whole)


def error(filled, whole, X):
    """The RMSE on the missing cells, in each column's standard deviations."""
    return np.sqrt(np.square((filled - whole) / (whole.std(axis=0) + 1e-9))[np.isnan(X)].mean())


def random_mixture(rng, count, size):
    roots = rng.normal(size=(count, size, 2 * size + 2))
    covariances = roots @ roots.mT / size
    weights, means = rng.uniform(0.1, 1, count), rng.normal(0, 0.5, (count, size))
    offsets = np.log(weights) - np.linalg.slogdet(covariances)[1] / 2
    return Mixture(offsets, means, np.linalg.inv(covariances)), (weights, means, covariances)


@pytest.mark.kernels
@settings(max_examples=25)
@given(st.integers(1, 140), st.integers(1, 36), st.integers(1, 9), st.sampled_from([0, 0.3, 0.95]))
def test_the_expectation_step_matches_its_formulas(n_rows, size, count, share):
    rng = np.random.default_rng(n_rows)
    mixture, plain = random_mixture(rng, count, size)
    rows = with_holes(rng.normal(size=(n_rows, size)), share)
    with threads(2):
        actual = mixture_expectations(rows, mixture, moments=True)
        assert_array_equal(mixture_expectations(rows, mixture, moments=False)[0], actual[0])
    for ours, expected in zip(actual, reference.mixture_expectations(rows, *plain), strict=True):
        assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.kernels
def test_wide_rows_get_their_expected_values():
    rng = np.random.default_rng(0)
    mixture, plain = random_mixture(rng, 1, 2 * NARROW)
    rows = with_holes(rng.normal(size=(11, 2 * NARROW)), 0.4)
    rows[0], rows[1, 8:], rows[3] = np.nan, np.nan, 1
    expected = reference.mixture_expectations(rows, *plain)[0]
    filled = expected_rows(rows, mixture)
    assert_allclose(filled[3:], expected[3:], atol=1e-9)
    assert_allclose(filled[:3], expected[:3], atol=5e-3)


@pytest.mark.parametrize("size", [20, NARROW + 12])
def test_new_rows_of_a_gaussian_are_filled_nearly_as_well_as_by_the_true_one(size):
    rng = np.random.default_rng(0)
    covariance = 0.8 ** abs(np.subtract.outer(np.arange(size), np.arange(size)))
    whole = rng.multivariate_normal(np.zeros(size), covariance, 2100)
    X, new = with_holes(whole), slice(2000, None)
    model = MatrixCompletion().fit(X[:2000])
    best = reference.mixture_expectations(X[new], np.ones(1), [np.zeros(size)], [covariance])[0]
    assert model.method_ == "gaussian"
    ours, least = (error(filled, whole[new], X[new]) for filled in (model.transform(X[new]), best))
    assert ours < 1.06 * least


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_it_beats_scikit_learns_imputers(load):
    whole = load().data[:600, -30:]
    whole = whole / (whole.std(axis=0) + 1e-9)
    X = with_holes(whole)
    imputers = (MatrixCompletion(), KNNImputer(), IterativeImputer(max_iter=5))
    ours, *theirs = (error(imputer.fit_transform(X), whole, X) for imputer in imputers)
    assert ours < min(theirs)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_california_housing_is_filled_well_within_range_and_with_its_text():
    whole = pd.read_csv(data.path("california/housing.csv.xz")).dropna()
    gaps = np.random.default_rng(0).random(whole.shape) < 0.2
    filled = MatrixCompletion().fit_transform(whole.mask(gaps))
    assert filled.dtypes.equals(whole.dtypes) and not filled.isna().any(axis=None)
    assert (filled.ocean_proximity == whole.ocean_proximity)[gaps[:, -1]].mean() > 0.75
    ours, truth, X = (each.iloc[:, :-1].to_numpy() for each in (filled, whole, whole.mask(gaps)))
    assert (truth.min(axis=0) <= ours).all() and (ours <= truth.max(axis=0)).all()
    assert error(ours, truth, X) < 0.95 * error(IterativeImputer().fit_transform(X), truth, X)


def test_held_out_cells_choose_the_low_rank_fit_for_a_low_rank_matrix():
    observed, whole = make_low_rank(150, 140, 3, missing=0.6)
    model = MatrixCompletion()
    assert error(model.fit_transform(observed), whole, observed) < 0.01
    assert model.method_ == "low-rank"
    assert MatrixCompletion(method="gaussian").fit(observed).method_ == "gaussian"


def test_a_tall_low_rank_table_is_recovered_beyond_its_observed_range():
    observed, whole = make_low_rank(400, 20, 3, missing=0.3)
    assert (whole > np.nanmax(observed, axis=0) + 0.01).any()
    assert_allclose(MatrixCompletion().fit_transform(observed), whole, atol=1e-3)


@pytest.mark.parametrize("method", ["gaussian", "low-rank"])
def test_fills_stay_within_each_columns_range(method):
    X = with_holes(load_digits().data[:300])
    filled = MatrixCompletion(method=method).fit_transform(X)
    assert (np.nanmin(X, axis=0) <= filled).all() and (filled <= np.nanmax(X, axis=0)).all()


@pytest.mark.parametrize("method", ["gaussian", "low-rank"])
@pytest.mark.parametrize("wild", [1e6, -9999])
def test_wild_cells_are_kept_and_do_no_harm(method, wild):
    whole = load_wine().data[:, :4]
    X, model = with_holes(whole), MatrixCompletion(method=method)
    clean = error(model.fit_transform(X), whole, X)
    X[[3, 50, 90], [0, 0, 2]] = wild
    filled = model.fit_transform(X)
    assert filled[3, 0] == wild
    assert error(filled, whole, X) < 1.05 * clean


def test_fills_pass_an_extreme_beyond_which_every_cell_is_missing():
    whole = load_breast_cancer().data[:, :10]
    X = whole.copy()
    X[whole[:, 0] > 14, 2] = np.nan  # the perimeters of the larger radii
    assert error(MatrixCompletion().fit_transform(X), whole, X) < 0.3


def test_a_heavy_tail_is_not_wild():
    rng = np.random.default_rng(0)
    whole = np.exp(2 * rng.normal(size=(3000, 1))) * rng.uniform(0.99, 1.01, (3000, 3))
    X, large = whole.copy(), np.argsort(whole[:, 0])[-3]
    X[large, 0] = np.nan
    assert MatrixCompletion().fit_transform(X)[large, 0] == pytest.approx(whole[large, 0], rel=0.1)


def test_a_column_that_few_of_many_rows_have_is_learned():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(60_000, 1)) + rng.normal(0, 0.1, (60_000, 3))
    X = whole.copy()
    X[60:, 0] = np.nan
    assert error(MatrixCompletion().fit_transform(X), whole, X) < 0.3


def test_the_factors_and_entries_give_the_filled_table():
    X, model = with_holes(load_wine().data), MatrixCompletion()
    filled = model.fit_transform(X)
    assert model.method_ == "gaussian"
    assert_array_equal(model.transform(X), filled)
    assert_allclose(
        model.U_ * model.singular_values_ @ model.Vt_ * model.scale_ + model.mean_, filled
    )
    assert_allclose(model.U_.T @ model.U_, np.eye(13), atol=1e-9)
    assert_allclose(model.entries(*np.indices(X.shape)), filled)


def people():
    """A table of every kind of column, all of which follow from `size`; and the same with gaps."""
    rng = np.random.default_rng(0)
    size = rng.uniform(0, 3, 400)
    columns = {
        "size": size,
        "kind": pd.Categorical.from_codes(size.astype(int), ["small", "medium", "large"]),
        "shade": np.where(size + rng.normal(0, 0.1, 400) > 1, "dark", "light"),
        "visits": pd.array(np.rint(10 * size + rng.normal(size=400)).astype(int), "Int64"),
        "member": pd.array(size > 2, "boolean"),
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.rint(100 * size), "D"),
        "name": [f"person {i}" for i in range(400)],
    }
    whole = pd.DataFrame(columns).rename(index="row {}".format)
    return whole, whole.mask(rng.random(whole.shape) < 0.15)


def test_a_frame_comes_back_as_a_frame_with_its_categories_filled(tmp_path):
    whole, X = people()
    MatrixCompletion().fit(X[:300]).save(tmp_path / "model")
    filled = lrcore.load(tmp_path / "model").transform(X)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X)
    for name in ("kind", "shade", "member"):
        assert (filled[name] == whole[name])[X[name].isna()].mean() > 0.85
    assert (filled.visits - whole.visits).abs()[X.visits.isna()].mean() < 2
    assert (filled.since - whole.since).abs()[X.since.isna()].mean() < pd.Timedelta(days=10)


def test_polars_gets_what_pandas_gets():
    X = people()[1].reset_index(drop=True)[["size", "shade", "visits"]]
    filled = MatrixCompletion().fit_transform(pl.from_pandas(X))
    assert filled.equals(pl.from_pandas(MatrixCompletion().fit_transform(X)))


def test_a_model_fitted_on_an_array_fills_a_frame():
    X = with_holes(load_wine().data)
    model = MatrixCompletion().fit(X)
    assert model.transform(pd.DataFrame(X)).equals(pd.DataFrame(model.transform(X)))


def test_a_category_without_any_level_stays_empty():
    X = pd.DataFrame({"size": [1, 3, np.nan], "kind": pd.Categorical([None] * 3, ["small"])})
    with pytest.warns(UserWarning, match="wholly missing columns"):
        filled = MatrixCompletion().fit_transform(X)
    assert filled["size"][2] == pytest.approx(2) and filled.kind.isna().all()


def test_an_unknown_level_is_kept():
    X = people()[1][["size", "shade", "visits"]]
    new = pd.DataFrame({"size": [2.0], "shade": ["purple"], "visits": [np.nan]})
    filled = MatrixCompletion().fit(X).transform(new)
    assert filled.shade[0] == "purple" and abs(filled.visits[0] - 20) <= 2


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_bad_requests_name_their_cause():
    frame, numbers = people()[1][["size", "shade"]], with_holes(load_wine().data[:, :2], 0.02)
    with pytest.raises(ValueError, match="must be one"):
        MatrixCompletion().fit(frame).transform(numbers)
    with pytest.raises(ValueError, match="fitted on numbers"):
        MatrixCompletion().fit(numbers).transform(frame)
    with pytest.raises(ValueError, match="column 0 overflows"):
        MatrixCompletion().fit(numbers * 1e300)
    with pytest.raises(ValueError, match="neither an alpha"):
        MatrixCompletion(1, method="gaussian").fit(numbers)
