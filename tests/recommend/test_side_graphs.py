import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_similarity

import lrcore
from bench.data import flixster_graphs, ratings_split
from bench.experiments.als_graphs import planted_communities
from lrcore import ALS, ImplicitALS, Ratings
from lrcore._ops.csr import as_csr, transpose
from lrcore._ops.ratings.side import Side
from lrcore._solvers.als.graphs import N_NEIGHBORS, usage_graph

both = pytest.mark.parametrize("cls", [ALS, ImplicitALS])
DATA = lrcore.datasets.make_ratings(60, 40, 900, rank=2, activity_spread=0.3)
EDGES = np.array([(user, (user + step) % 60) for user in range(60) for step in (1, 7)])


@both
def test_every_form_of_a_graph_gives_the_same_model(cls):
    def factors(graph):
        return cls(4, 0.3, graph_weight=3).fit(DATA, user_graph=graph).user_factors_

    expected = factors(EDGES)
    assert not np.allclose(expected, factors(None), atol=0.01)
    for graph in (
        EDGES.tolist(),
        np.r_[EDGES, EDGES[:9, ::-1], EDGES[:3], [[5, 5]]],
        pd.DataFrame(EDGES.astype(str), columns=["user", "friend"]),
        pl.DataFrame({"a": EDGES[:, 1], "b": EDGES[:, 0], "weight": 1e-6}),
        sp.coo_array((np.full(len(EDGES), 7), EDGES.T)),
    ):
        assert_array_equal(factors(graph), expected)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (sp.eye(59), "does not match the 60 users"),
        ([("x", "y")], "none of their user ids"),
        ([(0, 1, -1.0)], "not negative"),
        (sp.eye(60) * np.nan, "finite"),
        ("near", "must be a table"),
        (np.ones((60, 60)), "must be a table"),
    ],
)
def test_a_bad_graph_is_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        ALS().fit(DATA, user_graph=graph)


def test_a_graph_without_edges_changes_nothing():
    plain = ALS(4, 0.3).fit(DATA).predict(DATA)
    model = ALS(4, 0.3).fit(DATA, user_graph=sp.eye(60), item_graph=np.empty((0, 2), int))
    assert_allclose(model.predict(DATA), plain, atol=0.1)


@both
def test_a_user_known_only_from_the_graph_gets_their_friends_items(cls, tmp_path):
    users, items = np.nonzero(np.random.default_rng(0).random((80, 40)) < 0.5)
    liked = users % 2 == items % 2
    ratings = Ratings(users, items, 1 + 4.0 * liked)[liked | cls.predicts_ratings]
    edges = [(user, (user + step) % 80) for user in range(80) for step in (2, 4)]
    edges += [(name, friend + odd) for odd, name in enumerate(["even", "odd"]) for friend in (0, 8)]
    cls().fit(ratings, user_graph=edges).save(tmp_path / "model.npz")
    model = lrcore.load(tmp_path / "model.npz")
    model.update(Ratings(["odd", "new"], [1, "novelty"], [5, 5]))
    for odd, name in enumerate(["even", "odd"]):
        assert (model.recommend(name, n=5, exclude=["novelty"]).items.astype(int) % 2 == odd).all()


@both
def test_solving_a_linked_row_again_repeats_the_fit(cls):
    model = cls(2, 0.3, graph_weight=2, tol=1e-8).fit(DATA, user_graph=EDGES, item_graph="knn")
    for side, rows in zip(Side, (model._history, model._activity.by_item), strict=True):
        factors, _ = model._scorer.fold_in.solve(side, rows, np.arange(rows.shape[0]))
        assert_allclose(factors, getattr(model, f"{side.noun}_factors_"), atol=0.01)


def test_the_knn_graph_holds_the_largest_cosines():
    used = np.random.default_rng(0).random((40, 300)) < np.linspace(0.1, 0.6, 40)[:, None]
    rows = as_csr(sp.csr_array(used), np.float32)
    cosines = cosine_similarity(used) - np.eye(40)
    graph = usage_graph(rows, transpose(rows)).toarray()
    assert_allclose(graph[graph > 0], cosines[graph > 0], rtol=1e-5)
    assert_allclose(*(np.sort(m)[:, -N_NEIGHBORS:] for m in (graph, cosines)), rtol=1e-5)
    assert_array_equal(graph, graph.T)


def test_a_graph_helps_users_with_few_ratings():
    train, test, edges = planted_communities()
    plain, linked = (-ALS().fit(train, user_graph=graph).score(test) for graph in (None, edges))
    assert linked < 0.85 * plain


@pytest.mark.filterwarnings("ignore:.*unknown user or item")
def test_graphs_beat_the_biases_on_flixster():
    train, test = ratings_split("flixster")
    assert -ALS().fit(train, **flixster_graphs()).score(test) <= 0.876
