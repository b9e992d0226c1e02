"""Interrupts, Python threads, forks and thread limits."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import lrcore
from lrcore._runtime.backend import kernels
from lrcore._runtime.interrupts import interruptible
from lrcore._runtime.threads import threads
from tests.catalogue import ESTIMATORS, RECOMMENDERS, answers, example_data, fit, small


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.fixture
def ctrl_c_soon():
    """Raises KeyboardInterrupt from a signal once the process has computed for that long.

    It is repeated until one finds lrcore at work: a fit that is done has rightly changed its model.
    """

    def interrupt(*_):
        if kernels.thread_limit():
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    yield lambda seconds: signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


def test_ctrl_c_stops_a_kernel_before_its_end(ctrl_c_soon):
    a, out = np.ones((20_000, 2000), np.float32), np.zeros((20_000, 2000), np.float32)
    with pytest.raises(KeyboardInterrupt), threads(2):
        ctrl_c_soon(0.02)
        kernels.multiply(a, a[:2000], False, 1, 0, out)
    assert out[0, 0] == 2000 and out[-1, -1] == 0


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_an_interrupted_fit_leaves_the_model_and_blas_as_they_were(cls, ctrl_c_soon):
    data, larger = example_data(cls), example_data(cls, 20_000)
    model = fit(small(cls), data)
    limits = blas_threads()
    with pytest.raises(KeyboardInterrupt):
        ctrl_c_soon(0.001)
        while True:  # a fit that wins the race is undone, and tried again
            fit(model, larger)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            fit(model, data)
            ctrl_c_soon(0.001)
    assert_array_equal(answers(model, data), answers(fit(small(cls), data), data))
    assert blas_threads() == limits and kernels.thread_limit() == 0


@pytest.mark.parametrize("cls", RECOMMENDERS)
@pytest.mark.filterwarnings("ignore:.*repeated")
def test_an_update_interrupted_in_any_kernel_leaves_the_model_as_it_was(cls, monkeypatch):
    data = example_data(cls, 80)
    model, new = fit(small(cls), data), lrcore.Ratings([0, 1, 999], [999, 2, 3], [1, 5, 2], [0] * 3)
    before, left = answers(model, data), [-1]

    def interrupting(kernel):
        def call(*args):
            result, left[0] = kernel(*args), left[0] - 1
            if left[0] == 0:
                raise KeyboardInterrupt
            return result

        return call

    for name, kernel in vars(kernels).items():
        if callable(kernel) and "thread" not in name:
            monkeypatch.setattr(kernels, name, interrupting(kernel))
    for count in itertools.count(1):
        left[0] = count
        try:
            model.update(new)
            break
        except KeyboardInterrupt:
            assert_array_equal(answers(model, data), before)
    assert count > 1 and 999 in model.user_ids_


LONG_CALLS = """
import os, signal, threading, numpy as np
from lrcore._ops import lapack
matrix = np.random.default_rng(0).random((4000, 4000))
matrix.flat[::4001] = 4000
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt():
    while threading.active_count() < 3:
        pass
    threading.Event().wait(0.05)  # needs the GIL, which the call must have released
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try:
    lapack.{}
finally:
    print(sum(thread.daemon for thread in threading.enumerate()), flush=True)
"""


@pytest.mark.parametrize("call", ["eigh(matrix)", "pivoted_cholesky(matrix, 0)"])
def test_ctrl_c_leaves_a_factorisation_that_is_still_running(call):
    done = subprocess.run([sys.executable, "-c", LONG_CALLS.format(call)], capture_output=True)
    assert (done.stdout, done.returncode) == (b"1\n", -signal.SIGINT)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_python_threads_share_a_model_and_restore_blas(cls):
    data = example_data(cls)
    model = fit(small(cls), data)
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(4) as pool:
        shared = [pool.submit(answers, model, data) for _ in range(3)]
        refitted = pool.submit(lambda: answers(fit(small(cls), data), data)).result()
        for result in shared:
            assert_array_equal(result.result(), refitted)
        assert set(blas_threads()) == {3}


def test_blas_is_held_to_one_thread_from_any_python_thread():
    def inside():
        with threads():
            return blas_threads()

    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as pool:
        assert set(pool.submit(inside).result()) == {1}
        assert set(blas_threads()) == {3}


@pytest.fixture
def library(monkeypatch):
    """A BLAS with one limit per thread."""

    class PerThread(threading.local):
        num_threads = 5

        def set_num_threads(self, count):
            self.num_threads = count

    library = PerThread()
    monkeypatch.setattr("lrcore._runtime.threads.blas_libraries", lambda: [library])
    return library


def test_a_long_call_on_its_own_thread_is_held_as_its_caller_is(library):
    with threads(1):
        assert interruptible(lambda: library.num_threads) == 1
    assert library.num_threads == 5


def test_a_blas_with_one_limit_per_thread_is_held_and_restored_in_each(library):
    guard = threads(1)
    with ThreadPoolExecutor(1) as pool:

        def limits():
            return library.num_threads, pool.submit(lambda: library.num_threads).result()

        with threads(1):
            pool.submit(guard.__enter__).result()
            assert limits() == (1, 1)
        assert limits() == (5, 1)
        pool.submit(guard.__exit__).result()
        assert limits() == (5, 5)


def fit_and_answer(cls):
    data = example_data(cls, 1500)
    return answers(fit(small(cls, n_jobs=2), data), data)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_fits_after_its_parent_has():
    expected = [fit_and_answer(cls) for cls in ESTIMATORS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = pool.map_async(fit_and_answer, ESTIMATORS).get(timeout=600)
    for ours, theirs in zip(expected, results, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_far_too_many_jobs_are_harmless(cls):
    data = example_data(cls)
    many, one = (answers(fit(small(cls, n_jobs=n_jobs), data), data) for n_jobs in (200, 1))
    assert_array_equal(many, one)


@pytest.mark.parametrize(
    ("prelude", "environment"),
    [
        ("", {"OMP_NUM_THREADS": "1"}),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_limits_on_the_process_are_honoured(prelude, environment):
    script = f"import os\n{prelude}\nimport lrcore\nprint(lrcore.build_info()['threads'])"
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    assert int(output) == 1


def test_a_limit_set_through_threadpoolctl_is_honoured():
    with threadpool_limits(1):
        assert lrcore.build_info()["threads"] == 1
