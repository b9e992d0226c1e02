import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from lrcore.data.encoding import Encoding, is_eager_frame

FRAME = pd.DataFrame(
    {
        "size": [1.5, np.nan, 3.0, 4.0],
        "rooms": pd.array([1, 2, None, 4], "Int64"),
        "new": pd.array([True, None, False, True], "boolean"),
        "sold": pd.to_datetime(["1970-01-02", None, "1970-01-01", "1970-01-03"]),
        "town": ["b", "a", None, "b"],
        "grade": pd.Categorical(["y", "x", "x", None], ["unused", "y", "x"]),
    },
    index=list("pqrs"),
)
CODES = [
    [1.5, 1, 1, 86_400, 0, 1],
    [np.nan, 2, np.nan, np.nan, 1, 0],
    [3, np.nan, 0, 0, np.nan, 0],
    [4, 4, 1, 172_800, 0, np.nan],
]
LIBRARIES = [lambda x: x, pl.from_pandas, lambda x: pa.Table.from_pandas(x, preserve_index=False)]


@pytest.mark.parametrize("first", LIBRARIES)
@pytest.mark.parametrize("later", LIBRARIES)
def test_codes_follow_names_across_libraries_and_json(first, later):
    learned = Encoding.learn(first(FRAME))
    encoding = Encoding.from_state(json.loads(json.dumps(learned.state)))
    kinds = ["number", "integer", "boolean", "time", "category", "category"]
    assert [column.kind for column in encoding.columns] == kinds
    assert encoding.n_levels.tolist() == [0, 0, 0, 0, 2, 2]
    np.testing.assert_array_equal(encoding.codes(later(FRAME.assign(z=0).iloc[:, ::-1])), CODES)
    assert is_eager_frame(first(FRAME))


@pytest.mark.parametrize("library", LIBRARIES)
def test_filled_frames_keep_their_form(library):
    frame = library(FRAME)
    encoding = Encoding.learn(frame)
    guesses = np.tile([2.25, 2.6, 0.2, 60, 1, 1], (4, 1))
    filled = encoding.filled(frame, guesses)
    assert type(filled) is type(frame)
    expected = np.where(np.isnan(CODES), [2.25, 3, 0, 60, 1, 1], CODES)
    np.testing.assert_array_equal(encoding.codes(filled), expected)
    np.testing.assert_array_equal(encoding.codes(frame), CODES)
    if isinstance(frame, pd.DataFrame):
        assert filled.dtypes.equals(frame.dtypes)
        assert filled.index.equals(frame.index)
    elif isinstance(frame, pl.DataFrame):
        assert filled.schema == frame.schema


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_row_of_nothing_but_gaps_is_filled(library):
    encoding, row = Encoding.learn(FRAME), library(pd.DataFrame(np.nan, [0], FRAME.columns))
    np.testing.assert_array_equal(
        encoding.codes(encoding.filled(row, np.array(CODES[:1]))), CODES[:1]
    )


def test_an_unseen_level_has_no_code_and_is_not_overwritten():
    encoding, later = Encoding.learn(FRAME), FRAME.assign(town=["c", "", "a", "b"])
    np.testing.assert_array_equal(encoding.codes(later)[:, 4], [np.nan, np.nan, 1, 0])
    assert encoding.filled(later, np.zeros((4, 6)))["town"].tolist() == ["c", "b", "a", "b"]


def test_python_objects_are_categories():
    frame = pd.DataFrame({0: [1, "a", None, 1], 1: pd.cut([1, 5, 5, np.nan], [0, 2, 9])})
    encoding = Encoding.learn(frame)
    np.testing.assert_array_equal(encoding.codes(frame).T, [[0, 1, np.nan, 0], [1, 0, 0, np.nan]])
    assert encoding.filled(frame, np.zeros((4, 2))).iloc[3, 1] == pd.Interval(2, 9)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(columns="town"), "missing from X.*town"),
        (FRAME.assign(size="large"), "'size' was of the kind 'number'"),
        (FRAME.assign(sold=3), "'sold' was of the kind 'time'"),
        (FRAME.assign(size=[1, 2, np.inf, 4]), "'size' contains infinity, first in row 2"),
    ],
)
def test_a_later_frame_that_does_not_match_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        Encoding.learn(FRAME).codes(frame)


def test_lists_in_cells_are_refused():
    with pytest.raises(ValueError, match="'tags' holds list"):
        Encoding.learn(pd.DataFrame({"tags": [["a"], ["b", "c"]]}))


@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_a_fill_beyond_an_integer_type_stops_at_its_end(library):
    frame = library(pd.DataFrame({"pixel": pd.array([None, None, 7], "UInt8")}))
    encoding = Encoding.learn(frame)
    filled = encoding.filled(frame, np.array([[276.0], [-3.0], [0.0]]))
    assert encoding.codes(filled).ravel().tolist() == [255, 0, 7]
