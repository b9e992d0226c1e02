"""What holds for every estimator with a `device`. Its own file compares it with the core."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone

import lrcore
from lrcore._ops.devices import to_device
from lrcore.base.schema import check_state
from tests.catalogue import ESTIMATORS, RECOMMENDERS, answers, example_data, fit, small

ON_DEVICES = [cls for cls in ESTIMATORS if "device" in cls().get_params()]
ITERATING = [cls for cls in ON_DEVICES if {"max_iter", "tol"} <= cls().get_params().keys()]


@pytest.mark.parametrize("cls", ON_DEVICES)
def test_a_model_fitted_on_a_device_holds_host_arrays_and_opens_on_the_host(
    cls, device, watch, tmp_path
):
    data = example_data(cls)
    model = fit(small(cls).set_params(device=device), data)
    assert watch.transfers, "nothing reached the device"
    expected = answers(model, data)
    check_state(cls._state, {k: v for k, v in vars(model).items() if k in cls._state})
    assert b"torch._" not in pickle.dumps(model)
    model.save(tmp_path / "model.npz")
    watch.transfers.clear()
    loaded = lrcore.load(tmp_path / "model.npz")
    assert_allclose(answers(loaded, data), expected, rtol=1e-3, atol=1e-3)
    assert loaded.device == "cpu" and not watch.transfers


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", ON_DEVICES)
def test_every_argument_may_be_a_tensor_on_the_device(cls, device):
    X, y = example_data(cls, 60), np.arange(60.0) % 3
    if cls in RECOMMENDERS:
        X, y = np.c_[X.user_codes, X.item_codes], 1 + np.arange(len(X), dtype=float) % 3
    tensors = [to_device(array, device).tensor for array in (X, y)]
    model = small(cls).set_params(device=device)
    model.set_params(**{"max_iter": 5} if cls in ITERATING else {})
    found = answers(clone(model).fit(tensors[0], y=tensors[1].requires_grad_()), tensors[0])
    assert_allclose(found, answers(model.fit(X, y), X), rtol=1e-3, atol=1e-3)
    assert tensors[0]._version == 0, "the caller's tensor was written to"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", ITERATING)
def test_more_iterations_copy_no_more_arrays(cls, device, watch):
    counts, model = [], small(cls).set_params(device=device, tol=0)
    for max_iter in (20, 30):
        watch.transfers.clear()
        fit(clone(model).set_params(max_iter=max_iter), example_data(cls))
        counts.append(len(watch.transfers))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("cls", ON_DEVICES)
def test_a_device_that_is_not_there_is_refused(cls):
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda'"):
        fit(small(cls).set_params(device="gpu"), example_data(cls))
    for absent in (f"cuda:{torch.cuda.device_count()}", "cuda:255", "cuda:256"):
        with pytest.raises(ValueError, match=f"device='{absent}' is not available"):
            fit(small(cls).set_params(device=absent), example_data(cls))


def test_pytorch_is_imported_only_for_a_device_and_its_absence_is_explained():
    program = """
import sys, numpy, lrcore
X = numpy.random.default_rng(0).random((50, 4))
lrcore.TruncatedSVD(2).fit(X)
assert "torch" not in sys.modules
class Absent:
    def find_spec(self, name, *rest):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
model = lrcore.TruncatedSVD(2)
model.device = "cuda"
model.fit(X)
"""
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert error.endswith(
        "ImportError: a device other than 'cpu' needs PyTorch, lrcore's extra `gpu`\n"
    )
