import copy
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from lrcore import Ratings
from lrcore._solvers.item_models import sequences
from lrcore.recommend.next_item import NextItem
from tests.reference.item_models import next_item_weights, past_sums

SPARSE_ONLY = {
    "alpha": 2, "n_neighbors": 99, "n_components": 0, "blend": 0, "repeat": 0.5,
    "source_power": 0, "target_power": 0, "factor_power": 0, "prior": 0,
}  # fmt: skip


def walks(n_users=400, length=8, n_items=60):
    """Each user starts anywhere on a circle, and mostly goes on by one item, else by two."""
    rng = np.random.default_rng(0)
    steps = rng.choice([1, 2], (n_users, length), p=[0.8, 0.2])
    items = (rng.integers(n_items, size=(n_users, 1)) + steps.cumsum(axis=1)) % n_items
    users, times = np.indices(items.shape).reshape(2, -1)
    return Ratings(users, items.ravel(), times=times)


@functools.cache
def fitted():
    return NextItem().fit(walks())


@pytest.mark.kernels
def test_scores_are_those_of_a_plain_regression_on_baskets():
    rng = np.random.default_rng(0)
    users, items, times = rng.integers([[12], [15], [30]], size=(3, 500))
    model = NextItem(**SPARSE_ONLY).fit(Ratings(users, items, times=times))
    assert model.constants_ == SPARSE_ONLY
    histories = [
        [set(items[(users == user) & (times == time)]) for time in np.unique(times[users == user])]
        for user in range(12)
    ]
    weights = next_item_weights(histories, 15, alpha=2)
    assert_allclose(model.recent_weights_.toarray(), weights[:15], atol=1e-4)
    assert_allclose(model.past_weights_.toarray(), weights[15:], atol=1e-4)
    recent, past = (past_sums(histories[3], 15, *window) for window in ((0.3, 3), (0.85, 20)))
    held = [[item in basket for item in range(15)] for basket in histories[3][::-1]]
    habit = np.average(held, axis=0, weights=0.95 ** np.arange(len(held)))
    scores = np.r_[recent, past] @ weights + 0.5 * habit
    top = model.recommend(3, n=15, exclude_seen=False)
    assert_allclose(top.scores, scores[top.items], atol=1e-4)
    assert_allclose(model.explain(3, 4, n=15).scores.sum(), scores[4], atol=1e-4)


def test_a_visit_is_read_in_its_order():
    model = fitted()
    assert model.repeat_ == 0
    assert model.recommend_new([40, 41, 10, 11], n=1).items.tolist() == [12]
    assert model.recommend_new([10, 11, 40, 41], n=1).items.tolist() == [42]
    timed = Ratings([0] * 4, [10, 11, 40, 41], times=[3, 4, 1, 2])
    assert model.recommend_new(timed, n=1).items.tolist() == [12]
    own = walks()[walks().users == 7].items
    assert_allclose(model.recommend_new(own).scores, model.recommend(7).scores, atol=1e-6)


def test_row_order_and_the_unit_of_time_do_not_matter():
    events = walks(100)
    baskets = Ratings(events.users, events.items, times=events.times // 2)
    mixed = baskets[np.random.default_rng(0).permutation(len(baskets))]
    dates = np.datetime64("2024-01-01") + mixed.times * np.timedelta64(7, "h")
    first, second = (
        NextItem().fit(rows).recommend()
        for rows in (baskets, Ratings(mixed.users, mixed.items, times=dates))
    )
    assert_array_equal(first.scores, second.scores)


def test_update_puts_events_in_their_place_in_time():
    model = copy.copy(fitted())
    model.update(Ratings([0, 0, 1, "new"], [30, 31, 31, 50], times=[100, 101, -5, 0]))
    top = model.recommend([0, 1, "new"], n=1, exclude_seen=False).items.tolist()
    assert top == [32, *fitted().recommend(1, n=1, exclude_seen=False).items, 51]


def test_rows_without_times_or_with_other_times_are_refused():
    with pytest.raises(ValueError, match="order of events, but these rows have no times"):
        NextItem().fit([[0, 1], [0, 2]])
    model = copy.copy(fitted())
    with pytest.raises(ValueError, match="no times"):
        model.update([[0, 1]])
    with pytest.raises(ValueError, match="are numbers, but these are dates"):
        model.update(Ratings([0], [1], times=np.array(["2024-01-01"], "M8[D]")))


def test_repeat_purchases_are_predicted_as_well_as_by_each_users_own_counts():
    rng = np.random.default_rng(0)
    staples, chances = rng.integers(1500, size=(300, 20)), rng.beta(1, 3, (300, 1, 20))
    users, times, slots = np.nonzero(rng.random((300, 12, 20)) < chances)
    events = Ratings(users, staples[users, slots], times=times)
    train, test = events[times < 11], events[times == 11]
    model = NextItem(n_neighbors=30, n_components=16).fit(train)
    wanted = set(zip(test.users, test.items, strict=True))
    top = model.recommend(n=5, exclude_seen=False)
    counts = np.zeros((300, 1500))
    np.add.at(counts, (train.users, train.items), 1)
    favourites = {(u, i) for u in range(300) for i in np.argsort(-counts[u])[:5]}
    assert len(wanted & set(zip(top.users, top.items, strict=True))) > 0.97 * len(
        wanted & favourites
    )


def test_long_logs_keep_the_latest_rows(monkeypatch):
    users, times = np.indices((50, 12)).reshape(2, -1)
    events = Ratings(users, times, times=times)
    monkeypatch.setattr(sequences, "_MOST_ENTRIES", 50 * (11 + 10))
    into = abs(NextItem(**SPARSE_ONLY).fit(events).past_weights_).sum(axis=0)
    assert np.flatnonzero(into).tolist() == [10, 11]


def test_order_is_worth_something_on_generated_clicks():
    train, test = lrcore.model_selection.leave_last_out(
        lrcore.datasets.make_clicks(1500, 1500, 25_000)
    )
    options = {"n_neighbors": 40, "n_components": 48}
    ours, plain = (c(**options).fit(train).score(test) for c in (NextItem, lrcore.LinearRanker))
    assert ours > plain
