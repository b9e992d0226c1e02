"""Random ratings and matrices come out the same from every container and every form of file."""

import gzip
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import lrcore
from lrcore.base.matrix import as_features
from lrcore.data.columns import id_text
from lrcore.data.ratings import as_ratings

NAMES = {
    "user": ["user", "userId", "Customer ID"],
    "item": ["item", "movie_id", "SKU"],
    "rating": ["rating", "Stars"],
    "time": ["timestamp", "Date"],
}


def written(write):
    def form(frame, path):
        write(frame, path)
        return path

    return form


def in_parts(write):
    """Twelve parts, each with its own order of columns and the narrowest types that it allows."""

    def form(frame, path):
        path.mkdir()
        (path / "_SUCCESS").touch()
        for number, rows in enumerate(np.array_split(np.arange(len(frame)), 12)):
            part = frame.iloc[rows]
            if number % 2:
                part = part.convert_dtypes().iloc[:, ::-1]
            write(part, path / f"part.{number}")
        return path

    return form


def packed(codec):
    def write(frame, path):
        with pa.CompressedOutputStream(str(path), codec) as file:
            file.write(frame.to_csv(index=False).encode())

    return written(write)


def as_json(orient, **options):
    options |= {"orient": orient, "date_format": "iso", "double_precision": 15}
    return written(lambda frame, path: frame.to_json(path, **options))


def chunked(frame):
    return pa.Table.from_batches(pa.Table.from_pandas(frame).to_batches(7))


CONTAINERS = {
    "pandas": lambda frame, _: frame,
    "nullable pandas": lambda frame, _: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame, _: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": lambda frame, _: frame.astype(object),
    "a reset index": lambda frame, _: frame.reset_index(),
    "Polars": lambda frame, _: pl.from_pandas(frame),
    "lazy Polars": lambda frame, _: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame, _: chunked(frame),
    "an Arrow batch": lambda frame, _: pa.RecordBatch.from_pandas(frame),
}
FILES = {
    "CSV": written(lambda frame, path: frame.to_csv(path, index=False)),
    "CSV with the index": written(lambda frame, path: frame.to_csv(path)),
    "European CSV": written(
        lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False, na_rep="NA")
    ),
    "TSV in gzip": written(
        lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv(sep="\t").encode()))
    ),
    "zstd": packed("zstd"),
    "lz4": packed("lz4"),
    "Parquet": written(lambda frame, path: frame.to_parquet(path, row_group_size=9)),
    "Parquet from Polars": written(lambda frame, path: pl.from_pandas(frame).write_parquet(path)),
    "Feather": written(lambda frame, path: frame.to_feather(path)),
    "Feather from Polars": written(lambda frame, path: pl.from_pandas(frame).write_ipc(path)),
    "JSON Lines": as_json("records", lines=True),
    **{f"JSON {one}": as_json(one) for one in ("columns", "records", "split", "table")},
    "Parquet parts": in_parts(lambda part, path: part.to_parquet(path)),
    "CSV parts": in_parts(lambda part, path: part.to_csv(path, index=False)),
}
FORMS = CONTAINERS | FILES


def random_ids(rng, n_rows):
    numbers = rng.integers(1, 12, n_rows)
    spell = [int, lambda n: 2**40 + int(n), "{:03}".format, "é {}".format, "{},x".format]
    return pd.Series(map(spell[rng.integers(len(spell))], numbers))


def random_ratings(rng):
    """A frame as a user might hold it, and its rows that have a rating."""
    n_rows = 60
    columns = {"user": random_ids(rng, n_rows), "item": random_ids(rng, n_rows)}
    if rng.random() < 0.8:
        halves = rng.integers(-2, 11, n_rows) / rng.choice([1, 1, 1, 1, 2], n_rows)
        columns["rating"] = np.where(rng.random(n_rows) < rng.choice([0, 0.1]), np.nan, halves)
    if (kind := rng.integers(5)) > 0:
        seconds = rng.integers(10**9, 2 * 10**9, n_rows)
        dates = pd.to_datetime(seconds, unit="s", utc=True)
        forms = [seconds, dates.tz_localize(None), dates.tz_convert("Asia/Tokyo")]
        columns["time"] = [*forms, dates.strftime("%Y-%m-%dT%H:%M:%SZ")][kind - 1]
    frame = pd.DataFrame(columns)
    if rng.random() < 0.3:
        frame = frame.astype({"item": "category"})
    kept = (frame["item"] != frame["item"][0]) & (rng.random(n_rows) < 0.8)
    rows = frame.assign(time=seconds) if kind else frame
    rows = rows[kept].dropna().astype({"user": str, "item": str}).to_numpy().tolist()
    frame = frame[kept].iloc[:, rng.permutation(len(columns))]
    return frame.rename(columns=lambda role: str(rng.choice(NAMES[role]))), rows


def rows_of(ratings):
    columns = [map(id_text, ratings.users), map(id_text, ratings.items)]
    columns += [ratings.values] * ratings.has_values
    if (times := ratings.times) is not None:
        assert times.dtype in ("datetime64[us]", "int64")
        columns.append(times.astype("int64") // (10**6 if times.dtype.kind == "M" else 1))
    return [list(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("form", FORMS)
def test_ratings_are_the_same_in_every_form(form, tmp_path):
    for seed in range(12):
        frame, expected = random_ratings(np.random.default_rng(seed))
        given = FORMS[form](frame, tmp_path / str(seed))
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            found = lrcore.read_ratings(given) if form in FILES else as_ratings(given)
        assert rows_of(found) == expected, seed
        counts = [str(one.message).split(" rows")[0] for one in said]
        n_empty = len(frame) - len(expected)
        assert counts == [f"{n_empty} of {len(frame)}"] * bool(n_empty)
        reference = lrcore.Ratings(*list(zip(*expected, strict=True))[:2])
        assert found.user_codes.tolist() == reference.user_codes.tolist()
        assert (found.n_users, found.n_items) == (reference.n_users, reference.n_items)


def random_matrix(rng):
    values = rng.integers(-20, 20, (40, 5)) / rng.choice([1, 1, 4], 5)
    values[rng.random(values.shape) < rng.choice([0, 0.1])] = np.nan
    frame = pd.DataFrame(values, columns=list("abcde")).iloc[:, rng.permutation(5)]
    return frame[frame.notna().any(axis=1) & (rng.random(40) < 0.8)]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", FORMS)
def test_matrices_are_the_same_in_every_form(form, tmp_path):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        frame = expected = random_matrix(rng)
        if form in FILES and seed % 2:
            frame = frame.copy()
            frame.insert(rng.choice([0, 5]), "sample", [f"s{row}" for row in frame.index])
        found = FORMS[form](frame, tmp_path / str(seed))
        if form in FILES:
            found = lrcore.read_matrix(found)
            assert found.columns.tolist() == expected.columns.tolist()
            assert "sample" not in frame or found.index.tolist() == frame["sample"].tolist()
        np.testing.assert_array_equal(as_features(found, finite="allow-nan"), expected)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_ratings_and_matrices_are_the_same_in_every_form(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 6, (8, 6)) * (rng.random((8, 6)) < 0.5) * 1.0
    dense[0, 0] = dense[-1, -1] = 5
    matrix = sp.coo_array(dense)
    forms = [matrix.asformat(one) for one in ("coo", "csr", "csc", "lil", "dok", "dia")]
    forms += [matrix.tobsr((2, 2)), sp.csr_matrix(dense)]
    expected = sorted(zip(*matrix.coords, matrix.data, strict=True))
    for given in [*forms, np.ma.masked_equal(dense, 0)]:
        found = as_ratings(given)
        assert sorted(zip(found.users, found.items, found.values, strict=True)) == expected
    sp.save_npz(tmp_path / "m.npz", forms[-2])
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix)
    dump_svmlight_file(dense, np.ones(8), str(tmp_path / "m.svm"), zero_based=bool(seed % 2))
    forms += [lrcore.read_matrix(file) for file in tmp_path.iterdir()]
    for given in [*forms, pd.DataFrame(dense).astype(pd.SparseDtype(float, 0))]:
        found = as_features(given)
        assert found.nnz == matrix.nnz and np.array_equal(found.toarray(), dense)


def test_a_partitioned_folder_keeps_its_keys_as_they_are_spelt(tmp_path):
    frame = pd.DataFrame({"user": ["007", "7", "a/b"], "item": [1, 2, 3], "batch": [1, 1, 2]})
    pq.write_to_dataset(pa.table(frame), tmp_path, ["batch", "user"])
    assert rows_of(lrcore.read_ratings(tmp_path)) == [["007", "1"], ["7", "2"], ["a/b", "3"]]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_measure_named_index_is_a_feature(container):
    assert as_features(container({"index": [99.5, 101.0], "x": [1, 2]})).shape == (2, 2)
    assert as_features(container({"index": [3, 8], "x": [1, 2]})).shape == (2, 1)


def test_a_gap_in_a_nullable_array_of_ratings_is_named():
    with pytest.raises(ValueError, match="missing, the first in row 1"):
        lrcore.Ratings([1, 2], [1, 2], pd.array([1, None]))
