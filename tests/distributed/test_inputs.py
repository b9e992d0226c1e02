"""Parts on workers are read by the rules of one machine."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import lrcore
from lrcore._linalg.blocks import Partitioned, whole
from lrcore.base.matrix import as_features
from lrcore.distributed.inputs import training_table

# The first part repeats a pair of the last with a later time, which decides the rating.
PARTS = [
    pd.DataFrame({"what": ["7", "8"], "who": [1, 2], "stars": [1, 2], "date": "2024-03-01"}),
    pd.DataFrame({"what": [], "who": [], "stars": [], "date": []}),
    pd.DataFrame({"who": [3.0, 4.0], "what": [9, 7], "stars": [2.5, None], "date": "2024-02-01"}),
    pd.DataFrame({"what": ["7"], "who": ["1"], "stars": [5.0], "date": pd.Timestamp("2024-01-01")}),
]


@pytest.fixture(scope="module")
def adaptive(tmp_path_factory):
    """A cluster that has no worker until there are tasks."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["local_directory"] = tmp_path_factory.mktemp("workers")
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=600)
        yield


def assert_same(model, local):
    assert isinstance(model._history, Partitioned)
    assert model.user_ids_.tolist() == local.user_ids_.tolist()
    assert model.item_ids_.tolist() == local.item_ids_.tolist()
    assert (whole(model._history) != local._history).nnz == 0


@pytest.mark.filterwarnings("ignore:.*(no worker|repeated)")
@pytest.mark.parametrize("other_item", ["8", "x"])
def test_a_folder_gives_the_same_model_with_a_client(other_item, adaptive, tmp_path):
    for number, part in enumerate(PARTS):
        part = part.replace("8", other_item).rename(columns={"who": "user", "what": "item"})
        part.to_parquet(tmp_path / f"part.{5 * number}.parquet")
    with pytest.warns(UserWarning, match="empty or missing rating"):
        model = lrcore.Baseline().fit(tmp_path)
    with pytest.warns(UserWarning, match="empty or missing rating"):
        assert_same(model, lrcore.Baseline().fit(lrcore.read_ratings(tmp_path)))
    assert whole(model._history)[0, 0] == 1


@pytest.mark.filterwarnings("ignore:.*no worker")
def test_roles_are_settled_once_for_all_partitions(adaptive):
    frame = pd.DataFrame({"who": [1, 2, 3, 1], "what": [2, 1, 1, 3], "how": [5, 4, 3, np.nan]})
    partitioned = dd.from_pandas(frame, npartitions=2)
    with pytest.warns(UserWarning, match="empty or missing rating"):
        assert_same(lrcore.Baseline().fit(partitioned), lrcore.Baseline().fit(frame))
        roles = training_table(partitioned, None, "Baseline", True).roles
    assert roles == {"user": "who", "item": "what", "rating": "how"}


@pytest.mark.filterwarnings("ignore:.*no worker")
@pytest.mark.parametrize("partitioned", [False, True])
def test_a_dask_dataframe_is_the_matrix_that_pandas_gives(partitioned, adaptive):
    frame = pd.DataFrame({"a": pd.array([1, None, 4]), "b": [0.5, 2, 3]})
    found = as_features(
        dd.from_pandas(frame.reset_index(), 2), finite=False, partitioned=partitioned
    )
    np.testing.assert_array_equal(whole(found), [[1, 0.5], [np.nan, 2], [4, 3]])
    model = lrcore.TruncatedSVD(1).fit(dd.from_pandas(frame.dropna(), 2))
    with pytest.raises(ValueError, match="same order"):
        model.transform(dd.from_pandas(frame.dropna()[["b", "a"]], 2))


def halves(tmp_path, **columns):
    """A frame, and its two halves as partitions and as a folder."""
    frame = pd.DataFrame({"user": 1, "item": 7, "rating": [1, 2, 3, 4]} | columns)
    for half in (0, 1):
        frame[2 * half : 2 * half + 2].to_parquet(tmp_path / f"part.{half}.parquet")
    return frame, dd.from_pandas(frame, npartitions=2), tmp_path


@pytest.mark.filterwarnings("ignore:.*(no worker|repeated)")
@pytest.mark.parametrize(
    ("columns", "error"),
    [
        ({"date": ["01/03/2024", "03/01/2024", "13/01/2024", "02/02/2024"]}, None),
        ({"date": ["01/03/2024", "03/01/2024", "01/13/2024", "02/02/2024"]}, None),
        ({"date": ["01/03/2024", "03/01/2024", "01/01/2024", "02/02/2024"]}, "month first"),
        ({"date": ["13/01/2024", "14/01/2024", "01/13/2024", "02/02/2024"]}, "not a real date"),
        ({"user": ["1", "NA", "ann", "bob"]}, None),
        ({"user": ["1", "2", "NA", "NA"]}, "missing.*drop_missing=True"),
    ],
)
def test_dates_and_markers_are_judged_over_all_parts(columns, error, adaptive, tmp_path):
    frame, *partitioned = halves(tmp_path, **columns)
    for given in [frame, *partitioned] if error else ():
        with pytest.raises(ValueError, match=error):
            lrcore.Baseline().fit(given)
    for given in () if error else partitioned:
        assert_same(lrcore.Baseline().fit(given), lrcore.Baseline().fit(frame))
