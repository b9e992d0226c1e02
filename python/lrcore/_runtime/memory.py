"""Refuses requests that cannot fit, before anything is allocated."""

import functools
import os
import resource

from .cgroups import memory_quotas

# A request below this fits anywhere, and is not worth a system call.
_ALWAYS_FITS = 1 << 26


@functools.cache
def _machine_limit() -> int:
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *memory_quotas()])


def memory_limit() -> int:
    """Bytes that this process may use: the least of RAM, its container's and its own limit."""
    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _machine_limit() if own == resource.RLIM_INFINITY else min(own, _machine_limit())


def require_memory(n_bytes: float, purpose: str) -> None:
    """Raise MemoryError, with the size, if `purpose` needs more than this process may use."""
    if n_bytes > _ALWAYS_FITS and n_bytes > memory_limit():
        raise MemoryError(
            f"{purpose} would need {n_bytes / 1e9:,.1f} GB, "
            f"but this process may use {memory_limit() / 1e9:,.1f} GB"
        )
