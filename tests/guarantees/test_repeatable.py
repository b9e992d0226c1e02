"""The same answer whatever the threads, instruction set, units or memory layout."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import get_tags

import lrcore
from tests.catalogue import ESTIMATORS, FEATURE_ESTIMATORS, answers, example_data, fit, small


def fit_and_answer(cls, data, **parameters):
    return answers(fit(small(cls, **parameters), data), data)


def relative_difference(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.kernels
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_same_bits_at_1_2_and_7_threads(cls):
    data = example_data(cls, 3000)
    expected = fit_and_answer(cls, data, n_jobs=1)
    for n_jobs in (2, 7):
        assert_array_equal(fit_and_answer(cls, data, n_jobs=n_jobs), expected)


def write_all_answers(path):
    np.savez(path, **{cls.__name__: fit_and_answer(cls, example_data(cls)) for cls in ESTIMATORS})


@pytest.mark.parametrize("isa", lrcore.build_info()["usable_isas"])
def test_instruction_sets_agree(isa, tmp_path):
    script = (
        "import sys, lrcore, tests.guarantees.test_repeatable as t;"
        "assert lrcore.build_info()['isa'] == sys.argv[2]; t.write_all_answers(sys.argv[1])"
    )
    command = [sys.executable, "-c", script, tmp_path / "answers.npz", isa]
    environment = os.environ | {"LRCORE_ISA": isa}
    subprocess.run(command, check=True, env=environment, cwd=Path(__file__).parents[2])
    for name, theirs in np.load(tmp_path / "answers.npz").items():
        cls = getattr(lrcore, name)
        assert relative_difference(theirs, fit_and_answer(cls, example_data(cls))) < 1e-3, name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cls", FEATURE_ESTIMATORS)
def test_units_change_only_the_scale_of_the_result(cls, dtype):
    X = example_data(cls)
    expected = fit_and_answer(cls, X.astype(dtype))
    for unit in (1e-6, 1e6):
        scaled = fit_and_answer(cls, (X * unit).astype(dtype)).astype(float)
        scaled *= np.linalg.norm(expected) / np.linalg.norm(scaled)
        assert relative_difference(scaled, expected) < (1e-2 if dtype is np.float32 else 1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("cls", FEATURE_ESTIMATORS)
def test_layouts_of_dense_input_agree_and_are_left_unchanged(cls, tmp_path):
    X = example_data(cls)
    expected = fit_and_answer(cls, X.copy())
    np.save(tmp_path / "X.npy", X)
    variants = (
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.hstack([X, X])[:, : X.shape[1]],
        X[::-1].copy()[::-1],
        X.astype(">f8"),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
    )
    for variant in variants:
        assert_allclose(fit_and_answer(cls, variant), expected, rtol=1e-6, atol=1e-8)
        assert_array_equal(variant, X)


def sparse_variants(clean):
    wide, unsorted = clean.copy(), clean.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    order = np.lexsort((-clean.indices, clean.tocoo().row))
    unsorted.indices, unsorted.data = clean.indices[order], clean.data[order]
    return wide, unsorted, clean.tocsc(), clean.tocoo(), sp.csr_matrix(clean)


def sparse_example(cls):
    data = example_data(cls)
    if isinstance(data, lrcore.Ratings):
        return data.to_sparse()
    if not get_tags(cls()).input_tags.sparse:
        with pytest.raises(TypeError, match="sparse"):
            fit(cls(), sp.csr_array(data))
        pytest.skip("takes dense input only")
    return sp.csr_array(np.where(data > 2, data, 0))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_sparse_formats_agree_and_are_left_unchanged(cls):
    clean = sparse_example(cls)
    expected = fit_and_answer(cls, clean)
    for variant in sparse_variants(clean):
        variant.data.flags.writeable = False
        assert_array_equal(answers(fit(small(cls), variant), clean), expected)


@pytest.mark.parametrize("index", [-1, 10**6])
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_indices_outside_a_sparse_matrix_are_refused(cls, index):
    matrix = sparse_example(cls)
    matrix.indices[5] = index
    with pytest.raises(ValueError, match="outside"):
        fit(small(cls), matrix)
