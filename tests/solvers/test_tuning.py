import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import ndcg_score

from lrcore._ops.csr import as_csr, row_range
from lrcore._ops.ratings.top_lists import top_products
from lrcore._solvers.tuning.search import Scale, choose, line_search
from lrcore._solvers.tuning.validation import Fold, RankingJudge, folds

MATRIX = as_csr(sp.csr_array(np.random.default_rng(0).random((60, 80)) < 0.3), np.float32)


@pytest.mark.parametrize("best", [0.004, 0.3, 0.72, 2.5])
def test_the_search_finds_a_minimum_near_or_far(best):
    found = line_search(lambda x: 1e4 * np.log(x / best) ** 2, Scale(0.72, 1.13, 1e-3, 4))
    assert_allclose(found, best, rtol=0.02)


def test_only_auto_values_are_chosen():
    def loss(a, b, c):
        return 1e4 * (np.log(a / c) ** 2 + np.log(b / 0.2) ** 2)

    values, scales = {"a": "auto", "b": "auto", "c": 5}, dict.fromkeys("ab", Scale(1, 2, 0.01, 99))
    assert choose(loss, values, scales) == pytest.approx({"a": 5, "b": 0.2, "c": 5}, rel=0.02)
    assert choose(None, values, scales) == {"a": 1, "b": 1, "c": 5}


def test_folds_hold_everything_out_once_whatever_the_blocks():
    parts = folds(7, 0.25, total=100, enough=100, most=9)
    assert_array_equal(sum(fold.holds_rows(101) for fold in parts), 1)
    assert_array_equal(sum(fold.holds_entries(MATRIX) for fold in parts), 1)
    blocks = [
        parts[0].holds_entries(row_range(MATRIX, first, first + 30), first) for first in (0, 30)
    ]
    assert_array_equal(np.concatenate(blocks), parts[0].holds_entries(MATRIX))


def test_the_judge_agrees_with_scikit_learn():
    training, held = Fold(0, 0, 0.3).split(MATRIX)
    judge, rng = RankingJudge(training, held, 0, most_users=40), np.random.default_rng(1)
    users, items = rng.random((40, 5), np.float32), rng.random((80, 5), np.float32)
    scores = users @ items.T - 99 * training[judge.users].toarray()
    expected = ndcg_score(held[judge.users].toarray(), scores, k=10)
    assert judge.gains(top_products(users, items, judge.request)).mean() == pytest.approx(expected)
