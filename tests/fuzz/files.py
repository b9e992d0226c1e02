"""A reader gives a sound result, or a ValueError that names the file, whatever the bytes."""

import bz2
import functools
import gzip
import io
import lzma
import random
import re
import zipfile

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import lrcore

TOKENS = [
    *(bytes([byte]) for byte in b"\n\r\t ,;|:\"'#%-+.e0{}[]\\\0\x1f\xff"),
    *(b"::", b"NA", b"nan", b"inf", b"null", b"true", b"1e999", b"-1", b"4,5", b"007", b"\n\n"),
    *(b"2147483648", b"9223372036854775808", b"9" * 400, b"1000000000000", b"2020-02-30"),
    *(b"31/12/99", b"user", b"rating", b"id", b"label", b"sep=;\n", b"12:\n", b"qid:1"),
    *(text.encode() for text in ("é", "\ufeff", "\u0663", "²", "\u2028")),
]
OPTIONS = {
    "sep": [",", " ", "::", "\t"],
    "header": [True, False],
    "decimal": [",", "."],
    "missing": ["?", 0],
    "encoding": ["latin-1", "utf-16"],
}


def _written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def _as_tables(frame):
    yield _written(frame.to_parquet)
    yield _written(frame.to_feather)
    for orient in ("columns", "split", "table"):
        yield frame.to_json(orient=orient, date_format="iso").encode()
    for sep in ",;\t |":
        for header in (True, False):
            decimal = "," if sep == ";" else "."
            yield frame.to_csv(sep=sep, header=header, index=False, decimal=decimal).encode()
    yield frame.to_csv(quoting=1).encode()


@functools.cache
def samples():
    """(reader, content) for every format."""
    rng = np.random.default_rng(0)
    ratings = lrcore.datasets.make_ratings(6, 5, 12).to_frame()
    dated = ratings.assign(
        rating=ratings["rating"] / 2,
        item=[f"film {item}" for item in ratings["item"]],
        time=pd.date_range("2020-01-13", periods=12).strftime("%d/%m/%Y %H:%M"),
    )
    stamped = ratings.assign(time=pd.date_range("2020-01-13", periods=12, tz="UTC"))
    values = rng.integers(4, size=(5, 4)) / 2
    table = pd.DataFrame(values, columns=list("abcd")).assign(label=range(5), id=list("vwxyz"))
    market = _written(lambda file: scipy.io.mmwrite(file, sp.coo_array(values)))
    by_reader = {
        lrcore.read_ratings: [
            *(content for frame in (ratings, dated, stamped) for content in _as_tables(frame)),
            *[dated.to_json(orient="records", lines=lines).encode() for lines in (True, False)] * 3,
            *[market, b"1:\n7,3,2005-09-06\n8,5,2005-05-13\n2:\n7,4,2004-01-02\n"] * 4,
            b"1::10::4::978300760\n2::10::5::978302109\n2::11::3::978301968\n",
        ],
        lrcore.read_matrix: [
            *(content for frame in (table, table.iloc[:, :4]) for content in _as_tables(frame)),
            *[
                market,
                _written(lambda file: scipy.io.mmwrite(file, values.T @ values)),
                _written(lambda file: np.save(file, values)),
                _written(lambda file: np.savez(file, X=values, y=np.arange(5))),
                _written(lambda file: sp.save_npz(file, sp.csr_array(values))),
                _written(lambda file: sp.save_npz(file, sp.coo_array(values))),
                _written(lambda file: sp.save_npz(file, sp.dia_array(values))),
                _written(lambda file: sp.save_npz(file, sp.bsr_array(values))),
                _written(lambda file: dump_svmlight_file(values, np.arange(5), file)),
                b"\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x02" + bytes(range(8)),
            ]
            * 3,
        ],
        lrcore.read_titles: list(_as_tables(dated[["user", "item"]]))[:9],
    }
    return [(reader, content) for reader, contents in by_reader.items() for content in contents]


def damaged(content, rng):
    stays_text = content.isascii() and rng.random() < 0.95
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, size = rng.randrange(len(content) + 1), rng.choice([0, 1, 1, 2, 7, 40])
        words = list(re.finditer(rb"[\w.]+", content))
        if words and rng.random() < 0.6:
            at, end = rng.choice(words).span()
            size = end - at
        piece = content[rng.randrange(len(content) + 1) :][:40]
        new = rng.choice([*rng.choices(TOKENS, k=5), rng.randbytes(size), piece, b""])
        content = content[:at] + new + content[at + size :] * (rng.random() < 0.97)
    return content.decode(errors="ignore").encode() if stays_text else content


def damaged_member(content, rng):
    """Damage inside a zip archive, which its checksums would otherwise catch first."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            member = bytearray(old.read(name))
            if name == chosen and rng.random() < 0.5:
                member[-rng.randint(1, max(len(member) - 128, 1))] = rng.choice([0, 1, 9, 127, 255])
            elif name == chosen:
                member = damaged(bytes(member), rng)
            new.writestr(name, bytes(member))
    return file.getvalue()


def check_result(result):
    if isinstance(result, lrcore.Ratings):
        assert len(result.users) == len(result.items) == len(result.values) > 0
        assert np.isfinite(result.values).all()
    elif sp.issparse(result):
        result.check_format()
    elif not isinstance(result, dict):
        assert np.ndim(result) in (1, 2) and np.asarray(result).dtype.kind in "biuf"


def run_case(seed, path):
    rng = random.Random(seed)
    reader, content = rng.choice(samples())
    inside = content.startswith(b"PK") and rng.random() < 0.8
    content = (damaged_member if inside else damaged)(content, rng)
    if rng.random() < 0.1:
        packed = rng.choice(
            [functools.partial(gzip.compress, mtime=0), bz2.compress, lzma.compress]
        )
        content = damaged(packed(content), rng) if rng.random() < 0.5 else packed(content)
    names = [name for name in OPTIONS if reader is not lrcore.read_titles and rng.random() < 0.05]
    options = {name: rng.choice(OPTIONS[name]) for name in names}
    if reader is lrcore.read_ratings and rng.random() < 0.2:
        options |= rng.choice([{"layout": "wide"}, {"layout": "lists"}, {"drop_missing": True}])
    path.unlink(missing_ok=True)  # an earlier result may still map the old file
    path.write_bytes(content)
    try:
        result = reader(path, **options)
    except MemoryError as error:
        assert "would need" in str(error)
        return "too large"
    except ValueError as error:
        assert str(path) in str(error)
        return "refused"
    check_result(result)
    return "read"
