"""Binary arrays: NumPy's .npy and .npz, and IDX."""

import io
import math
from pathlib import Path
from typing import IO

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr
from ...data.ratings import without_padding
from ..npz import check_sizes, reading_arrays
from .matrix_table import NamedMatrix

NPY, ZIP, IDX = rb"\x93NUMPY", rb"PK\x03\x04", rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]"
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_npy(file: Path | bytes) -> np.ndarray:
    """A path is memory-mapped."""
    with reading_arrays("NumPy file"):
        return np.load(file, "r") if isinstance(file, Path) else np.load(io.BytesIO(file))


def read_idx(content: bytes) -> np.ndarray:
    dtype, start = np.dtype(_IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
    size = math.prod(shape) * dtype.itemsize
    if size != len(content) - start:
        raise ValueError(
            f"an IDX array of {shape} takes {size:,} bytes, not {len(content) - start:,}"
        )
    values = np.frombuffer(content, dtype, offset=start)
    return values.reshape(shape).astype(dtype.newbyteorder("="))


def read_npz(stream: IO[bytes], name: str) -> NamedMatrix:
    """A SciPy sparse matrix; the only array of two or more dimensions; or X, with labels y."""
    with reading_arrays("NumPy file"), np.load(stream) as archive:
        if not all(member.endswith(".npy") for member in archive.zip.namelist()):
            raise ValueError("this zip archive or workbook is no .npz; save its table as CSV")
        check_sizes(archive.zip, f"unpacking {name}")
        if {"format", "shape", "data"} <= set(archive):
            stream.seek(0)
            return NamedMatrix(as_csr(without_padding(sp.load_npz(stream))))
        arrays = {key: np.asarray(array) for key, array in archive.items()}
    keys = ["X"] if "X" in arrays else [key for key, array in arrays.items() if array.ndim > 1]
    if len(keys) != 1:
        raise ValueError(f"expected one matrix, or one named X; the arrays are {list(arrays)}")
    values, labels = arrays[keys[0]], arrays.get("y", arrays.get("labels"))
    fits = labels is not None and labels.shape == values.shape[:1]
    return NamedMatrix(values, labels=labels if fits else None)
