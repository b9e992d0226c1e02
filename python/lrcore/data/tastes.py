"""Generated clicks with taste and order, on which rankers can be told apart."""

import numpy as np

from .._ops.csr import spans
from .._runtime.memory import require_memory
from .._runtime.random import Seed, generator
from .._runtime.rules import integer
from .ratings import Ratings

_INTERESTS = 3
# The σ of the log-normal activity of users, and of the popularity of items.
_ACTIVITY_SPREAD, _POPULARITY_SPREAD = 0.8, 1.2
# How far from an interest a click falls, in items, and how often.
_REACHES, _SHARES = (30, 1000, np.inf), (0.6, 0.3, 0.1)


def make_clicks(
    n_users: int = 3000, n_items: int = 2000, n_clicks: int = 60_000, *, random_state: Seed = 0
) -> Ratings:
    """Generate clicks with times, from users who have tastes, on a catalogue with a long tail.

    The items lie on a circle, in shuffled order. Each user has three interests, one after another,
    which are places on the circle. Most clicks fall near the current interest and some anywhere,
    always in proportion to the items' popularity. A user may click an item again.

    Parameters
    ----------
    n_users, n_items, n_clicks : int
        The size of the result. Ids count from 0, and a few may never be drawn.
    random_state : int, NumPy generator or None
        The seed.

    Returns
    -------
    Ratings
        The clicks. A click's time is its place among those of its user.

    Examples
    --------
    >>> len(make_clicks(30, 20, 500))
    500
    """
    for name, size in (("n_users", n_users), ("n_items", n_items), ("n_clicks", n_clicks)):
        integer().check(name, size)
    require_memory(32 * n_clicks + 48 * (n_users + n_items), "these clicks")
    random = generator(random_state)
    activity = random.lognormal(0, _ACTIVITY_SPREAD, n_users)
    counts = random.multinomial(n_clicks, activity / activity.sum())
    users = np.repeat(np.arange(n_users, dtype=np.int32), counts)
    times = np.arange(n_clicks) - np.repeat(counts.cumsum() - counts, counts)
    mass = np.cumsum(random.lognormal(0, _POPULARITY_SPREAD, n_items))
    interests, names = random.random((n_users, _INTERESTS)), random.permutation(n_items)
    items = np.empty(n_clicks, np.int32)
    for run in spans(n_clicks):
        who = users[run]
        reach = random.choice(np.minimum(np.divide(_REACHES, n_items), 1), len(who), p=_SHARES)
        places = interests[who, _INTERESTS * times[run] // counts[who]] + random.laplace(0, reach)
        items[run] = names[np.searchsorted(mass, places % 1 * mass[-1])]
    return Ratings(users, items, times=times)
