import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

import lrcore
from lrcore import Ratings, metrics
from lrcore.model_selection import KFold, cross_validate, holdout, kfold

RATINGS = lrcore.datasets.make_ratings(200, 80, 5000)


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
            "coverage": 0.75,
            "n_users_ranked": 2,
            "n_cold_users": 1,
            "n_cold_rows": 2,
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


def test_measures_that_do_not_apply_are_refused():
    clicks = RATINGS.with_values(None)
    model = lrcore.Popular().fit(clicks)
    with pytest.raises(ValueError, match="only ranks"):
        metrics.scorer("rmse")(model, RATINGS)
    with pytest.raises(ValueError, match="clicks"):
        lrcore.evaluate(model, clicks, min_rating=4)
    with pytest.raises(ValueError, match="'auc'"):
        metrics.scorer("auc")
