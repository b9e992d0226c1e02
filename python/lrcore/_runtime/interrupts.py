"""Lets Ctrl-C leave a long library call that never looks for signals."""

import atexit
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .threads import hold_blas_in_helper_thread

T = TypeVar("T")
# Fewer rows than this are sorted or hashed in a tenth of a second.
_MANY_ROWS = 1 << 20
_NAME = "lrcore library call"


def interruptible(function: Callable[..., T], *args: Any, **options: Any) -> T:
    """The call's result, awaited while another thread makes it.

    After an interrupt the call runs to its end unheeded. So it must release the GIL, and may write
    only to arrays that are dropped along with its result.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*args, **options)
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            hold_blas_in_helper_thread()
            outcome.set_result(function(*args, **options))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, name=_NAME, daemon=True).start()
    # A signal that reaches another thread does not end a wait.
    while not wait([outcome], 0.05).done:
        pass
    return outcome.result()


def long_call(n_rows: int, function: Callable[..., T], *args: Any, **options: Any) -> T:
    """A sort, a hashing or the like of so many rows: `interruptible` if they are many."""
    if n_rows < _MANY_ROWS:
        return function(*args, **options)
    return interruptible(function, *args, **options)


@atexit.register
def _finish_abandoned_calls() -> None:
    """At exit BLAS frees the buffers that they use; but an uncaught Ctrl-C ends by the signal."""
    if hasattr(sys, "ps1") or not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for thread in threading.enumerate():
            if thread.name == _NAME:
                thread.join()
