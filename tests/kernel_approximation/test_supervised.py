import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import lrcore
from lrcore import KernelClassifier, KernelRegressor
from lrcore._solvers.kernel import model as solver
from tests.reference import kernel_ridge as reference

X, Y = make_friedman1(1400, 8, noise=0.5, random_state=0)
TRAIN, TEST = np.s_[:400], np.s_[400:]


def error(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(abs(y - mean) < 1.645 * std, axis=0)


@pytest.fixture(scope="module")
def clean():
    return KernelRegressor().fit(X[TRAIN], Y[TRAIN])


def test_it_beats_trees_and_finds_the_columns(clean):
    trees = HistGradientBoostingRegressor().fit(X[TRAIN], Y[TRAIN])
    assert error(clean.predict(X[TEST]), Y[TEST]) < error(trees.predict(X[TEST]), Y[TEST]) / 2
    assert clean.feature_importances_[5:].sum() < 0.01
    assert clean.feature_importances_.sum() == pytest.approx(1)


def test_intervals_cover_on_average_over_small_tables():
    found = []
    for seed in range(6):
        X, y = make_friedman1(1300, 8, noise=0.5, random_state=seed)
        found.append(coverage(KernelRegressor().fit(X[:300], y[:300]), X[300:], y[300:]))
    assert 0.87 < np.mean(found) < 0.93


def test_given_parameters_give_plain_kernel_ridge_regression():
    rng = np.random.default_rng(0)
    flags, y, weights = rng.integers(2, size=(90, 20)), rng.normal(size=90), rng.uniform(1, 5, 90)
    model = KernelRegressor(kernel="matern", bandwidth=2, alpha=0.3, metric="euclidean")
    model.fit(flags, y, weights)
    points, mean = flags / (2 * np.sqrt(flags.var(axis=0).sum())), np.average(y, weights=weights)
    expected = mean + reference.landmark_fit(points, points, y - mean, weights, 0.3, 1.5)
    assert_allclose(model.predict(flags), expected, atol=1e-8)
    assert (model.alpha_, model.bandwidth_, model.smoothness_) == pytest.approx((0.3, 2, 1.5))


def test_noise_columns_do_not_hide_an_interaction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 32))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + np.cos(X[:, 2] * X[:, 3]) + 0.1 * rng.normal(size=4000)
    model = KernelRegressor(500).fit(X[:3000], y[:3000])
    assert error(model.predict(X[3000:]), y[3000:]) < 0.3
    assert model.feature_importances_[:4].sum() > 0.98


def test_the_metric_of_many_columns_has_low_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5)) @ rng.normal(size=(5, 150)) + rng.normal(size=(600, 150))
    y = np.sin(X[:, :10].mean(axis=1))
    shapes = {"full": (150, 64), "diagonal": (150,)}
    for metric, shape in shapes.items():
        model = KernelRegressor(metric=metric).fit(X[:400], y[:400])
        assert model.metric_.shape == shape
        assert error(model.predict(X[400:]), y[400:]) < 0.6


def test_units_skew_and_wild_cells_do_little_harm(clean):
    dirty, y = X * [1e9, 1e-9, 1, 1, 1, 1, 1, 1] + [0, 0, 1.7e9, 0, 0, 0, 0, 0], Y.copy()
    dirty[:, 6], dirty[3, 3], dirty[9, 7], y[5] = np.exp(9 * X[:, 6]), 1e6, -9999, -9999
    with pytest.warns(UserWarning, match=r"left out 1 of the rows.* row 5"):
        model = KernelRegressor().fit(dirty[TRAIN], y[TRAIN])
    assert error(model.predict(dirty[TEST]), Y[TEST]) < 1.6 * error(clean.predict(X[TEST]), Y[TEST])


@pytest.mark.filterwarnings("error")
def test_a_long_tail_of_targets_is_kept():
    y = np.random.default_rng(0).lognormal(0, 2, 400)
    predicted = KernelRegressor().fit(X[TRAIN], y).predict(X[TEST])
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.2)


def frame_and_target(n):
    rng = np.random.default_rng(0)
    shop, kind, size, day = (
        rng.integers(60, size=n),
        rng.integers(3, size=n),
        rng.random(n),
        rng.integers(999, size=n),
    )
    gaps = rng.random(n) < 0.2
    frame = pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "kind": pd.Categorical.from_codes(kind, ["a", "b", "c"]),
            "size": np.where(gaps, np.nan, size),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
            "id": [f"row {number}" for number in range(n)],
        }
    )
    y = np.sin(shop * 7.0) + (kind == 1) + np.where(gaps, 2, size) + day / 500
    return frame, y + 0.1 * rng.normal(size=n)


def test_a_dataframe_goes_in_as_it_is(tmp_path):
    frame, y = frame_and_target(1500)
    model = KernelRegressor().fit(frame[:1000], y[:1000])
    predicted = model.predict(frame[1000:])
    assert error(predicted, y[1000:]) < 0.22
    assert model.feature_importances_[-1] < 0.01
    model.save(tmp_path / "model.npz")
    loaded = lrcore.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(pl.from_pandas(frame.iloc[1000:, ::-1])), predicted)
    assert np.isfinite(loaded.predict(frame[:1].assign(shop="new", kind=None), True)).all()
    with pytest.raises(ValueError, match="must be a dataframe"):
        model.predict(np.zeros((1, 5)))
    with pytest.raises(ValueError, match=r"missing from X.*day"):
        model.predict(frame.drop(columns="day"))


def test_several_targets_count_alike_whatever_their_units():
    y = np.c_[
        Y, 1e6 * np.sin(6 * X[:, 7]) + 1e5 * np.random.default_rng(0).normal(size=len(X)), 0 * Y
    ]
    model = KernelRegressor().fit(X[:900], y[:900])
    mean, std = model.predict(X[900:], return_std=True)
    assert max(error(mean[:, at], y[900:, at]) for at in (0, 1)) < 0.3
    assert_allclose(coverage(model, X[900:], y[900:])[:2], 0.9, atol=0.05)
    assert not np.c_[mean[:, 2], std[:, 2]].any()


def test_deviations_follow_the_noise_and_grow_away_from_the_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 1))
    y = 5 * np.sin(3 * x[:, 0]) + np.where(x[:, 0] > 0, 1, 0.1) * rng.normal(size=1000)
    quiet, loud, far = KernelRegressor().fit(x, y).predict([[-0.7], [0.7], [-8]], True)[1]
    assert (quiet, loud) == pytest.approx((0.1, 1), rel=0.35)
    assert far > 2


def test_copies_of_rows_do_not_pass_for_a_good_fit():
    model = KernelRegressor().fit(np.tile(X[:200], (3, 1)), np.tile(Y[:200], 3))
    assert coverage(model, X[TEST], Y[TEST]) > 0.83


def test_rows_that_repeat_by_nature_are_learned():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(600, 3))
    parity = flags.sum(axis=1) % 2
    model = KernelClassifier().fit(flags, parity ^ (rng.random(600) < 0.1))
    assert_allclose(model.predict_proba(flags)[:, 1], 0.1 + 0.8 * parity, atol=0.1)


def test_wide_sparse_rows_stay_sparse():
    rng = np.random.default_rng(0)
    topics = rng.integers(2, size=900)
    words = np.c_[
        rng.integers(20, size=(900, 4)) + 20 * topics[:, None], rng.integers(10**5, size=(900, 8))
    ]
    counts = sp.csr_array(
        (np.ones(words.size), (np.arange(words.size) // 12, words.ravel())), (900, 10**5)
    )
    assert (
        KernelClassifier().fit(counts[:600], topics[:600]).score(counts[600:], topics[600:]) > 0.97
    )


def test_sparse_rows_match_dense_ones():
    dense = np.where(X > 0.6, X, 0)
    expected = KernelRegressor().fit(dense[TRAIN], Y[TRAIN]).predict(dense[TEST])
    sparse = sp.csr_array(dense)
    assert_allclose(KernelRegressor().fit(sparse[TRAIN], Y[TRAIN]).predict(sparse[TEST]), expected)


@pytest.mark.parametrize("n_landmarks", [100, 800])
def test_a_memory_mapped_table_streams(tmp_path, monkeypatch, n_landmarks):
    monkeypatch.setattr(solver, "_SAMPLE_ROWS", 5000)
    monkeypatch.setattr(solver, "_MOST_KEPT_BYTES", 0)
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.integers(256, size=(60_000, 3), dtype=np.uint8))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    truth = np.sin(X[:, 0] / 40) * np.cos(X[:, 1] / 60)
    y = truth + 0.5 * rng.normal(size=len(X))
    tracemalloc.start()
    model = KernelRegressor(n_landmarks).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) * 800 / 3
    # The sample alone would leave three times as much.
    assert error(model.predict(X), truth) < 0.05
    assert coverage(model, X, y) == pytest.approx(0.9, abs=0.03)


@pytest.mark.kernels
def test_landmarks_grow_only_while_they_help_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = X[:, 0] + rng.normal(size=5000)
    one, three = (KernelRegressor(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert one.n_landmarks_ <= 2750
    assert_array_equal(one.predict(X, True), three.predict(X, True))
    assert error(one.predict(X), y) < 1.01 * error(Ridge().fit(X, y).predict(X), y)


def test_digits_with_names_for_labels(tmp_path):
    X, digits = load_digits(return_X_y=True)
    names = np.array([f"digit {digit}" for digit in digits], object)
    KernelClassifier().fit(X[::2], names[::2]).save(tmp_path / "model.npz")
    model = lrcore.load(tmp_path / "model.npz")
    assert model.score(X[1::2], names[1::2]) > 0.975
    assert model.classes_.dtype == object


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, n_classes))
    truth = np.exp(2 * X) / np.exp(2 * X).sum(axis=1, keepdims=True)
    labels = (truth.cumsum(axis=1) < rng.random((5000, 1))).sum(axis=1)
    model = KernelClassifier(200).fit(X, labels)
    assert abs(model.predict_proba(X) - truth).mean() < 0.03


def test_balanced_classes_find_the_rare_one():
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.05
    X = rng.normal(size=(2000, 2)) + labels[:, None]
    plain, balanced = (
        KernelClassifier(class_weight=x).fit(X[:900], labels[:900]) for x in (None, "balanced")
    )
    assert plain.predict(X[labels]).mean() < 0.3 < 0.6 < balanced.predict(X[labels]).mean()


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (KernelRegressor(), [1, np.nan, 3], None, "y contains NaN"),
        (KernelRegressor(), [1, 2], None, "inconsistent numbers"),
        (KernelRegressor(), [1, 2, 3], [1, -1, 1], "negative weight"),
        (KernelClassifier(), ["a", None, "b"], None, "no label in 1 rows"),
        (KernelClassifier(), [0.5, 1.5, 2.5], None, "continuous"),
        (KernelClassifier(), [0, 0, 1], [1, 1, 0], "only one class"),
        (KernelClassifier(class_weight={"x": 2}), [0, 0, 1], None, "class_weight names"),
    ],
)
def test_bad_input_is_named(model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y, weights)


def test_extended_floats_are_read_as_float64():
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = lrcore.KernelRegressor().fit(X.astype(np.longdouble), X[:, 0])
    np.testing.assert_allclose(model.predict(X.astype(np.longdouble)), model.predict(X))
