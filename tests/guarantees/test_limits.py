"""Under real caps on memory and CPU time, usual requests work and outsize ones are refused."""

import multiprocessing
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

import lrcore
from tests.catalogue import ESTIMATORS, answers, example_data, fit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
MEMORY, CPU_SECONDS = 4 << 30, 10
SIZES = {"n_components", "n_neighbors", "n_landmarks", "n_clusters", "n_exemplars", "n_rows"}
# These sizes are upper bounds, which cost nothing unless the data fills them.
BOUNDS = {("MCSVD", "n_components"), ("UserKNN", "n_neighbors"), ("ItemKNN", "n_neighbors")}


@pytest.fixture(scope="module")
def capped():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: pool.submit(under_caps, *call).result()


def under_caps(function, *args):
    used = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    for kind, limit in ((resource.RLIMIT_AS, MEMORY), (resource.RLIMIT_CPU, used + CPU_SECONDS)):
        resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))
    with warnings.catch_warnings(action="ignore"):
        return function(*args)


def scattered(n_rows, n_columns, count):
    rng = np.random.default_rng(0)
    cells = rng.integers(n_rows, size=count), rng.integers(n_columns, size=count)
    return sp.csr_array((1 + rng.random(count, np.float32), cells), (n_rows, n_columns))


def fit_usual(cls):
    data = example_data(cls, 1000)
    return answers(fit(cls(n_jobs=2), data), data)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_usual_request_works(cls, capped):
    assert np.isfinite(capped(fit_usual, cls)).all()


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (cls, name)
        for cls in ESTIMATORS
        for name in sorted(SIZES & cls().get_params().keys())
        if (cls.__name__, name) not in BOUNDS
    ],
)
def test_an_outsize_parameter_is_refused_with_its_size(cls, name, capped):
    model = cls(**{name: 50_000}, n_jobs=2)
    if cls is lrcore.NMF:
        model.set_params(graph_weight=1)
    if cls is lrcore.SpectralClustering and name != "n_clusters":
        model.set_params(n_neighbors=50_000)
    with pytest.raises(MemoryError, match=r"would need [\d,.]+ GB, but this process may use 4.3"):
        capped(fit, model, scattered(60_000, 60_000, 300_000))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_few_entries_among_very_many_columns_work_or_are_refused(cls, capped):
    try:
        fitted = capped(fit, cls(n_jobs=2), scattered(200, 10**8, 5000))
    except MemoryError as error:
        assert "would need" in str(error)
    else:
        learned = [value for value in vars(fitted).values() if isinstance(value, np.ndarray)]
        assert learned and all(np.isfinite(array).all() for array in learned)
