"""One thread pool at a time: inside `threads`, OpenMP runs the kernels and BLAS has one thread."""

import functools
import os
import threading

from threadpoolctl import LibController, ThreadpoolController

from .backend import kernels
from .cgroups import cpu_quotas

# More threads than this, beyond the cores, only cost memory.
_MOST_EXTRA_THREADS = 16


@functools.cache
def usable_cores() -> int:
    """Cores left to this process by its affinity and CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *cpu_quotas()])


@functools.cache
def blas_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for `n_jobs`: None follows an enclosing call, then OMP_NUM_THREADS and the cores."""
    if n_jobs is None:
        return kernels.thread_limit() or min(kernels.default_threads(), usable_cores())
    if n_jobs < 0:
        return max(usable_cores() + 1 + n_jobs, 1)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0; None uses every core")
    return min(n_jobs, max(usable_cores(), _MOST_EXTRA_THREADS))


def _set_blas_threads(library: LibController, count: int) -> None:
    # threadpoolctl 3.8 lets only the thread that last set OpenBLAS's limit set it again.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    library.set_num_threads(count)
    if library.num_threads != count:
        release(force=True)
        library.set_num_threads(count)
    release(force=False)


def hold_blas_in_helper_thread() -> None:
    """For a thread that works for a guarded caller and then ends, so that nothing is restored.

    Only a library with one limit per thread is not held already.
    """
    with _guard.lock:
        for library in blas_libraries() if _guard.holders else ():
            if library.num_threads != 1:
                _set_blas_threads(library, 1)


class _BlasGuard:
    """Holds BLAS to one thread while any call runs.

    Most libraries have one limit for the process, which the last caller to leave restores. Some,
    such as MKL, have one per thread: there each caller finds its own unlimited, and restores that.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        # A library, its limit, and who lowered it.
        self.saved: list[tuple[LibController, int, int]] = []

    def acquire(self) -> None:
        with self.lock:
            self.holders.add(threading.get_ident())
            for library in blas_libraries():
                if (count := library.num_threads) != 1:
                    self.saved.append((library, count, threading.get_ident()))
                    _set_blas_threads(library, 1)

    def release(self) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            self._restore()

    def after_fork(self) -> None:
        """Only the forking thread lives on in a child."""
        self.lock = threading.Lock()
        self.holders &= {threading.get_ident()}
        self._restore()

    def _restore(self) -> None:
        for entry in self.saved[::-1]:
            library, count, owner = entry
            if not self.holders or (
                owner == threading.get_ident()
                and owner not in self.holders
                and sum(other is library for other, _, _ in self.saved) > 1
            ):
                _set_blas_threads(library, count)
                self.saved.remove(entry)


_guard = _BlasGuard()
os.register_at_fork(before=kernels.release_threads, after_in_child=_guard.after_fork)


class threads:
    """Context in which kernels use `n_jobs` threads. Nests cheaply."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self.count = thread_count(n_jobs)

    def __enter__(self) -> None:
        self.outer = kernels.thread_limit()
        try:
            if not self.outer:
                _guard.acquire()
            kernels.set_thread_limit(self.count)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        kernels.set_thread_limit(self.outer)
        if not self.outer:
            _guard.release()
