import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrcore
from lrcore._ops.csr import as_csr, transpose, with_values
from lrcore._ops.ratings.gibbs import draw_effects, draw_rows
from lrcore._solvers.gibbs.chain import Chain
from lrcore._solvers.gibbs.posterior import PosteriorMean
from tests.reference import gibbs as reference

pytestmark = pytest.mark.kernels
sizes = st.sampled_from([1, 2, 7, 8, 9, 32, 33, 50, 101])
relaxations = st.sampled_from([0, 0.6])


def floats(*arrays):
    return [np.array(array, np.float32, order="C") for array in arrays]


@given(sizes, st.sampled_from([0, 1, 5, 70]), relaxations)
def test_a_row_is_drawn_from_its_conditional(rank, count, relaxation):
    rng = np.random.default_rng(rank + count)
    vectors, offsets, values = rng.normal(0, 0.4, (80, rank)), *rng.normal(size=(2, 80))
    rated, weights = rng.permutation(80) < count, rng.uniform(0.5, 2, 80)
    (prior, start), precisions = rng.normal(size=(2, rank + 1)), rng.uniform(1, 9, rank + 1)
    mean, covariance = reference.row_conditional(
        values, 1.7 * weights * rated, vectors, offsets, prior, precisions
    )
    # Copies of one row get the unit vectors as noise, and so show a root of the covariance.
    n = rank + 1
    ratings = as_csr(sp.csr_array(np.tile(values * rated, (n, 1))), np.float32)
    rows, others, noise = floats([start] * n, np.c_[vectors, offsets], np.eye(n))
    given = floats([1.7] * n, weights), floats([prior] * n, precisions)
    means, errors = draw_rows(rows, ratings, others, *given, noise, relaxation)
    assert_allclose(means, [mean] * n, atol=1e-4)
    root = rows - mean + relaxation * (start - mean)
    assert_allclose(root.T @ root, (1 - relaxation**2) * covariance, atol=1e-4)
    residuals = values - offsets - rows[:, :-1] @ vectors.T - rows[:, -1:]
    assert_allclose(errors, residuals**2 @ (weights * rated), rtol=1e-3, atol=1e-5)


@given(sizes, st.integers(1, 12), st.integers(1, 12), relaxations)
def test_effects_are_drawn_one_after_another(size, n_rows, n_effects, relaxation):
    rng = np.random.default_rng(size)
    rated, scales = rng.random((n_rows, n_effects)) < 0.5, rng.uniform(0.2, 1, n_rows)
    features, targets = rated * scales[:, None], rng.normal(size=(n_rows, size))
    (start, noise), precisions = rng.normal(size=(2, n_effects, size)), rng.uniform(1, 9, (2, size))
    effects, residuals = floats(start, targets - features @ start)
    members = as_csr(sp.csr_array(rated.T))
    given = *floats(scales), floats(*precisions), *floats(noise)
    draw_effects(effects, residuals, members, *given, relaxation)
    for k in range(size):
        expected = reference.effects_sweep(
            features, targets[:, k], *precisions[:, k], start[:, k], noise[:, k], relaxation
        )
        assert_allclose(effects[:, k], expected, atol=1e-4)
    assert_allclose(residuals, targets - features @ effects, atol=1e-4)


def test_over_relaxed_effects_reach_their_joint_distribution():
    rng = np.random.default_rng(0)
    features, targets, chains = 1.0 * (rng.random((6, 3)) < 0.7), rng.normal(size=6), 20_000
    effects, residuals = floats(np.zeros((3, chains)), np.tile(targets[:, None], chains))
    members = as_csr(sp.csr_array(features.T))
    for _ in range(30):
        scales, noise, *precisions = floats(
            np.ones(6), rng.normal(size=(3, chains)), [2] * chains, [3] * chains
        )
        draw_effects(effects, residuals, members, scales, precisions, noise, 0.6)
    mean, covariance = reference.effects_conditional(features, targets, 2, 3)
    assert_allclose(effects.mean(axis=1), mean, atol=0.01)
    assert_allclose(np.cov(effects), covariance, atol=0.01)


def test_the_kept_model_is_the_mean_of_the_chains_predictions():
    ratings = as_csr(lrcore.datasets.make_ratings(200, 60, 6000, rank=2).to_sparse(), np.float32)
    ratings = with_values(ratings, ratings.data - np.float32(3.5))
    chain = Chain(ratings, transpose(ratings), 12, np.random.default_rng(0))

    def predictions(users, items):
        return users[:, :-1] @ items[:, :-1].T + users[:, -1:] + items[:, -1]

    for _ in range(10):
        chain.sweep()
    posterior, expected, from_priors = PosteriorMean(chain, 60), 0, 0
    for _ in range(60):
        chain.sweep()
        posterior.add()
        expected += predictions(chain.sides[0].rows, chain.sides[1].means) / 60
        from_priors += predictions(chain.sides[0].priors, chain.sides[1].means) / 60
    kept = posterior.summary(ratings, 0, 1)
    mean, (users, items) = kept.fit.mean, map(np.column_stack, zip(*kept.fit[1:], strict=True))
    rated = ratings.nonzero()
    assert np.std((mean + predictions(users, items) - expected)[rated]) < 0.05
    assert abs(np.mean((mean + predictions(users, items) - expected)[rated])) < 0.005
    features = with_values(ratings, np.ones(ratings.nnz)) * chain.sides[0].scales[:, None]
    priors = kept.centres[0] + features @ kept.effects[0]
    assert np.abs(mean + predictions(priors, items) - from_priors)[rated].mean() < 0.03
