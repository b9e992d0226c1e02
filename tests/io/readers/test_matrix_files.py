import gzip
import io

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from bench import data
from lrcore import read_matrix

pytestmark = pytest.mark.filterwarnings("error")
X = np.array([[1.5, 0, 3, 2], [0, -2.25, 1, 7], [4, 0.5, 0, 1]])
FRAME = pd.DataFrame(X, pd.Index(["007", "b", "c"], name="sample"), ["w", "x", "y", "z"])
WRITERS = {
    "npy": lambda file: np.save(file, X),
    "npy of images": lambda file: np.save(file, X.reshape(3, 2, 2)),
    "npz": lambda file: np.savez(file, anything=X, other=np.ones(7)),
    "sparse npz": lambda file: sp.save_npz(file, sp.csc_array(X)),
    "market": lambda file: scipy.io.mmwrite(file, sp.coo_array(X)),
    "dense market": lambda file: scipy.io.mmwrite(file, X),
    "libsvm": lambda file: dump_svmlight_file(X, [1, 2, 3], file, zero_based=False, comment="x"),
    "idx": lambda file: file.write(
        gzip.compress(b"\0\0\x0e\x02\0\0\0\x03\0\0\0\x04" + X.astype(">f8").tobytes())
    ),
    "savetxt": lambda file: np.savetxt(file, X, header="a note"),
    "csv": lambda file: FRAME.to_csv(file),
    "bare csv": lambda file: FRAME.to_csv(file, header=False, index=False),
    "numbered csv": lambda file: pd.DataFrame(X).to_csv(file),
    "numbered columns": lambda file: pd.DataFrame(X).to_csv(file, index=False),
    "european": lambda file: FRAME.to_csv(file, sep=";", decimal=","),
    "as R writes": lambda file: FRAME.to_csv(file, sep="\t", index_label=False),
    "parquet": lambda file: FRAME.to_parquet(file),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("transpose", [False, True])
def test_every_form_gives_the_same_numbers(write, transpose, tmp_path):
    with (tmp_path / "matrix").open("wb") as file:
        write(file)
    found = read_matrix(tmp_path / "matrix", transpose)
    assert np.array_equal(found.toarray() if sp.issparse(found) else found, X.T if transpose else X)


def test_npy_is_mapped_and_pickles_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float32))
    found = read_matrix(tmp_path / "x.npy")
    assert isinstance(found, np.memmap) and found.dtype == np.float32
    np.save(tmp_path / "x.npy", X.astype(object))
    with pytest.raises(ValueError, match=r"x\.npy"):
        read_matrix(tmp_path / "x.npy")


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_names_and_labels_are_kept(write, tmp_path):
    getattr(FRAME.assign(Label=[3, 1, 3]), write)(tmp_path / "table")
    found, labels = read_matrix(tmp_path / "table", return_labels=True)
    pd.testing.assert_frame_equal(found, FRAME)
    assert labels.tolist() == [3, 1, 3]
    assert read_matrix(tmp_path / "table", transpose=True).to_dict() == FRAME.T.to_dict()
    assert read_matrix(tmp_path / "table", label=False).shape == (3, 5)


def test_a_column_of_repeated_text_is_the_label():
    found, labels = read_matrix(io.StringIO("1,2,cat\n3,4,cat\n5,6,dog\n"), return_labels=True)
    assert (found.shape, labels.tolist()) == ((3, 2), ["cat", "cat", "dog"])


def test_gaps_become_nan_and_an_empty_row_keeps_its_place():
    found = read_matrix(io.StringIO(",2,NA\n,,\n4,?,6\n"), missing="?")
    assert np.isnan(found).tolist() == [[True, False, True], [True] * 3, [False, True, False]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,a,b\nx,1,2\ny,3,4\nz,5,oops\n", "line 4, column 'b': 'oops'"),
        (b"a,b,c\n1,5%,2\n3,6%,4\n", "line 2, column 'b'"),
        (b"400,410,420,430\n0.5,0.25,0.5,0.75\n", "header="),
        (b"\0\0\x08\x02\0\0\0\x03\0\0\0\x04abc", "12 bytes"),
        (b"%%MatrixMarket matrix coordinate real general\n9 9 99999999999\n1 1 1\n", "promises"),
        (b"PK\x03\x04broken", "damaged"),
    ],
)
def test_errors_name_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read_matrix(io.BytesIO(content))


def test_real_files():
    images = read_matrix(data.path("mnist/t10k-images-idx3-ubyte.gz"))
    assert images.dtype == np.uint8
    assert np.array_equal(images / np.float32(255), data.mnist("test")[0])
    features, labels = read_matrix(data.path("libsvm/pendigits"), return_labels=True)
    assert np.array_equal(features.toarray(), data.libsvm("pendigits")[0])
    assert np.array_equal(labels, data.libsvm("pendigits")[1])
    assert np.array_equal(read_matrix(data.path("shapes/jain.data.gz")), data.shape("jain")[0])
