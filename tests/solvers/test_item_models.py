import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lrcore._ops.csr import as_csr, transpose
from lrcore._ops.ratings.local_ridge import strongest_of_gram, strongest_products
from lrcore._ops.ratings.top_lists import Request, TopLists
from lrcore._runtime.threads import threads
from lrcore._solvers.item_models import local_ridge, spectral
from lrcore._solvers.item_models.local_ridge import Regressions, scaled
from lrcore._solvers.item_models.scoring import ItemModel
from lrcore._solvers.tuning.shortlists import Shortlists
from tests.reference import item_models as reference

pytestmark = pytest.mark.kernels


def random_matrix(rng, shape, density):
    return as_csr(sp.random_array(shape, density=density, rng=rng), np.float32)


@given(
    st.integers(1, 40), st.integers(1, 70), st.integers(1, 80), st.sampled_from([0.03, 0.5]),
    st.booleans(),
)  # fmt: skip
def test_each_target_is_regressed_on_its_strongest_inputs(rows, columns, count, density, among):
    rng = np.random.default_rng(rows * columns)
    inputs, targets = (random_matrix(rng, (rows, width), density) for width in (columns, 9))
    row_weights, preference, ridges = (rng.uniform(0.5, 2, n) for n in (rows, columns, columns))
    if among:
        targets, problem = inputs, Regressions.among(inputs, row_weights, preference, count)
    else:
        flipped = (transpose(scaled(matrix, row_weights)) for matrix in (inputs, targets))
        problem = Regressions(inputs, *flipped, preference, count)
    dense = inputs.toarray().astype(float), targets.toarray().astype(float)
    expected = reference.local_ridge(*dense, row_weights, preference, ridges, count, among).T
    some = rng.permutation(targets.shape[1])[:20]
    assert_allclose(problem.solve(some, ridges).toarray(), expected[some], atol=1e-4)
    assert_allclose(problem.solver(some)(ridges).toarray(), expected[some], atol=1e-4)


def test_weights_depend_on_neither_passes_nor_threads(monkeypatch):
    clicks = random_matrix(np.random.default_rng(0), (300, 500), 0.03)
    clicks.data[:] = 1  # many ties
    problem = Regressions.among(clicks, None, np.ones(500), 40)  # with the whole Gram matrix
    expected = problem.solve(np.arange(500), np.ones(500))
    assert np.median(np.diff(expected.indptr)) == 40
    monkeypatch.setattr(local_ridge, "_LEAST_GRAM_ENTRIES", 1)
    assert problem.most_targets < 100
    with threads(3):
        assert_array_equal(problem.solve(np.arange(500), np.ones(500)).data, expected.data)


@pytest.mark.parametrize("count", [1, 7, 60])
def test_ties_among_sources_go_to_the_lower_item(count):
    dense = (
        np.random.default_rng(0).random((3, 1500)) < 0.9
    )  # more ties than are ranked by counting
    clicks, gram = as_csr(sp.csr_array(dense), np.float32), dense.T @ dense.astype(np.float32)
    targets, ones = np.flatnonzero(dense.all(axis=0))[:9], np.ones(1500, np.float32)
    rows = gram[targets]
    rows[np.arange(9), targets] = 0
    expected = np.sort(np.argsort(-rows, kind="stable")[:, :count])
    by_target = transpose(clicks)[targets]
    assert_array_equal(strongest_products(by_target, clicks, ones, targets, count)[0], expected)
    assert_array_equal(strongest_of_gram(gram, ones, targets, count)[0], expected)


@pytest.mark.parametrize("rank", [0, 5, 40])
@pytest.mark.parametrize("n_rows", [1, 90])
@pytest.mark.parametrize(
    "filters", ["", "blocked", "blocked available", "blocked allowed available"]
)
def test_pruned_lists_are_those_of_scoring_every_item(rank, n_rows, filters):
    rng, n_items = np.random.default_rng(rank), 1500
    rows = random_matrix(rng, (n_rows, n_items), 0.01)
    weights = random_matrix(rng, (n_items, n_items), 0.02)
    weights.data -= 0.5
    basis = rng.standard_normal((n_items, rank), np.float32) / 8
    sources, targets, priors = rng.lognormal(-1.5, 1, (3, n_items)).astype(np.float32)
    model = ItemModel(weights, priors / 9, basis, sources, targets, 0.5)
    x = rows.toarray()
    broad = x * sources @ basis @ basis.T * targets / np.sqrt(x.sum(1, keepdims=True).clip(1) / 20)
    scores = x @ weights + broad + priors / 9
    pairs = rng.integers(n_rows, size=99, dtype=np.int32), rng.integers(n_items, size=99)
    assert_allclose(model.pairs(rows, *pairs), scores[pairs], atol=1e-4)
    first = rows[[0]]
    assert_allclose(model.contributions(first, 7).sum(), scores[0, 7] - priors[7] / 9, atol=1e-4)

    options = {name: random_matrix(rng, scores.shape, 0.3) for name in ("blocked", "allowed")}
    options["available"] = rng.random(n_items) < 0.6
    masks = options["blocked"].toarray() > 0, options["allowed"].toarray() == 0
    for name, hidden in zip(options, (*masks, ~options["available"]), strict=True):
        scores = np.where(hidden & (name in filters), -np.inf, scores)
    lists = model.top(rows, Request(12, **{name: options[name] for name in filters.split()}))
    assert_allclose(lists.scores, -np.sort(-scores)[:, :12], atol=1e-4)
    assert_allclose(lists.scores, np.take_along_axis(scores, lists.items, 1), atol=1e-4)
    assert np.diff(np.sort(lists.items)).all()


def test_the_basis_converges_to_the_singular_vectors_and_folds_an_item_back_in():
    rng = np.random.default_rng(0)
    same = np.arange(400)[:, None] % 4 == np.arange(120) % 4
    dense = rng.random(same.shape) < np.where(same, 0.5, 0.02)
    clicks, counts = as_csr(sp.csr_array(dense), np.float32), dense.sum(axis=0)
    _, values, right = np.linalg.svd(
        dense * np.outer((dense.sum(axis=1) + 10) ** -0.4, (counts + 10) ** -0.5)
    )
    found = spectral.refined(clicks, counts, spectral.random_spectrum(120, 8, rng), 5).leading(4)
    assert_allclose(found.basis @ found.basis.T, right[:4].T @ right[:4], atol=1e-4)
    assert_allclose(found.values, values[:4] ** 2, rtol=0.1)
    again = spectral.folded_in(clicks, counts, found, np.arange(120))
    assert np.linalg.norm(again - found.basis) < 0.1 * np.linalg.norm(found.basis)


def test_shortlists_judge_by_the_ranks_of_held_items():
    held = as_csr(sp.csr_array([[0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]]), np.float32)
    lists = [np.array(items) for items in ([[1, 2], [0, 1], [0, -1]], [[2], [2], [3]])]
    judge = Shortlists([TopLists(items, items) for items in lists], held)
    assert judge.users.tolist() == [0, 2]
    assert judge.items.tolist() == [[0, 1, 2], [0, 0, 3]]
    best, second, padded = ([[0, 2, 1], [0, 2, 1]], [[0, 2, 3], [0, 2, 1]], [[9, 2, 1], [9, 2, 1]])
    assert judge.loss(np.array(best)) == judge.loss(np.array(padded)) < judge.loss(np.array(second))
