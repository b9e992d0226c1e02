"""The solvers of ALS and ImplicitALS, on bare matrices."""

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

from lrcore._ops.csr import as_csr
from lrcore._solvers.als.clicks import ClicksSolver, Weighting
from lrcore._solvers.als.ratings import RatingsSolver
from lrcore._solvers.als.solver import Options

NO_GRAPHS = (None, None)


def test_ratings_of_low_rank_are_completed():
    rng = np.random.default_rng(0)
    whole = 3 + rng.normal(size=(120, 2)) @ rng.normal(size=(2, 90))
    observed = as_csr(sp.csr_array(whole * (rng.random(whole.shape) < 0.4)), np.float32)
    solver = RatingsSolver(Options(8, 0.01), NO_GRAPHS, 0, 0.4, np.array([-99, 99]))
    mean, (users, items), (user_biases, item_biases) = solver.solve(observed).factors
    errors = mean + user_biases[:, None] + item_biases + users @ items.T - whole
    assert np.sqrt(np.mean(errors**2)) < 0.03 * whole.std()


def test_click_factors_make_the_gradient_vanish():
    clicks = np.random.default_rng(0).random((50, 40)) < 0.2
    options = Options(5, 0.2, max_iter=500, tol=1e-8)
    solver = ClicksSolver(options, NO_GRAPHS, 0, Weighting("binary", 1), 3, 0)
    factors, penalty, _ = solver.solve(as_csr(sp.csr_array(clicks), np.float32))
    users, items = factors.vectors
    slopes = (1 + 3 * clicks) * (clicks - users @ items.T)
    scale, offset, _ = penalty.laws[1]
    ridges = 0.2 * scale * (clicks.sum(axis=0) + offset)
    assert_allclose(slopes.T @ users, ridges[:, None] * items, atol=0.02)
