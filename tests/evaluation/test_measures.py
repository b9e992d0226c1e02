from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from lrcore import Ratings, metrics


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_errors_agree_with_scikit_learn(scale):
    truth, predicted = np.random.default_rng(0).random((2, 50)) * scale
    absolute = reference.mean_absolute_error(truth, predicted)
    squared = reference.root_mean_squared_error(truth, predicted)
    assert metrics.rmse(truth, predicted) == pytest.approx(squared)
    assert metrics.mae(truth, predicted) == pytest.approx(absolute)
    assert metrics.nmae(truth, predicted, (0, 2 * scale)) == pytest.approx(absolute / scale / 2)


@pytest.mark.parametrize(
    ("truth", "predicted"), [([1, 2], [1]), ([], []), ([1], [np.nan]), ([1, 2], np.ones((2, 1)))]
)
def test_errors_never_broadcast_or_skip(truth, predicted):
    with pytest.raises(ValueError):
        metrics.rmse(truth, predicted)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_list_measures_agree_with_dense_arithmetic(seed, n):
    rng = np.random.default_rng(seed)
    scores = rng.random((8, 12))
    stars = rng.integers(1, 6, scores.shape) * (rng.random(scores.shape) < 0.3)
    stars[0, 0] = 5
    best = np.argsort(-scores)[:, :n]
    top = SimpleNamespace(
        users=np.repeat(np.arange(8), n), items=best.ravel(), ranks=np.tile(np.arange(n) + 1, 8)
    )
    test = Ratings(*np.nonzero(stars), stars[stars > 0])

    judged = (stars >= 3).any(axis=1)
    relevant, listed = stars[judged] >= 3, np.zeros(scores.shape, bool)
    np.put_along_axis(listed, best, True, axis=1)
    expected = reference.precision_recall_fscore_support(
        relevant, listed[judged], average="samples"
    )
    for measure, value in zip(
        (metrics.precision, metrics.recall, metrics.f1), expected, strict=False
    ):
        assert measure(top, test, min_rating=3) == pytest.approx(value)
    assert metrics.ndcg(top, test, min_rating=3) == pytest.approx(
        reference.ndcg_score(relevant, scores[judged], k=n)
    )
    assert metrics.coverage(top, 12) == len(np.unique(best)) / 12


@given(st.integers(0, 1000), st.integers(1, 6))
def test_first_hits_and_average_precision_agree_with_a_loop(seed, n):
    rng = np.random.default_rng(seed)
    lists = np.array([rng.permutation(9)[:6] for _ in range(5)])
    wanted = {user: rng.permutation(9)[: rng.integers(1, 5)] for user in range(5)}
    # The rows come in any order.
    rows, places = np.divmod(rng.permutation(30), 6)
    top = SimpleNamespace(users=rows, items=lists[rows, places], ranks=places + 1)
    expected = []
    for user, listed in enumerate(lists[:, :n]):
        ranks = np.flatnonzero(np.isin(listed, wanted[user])) + 1
        precisions = sum((hit + 1) / rank for hit, rank in enumerate(ranks))
        first = 1 / ranks[0] if len(ranks) else 0
        expected.append([len(ranks) > 0, first, precisions / min(n, len(wanted[user]))])
    measures = (metrics.hit_rate, metrics.mrr, metrics.mean_average_precision)
    assert [measure(top, wanted, n) for measure in measures] == pytest.approx(np.mean(expected, 0))
