"""ALS and ImplicitALS on a device, beside the compiled core."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import lrcore
from lrcore import ALS, ImplicitALS

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown user or item")
both = pytest.mark.parametrize("cls", [ALS, ImplicitALS])
RATINGS = lrcore.datasets.make_ratings(200, 100, 6000, rank=3, noise=0.4, popularity_spread=0.7)
TRAIN, TEST = lrcore.model_selection.holdout(RATINGS, 0.2)
FRIENDS = [(user, user + 1) for user in range(150)] + [(500, 7)]


def assert_like_the_core(model, device, **graphs):
    found = clone(model).set_params(device=device).fit(TRAIN, **graphs)
    model.fit(TRAIN, **graphs)
    assert found.alpha_ == pytest.approx(model.alpha_, rel=0.02)
    assert_allclose(found.predict(TEST), model.predict(TEST), atol=0.02)
    assert found.score(TEST) == pytest.approx(model.score(TEST), abs=0.002)
    return found


@both
@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_given_values_give_the_same_sweeps(cls, solver, device):
    model = cls(8, 0.4, graph_weight=1, solver=solver, max_iter=14, tol=0)
    found = assert_like_the_core(model, device, user_graph=FRIENDS)
    assert_allclose(found.loss_history_, model.loss_history_, rtol=1e-3)


@both
def test_the_search_finds_the_same_values(cls, device):
    assert_like_the_core(cls(), device)


def test_a_search_on_a_sample_of_the_users_agrees(device, monkeypatch):
    monkeypatch.setattr("lrcore._solvers.als.ratings._SEARCHED_RATINGS", 2400)
    monkeypatch.setattr("lrcore._solvers.als.ratings._RATINGS_PER_ITEM", 0)
    assert_like_the_core(ALS(4), device)


@both
def test_a_warm_fit_agrees(cls, device):
    models = [cls(4, 0.4, warm_start=True, device=one) for one in (device, "cpu")]
    found, expected = (model.fit(TRAIN[::2]).fit(TRAIN).predict(TEST) for model in models)
    assert_allclose(found, expected, atol=0.02)


@both
def test_ratings_that_do_not_fit_stream_and_factors_that_do_not_are_refused(
    cls, device, watch, shrink
):
    shrink(150_000)
    assert_like_the_core(cls(3), device)
    assert max(watch.transfers) < len(TRAIN)
    with pytest.raises(MemoryError, match=r"90 factors for each of .* users and items.*GB"):
        cls(90, device=device).fit(TRAIN)


@both
def test_a_sweep_waits_only_a_few_times(cls, device, watch):
    waits = []
    for sweeps in (2, 6):
        watch.waits = 0
        cls(4, 0.4, max_iter=sweeps, tol=0, device=device).fit(TRAIN)
        waits.append(watch.waits)
    assert np.diff(waits) <= 4 * 12


def test_a_graph_of_neighbours_is_refused(device):
    with pytest.raises(ValueError, match='item_graph="knn" is not available on device'):
        ALS(device=device).fit(TRAIN, item_graph="knn")
