import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import model_selection as sklearn_splits
from sklearn.model_selection import GridSearchCV, cross_val_score

import lrcore
from lrcore import Ratings, metrics
from lrcore.model_selection import KFold, by_time, cold_items, cross_validate, holdout, kfold

RATINGS = lrcore.datasets.make_ratings(200, 80, 5000)
TRAIN, TEST = holdout(RATINGS)
BASELINE = lrcore.Baseline().fit(TRAIN)


@pytest.mark.filterwarnings("error")
def test_a_case_worked_by_hand():
    # By popularity the order is a, b, c, d. User 1 gets b, c; user 2 gets c, d.
    train = Ratings([1, 2, 2, 3, 3, 3, 4, 4, 4, 4], list("aababcabcd"))
    test = Ratings([1, 1, 2, 2, 2, 9], ["c", "new", "c", "c", "d", "a"], [5, 5, 4, 4, 1, 5])
    result = lrcore.evaluate(lrcore.Popular().fit(train), test, n=2, min_rating=4)
    second = 1 / np.log2(3)
    assert result == pytest.approx(
        {
            **dict.fromkeys(["rmse", "mae", "nmae"], np.nan),
            "precision": 0.5,
            "recall": 0.75,
            "f1": (1 / 2 + 2 / 3) / 2,
            "ndcg": (second / (1 + second) + 1) / 2,
            "hit_rate": 1,
            "mrr": (1 / 2 + 1) / 2,
            "map": (1 / 4 + 1) / 2,
            "novelty": -np.log2([4 / 5, 3 / 5, 3 / 5, 2 / 5]).mean(),
            "diversity": 1 - (2 / np.sqrt(3 * 2) + 1 / np.sqrt(2 * 1)) / 2,
            "coverage": 0.75,
            "concentration": 3 / 8,
            "n_users_ranked": 2,
            "n_cold_users": 1,
            "n_cold_rows": 2,
            # User 9 gets the most used items, and no list can hold the item "new".
            **{"n_new_user_rows": 1, "new_user_recall": 1, "new_user_ndcg": 1},
            **{"n_new_item_rows": 1, "new_item_recall": 0, "new_item_ndcg": 0},
            **{"n_warm_rows": 4, "warm_recall": 1, "warm_ndcg": (second + 1) / 2},
        },
        nan_ok=True,
    )


def test_evaluate_agrees_with_the_metrics_and_the_scorers():
    train, test = holdout(RATINGS)
    model = lrcore.Baseline().fit(train)
    result = lrcore.evaluate(model, test.to_frame(), n=5)
    errors = test.values - model.predict(test)
    assert result["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result["nmae"] == pytest.approx(np.abs(errors).mean() / 4)
    assert result["ndcg"] == pytest.approx(metrics.ndcg(model.recommend(n=5), test))
    assert metrics.scorer("mae")(model, test) == -result["mae"]
    assert metrics.scorer("recall", n=5)(model, test) == result["recall"]


def test_unshuffled_folds_of_sorted_rows_warn_of_cold_users():
    with pytest.warns(UserWarning, match="mostly cold"):
        cross_val_score(lrcore.Baseline(), RATINGS, cv=3)


@pytest.mark.parametrize("cv", [KFold(3), kfold(RATINGS, 3)])
def test_scikit_learn_and_cross_validate_see_the_same_folds(cv):
    grid = {"n_neighbors": [10]}
    search = GridSearchCV(lrcore.ItemKNN(), grid, cv=cv, scoring=metrics.scorer("ndcg")).fit(
        RATINGS
    )
    result = cross_validate(lrcore.ItemKNN(n_neighbors=10), RATINGS, cv=3)
    assert search.best_score_ == pytest.approx(result["ndcg"].mean())


@pytest.mark.filterwarnings("ignore:.*was trained on")
def test_measures_that_do_not_apply_are_refused():
    clicks = RATINGS.with_values(None)
    model = lrcore.Popular().fit(clicks)
    with pytest.raises(ValueError, match="only ranks"):
        metrics.scorer("rmse")(model, RATINGS)
    with pytest.raises(ValueError, match="clicks"):
        lrcore.evaluate(model, clicks, min_rating=4)
    with pytest.raises(ValueError, match="'auc'"):
        metrics.scorer("auc")


def test_a_dislike_is_not_relevant():
    model = lrcore.Popular().fit(Ratings([1, 1, 1, 2, 3, 3], list("abcaab")))
    votes, top = Ratings([2, 2], ["b", "c"], [0, 1]), model.recommend(2, n=1)
    assert lrcore.evaluate(model, votes, n=1)["recall"] == metrics.recall(top, votes) == 0
    assert lrcore.evaluate(model, votes, 1, min_rating=0)["recall"] == 0.5
    assert metrics.recall(top, votes, min_rating=0) == 0.5


@pytest.mark.filterwarnings("ignore:.*is taken as the rating")
def test_a_test_set_is_read_by_the_roles_of_the_fit():
    train, test = (
        part.to_frame().iloc[:, :3].set_axis(["who", "what", "mark"], axis=1)
        for part in (TRAIN, TEST)
    )
    model, swapped = lrcore.Baseline().fit(train), test[["what", "mark", "who"]]
    expected = lrcore.evaluate(BASELINE, TEST)
    assert lrcore.evaluate(model, swapped) == expected
    assert model.score(swapped) == -expected["rmse"]
    assert metrics.ndcg(model.recommend(), swapped) == pytest.approx(expected["ndcg"])


def test_rows_that_were_trained_on_are_counted():
    with pytest.warns(UserWarning, match="4,000 of the 4,000 test rows .* trained on"):
        lrcore.evaluate(BASELINE, TRAIN)
    with pytest.warns(UserWarning, match="4,000 of the 5,000 test rows"):
        BASELINE.score(RATINGS)


@pytest.mark.parametrize("cv", [*map(sklearn_splits.KFold, (2, 3, 5)), KFold(3), kfold(RATINGS, 3)])
def test_folds_of_a_sparse_matrix_are_refused(cv):
    with pytest.raises(ValueError, match=r"lrcore\.Ratings\.from_sparse"):
        cross_val_score(lrcore.Baseline(), RATINGS.to_sparse(), cv=cv, error_score="raise")


def test_a_sparse_test_set_must_keep_its_users_rows():
    matrix = RATINGS.to_sparse()
    train, test = (
        sp.csr_array((part.values, (part.users, part.items)), matrix.shape)
        for part in holdout(matrix)
    )
    model = lrcore.Baseline().fit(train)
    assert model.score(test) == -lrcore.evaluate(model, test)["rmse"] > -1.1
    with pytest.raises(ValueError, match=r"lrcore\.model_selection\.KFold"):
        lrcore.evaluate(lrcore.Baseline().fit(matrix[:150]), matrix[150:])


def test_a_search_is_evaluated_by_its_best_estimator():
    search = GridSearchCV(lrcore.Baseline(), {"alpha": [5, 500]}, cv=KFold(2))
    with pytest.raises(TypeError, match="refit=True; got GridSearchCV"):
        lrcore.evaluate(search, TEST)
    search.fit(TRAIN)
    assert lrcore.evaluate(search, TEST) == lrcore.evaluate(search.best_estimator_, TEST)


def test_a_cold_split_by_time_is_not_told_to_leak_the_future():
    train, test = by_time(Ratings(RATINGS.users, RATINGS.items, times=RATINGS.users))
    with pytest.warns(UserWarning) as caught:
        lrcore.evaluate(lrcore.Popular().fit(train), test)
    advice = str(caught[0].message)
    assert "per_user=True" in advice and "features" in advice
    assert "random" not in advice and "KFold" not in advice


def test_several_cutoffs_equal_one_at_a_time():
    together = lrcore.evaluate(BASELINE, TEST, n=[3, 12])
    for n in (3, 12):
        for name, value in lrcore.evaluate(BASELINE, TEST, n).items():
            assert together.get(f"{name}@{n}", together.get(name)) == pytest.approx(value)


@pytest.mark.kernels
def test_diversity_is_one_less_the_mean_cosine_within_a_list():
    used = (TRAIN.to_sparse().toarray() > 0) * 1.0
    used /= np.linalg.norm(used, axis=0)
    lists = BASELINE.recommend(TEST.user_index.ids).item_codes.reshape(-1, 10)
    cosines = [(used[:, one].T @ used[:, one])[np.triu_indices(10, 1)].mean() for one in lists]
    assert lrcore.evaluate(BASELINE, TEST)["diversity"] == pytest.approx(1 - np.mean(cosines))


def test_leaning_shows_in_the_measures():
    model = lrcore.ImplicitALS(16, 0.5).fit(TRAIN)
    for option in ("novelty", "diversity"):
        plain, leaning = (lrcore.evaluate(model, TEST, **{option: value}) for value in (0, 0.7))
        assert leaning[option] > plain[option]


def test_breakdowns_agree_with_pandas():
    result = lrcore.evaluate(BASELINE, TEST, min_rating=4)
    rows = TEST.to_frame().assign(
        error=np.abs(
            TEST.values
            - BASELINE._predict_codes(*TEST.codes_in(TRAIN.user_index, TRAIN.item_index))
        )
    )
    users = result.per_user()
    pd.testing.assert_series_equal(
        users["mae"], rows.groupby("user").error.mean(), check_names=False, check_index_type=False
    )
    assert users["ndcg"].count() == result["n_users_ranked"]
    assert users["ndcg"].mean() == pytest.approx(result["ndcg"])

    for table, role, ids in (
        (result.by_activity(), "user", TRAIN.users),
        (result.by_popularity(), "item", TRAIN.items),
    ):
        counts = rows[role].map(pd.Series(ids).value_counts()).fillna(0)
        assert len(table) == 4
        for label, group in table.iterrows():
            inside = counts.between(*map(int, label.split("–")))
            assert group["mae"] == pytest.approx(rows.error[inside].mean())
    assert result.by_popularity()["share_listed"].sum() == pytest.approx(1)
    assert "<td>rmse</td>" in result._repr_html_()


@pytest.mark.filterwarnings("ignore:the test set is mostly cold")
def test_new_items_are_ranked_among_themselves():
    train, test = cold_items(RATINGS, 4)
    # In a matrix, a column without entries is an item that is known and has no interactions.
    model = lrcore.Baseline().fit(
        sp.csr_array((train.values, (train.users, train.items)), (200, 80))
    )
    result = lrcore.evaluate(model, test, n=10)
    assert result["new_item_recall"] == 1 > result["recall"]
    assert result["n_new_item_rows"] == len(test) and "warm_ndcg" not in result
    assert result["new_item_rmse"] == pytest.approx(result["rmse"])
