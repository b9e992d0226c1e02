"""Dask's collections, on their way in."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import dask
import numpy as np
from distributed import default_client

from .blocks import DaskBlocks


def partition_array(array: Any, check: Callable[[Any], Any]) -> DaskBlocks:
    """check(block) for each block of whole rows of a Dask array or dataframe."""
    if array.ndim != 2:
        raise ValueError(f"Expected a 2D array; got a Dask array of shape {array.shape}")
    if hasattr(array, "columns"):
        sizes, pieces = np.array(array.map_partitions(len).compute()), array.to_delayed()
    else:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        array = array.rechunk({1: -1})
        sizes, pieces = np.array(array.chunks[0]), array.to_delayed()[:, 0]
    if not (sizes.any() and array.shape[1]):
        raise ValueError(f"X needs a row and a column; it has {sizes.sum()} × {array.shape[1]}")
    blocks = DaskBlocks.of(default_client(), compress(pieces, sizes), sizes[sizes > 0])
    checked = blocks.map(check, blocks)
    checked.collect(type, checked)  # raises whatever the check found
    return checked


def map_frame(function: Callable[[Any], np.ndarray], frame: Any) -> Any:
    """A lazy Dask array of function(partition), which gives one float per row."""
    meta = np.empty(0)
    if hasattr(frame, "columns"):
        return frame.map_partitions(_call, dask.delayed(function, pure=False), meta=meta)
    return frame.rechunk({1: -1}).map_blocks(_call, dask.delayed(function), drop_axis=1, meta=meta)


def _call(rows: Any, function: Callable[[Any], np.ndarray]) -> np.ndarray:
    return function(rows)
