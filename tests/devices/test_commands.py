import io

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from tests.cli.conftest import run  # noqa: F401

ABSENT = f"cuda:{torch.cuda.device_count()}"


@pytest.fixture
def table(run):  # noqa: F811
    rng = np.random.default_rng(0)
    points = rng.normal(size=(90, 4)) + 9 * np.eye(4)[np.arange(90) % 3]
    frame = pd.DataFrame(points, columns=list("abcd"))
    frame.to_csv("table.csv", index=False)
    frame.mask(rng.random(frame.shape) < 0.05).to_csv("gaps.csv", index=False)
    run("fit ratings.csv -m als -o als.npz")
    run("fit table.csv -m kernel-regressor --label a --folds 0 -o kernel.npz")
    return run


@pytest.mark.parametrize(
    "line",
    [
        "embed table.csv -m truncated-svd -k 2",
        "cluster table.csv -k 3",
        "complete gaps.csv",
        "recommend als.npz",
        "predict kernel.npz table.csv",
    ],
)
def test_a_command_prints_on_a_device_what_it_prints_on_the_core(table, device, watch, line):
    expected = pd.read_csv(io.StringIO(table(line).out))
    assert not watch.transfers
    assert_allclose(
        pd.read_csv(io.StringIO(table(f"{line} --device {device}").out)), expected, atol=0.01
    )
    assert watch.transfers


@pytest.mark.parametrize(
    "line", ["fit ratings.csv -m als -o m.npz", "evaluate ratings.csv -m ease"]
)
def test_a_recommender_is_fitted_on_a_device(table, device, watch, line):
    table(f"{line} --device {device}")
    assert watch.transfers


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        (
            "fit ratings.csv -m item-knn -o m.npz --device torch:cpu",
            2,
            "ItemKNN runs on the CPU alone",
        ),
        ("evaluate ratings.csv --device torch:cpu", 2, "runs on the CPU alone"),
        ("predict als.npz ratings.csv --device torch:cpu", 2, "predicts on the CPU"),
        (f"cluster absent.csv --device {ABSENT}", 1, "is not available"),
        ("cluster table.csv --device gpu", 1, "device must be 'cpu', 'cuda'"),
    ],
)
def test_a_device_is_never_dropped_silently(table, line, code, cause):
    assert cause in table(line, code).err
