import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lrcore._ops.csr import as_csr
from lrcore._ops.ratings.top_lists import Request, top_products


@pytest.mark.kernels
@given(
    st.sampled_from([1, 2, 40, 530]),
    st.sampled_from([9, 600, 1400]),
    st.integers(0, 19),
    st.sampled_from([1, 10, 300]),
    st.booleans(),
    st.booleans(),
)
def test_stopping_early_changes_no_list(n_rows, n_items, rank, length, filtered, measured):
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
    lengths = np.linalg.norm(vectors, axis=1) if measured else None
    lists = top_products(queries, vectors, request, lengths)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :length]
    listed = np.isfinite(np.take_along_axis(scores, best, 1))
    assert_array_equal(lists.items, np.where(listed, best, -1))
