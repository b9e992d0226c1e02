import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import lrcore
from bench import data
from lrcore import ManifoldMF
from lrcore._solvers.manifold import probe
from lrcore.neighbors import index as neighbors
from tests.reference import manifold_mf as reference


def rows(n=200, features=30, rank=6, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    signal = (rng.normal(size=(n, rank)) * 0.8 ** np.arange(rank)) @ rng.normal(
        size=(rank, features)
    )
    return signal + 3 + rng.normal(0, noise, (n, features))


def punched(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.kernels
@pytest.mark.parametrize("features", [30, 300])
@pytest.mark.parametrize(
    "options",
    [{}, {"bandwidth": "local"}, {"bandwidth": 9.0, "center": False}, {"penalty": "lle"}],
    ids=str,
)
def test_fit_and_transform_match_the_reference(options, features):
    X, new = np.split(rows(230, features), [200])
    model = ManifoldMF(4, 7, alpha=0.8, tol=1e-10, **options).fit(X)
    graph = {name: value for name, value in options.items() if name != "center"}
    L = reference.penalty_matrix(reference.weights(X, 7, **graph), model.penalty)
    mean = X.mean(axis=0) * model.center
    U, V = reference.alternate(X - mean, L, 0.8, 4, steps=300)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-12)
    assert_allclose(model.inverse_transform(model.embedding_), V @ U.T + mean, atol=1e-4)
    assert_allclose(model.loss_history_[-1], reference.objective(X - mean, U, V, L, 0.8))

    pull = 1.6 * reference.weights(X, 7, queries=new, **graph)
    placed = ((new - mean) @ U + pull @ V) / (1 + pull.sum(axis=1, keepdims=True))
    assert_allclose(model.inverse_transform(model.transform(new)), placed @ U.T + mean, atol=1e-4)
    assert_array_equal(model.transform(X), model.embedding_)


def test_without_a_graph_it_is_pca():
    X = rows()
    model, pca = ManifoldMF(4, alpha=0).fit(X), PCA(4).fit(X)
    assert_allclose(model.components_, pca.components_, atol=1e-6)
    assert_allclose(model.transform(X + 1), pca.transform(X + 1), atol=1e-5)


@pytest.mark.parametrize("alpha", [2, 1e5])
def test_float32_with_uneven_columns_far_from_zero_agrees_with_float64(alpha):
    X = (rows(400, 200, rank=8) * np.r_[30, np.ones(199)] + 1000).astype(np.float32)
    single, double = (ManifoldMF(5, alpha=alpha).fit_transform(X.astype(t)) for t in ("f4", "f8"))
    assert single.dtype == np.float32
    assert (np.linalg.norm(single - double, axis=0) < 0.02 * np.linalg.norm(double, axis=0)).all()


@pytest.mark.parametrize("penalty", ["laplacian", "lle"])
def test_sparse_rows_give_what_dense_ones_do(penalty):
    X = sp.random_array((330, 2000), density=0.01, random_state=0, format="csr")
    dense, sparse = (
        ManifoldMF(3, alpha=1, penalty=penalty, tol=1e-12).fit(form)
        for form in (X[:300].toarray(), X[:300])
    )
    assert sp.issparse(sparse.training_rows_)
    for new in (X[290:], X[290:].toarray()):
        assert_allclose(sparse.transform(new), dense.transform(new), atol=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_missing_entries_of_a_low_rank_matrix_are_recovered(dtype):
    X = rows(360, 40, rank=3, noise=0).astype(dtype)
    holed = punched(X, 0.3)
    model = ManifoldMF(3, alpha=0, tol=1e-7).fit(holed[:300])
    assert relative_error(model.inverse_transform(model.transform(holed)), X) < 2e-3
    assert np.isnan(holed).any()


def test_with_missing_entries_the_objective_falls_and_rows_are_placed_alike():
    X = rows(400)
    holed = punched(X, 0.25)
    model = ManifoldMF(6, alpha=0.2).fit(holed[:300])
    assert model.n_iter_ > 2 and (np.diff(model.loss_history_) <= 0).all()
    L = reference.penalty_matrix(reference.weights(model.training_rows_, 10))
    loss = reference.objective(
        holed[:300] - model.mean_, model.components_.T, model.embedding_, L, 0.2
    )
    assert_allclose(model.loss_history_[-1], loss, rtol=1e-3)
    assert_array_equal(model.transform(holed[299::-7]), model.embedding_[::-7])
    assert relative_error(model.transform(holed[300:]), model.transform(X[300:])) < 0.1
    assert_allclose(model.transform(sp.csr_array(holed[300:])), model.transform(holed[300:]))


def test_wholly_missing_rows_and_columns_warn_and_harm_no_other():
    X = rows()
    holed = np.pad(X, ((0, 1), (0, 1)), constant_values=np.nan)
    with pytest.warns(UserWarning, match="1 rows and 1 columns"):
        model = ManifoldMF(4, alpha=0).fit(holed)
    assert np.isfinite(model.transform(holed)).all()
    assert_allclose(model.embedding_[:-1], PCA(4).fit_transform(X), atol=1e-4)
    with pytest.raises(ValueError, match="every entry"):
        ManifoldMF(2).fit(X * np.nan)


def test_smoothing_denoises_a_curved_surface():
    rng = np.random.default_rng(0)
    clean = make_swiss_roll(3000, random_state=0)[0] @ np.linalg.qr(rng.normal(size=(20, 3)))[0].T
    noisy = clean + rng.normal(0, 0.8, clean.shape)
    errors = []
    for alpha in (0, 0.1):
        model = ManifoldMF(20, 20, alpha=alpha)
        errors.append(relative_error(model.inverse_transform(model.fit_transform(noisy)), clean))
    assert errors[1] < 0.8 * errors[0]


def test_a_given_graph_is_used_whole_in_any_unit():
    X, new = np.split(rows(230), [200])
    expected, graph = ManifoldMF(4, 7, alpha=1).fit(X), lrcore.knn_graph(X, 7)
    for given in (graph, graph * 1000, sp.coo_matrix(graph + sp.eye_array(200))):
        model = ManifoldMF(4, alpha=1).fit(X, graph=given)
        assert model.n_neighbors_ == 7
        assert_allclose(model.transform(new), expected.transform(new), atol=1e-6)
    cosine = ManifoldMF(4, alpha=1).fit(X, graph=lrcore.knn_graph(X, 7, metric="cosine"))
    assert np.isfinite(cosine.transform(new)).all()


def test_a_graph_of_other_rows_is_refused():
    X = rows()
    graph = lrcore.knn_graph(X, 5)
    for other, given in ((X[:150], graph), (X[:150], graph[:150]), (X[::-1], graph)):
        with pytest.raises(ValueError, match="does not match"):
            ManifoldMF(3).fit(other, graph=given)
    with pytest.raises(ValueError, match="negative"):
        ManifoldMF(3).fit(X, graph=-graph)
    with pytest.raises(TypeError, match="sparse"):
        ManifoldMF(3).fit(X, graph=graph.toarray())


@pytest.mark.parametrize("penalty", ["laplacian", "lle"])
def test_separate_pieces_and_duplicates_stay_apart_and_finite(penalty):
    X = np.vstack([rows(100), np.full((30, 30), 50.0)])
    V = ManifoldMF(3, alpha=1e4, penalty=penalty).fit_transform(X)
    assert_allclose(V[100:], np.tile(V[100], (30, 1)), atol=1e-2)
    assert abs(V[100, 0] - V[:100, 0].mean()) > 200


def test_transform_builds_its_search_once_and_owns_its_rows(monkeypatch):
    X, built = rows(), []
    model = ManifoldMF(3, alpha=1).fit(X)
    choose = neighbors.exact_search
    monkeypatch.setattr(neighbors, "exact_search", lambda *args: built.append(1) or choose(*args))
    new = X[:5] + 0.1
    X[:] = 0
    singly = np.vstack([model.transform(row[None]) for row in new])
    assert_allclose(singly, ManifoldMF(3, alpha=1).fit(rows()).transform(new))
    assert len(built) == 3  # once for this model; a fit and a transform for the other


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_wild_cells_move_no_component_scale_or_ridge(form, gaps):
    X = load_digits().data[:500].astype("f4")
    X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
    new = np.where(np.arange(64) % 5, X[:50], np.nan)
    clean = ManifoldMF(10, alpha=0.5).fit(form(X))
    X[100:102, 20] = 1e6, -1e12
    with pytest.warns(UserWarning, match="2 cells of X each outweigh"):
        model = ManifoldMF(10, alpha=0.5).fit(form(X))
    restored, expected = (m.inverse_transform(m.transform(new)) for m in (model, clean))
    assert np.abs(restored - expected).mean() < 0.05
    assert_array_equal(model.transform(form(X[100:102])), model.embedding_[100:102])


def test_long_tails_are_not_wild():
    X = np.exp(2 * np.random.default_rng(0).normal(size=(2000, 40)))
    assert_allclose(ManifoldMF(3, alpha=0).fit(X).mean_, X.mean(axis=0))


def test_float32_rows_with_a_column_of_epochs():
    X = load_digits().data[:500]
    dated = np.c_[X, np.full(len(X), 1.7e9)].astype("f4")
    expected = ManifoldMF(5, alpha=0.5).fit(X[:400]).transform(X)
    assert_allclose(ManifoldMF(5, alpha=0.5).fit(dated[:400]).transform(dated), expected, atol=0.1)


def test_columns_in_very_different_units_are_pointed_out():
    with pytest.warns(UserWarning, match="column 2 of X varies"):
        ManifoldMF(2).fit(rows(100, 3) * (1, 1, 1e4))


def test_without_labels_alpha_grows_with_the_rows_per_component():
    found = [ManifoldMF(1).fit(rows(n, 3)).alpha_ for n in (11, 260, 900)]
    assert_allclose(found, [0.01, 2.5, 5])


def test_labels_and_real_targets_choose_alpha():
    X = rows(600, 10)
    assert ManifoldMF(10).fit(X, X[:, 0] - X[:, 1]).alpha_ == 0
    digits, labels = load_digits(return_X_y=True)
    assert ManifoldMF(15).fit(digits, np.array(list("abcdefghij"))[labels]).alpha_ > 0
    with pytest.raises(ValueError, match="does not match"):
        ManifoldMF(3).fit(X, labels)


def test_further_folds_are_tried_only_where_the_first_leave_doubt(monkeypatch):
    made, fold = [], probe._Fold
    monkeypatch.setattr(probe, "_Fold", lambda *args: made.append(None) or fold(*args))
    digits, labels = load_digits(return_X_y=True)
    assert ManifoldMF(6).fit(digits, labels).alpha_ > 0 and len(made) == 2
    X = rows(600, 10)
    assert ManifoldMF(10).fit(X, X[:, 0] - X[:, 1]).alpha_ == 0 and len(made) == 2 + 5


@pytest.mark.parametrize(
    ("load", "least_gain"),
    [
        (data.tox171, -0.01),
        (lambda: data.libsvm("dna.scale"), -0.01),
        (lambda: data.libsvm("pendigits"), 0.02),
    ],
    ids=["TOX-171", "dna", "pendigits"],
)
def test_with_labels_it_keeps_up_with_the_svd(load, least_gain):
    X, y = load()
    is_test, scores = np.arange(len(X)) % 4 == 0, []
    for alpha in ("auto", 0):
        steps = (
            ManifoldMF(min(50, X.shape[1]), alpha=alpha),
            StandardScaler(),
            LogisticRegression(max_iter=999),
        )
        scores.append(
            make_pipeline(*steps).fit(X[~is_test], y[~is_test]).score(X[is_test], y[is_test])
        )
    assert scores[0] - scores[1] >= least_gain


def test_coil20_clusters():
    X, y = data.coil20()
    V = ManifoldMF(20, 5, alpha=50).fit_transform(normalize(X))
    assert (
        normalized_mutual_info_score(y, KMeans(20, n_init=10, random_state=0).fit_predict(V))
        >= 0.89
    )
