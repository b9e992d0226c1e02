"""The check that a .npz holds what it claims, before any of its arrays is allocated."""

import math
import os
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._runtime.memory import require_memory

# NumPy parses each array's header with `ast`, which early releases of CPython 3.11 and 3.12 cannot
# run in two threads at once (gh-106905). A sound file would be refused.
_reading = threading.RLock()
os.register_at_fork(
    before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release
)


@contextmanager
def reading_arrays(kind: str) -> Iterator[None]:
    """Admits one thread, and makes a ValueError of whatever a damaged file first trips up."""
    try:
        with _reading:
            yield
    except (ValueError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"it is truncated, damaged or no {kind} ({error!r})") from error


def check_sizes(archive: zipfile.ZipFile, purpose: str) -> None:
    members = archive.infolist()
    require_memory(sum(member.file_size for member in members), purpose)
    for member in members:
        with archive.open(member) as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
            raise ValueError(f"{member.filename} is shorter than its shape")
