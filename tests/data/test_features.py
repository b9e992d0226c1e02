import numpy as np
import pytest
import scipy.sparse as sp

from lrcore.data.features import Features


@pytest.mark.parametrize("form", [np.asarray, sp.coo_matrix])
def test_rows_stay_with_their_ids(form):
    features = Features(["b", "a"], form(np.array([[1, 0], [0, 2]])))
    assert features.ids.tolist() == ["b", "a"]
    assert (features.matrix @ np.ones(2)).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("ids", "matrix", "message"),
    [
        ([1, 2], [[1.0]], "a row for each of 2 ids"),
        ([1], [["x"]], "matrix of numbers"),
        ([1], [[np.nan]], "finite"),
        ([1, 1], [[1.0], [2.0]], "distinct"),
    ],
)
def test_bad_features_are_refused(ids, matrix, message):
    with pytest.raises(ValueError, match=message):
        Features(ids, matrix)
