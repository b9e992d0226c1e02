"""Estimators on a real cluster give what they give on one machine."""

import os
import pickle
import signal
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lrcore
from lrcore._linalg.blocks import Partitioned, collect_blocks, stack_blocks
from lrcore._runtime.backend import kernels
from lrcore.base.matrix import checked_matrix
from lrcore.distributed.blocks import DaskBlocks
from tests.catalogue import FEATURE_ESTIMATORS, RECOMMENDERS, example_data, small

pytestmark = pytest.mark.usefixtures("client")
X = example_data(lrcore.Nystrom, 900)
RATINGS = example_data(lrcore.Baseline, 400)
FRAME = RATINGS.to_frame("pandas").sample(frac=1, random_state=0).astype({"item": str})
# test_kernel_models.py has the estimators that predict.
TRANSFORMERS = [cls for cls in FEATURE_ESTIMATORS if hasattr(cls, "transform")]


def chunked(matrix):
    return da.from_array(matrix, chunks=((400, 0, 497, 3), (5, 7)))


def assert_close(actual, expected, tolerance):
    assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("cls", [cls for cls in TRANSFORMERS if cls._accepts_dask])
def test_transformers_match_one_machine(cls, tmp_path):
    local, model, new = small(cls), small(cls), X + 0.05
    assert_close(np.asarray(model.fit_transform(chunked(X))), local.fit_transform(X), 1e-6)
    expected = local.transform(new)
    for fitted in (model, local):
        features = fitted.transform(chunked(new))
        assert isinstance(features, da.Array)
        assert_close(features.compute(), expected, 1e-6)
    assert_close(model.transform(new), expected, 1e-6)
    model.save(tmp_path / "model.npz")
    assert_close(lrcore.load(tmp_path / "model.npz").transform(new), expected, 1e-6)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(chunked(np.where(X > 9, np.inf, X)))


@pytest.mark.parametrize("cls", [cls for cls in RECOMMENDERS if cls._accepts_dask])
def test_recommenders_match_one_machine(cls, tmp_path):
    frame = dd.from_pandas(FRAME, npartitions=4, sort=False)
    local, model = cls().fit(FRAME), cls().fit(frame)
    assert isinstance(model._history, Partitioned)
    assert_array_equal(model.item_ids_, local.item_ids_)
    assert_close(model.predict(frame).compute(), local.predict(FRAME), 2e-3)
    model.save(tmp_path / "model.npz")
    calls = (
        lambda m: m.recommend(exclude=[(0, "3"), (399, "5")], candidates=range(60)),
        lambda m: m.recommend([399, "nobody", 2], unknown="popular"),
        lambda m: m.recommend_new({"3": 5}),
        lambda m: m.similar_items("3"),
    )
    for here in (lrcore.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert (here._history != local._history).nnz == 0
        for call in calls:
            assert_close(call(model).scores, call(here).scores, 1e-5)
    new = lrcore.Ratings([0, 399, 1000, 1000], ["3", "new", "3", "new"], [0, 5, 2, 4])
    for fitted in (model, here):
        fitted.update(new)
    assert isinstance(model._history, Partitioned)
    assert (model._history.gathered() != here._history).nnz == 0
    assert_close(model.recommend().scores, here.recommend().scores, 1e-5)


@pytest.mark.parametrize("cls", [lrcore.ALS, lrcore.ImplicitALS])
def test_side_graphs_match_one_machine(cls):
    edges = np.random.default_rng(0).integers(420, size=(900, 2))
    graphs = {"user_graph": edges, "item_graph": edges[:200] % 110}
    frame, model = dd.from_pandas(FRAME, npartitions=4, sort=False), cls(8, 0.7, graph_weight=1)
    expected = model.fit(FRAME, **graphs).recommend()
    found = model.fit(frame, **graphs).recommend()
    assert_array_equal(found.users, expected.users)
    assert_close(found.scores, expected.scores, 2e-3)
    with pytest.raises(TypeError, match="one machine"):
        model.fit(frame, user_graph="knn")


@pytest.mark.parametrize("cls", [lrcore.ALS, lrcore.ImplicitALS])
def test_factors_reach_the_client_only_at_the_end(cls, monkeypatch):
    frame, collect, rows = dd.from_pandas(FRAME, npartitions=4, sort=False), DaskBlocks.collect, []

    def counting(self, *args):
        results = collect(self, *args)
        parts = (result[0] if isinstance(result, tuple) else result for result in results)
        rows.extend(len(part) for part in parts if getattr(part, "shape", ())[1:] == (16,))
        return results

    monkeypatch.setattr(DaskBlocks, "collect", counting)
    model = cls(8, 0.3, max_iter=5, tol=0).fit(frame)
    assert sum(count for count in rows if count != 16) == sum(model._history.shape)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_neighbour_graph_matches_one_machine(metric):
    for queries in (None, X[::-1] + 0.1):
        local = lrcore.knn_graph(X, 5, metric=metric, queries=queries)
        remote = None if queries is None else chunked(queries)
        graph = lrcore.knn_graph(chunked(X), 5, metric=metric, queries=remote)
        assert_array_equal(graph.indices, local.indices)
        assert_close(graph.data, local.data, 1e-9)


def test_manifold_mf_takes_missing_entries_labels_and_a_graph():
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.02, np.nan, X)
    for rows, y, graph in ((holed, np.arange(len(X)) % 3, None), (X, None, lrcore.knn_graph(X))):
        local, model = (
            lrcore.ManifoldMF(3).fit(data, y, graph=graph) for data in (rows, chunked(rows))
        )
        assert_close(model.transform(holed + 0.1), local.transform(holed + 0.1), 1e-6)


def test_a_parquet_folder_with_repeats_is_read_by_the_workers(tmp_path):
    repeated = dd.concat([dd.from_pandas(part, 2) for part in (FRAME, FRAME[:9].assign(rating=1))])
    repeated.to_parquet(tmp_path / "ratings", write_index=False)
    with pytest.warns(UserWarning, match="9 repeated"):
        model, local = (
            lrcore.Baseline().fit(x) for x in (tmp_path / "ratings", repeated.compute())
        )
    assert (model._history.gathered() != local._history).nnz == 0
    with pytest.raises(TypeError, match="one machine"):
        lrcore.ItemKNN().fit(repeated)


def test_a_worker_killed_with_arguments_in_its_hands_changes_nothing(client, monkeypatch):
    client.wait_for_workers(3)
    rows = checked_matrix(lrcore.TruncatedSVD(), chunked(X), reset=True)
    send, killed = DaskBlocks._straight_to_worker, []

    def send_and_kill(self, parcel, block):
        sent = send(self, parcel, block)
        killed.extend(client.who_has([sent])[sent.key])
        os.kill(client.run(os.getpid)[killed[0]], signal.SIGKILL)
        return sent

    monkeypatch.setattr(DaskBlocks, "_straight_to_worker", send_and_kill)
    right = np.ones((X.shape[1], 2000))
    assert_close(stack_blocks(np.matmul, rows, right), X @ right, 1e-12)
    assert killed and killed[0] not in client.nthreads()
    client.wait_for_workers(3)


def test_tasks_use_the_workers_own_thread_count():
    rows = checked_matrix(lrcore.TruncatedSVD(), chunked(X), reset=True)
    assert collect_blocks(lambda _: kernels.thread_limit(), rows) == [1, 1, 1]


def test_data_larger_than_any_worker_never_reaches_the_client():
    scales = np.linspace(2, 0.1, 100)
    rows = da.random.default_rng(0).random((1_000_000, 100), chunks=(25_000, -1)) * scales
    assert rows.nbytes > 700e6
    tracemalloc.start()
    model = lrcore.TruncatedSVD(2, center=True).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(model.explained_variance_, scales[:2] ** 2 / 12, rtol=0.01)
    assert peak < rows.nbytes / 10


@pytest.mark.parametrize("cls", [lrcore.ALS, lrcore.MCSVD])
def test_a_worker_killed_in_mid_fit_changes_nothing(cls, client, monkeypatch):
    client.wait_for_workers(3)
    frame = dd.from_pandas(FRAME, npartitions=4, sort=False)
    expected = cls().fit(frame).predict(FRAME)
    collect, rounds = DaskBlocks.collect, []

    def collect_and_kill(self, *args):
        rounds.append(self.homes[0])
        if len(rounds) == 40:
            os.kill(client.run(os.getpid)[self.homes[0]], signal.SIGKILL)
        return collect(self, *args)

    monkeypatch.setattr(DaskBlocks, "collect", collect_and_kill)
    assert_array_equal(cls().fit(frame).predict(FRAME), expected)
    assert len(rounds) > 40 and rounds[39] not in client.nthreads()
