"""LIBSVM files, through scikit-learn. They state neither their first column nor their last."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr
from .source import Source

_LABELS, _ENTRY = rb"[-+.\deE,]*", rb"[ \t]+(?:qid|\d+):[-+.\deE]+"
LIBSVM = rb"(?:[ \t]*(?:#.*|%b)[ \t]*\n)*+[ \t]*%b(?:%b)+\s" % (_LABELS, _LABELS, _ENTRY)
# What is left of a name without these is shared by the files of one data set.
_SPLIT = re.compile(
    r"(?i)(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev)(?![a-z])"
    r"|\.(t|tr|gz|bz2|xz|zst|lz4)(?=\.|$)|[-_.]"
)


def read_libsvm(
    content: bytes, path: Path | None, n_features: int | None, zero_based: bool | None
) -> tuple[sp.csr_array, np.ndarray]:
    """The matrix and the labels, which are tuples if some row has none or several."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
        labels = _whole(labels)
    except ValueError:
        matrix, rows = load_svmlight_file(io.BytesIO(content), zero_based=True, multilabel=True)
        labels = np.fromiter((tuple(_whole(np.array(row)).tolist()) for row in rows), object)
    uses_zero, last = 0 in matrix.indices, matrix.shape[1] - 1
    if uses_zero and zero_based is False:
        raise ValueError("it uses the index 0, but zero_based=False")
    uses_zero |= b"# Column indices are zero-based" in content[:200]
    for other in _companions(path) if path and None in (n_features, zero_based) else ():
        lines = (line.partition(b"#")[0].rpartition(b":")[0] for line in io.BytesIO(other))
        ends = {line.rpartition(b" ")[2].rpartition(b"\t")[2] for line in lines}
        last = max([last, *map(int, filter(bytes.isdigit, ends))])
        uses_zero |= b" 0:" in other or b"\t0:" in other
    first = 0 if (uses_zero if zero_based is None else zero_based) else 1
    if n_features is not None and n_features < matrix.shape[1] - first:
        raise ValueError(f"it has {matrix.shape[1] - first} columns, but n_features={n_features}")
    shape = (matrix.shape[0], n_features or last + 1 - first)
    return as_csr(sp.csr_array((matrix.data, matrix.indices - first, matrix.indptr), shape)), labels


def _whole(labels: np.ndarray) -> np.ndarray:
    is_whole = (np.abs(labels) < 2**53).all() and (labels == np.rint(labels)).all()
    return labels.astype(np.int64) if is_whole else labels


def _companions(path: Path) -> Iterator[bytes]:
    """The other LIBSVM files of a data set: a9a.t beside a9a, or test.svm beside train.svm."""
    stem = _SPLIT.sub("", path.name)
    for file in path.parent.glob("*"):
        if file != path and _SPLIT.sub("", file.name) == stem and file.is_file():
            # One that cannot be read cannot disagree either.
            with suppress(ValueError, OSError, MemoryError), (source := Source.of(file)).blamed():
                if re.match(LIBSVM, content := source.unpacked().text("latin-1")):
                    yield content
