"""The check that a .npz holds what it claims, before any of its arrays is allocated."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._runtime.memory import require_memory


@contextmanager
def damage_named(kind: str) -> Iterator[None]:
    """Makes a ValueError of whatever zipfile, NumPy or SciPy first trips on in a damaged file."""
    try:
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
