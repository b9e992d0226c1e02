"""`read_matrix`."""

import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr
from ...data.roles import Choice
from .arrays import IDX, NPY, ZIP, read_idx, read_npy, read_npz
from .cells import check_options
from .delimited import Delimited
from .market import MARKET, read_market
from .matrix_table import NamedMatrix, from_table
from .source import Source, as_utf8
from .tables import Parquet

_LIBSVM = rb"(?:[ \t]*(?:#.*|[-+.\deE]+)?[ \t]*\n)*+[ \t]*[-+.\deE]+([ \t]+(qid|\d+):[-+.\deE]+)+\s"


def read_matrix(
    path: Any,
    transpose: bool = False,
    *,
    return_labels: bool = False,
    index: Choice = None,
    label: Choice = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: str | None = None,
    missing: str | Iterable[str] = (),
) -> Any:
    """Read a matrix from .npy, .npz, delimited text, Parquet, Matrix Market, LIBSVM or IDX.

    Parameters
    ----------
    path : path or open file
        The format is told from the content. Text and IDX may be compressed.
    transpose : bool
        Swap rows and columns, for a table whose samples are its columns.
    return_labels : bool
        Return `(matrix, labels)`; the labels are None if the file has none.
    index, label : str or int, optional
        The table's column of row names, and of labels, by name or by position from 0; False if
        there is none. By default they are the columns of text, or with names like id and label.
    sep, encoding, header, decimal
        As for `read_ratings`.
    missing : str or list of str
        More spellings of an empty cell, besides NA, NaN and null. Such cells become NaN.

    Returns
    -------
    matrix : DataFrame, ndarray or csr_array of shape (n_rows, n_columns)
        A pandas DataFrame if the file names rows or columns; its index holds the row names, or
        else the labels. A .npy file is memory-mapped. Images are flattened to one row each.

    Examples
    --------
    >>> import io
    >>> table = read_matrix(io.StringIO("gene,s1,s2\\nTP53,1,2\\nEGFR,3,4\\n"), transpose=True)
    >>> table.loc["s2"].to_dict()
    {'TP53': 2.0, 'EGFR': 4.0}
    """
    found = read_named_matrix(
        path, transpose, index, label, sep, encoding, header, decimal, missing
    )
    matrix = found.values
    if found.row_names is not None or found.column_names is not None:
        import pandas as pd

        rows = None
        if found.row_names is not None:
            rows = pd.Index(found.row_names, name=found.index_name)
        elif found.labels is not None:
            rows = pd.Index(found.labels, name=found.label_name)
        matrix = pd.DataFrame(matrix, rows, found.column_names, copy=False)
    return (matrix, found.labels) if return_labels else matrix


def read_named_matrix(
    path: Any,
    transpose: bool = False,
    index: Choice = None,
    label: Choice = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: str | None = None,
    missing: str | Iterable[str] = (),
) -> NamedMatrix:
    """`read_matrix`, with the numbers, names and labels kept apart."""
    missing = check_options(header, decimal, missing)
    source = Source.of(path)
    with source.blamed():
        found = _open(source, sep, encoding)
        if not isinstance(found, NamedMatrix):
            found = from_table(found, index, label, header, decimal, missing)
        values = found.values
        if values.dtype.kind not in "biuf" or not values.ndim or 0 in values.shape:
            raise ValueError(f"expected a matrix of numbers, not {values.dtype} of {values.shape}")
        if values.ndim > 2:
            found.values = values.reshape(len(values), -1)
    return found.transposed() if transpose else found


def _open(source: Source, sep: str | None, encoding: str) -> NamedMatrix | Delimited | Parquet:
    if Parquet.is_in(source):
        return Parquet(source)
    if source.starts_with(NPY) and source.path:
        return NamedMatrix(read_npy(source.path))
    if source.starts_with(ZIP):
        with source.open() as stream:
            return read_npz(stream, source.name)
    content = source.unpacked()
    if re.match(NPY, content):
        return NamedMatrix(read_npy(content))
    if re.match(IDX, content):
        return NamedMatrix(read_idx(content))
    content = as_utf8(content, encoding, source.name)
    if re.match(MARKET, content):
        matrix = read_market(content)[0]
        return NamedMatrix(as_csr(matrix) if sp.issparse(matrix) else matrix)
    if sep is None and re.match(_LIBSVM, content):
        from sklearn.datasets import load_svmlight_file

        matrix, labels = load_svmlight_file(io.BytesIO(content))
        whole = (np.abs(labels) < 2**53).all() and (labels == np.rint(labels)).all()
        return NamedMatrix(as_csr(matrix), labels=labels.astype(np.int64) if whole else labels)
    return Delimited(content, source.name, sep)
