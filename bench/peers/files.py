"""Reading files, splitting and evaluating ratings, and the command line."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from threadpoolctl import threadpool_limits

import lrcore

from .. import data
from ..harness import Case

_FOLDER = tempfile.TemporaryDirectory()
_PANDAS = "pandas, with factorize"


@functools.cache
def _ratings() -> Any:
    """The 10M set in random order, which is the harder one for hashing, with times."""
    rng = np.random.default_rng(0)
    made = lrcore.datasets.make_ratings(70_000, 10_700, 10_000_000)
    made = made[rng.permutation(len(made))]
    times = rng.integers(9 * 10**8, 17 * 10**8, len(made))
    return lrcore.Ratings(made.users, made.items, made.values, times)


def _table(text_ids: bool, times: bool = False) -> Any:
    ratings = _ratings()
    columns = {"user": ratings.users, "item": ratings.items, "rating": ratings.values}
    for name in ("user", "item") if text_ids else ():
        columns[name] = pc.binary_join_element_wise(name, pc.cast(columns[name], pa.string()), "_")
    return pa.table(columns | ({"timestamp": ratings.times} if times else {}))


def _factorized(frame: Any) -> Any:
    return frame, pd.factorize(frame["user"]), pd.factorize(frame["item"])


def read_csv(text_ids: bool, times: bool) -> Case:
    path = Path(_FOLDER.name) / "ratings.csv"
    options = pyarrow.csv.WriteOptions(quoting_style="none", include_header=False)
    table = _table(text_ids, times)
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        pyarrow.csv.write_csv(table, file, options)
    return Case(
        {
            "lrcore": lambda: lrcore.read_ratings(path),
            _PANDAS: lambda: _factorized(pd.read_csv(path)),
        },
    )


def read_parquet() -> Case:
    path = Path(_FOLDER.name) / "ratings.parquet"
    pyarrow.parquet.write_table(_table(text_ids=True), path)
    return Case(
        {
            "lrcore": lambda: lrcore.read_ratings(path),
            _PANDAS: lambda: _factorized(pd.read_parquet(path)),
        }
    )


def from_frame() -> Case:
    frame = _table(text_ids=True).to_pandas()
    return Case(
        {"lrcore": lambda: lrcore.Ratings.from_frame(frame), _PANDAS: lambda: _factorized(frame)}
    )


def read_matrix() -> Case:
    path = Path(_FOLDER.name) / "matrix.csv"
    values = np.random.default_rng(0).normal(size=(200, 50_000)).round(5)
    pyarrow.csv.write_csv(pa.table({f"x{at}": column for at, column in enumerate(values)}), path)
    return Case({"lrcore": lambda: lrcore.read_matrix(path), "pandas": lambda: pd.read_csv(path)})


def holdout() -> Case:
    from sklearn.model_selection import train_test_split

    ratings = _ratings()
    frame = ratings.to_frame()
    return Case(
        {
            "lrcore": lambda: lrcore.model_selection.holdout(ratings, 0.2),
            "scikit-learn": lambda: train_test_split(frame, test_size=0.2, random_state=0),
        }
    )


def leave_last_out() -> Case:
    ratings = _ratings()
    frame = ratings.to_frame()

    def with_pandas() -> Any:
        test = frame.sort_values("time").groupby("user").tail(1)
        return frame.drop(test.index), test

    return Case(
        {"lrcore": lambda: lrcore.model_selection.leave_last_out(ratings), "pandas": with_pandas}
    )


def evaluate() -> Case:
    """Both libraries rank with the same factors."""
    import scipy.sparse as sp
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.evaluation import ranking_metrics_at_k

    train, test = data.ratings_split("10M")
    model = lrcore.ImplicitALS(64, alpha=2.0, max_iter=3, tol=0).fit(train.with_values(None))
    users, items = test.codes_in(train.user_index, train.item_index)
    known = (users >= 0) & (items >= 0)
    test, seen = test[known], sp.csr_matrix(train.to_sparse())
    wanted = sp.csr_matrix((test.values, (users[known], items[known])), shape=seen.shape)
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(64)
    peer.user_factors, peer.item_factors = model.user_factors_, model.item_factors_

    def with_implicit() -> Any:
        with threadpool_limits(1, "blas"):  # as its documentation asks
            return ranking_metrics_at_k(peer, seen, wanted, 10, show_progress=False)

    return Case(
        {
            "lrcore": lambda: lrcore.evaluate(model, test),
            "implicit": with_implicit,
        },
        "NDCG@10",
        lambda result: result["ndcg"],
    )


def commands(*lines: list[Any]) -> Case:
    def run() -> None:
        for line in lines:
            command = [sys.executable, "-m", "lrcore", *line]
            subprocess.run(command, cwd=_FOLDER.name, check=True, capture_output=True)

    return Case({"lrcore": run})


def titled_recommendations() -> Case:
    folder = data.path("ml-latest-small").resolve()
    return commands(
        ["fit", folder / "ratings.csv", "--model", "implicit-als", "-o", "model.npz"],
        ["recommend", "model.npz", "--user", "1", "--titles", folder / "movies.csv"],
    )


CASES = {
    "read_ratings, 10M rows of CSV, text ids": lambda: read_csv(True, False),
    "read_ratings, 10M rows of CSV, integer ids": lambda: read_csv(False, False),
    "read_ratings, 10M rows of CSV, integer ids and times": lambda: read_csv(False, True),
    "read_ratings, 10M rows of Parquet, text ids": read_parquet,
    "Ratings.from_frame, 10M rows, text ids": from_frame,
    "read_matrix, 50,000 × 200 CSV": read_matrix,
    "holdout, 10M rows": holdout,
    "leave_last_out, 10M rows": leave_last_out,
    "evaluate, top 10 for 70,000 users": evaluate,
    "lrcore --help": lambda: commands(["--help"]),
    "lrcore fit and recommend, ml-latest-small with titles": titled_recommendations,
}
