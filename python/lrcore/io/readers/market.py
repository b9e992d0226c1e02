"""Matrix Market files, through SciPy."""

import io
import re

import numpy as np
import scipy.sparse as sp

MARKET = rb"(?i)\s*%%MatrixMarket"


def read_market(content: bytes) -> tuple[sp.coo_array | np.ndarray, bool]:
    """The matrix, as COO in the file's order or dense, and whether the file gives values."""
    from scipy.io import mminfo, mmread

    content = content.lstrip()
    if b"\0" in content:
        raise ValueError("a Matrix Market file cannot hold a NUL character")
    n_rows, n_columns, n_entries, layout, field, symmetry = mminfo(io.BytesIO(content))
    if field == "complex":
        raise ValueError("complex values are not supported")
    if not n_entries or n_entries > 2 * len(content):
        raise ValueError(f"the size line promises {n_entries:,} entries in {len(content):,} bytes")
    if symmetry != "general" and n_rows != n_columns:
        raise ValueError(f"a {symmetry} matrix must be square, not {n_rows} × {n_columns}")
    # SciPy stops reading a number at the first character that it does not expect.
    body = re.sub(rb"\A(?:[ \t]*(?:%.*)?\n)*+", b"", content, count=1)
    allowed = b"0123456789+- \t\n" + (b"" if field == "integer" else b".eEnNaAiIfF")
    if unexpected := body.translate(None, allowed):
        line = content.count(b"\n", 0, len(content) - len(body) + body.index(unexpected[:1])) + 1
        raise ValueError(f"line {line} holds something other than {field} {layout} entries")
    return mmread(io.BytesIO(content), spmatrix=False), field != "pattern"
