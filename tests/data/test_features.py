import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from lrcore.data.features import Features, encoded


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


def encoded_again(features, frame):
    return encoded(Features.from_frame(frame), features._fields)[1].toarray()


def test_tags_and_text_are_scikit_learns_tf_idf():
    plots = ["a thief in the night", "the night train", "thief meets thief", ""]
    frame = pd.DataFrame({"id": range(4), "plot": plots, "tags": [p.split() for p in plots]})
    expected = TfidfVectorizer(binary=True, token_pattern=r"\w+").fit_transform(plots).toarray()
    found = Features.from_frame(frame).matrix.toarray()
    np.testing.assert_allclose(found, np.hstack([expected, expected]), rtol=1e-6)


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table, pl.from_pandas])
def test_each_kind_of_column_is_told(convert):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sku": [f"s{at}" for at in range(30)],
            "price": np.append(rng.lognormal(5, 2, 29), np.nan),
            "job": np.arange(30) % 10,
            "added": pd.date_range("2024-01-01", periods=30),
            "brand": pd.Categorical(["Old Mill", "New Mill", None] * 10),
            "uses": ["tea, jam", "jam", "oat, tea"] * 10,
            "name": [f"緑茶と紅茶の詰合{at}" for at in range(30)],
            "vector": [*rng.normal(size=(29, 5)), None],
            "in_stock": [True, False] * 15,
            "same": 7,
        }
    )
    features = pickle.loads(pickle.dumps(Features.from_frame(convert(frame))))
    assert features.ids.tolist() == frame["sku"].tolist()
    assert {(field.sources[0], field.kind) for field in features._fields} == {
        *[("price", "number"), ("job", "number"), ("job", "tags"), ("added", "time")],
        *[("brand", "tags"), ("uses", "tags"), ("name", "text")],
        *[("vector", "vector"), ("in_stock", "vector")],
    }
    assert {"brand=old mill", "uses=jam", "name: 紅茶", "vector[4]"} <= set(features.names)
    assert len(features.names) == features.matrix.shape[1]
    for later in (frame[-3:], pd.read_csv(io.StringIO(frame[-3:].to_csv(index=False)))):
        expected = features.matrix[-3:].toarray()
        np.testing.assert_allclose(encoded_again(features, later), expected, atol=1e-5)


def test_units_and_a_wild_cell_do_not_matter():
    sizes = np.random.default_rng(0).normal(size=200)
    wild = np.where(sizes == sizes.max(), 1e12, 1000 * sizes + 5)
    plain, other = (
        Features.from_frame(pd.DataFrame({"id": range(200), "size": one})).matrix.toarray()
        for one in (sizes, wild)
    )
    is_usual = sizes < np.quantile(sizes, 0.85)
    np.testing.assert_allclose(plain[is_usual], other[is_usual], atol=1e-5)
    assert np.abs(other).max() <= 1


def test_later_values_that_are_new_or_missing_are_left_out():
    first = pd.DataFrame({"id": [1, 2], "colour": ["red", "blue"], "size": [1.5, 3]})
    later = pd.DataFrame({"id": [3, 4], "colour": ["green", "Red|green"], "size": None})
    assert encoded_again(Features.from_frame(first), later)[:, :2].tolist() == [[0, 0], [0, 1]]


def test_one_later_row_is_a_table_too():
    first = Features.from_frame(pd.DataFrame({"id": [1, 2], "size": [1.5, 3]}))
    found = encoded_again(first, pd.DataFrame({"id": [3], "Size": [3]}))
    np.testing.assert_array_equal(found, first.matrix[1:].toarray())


@pytest.mark.parametrize(
    ("frame", "ids"),
    [
        (
            pd.DataFrame({"artist": ["x", "x"], "kind": ["a", "b"]}, pd.Index([7, 9], name="n")),
            [7, 9],
        ),
        (pd.DataFrame({"kind": ["a", "b"]}, ["up", "heat"]), ["up", "heat"]),
        (pd.DataFrame([[0.5, 1.5], [2.5, 0.1]], [7, 9]), [7, 9]),
        (pd.DataFrame({"kind": ["a", "b"]}, [7, 9]), [7, 9]),
        (pd.DataFrame({"code": ["p", "q"], "artist": ["x", "y"]}), ["p", "q"]),
        (pd.DataFrame({"kind": ["a", "b"], "item_id": [7, 9]}, [4, 2]), [7, 9]),
    ],
)
def test_the_ids_are_found(frame, ids):
    assert Features.from_frame(frame).ids.tolist() == ids


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0.5, 1.5], [0.5]], "lists of 2 finite numbers"),
        ([1.5, np.inf], "not a finite number"),
        ([{"a": 1}, {"a": 2}], "a column of its own"),
    ],
)
def test_cells_without_a_meaning_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        Features.from_frame(pd.DataFrame({"id": [1, 2], "x": cells}))
