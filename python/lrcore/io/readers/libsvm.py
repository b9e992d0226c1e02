"""LIBSVM files, which state neither their first column nor their last."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
# So much text is parsed at a time, which bounds the memory.
_RUN_BYTES = 2**22


def read_libsvm(
    content: bytes, path: Path | None, n_features: int | None, zero_based: bool | None
) -> tuple[sp.csr_array, np.ndarray]:
    """The matrix and the labels, which are tuples if some row has none or several."""
    labels, counts, indices, values = map(np.concatenate, zip(*_runs(content), strict=True))
    uses_zero, last = 0 in indices, int(indices.max(initial=0))
    if uses_zero and zero_based is False:
        raise ValueError("it uses the index 0, but zero_based=False")
    uses_zero |= b"# Column indices are zero-based" in content[:200]
    ends = [last]
    for other in _companions(path) if path and None in (n_features, zero_based) else ():
        uses_zero |= b" 0:" in other or b"\t0:" in other
        lines = (line.partition(b"#")[0].rpartition(b":")[0] for line in io.BytesIO(other))
        words = {line.rpartition(b" ")[2].rpartition(b"\t")[2] for line in lines}
        ends += map(int, filter(bytes.isdigit, words))
    first = 0 if (uses_zero if zero_based is None else zero_based) else 1
    if n_features is not None and n_features <= last - first:
        raise ValueError(f"it has {last + 1 - first} columns, but n_features={n_features}")
    shape = (len(counts), n_features or max(ends) + 1 - first)
    matrix = sp.csr_array((values, indices - first, np.r_[0, counts.cumsum()]), shape)
    if indices.min(initial=0) < 0 or not matrix.has_canonical_format:
        raise ValueError("the indices on a LIBSVM line must rise, and none may be negative")
    return as_csr(matrix), _labels(labels)


def _runs(content: bytes) -> Iterator[tuple[np.ndarray, ...]]:
    """For each run of lines: their labels as text, their lengths, the indices and the values."""
    stream, has_notes = io.BytesIO(content), b"#" in content or b"q" in content
    while run := stream.readlines(_RUN_BYTES):
        lines = pa.array(run, pa.string())
        lines = pc.replace_substring_regex(lines, r"#.*|\sqid:\S+", "") if has_notes else lines
        lines = pc.ascii_trim_whitespace(lines)
        # A comma stands in for the labels of a line that has none.
        lines = pc.replace_substring_regex(lines.filter(pc.not_equal(lines, "")), r"^\d+:", r", \0")
        words = pc.ascii_split_whitespace(lines)
        entries = pc.split_pattern(pc.list_slice(words, 1).flatten(), ":", max_splits=1).flatten()
        counts = pc.list_value_length(words).to_numpy() - 1
        if len(entries) != 2 * counts.sum():
            raise ValueError("after its labels, a LIBSVM line must hold only index:value pairs")
        at = np.arange(0, len(entries), 2)
        columns = (entries.take(at).cast(pa.int32()), entries.take(at + 1).cast(pa.float64()))
        yield np.asarray(pc.list_element(words, 0)), counts, *map(np.asarray, columns)


def _labels(texts: np.ndarray) -> np.ndarray:
    def whole(numbers: np.ndarray) -> np.ndarray:
        is_whole = (np.abs(numbers) < 2**53).all() and (numbers == np.rint(numbers)).all()
        return numbers.astype(np.int64) if is_whole else numbers

    with suppress(ValueError):
        return whole(texts.astype(float))
    rows = (sorted(map(float, filter(None, text.split(",")))) for text in texts)
    return np.fromiter((tuple(whole(np.array(row)).tolist()) for row in rows), object)


def _companions(path: Path) -> Iterator[bytes]:
    """The other LIBSVM files of a data set: a9a.t beside a9a, or test.svm beside train.svm."""
    stem = _SPLIT.sub("", path.name)
    for file in path.parent.glob("*"):
        if file != path and _SPLIT.sub("", file.name) == stem and file.is_file():
            # One that cannot be read cannot disagree either.
            with suppress(ValueError, OSError, MemoryError), (source := Source.of(file)).blamed():
                if re.match(LIBSVM, content := source.unpacked().text("latin-1")):
                    yield content
