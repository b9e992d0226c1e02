import functools
import gzip
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import numpy as np
import pytest

from lrcore import datasets
from lrcore.io import download


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Publishes a file on a loopback server, and returns the options that fetch from it."""
    served = tmp_path / "served"
    served.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def publish(name, content):
            (served / name).write_bytes(content)
            monkeypatch.setitem(download._MD5, name, hashlib.md5(content).hexdigest())
            return {
                "base_url": f"http://127.0.0.1:{server.server_port}",
                "cache": tmp_path / "cache",
            }

        yield publish
        server.shutdown()


def movielens():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::7::5::978300760\n2::7::3::978300761\n")
        archive.writestr("ml-1m/movies.dat", "7::Amélie::Comedy\n".encode("latin-1"))
    return content.getvalue()


def test_downloads_are_cached_and_a_damaged_copy_is_replaced(mirror, tmp_path):
    options = mirror("ml-1m.zip", movielens())
    ratings, titles = datasets.fetch_movielens("1m", titles=True, **options)
    assert (ratings.values.tolist(), titles) == ([5, 3], {7: "Amélie"})
    (tmp_path / "cache/ml-1m.zip").write_bytes(b"damaged")
    assert len(datasets.fetch_movielens("1m", **options)) == 2
    (tmp_path / "served/ml-1m.zip").unlink()
    assert len(datasets.fetch_movielens("1m", **options)) == 2


def test_a_wrong_checksum_is_refused_and_not_kept(mirror, tmp_path):
    options = mirror("ml-1m.zip", movielens())
    (tmp_path / "served/ml-1m.zip").write_bytes(b"something else")
    with pytest.raises(ValueError, match="MD5"):
        datasets.fetch_movielens("1m", **options)
    assert not list((tmp_path / "cache").iterdir())


def test_mnist(mirror):
    for stem, digit in (("train", 3), ("t10k", 8)):
        images = b"\0\0\x08\x03" + np.array([1, 28, 28], ">u4").tobytes() + bytes([digit] * 784)
        mirror(f"{stem}-images-idx3-ubyte.gz", gzip.compress(images))
        options = mirror(
            f"{stem}-labels-idx1-ubyte.gz",
            gzip.compress(b"\0\0\x08\x01\0\0\0\x01" + bytes([digit])),
        )
    X, y = datasets.fetch_mnist("all", **options)
    assert (X.shape, X[:, 0].tolist(), y.tolist()) == ((2, 784), [3, 8], [3, 8])


def test_cifar10_is_in_batch_order_with_colours_last(mirror):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for label, name in ((2, "data_batch_2"), (9, "test_batch"), (1, "data_batch_1")):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = 3073
            archive.addfile(
                member, io.BytesIO(bytes([label] + [10] * 1024 + [20] * 1024 + [30] * 1024))
            )
    X, y = datasets.fetch_cifar10(**mirror("cifar-10-binary.tar.gz", content.getvalue()))
    assert y.tolist() == [1, 2]
    assert (X.reshape(2, 32, 32, 3) == [10, 20, 30]).all()
