"""Public data sets, downloaded once into a cache and checked against their published sums."""

import os
import tarfile
import zipfile
from typing import Literal, get_args

import numpy as np

from .._runtime.rules import one_of
from ..data.ratings import Ratings
from .readers.matrix import read_matrix
from .readers.ratings import read_ratings, read_titles

Folder = str | os.PathLike[str] | None
Size = Literal["100k", "1m", "10m", "20m", "25m"]
Part = Literal["train", "test", "all"]
_MOVIELENS = "https://files.grouplens.org/datasets/movielens"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_CIFAR = "https://www.cs.toronto.edu/~kriz"
_MD5 = {
    "ml-100k.zip": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m.zip": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m.zip": "ce571fd55effeba0271552578f2648bd",
    "ml-20m.zip": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m.zip": "6b51fb2759a8657d3bfcbfc42b592ada",
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    "cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530",
}
# The ratings, the titles, and the encoding of the titles.
_MOVIELENS_FILES = {
    "100k": ("u.data", "u.item", "latin-1"),
    "1m": ("ratings.dat", "movies.dat", "latin-1"),
    "10m": ("ratings.dat", "movies.dat", "utf-8"),
    "20m": ("ratings.csv", "movies.csv", "utf-8"),
    "25m": ("ratings.csv", "movies.csv", "utf-8"),
}
_PART = one_of(*get_args(Part))


def _fetch(name: str, base_url: str, cache: Folder) -> str:
    import pooch

    folder = cache or os.environ.get("LRCORE_CACHE") or pooch.os_cache("lrcore")
    return pooch.retrieve(f"{base_url.rstrip('/')}/{name}", f"md5:{_MD5[name]}", name, folder)


def fetch_movielens(
    size: Size = "100k", *, titles: bool = False, cache: Folder = None, base_url: str = _MOVIELENS
) -> Ratings | tuple[Ratings, dict[int | str, str]]:
    """MovieLens ratings (GroupLens; Harper and Konstan 2015), for research use.

    Parameters
    ----------
    size : "100k", "1m", "10m", "20m" or "25m"
        The release, by its number of ratings.
    titles : bool
        Return `(ratings, titles)`, with a mapping from item ids to titles.
    cache : path, optional
        Where downloads are kept: by default `$LRCORE_CACHE`, or the user's cache folder.
    base_url : str
        A mirror that holds the same files.

    Returns
    -------
    Ratings, or (Ratings, dict)
        The ratings with their times, and the titles if they are asked for.
    """
    one_of(*_MOVIELENS_FILES).check("size", size)
    ratings_file, titles_file, encoding = _MOVIELENS_FILES[size]
    with zipfile.ZipFile(_fetch(f"ml-{size}.zip", base_url, cache)) as archive:
        members = {os.path.basename(name): name for name in archive.namelist()}
        ratings = read_ratings(archive.open(members[ratings_file]))
        if titles:
            return ratings, read_titles(archive.open(members[titles_file]), encoding=encoding)
    return ratings


def fetch_mnist(
    part: Part = "train", *, cache: Folder = None, base_url: str = _MNIST
) -> tuple[np.ndarray, np.ndarray]:
    """MNIST digits (LeCun, Cortes and Burges).

    Parameters
    ----------
    part : "train", "test" or "all"
        The 60,000 training images, the 10,000 test images, or both.
    cache, base_url
        As for `fetch_movielens`.

    Returns
    -------
    images : uint8 ndarray of shape (n_images, 784)
        Each row reshapes to (28, 28).
    labels : uint8 ndarray of shape (n_images,)
        The classes, from 0 to 9.
    """
    _PART.check("part", part)
    stems = {"train": ["train"], "test": ["t10k"], "all": ["train", "t10k"]}[part]

    def read(kind: str) -> np.ndarray:
        files = [_fetch(f"{stem}-{kind}-ubyte.gz", base_url, cache) for stem in stems]
        return np.concatenate([read_matrix(file) for file in files])

    return read("images-idx3"), read("labels-idx1")


def fetch_cifar10(
    part: Part = "train", *, cache: Folder = None, base_url: str = _CIFAR
) -> tuple[np.ndarray, np.ndarray]:
    """CIFAR-10 (Krizhevsky 2009).

    Parameters
    ----------
    part : "train", "test" or "all"
        The 50,000 training images, the 10,000 test images, or both.
    cache, base_url
        As for `fetch_movielens`.

    Returns
    -------
    images : uint8 ndarray of shape (n_images, 3072)
        Each row reshapes to (32, 32, 3).
    labels : uint8 ndarray of shape (n_images,)
        The classes, from 0 to 9.
    """
    _PART.check("part", part)
    prefix = {"train": ("data_",), "test": ("test_",), "all": ("data_", "test_")}[part]
    with tarfile.open(_fetch("cifar-10-binary.tar.gz", base_url, cache)) as archive:
        batches = {
            member.name: np.frombuffer(file.read(), np.uint8).reshape(-1, 1 + 3 * 32 * 32)
            for member in archive
            if os.path.basename(member.name).startswith(prefix)
            and (file := archive.extractfile(member))
        }
    records = np.concatenate([batches[name] for name in sorted(batches)])
    planes = records[:, 1:].reshape(len(records), 3, -1)
    return planes.transpose(0, 2, 1).reshape(len(records), -1), records[:, 0].copy()
