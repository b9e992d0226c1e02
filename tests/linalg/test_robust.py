import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_wine

from lrcore import Nystrom
from lrcore._linalg.moments import column_moments
from lrcore._linalg.robust import column_ranges, isolated_values, robust_moments

DIGITS = load_digits().data
FORMS = [np.asarray, sp.csr_array]


@pytest.mark.parametrize("form", FORMS)
def test_ranges_follow_their_definition(form):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(301, 4)) * (rng.random((301, 4)) < [1, 0.7, 0.2, 0.01])
    ranges = column_ranges(form(X))
    np.testing.assert_array_equal(ranges.centers, np.median(X, axis=0))
    distances = abs(X - ranges.centers).T[:3]
    reaches = [np.quantile(d[d > 0], 0.9, method="lower") for d in distances]
    np.testing.assert_array_equal(ranges.reaches, [*reaches, max(reaches)])


@pytest.mark.parametrize("form", FORMS)
def test_clean_data_keeps_its_plain_moments(form):
    rare = sp.random_array((20_000, 300), density=0.002, random_state=0).toarray()
    for X in (DIGITS, rare, np.ones((5, 2)), np.eye(3)):
        np.testing.assert_array_equal(robust_moments(form(X))[0], column_moments(form(X)))


def test_gaps_are_left_out():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((2000, 3)) < [0, 0.5, 1], np.nan, rng.normal(5, 2, (2000, 3)))
    means, variances = robust_moments(X)[0]
    np.testing.assert_allclose(means, [5, 5, 0], atol=0.2)
    np.testing.assert_allclose(variances, [4, 4, 0], atol=0.4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(
    "cells", [(3, 0), (3, 20), (3, 8), (7, slice(None)), (slice(None, None, 30), 20)]
)
@pytest.mark.parametrize("value", [1e6, -9999])
def test_wild_cells_do_not_move_the_bandwidth(form, kernel, cells, value):
    X = DIGITS.copy()
    X[cells] = value
    dirty, clean = (Nystrom(2, 8, kernel).fit(form(data)).gamma_ for data in (X, DIGITS))
    assert dirty == pytest.approx(clean, rel=0.05)


def test_a_wild_cell_outside_the_sample_is_left_out_too():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    X[5, 1] = 1e6
    np.testing.assert_allclose(robust_moments(X)[0].variances, 1, atol=0.1)


def test_mixed_units_are_named():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="column 1 of X varies"):
        Nystrom(2).fit(np.c_[rng.random(500), rng.lognormal(10, 0.5, 500)])
    with pytest.warns(UserWarning, match="column 12 of X varies"):
        Nystrom(2).fit(load_wine().data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        Nystrom(2).fit(DIGITS)


@pytest.mark.parametrize(
    ("count", "share", "found"), [(1, 1e-4, 1), (20, 0.02, 20), (21, 0.02, 0), (100, 0.1, 100)]
)
def test_no_more_than_the_share_is_isolated(count, share, found):
    values = np.random.default_rng(0).normal(size=1000)
    values[:count] = -999
    assert isolated_values(values, share).tolist() == list(range(found))


def test_the_large_ones_among_rare_values_are_not_isolated():
    claims = np.r_[np.zeros(9000), np.ones(15), np.full(100, 50.0)]
    assert not len(isolated_values(claims, 0.02))
    assert isolated_values(np.r_[claims, 1e4], 0.02).tolist() == [len(claims)]
