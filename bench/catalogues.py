"""Click data with long-tailed catalogues, and the splits on which rankers are compared."""

import functools

import numpy as np

import lrcore
from lrcore import Ratings

from .data import path, ratings_split

Split = tuple[Ratings, Ratings]
PUBLISHED = ("gowalla", "amazon-cds")
CLICKS = (*PUBLISHED, "citeulike-a", "lastfm", "ml-1m")
SEQUENCES = ("ml-1m", "beauty")


def _random_split(clicks: Ratings, share: float) -> Split:
    is_test = np.random.default_rng(0).random(len(clicks)) < share
    return clicks[~is_test], clicks[is_test]


@functools.cache
def citeulike() -> Ratings:
    """All of citeulike-a's clicks. The articles' tags are in "citeulike-a/items.parquet"."""
    return lrcore.read_ratings(path("citeulike-a/clicks.parquet"))


@functools.cache
def clicks_split(name: str) -> Split:
    """Training and test rows of one of `CLICKS`.

    Gowalla and Amazon-CDs have published splits. citeulike-a tests on a random fifth, and the
    others on every tenth row.
    """
    if name in PUBLISHED:
        train, test = (
            lrcore.read_ratings(path(f"{name}/{part}.parquet")) for part in ("train", "test")
        )
        return train, test
    return _random_split(citeulike(), 0.2) if name == "citeulike-a" else ratings_split(name)


@functools.cache
def sequence_split(name: str) -> Split:
    """Training and test rows of one of `SEQUENCES`: each user's last row is the test."""
    events = lrcore.read_ratings(path(f"sequences/{name}.parquet"))
    latest = np.zeros(events.n_users, events.times.dtype)
    np.maximum.at(latest, events.user_codes, events.times)
    is_test = events.times == latest[events.user_codes]
    return events[~is_test], events[is_test]


def clicks_with_taste(n_users: int, n_items: int, n_clicks: int) -> Split:
    """Generated training clicks without their times, and a random hundredth as the test."""
    clicks = lrcore.datasets.make_clicks(n_users, n_items, n_clicks)
    return _random_split(Ratings(clicks.users, clicks.items), 0.01)
