"""A rating far outside the scale of all the others is refused with its row."""

import numpy as np
import pytest

import lrcore
from tests.catalogue import PREDICTORS, example_data

DATA = example_data(lrcore.Baseline)


def with_value(value, rows=(1234,)):
    values = DATA.values.copy()
    values[list(rows)] = value
    return DATA.with_values(values)


@pytest.mark.parametrize("cls", PREDICTORS)
@pytest.mark.parametrize("value", [-9999, 99])
def test_fit_names_the_row(cls, value):
    ids = f"user '{DATA.users[1234]}', item '{DATA.items[1234]}'"
    with pytest.raises(ValueError, match=f"rating {value} in row 1,234 .{ids}"):
        cls().fit(with_value(value))


def test_a_marker_in_many_rows_is_refused():
    with pytest.raises(ValueError, match="row 7 "):
        lrcore.Baseline().fit(with_value(-999, range(7, len(DATA), 20)))


def test_update_refuses_it_and_keeps_the_model():
    model = lrcore.Baseline().fit(DATA)
    with pytest.raises(ValueError, match="row 1 "):
        model.update(lrcore.Ratings(["a", "b"], [1, 1], [4, -9999]))
    assert model.rating_range_.tolist() == [1, 5] and "a" not in model.user_ids_.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_long_tails_and_rare_grades_are_ratings(seed):
    rng = np.random.default_rng(seed)
    counts = np.ceil(rng.lognormal(2, 1.5, len(DATA)))
    mostly_five = np.where(rng.random(len(DATA)) < 0.99, 5, DATA.values)
    for values in (counts, mostly_five, rng.random(len(DATA)) < 0.002):
        assert lrcore.Baseline().fit(DATA.with_values(values)).rating_range_[1] == values.max()


def test_a_ranker_takes_any_count():
    assert lrcore.Popular().fit(with_value(9999)).rating_range_[1] == 9999
