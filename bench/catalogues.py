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
    """Generated training clicks, and a random hundredth as the test. A few pairs repeat.

    Items lie on a circle and have log-normal popularity. Each user has three interests, which are
    places on the circle. A click falls near one of them, at a scale of 30 or 1,000 items, or for
    one click in ten anywhere, in proportion to popularity. Item ids are shuffled.
    """
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 0.8, n_users)
    counts = random.multinomial(n_clicks, activity / activity.sum())
    users = np.repeat(np.arange(n_users, dtype=np.int32), counts)
    mass = np.cumsum(random.lognormal(0, 1.2, n_items))
    interests, names = random.random((n_users, 3)), random.permutation(n_items)
    items = np.empty(n_clicks, np.int32)
    for begin in range(0, n_clicks, 1 << 20):
        who = users[begin : begin + (1 << 20)]
        reach = random.choice([30 / n_items, 1000 / n_items, 1], len(who), p=[0.6, 0.3, 0.1])
        places = interests[who, random.integers(3, size=len(who))] + random.laplace(0, reach)
        items[begin : begin + len(who)] = names[np.searchsorted(mass, places % 1 * mass[-1])]
    return _random_split(Ratings(users, items), 0.01)
