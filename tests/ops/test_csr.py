import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from lrcore._ops import csr as sparse
from lrcore._ops.csr import as_csr, select_entries

pytestmark = pytest.mark.kernels
SHAPE = (6, 9)
triples = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 8), st.integers(0, 3)), max_size=60)
policies = st.sampled_from(["last", "sum"])


def build(entries, repeats):
    rows, columns, values = np.array(entries, int).reshape(-1, 3).T
    return sparse.from_pairs(rows, columns, values, SHAPE, repeats)


def listed(matrix):
    return list(zip(sparse.entry_rows(matrix), matrix.indices, matrix.data, strict=True))


def expected(entries, repeats):
    cells = {}
    for row, column, value in entries:
        cells[row, column] = value + (cells.get((row, column), 0) if repeats == "sum" else 0)
    return sorted((*pair, value) for pair, value in cells.items())


@given(triples, triples, policies)
def test_building_merging_and_transposing_keep_zeros_and_order(old, new, repeats):
    matrix = sparse.merged(build(old, repeats), build(new, repeats), repeats)
    assert listed(matrix) == expected(old + new, repeats)
    assert listed(sparse.transpose(matrix)) == sorted((c, r, v) for r, c, v in listed(matrix))


@given(triples, st.lists(st.integers(-1, 5), max_size=4))
def test_selected_rows(entries, rows):
    matrix = build(entries, "last")
    dense = np.vstack([matrix.toarray(), np.zeros(SHAPE[1])])
    assert (sparse.select_rows(matrix, np.array(rows, int)).toarray() == dense[rows]).all()


def test_a_few_entries_merge_into_a_large_matrix():
    rng = np.random.default_rng(0)
    old = rng.random((300, 200)) * (rng.random((300, 200)) < 0.6)
    new = np.zeros_like(old)
    new[[0, 0, 7, 7, 299], [0, 1, 5, 6, 199]] = 2
    old[0, :2] = old[-1, -1] = 0
    result = sparse.merged(*(sparse.as_csr(sp.csr_array(one)) for one in (old, new)), "sum")
    np.testing.assert_array_equal(result.toarray(), old + new)


@pytest.mark.parametrize("count", [0, 5, 2**16, 2**17 + 3])
def test_selected_entries_match_scipy(count):
    rng = np.random.default_rng(count)
    cells = np.divmod(rng.choice(500 * 400, count, replace=False), 400)
    matrix = as_csr(sp.coo_array((1 + rng.random(count), cells), (520, 400)))
    selected = select_entries(matrix, matrix.data > 1.4)
    selected.check_format()
    assert (selected != matrix.multiply(matrix > 1.4)).nnz == 0
