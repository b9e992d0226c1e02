import numpy as np
import pytest
import scipy.sparse as sp

from lrcore._ops.csr import as_csr, with_values
from lrcore._ops.membership import holds


@pytest.mark.kernels
@pytest.mark.parametrize("density", [0, 0.05, 0.5, 1])
def test_the_stored_cells_are_found_and_none_outside(density):
    matrix = as_csr(sp.random_array((30, 21), density=density, rng=np.random.default_rng(0)))
    rows, columns = np.indices((32, 23)).reshape(2, -1) - 1
    found = holds(with_values(matrix, 0 * matrix.data), rows, columns)
    np.testing.assert_array_equal(found, np.pad(matrix.toarray() != 0, 1).ravel())
