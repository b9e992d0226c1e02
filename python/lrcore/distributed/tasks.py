"""What runs on a worker."""

import pickle
import threading
from collections import defaultdict
from typing import Any

import numpy as np
import scipy.sparse as sp
from distributed import get_worker

from .._threads import threads
from ..data.sparse import wrap

_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def usable(value: Any, requirements: Any = "A") -> Any:
    """`value` with its arrays aligned: one that was sent may start anywhere in a buffer."""
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=requirements)
    if isinstance(value, sp.csr_array):
        data, indices, indptr = usable((value.data, value.indices, value.indptr), requirements)
        return wrap(data, indices, indptr, value.shape)
    if isinstance(value, tuple):
        parts = [usable(part, requirements) for part in value]
        return getattr(value, "_make", tuple)(parts)
    return value


def run(call: bytes, given: bytes, positions: list[int], *stored: Any) -> Any:
    """One block's call: the shared arguments, then its own, given or `stored` at `positions`."""
    function, shared = pickle.loads(call)
    own = pickle.loads(given) | dict(zip(positions, map(usable, stored), strict=True))
    worker = get_worker()
    # A worker's tasks take turns, and each uses all of its threads.
    with _turns[worker.address], threads(worker.state.nthreads):
        return function(*(own.get(position, arg) for position, arg in enumerate(shared)))
