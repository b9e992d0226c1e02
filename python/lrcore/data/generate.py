"""Synthetic data with known structure."""

from __future__ import annotations

import numpy as np

from .._runtime.memory import require_memory
from .._runtime.rules import integer, real
from .ids import IdIndex
from .ratings import Ratings
from .tables.convert import Columns

_BLOCK_RATINGS = 2**19
# Above this share of all pairs, redrawing repeats costs more than ranking every pair.
_DENSE_SHARE = 0.1


def make_ratings(
    n_users: int = 1000,
    n_items: int = 500,
    n_ratings: int = 50_000,
    *,
    rank: int = 12,
    noise: float = 0.72,
    activity_spread: float = 1.1,
    popularity_spread: float = 1.7,
    random_state: int | None = 0,
) -> Ratings:
    """Generated ratings from 1 to 5: biases plus a low-rank term plus noise, rounded.

    Pairs are distinct, sorted by user and item, and drawn in proportion to the user's activity
    times the item's popularity. Ids count from 0; one that was never drawn stays in the index.

    Parameters
    ----------
    n_users, n_items, n_ratings : int
        The size of the result.
    rank : int
        The number of taste factors.
    noise : float
        The standard deviation of the noise, before rounding.
    activity_spread, popularity_spread : float
        σ of the log-normal activity of users and popularity of items.
    random_state : int or None
        The seed.

    Returns
    -------
    Ratings
        The generated rows, without times.

    Examples
    --------
    >>> make_ratings(300, 200, 5000)
    Ratings(5,000 ratings, 300 users, 200 items)
    """
    if min(n_users, n_items, n_ratings, rank) < 1 or n_ratings > n_users * n_items:
        raise ValueError(
            "sizes and rank must be positive, and n_ratings at most n_users × n_items; got "
            f"{n_users=}, {n_items=}, {n_ratings=}, {rank=}"
        )
    require_memory(12 * n_ratings + (12 * rank + 32) * (n_users + n_items), "these ratings")
    random = np.random.default_rng(random_state)
    activity = random.lognormal(0, activity_spread, n_users)
    popularity = random.lognormal(0, popularity_spread, n_items)
    user_bias, item_bias = random.normal(3.55, 0.4, n_users), random.normal(0, 0.45, n_items)
    spread = (0.3 / rank) ** 0.25  # gives the low-rank term a variance of 0.3
    user_factors = random.normal(0, spread, (n_users, rank)).astype(np.float32)
    item_factors = random.normal(0, spread, (n_items, rank)).astype(np.float32)

    users, items = np.empty((2, n_ratings), dtype=np.int32)
    values = np.empty(n_ratings, dtype=np.float32)
    step = max(1, _BLOCK_RATINGS * n_users // n_ratings)
    done = 0
    for start in range(0, n_users, step):
        block, left = activity[start : start + step], n_ratings - done
        room_after = (n_users - start - len(block)) * n_items
        share = round(left * block.sum() / activity[start:].sum())
        count = min(max(share, left - room_after), len(block) * n_items)
        user, item = np.divmod(_draw_pairs(block, popularity, count, random), n_items)
        user += start
        taste = np.einsum("ij,ij->i", user_factors.take(user, 0), item_factors.take(item, 0))
        score = user_bias[user] + item_bias[item] + taste + random.normal(0, noise, count)
        rows = slice(done, done + count)
        users[rows], items[rows], values[rows] = user, item, np.clip(np.rint(score), 1, 5)
        done += count
    user_index, item_index = IdIndex(np.arange(n_users)), IdIndex(np.arange(n_items))
    return Ratings._of(Columns(user_index, users, item_index, items, values))


def make_low_rank(
    n_rows: int = 200,
    n_columns: int = 100,
    rank: int = 5,
    *,
    missing: float = 0.5,
    noise: float = 0.0,
    random_state: int | None = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """A matrix of the given rank, with entries of variance 1: as observed, and whole.

    Parameters
    ----------
    n_rows, n_columns, rank : int
        The matrix's shape and rank.
    missing : float
        The share of the observed cells that are NaN.
    noise : float
        The standard deviation of the Gaussian noise in the observed cells.
    random_state : int or None
        The seed.

    Returns
    -------
    observed, whole : ndarray of shape (n_rows, n_columns)
        The matrix with its noise and gaps, and without them.

    Examples
    --------
    >>> observed, whole = make_low_rank(30, 20, rank=3, missing=0.25)
    >>> int(np.isnan(observed).sum()), int(np.linalg.matrix_rank(whole))
    (150, 3)
    """
    for name, size in (("n_rows", n_rows), ("n_columns", n_columns), ("rank", rank)):
        integer().check(name, size)
    real(0, 1).check("missing", missing)
    require_memory(32 * n_rows * n_columns + 8 * rank * (n_rows + n_columns), "this matrix")
    random = np.random.default_rng(random_state)
    whole = random.normal(size=(n_rows, rank)) @ random.normal(0, rank**-0.5, (rank, n_columns))
    observed = random.normal(whole, noise)
    observed.flat[random.choice(whole.size, round(missing * whole.size), replace=False)] = np.nan
    return observed, whole


def _draw_pairs(
    activity: np.ndarray, popularity: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """`count` distinct values of user × n_items + item, in order."""
    n_users, n_items = len(activity), len(popularity)
    if count > _DENSE_SHARE * n_users * n_items:
        waits = random.exponential(size=n_users * n_items) / np.outer(activity, popularity).ravel()
        return np.sort(np.argpartition(waits, count - 1)[:count])

    def draw(weights: np.ndarray, size: int) -> np.ndarray:
        return np.repeat(np.arange(len(weights)), random.multinomial(size, weights / weights.sum()))

    pairs = np.empty(0, dtype=np.int64)
    for _ in range(1000):
        if len(pairs) >= count:
            return np.delete(pairs, random.choice(len(pairs), len(pairs) - count, replace=False))
        size = 2 * (count - len(pairs)) + count // 8 if len(pairs) else count + count // 4
        drawn = draw(activity, size) * n_items + random.permutation(draw(popularity, size))
        pairs = np.sort(np.concatenate([pairs, drawn]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    raise ValueError("too few pairs are likely; lower activity_spread or popularity_spread")
