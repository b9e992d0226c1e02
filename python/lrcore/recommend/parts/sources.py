"""Where a recommender's training rows come from: memory, a file, or a Dask cluster."""

import os
from pathlib import Path
from typing import Any

from ..._linalg.blocks import has_cluster, on_cluster
from ...data.ratings import as_ratings
from ...data.table import Table


def training_table(X: Any, y: Any, model_name: str, accepts_dask: bool) -> Table:
    """With a Dask client, a folder of Parquet files is read by the workers."""
    if isinstance(X, str | os.PathLike):
        path = Path(X).expanduser()
        if accepts_dask and has_cluster() and any(path.glob("**/*.parquet")):
            from ...distributed.collections import read_parquet

            X = read_parquet(path)
        else:
            from ...io.readers.ratings import read_ratings

            X = read_ratings(path)
    if not (hasattr(X, "__dask_graph__") and hasattr(X, "columns")):
        return Table.of(as_ratings(X, y))
    if not (accepts_dask and on_cluster(X)):
        need = "needs a distributed.Client" if accepts_dask else "runs on one machine"
        raise TypeError(f"{model_name} {need}: pass the Dask dataframe's .compute() to fit it here")
    if y is not None:
        raise TypeError("a Dask dataframe must hold its ratings as a column; leave y out")
    from ...distributed.ratings import partition_ratings

    return partition_ratings(X)
