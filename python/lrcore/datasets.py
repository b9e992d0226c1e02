"""Generated data, and public data sets with a checksummed cache."""

from .data.generate import make_low_rank, make_ratings
from .data.tastes import make_clicks
from .io.download import fetch_cifar10, fetch_mnist, fetch_movielens

__all__ = [
    "fetch_cifar10",
    "fetch_mnist",
    "fetch_movielens",
    "make_clicks",
    "make_low_rank",
    "make_ratings",
]
