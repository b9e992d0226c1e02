"""Batches of lists, and EASE, beside the compiled core."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from lrcore._ops.csr import as_csr, densified
from lrcore._ops.devices import device_of, to_device, to_host
from lrcore._ops.ratings.item_weights import catalogue, top_blended, top_weighted_sums
from lrcore._ops.ratings.top_lists import Request, top_products, top_sparse_products

N_LISTS, N_ITEMS = 37, 411
CLICKS = lrcore.datasets.make_clicks(300, 200, 6000)
RANKERS = [
    cls
    for cls in (lrcore.ALS, lrcore.ImplicitALS, lrcore.MCSVD, lrcore.EASE)
    if "device" in cls().get_params()
]


def whole_numbers(rng, shape, density=1.0):
    """Products of these are exact in any order, and have many ties."""
    return (rng.integers(-2, 3, shape) * (rng.random(shape) < density)).astype(np.float32)


def sparse(matrix):
    return as_csr(sp.csr_array(matrix), np.float32)


def operations(rng):
    queries, vectors = whole_numbers(rng, (N_LISTS, 3)), whole_numbers(rng, (N_ITEMS, 3))
    inputs, weights = whole_numbers(rng, (N_LISTS, 50), 0.1), whole_numbers(rng, (50, N_ITEMS), 0.2)
    scales, priors = whole_numbers(rng, (2, N_ITEMS))
    rows, some = sparse(inputs), np.arange(0, N_ITEMS, 3, dtype=np.int32)
    return [
        (top_products, queries, vectors),
        (top_products, queries[:, :2], vectors),
        (top_sparse_products, rows, sparse(weights)),
        (top_weighted_sums, rows, weights, np.arange(N_ITEMS, dtype=np.int32), priors),
        (top_weighted_sums, rows, weights[:, some], some, priors),
        (top_blended, rows, sparse(weights), queries, catalogue(vectors, scales, priors)),
        (
            top_blended,
            rows,
            sparse(weights),
            queries[:, :0],
            catalogue(vectors[:, :0], scales, priors),
        ),
    ]


@pytest.mark.parametrize("length", [0, 1, 10, 300, 500])
@pytest.mark.parametrize(
    "filters", ["", "blocked", "blocked allowed available", "blocked available groups cap"]
)
def test_every_operation_gives_the_lists_of_the_core_ties_too(device, shrink, length, filters):
    rng = np.random.default_rng(length)
    options = {
        "blocked": sparse(rng.random((N_LISTS, N_ITEMS)) < 0.2),
        "allowed": sparse(rng.random((N_LISTS, N_ITEMS)) < 0.03),
        "available": rng.random(N_ITEMS) < 0.7,
        "groups": rng.integers(-1, 30, N_ITEMS, dtype=np.int32),
        "cap": 2,
    }
    request = Request(length, **{name: options[name] for name in filters.split()})
    shrink(2_000_000)  # several tiles, the last of them short
    for operation, *model in operations(rng):
        found = operation(*model, request._replace(device=device))
        for ours, theirs in zip(found, operation(*model, request), strict=True):
            assert_array_equal(ours, theirs, strict=True)


def test_lists_of_arrays_on_a_device_stay_there_and_skip_nan(device):
    vectors = np.array([[1], [np.nan], [3], [-np.inf]], np.float32)
    lists = top_products(*to_device((np.ones((2, 1), np.float32), vectors), device), Request(3))
    assert device_of(lists.items) != "cpu"
    assert to_host(lists.items).tolist() == [[2, 0, -1]] * 2


def test_more_tiles_wait_no_more_often(device, watch, shrink):
    operation, *model = operations(np.random.default_rng(0))[-1]
    request, waits = Request(5, sparse(np.eye(N_LISTS, N_ITEMS)), device=device), []
    for memory in (10**9, 10**6):
        shrink(memory)
        watch.waits = 0
        operation(*model, request)
        waits.append(watch.waits)
    assert waits[0] == waits[1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", RANKERS)
def test_batches_run_on_the_device_and_one_list_on_the_host(cls, device, watch):
    model = cls().fit(lrcore.datasets.make_ratings(120, 90, 2500))
    users, items = model.user_ids_[:40].tolist(), model.item_ids_
    groups = dict(zip(items.tolist(), np.arange(len(items)) % 7, strict=True))
    batches = [
        lambda: model.recommend(),
        lambda: model.recommend([*users, -5], 5, False, items[:9], items[3:], "popular"),
        lambda: model.recommend(users, groups=groups, max_per_group=1),
        lambda: model.recommend(users, novelty=0.3),
        lambda: model.similar_items(items[:20], 3),
    ]
    expected = [batch() for batch in batches]
    model.set_params(device=device)
    (
        model.recommend(users[0]),
        model.recommend_new(items[:3].tolist()),
        model.similar_items(items[0]),
    )
    assert not watch.transfers
    for batch, theirs in zip(batches, expected, strict=True):
        watch.transfers.clear()
        ours = batch()
        assert watch.transfers
        assert_allclose(ours.scores, theirs.scores, atol=1e-5)
        assert np.mean(ours.items == theirs.items) > 0.99  # rounding may swap near ties


def test_a_batch_refuses_a_device_that_is_not_there():
    model = lrcore.EASE(10).fit(CLICKS).set_params(device="cuda:99")
    with pytest.raises(ValueError, match="is not available"):
        model.recommend()


@pytest.mark.parametrize(
    ("clicks", "options"),
    [
        (CLICKS, {}),
        (CLICKS, {"alpha": 0.01}),  # in float64
        (CLICKS, {"max_items": 60}),
        (CLICKS, {"n_neighbors": 20}),
        (CLICKS, {"n_neighbors": 150, "alpha": 5}),  # many items have fewer
        (CLICKS[CLICKS.user_codes < 50], {}),  # by the users' Gram matrix
    ],
)
def test_ease_has_the_weights_of_the_core(device, shrink, clicks, options):
    theirs = lrcore.EASE(**options).fit(clicks)
    shrink(4_000_000)
    ours = lrcore.EASE(**options, device=device).fit(clicks)
    assert ours.alpha_ == pytest.approx(theirs.alpha_, rel=0.02)
    ours.set_params(alpha=theirs.alpha_).fit(clicks)
    assert_allclose(densified(ours.weights_), densified(theirs.weights_), atol=1e-4)
    assert_allclose(ours.recommend().scores, theirs.recommend().scores, atol=1e-4)


@pytest.mark.parametrize("n_neighbors", ["auto", 10])
def test_ease_refuses_a_catalogue_beyond_the_device_with_its_size(device, shrink, n_neighbors):
    shrink(1_000_000)
    clicks = sparse(sp.eye_array(900) + sp.eye_array(900, k=1))
    with pytest.raises(MemoryError, match=r"900 items would need 0\.00\d+ GB, but device="):
        lrcore.EASE(n_neighbors=n_neighbors, device=device).fit(clicks)
