"""Ratings with two planted groups, and each recommender fitted on them once."""

import functools

import numpy as np

from lrcore import Ratings
from tests.catalogue import timed

N_USERS, N_ITEMS = 90, 50


def planted():
    """Two groups, each of which rates its own half of the items more often and higher."""
    rng = np.random.default_rng(0)
    same = np.arange(N_USERS)[:, None] % 2 == np.arange(N_ITEMS) % 2
    users, items = np.nonzero(rng.random(same.shape) < np.where(same, 0.55, 0.15))
    values = 2.2 + 1.8 * same[users, items] + rng.normal(0, 0.3, N_ITEMS)[items]
    return Ratings(users, items, np.clip(np.rint(values + rng.normal(0, 0.4, len(users))), 1, 5))


DATA = planted()
PAIRS = np.column_stack([DATA.users, DATA.items])
ALL_PAIRS = np.indices((N_USERS, N_ITEMS)).reshape(2, -1).T


@functools.cache
def fitted(cls):
    return cls().fit(timed(cls, DATA))


def history_of(user):
    mine = DATA[DATA.users == user]
    return dict(zip(mine.items.tolist(), mine.values.tolist(), strict=True))
