"""The one place that asks where an input's rows are: in memory, in files or on Dask workers.

It imports Dask only once the rows turn out to be there.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .._linalg.blocks import Blocks, has_cluster, on_cluster
from ..data.columns import ColumnLike
from ..data.ratings import Ratings, RatingsLike, as_ratings, options_of, reading_for
from ..data.roles import Roles
from ..data.table import Table
from ..data.tables.convert import Reading


def _is_dask_frame(X: object) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "columns")


def computed(X: Any) -> Any:
    """A Dask collection in this machine's memory; anything else as it is."""
    return X.compute() if hasattr(X, "__dask_graph__") else X


def column_header(X: Any) -> Any:
    """For a Dask dataframe, a pandas one with its columns and no rows; anything else as it is."""
    return X.columns.to_frame().T[:0] if _is_dask_frame(X) else X


def local_ratings(
    X: RatingsLike, y: ColumnLike = None, *, ids_only: bool = False, roles: Roles | None = None
) -> Ratings:
    """`as_ratings`, which here also reads a path and computes a Dask collection."""
    if isinstance(X, str | os.PathLike):
        from ..io.readers.ratings import read_as

        with options_of("read_ratings"):
            X = read_as(X, reading_for(ids_only, y is not None, roles))
    return as_ratings(computed(X), y, ids_only=ids_only, roles=roles)


def _on_workers(folder: Path) -> Table:
    """The rows of a folder of Parquet parts, which the workers read."""
    from ..io.readers.folders import Parts
    from ..io.readers.ratings import open_ratings
    from ..io.readers.source import Source
    from .ratings import partition_folder

    source = Source.of(folder)
    with options_of("read_ratings"), source.blamed():
        parts = open_ratings(source, Reading())
        assert isinstance(parts, Parts)
        return partition_folder(parts)


def training_table(X: RatingsLike, y: ColumnLike, model_name: str, accepts_dask: bool) -> Table:
    """The rows to fit on. With a Dask client, a folder of Parquet files is read by the workers."""
    if isinstance(X, str | os.PathLike) and y is None and accepts_dask and has_cluster():
        folder = Path(X).expanduser().resolve()
        if any(folder.rglob("*.parquet")):
            return _on_workers(folder)
    if not _is_dask_frame(X):
        return Table.of(local_ratings(X, y))
    if not (accepts_dask and on_cluster(X)):
        need = "needs a distributed.Client" if accepts_dask else "runs on one machine"
        raise TypeError(f"{model_name} {need}: pass the Dask dataframe's .compute() to fit it here")
    if y is not None:
        raise TypeError("a Dask dataframe must hold its ratings as a column; leave y out")
    from .ratings import partition_frame

    with options_of("Ratings.from_frame"):
        return partition_frame(X)


def local_pairs(X: RatingsLike, roles: Roles | None) -> RatingsLike:
    """`X` in a form that `pair_codes` takes: a path is read, and a Dask collection computed."""
    is_path = isinstance(X, str | os.PathLike)
    return local_ratings(X, ids_only=True, roles=roles) if is_path else computed(X)


def per_row(
    X: Any,
    function: Callable[[Any], np.ndarray],
    portable: Callable[[], Callable[[Any], np.ndarray]],
) -> Any:
    """`function(X)`, one float per row.

    For a Dask collection it is a lazy Dask array, and `portable()` gives the function that is
    sent to the workers.
    """
    if not on_cluster(X):
        return function(X)
    from .collections import map_frame

    return map_frame(portable(), X)


def checked_blocks(X: Any, check: Callable[[Any], Any]) -> Blocks:
    """`check(X)`; for a Dask collection, of each block of rows, which stays on its worker."""
    if not on_cluster(X):
        return check(X)
    from .collections import partition_array

    return partition_array(X, check)
