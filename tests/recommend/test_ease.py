import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from bench.data import ratings_split
from lrcore import EASE
from lrcore._runtime.backend import kernels
from lrcore._runtime.threads import threads
from tests.reference.als import ease_weights


def random_clicks(n_users, n_items):
    clicks = np.random.default_rng(n_users).random((n_users, n_items)) < np.linspace(
        0.1, 0.5, n_items
    )
    clicks[0] = True
    return clicks.astype(float)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [0, 1, 128, 129, 601])
def test_the_inverse_matches_numpy_at_any_thread_count(size, dtype):
    root = np.random.default_rng(0).normal(size=(size, size + 5))
    matrix = root @ root.T / (size + 5) + np.eye(size)
    results = [np.tril(matrix).astype(dtype) for _ in range(2)]
    for n_jobs, result in zip((1, 3), results, strict=True):
        with threads(n_jobs):
            assert kernels.invert_definite(result)
    assert_array_equal(*results)
    assert_allclose(results[0], np.linalg.inv(matrix), atol=100 * np.finfo(dtype).eps)
    assert not size or not kernels.invert_definite(-results[0])


@pytest.mark.kernels
@given(st.integers(1, 60), st.integers(2, 40), st.sampled_from([1e-5, 1, 300]))
def test_weights_are_one_regression_per_item(n_users, n_items, alpha):
    clicks = random_clicks(n_users, n_items)
    model = EASE(alpha).fit(sp.csr_array(3 * clicks))
    assert_allclose(model.weights_, ease_weights(clicks, alpha), atol=1e-3)


@pytest.mark.kernels
@pytest.mark.parametrize("max_items", [1, 70, 150])
def test_only_the_most_used_items_get_weights(max_items):
    clicks = random_clicks(90, 150)
    model = EASE(20, max_items=max_items).fit(sp.csr_array(clicks))
    kept = np.sort(np.argsort(-clicks.sum(axis=0), kind="stable")[:max_items])
    assert_array_equal(model.modelled_items_, kept)
    scores = np.zeros_like(clicks)
    scores[:, kept] = clicks[:, kept] @ ease_weights(clicks[:, kept], 20)
    assert_allclose(model.predict(sp.csr_array(np.ones_like(clicks))), scores.ravel(), atol=1e-4)
    for users in (None, 5):
        top = model.recommend(users, n=150, exclude_seen=False)
        assert_allclose(top.scores, scores[top.users, top.items], atol=1e-4)
    assert_allclose(model.explain(5, kept[0], n=150).scores.sum(), scores[5, kept[0]], atol=1e-4)


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match="too small"):
        EASE(1e-300).fit(sp.csr_array(np.ones((3, 3))))
    with pytest.raises(MemoryError, match="1,000,000 items"):
        EASE(max_items=10**6).fit(sp.eye(10**6))


@pytest.mark.parametrize("name", ["u1", "filmtrust"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_defaults_beat_popularity_on_real_data(name):
    train, test = ratings_split(name)
    assert EASE().fit(train).score(test) > 1.05 * lrcore.Popular().fit(train).score(test)


@pytest.mark.kernels
@pytest.mark.parametrize("max_items", [None, 20])
def test_with_every_neighbour_the_sparse_weights_are_the_exact_ones(max_items):
    clicks = sp.csr_array(random_clicks(90, 50))
    exact, sparse = (EASE(5, max_items=max_items, n_neighbors=n).fit(clicks) for n in ("auto", 50))
    assert sp.issparse(sparse.weights_)
    assert_allclose(sparse.recommend().scores, exact.recommend().scores, atol=1e-4)


def test_a_large_catalogue_is_covered_whole():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(24_000), 4)
    items = users % 2400 * 5 + np.argsort(rng.random((24_000, 5)))[:, :4].ravel()
    model = EASE().fit(np.column_stack([users, items]))
    top = model.recommend(n=1)
    assert sp.issparse(model.weights_) and (top.items // 5 == top.users % 2400).all()
