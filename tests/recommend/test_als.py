import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import lrcore
from bench.data import ratings_split
from lrcore import ALS, Baseline, ImplicitALS, Ratings
from tests.reference import als as reference

pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown user or item|repeated)")
both = pytest.mark.parametrize("cls", [ALS, ImplicitALS])
SOLVERS = st.sampled_from(["cg", "cholesky"])
DATA = lrcore.datasets.make_ratings(200, 100, 6000, rank=3, noise=0.4, popularity_spread=0.7)


def random_ratings(seed, n_users=30, n_items=20):
    rng = np.random.default_rng(seed)
    observed = (rng.random((n_users, n_items)) < 0.3) | np.eye(n_users, n_items, dtype=bool)
    observed[:, 0] = True
    return np.float32(rng.lognormal(size=observed.shape) * observed), observed


def assert_never_rises(losses):
    assert (np.diff(losses) <= 1e-5 * losses[1:]).all()


@pytest.mark.kernels
@given(st.integers(1, 25), SOLVERS, st.floats(0.05, 1.5), st.sampled_from([0, 0.4]), st.booleans())
def test_als_lowers_its_stated_objective(rank, solver, alpha, concavity, linked):
    ratings, observed = random_ratings(rank)
    graph = np.triu(np.random.default_rng(0).random((30, 30)) - 0.8, 1).clip(0)
    graph = graph + graph.T if linked else None
    model = ALS(rank, alpha, 5, concavity=concavity, solver=solver, max_iter=15, tol=0)
    model.fit(sp.csr_array(ratings), user_graph=sp.csr_array(graph) if linked else None)
    assert_never_rises(model.loss_history_)
    expected = reference.rating_objective(model, ratings, observed, graph, concavity)
    assert_allclose(model.loss_history_[-1], expected, rtol=1e-4)


@pytest.mark.kernels
@given(
    st.integers(1, 25), SOLVERS, st.floats(0.05, 1), st.sampled_from(["binary", "log", "linear"])
)
def test_implicit_als_lowers_its_stated_objective(rank, solver, alpha, confidence):
    counts, used = random_ratings(rank)
    model = ImplicitALS(rank, alpha, confidence, solver=solver, max_iter=15, tol=0)
    model.fit(sp.csr_array(counts))
    assert_never_rises(model.loss_history_)
    typical = np.exp(np.log(counts[used]).mean())
    weights = {"binary": 1.0 * used, "log": np.log1p(counts / typical), "linear": counts}
    expected = reference.interaction_objective(model, weights[confidence])
    assert_allclose(model.loss_history_[-1], expected, rtol=1e-4)


@both
def test_both_solvers_reach_the_same_model_which_fold_in_repeats(cls):
    cg, exact = (cls(3, 0.4, solver=name, tol=1e-7).fit(DATA) for name in ("cg", "cholesky"))
    assert_allclose(cg.predict(DATA), exact.predict(DATA), atol=0.02)
    mine = DATA[DATA.users == 7]
    again = exact.recommend_new(dict(zip(mine.items.tolist(), mine.values, strict=True)))
    assert_allclose(again.scores, exact.recommend(7).scores, atol=1e-4)


def test_explanations_add_up_to_the_score():
    model = ImplicitALS(8).fit(DATA)
    top = model.recommend(7, n=1)
    explained = model.explain(7, top.items[0], n=999).scores.sum()
    assert_allclose(explained + model.item_biases_[top.item_codes[0]], top.scores[0], atol=0.01)


def test_the_chosen_alpha_gives_the_same_model():
    model = ALS(64).fit(DATA)
    assert_array_equal(ALS(64, model.alpha_).fit(DATA).user_factors_, model.user_factors_)
    assert model.user_factors_.shape == (200, 64)


def test_a_sample_of_the_users_tells_alpha(monkeypatch):
    train, test = ratings_split("ml-1m")
    monkeypatch.setattr("lrcore._solvers.als.ratings._SEARCHED_RATINGS", 0)
    monkeypatch.setattr("lrcore._solvers.als.ratings._RATINGS_PER_ITEM", 0)
    model = ALS().fit(train)
    assert 0.62 < model.alpha_ < 0.76 and -model.score(test) <= 0.838


@pytest.mark.parametrize(("signal", "noise", "most"), [(1, 0, 0.05), (1, 0.3, 0.45), (0, 1, 1.03)])
def test_auto_follows_the_noise(signal, noise, most):
    rng = np.random.default_rng(0)
    truth = signal * rng.normal(size=(300, 3)) @ rng.normal(size=(3, 200))
    users, items = np.nonzero(rng.random(truth.shape) < 0.2)
    ratings = Ratings(users, items, truth[users, items] + noise * rng.normal(size=len(users)))
    train, test = lrcore.model_selection.holdout(ratings, 0.1)
    assert -ALS().fit(train).score(test) < min(most, 0.002 - Baseline().fit(train).score(test))


@both
@pytest.mark.parametrize("alpha", [0, 1e6])
def test_extreme_ridges_give_finite_factors(cls, alpha):
    for data in (sp.eye(10), DATA):
        model = cls(15, alpha, max_iter=20, tol=0).fit(data)
        assert np.isfinite(model.user_factors_).all() and np.isfinite(model.item_factors_).all()
        assert np.isfinite(model.recommend_new({1: 3}).scores).all()


@both
def test_stopping_short_warns_and_a_huge_rank_is_refused(cls):
    with pytest.warns(ConvergenceWarning):
        assert cls(64, 0.5, max_iter=2).fit(DATA).n_iter_ == 2
    with pytest.raises(MemoryError, match="GB"):
        cls(10**12).fit(DATA)


def test_confidence_follows_the_counts_but_not_their_units():
    assert ImplicitALS(4).fit(DATA.with_values(None)).confidence_ == "binary"
    plain, scaled = (ImplicitALS(4).fit(DATA.with_values(DATA.values * k)) for k in (1, 1e6))
    assert plain.confidence_ == "log"
    assert_allclose(plain.predict(DATA), scaled.predict(DATA), atol=1e-3)


def test_a_user_without_interactions_gets_popular_items():
    model = ImplicitALS(min_rating=2).fit(DATA).update(Ratings(["new"], [0], [1]))
    popular = lrcore.Popular(2).fit(DATA).recommend_new([], n=10).items
    assert set(model.recommend("new", n=3).items) <= set(popular)


@pytest.mark.parametrize("name", ["u1", "ml-latest-small", "filmtrust"])
def test_defaults_clearly_beat_the_floors_on_real_data(name):
    train, test = ratings_split(name)
    error = -ALS().fit(train).score(test)
    assert error < -Baseline().fit(train).score(test) - 0.02
    assert name != "u1" or error <= 0.920
    assert ImplicitALS().fit(train).score(test) > 1.05 * lrcore.Popular().fit(train).score(test)


def test_defaults_reach_the_tuned_peers_on_ml_1m():
    train, test = ratings_split("ml-1m")
    assert -ALS().fit(train).score(test) <= 0.843
    assert ImplicitALS().fit(train.with_values(None)).score(test) >= 0.316
