"""`read_matrix`."""

import re
from typing import Any

import scipy.sparse as sp

from ..._ops.csr import as_csr
from ..._runtime.rules import BOOLEAN, NONE, integer
from ...data.roles import Choice
from ...data.tables.cells import Decimal, Markers
from ...data.tables.convert import Reading
from ...data.tables.frames import Tabular
from .arrays import IDX, NPY, ZIP, read_idx, read_npy, read_npz
from .folders import open_table
from .libsvm import LIBSVM, read_libsvm
from .market import MARKET, read_market
from .matrix_table import NamedMatrix, from_table, open_wide
from .source import File, Source


def read_matrix(
    path: File,
    transpose: bool = False,
    *,
    return_labels: bool = False,
    index: Choice = None,
    label: Choice = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: Decimal = None,
    missing: Markers = (),
    n_features: int | None = None,
    zero_based: bool | None = None,
) -> Any:
    """Read a matrix from a table, or from .npy, .npz, Matrix Market, LIBSVM or IDX.

    Parameters
    ----------
    path : path or open file
        The format is told from the content, which may be compressed. A table is delimited text,
        JSON, Parquet, Feather, or a folder of such parts.
    transpose : bool
        Swap rows and columns, for a table whose samples are its columns.
    return_labels : bool
        Return `(matrix, labels)`; the labels are None if the file has none.
    index, label : str or int, optional
        The table's column of row names, and of labels, by name or by position from 0; False if
        there is none. By default they are the columns of text, or with names like id and label.
    sep, encoding, header, decimal
        As for `read_ratings`.
    missing : str, number or a list of them
        More markers of an empty cell in a table, besides NA, NaN and null. Such cells become NaN.
    n_features : int, optional
        The number of columns of a LIBSVM file. By default, the last that it or a file of the same
        data set beside it uses, such as a9a.t beside a9a, or test.svm beside train.svm.
    zero_based : bool, optional
        Whether a LIBSVM file counts its columns from 0. By default, if one of those files uses 0.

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
    text: dict[str, Any] = {"sep": sep, "encoding": encoding, "header": header, "decimal": decimal}
    reading = Reading({"index": index, "label": label}, missing=missing, **text)
    found = read_named_matrix(path, reading, transpose, n_features, zero_based)
    matrix = found.values
    if found.row_names is not None or found.column_names is not None:
        import pandas as pd

        named = ((found.row_names, found.index_name), (found.labels, found.label_name))
        rows = next((pd.Index(ids, name=name) for ids, name in named if ids is not None), None)
        matrix = pd.DataFrame(matrix, rows, found.column_names, copy=False)
    return (matrix, found.labels) if return_labels else matrix


def read_named_matrix(
    path: File, reading: Reading, transpose: bool, n_features: int | None, zero_based: bool | None
) -> NamedMatrix:
    """`read_matrix`, with the numbers, names and labels kept apart."""
    (BOOLEAN | NONE).check("zero_based", zero_based)
    (integer(1) | NONE).check("n_features", n_features)
    source, encoding = Source.of(path), reading.encoding

    def from_text(content: bytes, name: str) -> NamedMatrix | Tabular:
        if re.match(MARKET, content):
            matrix = read_market(content)[0]
            return NamedMatrix(as_csr(matrix) if sp.issparse(matrix) else matrix)
        if reading.sep is None and re.match(LIBSVM, content):
            matrix, labels = read_libsvm(content, source.path, n_features, zero_based)
            return NamedMatrix(matrix, labels=labels)
        return open_wide(content, name, reading.sep, reading.header, reading.markers)

    with source.blamed():
        plain = source.unpacked()
        opened: NamedMatrix | Tabular = _read_array(plain) or open_table(plain, encoding, from_text)
        found = from_table(opened, reading) if isinstance(opened, Tabular) else opened
        values = found.values
        if values.dtype.kind not in "biuf" or not values.ndim or 0 in values.shape:
            raise ValueError(f"expected a matrix of numbers, not {values.dtype} of {values.shape}")
        if values.ndim > 2:
            found.values = values.reshape(len(values), -1)
    return found.transposed() if transpose else found


def _read_array(source: Source) -> NamedMatrix | None:
    if source.starts_with(NPY):
        return NamedMatrix(read_npy(source.path or source.content))
    if source.starts_with(ZIP):
        with source.open() as stream:
            return read_npz(stream, source.name)
    return NamedMatrix(read_idx(source.whole())) if source.starts_with(IDX) else None
