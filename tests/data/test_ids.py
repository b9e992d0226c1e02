import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrcore.data.ids import IdIndex, factorize

NUMBERS = [10, 9, 100, 9] * 10
TEXTS = [str(number) for number in NUMBERS]
COLUMNS = {
    "list": NUMBERS,
    "text list": TEXTS,
    "mixed": [10, "9", 100.0, 9] * 10,
    "uint8": np.array(NUMBERS, np.uint8),
    "big-endian": np.array(NUMBERS, ">i4"),
    "floats": np.array(NUMBERS, float),
    "unicode": np.array(TEXTS),
    "bytes": np.array(TEXTS, "S"),
    "string dtype": np.array(TEXTS, "T"),
    "pandas": pd.Series(TEXTS),
    "pandas index": pd.Index(NUMBERS),
    "nullable": pd.Series(NUMBERS, dtype="Int64"),
    "categorical": pd.Series(pd.Categorical(TEXTS, ["unused", "9", "10", "100"])),
    "integer categorical": pd.Series(NUMBERS, dtype="category"),
    "polars": pl.Series(TEXTS),
    "polars categorical": pl.Series(TEXTS, dtype=pl.Categorical),
    "arrow": pa.chunked_array([TEXTS[:3], TEXTS[3:]]),
}
IDS = st.one_of(
    st.integers(-3, 12),
    st.integers(2**63 - 2, 2**63 + 2),
    st.integers(),
    st.text("07-é", max_size=3),
)


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_every_kind_of_column_gives_the_same_codes(column):
    index, codes = factorize(column)
    assert codes.dtype == np.int32
    assert codes.tolist() == [1, 0, 2, 0] * 10
    assert index.lookup([9, "10", 100.0, "009"]).tolist() == [0, 1, 2, -1]
    assert IdIndex([100, 9]).lookup(column).tolist() == [-1, 1, 0, 1] * 10
    assert IdIndex(["x", "9"]).lookup(column).tolist() == [-1, 1, -1, 1] * 10


@settings(max_examples=60)
@given(st.lists(IDS, max_size=12), st.lists(IDS, max_size=12))
def test_agrees_with_a_dictionary_of_texts(column, queries):
    index, codes = factorize(column)
    texts = [str(one) for one in index.ids]
    assert sorted(texts) == sorted({str(one) for one in column})
    assert [texts[code] for code in codes] == [str(one) for one in column]
    assert factorize([str(one) for one in column[::-1]])[0].ids.tolist() == texts

    expected = [texts.index(str(one)) if str(one) in texts else -1 for one in queries]
    for copy in index, IdIndex.from_arrays(index.to_arrays()), pickle.loads(pickle.dumps(index)):
        assert copy.ids.tolist() == index.ids.tolist()
        assert copy.lookup(queries).tolist() == expected
        assert copy.lookup(queries * 40).tolist() == expected * 40

    longer = [str(one) for one in index.extended(queries).ids]
    assert longer[: len(texts)] == texts
    assert sorted(longer) == sorted({str(one) for one in column + queries})


def test_large_and_unusual_ids_are_neither_merged_nor_rounded():
    for ids in (
        np.array([2**53, 2**53 + 1]),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        [2**53 + 1, 0.5],
        ["7", "007"],
        ["Ωμέγα", "東京"],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
    ):
        index, codes = factorize(ids)
        assert index.ids[codes].tolist() == list(ids)
        assert index.lookup([str(one) for one in ids]).tolist() == codes.tolist()


def test_extending_keeps_the_type_of_the_ids():
    assert IdIndex([5, 1]).extended(["1", "3"]).ids.tolist() == [5, 1, 3]
    assert IdIndex(["a"]).extended([3]).ids.tolist() == ["a", "3"]
    assert IdIndex(np.array([5], np.uint8)).extended([300]).ids.tolist() == [5, 300]


@pytest.mark.parametrize(
    "column",
    [[1, None], ["a", np.nan], np.array([1, np.nan]), [1, pd.NA, "a"], pl.Series([1, None])],
)
def test_missing_ids_are_refused(column):
    with pytest.raises(ValueError, match=r"missing.*row 1"):
        factorize(column)


def test_repeated_ids_and_damaged_arrays_are_refused():
    with pytest.raises(ValueError, match="distinct"):
        IdIndex([7, "7"])
    arrays = IdIndex(["a", "bc"]).to_arrays()
    for damage in (
        {"lengths": np.array([4, -1])},
        {"text": np.full(3, 255, np.uint8)},
        {"x": np.ones(1)},
    ):
        with pytest.raises(ValueError):
            IdIndex.from_arrays(arrays | damage)


@pytest.mark.parametrize("last", ["b", 7, None])
def test_a_long_column_of_shared_strings_is_matched_by_text(last):
    # "07" comes as two objects, which their addresses alone would keep apart.
    texts = np.array(["07", "7", "b", "".join(["0", "7"])], object)
    column = np.append(texts[np.arange(200_000) % 4], np.array([last], object))
    if last is None:
        with pytest.raises(ValueError, match="row 200000"):
            factorize(column)
        return
    index, codes = factorize(column)
    assert index.ids.tolist() == ["7", "07", "b"]
    assert (index.ids[codes] == column.astype(str)).all()
