"""The real data sets under $LRCORE_DATA, with the splits that benchmarks and tests share."""

import functools
import gzip
import io
import os
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

import lrcore

Labelled = tuple[np.ndarray, np.ndarray]
SHAPES = ("aggregation", "chainlink", "compound", "flame", "jain", "spiral")
RATINGS = {
    "ml-100k": "ml-100k/u.data",
    "ml-1m": "ml-1m/ratings.tsv.gz",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "filmtrust": "filmtrust/ratings.txt",
    "lastfm": "lastfm/user_artists.dat",
}
_PUBLISHED_SPLITS = {
    "u1": ("ml-100k/u1.base", "ml-100k/u1.test"),
    "flixster": ("flixster/train.tsv", "flixster/test.tsv"),
}


class MissingData(FileNotFoundError):
    """A test that meets this is skipped."""


def path(name: str) -> Path:
    found = Path(os.environ.get("LRCORE_DATA", "")) / name
    if not found.exists():
        raise MissingData(f"set LRCORE_DATA to a folder that holds {name}")
    return found


@functools.cache
def ratings_split(name: str) -> tuple[Any, Any]:
    """Training and test Ratings: the published split, or every tenth row for the test.

    "10M" is generated, and tests on a random tenth.
    """
    if name in _PUBLISHED_SPLITS:
        train, test = (lrcore.read_ratings(path(file)) for file in _PUBLISHED_SPLITS[name])
        return train, test
    if name == "10M":
        ratings = lrcore.datasets.make_ratings(70_000, 10_700, 10_000_000, random_state=0)
        is_test = np.random.default_rng(0).random(len(ratings)) < 0.1
    else:
        ratings = lrcore.read_ratings(path(RATINGS[name]))
        is_test = np.arange(len(ratings)) % 10 == 9
    return ratings[~is_test], ratings[is_test]


def flixster_graphs() -> dict[str, np.ndarray]:
    """Both edge tables, as options of `fit`."""
    return {
        name: np.loadtxt(path(f"flixster/{name}.tsv"), int, skiprows=1)
        for name in ("user_graph", "item_graph")
    }


@functools.cache
def mnist(part: str = "train") -> Labelled:
    """ "train", "test" or "all", as float32 pixels in [0, 1]."""
    if part == "all":
        (X, y), (X_test, y_test) = mnist("train"), mnist("test")
        return np.vstack([X, X_test]), np.concatenate([y, y_test])

    def read(file: str, offset: int) -> np.ndarray:
        stem = "train" if part == "train" else "t10k"
        content = gzip.decompress(path(f"mnist/{stem}-{file}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=offset)

    return read("images-idx3", 16).reshape(-1, 784) / np.float32(255), read("labels-idx1", 8)


def cifar10() -> Labelled:
    """The 10,000 images in name order, as float32 in [0, 1]. Every fifth is for testing."""
    from PIL import Image

    with tarfile.open(path("cifar10/test-jpeg.tar.gz")) as archive:
        images = {
            member.name: np.asarray(
                Image.open(io.BytesIO(archive.extractfile(member).read()))
            ).ravel()
            for member in archive
            if member.isfile()
        }
    names = sorted(images)
    labels = np.unique([Path(name).parent.name for name in names], return_inverse=True)[1]
    return np.stack([images[name] for name in names]) / np.float32(255), labels


def coil20() -> Labelled:
    content = loadmat(path("coil20/COIL20.mat"))
    return np.ascontiguousarray(content["fea"]), content["gnd"].ravel()


def tox171() -> Labelled:
    content = loadmat(path("gene-expression/TOX-171.mat"))
    return np.ascontiguousarray(content["X"]), content["Y"].ravel()


def libsvm(name: str) -> Labelled:
    """ "pendigits" or "dna.scale", dense."""
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(str(path(f"libsvm/{name}")))
    return X.toarray(), y.astype(int)


def shape(name: str) -> Labelled:
    points = np.loadtxt(path(f"shapes/{name}.data.gz"))
    return points, np.loadtxt(path(f"shapes/{name}.labels0.gz"), dtype=int)


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)
