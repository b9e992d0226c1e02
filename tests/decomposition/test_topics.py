import lzma

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.metrics import normalized_mutual_info_score

import lrcore
from bench import data
from lrcore._ops.csr import as_csr
from lrcore._ops.nonnegative import poisson_steps
from lrcore._runtime.threads import threads
from tests.reference.linear import divergence


def topic_model(rank=4, **options):
    return lrcore.NMF(rank, beta_loss="kullback-leibler", **options)


def documents(n_rows=200):
    """Counts, and each row's main topic. Topic t favours ten words from 10 t; all use word 40."""
    rng = np.random.default_rng(0)
    topics = np.column_stack([np.eye(4).repeat(10, axis=1) + 0.02, np.full(4, 5)])
    labels = np.arange(n_rows) % 4
    mixtures = np.eye(4)[labels] + 0.3 * rng.random((n_rows, 4)) ** 4
    return rng.poisson(rng.lognormal(1, 0.5, (n_rows, 1)) * mixtures @ topics).astype(float), labels


@pytest.mark.kernels
@given(st.integers(1, 300), st.integers(1, 40), st.sampled_from([np.float32, np.float64]))
def test_a_step_matches_its_formula(n_rows, rank, dtype):
    rng = np.random.default_rng(n_rows)
    X = rng.poisson(rng.random((n_rows, 1)), (n_rows, 50)).astype(dtype)
    W, basis = (rng.uniform(0.1, 1, (n, rank)).astype(dtype) for n in X.shape)
    ratios = X / (W @ basis.T)
    expected = W * (ratios @ basis) / basis.sum(axis=0)
    with threads(2):
        loss = poisson_steps(W, as_csr(sp.csr_array(X)), basis, with_loss=True)
    assert_allclose(W, expected, rtol=1e-4)
    assert loss == pytest.approx(X[X > 0] @ np.log(ratios[X > 0]), rel=1e-4, abs=1e-2)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_ends_at_a_stationary_point_of_the_divergence(store):
    X = documents()[0]
    model = topic_model(tol=1e-8, max_iter=5000)
    W, H = model.fit_transform(store(X)), model.components_
    value, to_weights, to_components = divergence(X, W, H)
    assert model.reconstruction_err_**2 / 2 == pytest.approx(value, rel=1e-4)
    assert model.loss_history_[-1] == pytest.approx(value, rel=1e-3)
    assert np.diff(model.loss_history_).max() < 1e-8
    assert_allclose(H.sum(axis=1), 1)
    assert_allclose(W.sum(axis=1), X.sum(axis=1))
    assert to_weights.min() > -2e-3 and (to_components / W.sum(axis=0)[:, None]).min() > -5e-3
    assert_array_equal(model.transform(store(X)), W)


def test_the_loss_is_as_low_as_scikit_learns():
    X = documents()[0]
    theirs = decomposition.NMF(4, beta_loss="kullback-leibler", solver="mu", random_state=0).fit(X)
    assert topic_model().fit(X).reconstruction_err_ < 1.002 * theirs.reconstruction_err_


@pytest.mark.kernels
def test_the_same_bits_at_any_thread_count():
    X = documents(6000)[0].astype(np.float32)
    assert_array_equal(*(topic_model(n_jobs=n, tol=1e-2).fit_transform(X) for n in (1, 3)))


@pytest.mark.parametrize("scale", [1e-20, 1e12])
def test_the_unit_does_not_matter(scale):
    X = documents()[0].astype(np.float32)
    expected = topic_model().fit_transform(X)
    assert_allclose(topic_model().fit_transform(X * scale) / scale, expected, atol=0.1)


def test_top_features_name_the_topics(tmp_path):
    X, labels = documents()
    words = np.array([f"w{j // 10}.{j % 10}" for j in range(40)] + ["the"])
    topic_model().fit(pd.DataFrame(X, columns=words)).save(tmp_path / "model")
    model = lrcore.load(tmp_path / "model")
    found = model.transform(pd.DataFrame(X, columns=words)).argmax(axis=1)
    assert normalized_mutual_info_score(labels, found) > 0.95
    assert (model.top_features(3)[:, 0] == "the").all()
    for label in range(4):
        telling = model.top_features(distinctive=True)[found[label]]
        assert sorted(telling) == list(words[10 * label : 10 * label + 10])
    plain = topic_model().fit(X)
    assert_array_equal(words[plain.top_features(3)], model.top_features(3))
    assert plain.top_features(99, names=words).shape == (4, 41)
    with pytest.raises(ValueError, match="41 columns"):
        plain.top_features(names=words[1:])


def test_empty_rows_stored_zeros_and_unseen_words_do_no_harm():
    X = documents()[0]
    X[3], X[:, 7] = 0, 0
    stored = sp.csr_array(X + 1)
    stored.data -= 1
    model = topic_model()
    W = model.fit_transform(stored)
    assert_array_equal(W, topic_model().fit_transform(X))
    assert not W[3].any() and not model.components_[:, 7].any()
    X[:, 7] = 5
    assert_allclose(model.transform(X), W, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("X", [np.zeros((9, 7)), np.ones((9, 7)), np.eye(5)])
def test_degenerate_matrices_are_rebuilt(X):
    model = topic_model(5)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=0.01)


def test_gaps_and_graphs_are_refused():
    X = documents()[0]
    with pytest.raises(ValueError, match="graph_weight"):
        topic_model(graph_weight=1).fit(X)
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        topic_model().fit(X)


def test_the_topics_of_newsgroups_are_its_groups():
    counts = sp.load_npz(data.path("newsgroups/counts.npz")).tocsr()[::3]
    labels = (
        lzma.decompress(data.path("newsgroups/labels.txt.xz").read_bytes()).decode().split()[::3]
    )
    found = topic_model(20, tol=1e-3).fit_transform(counts).argmax(axis=1)
    assert normalized_mutual_info_score(labels, found) > 0.5
