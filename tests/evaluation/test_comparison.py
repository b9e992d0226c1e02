import copy

import numpy as np
import pytest
from scipy import stats

import lrcore
from lrcore import compare
from lrcore.model_selection import holdout

TRAIN, TEST = holdout(lrcore.datasets.make_ratings(1500, 80, 20_000))
MODELS = {alpha: lrcore.Baseline(alpha).fit(TRAIN) for alpha in (5, 8, 1000)}
RESULTS = {alpha: lrcore.evaluate(model, TEST) for alpha, model in MODELS.items()}


def test_the_table_holds_the_results_of_evaluate():
    table = compare(MODELS | {"popular": lrcore.Popular().fit(TRAIN)}, TEST)
    assert table.index.tolist() == [5, 8, 1000, "popular"] and table.columns[0] == "ndcg"
    assert table.loc[8, list(RESULTS[8])].to_dict() == pytest.approx(RESULTS[8])
    assert table.loc["popular", ["difference", "p_value"]].tolist() == [0, 1]
    assert compare(MODELS, TEST).equals(compare(MODELS, TEST, metric="rmse"))


def test_intervals_and_p_values_agree_with_scipy():
    table, best = compare(MODELS, TEST, metric="mrr"), max(RESULTS, key=lambda k: RESULTS[k]["mrr"])
    for name, result in RESULTS.items():
        values = result.per_user()["mrr"].dropna()
        expected = stats.bootstrap([values], np.mean, n_resamples=2000, method="percentile", rng=0)
        found = table.loc[name, ["mrr_low", "mrr_high"]].to_numpy(float)
        assert found == pytest.approx(expected.confidence_interval, abs=expected.standard_error / 3)
        if name != best:
            paired = stats.ttest_rel(values, RESULTS[best].per_user()["mrr"].dropna())
            assert table.loc[name, "p_value"] == pytest.approx(min(3 * paired.pvalue, 1))


def test_errors_pick_the_lowest_and_equal_models_do_not_differ():
    table = compare({"poor": MODELS[1000], "good": MODELS[5]}, TEST)
    assert table.loc["poor", "difference"] > 0 and table.loc["poor", "p_value"] < 1e-6
    assert (table["rmse_low"] < table["rmse"]).all() and (table["rmse"] < table["rmse_high"]).all()
    twins = compare(
        {"a": MODELS[5], "b": MODELS[5]}, TEST, candidates=iter(range(40)), metric="map"
    )
    assert twins["p_value"].tolist() == [1, 1] and twins["map"].nunique() == 1


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "dict"),
        (MODELS, {"metric": "coverage"}, "metric"),
        (MODELS, {"confidence": 95}, "confidence"),
    ],
)
def test_impossible_comparisons_are_refused(models, options, message):
    with pytest.raises(ValueError, match=message):
        compare(models, TEST, **options)


@pytest.mark.parametrize("blurred", ["user_biases_", "item_biases_"])
def test_equally_good_models_differ_about_once_in_twenty(blurred):
    rng, (train, test) = (
        np.random.default_rng(0),
        holdout(lrcore.datasets.make_ratings(200, 150, 8000)),
    )
    base, n_significant = lrcore.Baseline().fit(train), 0
    for _ in range(60):
        twins = {name: copy.deepcopy(base) for name in "ab"}
        for twin in twins.values():
            getattr(twin, blurred)[:] += rng.normal(0, 0.5, len(getattr(twin, blurred)))
        n_significant += compare(twins, test)["p_value"].min() < 0.05
    assert n_significant <= 7
