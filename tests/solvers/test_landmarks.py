import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare
from sklearn.metrics.pairwise import rbf_kernel

from lrcore import Nystrom
from lrcore._solvers.kernel.functions import PrecomputedKernel
from lrcore._solvers.kernel.sampling import SAMPLERS, Problem
from tests.reference import nystrom as reference

SMALL = np.random.default_rng(3).normal(size=(4, 4))
SMALL = SMALL @ SMALL.T + 1


def draw_pairs(sampler, times):
    kernel = PrecomputedKernel(SMALL)
    problem = Problem(kernel, kernel.positions(4), SMALL.dtype, SMALL.diagonal())
    rng = np.random.default_rng(0)
    return Counter(tuple(SAMPLERS[sampler](problem, 2, rng).indices) for _ in range(times))


def adaptive_probability(K, pair):
    first, second = reference.unexplained_norms(K, []), reference.unexplained_norms(K, [pair[0]])
    return first[pair[0]] / first.sum() * second[pair[1]] / second.sum()


@pytest.mark.parametrize(
    ("sampler", "probability"),
    [("rpcholesky", reference.rpcholesky_probability), ("adaptive", adaptive_probability)],
)
def test_draws_follow_the_published_distribution(sampler, probability):
    counts, pairs = draw_pairs(sampler, 800), list(itertools.permutations(range(4), 2))
    expected = [800 * probability(SMALL, pair) for pair in pairs]
    assert chisquare([counts[pair] for pair in pairs], expected).pvalue > 0.01


def test_greedy_takes_the_largest_residual():
    X = np.random.default_rng(0).normal(size=(150, 4))
    K = rbf_kernel(X, gamma=0.2)
    expected = reference.greedy_columns(K, 15)
    assert Nystrom(5, 15, "precomputed", sampling="greedy").fit(K).landmarks_.tolist() == expected
    assert (
        Nystrom(5, 15, gamma=0.2, sampling="greedy").fit(X).landmark_indices_.tolist() == expected
    )


@pytest.mark.parametrize("sampling", ["uniform", "adaptive", "greedy", "rpcholesky"])
def test_no_row_is_chosen_twice(sampling):
    X = np.random.default_rng(0).normal(size=(300, 6))
    model = Nystrom(10, 250, sampling=sampling).fit(X)
    assert len(set(model.landmark_indices_)) == 250
    np.testing.assert_array_equal(model.landmarks_, X[model.landmark_indices_])


@pytest.mark.parametrize("sampling", ["adaptive", "rpcholesky", "kmeans"])
def test_informed_samplers_beat_uniform_on_uneven_clusters(sampling):
    rng = np.random.default_rng(0)
    centers = np.repeat(rng.normal(size=(12, 5)) * 3, [1500] + [40] * 11, axis=0)
    X = centers + 0.02 * rng.normal(size=centers.shape)
    error = lambda name: Nystrom(None, 40, gamma=0.2, sampling=name).fit(X).trace_error_  # noqa: E731
    assert error(sampling) < error("uniform") / 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rpcholesky_finds_a_single_stray_row_and_then_stops(dtype):
    X = np.zeros((50_000, 8), dtype)
    X[:, :3] = np.random.default_rng(0).normal(size=(50_000, 3))
    X[1234, 7] = 1
    model = Nystrom(None, 50, "linear", sampling="rpcholesky").fit(X)
    assert model.n_components_ == 4
    assert 1234 in model.landmark_indices_


def test_a_wild_row_does_not_spoil_the_clustered_landmarks():
    X = np.random.default_rng(0).normal(size=(700, 5)).astype("f4")
    clean = Nystrom(10, gamma=0.1).fit(X).trace_error_
    X[0] = 1e7
    assert Nystrom(10, gamma=0.1).fit(X).trace_error_ < clean + 0.003
