import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lrcore._ops.csr import as_csr
from lrcore._ops.products import pair_products
from lrcore._ops.ratings.top_lists import Request, Rounded, top_of_rounded, top_products


@pytest.mark.kernels
@given(
    st.sampled_from([1, 2, 40, 530]),
    st.sampled_from([9, 600, 1400]),
    st.integers(0, 19),
    st.sampled_from([1, 10, 300]),
    st.booleans(),
)
def test_stopping_early_changes_no_list(n_rows, n_items, rank, length, filtered):
    # Small integers make every product exact, and give many ties.
    rng = np.random.default_rng(rank)
    queries = rng.integers(-2, 3, (n_rows, rank)).astype(np.float32)
    sizes = rng.choice([0, 1, 2, 30], (n_items, 1), p=[0.2, 0.5, 0.2, 0.1])
    vectors = (rng.integers(-2, 3, (n_items, rank)) * sizes).astype(np.float32)
    scores, request = queries @ vectors.T, Request(min(length, n_items))
    if filtered:
        blocked, available = rng.random(scores.shape) < 0.1, rng.random(n_items) < 0.8
        request = Request(request.length, as_csr(sp.csr_array(blocked)), None, available)
        scores[blocked | ~available] = -np.inf
    lists = top_products(queries, vectors, request)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :length]
    listed = np.isfinite(np.take_along_axis(scores, best, 1))
    assert_array_equal(lists.items, np.where(listed, best, -1))


@pytest.mark.kernels
@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 70), st.sampled_from([1e-25, 1e-8, 1, 1e9, 1e19]))
def test_rounded_vectors_change_no_bit_of_a_list(seed, rank, scale):
    rng = np.random.default_rng(seed)
    n_items = rng.integers(1, 900)
    # Near copies differ by less than the rounding, and one wide column coarsens all the others.
    vectors = rng.normal(size=(30, rank))[rng.integers(0, 30, n_items)]
    vectors += rng.normal(size=vectors.shape) * rng.choice([0, 1e-3, 1])
    vectors[:, 0] *= rng.choice([1, 100])
    vectors = (vectors * rng.choice([0, 1, 1, 3], (n_items, 1)) * scale).astype(np.float32)
    query = (rng.normal(size=rank) * rng.choice([0, 1e-6, 1, 1])).astype(np.float32)
    seen, blocked, allowed, available = rng.random((4, n_items)) < [[0.1], [0.1], [0.9], [0.9]]
    groups = rng.integers(-1, 9, n_items, dtype=np.int32) if seed % 2 else None
    pairs = (as_csr(sp.csr_array(one[None])) for one in (blocked, allowed))
    request = Request(rng.integers(1, 30), *pairs, available, groups, 2)
    if seed % 3:  # with `allowed`, every one of its pairs is scored
        request, allowed = request._replace(allowed=None), True
    own = np.flatnonzero(seen).astype(np.int32)
    found = top_of_rounded(query[None], 0.0, own, Rounded.of(vectors), request)
    scores = pair_products(np.zeros(n_items), np.arange(n_items), query[None], vectors)
    listed, permitted = [], ~seen & ~blocked & allowed & available
    for item in np.argsort(-scores, kind="stable"):
        is_free = groups is None or groups[item] < 0 or sum(groups[listed] == groups[item]) < 2
        if permitted[item] and is_free and len(listed) < request.length:
            listed.append(item)
    assert_array_equal(found.items[found.items >= 0], listed)
    assert_array_equal(found.scores[found.items >= 0], scores[listed])
