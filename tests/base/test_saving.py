import ast
import gc
import io
import json
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import lrcore
from lrcore.io.output import atomic_output
from tests.catalogue import ESTIMATORS, FEATURE_ESTIMATORS, answers, example_data, fit, small


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def rewrite(path, change):
    """Apply change(header, arrays) to a saved file."""
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_loaded_model_is_whole(cls, path):
    data = example_data(cls)
    if cls in FEATURE_ESTIMATORS:
        data = pd.DataFrame(data).rename(columns="x{}".format)
    model = fit(small(cls), data)
    model.save(path)
    loaded = lrcore.load(path)
    assert type(loaded) is cls and loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(answers(loaded, data), answers(model, data))


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_changed_array_is_refused_or_harmless(cls, path):
    data = example_data(cls, 60)
    fit(small(cls), data).save(path)
    original = path.read_bytes()
    changes = (lambda a: a[:-1], lambda a: a[None], lambda a: a.astype("S1"), lambda a: a * 100 + 9)
    refused = 0
    for name, array in np.load(io.BytesIO(original)).items():
        for change in changes[: 4 if array.dtype.kind == "i" else 3] * (array.ndim > 0):
            path.write_bytes(original)
            rewrite(path, lambda _, arrays: arrays.update({name: change(array)}))  # noqa: B023
            try:
                model = lrcore.load(path)
            except ValueError:
                refused += 1
                continue
            assert answers(model, data).size, name
    assert refused


@pytest.fixture
def saved(path):
    lrcore.Baseline().fit(example_data(lrcore.Baseline)).save(path)
    return path


def test_truncated_and_foreign_files(saved):
    content, foreign = saved.read_bytes(), io.BytesIO()
    np.savez(foreign, weights=np.ones(3))
    for damaged in (b"", b"user,item", content[:100], content[:-30], foreign.getvalue()):
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="cannot load"):
            lrcore.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(format_version=99), "upgrade lrcore"),
        (lambda header, _: header["model"].update({"class": "read_ratings"}), "not an estimator"),
        (lambda header, _: header["model"].update({"class": "os.system"}), "not an estimator"),
        (lambda header, _: header["model"]["state"]["dict"].update(predict=1), "unexpected"),
        (lambda header, _: header["model"]["parameters"]["dict"].update(alpha=-1), "alpha"),
        (lambda _, arrays: arrays.update({"model.state.alpha_": np.array([{}, {}])}), "pickle"),
    ],
)
def test_only_lrcores_own_current_models_load(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=message):
        lrcore.load(saved)


def test_a_small_file_that_claims_a_huge_size_is_refused(saved):
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("huge.npy", b"")
        archive.getinfo("huge.npy").file_size = 10**15
    with pytest.raises(MemoryError, match=r"1,000,000\.0 GB"):
        lrcore.load(saved)


def test_a_failed_save_keeps_the_old_file(saved):
    content = saved.read_bytes()
    with pytest.raises(NotFittedError):
        lrcore.Baseline().save(saved)
    with pytest.raises(KeyboardInterrupt), atomic_output(saved) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == content and list(saved.parent.iterdir()) == [saved]


def test_threads_load_at_once_while_finalisers_switch_between_them(tmp_path):
    path = tmp_path / "model.npz"
    lrcore.TruncatedSVD(2).fit(np.eye(4)).save(path)

    def load_at(depth):
        return load_at(depth - 1) if depth else lrcore.load(path).n_components_

    def switch(*_):
        if sys._getframe(1).f_code is ast.parse.__code__:
            time.sleep(1e-3)

    thresholds = gc.get_threshold()
    gc.callbacks.append(switch)
    gc.set_threshold(5, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(load_at, range(24))) == {2}
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(switch)
