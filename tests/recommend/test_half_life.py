"""`half_life` on every ranker."""

from datetime import timedelta

import numpy as np
import pytest

import lrcore
from lrcore import Ratings

from ..catalogue import RANKERS

every_ranker = pytest.mark.parametrize("cls", RANKERS)
DAY, START = 86_400, 1_500_000_000


def drifting(days=100):
    """Each 20 days bring ten new items into fashion, and the first ten are the most used."""
    rng = np.random.default_rng(0)
    day = np.concatenate([rng.uniform(0, 20, 1200), rng.uniform(20, days, 1600)])
    items = 10 * (day // 20).astype(int) + rng.integers(0, 10, len(day))
    return Ratings(rng.integers(0, 400, len(day)), items, times=START + (day * DAY).astype(int))


CLICKS = drifting()
DATED = Ratings(CLICKS.users, CLICKS.items, times=CLICKS.times.astype("datetime64[s]"))
PAIRS = np.indices((20, 50)).reshape(2, -1).T


def test_popular_sums_the_weight_of_each_users_latest_click():
    model = lrcore.Popular(half_life=2 * DAY).fit(CLICKS)
    latest = CLICKS.to_frame().groupby(["user", "item"])["time"].max()
    expected = (0.5 ** ((latest.max() - latest) / (2 * DAY))).groupby("item").sum()
    np.testing.assert_allclose(model.predict(PAIRS[:50]), expected, rtol=1e-4, atol=1e-5)


@every_ranker
def test_recent_items_rise(cls):
    def recent_share(half_life):
        return np.mean(cls(half_life=half_life).fit(CLICKS).recommend(n=3).items >= 40)

    assert recent_share("10d") > min(recent_share(None) + 0.1, 0.9)


@pytest.mark.parametrize(
    ("rows", "half_life"),
    [
        (CLICKS, "2w"),
        (CLICKS, timedelta(14)),
        (DATED, "336 hours"),
        (DATED, np.timedelta64(14, "D")),
        (Ratings(CLICKS.users, CLICKS.items, times=1000 * CLICKS.times), "14d"),
        (Ratings(CLICKS.users, CLICKS.items, times=(CLICKS.times - START) / DAY), 14),
    ],
)
def test_every_spelling_means_the_same(rows, half_life, tmp_path):
    expected = lrcore.Popular(half_life=14 * DAY).fit(CLICKS).predict(PAIRS)
    model = lrcore.Popular(half_life=half_life).fit(rows)
    model.save(tmp_path / "model.npz")
    again = lrcore.Popular(half_life=model.half_life_).fit(rows)
    for one in (model, again, lrcore.load(tmp_path / "model.npz")):
        np.testing.assert_allclose(one.predict(PAIRS), expected, rtol=1e-5)


@every_ranker
def test_an_update_after_loading_ages_the_history_as_a_fit_would(cls, tmp_path):
    is_late = CLICKS.times > START + 90 * DAY
    cls(half_life="10d").fit(CLICKS[~is_late]).save(tmp_path / "model.npz")
    updated = lrcore.load(tmp_path / "model.npz").update(CLICKS[is_late])
    whole = cls(half_life="10d").fit(CLICKS)
    order = updated._user_index.lookup(whole.user_ids_)
    np.testing.assert_allclose(updated._history[order].toarray(), whole._history.toarray(), 1e-5)


def test_late_rows_with_early_times_do_not_turn_the_clock_back():
    is_early = CLICKS.times < START + 10 * DAY
    model = lrcore.Popular(half_life="30d").fit(CLICKS[~is_early]).update(CLICKS[is_early])
    expected = lrcore.Popular(half_life="30d").fit(CLICKS).predict(PAIRS)
    np.testing.assert_allclose(model.predict(PAIRS), expected, rtol=1e-5)


@every_ranker
def test_ancient_clicks_stay_seen_and_scores_stay_finite(cls):
    model = cls(half_life="1h").fit(CLICKS)
    lists = model.recommend(n=50)
    assert np.isfinite(lists.scores).all()
    assert len(lists) == 50 * CLICKS.n_users - len(
        set(zip(CLICKS.users, CLICKS.items, strict=True))
    )


def test_auto_forgets_only_where_taste_drifts():
    assert lrcore.Popular(half_life="auto").fit(DATED).half_life_ < timedelta(30)
    shuffled = np.random.default_rng(0).permutation(CLICKS.times)
    steady = Ratings(CLICKS.users, CLICKS.items, times=shuffled)
    assert lrcore.Popular(half_life="auto").fit(steady).half_life_ is None


@pytest.mark.parametrize(
    ("rows", "half_life", "message"),
    [
        (Ratings([1, 2], [1, 2]), "30d", "no times"),
        (Ratings([1, 2], [1, 2]), "auto", "no times"),
        (Ratings([1, 2], [1, 2], times=[1, 2]), "30d", "number in their unit"),
        (DATED, 30, "has no unit"),
        (CLICKS, "30m", "a duration such as"),
        (CLICKS, 0, "above 0"),
        (CLICKS, timedelta(-1), "a duration such as"),
    ],
)
def test_unclear_half_lives_are_refused(rows, half_life, message):
    with pytest.raises(ValueError, match=message):
        lrcore.Popular(half_life=half_life).fit(rows)


def test_dates_cannot_follow_numbers():
    with pytest.raises(ValueError, match="are numbers, but these are dates"):
        lrcore.Popular(half_life="1d").fit(CLICKS).update(DATED[:5])
