"""What runs on a worker."""

import pickle
import threading
from collections import defaultdict
from typing import Any

import cloudpickle
import numpy as np
import scipy.sparse as sp
from distributed import get_worker

from .._ops.csr import wrap
from .._ops.products import aligned_empty
from .._runtime.threads import threads

# A pickle, and then the bytes of its arrays, which Dask sends without copying them.
Parcel = list[Any]
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def usable(value: Any, requirements: Any = ("A",)) -> Any:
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


def pack(value: Any) -> Parcel:
    buffers: list[pickle.PickleBuffer] = []
    header = cloudpickle.dumps(value, 5, buffers.append)
    return [header, *(np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)]


def _unpack(parcel: Parcel) -> Any:
    """Each task gets its own copy of the arrays, aligned as the kernels like them."""
    buffers = [aligned_empty((1, len(sent)), np.uint8)[0] for sent in parcel[1:]]
    for buffer, sent in zip(buffers, parcel[1:], strict=True):
        buffer[:] = sent
    return pickle.loads(parcel[0], buffers=buffers)


def run(call: Parcel, given: Parcel, positions: list[int], *stored: Any) -> Any:
    """One block's call: the shared arguments, then its own, given or `stored` at `positions`."""
    worker = get_worker()
    # A worker's tasks take turns, and each uses all of its threads.
    with _turns[worker.address], threads(worker.state.nthreads):
        function, shared = _unpack(call)
        own = _unpack(given) | dict(zip(positions, map(usable, stored), strict=True))
        return function(*(own.get(position, arg) for position, arg in enumerate(shared)))
